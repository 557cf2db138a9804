//! Tasks that other tasks start. A child inherits its parent's taint, audience, requesters and budgets, and
//! its conclusion carries its own back.

use anyhow::{Context, Result};
use chrono::TimeDelta;
use serde_json::json;
use steward_api::Risk;

use super::Ledger;
use crate::domain::action::{Action, ActionState};
use crate::domain::budget::{Budget, Cap};
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::mistake::unknown;
use crate::domain::prompt;
use crate::domain::task::{Delivery, Task, TaskState};
use crate::store::Tx;
use crate::tools::delegation::{Ask, Delegation, Spawn};

const DEEPEST: usize = 4;
/// The most tasks that start beneath one in an hour.
const MOST_AN_HOUR: i64 = 50;

/// A child, checked and not yet started.
struct Brief {
    agent: String,
    request: String,
    tools: Option<Vec<String>>,
    budget: Budget,
    from: Option<TaskId>,
}

impl Ledger {
    pub(super) async fn delegate(
        &self,
        tx: &mut Tx,
        action: &mut Action,
        delegation: Delegation,
    ) -> Result<()> {
        let parent = tx.lock_task(action.origin.task.context("an agent's action has no task")?).await?;
        let brief = match self.brief(tx, &parent, delegation).await? {
            Ok(brief) => brief,
            Err(why) => return self.settle(tx, action, ActionState::Failed, Some(why)).await,
        };
        let child = tx.open_child(&brief.agent, &parent, action.id).await?;
        let requirements = parent.requirements.clone();
        let mut child = Task {
            tools: brief.tools,
            budget: brief.budget,
            requirements,
            for_stranger: parent.for_stranger,
            ..child
        };
        if let Some(earlier) = brief.from {
            inherit(tx, &mut child, earlier).await?;
        }
        tx.save_task(&child).await?;
        tx.pass_sights(parent.id, child.id).await?;

        let summary = format!(
            "{} hands you this, from {}. Your closing words go back as the answer.",
            parent.agent, parent.id
        );
        let event =
            Event::internal("task.delegated", tx.now, parent.place.clone(), child.audience.clone(), summary);
        let mut event =
            Event { actor: Some(parent.agent.clone()), text: Some(brief.request), ..event.caused_by(action) };
        let post_to = Some(action.origin.place.to_string());
        tx.raise(
            child.id,
            &mut event,
            &Delivery {
                answers: Some(false),
                requesters: action.requesters(),
                post_to,
                ..Delivery::default()
            },
        )
        .await?;
        self.mark(
            tx,
            action,
            ActionState::Pending,
            Some(format!("{} works on it in {}", child.agent, child.id)),
        )
        .await
    }

    async fn brief(
        &self,
        tx: &mut Tx,
        parent: &Task,
        delegation: Delegation,
    ) -> Result<Result<Brief, String>> {
        let root = parent.ancestors.last().copied().unwrap_or(parent.id);
        if parent.ancestors.len() >= DEEPEST
            || tx.descendants(root, tx.now - TimeDelta::hours(1)).await? >= MOST_AN_HOUR
        {
            return Ok(Err(format!(
                "work may be handed on {DEEPEST} times in a row, and {MOST_AN_HOUR} times an hour"
            )));
        }
        let (team, grants) = (tx.team.clone(), tx.grants(&parent.agent).await?);
        let brief = match delegation {
            Delegation::Ask(Ask { agent, request, from }) => {
                team.agent_named(&agent).and_then(|agent| match &agent.name {
                    name if *name == parent.agent => Err("that is you; use task_spawn for a helper".into()),
                    name if team.is_retired(name) => Err(format!("{name} is retired")),
                    name => Ok(Brief {
                        agent: name.clone(),
                        request,
                        tools: None,
                        budget: Budget::default(),
                        from,
                    }),
                })
            }
            Delegation::Spawn(Spawn { request, tools, usd, steps, from }) => {
                let offers = self.tools.offers(&team, &grants, parent);
                let own = |name: &String| {
                    let spec = self
                        .tools
                        .spec(name)
                        .filter(|_| offers.iter().any(|offer| offer.name == name.replace('.', "_")));
                    spec.map(|spec| spec.name.clone())
                        .ok_or_else(|| unknown("tool", name, offers.iter().map(|it| it.name.as_str())))
                };
                let cap = |amount| Cap { amount, period: None };
                let budget =
                    Budget { usd: usd.map(cap), steps: steps.map(f64::from).map(cap), ..Budget::default() };
                let tools = tools.iter().map(own).collect::<Result<_, _>>();
                tools.map(|tools| Brief {
                    agent: parent.agent.clone(),
                    request,
                    tools: Some(tools),
                    budget,
                    from,
                })
            }
        };
        if let Ok(Brief { from: Some(id), .. }) = &brief {
            let is_own = |task: &Task| task.agent == parent.agent || task.ancestors.contains(&root);
            let Some(earlier) = tx.task(*id).await?.filter(is_own) else {
                return Ok(Err(format!("{id} is not a task of yours")));
            };
            let readers = self.reader_of(tx, parent).await?.audiences;
            if earlier.place != parent.place
                && !readers.iter().all(|it| earlier.may_be_shown(&parent.place, it))
            {
                return Ok(Err(format!("not everyone here may see {id}")));
            }
        }
        Ok(brief)
    }

    /// Gives the action that a task serves its outcome, once that task has concluded or been ended.
    pub async fn conclude_child(&self, tx: &mut Tx, child: &Task) -> Result<()> {
        let Some(serves) = child.serves.filter(|_| !child.is_active() && child.state != TaskState::TakenOver)
        else {
            return Ok(());
        };
        let mut action = tx.lock_action(serves).await?;
        if action.state != ActionState::Pending {
            return Ok(());
        }
        if let Some(parent) = action.origin.task {
            tx.pass_sights(child.id, parent).await?;
        }
        (action.audience, action.stranger) = (child.audience.clone(), child.tainted_by.clone());
        let (state, key) = match child.state {
            TaskState::Converged => (ActionState::Succeeded, "answer"),
            _ => (ActionState::Failed, "reason"),
        };
        action.result = Some(json!({ "task": child.id, key: child.reason }));
        self.settle(tx, &mut action, state, Some(format!("{} is {}", child.id, child.state))).await
    }
}

/// Has a task follow up on an earlier one: it gets that one's requirements and results, and not its transcript.
pub(super) async fn inherit(tx: &mut Tx, task: &mut Task, earlier: TaskId) -> Result<()> {
    let earlier = tx.task(earlier).await?.context("the earlier task is gone")?;
    tx.pass_sights(earlier.id, task.id).await?;
    let mut writes = tx.actions_of(earlier.id, 50).await?;
    writes.retain(|action| action.call.risk > Risk::Say);
    let summary = prompt::inheritance(&earlier, &writes, tx.team.zone(&task.agent));
    let event =
        Event::internal("task.inherited", tx.now, task.place.clone(), earlier.audience.clone(), summary);
    let mut event =
        Event { trusted: earlier.tainted_by.is_none(), stranger: earlier.tainted_by.clone(), ..event };
    task.requirements.splice(
        ..0,
        earlier.requirements.into_iter().filter(|it| !task.requirements.contains(it)).collect::<Vec<_>>(),
    );
    tx.raise(task.id, &mut event, &Delivery { quiet: true, ..Delivery::default() }).await
}
