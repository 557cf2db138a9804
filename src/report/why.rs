//! How a task or an action came about.

use anyhow::Result;
use serde_json::{Value, json};

use super::chain::{Link, chain};
use super::{Viewer, action_json, action_line, approval_json, section, sees_action, task_json, task_line};
use crate::domain::action::Done;
use crate::domain::command::Subject;
use crate::domain::history::{Entry, Step};
use crate::domain::id::{ActionId, TaskId};
use crate::domain::text::{block, brief, cut};
use crate::domain::{timeline, wording};
use crate::store::Tx;

/// How many of a task's latest steps and actions are given as data.
const MOST_LISTED: i64 = 60;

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
    let mut data = task_json(viewer, &task);
    let entries = tx.entries(id, None, None, 2 * MOST_LISTED).await?;
    data["steps"] = entries.iter().filter_map(|(.., entry)| entry.step()).map(step_json).collect();
    data["actions"] = tx.actions_of(id, MOST_LISTED).await?.iter().map(action_json).collect();
    Ok(Some(with_chain(tx, viewer, Link::Task(id), vec![task_line(viewer, &task)], data).await?))
}

async fn of_action(tx: &mut Tx, viewer: &Viewer, id: ActionId) -> Result<Option<(String, Value)>> {
    let Some(action) = tx.action(id).await? else { return Ok(None) };
    let approval = tx.approval_of(id).await?;
    let asked_of_viewer =
        viewer.is_alone() && approval.as_ref().is_some_and(|it| it.admits(&tx.team, &viewer.actor));
    if !asked_of_viewer && !sees_action(tx, viewer, &action).await? {
        return Ok(None);
    }
    let transitions = tx.transitions(id).await?;
    let life = transitions.iter().map(|step| {
        let note =
            step.note.as_ref().map(|note| format!(": {}", super::inert(&brief(note)))).unwrap_or_default();
        format!("{} {}{note}", wording::time(step.at, viewer.zone), step.state.replace('_', " "))
    });
    let parts = [
        Some(action_line(&action)),
        Some(block(&cut(&format!("{} {}", action.call.tool, action.call.args), 4000))),
        approval.as_ref().map(|approval| format!("{}\n\n{}", wording::verdict(approval), approval.preview)),
        section("Life", life),
        action
            .evidence
            .as_ref()
            .map(|seen| format!("**Evidence**\n{}", block(&cut(&seen.to_string(), 2000)))),
    ];

    let (mut data, behind) = (action_json(&action), tx.step_behind(&action).await?);
    let step = behind.as_ref().and_then(Entry::step);
    if let Some(cause) = action.origin.cause {
        let event = tx.event(cause).await?;
        data["cause"] = json!({ "id": event.id, "type": event.kind, "author": event.actor, "place": event.place, "time": event.time });
    }
    data["approval"] = json!(approval.as_ref().map(approval_json));
    data["step"] = json!(step.map(step_json));
    data["memories"] = json!(step.map_or(&[][..], |step| &step.memories));
    data["transitions"] = json!(transitions);
    data["result"] = json!(action.result);
    data["evidence"] = json!(action.evidence);
    Ok(Some(with_chain(tx, viewer, Link::Action(id), parts.into_iter().flatten().collect(), data).await?))
}

async fn with_chain(
    tx: &mut Tx,
    viewer: &Viewer,
    start: Link,
    mut parts: Vec<String>,
    mut data: Value,
) -> Result<(String, Value)> {
    let moments = chain(tx, viewer, start).await?;
    let diagram = timeline::diagram(&moments);
    // No other channel draws one.
    if viewer.place.channel() == "github" && !viewer.is_agent && !moments.is_empty() {
        parts.insert(1, format!("```mermaid\n{diagram}\n```"));
    }
    parts.extend(section("How it came about", timeline::list(&moments, viewer.zone)));
    (data["chain"], data["diagram"]) = (json!(moments), diagram.into());
    Ok((parts.join("\n\n"), data))
}

fn step_json(step: &Step) -> Value {
    json!({
        "model": step.turn.model,
        "chosen_because": step.chosen_because,
        "definition": step.definition,
        "memories": step.memories,
    })
}
