//! What an adapter tells the core.

use bytes::Bytes;
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Account, Audience, Place};

/// A fact that something changed outside. One that is held after a restore is stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// Names one occurrence within the channel, by whichever road it arrives.
    pub key: String,
    /// Dotted, and starting with the channel: `github.pull_request.labeled`.
    pub kind: String,
    /// When it happened, by a clock that the author does not control.
    pub time: DateTime<Utc>,
    pub place: Place,
    /// Who can see the place.
    pub audience: Audience,
    /// What an interest's `scope` is matched against: `acme/api#42`, a sender's address.
    pub resource: String,
    pub author: Option<Author>,
    /// How far the text in it is trusted when there is no author to judge by.
    pub trust: Trust,
    /// What a model is told, in a few lines.
    pub summary: String,
    /// What an interest's `if` sees as `event.data`. It holds no reply token.
    pub data: Value,
    pub message: Option<Message>,
    pub echo: Option<Echo>,
    /// If Steward's own account did it: how to find the action that it is the effect of, the likeliest first.
    pub traces: Vec<Trace>,
    /// The author invites Steward into the place. This is what [accepts](crate::Sign::Accept) it.
    pub invitation: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    Member,
    #[default]
    Stranger,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author {
    pub account: Account,
    pub standing: Standing,
}

/// What the service knows of an author. The core adds whether the account is linked to a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// Steward itself.
    Own,
    /// May write to the repository.
    Member,
    /// Speaks in a room, and so is a member if that room is the team's.
    Participant,
    /// Holds the account, and nothing more is known.
    Outsider,
    /// Only claims the account, like the From of unauthenticated mail. The text says what was missing.
    Unproven(String),
}

/// Something that a person wrote, which may be meant for Steward.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// What a model reads. It holds no reply token.
    pub text: String,
    /// The author's own new words, without quotes, code or signature. Commands are read from these alone.
    pub fresh: String,
    /// What Steward is called here, such as `@steward`.
    pub handles: Vec<String>,
    /// Everything said here is said to Steward, with no mention needed.
    pub direct: bool,
    /// The text was changed after it was first sent.
    pub edited: bool,
    /// The id of the [`Card`](crate::Card) that this responds to: by its subject, or as a reply, a
    /// reaction or a click. For the last two, `fresh` is the choice.
    pub card: Option<String>,
    pub proof: Proof,
    /// Whatever the channel needs in order to acknowledge or answer this. It holds no reply token.
    pub reference: Value,
    #[serde(skip)]
    pub attachments: Vec<Attachment>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attachment {
    pub name: String,
    /// As the sender declared it, such as `image/png`.
    pub media_type: String,
    /// Its bytes, or why they were not fetched, such as being over the [limit](crate::Host::attachment_limit).
    pub content: Result<Bytes, String>,
}

/// What a decision made through a message rests on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    /// The service's own login.
    #[default]
    Login,
    /// One of the reply tokens `found` must be the author's. With `suffices`, the operator has chosen to
    /// let it stand in for an [unproven](Standing::Unproven) account.
    Token { found: Vec<String>, suffices: bool },
}

/// Says that an event is the world's answer to one of Steward's own actions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Echo {
    /// The [marker](crate::Call::marker) of that action.
    pub marker: String,
    /// Why it did not take effect after all, such as a bounce's diagnosis.
    pub failure: String,
}

/// What an action leaves in the world to be known by.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trace {
    /// It carries the action's [marker](crate::Call::marker).
    Marker(String),
    /// It is what a call of `tool` at about that time does, on `resource` or beneath it. The call's
    /// receipt, once there is one, holds the string `naming`: a label, say, or a commit.
    Call { tool: String, resource: String, naming: Option<String> },
}
