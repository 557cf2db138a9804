//! What a recording reads of a task, and the throwaway databases that it is replayed in.

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use sqlx::postgres::PgConnectOptions;
use sqlx::types::Json;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection};

use super::{Store, Tx};
use crate::domain::action::{Action, random_word};
use crate::domain::event::Event;
use crate::domain::history::Entry;
use crate::domain::id::{ActionId, GrantId, TaskId};

/// An event that has joined a task's history.
#[derive(sqlx::FromRow)]
pub struct Joined {
    #[sqlx(flatten)]
    pub event: Event,
    pub accepted_at: DateTime<Utc>,
    /// The same for events that joined together.
    pub joined_at: DateTime<Utc>,
    pub answers: Option<bool>,
    pub requesters: Vec<String>,
    pub post_to: Option<String>,
}

impl Tx {
    /// The latest, oldest first.
    pub async fn joined(&mut self, task: TaskId, most: i64) -> Result<Vec<Joined>> {
        let sql = "select * from (
                       select event.*, seq, entry.at as joined_at, answers, requesters, post_to
                       from entry join event on event.id = substr(body ->> 'event', 3)::bigint
                       join delivery on (delivery.task, delivery.event) = (entry.task, event.id)
                       where entry.task = $1 and entry.kind = 'event' order by seq desc limit $2) as latest
                   order by seq";
        Ok(sqlx::query_as(sql).bind(task).bind(most).fetch_all(self.db()).await?)
    }

    /// Of the task and those beneath it, oldest first.
    pub async fn actions_beneath(
        &mut self,
        task: TaskId,
        since: DateTime<Utc>,
        most: i64,
    ) -> Result<Vec<Action>> {
        let sql = "select * from action
                   where task = any(array(select id from task where parent is not null and ancestors @> array[$1]) || $1)
                     and created_at >= $2 order by id limit $3";
        Ok(sqlx::query_as(sql).bind(task).bind(since).bind(most).fetch_all(self.db()).await?)
    }

    /// Of the task and those beneath it, oldest first.
    pub async fn entries_beneath(
        &mut self,
        task: TaskId,
        since: DateTime<Utc>,
    ) -> Result<Vec<(DateTime<Utc>, Entry)>> {
        let sql = "select at, body from entry
                   where task = any(array(select id from task where parent is not null and ancestors @> array[$1]) || $1)
                     and at >= $2 order by at, seq";
        let rows: Vec<(_, Json<Entry>)> =
            sqlx::query_as(sql).bind(task).bind(since).fetch_all(self.db()).await?;
        Ok(rows.into_iter().map(|(at, entry)| (at, entry.0)).collect())
    }

    /// When its approval was decided, or its question answered.
    pub async fn decided_at(&mut self, action: ActionId) -> Result<DateTime<Utc>> {
        let sql = "select coalesce((select closed_at from approval where action = $1), updated_at) from action where id = $1";
        Ok(sqlx::query_scalar(sql).bind(action).fetch_one(self.db()).await?)
    }

    /// Whose standing approval the action used.
    pub async fn standing_approvers(&mut self, action: ActionId) -> Result<Vec<String>> {
        let sql = r#"select distinct unnest(approvers) from grant_use join "grant" on id = grant_use."grant"
                     where action = $1 order by 1"#;
        Ok(sqlx::query_scalar(sql).bind(action).fetch_all(self.db()).await?)
    }

    /// The grants given at run time that these actions used.
    pub async fn gifts_behind(&mut self, actions: &[ActionId]) -> Result<Vec<GrantId>> {
        let sql = r#"select distinct id from grant_use join "grant" on id = grant_use."grant"
                     where action = any($1) and giver is not null order by 1"#;
        Ok(sqlx::query_scalar(sql).bind(actions).fetch_all(self.db()).await?)
    }

    /// The reply tokens that the text holds, in any letter case.
    pub async fn tokens_in(&mut self, text: &str) -> Result<Vec<String>> {
        let sql = "select token from request where token in (select (regexp_matches(lower($1), '[a-z2-7]{26}', 'g'))[1])";
        Ok(sqlx::query_scalar(sql).bind(text).fetch_all(self.db()).await?)
    }

    pub async fn next_job_at(&mut self) -> Result<Option<DateTime<Utc>>> {
        let sql = "select min(due_at) from job where node is null and due_at < 'infinity'";
        Ok(sqlx::query_scalar(sql).fetch_one(self.db()).await?)
    }

    pub async fn last_notice(&mut self) -> Result<Option<String>> {
        let sql = "select args ->> 'text' from action where tool = 'notice' order by id desc limit 1";
        Ok(sqlx::query_scalar(sql).fetch_optional(self.db()).await?)
    }
}

/// Makes databases on a server, and touches no other there. Locks and bells are a database's own, which those
/// of a schema would not be.
pub struct Scratch {
    server: PgConnectOptions,
    prefix: String,
}

impl Scratch {
    pub fn on(server: PgConnectOptions) -> Self {
        Self {
            server: server.disable_statement_logging(),
            prefix: format!("steward_eval_{}_", random_word(12)),
        }
    }

    /// A new database, whose clock can be [set](Store::set_clock).
    pub async fn open(&self, number: usize) -> Result<Store> {
        let name = format!("{}{number}", self.prefix);
        let made = self.execute(format!("create database {name}")).await;
        made.context("cannot make a database to replay in; its user needs CREATEDB")?;
        let options = self.server.clone().database(&name).options([("synchronous_commit", "off")]);
        let store = Store::open(options).await?;
        let clock = "create table shift as select interval '0' as by;
                     create or replace function clock() returns timestamptz language sql stable
                     as 'select now() + by from shift'";
        sqlx::raw_sql(clock).execute(&store.pool).await?;
        Ok(store)
    }

    pub async fn discard(&self, number: usize, store: Store) -> Result<()> {
        store.close().await;
        self.execute(format!("drop database {}{number} with (force)", self.prefix)).await
    }

    /// Drops those that an interruption has left.
    pub async fn sweep(&self) -> Result<()> {
        let sql = "select datname::text from pg_database where starts_with(datname, $1)";
        let left: Vec<String> =
            sqlx::query_scalar(sql).bind(&self.prefix).fetch_all(&mut self.connect().await?).await?;
        for name in left {
            self.execute(format!("drop database {name} with (force)")).await?;
        }
        Ok(())
    }

    async fn connect(&self) -> Result<PgConnection> {
        self.server.connect().await.context("cannot connect to the database")
    }

    async fn execute(&self, sql: String) -> Result<()> {
        let mut connection = self.connect().await?;
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await?;
        Ok(connection.close().await?)
    }
}

impl Store {
    /// The clock runs on from there. Only a [`Scratch`] database has one that can be set.
    pub async fn set_clock(&self, time: DateTime<Utc>) -> Result<()> {
        let sql = "update shift set by = extract(epoch from $1 - now()) * interval '1 second'";
        sqlx::query(sql).bind(time).execute(&self.pool).await?;
        Ok(())
    }
}
