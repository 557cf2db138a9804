//! Schedules, and the record of their slots.

use anyhow::Result;
use chrono::{DateTime, Utc};
use sqlx::types::Json;

use super::{JobKind, Tx};
use crate::domain::id::{EventId, ScheduleId};
use crate::domain::schedule::{Schedule, Slot, SlotOutcome};
use crate::domain::task::Task;

impl Tx {
    /// Stores the schedule, gives it its id and queues its first slot.
    pub async fn insert_schedule(&mut self, schedule: &mut Schedule) -> Result<()> {
        schedule.id = sqlx::query_scalar(
            "insert into schedule (origin, owner, target, place, audience, cron, zone, note, interest, cause, task,
                                   precheck)
             values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) returning id",
        )
        .bind(schedule.origin)
        .bind(&schedule.owner)
        .bind(&schedule.target)
        .bind(schedule.place.as_str())
        .bind(Json(&schedule.audience))
        .bind(&schedule.cron)
        .bind(&schedule.zone)
        .bind(&schedule.note)
        .bind(&schedule.interest)
        .bind(schedule.cause)
        .bind(schedule.task)
        .bind(schedule.precheck.as_ref().map(Json))
        .fetch_one(self.db())
        .await?;
        self.reschedule(schedule.id, schedule.next_at).await
    }

    /// Sets its next slot or, with none, ends it.
    pub async fn reschedule(&mut self, id: ScheduleId, next_at: Option<DateTime<Utc>>) -> Result<()> {
        sqlx::query("update schedule set next_at = $2 where id = $1")
            .bind(id)
            .bind(next_at)
            .execute(self.db())
            .await?;
        // The job of one that has ended runs once more, finds nothing, and is gone.
        self.enqueue(JobKind::Fire, id, next_at.unwrap_or(self.now)).await
    }

    /// The schedule, locked, unless it has ended.
    pub async fn lock_schedule(&mut self, id: ScheduleId) -> Result<Option<Schedule>> {
        let sql = "select * from schedule where id = $1 and next_at is not null for no key update";
        Ok(sqlx::query_as(sql).bind(id).fetch_optional(self.db()).await?)
    }

    /// Those that have not ended, of one owner or of all, soonest first.
    pub async fn schedules(&mut self, owner: Option<&str>) -> Result<Vec<Schedule>> {
        let sql = "select * from schedule where next_at is not null and ($1 is null or owner = $1) order by next_at, id";
        Ok(sqlx::query_as(sql).bind(owner).fetch_all(self.db()).await?)
    }

    /// Whether the task has a `wait` whose time is yet to come.
    pub async fn is_waiting(&mut self, task: &Task) -> Result<bool> {
        let sql = "select exists (select from schedule
                                  where origin = 'wait' and owner = $1 and task = $2 and next_at is not null)";
        Ok(sqlx::query_scalar(sql).bind(&task.agent).bind(task.id).fetch_one(self.db()).await?)
    }

    pub async fn end_wait(&mut self, task: &Task) -> Result<()> {
        let sql = "update schedule set next_at = null
                   where origin = 'wait' and owner = $1 and task = $2 and next_at is not null";
        sqlx::query(sql).bind(&task.agent).bind(task.id).execute(self.db()).await?;
        Ok(())
    }

    pub async fn record_slots(
        &mut self,
        schedule: ScheduleId,
        slots: &[DateTime<Utc>],
        outcome: SlotOutcome,
        note: Option<&str>,
        event: Option<EventId>,
    ) -> Result<()> {
        let sql = "insert into slot select $1, unnest($2::timestamptz[]), $3, $4, $5";
        sqlx::query(sql)
            .bind(schedule)
            .bind(slots)
            .bind(outcome)
            .bind(note)
            .bind(event)
            .execute(self.db())
            .await?;
        Ok(())
    }

    /// The latest first.
    pub async fn recent_slots(&mut self, schedule: ScheduleId, most: i64) -> Result<Vec<Slot>> {
        let sql = "select * from slot where schedule = $1 order by due_at desc limit $2";
        Ok(sqlx::query_as(sql).bind(schedule).bind(most).fetch_all(self.db()).await?)
    }

    /// Whether the last slot that ran has yet to reach its task.
    pub async fn last_slot_waits(&mut self, schedule: ScheduleId) -> Result<bool> {
        let sql = "select exists (select from delivery where fate is null and event = (
                       select event from slot where schedule = $1 and outcome = 'ran' order by due_at desc limit 1))";
        Ok(sqlx::query_scalar(sql).bind(schedule).fetch_one(self.db()).await?)
    }
}
