//! Which model takes a step, and why that one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use steward_api::OneOrMany;

use super::condition::Condition;
use super::team::Actor;
use super::vitals::Vitals;
use super::written;

/// An entry of `routing`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a rule with `if` and `model`")]
pub struct Rule {
    /// Over `step` and `task`.
    #[serde(rename = "if")]
    pub condition: Condition,
    /// The models that take such a step.
    #[serde(deserialize_with = "written::names")]
    #[schemars(with = "OneOrMany<String>")]
    pub model: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Route {
    /// Each is asked if those before it do not answer.
    pub models: Vec<String>,
    pub why: String,
}

/// The ladder's choice, else that of the first rule that holds, else the agent's own list.
pub fn route(agent: &Actor, vitals: &Vitals, variables: &Value) -> Route {
    let moved = || Some(Route::of(agent, &[vitals.model.clone()?], "the task kept failing".into()));
    let chosen = vitals.redo.clone().or_else(moved).or_else(|| ruled(agent, variables));
    chosen.unwrap_or_else(|| Route::of(agent, &[], "it is the agent's first choice".into()))
}

/// The choice of the first rule that holds.
pub fn ruled(agent: &Actor, variables: &Value) -> Option<Route> {
    let (line, rule) =
        agent.definition.routing().find(|(_, it)| it.condition.holds(variables) == Ok(true))?;
    Some(Route::of(agent, &rule.model, format!("`{}` holds ({}.md:{line})", rule.condition, agent.name)))
}

impl Route {
    fn of(agent: &Actor, first: &[String], why: String) -> Self {
        let rest = agent.definition.models().into_iter().filter(|model| !first.iter().any(|it| it == model));
        Self { models: first.iter().cloned().chain(rest.map(String::from)).collect(), why }
    }
}
