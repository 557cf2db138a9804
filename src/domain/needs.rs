//! What a set of definitions asks of a channel, so that it is given no more and found to lack nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use steward_api::Needs;

use super::definition::Kind;
use super::gate;
use super::grant::{Effect, Grant};
use super::id::GrantId;
use super::pattern::Pattern;
use super::team::Team;

pub fn of(team: &Team, channel: &str) -> Needs {
    let definitions = || team.actors().map(|actor| &actor.definition);
    let interests = || definitions().flat_map(|it| it.interests()).map(|(_, interest)| interest);
    let rules = definitions().flat_map(|it| it.rules()).map(|(_, rule)| rule);
    let is_its =
        |patterns: &[Pattern]| patterns.iter().any(|it| it.as_str().split('.').next() == Some(channel));
    let of_grants =
        rules.filter(|rule| rule.effect != Effect::Deny && is_its(&rule.tools)).flat_map(|it| &it.scope);
    let of_interests = interests().filter(|it| is_its(&it.event)).flat_map(|it| &it.scope);
    let scopes = BTreeSet::from_iter(of_grants.chain(of_interests).map(ToString::to_string));

    let mut places = Vec::new();
    for place in interests().filter_map(|it| it.post_to.as_ref()).filter(|place| place.channel() == channel) {
        if !places.contains(place) {
            places.push(place.clone());
        }
    }
    let people = team.all(Kind::Person).flat_map(|person| {
        let accounts = team.accounts(&person.name).filter(|(theirs, _)| *theirs == channel);
        accounts.map(|(_, account)| (person.name.clone(), account.to_owned()))
    });
    let heard: Vec<_> = interests().flat_map(|it| it.event.clone()).collect();
    let agents: Vec<_> = team.agents().map(|it| (it.name.clone(), stated(team, &it.name))).collect();
    let whole = team.clone();
    Needs {
        may_call: Arc::new(move |tool, risk| {
            agents.iter().any(|(agent, grants)| gate::could_allow(&whole, grants, agent, tool, risk))
        }),
        hears: Arc::new(move |kind| heard.iter().any(|pattern| pattern.matches(kind))),
        scopes: scopes.into_iter().collect(),
        places,
        people: people.collect(),
    }
}

/// The grants in its own file and its roles'.
fn stated(team: &Team, agent: &str) -> Vec<Grant> {
    let holders = team.titles(agent).filter_map(|title| team.get(title));
    let grants = holders.flat_map(|holder| {
        holder.definition.rules().map(|(line, rule)| Grant::stated(GrantId(0), &holder.name, line, rule))
    });
    grants.collect()
}
