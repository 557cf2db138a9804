//! What `status` reads. Each query walks an index from its newest end, so none grows with the ledger.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::AssertSqlSafe;
use sqlx::types::Json;

use super::Tx;
use crate::domain::action::Action;
use crate::domain::grant::Rule;
use crate::domain::id::{ActionId, GrantId, TaskId};
use crate::domain::memory::{Memory, SHARED};
use crate::domain::task::Task;

/// How many of the latest uses and calls a total is taken over.
pub const MOST_COUNTED: i64 = 5000;

/// Whose work, and since when.
#[derive(Clone, Copy)]
pub struct Lately<'a> {
    pub agent: Option<&'a str>,
    pub since: DateTime<Utc>,
}

impl Lately<'_> {
    /// A condition for the rows of `$1` since `$2`, and their order, the latest first. Given a plain `=`, Postgres
    /// would rather read everyone's rows in order of time than use the index on both columns.
    fn rows(self, agent: &str, time: &str) -> String {
        match self.agent {
            None => format!("$1::text is null and {time} > $2 order by {time} desc"),
            Some(_) => {
                format!("({agent}, {time}) > ($1, $2) and {agent} <= $1 order by {agent} desc, {time} desc")
            }
        }
    }
}

#[derive(Serialize, sqlx::FromRow)]
pub struct GrantUsed {
    pub id: GrantId,
    pub actor: String,
    pub rule: Json<Rule>,
    pub uses: i64,
}

#[derive(Serialize, sqlx::FromRow)]
pub struct ModelUsed {
    pub model: String,
    pub calls: i64,
    pub usd: f64,
}

/// One step of a model.
#[derive(Serialize, sqlx::FromRow)]
pub struct Decision {
    pub task: TaskId,
    pub at: DateTime<Utc>,
    pub model: String,
    pub maker: String,
    pub chosen_because: String,
    pub definition: i64,
    /// The calls that it made. With none, it concluded.
    pub actions: Vec<ActionId>,
    pub tools: Vec<String>,
    pub usd: Option<f64>,
}

impl Tx {
    /// The latest first. The standings are `failed`, `delayed`, `verified` and `uncertain`.
    pub async fn actions_standing(
        &mut self,
        standing: &str,
        lately: Lately<'_>,
        most: i64,
    ) -> Result<Vec<Action>> {
        let sql = format!(
            "select * from action where {} and updated_at > $2 and standing = $3 order by updated_at desc limit $4",
            lately.agent.map_or("$1::text is null", |_| "actor = $1")
        );
        let find = sqlx::query_as(AssertSqlSafe(sql)).bind(lately.agent).bind(lately.since);
        Ok(find.bind(standing).bind(most).fetch_all(self.db()).await?)
    }

    pub async fn tasks(&mut self, ids: &[TaskId]) -> Result<Vec<Task>> {
        Ok(sqlx::query_as("select * from task where id = any($1)").bind(ids).fetch_all(self.db()).await?)
    }

    /// The most used first.
    pub async fn grants_used(&mut self, lately: Lately<'_>) -> Result<Vec<GrantUsed>> {
        let sql = format!(
            r#"select id, actor, rule, uses from "grant" join (
                   select "grant" as id, actor, count(*) as uses
                   from (select * from grant_use where {} limit $3) as latest
                   group by 1, 2) as used using (id)
               order by uses desc, id"#,
            lately.rows("actor", "at")
        );
        let find = sqlx::query_as(AssertSqlSafe(sql)).bind(lately.agent).bind(lately.since);
        Ok(find.bind(MOST_COUNTED).fetch_all(self.db()).await?)
    }

    /// The dearest first.
    pub async fn models_used(&mut self, lately: Lately<'_>) -> Result<Vec<ModelUsed>> {
        let sql = format!(
            "select what as model, count(*) as calls, sum(usd) as usd
             from (select * from spend where settled and (steps > 0 or usd > 0 or input_tokens > 0) and {} limit $3) as latest
             group by 1 order by 3 desc, 1",
            lately.rows("agent", "at")
        );
        let find = sqlx::query_as(AssertSqlSafe(sql)).bind(lately.agent).bind(lately.since);
        Ok(find.bind(MOST_COUNTED).fetch_all(self.db()).await?)
    }

    /// The latest first.
    pub async fn decisions(&mut self, lately: Lately<'_>, most: i64) -> Result<Vec<Decision>> {
        let sql = format!(
            "select task, latest.at, turn ->> 'model' as model, turn ->> 'maker' as maker,
                    body ->> 'chosen_because' as chosen_because, (body -> 'definition')::bigint as definition,
                    (turn #> '{{usage,usd}}')::float8 as usd, actions,
                    array(select tool from action where id = any(actions) order by id) as tools
             from (select step.* from (select id from task where {} limit $3) as task,
                   lateral (select task, seq, at from entry where task = task.id and kind = 'step' order by seq desc limit $3) as step
                   where at > $2 order by at desc limit $3) as latest
             join entry using (task, seq), lateral (select body -> 'turn' offset 0) as it (turn),
             lateral (select array(select substr(outcome ->> 'action', 3)::bigint
                                   from jsonb_array_elements(body -> 'outcomes') as outcome where outcome ? 'action')) as made (actions)
             order by latest.at desc",
            lately.rows("agent", "updated_at")
        );
        let find = sqlx::query_as(AssertSqlSafe(sql)).bind(lately.agent).bind(lately.since);
        Ok(find.bind(most).fetch_all(self.db()).await?)
    }

    /// The latest first, but for tasks' own plans. With `scopes`, only what is in those or is shared.
    pub async fn memories_changed(
        &mut self,
        scopes: Option<&[String]>,
        since: DateTime<Utc>,
        most: i64,
    ) -> Result<Vec<Memory>> {
        let sql = "select * from memory where changed_at > $2 and kind <> 'working'
                   and ($1::text[] is null or scope = any($1) or starts_with(scope, $4)) order by changed_at desc limit $3";
        Ok(sqlx::query_as(sql).bind(scopes).bind(since).bind(most).bind(SHARED).fetch_all(self.db()).await?)
    }
}
