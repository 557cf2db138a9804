//! Restores, and the events that are held from their gaps.

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use sqlx::PgConnection;
use sqlx::types::Json;

use super::{JobKind, Tx};
use crate::domain::action::Action;
use crate::domain::approval::Approval;
use crate::domain::event::Event;
use crate::domain::gap::{Gap, GapEvent, IDS_A_SECOND};
use crate::domain::id::{EventId, ScheduleId, TaskId};
use crate::domain::schedule::Schedule;

/// Records a restore, and skips every id that can have been given out in its gap. Since the leap grows with time, a second
/// restore of one backup also lands beyond all that followed the first.
pub(super) async fn open(db: &mut PgConnection, taken_at: DateTime<Utc>) -> Result<()> {
    let sql = "insert into restore (taken_at) values ($1) returning restored_at";
    let restored_at: DateTime<Utc> = sqlx::query_scalar(sql).bind(taken_at).fetch_one(&mut *db).await?;
    ensure!(
        taken_at <= restored_at,
        "the backup is of {taken_at}, but by the database's clock it is only {restored_at}"
    );
    // The narrower sequences number nothing that is shown.
    let sql = "select setval(quote_ident(sequencename)::regclass, coalesce(last_value, 0) + 1 + $1) from pg_sequences
               where schemaname = current_schema() and data_type = 'bigint'::regtype";
    let leap = (restored_at - taken_at).num_milliseconds() * IDS_A_SECOND / 1000;
    sqlx::query(sql).bind(leap).execute(db).await?;
    Ok(())
}

impl Tx {
    /// For a database that was put back by other means. It is at least as late as its last event.
    pub async fn open_gap(&mut self) -> Result<()> {
        let sql = "select accepted_at from event order by id desc limit 1";
        let taken_at = sqlx::query_scalar(sql).fetch_optional(self.db()).await?.unwrap_or(self.now);
        open(self.db(), taken_at).await
    }

    /// Takes the restore that has yet to be settled, if there is one.
    pub async fn take_gap(&mut self) -> Result<Option<Gap>> {
        let sql = "with taken as (update restore set settled = true where not settled returning *)
                   select min(taken_at) as taken_at, max(restored_at) as restored_at from taken having count(*) > 0";
        let gap: Option<Gap> = sqlx::query_as(sql).fetch_optional(self.db()).await?;
        if let Some(gap) = &gap {
            let sql = "select audit_change('backup.restored', null, null, $1, null)";
            sqlx::query(sql).bind(json!(gap)).execute(self.db()).await?;
        }
        Ok(gap)
    }

    /// The tasks that would have gone on in the gap with no word from anyone.
    pub async fn tasks_under_way(&mut self) -> Result<Vec<TaskId>> {
        let sql = "select id from task where state <> 'taken_over' and not ended
                   and (state = 'working' or ready_at <= clock() or vitals ->> 'closing' is not null
                        or id in (select task from action where state in ('proposed', 'ready', 'sent'))
                        or state = 'waiting' and id in (select task from action where verification = 'checking'))
                   order by id";
        Ok(sqlx::query_scalar(sql).fetch_all(self.db()).await?)
    }

    /// The writes that were about to leave, or had left with no outcome.
    pub async fn unfinished_writes(&mut self) -> Result<Vec<Action>> {
        let sql = "select * from action where state in ('ready', 'sent') and risk <> 'read' order by id";
        Ok(sqlx::query_as(sql).fetch_all(self.db()).await?)
    }

    /// Starts each approval afresh whose action has not been queued, so that no earlier answer counts. Those that are
    /// about to be asked for get the caution too.
    pub async fn reopen_approvals(&mut self, caution: &str) -> Result<Vec<Approval>> {
        let sql = "with proposed as (update action set cautions = cautions || $1 where state = 'proposed'),
                   reopened as (
                       update approval set state = 'open', closed_at = null, reminders = 0, created_at = clock(),
                           terms = jsonb_set(terms, '{cautions}', coalesce(terms -> 'cautions', '[]') || to_jsonb($1))
                       where state in ('open', 'approved') and action in (select id from action where state = 'awaiting_approval')
                       returning id),
                   votes as (delete from vote where approval in (select id from reopened))
                   delete from request where approvals && array(select id from reopened)";
        sqlx::query(sql).bind(caution).execute(self.db()).await?;
        self.open_approvals().await
    }

    /// Gives questions back the time that they lost, drops the news that has fallen due, and has workspaces made again
    /// from their snapshots, since the files on disk may hold what the database has not heard of.
    pub async fn write_off(&mut self, gap: &Gap) -> Result<()> {
        let sql =
            "with questions as (update action set deadline = deadline + ($2 - $1) where state = 'pending'),
                        news as (delete from outbox where event is not null and due_at <= $2)
                   update workspace set copy = 'lost' where copy is not null";
        sqlx::query(sql).bind(gap.taken_at).bind(gap.restored_at).execute(self.db()).await?;
        Ok(())
    }

    /// Says whether its key was new.
    pub async fn hold_event(&mut self, key: &str, event: &Event, line: &str, body: &Value) -> Result<bool> {
        let sql = "insert into gap_event (key, time, place, audience, line, body)
                   select $1, $2, $3, $4, $5, $6 where not exists (select from event where key = $1) on conflict do nothing";
        let insert = sqlx::query(sql).bind(key).bind(event.time).bind(event.place.as_str());
        let insert = insert.bind(Json(&event.audience)).bind(line).bind(body);
        Ok(insert.execute(self.db()).await?.rows_affected() > 0)
    }

    /// Oldest first.
    pub async fn held_events(&mut self, most: i64) -> Result<Vec<GapEvent>> {
        let sql = "select id, time, place, audience, line,
                          exists (select from event where place = gap_event.place and time >= gap_event.time
                                  and time <= (select max(restored_at) from restore)
                                  and author ->> 'standing' = 'own') as is_followed
                   from gap_event where body is not null and state = 'held' order by time, id limit $1";
        Ok(sqlx::query_as(sql).bind(most).fetch_all(self.db()).await?)
    }

    pub async fn count_held_events(&mut self) -> Result<i64> {
        let sql = "select count(*) from gap_event where body is not null and state = 'held'";
        Ok(sqlx::query_scalar(sql).fetch_one(self.db()).await?)
    }

    /// Locks those of these that are held or, with none, all that are.
    pub async fn lock_held_events(&mut self, ids: &[EventId]) -> Result<Vec<EventId>> {
        let sql = "select id from gap_event where body is not null and state = 'held' and ($1 = '{}' or id = any($1))
                   order by id for update";
        Ok(sqlx::query_scalar(sql).bind(ids).fetch_all(self.db()).await?)
    }

    pub async fn release_events(&mut self, ids: &[EventId]) -> Result<()> {
        let sql = "update gap_event set state = 'released' where id = any($1)";
        sqlx::query(sql).bind(ids).execute(self.db()).await?;
        self.enqueue(JobKind::Release, "", self.now).await
    }

    pub async fn drop_events(&mut self, ids: &[EventId]) -> Result<()> {
        let sql = "update gap_event set state = 'dropped', body = null, line = '' where id = any($1)";
        sqlx::query(sql).bind(ids).execute(self.db()).await?;
        Ok(())
    }

    /// Takes the oldest that has been released, as its key and its body.
    pub async fn take_released(&mut self) -> Result<Option<(String, Value)>> {
        let sql = "with next as (select id, key, body from gap_event where body is not null and state = 'released'
                                 order by time, id limit 1),
                        taken as (update gap_event set body = null, line = '' where id = (select id from next))
                   select key, body from next";
        Ok(sqlx::query_as(sql).fetch_optional(self.db()).await?)
    }

    /// Even if it has ended.
    pub async fn schedule(&mut self, id: ScheduleId) -> Result<Schedule> {
        Ok(sqlx::query_as("select * from schedule where id = $1").bind(id).fetch_one(self.db()).await?)
    }
}
