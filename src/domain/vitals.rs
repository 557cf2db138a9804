//! How a task's present piece of work is going, and the signs that it is not.

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use steward_api::Risk;

use super::action::{Action, ActionState, Progress};
use super::check::Goal;
use super::history::{Step, ToolCall};
use super::id::ActionId;
use super::memory::terms::fingerprint;
use super::routing::Route;
use super::text::code;
use super::units::Span;
use super::written;

const CALLS_KEPT: usize = 64;
/// After so many steps in a row with something new that went well, a task is out of trouble.
const MENDED_AFTER: u32 = 5;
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
    gains_in_a_row: u32,
    /// A digest of each of the latest calls with its outcome, and whether it was a read.
    calls: Vec<(String, bool)>,
    /// The checks that it has set itself.
    pub goals: Vec<Goal>,
    pub closing: Option<Closing>,
    pub sent_back: u32,
    /// It has done nothing since it was last sent back.
    pub is_idle: bool,
    /// The account that its place was last given.
    pub told: String,
    /// The doubts that its manager has been given. They outlast every wake-up.
    pub handed_over: Vec<ActionId>,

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
    /// It was sent back and has chosen to wait, so it is not converging.
    pub waits: bool,
    /// Each goal with its read, or why it has none. None until they are started.
    pub checks: Option<Vec<(Goal, Result<ActionId, String>)>>,
    /// It goes to the manager with this, once its work has been undone.
    pub trouble: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize, JsonSchema)]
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

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    bound = "T: Deserialize<'de>",
    expecting = "keys such as `{ at: 3, then: warn }`"
)]
#[schemars(bound = "T: JsonSchema")]
struct Threshold<T> {
    /// From how much it counts.
    at: Option<T>,
    /// What follows.
    #[serde(default, deserialize_with = "written::word")]
    then: Option<Consequence>,
}

type Count = std::num::NonZeroU16;

/// A definition's `evaluate`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    /// One call with one outcome. By default, `recover` at 3.
    repeats: Option<Threshold<Count>>,
    /// Steps in a row that only plan. By default, `warn` at 4.
    planning: Option<Threshold<Count>>,
    /// Steps in a row with a call that goes wrong. By default, `recover` at 3.
    failures: Option<Threshold<Count>>,
    /// A model call that took this long. By default, `warn` at `2m`.
    slow: Option<Threshold<Span>>,
    /// How often it is sent back to work over a check that does not hold. By default, 2.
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
        Self { goals: self.goals.clone(), ..self.afresh() }
    }

    pub fn afresh(&self) -> Self {
        Self { handed_over: self.handed_over.clone(), ..Self::default() }
    }

    /// Notes a call, and says how often it has been made with this outcome.
    fn times(&mut self, call: &ToolCall, action: Option<&Action>) -> u32 {
        let risk = action.map(|it| it.call.risk);
        let is_read = risk == Some(Risk::Read);
        // A read that gives something new is no repeat.
        let came = action.map(|it| (it.state, it.result.as_ref().filter(|_| is_read)));
        let digest = fingerprint(&format!("{} {} {came:?}", call.name, call.args));
        // Nor is one that follows a new change.
        if !is_read && action.is_some_and(Action::went_well) && self.calls.iter().all(|it| it.0 != digest) {
            self.calls.retain(|(_, is_read)| !is_read);
        }
        self.calls.drain(..(self.calls.len() + 1).saturating_sub(CALLS_KEPT));
        self.calls.push((digest.clone(), is_read));
        // A command may give something else after each edit, so only an unbroken run of it counts.
        let latest = self.calls.iter().rev().take_while(|it| risk != Some(Risk::Sandbox) || it.0 == digest);
        latest.filter(|it| it.0 == digest).count() as u32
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
        let (mut only_plans, mut has_gained, mut failed) = (true, false, None);
        for (call, outcome) in step.turn.calls.iter().zip(&step.outcomes) {
            let action = actions.iter().find(|action| Some(action.id) == outcome.action());
            let tool = action.map_or("", |action| &action.call.tool);
            if ["converge", "wait"].contains(&tool) {
                continue;
            }
            let plans = PLANNING.contains(&tool);
            only_plans &= plans;
            self.is_idle &= plans && tool != "plan.check";
            // People read this, so it repeats no name that the model made up.
            let what = action.map_or("invalid call".into(), |_| format!("call of {}", code(tool)));

            let times = self.times(call, action);
            let trouble = format!("it made the same {what} {times} times, with the same outcome");
            let advice = "Do something else, or say that you are stuck.";
            count(
                times * u32::from(times > 1),
                thresholds.repeats,
                (3, Consequence::Recover),
                trouble,
                advice,
            );

            match action {
                Some(it) if it.went_well() && !plans => {
                    self.failures_in_a_row = 0;
                    has_gained |= times == 1;
                }
                Some(it) if !is_failure(it) => {}
                _ => (self.failures, failed) = (self.failures + 1, Some(what)),
            }
        }
        // The calls of one step were made before any of their outcomes was seen, so they count once.
        if let Some(what) = &failed {
            self.failures_in_a_row += 1;
            let trouble = match self.failures_in_a_row {
                1 => format!("its {what} failed"),
                times => format!("{times} steps in a row failed, the last with its {what}"),
            };
            let advice =
                "Find the cause before you go on, and repeat only what is known not to have happened.";
            count(self.failures_in_a_row, thresholds.failures, (3, Consequence::Recover), trouble, advice);
        }
        self.gains_in_a_row = if has_gained && failed.is_none() { self.gains_in_a_row + 1 } else { 0 };
        if self.gains_in_a_row >= MENDED_AFTER && self.sent_back == 0 {
            self.rung = 0;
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

/// A ruling is no failure, nor is a wait, nor is a command that ran and gave its verdict.
fn is_failure(action: &Action) -> bool {
    let is_ruled_out =
        matches!(action.state, ActionState::Denied | ActionState::Shadowed | ActionState::Cancelled);
    let has_run = action.call.risk == Risk::Sandbox && action.result.is_some();
    action.progress() == Progress::Over && !action.went_well() && !is_ruled_out && !has_run
}
