//! The time between a backup and its restore, of which the database knows nothing.

use chrono::{DateTime, Utc};
use chrono_tz::{Tz, UTC};
use serde::Serialize;
use steward_api::{Audience, Place};

use crate::domain::id::{ActionId, ApprovalId, EventId, TaskId, TokenId};
use crate::domain::wording::{ids, time};

/// How many ids of one kind a restore takes to have been given out in each second of its gap.
pub const IDS_A_SECOND: i64 = 1000;

pub const MAY_HAVE_LEFT: &str = "Steward was restored from a backup in which it was unfinished";
pub const ARE_HELD: &str = "Events from before the restore are held, since they may have been dealt with already. \
    `gap` lists them.";

#[derive(Serialize, sqlx::FromRow)]
pub struct Gap {
    pub taken_at: DateTime<Utc>,
    pub restored_at: DateTime<Utc>,
}

/// An event that waits for a person to release it.
#[derive(Serialize, sqlx::FromRow)]
pub struct GapEvent {
    pub id: EventId,
    pub time: DateTime<Utc>,
    #[sqlx(try_from = "String")]
    pub place: Place,
    #[sqlx(json)]
    pub audience: Audience,
    pub line: String,
    /// Steward's own account was seen in its place afterwards, so it has probably been dealt with.
    #[serde(rename = "followed")]
    pub is_followed: bool,
}

/// What a restore has put into people's hands.
#[derive(Serialize)]
pub struct Settlement {
    #[serde(flatten)]
    pub gap: Gap,
    pub unknown: Vec<ActionId>,
    pub approvals: Vec<ApprovalId>,
    pub tasks: Vec<TaskId>,
    pub tokens: Vec<TokenId>,
}

impl Gap {
    /// For whoever is asked again.
    pub fn caution(&self) -> String {
        format!(
            "Steward was restored from a backup of {}, so this may have been decided and done since",
            time(self.taken_at, UTC)
        )
    }

    /// For an agent whose task was under way.
    pub fn warning(&self, zone: Tz) -> String {
        format!(
            "Steward was restored from a backup of {}. You may have done more here than your history shows, so look \
             before you write anything.",
            time(self.taken_at, zone)
        )
    }
}

impl Settlement {
    pub fn text(&self) -> String {
        let steps = [
            (ids(&self.unknown), "may or may not have happened. Look, and `resolve` each."),
            (ids(&self.approvals), "will be asked again, and earlier answers do not count."),
            (ids(&self.tasks), "had work under way. Look, and `handback` or `stop` each."),
            (ids(&self.tokens), "will be refused over HTTP. Make new tokens with `steward token create`."),
        ];
        let steps =
            steps.iter().filter(|(ids, _)| !ids.is_empty()).map(|(ids, step)| format!("- {ids} {step}\n"));
        format!(
            "Steward was restored from a backup of {}, and knows nothing of what it did after that. All agents are \
             paused.\n\n{}\
             - Events from the gap are held as a node finds them. See `gap`, and release or drop them.\n\
             - What was said on the command line or over HTTP in the gap is lost, a `revoke` or a `forget` too.\n\n\
             Then say `resume all`.",
            time(self.gap.taken_at, UTC),
            steps.collect::<String>()
        )
    }
}
