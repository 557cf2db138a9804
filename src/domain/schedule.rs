//! Things that are due at a time, or again and again.

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use serde::Serialize;
use serde_json::{Value, json};
use steward_api::{Audience, Place};

use super::cron::Cron;
use super::id::{ActionId, ScheduleId, TaskId};
use super::precheck::Precheck;
use super::when::Timing;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum ScheduleOrigin {
    /// A `cron` interest.
    Definition,
    /// An agent's `schedule.set`.
    Agent,
    /// An agent's `wait`.
    Wait,
    /// A person's `remind`.
    Reminder,
    /// A person's `digest`. Its note is the report.
    Digest,
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Schedule {
    /// Set when it is stored.
    pub id: ScheduleId,
    pub origin: ScheduleOrigin,
    pub owner: String,
    /// The agent that it wakes, or the person that it reminds.
    pub target: String,
    #[sqlx(try_from = "String")]
    pub place: Place,
    #[sqlx(json)]
    pub audience: Audience,
    pub cron: Option<String>,
    pub zone: String,
    pub note: Option<String>,
    /// The [key](super::interest::Interest::key) of the interest that it stands for.
    pub interest: Option<String>,
    /// What must find something before an agent is woken by a schedule that it set.
    #[sqlx(json(nullable))]
    pub precheck: Option<Precheck>,
    pub cause: Option<ActionId>,
    /// The task that set it.
    pub task: Option<TaskId>,
    /// None once it has ended.
    pub next_at: Option<DateTime<Utc>>,
}

impl Schedule {
    /// One that `owner` sets for themselves.
    pub fn new(
        origin: ScheduleOrigin,
        owner: &str,
        place: Place,
        timing: Timing,
        zone: Tz,
        now: DateTime<Utc>,
    ) -> Self {
        let (cron, next_at) = match timing {
            Timing::Once(at) => (None, Some(at)),
            Timing::Repeating(cron) => (Some(cron.to_string()), cron.next_after(now, zone)),
        };
        Self {
            id: ScheduleId(0),
            origin,
            owner: owner.into(),
            target: owner.into(),
            place,
            audience: Audience::Public,
            cron,
            zone: zone.name().into(),
            note: None,
            interest: None,
            precheck: None,
            cause: None,
            task: None,
            next_at,
        }
    }

    pub fn zone(&self) -> Tz {
        self.zone.parse().unwrap_or(Tz::UTC)
    }

    pub fn to_json(&self) -> Value {
        json!({
            "id": self.id,
            "origin": self.origin,
            "owner": self.owner,
            "target": self.target,
            "place": self.place,
            "cron": self.cron,
            "timezone": self.zone,
            "next": self.next_at,
            "note": self.note,
        })
    }

    /// Its slots, starting with the next.
    pub fn slots(&self) -> impl Iterator<Item = DateTime<Utc>> + use<> {
        let (cron, zone) = (self.cron.as_deref().and_then(|cron| cron.parse::<Cron>().ok()), self.zone());
        std::iter::successors(self.next_at, move |at| cron.as_ref()?.next_after(*at, zone))
    }
}

/// What became of a slot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum SlotOutcome {
    Ran,
    /// It was missed, and a later slot ran for it.
    Merged,
    Skipped,
}

#[derive(Clone, Debug, Serialize, sqlx::FromRow)]
pub struct Slot {
    pub due_at: DateTime<Utc>,
    pub outcome: SlotOutcome,
    pub note: Option<String>,
}
