//! One agent's line of work in one place.

use chrono::{DateTime, Utc};
use serde::Serialize;
use steward_api::{Audience, Place};

use super::budget::Budget;
use super::event::TERMINAL;
use super::id::{ActionId, EventId, TaskId};
use super::interest::Priority;
use super::precheck::Precheck;
use super::vitals::Vitals;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, serde::Deserialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum TaskState {
    Working,
    /// For a person, a time or a service.
    Waiting,
    Converged,
    /// It reached a bound.
    Paused,
    Stopped,
    /// A person has it, and its events wait until they hand it back.
    TakenOver,
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Task {
    pub id: TaskId,
    pub agent: String,
    #[sqlx(try_from = "String")]
    pub place: Place,
    /// Its parent, that one's parent, and so on.
    pub ancestors: Vec<TaskId>,
    /// The parent's action that its conclusion is the result of.
    pub serves: Option<ActionId>,
    /// A helper's share of its parent's tools.
    pub tools: Option<Vec<String>>,
    /// A helper's share of its parent's budget.
    #[sqlx(json)]
    pub budget: Budget,
    /// What people have asked of it, which a follow-up inherits.
    pub requirements: Vec<String>,
    /// It was replaced by a clean one.
    pub ended: bool,
    pub state: TaskState,
    /// Why it is in that state.
    pub reason: Option<String>,
    /// The narrowest audience of all that it has read.
    #[sqlx(json)]
    pub audience: Audience,
    /// The first stranger whose words it read.
    pub tainted_by: Option<String>,
    /// When its agent should next look at it.
    pub ready_at: Option<DateTime<Utc>>,
    /// That of the job which is taking a step in it, and keeps the agent's other jobs out meanwhile.
    pub lease: Option<i64>,
    pub priority: Priority,
    pub updated_at: DateTime<Utc>,

    /// Counts wake-ups. The fields below belong to the present one.
    pub wakeup: i32,
    pub woke_at: DateTime<Utc>,
    /// The latest event that asked something of it.
    pub cause: Option<EventId>,
    pub depth: i32,
    pub requesters: Vec<String>,
    /// Where its replies go.
    #[sqlx(try_from = "String")]
    pub post_to: Place,
    /// Whether somebody expects an answer, so that its closing words are posted.
    pub answers: bool,
    pub steps: i32,
    /// Model calls in a row that gave nothing to act on.
    pub setbacks: i32,
    /// Only strangers have woken it.
    pub for_stranger: bool,
    /// Wake-ups by others than linked people, and since when they are counted.
    pub burst: i32,
    pub burst_from: DateTime<Utc>,
    #[sqlx(json)]
    pub vitals: Vitals,
    /// Steps in a row that were begun and never came back.
    pub crashes: i32,
}

impl Task {
    /// Notes what it has now read: who may see that, and the stranger behind it, if any.
    pub fn absorb(&mut self, audience: &Audience, stranger: Option<String>) {
        self.audience = self.audience.narrowed(audience);
        self.tainted_by = self.tainted_by.take().or(stranger);
    }

    /// Whether what was said in it may be shown to these readers of a place.
    pub fn may_be_shown(&self, place: &Place, readers: &Audience) -> bool {
        !self.is_kept_from(place) && self.audience.includes(readers)
    }

    /// What is said at the terminal is the operator's alone, though it narrows no audience.
    pub fn is_kept_from(&self, place: &Place) -> bool {
        self.place.channel() == TERMINAL && place.channel() != TERMINAL
    }

    pub fn is_active(&self) -> bool {
        matches!(self.state, TaskState::Working | TaskState::Waiting)
    }
}

/// How an event joins a task.
#[derive(Clone, Debug, Default, sqlx::FromRow)]
pub struct Delivery {
    /// The [key](super::interest::Interest::key) of the interest that it matched.
    pub interest: Option<String>,
    /// Whether an answer is expected. None when the event only carries on what the task was doing.
    pub answers: Option<bool>,
    /// Who asks something of the task through it.
    pub requesters: Vec<String>,
    pub post_to: Option<String>,
    pub priority: Priority,
    /// None for at once.
    pub due_at: Option<DateTime<Utc>>,
    pub expires_at: Option<DateTime<Utc>>,
    /// It wakes nobody, and joins along with the next event that does.
    pub quiet: bool,
    /// It joins only once this has found something.
    #[sqlx(skip)]
    pub precheck: Option<Precheck>,
}
