//! What actors may do with no grant. An `ask` or a `deny` that names the tool still wins.

use super::Facts;
use crate::domain::action::{Proposal, REPLY};
use crate::domain::definition::Kind;

/// Whether the name is that of a member whose account no person's definition lists.
pub fn is_account(actor: &str) -> bool {
    actor.contains(':')
}

pub fn of_agents(tool: &str) -> bool {
    [REPLY, "wait", "converge"].contains(&tool) || tool.starts_with("schedule.")
}

/// Why the call needs no grant. The resource of a command is the agent that it is about.
pub fn of(facts: &Facts, call: &Proposal, resource: &str) -> Option<&'static str> {
    let (team, actor, tool) = (&facts.team, call.actor.as_str(), call.tool.as_str());
    let oversight =
        ["task.stop", "action.resolve", "agent.wake"].contains(&tool) || tool.starts_with("reminder.");
    let rights = match team.kind(actor) {
        Some(Kind::Agent) => vec![(of_agents(tool), "every agent may")],
        Some(Kind::Role) => return None,
        _ => vec![
            (tool.starts_with("report."), "every member may"),
            (tool == "person.link", "anyone may ask to be linked"),
            (facts.own, "it is their own"),
            // Whether their vote counts is the approval's to say.
            (team.is_person(actor) && tool.starts_with("approval."), "every linked person may"),
            (oversight && team.manages(actor, resource), "they manage the agent"),
        ],
    };
    let admin = (team.is_admin(actor), "an admin may do everything");
    rights.into_iter().chain([admin]).find_map(|(holds, why)| holds.then_some(why))
}
