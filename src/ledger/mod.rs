//! The one road for everything with an effect: propose, rule, record, perform, verify, tell.
//!
//! Nothing is performed without a [`Permit`], and nothing leaves before it is committed as sent.

mod approvals;
mod authority;
mod boards;
mod budgets;
mod checks;
mod commands;
mod cross_check;
mod delegation;
mod gaps;
mod lifecycle;
mod memory;
mod notices;
mod outbox;
mod outcome;
mod people;
mod perform;
mod questions;
mod recover;
mod requests;
mod routines;
mod ruling;
mod search;
mod shortcuts;
mod spans;
mod trust;
mod undo;
mod verify;
mod votes;
mod workspaces;

use std::time::Instant;

use anyhow::Result;
use serde_json::Value;
use steward_api::Risk;

pub use self::boards::BOARD;
pub use self::notices::Notice;
pub use self::routines::{EXPIRE, MINE, SHADOW};
pub use self::search::SEARCH;
pub use self::shortcuts::{HABITS, look_for_habits};
pub use self::trust::Trust;
use crate::config::RoutineSettings;
use crate::domain::action::{Action, ActionState, Origin, Proposal, RAISE, SIGN};
use crate::domain::command::Command;
use crate::domain::context::Window;
use crate::domain::event::{API, CHANNELS, TERMINAL};
use crate::domain::gate::{Permit, Ruling};
use crate::domain::routine;
use crate::memory::Memories;
use crate::model::{Meter, Models};
use crate::store::{JobKind, Store, Tx};
use crate::tools::{self, Toolbox};
use crate::workspace::Workspaces;

pub struct Ledger {
    pub store: Store,
    pub tools: Toolbox,
    pub trust: Trust,
    pub meter: Meter,
    pub models: Models,
    pub memory: Memories,
    pub workspaces: Workspaces,
    pub routines: RoutineSettings,
    /// The listeners whose backlog an approved write waits for.
    pub listeners: Vec<String>,
    pub started: Instant,
}

impl Ledger {
    /// Records a call and the gate's ruling on it. A built-in tool runs in the same transaction, and any
    /// other is queued. A call that repeats one of its task's own gives that one back.
    pub async fn submit(&self, tx: &mut Tx, call: Proposal, origin: Origin) -> Result<Action> {
        let built_in = self.tools.is_built_in(&call);
        if origin.task.is_some()
            && origin.purpose.is_none()
            && (![Risk::Read, Risk::Sandbox].contains(&call.risk) || routine::is_tool(&call.tool))
            && let Some(twin) = tx.twin(&call, &origin).await?
        {
            return Ok(twin);
        }
        let mut action = tx.insert_action(&call, &origin, lane(&call, &origin)).await?;
        let span = spans::start(tx, "rule", &action);
        let (facts, ruling) = self.rule(tx, &action, None).await?;
        spans::ruled(span, tx, &action, &ruling);
        match ruling {
            Ruling::Allow(permit) if built_in => self.run_built_in(tx, &mut action, permit).await?,
            Ruling::Allow(permit) => {
                // Its uses are recorded when it leaves. Only a limit needs them set aside until then.
                if facts.grants.iter().any(|grant| grant.rule.limit.is_some()) {
                    tx.record_uses(action.id, permit.uses()).await?;
                }
                self.queue(tx, &mut action, ActionState::Ready, permit.basis()).await?;
            }
            Ruling::Ask(ask) => self.queue(tx, &mut action, ActionState::Proposed, &ask.basis).await?,
            Ruling::Shadow => self.shadow(tx, &mut action).await?,
            Ruling::Deny(why) => self.settle(tx, &mut action, ActionState::Denied, Some(why)).await?,
        }
        Ok(action)
    }

    /// Built-in tools commit with their outcome, so they are never in doubt.
    async fn run_built_in(&self, tx: &mut Tx, action: &mut Action, permit: Permit) -> Result<()> {
        let span = spans::execution(tx, action);
        span.run(Box::pin(self.carry_out(tx, action, permit))).await?;
        spans::ran(span, action);
        Ok(())
    }

    async fn carry_out(&self, tx: &mut Tx, action: &mut Action, permit: Permit) -> Result<()> {
        tx.record_uses(action.id, permit.uses()).await?;
        self.mark(tx, action, ActionState::Ready, Some(permit.basis().into())).await?;
        if let Err(why) = self.pay(tx, action).await? {
            return self.settle(tx, action, ActionState::Denied, Some(why)).await;
        }
        if let Some(delegation) = tools::delegation::delegation_in(permit.call()) {
            return self.delegate(tx, action, delegation).await;
        }
        if let Some(question) = tools::questions::question_in(permit.call()) {
            return self.put_question(tx, action, question).await;
        }
        if let Some(name) = routine::named(&permit.call().tool) {
            return self.start_run(tx, action, name).await;
        }
        if self.needs_vector(permit.call()) {
            return self.await_vector(tx, action).await;
        }
        let done = match (Command::of(permit.call()), tools::post_in(permit.call())) {
            (Some(command), _) => {
                // A model gets the words alone.
                let for_person = action.origin.task.is_none();
                if action.is_report() {
                    // A report holds what may be shown where it was asked for.
                    action.audience = self.audience(tx, &action.origin.place).await?;
                }
                let for_ledger = for_person || matches!(command, Command::Search { .. });
                self.run_command(tx, action, command)
                    .await?
                    .map(|(text, data)| (Some(text), if for_ledger { data } else { Value::Null }))
            }
            // The terminal shows the ledger's own rows. Other places with no voice have no reader.
            (_, Some(post)) if post.place.channel() == TERMINAL => Ok((None, Value::Null)),
            (_, Some(_)) => Ok((Some("it is on record, but nobody reads this place".into()), Value::Null)),
            _ if action.call.tool == routine::ADOPT => {
                self.adopt_routine(tx, action).await?.map(|(text, data)| (Some(text), data))
            }
            _ if action.call.tool == RAISE => {
                self.raise_budget(tx, action).await.map(|text| Ok((Some(text), Value::Null)))?
            }
            _ if let Some(task) = action.origin.task.filter(|_| tools::context::has(&action.call.tool)) => {
                let task = tx.lock_task(task).await?;
                let (reader, window) = (self.reader_of(tx, &task).await?, self.window_of(tx, &task.agent));
                let desk =
                    tools::context::Desk { task, reader, window, tools: &self.tools, memory: &self.memory };
                desk.run(tx, action).await?.map(|(text, data)| (Some(text), data))
            }
            _ if action.origin.task.is_some() => {
                tools::own::run(tx, action).await?.map(|(text, data)| (Some(text), data))
            }
            _ => Err(format!("this node has no tool `{}`", action.call.tool)),
        };
        self.finish(tx, action, done).await
    }

    async fn finish(
        &self,
        tx: &mut Tx,
        action: &mut Action,
        done: Result<(Option<String>, Value), String>,
    ) -> Result<()> {
        match done {
            // A report's data is large, and only a request that is sent again can ask for it later.
            Ok((note, data)) if action.is_report() && action.origin.place.channel() != API => {
                self.settle(tx, action, ActionState::Succeeded, note).await?;
                action.result = Some(data);
                Ok(())
            }
            Ok((note, data)) => {
                action.result = Some(data);
                self.settle(tx, action, ActionState::Succeeded, note).await
            }
            Err(why) => self.settle(tx, action, ActionState::Failed, Some(why)).await,
        }
    }

    pub fn window_of(&self, tx: &Tx, agent: &str) -> Window {
        let models = tx.team.agent(agent).into_iter().flat_map(|agent| agent.definition.every_model());
        self.models.window(&Vec::from_iter(models.map(|(_, model)| model)))
    }

    async fn shadow(&self, tx: &mut Tx, action: &mut Action) -> Result<()> {
        let why = format!("it is above {}'s autonomy", action.call.actor);
        self.settle(tx, action, ActionState::Shadowed, Some(why)).await
    }

    /// Moves the action to a state, and appends the transition.
    async fn mark(
        &self,
        tx: &mut Tx,
        action: &mut Action,
        state: ActionState,
        note: Option<String>,
    ) -> Result<()> {
        (action.state, action.note) = (state, note.clone());
        tx.save_action(action, Some((state.to_string(), note.as_deref()))).await
    }

    /// Moves the action to a state in which its lane takes it up when it is due.
    async fn queue(&self, tx: &mut Tx, action: &mut Action, state: ActionState, note: &str) -> Result<()> {
        self.mark(tx, action, state, Some(note.into())).await?;
        tx.enqueue(JobKind::Perform, &action.lane, action.due_at).await
    }
}

/// Words reach a place in the order they were said, and a task's writes leave in the order it made them.
fn lane(call: &Proposal, origin: &Origin) -> Option<String> {
    match origin.task {
        _ if call.risk == Risk::Read || call.tool == SIGN => None,
        _ if let Some(channel) =
            call.tool.strip_suffix(".post").filter(|channel| CHANNELS.contains(channel)) =>
        {
            Some(format!("{channel}:{}", call.resources.concat()))
        }
        Some(task) if tools::post_in(call).is_none() => Some(task.to_string()),
        _ => Some(origin.place.to_string()),
    }
}
