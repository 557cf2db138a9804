//! The Matrix adapter, against Synapse.

mod config;
mod encryption;
mod hearing;
mod speaking;

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use steward_api::{Card, Channel, Event, Fault, Host, Message, Place, Post, Receipt, Sign, Voice};
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::support::eventually;
use crate::support::matrix::{Matrix, Room};
use crate::support::seam::{MemoryInbox, attempt, call};

const ATTACHMENT_LIMIT: usize = 1000;

fn channel(toml: &str, dir: &Path) -> Result<Channel, String> {
    #[derive(Deserialize)]
    struct File {
        matrix: steward_matrix::Config,
    }
    let file: File = toml::from_str(toml).map_err(|error| error.message().to_owned())?;
    let mut host = Host::new("steward", dir);
    host.attachment_limit = ATTACHMENT_LIMIT;
    file.matrix.channel(&mut host)
}

/// Why a listener with this configuration stops.
async fn refusal(toml: &str, dir: &Path) -> String {
    let (channel, inbox) = (channel(toml, dir).unwrap(), MemoryInbox::default());
    let stop = tokio::time::timeout(Duration::from_secs(60), channel.listeners["sync"].listen(&inbox));
    stop.await.expect("it keeps listening").unwrap_err().to_string()
}

fn request(place: Place) -> Post {
    let card = Card { id: "A-17".into(), choices: vec!["approve".into(), "deny".into()], token: None };
    Post { card: Some(card), ..Post::new(place, "May I merge?") }
}

/// The adapter between a Matrix and an inbox.
struct Rig {
    listener: JoinSet<()>,
    matrix: Matrix,
    config: String,
    dir: TempDir,
    channel: Channel,
    inbox: MemoryInbox,
}

impl Rig {
    async fn new() -> Self {
        let (matrix, dir) = (Matrix::start().await, TempDir::new().unwrap());
        let (listener, channel, inbox) = Default::default();
        Self { listener, config: matrix.config(), matrix, dir, channel, inbox }
    }

    async fn listening() -> Self {
        let mut rig = Self::new().await;
        rig.start().await;
        rig
    }

    /// Starts a new channel's listener and, like the core, starts it again after a fault. Returns once it has
    /// caught up.
    async fn start(&mut self) {
        self.stop().await;
        self.channel = channel(&self.config, self.dir.path()).unwrap();
        let (listener, inbox) = (self.channel.listeners["sync"].clone(), self.inbox.clone());
        let times = inbox.received().times_caught_up;
        self.listener.spawn(async move {
            loop {
                eprintln!("the listener stopped: {}", listener.listen(&inbox).await.unwrap_err());
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        });
        self.caught_up_again(times).await;
    }

    async fn caught_up_again(&self, times: usize) {
        eventually("catching up", async || (self.inbox.received().times_caught_up > times).then_some(()))
            .await;
    }

    async fn stop(&mut self) {
        self.listener.shutdown().await;
    }

    fn voice(&self) -> &dyn Voice {
        self.channel.voice.as_deref().unwrap()
    }

    async fn post(&self, post: &Post) -> Receipt {
        self.voice().post(post, &call(Value::Null), &attempt()).await.unwrap()
    }

    async fn history(&self, args: Value) -> Result<Receipt, Fault> {
        self.channel.tools[0].perform(&call(args), &attempt()).await
    }

    /// Waits for the invitation to a room, and accepts it.
    async fn enter(&self, room: Room) -> Room {
        let event = self.first(|event| event.invitation.is_some() && event.data["room"] == room.id).await;
        assert_eq!((event.kind.as_str(), &event.place), ("matrix.invitation", &room.place()));
        assert_eq!(event.author.unwrap().account.id, self.matrix.user_id(&room.reader));
        self.voice().sign(&event.place, &Sign::Accept(event.invitation.unwrap())).await.unwrap();
        self.matrix.until_bot_joins(&room).await;
        room
    }

    async fn first(&self, is_it: impl Fn(&Event) -> bool) -> Event {
        eventually("an event", async || self.inbox.received().events.iter().find(|it| is_it(it)).cloned())
            .await
    }

    async fn event(&self, id: &str) -> Event {
        self.first(|event| event.key == id).await
    }

    async fn message(&self, id: &str) -> Message {
        self.event(id).await.message.expect("the event has no message")
    }

    async fn skip(&self, id: &str) -> String {
        let probe = async || self.inbox.received().skips.iter().find(|skip| skip.0 == id).cloned();
        eventually("a skip", probe).await.1
    }

    /// The text of every message so far.
    fn heard(&self) -> Vec<String> {
        self.inbox.received().events.iter().filter_map(|it| Some(it.message.clone()?.text)).collect()
    }
}
