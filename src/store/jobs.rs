//! The job table, and the nodes that work on it.
//!
//! A job is a lane, not a piece of work: it says "look at this key", runs on one node at a time, and
//! finds what there is to do. So queuing it twice is harmless, and recovery is the normal path.

use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use sqlx::postgres::{PgListener, PgPoolOptions};

use super::{Store, Tx};
use crate::domain::interest::Priority;

/// The first half of the advisory lock that a node holds for as long as its connection lives.
const PRESENCE_LOCK: i32 = 0x5354_4557;
const BELL: &str = "steward";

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
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Job {
    pub kind: JobKind,
    pub key: String,
    pub failures: i32,
    pub(super) lease: i64,
}

impl Tx {
    /// Makes sure that the job runs at `due_at` or sooner, even if it is running now.
    pub async fn enqueue(&mut self, kind: JobKind, key: impl ToString, due_at: DateTime<Utc>) -> Result<()> {
        self.enqueue_with(kind, key.to_string(), due_at, Priority::Urgent).await
    }

    pub(super) async fn enqueue_with(
        &mut self,
        kind: JobKind,
        key: String,
        due_at: DateTime<Utc>,
        priority: Priority,
    ) -> Result<()> {
        self.queued = true;
        sqlx::query(
            "insert into job (kind, key, due_at, priority) values ($1, $2, greatest($3, clock()), $4)
             on conflict (kind, key) do update
             set due_at = least(job.due_at, excluded.due_at), priority = greatest(job.priority, excluded.priority),
                 beside = null, site = null",
        )
        .bind(kind)
        .bind(key)
        .bind(due_at)
        .bind(priority)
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

    pub async fn live_nodes(&mut self) -> Result<i64> {
        let sql = "select count(*) from node where alive_until > now() and exists (
                       select from pg_locks where locktype = 'advisory' and granted and mode = 'ExclusiveLock'
                       and classid = $1::int::oid and objid = node.id::oid
                       and database = (select oid from pg_database where datname = current_database()))";
        Ok(sqlx::query_scalar(sql).bind(PRESENCE_LOCK).fetch_one(self.db()).await?)
    }
}

impl Store {
    /// Takes the most pressing job that is due. It leaves listeners that this node does not have, and
    /// steps unless there is room for one.
    pub async fn claim(&self, node: &Presence, listeners: &[String], steps: bool) -> Result<Option<Job>> {
        let claim = sqlx::query_as(
            "update job set node = $1, lease = nextval('lease'), due_at = 'infinity', priority = -1, caught_up = false,
                 beside = null, site = null
             where (kind, key) = (
                 select kind, key from job
                 where node is null and due_at <= clock()
                   and (kind <> 'listen' or key = any($2)) and (kind <> 'step' or $3)
                   and (beside is null or beside in (select key from job where kind = 'listen' and node = $1))
                   and (site is null or (select bool_or(id = $1) from node where node.site = job.site) is not false)
                 order by priority desc, due_at limit 1 for update skip locked)
             returning kind, key, failures, lease",
        );
        Ok(claim.bind(node.id).bind(listeners).bind(steps).fetch_optional(&self.pool).await?)
    }

    /// Deletes the job, unless it was queued again while it ran.
    pub async fn finish(&self, job: &Job) -> Result<()> {
        let delete = "delete from job where lease = $1 and node is not null and due_at = 'infinity'";
        if sqlx::query(delete).bind(job.lease).execute(&self.pool).await?.rows_affected() == 0 {
            let release = "update job set node = null, failures = 0 where lease = $1";
            sqlx::query(release).bind(job.lease).execute(&self.pool).await?;
        }
        Ok(())
    }

    /// Puts back a job that failed. A listener that had caught up starts its count afresh.
    pub async fn put_back(&self, job: &Job, wait: chrono::TimeDelta) -> Result<()> {
        let sql = "update job set node = null, priority = greatest(priority, 0),
                       failures = case when caught_up then 1 else failures + 1 end,
                       due_at = clock() + $2 * interval '1 millisecond'
                   where lease = $1 and node is not null";
        sqlx::query(sql).bind(job.lease).bind(wait.num_milliseconds() as f64).execute(&self.pool).await?;
        Ok(())
    }

    /// How long until the next job that is not yet due.
    pub async fn next_due(&self) -> Result<Option<Duration>> {
        let sql = "select extract(epoch from min(due_at) - clock())::float8 from job
                   where node is null and due_at > clock() - interval '20 milliseconds' and due_at < 'infinity'";
        let seconds: Option<f64> = sqlx::query_scalar(sql).fetch_one(&self.pool).await?;
        Ok(seconds.map(|seconds| Duration::from_secs_f64(seconds.max(0.005))))
    }

    /// Frees the jobs of nodes whose lease ran out or whose connection is gone.
    pub async fn reap(&self) -> Result<()> {
        let bury = "delete from node where alive_until < now() or pg_try_advisory_xact_lock_shared($1, id)";
        sqlx::query(bury).bind(PRESENCE_LOCK).execute(&self.pool).await?;
        let free =
            "update job set node = null, due_at = least(due_at, clock()), priority = greatest(priority, 0),
                        failures = failures + (kind = 'step')::int
                    where (kind, key) in (
                        select kind, key from job
                        where node is not null and not exists (select from node where id = job.node)
                        for no key update skip locked)";
        if sqlx::query(free).execute(&self.pool).await?.rows_affected() > 0 {
            self.bell.notify_one();
        }
        Ok(())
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

    /// Registers a node, on a connection of its own so that a busy pool cannot starve its heartbeat.
    pub async fn join(&self, host: &str, site: &str, lease: Duration) -> Result<(Presence, Heartbeat)> {
        let pool = PgPoolOptions::new().max_connections(1).max_lifetime(None).idle_timeout(None);
        let pool = pool.connect_with((*self.pool.connect_options()).clone()).await?;
        let mut connection = PgListener::connect_with(&pool).await?;
        connection.listen(BELL).await?;
        let sql = "with joined as (
                       insert into node (host, site, alive_until) values ($2, $4, now() + $3 * interval '1 second')
                       returning id)
                   select id from joined, lateral pg_advisory_lock($1, id)";
        let joining = sqlx::query_scalar(sql).bind(PRESENCE_LOCK).bind(host).bind(lease.as_secs_f64());
        let id = joining.bind(site).fetch_one(&mut connection).await?;
        Ok((Presence { id }, Heartbeat { id, lease, connection, store: self.clone() }))
    }

    /// Hands back all that the node holds.
    pub async fn leave(&self, node: &Presence) -> Result<()> {
        sqlx::query("delete from node where id = $1").bind(node.id).execute(&self.pool).await?;
        self.reap().await?;
        self.ring_others().await
    }
}

/// A node's membership, which all its leases hang on.
pub struct Presence {
    id: i32,
}

pub struct Heartbeat {
    id: i32,
    lease: Duration,
    connection: PgListener,
    store: Store,
}

impl Heartbeat {
    /// Renews the node's lease and passes on other processes' bells, until the lease is lost.
    pub async fn keep(mut self) -> Result<std::convert::Infallible> {
        let mut beat = tokio::time::interval(self.lease / 4);
        beat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = beat.tick() => self.renew().await?,
                heard = self.connection.try_recv() => match heard? {
                    Some(_) => self.store.bell.notify_one(),
                    None => anyhow::bail!("the connection to the database was lost"),
                },
            }
        }
    }

    async fn renew(&mut self) -> Result<()> {
        let sql = "update node set alive_until = now() + $2 * interval '1 second' where id = $1";
        let renewal =
            sqlx::query(sql).bind(self.id).bind(self.lease.as_secs_f64()).execute(&mut self.connection);
        anyhow::ensure!(
            tokio::time::timeout(self.lease, renewal).await??.rows_affected() == 1,
            super::LeaseLost
        );
        Ok(())
    }
}
