//! What is tried, in order, when a task is in trouble.

use chrono::TimeDelta;
use serde::Deserialize;
use serde_json::Value;

use super::mistake::unknown;
use super::units::Span;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub enum Rung {
    /// The model tries again after this long.
    Retry(TimeDelta),
    /// This model takes over, or else the next in the agent's list.
    Model(Option<String>),
    Agent(String),
    Undo,
    Manager,
}

const USUAL_WAIT: TimeDelta = TimeDelta::seconds(2);
pub static USUAL: [Rung; 3] = [Rung::Retry(USUAL_WAIT), Rung::Model(None), Rung::Manager];

impl TryFrom<Value> for Rung {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        let (word, value) = match &written {
            Value::String(word) => (word, None),
            Value::Object(one) if let [(word, Value::String(value))] = Vec::from_iter(one)[..] => {
                (word, Some(value))
            }
            _ => return Err("a rung is a word such as `undo`, or a pair such as `model: strong`".into()),
        };
        match (word.trim().to_lowercase().as_str(), value.map(|value| value.trim().to_lowercase())) {
            ("retry", None) => Ok(Self::Retry(USUAL_WAIT)),
            ("retry", Some(wait)) => wait.parse().map(|wait: Span| Self::Retry(wait.0)),
            ("model", name) => Ok(Self::Model(name)),
            ("agent", name) => {
                name.map(Self::Agent).ok_or_else(|| "say which agent, as in `agent: sre`".into())
            }
            ("undo", None) => Ok(Self::Undo),
            ("manager", None) => Ok(Self::Manager),
            (word @ ("undo" | "manager"), _) => Err(format!("`{word}` takes no value")),
            (word, _) => Err(unknown("rung", word, ["retry", "model", "agent", "undo", "manager"])),
        }
    }
}

/// The position of a rung that could never be reached, and why.
pub fn unreachable(ladder: &[Rung]) -> Option<(usize, &'static str)> {
    ladder.windows(2).enumerate().find_map(|(at, pair)| match pair {
        [Rung::Manager, _] => Some((at + 1, "nothing comes after `manager`")),
        [Rung::Undo, next] if *next != Rung::Manager => Some((at + 1, "only `manager` comes after `undo`")),
        _ => None,
    })
}
