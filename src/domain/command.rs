//! What people can tell Steward to do. Each command is a call of one built-in tool.

use serde::{Deserialize, Serialize};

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
        }
    }
}
