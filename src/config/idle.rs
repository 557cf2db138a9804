//! Finds what a definition says to no effect: an interest that no event matches, and an ask that nobody can answer.

use super::Surroundings;
use crate::domain::definition::Kind;
use crate::domain::event::CHANNELS;
use crate::domain::grant::{Effect, Rule};
use crate::domain::interest::MENTION;
use crate::domain::mistake::unknown;
use crate::domain::pattern::Pattern;
use crate::domain::team::{Actor, OPERATOR, Team};

const APPROVE: &str = "approval.approve";

/// Each with its line.
pub fn warnings(actor: &Actor, team: &Team, around: &Surroundings) -> Vec<(usize, String)> {
    let asks = actor
        .definition
        .rules()
        .filter(|(_, it)| [Some(it.effect), it.otherwise].contains(&Some(Effect::Ask)));
    let unanswered = asks.filter_map(|(line, rule)| Some((line, unanswered(rule, actor, team, around)?)));
    let kinds = actor.definition.interests().flat_map(|(line, it)| it.event.iter().map(move |it| (line, it)));
    kinds.filter_map(|(line, kind)| Some((line, unheard(kind, around)?))).chain(unanswered).collect()
}

fn unheard(kind: &Pattern, around: &Surroundings) -> Option<String> {
    let known = || around.events.keys().map(String::as_str);
    if kind.as_str() == MENTION || known().any(|it| kind.matches(it)) {
        return None;
    }
    let (family, rest) = kind.as_str().split_once('.').unwrap_or_default();
    let section = match family {
        "webhook" if rest.contains('*') => "webhooks.NAME".into(),
        "webhook" => format!("webhooks.{rest}"),
        _ if CHANNELS.contains(&family) && !around.voices.contains_key(family) => family.into(),
        _ if known().any(|it| it.starts_with(&format!("{kind}."))) => {
            return Some(format!("no event is called just `{kind}`; write `{kind}.*`, or name one of those"));
        }
        _ => return Some(unknown("event", kind.as_str(), known())),
    };
    Some(format!("`{kind}` matches no event until [{section}] is configured"))
}

fn unanswered(rule: &Rule, holder: &Actor, team: &Team, around: &Surroundings) -> Option<String> {
    let (titles, key) = match holder.definition.kind() {
        _ if !rule.of.is_empty() => (rule.of.iter().map(String::as_str).collect(), "`of`"),
        Kind::Agent => (vec![team.manager(&holder.name)], "the manager"),
        // Each of a role's agents asks its own manager.
        _ => return None,
    };
    // A name that is nobody's is a mistake, and is told as one.
    if titles.iter().any(|title| team.kind(title).is_none()) {
        return None;
    }
    let (able, unable): (Vec<_>, Vec<_>) =
        asked(&titles, rule.quorum, team, around).into_iter().partition(|it| it.1);
    let (needed, named) = (rule.quorum, able.len() + unable.len());
    if able.len() >= needed {
        let is_empty = |title: &&String| {
            team.kind(title).is_some() && asked(&[title.as_str()], 1, team, around).is_empty()
        };
        let empty = rule.escalate_to.iter().find(is_empty)?;
        return Some(format!("`escalate_to` names `{empty}`, and nobody has that role"));
    }
    if named == 0 {
        return Some(format!("nobody can answer this: give somebody the role {}", titles.join(" or ")));
    }
    if named < needed {
        return Some(format!("this needs {needed} to approve, but {key} covers only {named}"));
    }
    let reasons = unable.iter().map(|(name, _)| match team.is_person(name) {
        true => format!("{name}.md needs an account on a channel that is configured"),
        false => format!("{name}.md needs a grant for {APPROVE}"),
    });
    Some(format!("those who are asked cannot answer: {}", Vec::from_iter(reasons).join(", and ")))
}

/// Whom the titles stand for, each with whether they have a way to answer. It stops at `enough` who have.
fn asked<'t>(
    titles: &[&'t str],
    enough: usize,
    team: &'t Team,
    around: &Surroundings,
) -> Vec<(&'t str, bool)> {
    let may_approve = |agent| {
        let mut rules = team.titles(agent).filter_map(|it| team.get(it)).flat_map(|it| it.definition.rules());
        team.is_admin(agent)
            || rules
                .any(|(_, it)| it.effect != Effect::Deny && it.tools.iter().any(|it| it.as_str() == APPROVE))
    };
    let has_account = |person| {
        person == OPERATOR || team.accounts(person).any(|(channel, _)| around.voices.contains_key(channel))
    };
    let people =
        titles.iter().flat_map(|title| team.people(title)).map(|person| (person, has_account(person)));
    let named = titles.iter().copied().filter(|title| team.agent(title).is_some());
    let roles: Vec<_> = titles.iter().copied().filter(|title| team.kind(title) == Some(Kind::Role)).collect();
    let agents = team.all(Kind::Agent).map(|agent| agent.name.as_str()).take_while(|_| !roles.is_empty());
    let in_roles = agents.filter(|agent| team.titles(agent).any(|title| roles.contains(&title)));

    let mut asked = Vec::new();
    for one in people.chain(named.chain(in_roles).map(|agent| (agent, may_approve(agent)))) {
        if !asked.contains(&one) {
            asked.push(one);
        }
        if asked.iter().filter(|(_, is_able)| *is_able).count() == enough {
            break;
        }
    }
    asked
}
