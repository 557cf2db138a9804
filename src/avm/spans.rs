//! A step, as logs and traces show it.

use anyhow::Result;

use crate::domain::task::Task;
use crate::domain::team::Actor;
use crate::store::Tx;
use crate::telemetry::{Kind, Scope};

/// Makes the rest of this job a span of the agent's, in the trace of the event that the task works on.
pub(super) async fn take_up(tx: &mut Tx, agent: &Actor, task: &Task) -> Result<()> {
    let parent = tx.trace_of_task(task).await?;
    Scope::current()
        .id("task", Some(task.id))
        .id("agent", Some(&agent.name))
        .under(parent.as_deref())
        .span(Kind::Internal, format_args!("invoke_agent {}", agent.name))
        .set("gen_ai.operation.name", "invoke_agent")
        .set("gen_ai.agent.name", agent.name.as_str())
        .set("gen_ai.agent.version", agent.version.to_string())
        .set("gen_ai.conversation.id", task.id.to_string())
        .set("steward.channel", task.place.channel());
    Ok(())
}
