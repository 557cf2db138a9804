//! What people can tell Steward to do. Each command is a call of one built-in tool.

use serde::{Deserialize, Serialize};
use serde_json::json;
use steward_api::Risk;

use super::action::Proposal;
use super::id::{ActionId, ApprovalId, ScheduleId, TaskId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "tool", content = "args")]
pub enum Command {
    #[serde(rename = "report.help")]
    Help {},
    #[serde(rename = "report.status")]
    Status { agent: Option<String> },
    #[serde(rename = "report.inbox")]
    Inbox {},
    #[serde(rename = "report.why")]
    Why { subject: Subject },
    #[serde(rename = "report.schedules")]
    Schedules {},
    #[serde(rename = "approval.approve")]
    Approve { approval: ApprovalId },
    #[serde(rename = "approval.deny")]
    Deny { approval: ApprovalId, reason: Option<String> },
    /// With no task, it stops all work in the place where it is said.
    #[serde(rename = "task.stop")]
    Stop { task: Option<TaskId> },
    #[serde(rename = "action.resolve")]
    Resolve { action: ActionId, done: bool },
    #[serde(rename = "agent.wake")]
    Wake { agent: String, note: Option<String> },
    /// `who` is `me`, a person or an agent. `when` is kept as typed, to be read in the sender's zone.
    #[serde(rename = "reminder.set")]
    Remind { who: String, when: String, text: String },
    #[serde(rename = "reminder.cancel")]
    Cancel { schedule: ScheduleId },
    #[serde(rename = "report.whoami")]
    Whoami {},
    /// With no code it asks for one, from the account that is to be linked.
    #[serde(rename = "person.link")]
    Link { code: Option<String> },
    #[serde(rename = "person.unlink")]
    Unlink { account: String },
    /// `until` is kept as typed, to be read in the sender's zone.
    #[serde(rename = "person.away")]
    Away { until: String, cover: String },
    #[serde(rename = "person.back")]
    Back {},
    #[serde(rename = "person.answer")]
    Answer { question: ActionId, text: String },
}

/// What `why` can be asked about.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Subject {
    Task(TaskId),
    Action(ActionId),
    Approval(ApprovalId),
}

impl Command {
    /// What commands start with.
    pub const WORDS: [&str; 16] = [
        "help",
        "status",
        "inbox",
        "approve",
        "deny",
        "stop",
        "resolve",
        "why",
        "wake",
        "remind",
        "schedules",
        "whoami",
        "link",
        "unlink",
        "away",
        "answer",
    ];

    pub const TOOLS: [&str; 18] = [
        "person.answer",
        "person.away",
        "person.back",
        "person.link",
        "person.unlink",
        "report.whoami",
        "action.resolve",
        "agent.wake",
        "approval.approve",
        "approval.deny",
        "reminder.cancel",
        "reminder.set",
        "report.help",
        "report.inbox",
        "report.schedules",
        "report.status",
        "report.why",
        "task.stop",
    ];

    /// The call that it stands for, about these actors.
    pub fn proposal(&self, actor: &str, resources: Vec<String>) -> Proposal {
        let mut call = json!(self);
        let tool = call["tool"].as_str().unwrap_or_default().to_owned();
        let risk = match self {
            Self::Approve { .. } | Self::Deny { .. } | Self::Resolve { .. } => Risk::Critical,
            _ if tool.starts_with("report.") => Risk::Read,
            _ => Risk::Write,
        };
        Proposal { actor: actor.into(), tool, args: call["args"].take(), risk, resources }
    }

    pub fn of(call: &Proposal) -> Option<Self> {
        let known = Self::TOOLS.contains(&call.tool.as_str());
        known.then(|| serde_json::from_value(json!({ "tool": call.tool, "args": call.args })).ok())?
    }

    /// The approval that it decides.
    pub fn decides(&self) -> Option<ApprovalId> {
        match self {
            Self::Approve { approval } | Self::Deny { approval, .. } => Some(*approval),
            _ => None,
        }
    }

    /// The word that it starts with.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Help {} => "help",
            Self::Status { .. } => "status",
            Self::Inbox {} => "inbox",
            Self::Why { .. } => "why",
            Self::Schedules {} | Self::Cancel { .. } => "schedules",
            Self::Approve { .. } => "approve",
            Self::Deny { .. } => "deny",
            Self::Stop { .. } => "stop",
            Self::Resolve { .. } => "resolve",
            Self::Wake { .. } => "wake",
            Self::Remind { .. } => "remind",
            Self::Whoami {} => "whoami",
            Self::Link { .. } => "link",
            Self::Unlink { .. } => "unlink",
            Self::Away { .. } | Self::Back {} => "away",
            Self::Answer { .. } => "answer",
        }
    }
}
