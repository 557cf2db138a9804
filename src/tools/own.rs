//! The tools that every agent has: to answer, to wait, to finish, and to keep its own schedules.

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use steward_api::{Recovery, Risk, Spec};

use super::reminders::{add, end};
use crate::domain::action::{Action, Done, RAISE, REPLY};
use crate::domain::id::{ArtifactId, ScheduleId};
use crate::domain::precheck::Precheck;
use crate::domain::schedule::{Schedule, ScheduleOrigin};
use crate::domain::task::{Task, TaskState};
use crate::domain::text::{brief, code};
use crate::domain::when::{self, Timing};
use crate::domain::{cron, wording};
use crate::store::Tx;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    #[schemars(length(min = 1))]
    pub text: String,
    /// Artifacts to send along.
    #[serde(default)]
    #[schemars(length(max = 10))]
    pub files: Vec<ArtifactId>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wait {
    /// Such as "in 2h", "tomorrow at 9" or an RFC 3339 time.
    #[serde(default)]
    until: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Converge {
    reason: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Set {
    /// Such as "every day at 9:00", "in 2h", or a crontab line.
    when: String,
    /// What to do then.
    note: String,
    /// An IANA zone, if not your own.
    #[serde(default)]
    timezone: String,
    /// Wakes you only if this finds something.
    precheck: Option<Precheck>,
}

#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Cancel {
    schedule: ScheduleId,
}

pub(super) fn specs() -> [Spec; 6] {
    let safe = Recovery::Safe;
    [
        Spec::new::<Reply>(REPLY, "Say something here before you go on.", Risk::Say, safe),
        Spec::new::<Wait>("wait", "Sleep until a time, or until the next event.", Risk::Read, safe),
        Spec::new::<Converge>(
            "converge",
            "Finish without a word: nothing here is yours to do.",
            Risk::Read,
            safe,
        ),
        Spec::new::<Set>("schedule.set", "Have yourself woken later, once or repeatedly.", Risk::Write, safe),
        Spec::new::<List>("schedule.list", "List your schedules.", Risk::Read, safe),
        Spec::new::<Cancel>("schedule.cancel", "Cancel a schedule that you set.", Risk::Write, safe),
    ]
}

/// The state that this action leaves its task in, and why, if it is one that ends a wake-up.
pub fn rest(action: &Action) -> Option<(TaskState, String)> {
    let state = match action.call.tool.as_str() {
        "wait" => TaskState::Waiting,
        "converge" => TaskState::Converged,
        _ => return None,
    };
    Some((state, action.note.clone()?))
}

pub async fn run(tx: &mut Tx, action: &Action) -> Result<Done> {
    let task = tx.lock_task(action.origin.task.context("an agent's action has no task")?).await?;
    match action.call.tool.as_str() {
        "converge" => {
            let Converge { reason } = args!(action.call);
            Ok(Ok((reason, Value::Null)))
        }
        "wait" => wait(tx, action, &task, args!(action.call)).await,
        "schedule.set" => set(tx, action, &task, args!(action.call)).await,
        "schedule.list" => {
            let mut schedules = tx.schedules(Some(&task.agent)).await?;
            // A note from elsewhere may hold what this task must not see, or a stranger's words.
            for schedule in schedules.iter_mut().filter(|schedule| schedule.task != Some(task.id)) {
                schedule.note = None;
            }
            schedules.retain(|schedule| schedule.audience.includes(&task.audience));
            Ok(Ok((format!("{} in all", schedules.len()), schedules.iter().map(Schedule::to_json).collect())))
        }
        "schedule.cancel" => cancel(tx, &task, args!(action.call)).await,
        other => Ok(Err(format!("this node has no tool `{other}`"))),
    }
}

async fn wait(tx: &mut Tx, action: &Action, task: &Task, Wait { until }: Wait) -> Result<Done> {
    if until.trim().is_empty() && task.serves.is_some() {
        return Ok(Err("no event from outside reaches this task; name a time, or give your answer".into()));
    }
    if until.trim().is_empty() {
        return Ok(Ok(("until the next event".into(), Value::Null)));
    }
    let zone = tx.team.zone(&task.agent);
    let at = match when::once(&until, tx.now, zone) {
        Ok(at) => at,
        Err(why) => return Ok(Err(why)),
    };
    tx.end_wait(task).await?;
    let schedule =
        Schedule::new(ScheduleOrigin::Wait, &task.agent, task.place.clone(), Timing::Once(at), zone, tx.now);
    tx.insert_schedule(&mut Schedule {
        audience: task.audience.clone(),
        cause: Some(action.id),
        task: Some(task.id),
        ..schedule
    })
    .await?;
    Ok(Ok((format!("until {}", wording::time(at, zone)), Value::Null)))
}

async fn set(
    tx: &mut Tx,
    action: &Action,
    task: &Task,
    Set { when, note, timezone, precheck }: Set,
) -> Result<Done> {
    let zone = if timezone.is_empty() { Ok(tx.team.zone(&task.agent)) } else { cron::zone(&timezone) };
    let schedule = zone.and_then(|zone| {
        let timing = when::timing(&when, tx.now, zone)?;
        Ok(Schedule::new(ScheduleOrigin::Agent, &task.agent, task.place.clone(), timing, zone, tx.now))
    });
    match schedule {
        Ok(schedule) => {
            let audience = task.audience.clone();
            add(
                tx,
                Schedule {
                    audience,
                    note: Some(note),
                    precheck,
                    cause: Some(action.id),
                    task: Some(task.id),
                    ..schedule
                },
            )
            .await
        }
        Err(why) => Ok(Err(why)),
    }
}

async fn cancel(tx: &mut Tx, task: &Task, Cancel { schedule: id }: Cancel) -> Result<Done> {
    match tx.lock_schedule(id).await?.filter(|schedule| schedule.owner == task.agent) {
        Some(schedule) => end(tx, &schedule).await,
        None => Ok(Err(format!("you have no schedule {id}"))),
    }
}

/// What an approver reads about a built-in, which has no state of the world to show.
pub fn preview(action: &Action) -> String {
    if let Some(budget) = action.call.args["budget"].as_str().filter(|_| action.call.tool == RAISE) {
        return format!("allow the budget of {budget} once more");
    }
    let fields = action.call.args.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let fields: Vec<_> = fields.map(|(key, value)| format!("{key}: {value}")).collect();
    format!("{} {}", action.call.tool, code(&brief(&fields.join(", "))))
}
