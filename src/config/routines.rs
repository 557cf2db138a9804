//! `[routines]`, and the checking of routines that are files.

use std::collections::BTreeMap;
use std::num::NonZeroU8;

use chrono::{TimeDelta, Utc};
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use steward_api::Risk;
use steward_routine::{Answer, Ending, Script, Thresholds};

use super::{Files, Surroundings};
use crate::domain::event::CHANNELS;
use crate::domain::mistake::{Mistake, unknown};
use crate::domain::routine::{self, Head, conforms};
use crate::domain::team::Team;
use crate::domain::units::Span;
use crate::domain::written;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RoutineSettings {
    /// Whether to look for them in the background.
    pub find: bool,
    /// How long after an agent's work to look. An idle agent costs nothing.
    pub every: Span,
    /// How far back, up to an agent's latest 30,000 events, steps and rests.
    #[schemars(extend("default" = "60d"))]
    pub look_back: Span,
    /// The fewest wake-ups to derive one from.
    #[serde(deserialize_with = "two_or_more")]
    #[schemars(range(min = 2))]
    traces: u8,
    /// The fewest calls that are worth a routine.
    #[serde(deserialize_with = "two_or_more")]
    #[schemars(range(min = 2))]
    calls: u8,
    /// How many other wake-ups it must reproduce.
    held_out: NonZeroU8,
    /// How many occurrences a candidate must predict.
    pub shadow: NonZeroU8,
    /// The share of occurrences, at each of those stages, in which it must do as the agent did.
    #[serde(deserialize_with = "agreement")]
    agreement: f64,
    /// It is withdrawn when it keeps less than this share of its proven success rate.
    #[serde(deserialize_with = "share")]
    pub success: f64,
    /// Over how many runs that is measured.
    pub window: NonZeroU8,
    /// How long one that was found lasts.
    #[schemars(extend("default" = "90d"))]
    pub lifetime: Span,
    /// A model that names and describes each, on the agent's budget. With none, code does.
    #[serde(deserialize_with = "written::name")]
    pub model: Option<String>,
}

impl Default for RoutineSettings {
    fn default() -> Self {
        let count = |count: usize| NonZeroU8::MIN.saturating_add(count as u8 - 1);
        let Thresholds { traces, held_out, calls, agreement } = Thresholds::default();
        Self {
            find: true,
            every: Span(TimeDelta::minutes(10)),
            look_back: Span(TimeDelta::days(60)),
            traces: traces as u8,
            calls: calls as u8,
            held_out: count(held_out),
            shadow: count(3),
            agreement,
            success: 0.5,
            window: count(10),
            lifetime: Span(TimeDelta::days(90)),
            model: None,
        }
    }
}

impl RoutineSettings {
    pub fn thresholds(&self) -> Thresholds {
        let (traces, calls, held_out) = (self.traces.into(), self.calls.into(), self.held_out.get().into());
        Thresholds { traces, held_out, calls, agreement: self.agreement }
    }
}

fn two_or_more<'de, D: Deserializer<'de>>(from: D) -> Result<u8, D::Error> {
    Some(u8::deserialize(from)?)
        .filter(|count| *count >= 2)
        .ok_or_else(|| D::Error::custom("this needs to be 2 or more"))
}

fn share<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    let share = Some(f64::deserialize(from)?).filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| D::Error::custom("a share is a number from 0 to 1, such as 0.5"))
}

fn agreement<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    let share = Some(f64::deserialize(from)?).filter(|share| (0.5..=1.0).contains(share));
    share.ok_or_else(|| D::Error::custom("`agreement` is a share from 0.5 to 1"))
}

/// Reads each routine's file, loads its code, and runs its tests.
pub(super) fn check(
    files: &Files,
    around: &Surroundings,
    team: &Team,
    mistakes: &mut Vec<Mistake>,
    warnings: &mut Vec<Mistake>,
) -> BTreeMap<String, Head> {
    let mut heads = BTreeMap::new();
    let unread = "this is not read; a routine is JavaScript in a file whose name ends in `.js`";
    warnings.extend(files.strays.iter().map(|path| Mistake::new(path.display(), 1, unread)));
    for (key, source) in &files.sources {
        let Some(name) = key.strip_prefix(routine::FOLDER) else { continue };
        let file = files.paths[key].display().to_string();
        let Ok((head, outline, code)) = routine::parse(&file, source).map_err(|it| mistakes.push(it)) else {
            continue;
        };
        let mut fail = |line, why: String| mistakes.push(Mistake::new(&file, line, why));
        for why in head.agents.iter().filter_map(|agent| team.agent_named(agent).err()) {
            // An agent's file may be removed without its routines.
            warnings.push(Mistake::new(&file, outline.line("agents"), why));
        }
        if let Some(day) = head.expires.filter(|day| *day <= Utc::now().date_naive()) {
            let why = format!("it expired on {day}, so no agent is offered it");
            warnings.push(Mistake::new(&file, outline.line("expires"), why));
        }
        for tool in &head.tools {
            let (family, line) = (tool.split('.').next().unwrap_or_default(), outline.line("tools"));
            if routine::is_tool(tool) || routine::is_for_bearings(tool) {
                fail(line, format!("a routine cannot call `{tool}`"));
            } else if CHANNELS.contains(&family) && !around.voices.contains_key(family) {
                warnings.push(Mistake::new(
                    &file,
                    line,
                    format!("`{tool}` is no tool until [{family}] is configured"),
                ));
            } else if !around.tools.contains(tool) && !around.learnt.contains(family) {
                fail(line, unknown("tool", tool, around.tools.iter().map(String::as_str)));
            }
        }
        for (key, schema) in [("input", &head.input), ("output", &head.output)] {
            if let Some(Err(error)) = schema.as_ref().map(jsonschema::validator_for) {
                fail(outline.line(key), format!("`{key}` is not a JSON Schema: {error}"));
            }
        }
        if head.input.as_ref().is_some_and(|schema| schema["type"] != "object") {
            fail(
                outline.line("input"),
                "`input` is the JSON Schema of an object, so it has `type: object`".into(),
            );
        }
        let script = head.script(&code);
        match script.check_apart().unwrap_or_else(|error| Err((Some(1), error.to_string()))) {
            Err((line, why)) => fail(line.unwrap_or_else(|| outline.line("guards")), why),
            Ok(()) => {
                let replay = |input: &Value, answers| {
                    as_in_a_run(&head, &script, input, answers, around).unwrap_or_else(Ending::Fails)
                };
                for (at, test) in head.tests.iter().enumerate() {
                    let unlisted = test.calls.iter().find(|call| !head.tools.contains(&call.tool));
                    let listed = unlisted
                        .map_or(Ok(()), |call| Err(format!("`{}` is not among its `tools`", call.tool)));
                    if let Err(why) = listed.and_then(|()| test.run(replay)) {
                        fail(outline.item_line("tests", at), format!("this test fails: {why}"));
                    }
                }
            }
        }
        heads.insert(name.to_owned(), head);
    }
    heads
}

/// Replays a script, and fails wherever a run would for its schemas, its scope, or a call that its tool refuses.
fn as_in_a_run(
    head: &Head,
    script: &Script,
    input: &Value,
    answers: Vec<Answer>,
    around: &Surroundings,
) -> Result<Ending, String> {
    head.takes(input)?;
    let ending = script.replay_apart(input, answers).map_err(|error| error.to_string())?;
    match &ending {
        Ending::Calls { tool, args } => {
            let invalid = |why: String| format!("its call of {tool} has invalid arguments: {why}");
            around.specs.get(tool).map_or(Ok(()), |spec| conforms(&spec.schema, args)).map_err(invalid)?;
            head.may_call(tool, &[])?;
        }
        Ending::Returns(value) => head.may_return(value)?,
        Ending::Fails(_) | Ending::Declines(_) => {}
    }
    Ok(ending)
}

pub(super) fn can_precheck(head: &Head, agent: &str, around: &Surroundings) -> Result<(), String> {
    let writes = |tool: &&String| {
        around.specs.get(*tool).is_some_and(|it| ![Risk::Read, Risk::Sandbox].contains(&it.risk))
    };
    match head.tools.iter().find(writes) {
        Some(tool) => Err(format!("it calls `{tool}`, which changes things")),
        None if !head.is_for(agent) => Err(format!("{agent} is not among its `agents`")),
        None => Ok(()),
    }
}
