//! The nodes that are alive, and the heartbeat that all of a node's leases hang on.

use std::time::Duration;

use anyhow::Result;
use sqlx::postgres::{PgListener, PgPoolOptions};

use super::jobs::BELL;
use super::{Store, Tx};

/// The first half of the advisory lock that a node holds for as long as its connection lives.
const PRESENCE_LOCK: i32 = 0x5354_4557;

impl Tx {
    pub async fn live_nodes(&mut self) -> Result<i64> {
        let sql = "select count(*) from node where alive_until > now() and exists (
                       select from pg_locks where locktype = 'advisory' and granted and mode = 'ExclusiveLock'
                       and classid = $1::int::oid and objid = node.id::oid
                       and database = (select oid from pg_database where datname = current_database()))";
        Ok(sqlx::query_scalar(sql).bind(PRESENCE_LOCK).fetch_one(self.db()).await?)
    }
}

impl Store {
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
    pub(super) id: i32,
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
