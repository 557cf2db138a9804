//! What may wake an agent.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use steward_api::{OneOrMany, Place, one_or_many};

use super::condition::Condition;
use super::cron::Cron;
use super::definition::Kind;
use super::event::Event;
use super::pattern::{Pattern, in_scope, stems};
use super::precheck::Precheck;
use super::task::Delivery;
use super::units::{Rate, Span};
use super::{grant, written};

pub const MENTION: &str = "mention";

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
#[schemars(extend("type" = ["object", "string"]))]
pub struct Interest {
    /// Kinds of event, or `mention` for what is said to Steward. An interest has this or `cron`.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<Pattern>")]
    pub event: Vec<Pattern>,
    /// A schedule, as five crontab fields or a word such as `@daily`.
    #[serde(deserialize_with = "written::parsed")]
    #[schemars(with = "Option<String>")]
    pub cron: Option<Cron>,
    /// The zone of `cron`, if not the agent's.
    #[serde(deserialize_with = "written::zone")]
    #[schemars(with = "Option<String>")]
    pub timezone: Option<Tz>,
    /// Patterns over the event's resource, such as `acme/*`.
    #[serde(deserialize_with = "grant::scope")]
    #[schemars(with = "OneOrMany<Pattern>")]
    pub scope: Vec<Pattern>,
    /// Over `event.type`, `.place`, `.resource`, `.author`, `.trust`, `.text` and `.data`. One that fails
    /// does not match.
    #[serde(rename = "if", deserialize_with = "written::parsed")]
    condition: Option<Condition>,
    /// With `anyone`, strangers' events are heard too. By default, `members`.
    #[serde(deserialize_with = "written::word")]
    from: Option<Senders>,
    /// Wait until the place has had no such event for this long, and five times as long at most.
    pub settle: Option<Span>,
    /// Events past it are put off.
    pub limit: Option<Rate>,
    /// Drop what has not been taken up by this age.
    pub expires: Option<Span>,
    /// By default, `normal`.
    #[serde(deserialize_with = "written::word")]
    pub priority: Option<Priority>,
    /// The place where the agent's answer goes.
    #[serde(deserialize_with = "written::place")]
    #[schemars(with = "Option<String>")]
    pub post_to: Option<Place>,
    /// What must find something before the agent is woken.
    #[schemars(with = "Option<super::precheck::Keys>")]
    pub precheck: Option<Box<Precheck>>,
    /// People only: when to send what has gathered, in words or as a crontab line.
    #[serde(deserialize_with = "written::repeating")]
    #[schemars(with = "Option<String>")]
    pub digest: Option<Cron>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Senders {
    Members,
    Anyone,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    Deserialize,
    sqlx::Type,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[repr(i16)]
pub enum Priority {
    Low = -1,
    #[default]
    Normal = 0,
    High = 1,
    Urgent = 2,
}

impl Interest {
    /// Whether the event wakes the agent of its own accord.
    pub fn wants(&self, event: &Event) -> bool {
        self.event.iter().any(|kind| kind.matches(&event.kind)) && self.admits(event)
    }

    /// How closely it fits a message that was said to Steward, if it is a `mention` that admits it.
    pub fn fit(&self, event: &Event) -> Option<(usize, bool)> {
        let covering = self.scope.iter().filter(|pattern| pattern.covers(&event.resource));
        (self.event.iter().any(|kind| kind.as_str() == MENTION) && self.admits(event))
            .then(|| (covering.map(Pattern::closeness).max().unwrap_or(0), self.condition.is_some()))
    }

    /// Any event that it wants or fits has one of these among its own [`topics`].
    pub fn topics(&self) -> impl Iterator<Item = u64> {
        self.event.iter().flat_map(|kind| {
            let kind = if kind.as_str().contains('*') { "" } else { kind.as_str() };
            let stems = self.scope.iter().map(Pattern::stem).chain(self.scope.is_empty().then_some(""));
            stems.map(move |stem| topic(kind, stem))
        })
    }

    fn admits(&self, event: &Event) -> bool {
        (!event.is_strangers() || self.from == Some(Senders::Anyone))
            && in_scope(&self.scope, &event.resource)
            && self.condition.as_ref().is_none_or(|condition| condition.holds(&event.variables()) == Ok(true))
    }

    /// How an event of this time joins a task.
    pub fn delivery(&self, key: String, addressed: bool, time: DateTime<Utc>) -> Delivery {
        Delivery {
            interest: Some(key),
            answers: Some(addressed || self.post_to.is_some()),
            post_to: self.post_to.as_ref().map(ToString::to_string),
            priority: self.priority.unwrap_or_default(),
            due_at: None,
            quiet: false,
            precheck: self.precheck.as_deref().cloned(),
            requesters: Vec::new(),
            expires_at: self.expires.map(|span| time + span.0),
        }
    }

    /// Fails if it has a key that means nothing for this kind of actor.
    pub fn suits(&self, kind: Kind) -> Result<(), &'static str> {
        let for_agents = self.cron.is_some()
            || self.post_to.is_some()
            || self.precheck.is_some()
            || self.event.iter().any(|it| it.as_str() == MENTION);
        match kind {
            Kind::Agent if self.digest.is_some() => {
                Err("`digest` is for people; for an agent, use `settle` or `cron`")
            }
            Kind::Person
                if for_agents || self.settle.is_some() || self.limit.is_some() || self.expires.is_some() =>
            {
                Err("a person's interest takes `event`, `scope`, `if`, `from`, `priority` and `digest`")
            }
            _ => Ok(()),
        }
    }

    /// Names it across edits to the rest of the definition.
    pub fn key(&self, agent: &str) -> String {
        format!("{agent} {self}")
    }

    fn checked(self) -> Result<Self, String> {
        if self.event.is_empty() == self.cron.is_none() {
            return Err("an interest needs exactly one of `event` and `cron`; start each with `- `".into());
        }
        let filters = !self.scope.is_empty() || self.condition.is_some() || self.from.is_some();
        if self.cron.is_some() && (filters || self.settle.is_some() || self.limit.is_some()) {
            return Err(
                "`scope`, `if`, `from`, `settle` and `limit` belong on an `event`, not a `cron`".into()
            );
        }
        if self.cron.is_none() && self.timezone.is_some() {
            return Err("`timezone` belongs on a `cron`".into());
        }
        if self.precheck.is_some() && self.event.iter().any(|it| it.as_str() == MENTION) {
            return Err("a `mention` is always answered, so it takes no `precheck`".into());
        }
        let is_kind = |kind: &&Pattern| kind.as_str() == MENTION || kind.as_str().contains(['.', '*']);
        if let Some(kind) = self.event.iter().find(|kind| !is_kind(kind)) {
            return Err(format!(
                "unknown event `{kind}`; write `mention`, or a type like `github.issues.opened`"
            ));
        }
        self.condition.iter().try_for_each(|condition| condition.uses_only(&["event"]))?;
        Ok(self)
    }
}

/// Where to look for the interests that may want the event, or fit it as a mention.
pub fn topics(event: &Event) -> Vec<u64> {
    let (kind, resource) = (event.kind.to_lowercase(), event.resource.to_lowercase());
    let kinds = ["", &kind].into_iter().chain(event.text.is_some().then_some(MENTION));
    kinds.flat_map(|kind| stems(&resource).map(move |stem| topic(kind, stem))).collect()
}

fn topic(kind: &str, stem: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((kind, stem))
}

impl fmt::Display for Interest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words: Vec<_> = self.event.iter().map(ToString::to_string).collect();
        words.extend(self.cron.iter().map(|cron| format!("cron {cron}")));
        words.extend(self.timezone.iter().map(ToString::to_string));
        words.extend(self.scope.iter().map(|scope| format!("in {scope}")));
        words.extend(self.condition.iter().map(|condition| format!("if {condition}")));
        words.extend(
            self.precheck.iter().map(|it| format!("after {} {}", it.read, serde_json::json!(it.args))),
        );
        words.extend(self.post_to.iter().map(|place| format!("to {place}")));
        f.write_str(&words.join(" "))
    }
}

/// A bare word is short for `event: WORD`.
impl<'de> Deserialize<'de> for Interest {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct WordOrKeys;

        impl<'de> Visitor<'de> for WordOrKeys {
            type Value = Interest;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("`mention`, `event: TYPE` or `cron: SCHEDULE`")
            }

            fn visit_str<E: Error>(self, word: &str) -> Result<Interest, E> {
                let event = vec![word.parse().map_err(E::custom)?];
                Interest { event, ..Interest::default() }.checked().map_err(E::custom)
            }

            fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<Interest, A::Error> {
                Interest::deserialize(MapAccessDeserializer::new(keys))?.checked().map_err(A::Error::custom)
            }
        }

        from.deserialize_any(WordOrKeys)
    }
}
