//! The email channel against Postfix and Dovecot.

mod attachments;
mod config;
mod login;
mod receiving;
mod requests;
mod senders;
mod sending;
mod sorting;
mod tools;

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use steward_api::{Card, Channel, Event, Fault, Host, Place, Post, Receipt, Standing, Tool};
use tokio::task::JoinHandle;

use crate::support::eventually;
use crate::support::mail::Mail;
use crate::support::seam::{MemoryInbox, attempt, call};

const TOKEN: &str = "k3v9x2m7q4w8r5t1y6u0p3n7bz";

fn channel(toml: &str) -> Result<Channel, String> {
    channel_in(Path::new("."), toml)
}

fn channel_in(folder: &Path, toml: &str) -> Result<Channel, String> {
    #[derive(Deserialize)]
    struct File {
        email: BTreeMap<String, steward_email::Config>,
    }
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let file: File = toml::from_str(toml).map_err(|error| error.to_string())?;
    steward_email::channel(file.email, &mut Host::new("steward", folder))
}

/// The channel, with an inbox in place of the core.
struct Bot {
    channel: Channel,
    inbox: MemoryInbox,
    listeners: Vec<JoinHandle<Fault>>,
}

impl Bot {
    fn new(toml: &str) -> Self {
        Self { channel: channel(toml).unwrap(), inbox: MemoryInbox::default(), listeners: Vec::new() }
    }

    /// A listening bot, whose configuration has these changes.
    async fn start(changes: &str) -> (Mail, Self) {
        let mail = Mail::start().await;
        let mut bot = Self::new(&mail.config_with(changes));
        bot.listen().await;
        (mail, bot)
    }

    fn spawn(&mut self) {
        self.stop();
        for listener in self.channel.listeners.values() {
            let (listener, inbox) = (listener.clone(), self.inbox.clone());
            self.listeners.push(tokio::spawn(async move { listener.listen(&inbox).await.unwrap_err() }));
        }
    }

    /// Starts the listeners anew, and waits until they have caught up.
    async fn listen(&mut self) {
        let wanted = self.inbox.received().times_caught_up + self.channel.listeners.len();
        self.spawn();
        eventually("the bot to catch up", async || {
            if self.listeners[0].is_finished() {
                panic!("{}", self.fault().await);
            }
            (self.inbox.received().times_caught_up >= wanted).then_some(())
        })
        .await;
    }

    fn stop(&mut self) {
        self.listeners.drain(..).for_each(|listener| listener.abort());
    }

    /// Waits for the listener to give up.
    async fn fault(&mut self) -> Fault {
        eventually("the listener to fail", async || self.listeners[0].is_finished().then_some(())).await;
        self.listeners.remove(0).await.unwrap()
    }

    /// Waits until there are this many events, and returns the last.
    async fn event(&self, number: usize) -> Event {
        eventually(&format!("event {number}"), async || self.inbox.received().events.get(number - 1).cloned())
            .await
    }

    fn subjects(&self) -> Vec<String> {
        self.inbox
            .received()
            .events
            .iter()
            .map(|event| event.data["subject"].as_str().unwrap().into())
            .collect()
    }

    async fn post(&self, post: &Post) -> Result<Receipt, Fault> {
        self.channel.voice.as_ref().unwrap().post(post, &call(Value::Null), &attempt()).await
    }

    async fn send(&self, args: Value) -> Result<Receipt, Fault> {
        self.perform("send", args).await
    }

    fn tool(&self, verb: &str) -> &dyn Tool {
        &**self.channel.tools.iter().find(|tool| tool.spec().name == format!("email.{verb}")).unwrap()
    }

    async fn perform(&self, verb: &str, args: Value) -> Result<Receipt, Fault> {
        self.tool(verb).perform(&call(args), &attempt()).await
    }
}

fn notice(address: &str, text: &str) -> Post {
    let place = Place::new("email", address);
    Post::new(place, text)
}

fn answer(event: &Event, text: &str) -> Post {
    let answering = Some(event.message.as_ref().unwrap().reference.clone());
    Post { answering, ..notice(event.place.rest(), text) }
}

fn request(address: &str) -> Post {
    let card =
        Card { id: "A-17".into(), choices: vec!["approve".into(), "deny".into()], token: Some(TOKEN.into()) };
    let title = Some("Approval needed: merge acme/api#42".into());
    Post { title, card: Some(card), ..notice(address, "**release** wants to merge acme/api#42.") }
}

/// `proven`, `own`, or what was missing.
fn standing(event: &Event) -> &str {
    match &event.author.as_ref().unwrap().standing {
        Standing::Outsider => "proven",
        Standing::Own => "own",
        Standing::Unproven(why) => why,
        Standing::Member | Standing::Participant => panic!("mail makes nobody a member"),
    }
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
