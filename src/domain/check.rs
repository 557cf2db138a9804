//! Reads of the world that code judges: what must hold after an action, and before a task converges.

use std::sync::LazyLock;

use chrono::TimeDelta;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use steward_api::{OneOrMany, Risk, Spec, one_or_many};

use super::action::{Action, Proposal};
use super::condition::Condition;
use super::mistake::unknown;
use super::pattern::{Pattern, in_scope};
use super::text::{brief, code};
use super::units::Span;
use super::{grant, wording};

/// What an expectation sees besides its check's own variables.
const OF_THE_READ: [&str; 2] = ["result", "json"];
const USUAL_DEADLINE: TimeDelta = TimeDelta::minutes(5);

/// An entry of `verify`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a check with `after`, `read` and `expect`")]
pub struct Postcondition {
    /// The tools that it follows.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<Pattern>")]
    pub after: Vec<Pattern>,
    /// Their resources. By default, all.
    #[serde(default, deserialize_with = "grant::scope")]
    #[schemars(with = "OneOrMany<Pattern>")]
    scope: Vec<Pattern>,
    /// A tool that reads, or runs in a sandbox.
    read: String,
    /// Its arguments. `{{ CEL }}` in one is filled in, and is escaped within a URL or a command.
    #[serde(default)]
    args: Map<String, Value>,
    /// Over `result`, or `json`, which is a text of the result read as JSON. It also sees the first call's
    /// `args` and `receipt`.
    expect: Condition,
    /// How long the world may lag. The read is repeated with backoff until then. By default, `5m`.
    within: Option<Span>,
}

/// An entry of `done_when`, or one that a task sets itself.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a check with `name`, `read` and `expect`")]
pub struct Goal {
    /// What will be true, in words.
    #[schemars(length(min = 1, max = 200))]
    pub name: String,
    #[serde(rename = "if", default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub condition: Option<Condition>,
    /// A tool that reads.
    read: String,
    #[serde(default)]
    args: Map<String, Value>,
    /// CEL over `result`, or over `json` for a body of JSON.
    #[schemars(with = "String")]
    expect: Condition,
}

#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub read: &'a str,
    args: &'a Map<String, Value>,
    pub expect: &'a Condition,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Holds,
    Fails,
    /// Why it could not be judged.
    Unreadable(String),
}

impl Postcondition {
    pub const VARIABLES: [&str; 2] = ["args", "receipt"];

    pub fn covers(&self, call: &Proposal) -> bool {
        let is_in_scope = self.scope.is_empty() || call.resources.iter().any(|it| in_scope(&self.scope, it));
        is_in_scope && self.after.iter().any(|tool| tool.matches(&call.tool))
    }

    pub fn within(&self) -> TimeDelta {
        self.within.map_or(USUAL_DEADLINE, |span| span.0)
    }

    pub fn probe(&self) -> Probe<'_> {
        Probe { read: &self.read, args: &self.args, expect: &self.expect }
    }

    pub fn variables(action: &Action) -> Value {
        json!({ "args": action.call.args, "receipt": action.result })
    }
}

impl Goal {
    pub const VARIABLES: [&str; 2] = ["task", "event"];

    /// Fails if it uses what will not be there.
    pub fn check(&self) -> Result<(), String> {
        self.condition.iter().try_for_each(|it| it.uses_only(&Self::VARIABLES))?;
        let mut conditions = self.condition.iter().chain([&self.expect]);
        conditions.try_for_each(|it| it.has_only("task", &["id", "place", "tainted", "wrote", "tools"]))?;
        self.probe().uses_only(&Self::VARIABLES)
    }

    pub fn probe(&self) -> Probe<'_> {
        Probe { read: &self.read, args: &self.args, expect: &self.expect }
    }
}

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{(.+?)\}\}").expect("the pattern is valid"));

/// The expectation of a check that states none.
pub static ANY_RESULT: LazyLock<Condition> = LazyLock::new(|| "result != null".parse().expect("it is valid"));

impl<'a> Probe<'a> {
    pub fn new(read: &'a str, args: &'a Map<String, Value>, expect: &'a Condition) -> Self {
        Self { read, args, expect }
    }

    /// Fails if it uses a variable that will not be there.
    pub fn uses_only(&self, variables: &[&str]) -> Result<(), String> {
        self.expect.uses_only(&[variables, &OF_THE_READ].concat())?;
        if !OF_THE_READ.iter().any(|it| self.expect.uses(it)) {
            return Err(
                "`expect` uses neither `result` nor `json`, so it would not depend on the read".into()
            );
        }
        let texts = self.args.values().filter_map(Value::as_str);
        let mut placeholders = texts.flat_map(|text| PLACEHOLDER.captures_iter(text));
        placeholders.try_for_each(|found| found[1].parse::<Condition>()?.uses_only(variables))
    }

    /// Fails if it gives the tool an argument that it does not take, or leaves out one that it needs.
    pub fn fits(&self, spec: &Spec) -> Result<(), String> {
        let known =
            || spec.schema["properties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        if let Some(key) = self.args.keys().find(|key| known().all(|it| it != *key)) {
            return Err(format!("for `{}`, {}", self.read, unknown("argument", key, known())));
        }
        let mut needed = spec.schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        match needed.find(|key| !self.args.contains_key(*key)) {
            Some(key) => Err(format!("`{}` needs `{key}` in `args`", self.read)),
            None => Ok(()),
        }
    }

    /// Whether its arguments are the same whatever has happened.
    pub fn is_fixed(&self) -> bool {
        !self.args.values().filter_map(Value::as_str).any(|text| PLACEHOLDER.is_match(text))
    }

    /// Tells it from the other checks of one action.
    pub fn key(&self) -> String {
        super::memory::terms::fingerprint(&format!("{} {} {}", self.read, json!(self.args), self.expect))
    }

    /// Its arguments, with each `{{ CEL }}` filled in. Within a URL or a shell command a value stays one word.
    pub fn args(&self, variables: &Value, risk: Risk) -> Result<Value, String> {
        let fill = |text: &str| {
            let (mut filled, mut end) = (String::new(), 0);
            for found in PLACEHOLDER.captures_iter(text) {
                let (whole, value) = (found.get_match(), found[1].parse::<Condition>()?.value(variables)?);
                if whole.len() == text.len() && risk == Risk::Read {
                    return Ok(value);
                }
                let value = value.as_str().map_or_else(|| value.to_string(), String::from);
                let escape = |byte: u8| match byte {
                    _ if byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) => {
                        char::from(byte).to_string()
                    }
                    _ => format!("%{byte:02X}"),
                };
                filled.push_str(&text[end..whole.start()]);
                filled.push_str(&match risk {
                    Risk::Read if text.starts_with("http") => value.bytes().map(escape).collect(),
                    Risk::Read => value,
                    _ => format!("'{}'", value.replace('\'', r"'\''")),
                });
                end = whole.end();
            }
            Ok::<Value, String>(format!("{filled}{}", &text[end..]).into())
        };
        let filled = self.args.iter().map(|(key, value)| match value.as_str() {
            Some(text) => Ok((key.clone(), fill(text).map_err(|why| format!("in `{key}`: {why}"))?)),
            None => Ok((key.clone(), value.clone())),
        });
        filled.collect::<Result<Map<_, _>, String>>().map(Value::Object)
    }

    /// A verdict repeats nothing of what was read, so it can be shown to anyone.
    pub fn judge(&self, read: &Action, variables: &Value) -> Verdict {
        let Some(result) = &read.result else {
            return Verdict::Unreadable(format!("{} {}", read.id, wording::standing(read)));
        };
        let texts = result.as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str());
        let body = texts
            .filter_map(|text| serde_json::from_str::<Value>(text).ok())
            .find(|it| it.is_object() || it.is_array());
        let mut variables = variables.clone();
        (variables["result"], variables["json"]) = (result.clone(), body.unwrap_or_default());
        match self.expect.holds(&variables) {
            Ok(true) => Verdict::Holds,
            Ok(false) => Verdict::Fails,
            Err(_) => {
                Verdict::Unreadable(format!("{} cannot be evaluated on what {} read", self.cite(), read.id))
            }
        }
    }

    pub fn cite(&self) -> String {
        code(&brief(&self.expect.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_one_word() {
        let args = json!({ "url": "https://x.example/{{ args.v }}", "number": "{{ args.n + 1 }}", "command": "cat {{ args.v }}" });
        let (expect, variables) = ("true".parse().unwrap(), json!({ "args": { "v": "a/b'; rm", "n": 1 } }));
        let probe = Probe { read: "", args: args.as_object().unwrap(), expect: &expect };
        let read = probe.args(&variables, Risk::Read).unwrap();
        assert_eq!(
            (&read["url"], &read["number"]),
            (&json!("https://x.example/a%2Fb%27%3B%20rm"), &json!(2))
        );
        assert_eq!(probe.args(&variables, Risk::Sandbox).unwrap()["command"], r"cat 'a/b'\''; rm'");
    }
}
