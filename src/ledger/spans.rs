//! Actions, as logs, traces and metrics show them.

use std::time::Duration;

use anyhow::Result;
use steward_api::{Fault, Receipt};

use crate::domain::action::{Action, ActionState};
use crate::domain::gate::Ruling;
use crate::store::Tx;
use crate::telemetry::{Kind, Scope, metrics};

/// Makes the rest of this job about the action, and part of the trace that proposed it.
pub(super) async fn take_up(tx: &mut Tx, action: &Action) -> Result<()> {
    let parent = tx.trace_of_action(action.id).await?;
    Scope::current().id("task", action.origin.task).id("action", Some(action.id)).under(parent.as_deref());
    Ok(())
}

/// A span for one `stage` of an action's life.
pub(super) fn start(tx: &Tx, stage: &str, action: &Action) -> Scope {
    let (scope, call) = (tx.scope(), &action.call);
    scope
        .id("task", action.origin.task)
        .id("action", Some(action.id))
        .span(Kind::Internal, format_args!("{stage} {}", call.tool))
        .set("gen_ai.tool.name", call.tool.as_str())
        .set("gen_ai.tool.call.id", action.id.to_string())
        .set_some("gen_ai.agent.name", tx.team.agent(&call.actor).map(|agent| &agent.name))
        .set_some("gen_ai.conversation.id", action.origin.task)
        .set("steward.risk", call.risk.as_str());
    scope
}

pub(super) fn execution(tx: &Tx, action: &Action) -> Scope {
    let scope = start(tx, "execute_tool", action);
    scope.set("gen_ai.operation.name", "execute_tool").set("gen_ai.tool.type", "function");
    scope
}

pub(super) fn ruled(span: Scope, tx: &mut Tx, action: &Action, ruling: &Ruling) {
    let word = match ruling {
        Ruling::Allow(_) => "allow",
        Ruling::Ask(_) => "ask",
        Ruling::Shadow => "shadow",
        Ruling::Deny(_) => "deny",
    };
    span.set("steward.ruling", word);
    let (agent, tool) = (tx.agent_label(&action.call.actor), action.call.tool.clone());
    tx.once_committed(move || metrics::RULINGS.count([&agent, &tool, word]));
}

pub(super) fn ran(span: Scope, action: &Action) {
    if matches!(action.state, ActionState::Failed | ActionState::Denied) {
        span.fail(&action.state.to_string());
    }
}

pub(super) fn performed(span: Scope, action: &Action, outcome: &Result<Receipt, Fault>, took: Duration) {
    let word = match outcome {
        Ok(_) => "ok",
        Err(Fault::Retry { .. }) => "retry",
        Err(Fault::Refused(_)) => "refused",
        Err(Fault::Stale(_)) => "stale",
        Err(Fault::Partial(_)) => "partial",
        Err(Fault::Unknown(_)) => "unknown",
    };
    span.set("steward.attempt", action.attempts);
    if outcome.is_err() {
        span.fail(word);
    }
    metrics::TOOL_CALLS.observe([&action.call.tool, word], took);
}
