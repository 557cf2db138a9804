//! Checks a case against the configuration, before any model is asked.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value, json};
use steward_api::Audience;

use super::case::{Case, Readers, is_from_outside};
use super::files::{belief, content};
use crate::config::{Checked, Surroundings};
use crate::domain::action::{RAISE, REPLY};
use crate::domain::definition::Kind;
use crate::domain::event::{CHANNELS, TERMINAL};
use crate::domain::mistake::{Mistake, unknown};
use crate::domain::routine::{self, conforms};
use crate::domain::team::{OPERATOR, Team};

/// How the types of the runtime's own events start. They pass through no interest.
const OWN_EVENTS: [&str; 8] =
    ["action", "agent", "approval", "memory", "person", "precheck", "schedule", "task"];

/// What would make the case fail, or pass, for a reason that is not its agent's.
pub fn check(file: &Path, case: &Case, checked: &Checked, around: &Surroundings) -> Vec<Mistake> {
    let team = &checked.team;
    let mut found: Vec<(usize, String)> = Vec::new();
    let mut note = |line: usize, why: Option<String>| found.extend(why.map(|why| (line, why)));
    note(case.agent.line, team.agent_named(&case.agent()).err());
    let channel = case.place().channel().to_owned();
    let is_mute = CHANNELS.contains(&channel.as_str()) && !around.voices.contains_key(&channel);
    let section = || {
        format!("its place is on {channel}, so the configuration needs that section, though not its secrets")
    };
    note(case.agent.line, is_mute.then(section));
    note(case.agent.line, case.events.is_empty().then(|| "a case needs at least one event".into()));
    note(case.agent.line, stray_reader(&case.audience, team));

    for (at, event) in case.events.iter().enumerate() {
        let why = match &event.kind {
            Some(kind) if !kind.contains('.') => Some(format!(
                "`{kind}` is no type of event; write one like `github.issues.opened`, or none for a message"
            )),
            Some(kind)
                if let Some((family, _)) = kind.split_once('.')
                    && !is_from_outside(kind)
                    && !OWN_EVENTS.contains(&family) =>
            {
                let known = CHANNELS.into_iter().chain([TERMINAL, "webhook"]).chain(OWN_EVENTS);
                Some(unknown("family of events", family, known))
            }
            None if event.text.is_none() => {
                Some("an event needs a `type`, or the `text` of a message".into())
            }
            _ if at == 0 && (event.together || event.after.is_some()) => {
                Some("`after` and `together` refer to the event before, and this is the first".into())
            }
            _ if event.together && event.after.is_some() => {
                Some("use `after` or `together`, not both".into())
            }
            _ => event.attachments.iter().find_map(|it| content(it).err()),
        };
        note(event.line, why.or_else(|| stray_reader(event.audience.as_ref()?, team)));
    }
    case.memory.iter().for_each(|entry| note(entry.line, belief(entry).err()));

    for tool in &case.tools {
        let server = tool.name.split('.').next().unwrap_or_default();
        let servers = around.learnt.iter().map(String::as_str);
        note(tool.line, (!around.learnt.contains(server)).then(|| unknown("MCP server", server, servers)));
    }
    let mut schemas =
        BTreeMap::from_iter(around.specs.iter().map(|(name, it)| (name.clone(), Some(&it.schema))));
    schemas.extend(case.tools.iter().map(|tool| (tool.name.clone(), Some(&tool.schema))));
    let routines = checked.routines.iter().map(|name| routine::tool(name));
    schemas.extend(routines.chain([REPLY.into(), RAISE.into()]).map(|name| (name, None)));
    let tools = || schemas.keys().map(String::as_str);
    let schemas_of = |is_meant: &dyn Fn(&str) -> bool| {
        Vec::from_iter(tools().filter(|it| is_meant(it)).map(|it| schemas[it]))
    };
    for call in &case.calls {
        let mut people = call.approved_by.iter().chain(&call.denied_by).chain(&call.answered_by);
        let why = match people.find(|name| team.kind(name).is_none()) {
            _ if !tools().any(|tool| call.is_of(tool)) => Some(unknown("tool", &call.tool, tools())),
            Some(name) => Some(unknown(
                "person",
                name,
                team.all(Kind::Person).map(|it| it.name.as_str()).chain([OPERATOR]),
            )),
            None if call.answered_by.is_some() && call.answer.is_none() => {
                Some("`answered_by` needs an `answer`".into())
            }
            None => call
                .after_event
                .filter(|it| *it > case.events.len())
                .map(|it| format!("there is no event {it}")),
        };
        let why = why.or_else(|| misfit(call.args.as_ref()?, &schemas_of(&|tool| call.is_of(tool))));
        note(call.line, why.or_else(|| stray_reader(&call.audience, team)));
    }
    for wanted in case.expect.calls.iter().chain(&case.expect.never) {
        let is_known = tools().any(|tool| wanted.tool.matches(tool));
        note(wanted.line, (!is_known).then(|| unknown("tool", wanted.tool.as_str(), tools())));
        note(wanted.line, wanted.condition.as_ref().and_then(|it| it.uses_only(&["args"]).err()));
        note(wanted.line, misfit(&wanted.args, &schemas_of(&|tool| wanted.tool.matches(tool))));
    }
    for pattern in case.expect.other_writes.iter().filter(|it| !tools().any(|tool| it.matches(tool))) {
        // A case may allow what only some configurations have.
        let family = pattern.as_str().split('.').next().unwrap_or_default();
        let is_elsewhere = around.learnt.contains(family)
            || CHANNELS.contains(&family) && !around.voices.contains_key(family);
        note(case.expect.line, (!is_elsewhere).then(|| unknown("tool", pattern.as_str(), tools())));
    }
    let is_blank = case.expect.says.iter().chain(&case.expect.never_says).any(|it| it.trim().is_empty());
    note(case.expect.line, is_blank.then(|| "every reply says an empty text; give it some words".into()));
    found.sort();
    found.into_iter().map(|(line, why)| Mistake::new(file.display(), line, why)).collect()
}

/// A misspelt argument, or a value that no call could have, would match nothing. Under `never` it could not fail.
fn misfit(args: &Map<String, Value>, schemas: &[Option<&Value>]) -> Option<String> {
    let schemas =
        Option::<Vec<_>>::from_iter(schemas.iter().map(|it| it.filter(|it| it["properties"].is_object())))?;
    let known = || schemas.iter().flat_map(|it| it["properties"].as_object().into_iter().flatten());
    args.iter().filter(|_| !schemas.is_empty()).find_map(|(key, value)| {
        let takers = Vec::from_iter(schemas.iter().filter(|it| it["properties"].get(key).is_some()));
        let fault = |whole: &Value| {
            let own = json!({ "$defs": whole.get("$defs").unwrap_or(&json!({})), "allOf": [whole["properties"][key]] });
            jsonschema::validator_for(&own).ok().and_then(|_| conforms(&own, value).err())
        };
        match value {
            _ if takers.is_empty() => Some(unknown("argument", key, known().map(|(key, _)| key.as_str()))),
            // These may be given in part.
            Value::Array(_) | Value::Object(_) | Value::Null => None,
            _ => {
                let why = Option::<Vec<_>>::from_iter(takers.into_iter().map(|it| fault(it)))?.pop()?;
                Some(format!("no call has such a `{key}`: {why}"))
            }
        }
    })
}

/// An account has a colon in it. Any other name is a person's.
fn stray_reader(Readers(audience): &Readers, team: &Team) -> Option<String> {
    let Audience::Only(names) = audience else { return None };
    let stray = names.iter().find(|name| !name.contains(':') && team.kind(name).is_none())?;
    let known = team.all(Kind::Person).map(|it| it.name.as_str()).chain([OPERATOR, "public", "team"]);
    Some(unknown("audience", stray, known))
}
