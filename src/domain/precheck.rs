//! A cheap look at the world, which decides whether an event is worth waking a model for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::action::Action;
use super::check::{self, Probe, Verdict};
use super::condition::Condition;
use super::{routine, wording};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Keys")]
#[schemars(!try_from, deny_unknown_fields, description = "")]
pub struct Precheck {
    /// A routine, or a tool that reads.
    pub read: String,
    #[serde(default)]
    pub args: Map<String, Value>,
    /// CEL over `result` or `json`. By default, wake if a routine gives anything, or a read has changed.
    #[schemars(with = "Option<String>")]
    expect: Option<Condition>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "keys such as `{ routine: NAME }` or `{ read: TOOL, args: {…}, expect: CEL }`"
)]
pub struct Keys {
    /// A tool that reads.
    read: Option<String>,
    /// A routine, in place of `read`.
    routine: Option<String>,
    /// Its arguments.
    #[serde(default)]
    args: Map<String, Value>,
    /// Over `result` or `json`. By default, it wakes if a routine gives anything, or a read has changed.
    expect: Option<Condition>,
}

impl TryFrom<Keys> for Precheck {
    type Error = String;

    fn try_from(Keys { read, routine, args, expect }: Keys) -> Result<Self, String> {
        let read = match (read, routine) {
            (Some(read), None) => routine::named(&read).map_or(read.clone(), routine::tool),
            (None, Some(name)) => routine::tool(routine::named(&name).unwrap_or(&name)),
            _ => return Err("a `precheck` needs exactly one of `read` and `routine`".into()),
        };
        let precheck = Self { read: read.trim().to_lowercase(), args, expect };
        precheck.probe().uses_only(&["event"]).map(|()| precheck)
    }
}

impl Precheck {
    pub fn probe(&self) -> Probe<'_> {
        Probe::new(&self.read, &self.args, self.expect.as_ref().unwrap_or(&check::ANY_RESULT))
    }

    /// Whether the read is judged against the one before it.
    pub fn looks_for_change(&self) -> bool {
        self.expect.is_none() && !routine::is_tool(&self.read)
    }

    /// Whether there is something to look at, or why that is not known. `before` is the last result of the same read.
    pub fn finds(&self, read: &Action, variables: &Value, before: Option<&Value>) -> Result<bool, String> {
        // A command's exit code is an answer to a question about its result, and otherwise an error.
        let result = read
            .result
            .as_ref()
            .filter(|_| read.went_well() || self.expect.is_some() && !routine::is_tool(&self.read));
        let result = result.ok_or_else(|| format!("{} {}", read.id, wording::standing(read)))?;
        match self.probe().judge(read, variables) {
            _ if self.looks_for_change() => {
                Ok(before.is_none_or(|before| lasting(before) != lasting(result)))
            }
            _ if self.expect.is_none() => Ok(!is_nothing(result)),
            Verdict::Holds => Ok(true),
            Verdict::Fails => Ok(false),
            Verdict::Unreadable(why) => Err(why),
        }
    }
}

/// Each command's log is a new artifact, whatever it says.
fn lasting(result: &Value) -> Value {
    let mut result = result.clone();
    result.as_object_mut().filter(|it| it.contains_key("output")).and_then(|it| it.remove("log"));
    result
}

fn is_nothing(result: &Value) -> bool {
    match result {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => result.is_null() || *result == false || *result == 0 || *result == "",
    }
}
