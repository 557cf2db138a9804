//! What an adapter hands the core, and the inbox that it gets in return.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::Value;

use crate::{Account, Event, Fault, Forge, Health, Tool, Voice};

/// The parts that a channel has. Making one reads no secret and touches no network.
#[derive(Clone, Default)]
pub struct Channel {
    /// What its places, accounts, events and tools start with.
    pub name: &'static str,
    pub tools: Vec<Arc<dyn Tool>>,
    /// By the family that their tools' names start with.
    pub catalogs: BTreeMap<String, Arc<dyn Catalog>>,
    pub forge: Option<Arc<dyn Forge>>,
    pub voice: Option<Arc<dyn Voice>>,
    pub directory: Option<Arc<dyn Directory>>,
    pub keys: Option<Arc<dyn Keys>>,
    /// By a name that is unique within the channel.
    pub listeners: BTreeMap<String, Arc<dyn Listener>>,
    /// The listener that holds the connection or the keys which the voice and the tools need, if one does.
    /// They are then used only on the node that runs it.
    pub resident: Option<String>,
    /// By the `NAME` in `POST /hooks/NAME`.
    pub hooks: BTreeMap<String, Arc<dyn Hook>>,
    /// Each kind of event that it is known to bring, with when it does and what its data holds.
    pub events: Vec<(String, String)>,
    /// By the section of `steward.toml` that each examines, such as `email.main`.
    pub health: BTreeMap<String, Arc<dyn Health>>,
}

/// Tools that are learnt from a server while running, by each node for itself.
#[async_trait]
pub trait Catalog: Send + Sync {
    /// Called before every use. It waits a bounded time for the first list, and later only for one that is
    /// known to have changed.
    async fn refresh(&self);

    /// As last listed. They stay while the server is down.
    fn tools(&self) -> Vec<Arc<dyn Tool>>;

    /// Whether the server's own words, such as its tools' descriptions, count as a member's.
    fn is_trusted(&self) -> bool;
}

/// Fetches events. It runs on one node at a time, and may be dropped at any await.
#[async_trait]
pub trait Listener: Send + Sync {
    /// Catches up from its cursors, says so, and keeps listening. With no cursor yet, it starts from now.
    /// After a fault the core starts it again, with backoff.
    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, Fault>;
}

pub type Request = http::Request<Bytes>;
pub type Response = http::Response<String>;

/// Receives events, on any node.
#[async_trait]
pub trait Hook: Send + Sync {
    /// The largest body in bytes. The core refuses a larger one unread.
    fn max_body(&self) -> usize;

    /// Answers with success only after the inbox has accepted.
    async fn receive(&self, request: Request, inbox: &dyn Inbox) -> Response;
}

/// Turns the name in a person's definition into an id, where a name can change hands.
#[async_trait]
pub trait Directory: Send + Sync {
    async fn resolve(&self, name: &str) -> Result<Account, Fault>;
}

/// The files that a channel keeps on disk and cannot make again, each by a relative path, for backups.
pub trait Keys: Send + Sync {
    /// A node may be using them.
    fn export(&self) -> Result<BTreeMap<String, Vec<u8>>, Fault>;

    /// Replaces nothing, and says what it did. Unless they are the latest, the channel may have run since.
    fn import(&self, files: BTreeMap<String, Vec<u8>>, is_latest: bool) -> Result<String, Fault>;
}

/// The durable way in. Keys and cursor names are the channel's own. A fault means that nothing was
/// committed, so the service must not hear "ok".
#[async_trait]
pub trait Inbox: Send + Sync {
    /// Commits the arrival and the cursor together, and says whether its key was new.
    async fn accept(&self, arrival: Arrival, cursor: Option<Cursor>) -> Result<bool, Fault>;

    /// Moves a cursor past nothing of note.
    async fn advance(&self, cursor: Cursor) -> Result<(), Fault>;

    async fn cursor(&self, name: &str) -> Result<Option<Value>, Fault>;

    /// Says that all that happened before this listener started has been accepted.
    async fn caught_up(&self) -> Result<(), Fault>;

    /// Up to 25 ways to finish what this account has begun to type, each a whole line.
    async fn suggest(&self, account: &Account, typed: &str) -> Result<Vec<String>, Fault>;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Arrival {
    Event(Box<Event>),
    /// Something that cannot be read or must not be answered. It is recorded, and blocks nothing.
    Skip {
        key: String,
        why: String,
    },
}

impl From<Event> for Arrival {
    fn from(event: Event) -> Self {
        Self::Event(Box::new(event))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cursor {
    pub name: String,
    pub position: Value,
}
