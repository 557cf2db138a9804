//! A routine as a file: JavaScript, with its settings as YAML in the comment that it starts with.

use std::num::NonZeroU16;
use std::sync::LazyLock;

use chrono::NaiveDate;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steward_api::one_or_many;
use steward_routine::Script;

use crate::domain::definition::front_matter;
use crate::domain::mistake::Mistake;
use crate::domain::outline::Outline;
use crate::domain::pattern::Pattern;
use crate::domain::text::revealed;
use crate::domain::written;

/// How the name of a routine's file starts within a set of definitions.
pub const FOLDER: &str = "routines/";
const OPENING: &str = "/*---";
const CLOSING: &str = "---*/";
/// A script is no module, but editors and linters like `run` to be exported.
static EXPORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^export (?:default )?((?:async )?function run\b|const run\b)")
        .expect("the pattern is valid")
});
const LONGEST_NAME: usize = 48;
const LONGEST_DESCRIPTION: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "lines of `key: value`")]
pub struct Head {
    pub description: String,
    pub version: Option<NonZeroU16>,
    /// With none, every agent that has its tools.
    #[serde(deserialize_with = "written::names")]
    pub agents: Vec<String>,
    #[serde(deserialize_with = "written::names")]
    pub tools: Vec<String>,
    /// What its calls may touch.
    #[serde(deserialize_with = "one_or_many")]
    pub scope: Vec<Pattern>,
    /// JSON Schemas.
    pub input: Option<Value>,
    pub output: Option<Value>,
    #[serde(deserialize_with = "one_or_many")]
    pub guards: Vec<String>,
    pub expires: Option<NaiveDate>,
    /// The tasks that it was derived from.
    #[serde(deserialize_with = "one_or_many")]
    pub sources: Vec<String>,
    pub tests: Vec<Test>,
}

/// With this input and these results, the script makes these calls and no others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a test with `input` and `calls`")]
pub struct Test {
    pub input: serde_json::Map<String, Value>,
    pub calls: Vec<TestCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub returns: Option<Value>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fails: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a call with `tool`, `args` and `result`")]
pub struct TestCall {
    pub tool: String,
    /// With none, any will do.
    pub args: Option<Value>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub result: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Head {
    pub fn script(&self, code: &str) -> Script {
        Script { code: code.into(), guards: self.guards.clone() }
    }

    pub fn is_for(&self, agent: &str) -> bool {
        self.agents.is_empty() || self.agents.iter().any(|it| it == agent)
    }

    /// In the form that every model provider takes.
    pub fn input_schema(&self) -> Value {
        let mut schema = self.input.clone().unwrap_or_else(|| json!({ "type": "object" }));
        schema.as_object_mut().map(|schema| schema.entry("properties").or_insert_with(|| json!({})));
        schema
    }
}

pub fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c));
    match is_plain && name.starts_with(char::is_alphabetic) && name.len() <= LONGEST_NAME {
        true => Ok(()),
        false => Err(format!(
            "`{name}` cannot name a routine: use a letter, and then up to {} of a-z, 0-9, `-` and `_`",
            LONGEST_NAME - 1
        )),
    }
}

/// A tidied file's settings, where each of them is, and its code. The code keeps its line numbers.
pub fn parse(file: &str, source: &str) -> Result<(Head, Outline, String), Mistake> {
    let lines = Vec::from_iter(source.lines());
    // A licence, say, may come first.
    let opening = lines.iter().position(|line| line.trim() == OPENING);
    let closing = lines.iter().position(|line| line.trim() == CLOSING);
    let Some((opening, closing)) = opening.zip(closing).filter(|(opening, closing)| opening < closing) else {
        let fix = format!(
            "a routine starts with its settings between a line of `{OPENING}` and one of `{CLOSING}`"
        );
        return Err(Mistake::new(file, opening.unwrap_or(0) + 1, fix));
    };
    let settings =
        ["\n".repeat(opening) + "---", lines[opening + 1..closing].join("\n"), "---".into()].join("\n");
    let (head, outline): (Head, Outline) =
        (front_matter(file, &settings)?.0, front_matter(file, &settings)?.0);
    if !(1..=LONGEST_DESCRIPTION).contains(&head.description.trim().chars().count()) {
        let fix = format!(
            "a routine needs a `description` of up to {LONGEST_DESCRIPTION} characters that says what it does"
        );
        return Err(Mistake::new(file, outline.line("description"), fix));
    }
    let code =
        [&lines[..opening], &vec![""; closing + 1 - opening], &lines[closing + 1..]].concat().join("\n");
    Ok((head, outline, EXPORT.replace(&code, "$1").into_owned() + "\n"))
}

pub fn render(head: &Head, code: &str) -> String {
    // JSON is YAML. Nothing in it may end the comment, or be taken for the end of a line.
    let flow = |value: &Value| {
        let escaped = |c: char| match c.is_control()
            || "\u{2028}\u{2029}".contains(c)
            || revealed(&c.to_string()).len() > 4
        {
            true => format!("\\U{:08x}", u32::from(c)),
            false => c.into(),
        };
        String::from_iter(value.to_string().replace("*/", "*\\/").chars().map(escaped))
    };
    let mut lines = vec![OPENING.to_owned()];
    for (key, value) in json!(head).as_object().into_iter().flatten() {
        match value {
            Value::Null => {}
            Value::Array(items) if items.is_empty() => {}
            Value::Array(items) if ["guards", "tests"].contains(&key.as_str()) => {
                lines.push(format!("{key}:"));
                lines.extend(items.iter().map(|item| format!("  - {}", flow(item))));
            }
            _ => lines.push(format!("{key}: {}", flow(value))),
        }
    }
    format!("{}\n{CLOSING}\n{}", lines.join("\n"), code.trim_start_matches('\n'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives_being_written_as_a_file() {
        let awkward = "a: \"b\" # */ \\*/ \n---*/\n \u{85}\u{7f}\u{2028}\u{200b}\u{e0041} é 🦀";
        let call = TestCall {
            tool: "a.b".into(),
            args: Some(json!({ "no": "no" })),
            result: json!([awkward]),
            error: None,
        };
        let tests = vec![Test { calls: vec![call], ..Test::default() }];
        let head =
            Head { description: awkward.into(), guards: vec![awkward.into()], tests, ..Head::default() };
        let source = render(&head, "function run() {}\n");
        assert_eq!(source.matches("*/").count(), 1);
        let (read, _, code) = parse("a.js", &source).unwrap();
        assert_eq!((read, code.trim()), (head, "function run() {}"));
    }
}
