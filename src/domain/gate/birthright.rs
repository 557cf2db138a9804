//! What actors may do with no grant. An `ask` or a `deny` that names the tool still wins.

use super::{Facts, Finding};
use crate::domain::action::{Proposal, Purpose, RAISE, REPLY};
use crate::domain::command::Command;
use crate::domain::definition::Kind;
use crate::domain::grant::Effect;
use crate::domain::routine;
use crate::domain::team::ADMIN;

/// Whether the name is that of a member whose account no person's definition lists.
pub fn is_account(actor: &str) -> bool {
    actor.contains(':')
}

pub fn of_agents(tool: &str) -> bool {
    let own = ["memory.remember", "memory.search", "memory.forget", "skill.load"];
    of_helpers(tool) || own.contains(&tool) || tool.starts_with("schedule.") || tool.starts_with("artifact.")
}

/// What any task needs in order to think and to finish.
pub fn of_helpers(tool: &str) -> bool {
    [REPLY, "wait", "converge", "plan.update", "plan.check", "artifact.read", "tool.load", "action.list"]
        .contains(&tool)
        // It does nothing but make calls, each of which is ruled on.
        || routine::is_tool(tool)
}

/// Whether what the tool makes takes the task's taint along: another task, or an entry that is held.
pub fn carries_taint(tool: &str) -> bool {
    ["agent.ask", "task.spawn", "memory.share"].contains(&tool)
}

/// Why the call needs no grant. The resource of a command is the actor that it is about.
pub(super) fn of<'a>(facts: &Facts, call: &Proposal, actor: &'a str, resource: &str) -> Option<Finding<'a>> {
    let (team, tool) = (&facts.team, call.tool.as_str());
    if tool == RAISE {
        // A budget that is the agent's own is its manager's to raise.
        let of = (resource != actor).then_some(ADMIN);
        return Some(Finding {
            of,
            ..Finding::without_grant(Effect::Ask, actor, "a budget is used up".into())
        });
    }
    if tool == routine::ADOPT {
        return Some(Finding::without_grant(
            Effect::Ask,
            actor,
            "a routine is its manager's to adopt".into(),
        ));
    }
    // Code makes these, as the agent's ladder or an `undo` that the gate has allowed calls for.
    let why = match facts.origin.purpose.filter(|_| actor == call.actor) {
        Some(Purpose::Undo) => Some("it takes back what an earlier action did"),
        Some(Purpose::Help) => Some("the agent's ladder names whom to ask"),
        Some(Purpose::Check) | None => None,
    };
    if let Some(why) = why {
        return Some(Finding::without_grant(Effect::Allow, actor, why.into()));
    }
    let family = tool.split_once('.').map_or("", |(family, _)| family);
    let is_command = Command::specs().iter().any(|spec| spec.name == tool);
    let oversees = is_command
        && ["task", "action", "agent", "reminder", "memory", "routines"].contains(&family)
        || tool == "grant.revoke";
    let rights = match team.kind(actor) {
        Some(Kind::Agent) => {
            let is_others = tool == "memory.forget" && !(facts.own && ["", actor].contains(&resource));
            vec![(of_agents(tool) && !is_others, "every agent may")]
        }
        Some(Kind::Role) => return None,
        _ => vec![
            (family == "report" || tool == "memory.search", "every member may"),
            (tool == "person.link", "anyone may ask to be linked"),
            (family == "memory" && resource == actor && team.is_person(actor), "it is their own memory"),
            (facts.own && actor == call.actor, "it is their own"),
            // Whether a vote counts is the approval's to say, and a gift is no more than its giver holds.
            (
                team.is_person(actor)
                    && actor == call.actor
                    && (family == "approval" || tool == "grant.give"),
                "every linked person may",
            ),
            (oversees && team.manages(actor, resource), "they manage the agent"),
        ],
    };
    let admin = (team.is_admin(actor), "an admin may do everything");
    let (_, why) = rights.into_iter().chain([admin]).find(|(holds, _)| *holds)?;
    Some(Finding::without_grant(Effect::Allow, actor, why.into()))
}
