//! What of a history a model is shown, how big that is, and where to cut it.

use super::history::{CallResult, Entry, History, Offer, Turn};
use super::id::{ArtifactId, MemoryId};
use super::text::cut;

/// The pressure at which half of a prompt is removed.
const PRESSURE: f64 = 0.7;
const PICTURE: usize = 1600;
/// What a provider wraps around each message.
const ENVELOPE: usize = 12;
const DEALT_WITH: &str = "(You dealt with the above.)";

/// An estimate that is high for prose: one for three bytes of ASCII, and one for any other character.
pub fn tokens(text: &str) -> usize {
    let ascii = text.bytes().filter(u8::is_ascii).count();
    ascii.div_ceil(3) + text.chars().count() - ascii
}

/// The text, cut to about so many tokens.
pub fn within(text: &str, most: usize) -> String {
    match tokens(text) {
        all if all <= most => text.into(),
        all => cut(text, text.len() * most.saturating_sub(10) / all),
    }
}

/// How a model's window is shared out, in tokens.
#[derive(Clone, Copy)]
pub struct Window(pub usize);

impl Window {
    /// One message or result. A longer one becomes an artifact.
    pub fn piece(self) -> usize {
        (self.0 / 8).min(12_000)
    }

    /// Past this, tools are listed in a catalogue.
    pub fn tools(self) -> usize {
        (self.0 / 4).min(12_000)
    }

    /// Pinned entries, and those recalled for one message, each.
    pub fn memory(self) -> usize {
        (self.0 / 10).min(8000)
    }
}

/// A request to a model. It depends on nothing but the history, so it only grows.
#[derive(Default)]
pub struct Prompt<'a> {
    pub system: &'a str,
    pub tools: &'a [Offer],
    /// Each with the number of the entry that it stands at.
    pub messages: Vec<(usize, Shown<'a>)>,
}

#[derive(Clone, Copy)]
pub enum Shown<'a> {
    Words(&'a str, &'a [ArtifactId]),
    /// What the runtime adds, which no summary needs.
    Aside(&'a str, &'a [MemoryId]),
    /// With whether it was made in this stretch, behind this very prompt.
    Turn(&'a Turn, bool),
    Results(&'a [CallResult]),
}

impl<'a> Prompt<'a> {
    /// One question, with no history.
    pub fn asking(system: &'a str, question: &'a str) -> Self {
        Self { system, tools: &[], messages: vec![(0, Shown::Words(question, &[]))] }
    }

    pub fn of(history: &'a History) -> Self {
        let Some((start, stretch)) = history.stretch() else { return Self::default() };
        let past = &stretch.past;
        let mut messages = Vec::new();
        messages.extend((!past.opening.is_empty()).then_some((0, Shown::Aside(&past.opening, &[]))));
        let opening = messages.len();
        for (at, entry) in history.numbered().filter(|(at, _)| *at >= past.from) {
            let cleared = past.cleared.as_ref().filter(|cleared| at < cleared.before);
            let shown = match entry {
                Entry::Event { event, .. } if cleared.is_some_and(|it| it.events.contains(event)) => continue,
                Entry::Event { text, .. } if at < past.blind_before => Shown::Words(text, &[]),
                Entry::Event { text, images, .. } => Shown::Words(text, images),
                Entry::Rest { .. } if cleared.is_some() => Shown::Aside(DEALT_WITH, &[]),
                _ if cleared.is_some() => continue,
                Entry::Briefing { before, text, memories } => {
                    let position = opening + messages[opening..].partition_point(|(at, _)| at < before);
                    messages.insert(position, (past.from.max(*before), Shown::Aside(text, memories)));
                    continue;
                }
                Entry::Note { text } => Shown::Words(text, &[]),
                Entry::Step(step) => Shown::Turn(&step.turn, at > start),
                Entry::Results { results } => Shown::Results(results),
                Entry::Stretch(_) | Entry::Rest { .. } | Entry::Overflow | Entry::Overruled { .. } => {
                    continue;
                }
            };
            messages.push((at, shown));
        }
        Self { system: &stretch.system, tools: &stretch.tools, messages }
    }

    pub fn memories(&self) -> Vec<MemoryId> {
        let each = self.messages.iter().flat_map(|(_, shown)| match shown {
            Shown::Aside(_, memories) => *memories,
            _ => &[],
        });
        each.copied().collect()
    }

    pub fn has_aside(&self, line: &str) -> bool {
        self.messages
            .iter()
            .any(|(_, it)| matches!(it, Shown::Aside(text, _) if text.lines().any(|it| it == line)))
    }

    pub fn images(&self) -> Vec<ArtifactId> {
        let each = self.messages.iter().flat_map(|(_, shown)| match shown {
            Shown::Words(_, images) => *images,
            _ => &[],
        });
        each.copied().collect()
    }

    pub fn tokens(&self) -> usize {
        self.fixed_tokens() + self.messages.iter().map(|(_, shown)| shown.tokens()).sum::<usize>()
    }

    fn fixed_tokens(&self) -> usize {
        tokens(self.system) + self.tools.iter().map(Offer::tokens).sum::<usize>()
    }

    /// The estimate, or more if the provider counted more for the part that it has seen. A count above the
    /// window says only that the window is not the one stated.
    pub fn used(&self, window: Window) -> usize {
        let mut since = 0;
        for (_, shown) in self.messages.iter().rev() {
            since += shown.tokens();
            if let Shown::Turn(turn, true) = shown {
                let counted = usize::try_from(turn.usage.input_tokens).ok().filter(|it| *it <= window.0);
                return self.tokens().max(counted.unwrap_or(0) + since);
            }
        }
        self.tokens()
    }

    /// How full the window is.
    pub fn pressure(&self, window: Window) -> f64 {
        self.used(window) as f64 / window.0 as f64
    }

    /// Whether it is too long for the window even if the estimate is as high as it is for prose.
    pub fn is_far_over(&self, window: Window) -> bool {
        self.tokens() * 3 > window.0 * 4
    }

    /// Where to cut, if there is anything to cut. `pinned` is what will be shown again after it.
    pub fn cut(&self, window: Window, pinned: usize, has_overflowed: bool, end: usize) -> Option<Cut> {
        let (used, estimate, fixed) = (self.used(window), self.tokens(), self.fixed_tokens());
        let pressure = if has_overflowed { 1.0 } else { self.pressure(window) };
        let whole = left(estimate, pressure).min(window.0 / 2).saturating_sub(fixed + pinned);
        // Where the definition and tools leave no room, the share is taken from the rest alone.
        let room = whole.max(left(estimate - fixed, pressure).min(window.0 / 5));

        let mut cuts = Vec::new();
        let mut tail = 0;
        for (position, (at, shown)) in self.messages.iter().enumerate().rev() {
            tail += shown.tokens();
            let is_first_there = position == 0 || self.messages[position - 1].0 != *at;
            if is_first_there && !matches!(shown, Shown::Results(_)) {
                cuts.push((*at, tail));
            }
        }
        let (first, _) = self.messages.iter().find(|(_, shown)| !matches!(shown, Shown::Aside(..)))?;
        cuts.retain(|(at, _)| at > first);
        // What has just come in stays if it can, since the model has not seen it yet.
        let latest = cuts.first().filter(|(_, tail)| *tail <= window.0 / 3);
        let (from, tail) = match cuts.iter().rfind(|(_, tail)| *tail <= room * 2 / 5).or(latest) {
            Some(cut) => *cut,
            None if has_overflowed || used > window.0 => (end, 0),
            None => return None,
        };
        let opening = room.saturating_sub(tail).max(room * 3 / 5).saturating_sub(ENVELOPE);
        Some(Cut { from, summary: (opening * 2 / 5).min(4000), opening })
    }
}

/// How many of these tokens are left after a compaction at this pressure.
fn left(tokens: usize, pressure: f64) -> usize {
    let share = (0.5 + 2.0 * (pressure - PRESSURE)).clamp(0.3, 0.7);
    (tokens as f64 * (1.0 - share)) as usize
}

#[derive(Clone, Copy, Debug)]
pub struct Cut {
    /// The first entry that stays.
    pub from: usize,
    /// The tokens for all that stands for the rest, and for the summary within that.
    pub opening: usize,
    pub summary: usize,
}

impl Offer {
    pub fn tokens(&self) -> usize {
        tokens(&self.name) + tokens(&self.description) + self.schema.tokens + 2 * ENVELOPE
    }
}

impl Shown<'_> {
    fn tokens(&self) -> usize {
        let content = match self {
            Self::Words(text, images) => tokens(text) + images.len() * PICTURE,
            Self::Aside(text, _) => tokens(text),
            Self::Turn(turn, _) => tokens(&turn.blocks.to_string()),
            Self::Results(results) => results.iter().map(|it| tokens(&it.content) + ENVELOPE).sum(),
        };
        content + ENVELOPE
    }

    /// As a summary is made from it.
    pub fn transcribed(&self) -> Vec<String> {
        match self {
            Self::Words(text, _) => vec![text.to_string()],
            Self::Aside(..) => Vec::new(),
            Self::Turn(turn, _) => {
                let said =
                    Some(&turn.text).filter(|text| !text.is_empty()).map(|text| format!("You: {text}"));
                let calls = turn.calls.iter().map(|call| format!("You called {} {}", call.name, call.args));
                said.into_iter().chain(calls).collect()
            }
            Self::Results(results) => results.iter().map(|it| format!("Result: {}", it.content)).collect(),
        }
    }
}

/// The lines in so many tokens. The longest are shortened first and, once all are short, the earliest go.
pub fn fitted(lines: &[String], most: usize, shortest: usize) -> Vec<String> {
    let sizes: Vec<_> = lines.iter().map(|line| tokens(line) + 1).collect();
    let mut each = sizes.iter().copied().max().unwrap_or(0);
    while each > shortest && sizes.iter().map(|size| each.min(*size)).sum::<usize>() > most {
        each = (each * 4 / 5).max(shortest);
    }
    let mut total = 0;
    let fits = |size: &&usize| {
        total += each.min(**size);
        total <= most
    };
    let kept = sizes.iter().rev().take_while(fits).count();
    lines[lines.len() - kept..].iter().map(|line| within(line, each.saturating_sub(1))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_share_that_is_removed_grows_with_the_pressure() {
        assert_eq!([0.71, 0.78, 0.95].map(|pressure| left(1280, pressure)), [614, 435, 384]);
    }

    #[test]
    fn a_cut_leaves_no_more_than_that_share_allows() {
        let line = "x".repeat(60);
        let prompt = Prompt {
            messages: (0..40).map(|at| (at, Shown::Words(&line, &[]))).collect(),
            ..Prompt::default()
        };
        assert_eq!(prompt.tokens(), 1280);
        let cut = prompt.cut(Window(1641), 0, false, 40).unwrap();
        let after = (40 - cut.from) * 32 + cut.opening + ENVELOPE;
        assert!(cut.from < 40 && (400..=435).contains(&after), "{cut:?}");
    }
}
