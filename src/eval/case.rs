//! A case, as its file has it: what reaches an agent, what the world answers, and what must come of it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};
use serde_saphyr::Spanned;
use steward_api::{Audience, Place, Risk, one_or_many};

use super::call::{Call, Outcome};
use crate::domain::condition::Condition;
use crate::domain::event::{CHANNELS, TERMINAL};
use crate::domain::pattern::Pattern;
use crate::domain::task::TaskState;
use crate::domain::units::Span;
use crate::domain::written;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "lines of `key: value`, with `agent` and `events`")]
pub struct Case {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub agent: Lined<String>,
    #[serde(default, deserialize_with = "written::place", skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
    /// Who can see the place.
    #[serde(default, skip_serializing_if = "Readers::is_public")]
    pub audience: Readers,
    /// What the clock shows at the first event.
    #[serde(default, deserialize_with = "moment", skip_serializing_if = "Option::is_none")]
    pub time: Option<DateTime<Utc>>,
    /// How long the clock may run on after the last event or decision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub linger: Option<Span>,
    #[serde(default)]
    pub expect: Lined<Expectations>,
    pub events: Vec<Lined<Arrival>>,
    /// Entries as `memory import` takes them, or just their texts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub memory: Vec<Lined<Value>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Lined<Call>>,
    /// The tools of MCP servers, which a replay cannot ask for their lists.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<Lined<Listed>>,
    /// With this, `calls` is all that happened, and a replay is compared with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recorded: Option<Totals>,
}

impl Case {
    pub fn agent(&self) -> String {
        self.agent.trim().to_lowercase()
    }

    pub fn place(&self) -> Place {
        self.place.clone().unwrap_or_else(|| Place::new(TERMINAL, self.agent()))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Arrival {
    /// By default, a message in the place's channel.
    #[serde(rename = "type", deserialize_with = "written::name", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// How long after the event before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Span>,
    /// It comes before the agent has seen the event before it.
    #[serde(skip_serializing_if = "is_false")]
    pub together: bool,
    #[serde(deserialize_with = "written::name", skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The stranger whose words are in it: its author, or whoever is behind it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stranger: Option<String>,
    /// It is said to the agent, and expects an answer. By default, one with no `type` is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub addressed: Option<bool>,
    /// Whether it must reach the agent, or must not.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub wakes: bool,
    /// On whose behalf it asks, and where answers go, for one of the runtime's own.
    #[serde(deserialize_with = "written::names", skip_serializing_if = "Vec::is_empty")]
    pub requesters: Vec<String>,
    #[serde(deserialize_with = "written::place", skip_serializing_if = "Option::is_none")]
    pub post_to: Option<Place>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<Readers>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub summary: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

impl Default for Arrival {
    fn default() -> Self {
        let (kind, after, together, from, stranger, addressed, requesters) = Default::default();
        let (post_to, resource, audience, summary, text, attachments, data) = Default::default();
        Self {
            kind,
            after,
            together,
            from,
            stranger,
            addressed,
            wakes: true,
            requesters,
            post_to,
            resource,
            audience,
            summary,
            text,
            attachments,
            data,
        }
    }
}

/// Whether events of this type come from a channel, and so reach an agent only through its interests.
pub fn is_from_outside(kind: &str) -> bool {
    let family = kind.split('.').next().unwrap_or_default();
    CHANNELS.contains(&family) || [TERMINAL, "webhook"].contains(&family)
}

/// With neither `text` nor `base64`, it was not kept.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Attachment {
    pub name: String,
    #[serde(rename = "type")]
    pub media_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listed {
    pub name: String,
    pub risk: Risk,
    /// Whether others come to read its arguments.
    #[serde(default)]
    pub discloses: bool,
    #[serde(default)]
    pub description: String,
    pub schema: Value,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expectations {
    /// Each is met by a call of its own.
    pub calls: Vec<Lined<Wanted>>,
    pub in_order: bool,
    /// The tools that may write besides.
    #[serde(deserialize_with = "one_or_many")]
    pub other_writes: Vec<Pattern>,
    /// Not even tried.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub never: Vec<Lined<Wanted>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replies: Option<bool>,
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub says: Vec<String>,
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub never_says: Vec<String>,
    /// By default, it converges.
    #[serde(deserialize_with = "written::word", skip_serializing_if = "Option::is_none")]
    pub ends: Option<TaskState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub most_steps: Option<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a call, such as `tool: github.merge`")]
pub struct Wanted {
    pub tool: Pattern,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub args: Map<String, Value>,
    #[serde(rename = "if", default, skip_serializing_if = "Option::is_none")]
    pub condition: Option<Condition>,
    /// Whether it needs an approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked: Option<bool>,
    #[serde(default, deserialize_with = "written::word", skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

/// How a run ended, and what it took.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Totals {
    pub ended: TaskState,
    #[serde(default)]
    pub models: Vec<String>,
    pub steps: i64,
    #[serde(default)]
    pub usd: f64,
}

/// `public`, `team`, or the names of people.
#[derive(Clone, Default, PartialEq)]
pub struct Readers(pub Audience);

impl Readers {
    pub fn is_public(&self) -> bool {
        self.0 == Audience::Public
    }
}

impl Serialize for Readers {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Audience::Only(names) => names.serialize(to),
            wider => wider.serialize(to),
        }
    }
}

impl<'de> Deserialize<'de> for Readers {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        written::audience(from).map(|audience| Self(audience.unwrap_or_default()))
    }
}

/// A value, with the line that it starts on once it has been read.
#[derive(Clone, Default, Serialize)]
#[serde(transparent)]
pub struct Lined<T> {
    #[serde(skip)]
    pub line: usize,
    value: T,
}

impl<T> From<T> for Lined<T> {
    fn from(value: T) -> Self {
        Self { line: 0, value }
    }
}

impl<T> std::ops::Deref for Lined<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Lined<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Spanned::deserialize(from).map(|it| Self { line: it.referenced.line() as usize, value: it.value })
    }
}

pub fn is_false(flag: &bool) -> bool {
    !flag
}

fn moment<'de, D: Deserializer<'de>>(from: D) -> Result<Option<DateTime<Utc>>, D::Error> {
    let time = crate::domain::when::moment(&String::deserialize(from)?, Utc::now(), chrono_tz::UTC);
    time.map(Some).map_err(serde::de::Error::custom)
}
