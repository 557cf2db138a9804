//! People's `remind` and `wake`, and the adding and ending of anyone's schedules.

use anyhow::Result;
use serde_json::json;
use steward_api::Audience;

use crate::domain::action::{Action, Done};
use crate::domain::definition::Kind;
use crate::domain::event::Event;
use crate::domain::id::ScheduleId;
use crate::domain::mistake::unknown;
use crate::domain::schedule::{Schedule, ScheduleOrigin};
use crate::domain::task::Delivery;
use crate::domain::when::When;
use crate::domain::wording;
use crate::store::Tx;

/// How many schedules one actor may have set at a time.
const MOST_SCHEDULES: usize = 50;

/// The actor that `remind WHO` means.
pub fn target(actor: &str, who: &str) -> String {
    let who = who.trim_start_matches('@').to_lowercase();
    if who == "me" { actor.into() } else { who }
}

pub async fn remind(
    tx: &mut Tx,
    action: &Action,
    audience: Audience,
    who: &str,
    when: &str,
    text: &str,
) -> Result<Done> {
    let (owner, target) = (&action.call.actor, target(&action.call.actor, who));
    if tx.team.kind(&target).is_none_or(|kind| kind == Kind::Role) {
        let actors = tx.team.all(Kind::Person).chain(tx.team.all(Kind::Agent));
        return Ok(Err(unknown(
            "person or agent",
            who,
            actors.map(|actor| actor.name.as_str()).chain(["me"]),
        )));
    }
    let zone = tx.team.zone(owner);
    let timing = match when.parse().and_then(|when: When| when.resolve(tx.now, zone)) {
        Ok(timing) => timing,
        Err(why) => return Ok(Err(why)),
    };
    let audience = audience.narrowed(&action.origin.heard);
    let schedule =
        Schedule::new(ScheduleOrigin::Reminder, owner, action.origin.place.clone(), timing, zone, tx.now);
    add(tx, Schedule { target, audience, note: Some(text.into()), cause: Some(action.id), ..schedule }).await
}

pub async fn add(tx: &mut Tx, mut schedule: Schedule) -> Result<Done> {
    let set = |other: &&Schedule| other.origin == schedule.origin;
    if tx.schedules(Some(&schedule.owner)).await?.iter().filter(set).count() >= MOST_SCHEDULES {
        return Ok(Err(format!(
            "{} has {MOST_SCHEDULES} schedules already; cancel one first",
            schedule.owner
        )));
    }
    let Some(next_at) = schedule.next_at else { return Ok(Err("that time never comes".into())) };
    tx.insert_schedule(&mut schedule).await?;
    let (next, first) =
        (wording::time(next_at, schedule.zone()), if schedule.cron.is_some() { "first " } else { "" });
    Ok(Ok((format!("{} is set, and is {first}due {next}.", schedule.id), schedule.to_json())))
}

pub async fn cancel(tx: &mut Tx, id: ScheduleId) -> Result<Done> {
    match tx.lock_schedule(id).await? {
        Some(schedule) => end(tx, &schedule).await,
        None => Ok(Err(format!("There is no schedule {id}, or it has ended."))),
    }
}

pub(super) async fn end(tx: &mut Tx, schedule: &Schedule) -> Result<Done> {
    if schedule.origin == ScheduleOrigin::Definition {
        return Ok(Err(format!(
            "{} comes from {}.md, and ends when it is removed there.",
            schedule.id, schedule.owner
        )));
    }
    tx.reschedule(schedule.id, None).await?;
    Ok(Ok((format!("{} is cancelled.", schedule.id), json!({ "id": schedule.id }))))
}

pub async fn wake(
    tx: &mut Tx,
    action: &Action,
    audience: Audience,
    agent: &str,
    note: Option<&str>,
) -> Result<Done> {
    let agent = match tx.team.agent_named(agent) {
        Ok(agent) => agent.name.clone(),
        Err(why) => return Ok(Err(why)),
    };
    if tx.team.is_retired(&agent) || agent == action.call.actor {
        return Ok(Err(format!("{agent} is retired, or awake already.")));
    }
    let (by, place) = (&action.call.actor, &action.origin.place);
    let task = tx.open_task(&agent, place, &audience).await?;
    let summary = format!("{by} woke you, to see whether anything is yours to do.");
    let mut event = Event {
        actor: Some(by.clone()),
        text: note.map(String::from),
        ..Event::internal("agent.woken", tx.now, place.clone(), audience, summary).caused_by(action)
    };
    tx.raise(
        task,
        &mut event,
        &Delivery { answers: Some(true), requesters: action.requesters(), ..Delivery::default() },
    )
    .await?;
    Ok(Ok((format!("{agent} is waking ({task})."), json!({ "agent": agent, "task": task }))))
}
