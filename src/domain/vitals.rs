//! How a task's present piece of work is going, and the signs that it is not.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::action::{Action, ActionState, Progress};
use super::check::Goal;
use super::history::{Step, Submitted};
use super::id::ActionId;
use super::memory::terms::fingerprint;
use super::routing::Route;
use super::text::{brief, code};
use super::units::Span;
use super::written;

const CALLS_KEPT: usize = 64;
pub const MOST_GOALS: usize = 10;
/// Calls that change nothing but the task's own notes.
const PLANNING: [&str; 4] = ["plan.update", "plan.check", "memory.search", "tool.load"];

/// It is stored as JSON, and starts afresh with each wake-up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    pub failures: u32,
    pub failures_in_a_row: u32,
    planning_in_a_row: u32,
    /// A digest of each of the latest calls, with its outcome.
    calls: Vec<String>,
    /// The checks that it has set itself.
    pub goals: Vec<Goal>,
    pub closing: Option<Closing>,
    pub sent_back: u32,
    /// It has done nothing since it was last sent back.
    pub is_idle: bool,
    /// The account that its place was last given.
    pub told: String,

    /// The next rung of its ladder, and what came of those before it.
    pub rung: usize,
    pub tried: Vec<String>,
    pub awaits_help: bool,
    /// The model that the ladder has moved it to.
    pub model: Option<String>,
    /// Who takes the next step, since a rule did not leave it to the model that first proposed it.
    pub redo: Option<Route>,
}

/// A conclusion that is held until it has been checked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Closing {
    pub answer: String,
    pub reason: String,
    /// Each goal with its read, or why it has none. None until they are started.
    pub checks: Option<Vec<(Goal, Result<ActionId, String>)>>,
    /// It goes to the manager with this, once its work has been undone.
    pub trouble: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Consequence {
    Ignore,
    /// The model is told.
    Warn,
    /// And the next rung of the ladder is taken.
    Recover,
    /// The task goes to its manager.
    Pause,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(
    deny_unknown_fields,
    bound = "T: Deserialize<'de>",
    expecting = "keys such as `{ at: 3, then: warn }`"
)]
struct Threshold<T> {
    at: Option<T>,
    #[serde(default, deserialize_with = "written::word")]
    then: Option<Consequence>,
}

type Count = std::num::NonZeroU16;

/// A definition's `evaluate`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    repeats: Option<Threshold<Count>>,
    planning: Option<Threshold<Count>>,
    failures: Option<Threshold<Count>>,
    slow: Option<Threshold<Span>>,
    send_backs: Option<u8>,
}

impl Thresholds {
    pub fn send_backs(&self) -> u32 {
        self.send_backs.map_or(2, u32::from)
    }
}

pub struct Finding {
    pub then: Consequence,
    /// For people, and for the model.
    pub trouble: String,
    pub advice: &'static str,
}

impl Vitals {
    /// What outlasts a wake-up that ends in a wait, or is tried again.
    pub fn renewed(&self) -> Self {
        Self { goals: self.goals.clone(), ..Self::default() }
    }

    /// Takes in a step and its outcomes, and gives the gravest finding. A count is found each time that it
    /// reaches a multiple of its threshold.
    pub fn evaluate(&mut self, thresholds: &Thresholds, step: &Step, actions: &[Action]) -> Option<Finding> {
        let mut findings = Vec::new();
        let mut count =
            |count: u32, stated: Option<Threshold<Count>>, usual: (u16, _), trouble: String, advice| {
                let at = stated.and_then(|it| it.at).map_or(usual.0, u16::from);
                let then = stated.and_then(|it| it.then).unwrap_or(usual.1);
                findings.extend((count > 0 && count.is_multiple_of(at.into())).then_some(Finding {
                    then,
                    trouble,
                    advice,
                }));
            };
        let mut only_plans = true;
        for (call, outcome) in step.turn.calls.iter().zip(&step.outcomes) {
            let action = actions.iter().find(|action| Some(action.id) == outcome.action());
            let tool = action.map_or_else(|| brief(&call.name), |action| action.call.tool.clone());
            if ["converge", "wait"].contains(&tool.as_str()) {
                continue;
            }
            only_plans &= PLANNING.contains(&tool.as_str());
            self.is_idle &= PLANNING.contains(&tool.as_str()) && tool != "plan.check";

            // A read that gives something new is no repeat.
            let came = action
                .map(|it| (it.state, it.result.as_ref().filter(|_| it.call.risk == steward_api::Risk::Read)));
            let digest = fingerprint(&format!("{tool} {} {came:?}", call.args));
            self.calls.drain(..(self.calls.len() + 1).saturating_sub(CALLS_KEPT));
            self.calls.push(digest.clone());
            // A command may give something else after each edit, so only an unbroken run of it counts.
            let is_command = action.is_some_and(|it| it.call.risk == steward_api::Risk::Sandbox);
            let same = self
                .calls
                .iter()
                .rev()
                .take_while(|it| !is_command || **it == digest)
                .filter(|it| **it == digest);
            let times = same.count() as u32;
            let trouble =
                format!("it made the same call of {} {times} times, with the same outcome", code(&tool));
            count(
                times * u32::from(times > 1),
                thresholds.repeats,
                (3, Consequence::Recover),
                trouble,
                "Do something else, or say that you are stuck.",
            );

            // A ruling is no failure, and nor is a wait.
            match (outcome, action) {
                (_, Some(it)) if it.progress() != Progress::Over => {}
                (_, Some(it))
                    if matches!(
                        it.state,
                        ActionState::Denied | ActionState::Shadowed | ActionState::Cancelled
                    ) => {}
                (_, Some(it)) if it.went_well() && PLANNING.contains(&tool.as_str()) => {}
                (Submitted::Action(_), Some(it)) if it.went_well() => self.failures_in_a_row = 0,
                _ => {
                    (self.failures, self.failures_in_a_row) = (self.failures + 1, self.failures_in_a_row + 1);
                    let trouble = match self.failures_in_a_row {
                        1 => format!("its call of {} failed", code(&tool)),
                        times => format!("{times} calls in a row failed, the last of {}", code(&tool)),
                    };
                    let advice = "Find the cause before you go on, and repeat only what is known not to have happened.";
                    count(
                        self.failures_in_a_row,
                        thresholds.failures,
                        (3, Consequence::Recover),
                        trouble,
                        advice,
                    );
                }
            }
        }
        self.planning_in_a_row = if only_plans { self.planning_in_a_row + 1 } else { 0 };
        let trouble = format!("it planned for {} steps without acting", self.planning_in_a_row);
        count(
            self.planning_in_a_row,
            thresholds.planning,
            (4, Consequence::Warn),
            trouble,
            "Take the next step of your plan.",
        );

        let slow = thresholds.slow.and_then(|it| it.at).map_or(TimeDelta::minutes(2), |span| span.0);
        findings.extend((step.took_ms > slow.num_milliseconds()).then(|| Finding {
            then: thresholds.slow.and_then(|it| it.then).unwrap_or(Consequence::Warn),
            trouble: format!("a step took {} seconds", step.took_ms / 1000),
            advice: "Take smaller steps.",
        }));
        findings.into_iter().filter(|it| it.then > Consequence::Ignore).max_by_key(|it| it.then as u8)
    }
}
