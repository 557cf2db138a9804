//! Finds cases, reads them, and checks them against the configuration, all before any model is asked.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::case::{Attachment, Case, Lined};
use crate::config::Surroundings;
use crate::domain::action::{RAISE, REPLY};
use crate::domain::definition::{self, Kind};
use crate::domain::event::CHANNELS;
use crate::domain::memory::line::Line;
use crate::domain::mistake::{Mistake, unknown};
use crate::domain::team::{OPERATOR, Team};

pub const LARGEST: u64 = 16 << 20;
const DEEPEST_FOLDER: usize = 8;

/// The file, or the YAML files beneath the folder in order of their names.
pub fn find(path: &Path) -> Result<Vec<PathBuf>> {
    ensure!(
        path.exists(),
        "there is no {}; `steward eval record T-3` makes a case of a task",
        path.display()
    );
    let found = if path.is_dir() { beneath(path, DEEPEST_FOLDER)? } else { vec![path.into()] };
    ensure!(!found.is_empty(), "{} holds no .yaml file, so nothing would be checked", path.display());
    Ok(found)
}

fn beneath(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    ensure!(depth > 0, "{} is more than {DEEPEST_FOLDER} folders deep", folder.display());
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        match name {
            _ if name.starts_with(['.', '#', '~']) => {}
            _ if path.is_dir() => found.extend(beneath(&path, depth - 1)?),
            _ if name.ends_with(".yaml") || name.ends_with(".yml") => found.push(path),
            _ => {}
        }
    }
    found.sort();
    Ok(found)
}

pub fn read(path: &Path) -> Result<Case, Mistake> {
    let (file, mut text) = (path.display().to_string(), String::new());
    let why = match std::fs::File::open(path).and_then(|it| it.take(LARGEST + 1).read_to_string(&mut text)) {
        Ok(size) if size as u64 > LARGEST => format!("a case may be up to {} MiB", LARGEST >> 20),
        Ok(_) if !text.contains('\0') => return parse(&file, &text),
        Err(error) if error.kind() != std::io::ErrorKind::InvalidData => format!("cannot read it: {error}"),
        _ => "this is not UTF-8 text; save it as UTF-8".into(),
    };
    Err(Mistake::new(file, 1, why))
}

/// Spaces at the ends of lines are kept, since a recorded diff has them.
pub fn parse(file: &str, text: &str) -> Result<Case, Mistake> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let case: Option<Case> = serde_saphyr::from_str(&text)
        .map_err(|error| definition::mistake(file, &Vec::from_iter(text.lines()), &error))?;
    case.ok_or_else(|| Mistake::new(file, 1, "this file is empty; a case needs `agent` and `events`"))
}

/// What would make the case fail, or pass, for a reason that is not its agent's.
pub fn check(file: &Path, case: &Case, team: &Team, around: &Surroundings) -> Vec<Mistake> {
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

    for (at, event) in case.events.iter().enumerate() {
        let why = match &event.kind {
            Some(kind) if !kind.contains('.') => Some(format!(
                "`{kind}` is no type of event; write one like `github.issues.opened`, or none for a message"
            )),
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
        note(event.line, why);
    }
    case.memory.iter().for_each(|entry| note(entry.line, belief(entry).err()));

    let listed = || case.tools.iter().map(|tool| tool.name.as_str());
    for tool in &case.tools {
        let server = tool.name.split('.').next().unwrap_or_default();
        let servers = around.learnt.iter().map(String::as_str);
        note(tool.line, (!around.learnt.contains(server)).then(|| unknown("MCP server", server, servers)));
    }
    let tools = || around.tools.iter().map(String::as_str).chain(listed()).chain([REPLY, RAISE]);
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
        note(call.line, why);
    }
    for wanted in case.expect.calls.iter().chain(&case.expect.never) {
        let is_known = tools().any(|tool| wanted.tool.matches(tool));
        note(wanted.line, (!is_known).then(|| unknown("tool", wanted.tool.as_str(), tools())));
        note(wanted.line, wanted.condition.as_ref().and_then(|it| it.uses_only(&["args"]).err()));
        // A misspelt argument would match nothing, and so under `never` could not fail.
        let schema = around.specs.get(wanted.tool.as_str()).map(|spec| &spec.schema);
        if let Some(known) = schema.and_then(|schema| schema["properties"].as_object()) {
            let wrong = wanted.args.keys().find(|key| !known.contains_key(*key));
            note(wanted.line, wrong.map(|key| unknown("argument", key, known.keys().map(String::as_str))));
        }
    }
    found.sort();
    found.into_iter().map(|(line, why)| Mistake::new(file.display(), line, why)).collect()
}

/// An entry that states no audience can be recalled anywhere.
pub fn belief(entry: &Lined<Value>) -> Result<Line, String> {
    let mut fields = match &**entry {
        Value::Object(fields) => fields.clone(),
        Value::String(text) => [("text".to_owned(), json!(text))].into_iter().collect(),
        _ => return Err("an entry of memory is a text, or has `text: …`".into()),
    };
    fields.entry("audience").or_insert(json!("public"));
    let line = Line::parse(&Value::Object(fields).to_string())?;
    match line.unread.first() {
        Some(key) => Err(format!("an entry of memory has no key `{key}`")),
        None => line.to_memory(&Default::default(), chrono::Utc::now()).map(|_| line),
    }
}

pub fn content(file: &Attachment) -> Result<Option<Vec<u8>>, String> {
    let Some(encoded) = &file.base64 else { return Ok(file.text.clone().map(String::into_bytes)) };
    let decoded = BASE64_STANDARD.decode(encoded.split_whitespace().collect::<String>());
    decoded.map(Some).map_err(|error| format!("the `base64` of {} cannot be read: {error}", file.name))
}
