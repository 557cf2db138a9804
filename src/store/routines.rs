//! Routines, their runs, and the traces that they are found in.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde_json::Value;
use sqlx::types::Json;

use super::Tx;
use crate::domain::history::{Submitted, ToolCall};
use crate::domain::id::{ActionId, TaskId};
use crate::domain::routine::{Record, Routine, Run};

/// An event, a step or a rest in a task's history.
#[derive(sqlx::FromRow)]
pub struct Moment {
    pub task: TaskId,
    pub kind: String,
    /// Of an event.
    pub text: Option<String>,
    #[sqlx(json)]
    pub calls: Vec<ToolCall>,
    #[sqlx(json)]
    pub outcomes: Vec<Submitted>,
    pub usd: f64,
}

impl Tx {
    /// Waits for whoever else is adding routines. Gives the latest version of each, by name.
    pub async fn lock_routines(&mut self) -> Result<Vec<Routine>> {
        sqlx::query("select pg_advisory_xact_lock(hashtextextended('routines', 7))")
            .execute(self.db())
            .await?;
        self.latest_routines().await
    }

    pub async fn latest_routines(&mut self) -> Result<Vec<Routine>> {
        let sql = "select distinct on (name) * from routine order by name, version desc";
        Ok(sqlx::query_as(sql).fetch_all(self.db()).await?)
    }

    /// The latest version.
    pub async fn routine_named(&mut self, name: &str) -> Result<Option<Routine>> {
        let sql = "select * from routine where name = $1 order by version desc limit 1";
        Ok(sqlx::query_as(sql).bind(name).fetch_optional(self.db()).await?)
    }

    pub async fn routine(&mut self, id: i64) -> Result<Routine> {
        Ok(sqlx::query_as("select * from routine where id = $1").bind(id).fetch_one(self.db()).await?)
    }

    pub async fn lock_routine(&mut self, id: i64) -> Result<Routine> {
        let sql = "select * from routine where id = $1 for no key update";
        Ok(sqlx::query_as(sql).bind(id).fetch_one(self.db()).await?)
    }

    pub async fn routine_requested_by(&mut self, request: ActionId) -> Result<Option<Routine>> {
        let sql = "select * from routine where request = $1 for no key update";
        Ok(sqlx::query_as(sql).bind(request).fetch_optional(self.db()).await?)
    }

    pub async fn active_routines(&mut self, agent: &str) -> Result<Vec<Routine>> {
        if self.has_seen(|it| !it.has_routines) {
            return Ok(Vec::new());
        }
        let sql = "select * from routine where state = 'active' and (head -> 'agents' ? $1 or head -> 'agents' = '[]')
                   order by name";
        Ok(sqlx::query_as(sql).bind(agent).fetch_all(self.db()).await?)
    }

    /// Every version of all that was found in the agent's work.
    pub async fn routines_found_for(&mut self, agent: &str) -> Result<Vec<Routine>> {
        let sql = "select * from routine where agent = $1 order by id";
        Ok(sqlx::query_as(sql).bind(agent).fetch_all(self.db()).await?)
    }

    pub async fn has_candidates(&mut self, agent: &str) -> Result<bool> {
        if self.has_seen(|it| !it.has_routines) {
            return Ok(false);
        }
        let sql = "select exists (select from routine where agent = $1 and state = 'candidate')";
        Ok(sqlx::query_scalar(sql).bind(agent).fetch_one(self.db()).await?)
    }

    /// Gives it its id, and a version above all that its name has had.
    pub async fn insert_routine(&mut self, routine: &mut Routine) -> Result<()> {
        self.glance = None;
        let insert = sqlx::query_as(
            "insert into routine (name, version, agent, head, code, expires_at, state, schemas, evidence, mark)
             select $1, greatest($2, max(version) + 1), $3, $4, $5, $6, $7, '{}', '{}', 0 from routine where name = $1
             returning id, version",
        )
        .bind(&routine.name)
        .bind(routine.version)
        .bind(&routine.agent)
        .bind(Json(&routine.head))
        .bind(&routine.code)
        .bind(routine.expires_at)
        .bind(routine.state);
        (routine.id, routine.version) = insert.fetch_one(self.db()).await?;
        self.save_routine(routine).await
    }

    /// Saves a locked routine. What it does never changes.
    pub async fn save_routine(&mut self, routine: &Routine) -> Result<()> {
        self.glance = None;
        sqlx::query(
            "update routine set state = $2, reason = $3, schemas = $4, signature = $5, evidence = $6, artifact = $7,
                 request = $8, mark = $9, audience = $10, stranger = $11
             where id = $1",
        )
        .bind(routine.id)
        .bind(routine.state)
        .bind(&routine.reason)
        .bind(Json(&routine.schemas))
        .bind(routine.signature.as_ref().map(Json))
        .bind(Json(&routine.evidence))
        .bind(routine.artifact)
        .bind(routine.request)
        .bind(routine.mark)
        .bind(Json(&routine.audience))
        .bind(&routine.stranger)
        .execute(self.db())
        .await?;
        Ok(())
    }

    pub async fn latest_action(&mut self) -> Result<ActionId> {
        Ok(sqlx::query_scalar("select coalesce(max(id), 0) from action").fetch_one(self.db()).await?)
    }

    pub async fn insert_run(&mut self, action: ActionId, routine: i64) -> Result<()> {
        sqlx::query("insert into run values ($1, $2)").bind(action).bind(routine).execute(self.db()).await?;
        Ok(())
    }

    /// Oldest first.
    pub async fn open_runs(&mut self, task: TaskId) -> Result<Vec<Run>> {
        if self.has_seen(|it| it.task == task && !it.has_pending_actions) {
            return Ok(Vec::new());
        }
        let sql = "select run.* from action join run on run.action = id where state = 'pending' and task = $1 order by id";
        Ok(sqlx::query_as(sql).bind(task).fetch_all(self.db()).await?)
    }

    pub async fn save_run(&mut self, run: &Run) -> Result<()> {
        let sql =
            "update run set calls = $2, went_well = $3, saved_calls = $4, saved_usd = $5 where action = $1";
        let update = sqlx::query(sql).bind(run.action).bind(&run.calls).bind(run.went_well);
        update.bind(run.saved_calls).bind(run.saved_usd).execute(self.db()).await?;
        Ok(())
    }

    /// Credits the run, if the action is one, with a wake-up that it made needless.
    pub async fn credit_run(&mut self, action: ActionId, usd: f64) -> Result<()> {
        let sql =
            "update run set saved_calls = saved_calls + 1, saved_usd = saved_usd + $2 where action = $1";
        sqlx::query(sql).bind(action).bind(usd).execute(self.db()).await?;
        Ok(())
    }

    /// Whether each of its latest runs went well.
    pub async fn latest_runs(&mut self, routine: i64, most: usize) -> Result<Vec<bool>> {
        let sql = "select went_well from run where routine = $1 and went_well is not null order by action desc limit $2";
        Ok(sqlx::query_scalar(sql).bind(routine).bind(most as i64).fetch_all(self.db()).await?)
    }

    pub async fn record_of(&mut self, name: &str) -> Result<Record> {
        let sql = "select count(*) as calls, count(*) filter (where action.state = 'failed') as failures,
                          count(*) filter (where action.state = 'succeeded' and not went_well) as unfinished,
                          coalesce(sum(saved_calls), 0) as saved_calls, coalesce(sum(saved_usd), 0) as saved_usd
                   from routine join run on run.routine = routine.id join action on action.id = run.action where name = $1";
        Ok(sqlx::query_as(sql).bind(name).fetch_one(self.db()).await?)
    }

    /// The agent's latest moments since then, in the order of each task.
    pub async fn moments_of(&mut self, agent: &str, since: DateTime<Utc>, most: i64) -> Result<Vec<Moment>> {
        let sql = "select task, kind, body ->> 'text' as text, coalesce(body #> '{turn,calls}', '[]') as calls,
                          coalesce(body -> 'outcomes', '[]') as outcomes, coalesce((body #>> '{turn,usage,usd}')::float8, 0) as usd
                   from (select entry.* from task join entry on entry.task = task.id
                         where agent = $1 and updated_at >= $2 and at >= $2 and kind in ('event', 'step', 'rest')
                         order by at desc, seq desc limit $3) as latest
                   order by task, seq";
        Ok(sqlx::query_as(sql).bind(agent).bind(since).bind(most).fetch_all(self.db()).await?)
    }

    /// The result that the task's last pre-check before this one had from the same read.
    pub async fn result_before(&mut self, read: ActionId) -> Result<Option<Value>> {
        let sql = "select earlier.result from action as it, lateral (
                       select result from action where task = it.task and id < it.id and purpose = 'check' and subject is null
                       and tool = it.tool and args = it.args and state = 'succeeded' order by id desc limit 1) as earlier
                   where it.id = $1";
        Ok(sqlx::query_scalar(sql).bind(read).fetch_optional(self.db()).await?.flatten())
    }
}
