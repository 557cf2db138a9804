//! The way in. An event, its cursor and all that follows from it at once commit together.

mod decisions;
mod echoes;
mod gaps;
mod inbox;
mod messages;
mod ratings;
mod requests;
mod routing;
mod shortcuts;
mod timers;

use std::sync::Arc;

use anyhow::Result;
use steward_api::{Account, Arrival, Audience, Author, Cursor, Message, Place, Sign, Standing, Trust};

use self::echoes::Doer;
pub use self::inbox::ChannelInbox;
pub use self::requests::Served;
use crate::config::Limits;
use crate::domain::action::{Action, Origin};
use crate::domain::artifact::Provenance;
use crate::domain::command::Command;
use crate::domain::event::{Event, TERMINAL};
use crate::domain::id::EventId;
use crate::domain::team::OPERATOR;
use crate::domain::text::{brief, storable};
use crate::ledger::Ledger;
use crate::store::{self, Job, JobKind, Tx};

#[derive(Clone)]
pub struct Intake {
    ledger: Arc<Ledger>,
    limits: Limits,
}

impl Intake {
    pub fn new(ledger: Arc<Ledger>, limits: Limits) -> Self {
        Self { ledger, limits }
    }

    /// Commits an arrival with its cursor, and says whether it was new. One that cannot be stored
    /// commits as a skip, so that it blocks nothing.
    async fn accept(
        &self,
        channel: &str,
        job: Option<&Job>,
        arrival: &Arrival,
        cursor: Option<&Cursor>,
    ) -> Result<bool> {
        const TRIES: usize = 4;
        let mut outcome = self.commit(channel, job, arrival, cursor).await;
        for _ in 1..TRIES {
            if outcome.as_ref().is_err_and(store::is_conflict) {
                outcome = self.commit(channel, job, arrival, cursor).await;
            }
        }
        match (outcome, arrival) {
            (Err(error), Arrival::Event(event)) if store::is_bad_data(&error) => {
                let skip =
                    Arrival::Skip { key: event.key.clone(), why: format!("it cannot be stored: {error}") };
                self.commit(channel, job, &skip, cursor).await
            }
            (outcome, _) => outcome,
        }
    }

    async fn commit(
        &self,
        channel: &str,
        job: Option<&Job>,
        arrival: &Arrival,
        cursor: Option<&Cursor>,
    ) -> Result<bool> {
        let mut tx = self.begin(job, "event.accept").await?;
        let is_new = match arrival {
            Arrival::Event(event) => {
                let key = scoped(channel, &event.key);
                match self.hold(&mut tx, &key, event).await? {
                    Some(is_new) => is_new,
                    None => self.take(&mut tx, Some(&key), event).await?,
                }
            }
            Arrival::Skip { key, why } => {
                let mut event =
                    Event::internal("skip", tx.now, Place::new(channel, ""), Audience::Team, String::new());
                let is_new = tx.insert_event(Some(&scoped(channel, key)), &mut event).await?;
                if is_new {
                    skip(&mut tx, &event, &format!("{channel}: {}", storable(brief(why)))).await?;
                }
                is_new
            }
        };
        if let Some(cursor) = cursor {
            tx.save_cursor(&scoped(channel, &cursor.name), &cursor.position).await?;
        }
        tx.commit().await.map(|()| is_new)
    }

    async fn begin(&self, job: Option<&Job>, point: &'static str) -> Result<Tx> {
        match job {
            Some(job) => self.ledger.store.begin_for(job, point).await,
            None => self.ledger.store.begin(point).await,
        }
    }

    /// A line typed into `steward chat`.
    pub async fn chat(&self, place: &Place, handle: &str, line: &str) -> Result<()> {
        let mut tx = self.begin(None, "event.accept").await?;
        let mut event = typed(&tx, place, line);
        let (text, handles) = (line.to_owned(), vec![format!("@{handle}")]);
        event.message =
            Some(Message { fresh: text.clone(), text, handles, direct: true, ..Message::default() });
        self.take(&mut tx, None, &event).await?;
        tx.commit().await
    }

    /// A command given on the command line. It has run, or been refused, by the time this returns.
    pub async fn command(&self, place: &Place, words: &str, command: &Command) -> Result<Action> {
        let mut tx = self.begin(None, "event.accept").await?;
        let cleaner = self.ledger.tools.cleaner();
        let (words, command) =
            (cleaner.words(words), serde_json::from_value(cleaner.value(serde_json::json!(command)))?);
        let typed = typed(&tx, place, &words);
        let mut event = Event { text: Some(words), ..self.translate(&mut tx, &typed).await? };
        tx.insert_event(None, &mut event).await?;
        let action = self.ledger.command(&mut tx, OPERATOR, &command, Origin::of(&event)).await?;
        tx.commit().await.map(|()| action)
    }

    async fn take(&self, tx: &mut Tx, key: Option<&str>, outside: &steward_api::Event) -> Result<bool> {
        let event = self.translate(tx, outside).await?;
        let (doer, mut event) = echoes::credit(tx, outside, event).await?;
        let expansion = match &outside.message {
            Some(message) if ![Doer::Steward, Doer::Actor].contains(&doer) => {
                self.expand(tx, &mut event, message).await?
            }
            _ => None,
        };
        if !tx.insert_event(key, &mut event).await? {
            return Ok(false);
        }
        if let Some(echo) = &outside.echo {
            self.ledger.contradict(tx, echo).await?;
        }
        if doer != Doer::Steward {
            self.spread(tx, &event, outside, doer, expansion).await?;
        }
        if outside.message.is_none() {
            for approval in tx.approvals_pinning(&event.place).await? {
                tx.enqueue(JobKind::Review, approval, tx.now).await?;
            }
        }
        Ok(true)
    }

    async fn spread(
        &self,
        tx: &mut Tx,
        event: &Event,
        outside: &steward_api::Event,
        doer: Doer,
        expansion: Option<shortcuts::Expansion>,
    ) -> Result<()> {
        if let Some(invitation) = &outside.invitation {
            match tx.team.is_person(event.source()) {
                true => self.ledger.sign(tx, &event.place, Sign::Accept(invitation.clone())).await?,
                false => {
                    skip(tx, event, &format!("an invitation from {}, who is not linked", event.source()))
                        .await?
                }
            }
        }
        ratings::rate(tx, event, outside.message.as_ref()).await?;
        let addressee = match &outside.message {
            // An agent's words are never a command or a decision, and what it did is no news to itself.
            _ if doer == Doer::Actor => messages::Taken::By(event.source().into()),
            Some(message) => self.read(tx, event, message, expansion).await?,
            None => messages::Taken::Not,
        };
        let team = tx.team.clone();
        for agent in team.agents_near(event).filter(|agent| addressee.leaves(&agent.name)) {
            if let Some((_, interest)) =
                agent.definition.interests().find(|(_, interest)| interest.wants(event))
            {
                self.deliver(tx, event, &agent.name, Some(interest), false).await?;
            }
        }
        if !matches!(addressee, messages::Taken::Wholly) {
            routing::tell_people(tx, event).await?;
        }
        let cleaner = self.ledger.tools.cleaner();
        for file in outside.message.iter().flat_map(|message| &message.attachments) {
            if !tx.is_delivered(event.id).await? {
                break;
            }
            let (name, media_type) =
                (cleaner.words(&brief(&file.name)), cleaner.text(brief(&file.media_type)));
            let content = match file.content.as_deref().map(|bytes| (bytes, std::str::from_utf8(bytes))) {
                Ok((_, Ok(text))) if !text.contains('\0') => Ok(cleaner.words(text).into_bytes()),
                Ok((bytes, _)) => Ok(bytes.to_vec()),
                Err(why) => Err(cleaner.text(why.clone())),
            };
            let content = content.as_deref().map_err(String::as_str);
            tx.keep_artifact(&Provenance::of_event(event), &name, &media_type, content).await?;
        }
        Ok(())
    }

    /// Adds what only the core knows: who the author is, and how far they are trusted.
    async fn translate(&self, tx: &mut Tx, outside: &steward_api::Event) -> Result<Event> {
        let audience = self
            .ledger
            .trust
            .stated_audience(&outside.place)
            .unwrap_or_else(|| tx.team.named(&outside.audience));
        let (actor, trusted) = match &outside.author {
            None => (None, outside.trust == Trust::Member),
            Some(Author { account, standing: Standing::Unproven(_) }) => {
                (Some(format!("unproven {account}")), false)
            }
            Some(author @ Author { account, .. }) => match tx.person_of(account).await? {
                Some(person) => (Some(person), true),
                None => (Some(account.to_string()), self.ledger.trust.admits(author, &audience)),
            },
        };
        let cleaner = self.ledger.tools.cleaner();
        let message = outside.message.as_ref();
        Ok(Event {
            id: EventId(0),
            kind: outside.kind.clone(),
            time: outside.time,
            place: outside.place.clone(),
            audience,
            resource: outside.resource.clone(),
            author: outside.author.clone(),
            actor,
            trusted,
            stranger: None,
            summary: cleaner.words(&outside.summary),
            text: message.map(|message| cleaner.words(&message.text)),
            data: cleaner.words_in(outside.data.clone()),
            reference: message
                .map(|message| cleaner.value(message.reference.clone()))
                .filter(|it| !it.is_null()),
            cause: None,
            depth: 0,
        })
    }
}

async fn skip(tx: &mut Tx, event: &Event, why: &str) -> Result<()> {
    tracing::info!(event = %event.id, "skipped: {why}");
    tx.mark_skipped(event.id, why).await
}

/// Keys and cursor names are each channel's own. A long one is hashed, to fit an index.
fn scoped(channel: &str, name: &str) -> String {
    use sha2::{Digest, Sha256};
    match name.len() > 500 || name.contains('\0') {
        true => format!("{channel}:{}", hex::encode(Sha256::digest(name))),
        false => format!("{channel}:{name}"),
    }
}

fn typed(tx: &Tx, place: &Place, text: &str) -> steward_api::Event {
    let account = Account { channel: TERMINAL.into(), id: OPERATOR.into(), name: OPERATOR.into() };
    steward_api::Event {
        key: String::new(),
        kind: "terminal.message".into(),
        time: tx.now,
        place: place.clone(),
        audience: Audience::Public,
        resource: place.rest().into(),
        author: Some(Author { account, standing: Standing::Member }),
        trust: Trust::Member,
        summary: String::new(),
        data: serde_json::json!({ "text": text }),
        message: None,
        invitation: None,
        echo: None,
        traces: Vec::new(),
    }
}
