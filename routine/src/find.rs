//! From traces to routines that have reproduced traces they were not derived from.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde_json::Value;

use crate::cursor::Cursor;
use crate::describe::describe;
use crate::engine::Script;
use crate::learn::{Branches, Growth, Learner};
use crate::plan::steps;
use crate::proof::{Signature, Trial, Verdict, bind};
use crate::seeds::{Start, seeds};
use crate::template::Template;
use crate::trace::{Call, Trace};

/// How many of the latest occurrences a routine is derived from, and how many it is tried on.
const MOST_SOURCES: usize = 36;
const MOST_TRIALS: usize = 80;
const MOST_CUES: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    /// The fewest traces that a routine is derived from, and the fewest others that it must reproduce.
    pub traces: usize,
    pub held_out: usize,
    /// The fewest calls that are worth a routine.
    pub calls: usize,
    /// The share of occurrences in which it must do what the agent did.
    pub agreement: f64,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { traces: 3, held_out: 2, calls: 3, agreement: 0.9 }
    }
}

impl Thresholds {
    pub fn agree(&self, same: usize, different: usize) -> bool {
        same as f64 >= self.agreement * (same + different) as f64 - 1e-9
    }
}

#[derive(Debug)]
pub struct Found {
    pub name: String,
    pub description: String,
    pub script: Script,
    /// JSON Schemas.
    pub input: Value,
    pub output: Value,
    pub tools: BTreeSet<String>,
    pub signature: Signature,
    /// How it fared on the traces that it was derived from, and on the others. The latest first.
    pub derived: Vec<Trial>,
    pub held_out: Vec<Trial>,
    pub(crate) steps: Vec<(String, Template)>,
}

impl Found {
    /// For each step, those of the calls that hold all its constants.
    pub fn witnesses<'a>(&self, calls: &[&'a Call]) -> Vec<Vec<&'a Call>> {
        let of = |step| calls.iter().copied().filter(|call| bind(step, call, &[]).is_some()).collect();
        self.steps.iter().map(of).collect()
    }
}

/// Calls that could start one sequence, in traces whose requests have the cues.
struct Seed {
    starts: Vec<Start>,
    cues: Vec<String>,
}

struct Draft {
    routine: Found,
    steps: usize,
    sources: BTreeSet<usize>,
    /// The ids of the calls that it accounts for in them.
    covered: Vec<i64>,
}

/// The routines in the traces, which are oldest first. Calls whose ids are `claimed` have a routine already.
pub fn find(traces: &[Arc<Trace>], thresholds: Thresholds, mut claimed: HashSet<i64>) -> Vec<Found> {
    let miner = Miner { traces, texts: traces.iter().map(|trace| trace.text()).collect(), thresholds };
    let seeds = seeds(traces, thresholds.traces + thresholds.held_out).into_iter();
    let mut queue = Vec::from_iter(seeds.map(|mut starts| {
        starts.retain(|(trace, at)| !claimed.contains(&traces[*trace].calls[*at].id));
        Seed { starts, cues: Vec::new() }
    }));
    let mut drafts = Vec::new();
    while let Some(seed) = queue.pop() {
        let mut cues = Vec::new();
        let draft = miner.draft(&seed, false, Branches::All, &mut cues);
        for cue in cues.into_iter().filter(|_| seed.cues.len() < MOST_CUES) {
            let starts =
                seed.starts.iter().filter(|(trace, _)| traces[*trace].is_about(&cue)).copied().collect();
            queue.push(Seed { starts, cues: [&seed.cues[..], &[cue]].concat() });
        }
        drafts.extend(draft.map(|draft| (seed, draft)));
    }
    // A part of a sequence recurs wherever the whole does, so the longest goes first, and then the most general.
    drafts.sort_by_key(|(seed, draft)| {
        (Reverse((draft.steps, draft.sources.len())), draft.routine.signature.inputs.len(), seed.cues.len())
    });

    let mut found = Vec::new();
    let mut offer = |draft: Draft| {
        let is_new = 2 * draft.covered.iter().filter(|id| claimed.contains(id)).count() < draft.covered.len();
        let Some(routine) = is_new.then(|| miner.prove(draft)).flatten() else { return !is_new };
        let trials = routine.derived.iter().chain(&routine.held_out);
        claimed
            .extend(trials.flat_map(|trial| trial.calls.iter().map(|at| traces[trial.trace].calls[*at].id)));
        found.push(routine);
        true
    };
    // What only the latest traces show, or a branch that few examples gave, need not sink all the rest.
    for (seed, draft) in drafts {
        let others =
            [(true, Branches::All), (false, Branches::AfterFailures), (false, Branches::None)].into_iter();
        let others = others
            .filter_map(|(from_latest, branches)| miner.draft(&seed, from_latest, branches, &mut Vec::new()));
        std::iter::once(draft).chain(others).any(&mut offer);
    }
    found
}

struct Miner<'t> {
    traces: &'t [Arc<Trace>],
    /// The calls of each as one text, which is far quicker to search.
    texts: Vec<String>,
    thresholds: Thresholds,
}

impl Miner<'_> {
    /// Learns from most of the seed's traces, leaving out the latest ones or, `from_latest`, the earliest.
    fn draft(
        &self,
        seed: &Seed,
        from_latest: bool,
        branches: Branches,
        cues: &mut Vec<String>,
    ) -> Option<Draft> {
        let Thresholds { traces: fewest, held_out, calls, agreement } = self.thresholds;
        let mut sources = Vec::from_iter(seed.starts.iter().map(|(trace, _)| *trace));
        sources.dedup();
        sources.drain(..sources.len().saturating_sub(MOST_SOURCES.max(fewest + held_out)));
        (sources.len() >= fewest + held_out).then_some(())?;
        let count = (sources.len() - held_out.max(sources.len() / 4)).max(fewest);
        let sources = if from_latest { &sources[sources.len() - count..] } else { &sources[..count] };
        let starts = seed.starts.iter().filter(|(trace, _)| sources.contains(trace)).rev().take(2 * count);
        let starts = Vec::from_iter(starts.map(|(trace, at)| Cursor::new(&self.traces[*trace], *at)));

        let mut learner = Learner::new(((1.0 - agreement) * starts.len() as f64 + 1e-9) as usize, branches);
        let Growth { nodes, done, .. } = learner.plan(&starts)?;
        *cues = learner.cues;
        let made =
            |it: &Cursor<'_>| Vec::from_iter(it.taken.iter().map(|at| it.trace.calls[*at].args.to_string()));
        let turns =
            |it: &Cursor| BTreeSet::from_iter(it.taken.iter().map(|at| it.trace.calls[*at].turn)).len();
        let is_worth_it = done.iter().filter(|it| it.taken.len() >= calls && turns(it) > 1).count() >= 2;
        let is_varied = || BTreeSet::from_iter(done.iter().filter(|it| !it.has_halted).map(made)).len() >= 2;
        let is_source = |trace: &&usize| done.iter().any(|it| std::ptr::eq(it.trace, &*self.traces[**trace]));
        let is_spread = sources.iter().filter(is_source).count() >= fewest;
        (!learner.is_unripe && is_worth_it && is_spread && is_varied()).then_some(())?;

        let covered = done.iter().flat_map(|it| it.taken.iter().map(|at| it.trace.calls[*at].id)).collect();
        Some(Draft {
            routine: describe(&nodes, &done, &seed.cues)?,
            steps: steps(&nodes).len(),
            sources: sources.iter().copied().collect(),
            covered,
        })
    }

    fn prove(&self, Draft { routine, sources, .. }: Draft) -> Option<Found> {
        let (mut derived, mut held_out) = (Vec::new(), Vec::new());
        let mut different = 0;
        let (tool, opening) = routine.signature.telling.first()?;
        let parts = [opening.literals(), vec![tool]].concat();
        let likely =
            (0..self.traces.len()).rev().filter(|at| parts.iter().all(|part| self.texts[*at].contains(part)));
        let trials = likely.flat_map(|at| routine.signature.trials_in(&routine.script, &self.traces[at], at));
        for trial in trials.take(MOST_TRIALS) {
            different += usize::from(trial.verdict == Verdict::Differs);
            self.thresholds.agree(MOST_TRIALS - different, different).then_some(())?;
            if sources.contains(&trial.trace) { derived.push(trial) } else { held_out.push(trial) }
        }
        let agree = |trials: &[Trial]| {
            let different = trials.iter().filter(|trial| trial.verdict == Verdict::Differs).count();
            self.thresholds.agree(trials.len() - different, different)
        };
        let reproduced =
            BTreeSet::from_iter(held_out.iter().filter(|it| it.is_evidence()).map(|it| it.trace));
        let is_whole =
            |trial: &Trial| trial.verdict == Verdict::Same && trial.calls.len() >= self.thresholds.calls;
        let holds = reproduced.len() >= self.thresholds.held_out && held_out.iter().any(is_whole);
        let same = held_out.iter().filter(|trial| trial.verdict != Verdict::Differs);
        let calls = same.flat_map(|trial| trial.calls.iter().map(|at| &self.traces[trial.trace].calls[*at]));
        let holds = holds && routine.signature.is_exercised_by(calls);
        (holds && agree(&held_out) && agree(&derived)).then_some(Found { derived, held_out, ..routine })
    }
}
