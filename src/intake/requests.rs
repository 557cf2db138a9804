//! Commands that other programs send with a person's token. They count as said by that person in private.

use anyhow::{Context, Result};
use serde_json::json;
use sha2::{Digest, Sha256};
use steward_api::{Audience, Place};

use super::{Intake, scoped};
use crate::domain::action::{Action, ActionState, Origin, random_word};
use crate::domain::event::{API, Event};
use crate::domain::reading;
use crate::domain::token::{self, Token};
use crate::store;

pub enum Served {
    Now(Action),
    /// Its key has been seen, and this is how that request's action stands.
    Before(Action),
    /// Its key came with another command.
    Conflict,
    /// It is no command, and this says how to write one.
    Unread(String),
}

impl Intake {
    /// The token with this secret, if it works and its person still exists.
    pub async fn authenticate(&self, secret: &str) -> Result<Option<Token>> {
        let mut tx = self.begin(None, "api.authenticate").await?;
        let token = tx.use_token(&token::digest(secret)).await?.filter(|it| tx.team.is_person(&it.person));
        tx.commit().await.map(|()| token)
    }

    /// A command runs at most once for each `key` of a person's.
    pub async fn request(&self, token: &Token, key: Option<&str>, words: &str) -> Result<Served> {
        const TRIES: usize = 4;
        let key = key.map_or_else(|| random_word(26), |key| hex::encode(Sha256::digest(key)));
        let key = scoped(API, &format!("{}:{key}", token.person));
        let words = self.ledger.tools.cleaner().words(words);
        let mut served = self.serve(token, &key, &words).await;
        for _ in 1..TRIES {
            if served.as_ref().is_err_and(store::is_conflict) {
                served = self.serve(token, &key, &words).await;
            }
        }
        match served? {
            Served::Now(action) if action.state == ActionState::Pending => {
                Ok(Served::Now(self.ledger.finish_search(action.id).await?))
            }
            served => Ok(served),
        }
    }

    async fn serve(&self, token: &Token, key: &str, words: &str) -> Result<Served> {
        let command = match reading::command(words) {
            Ok(command) => command,
            Err(usage) => return Ok(Served::Unread(usage)),
        };
        let (person, digest) = (&token.person, Sha256::digest(json!(command).to_string()));
        let mut tx = self.begin(None, "event.accept").await?;
        let (place, audience) = (Place::new(API, person), Audience::Only([person.clone()].into()));
        let mut event = Event {
            actor: Some(person.clone()),
            text: Some(words.into()),
            data: json!({ "token": token.id }),
            ..Event::internal("api.command", tx.now, place, audience, String::new())
        };
        // A request that is under way with the same key is waited for here.
        if !tx.insert_event(Some(key), &mut event).await? {
            let Some(id) = tx.request_before(key, &digest).await? else { return Ok(Served::Conflict) };
            return Ok(Served::Before(tx.action(id).await?.context("a request's action is gone")?));
        }
        let origin = Origin { why: Some(format!("sent with the token {}", token.id)), ..Origin::of(&event) };
        let action = self.ledger.command(&mut tx, person, &command, origin).await?;
        tx.insert_request(event.id, &digest, action.id).await?;
        tx.commit().await.map(|()| Served::Now(action))
    }
}
