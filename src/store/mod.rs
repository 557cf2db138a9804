//! All SQL.
//!
//! A transaction is short and never spans a network call. Where it locks several rows it takes a task
//! first, then the task's actions, and jobs last.

mod actions;
mod approvals;
mod artifacts;
mod audit;
mod backup;
mod boards;
mod definitions;
mod events;
mod gaps;
mod gauges;
mod glance;
mod grants;
mod histories;
mod jobs;
mod memories;
mod nodes;
mod overview;
mod people;
mod prechecks;
mod pruning;
mod recall;
mod replays;
mod routines;
mod schedules;
mod schema;
mod scores;
mod shortcuts;
mod spend;
mod tasks;
mod tokens;
mod traces;
mod trail;
mod warm;
mod watch;
mod workspaces;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, PgConnection, PgPool, Postgres, Transaction};
use steward_api::{Audience, Place};
use tokio::sync::Notify;

pub use self::audit::AuditFilter;
pub use self::backup::{Contents, Refill, Snapshot};
pub use self::boards::Board;
pub use self::definitions::Folder;
pub use self::gauges::Level;
use self::glance::Glance;
pub use self::jobs::{Ended, Job, JobKind, Room};
pub use self::memories::Origins;
pub use self::nodes::{Heartbeat, Presence};
pub use self::overview::{Decision, Lately, MOST_COUNTED};
pub use self::prechecks::Unchecked;
pub use self::pruning::Stock;
pub use self::replays::{Joined, Scratch};
pub use self::routines::Moment;
pub use self::spend::{Payer, Spend, Spent};
use self::warm::Warm;
use crate::domain::team::{SYSTEM, Team};

const CONNECTIONS: u32 = 12;
/// A connection that has rested for longer is tried before it is used.
const FRESH: Duration = Duration::from_millis(100);
/// The transactions of every wake-up. They look rows up by key, which takes less time than planning it would, so
/// they keep one plan for each statement. It uses an index even if it was made while the table was small.
const BUSY: [&str; 5] = ["event.accept", "step.perceive", "step.act", "action.send", "action.record"];

#[derive(Clone)]
pub struct Store {
    pool: PgPool,
    team: Arc<Mutex<Arc<Team>>>,
    warm: Warm,
    /// Rung when this process has queued a job.
    bell: Arc<Notify>,
    /// Rung when it has committed anything.
    committed: Arc<Notify>,
}

/// The job has passed to another node, which will do what this one now must not.
#[derive(Debug, thiserror::Error)]
#[error("the lease was lost")]
pub struct LeaseLost;

impl Store {
    /// Connects, and brings the schema up to date.
    pub async fn open(options: PgConnectOptions) -> Result<Self> {
        // A frozen node must not keep its locks for much longer than its lease.
        let settings = [
            ("idle_in_transaction_session_timeout", "8s"),
            ("client_min_messages", "warning"),
            ("jit", "off"),
        ];
        let options = options.application_name("steward").options(settings).disable_statement_logging();
        let pool = PgPoolOptions::new().max_connections(CONNECTIONS).acquire_timeout(Duration::from_secs(8));
        let pool = pool.test_before_acquire(false).before_acquire(|connection, it| {
            Box::pin(
                async move { Ok(it.idle_for < FRESH || sqlx::Connection::ping(connection).await.is_ok()) },
            )
        });
        let pool = pool.connect_lazy_with(options.clone());
        // It has a connection of its own, since the pool would not say why it cannot connect.
        let migrated = async {
            let mut own = options.connect().await.context("cannot connect to the database")?;
            schema::migrate(&mut own).await?;
            anyhow::Ok(sqlx::Connection::close(own).await?)
        };
        // Even a command needs two: its second transaction starts before its first has given one back.
        let filled = async {
            drop(tokio::join!(pool.acquire(), pool.acquire()));
            Ok(())
        };
        tokio::try_join!(migrated, filled)?;
        Ok(Self {
            pool,
            team: Arc::default(),
            warm: Warm::default(),
            bell: Arc::default(),
            committed: Arc::default(),
        })
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }

    /// Starts a transaction. `point` names it in `pg_stat_activity`, and to tests that crash at it.
    pub async fn begin(&self, point: &'static str) -> Result<Tx> {
        self.start(point, None).await
    }

    /// Starts a transaction that can commit only while the job is this node's.
    pub async fn begin_for(&self, job: &Job, point: &'static str) -> Result<Tx> {
        self.start(point, Some(job.lease)).await
    }

    async fn start(&self, point: &'static str, lease: Option<i64>) -> Result<Tx> {
        let mut sql = self.pool.begin().await?;
        let (now, set, revision, held): (_, Option<i64>, i64, bool) = sqlx::query_as(
            "select clock(), (select max(id) from definition_set), (select revision from roster),
                    $2 is null or exists (select from job where lease = $2 and node is not null for key share),
                    set_config('application_name', 'steward ' || $1, true),
                    case when $3 then set_config('plan_cache_mode', 'force_generic_plan', true)
                                      || set_config('enable_seqscan', 'off', true) end",
        )
        .bind(point)
        .bind(lease)
        .bind(BUSY.contains(&point))
        .fetch_one(&mut *sql)
        .await?;
        anyhow::ensure!(held, LeaseLost);

        let mut tx = Tx {
            sql,
            now,
            team: self.last_team(),
            store: self.clone(),
            queued: false,
            trace: None,
            glance: None,
            audience: None,
            afterwards: Vec::new(),
        };
        let cached = tx.team.clone();
        if let Some(set) = set.filter(|set| *set != cached.set) {
            tx.load_team(set).await?;
        }
        if revision != cached.roster.revision {
            tx.load_roster().await?;
        }
        if !Arc::ptr_eq(&cached, &tx.team) {
            *self.team.lock().unwrap_or_else(PoisonError::into_inner) = tx.team.clone();
        }
        Ok(tx)
    }

    /// As this process last saw it. Only a transaction knows which is in force.
    pub fn last_team(&self) -> Arc<Team> {
        self.team.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn is_reachable(&self) -> impl Future<Output = bool> + use<> {
        let pool = self.pool.clone();
        async move { sqlx::query("select").execute(&pool).await.is_ok() }
    }
}

pub struct Tx {
    sql: Transaction<'static, Postgres>,
    /// The database's time, which all nodes share.
    pub now: DateTime<Utc>,
    /// The set of definitions in force.
    pub team: Arc<Team>,
    store: Store,
    queued: bool,
    /// The `traceparent` of the last event that it stored.
    trace: Option<String>,
    glance: Option<Glance>,
    /// The last place whose audience it has read, until it stores an event.
    audience: Option<(Place, Option<Audience>)>,
    afterwards: Vec<Box<dyn FnOnce() + Send + Sync>>,
}

impl Tx {
    pub async fn commit(self) -> Result<()> {
        self.sql.commit().await?;
        if self.queued {
            self.store.bell.notify_one();
        }
        self.store.committed.notify_one();
        self.afterwards.into_iter().for_each(|report| report());
        Ok(())
    }

    /// Leaves planning to Postgres again in a [busy](BUSY) transaction, since a report's filters are no keys.
    pub async fn plan_as_usual(&mut self) -> Result<()> {
        let sql = "set local plan_cache_mode to default; set local enable_seqscan to default";
        sqlx::raw_sql(sql).execute(self.db()).await?;
        Ok(())
    }

    /// Keeps no plan from here on. One that was made for a small table would go on reading all of it, however
    /// large this transaction makes it.
    pub async fn plan_for_growth(&mut self) -> Result<()> {
        sqlx::query("set local plan_cache_mode = force_custom_plan").execute(self.db()).await?;
        Ok(())
    }

    /// Puts off counting or logging something until it has really happened.
    pub fn once_committed(&mut self, report: impl FnOnce() + Send + Sync + 'static) {
        self.afterwards.push(Box::new(report));
    }

    /// An actor as a metric's label. People and accounts are not told apart, so nobody outside can add a series.
    pub fn agent_label(&self, actor: &str) -> String {
        if actor == SYSTEM || self.team.agent(actor).is_some() { actor } else { "(person)" }.into()
    }

    fn db(&mut self) -> &mut PgConnection {
        &mut self.sql
    }
}

/// Whether the data itself was at fault, so that trying it again cannot help.
pub fn is_bad_data(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref::<sqlx::Error>().and_then(|error| error.as_database_error()?.code());
    code.is_some_and(|code| code.starts_with("22") || code.starts_with("54"))
}

/// Whether it lost a race with another transaction, so that trying again at once will do.
pub fn is_conflict(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref::<sqlx::Error>().and_then(|error| error.as_database_error()?.code());
    code.is_some_and(|code| code.starts_with("40"))
}
