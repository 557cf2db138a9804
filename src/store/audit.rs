//! The audit. Triggers write its records, in `migrations/0008_audit.sql`; this seals, reads and erases them.

use std::ops::ControlFlow;

use anyhow::Result;
use chrono::{DateTime, Utc};
use futures_util::TryStreamExt;
use serde_json::Value;
use sqlx::{Postgres, QueryBuilder};

use super::{Store, Tx};
use crate::domain::audit::{Head, Header, Record, Verdict, Verifier};
use crate::domain::id::{ActionId, TaskId};

const BATCH: usize = 1000;
const RECORDS: &str =
    "select seq, at, kind, actor, subject, task, action, facts::text, digest, previous, hash, salt,
                              body::text from audit";

/// Records that match all that is set.
#[derive(Default)]
pub struct AuditFilter {
    pub task: Option<TaskId>,
    pub action: Option<ActionId>,
    pub subject: Option<String>,
    /// Any of these, each a kind or a family of kinds.
    pub kinds: Vec<String>,
    pub actor: Option<String>,
    /// A tool, or a family of tools.
    pub tool: Option<String>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
    pub after: Option<i64>,
    /// Only so many of the latest.
    pub last: Option<i64>,
}

impl AuditFilter {
    /// The numbers of the records, as a subquery.
    fn push_to(&self, sql: &mut QueryBuilder<Postgres>) {
        sql.push("(select seq from audit where true");
        macro_rules! and {
            ($($field:ident: $before:literal $after:literal),*) => {$(
                if let Some(value) = self.$field.clone() {
                    sql.push(concat!(" and ", $before)).push_bind(value).push($after);
                }
            )*};
        }
        and!(task: "task = " "", action: "action = " "", subject: "subject = " "", actor: "lower(actor) = lower(" ")",
             tool: "starts_with(facts ->> 'tool' || '.', " " || '.')", since: "at >= " "", until: "at < " "",
             after: "seq > " "");
        if !self.kinds.is_empty() {
            sql.push(" and array[kind, split_part(kind, '.', 1)] && ").push_bind(self.kinds.clone());
        }
        if let Some(last) = self.last {
            sql.push(" order by seq desc limit ").push_bind(last);
        }
        sql.push(")");
    }
}

impl Store {
    /// Moves a batch of committed records into the chain, and says whether there may be more.
    pub async fn seal(&self) -> Result<bool> {
        #[derive(sqlx::FromRow)]
        struct Unsealed {
            id: i64,
            #[sqlx(flatten)]
            header: Header,
        }
        let any = sqlx::query_scalar("select min(id) is not null from unsealed");
        if !any.fetch_one(&self.pool).await? {
            return Ok(false);
        }
        let mut tx = self.pool.begin().await?;
        let mut head: Head =
            sqlx::query_as("select * from audit_head for update").fetch_one(&mut *tx).await?;
        let sql = "select id, at, kind, actor, subject, task, action, facts::text,
                          sha256(convert_to(salt::text || body::text, 'utf8')) as digest
                   from unsealed order by id limit $1";
        let batch: Vec<Unsealed> = sqlx::query_as(sql).bind(BATCH as i64).fetch_all(&mut *tx).await?;
        let (start, mut hashes) = (head.seq, vec![head.hash.clone()]);
        for record in &batch {
            head = head.then(&record.header);
            hashes.push(head.hash.clone());
        }
        sqlx::query(
            "with moved as (delete from unsealed where id = any($1) returning *),
                  moved_on as (update audit_head set seq = $6, hash = $7)
             insert into audit
             select $5 + n, at, kind, actor, subject, task, action, facts::text::json, digest, previous, hash,
                    case when body is not null then salt::text end, body::text::json
             from unnest($1::bigint[], $2::bytea[], $3::bytea[], $4::bytea[]) with ordinality
                  as link (id, digest, previous, hash, n)
             join moved using (id) order by n",
        )
        .bind(Vec::from_iter(batch.iter().map(|it| it.id)))
        .bind(Vec::from_iter(batch.iter().map(|it| it.header.digest.clone())))
        .bind(&hashes[..batch.len()])
        .bind(&hashes[1..])
        .bind(start)
        .bind(head.seq)
        .bind(&head.hash)
        .execute(&mut *tx)
        .await?;
        tx.commit().await?;
        Ok(batch.len() == BATCH)
    }

    /// Completes when this process has committed anything since it last completed.
    pub async fn has_committed(&self) {
        self.committed.notified().await;
    }

    /// Gives each record to `take`, oldest first, holding only one at a time.
    pub async fn read_audit(
        &self,
        filter: &AuditFilter,
        mut take: impl FnMut(&Record) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut sql = QueryBuilder::new(RECORDS);
        filter.push_to(sql.push(" where seq in "));
        // A query that is left unread would keep a pooled connection busy to its end.
        let mut connection = self.pool.acquire().await?.detach();
        let mut records = sql.push(" order by seq").build_query_as().fetch(&mut connection);
        while records.try_next().await?.is_some_and(|record| take(&record).is_continue()) {}
        Ok(())
    }

    /// Checks the whole chain as it stands at one moment, and gives its head then.
    pub async fn verify_audit(&self, kept: Option<Head>) -> Result<(Verdict, Head)> {
        let mut tx = self.pool.begin_with("begin isolation level repeatable read, read only").await?;
        let head = sqlx::query_as("select * from audit_head").fetch_one(&mut *tx).await?;
        // A removal accounts only for records that came before it.
        let sql = "select facts from (select kind, facts::jsonb, seq - 1 from audit where kind in ('audit.erased', 'audit.pruned')
                                      union all select kind, facts, (select seq from audit_head) from unsealed) as it (kind, facts, last)
                   where kind in ('audit.erased', 'audit.pruned') and coalesce(facts -> 'through' <= to_jsonb(last), true)";
        let removals: Vec<Value> = sqlx::query_scalar(sql).fetch_all(&mut *tx).await?;
        let removals = removals.into_iter().filter_map(|facts| serde_json::from_value(facts).ok());
        let mut verifier = Verifier::new(removals.collect(), kept);
        let mut sql = QueryBuilder::new(RECORDS);
        let mut records = sql.push(" order by seq").build_query_as().fetch(&mut *tx);
        while let Some(record) = records.try_next().await? {
            verifier.check(&record);
        }
        Ok((verifier.finish(&head), head))
    }
}

impl Tx {
    /// Has the changes that follow recorded as this command's or, with none, as the runtime's own.
    pub async fn act_as(&mut self, command: Option<ActionId>) -> Result<()> {
        let sql = "select set_config('steward.action', coalesce($1::text, ''), true)";
        sqlx::query(sql).bind(command).execute(self.db()).await?;
        Ok(())
    }

    pub async fn audit_head(&mut self) -> Result<Head> {
        Ok(sqlx::query_as("select * from audit_head").fetch_one(self.db()).await?)
    }

    /// Says how many bodies there were.
    pub async fn erase_bodies(&mut self, filter: &AuditFilter, actor: &str, reason: &str) -> Result<i64> {
        self.lock_audit().await?;
        let mut sql = QueryBuilder::new("select erase_bodies(array");
        filter.push_to(&mut sql);
        sql.push(", ").push_bind(actor).push(", null, ").push_bind(reason).push(")");
        Ok(sql.build_query_scalar().fetch_one(self.db()).await?)
    }

    pub(super) async fn lock_audit(&mut self) -> Result<()> {
        sqlx::query("select from audit_head for update").execute(self.db()).await?;
        Ok(())
    }
}
