//! An entry as one line of JSON: what is exported, imported and printed.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::Audience;

use super::{Basis, Kind, Memory, SHARED, State, TEAM, subject};
use crate::domain::artifact::Provenance;
use crate::domain::text::{brief, storable, visible};
use crate::domain::{when, written};

const LONGEST_TEXT: usize = 32 * 1024;
const LONGEST_NAME: usize = 500;
const KEYS: [&str; 21] = [
    "id",
    "text",
    "kind",
    "scope",
    "about",
    "audience",
    "basis",
    "confidence",
    "pinned",
    "at",
    "expires_at",
    "reconfirm_at",
    "author",
    "teller",
    "stranger",
    "state",
    "version",
    "successor",
    "rival",
    "parents",
    "pattern",
];
/// What is printed, and belongs to the database that it came from.
const LOCAL: [&str; 4] = ["memory", "source", "score", "conflicts"];

impl Memory {
    /// The id that it was imported with, or else its own.
    pub fn name(&self) -> String {
        self.label.clone().unwrap_or_else(|| self.id.to_string())
    }

    pub fn to_json(&self) -> Value {
        let source = &self.source;
        let audience = match &source.audience {
            Audience::Only(names) => json!(names),
            wider => json!(wider),
        };
        json!({
            "id": self.name(), "memory": self.id, "text": self.text, "kind": self.kind, "scope": self.scope,
            "about": self.about, "audience": audience, "basis": self.basis,
            "confidence": (f64::from(self.confidence) * 1000.0).round() / 1000.0, "pinned": self.pinned,
            "at": self.at, "expires_at": self.expires_at, "reconfirm_at": self.reconfirm_at,
            "author": source.author, "teller": self.teller, "stranger": source.stranger,
            "source": { "event": source.event, "action": source.action, "task": source.task },
            "state": self.state, "version": self.version, "successor": self.successor, "rival": self.rival,
            "parents": self.parents, "pattern": self.pattern,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Line {
    id: Value,
    text: String,
    #[serde(deserialize_with = "written::word")]
    kind: Option<Kind>,
    #[serde(deserialize_with = "written::name")]
    scope: Option<String>,
    about: Option<String>,
    #[serde(deserialize_with = "written::audience")]
    audience: Option<Audience>,
    #[serde(deserialize_with = "written::word")]
    basis: Option<Basis>,
    confidence: Option<f32>,
    pinned: bool,
    at: Option<String>,
    expires_at: Option<String>,
    reconfirm_at: Option<String>,
    author: Option<String>,
    teller: Option<String>,
    stranger: Option<String>,
    #[serde(deserialize_with = "written::word")]
    state: Option<State>,
    version: Option<u16>,
    pattern: Option<String>,
    /// How other lines of its file refer to it, and it to them.
    pub memory: Option<String>,
    pub successor: Option<String>,
    pub rival: Option<String>,
    pub parents: Vec<String>,
    /// Keys that mean nothing here.
    #[serde(skip)]
    pub unread: Vec<String>,
}

impl Line {
    /// A key that is nearly a known one is refused, since `audiance` must not go unheeded.
    pub fn parse(text: &str) -> Result<Self, String> {
        let fields: BTreeMap<String, Value> = serde_json::from_str(text).map_err(|error| {
            format!("it is not one JSON object, such as {{\"id\": \"1\", \"text\": \"…\"}} ({error})")
        })?;
        let fields = fields.into_iter().map(|(key, value)| (key.trim().to_lowercase(), value));
        let is_known = |key: &str| KEYS.contains(&key) || LOCAL.contains(&key);
        let (known, unread): (serde_json::Map<_, _>, serde_json::Map<_, _>) =
            fields.filter(|(_, value)| !value.is_null()).partition(|(key, _)| is_known(key));
        for key in unread.keys() {
            if let Some(meant) = KEYS.iter().find(|known| strsim::jaro_winkler(key, known) > 0.92) {
                return Err(format!("unknown key `{}`; did you mean `{meant}`?", brief(key)));
            }
        }
        let line = Self::deserialize(Value::Object(known.clone())).map_err(|error| {
            let is_wrong =
                |(key, value): &(&String, &Value)| Self::deserialize(json!({ *key: value })).is_err();
            format!("`{}`: {error}", known.iter().find(is_wrong).map_or("", |(key, _)| key))
        })?;
        Ok(Self { unread: unread.into_iter().map(|(key, _)| key).collect(), ..line })
    }

    /// What it leaves open is as if the operator had told the team, now.
    pub fn to_memory(&self, source: &Provenance, now: DateTime<Utc>) -> Result<Memory, String> {
        let text = storable(visible(&self.text));
        let label = match &self.id {
            Value::Null => None,
            Value::String(id) => Some(id.trim().to_owned()).filter(|id| !id.is_empty()),
            Value::Number(id) => Some(id.to_string()),
            _ => return Err("`id` is a string or a number".into()),
        };
        let names =
            [&label, &self.scope, &self.about, &self.author, &self.teller, &self.stranger, &self.pattern];
        if text.trim().is_empty() || text.len() > LONGEST_TEXT {
            return Err(format!("it needs a `text`, of up to {} KiB", LONGEST_TEXT / 1024));
        } else if names.into_iter().flatten().any(|name| name.len() > LONGEST_NAME || name.contains('\0')) {
            return Err(format!("an id, a name or a subject may be up to {LONGEST_NAME} bytes of text"));
        } else if self.confidence.is_some_and(|confidence| !(0.0..=1.0).contains(&confidence)) {
            return Err("`confidence` is a number from 0 to 1".into());
        }
        let time = |key: &str, text: &Option<String>| {
            let time = text.as_deref().map(|text| when::moment(text, now, chrono_tz::UTC));
            time.transpose().map_err(|why| format!("`{key}`: {why}"))
        };
        let source = Provenance {
            author: self.author.clone().unwrap_or_else(|| source.author.clone()),
            audience: self.audience.clone().unwrap_or(Audience::Team),
            stranger: self.stranger.clone(),
            ..source.clone()
        };
        let scope = self.scope.clone().filter(|it| it != TEAM).unwrap_or_else(|| format!("{SHARED}{TEAM}"));
        let (kind, basis) = (self.kind.unwrap_or_default(), self.basis.unwrap_or(Basis::Told));
        let memory = Memory::new(kind, &scope, &text, basis, source, time("at", &self.at)?.unwrap_or(now));
        Ok(Memory {
            label,
            about: if self.pattern.is_some() {
                self.about.clone()
            } else {
                self.about.as_deref().and_then(subject)
            },
            confidence: self.confidence.unwrap_or(memory.confidence),
            pinned: self.pinned,
            state: self.state.unwrap_or(State::Active),
            version: self.version.map_or(1, i32::from),
            pattern: self.pattern.clone(),
            teller: self.teller.clone(),
            expires_at: time("expires_at", &self.expires_at)?,
            reconfirm_at: time("reconfirm_at", &self.reconfirm_at)?,
            ..memory
        })
    }
}
