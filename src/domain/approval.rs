//! People's answer to an ask.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::action::Proposal;
use super::grant::{Effect, Rule};
use super::id::{ActionId, ApprovalId, GrantId};
use super::team::{ADMIN, Team};
use super::units::Span;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum ApprovalState {
    Open,
    Approved,
    /// Its action has been sent.
    Spent,
    Denied,
    Expired,
    /// The world changed from what was shown.
    Stale,
    Cancelled,
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Approval {
    pub id: ApprovalId,
    pub action: ActionId,
    /// The ordered list that it is an item of. Deciding the list decides each item.
    pub list: Option<ApprovalId>,
    #[sqlx(json)]
    pub terms: Terms,
    pub reminders: i32,
    pub preview: String,
    pub pin: Option<Value>,
    pub state: ApprovalState,
    pub created_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
    #[sqlx(json)]
    pub votes: Vec<Vote>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vote {
    pub person: String,
    pub approves: bool,
    pub reason: Option<String>,
    /// For how long they would approve the like of it.
    pub always: Option<Span>,
}

/// What the gate asks for. It is stored as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    /// Every one must be met.
    pub needs: Vec<Need>,
    pub within: Option<Span>,
    pub remind: Option<Span>,
    /// Who is asked too once `within` has passed, and who is by now.
    pub escalate_to: Vec<String>,
    pub escalated_to: Vec<String>,
    /// The grants that ask, which a standing approval can answer.
    pub grants: Vec<GrantId>,
    /// Why this very action needs a person, whatever has been approved before.
    pub cautions: Vec<String>,
}

/// So many distinct people out of these people and roles.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub of: Vec<String>,
    pub quorum: usize,
    /// Whose word does not count.
    #[serde(default)]
    pub except: Vec<String>,
}

impl Need {
    /// Whether their word counts: as one who is named, as an admin, or as the cover of one who is named.
    pub fn admits(&self, team: &Team, person: &str) -> bool {
        self.seats_filled(team, &[person]) > 0
    }

    pub fn is_met(&self, team: &Team, approvers: &[String]) -> bool {
        self.seats_filled(team, &approvers.iter().map(String::as_str).collect::<Vec<_>>()) >= self.quorum
    }

    /// Each approver fills one seat at most, and a person and their cover share one.
    fn seats_filled(&self, team: &Team, approvers: &[&str]) -> usize {
        let seated = |actor: &str| {
            let is_named = team.titles(actor).any(|title| self.of.iter().any(|of| of == title));
            let is_able = team.is_person(actor) || team.agent(actor).is_some() && !team.is_retired(actor);
            is_able && (is_named || team.is_person(actor) && team.is_admin(actor)) && !self.excludes(actor)
        };
        let covers = |person: &str| {
            let mut away = team.roster.absences.iter().map(|absence| absence.person.as_str());
            away.any(|away| seated(away) && !approvers.contains(&away) && team.stand_in(away) == person)
        };
        approvers.iter().filter(|person| seated(person) || covers(person) && !self.excludes(person)).count()
    }

    fn excludes(&self, actor: &str) -> bool {
        self.except.iter().any(|excluded| excluded == actor)
    }
}

impl Approval {
    /// The first line of the preview.
    pub fn headline(&self) -> &str {
        self.preview.lines().next().unwrap_or_default()
    }

    pub fn approvers(&self) -> Vec<String> {
        self.votes.iter().filter(|vote| vote.approves).map(|vote| vote.person.clone()).collect()
    }

    pub fn admits(&self, team: &Team, person: &str) -> bool {
        self.terms.needs.iter().any(|need| need.admits(team, person))
    }

    pub fn is_met(&self, team: &Team) -> bool {
        self.terms.needs.iter().all(|need| need.is_met(team, &self.approvers()))
    }

    /// The id that it is requested under.
    pub fn card(&self) -> ApprovalId {
        self.list.unwrap_or(self.id)
    }

    /// The people and agents that it names, or their covers. If they are too few, the admins too.
    pub fn asked<'a>(&self, team: &'a Team) -> BTreeSet<&'a str> {
        let of_need = |need: &Need| {
            let agents = team.agents().map(|agent| agent.name.as_str());
            let people =
                need.of.iter().flat_map(|title| team.people(title)).map(|person| team.stand_in(person));
            let mut asked: BTreeSet<_> =
                people.chain(agents).filter(|actor| need.admits(team, actor)).collect();
            if asked.len() < need.quorum {
                asked.extend(team.people(ADMIN).into_iter().filter(|admin| need.admits(team, admin)));
            }
            asked
        };
        self.terms.needs.iter().flat_map(of_need).collect()
    }

    /// When its next reminder is due.
    pub fn remind_at(&self) -> Option<DateTime<Utc>> {
        const MOST_REMINDERS: i32 = 10;
        let every = self.terms.remind.filter(|_| self.reminders < MOST_REMINDERS)?;
        Some(self.created_at + every.0 * (self.reminders + 1))
    }
}

/// What a standing approval of the call allows: its tool, on the same repository, address or recipient.
/// None if one of those has a `*`, which would come to mean more than was shown.
pub fn like_of(call: &Proposal) -> Option<Rule> {
    let within = if call.tool.starts_with("github.") { '#' } else { '?' };
    let scope =
        call.resources.iter().map(|it| it.split(within).next().filter(|it| !it.contains('*'))?.parse().ok());
    let (tools, scope) = (vec![call.tool.parse().ok()?], scope.collect::<Option<_>>()?);
    Some(Rule { effect: Effect::Allow, tools, scope, ..Rule::default() })
}
