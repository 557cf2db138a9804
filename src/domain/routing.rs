//! Which model takes a step, and why that one.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::condition::Condition;
use super::team::Actor;
use super::vitals::Vitals;
use super::written;

/// An entry of `routing`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a rule with `if` and `model`")]
pub struct Rule {
    #[serde(rename = "if")]
    pub condition: Condition,
    #[serde(deserialize_with = "written::names")]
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
    let mut rules = agent.definition.routing();
    let (first, why) = match (&vitals.redo, &vitals.model) {
        (Some(redo), _) => return redo.clone(),
        (_, Some(model)) => (vec![model.clone()], "the task kept failing".into()),
        _ if let Some((line, rule)) = rules.find(|(_, rule)| rule.condition.holds(variables) == Ok(true)) => {
            (rule.model.clone(), format!("`{}` holds ({}.md:{line})", rule.condition, agent.name))
        }
        _ => (Vec::new(), "it is the agent's first choice".into()),
    };
    let rest = agent.definition.models().into_iter().filter(|model| !first.iter().any(|it| it == model));
    Route { models: first.iter().cloned().chain(rest.map(String::from)).collect(), why }
}
