//! Events that wait for a pre-check.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::Tx;
use crate::domain::id::{ActionId, EventId, ScheduleId, TaskId};
use crate::domain::precheck::Precheck;

#[derive(sqlx::FromRow)]
pub struct Unchecked {
    pub event: EventId,
    #[sqlx(json)]
    pub precheck: Precheck,
    /// Its read, once that is made.
    pub probe: Option<ActionId>,
    pub due_at: DateTime<Utc>,
    /// A definition states it, and no model.
    pub is_stated: bool,
}

impl Tx {
    /// Those whose read is made come first, and then the soonest.
    pub async fn unchecked(&mut self, task: TaskId) -> Result<Vec<Unchecked>> {
        if self.has_seen(|it| it.task == task && !it.has_deliveries) {
            return Ok(Vec::new());
        }
        let sql = "select event, precheck, probe, due_at, interest is not null as is_stated from delivery
                   where task = $1 and fate is null and precheck is not null order by probe, due_at, event limit 50";
        Ok(sqlx::query_as(sql).bind(task).fetch_all(self.db()).await?)
    }

    pub async fn note_probe(&mut self, task: TaskId, event: EventId, probe: ActionId) -> Result<()> {
        let sql = "update delivery set probe = $3 where task = $1 and event = $2";
        sqlx::query(sql).bind(task).bind(event).bind(probe).execute(self.db()).await?;
        Ok(())
    }

    /// Lets the event go on into its task or, unless it `passes`, ends it.
    pub async fn end_precheck(&mut self, task: TaskId, event: EventId, passes: bool) -> Result<()> {
        let sql = "update delivery set precheck = null, fate = case when not $3 then 'screened' end
                   where task = $1 and event = $2";
        sqlx::query(sql).bind(task).bind(event).bind(passes).execute(self.db()).await?;
        Ok(())
    }

    pub async fn skip_slot(&mut self, schedule: ScheduleId, due_at: DateTime<Utc>, note: &str) -> Result<()> {
        let sql = "update slot set outcome = 'skipped', note = $3 where schedule = $1 and due_at = $2";
        sqlx::query(sql).bind(schedule).bind(due_at).bind(note).execute(self.db()).await?;
        Ok(())
    }
}
