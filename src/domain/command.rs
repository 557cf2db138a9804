//! What people can tell Steward to do. Each command is a call of one built-in tool, which an agent
//! with a grant for it can call too.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use steward_api::{Recovery, Risk, Spec};

use super::action::Proposal;
use super::id::{ActionId, ApprovalId, EventId, GrantId, MemoryId, ScheduleId, ShortcutId, TaskId};
use super::memory;
use super::units::Span;

/// A variant's comment is its tool's description. Times are kept as typed, to be read in the sender's zone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "tool", content = "args", deny_unknown_fields)]
pub enum Command {
    /// List the commands.
    #[serde(rename = "report.help")]
    Help {},
    /// Show what is running, waiting, failed, verified or in doubt.
    #[serde(rename = "report.status")]
    Status { agent: Option<String>, only: Option<Topic> },
    /// List the agents.
    #[serde(rename = "report.agents")]
    Agents {},
    /// Show what waits for you.
    #[serde(rename = "report.inbox")]
    Inbox {},
    /// Show how a task, an action or an approval came about.
    #[serde(rename = "report.why")]
    Why {
        #[schemars(with = "String")]
        subject: Subject,
    },
    /// Show everyone's schedules.
    #[serde(rename = "report.schedules")]
    Schedules {},
    /// Show your accounts, roles and grants.
    #[serde(rename = "report.whoami")]
    Whoami {},
    /// Show who gave what to whom, and its use.
    #[serde(rename = "report.grants")]
    Grants { actor: Option<String> },
    /// Show what was spent, by agent, model and day.
    #[serde(rename = "report.usage")]
    Usage {
        #[schemars(with = "Option<String>")]
        over: Option<Span>,
    },
    /// Show what an agent would have done, beside what people did.
    #[serde(rename = "report.shadow")]
    Shadow { agent: String },
    /// Show how each version of an agent has done.
    #[serde(rename = "report.scorecards")]
    Scorecards {
        agent: Option<String>,
        #[schemars(with = "Option<String>")]
        over: Option<Span>,
    },
    /// Keep a status message up to date here.
    #[serde(rename = "status.pin")]
    PinStatus { agent: Option<String> },
    /// Stop that.
    #[serde(rename = "status.unpin")]
    UnpinStatus {},
    /// Get a report here at times such as "every monday at 9".
    #[serde(rename = "digest.set")]
    Digest { report: String, when: String },

    /// List the routines, and what they have saved.
    #[serde(rename = "report.routines")]
    Routines {},
    /// Look for routines now.
    #[serde(rename = "routines.find")]
    FindRoutines {},
    /// Withdraw a routine.
    #[serde(rename = "routines.retire")]
    RetireRoutine { routine: String },

    /// Approve a request. With `always`, such as "7d", such calls need no approval for that long.
    #[serde(rename = "approval.approve")]
    Approve {
        approval: ApprovalId,
        #[schemars(with = "Option<String>")]
        always: Option<Span>,
    },
    /// Deny a request.
    #[serde(rename = "approval.deny")]
    Deny { approval: ApprovalId, reason: Option<String> },
    /// Turn an action that was shadowed into a request.
    #[serde(rename = "approval.adopt")]
    Adopt { action: ActionId },
    /// Say whether an action with an unknown outcome happened.
    #[serde(rename = "action.resolve")]
    Resolve { action: ActionId, done: bool },

    /// Take back what actions did, the latest first.
    #[serde(rename = "action.undo")]
    Undo {
        #[schemars(length(min = 1, max = 100))]
        actions: Vec<ActionId>,
    },
    /// Show what of an agent's latest work can be undone.
    #[serde(rename = "report.undo")]
    Undoable {
        agent: String,
        #[schemars(with = "String")]
        since: Span,
    },

    /// Give part of your authority to someone else.
    #[serde(rename = "grant.give")]
    Give(Gift),
    /// End a grant, and all that was given out of it.
    #[serde(rename = "grant.revoke")]
    Revoke { grant: GrantId },

    /// Stop a task or, with none, all work in this place.
    #[serde(rename = "task.stop")]
    Stop { task: Option<TaskId> },
    /// Have a task that was paused, stopped or set aside try again.
    #[serde(rename = "task.retry")]
    Retry { task: TaskId, note: Option<String> },
    /// Replace the tasks in this place by clean ones, which may follow up on an earlier task.
    #[serde(rename = "task.new")]
    New { from: Option<TaskId> },
    /// Take a task out of its agent's hands.
    #[serde(rename = "task.takeover")]
    Takeover { task: TaskId },
    /// Give a task that was taken over back to its agent.
    #[serde(rename = "task.handback")]
    Handback { task: TaskId, note: Option<String> },

    /// Have an agent look now.
    #[serde(rename = "agent.wake")]
    Wake { agent: String, note: Option<String> },
    /// Pause an agent, or "all". Its events wait.
    #[serde(rename = "agent.pause")]
    Pause { agent: String },
    /// Resume an agent, or "all". With `skip`, the events that waited are dropped.
    #[serde(rename = "agent.resume")]
    Resume {
        agent: String,
        #[serde(default)]
        skip: bool,
    },
    /// End an agent's grants and work. Its history stays.
    #[serde(rename = "agent.retire")]
    Retire { agent: String },

    /// List the events that are held since a restore.
    #[serde(rename = "report.gap")]
    Gap {},
    /// Let in these events that are held since a restore or, with none, all.
    #[serde(rename = "gap.release")]
    ReleaseGap { events: Vec<EventId> },
    /// Drop these events that are held since a restore or, with none, all.
    #[serde(rename = "gap.drop")]
    DropGap { events: Vec<EventId> },

    /// Remind "me", a person or an agent, at a time such as "tomorrow at 9".
    #[serde(rename = "reminder.set")]
    Remind { who: String, when: String, text: String },
    /// Cancel a reminder, or a schedule that an agent set.
    #[serde(rename = "reminder.cancel")]
    Cancel { schedule: ScheduleId },

    /// Keep something for your later tasks. To record what a person said, use their own sentence.
    #[serde(rename = "memory.remember")]
    Remember(Belief),
    /// Keep something for every agent in your project.
    #[serde(rename = "memory.share")]
    Share(Belief),
    /// Search your memory.
    #[serde(rename = "memory.search")]
    Search { query: Option<String> },
    /// Vouch for entries of memory. Only people can.
    #[serde(rename = "memory.confirm")]
    Confirm(Selection),
    /// Erase entries of memory, and what was derived from them.
    #[serde(rename = "memory.forget")]
    Forget(Selection),
    /// Have an entry always shown, or no longer.
    #[serde(rename = "memory.pin")]
    Pin { memory: MemoryId, pinned: bool },

    /// Show the shortcuts that are in force or proposed.
    #[serde(rename = "report.shortcuts")]
    Shortcuts {},
    /// Accept a proposed shortcut: a command perhaps by another name, a standing approval perhaps for another time.
    #[serde(rename = "shortcut.accept")]
    Accept {
        shortcut: ShortcutId,
        name: Option<String>,
        #[schemars(with = "Option<String>")]
        lasts: Option<Span>,
    },
    /// Decline a proposed shortcut for good.
    #[serde(rename = "shortcut.decline")]
    Decline { shortcut: ShortcutId },
    /// Remove a shortcut, by its id or its name.
    #[serde(rename = "shortcut.remove")]
    RemoveShortcut { shortcut: String },

    /// Ask for a code that links this account, or confirm one.
    #[serde(rename = "person.link")]
    Link { code: Option<String> },
    /// Remove an account that you linked.
    #[serde(rename = "person.unlink")]
    Unlink { account: String },
    /// Pass your requests and notices on to someone for a while.
    #[serde(rename = "person.away")]
    Away { until: String, cover: String },
    /// End your absence.
    #[serde(rename = "person.back")]
    Back {},
    /// Answer a question that was put to you.
    #[serde(rename = "person.answer")]
    Answer { question: ActionId, text: String },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gift {
    pub to: String,
    /// A tool's dotted name, or a pattern such as "github.read_*".
    pub tool: String,
    pub scope: Option<String>,
    /// Such as "in 7d" or "2027-06-30".
    pub until: Option<String>,
    /// Such as "20/day".
    pub limit: Option<String>,
    /// Such as "09:00-17:00".
    pub hours: Option<String>,
    /// A CEL condition.
    pub condition: Option<String>,
}

/// There is no way to state a source or a basis: the runtime finds those.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Belief {
    pub text: String,
    /// Its subject, such as "deploy day". It replaces what you believed of that.
    pub about: Option<String>,
    pub replaces: Option<MemoryId>,
    pub kind: Option<memory::Kind>,
    #[schemars(range(min = 0, max = 1))]
    pub confidence: Option<f64>,
    /// Always shown to you.
    pub pinned: Option<bool>,
    /// When it ends, such as "in 3d".
    pub until: Option<String>,
    /// Whose it is to be, and whether anyone may learn it. Only people say these.
    #[schemars(skip)]
    pub owner: Option<String>,
    #[schemars(skip)]
    #[serde(default)]
    pub publicly: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    /// Such as "M-5".
    #[serde(default)]
    pub memories: Vec<String>,
    /// Or all from one person, task or event.
    pub from: Option<String>,
    /// Or all that the sender has been asked to reconfirm.
    #[schemars(skip)]
    #[serde(default)]
    pub due: bool,
}

/// The questions that `status` answers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Running,
    Waiting,
    Failed,
    Uncertain,
    Verified,
    Memory,
    Grants,
    Decisions,
}

impl Topic {
    pub const ALL: [Self; 8] = [
        Self::Running,
        Self::Waiting,
        Self::Failed,
        Self::Uncertain,
        Self::Verified,
        Self::Memory,
        Self::Grants,
        Self::Decisions,
    ];

    pub fn word(self) -> &'static str {
        ["running", "waiting", "failed", "uncertain", "verified", "memory", "grants", "decisions"]
            [self as usize]
    }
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
    pub fn specs() -> &'static [Spec] {
        static SPECS: LazyLock<Vec<Spec>> = LazyLock::new(|| {
            let mut blank = Spec::new::<Command>("", "", Risk::Read, Recovery::Safe);
            let whole = blank.schema.take();
            let spec = |variant: &serde_json::Value| {
                let name = variant["properties"]["tool"]["const"].as_str().unwrap_or_default().to_owned();
                let mut schema = variant["properties"]["args"].clone();
                schema["properties"] = schema.get("properties").cloned().unwrap_or_else(|| json!({}));
                let description = variant["description"].as_str().unwrap_or_default().into();
                Spec { risk: risk(&name), name, description, schema, ..blank.clone() }
            };
            whole["oneOf"].as_array().into_iter().flatten().map(spec).collect()
        });
        &SPECS
    }

    /// The call that it stands for, about these actors.
    pub fn proposal(&self, actor: &str, resources: Vec<String>) -> Proposal {
        let mut call = json!(self);
        let tool = call["tool"].as_str().unwrap_or_default().to_owned();
        Proposal { actor: actor.into(), risk: risk(&tool), tool, args: call["args"].take(), resources }
    }

    /// The command that a call stands for, if its tool is one, or what is wrong with its arguments.
    pub fn read(call: &Proposal) -> Option<Result<Self, String>> {
        let read = || serde_json::from_value(json!({ "tool": call.tool, "args": call.args }));
        let is_command = Self::specs().iter().any(|spec| spec.name == call.tool);
        is_command.then(|| read().map_err(|error| format!("invalid arguments: {error}")))
    }

    pub fn of(call: &Proposal) -> Option<Self> {
        Self::read(call)?.ok()
    }

    /// The approval that it decides.
    pub fn decides(&self) -> Option<ApprovalId> {
        match self {
            Self::Approve { approval, .. } | Self::Deny { approval, .. } => Some(*approval),
            _ => None,
        }
    }

    /// The word that it starts with.
    pub fn name(&self) -> String {
        let tool = self.proposal("", Vec::new()).tool;
        Self::verbs_of(&tool)[usize::from(matches!(self, Self::Pin { pinned: false, .. }))].into()
    }

    /// The words that a call of this tool can start with.
    pub fn verbs_of(tool: &str) -> Vec<&str> {
        let verb = match tool.split_once('.').unwrap_or_default() {
            ("memory", "pin") => return vec!["pin", "unpin"],
            ("approval", "adopt") => "shadow",
            ("shortcut", "remove") => "shortcuts",
            ("reminder", "set") => "remind",
            ("reminder", "cancel") => "schedules",
            ("person", "back") => "away",
            ("memory", "share") => "remember",
            (family @ ("status" | "digest" | "gap" | "routines"), _)
            | (family @ "grant", "give")
            | (family @ "memory", "search") => family,
            (_, verb) => verb,
        };
        vec![verb]
    }
}

/// Whatever can widen what happens, or lose what was accepted, is critical, so that no wildcard allows it.
fn risk(tool: &str) -> Risk {
    let widens = [
        "memory.confirm",
        "action.undo",
        "task.retry",
        "action.resolve",
        "grant.give",
        "agent.resume",
        "agent.retire",
        "task.new",
        "task.handback",
        "shortcut.accept",
        "gap.release",
        "gap.drop",
    ];
    match tool.split_once('.') {
        Some(("report", _)) => Risk::Read,
        // An actor's own notes change nothing for anyone else.
        Some(("memory", "search" | "remember")) => Risk::Read,
        Some(("approval", _)) => Risk::Critical,
        _ if widens.contains(&tool) => Risk::Critical,
        _ => Risk::Write,
    }
}
