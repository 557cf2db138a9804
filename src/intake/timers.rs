//! Turns a schedule's due slots into an event or a reminder. Every slot leaves a record.

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use steward_api::{Audience, Risk};

use super::Intake;
use crate::domain::action::Origin;
use crate::domain::event::{API, CHANNELS, Event, TERMINAL};
use crate::domain::id::EventId;
use crate::domain::schedule::{Schedule, ScheduleOrigin, SlotOutcome};
use crate::domain::task::{Delivery, Task};
use crate::domain::{prompt, reading, wording};
use crate::ledger::Notice;
use crate::store::{Job, JobKind, Tx};

/// The most missed slots that one transaction records.
const BATCH: usize = 5000;
/// A timer that is set for sooner than this carries on the chain of causes that set it, so that an agent
/// cannot keep itself awake for ever.
const FRESH_START: TimeDelta = TimeDelta::minutes(5);
const RECENT_TASKS: usize = 5;

impl Intake {
    pub async fn fire(&self, job: &Job) -> Result<()> {
        let id = job.key.parse().map_err(anyhow::Error::msg)?;
        let mut tx = self.ledger.store.begin_for(job, "schedule.fire").await?;
        let Some(schedule) = tx.lock_schedule(id).await? else { return Ok(()) };
        let now = tx.now;
        let mut slots = schedule.slots().peekable();
        let due: Vec<_> = std::iter::from_fn(|| slots.next_if(|at| *at <= now)).take(BATCH).collect();
        let next = slots.next();

        match due.split_last() {
            None => tx.enqueue(JobKind::Fire, id, next.unwrap_or(now)).await?,
            Some(_) if next.is_some_and(|next| next <= now) => {
                tx.record_slots(id, &due, SlotOutcome::Merged, None, None).await?;
            }
            Some((last, _)) if tx.team.roster.is_before_restore(*last) => {
                self.hold_slot(&mut tx, &schedule, *last).await?;
                let why = "it was due before a restore, and is held";
                tx.record_slots(id, &due, SlotOutcome::Skipped, Some(why), None).await?;
            }
            Some((last, missed)) => match self.run(&mut tx, &schedule, *last, missed.len()).await? {
                Ok(event) => {
                    tx.record_slots(id, missed, SlotOutcome::Merged, None, event).await?;
                    tx.record_slots(id, &[*last], SlotOutcome::Ran, None, event).await?;
                }
                Err(why) => tx.record_slots(id, &due, SlotOutcome::Skipped, Some(why), None).await?,
            },
        }
        if !due.is_empty() {
            tx.reschedule(id, next).await?;
        }
        tx.commit().await
    }

    /// Runs one slot, or says why it is skipped.
    pub(super) async fn run(
        &self,
        tx: &mut Tx,
        schedule: &Schedule,
        slot: DateTime<Utc>,
        missed: usize,
    ) -> Result<Result<Option<EventId>, &'static str>> {
        let team = tx.team.clone();
        if team.kind(&schedule.owner).is_none()
            || team.kind(&schedule.target).is_none()
            || team.is_retired(&schedule.target)
        {
            return Ok(Err("its owner or target is suspended or retired"));
        }
        if schedule.origin == ScheduleOrigin::Digest {
            let Ok(report) = reading::command(schedule.note.as_deref().unwrap_or_default()) else {
                return Ok(Err("its report cannot be read"));
            };
            let origin = Origin::at(schedule.place.clone());
            return self.ledger.command(tx, &schedule.owner, &report, origin).await.map(|_| Ok(None));
        }
        let Some(agent) = team.agent(&schedule.target) else {
            return self.remind(tx, schedule).await.map(|()| Ok(None));
        };
        let mut interests =
            agent.definition.interests().map(|(_, interest)| (interest.key(&agent.name), interest));
        let mut delivery = match interests.find(|(key, _)| Some(key) == schedule.interest.as_ref()) {
            Some((key, interest)) => interest.delivery(key, false, slot),
            None => Delivery {
                answers: (schedule.origin != ScheduleOrigin::Wait).then_some(true),
                precheck: schedule.precheck.clone(),
                ..Delivery::default()
            },
        };
        if delivery.expires_at.is_some_and(|expires_at| expires_at <= tx.now) {
            return Ok(Err("it had expired by the time a node saw it"));
        }
        if tx.last_slot_waits(schedule.id).await? {
            return Ok(Err("the slot before it has not been taken up yet"));
        }

        let mut event = Event::internal(
            "schedule.due",
            slot,
            schedule.place.clone(),
            schedule.audience.clone(),
            prompt::due(schedule, missed),
        );
        event.data = serde_json::json!({ "schedule": schedule.id, "missed": missed });
        // Setting a timer is no way to shed a taint, or the limits of whoever asked.
        if let Some(cause) = schedule.cause
            && let Some(cause) = tx.action(cause).await?
        {
            event = event.caused_by(&cause);
            event.depth = if slot - cause.created_at < FRESH_START { event.depth } else { 0 };
            let is_reminder = schedule.origin == ScheduleOrigin::Reminder;
            event.actor = is_reminder.then(|| cause.call.actor.clone());
            delivery.requesters = if is_reminder { cause.requesters() } else { cause.origin.requesters };
        }
        if schedule.origin == ScheduleOrigin::Definition {
            self.add_recent_work(tx, &mut event, &agent.name).await?;
        }
        let setter = match schedule.task {
            Some(task) => tx.task(task).await?.filter(|task| !task.ended),
            None => None,
        };
        let task = match setter {
            Some(task) => task.id,
            None => tx.open_task(&agent.name, &event.place, &event.audience).await?,
        };
        tx.raise(task, &mut event, &delivery).await?;
        Ok(Ok(Some(event.id)))
    }

    /// One's own reminder comes back where it was set. Someone else's goes to wherever they are reached.
    async fn remind(&self, tx: &mut Tx, schedule: &Schedule) -> Result<()> {
        let Schedule { owner, target, place, .. } = schedule;
        let notice =
            Notice::new(wording::reminder(owner, target, schedule.note.as_deref().unwrap_or_default()))
                .titled("Reminder");
        let reachable = !self.ledger.reach(&tx.team, target).is_empty();
        // Words that not everyone here may see are never said here.
        let is_private = !schedule.audience.includes(&self.ledger.audience(tx, place).await?);
        match is_private || reachable && (owner != target || [TERMINAL, API].contains(&place.channel())) {
            true => self.ledger.reach_out(tx, target, &notice).await,
            false => self.ledger.say(tx, place, notice).await,
        }
    }

    /// Adds what the agent did lately in other places, as far as those who read this one may know of it.
    async fn add_recent_work(&self, tx: &mut Tx, event: &mut Event, agent: &str) -> Result<()> {
        event.audience = self.ledger.audience(tx, &event.place).await?;
        let is_read = CHANNELS.contains(&event.place.channel());
        let readers = if is_read { event.audience.clone() } else { Audience::Team };
        let shown = |task: &Task| {
            task.place != event.place
                && task.tainted_by.is_none()
                && task.may_be_shown(&event.place, &readers)
        };
        let tasks = tx.recent_tasks(agent, RECENT_TASKS as i64 * 4).await?;
        let mut recent = Vec::new();
        for mut task in tasks.into_iter().filter(shown).take(RECENT_TASKS).collect::<Vec<_>>() {
            // Its closing words may repeat a memory, which could not then be taken back.
            let has_recalled = !tx.sights(task.id).await?.is_empty();
            task.reason.take_if(|_| has_recalled);
            let mut writes = tx.actions_of(task.id, 20).await?;
            writes.retain(|action| action.call.risk > Risk::Say);
            event.audience = event.audience.narrowed(&task.audience);
            recent.push((task, writes));
        }
        event.summary.extend((!recent.is_empty()).then(|| prompt::recent_work(&recent, tx.team.zone(agent))));
        Ok(())
    }
}
