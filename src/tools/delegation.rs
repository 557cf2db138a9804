//! The tools with which an agent starts another task. Its conclusion is the call's result.

use schemars::JsonSchema;
use serde::Deserialize;
use steward_api::{Recovery, Risk, Spec, parse_args};

use crate::domain::action::Proposal;
use crate::domain::id::TaskId;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ask {
    pub agent: String,
    /// All that it needs to know: it sees nothing of your conversation.
    #[schemars(length(min = 1))]
    pub request: String,
    /// An earlier task, whose requirements and results it inherits.
    pub from: Option<TaskId>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spawn {
    /// All that it needs to know: it sees nothing of your conversation.
    #[schemars(length(min = 1))]
    pub request: String,
    /// The names of those of your tools that it may use.
    pub tools: Vec<String>,
    /// The most dollars, and the most steps, that it may take out of your budget.
    #[schemars(range(min = 0.000_001))]
    pub usd: Option<f64>,
    #[schemars(range(min = 1))]
    pub steps: Option<u32>,
    /// An earlier task, whose requirements and results it inherits.
    pub from: Option<TaskId>,
}

pub enum Delegation {
    Ask(Ask),
    Spawn(Spawn),
}

pub(super) fn specs() -> [Spec; 2] {
    [
        Spec::new::<Ask>(
            "agent.ask",
            "Hand work to another agent, and sleep until it concludes.",
            Risk::Say,
            Recovery::Safe,
        ),
        Spec::new::<Spawn>(
            "task.spawn",
            "Hand work to a temporary helper, and sleep until it concludes.",
            Risk::Say,
            Recovery::Safe,
        ),
    ]
}

pub fn delegation_in(call: &Proposal) -> Option<Delegation> {
    match call.tool.as_str() {
        "agent.ask" => parse_args(&call.args).ok().map(Delegation::Ask),
        "task.spawn" => parse_args(&call.args).ok().map(Delegation::Spawn),
        _ => None,
    }
}
