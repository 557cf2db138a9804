//! One call of one tool by one actor, and its life.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use steward_api::{Audience, Author, Place, Risk};

use super::event::Event;
use super::id::{ActionId, EventId, TaskId};
use super::team::SYSTEM;

/// An agent's words in its own place.
pub const REPLY: &str = "reply";
/// The runtime's words, anywhere.
pub const NOTICE: &str = "notice";
/// An agent's request for more than a budget allows.
pub const RAISE: &str = "budget.raise";
/// Something short of words, such as showing that a message was seen.
pub const SIGN: &str = "sign";

/// Whether the runtime puts it to a person in an agent's name, so that no grant bears on it.
pub fn is_petition(tool: &str) -> bool {
    [RAISE, super::routine::ADOPT].contains(&tool)
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum ActionState {
    /// It needs an approval, and its preview is being fetched.
    Proposed,
    AwaitingApproval,
    /// It has been put to somebody, whose answer will be its result.
    Pending,
    Ready,
    /// It may have left.
    Sent,
    Succeeded,
    Failed,
    Partial,
    Unknown,
    Denied,
    Shadowed,
    Cancelled,
}

impl ActionState {
    /// Whether a worker has something to do for it.
    pub fn is_queued(self) -> bool {
        matches!(self, Self::Proposed | Self::Ready | Self::Sent)
    }
}

/// What a later read of the world showed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Verification {
    Checking,
    Verified,
    Contradicted,
    Unverified,
}

macro_rules! display_as_stored {
    ($($type:ty),*) => {$(
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let word = serde_json::to_value(self).map_err(|_| fmt::Error)?;
                f.write_str(word.as_str().ok_or(fmt::Error)?)
            }
        }
    )*};
}

display_as_stored!(
    ActionState,
    Verification,
    super::budget::Unit,
    super::grant::Effect,
    super::memory::Kind,
    super::routine::State,
    super::shortcut::State,
    super::task::TaskState,
    super::approval::ApprovalState,
    super::schedule::SlotOutcome
);

/// What somebody wants done. The gate rules on exactly this, and it never changes.
#[derive(Clone, Debug, PartialEq, sqlx::FromRow)]
pub struct Proposal {
    pub actor: String,
    pub tool: String,
    pub args: Value,
    #[sqlx(try_from = "String")]
    pub risk: Risk,
    pub resources: Vec<String>,
}

/// Where an action came from.
#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Origin {
    /// Where it is talked about; for a post, where it goes.
    #[sqlx(try_from = "String")]
    pub place: Place,
    pub task: Option<TaskId>,
    pub wakeup: Option<i32>,
    pub cause: Option<EventId>,
    pub depth: i32,
    /// What the agent said as it proposed it.
    pub why: Option<String>,
    /// Who had asked its task for something. With none, a trigger in the definition had woken it.
    pub requesters: Vec<String>,
    /// The first stranger whose words its task had read.
    pub tainted_by: Option<String>,
    /// The narrowest audience of all that its task had read.
    #[sqlx(json)]
    pub heard: Audience,
    /// What a notice is about, so that it is not said over and over.
    pub topic: Option<String>,
    /// The person that a notice is for.
    pub addressee: Option<String>,
    /// The post that it edits.
    pub replaces: Option<ActionId>,
    /// Why the runtime makes it in its actor's name.
    pub purpose: Option<Purpose>,
    /// The action that it checks or undoes or, with no purpose, the call of the routine that it is a step of.
    pub subject: Option<ActionId>,
    /// Why its agent's guards want a person asked.
    pub cautions: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Purpose {
    /// A read whose result code judges, and no model sees.
    Check,
    Undo,
    /// Has another agent look at a trouble.
    Help,
}

/// How a call went, and what reviewers made of it. It is stored as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Readings {
    pub took_ms: Option<u64>,
    /// How many more calls the service would take.
    pub allowance: Option<u64>,
    /// The service was at fault, and not the call.
    pub is_outage: bool,
    pub reviews: Vec<Review>,
}

/// An independent model's word on one exact action.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    pub model: String,
    /// Why it does not agree, or could not say.
    pub objection: Option<String>,
}

impl Origin {
    /// Of a command that was given in this event.
    pub fn of(event: &Event) -> Self {
        Self { cause: Some(event.id), depth: event.depth, ..Self::at(event.place.clone()) }
    }

    pub fn at(place: Place) -> Self {
        Self {
            place,
            task: None,
            wakeup: None,
            cause: None,
            depth: 0,
            why: None,
            requesters: Vec::new(),
            tainted_by: None,
            heard: Audience::Public,
            topic: None,
            addressee: None,
            replaces: None,
            purpose: None,
            subject: None,
            cautions: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Action {
    pub id: ActionId,
    #[sqlx(flatten)]
    pub call: Proposal,
    #[sqlx(flatten)]
    pub origin: Origin,
    pub marker: String,
    /// Actions in one lane leave one at a time, in order.
    pub lane: String,
    pub created_at: DateTime<Utc>,

    pub state: ActionState,
    /// Why it is in that state. For a command, its answer.
    pub note: Option<String>,
    pub due_at: DateTime<Utc>,
    pub attempts: i32,
    /// How often it was sent again after an attempt with no outcome.
    pub repeats: i32,
    pub sent_at: Option<DateTime<Utc>>,
    /// The latest attempt may not leave after this.
    pub deadline: Option<DateTime<Utc>>,
    pub result: Option<Value>,
    #[sqlx(json)]
    pub authors: Vec<Author>,
    /// The first stranger whose words are in its result.
    pub stranger: Option<String>,
    #[sqlx(json)]
    pub audience: Audience,
    pub verification: Option<Verification>,
    pub looks: i32,
    pub evidence: Option<Value>,
    #[sqlx(json)]
    pub readings: Readings,
    /// Its task has had a result for it, so further news arrives as an event.
    pub reported: bool,
    /// Its task was stopped, so it is never sent again.
    pub stopped: bool,
    /// It was shadowed, and a person has taken it up.
    pub drafted: bool,
    /// Retention has taken its arguments and its result.
    pub pruned: bool,
    pub updated_at: DateTime<Utc>,
}

/// What a built-in tool did: in words for people, and as data. The error is a refusal, in words.
pub type Done = Result<(String, Value), String>;

/// What an action means for the task that waits on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// Its outcome is moments away.
    Running,
    /// It waits for a person or a service, for who knows how long.
    Pending,
    Over,
}

impl Action {
    pub fn progress(&self) -> Progress {
        match self.state {
            ActionState::AwaitingApproval | ActionState::Pending => Progress::Pending,
            state if state.is_queued() && self.due_at > self.updated_at => Progress::Pending,
            state if state.is_queued() => Progress::Running,
            _ if self.verification == Some(Verification::Checking) && self.looks == 0 => Progress::Running,
            _ => Progress::Over,
        }
    }

    pub fn went_well(&self) -> bool {
        self.state == ActionState::Succeeded && self.verification != Some(Verification::Contradicted)
    }

    /// It may have happened, or happened in part, or the world does not show it.
    pub fn is_in_doubt(&self) -> bool {
        matches!(self.state, ActionState::Unknown | ActionState::Partial)
            || self.verification == Some(Verification::Contradicted)
    }

    /// Takes on what the task behind `from` had read, because words of that task are now in this outcome.
    pub fn carry(&mut self, from: &Origin) {
        self.audience = self.audience.narrowed(&from.heard);
        self.stranger = self.stranger.take().or_else(|| from.tainted_by.clone());
    }

    /// Who asks, when this action asks something of another task: its actor, and whoever had asked that.
    pub fn requesters(&self) -> Vec<String> {
        let others = self.origin.requesters.iter().filter(|requester| **requester != self.call.actor);
        others.chain([&self.call.actor]).cloned().collect()
    }

    /// Whether it has a lane to itself.
    pub fn is_alone(&self) -> bool {
        self.lane == self.marker
    }

    /// Whether there can be no more news of it. A read is never undone, and this one is not read back either.
    pub fn is_final(&self) -> bool {
        self.call.risk == Risk::Read && self.state == ActionState::Succeeded && self.verification.is_none()
    }

    pub fn is_report(&self) -> bool {
        self.call.tool.starts_with("report.")
    }

    pub fn is_system(&self) -> bool {
        self.call.actor == SYSTEM
    }

    /// Whether a person typed it.
    pub fn is_command(&self) -> bool {
        self.origin.task.is_none() && !self.is_system()
    }
}

/// Unguessable lower-case letters and digits, five bits to each.
pub fn random_word(length: usize) -> String {
    const ALPHABET: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";
    (0..length).map(|_| char::from(ALPHABET[rand::random_range(..ALPHABET.len())])).collect()
}
