//! A task's history. Entries are only ever appended, so a prompt only grows until a new stretch starts.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::id::{ActionId, ArtifactId, EventId};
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
    Step(Box<Step>),
    /// One for each call of the step before.
    Results {
        results: Vec<CallResult>,
    },
    /// The runtime's own words to the model.
    Note {
        text: String,
    },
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
    /// The first entry that the model is still shown.
    pub from: usize,
}

/// A tool as the model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// The version of the agent's definition.
    pub definition: i64,
    pub turn: Turn,
    /// What became of each of the turn's calls.
    pub outcomes: Vec<Submitted>,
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

/// The entries of one task, each at the index of its sequence number.
#[derive(Clone, Debug)]
pub struct History(pub Vec<Entry>);

impl History {
    /// The present stretch, and where it starts.
    pub fn stretch(&self) -> Option<(usize, &Stretch)> {
        self.0.iter().enumerate().rev().find_map(|(at, entry)| match entry {
            Entry::Stretch(stretch) => Some((at, stretch)),
            _ => None,
        })
    }

    /// The last step, if its calls have no results yet.
    pub fn open_step(&self) -> Option<&Step> {
        match self.0.iter().rfind(|entry| matches!(entry, Entry::Step(_) | Entry::Results { .. })) {
            Some(Entry::Step(step)) if !step.outcomes.is_empty() => Some(step),
            _ => None,
        }
    }

    /// How many of this wake-up's latest turns were cut off.
    pub fn cut_off_in_a_row(&self) -> i32 {
        let turns = self.0.iter().rev().filter(|entry| matches!(entry, Entry::Step(_) | Entry::Rest { .. }));
        turns
            .take_while(|entry| matches!(entry, Entry::Step(step) if step.turn.ending == Ending::CutOff))
            .count() as i32
    }

    /// The pictures that the model is shown. A pause drops them, since a provider may have rejected one.
    pub fn images(&self) -> Vec<ArtifactId> {
        let shown = &self.0[self.stretch().map_or(0, |(_, stretch)| stretch.from)..];
        let since =
            shown.rsplit(|entry| matches!(entry, Entry::Rest { state: TaskState::Paused, .. })).next();
        let images = since.into_iter().flatten().flat_map(|entry| match entry {
            Entry::Event { images, .. } => &images[..],
            _ => &[],
        });
        images.copied().collect()
    }

    /// More tokens than the next prompt can be expected to have: one for every two bytes.
    pub fn prompt_bound(&self) -> i32 {
        const PICTURE: usize = 4000;
        let Some((_, stretch)) = self.stretch() else { return 0 };
        let sizes = self.0[stretch.from..].iter().map(|entry| match entry {
            Entry::Event { text, images, .. } => text.len() + images.len() * PICTURE,
            Entry::Note { text } => text.len(),
            Entry::Step(step) => step.turn.blocks.to_string().len(),
            Entry::Results { results } => results.iter().map(|it| it.content.len() + it.id.len()).sum(),
            Entry::Stretch(_) | Entry::Rest { .. } => 0,
        });
        let bytes = serde_json::to_string(stretch).map_or(0, |json| json.len()) + sizes.sum::<usize>();
        i32::try_from(bytes / 2).unwrap_or(i32::MAX).max(self.last_prompt_tokens())
    }

    fn last_prompt_tokens(&self) -> i32 {
        let start = self.stretch().map_or(0, |(start, _)| start);
        let sizes = self.0[start..].iter().rev().filter_map(|entry| match entry {
            Entry::Step(step) => Some(step.turn.usage.input_tokens),
            _ => None,
        });
        sizes.take(1).sum()
    }

    /// Where to start so as to show about half as much: always at the start of a wake-up.
    pub fn later_half(&self) -> Option<usize> {
        let from = self.stretch().map_or(0, |(_, stretch)| stretch.from);
        let mut rested = false;
        let starts = self.0.iter().enumerate().skip(from).filter_map(|(at, entry)| {
            rested |= matches!(entry, Entry::Rest { .. });
            (matches!(entry, Entry::Event { .. }) && std::mem::take(&mut rested)).then_some(at)
        });
        let starts: Vec<_> = starts.collect();
        starts.get(starts.len() / 2).copied()
    }
}
