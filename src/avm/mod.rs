//! The agent virtual machine: one step of one agent.
//!
//! A step perceives, reasons, acts and is evaluated. It is two transactions with a model call between them. The
//! first brings the task's history up to date; the second stores the model's turn and submits its calls. All state
//! is in the history, so recovering from a crash is just taking the next step. A query's vector and a summary are
//! had the same way, each in a round of its own before the step that needs it.

mod act;
mod brief;
mod close;
mod compact;
mod frame;
mod perceive;
mod recover;
mod run;
mod screen;
mod spans;
mod steer;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use tokio_util::sync::CancellationToken;

use self::steer::Bearings;
use crate::config::Limits;
use crate::domain::context::{Cut, Prompt, Window};
use crate::domain::event::TERMINAL;
use crate::domain::history::{Entry, History, Turn};
use crate::domain::interest::Priority;
use crate::domain::memory::Reader;
use crate::domain::task::{Task, TaskState};
use crate::domain::team::{Actor, OPERATOR};
use crate::domain::{briefing, wording};
use crate::ledger::{Ledger, Notice};
use crate::model::{Models, NoRoom, Purpose, Reservation, Setback, Vectors};
use crate::store::{Job, Tx};

/// How often a model call in flight checks whether its task was stopped.
const STOP_POLL: Duration = Duration::from_secs(1);
/// How many steps in a row may end in a crash.
const MOST_CRASHES: i32 = 4;
/// Typing shows for about ten seconds.
const PROGRESS_ROUNDS: u64 = 8;
/// How often a task looks whether a budget has room again, and whether calls under way have left any.
const BUDGET_POLL: TimeDelta = TimeDelta::minutes(5);
const BUSY_POLL: TimeDelta = TimeDelta::milliseconds(250);

pub struct Avm {
    pub ledger: Arc<Ledger>,
    pub limits: Limits,
}

impl Avm {
    /// Takes a step in the most pressing task of the agent that the job names.
    pub async fn step(&self, job: &Job, shutdown: &CancellationToken) -> Result<()> {
        let mut tx = self.ledger.store.begin_for(job, "step.perceive").await?;
        let team = tx.team.clone();
        let name = job.key.split('#').next().unwrap_or_default();
        // The work of an agent that is suspended or paused keeps until it is back.
        let Some(agent) = team.agent(name).filter(|agent| team.hold(&agent.name).is_none()) else {
            return Ok(());
        };
        let Some(task) = tx.next_task(&agent.name).await? else {
            tx.requeue_agent(&agent.name).await?;
            return tx.commit().await;
        };
        if task.crashes >= MOST_CRASHES {
            return self.set_aside(tx, agent, task).await;
        }
        // The last try ended in a crash, so this one is counted before anything in the task is touched.
        let (mut tx, task) = match job.failures {
            0 => (tx, task),
            _ => {
                tx.save_task(&Task { crashes: task.crashes + 1, ..task.clone() }).await?;
                tx.commit().await?;
                let mut tx = self.ledger.store.begin_for(job, "step.perceive").await?;
                match tx.next_task(&agent.name).await? {
                    Some(task) => (tx, task),
                    None => return tx.requeue_agent(&agent.name).await.and(tx.commit().await),
                }
            }
        };
        spans::take_up(&mut tx, agent, &task).await?;
        tx.glance_at(&task).await?;
        let history = match tx.take_warm(task.id) {
            Some(history) => history,
            None => tx.history(task.id).await?,
        };
        let mut work = Work::new(tx, &self.ledger, agent, task, history);
        let Some((errand, reservation)) = work.prepare(self).await? else { return work.finish().await };
        let Work { mut tx, task, history, bearings, .. } = work;
        tx.save_task(&Task { lease: Some(job.lease), ..task.clone() }).await?;
        tx.commit().await?;

        let (models, started) = (&self.ledger.models, Instant::now());
        let answer = tokio::select! {
            answer = errand.run(models, &reservation, &history) => Some(answer),
            () = self.watch(job, agent, &task) => None,
            () = shutdown.cancelled() => None,
        };

        let took = started.elapsed();

        // What the call cost is settled even if its answer is thrown away.
        let mut tx = self.ledger.store.begin_for(job, "step.act").await?;
        let now = Task { lease: None, ..tx.lock_task(task.id).await? };
        tx.glance_at(&now).await?;
        let may_run_low = match &answer {
            Some(Answer::Vectors(answer)) => models.settle(&mut tx, reservation, Some(answer)).await?,
            Some(Answer::Summary(_, answer) | Answer::Turn(answer)) => {
                models.settle(&mut tx, reservation, Some(answer)).await?
            }
            None => models.settle(&mut tx, reservation, None::<&Result<Turn, _>>).await?,
        };
        if may_run_low {
            self.ledger.warn_of_budgets(&mut tx, &now).await?;
        }
        let stands = now.wakeup == task.wakeup && tx.team.hold(&agent.name).is_none();
        let mut work = Work { bearings, ..Work::new(tx, &self.ledger, agent, now, history) };
        // It may repeat something that was forgotten while the model thought.
        let stands = stands && work.lapsed().await?.is_empty();
        match answer.filter(|_| stands) {
            Some(Answer::Vectors(answer)) => {
                work.brief(answer.ok().and_then(|mut it| it.vectors.pop())).await?
            }
            Some(Answer::Summary(cut, answer)) => work.compact(cut, answer.ok()).await?,
            Some(Answer::Turn(Ok(turn))) => work.act(turn, took).await?,
            Some(Answer::Turn(Err(setback))) => work.suffer(setback).await?,
            None => {
                work.tx.save_task(&work.task).await?;
                work.tx.requeue_agent(&agent.name).await?;
                return work.tx.commit().await;
            }
        }
        work.finish().await
    }

    /// Leaves a task alone, without so much as reading its history, until a person has it try again.
    async fn set_aside(&self, tx: Tx, agent: &Actor, task: Task) -> Result<()> {
        let history = History { start: 0, entries: Vec::new() };
        let mut work = Work::new(tx, &self.ledger, agent, task, history);
        if work.task.reason.as_deref() != Some(wording::CRASHING) {
            let (news, task) = (wording::set_aside(&work.task), &mut work.task);
            (task.state, task.reason, task.wakeup) =
                (TaskState::Paused, Some(wording::CRASHING.into()), task.wakeup + 1);
            work.announce(&news, None, "paused").await?;
            self.ledger.conclude_child(&mut work.tx, &work.task).await?;
        }
        work.tx.save_task(&Task { ready_at: None, ..work.task }).await?;
        work.tx.requeue_agent(&agent.name).await?;
        work.tx.commit().await
    }

    /// Keeps showing progress while a model thinks, and completes once the wake-up is ended from outside.
    async fn watch(&self, job: &Job, agent: &Actor, task: &Task) {
        for round in 1.. {
            tokio::time::sleep(STOP_POLL).await;
            let look = async {
                let mut tx = self.ledger.store.begin_for(job, "step.watch").await?;
                let goes_on = tx.task(task.id).await?.is_some_and(|now| now.wakeup == task.wakeup);
                if goes_on && round % PROGRESS_ROUNDS == 0 && is_seen(agent, task) {
                    self.ledger.show_progress(&mut tx, task).await?;
                }
                tx.commit().await.map(|()| goes_on)
            };
            // If the database cannot say, the turn is still worth having.
            if look.await.is_ok_and(|goes_on| !goes_on) {
                return;
            }
        }
    }
}

/// What a model is needed for.
enum Errand {
    /// The vector of what to recall for.
    Embed(String),
    /// A summary of this transcript.
    Summarise(Cut, String),
    Decide,
}

enum Answer {
    Vectors(Result<Vectors, Setback>),
    Summary(Cut, Result<Turn, Setback>),
    Turn(Result<Turn, Setback>),
}

impl Errand {
    async fn run(self, models: &Models, reservation: &Reservation, history: &History) -> Answer {
        match self {
            Self::Embed(query) => Answer::Vectors(models.embed(reservation, vec![query]).await),
            Self::Summarise(cut, text) => Answer::Summary(
                cut,
                models.call(reservation, &Prompt::asking(briefing::SUMMARISE, &text)).await,
            ),
            Self::Decide => Answer::Turn(models.call(reservation, &Prompt::of(history)).await),
        }
    }
}

/// Whether people in the task's place wait for it, and it may speak to them.
fn is_seen(agent: &Actor, task: &Task) -> bool {
    task.answers && agent.definition.autonomy() >= steward_api::Risk::Say
}

/// A locked task within one transaction.
struct Work<'a> {
    tx: Tx,
    ledger: &'a Ledger,
    agent: &'a Actor,
    task: Task,
    history: History,
    window: Window,
    bearings: Bearings,
    /// Its calls are under way, and their outcomes will bring it back.
    held: bool,
    /// It has more to do, but not before this time.
    resume_at: Option<DateTime<Utc>>,
}

impl<'a> Work<'a> {
    fn new(tx: Tx, ledger: &'a Ledger, agent: &'a Actor, task: Task, history: History) -> Self {
        let window = ledger.window_of(&tx, &agent.name);
        Self {
            tx,
            ledger,
            agent,
            task,
            history,
            window,
            bearings: Bearings::default(),
            held: false,
            resume_at: None,
        }
    }

    async fn reader(&mut self) -> Result<Reader> {
        self.ledger.reader_of(&mut self.tx, &self.task).await
    }

    /// Brings the history up to date and, if the model has something to decide, reserves the call.
    async fn prepare(&mut self, avm: &Avm) -> Result<Option<(Errand, Reservation)>> {
        if self.task.vitals.closing.is_some() && self.task.is_active() {
            self.steer().await?;
            return self.close().await.map(|()| None);
        }
        if self.gather().await?
            && !self.held
            && self.task.state != TaskState::TakenOver
            && self.may_wake(avm.limits.wakeups()).await?
        {
            self.join().await?;
        }
        let is_put_off = self.held || self.resume_at.is_some() || self.task.vitals.closing.is_some();
        if self.task.state != TaskState::Working || is_put_off {
            return Ok(None);
        }
        let limit = self.agent.definition.budget.steps_a_wakeup();
        if self.task.steps >= limit {
            let account = self.account().await?;
            return self
                .hand_over(format!("it reached its limit of {limit} steps"), "", account)
                .await
                .map(|()| None);
        }
        self.steer().await?;
        self.frame().await?;
        if self.task.state != TaskState::Working {
            return Ok(None);
        }
        if let Some(errand) = self.embedding().await? {
            return Ok(Some(errand));
        }
        self.brief(None).await?;
        if let Some(cut) = self.cut().await? {
            match self.summarising(cut).await? {
                Some(errand) => return Ok(Some(errand)),
                None => return self.compact(cut, None).await.map(|()| None),
            }
        }
        if self.history.has_overflowed() || Prompt::of(&self.history).is_far_over(self.window) {
            let detail =
                "Even its definition, tools and plan are too much. Use a model with a larger `window`.";
            return self.pause(Setback::TooLong.to_string(), Some(detail)).await.map(|()| None);
        }
        let account = self.ledger.meter.account(&mut self.tx, &self.task, true).await?;
        let (models, prompt) = (&self.bearings.route.models, Prompt::of(&self.history));
        match self.ledger.models.reserve(&mut self.tx, &account, models, &prompt, Purpose::Step).await? {
            Ok(reservation) => {
                return self.show_progress().await.map(|()| Some((Errand::Decide, reservation)));
            }
            Err(NoRoom::Busy) => self.resume_at = Some(self.tx.now + BUSY_POLL),
            Err(NoRoom::Full(gauge)) if gauge.is_lent => {
                self.rest(
                    TaskState::Paused,
                    format!("it used up the {} that it was lent", gauge.unit.show(gauge.limit)),
                )
                .await?;
            }
            Err(NoRoom::Full(gauge)) => {
                self.resume_at = Some(self.tx.now + BUDGET_POLL);
                // Strangers wait for their share to come round again, and nobody is troubled for them.
                if gauge.is_share {
                    self.task.reason =
                        Some(format!("strangers have had their share of the budget for {}", gauge.scope));
                } else {
                    self.task.reason = Some(format!("the budget for {} is used up", gauge.scope));
                    self.ledger.ask_for_more(&mut self.tx, &self.task, &gauge).await?;
                    self.announce(&wording::over_budget(&self.task), None, "budget").await?;
                }
            }
        }
        Ok(None)
    }

    /// Does what needs no model, saves the task with when it is next worth looking at, and commits.
    async fn finish(mut self) -> Result<()> {
        let mut chore_at = None;
        if self.task.state != TaskState::TakenOver {
            chore_at = self.screen().await?;
            chore_at = self.run_routines().await?.then_some(self.tx.now).or(chore_at);
        }
        let ready_at = match self.task.state {
            _ if self.held => self.resume_at,
            TaskState::Working => self.resume_at.or(Some(self.tx.now)),
            TaskState::TakenOver => None,
            _ => self
                .tx
                .next_delivery(self.task.id)
                .await?
                .map(|due_at| due_at.max(self.resume_at.unwrap_or(due_at))),
        };
        self.task.ready_at = ready_at.into_iter().chain(chore_at).min();
        if self.task.ready_at.is_none() && !self.task.is_active() {
            self.task.priority = Priority::Low;
        }
        self.task.crashes = 0;
        self.tx.save_task(&self.task).await?;
        self.tx.requeue_agent(&self.task.agent).await?;
        if self.task.state == TaskState::Working {
            self.tx.keep_warm(self.task.id, self.history);
        }
        self.tx.commit().await
    }

    async fn append(&mut self, entry: Entry) -> Result<()> {
        self.history.entries.push(self.tx.append(self.task.id, &entry).await?);
        Ok(())
    }

    /// Ends the wake-up.
    async fn rest(&mut self, state: TaskState, reason: String) -> Result<()> {
        tracing::info!(task = %self.task.id, agent = self.task.agent, "{state}");
        (self.task.state, self.task.reason) = (state, Some(reason.clone()));
        self.show_progress().await?;
        self.ledger.memory.recount(&mut self.tx, &self.task).await?;
        self.ledger.note_work(&mut self.tx, &self.task).await?;
        self.ledger.conclude_child(&mut self.tx, &self.task).await?;
        self.append(Entry::Rest { state, reason }).await
    }

    async fn show_progress(&mut self) -> Result<()> {
        match is_seen(self.agent, &self.task) {
            true => self.ledger.show_progress(&mut self.tx, &self.task).await,
            false => Ok(()),
        }
    }

    /// Ends the wake-up at a bound, and says so.
    async fn pause(&mut self, why: String, detail: Option<&str>) -> Result<()> {
        self.announce(&wording::paused(&self.task, &why), detail, "paused").await?;
        self.rest(TaskState::Paused, why).await
    }

    /// Tells the manager and, if an answer is expected there, the task's place: once in a wake-up.
    /// Only the manager hears the detail, and of a trouble that all the agent's tasks share, once a day.
    async fn announce(&mut self, news: &str, detail: Option<&str>, trouble: &str) -> Result<()> {
        let (task, team) = (&self.task, self.tx.team.clone());
        let once = format!("{trouble} {} {}", task.id, task.wakeup);
        let private = Notice::new(wording::for_manager(task, news, detail))
            .titled(format!("{} needs attention", task.agent));
        let manager = team.manager(&task.agent);
        if task.post_to.channel() == TERMINAL {
            self.ledger
                .say(
                    &mut self.tx,
                    &task.post_to,
                    Notice::new(wording::with_detail(news, detail)).at_most(1, &once),
                )
                .await?;
            if manager == OPERATOR {
                return Ok(());
            }
        } else if is_seen(self.agent, task) {
            self.ledger.say(&mut self.tx, &task.post_to, Notice::new(news).at_most(1, &once)).await?;
        }
        let topic = match trouble {
            "paused" => once,
            // The manager is asked for more instead.
            "budget" => return Ok(()),
            _ => format!("{trouble} {} {}", task.agent, self.tx.now.format("%F")),
        };
        self.ledger.tell(&mut self.tx, manager, private.at_most(1, topic)).await
    }
}
