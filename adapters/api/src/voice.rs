//! How Steward speaks in a place.

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Attempt, Call, Fault, Place, Preview, Receipt, Recovery, Seen};

/// The core wraps this in tools such as `reply` and `notice`, so every word passes the gate.
#[async_trait]
pub trait Voice: Send + Sync {
    fn manners(&self) -> Manners;

    /// Sends the post, under the rules of [`Tool::perform`](crate::Tool::perform). Nothing in its text
    /// may ping anyone or become markup of the adapter's own.
    async fn post(&self, post: &Post, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault>;

    /// Looks for the post, under the rules of [`Tool::observe`](crate::Tool::observe).
    async fn find(&self, post: &Post, call: &Call) -> Result<Seen, Fault>;

    /// Gives a sign, which is safe to repeat. One that the channel does not have is refused.
    async fn sign(&self, place: &Place, sign: &Sign) -> Result<(), Fault>;
}

/// What a channel can do beyond posting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Manners {
    /// How a post survives a crash.
    pub recovery: Recovery,
    /// The place `channel:ACCOUNT_NAME` reaches that account privately.
    pub reaches_people: bool,
    /// It has [`Sign::Seen`].
    pub acknowledges: bool,
    /// It has [`Sign::Typing`].
    pub types: bool,
    /// A post can [replace](Post::replaces) an earlier one.
    pub edits: bool,
}

/// Something short of words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    /// The message with this [reference](crate::Message::reference) was seen.
    Seen(Value),
    /// An answer is on its way. It shows for about ten seconds.
    Typing,
    /// This [invitation](crate::Event::invitation) is taken up.
    Accept(Value),
    /// The post with this [receipt](Receipt::data) is kept in sight, or no longer.
    Pin(Value),
    Unpin(Value),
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
    /// The [receipt](Receipt::data) of an earlier post, to be edited into this one without notifying
    /// anyone. Its card goes, unless this has one. An edit is safe to repeat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<File>,
}

/// An artifact that goes with a post.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    /// Such as `F-7`.
    pub id: String,
    pub name: String,
    pub media_type: String,
    /// It is added on the way out, and never stored with the post.
    #[serde(skip)]
    pub content: Bytes,
}

impl File {
    /// With no folder, and nothing that hides or disguises the file. A long one keeps its end.
    pub fn safe_name(&self) -> String {
        const LONGEST: usize = 120;
        let last = self.name.rsplit(['/', '\\']).next().unwrap_or_default();
        let safe = last.replace(|c: char| !c.is_alphanumeric() && !" .-()+".contains(c), "_");
        let safe =
            safe[safe.ceil_char_boundary(safe.len().saturating_sub(LONGEST))..].trim_matches([' ', '.']);
        if safe.is_empty() { self.id.clone() } else { safe.into() }
    }
}

impl Post {
    pub fn new(place: Place, text: impl Into<String>) -> Self {
        let (text, files) = (text.into(), Vec::new());
        Self { place, text, speaker: None, title: None, answering: None, card: None, replaces: None, files }
    }

    /// What an approver reads of it.
    pub fn preview(&self) -> Preview {
        let place = self.place.as_str().replace(|c: char| c == '`' || c.is_control(), "");
        let quoted: Vec<_> = self.text.split(['\n', '\r']).map(|line| format!("> {line}")).collect();
        let files: String = self.files.iter().map(|file| format!(", with {}", file.id)).collect();
        Preview { text: format!("post in `{place}`{files}\n\n{}", quoted.join("\n")), pin: None }
    }
}

/// The choices that a post offers. The channel adds how to give each: a link, a button, a line to type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    /// Such as `A-17`.
    pub id: String,
    /// Words that are answers when followed by the id, such as `approve`. With none, the post is a
    /// question, which is answered by replying to it or with `answer ID TEXT`.
    pub choices: Vec<String>,
    /// The recipient's reply token: 26 lower-case letters and digits. It is added on the way out, and
    /// never stored with the post.
    #[serde(skip)]
    pub token: Option<String>,
}
