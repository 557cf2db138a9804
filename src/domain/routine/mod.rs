//! A tool that is a script: one that was found in an agent's work, or that a person wrote.

mod file;
mod promises;
pub mod words;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use steward_api::Audience;
use steward_routine::{Script, Signature, UNFINISHED};

pub use self::file::{FOLDER, Head, Test, TestCall, check_name, parse, render};
pub use self::promises::conforms;
use super::id::{ActionId, ArtifactId};

/// How the name of each routine's tool starts.
const FAMILY: &str = "routine.";
/// The runtime's request, in an agent's name, that a routine be offered to it.
pub const ADOPT: &str = "routines.adopt";
/// The tools with which a model keeps its bearings. They are no part of any work.
const BEARINGS: [&str; 7] =
    ["wait", "converge", "plan.update", "plan.check", "tool.load", "skill.load", "action.list"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum State {
    /// It is in shadow.
    Candidate,
    /// Its agent's manager has been asked.
    Proposed,
    Active,
    Declined,
    Withdrawn,
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Routine {
    /// Set when it is stored.
    pub id: i64,
    pub name: String,
    pub version: i32,
    /// Whose traces it was found in. None for a file.
    pub agent: Option<String>,
    #[sqlx(json)]
    pub head: Head,
    pub code: String,
    pub state: State,
    /// Why it was declined or withdrawn.
    pub reason: Option<String>,
    /// The schemas of its tools, as it first knew them.
    #[sqlx(json)]
    pub schemas: Map<String, Value>,
    #[sqlx(json(nullable))]
    pub signature: Option<Signature>,
    #[sqlx(json)]
    pub evidence: Evidence,
    /// Who may see the constants in its code. Each run starts with this.
    #[sqlx(json)]
    pub audience: Audience,
    /// The first stranger whom the work behind it had read. Its runs are clean, since a person adopted it.
    pub stranger: Option<String>,
    pub artifact: Option<ArtifactId>,
    /// The action that asks the manager to adopt it.
    pub request: Option<ActionId>,
    /// The latest action when it was found, or when it was withdrawn.
    pub mark: ActionId,
    pub created_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
}

/// How a routine compares with what its agent did. All is zero for a file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub derived: Tally,
    pub held_out: Tally,
    pub shadow: Tally,
    /// On average, in an occurrence: the agent's calls, the model turns that made them, and what those cost.
    pub calls: f64,
    pub turns: f64,
    pub usd: f64,
}

/// Counts of occurrences.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// The script foresaw the agent's calls, or made others.
    pub same: usize,
    pub different: usize,
    /// How it ended where it did not differ, if only after its first call.
    pub finished: usize,
    pub failing: usize,
    pub unfinished: usize,
    /// It stopped short, and the agent went on to another effect.
    pub continued: usize,
}

/// A call of a routine.
#[derive(sqlx::FromRow)]
pub struct Run {
    pub action: ActionId,
    pub routine: i64,
    /// The actions that its script has made, in order.
    pub calls: Vec<ActionId>,
    /// None if it has not ended, or says nothing of its routine.
    pub went_well: Option<bool>,
    pub saved_calls: i32,
    pub saved_usd: f64,
}

/// What all the versions of a routine have done.
#[derive(Default, sqlx::FromRow)]
pub struct Record {
    pub calls: i64,
    pub failures: i64,
    pub unfinished: i64,
    pub saved_calls: i64,
    pub saved_usd: f64,
}

impl Routine {
    pub fn new(name: &str, head: Head, code: String, now: DateTime<Utc>) -> Self {
        Self {
            id: 0,
            name: name.into(),
            version: head.version.map_or(1, |version| version.get().into()),
            agent: None,
            expires_at: head.expires.map(|day| day.and_time(Default::default()).and_utc()),
            head,
            code,
            state: State::Active,
            reason: None,
            schemas: Map::new(),
            signature: None,
            evidence: Evidence::default(),
            audience: Audience::Public,
            stranger: None,
            artifact: None,
            request: None,
            mark: ActionId(0),
            created_at: now,
        }
    }

    pub fn tool(&self) -> String {
        tool(&self.name)
    }

    pub fn script(&self) -> Script {
        self.head.script(&self.code)
    }

    pub fn is_live(&self) -> bool {
        matches!(self.state, State::Candidate | State::Proposed | State::Active)
    }

    pub fn is_for(&self, agent: &str) -> bool {
        self.head.is_for(agent)
    }

    /// Whether this result is how a routine that was found says that it came to a choice in which no arm applied.
    pub fn is_unfinished(&self, result: &Value) -> bool {
        self.agent.is_some() && result.get(UNFINISHED).is_some()
    }

    /// As a file that could be put beside the agents.
    pub fn source(&self) -> String {
        let version = u16::try_from(self.version).ok().and_then(std::num::NonZeroU16::new);
        render(&Head { version, ..self.head.clone() }, &self.code)
    }
}

impl Evidence {
    pub fn total(&self, count: impl Fn(&Tally) -> usize) -> usize {
        [self.derived, self.held_out, self.shadow].iter().map(count).sum()
    }

    /// How often the work went all the way when the agent did it by hand. Some work is there to find failures.
    pub fn success_rate(&self) -> f64 {
        let (finished, short) =
            (self.total(|it| it.finished).max(1), self.total(|it| it.failing + it.unfinished));
        finished as f64 / (finished + short) as f64
    }

    /// The model turns that so many calls would have taken, less the one that calls the routine.
    pub fn turns_saved(&self, calls: usize) -> i32 {
        let turns_a_call = if self.calls > 0.0 { self.turns / self.calls } else { 1.0 };
        ((calls as f64 * turns_a_call).round() as i32 - 1).max(0)
    }
}

pub fn tool(name: &str) -> String {
    format!("{FAMILY}{name}")
}

pub fn is_tool(tool: &str) -> bool {
    tool.starts_with(FAMILY)
}

/// The routine that a tool's name stands for, as a grant or as a model writes it.
pub fn named(tool: &str) -> Option<&str> {
    tool.strip_prefix(FAMILY).or_else(|| tool.strip_prefix("routine_"))
}

pub fn is_for_bearings(tool: &str) -> bool {
    BEARINGS.contains(&tool)
}
