//! Finds the call that most occurrences of a sequence make next.

use std::ops::Range;

use crate::cursor::{Cursor, Leeway};
use crate::fit::fit;
use crate::source::Source;
use crate::template::Template;
use crate::text::is_known;

/// How many occurrences lend their next calls as ideas, and how many in a row may fail to share the first idea.
const PROBES: usize = 4;
const PATIENCE: usize = 8;
const MOST_SAMPLES: usize = 8;

#[derive(Clone)]
pub struct Guess<'t> {
    pub tool: String,
    pub args: Template,
    leeway: Leeway,
    /// The calls that shaped it.
    samples: Vec<(Cursor<'t>, usize)>,
}

impl<'t> Guess<'t> {
    /// The first that all but `spare` of the cursors make, or else the one that most do. Two at least make it.
    pub fn best(cursors: &[Cursor<'t>], leeway: Leeway, spare: usize) -> Option<Self> {
        let mut best: Option<(usize, Self)> = None;
        for (position, probe) in
            cursors.iter().enumerate().filter(|(_, it)| !it.ahead().is_empty()).take(PROBES)
        {
            for at in probe.ahead() {
                let call = &probe.trace.calls[at];
                if best.as_ref().is_some_and(|(_, best)| best.finds(probe, at..at + 1).is_some()) {
                    continue;
                }
                let (tool, args) = (call.tool.clone(), Template::Constant(call.args.clone()));
                let mut guess = Self { tool, args, leeway, samples: vec![(probe.clone(), at)] };
                let mut shared = 0;
                for (tried, other) in cursors[position + 1..].iter().chain(&cursors[..position]).enumerate() {
                    shared += usize::from(guess.admit(other, other.ahead(), |_| true).is_some());
                    if shared == 0 && tried >= PATIENCE {
                        break;
                    }
                }
                if shared == 0 || guess.is_a_choice() {
                    continue;
                }
                let hits = cursors.iter().filter(|it| guess.finds(it, it.ahead()).is_some()).count();
                if hits >= 2 && hits + spare >= cursors.len() {
                    return Some(guess);
                } else if hits > best.as_ref().map_or(1, |(most, _)| *most) {
                    best = Some((hits, guess));
                }
            }
        }
        best.map(|(_, guess)| guess)
    }

    pub fn finds(&self, cursor: &Cursor, mut places: Range<usize>) -> Option<usize> {
        places.find(|at| cursor.bind(*at, &self.tool, &self.args, self.leeway).is_some())
    }

    /// The place where the cursor makes this call. The template widens to take it in, if the wider one `suits`.
    pub fn admit(
        &mut self,
        cursor: &Cursor<'t>,
        places: Range<usize>,
        suits: impl Fn(&Template) -> bool,
    ) -> Option<usize> {
        if let found @ Some(_) = self.finds(cursor, places.clone()) {
            return found;
        }
        for at in places.filter(|at| cursor.trace.calls[*at].tool == self.tool) {
            (self.samples.len() < MOST_SAMPLES).then_some(())?;
            self.samples.push((cursor.clone(), at));
            let gives_all = |args: &Template| {
                self.samples.iter().all(|(it, at)| it.bind(*at, &self.tool, args, self.leeway).is_some())
            };
            if let Some(args) = fit(&self.samples, self.leeway).filter(|args| suits(args) && gives_all(args))
            {
                self.args = args;
                return Some(at);
            }
            self.samples.pop();
        }
        None
    }

    pub fn past(&self, cursor: &Cursor<'t>) -> Option<Cursor<'t>> {
        cursor.past(&self.tool, &self.args, self.leeway)
    }

    /// Whether a new input is one of several options that every request lists, which the agent chose among.
    fn is_a_choice(&self) -> bool {
        let bound = self
            .samples
            .iter()
            .filter_map(|(it, at)| Some((it, it.bind(*at, &self.tool, &self.args, self.leeway)?)));
        let bound = Vec::from_iter(bound);
        let is_listed = |input: usize| {
            let knows_all = |it: &Cursor| {
                it.get(&Source::Input(input)).is_null()
                    && bound
                        .iter()
                        .all(|(_, inputs)| inputs.get(input).is_some_and(|value| is_known(&it.known, value)))
            };
            bound.iter().all(|(cursor, _)| knows_all(cursor))
        };
        self.leeway == Leeway::Known && (0..self.args.inputs()).any(is_listed)
    }
}
