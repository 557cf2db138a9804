//! The core's part: it runs an adapter's listeners, keeps what they bring, and can crash.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use steward_api::{Account, Arrival, Channel, Cursor, Event, Fault, Host, Inbox, Post, Standing, Voice};
use tempfile::TempDir;
use tokio::task::JoinSet;

use super::Service;
use crate::support::eventually;
use crate::support::seam::MemoryInbox;

pub const ATTACHMENT_LIMIT: usize = 2000;

/// An inbox that can turn messages away while it still moves cursors, so that one moved too early shows.
#[derive(Default)]
pub struct Door {
    pub inbox: MemoryInbox,
    pub shut: AtomicBool,
    pub turned_away: AtomicUsize,
    /// How many messages there were when a listener last said that it had caught up.
    pub caught_up_at: AtomicUsize,
}

pub struct Bot<S> {
    pub service: S,
    pub door: Arc<Door>,
    channel: Option<Channel>,
    listeners: JoinSet<()>,
    dir: TempDir,
}

impl<S: Service> Bot<S> {
    pub async fn start(service: S) -> Self {
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let (door, listeners) = Default::default();
        let mut bot = Self { service, door, channel: None, listeners, dir: TempDir::new().unwrap() };
        bot.run().await;
        bot
    }

    /// With a post that answers the person's greeting.
    pub async fn greeted(service: S, text: &str) -> (Self, Post) {
        let bot = Self::start(service).await;
        bot.service.say("hello").await;
        let event = bot.event("hello").await;
        let answering = event.message.map(|message| message.reference);
        (bot, Post { answering, ..Post::new(event.place, text) })
    }

    /// Makes the adapter anew, and waits until it has caught up.
    pub async fn run(&mut self) {
        let mut host = Host::new("steward", self.dir.path());
        host.attachment_limit = ATTACHMENT_LIMIT;
        let channel = self.channel.insert(self.service.channel(&mut host));
        let times = || self.door.inbox.received().times_caught_up;
        let wanted = times() + channel.listeners.len();
        for listener in channel.listeners.values() {
            let (listener, door) = (listener.clone(), self.door.clone());
            self.listeners.spawn(async move {
                loop {
                    eprintln!("the listener stopped: {}", listener.listen(&*door).await.unwrap_err());
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            });
        }
        eventually("the bot to catch up", async || (times() >= wanted).then_some(())).await;
    }

    /// Leaves only the inbox and the data directory.
    pub async fn crash(&mut self) {
        self.listeners.shutdown().await;
        self.channel = None;
    }

    pub fn voice(&self) -> &dyn Voice {
        self.channel.as_ref().unwrap().voice.as_deref().unwrap()
    }

    /// The events that hold the person's messages.
    pub fn messages(&self) -> Vec<Event> {
        self.door.inbox.received().events.iter().filter(|event| is_message(event)).cloned().collect()
    }

    /// The last word of each.
    pub fn words(&self) -> Vec<String> {
        self.messages().iter().map(last_word).collect()
    }

    /// Waits for the message that ends in this word.
    pub async fn event(&self, word: &str) -> Event {
        eventually(word, async || self.messages().into_iter().find(|event| last_word(event) == word)).await
    }

    /// Waits until the person has heard this, and gives all that they have.
    pub async fn heard(&self, words: &str) -> String {
        let heard = async || Some(self.service.heard().await.join("\n")).filter(|all| all.contains(words));
        eventually(words, heard).await
    }
}

fn is_message(event: &Event) -> bool {
    event.message.is_some() && event.author.as_ref().is_some_and(|author| author.standing != Standing::Own)
}

fn last_word(event: &Event) -> String {
    event.message.as_ref().unwrap().text.split_whitespace().last().unwrap_or_default().into()
}

#[async_trait]
impl Inbox for Door {
    async fn accept(&self, arrival: Arrival, cursor: Option<Cursor>) -> Result<bool, Fault> {
        if self.shut.load(SeqCst) && matches!(&arrival, Arrival::Event(event) if is_message(event)) {
            self.turned_away.fetch_add(1, SeqCst);
            return Err(Fault::retry("the database is down"));
        }
        self.inbox.accept(arrival, cursor).await
    }

    async fn advance(&self, cursor: Cursor) -> Result<(), Fault> {
        self.inbox.advance(cursor).await
    }

    async fn cursor(&self, name: &str) -> Result<Option<Value>, Fault> {
        self.inbox.cursor(name).await
    }

    async fn caught_up(&self) -> Result<(), Fault> {
        let messages = self.inbox.received().events.iter().filter(|event| is_message(event)).count();
        self.caught_up_at.store(messages, SeqCst);
        self.inbox.caught_up().await
    }

    async fn suggest(&self, account: &Account, typed: &str) -> Result<Vec<String>, Fault> {
        self.inbox.suggest(account, typed).await
    }
}
