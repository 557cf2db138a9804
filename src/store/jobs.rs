//! The job table.
//!
//! A job is a lane, not a piece of work: it says "look at this key", runs on one node at a time, and
//! finds what there is to do. So queuing it twice is harmless, and recovery is the normal path.

use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};

use super::{Presence, Store, Tx};
use crate::domain::interest::Priority;

pub(super) const BELL: &str = "steward";

#[derive(Clone, Copy, Debug, PartialEq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum JobKind {
    /// The next step of an agent.
    Step,
    /// The actions of a lane.
    Perform,
    /// Reading back an action.
    Verify,
    /// Whether an open approval has expired or gone stale.
    Review,
    /// A schedule's next slot.
    Fire,
    /// A channel's listener.
    Listen,
    /// The id behind an account's name.
    Resolve,
    /// What waits to be sent to a person.
    Outbox,
    /// The end of a person's absence.
    Return,
    /// Whether a question has gone unanswered for too long.
    Lapse,
    /// The warning before a grant ends.
    Expiry,
    /// A background pass.
    Upkeep,
    /// Whether a workspace has been idle for long enough to be deleted.
    Tidy,
    /// The events that have been released after a restore.
    Release,
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Job {
    pub kind: JobKind,
    pub key: String,
    pub failures: i32,
    pub lease: i64,
}

/// A job that its node is through with.
pub struct Ended {
    pub lease: i64,
    /// How long until it is tried again, if it failed or was interrupted.
    pub wait: Option<TimeDelta>,
}

/// What a node can take on.
pub struct Room<'a> {
    pub jobs: usize,
    /// How many of them may be steps.
    pub steps: usize,
    pub listeners: &'a [String],
}

/// A statement that queues the jobs which `$rows` selects as kind, key, due time and priority, and gives their keys.
macro_rules! enqueuing {
    ($with:literal, $rows:literal) => {
        concat!(
            $with,
            " insert into job (kind, key, due_at, priority) ",
            $rows,
            " on conflict (kind, key) do update
              set due_at = least(job.due_at, excluded.due_at), priority = greatest(job.priority, excluded.priority),
                  beside = null, site = null
              returning key"
        )
    };
}
pub(super) use enqueuing;

impl Tx {
    /// Makes sure that the job runs at `due_at` or sooner, even if it is running now.
    pub async fn enqueue(&mut self, kind: JobKind, key: impl ToString, due_at: DateTime<Utc>) -> Result<()> {
        self.queued = true;
        let insert = sqlx::query(enqueuing!("", "values ($1, $2, greatest($3, clock()), $4)"));
        insert
            .bind(kind)
            .bind(key.to_string())
            .bind(due_at)
            .bind(Priority::Urgent)
            .execute(self.db())
            .await?;
        Ok(())
    }

    /// Unless the job's node runs this listener, queues the job for the node that does, and says so.
    pub async fn hand_over(&mut self, job: &Job, listener: &str) -> Result<bool> {
        let sql = "update job set beside = $2, due_at = clock(), priority = 2 where lease = $1
                   and not exists (select from job as it where kind = 'listen' and key = $2 and it.node = job.node)";
        self.move_job(sql, job, listener).await
    }

    /// If the site has a node and the job's is not one of them, queues the job for that site, and says so.
    pub async fn hand_to_site(&mut self, job: &Job, site: &str) -> Result<bool> {
        let sql = "update job set site = $2, due_at = clock(), priority = 2 where lease = $1
                   and (select bool_and(node.id <> job.node) from node where node.site = $2)";
        self.move_job(sql, job, site).await
    }

    pub async fn has_node(&mut self, site: &str) -> Result<bool> {
        let sql = "select exists (select from node where site = $1)";
        Ok(sqlx::query_scalar(sql).bind(site).fetch_one(self.db()).await?)
    }

    async fn move_job(&mut self, sql: &'static str, job: &Job, to: &str) -> Result<bool> {
        let moved = sqlx::query(sql).bind(job.lease).bind(to).execute(self.db()).await?.rows_affected() > 0;
        if moved {
            sqlx::query("select pg_notify($1, '')").bind(BELL).execute(self.db()).await?;
        }
        Ok(moved)
    }

    pub async fn mark_caught_up(&mut self, job: &Job) -> Result<()> {
        let sql = "update job set caught_up = true where lease = $1";
        sqlx::query(sql).bind(job.lease).execute(self.db()).await?;
        Ok(())
    }

    /// Whether each of these listeners is running and has accepted its backlog.
    pub async fn have_caught_up(&mut self, listeners: &[String]) -> Result<bool> {
        let sql = "select count(*) from job where kind = 'listen' and key = any($1) and node is not null and caught_up";
        let count: i64 = sqlx::query_scalar(sql).bind(listeners).fetch_one(self.db()).await?;
        Ok(count as usize == listeners.len())
    }
}

/// Deletes the jobs that are done and were not queued again while they ran, and frees the rest. A listener that had
/// caught up starts its count of failures afresh. Gives those that were locked.
const RELEASE: &str = "
    with ended as (
        select lease, due_at, ($2::float8[])[array_position($1, lease)] as wait from job
        where lease = any($1) and node is not null for update skip locked),
    done as (delete from job where lease = any(array(select lease from ended where wait is null and due_at = 'infinity'))),
    freed as (
        update job set node = null, due_at = coalesce(clock() + wait * interval '1 millisecond', job.due_at),
            priority = greatest(priority, case when wait is not null then 0 end),
            failures = case when wait is null then 0 when caught_up then 1 else failures + 1 end
        from ended where job.lease = ended.lease and (wait is not null or ended.due_at < 'infinity'))
    select lease from job where lease = any($1) and node is not null and lease not in (select lease from ended)";

/// Naming each priority lets the index pass over all that is not yet due.
const CLAIM: &str = "
    with step as (
        select kind, key, priority, due_at from job
        where node is null and priority in (2, 1, 0, -1) and due_at <= clock() and kind = 'step'
        order by priority desc, due_at limit $3 for update skip locked),
    other as (
        select kind, key, priority, due_at from job
        where node is null and priority in (2, 1, 0, -1) and due_at <= clock() and kind <> 'step'
          and (kind <> 'listen' or key = any($4))
          and (beside is null or exists (select from job as it where (it.kind, it.key, it.node) = ('listen', job.beside, $1)))
          and (site is null or (select bool_or(id = $1) from node where node.site = job.site) is not false)
        order by priority desc, due_at limit $2 for update skip locked),
    chosen as (table step union all table other order by priority desc, due_at limit $2),
    claimed as (
        update job set node = $1, lease = nextval('lease'), due_at = 'infinity', priority = -1, caught_up = false,
            beside = null, site = null
        from chosen where (job.kind, job.key) = (chosen.kind, chosen.key)
        returning job.kind, job.key, failures, lease, chosen.priority, chosen.due_at)
    select * from claimed order by priority desc, due_at";

/// One that has only just become due may have been locked.
const NEXT_DUE: &str = "select extract(epoch from min(due_at) - clock())::float8 from job
                        where node is null and due_at > clock() - interval '20 milliseconds' and due_at < 'infinity'";
const SOON: Duration = Duration::from_millis(5);

impl Store {
    /// Gives back the jobs that have ended, and takes the most pressing ones that are due. Says when to come again,
    /// if anything waits.
    ///
    /// It waits for no lock, so a job that is being queued again just now stays in `ended`.
    pub async fn exchange(
        &self,
        node: &Presence,
        ended: &mut Vec<Ended>,
        room: Room<'_>,
    ) -> Result<(Vec<Job>, Option<Duration>)> {
        // Most of the table is dead rows, which only a plain index scan learns to pass over.
        let begin = "begin; set local plan_cache_mode = force_generic_plan; set local enable_seqscan = off;
                     set local enable_bitmapscan = off; set local enable_hashjoin = off; set local enable_mergejoin = off";
        let mut tx = self.pool.begin_with(begin).await?;
        let mut locked: Vec<i64> = Vec::new();
        if !ended.is_empty() {
            let (leases, waits): (Vec<_>, Vec<_>) =
                ended.iter().map(|it| (it.lease, it.wait.map(|wait| wait.num_milliseconds() as f64))).unzip();
            locked = sqlx::query_scalar(RELEASE).bind(leases).bind(waits).fetch_all(&mut *tx).await?;
        }
        let claim = sqlx::query_as(CLAIM).bind(node.id).bind(room.jobs as i64).bind(room.steps as i64);
        let jobs = claim.bind(room.listeners).fetch_all(&mut *tx).await?;
        let seconds: Option<f64> = sqlx::query_scalar(NEXT_DUE).fetch_one(&mut *tx).await?;
        tx.commit().await?;
        ended.retain(|it| locked.contains(&it.lease));
        let wait = if ended.is_empty() {
            seconds.map(|it| Duration::from_secs_f64(it.max(0.0)))
        } else {
            Some(SOON)
        };
        Ok((jobs, wait.map(|wait| wait.max(SOON))))
    }

    /// Completes when this process has queued a job since it last completed.
    pub async fn bell(&self) {
        self.bell.notified().await;
    }

    /// Tells other nodes that there is work.
    pub async fn ring_others(&self) -> Result<()> {
        sqlx::query("select pg_notify($1, '')").bind(BELL).execute(&self.pool).await?;
        Ok(())
    }
}
