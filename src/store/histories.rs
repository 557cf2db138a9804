//! Tasks' histories, and what a step is told of the record around them.

use anyhow::Result;
use chrono::{DateTime, Utc};
use sqlx::types::Json;

use super::Tx;
use crate::domain::action::Action;
use crate::domain::briefing::Missed;
use crate::domain::event::Event;
use crate::domain::guard::Failing;
use crate::domain::history::{Entry, History};
use crate::domain::id::{ActionId, EventId, TaskId};
use crate::domain::task::Task;

impl Tx {
    /// The part that its present stretch shows.
    pub async fn history(&mut self, task: TaskId) -> Result<History> {
        let sql = "select seq, body from entry where task = $1 and seq >= coalesce(
                       (select (body ->> 'from')::int from entry where task = $1 and kind = 'stretch'
                        order by seq desc limit 1), 0)
                   order by seq";
        let rows: Vec<(i32, Json<Entry>)> = sqlx::query_as(sql).bind(task).fetch_all(self.db()).await?;
        let start = rows.first().map_or(0, |(seq, _)| *seq as usize);
        Ok(History { start, entries: rows.into_iter().map(|(_, entry)| entry.0).collect() })
    }

    /// Appends to a locked task's history, and gives the entry back as every later read will see it.
    pub async fn append(&mut self, task: TaskId, entry: &Entry) -> Result<Entry> {
        let sql = "insert into entry (task, seq, body)
                   select $1, coalesce(max(seq) + 1, 0), $2 from entry where task = $1 returning body";
        let stored: Json<Entry> =
            sqlx::query_scalar(sql).bind(task).bind(Json(entry)).fetch_one(self.db()).await?;
        Ok(stored.0)
    }

    pub async fn taken_over_at(&mut self, task: TaskId) -> Result<DateTime<Utc>> {
        let sql = "select max(at) from entry where task = $1 and body ->> 'state' = 'taken_over'";
        Ok(sqlx::query_scalar(sql).bind(task).fetch_one(self.db()).await?)
    }

    /// The step that proposed the action, unless that part of the history has been pruned.
    pub async fn step_behind(&mut self, action: &Action) -> Result<Option<Entry>> {
        let sql = "select body from entry where task = $1 and at >= $2 and kind = 'step'
                   and (select at from entry where task = $1 order by seq limit 1) < $2 order by seq limit 1";
        let find = sqlx::query_scalar(sql).bind(action.origin.task).bind(action.created_at);
        Ok(find.fetch_optional(self.db()).await?.map(|entry: Json<Entry>| entry.0))
    }

    pub async fn missed_by(&mut self, task: &Task) -> Result<Option<Missed>> {
        let sql = "select at from entry where task = $1 and kind = 'step' order by seq desc limit 1";
        let Some(at) = sqlx::query_scalar(sql).bind(task.id).fetch_optional(self.db()).await? else {
            return Ok(None);
        };
        let sql = "select kind, count(*) from (select * from event where place = $2 order by id desc limit 500) as event
                   where accepted_at > $3 and key is not null and not addressed
                     and author ->> 'standing' is distinct from 'own'
                     and not exists (select from delivery where task = $1 and event = event.id)
                   group by kind order by kind limit 10";
        let kinds = sqlx::query_as(sql).bind(task.id).bind(task.place.as_str()).bind(at);
        Ok(Some(Missed(at, kinds.fetch_all(self.db()).await?)))
    }

    /// The latest messages that have joined the task, the latest first.
    pub async fn messages_to(&mut self, task: TaskId, most: i64) -> Result<Vec<Event>> {
        let sql = "select event.* from delivery join event on id = delivery.event
                   where task = $1 and fate = 'joined' and text is not null order by id desc limit $2";
        Ok(sqlx::query_as(sql).bind(task).bind(most).fetch_all(self.db()).await?)
    }

    pub async fn events(&mut self, ids: &[EventId]) -> Result<Vec<Event>> {
        Ok(sqlx::query_as("select * from event where id = any($1) order by id")
            .bind(ids)
            .fetch_all(self.db())
            .await?)
    }

    pub async fn has_reached(&mut self, event: EventId, task: TaskId) -> Result<bool> {
        let sql = "select exists (select from delivery where task = $2 and event = $1 and fate = 'joined')";
        Ok(sqlx::query_scalar(sql).bind(event).bind(task).fetch_one(self.db()).await?)
    }

    /// The task's calls that could change something and hold this text, oldest first, and how many there are.
    /// Open ones are taken before the latest. Its replies count only within its present wake-up.
    pub async fn effects_of(&mut self, task: &Task, holding: &str, most: i64) -> Result<(Vec<Action>, i64)> {
        #[derive(sqlx::FromRow)]
        struct Counted {
            #[sqlx(flatten)]
            action: Action,
            total: i64,
        }
        let sql = "select * from (
                       select *, count(*) over () as total from action
                       where task = $1 and risk <> 'read' and (tool <> 'reply' or wakeup = $2) and purpose is distinct from 'check'
                         and strpos(lower(tool || ' ' || args::text), lower($3)) > 0
                       order by state in ('awaiting_approval', 'pending', 'unknown') desc, id desc limit $4) as latest
                   order by id";
        let find = sqlx::query_as(sql).bind(task.id).bind(task.wakeup).bind(holding).bind(most);
        let rows: Vec<Counted> = find.fetch_all(self.db()).await?;
        let total = rows.first().map_or(0, |row| row.total);
        Ok((rows.into_iter().map(|row| row.action).collect(), total))
    }

    /// All that the task did for each request that it has done anything for since it last rested.
    pub async fn deeds_of(&mut self, task: TaskId) -> Result<Vec<Action>> {
        let sql = "with deed as (select * from action where task = $1 and risk <> 'read' and tool <> 'reply'
                                 and tool not like 'memory.%' and cause is not null and (purpose is null or purpose = 'undo')
                                 order by id desc limit 200)
                   select * from deed where cause in (select cause from deed where updated_at > coalesce(
                       (select at from entry where task = $1 and kind = 'rest' order by seq desc limit 1),
                       '-infinity'))
                   order by id";
        Ok(sqlx::query_as(sql).bind(task).fetch_all(self.db()).await?)
    }

    /// The tools that the task has loaded, the latest first.
    pub async fn loaded_tools(&mut self, task: TaskId) -> Result<Vec<String>> {
        let sql = "select jsonb_array_elements_text(result) from (
                       select result from action where task = $1 and tool = 'tool.load' and state = 'succeeded'
                       order by id desc limit 20) as loads";
        Ok(sqlx::query_scalar(sql).bind(task).fetch_all(self.db()).await?)
    }

    /// Each tool whose latest calls by the task's agent since then all went wrong. One site's trouble is not
    /// another's, so of `http` only the task's own calls count.
    pub async fn failing_tools(&mut self, task: &Task, since: DateTime<Utc>) -> Result<Vec<Failing>> {
        if self.has_seen(|it| it.agent == task.agent && it.last_trouble.is_none_or(|at| at <= since)) {
            return Ok(Vec::new());
        }
        let sql = "select tool, count(*) as failures, count(*) filter (where is_outage) as outages, max(updated_at) as at from (
                       select tool, updated_at, not went_well and (state <> 'failed' or readings -> 'is_outage' = 'true') as is_outage,
                              bool_or(went_well) over (partition by tool order by updated_at desc, id desc) as mended
                       from action, lateral (select state = 'succeeded' and verification is distinct from 'contradicted') as it (went_well)
                       where actor = $1 and updated_at > $2 and attempts > 0 and task is not null and purpose is null
                         and tool <> 'reply' and (task = $3 or tool not like 'http.%')
                         and state in ('succeeded', 'failed', 'unknown')) as calls
                   where not mended group by tool order by tool";
        Ok(sqlx::query_as(sql).bind(&task.agent).bind(since).bind(task.id).fetch_all(self.db()).await?)
    }

    /// What the task, and those beneath it, have tried to change since it last converged or was stopped, and
    /// whatever is still unknown. Oldest first.
    pub async fn writes_of(&mut self, task: TaskId) -> Result<Vec<Action>> {
        let sql = "select * from (
                       select * from action
                       where task = any(array(select id from task where parent is not null and ancestors @> array[$1]) || $1)
                         and risk <> 'read' and tool <> 'reply' and (purpose is null or purpose = 'undo')
                         and (state = 'unknown' or updated_at > coalesce(
                             (select at from entry where task = $1 and kind = 'rest'
                              and body ->> 'state' in ('converged', 'stopped') order by seq desc limit 1), '-infinity'))
                       order by id desc limit 500) as latest order by id";
        Ok(sqlx::query_as(sql).bind(task).fetch_all(self.db()).await?)
    }

    /// The task's last read of the same thing, and whether it gave the same.
    pub async fn same_read_before(
        &mut self,
        read: &Action,
    ) -> Result<Option<(ActionId, DateTime<Utc>, bool)>> {
        let sql = "select id, updated_at, result = $5 from (select * from action where task = $1 and id < $2 order by id desc limit 200) as it
                   where tool = $3 and args = $4 and state = 'succeeded' and purpose is null and result is not null order by id desc limit 1";
        let find = sqlx::query_as(sql)
            .bind(read.origin.task)
            .bind(read.id)
            .bind(&read.call.tool)
            .bind(&read.call.args);
        Ok(find.bind(&read.result).fetch_optional(self.db()).await?)
    }
}
