//! The runtime's own words, which take the same road as everyone else's.

use std::pin::Pin;

use anyhow::Result;
use steward_api::{Card, Place, Post, Sign};

use super::Ledger;
use crate::domain::action::Origin;
use crate::domain::event::{Event, TERMINAL};
use crate::domain::id::ApprovalId;
use crate::domain::team::{OPERATOR, Team};
use crate::store::Tx;
use crate::tools;

#[derive(Clone, Default)]
pub struct Notice {
    text: String,
    title: Option<String>,
    card: Option<ApprovalId>,
    addressee: Option<String>,
    /// What it is about, and how often that may be said in one place.
    topic: Option<(String, i64)>,
}

impl Notice {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn titled(self, title: impl Into<String>) -> Self {
        Self { title: Some(title.into()), ..self }
    }

    /// Offers the two answers to an open approval.
    pub fn with_card(self, approval: ApprovalId) -> Self {
        Self { card: Some(approval), ..self }
    }

    /// Its card carries this person's reply token, so the place must be theirs alone.
    pub fn to(self, person: &str) -> Self {
        Self { addressee: Some(person.into()), ..self }
    }

    pub fn at_most(self, times: i64, topic: impl ToString) -> Self {
        Self { topic: Some((topic.to_string(), times)), ..self }
    }
}

impl Ledger {
    /// Boxed, since saying something is an action, and an action's outcome may be said.
    pub fn say<'a>(
        &'a self,
        tx: &'a mut Tx,
        place: &'a Place,
        notice: Notice,
    ) -> Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>> {
        Box::pin(async move {
            let Notice { text, title, card, addressee, topic } = notice;
            // Each mail may open a thread of its own, so a person is counted rather than a place.
            let counted = addressee
                .as_ref()
                .map_or_else(|| place.to_string(), |name| format!("{} {name}", place.channel()));
            let topic = topic.map(|(topic, times)| (format!("{topic} {counted}"), times));
            if let Some((topic, times)) = &topic
                && tx.times_said(topic).await? >= *times
            {
                return Ok(());
            }
            let choices = || vec!["approve".into(), "deny".into()];
            let card = card.map(|id| Card { id: id.to_string(), choices: choices(), token: None });
            let answering = tx.last_reference(place).await?;
            let post = Post { title, answering, card, ..Post::new(place.clone(), text) };
            let origin =
                Origin { topic: topic.map(|(topic, _)| topic), addressee, ..Origin::at(place.clone()) };
            self.submit(tx, tools::speaking(&post), origin).await.map(drop)
        })
    }

    /// Tells a person, or everyone in a role, wherever they can be reached. If none can be, the
    /// operator is told, so that it is not lost.
    pub async fn tell(&self, tx: &mut Tx, title: &str, notice: Notice) -> Result<()> {
        let team = tx.team.clone();
        let mut people = team.people(title);
        if people.iter().all(|person| self.reach(&team, person).is_empty()) {
            people = vec![OPERATOR];
        }
        for person in people {
            self.reach_out(tx, person, &notice).await?;
        }
        Ok(())
    }

    /// Tells one person privately, if they can be reached.
    pub async fn reach_out(&self, tx: &mut Tx, person: &str, notice: &Notice) -> Result<()> {
        for place in self.reach(&tx.team.clone(), person) {
            self.say(tx, &place, notice.clone().to(person)).await?;
        }
        Ok(())
    }

    /// The private places of a person: those of their `reach` or, without one, their first.
    pub fn reach(&self, team: &Team, person: &str) -> Vec<Place> {
        if person == OPERATOR {
            return vec![Place::new(TERMINAL, OPERATOR)];
        }
        let Some(definition) = team.get(person).map(|person| &person.definition) else { return Vec::new() };
        let private =
            |channel: &str| self.tools.voice(channel).is_some_and(|voice| voice.manners().reaches_people);
        let accounts: Vec<_> = definition.accounts().filter(|(channel, _)| private(channel)).collect();
        let chosen = definition
            .reach
            .iter()
            .filter_map(|wanted| accounts.iter().find(|(channel, _)| channel == wanted));
        let fallback = accounts.first().filter(|_| definition.reach.is_empty());
        chosen.chain(fallback).map(|(channel, name)| Place::new(channel, name)).collect()
    }

    /// Shows that a message was seen, where the channel has a way to.
    pub async fn acknowledge(&self, tx: &mut Tx, event: &Event) -> Result<()> {
        let able = self.tools.voice(event.place.channel()).is_some_and(|voice| voice.manners().acknowledges);
        if let Some(reference) = event.reference.as_ref().filter(|_| able) {
            let origin = Origin { cause: Some(event.id), ..Origin::at(event.place.clone()) };
            self.submit(tx, tools::signing(&event.place, Sign::Seen(reference.clone())), origin).await?;
        }
        Ok(())
    }
}
