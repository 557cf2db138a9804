//! Answers to `status`, `inbox`, `why` and `schedules`, each as words and as data.

mod authority;
mod memory;
mod schedules;
mod shadow;
mod status;
mod undoable;
mod usage;
mod why;

use chrono_tz::Tz;
use serde_json::{Value, json};
use steward_api::{Audience, Place};

pub use self::authority::{agents, grants, whoami};
pub use self::memory::{in_doubt, memories, reader};
pub use self::schedules::schedules;
pub use self::shadow::shadow;
pub use self::status::{inbox, status};
pub use self::undoable::undoable;
pub use self::usage::usage;
pub use self::why::why;
use crate::domain::action::Action;
use crate::domain::approval::Approval;
use crate::domain::event::TERMINAL;
use crate::domain::task::{Task, TaskState};
use crate::domain::text::{brief, code};
use crate::domain::wording;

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
        Some(reason) => format!("{state}: {reason}"),
        None => state.into(),
    }
}

fn action_line(action: &Action) -> String {
    let note = action.note.as_deref().filter(|_| !action.went_well());
    let note = note.map(|note| format!(": {}", brief(note))).unwrap_or_default();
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

/// Whether the action's arguments and outcome may be shown to the viewer.
pub async fn sees_action(
    tx: &mut crate::store::Tx,
    viewer: &Viewer,
    action: &Action,
) -> anyhow::Result<bool> {
    if viewer.is_at_terminal() || (viewer.is_alone() && tx.team.manages(&viewer.actor, &action.call.actor)) {
        return Ok(true);
    }
    Ok(match action.origin.task {
        Some(task) => {
            tx.task(task).await?.is_some_and(|task| viewer.sees_inside(&task))
                && action.audience.includes(&viewer.audience)
                && !(viewer.is_agent && action.stranger.is_some())
        }
        None => action.origin.place == viewer.place && !viewer.is_agent,
    })
}
