//! Claims jobs and runs them, for as long as this node's lease holds.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use steward_api::Fault;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Runtime;
use crate::domain::units::backoff_or;
use crate::intake::ChannelInbox;
use crate::store::{Ended, Heartbeat, Job, JobKind, LeaseLost, Presence, Room, Store};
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
    running: JoinSet<(JobKind, Ended)>,
    /// How many of those are steps.
    steps: usize,
    /// Those that have yet to be given back.
    ended: Vec<Ended>,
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
            steps: 0,
            ended: Vec::new(),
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
            timeout(DRAIN, self.drain(&presence)).await.unwrap_or(Ok(()))?;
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
            let steps = runtime.settings.limits.concurrent_steps().saturating_sub(self.steps);
            let room = Room { jobs: MOST_JOBS - self.running.len(), steps, listeners: &listeners };
            let (jobs, wait) = self.store.exchange(presence, &mut self.ended, room).await?;
            jobs.into_iter().for_each(|job| self.spawn(runtime.clone(), job, life.clone()));

            let (store, until) = (self.store.clone(), Instant::now() + wait.unwrap_or(POLL).min(POLL));
            tokio::select! {
                // A bell that has rung is spent on this round, whatever else has happened.
                biased;
                () = store.bell() => {}
                Some(ended) = self.running.join_next() => self.note(ended?),
                () = tokio::time::sleep_until(until.min(round_ends)) => {}
                () = life.cancelled() => {}
            }
            while let Some(ended) = self.running.try_join_next() {
                self.note(ended?);
            }
        }
        Ok(())
    }

    /// Gives each job back as it ends, for another node to take up.
    async fn drain(&mut self, presence: &Presence) -> Result<()> {
        loop {
            let room = Room { jobs: 0, steps: 0, listeners: &[] };
            let (_, wait) = self.store.exchange(presence, &mut self.ended, room).await?;
            if !self.ended.is_empty() {
                sleep(wait.unwrap_or_default()).await;
            } else if let Some(ended) = self.running.join_next().await {
                self.note(ended?);
            } else {
                return Ok(());
            }
        }
    }

    fn spawn(&mut self, runtime: Arc<Runtime>, job: Job, life: CancellationToken) {
        self.steps += usize::from(job.kind == JobKind::Step);
        let (scope, runtimes) = (Scope::default(), self.runtimes.clone());
        scope.id("job", Some(format!("{}:{}", format!("{:?}", job.kind).to_lowercase(), job.key)));
        self.running.spawn(scope.run(async move {
            // A panic is only a failure of this job.
            let outcome =
                AssertUnwindSafe(Box::pin(run(runtime, job.clone(), runtimes, life))).catch_unwind().await;
            let outcome = outcome.unwrap_or_else(|_| Err(anyhow::anyhow!("it panicked")));
            (job.kind, Ended { lease: job.lease, wait: wait_after(&job, outcome) })
        }));
    }

    fn note(&mut self, (kind, ended): (JobKind, Ended)) {
        self.steps -= usize::from(kind == JobKind::Step);
        self.ended.push(ended);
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
        JobKind::Release => runtime.intake.release(&job).await?,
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

/// How long until the job is tried again, unless it is done.
fn wait_after(job: &Job, outcome: Result<Left>) -> Option<chrono::TimeDelta> {
    match outcome {
        Ok(Left::Done) => None,
        Err(error) if !error.is::<LeaseLost>() && !crate::store::is_conflict(&error) => {
            let asked = match error.downcast_ref() {
                Some(Fault::Retry { after, .. }) => *after,
                _ => None,
            };
            let wait = backoff_or(asked, job.failures + 1);
            tracing::warn!("{error:#}; trying again in {}s", wait.num_seconds());
            Some(wait)
        }
        Ok(Left::Unfinished) | Err(_) => Some(chrono::TimeDelta::zero()),
    }
}
