//! How Steward speaks in a place.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Attempt, Call, Fault, Place, Receipt, Recovery, Seen};

/// The core wraps this in its `reply`, `notice` and `acknowledge` tools, so every word passes the gate.
#[async_trait]
pub trait Voice: Send + Sync {
    /// How a post survives a crash.
    fn recovery(&self) -> Recovery;

    /// Whether the place `channel:ACCOUNT_NAME` reaches that account privately.
    fn reaches_people(&self) -> bool;

    /// Sends the post, under the rules of [`Tool::perform`](crate::Tool::perform). Nothing in its text
    /// may ping anyone or become markup of the adapter's own.
    async fn post(&self, post: &Post, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault>;

    /// Looks for the post, under the rules of [`Tool::observe`](crate::Tool::observe).
    async fn find(&self, post: &Post, call: &Call) -> Result<Seen, Fault>;

    /// Whether the channel has a way to [acknowledge](Voice::acknowledge) a message.
    fn acknowledges(&self) -> bool;

    /// Shows that the message with this [reference](crate::Message::reference) was seen. Safe to repeat.
    async fn acknowledge(&self, reference: &Value) -> Result<(), Fault>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Post {
    pub place: Place,
    /// Markdown.
    pub text: String,
    /// The agent whose words these are; none for the runtime's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speaker: Option<String>,
    /// A subject, for a post that opens a conversation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The [reference](crate::Message::reference) of the latest message in the place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answering: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub card: Option<Card>,
}

/// The choices that a post offers. The channel adds how to give each: a link, a button, a line to type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    /// Such as `A-17`.
    pub id: String,
    /// Words that are answers when followed by the id, such as `approve`.
    pub choices: Vec<String>,
    /// The recipient's reply token: 26 lower-case letters and digits. It is added on the way out, and
    /// never stored with the post.
    #[serde(skip)]
    pub token: Option<String>,
}
