//! Grows a plan from the occurrences of its first call.

use std::collections::BTreeSet;

use crate::condition::separating;
use crate::cursor::{Cursor, Leeway};
use crate::guess::Guess;
use crate::plan::{Node, OnFailure, Step};
use crate::template::Bindings;
use crate::text::words;
use crate::trace::Kind;

const MOST_STEPS: usize = 40;
const MOST_ARMS: usize = 4;

/// Where a block stands in its plan.
#[derive(Clone, Copy, Default)]
pub struct Nesting {
    pub in_loop: bool,
    /// In an arm of a choice, or after a failure. What only some runs need is no input.
    pub is_aside: bool,
    pub after_failure: bool,
}

/// Which branches to learn. Each has fewer examples than the trunk, and so is likelier to be wrong.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Branches {
    #[default]
    All,
    AfterFailures,
    None,
}

#[derive(Default)]
pub struct Learner {
    /// How many more occurrences may be given up as exceptions.
    pub spare: usize,
    branches: Branches,
    /// Too few occurrences came far enough to show how the sequence goes on.
    pub is_unripe: bool,
    /// Words of the request that tell which way the agent will go where no result does.
    pub cues: Vec<String>,
    opening: Option<Step>,
    size: usize,
}

/// A block, and its cursors.
#[derive(Default)]
pub struct Growth<'t> {
    pub nodes: Vec<Node>,
    /// How many results and items were in scope at its start.
    scope: usize,
    live: Vec<Cursor<'t>>,
    /// Those whose call failed, by its node.
    fallen: Vec<(usize, Vec<Cursor<'t>>)>,
    pub done: Vec<Cursor<'t>>,
}

impl<'t> Growth<'t> {
    fn take(&mut self, guess: &Guess<'t>, moved: Vec<Cursor<'t>>) {
        let (fallen, live): (Vec<_>, _) =
            moved.into_iter().partition(|it| it.last().is_some_and(|it| it.failed));
        self.fallen.extend((!fallen.is_empty()).then_some((self.nodes.len(), fallen)));
        self.live = live;
        let (tool, args) = (guess.tool.clone(), guess.args.clone());
        let is_page = |it: &Cursor| {
            it.last().is_some_and(|it| it.kind == Kind::Read)
                && it.results.last().is_some_and(|it| it.status().is_some())
        };
        let statuses = (!self.live.is_empty() && self.live.iter().all(is_page)).then(BTreeSet::new);
        self.nodes.push(Node::Step(Step { tool, args, on_failure: OnFailure::Stop, statuses }));
    }

    /// An occurrence that was given up as an exception may be one that stopped at its status, so it does not count.
    fn note_statuses(&mut self) {
        let kept = Vec::from_iter(
            self.live.iter().chain(&self.done).chain(self.fallen.iter().flat_map(|(_, it)| it)),
        );
        let steps =
            self.nodes.iter_mut().filter_map(|it| if let Node::Step(step) = it { Some(step) } else { None });
        for (level, step) in (self.scope..).zip(steps) {
            if let Some(statuses) = &mut step.statuses {
                let seen = kept.iter().filter_map(|it| it.results.get(level)?.status());
                statuses.extend(seen.filter(|status| !(200..300).contains(status)));
            }
        }
    }

    /// If those whose last call failed made this call all the same, they rejoin the others.
    fn forgive(&mut self, guess: &mut Guess<'t>) {
        let Some((node, fallen)) = self.fallen.last().filter(|(node, _)| node + 1 == self.nodes.len()) else {
            return;
        };
        let (mut wider, inputs) = (guess.clone(), guess.args.inputs());
        if fallen.iter().all(|it| wider.admit(it, it.ahead(), |args| args.inputs() == inputs).is_some())
            && let Node::Step(step) = &mut self.nodes[*node]
        {
            (*guess, step.on_failure) = (wider, OnFailure::GoOn);
            self.live.extend(self.fallen.pop().into_iter().flat_map(|(_, fallen)| fallen));
        }
    }
}

impl Learner {
    pub fn new(spare: usize, branches: Branches) -> Self {
        Self { spare, branches, ..Self::default() }
    }

    /// Each cursor stands at a call that may be the first.
    pub fn plan<'t>(&mut self, starts: &[Cursor<'t>]) -> Option<Growth<'t>> {
        let one_call = |it: &Cursor<'t>| Cursor { rest: it.rest.start..it.rest.start + 1, ..it.clone() };
        let starts = Vec::from_iter(starts.iter().map(one_call));
        let guess = Guess::best(&starts, Leeway::Opening, 0)?;
        let freed = |it: Cursor<'t>| Cursor { rest: it.rest.start..it.trace.calls.len(), ..it };
        let mut growth = Growth::default();
        growth.take(&guess, starts.iter().filter_map(|it| guess.past(it)).map(freed).collect());
        self.opening = crate::plan::steps(&growth.nodes).pop().cloned();
        Some(self.grow(growth, Nesting::default()))
    }

    pub fn block<'t>(&mut self, live: Vec<Cursor<'t>>, nesting: Nesting) -> Growth<'t> {
        let scope = live.first().map_or(0, |it| it.results.len());
        self.grow(Growth { live, scope, ..Growth::default() }, nesting)
    }

    fn grow<'t>(&mut self, mut growth: Growth<'t>, nesting: Nesting) -> Growth<'t> {
        let is_trunk = !nesting.in_loop && !nesting.is_aside;
        let leeway = if nesting.is_aside { Leeway::None } else { Leeway::Known };
        while self.size < MOST_STEPS {
            if growth.live.len() < 2 {
                self.is_unripe |= is_trunk && growth.live.iter().all(|it| !it.ahead().is_empty());
                break;
            }
            let spare = if is_trunk { self.spare } else { 0 };
            if !nesting.in_loop
                && let Some((node, after)) = self.each(&growth.live, nesting, spare)
            {
                self.spare -= growth.live.len() - after.len();
                let (halted, live): (Vec<_>, _) = after.into_iter().partition(|it| it.has_halted);
                growth.done.extend(halted);
                growth.nodes.push(node);
                growth.live = live;
                continue;
            }
            let Some(mut guess) = self.next(&growth.live, leeway, nesting, spare) else { break };
            let misses = growth.live.iter().filter(|it| guess.finds(it, it.ahead()).is_none()).count();
            if misses > spare {
                self.part(&mut growth, guess, nesting);
                break;
            }
            growth.forgive(&mut guess);
            (self.spare, self.size) = (self.spare - misses, self.size + 1);
            let moved = growth.live.iter().filter_map(|it| guess.past(it)).collect();
            growth.take(&guess, moved);
        }
        growth.note_statuses();
        self.mend(&mut growth, nesting);
        growth.done.append(&mut growth.live);
        growth
    }

    fn next<'t>(
        &self,
        live: &[Cursor<'t>],
        leeway: Leeway,
        nesting: Nesting,
        spare: usize,
    ) -> Option<Guess<'t>> {
        let guess = Guess::best(live, leeway, spare)?;
        let mut hits = live.iter().filter_map(|it| Some((it, guess.finds(it, it.ahead())?)));
        if nesting.in_loop {
            // What only last rounds go on to comes after the loop.
            return hits.any(|(it, _)| it.is_followed()).then_some(guess);
        }
        let (cursor, at) = hits.next()?;
        let starts_over = |opening: &Step| {
            let (call, mut open) = (&cursor.trace.calls[at], Bindings { inputs: Vec::new(), results: None });
            call.tool == opening.tool && opening.args.matches(&call.args, &mut open)
        };
        let is_again =
            guess.args.inputs() > cursor.inputs.len() && self.opening.as_ref().is_some_and(starts_over);
        (!is_again).then_some(guess)
    }

    /// The occurrences go different ways. Each way that a result explains becomes an arm, and one that the request
    /// explains becomes a cue. Any other was the agent's judgement.
    fn part<'t>(&mut self, growth: &mut Growth<'t>, first: Guess<'t>, nesting: Nesting) {
        let (all, mut arms) = (growth.live.clone(), Vec::new());
        let (mut next, mut open) = (Some(first), all.clone());
        for _ in 0..MOST_ARMS {
            let Some(guess) = next else { break };
            let goes = |it: &Cursor| guess.finds(it, it.ahead()).is_some();
            let these = Vec::from_iter(open.extract_if(.., |it| goes(it)));
            let is_among = |it: &Cursor| {
                these.iter().any(|this| std::ptr::eq(this.trace, it.trace) && this.taken == it.taken)
            };
            let others = Vec::from_iter(all.iter().filter(|it| !is_among(it)).cloned());
            if !nesting.in_loop && !nesting.is_aside {
                self.cues.extend(cue(&these, &others));
            }
            if let Some(condition) =
                (self.branches == Branches::All).then(|| separating(&these, &others)).flatten()
            {
                let arm = self.block(these.clone(), Nesting { is_aside: true, ..nesting });
                if !arm.nodes.is_empty() {
                    growth.live.retain(|it| !is_among(it));
                    growth.done.extend(arm.done);
                    arms.push((condition, arm.nodes));
                }
            }
            next = self.next(&open, Leeway::Known, nesting, 0);
        }
        growth.nodes.extend((!arms.is_empty()).then_some(Node::Choice(arms)));
    }

    /// Learns what the agent does after each failure that it does not go past.
    fn mend<'t>(&mut self, growth: &mut Growth<'t>, nesting: Nesting) {
        let (fallen, learns) =
            (std::mem::take(&mut growth.fallen), self.branches != Branches::None && !nesting.after_failure);
        let level = |cursors: &[Cursor]| cursors[0].results.len() - 1;
        // Failures of different steps often lead to the same thing, which then sees only what they all had.
        let scope = fallen.first().map_or(0, |(_, cursors)| level(cursors));
        let mut pool = Vec::from_iter(fallen.iter().flat_map(|(_, cursors)| cursors.clone()));
        pool.iter_mut().for_each(|it| drop(it.results.drain(scope..it.results.len() - 1)));
        let shared = if learns && fallen.len() > 1 { self.aftermath(pool, nesting) } else { Vec::new() };
        let finale = growth.nodes.iter().enumerate().next_back().and_then(|(at, node)| match node {
            Node::Step(step) => Some((at, Step { on_failure: OnFailure::Stop, ..step.clone() })),
            _ => None,
        });
        for (node, cursors) in fallen {
            let skips = nesting.in_loop && cursors.iter().any(Cursor::is_followed);
            let own = level(&cursors);
            // One example is enough for a call that the sequence ends with anyway.
            let is_finale = |(at, step): &&(usize, Step)| {
                *at > node && cursors.iter().all(|it| it.past(&step.tool, &step.args, Leeway::None).is_some())
            };
            let (scope, nodes) = match finale.as_ref().filter(is_finale) {
                _ if !learns => (own, Vec::new()),
                _ if !shared.is_empty() => (scope, shared.clone()),
                Some((_, step)) => (own, vec![Node::Step(step.clone())]),
                None => (own, self.aftermath(cursors.clone(), nesting)),
            };
            for mut cursor in cursors {
                cursor.results.drain(scope..own);
                for step in
                    nodes.iter().map_while(|it| if let Node::Step(step) = it { Some(step) } else { None })
                {
                    cursor = cursor.past(&step.tool, &step.args, Leeway::None).unwrap_or(cursor);
                }
                growth.done.push(Cursor { has_halted: !skips, ..cursor });
            }
            if let Node::Step(step) = &mut growth.nodes[node]
                && (skips || !nodes.is_empty())
            {
                step.on_failure = OnFailure::Then { scope, nodes, skips };
            }
        }
    }

    /// Trying the same again is a repair, and how long to go on with that is the agent's to judge.
    fn aftermath(&mut self, fallen: Vec<Cursor>, nesting: Nesting) -> Vec<Node> {
        let failed = Vec::from_iter(fallen.iter().filter_map(|it| Some((it.trace, it.last()?))));
        let growth = self.block(fallen, Nesting { is_aside: true, after_failure: true, ..nesting });
        let retries = |it: &Cursor| {
            let calls = || it.taken.iter().map(|at| &it.trace.calls[*at]);
            let mut own = failed.iter().filter(|(trace, _)| std::ptr::eq(*trace, it.trace));
            own.any(|(_, failed)| {
                calls().filter(|it| it.tool == failed.tool && it.args == failed.args).count() > 1
            })
        };
        if growth.done.iter().any(retries) { Vec::new() } else { growth.nodes }
    }
}

/// The longest word that all these requests have, and none of the others.
fn cue(these: &[Cursor], others: &[Cursor]) -> Option<String> {
    let has = |it: &Cursor, word: &str| it.trace.is_about(word);
    let words = words(&these.first()?.trace.request).into_iter().map(str::to_lowercase);
    words
        .filter(|word| these.iter().all(|it| has(it, word)) && !others.iter().any(|it| has(it, word)))
        .max_by_key(String::len)
}
