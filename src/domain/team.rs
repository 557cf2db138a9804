//! Everyone in one published set of definitions.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use steward_api::Audience;

use super::definition::{Definition, Kind};
use super::event::Event;
use super::interest;
use super::mistake::Mistake;
use super::skill::Skill;

/// The person at the terminal: an admin, and the default manager.
pub const OPERATOR: &str = "operator";
/// The actor behind the runtime's own notices.
pub const SYSTEM: &str = "system";
/// The role that may do everything.
pub const ADMIN: &str = "admin";

/// Every agent, in `pause all`.
pub const ALL: &str = "all";

pub struct Actor {
    pub name: String,
    /// The stored version of its definition.
    pub version: i64,
    pub definition: Definition,
    digest: [u8; 32],
}

impl Actor {
    /// `file` is what a mistake cites.
    pub fn parse(name: &str, version: i64, file: &str, source: &str) -> Result<Arc<Self>, Mistake> {
        let definition = Definition::parse(file, source)?;
        Ok(Arc::new(Self { name: name.into(), version, definition, digest: Sha256::digest(source).into() }))
    }
}

/// What commands, rather than files, have changed about the team.
#[derive(Clone, Default, Deserialize)]
pub struct Roster {
    pub revision: i64,
    pub links: Vec<Link>,
    pub absences: Vec<Absence>,
    pub holds: Vec<Hold>,
    /// When the database was last put back to an earlier state.
    pub restored_at: Option<DateTime<Utc>>,
}

impl Roster {
    pub fn is_before_restore(&self, time: DateTime<Utc>) -> bool {
        self.restored_at.is_some_and(|restored_at| time < restored_at)
    }
}

/// An agent that is paused or retired.
#[derive(Clone, Deserialize)]
pub struct Hold {
    /// An agent, or [`ALL`].
    pub actor: String,
    pub retired: bool,
    pub by: String,
}

#[derive(Clone, Deserialize)]
pub struct Link {
    pub channel: String,
    pub name: String,
    pub person: String,
}

#[derive(Clone, Deserialize)]
pub struct Absence {
    pub person: String,
    pub until: DateTime<Utc>,
    pub cover: String,
}

#[derive(Clone, Default)]
pub struct Team {
    pub set: i64,
    pub roster: Roster,
    pub skills: Arc<BTreeMap<String, Skill>>,
    /// In the order of their names, as are the people and roles among them.
    actors: Arc<[Arc<Actor>]>,
    others: Arc<[Arc<Actor>]>,
    /// In order, the topics of the agents' interests, each with its agent's position.
    topics: Arc<[(u64, usize)]>,
    /// People by channel and account name.
    owners: Arc<HashMap<(String, String), String>>,
}

impl Team {
    pub fn new(set: i64, actors: impl IntoIterator<Item = Arc<Actor>>) -> Self {
        let mut actors = Vec::from_iter(actors);
        actors.sort_by(|a, b| a.name.cmp(&b.name));
        let is_agent = |actor: &Actor| actor.definition.kind() == Kind::Agent;
        let others: Arc<[_]> = actors.iter().filter(|actor| !is_agent(actor)).cloned().collect();
        let mut topics = Vec::new();
        for (position, agent) in actors.iter().enumerate().filter(|(_, actor)| is_agent(actor)) {
            topics.extend(
                agent.definition.interests().flat_map(|(_, it)| it.topics()).map(|it| (it, position)),
            );
        }
        topics.sort();
        let owners = others.iter().flat_map(|actor| {
            let accounts = actor.definition.accounts();
            accounts.map(|(channel, name)| ((channel.into(), name.into()), actor.name.clone()))
        });
        let owners = Arc::new(owners.collect());
        Self { set, owners, actors: actors.into(), others, topics: topics.into(), ..Self::default() }
    }

    pub fn skills_of(&self, agent: &str) -> impl Iterator<Item = (&String, &Skill)> {
        let chosen = self.agent(agent).and_then(|agent| agent.definition.skills());
        self.skills.iter().filter(move |(name, _)| chosen.is_none_or(|chosen| chosen.contains(name)))
    }

    pub fn actors(&self) -> impl Iterator<Item = &Arc<Actor>> {
        self.actors.iter()
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Actor> {
        let among = if kind == Kind::Agent { &self.actors } else { &self.others };
        among.iter().map(Arc::as_ref).filter(move |actor| actor.definition.kind() == kind)
    }

    pub fn get(&self, name: &str) -> Option<&Actor> {
        self.find(name).map(Arc::as_ref)
    }

    /// The actor, if it was read from this very source.
    pub fn unchanged(&self, name: &str, source: &str) -> Option<&Arc<Actor>> {
        self.find(name).filter(|actor| Sha256::digest(source)[..] == actor.digest)
    }

    fn find(&self, name: &str) -> Option<&Arc<Actor>> {
        Some(&self.actors[self.actors.binary_search_by(|actor| actor.name.as_str().cmp(name)).ok()?])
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

    pub fn with_roster(&self, roster: Roster) -> Self {
        Self { roster, ..self.clone() }
    }

    /// The person whose definition lists this account, or who has linked it.
    pub fn owner(&self, channel: &str, name: &str) -> Option<&str> {
        let name = name.to_lowercase();
        let linked = || self.roster.links.iter().find(|link| link.channel == channel && link.name == name);
        let owner = self.owners.get(&(channel.into(), name.clone())).or_else(|| Some(&linked()?.person));
        owner.map(String::as_str).filter(|person| self.is_person(person))
    }

    /// Each as its channel and its name there.
    pub fn accounts<'a>(&'a self, person: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let stated = self.get(person).into_iter().flat_map(|person| person.definition.accounts());
        let linked = self.roster.links.iter().filter(move |link| link.person == person);
        stated.chain(linked.map(|link| (link.channel.as_str(), link.name.as_str())))
    }

    pub fn hold(&self, agent: &str) -> Option<&Hold> {
        let holds = self.roster.holds.iter().filter(|hold| hold.actor == agent || hold.actor == ALL);
        holds.max_by_key(|hold| hold.retired).filter(|_| self.agent(agent).is_some())
    }

    pub fn state(&self, agent: &str) -> &'static str {
        self.hold(agent).map_or("active", |hold| if hold.retired { "retired" } else { "paused" })
    }

    pub fn is_retired(&self, agent: &str) -> bool {
        self.hold(agent).is_some_and(|hold| hold.retired)
    }

    /// The agents that events can reach, paused or not.
    pub fn agents(&self) -> impl Iterator<Item = &Actor> {
        self.all(Kind::Agent).filter(|agent| !self.is_retired(&agent.name))
    }

    /// Those of them that may have an interest in the event. The rest cost nothing, however many they are.
    pub fn agents_near(&self, event: &Event) -> impl Iterator<Item = &Actor> + use<'_> {
        let positions = interest::topics(event).into_iter().flat_map(|topic| {
            let from = &self.topics[self.topics.partition_point(|it| it.0 < topic)..];
            from.iter().take_while(move |it| it.0 == topic).map(|it| it.1)
        });
        let agents = BTreeSet::from_iter(positions).into_iter().map(|position| &*self.actors[position]);
        agents.filter(|agent| !self.is_retired(&agent.name))
    }

    /// The audience with each linked account replaced by its person, who is the same on every channel.
    pub fn named(&self, audience: &Audience) -> Audience {
        let name = |account: &String| {
            let owner = account.split_once(':').and_then(|(channel, name)| self.owner(channel, name));
            owner.map_or_else(|| account.to_lowercase(), String::from)
        };
        match audience {
            Audience::Only(accounts) => Audience::Only(accounts.iter().map(name).collect()),
            wider => wider.clone(),
        }
    }

    pub fn absence(&self, person: &str) -> Option<&Absence> {
        self.roster.absences.iter().find(|it| it.person == person && self.is_person(&it.cover))
    }

    /// Who gets what is meant for this person: their cover while they are away, and so on.
    pub fn stand_in<'a>(&'a self, person: &'a str) -> &'a str {
        let covers = std::iter::successors(Some(person), |away| Some(&self.absence(away)?.cover));
        // If everyone in a circle is away, it stays with the person.
        covers.take(self.roster.absences.len() + 1).find(|it| self.absence(it).is_none()).unwrap_or(person)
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

    /// The person or role that answers for an actor: the admins, when nobody else is left to.
    pub fn manager(&self, actor: &str) -> &str {
        let named = self.agent(actor).map(|agent| agent.definition.manager());
        named.filter(|manager| !self.people(manager).is_empty()).unwrap_or(ADMIN)
    }

    pub fn manages(&self, person: &str, agent: &str) -> bool {
        self.titles(person).any(|title| title == self.manager(agent))
    }

    /// Whether the person may answer what is put to a person or a role.
    pub fn answers_for(&self, person: &str, title: &str) -> bool {
        let is_named =
            self.people(title).iter().any(|named| *named == person || self.stand_in(named) == person);
        is_named || (self.is_person(person) && self.is_admin(person))
    }

    pub fn zone(&self, actor: &str) -> Tz {
        self.get(actor).map_or(Tz::UTC, |actor| actor.definition.zone())
    }
}
