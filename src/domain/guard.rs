//! An ordered chain of pure functions over a step's context. Each can only tighten what those before it left.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{OneOrMany, one_or_many};

use super::action::Proposal;
use super::condition::Condition;
use super::pattern::Pattern;
use super::units::Span;

/// What the conditions of guards and of routing see.
const VARIABLES: [&str; 2] = ["step", "task"];
const OF_A_STEP: [&str; 10] = [
    "number",
    "unverified",
    "failures",
    "failures_in_a_row",
    "sent_back",
    "urgency",
    "budget_left",
    "pressure",
    "failing",
    "hidden",
];
const OF_ITS_CALLS: [&str; 2] = ["risk", "reversible"];
const OF_A_TASK: [&str; 4] = ["id", "place", "tainted", "depth"];
pub const MOST: usize = 16;
const COMPACT_AT: f64 = 0.7;
const MOST_RECALLED: usize = 6;
const KEEP_NOTES: &str = "Your context is filling up. Put what you must not lose into your plan.";

/// A tool whose latest calls all went wrong.
#[derive(Clone, sqlx::FromRow)]
pub struct Failing {
    pub tool: String,
    pub failures: i64,
    /// Those in which the service was at fault.
    pub outages: i64,
    pub at: DateTime<Utc>,
}

pub struct Context<'a> {
    pub now: DateTime<Utc>,
    /// How full the window is.
    pub pressure: f64,
    pub failing: &'a [Failing],
    pub variables: &'a Value,
}

/// What a step is held to.
#[derive(Clone)]
pub struct Reins {
    pub compact_at: f64,
    pub most_recalled: usize,
    /// Each tool that is hidden, with what the model is told of it.
    pub hidden: BTreeMap<String, String>,
    /// The tools to offer in their place, if its grants allow them.
    pub fallbacks: Vec<String>,
    pub instructions: Vec<String>,
}

impl Default for Reins {
    fn default() -> Self {
        let (hidden, fallbacks, instructions) = Default::default();
        Self { compact_at: COMPACT_AT, most_recalled: MOST_RECALLED, hidden, fallbacks, instructions }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Keys")]
#[schemars(!try_from, with = "Keys")]
pub enum Guard {
    Context { compact_at: f64 },
    ToolHealth(Breaker),
    Memory(MemoryPressure),
    Rule { condition: Condition, instruct: Option<String>, ask: Vec<Pattern> },
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Breaker {
    /// How many in a row.
    failures: std::num::NonZeroU8,
    /// When it is offered again.
    pub rest: Span,
    /// For each tool, the one to name in its place. That still needs a grant.
    pub fallback: BTreeMap<String, String>,
}

impl Default for Breaker {
    fn default() -> Self {
        Self {
            failures: std::num::NonZeroU8::MIN.saturating_add(2),
            rest: Span(TimeDelta::minutes(10)),
            fallback: BTreeMap::new(),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MemoryPressure {
    /// From how full a context.
    above: f64,
    /// The most entries that are recalled.
    recall: usize,
}

impl Default for MemoryPressure {
    fn default() -> Self {
        Self { above: 0.6, recall: 2 }
    }
}

/// The agent's own guards in their order, and then the usual ones of each kind that it does not state.
pub fn reins<'a>(guards: impl Iterator<Item = &'a Guard> + Clone, context: &Context) -> Reins {
    let usual = [Guard::ToolHealth(Breaker::default()), Guard::Memory(MemoryPressure::default())];
    let is_unstated = |usual: &&Guard| {
        guards.clone().all(|it| std::mem::discriminant(it) != std::mem::discriminant(*usual))
    };
    let mut reins = Reins::default();
    guards.clone().for_each(|guard| guard.tighten(context, &mut reins));
    usual.iter().filter(is_unstated).for_each(|guard| guard.tighten(context, &mut reins));
    reins
}

impl Guard {
    fn tighten(&self, context: &Context, reins: &mut Reins) {
        match self {
            Self::Context { compact_at } => reins.compact_at = reins.compact_at.min(*compact_at),
            Self::ToolHealth(Breaker { failures, rest, fallback }) => {
                // After its rest it is offered again, and one more failure hides it anew.
                let is_out =
                    |it: &&Failing| it.outages >= u8::from(*failures).into() && context.now < it.at + rest.0;
                for Failing { tool, .. } in context.failing.iter().filter(is_out) {
                    let instead =
                        fallback.get(tool).map(|other| format!(" Use {} instead.", other.replace('.', "_")));
                    let told = format!(
                        "{} keeps failing, and is resting for {rest}.{}",
                        tool.replace('.', "_"),
                        instead.unwrap_or_default()
                    );
                    reins.hidden.insert(tool.clone(), told);
                    reins.fallbacks.extend(fallback.get(tool).cloned());
                }
            }
            Self::Memory(MemoryPressure { above, recall }) if context.pressure >= *above => {
                reins.most_recalled = reins.most_recalled.min(*recall);
                reins.instructions.push(KEEP_NOTES.into());
            }
            Self::Rule { condition, instruct: Some(text), .. } => {
                let mut variables = context.variables.clone();
                variables["step"]["hidden"] = json!(Vec::from_iter(reins.hidden.keys()));
                reins.instructions.extend((condition.holds(&variables) != Ok(false)).then(|| text.clone()));
            }
            Self::Memory(_) | Self::Rule { .. } => {}
        }
    }

    /// Whether it wants a person asked about the call. A condition that cannot be evaluated does.
    pub fn asks(&self, call: &Proposal, is_reversible: bool, variables: &Value) -> Option<&Condition> {
        let Self::Rule { condition, ask, .. } = self else { return None };
        let mut variables = variables.clone();
        (variables["tool"], variables["args"]) = (json!(call.tool), call.args.clone());
        variables["step"]["risk"] = json!(call.risk);
        variables["step"]["reversible"] = json!(is_reversible);
        // A bare `*` leaves it the means to think and to answer.
        let names = |it: &Pattern| {
            it.matches(&call.tool) && (it.as_str() != "*" || !super::gate::of_agents(&call.tool))
        };
        (ask.iter().any(names) && condition.holds(&variables) != Ok(false)).then_some(condition)
    }
}

/// Fails if the condition of a guard or a route uses what will not be there.
pub fn check(condition: &Condition, more: &[&str]) -> Result<(), String> {
    condition.uses_only(&[&VARIABLES[..], more].concat())?;
    condition.has_only("step", &[&OF_A_STEP[..], &OF_ITS_CALLS].concat())?;
    condition.has_only("task", &OF_A_TASK)
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a guard such as `context: 0.5`")]
struct Keys {
    /// From how full a context it is compacted, from 0.2 to 0.7. By default, 0.7.
    context: Option<f64>,
    /// Hides a tool whose service keeps failing.
    tool_health: Option<Breaker>,
    /// Recalls less in a full context.
    memory: Option<MemoryPressure>,
    /// Over `step` and `task`: when `instruct` or `ask` holds.
    #[serde(rename = "if")]
    condition: Option<Condition>,
    /// An instruction that is added.
    instruct: Option<String>,
    /// Tools whose calls become asks.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<Pattern>")]
    ask: Vec<Pattern>,
}

impl TryFrom<Keys> for Guard {
    type Error = String;

    fn try_from(
        Keys { context, tool_health, memory, condition, instruct, ask }: Keys,
    ) -> Result<Self, String> {
        let has_effect = instruct.is_some() || !ask.is_empty();
        match (context, tool_health, memory, condition) {
            (Some(compact_at), None, None, None) if !has_effect => match (0.2..=COMPACT_AT).contains(&compact_at) {
                true => Ok(Self::Context { compact_at }),
                false => Err(format!("`context` is the pressure to compact at, from 0.2 to {COMPACT_AT}")),
            },
            (None, Some(breaker), None, None) if !has_effect => Ok(Self::ToolHealth(breaker)),
            (None, None, Some(it), None) if !has_effect => match (0.0..1.0).contains(&it.above) && it.recall <= MOST_RECALLED {
                true => Ok(Self::Memory(it)),
                false => Err(format!("`above` is a pressure below 1, and `recall` is at most {MOST_RECALLED}")),
            },
            (None, None, None, Some(condition)) if has_effect => {
                match instruct {
                    Some(_) if let Some(field) = condition.fields_of("step").into_iter().find(|it| OF_ITS_CALLS.contains(&it.as_str())) => {
                        return Err(format!("`instruct` comes before any call is proposed, so it cannot go by `step.{field}`"));
                    }
                    Some(_) => check(&condition, &[])?,
                    None => check(&condition, &["tool", "args"])?,
                }
                Ok(Self::Rule { condition, instruct, ask })
            }
            _ => Err("a guard is one of `context`, `tool_health`, `memory`, and `if` with `instruct` or `ask`; start each with `- `".into()),
        }
    }
}
