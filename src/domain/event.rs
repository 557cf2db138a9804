//! Events as they are stored.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use steward_api::{Audience, Author, Place};

use super::action::{Action, Origin};
use super::id::{ActionId, EventId};

/// The channels in which people have accounts. Definitions may name one that is not configured yet.
pub const CHANNELS: [&str; 4] = ["discord", "email", "github", "matrix"];
/// The channel of `steward chat` and the other commands. Whoever is there is the operator.
pub const TERMINAL: &str = "terminal";
/// The channel of commands over HTTP, in which each person has a place of their own.
pub const API: &str = "api";
/// The kinds that interests can match and that no channel brings.
pub const OWN_KINDS: [(&str, &str); 2] = [
    ("terminal.message", "The operator wrote in `steward chat`."),
    (
        "person.answered",
        "A person answered another agent's question. It comes in the place of the task that asked.",
    ),
];

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Event {
    /// Set when it is stored.
    pub id: EventId,
    pub kind: String,
    pub time: DateTime<Utc>,
    #[sqlx(try_from = "String")]
    pub place: Place,
    #[sqlx(json)]
    pub audience: Audience,
    pub resource: String,
    #[sqlx(json(nullable))]
    pub author: Option<Author>,
    /// A person or agent by name, or an unlinked account as `channel:name`.
    pub actor: Option<String>,
    /// False if the words in it are a stranger's.
    pub trusted: bool,
    /// The stranger behind it, if that is not its author.
    pub stranger: Option<String>,
    pub summary: String,
    /// What its author wrote.
    pub text: Option<String>,
    pub data: Value,
    pub reference: Option<Value>,
    /// The action that led to it.
    pub cause: Option<ActionId>,
    /// How many actions lie between it and an event from outside.
    pub depth: i32,
}

impl Event {
    /// One that the runtime raises itself.
    pub fn internal(
        kind: &str,
        time: DateTime<Utc>,
        place: Place,
        audience: Audience,
        summary: String,
    ) -> Self {
        Self {
            id: EventId(0),
            kind: kind.into(),
            time,
            resource: place.rest().into(),
            place,
            audience,
            author: None,
            actor: None,
            trusted: true,
            stranger: None,
            summary,
            text: None,
            data: json!({}),
            reference: None,
            cause: None,
            depth: 0,
        }
    }

    /// Makes it follow from an action, and carry on the taint and the audience of that action's task.
    pub fn caused_by(self, action: &Action) -> Self {
        let Origin { depth, tainted_by, heard, .. } = &action.origin;
        let (cause, audience) = (Some(action.id), self.audience.narrowed(heard));
        Self {
            cause,
            depth: depth + 1,
            audience,
            trusted: self.trusted && tainted_by.is_none(),
            stranger: tainted_by.clone(),
            ..self
        }
    }

    /// Whether a stranger wrote it. What has no author, such as a webhook's, was let in by the operator.
    pub fn is_strangers(&self) -> bool {
        !self.trusted && self.author.is_some()
    }

    /// The stranger whose words are in it or behind it.
    pub fn taint(&self) -> Option<String> {
        (!self.trusted).then(|| self.stranger.clone().unwrap_or_else(|| self.source().into()))
    }

    /// What an interest's condition sees.
    pub fn variables(&self) -> Value {
        json!({ "event": {
            "type": self.kind,
            "place": self.place,
            "resource": self.resource,
            "author": self.actor,
            "trust": if self.trusted { "member" } else { "stranger" },
            "text": self.text.as_deref().unwrap_or_default(),
            "data": self.data,
        } })
    }

    /// Who or what it is from, in a word.
    pub fn source(&self) -> &str {
        self.actor.as_deref().unwrap_or(&self.kind)
    }
}
