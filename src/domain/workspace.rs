//! Where an agent works on files, and what that place has been given.

use std::fmt;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use steward_api::{Audience, OneOrMany, one_or_many};
use steward_sandbox::Destination;

use super::action::{Action, Origin};
use super::id::{ActionId, TaskId};
use super::team::Team;
use super::written;

/// A definition's `workspace`: `task`, `agent`, or these keys.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, remote = "Self")]
#[schemars(extend("type" = ["object", "string"], "pattern" = "^(task|agent)$"))]
pub struct Choice {
    /// Whether each task has one, or all share the agent's. By default, `task`.
    #[serde(deserialize_with = "written::word")]
    per: Option<Owner>,
    /// The hosts that its commands may reach, in place of the installation's list.
    #[serde(deserialize_with = "hosts")]
    #[schemars(with = "OneOrMany<String>")]
    pub allow: Option<Vec<Destination>>,
    /// All its code is treated as a stranger's.
    pub untrusted: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Owner {
    Task,
    Agent,
}

impl Choice {
    pub fn of(team: &Team, agent: &str) -> Self {
        team.agent(agent).map(|agent| agent.definition.workspace.clone()).unwrap_or_default()
    }
}

impl<'de> Deserialize<'de> for Choice {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct WordOrKeys;

        impl<'de> Visitor<'de> for WordOrKeys {
            type Value = Choice;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(
                    "`task`, `agent`, or keys such as `{ per: agent, allow: [packages.acme.example] }`",
                )
            }

            fn visit_str<E: Error>(self, word: &str) -> Result<Choice, E> {
                written::word(word.into_deserializer()).map(|per| Choice { per, ..Choice::default() })
            }

            fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<Choice, A::Error> {
                Choice::deserialize(MapAccessDeserializer::new(keys))
            }
        }

        from.deserialize_any(WordOrKeys)
    }
}

pub fn hosts<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<Destination>>, D::Error> {
    let hosts = one_or_many::<D, String>(from)?;
    hosts.iter().map(|host| host.parse().map(Some).map_err(D::Error::custom)).collect()
}

/// The name of the workspace that an action works in. Only a task has one.
pub fn name(team: &Team, action: &Action) -> Option<String> {
    let is_shared = Choice::of(team, &action.call.actor).per == Some(Owner::Agent);
    action.origin.task.map(|task| if is_shared { action.call.actor.clone() } else { task.to_string() })
}

#[derive(Clone, sqlx::FromRow)]
pub struct Workspace {
    pub name: String,
    /// Whose disk it is on.
    pub site: String,
    /// The name of the folder there that is current.
    pub copy: Option<String>,
    #[sqlx(json)]
    pub contents: Contents,
    /// What the command under way could bring in.
    #[sqlx(json(nullable))]
    pub exposure: Option<Contents>,
    /// The action after which its snapshot was taken.
    pub snapshot: Option<ActionId>,
    /// It may have changed since its snapshot.
    pub unsaved: bool,
    /// It was deleted for being idle, and nobody has been told yet.
    pub expired: bool,
    /// The last to use it, and whether that went wrong.
    pub task: Option<TaskId>,
    pub failed: bool,
    pub used_at: DateTime<Utc>,
}

/// What is known of all that went into some files. Any of it can come out of any of them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    pub audience: Audience,
    /// The first stranger whose words did.
    pub stranger: Option<String>,
}

impl Contents {
    /// All that a task had read.
    pub fn of(origin: &Origin) -> Self {
        Self { audience: origin.heard.clone(), stranger: origin.tainted_by.clone() }
    }

    pub fn with(self, other: &Self) -> Self {
        let stranger = self.stranger.or_else(|| other.stranger.clone());
        Self { audience: self.audience.narrowed(&other.audience), stranger }
    }

    /// Whether adding the other would tell nothing new.
    pub fn covers(&self, other: &Self) -> bool {
        self.clone().with(other) == *self
    }
}
