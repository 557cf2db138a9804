//! A task's history. Entries are only ever appended, so a prompt only grows until a new stretch starts.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use steward_api::Audience;

use super::context::tokens;
use super::id::{ActionId, ArtifactId, EventId, MemoryId};
use super::task::TaskState;

/// Stored as JSON, so a new field needs a default.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Entry {
    Stretch(Stretch),
    Event {
        event: EventId,
        text: String,
        /// The attachments that are shown as pictures.
        #[serde(default)]
        images: Vec<ArtifactId>,
    },
    /// The situation, and what was recalled. It is shown in front of the entry `before`.
    Briefing {
        before: usize,
        text: String,
        memories: Vec<MemoryId>,
    },
    Step(Box<Step>),
    /// One for each call of the step before.
    Results {
        results: Vec<CallResult>,
    },
    /// The runtime's own words to the model.
    Note {
        text: String,
    },
    /// A turn that a routing rule did not leave to its model. Nothing in it was done, and no model is shown it.
    Overruled {
        turn: Box<Turn>,
        why: String,
    },
    /// The provider found the prompt too long.
    Overflow,
    /// The end of a wake-up. The model is not shown it.
    Rest {
        state: TaskState,
        reason: String,
    },
}

/// What every prompt starts with from here on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub system: String,
    pub tools: Vec<Offer>,
    pub models: Vec<String>,
    /// Who reads its place.
    pub audiences: Vec<Audience>,
    #[serde(flatten)]
    pub past: Past,
}

/// How much of what came before a stretch is shown in it, and what stands for the rest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Past {
    /// The first entry that the model is still shown.
    pub from: usize,
    /// What code carries over, and then the summary.
    pub opening: String,
    pub summary: String,
    pub cleared: Option<Cleared>,
    /// Pictures before this entry are left out, since a provider may have rejected one.
    pub blind_before: usize,
}

/// Up to here, only messages are shown. The rest may repeat a memory that has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cleared {
    pub before: usize,
    pub at: DateTime<Utc>,
    /// The messages that are left out too.
    pub events: Vec<EventId>,
}

/// A tool as the model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub name: String,
    pub description: String,
    pub schema: Schema,
}

/// A tool's JSON Schema. Every step copies and measures each, so it is shared, and measured once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Value", into = "Value")]
pub struct Schema {
    pub json: Arc<Value>,
    pub tokens: usize,
}

impl From<Value> for Schema {
    fn from(json: Value) -> Self {
        Self { tokens: tokens(&json.to_string()), json: Arc::new(json) }
    }
}

impl From<Schema> for Value {
    fn from(schema: Schema) -> Self {
        Arc::unwrap_or_clone(schema.json)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// The version of the agent's definition.
    pub definition: i64,
    pub turn: Turn,
    /// What became of each of the turn's calls.
    pub outcomes: Vec<Submitted>,
    /// The entries that its prompt held.
    pub memories: Vec<MemoryId>,
    /// Why this model took it.
    pub chosen_because: String,
    pub took_ms: i64,
}

/// One answer from a model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    /// Its name in the configuration.
    pub model: String,
    /// The provider and its own name for the model, which alone can read the turn's reasoning.
    pub maker: String,
    pub ending: Ending,
    pub text: String,
    /// Empty unless the turn is complete.
    pub calls: Vec<ToolCall>,
    /// What is sent back in later prompts, signed reasoning included.
    pub blocks: Value,
    /// The provider's response, whole.
    pub raw: Value,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Complete,
    CutOff,
    Refused,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: i32,
    /// Those of them that were read from the provider's cache.
    pub cached_tokens: i32,
    pub output_tokens: i32,
    pub usd: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// A string, if the model sent something that is not JSON.
    pub args: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Submitted {
    Action(ActionId),
    /// It was not a valid call.
    Error(String),
}

impl Submitted {
    pub fn action(&self) -> Option<ActionId> {
        match self {
            Self::Action(action) => Some(*action),
            Self::Error(_) => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallResult {
    pub id: String,
    pub name: String,
    pub content: String,
}

/// The entries of one task, from the sequence number `start` on.
#[derive(Clone, Debug)]
pub struct History {
    pub start: usize,
    pub entries: Vec<Entry>,
}

impl History {
    /// Each with its sequence number.
    pub fn numbered(&self) -> impl DoubleEndedIterator<Item = (usize, &Entry)> + Clone {
        self.entries.iter().enumerate().map(|(at, entry)| (self.start + at, entry))
    }

    /// The number that the next entry gets.
    pub fn end(&self) -> usize {
        self.start + self.entries.len()
    }

    /// The present stretch, and where it starts.
    pub fn stretch(&self) -> Option<(usize, &Stretch)> {
        self.numbered().rev().find_map(|(at, entry)| match entry {
            Entry::Stretch(stretch) => Some((at, stretch)),
            _ => None,
        })
    }

    pub fn past(&self) -> Past {
        self.stretch().map(|(_, stretch)| stretch.past.clone()).unwrap_or_default()
    }

    /// The last step, if its calls have no results yet.
    pub fn open_step(&self) -> Option<&Step> {
        match self.entries.iter().rfind(|entry| matches!(entry, Entry::Step(_) | Entry::Results { .. })) {
            Some(Entry::Step(step)) if !step.outcomes.is_empty() => Some(step),
            _ => None,
        }
    }

    /// The entries since the last wake-up ended, the latest first.
    pub fn wakeup(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().rev().take_while(|entry| !matches!(entry, Entry::Rest { .. }))
    }

    /// This wake-up's steps, the latest first.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.wakeup().filter_map(Entry::step)
    }

    /// The events that no briefing has yet been made for, with their numbers.
    pub fn unbriefed(&self) -> Vec<(usize, EventId)> {
        let is_later = |entry: &Entry| !matches!(entry, Entry::Briefing { .. } | Entry::Step(_));
        let later = self.numbered().rev().take_while(|(_, entry)| is_later(entry));
        let mut events: Vec<_> = later.filter_map(|(at, entry)| Some((at, entry.event()?))).collect();
        events.reverse();
        events
    }

    /// Whether the provider has found the present prompt too long.
    pub fn has_overflowed(&self) -> bool {
        let ends = |entry: &&Entry| matches!(entry, Entry::Overflow | Entry::Stretch(_) | Entry::Rest { .. });
        matches!(self.entries.iter().rfind(ends), Some(Entry::Overflow))
    }
}

impl Entry {
    pub fn step(&self) -> Option<&Step> {
        match self {
            Self::Step(step) => Some(step),
            _ => None,
        }
    }

    pub fn event(&self) -> Option<EventId> {
        match self {
            Self::Event { event, .. } => Some(*event),
            _ => None,
        }
    }
}
