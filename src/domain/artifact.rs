//! Files that outlast a task: attachments, logs, reports, patches, and results too big to show.

use chrono::{DateTime, Utc};
use serde::Serialize;
use steward_api::Audience;

use super::action::Action;
use super::event::Event;
use super::id::{ActionId, ArtifactId, EventId, TaskId};

#[derive(Clone, Debug, Serialize, sqlx::FromRow)]
pub struct Artifact {
    pub id: ArtifactId,
    pub name: String,
    pub version: i32,
    pub media_type: String,
    pub size: i64,
    /// The SHA-256 of its content.
    pub digest: Option<String>,
    /// Why there is no content.
    pub note: Option<String>,
    #[sqlx(flatten)]
    #[serde(flatten)]
    pub source: Provenance,
    pub created_at: DateTime<Utc>,
    /// Only where it was asked for.
    #[sqlx(default)]
    #[serde(skip)]
    pub content: Option<Vec<u8>>,
}

/// Where something came from, and so who may see it and whether it can be trusted.
#[derive(Clone, Debug, Default, Serialize, sqlx::FromRow)]
pub struct Provenance {
    pub author: String,
    pub event: Option<EventId>,
    pub action: Option<ActionId>,
    pub task: Option<TaskId>,
    #[sqlx(json)]
    pub audience: Audience,
    /// The first stranger whose words are behind it.
    pub stranger: Option<String>,
}

impl Provenance {
    pub fn of_event(event: &Event) -> Self {
        let (author, audience) = (event.source().into(), event.audience.clone());
        Self { author, event: Some(event.id), audience, stranger: event.taint(), ..Self::default() }
    }

    /// It is made from the action's result, and from all that its task had read.
    pub fn of_action(action: &Action) -> Self {
        Self {
            author: action.call.actor.clone(),
            event: None,
            action: Some(action.id),
            task: action.origin.task,
            audience: action.audience.narrowed(&action.origin.heard),
            stranger: action.origin.tainted_by.clone().or_else(|| action.stranger.clone()),
        }
    }
}

impl Artifact {
    /// Its true media type, if it is a picture of a kind and size that models take.
    pub fn image_type(&self) -> Option<&'static str> {
        const LARGEST: usize = 3_750_000;
        match self.content.as_deref().filter(|content| content.len() <= LARGEST)? {
            [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
            [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
            [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        std::str::from_utf8(self.content.as_deref()?).ok().filter(|text| !text.contains('\0'))
    }
}
