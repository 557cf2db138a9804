//! What Steward offers in place of something that people keep doing. A shortcut has no authority of its own.

pub mod habits;
pub mod template;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steward_api::{Audience, Place};

use self::habits::CallForm;
use self::template::Template;
use super::approval::Need;
use super::grant::Rule;
use super::id::{GrantId, ScheduleId, ShortcutId};
use super::team::Team;
use super::text::{brief, code, revealed};

/// How long a standing approval lasts, unless one who accepts it says.
pub const USUAL_STANDING: TimeDelta = TimeDelta::days(30);

#[derive(Clone, sqlx::FromRow)]
pub struct Shortcut {
    pub id: ShortcutId,
    /// Names the habit, which is proposed only once.
    pub key: String,
    #[sqlx(json)]
    pub form: Form,
    pub name: Option<String>,
    /// Who could see all that it was learnt from.
    #[sqlx(json)]
    pub audience: Audience,
    pub times: i32,
    /// Whom it was proposed to.
    pub people: Vec<String>,
    pub accepted_by: Vec<String>,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum State {
    Proposed,
    Accepted,
    Declined,
    Removed,
}

/// Stored as JSON.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Form {
    Command {
        template: Template,
        /// Whom its words were for. With none, they are a command's, of this tool.
        agent: Option<String>,
        tool: Option<String>,
        /// All that the agent ever made of them.
        call: Option<CallForm>,
    },
    Digest {
        report: String,
        when: String,
        place: Place,
        schedule: Option<ScheduleId>,
    },
    Approval(Box<Standing>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Standing {
    pub agent: String,
    pub rule: Rule,
    /// The grants that ask, and whom.
    pub asking: Vec<GrantId>,
    pub needs: Vec<Need>,
    /// The shortest time that any who have accepted it gave.
    pub lasts: Option<super::units::Span>,
    pub grants: Vec<GrantId>,
    /// When those run out.
    pub until: Option<DateTime<Utc>>,
}

impl Shortcut {
    pub fn proposal(key: String, form: Form, audience: Audience, times: usize, people: Vec<String>) -> Self {
        let (id, times, state) = (ShortcutId(0), times as i32, State::Proposed);
        Self { id, key, form, name: None, audience, times, people, accepted_by: Vec::new(), state }
    }

    /// Such as `review-pull NUMBER`, for a command.
    pub fn usage(&self) -> Option<String> {
        let Form::Command { template, .. } = &self.form else { return None };
        Some(self.name.iter().cloned().chain(template.parameters()).collect::<Vec<_>>().join(" "))
    }

    /// All that it does, after its usage if it has one.
    pub fn meaning(&self) -> String {
        let shown = |text: &str| code(&revealed(text));
        match &self.form {
            Form::Command { template, agent, call, .. } => {
                let (names, usage) = (template.parameters(), code(&self.usage().unwrap_or_default()));
                match (call, agent) {
                    (Some(call), _) => {
                        format!(
                            "{usage}: calls {} in your own name",
                            shown(&format!("{} {}", call.tool, call.fill(&names)))
                        )
                    }
                    (None, Some(agent)) => {
                        format!("{usage}: tells {agent} {}", shown(&template.fill(&names)))
                    }
                    (None, None) => format!("{usage}: short for {}", shown(&template.fill(&names))),
                }
            }
            Form::Digest { report, when, place, .. } => {
                format!("{} {when}, in {}", code(report), code(place.as_str()))
            }
            Form::Approval(it) => {
                let scope = it.rule.scope.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
                let on = if scope.is_empty() { String::new() } else { format!(" on {}", shown(&scope)) };
                let tool = it.rule.tools.first().map(ToString::to_string).unwrap_or_default();
                format!("{} needs no approval for {}{on}", it.agent, code(&tool))
            }
        }
    }

    pub fn offer(&self) -> String {
        let (id, times, meaning) = (self.id, self.times, self.meaning());
        match &self.form {
            Form::Command { .. } => format!(
                "Much the same request has been sent {times} times. Shall it be a command ({id})?\n\n{meaning}\n\n\
                 Answer `accept {id}`, `accept {id} as NAME` or `decline {id}`."
            ),
            Form::Digest { .. } => format!(
                "You have asked for the same report {times} times, at regular times. Shall it come by itself ({id})?\n\n\
                 {meaning}\n\nAnswer `accept {id}` or `decline {id}`."
            ),
            Form::Approval(_) => format!(
                "The same kind of action has been approved {times} times, and never denied. Shall that stand for {} days \
                 ({id})?\n\n{meaning}, whatever its other arguments\n\nPeople are still asked when a stranger's words, \
                 a guard or a cross-check call for it. Answer `accept {id}`, `accept {id} for 7d` or `decline {id}`.",
                USUAL_STANDING.num_days()
            ),
        }
    }

    pub fn to_json(&self) -> Value {
        json!({
            "id": self.id, "kind": json!(self.form)["kind"], "state": self.state, "name": self.name,
            "usage": self.usage(), "meaning": self.meaning(), "times": self.times,
            "proposed_to": self.people, "accepted_by": self.accepted_by,
        })
    }
}

/// A name that no command and no agent can be taken for.
pub fn check_name(name: &str, team: &Team) -> Result<(), String> {
    let is_plain =
        name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || c == '-');
    match super::reading::verbs().any(|verb| verb == name) || super::reading::command(name).is_ok() {
        _ if !is_plain || name.chars().count() > 40 => {
            Err(format!("{} cannot be a name: use up to 40 letters, digits and hyphens.", code(&brief(name))))
        }
        true => Err(format!("`{name}` is a command already.")),
        false if team.agent(name).is_some() => Err(format!("`{name}` is an agent; choose another name.")),
        false if name.parse::<ShortcutId>().is_ok() => {
            Err(format!("`{name}` reads as an id; choose another name."))
        }
        false => Ok(()),
    }
}
