//! Everyone in one published set of definitions.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use chrono_tz::Tz;

use super::definition::{Definition, Kind};

/// The person at the terminal: an admin, and the default manager.
pub const OPERATOR: &str = "operator";
/// The actor behind the runtime's own notices.
pub const SYSTEM: &str = "system";
/// The role that may do everything.
pub const ADMIN: &str = "admin";

pub struct Actor {
    pub name: String,
    /// The stored version of its definition.
    pub version: i64,
    pub definition: Definition,
}

#[derive(Default)]
pub struct Team {
    pub set: i64,
    actors: BTreeMap<String, Arc<Actor>>,
    /// People by channel and account name.
    owners: HashMap<(String, String), String>,
}

impl Team {
    pub fn new(set: i64, actors: impl IntoIterator<Item = Arc<Actor>>) -> Self {
        let actors: BTreeMap<_, _> = actors.into_iter().map(|actor| (actor.name.clone(), actor)).collect();
        let owners = actors.values().flat_map(|actor| {
            let accounts = actor.definition.accounts();
            accounts.map(|(channel, name)| ((channel.into(), name.into()), actor.name.clone()))
        });
        Self { set, owners: owners.collect(), actors }
    }

    pub fn actors(&self) -> impl Iterator<Item = &Arc<Actor>> {
        self.actors.values()
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Actor> {
        self.actors().map(Arc::as_ref).filter(move |actor| actor.definition.kind() == kind)
    }

    pub fn get(&self, name: &str) -> Option<&Actor> {
        self.actors.get(name).map(Arc::as_ref)
    }

    pub fn kind(&self, name: &str) -> Option<Kind> {
        match name {
            OPERATOR => Some(Kind::Person),
            ADMIN => Some(Kind::Role),
            _ => self.get(name).map(|actor| actor.definition.kind()),
        }
    }

    pub fn agent(&self, name: &str) -> Option<&Actor> {
        self.get(name).filter(|actor| actor.definition.kind() == Kind::Agent)
    }

    /// As [`Self::agent`], for a name that somebody typed.
    pub fn agent_named(&self, name: &str) -> Result<&Actor, String> {
        let agents = || self.all(Kind::Agent).map(|agent| agent.name.as_str());
        self.agent(&name.to_lowercase()).ok_or_else(|| super::mistake::unknown("agent", name, agents()))
    }

    pub fn is_person(&self, name: &str) -> bool {
        self.kind(name) == Some(Kind::Person)
    }

    /// The person whose definition lists this account.
    pub fn owner(&self, channel: &str, name: &str) -> Option<&str> {
        self.owners.get(&(channel.into(), name.to_lowercase())).map(String::as_str)
    }

    /// The actor's own name, and each role of theirs that exists.
    pub fn titles<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let roles = self.get(name).into_iter().flat_map(|actor| &actor.definition.roles).map(String::as_str);
        let roles = roles.filter(|role| self.kind(role) == Some(Kind::Role));
        std::iter::once(name).chain(roles).chain((name == OPERATOR).then_some(ADMIN))
    }

    pub fn is_admin(&self, name: &str) -> bool {
        self.titles(name).any(|title| title == ADMIN)
    }

    /// The people that a person's or a role's name stands for.
    pub fn people(&self, title: &str) -> Vec<&str> {
        let everyone = self.all(Kind::Person).map(|person| person.name.as_str()).chain([OPERATOR]);
        everyone.filter(|person| self.titles(person).any(|theirs| theirs == title)).collect()
    }

    /// The person or role that answers for an actor: the operator, when nobody else is left to.
    pub fn manager(&self, actor: &str) -> &str {
        let named = self.agent(actor).map(|agent| agent.definition.manager());
        named.filter(|manager| !self.people(manager).is_empty()).unwrap_or(OPERATOR)
    }

    pub fn manages(&self, person: &str, agent: &str) -> bool {
        self.titles(person).any(|title| title == self.manager(agent))
    }

    pub fn zone(&self, actor: &str) -> Tz {
        self.get(actor).map_or(Tz::UTC, |actor| actor.definition.zone())
    }
}
