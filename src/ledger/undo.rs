//! Taking actions back, and having a task try again.

use anyhow::Result;
use serde_json::json;
use steward_api::{Audience, Inverse};

use super::Ledger;
use super::perform::call_of;
use crate::domain::action::{Action, ActionState, Done, Origin, Proposal, Purpose, Verification};
use crate::domain::event::Event;
use crate::domain::history::ToolCall;
use crate::domain::id::{ActionId, TaskId};
use crate::domain::task::{Delivery, Task, TaskState};
use crate::domain::units::Span;
use crate::domain::{prompt, wording};
use crate::report::{self, Viewer};
use crate::store::Tx;

const MOST: usize = 100;

impl Ledger {
    /// The call that takes the action back, or why there is none.
    async fn inverse(&self, tx: &mut Tx, action: &Action, actor: &str) -> Result<Result<Proposal, String>> {
        let undos = tx.actions_about(&[action.id], Purpose::Undo).await?;
        let is_void = |it: &Action| {
            matches!(
                it.state,
                ActionState::Failed | ActionState::Denied | ActionState::Cancelled | ActionState::Shadowed
            ) || it.verification == Some(Verification::Contradicted)
        };
        if let Some(undo) = undos.iter().find(|undo| !is_void(undo)) {
            return Ok(Err(format!("{} undoes it already", undo.id)));
        } else if action.state != ActionState::Succeeded {
            return Ok(Err(format!("it {}", wording::standing(action))));
        }
        let inverse = self.tool(tx, action).await?.and_then(|tool| tool.inverse(&call_of(action, None)));
        Ok(inverse.ok_or_else(|| "it has no inverse, or changed nothing".to_owned()).and_then(
            |Inverse { tool, args }| {
                self.tools.propose(actor, &ToolCall { id: String::new(), name: tool, args }, &[])
            },
        ))
    }

    /// Submits its inverse. The tool makes that from its receipt, so it holds nobody's words.
    pub async fn undo(
        &self,
        tx: &mut Tx,
        action: &Action,
        actor: &str,
        origin: Origin,
    ) -> Result<Result<Action, String>> {
        let call = match self.inverse(tx, action, actor).await? {
            Ok(call) => call,
            Err(why) => return Ok(Err(why)),
        };
        let (purpose, subject) = (Some(Purpose::Undo), Some(action.id));
        let origin = Origin {
            purpose,
            subject,
            heard: Audience::Public,
            tainted_by: None,
            requesters: Vec::new(),
            why: None,
            ..origin
        };
        Box::pin(self.submit(tx, call, origin)).await.map(Ok)
    }

    pub(super) async fn undo_for(&self, tx: &mut Tx, command: &Action, ids: &[ActionId]) -> Result<Done> {
        let actions = tx.actions(ids).await?;
        if let Some(missing) = ids.iter().find(|id| actions.iter().all(|action| action.id != **id)) {
            return Ok(Err(format!("There is no action {missing}, so nothing was undone.")));
        }
        let (mut lines, mut undoing) = (Vec::new(), Vec::new());
        for action in actions.iter().rev() {
            let action = tx.lock_action(action.id).await?;
            match self.undo(tx, &action, &command.call.actor, command.origin.clone()).await? {
                Ok(undo) => {
                    lines.push(format!("Undoing {}, as {}.", action.id, undo.id));
                    undoing.push(json!({ "action": action.id, "undo": undo.id }));
                    self.tell_of_undo(tx, command, &action).await?;
                }
                Err(why) => lines.push(format!("{} cannot be undone: {why}.", action.id)),
            }
        }
        Ok(if undoing.is_empty() {
            Err(lines.join("\n"))
        } else {
            Ok((lines.join("\n"), json!({ "undoing": undoing })))
        })
    }

    /// Its task hears of it when it next wakes, so that it does not do the same again.
    async fn tell_of_undo(&self, tx: &mut Tx, command: &Action, action: &Action) -> Result<()> {
        let Some(task) = action.origin.task.filter(|task| Some(*task) != command.origin.task) else {
            return Ok(());
        };
        let summary = prompt::undone(&command.call.actor, action);
        let mut event =
            Event::internal("action.undone", tx.now, action.origin.place.clone(), Audience::Public, summary);
        tx.raise(task, &mut event, &Delivery { quiet: true, ..Delivery::default() }).await
    }

    /// The preview of `undo AGENT since 2h`. It ends with the command that undoes exactly what it shows.
    pub(super) async fn undoable(
        &self,
        tx: &mut Tx,
        viewer: &Viewer,
        agent: &str,
        since: Span,
    ) -> Result<Done> {
        let agent = match tx.team.agent_named(agent) {
            Ok(agent) => agent.name.clone(),
            Err(why) => return Ok(Err(why)),
        };
        let mut writes = Vec::new();
        for action in tx.writes_by(&agent, tx.now - since.0, MOST as i64).await? {
            if report::sees_action(tx, viewer, &action).await? {
                let inverse = self.inverse(tx, &action, &agent).await?;
                writes.push((action, inverse));
            }
        }
        Ok(Ok(report::undoable(&agent, since, &writes)))
    }

    pub(super) async fn retry(
        &self,
        tx: &mut Tx,
        command: &Action,
        id: TaskId,
        note: Option<String>,
    ) -> Result<Done> {
        if tx.task(id).await?.is_none() {
            return Ok(Err(format!("There is no task {id}.")));
        }
        let (task, by) = (tx.lock_task(id).await?, &command.call.actor);
        let refusal = match task.state {
            _ if task.ended || tx.team.is_retired(&task.agent) => Some("has ended for good".into()),
            _ if let Some(parent) = task.ancestors.first() => {
                Some(format!("was part of {parent}; retry that one"))
            }
            TaskState::Working | TaskState::Waiting => Some("is still under way".into()),
            TaskState::TakenOver => Some(format!("has been taken over; say `handback {id}`")),
            _ => None,
        };
        if let Some(why) = refusal {
            return Ok(Err(format!("{id} {why}.")));
        }
        let event = Event::internal(
            prompt::RETRIED,
            tx.now,
            task.place.clone(),
            Audience::Public,
            prompt::retried(by),
        );
        // A note that was given elsewhere is as private as that place.
        let audience =
            if note.is_some() { self.audience(tx, &command.origin.place).await? } else { Audience::Public };
        let mut event =
            Event { actor: Some(by.clone()), text: note, ..Event { audience, ..event }.caused_by(command) };
        let mut requesters = task.requesters.clone();
        requesters.extend(command.requesters().into_iter().filter(|it| !task.requesters.contains(it)));
        let delivery = Delivery {
            answers: Some(task.answers),
            post_to: Some(task.post_to.to_string()),
            requesters,
            ..Delivery::default()
        };
        tx.save_task(&Task { crashes: 0, burst: 0, ..task.clone() }).await?;
        tx.raise(id, &mut event, &delivery).await?;
        Ok(Ok((format!("{} tries {id} again.", task.agent), json!({ "task": id }))))
    }
}
