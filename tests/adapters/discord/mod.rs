//! The Discord adapter, against the stand-in.

mod config;
mod interactions;
mod listening;
mod speaking;

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{Card, Channel, Event, Fault, Host, Message, Post, Receipt, Voice};
use tokio::task::JoinSet;

use crate::support::discord::{self, Discord};
use crate::support::eventually;
use crate::support::seam::{MemoryInbox, attempt, call};

const ATTACHMENT_LIMIT: usize = 1000;

fn channel_of(name: &str, toml: &str) -> Result<Channel, String> {
    #[derive(Deserialize)]
    struct File {
        discord: steward_discord::Config,
    }
    let file: File = toml::from_str(toml).map_err(|error| error.message().to_owned())?;
    let mut host = Host::new(name, Path::new("."));
    host.attachment_limit = ATTACHMENT_LIMIT;
    file.discord.channel(&mut host)
}

/// The adapter between a Discord and an inbox.
struct Rig {
    discord: Discord,
    general: discord::Channel,
    config: String,
    channel: Channel,
    inbox: MemoryInbox,
    listener: JoinSet<()>,
}

impl Rig {
    async fn with(config: impl FnOnce(&Discord) -> String) -> Self {
        let discord = Discord::start().await;
        let (general, config) = (discord.channel(), config(&discord));
        let channel = channel_of("steward", &config).unwrap();
        Self { discord, general, config, channel, inbox: MemoryInbox::default(), listener: JoinSet::new() }
    }

    async fn idle() -> Self {
        Self::with(Discord::config).await
    }

    async fn listening() -> Self {
        let mut rig = Self::idle().await;
        rig.listen().await;
        rig
    }

    /// Starts the listener and, like the core, starts it again after a fault. Returns once it has caught up.
    async fn listen(&mut self) {
        let (listener, inbox) = (self.channel.listeners["gateway"].clone(), self.inbox.clone());
        let times = inbox.received().times_caught_up;
        self.listener.spawn(async move {
            loop {
                listener.listen(&inbox).await.unwrap_err();
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
        });
        eventually("a catch-up", async || (self.inbox.received().times_caught_up > times).then_some(()))
            .await;
    }

    /// Only what is in the inbox survives.
    async fn crash(&mut self) {
        self.listener.shutdown().await;
        self.channel = channel_of("steward", &self.config).unwrap();
        self.discord.disconnected().await;
    }

    /// Why the listener stops.
    async fn fault(&self) -> Fault {
        self.channel.listeners["gateway"].listen(&self.inbox).await.unwrap_err()
    }

    /// Waits for that many events by others than the bot, and gives all there are.
    async fn events(&self, count: usize) -> Vec<Event> {
        let own = self.discord.user_id("steward");
        let enough = async || {
            let mut events = self.inbox.received().events.clone();
            events.retain(|event| event.author.as_ref().unwrap().account.id != own);
            (events.len() >= count).then_some(events)
        };
        eventually(&format!("{count} events"), enough).await
    }

    async fn heard(&self, count: usize) -> Vec<Message> {
        self.events(count).await.into_iter().map(|event| event.message.unwrap()).collect()
    }

    async fn texts(&self, count: usize) -> Vec<String> {
        self.heard(count).await.into_iter().map(|message| message.text).collect()
    }

    fn voice(&self) -> &dyn Voice {
        self.channel.voice.as_deref().unwrap()
    }

    fn saying(&self, text: &str) -> Post {
        Post::new(self.general.place(), text)
    }

    fn asking(&self, id: &str, choices: &[&str], text: &str) -> Post {
        let card =
            Card { id: id.into(), choices: choices.iter().map(|&it| it.into()).collect(), token: None };
        Post { card: Some(card), ..self.saying(text) }
    }

    async fn post(&self, post: &Post) -> Result<Receipt, Fault> {
        self.voice().post(post, &call(json!({})), &attempt()).await
    }

    fn posts(&self) -> Vec<discord::Message> {
        self.discord.posts(&self.general)
    }

    fn contents(&self) -> Vec<String> {
        self.posts().into_iter().map(|post| post.content).collect()
    }

    async fn read_history(&self, args: Value) -> Result<Receipt, Fault> {
        self.channel.tools[0].perform(&call(args), &attempt()).await
    }
}

#[track_caller]
fn assert_says(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} does not say {part:?}");
}
