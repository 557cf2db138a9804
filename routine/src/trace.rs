//! What an agent did.

use serde_json::Value;

/// The calls of one wake-up, in order.
#[derive(Debug, Default)]
pub struct Trace {
    /// All that woke the agent, as text.
    pub request: String,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug)]
pub struct Call {
    /// No other call has it.
    pub id: i64,
    pub tool: String,
    pub args: Value,
    pub result: Value,
    pub failed: bool,
    pub kind: Kind,
    /// The same for the calls that one model turn made.
    pub turn: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A routine may leave it out.
    Read,
    Effect,
    /// A routine can neither make it nor leave it out.
    Barrier,
}

/// How many unrelated reads may lie between two steps.
const MOST_SKIPPED: usize = 8;

impl Trace {
    /// Where in this span the next step could be: at any of the first reads, or at the effect after them.
    pub(crate) fn ahead(&self, at: usize, end: usize) -> std::ops::Range<usize> {
        let calls = &self.calls[at..end.min(at + MOST_SKIPPED + 1)];
        let reads = calls.iter().take_while(|call| call.kind == Kind::Read).count();
        at..at + reads + usize::from(calls.get(reads).is_some_and(|call| call.kind == Kind::Effect))
    }

    /// The tools and the arguments of its calls.
    pub(crate) fn text(&self) -> String {
        self.calls.iter().fold(String::new(), |mut text, call| {
            crate::text::spell(&call.args, &mut text);
            text + &call.tool
        })
    }

    /// Whether its request has this lower-case word.
    pub(crate) fn is_about(&self, word: &str) -> bool {
        self.request
            .split(|c: char| !c.is_alphanumeric())
            .any(|it| it.len() == word.len() && it.to_lowercase() == word)
    }

    /// What the agent knew before it made this call.
    pub(crate) fn known_before(&self, at: usize) -> String {
        const MOST_CALLS: usize = 12;
        const MOST_BYTES: usize = 8000;
        let mut known = self.request.clone();
        for call in &self.calls[at.saturating_sub(MOST_CALLS)..at] {
            let before = known.len();
            crate::text::spell(&call.args, &mut known);
            crate::text::spell(&call.result, &mut known);
            known.truncate(known.floor_char_boundary(before + MOST_BYTES));
        }
        known
    }
}
