//! The runtime's own words, which take the same road as everyone else's.

use anyhow::Result;
use chrono::TimeDelta;
use futures_util::future::BoxFuture;
use steward_api::{Card, Manners, Place, Post, Sign};

use super::Ledger;
use crate::domain::action::{ActionState, Origin};
use crate::domain::event::{Event, TERMINAL};
use crate::domain::id::{ActionId, ApprovalId};
use crate::domain::task::{Task, TaskState};
use crate::domain::team::{OPERATOR, Team};
use crate::domain::text::quote;
use crate::domain::wording;
use crate::store::Tx;
use crate::tools;

#[derive(Clone, Default)]
pub struct Notice {
    text: String,
    title: Option<String>,
    card: Option<Card>,
    /// The requests that its card can decide.
    decides: Vec<ApprovalId>,
    replaces: Option<ActionId>,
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
        let choices = vec!["approve".into(), "deny".into()];
        Self {
            card: Some(Card { id: approval.to_string(), choices, token: None }),
            decides: vec![approval],
            ..self
        }
    }

    /// Offers the two answers to a proposal.
    pub fn offering(self, id: impl ToString) -> Self {
        let choices = vec!["accept".into(), "decline".into()];
        Self { card: Some(Card { id: id.to_string(), choices, token: None }), ..self }
    }

    /// Makes it something that is answered in words, and known by this id.
    pub fn asking(self, id: impl ToString) -> Self {
        Self { card: Some(Card { id: id.to_string(), choices: Vec::new(), token: None }), ..self }
    }

    /// Makes it several requests in one, so that a decision has to name one of them.
    pub fn bundling(self, id: String, decides: Vec<ApprovalId>) -> Self {
        Self { decides, ..self.asking(id) }
    }

    pub fn replacing(self, post: ActionId) -> Self {
        Self { replaces: Some(post), ..self }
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
    pub fn say<'a>(&'a self, tx: &'a mut Tx, place: &'a Place, notice: Notice) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let Notice { text, title, card, decides, replaces, addressee, topic } = notice;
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
            if let Some((card, person)) =
                card.as_ref().zip(addressee.as_ref()).filter(|_| !decides.is_empty())
            {
                tx.issue_token(&card.id, person, &decides).await?;
            }
            let answering = tx.last_reference(place).await?;
            let post = Post { title, answering, card, ..Post::new(place.clone(), text) };
            let origin = Origin {
                topic: topic.map(|(topic, _)| topic),
                addressee,
                replaces,
                ..Origin::at(place.clone())
            };
            self.submit(tx, tools::speaking(&post), origin).await.map(drop)
        })
    }

    /// Tells a person, or everyone in a role, wherever they can be reached. If none can be, the
    /// operator is told, so that it is not lost.
    pub async fn tell(&self, tx: &mut Tx, title: &str, notice: Notice) -> Result<()> {
        let team = tx.team.clone();
        let mut people = team.people(title);
        if people.iter().all(|person| self.reach(&team, team.stand_in(person)).is_empty()) {
            people = vec![OPERATOR];
        }
        for person in people {
            self.reach_out(tx, person, &notice).await?;
        }
        Ok(())
    }

    /// Tells one person privately, if they can be reached, or their cover while they are away.
    pub async fn reach_out(&self, tx: &mut Tx, person: &str, notice: &Notice) -> Result<()> {
        let stand_in = tx.team.stand_in(person).to_owned();
        let text =
            if stand_in == person { notice.text.clone() } else { wording::passed_on(person, &notice.text) };
        self.reach_directly(tx, &stand_in, &Notice { text, ..notice.clone() }).await
    }

    pub async fn reach_directly(&self, tx: &mut Tx, person: &str, notice: &Notice) -> Result<()> {
        for place in self.reach(&tx.team.clone(), person) {
            self.say(tx, &place, notice.clone().to(person)).await?;
        }
        Ok(())
    }

    /// The private places of a person: those of their `reach` or, if that gives none, their first.
    pub fn reach(&self, team: &Team, person: &str) -> Vec<Place> {
        if person == OPERATOR {
            return vec![Place::new(TERMINAL, OPERATOR)];
        }
        let private = self.private_places(team, person);
        let wanted = team.get(person).into_iter().flat_map(|person| &person.definition.reach);
        let mut chosen: Vec<_> =
            wanted.filter_map(|wanted| private.iter().find(|it| it.channel() == wanted)).collect();
        chosen.extend(private.first().filter(|_| chosen.is_empty()));
        chosen.into_iter().cloned().collect()
    }

    pub fn private_places(&self, team: &Team, person: &str) -> Vec<Place> {
        let private = team.accounts(person).filter(|(channel, _)| self.can(channel, |it| it.reaches_people));
        private.map(|(channel, name)| Place::new(channel, name)).collect()
    }

    pub(super) fn can(&self, channel: &str, ability: fn(Manners) -> bool) -> bool {
        self.tools.voice(channel).is_some_and(|voice| ability(voice.manners()))
    }

    /// Puts the news on top of every copy of a card that can be edited, and gives the copies that have
    /// left, each with whether it was. A shared place gets only the title, if there is one.
    pub(super) async fn edit_copies(
        &self,
        tx: &mut Tx,
        card: &str,
        news: &Notice,
    ) -> Result<Vec<(Origin, bool)>> {
        let mut copies = Vec::new();
        for copy in tx.copies_of(card).await? {
            let has_left = copy.attempts > 0 || copy.state == ActionState::Succeeded;
            let Some(post) = tools::post_in(&copy.call).filter(|_| has_left) else { continue };
            let editable = self.can(post.place.channel(), |it| it.edits);
            if editable {
                let news =
                    news.title.as_ref().filter(|_| copy.origin.addressee.is_none()).unwrap_or(&news.text);
                self.say(
                    tx,
                    &post.place,
                    Notice::new(format!("{news}\n\n{}", quote(&post.text))).replacing(copy.id),
                )
                .await?;
            }
            copies.push((copy.origin, editable));
        }
        Ok(copies)
    }

    /// Shows that a message was seen, where the channel has a way to.
    pub async fn acknowledge(&self, tx: &mut Tx, event: &Event) -> Result<()> {
        match event.reference.clone().filter(|_| self.can(event.place.channel(), |it| it.acknowledges)) {
            Some(reference) => self.sign(tx, &event.place, Sign::Seen(reference)).await,
            None => Ok(()),
        }
    }

    pub fn sign<'a>(&'a self, tx: &'a mut Tx, place: &'a Place, sign: Sign) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.submit(tx, tools::signing(place, sign), Origin::at(place.clone())).await.map(drop)
        })
    }

    /// Shows that an answer is on its way: by typing or, once it takes a while, in one message that is
    /// edited as the work goes on and when it ends.
    pub async fn show_progress(&self, tx: &mut Tx, task: &Task) -> Result<()> {
        const A_WHILE: TimeDelta = TimeDelta::seconds(30);
        let (place, working) = (&task.post_to, task.state == TaskState::Working);
        if self.can(place.channel(), |it| it.types) {
            return if working { self.sign(tx, place, Sign::Typing).await } else { Ok(()) };
        }
        if !self.can(place.channel(), |it| it.edits) || tx.now < task.woke_at + A_WHILE {
            return Ok(());
        }
        let topic = format!("progress {} {}", task.id, task.wakeup);
        let notice = Notice::new(wording::progress(task)).at_most(i64::MAX, &topic);
        match tx.said(&format!("{topic} {place}")).await? {
            None if working => self.say(tx, place, notice).await,
            Some((first, latest)) if !working || tx.now >= latest + A_WHILE => {
                self.say(tx, place, notice.replacing(first)).await
            }
            _ => Ok(()),
        }
    }
}
