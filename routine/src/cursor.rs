//! One occurrence of a sequence, followed as far as the plan has grown.

use std::ops::Range;
use std::rc::Rc;

use serde_json::Value;

use crate::source::{Hop, Leaves, Source};
use crate::template::{Bindings, Template};
use crate::text::is_known;
use crate::trace::{Call, Trace};

/// Which new inputs a step may take.
#[derive(Clone, Copy, PartialEq)]
pub enum Leeway {
    None,
    /// What the agent knew before the sequence began. Anything else was its judgement of what it has seen since.
    Known,
    /// Nothing has been seen before the first call, so a single word need not be found anywhere.
    Opening,
}

impl Leeway {
    pub fn admits(self, known: &str, value: &Value) -> bool {
        let is_simple = || value.as_str().map_or(!value.is_object(), |it| !it.contains(char::is_whitespace));
        self == Self::Opening && is_simple() || self != Self::None && is_known(known, value)
    }
}

#[derive(Clone)]
pub struct Cursor<'t> {
    pub trace: &'t Trace,
    /// The calls that are still to be explained.
    pub rest: Range<usize>,
    /// Those that have been.
    pub taken: Vec<usize>,
    /// What the agent knew before the sequence began.
    pub known: Rc<str>,
    pub inputs: Vec<Value>,
    /// The results and the items that are in scope.
    pub results: Vec<Rc<Leaves>>,
    /// In a loop, the cursor that it is a round of.
    pub owner: usize,
    /// A failure has ended the sequence.
    pub has_halted: bool,
}

impl<'t> Cursor<'t> {
    pub fn new(trace: &'t Trace, start: usize) -> Self {
        let (taken, inputs, results) = Default::default();
        let (rest, known) = (start..trace.calls.len(), trace.known_before(start).into());
        Self { trace, rest, taken, known, inputs, results, owner: 0, has_halted: false }
    }

    pub fn ahead(&self) -> Range<usize> {
        self.trace.ahead(self.rest.start, self.rest.end)
    }

    pub fn last(&self) -> Option<&'t Call> {
        self.taken.last().map(|at| &self.trace.calls[*at])
    }

    /// Whether another round of its loop follows it.
    pub fn is_followed(&self) -> bool {
        self.rest.end < self.trace.calls.len()
    }

    /// Null if it is absent.
    pub fn get(&self, source: &Source) -> &Value {
        self.find(source).unwrap_or(&Value::Null)
    }

    pub fn find(&self, source: &Source) -> Option<&Value> {
        match source {
            Source::Input(at) => self.inputs.get(*at),
            Source::Within(level, path) => self.results.get(*level)?.0.get(path),
        }
    }

    /// The inputs, and then what is in each result, from the latest and the plainest.
    pub fn sources(&self) -> Vec<Source> {
        let mut sources = Vec::from_iter((0..self.inputs.len()).map(Source::Input));
        for (level, leaves) in self.results.iter().enumerate().rev() {
            let mut paths = Vec::from_iter(leaves.0.keys());
            paths.sort_by_key(|path| (matches!(path.last(), Some(Hop::After(_))), path.len()));
            sources.extend(paths.into_iter().map(|path| Source::Within(level, path.clone())));
        }
        sources
    }

    /// Its inputs, with any that are new, if the call at this place is such a one.
    pub fn bind(&self, at: usize, tool: &str, args: &Template, leeway: Leeway) -> Option<Vec<Value>> {
        let call = Some(&self.trace.calls[at]).filter(|call| call.tool == tool)?;
        let mut bindings = Bindings { inputs: self.inputs.clone(), results: Some(&self.results) };
        args.matches(&call.args, &mut bindings).then_some(())?;
        let is_fair = |(at, input): (usize, &Value)| {
            self.get(&Source::Input(at)) == input || leeway.admits(&self.known, input)
        };
        bindings.inputs.iter().enumerate().all(is_fair).then_some(bindings.inputs)
    }

    /// Itself after its next call of this kind.
    pub fn past(&self, tool: &str, args: &Template, leeway: Leeway) -> Option<Self> {
        let (at, inputs) = self.ahead().find_map(|at| Some((at, self.bind(at, tool, args, leeway)?)))?;
        let mut moved = self.with(Leaves::of_result(&self.trace.calls[at]));
        (moved.rest.start, moved.inputs) = (at + 1, inputs);
        moved.taken.push(at);
        Some(moved)
    }

    pub fn with(&self, leaves: Leaves) -> Self {
        let mut next = self.clone();
        next.results.push(Rc::new(leaves));
        next
    }
}
