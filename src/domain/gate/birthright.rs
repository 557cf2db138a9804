//! What actors may do with no grant. An `ask` or a `deny` that names the tool still wins.

use super::{Facts, Finding};
use crate::domain::action::{Proposal, RAISE, REPLY};
use crate::domain::command::Command;
use crate::domain::definition::Kind;
use crate::domain::grant::Effect;
use crate::domain::team::ADMIN;

/// Whether the name is that of a member whose account no person's definition lists.
pub fn is_account(actor: &str) -> bool {
    actor.contains(':')
}

pub fn of_agents(tool: &str) -> bool {
    [REPLY, "wait", "converge"].contains(&tool) || tool.starts_with("schedule.")
}

/// Whether the tool only starts another task, which inherits all that limits this one.
pub fn delegates(tool: &str) -> bool {
    ["agent.ask", "task.spawn"].contains(&tool)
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
    let family = tool.split_once('.').map_or("", |(family, _)| family);
    let is_command = Command::specs().iter().any(|spec| spec.name == tool);
    let oversees =
        is_command && ["task", "action", "agent", "reminder"].contains(&family) || tool == "grant.revoke";
    let rights = match team.kind(actor) {
        Some(Kind::Agent) => vec![(of_agents(tool), "every agent may")],
        Some(Kind::Role) => return None,
        _ => vec![
            (family == "report", "every member may"),
            (tool == "person.link", "anyone may ask to be linked"),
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
