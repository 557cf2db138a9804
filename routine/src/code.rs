//! Writes a plan as JavaScript that a person can check at a glance.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::condition::{Condition, Test};
use crate::engine::Script;
use crate::helpers::{Helper, PHRASE, WORD};
use crate::hole::{Form, Hole, Joined};
use crate::names;
use crate::plan::{Node, OnFailure, Step, steps};
use crate::source::{FAILED, Hop, Source};
use crate::syntax::{field, in_template, literal, object};
use crate::template::{Part, Template};

/// The key of a result that says why the routine ended early.
pub const UNFINISHED: &str = "unfinished";

pub struct Written {
    pub script: Script,
    /// The keys that its result can have.
    pub outputs: Vec<String>,
    /// Its steps in words, but for those after a failure.
    pub outline: Vec<String>,
    /// The names of the first and the last of those.
    pub ends: (String, String),
}

pub fn write(nodes: &[Node], inputs: &[String]) -> Written {
    let mut writer = Writer { inputs, steps: steps(nodes), depth: 1, ..Writer::default() };
    writer.block(nodes, Exit::Return);
    let helpers = writer.helpers.iter().map(|helper| format!("\n{}\n", helper.code()));
    let code = format!("function run(input) {{\n{}}}\n{}", writer.code, String::from_iter(helpers));
    let Writer { guards, outputs, outline, ends, .. } = writer;
    let script = Script { code, guards: guards.into_iter().collect() };
    Written { script, outputs: outputs.into_iter().collect(), outline, ends: ends.unwrap_or_default() }
}

/// What a block does with its results.
#[derive(Clone, Copy)]
enum Exit<'a> {
    Return,
    /// Adds those from this position on to a list.
    Collect(&'a str, usize),
    Drop,
}

#[derive(Default)]
struct Writer<'a> {
    inputs: &'a [String],
    steps: Vec<&'a Step>,
    code: String,
    depth: usize,
    /// The variable of each result and item that a template can name.
    scope: Vec<String>,
    /// The variables that the blocks around have made, which go into the routine's result.
    kept: Vec<String>,
    helpers: BTreeSet<Helper>,
    guards: BTreeSet<String>,
    outputs: BTreeSet<String>,
    outline: Vec<String>,
    ends: Option<(String, String)>,
}

impl Writer<'_> {
    fn line(&mut self, line: &str) {
        self.depth -= usize::from(line.starts_with('}'));
        self.code += &format!("{}{line}\n", "  ".repeat(self.depth));
        self.depth += usize::from(line.ends_with('{'));
    }

    fn block(&mut self, nodes: &[Node], exit: Exit) {
        let (scope, kept, mut unfinished) = (self.scope.len(), self.kept.len(), None);
        for node in nodes {
            match node {
                Node::Step(step) => self.step(step, exit),
                Node::Each { list, only_if, body } => {
                    let (list, made) = (self.source(list), names::unused("rounds", &self.kept));
                    self.line(&format!("const {made} = [];"));
                    self.line(&format!("for (const item of {list}) {{"));
                    self.scope.push("item".into());
                    self.kept.extend([made.clone(), "item".into()]);
                    if let Some(wanted) = only_if {
                        let unwanted =
                            self.condition(&Condition { is_negated: !wanted.is_negated, ..wanted.clone() });
                        self.line(&format!("if ({unwanted}) continue;"));
                    }
                    let (before, from) = (self.outline.len(), self.kept.len() - 1);
                    self.block(body, Exit::Collect(&made, from));
                    let round = self.outline.split_off(before).join(" and ");
                    self.outline.push(format!("for each item {round}"));
                    (_, _) = (self.scope.pop(), self.kept.pop());
                    self.line("}");
                }
                Node::Choice(arms) => {
                    let mut conditions = Vec::new();
                    for (condition, nodes) in arms {
                        let (condition, before) = (self.condition(condition), self.outline.len());
                        self.line(&format!("if ({condition}) {{"));
                        self.block(nodes, exit);
                        match exit {
                            Exit::Collect(..) => self.line("continue;"),
                            Exit::Drop => self.line("throw failure;"),
                            Exit::Return => {}
                        }
                        self.line("}");
                        let arm = self.outline.split_off(before).join(" and ");
                        self.outline.push(format!("if {condition}, {arm}"));
                        conditions.push(condition);
                    }
                    let why = format!("the steps after this are taken only if {}", conditions.join(" or "));
                    unfinished = Some(format!("{UNFINISHED}: {}", json!(why)));
                }
            }
        }
        match exit {
            Exit::Return => {
                self.outputs
                    .extend(self.kept.iter().cloned().chain(unfinished.as_ref().map(|_| UNFINISHED.into())));
                let fields = Vec::from_iter(self.kept.iter().cloned().chain(unfinished));
                self.line(&format!("return {{ {} }};", fields.join(", ")));
            }
            Exit::Collect(list, from) => {
                self.line(&format!("{list}.push({{ {} }});", self.kept[from..].join(", ")))
            }
            Exit::Drop => {}
        }
        self.scope.truncate(scope);
        self.kept.truncate(kept);
    }

    fn step(&mut self, step: &Step, exit: Exit) {
        let name = names::unused(&names::of_step(step, &self.steps), &self.kept);
        let mut call = format!("call({}, {})", json!(step.tool), self.value(&step.args, false));
        if let Some(statuses) = &step.statuses {
            call.extend(statuses.iter().map(|status| format!(", {status}")));
            call = self.helped(Helper::Ok, &call);
        }
        if !matches!(exit, Exit::Drop) {
            self.outline.push(format!("{} ({})", name.trim_end_matches("_step"), step.tool));
            let short = name.trim_end_matches("_step").to_owned();
            self.ends = Some((self.ends.take().map_or(short.clone(), |(first, _)| first), short));
        }
        if step.on_failure == OnFailure::Stop {
            self.line(&format!("const {name} = {call};"));
        } else {
            self.line(&format!("let {name};"));
            self.line("try {");
            self.line(&format!("{name} = {call};"));
            self.line("} catch (failure) {");
            // A value that cannot be had or trusted is no failure of the tool's.
            if step.statuses.is_some()
                || step.args.sources().iter().any(|source| matches!(source, Source::Within(..)))
            {
                self.line("if (failure.result === undefined) throw failure;");
            }
        }
        self.kept.push(name.clone());
        let failed = format!("{name} = {{ ...failure.result, {FAILED}: true }};");
        match &step.on_failure {
            OnFailure::Stop => {}
            OnFailure::GoOn => {
                self.line(&failed);
                self.line("}");
            }
            OnFailure::Then { scope, nodes, skips } => {
                let (hidden, outline) = (self.scope.split_off(*scope), self.outline.len());
                self.scope.push("failure.result".into());
                self.block(nodes, Exit::Drop);
                self.scope.splice(*scope.., hidden);
                self.outline.truncate(outline);
                match exit {
                    Exit::Collect(list, from) if *skips => {
                        self.line(&failed);
                        self.line(&format!("{list}.push({{ {} }});", self.kept[from..].join(", ")));
                        self.line("continue;");
                    }
                    _ => self.line("throw failure;"),
                }
                self.line("}");
            }
        }
        self.scope.push(name);
    }

    /// `is_code` if a program will parse the text, so that a value in it must stay a value.
    fn value(&mut self, template: &Template, is_code: bool) -> String {
        match template {
            Template::Constant(value) => literal(value),
            Template::Copy(source) => self.needed(source),
            Template::Nullable(source) => {
                let value = self.source(source);
                self.helped(Helper::Present, &value)
            }
            Template::Fields(list, key) => {
                format!(
                    "{}.map((it) => {})",
                    self.source(list),
                    self.helped(Helper::Present, &field("it", key))
                )
            }
            Template::Number(source) => format!("Number({})", self.needed(source)),
            Template::List(items) => {
                format!("[{}]", Vec::from_iter(items.iter().map(|it| self.value(it, is_code))).join(", "))
            }
            Template::Object(fields) => {
                let is_code = |key: &str| ["command", "url", "path", "sql", "query", "script"].contains(&key);
                object(fields.iter().map(|(key, it)| (key, self.value(it, is_code(key)))))
            }
            Template::Text(parts) => {
                let is_json = matches!(&parts[0], Part::Literal(start) if start.starts_with("{\"") || start.starts_with("[\""));
                let part = |part: &Part| match part {
                    Part::Literal(text) => in_template(text),
                    Part::Hole(hole) => format!("${{{}}}", self.hole(hole, is_code || is_json)),
                };
                format!("`{}`", String::from_iter(parts.iter().map(part)))
            }
        }
    }

    fn hole(&mut self, Hole { source, joined, form }: &Hole, is_code: bool) -> String {
        let value = self.source(source);
        let Some(Joined { field: key, separator }) = joined else {
            return self.formed(value, *form, is_code, matches!(source, Source::Input(_)));
        };
        let item =
            self.formed(key.as_ref().map_or("it".into(), |key| field("it", key)), *form, is_code, false);
        format!("{value}.map((it) => {item}).join({})", json!(separator))
    }

    /// An input is checked by a guard, before anything is done.
    fn formed(&mut self, value: String, form: Form, is_code: bool, is_input: bool) -> String {
        let had =
            |writer: &mut Self, helper| if is_input { value.clone() } else { writer.helped(helper, &value) };
        let (value, helper, pattern) = match form {
            Form::Json => return format!("JSON.stringify({})", had(self, Helper::Present)),
            Form::Quoted => {
                let value = had(self, Helper::Need);
                return self.helped(Helper::Quoted, &value);
            }
            Form::Word | Form::Phrase if !is_code => return had(self, Helper::Need),
            Form::Url => (format!("encodeURIComponent({})", had(self, Helper::Need)), Helper::Word, WORD),
            Form::Word => (value, Helper::Word, WORD),
            Form::Phrase => (value, Helper::Phrase, PHRASE),
        };
        match (is_code, is_input) {
            (true, false) => return self.helped(helper, &value),
            (true, true) => drop(self.guards.insert(format!("{pattern}.test({value})"))),
            (false, _) => {}
        }
        value
    }

    fn needed(&mut self, source: &Source) -> String {
        let value = self.source(source);
        if matches!(source, Source::Input(_)) { value } else { self.helped(Helper::Need, &value) }
    }

    fn helped(&mut self, helper: Helper, args: &str) -> String {
        self.helpers.insert(helper);
        format!("{}({args})", helper.name())
    }

    fn source(&mut self, source: &Source) -> String {
        let (level, path) = match source {
            Source::Input(at) => return format!("input.{}", self.inputs[*at]),
            Source::Within(level, path) => (*level, path),
        };
        path.iter().fold(self.scope[level].clone(), |value, hop| match hop {
            Hop::Field(key) => field(&value, key),
            Hop::Only => self.helped(Helper::Only, &value),
            Hop::Index(at) => format!("{value}[{at}]"),
            Hop::Length => format!("{value}.length"),
            Hop::Json => format!("JSON.parse({value})"),
            Hop::Trimmed => format!("{value}.trim()"),
            Hop::Lines => self.helped(Helper::Lines, &value),
            Hop::After(label) => self.helped(Helper::After, &format!("{value}, {}", json!(label))),
        })
    }

    fn condition(&mut self, Condition { source, test, is_negated }: &Condition) -> String {
        let (value, not) = (self.source(source), if *is_negated { "!" } else { "" });
        let sign = if *is_negated { '!' } else { '=' };
        match test {
            Test::Is(Value::Null) => format!("{value} {sign}= null"),
            Test::Is(wanted) => format!("{value} {sign}== {}", literal(wanted)),
            Test::Includes(word) => format!("{not}{value}.includes({})", json!(word)),
        }
    }
}
