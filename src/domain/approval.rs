//! People's answer to an ask.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::id::{ActionId, ApprovalId};
use super::team::Team;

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
    /// Every one must be met.
    #[sqlx(json)]
    pub needs: Vec<Need>,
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
}

/// So many distinct people out of these people and roles.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub of: Vec<String>,
    pub quorum: usize,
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
        let seated = |person: &str| {
            team.is_person(person)
                && (team.is_admin(person)
                    || team.titles(person).any(|title| self.of.iter().any(|of| of == title)))
        };
        let covers = |person: &str| {
            let mut away = team.roster.absences.iter().map(|absence| absence.person.as_str());
            away.any(|away| seated(away) && !approvers.contains(&away) && team.stand_in(away) == person)
        };
        approvers.iter().filter(|person| seated(person) || covers(person)).count()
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
        self.needs.iter().any(|need| need.admits(team, person))
    }

    /// The people that it names, or their covers. Admins may decide too, but are not asked.
    pub fn asked<'a>(&self, team: &'a Team) -> Vec<&'a str> {
        let titles = self.needs.iter().flat_map(|need| &need.of);
        let people: std::collections::BTreeSet<_> =
            titles.flat_map(|title| team.people(title)).map(|person| team.stand_in(person)).collect();
        people.into_iter().collect()
    }
}
