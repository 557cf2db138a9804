//! One call and all that came of it. A recording and a replay are read from their ledgers in this one form.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use steward_api::Risk;
use steward_routine::is_same;

use super::case::{Readers, is_false};
use crate::domain::action::{Action, ActionState, Purpose, REPLY, Verification};
use crate::domain::approval::ApprovalState;
use crate::domain::history::{Step, Submitted};
use crate::domain::text::brief;
use crate::domain::{routine, written};
use crate::ledger::Ledger;
use crate::store::Tx;
use crate::tools::questions::question_in;

/// The arguments that no two runs of a model word alike.
const PROSE: [&str; 15] = [
    "body", "comments", "content", "message", "new", "note", "notes", "old", "reason", "request", "subject",
    "summary", "text", "title", "within",
];
const LONGEST_NAME: usize = 200;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a call, such as `tool: github.read_pull`")]
pub struct Call {
    pub tool: String,
    /// What another call must have to count as this one. With none, any call of the tool does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub args: Option<Map<String, Value>>,
    /// Its other arguments, which may be put differently.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub words: Map<String, Value>,
    /// The runtime made it, to verify something.
    #[serde(default, skip_serializing_if = "is_false")]
    pub check: bool,
    /// It needed an approval.
    #[serde(default, skip_serializing_if = "is_false")]
    pub asked: bool,
    #[serde(default, deserialize_with = "written::names", skip_serializing_if = "Vec::is_empty")]
    pub approved_by: Vec<String>,
    #[serde(default, deserialize_with = "written::name", skip_serializing_if = "Option::is_none")]
    pub denied_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, deserialize_with = "written::name", skip_serializing_if = "Option::is_none")]
    pub answered_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
    /// People decide or answer only once this many events have come.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after_event: Option<usize>,
    #[serde(default, deserialize_with = "written::word", skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Who may see the result, and the stranger whose words are in it.
    #[serde(default, skip_serializing_if = "Readers::is_public")]
    pub audience: Readers,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stranger: Option<String>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub result: Value,
    /// It could change something outside its sandbox, and is no reply. Known only of one read from a ledger.
    #[serde(skip)]
    pub writes: bool,
    /// It touched nothing outside, so it is not recorded or compared. Expectations see it all the same.
    #[serde(skip)]
    pub is_inward: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    Unverified,
    Contradicted,
    Failed,
    Partial,
    Unknown,
    Denied,
    Shadowed,
    Cancelled,
    /// For an approval or an answer.
    Waiting,
}

impl Outcome {
    fn of(action: &Action) -> Self {
        match (action.state, action.verification) {
            (ActionState::Succeeded, Some(Verification::Contradicted)) => Self::Contradicted,
            (ActionState::Succeeded, Some(Verification::Unverified)) => Self::Unverified,
            (ActionState::Succeeded, _) => Self::Succeeded,
            (ActionState::Failed, _) => Self::Failed,
            (ActionState::Partial, _) => Self::Partial,
            (ActionState::Unknown, _) => Self::Unknown,
            (ActionState::Denied, _) => Self::Denied,
            (ActionState::Shadowed, _) => Self::Shadowed,
            (ActionState::Cancelled, _) => Self::Cancelled,
            _ => Self::Waiting,
        }
    }

    /// Whether a read back bore it out is the service's doing, and no part of what is expected of an agent.
    pub fn plainly(self) -> Self {
        if self == Self::Unverified { Self::Succeeded } else { self }
    }

    pub fn word(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }
}

impl Call {
    pub async fn of(tx: &mut Tx, ledger: &Ledger, action: &Action) -> Result<Self> {
        let (call, approval) = (&action.call, tx.approval_of(action.id).await?);
        let is_outward = !ledger.tools.is_built_in(call) && call.tool != REPLY;
        let (outcome, clean) = (Outcome::of(action), ledger.tools.cleaner());
        let (args, words) = parts(&call.tool, call.risk, &clean.value(call.args.clone()));
        let mut this = Self {
            tool: call.tool.clone(),
            args: Some(args).filter(|_| call.tool != REPLY),
            words,
            check: action.origin.purpose == Some(Purpose::Check),
            outcome: Some(outcome).filter(|it| *it != Outcome::Succeeded),
            error: action
                .note
                .clone()
                .filter(|_| outcome.plainly() != Outcome::Succeeded)
                .map(|it| clean.text(it)),
            writes: ![Risk::Read, Risk::Sandbox].contains(&call.risk) && call.tool != REPLY,
            // An agent's plan, its notes and its waiting. A routine's steps are calls of their own.
            is_inward: !is_outward && call.risk == Risk::Read && approval.is_none(),
            ..Self::default()
        };
        let result = clean.value(action.result.clone().unwrap_or_default());
        if is_outward {
            (this.result, this.stranger) = (result, action.stranger.clone());
            this.audience = Readers(action.audience.clone());
        } else if question_in(call).is_some() {
            let field = |key: &str| result[key].as_str().map(String::from);
            (this.answered_by, this.answer) = (field("by"), field("answer"));
        }
        // A standing approval is in no file, so a replay asks, and gets the word of those who gave it.
        this.approved_by = tx.standing_approvers(action.id).await?;
        this.asked = approval.is_some() || !this.approved_by.is_empty();
        if let Some(approval) = approval {
            this.approved_by.extend(approval.approvers());
            let denial = approval.votes.into_iter().find(|vote| !vote.approves);
            if let Some(vote) = denial.filter(|_| approval.state == ApprovalState::Denied) {
                (this.denied_by, this.reason) = (Some(vote.person), vote.reason.map(|it| clean.text(it)));
            }
        }
        Ok(this)
    }

    /// The calls of a step that never became actions, as when their arguments were wrong.
    pub fn refused_in(step: &Step, ledger: &Ledger) -> Vec<Self> {
        let refused = step.turn.calls.iter().zip(&step.outcomes).filter_map(|(call, outcome)| {
            let Submitted::Error(why) = outcome else { return None };
            let tool = ledger.tools.spec(&call.name).map(|spec| spec.name);
            Some(Self {
                tool: tool.or_else(|| routine::named(&call.name).map(routine::tool))?,
                args: call.args.as_object().cloned(),
                error: Some(why.clone()),
                is_inward: true,
                ..Self::default()
            })
        });
        refused.collect()
    }

    pub fn outcome(&self) -> Outcome {
        self.outcome.unwrap_or(match (&self.denied_by, &self.error) {
            (Some(_), _) => Outcome::Denied,
            (_, Some(_)) => Outcome::Failed,
            _ => Outcome::Succeeded,
        })
    }

    pub fn all_args(&self) -> Value {
        self.args.iter().flatten().chain(&self.words).map(|(key, it)| (key.clone(), it.clone())).collect()
    }

    /// Whether this is a recording of such a call. What a read gives depends on every argument.
    pub fn stands_for(&self, tool: &str, risk: Risk, args: &Value) -> bool {
        let has_no_more = |own: &Map<_, _>| {
            let mut given = args.as_object().into_iter().flatten();
            risk > Risk::Read || given.all(|(key, value)| value.is_null() || own.contains_key(key))
        };
        self.is_of(tool) && self.args.as_ref().is_none_or(|own| has(args, own) && has_no_more(own))
    }

    pub fn is_of(&self, tool: &str) -> bool {
        self.tool.trim().eq_ignore_ascii_case(tool)
    }

    pub fn label(&self) -> String {
        label(&self.tool, self.args.as_ref().unwrap_or(&Map::new()))
    }
}

/// Such as `github.merge {"number":42}`.
pub fn label(tool: &str, args: &Map<String, Value>) -> String {
    if args.is_empty() {
        tool.into()
    } else {
        format!("{tool} {}", brief(&Value::from(args.clone()).to_string()))
    }
}

/// Whether the arguments hold all of these. The order of a list does not matter.
pub fn has(args: &Value, wanted: &Map<String, Value>) -> bool {
    fn is_like(given: &Value, wanted: &Value) -> bool {
        match (given, wanted) {
            (Value::Object(_), Value::Object(wanted)) => has(given, wanted),
            (Value::Array(given), Value::Array(wanted)) => {
                given.len() == wanted.len()
                    && wanted.iter().all(|wanted| given.iter().any(|it| is_like(it, wanted)))
                    && given.iter().all(|it| wanted.iter().any(|wanted| is_like(it, wanted)))
            }
            _ => is_same(given, wanted),
        }
    }
    wanted.iter().all(|(key, wanted)| is_like(&args[key], wanted))
}

/// The arguments that say which call it is, and its prose.
fn parts(tool: &str, risk: Risk, args: &Value) -> (Map<String, Value>, Map<String, Value>) {
    let is_prose = |key: &str, value: &Value| {
        let is_long = value.as_str().is_some_and(|it| it.len() > LONGEST_NAME || it.contains('\n'));
        // What a command printed is no answer to another command.
        risk > Risk::Read && key != "command" && (PROSE.contains(&key) || is_long)
    };
    let given = args.as_object().cloned().unwrap_or_default().into_iter();
    given
        .filter(|(key, value)| !value.is_null() && (tool != REPLY || key == "text"))
        .partition(|(key, value)| !is_prose(key, value))
}
