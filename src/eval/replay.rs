//! Plays one case through the real intake, steps, gate and ledger, one job at a time.
//!
//! The next thing happens only when no job is due, and the clock then jumps to it. So the order of things
//! does not depend on how fast a model is.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::json;
use steward_api::{Place, Standing};

use super::call::Call;
use super::case::{Arrival, Case, Totals, is_from_outside};
use super::tape::{Tape, author};
use super::{files, record};
use crate::config::Files;
use crate::domain::action::{Action, ActionState, Origin};
use crate::domain::artifact::Provenance;
use crate::domain::command::Command;
use crate::domain::event::{Event, TERMINAL};
use crate::domain::history::Entry;
use crate::domain::id::{ActionId, TaskId};
use crate::domain::mistake;
use crate::domain::task::{Delivery, TaskState};
use crate::domain::team::OPERATOR;
use crate::ledger::SEARCH;
use crate::memory::EMBED;
use crate::node::{Offered, Runtime, Setup};
use crate::store::{Ended, JobKind, Presence, Room, Store, Tx};
use crate::tools::questions::question_in;

const USUAL_GAP: TimeDelta = TimeDelta::minutes(1);
pub const USUAL_LINGER: TimeDelta = TimeDelta::minutes(15);
const MOST_JOBS: usize = 50_000;
/// How often a model that does not answer is tried, and the longest that it is waited for in between.
const MOST_SETBACKS: i32 = 3;
const LONGEST_REST: TimeDelta = TimeDelta::minutes(2);

/// What happened this time.
pub struct Run {
    pub calls: Vec<Call>,
    pub totals: Totals,
    /// Why its task is as it ended.
    pub reason: Option<String>,
    /// For each event, whether it reached the agent.
    pub reached: Vec<bool>,
    /// Where the case had no answer for what the agent did.
    pub gaps: Vec<String>,
}

struct Replay<'a> {
    case: &'a Case,
    tape: Arc<Tape>,
    runtime: Arc<Runtime>,
    presence: Presence,
    jobs: usize,
    reached: Vec<bool>,
    /// The requests and questions that people have had their say on.
    attended: HashSet<(ActionId, bool)>,
    gaps: Vec<String>,
}

/// The store is one that is thrown away afterwards.
pub async fn replay(case: &Arc<Case>, setup: Setup, definitions: &Files, store: Store) -> Result<Run> {
    let tape = Tape::new(case.clone());
    let runtime = Arc::new(setup.cut_off(|channel| tape.channel(channel)).into_runtime(store.clone()));
    if let Some(time) = case.time {
        store.set_clock(time).await?;
    }
    if let Offered::Broken(mistakes) = runtime.offer(definitions, true).await? {
        bail!("{}", mistake::list(&mistakes));
    }
    // No other node is there to take its jobs, so it needs no heartbeat.
    let (presence, _) = store.join("replay", "", Duration::ZERO).await?;
    let (reached, attended, gaps) = Default::default();
    let mut replay = Replay { case, tape, runtime, presence, jobs: 0, reached, attended, gaps };
    replay.prepare().await?;
    replay.play().await?;
    replay.finish().await
}

impl Replay<'_> {
    async fn begin(&self) -> Result<Tx> {
        self.runtime.store().begin("replay").await
    }

    /// Only the case's events wake anyone, and only its entries are remembered.
    async fn prepare(&self) -> Result<()> {
        let mut tx = self.begin().await?;
        for schedule in tx.schedules(None).await? {
            tx.reschedule(schedule.id, None).await?;
        }
        let lines =
            self.case.memory.iter().map(|it| Ok((it.line, files::belief(it).map_err(|why| anyhow!(why))?)));
        let source = Provenance { author: OPERATOR.into(), ..Provenance::default() };
        self.runtime.ledger.memory.import(&mut tx, &source, &lines.collect::<Result<Vec<_>>>()?).await?;
        tx.commit().await
    }

    async fn play(&mut self) -> Result<()> {
        let (case, store) = (self.case, self.runtime.store().clone());
        let linger = case.linger.map_or(USUAL_LINGER, |span| span.0);
        let (mut last_event, mut last_input) = (self.arrive().await?, None);
        loop {
            self.work().await?;
            if self.attend().await? {
                last_input = None;
                continue;
            }
            let mut tx = self.begin().await?;
            let (now, next_job) = (tx.now, tx.next_job_at().await?);
            let gap = |event: &Arrival| event.after.map_or(USUAL_GAP, |span| span.0);
            let next_event = case.events.get(self.reached.len()).map(|event| last_event + gap(event));
            // An interest may hold an event back for longer than the case lingers.
            let held_until = match self.task(&mut tx).await? {
                Some(task) => tx.next_delivery(task).await?.filter(|at| *at > now),
                None => None,
            };
            let is_out =
                tx.live_tasks(None, 1000).await?.iter().map(|it| it.setbacks).max().filter(|it| *it > 0);
            let notice = tx.last_notice().await?.unwrap_or_default();
            drop(tx);

            // A model's own time is not the case's.
            let since = *last_input.get_or_insert(now);
            match (next_job, is_out) {
                (Some(at), Some(setbacks)) if setbacks < MOST_SETBACKS && at < now + LONGEST_REST => {
                    tokio::time::sleep((at - now).to_std().unwrap_or_default()).await
                }
                (_, Some(_)) => {
                    // The rest of the notice is for a node, which would go on trying.
                    let cause = notice.split_once("\n> ").map_or(&*notice, |(_, cause)| cause);
                    bail!("the model did not answer: {}", cause.lines().next().unwrap_or_default())
                }
                (Some(at), _) if at <= now.max(next_event.or(held_until).unwrap_or(since + linger)) => {
                    store.set_clock(at.max(now)).await?;
                    last_input.take_if(|_| held_until.is_some());
                }
                _ => {
                    let Some(at) = next_event else { return Ok(()) };
                    store.set_clock(at.max(now)).await?;
                    (last_event, last_input) = (self.arrive().await?, None);
                }
            }
        }
    }

    /// Runs all that is due. Of the background passes, a step depends only on searches and vectors.
    async fn work(&mut self) -> Result<()> {
        let (store, mut ended) = (self.runtime.store(), Vec::new());
        loop {
            let room = Room { jobs: usize::from(ended.is_empty()), steps: 1, listeners: &[] };
            let had_room = room.jobs > 0;
            let Some(job) = store.exchange(&self.presence, &mut ended, room).await?.0.pop() else {
                if had_room { return Ok(()) } else { continue }
            };
            self.jobs += 1;
            anyhow::ensure!(self.jobs <= MOST_JOBS, "it had not come to rest after {MOST_JOBS} jobs");
            if job.kind != JobKind::Upkeep || job.key == EMBED || job.key.starts_with(SEARCH) {
                self.runtime.run_alone(&job).await?;
            }
            ended.push(Ended { lease: job.lease, wait: None });
        }
    }

    /// Brings the next event, and those that come together with it. Gives the time.
    async fn arrive(&mut self) -> Result<DateTime<Utc>> {
        let (case, mut tx) = (self.case, self.begin().await?);
        let coming = case.events[self.reached.len()..].iter().enumerate();
        for (_, arrival) in coming.take_while(|(at, it)| *at == 0 || it.together) {
            let mut event = event(case, arrival, &tx);
            let is_outsides = is_from_outside(&event.kind);
            tx.insert_event(is_outsides.then(|| self.reached.len().to_string()).as_deref(), &mut event)
                .await?;
            for file in &arrival.attachments {
                let content = files::content(file).map_err(|why| anyhow!(why))?;
                let content = content.as_deref().ok_or("it was not recorded");
                tx.keep_artifact(&Provenance::of_event(&event), &file.name, &file.media_type, content)
                    .await?;
            }
            let addressed = arrival.addressed.unwrap_or(arrival.kind.is_none());
            if is_outsides {
                self.reached
                    .push(self.runtime.intake.route(&mut tx, &event, &case.agent(), addressed).await?);
                continue;
            }
            let delivery = Delivery {
                answers: Some(addressed),
                requesters: arrival.requesters.clone(),
                post_to: arrival.post_to.as_ref().map(ToString::to_string),
                ..Delivery::default()
            };
            let task = tx.open_task(&case.agent(), &event.place, &case.audience.0).await?;
            tx.deliver(task, &event, &delivery).await?;
            self.reached.push(true);
        }
        let now = tx.now;
        tx.commit().await.map(|()| now)
    }

    /// Has people decide and answer what waits for them, as the case says. Says whether anyone did.
    async fn attend(&mut self) -> Result<bool> {
        let mut tx = self.begin().await?;
        let mut waiting: Vec<(Action, _)> = Vec::new();
        for approval in tx.open_approvals().await? {
            waiting.extend(tx.action(approval.action).await?.map(|action| (action, Some(approval.id))));
        }
        let pending = tx.actions_in(ActionState::Pending).await?.into_iter();
        waiting.extend(pending.filter(|it| question_in(&it.call).is_some()).map(|action| (action, None)));

        let mut has_attended = false;
        for (action, approval) in waiting {
            let call = &action.call;
            let Some(recording) = self.tape.cue(&action.marker, &call.tool, call.risk, &call.args) else {
                continue;
            };
            if recording.after_event > Some(self.reached.len())
                || !self.attended.insert((action.id, approval.is_some()))
            {
                continue;
            }
            let commands: Vec<_> = match approval {
                Some(approval) => {
                    let deny = Command::Deny { approval, reason: recording.reason.clone() };
                    let approvals = recording
                        .approved_by
                        .iter()
                        .map(|by| (&**by, Command::Approve { approval, always: None }));
                    // Those who had approved before a denial were too few to matter.
                    recording.denied_by.as_deref().map_or_else(|| approvals.collect(), |by| vec![(by, deny)])
                }
                None => {
                    let answer =
                        recording.answer.clone().map(|text| Command::Answer { question: action.id, text });
                    Vec::from_iter(
                        answer.map(|it| (recording.answered_by.as_deref().unwrap_or(OPERATOR), it)),
                    )
                }
            };
            for (by, command) in commands {
                let origin = Origin::at(Place::new(TERMINAL, "replay"));
                let said = self.runtime.ledger.command(&mut tx, by, &command, origin).await?;
                let why = said.note.as_deref().unwrap_or_default();
                self.gaps.extend(
                    (!said.went_well()).then(|| format!("{by}'s word on {} did not count: {why}", call.tool)),
                );
                has_attended = true;
            }
        }
        tx.commit().await.map(|()| has_attended)
    }

    async fn task(&self, tx: &mut Tx) -> Result<Option<TaskId>> {
        let here = tx.tasks_at(&self.case.place()).await?;
        Ok(here.iter().find(|task| task.agent == self.case.agent()).map(|task| task.id))
    }

    async fn finish(self) -> Result<Run> {
        let mut tx = self.begin().await?;
        let totals = Totals { ended: TaskState::Converged, models: Vec::new(), steps: 0, usd: 0.0 };
        let mut run = Run {
            calls: Vec::new(),
            totals,
            reason: None,
            reached: self.reached.clone(),
            gaps: self.gaps.clone(),
        };
        run.gaps.extend(self.tape.misses().iter().map(|call| format!("there is no recording of {call}")));
        let Some(task) = self.task(&mut tx).await? else { return Ok(run) };
        let (task, since) = (tx.lock_task(task).await?, DateTime::UNIX_EPOCH);
        for action in tx.actions_beneath(task.id, since, MOST_JOBS as i64).await? {
            run.calls.push(Call::of(&mut tx, &self.runtime.ledger, &action).await?);
        }
        let entries = tx.entries_beneath(task.id, since).await?;
        for (_, entry) in &entries {
            if let Entry::Step(step) = entry {
                run.calls.extend(Call::refused_in(step, &self.runtime.ledger));
            }
        }
        run.totals = record::totals(&task, &entries);
        // Only its manager hears the detail of a pause.
        run.reason = match task.state {
            TaskState::Paused => tx.last_notice().await?.or(task.reason),
            _ => task.reason,
        };
        Ok(run)
    }
}

fn event(case: &Case, arrival: &Arrival, tx: &Tx) -> Event {
    let place = case.place();
    let kind = arrival.kind.clone().unwrap_or_else(|| match is_from_outside(place.channel()) {
        true => format!("{}.message", place.channel()),
        false => "agent.woken".into(),
    });
    let from = arrival.from.clone().or_else(|| arrival.stranger.clone().filter(|_| arrival.text.is_some()));
    let from = from.or_else(|| arrival.kind.is_none().then(|| OPERATOR.into()));
    let standing = if arrival.stranger.is_some() { Standing::Outsider } else { Standing::Member };
    let audience = arrival.audience.as_ref().unwrap_or(&case.audience).0.clone();
    Event {
        resource: arrival.resource.clone().unwrap_or_else(|| place.rest().into()),
        author: from
            .as_ref()
            .filter(|_| is_from_outside(&kind))
            .map(|it| author(it, place.channel(), standing)),
        actor: from,
        trusted: arrival.stranger.is_none(),
        stranger: arrival.stranger.clone(),
        text: arrival.text.clone(),
        data: if arrival.data.is_null() { json!({}) } else { arrival.data.clone() },
        ..Event::internal(&kind, tx.now, place, audience, arrival.summary.clone())
    }
}
