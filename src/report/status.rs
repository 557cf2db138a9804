//! What is going on, and what waits for whom.

use anyhow::Result;
use chrono::TimeDelta;
use serde_json::{Value, json};

use super::{Viewer, action_json, action_line, approval_json, section, sees_action, task_json, task_line};
use crate::domain::action::{Action, ActionState, Done};
use crate::domain::approval::Approval;
use crate::domain::definition::Kind;
use crate::domain::task::TaskState;
use crate::domain::team::ALL;
use crate::domain::text::brief;
use crate::domain::wording;
use crate::memory::Memories;
use crate::store::Tx;

const MOST_TASKS: i64 = 50;
const MOST_RECENT: i64 = 10;

pub async fn status(tx: &mut Tx, viewer: &Viewer, agent: Option<&str>) -> Result<Done> {
    let team = tx.team.clone();
    let agent = match agent.map(|name| team.agent_named(name)).transpose() {
        Ok(agent) => agent.map(|agent| agent.name.as_str()),
        Err(why) => return Ok(Err(why)),
    };
    let concerns = |actor: &str| agent.is_none_or(|agent| agent == actor);
    let since = tx.now - TimeDelta::days(1);

    let mut tasks = tx.live_tasks(agent, MOST_TASKS).await?;
    tasks.retain(|task| viewer.sees_task(task));
    let approvals = open_approvals(tx, viewer, |_, action| concerns(&action.call.actor)).await?;
    let unknown = tx.actions_in(ActionState::Unknown).await?;
    let unknown = visible(tx, viewer, unknown, |action| concerns(&action.call.actor)).await?;
    let recent = tx.recent_writes(since, MOST_RECENT).await?;
    let listed = [ActionState::Unknown, ActionState::AwaitingApproval];
    let recent =
        visible(tx, viewer, recent, |action| concerns(&action.call.actor) && !listed.contains(&action.state))
            .await?;
    let skipped =
        if viewer.is_at_terminal() { tx.recent_skips(since, MOST_RECENT).await? } else { Vec::new() };
    let (nodes, shed) = (tx.live_nodes().await?, tx.skipped_since(since, wording::SHED).await?);

    let agents: Vec<_> = team.all(Kind::Agent).filter(|agent| concerns(&agent.name)).collect();
    let asleep = agents.iter().filter(|agent| {
        team.hold(&agent.name).is_none() && !tasks.iter().any(|task| task.agent == agent.name)
    });
    let asleep: Vec<_> = asleep.map(|agent| agent.name.as_str()).collect();
    let parts = [
        (nodes == 0).then(|| "No node is running, so work waits. Start one with `steward run`.".into()),
        section("Tasks", tasks.iter().map(|task| task_line(viewer, task))),
        section(
            "Waiting for approval",
            approvals.iter().map(|(approval, action)| approval_line(tx, approval, action)),
        ),
        section("Outcome unknown", unknown.iter().map(action_line)),
        section("In the last day", recent.iter().map(action_line)),
        section("Skipped", skipped.iter().map(|skip| format!("{} {}", skip.id, brief(&skip.why)))),
        (shed > 0).then(|| {
            format!("{shed} events from strangers were over their quota in the last day, and woke nobody.")
        }),
        section(
            "On hold",
            team.roster.holds.iter().filter(|hold| hold.actor == ALL || concerns(&hold.actor)).map(|hold| {
                format!("{}, {} by {}", hold.actor, if hold.retired { "retired" } else { "paused" }, hold.by)
            }),
        ),
        (!asleep.is_empty()).then(|| format!("Asleep: {}.", brief(&asleep.join(", ")))),
        agents.is_empty().then(|| "No agent is defined.".into()),
    ];
    let agents = agents.iter().map(|agent| {
        let (state, manager) = (team.state(&agent.name), team.manager(&agent.name));
        json!({ "name": agent.name, "state": state, "manager": manager, "version": agent.version })
    });
    let data = json!({
        "nodes": nodes,
        "agents": agents.collect::<Value>(),
        "tasks": tasks.iter().map(|task| task_json(viewer, task)).collect::<Value>(),
        "approvals": approvals.iter().map(|(approval, _)| approval_json(approval)).collect::<Value>(),
        "unknown": unknown.iter().map(action_json).collect::<Value>(),
        "recent": recent.iter().map(action_json).collect::<Value>(),
        "skipped": skipped,
        "shed": shed,
    });
    Ok(Ok((parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n"), data)))
}

pub async fn inbox(tx: &mut Tx, viewer: &Viewer, memory: &Memories) -> Result<Done> {
    let (team, me) = (tx.team.clone(), viewer.actor.as_str());
    let oversees = |agent: &str| team.is_admin(me) || team.manages(me, agent);
    let is_mine = |approval: &Approval, _: &Action| {
        approval.admits(&team, me) && !approval.votes.iter().any(|vote| vote.person == me)
    };
    let approvals = open_approvals(tx, viewer, is_mine).await?;
    let unknown = tx.actions_in(ActionState::Unknown).await?;
    let unknown = visible(tx, viewer, unknown, |action| oversees(&action.call.actor)).await?;
    let mut questions = tx.actions_in(ActionState::Pending).await?;
    questions
        .retain(|it| it.call.args["person"].is_string() && team.answers_for(me, &it.call.resources.concat()));
    if !viewer.is_alone() {
        questions = visible(tx, viewer, questions, |_| true).await?;
    }
    let question = |it: &Action| {
        format!("{} {}: {}", it.id, it.call.actor, brief(it.call.args["text"].as_str().unwrap_or_default()))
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

async fn open_approvals(
    tx: &mut Tx,
    viewer: &Viewer,
    wanted: impl Fn(&Approval, &Action) -> bool,
) -> Result<Vec<(Approval, Action)>> {
    let mut shown = Vec::new();
    for approval in tx.open_approvals().await? {
        let Some(action) = tx.action(approval.action).await?.filter(|action| wanted(&approval, action))
        else {
            continue;
        };
        let asked_of_viewer = viewer.is_alone() && approval.admits(&tx.team, &viewer.actor);
        if asked_of_viewer || sees_action(tx, viewer, &action).await? {
            shown.push((approval, action));
        }
    }
    Ok(shown)
}

async fn visible(
    tx: &mut Tx,
    viewer: &Viewer,
    actions: Vec<Action>,
    wanted: impl Fn(&Action) -> bool,
) -> Result<Vec<Action>> {
    let mut shown = Vec::new();
    for action in actions {
        if wanted(&action) && sees_action(tx, viewer, &action).await? {
            shown.push(action);
        }
    }
    Ok(shown)
}

fn approval_line(tx: &Tx, approval: &Approval, action: &Action) -> String {
    let deciders = wording::deciders(&tx.team, &approval.terms.needs);
    format!("{} {} asks {deciders}: {}", approval.id, action.call.actor, approval.headline())
}
