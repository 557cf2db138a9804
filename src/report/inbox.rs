//! What waits for one person.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Viewer, action_json, action_line, approval_json, section, task_json, task_line, visible};
use crate::domain::action::{Action, ActionState, Done};
use crate::domain::approval::Approval;
use crate::domain::task::TaskState;
use crate::domain::text::brief;
use crate::domain::wording;
use crate::memory::Memories;
use crate::store::Tx;

const MOST_TASKS: i64 = 50;

pub async fn inbox(tx: &mut Tx, viewer: &Viewer, memory: &Memories) -> Result<Done> {
    let (team, me) = (tx.team.clone(), viewer.actor.as_str());
    let oversees = |agent: &str| team.is_admin(me) || team.manages(me, agent);
    let is_mine = |approval: &Approval, _: &Action| {
        approval.admits(&team, me) && !approval.votes.iter().any(|vote| vote.person == me)
    };
    let approvals = open_approvals(tx, viewer, is_mine).await?;
    let mut unknown = tx.actions_in(ActionState::Unknown).await?;
    unknown.retain(|action| oversees(&action.call.actor));
    let unknown = visible(tx, viewer, unknown).await?;
    let mut questions = tx.actions_in(ActionState::Pending).await?;
    questions
        .retain(|it| it.call.args["person"].is_string() && team.answers_for(me, &it.call.resources.concat()));
    if !viewer.is_alone() {
        questions = visible(tx, viewer, questions).await?;
    }
    let question = |it: &Action| {
        format!(
            "{} {}: {}",
            it.id,
            it.call.actor,
            super::inert(&brief(it.call.args["text"].as_str().unwrap_or_default()))
        )
    };
    let mut paused = tx.live_tasks(None, MOST_TASKS).await?;
    paused.retain(|task| task.state == TaskState::Paused && oversees(&task.agent) && viewer.sees_task(task));
    memory.expire(tx).await?;
    let reader = super::reader(&team, me, &viewer.place, viewer.audience.clone());
    let mut doubted = tx.memories_in_doubt(false).await?;
    doubted.retain(|it| !viewer.is_agent && team.answers_for(me, it.keeper(&team)) && reader.may_read(it));
    let in_all = doubted.len();
    doubted.truncate(MOST_TASKS as usize);
    let (doubts, memories) = super::in_doubt(&memory.shown(tx, &reader, doubted).await?, in_all, tx.now);

    let parts = [
        section(
            "To approve or deny",
            approvals.iter().map(|(approval, action)| approval_line(tx, approval, action)),
        ),
        section("To answer", questions.iter().map(question)),
        section("To resolve", unknown.iter().map(action_line)),
        section("Paused", paused.iter().map(|task| task_line(viewer, task))),
        doubts,
    ];
    let text =
        Some(parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")).filter(|text| !text.is_empty());
    let nothing = if viewer.is_alone() {
        "Nothing waits for you."
    } else {
        "Nothing that can be shown here waits for you."
    };
    let data = json!({
        "approvals": approvals.iter().map(|(approval, _)| approval_json(approval)).collect::<Value>(),
        "unknown": unknown.iter().map(action_json).collect::<Value>(),
        "questions": questions.iter().map(action_json).collect::<Value>(),
        "memories": memories,
        "paused": paused.iter().map(|task| task_json(viewer, task)).collect::<Value>(),
    });
    Ok(Ok((text.unwrap_or_else(|| nothing.into()), data)))
}

pub(super) async fn open_approvals(
    tx: &mut Tx,
    viewer: &Viewer,
    wanted: impl Fn(&Approval, &Action) -> bool,
) -> Result<Vec<(Approval, Action)>> {
    let approvals = tx.open_approvals().await?;
    let actions = tx.actions(&Vec::from_iter(approvals.iter().map(|it| it.action))).await?;
    let seen: BTreeSet<_> = visible(tx, viewer, actions.clone()).await?.into_iter().map(|it| it.id).collect();
    let shown = |approval: Approval| {
        let action = &actions[actions.binary_search_by_key(&approval.action, |it| it.id).ok()?];
        let asked_of_viewer = viewer.is_alone() && approval.admits(&tx.team, &viewer.actor);
        (wanted(&approval, action) && (asked_of_viewer || seen.contains(&action.id)))
            .then(|| (approval, action.clone()))
    };
    Ok(approvals.into_iter().filter_map(shown).collect())
}

pub(super) fn approval_line(tx: &Tx, approval: &Approval, action: &Action) -> String {
    let deciders = wording::deciders(&tx.team, &approval.terms.needs);
    format!("{} {} asks {deciders}: {}", approval.id, action.call.actor, approval.headline())
}
