//! Answers to `status`, `inbox`, `why` and `schedules`, each as words and as data.

mod authority;
mod chain;
mod gap;
mod inbox;
mod memory;
mod routines;
mod schedules;
mod scorecards;
mod shadow;
mod shortcuts;
mod status;
mod undoable;
mod usage;
mod why;

use std::collections::BTreeMap;

use anyhow::Result;
use chrono_tz::Tz;
use serde_json::{Value, json};
use steward_api::{Audience, Place};

pub use self::authority::{agents, grants, whoami};
pub use self::gap::gap;
pub use self::inbox::inbox;
pub use self::memory::{in_doubt, memories, reader};
pub use self::routines::routines;
pub use self::schedules::schedules;
pub use self::scorecards::scorecards;
pub use self::shadow::shadow;
pub use self::shortcuts::{help, shortcuts};
pub use self::status::status;
pub use self::undoable::undoable;
pub use self::usage::usage;
pub use self::why::why;
use crate::domain::action::Action;
use crate::domain::approval::Approval;
use crate::domain::event::TERMINAL;
use crate::domain::task::{Task, TaskState};
use crate::domain::team::Team;
use crate::domain::text::{brief, code};
use crate::domain::wording;
use crate::store::Tx;

/// Who asks, and where the answer will be shown.
pub struct Viewer {
    pub actor: String,
    pub place: Place,
    pub audience: Audience,
    pub zone: Tz,
    /// It is a model, from which the words of tainted tasks are kept.
    pub is_agent: bool,
}

impl Viewer {
    /// Whether something from `place`, with this audience, may be shown here.
    fn sees(&self, place: &Place, audience: &Audience) -> bool {
        self.is_at_terminal() || *place == self.place || audience.includes(&self.audience)
    }

    fn sees_task(&self, task: &Task) -> bool {
        self.sees(&task.place, &task.audience)
    }

    /// Whether what the task read, proposed and concluded may be shown here too.
    fn sees_inside(&self, task: &Task) -> bool {
        self.is_at_terminal()
            || task.may_be_shown(&self.place, &self.audience) && !(self.is_agent && task.tainted_by.is_some())
    }

    /// Whether the arguments and the outcome of an action of this task may be shown here.
    fn sees_action(&self, team: &Team, action: &Action, task: Option<&Task>) -> bool {
        // People's commands, and the answers to them, have no manager.
        let is_manager =
            self.is_alone() && action.origin.task.is_some() && team.manages(&self.actor, &action.call.actor);
        if self.is_at_terminal() || is_manager {
            return true;
        }
        match action.origin.task {
            Some(_) => {
                task.is_some_and(|task| self.sees_inside(task))
                    && action.audience.includes(&self.audience)
                    && !(self.is_agent && action.stranger.is_some())
            }
            None => action.origin.place == self.place && !self.is_agent,
        }
    }

    fn is_at_terminal(&self) -> bool {
        self.place.channel() == TERMINAL && !self.is_agent
    }

    /// Fails where more than the team would read the answer.
    fn within_team(&self) -> Result<(), String> {
        let is_within = self.is_at_terminal() || Audience::Team.includes(&self.audience);
        is_within.then_some(()).ok_or_else(|| "This place is not the team's alone, so ask in private.".into())
    }

    /// Whether nobody else reads the answer.
    fn is_alone(&self) -> bool {
        self.is_at_terminal()
            || matches!(&self.audience, Audience::Only(names) if names.iter().eq([&self.actor]))
    }
}

/// A heading and its list, or nothing if the list is empty.
fn section(heading: &str, lines: impl IntoIterator<Item = String>) -> Option<String> {
    let lines: Vec<_> = lines.into_iter().map(|line| format!("- {line}")).collect();
    (!lines.is_empty()).then(|| format!("**{heading}**\n{}", lines.join("\n")))
}

fn task_line(viewer: &Viewer, task: &Task) -> String {
    let reason = task.reason.as_deref().filter(|_| viewer.sees_inside(task));
    let state = match task.state {
        TaskState::Working if task.reason.is_some() => "held up".into(),
        TaskState::Converged | TaskState::Stopped if task.ready_at.is_some() => "about to wake".into(),
        state => state.to_string().replace('_', " "),
    };
    format!("{} {} in {} is {}", task.id, task.agent, code(task.place.as_str()), with_reason(&state, reason))
}

/// Such as `waiting: until noon`, but not `stopped: stopped by dana`.
fn with_reason(state: &str, reason: Option<&str>) -> String {
    match reason.map(brief) {
        Some(reason) if reason.starts_with(&format!("{state} by ")) => reason,
        Some(reason) => format!("{state}: {}", inert(&reason)),
        None => state.into(),
    }
}

/// Words that may be anybody's, in a code span if they could be taken for a link or for markup.
fn inert(words: &str) -> String {
    if words.contains(['<', '[', '*', '&', '~', '\\']) { code(words) } else { words.into() }
}

fn action_line(action: &Action) -> String {
    let note = action.note.as_deref().filter(|_| !action.went_well());
    let note = note.map(|note| format!(": {}", inert(&brief(note)))).unwrap_or_default();
    format!(
        "{} {}'s {} {}{note}",
        action.id,
        action.call.actor,
        wording::call(action),
        wording::standing(action)
    )
}

fn task_json(viewer: &Viewer, task: &Task) -> Value {
    json!({
        "id": task.id,
        "agent": task.agent,
        "place": task.place,
        "state": task.state,
        "reason": task.reason.as_ref().filter(|_| viewer.sees_inside(task)),
        "updated_at": task.updated_at,
    })
}

fn action_json(action: &Action) -> Value {
    json!({
        "id": action.id,
        "actor": action.call.actor,
        "tool": action.call.tool,
        "args": action.call.args,
        "resources": action.call.resources,
        "task": action.origin.task,
        "place": action.origin.place,
        "state": action.state,
        "verification": action.verification,
        "note": action.note,
        "purpose": action.origin.purpose,
        "subject": action.origin.subject,
        "readings": action.readings,
        "updated_at": action.updated_at,
    })
}

fn approval_json(approval: &Approval) -> Value {
    json!({
        "id": approval.id,
        "action": approval.action,
        "state": approval.state,
        "list": approval.list,
        "needs": approval.terms.needs,
        "preview": approval.preview,
        "votes": approval.votes,
        "created_at": approval.created_at,
        "expires_at": approval.expires_at,
    })
}

pub async fn sees_action(tx: &mut Tx, viewer: &Viewer, action: &Action) -> Result<bool> {
    Ok(!visible(tx, viewer, vec![action.clone()]).await?.is_empty())
}

/// Those whose arguments and outcome may be shown to the viewer.
async fn visible(tx: &mut Tx, viewer: &Viewer, mut actions: Vec<Action>) -> Result<Vec<Action>> {
    let ids: Vec<_> = actions.iter().filter_map(|action| action.origin.task).collect();
    let tasks = if ids.is_empty() || viewer.is_at_terminal() { Vec::new() } else { tx.tasks(&ids).await? };
    let tasks: BTreeMap<_, _> = tasks.iter().map(|task| (Some(task.id), task)).collect();
    actions.retain(|it| viewer.sees_action(&tx.team, it, tasks.get(&it.origin.task).copied()));
    Ok(actions)
}
