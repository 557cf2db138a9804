//! How a task or an action came about.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Viewer, action_json, action_line, approval_json, section, sees_action, task_json, task_line};
use crate::domain::action::{Action, Done};
use crate::domain::command::Subject;
use crate::domain::event::Event;
use crate::domain::history::{Ending, Entry, Step, Submitted};
use crate::domain::id::{ActionId, TaskId};
use crate::domain::text::{block, brief, code, cut};
use crate::domain::wording;
use crate::store::Tx;

/// How many of a task's latest entries are told.
const MOST_ENTRIES: usize = 60;

/// What cannot be shown here gets the same answer as what does not exist.
pub async fn why(tx: &mut Tx, viewer: &Viewer, subject: Subject) -> Result<Done> {
    let told = match subject {
        Subject::Task(id) => of_task(tx, viewer, id).await?,
        Subject::Action(id) => of_action(tx, viewer, id).await?,
        Subject::Approval(id) => {
            let mut items = Vec::new();
            for approval in tx.approvals_under(id).await? {
                items.extend(of_action(tx, viewer, approval.action).await?);
            }
            let (texts, mut data): (Vec<_>, Vec<_>) = items.into_iter().unzip();
            let data = if data.len() > 1 { Some(json!({ "items": data })) } else { data.pop() };
            data.map(|data| (texts.join("\n\n---\n\n"), data))
        }
    };
    let elsewhere = if viewer.is_at_terminal() { "" } else { " that can be shown here" };
    Ok(told.ok_or_else(|| format!("There is no {}{elsewhere}.", json!(subject).as_str().unwrap_or_default())))
}

async fn of_task(tx: &mut Tx, viewer: &Viewer, id: TaskId) -> Result<Option<(String, Value)>> {
    let Some(task) = tx.task(id).await?.filter(|task| viewer.sees_inside(task)) else { return Ok(None) };
    let (mut lines, mut steps, mut cut_at) = (Vec::new(), Vec::new(), None);
    for entry in &tx.latest_entries(id, 2 * MOST_ENTRIES as i64).await? {
        match entry {
            Entry::Event { event, .. } => lines.push(event_line(viewer, &tx.event(*event).await?)),
            Entry::Step(step) => {
                lines.push(step_line(tx, step).await?);
                steps.push(json!({ "model": step.turn.model, "chosen_because": step.chosen_because, "memories": step.memories }));
            }
            Entry::Stretch(stretch) => {
                let earlier = cut_at.replace(stretch.past.from);
                lines.extend(
                    earlier
                        .filter(|from| *from < stretch.past.from)
                        .map(|_| "its context was compacted".into()),
                );
            }
            Entry::Rest { state, reason } => {
                lines.push(super::with_reason(&state.to_string().replace('_', " "), Some(reason)))
            }
            Entry::Note { text } => lines.push(format!("the runtime told it: {}", brief(text))),
            Entry::Overruled { turn, why } => {
                lines.push(format!("{} proposed a step, which was set aside, since {why}", code(&turn.maker)))
            }
            Entry::Results { .. } | Entry::Briefing { .. } | Entry::Overflow => {}
        }
    }
    let mut data = task_json(viewer, &task);
    (data["history"], data["steps"]) = (json!(lines), json!(steps));
    data["actions"] = tx.actions_of(id, MOST_ENTRIES as i64).await?.iter().map(action_json).collect();
    let parts = [Some(task_line(viewer, &task)), section("History", lines)];
    Ok(Some((parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n"), data)))
}

async fn step_line(tx: &mut Tx, step: &Step) -> Result<String> {
    let turn = &step.turn;
    let mut line = format!("{} (definition {}; {})", code(&turn.maker), step.definition, step.chosen_because);
    line.extend(
        (!step.memories.is_empty()).then(|| format!(", having seen {},", wording::ids(&step.memories))),
    );
    match turn.ending {
        Ending::CutOff => line += " was cut off",
        Ending::Refused => line += " declined",
        Ending::Complete if turn.text.is_empty() => {}
        Ending::Complete => line.push_str(&format!(" said: {}", brief(&turn.text))),
    }
    for (call, outcome) in turn.calls.iter().zip(&step.outcomes) {
        line += "\n  - ";
        match outcome {
            Submitted::Action(id) => line.extend(tx.action(*id).await?.as_ref().map(action_line)),
            Submitted::Error(why) => {
                line.push_str(&format!("{} was no valid call: {}", code(&brief(&call.name)), brief(why)))
            }
        }
    }
    Ok(line)
}

async fn of_action(tx: &mut Tx, viewer: &Viewer, id: ActionId) -> Result<Option<(String, Value)>> {
    let Some(action) = tx.action(id).await? else { return Ok(None) };
    let approval = tx.approval_of(id).await?;
    let asked_of_viewer =
        viewer.is_alone() && approval.as_ref().is_some_and(|it| it.admits(&tx.team, &viewer.actor));
    if !asked_of_viewer && !sees_action(tx, viewer, &action).await? {
        return Ok(None);
    }
    let cause = match action.origin.cause {
        Some(event) => Some(tx.event(event).await?),
        None => None,
    };
    let memories = match tx.step_behind(&action).await? {
        Some(Entry::Step(step)) => step.memories,
        _ => Vec::new(),
    };
    let seen = (!memories.is_empty()).then(|| format!("that step saw {}", wording::ids(&memories)));
    let transitions = tx.transitions(id).await?;
    let life = transitions.iter().map(|step| {
        let note = step.note.as_ref().map(|note| format!(": {}", brief(note))).unwrap_or_default();
        format!("{} {}{note}", wording::time(step.at, viewer.zone), step.state.replace('_', " "))
    });
    let parts = [
        Some(action_line(&action)),
        Some(block(&cut(&format!("{} {}", action.call.tool, action.call.args), 4000))),
        section("Cause", origin_lines(viewer, &action, cause.as_ref()).chain(seen)),
        approval.as_ref().map(|approval| format!("{}\n\n{}", wording::verdict(approval), approval.preview)),
        section("Life", life),
        action
            .evidence
            .as_ref()
            .map(|seen| format!("**Evidence**\n{}", block(&cut(&seen.to_string(), 2000)))),
    ];
    let mut data = action_json(&action);
    data["cause"] = json!(cause.map(|event| {
        json!({ "id": event.id, "type": event.kind, "author": event.actor, "place": event.place, "time": event.time })
    }));
    data["approval"] = json!(approval.as_ref().map(approval_json));
    data["memories"] = json!(memories);
    data["transitions"] = json!(transitions);
    data["result"] = json!(action.result);
    data["evidence"] = json!(action.evidence);
    Ok(Some((parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n"), data)))
}

fn origin_lines(viewer: &Viewer, action: &Action, cause: Option<&Event>) -> impl Iterator<Item = String> {
    let proposed = action.origin.task.map(|task| {
        let why =
            action.origin.why.as_ref().map(|why| format!(", saying: {}", brief(why))).unwrap_or_default();
        format!("{} proposed it in {task}{why}", action.call.actor)
    });
    cause.map(|event| event_line(viewer, event)).into_iter().chain(proposed)
}

fn event_line(viewer: &Viewer, event: &Event) -> String {
    let what = match &event.text {
        Some(text) => format!("{} wrote {}", event.source(), code(&brief(text))),
        None => format!("{}: {}", event.kind, code(&brief(&event.summary))),
    };
    format!("{} {what}", wording::time(event.time, viewer.zone))
}
