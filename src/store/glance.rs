//! A step looks for many things that are seldom there. One statement says which of them are not, and the reads
//! of those then cost nothing. A write that could add one ends the glance.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::Tx;
use crate::domain::id::TaskId;
use crate::domain::task::Task;

#[derive(sqlx::FromRow)]
pub(super) struct Glance {
    pub task: TaskId,
    pub agent: String,
    /// The number that the next entry of its history was to get.
    pub history_end: i32,
    pub has_deliveries: bool,
    pub has_sights: bool,
    pub has_pending_actions: bool,
    pub has_routines: bool,
    pub has_pinned_memories: bool,
    pub has_expired_memories: bool,
    /// When a call of its agent's last failed, was contradicted or became unknown.
    pub last_trouble: Option<DateTime<Utc>>,
}

impl Tx {
    /// The task has to be locked, so that no other transaction adds to it.
    pub async fn glance_at(&mut self, task: &Task) -> Result<()> {
        let sql = "select $1 as task, $2 as agent,
                   (select coalesce(max(seq) + 1, 0) from entry where task = $1) as history_end,
                   exists (select from delivery where task = $1 and fate is null) as has_deliveries,
                   exists (select from sight where task = $1) as has_sights,
                   exists (select from action where task = $1 and state = 'pending') as has_pending_actions,
                   exists (select from routine where state in ('candidate', 'proposed', 'active')) as has_routines,
                   exists (select from memory where pinned and shelf is not null) as has_pinned_memories,
                   exists (select from memory where state in ('active', 'disputed') and expires_at <= clock())
                       as has_expired_memories,
                   greatest((select max(updated_at) from action where actor = $2 and standing = 'failed'),
                            (select max(updated_at) filter (where actor = $2) from action where state = 'unknown'))
                       as last_trouble";
        self.glance = Some(sqlx::query_as(sql).bind(task.id).bind(&task.agent).fetch_one(self.db()).await?);
        Ok(())
    }

    /// Whether there is a glance, and it shows this.
    pub(super) fn has_seen(&self, that: impl FnOnce(&Glance) -> bool) -> bool {
        self.glance.as_ref().is_some_and(that)
    }
}
