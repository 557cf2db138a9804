//! An agent's finished wake-ups, as the miner reads them: only the calls that its model made.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use chrono::{DateTime, Utc};
use steward_api::{Audience, Risk};
use steward_routine::{Call, Kind, Trace, Trial};

use crate::domain::action::{Action, Progress, REPLY};
use crate::domain::history::Submitted;
use crate::domain::id::TaskId;
use crate::domain::routine;
use crate::memory::heard_in;
use crate::store::{Moment, Tx};

const MOST_MOMENTS: i64 = 30_000;
const BATCH: usize = 1000;
/// A larger result is taken to be empty.
const LARGEST_RESULT: usize = 128 << 10;

#[derive(Default)]
pub struct Traces {
    /// Oldest first.
    pub all: Vec<Arc<Trace>>,
    facts: HashMap<i64, Facts>,
    /// What each turn cost.
    usd: Vec<f64>,
}

/// What the miner has no use for.
pub struct Facts {
    pub task: TaskId,
    pub resources: Vec<String>,
    /// Who may see its arguments.
    pub heard: Audience,
    /// Who may see its arguments and its result, and the first stranger who is behind either.
    pub audience: Audience,
    pub stranger: Option<String>,
}

impl Traces {
    pub async fn of(tx: &mut Tx, agent: &str, since: DateTime<Utc>) -> Result<Self> {
        let moments = tx.moments_of(agent, since, MOST_MOMENTS).await?;
        let ids = Vec::from_iter(moments.iter().flat_map(|it| &it.outcomes).filter_map(Submitted::action));
        let mut actions = HashMap::new();
        for batch in ids.chunks(BATCH) {
            for mut action in tx.actions(batch).await? {
                action.result.take_if(|result| result.to_string().len() > LARGEST_RESULT);
                actions.insert(action.id.0, action);
            }
        }
        let mut traces = Self { usd: moments.iter().map(|moment| moment.usd).collect(), ..Self::default() };
        let turns = Vec::from_iter((0..).zip(&moments));
        for wakeup in turns.chunk_by(|(_, a), (_, b)| a.task == b.task && a.kind != "rest") {
            if wakeup[0].1.kind == "event" && wakeup[wakeup.len() - 1].1.kind == "rest" {
                traces.add(wakeup, &mut actions);
            }
        }
        traces.all.sort_by_key(|trace| trace.calls[0].id);
        Ok(traces)
    }

    fn add(&mut self, wakeup: &[(i64, &Moment)], actions: &mut HashMap<i64, Action>) {
        // An event's text starts with its time, which the agent was not asked about.
        let texts = wakeup.iter().map_while(|(_, moment)| moment.text.as_deref());
        let request =
            Vec::from_iter(texts.map(|text| text.split_once(", ").map_or(text, |(_, rest)| rest))).join("\n");
        let mut calls = Vec::new();
        for (turn, moment) in wakeup {
            for (call, outcome) in moment.calls.iter().zip(&moment.outcomes) {
                let Some(action) = outcome.action().and_then(|id| actions.remove(&id.0)) else { continue };
                let tool = action.call.tool.clone();
                let kind = match action.call.risk {
                    _ if routine::is_for_bearings(&tool) || tool == "memory.search" => continue,
                    _ if routine::is_tool(&tool) || action.pruned || action.progress() != Progress::Over => {
                        Kind::Barrier
                    }
                    Risk::Read => Kind::Read,
                    _ => Kind::Effect,
                };
                let (id, failed) = (action.id.0, !action.went_well());
                let (audience, stranger) = (
                    heard_in(&action.origin.place, &action.audience.narrowed(&action.origin.heard)),
                    action.origin.tainted_by.or(action.stranger),
                );
                let resources = if tool == REPLY { Vec::new() } else { action.call.resources };
                let heard = heard_in(&action.origin.place, &action.origin.heard);
                self.facts.insert(id, Facts { task: moment.task, resources, heard, audience, stranger });
                let (args, result) = (call.args.clone(), action.result.unwrap_or_default());
                calls.push(Call { id, tool, args, result, failed, kind, turn: *turn });
            }
        }
        self.all.extend((!calls.is_empty()).then(|| Arc::new(Trace { request, calls })));
    }

    pub fn calls<'a>(&'a self, trial: &'a Trial) -> impl Iterator<Item = &'a Call> + Clone {
        trial.calls.iter().map(|at| &self.all[trial.trace].calls[*at])
    }

    pub fn facts<'a>(&'a self, trial: &'a Trial) -> impl Iterator<Item = &'a Facts> {
        self.calls(trial).map(|call| &self.facts[&call.id])
    }

    pub fn heard_by(&self, call: &Call) -> &Audience {
        &self.facts[&call.id].heard
    }

    /// What each model turn of the occurrence cost.
    pub fn costs(&self, trial: &Trial) -> Vec<f64> {
        let turns = BTreeSet::from_iter(self.calls(trial).map(|call| call.turn));
        turns.into_iter().map(|turn| self.usd[turn as usize]).collect()
    }
}
