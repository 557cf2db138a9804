//! Claims jobs and runs them, for as long as this node's lease holds.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use steward_api::Fault;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Runtime;
use crate::domain::units::backoff_or;
use crate::intake::ChannelInbox;
use crate::store::{Heartbeat, Job, JobKind, LeaseLost, Presence, Store};
use crate::telemetry::Scope;

/// A node that has not been heard of for this long loses its jobs.
const LEASE: Duration = Duration::from_secs(6);
/// Catches whatever no bell announced, and other nodes' deaths.
const POLL: Duration = Duration::from_secs(1);
const MOST_JOBS: usize = 512;
/// How long writes that have left get to finish when the node stops.
const DRAIN: Duration = Duration::from_secs(25);

pub struct Dispatcher {
    runtimes: watch::Receiver<Arc<Runtime>>,
    store: Store,
    /// Whose disk this node has.
    site: String,
    shutdown: CancellationToken,
    membership: Option<(Presence, Heartbeat)>,
    running: JoinSet<()>,
    /// One permit for each step under way, out of more than any limit allows.
    steps: Arc<Semaphore>,
}

impl Dispatcher {
    pub async fn join(runtimes: watch::Receiver<Arc<Runtime>>, shutdown: CancellationToken) -> Result<Self> {
        let store = runtimes.borrow().store().clone();
        let site = runtimes.borrow().ledger.workspaces.site();
        let membership = Some(store.join(&super::host_name(), &site, LEASE).await?);
        Ok(Self {
            runtimes,
            store,
            site,
            shutdown,
            membership,
            running: JoinSet::new(),
            steps: Arc::new(Semaphore::new(MOST_JOBS)),
        })
    }

    pub async fn run(mut self) {
        while !self.shutdown.is_cancelled() {
            if let Err(error) = self.live().await {
                tracing::warn!("this node is out of touch with the database, and will join again: {error:#}");
                self.shutdown.run_until_cancelled(sleep(POLL)).await;
            }
        }
    }

    /// Works under one lease. When it is lost, listeners and model calls end; writes under way go on,
    /// since their outcome is still worth recording.
    async fn live(&mut self) -> Result<()> {
        let (presence, heartbeat) = match self.membership.take() {
            Some(membership) => membership,
            None => self.store.join(&super::host_name(), &self.site, LEASE).await?,
        };
        let (life, store) = (self.shutdown.child_token(), self.store.clone());
        let _ends_with_the_lease = life.clone().drop_guard();
        let work = async {
            while !life.is_cancelled() {
                // A claim whose answer was lost leaves a job that nobody runs, so any error ends the lease.
                self.work(&presence, &life).await?;
            }
            let _ = timeout(DRAIN, async { while self.running.join_next().await.is_some() {} }).await;
            self.running.shutdown().await;
            store.leave(&presence).await
        };
        tokio::select! {
            lost = heartbeat.keep() => lost.map(drop),
            done = work => done,
        }
    }

    /// Claims all that is due, and then waits for a reason to look again, for one round of the slow poll.
    async fn work(&mut self, presence: &Presence, life: &CancellationToken) -> Result<()> {
        self.store.reap().await?;
        let round_ends = Instant::now() + POLL;
        while Instant::now() < round_ends && !life.is_cancelled() {
            let runtime = self.runtimes.borrow().clone();
            let listeners: Vec<_> = runtime.listeners.keys().cloned().collect();
            let has_room =
                MOST_JOBS - self.steps.available_permits() < runtime.settings.limits.concurrent_steps();
            if self.running.len() < MOST_JOBS
                && let Some(job) = self.store.claim(presence, &listeners, has_room).await?
            {
                self.spawn(runtime, job, life.clone());
                continue;
            }
            let next_due = self.store.next_due().await?.unwrap_or(POLL);
            tokio::select! {
                () = self.store.bell() => {}
                Some(_) = self.running.join_next() => while self.running.try_join_next().is_some() {},
                () = tokio::time::sleep_until(round_ends.min(Instant::now() + next_due.min(POLL))) => {}
                () = life.cancelled() => {}
            }
        }
        Ok(())
    }

    fn spawn(&mut self, runtime: Arc<Runtime>, job: Job, life: CancellationToken) {
        let permit = (job.kind == JobKind::Step).then(|| self.steps.clone().try_acquire_owned());
        let scope = Scope::default();
        scope.id("job", Some(format!("{}:{}", format!("{:?}", job.kind).to_lowercase(), job.key)));
        let (store, runtimes) = (self.store.clone(), self.runtimes.clone());
        let supervise = async move {
            let _permit = permit;
            // A task of its own, so that a panic is only a failure of this job.
            let mut attempt = JoinSet::new();
            attempt.spawn(Scope::current().run(Box::pin(run(runtime, job.clone(), runtimes, life.clone()))));
            let Some(outcome) = attempt.join_next().await else { return };
            release(&store, &job, outcome.unwrap_or_else(|panic| Err(panic.into())), &life).await;
        };
        self.running.spawn(scope.run(supervise));
    }
}

impl Runtime {
    /// Runs a job that was claimed by no dispatcher, on a worker's stack.
    pub async fn run_alone(self: &Arc<Self>, job: &Job) -> Result<()> {
        let ((_current, runtimes), mut attempt) = (watch::channel(self.clone()), JoinSet::new());
        attempt.spawn(run(self.clone(), job.clone(), runtimes, CancellationToken::new()));
        attempt.join_all().await.into_iter().try_for_each(|left| left.map(drop))
    }
}

enum Left {
    Done,
    /// It was interrupted, and should be taken up again at once.
    Unfinished,
}

async fn run(
    runtime: Arc<Runtime>,
    job: Job,
    mut runtimes: watch::Receiver<Arc<Runtime>>,
    life: CancellationToken,
) -> Result<Left> {
    if matches!(job.kind, JobKind::Step | JobKind::Perform | JobKind::Verify) {
        runtime.ledger.tools.refresh().await;
    }
    match job.kind {
        JobKind::Step => runtime.avm.step(&job, &life).await?,
        JobKind::Perform => {
            while runtime.ledger.perform(&job).await? {
                if life.is_cancelled() {
                    return Ok(Left::Unfinished);
                }
            }
        }
        JobKind::Verify => runtime.ledger.verify(&job).await?,
        JobKind::Review => runtime.ledger.review(&job).await?,
        JobKind::Fire => runtime.intake.fire(&job).await?,
        JobKind::Resolve => runtime.resolve_account(&job).await?,
        JobKind::Outbox => runtime.ledger.empty_outbox(&job).await?,
        JobKind::Return => runtime.ledger.end_absence(&job).await?,
        JobKind::Lapse => runtime.ledger.lapse(&job).await?,
        JobKind::Expiry => runtime.ledger.warn_of_expiry(&job).await?,
        JobKind::Upkeep => runtime.upkeep.run(&job).await?,
        JobKind::Tidy => runtime.ledger.workspaces.tidy(runtime.store(), &job).await?,
        JobKind::Listen => {
            let Some((channel, listener)) = runtime.listeners.get(&job.key) else {
                return Ok(Left::Unfinished);
            };
            let inbox = ChannelInbox { intake: &runtime.intake, channel, job: Some(&job) };
            tokio::select! {
                Err(fault) = listener.listen(&inbox) => return Err(fault.into()),
                _ = async { runtimes.wait_for(|now| !Arc::ptr_eq(now, &runtime)).await.map(drop) } => {}
                () = life.cancelled() => {}
            }
            return Ok(Left::Unfinished);
        }
    }
    Ok(Left::Done)
}

/// Gives the job back. It is this node's until then, so that is tried for as long as the node lives.
async fn release(store: &Store, job: &Job, outcome: Result<Left>, life: &CancellationToken) {
    let wait = match outcome {
        Ok(Left::Done) => None,
        Ok(Left::Unfinished) => Some(chrono::TimeDelta::zero()),
        Err(error) if error.is::<LeaseLost>() => return,
        Err(error) if crate::store::is_conflict(&error) => Some(chrono::TimeDelta::zero()),
        Err(error) => {
            let asked = match error.downcast_ref() {
                Some(Fault::Retry { after, .. }) => *after,
                _ => None,
            };
            let wait = backoff_or(asked, job.failures + 1);
            tracing::warn!("{error:#}; trying again in {}s", wait.num_seconds());
            Some(wait)
        }
    };
    loop {
        let released = match wait {
            None => store.finish(job).await,
            Some(wait) => store.put_back(job, wait).await,
        };
        if released.is_ok() || life.run_until_cancelled(sleep(POLL)).await.is_none() {
            return;
        }
    }
}
