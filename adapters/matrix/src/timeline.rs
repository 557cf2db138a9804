//! The events of a room, fetched and decrypted.

use chrono::{DateTime, Utc};
use matrix_sdk::Room;
use matrix_sdk::deserialized_responses::{
    DeviceLinkProblem, TimelineEvent, TimelineEventKind, UnableToDecryptReason, VerificationLevel,
    VerificationState,
};
use matrix_sdk::room::MessagesOptions;
use matrix_sdk::ruma::{EventId, OwnedEventId, OwnedUserId};
use serde::Deserialize;
use serde_json::Value;
use steward_api::{Author, Fault, Standing};

use crate::fault;
use crate::place::{Name, account};

pub const MESSAGE: &str = "m.room.message";
pub const ENCRYPTED: &str = "m.room.encrypted";
pub const REACTION: &str = "m.reaction";
pub const PAGE: u32 = 100;
/// How many pages are searched, going back in time.
const MAX_PAGES: usize = 20;

/// An event in a room's timeline. Its content is whatever its sender chose.
#[derive(Deserialize)]
pub struct Item {
    #[serde(rename = "event_id")]
    pub id: OwnedEventId,
    pub sender: OwnedUserId,
    #[serde(rename = "type")]
    pub kind: String,
    pub state_key: Option<String>,
    pub content: Value,
    origin_server_ts: i64,
    #[serde(default)]
    unsigned: Value,
    /// Set if it was decrypted.
    #[serde(skip)]
    pub proof: Option<VerificationState>,
    /// Why it was not, if it is encrypted.
    #[serde(skip)]
    pub locked: Option<&'static str>,
}

impl Item {
    pub fn of(event: &TimelineEvent) -> Option<Self> {
        let mut item: Self = serde_json::from_str(event.raw().json().get()).ok()?;
        item.proof = event.encryption_info().map(|info| info.verification_state.clone());
        item.locked = match &event.kind {
            TimelineEventKind::UnableToDecrypt { utd_info, .. } => Some(match utd_info.reason {
                UnableToDecryptReason::MissingMegolmSession { withheld_code: Some(_) } => {
                    "its sender withheld the key"
                }
                ref reason if reason.is_missing_room_key() => "its key never came",
                _ => "it is damaged",
            }),
            // One that was redacted has no content left.
            _ if item.kind == ENCRYPTED && item.content.get("ciphertext").is_some() => Some("it is damaged"),
            _ => None,
        };
        Some(item)
    }

    /// The event, unless it does not exist or may not be seen.
    pub async fn get(room: &Room, id: &EventId) -> Result<Option<Self>, Fault> {
        Ok(fault::optional(room.event(id, None).await)?.as_ref().and_then(Self::of))
    }

    /// Like [`Self::get`], and [completed](Self::complete).
    pub async fn fetch(room: &Room, id: &EventId) -> Result<Option<Self>, Fault> {
        match Self::get(room, id).await? {
            Some(item) => item.complete(room).await.map(Some),
            None => Ok(None),
        }
    }

    /// Asks for what is missing to read the event, or to know whose it is: a key from the backup, or the
    /// sender's devices.
    pub async fn complete(mut self, room: &Room) -> Result<Self, Fault> {
        let encryption = room.client().encryption();
        if let Some(session) = self.session() {
            let found = encryption.backups().download_room_key(room.room_id(), session).await;
            if fault::optional(found)? == Some(true) {
                self = Self::get(room, &self.id).await?.unwrap_or(self);
            }
        }
        if let Some(VerificationState::Unverified(VerificationLevel::None(_))) = self.proof {
            encryption.request_user_identity(&self.sender).await.map_err(fault::of_read)?;
            self = Self::get(room, &self.id).await?.unwrap_or(self);
        }
        Ok(self)
    }

    /// The Megolm session whose key would decrypt it.
    pub fn session(&self) -> Option<&str> {
        self.locked.and(self.content["session_id"].as_str())
    }

    /// A sender's server sets the time, so it is not believed beyond the present.
    pub fn time(&self) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(self.origin_server_ts).unwrap_or_default().min(Utc::now())
    }

    pub fn is_message(&self) -> bool {
        self.kind == MESSAGE && self.state_key.is_none() && self.content["msgtype"].is_string()
    }

    /// The event that this one has such a relation to.
    pub fn related(&self, rel_type: &str) -> Option<&EventId> {
        let relation = &self.content["m.relates_to"];
        relation["event_id"].as_str().filter(|_| relation["rel_type"] == rel_type)?.try_into().ok()
    }

    /// The event that its author chose to reply to, as opposed to the one before it in a thread.
    pub fn replies_to(&self) -> Option<&EventId> {
        let relation = &self.content["m.relates_to"];
        let is_real = relation["is_falling_back"] != true;
        relation["m.in_reply_to"]["event_id"].as_str().filter(|_| is_real)?.try_into().ok()
    }

    /// Its content as people saw it at that time, as far as its latest edit tells.
    pub fn content_at(&self, time: DateTime<Utc>) -> &Value {
        let edit = &self.unsigned["m.relations"]["m.replace"];
        let applies = edit["sender"] == self.sender.as_str()
            && edit["origin_server_ts"].as_i64().is_some_and(|edited| edited <= time.timestamp_millis());
        edit["content"].get("m.new_content").filter(|_| applies).unwrap_or(&self.content)
    }

    pub fn author(&self, room: &Room, name: &Name) -> Author {
        let standing = match (self.doubt(), name) {
            (Some(doubt), _) => Standing::Unproven(doubt.into()),
            _ if self.sender == room.own_user_id() => Standing::Own,
            (None, Name::Person(_)) => Standing::Outsider,
            (None, _) => Standing::Participant,
        };
        Author { account: account(&self.sender), standing }
    }

    /// A device that the sender's homeserver lists is believed, as their login would be without encryption.
    fn doubt(&self) -> Option<&'static str> {
        let VerificationState::Unverified(level) = self.proof.as_ref()? else { return None };
        Some(match level {
            VerificationLevel::UnverifiedIdentity | VerificationLevel::UnsignedDevice => return None,
            VerificationLevel::VerificationViolation => "the sender's verified identity has changed",
            VerificationLevel::MismatchedSender => "it was encrypted by another user's device",
            VerificationLevel::None(DeviceLinkProblem::MissingDevice) => {
                "it was encrypted by a device that the sender does not have"
            }
            VerificationLevel::None(DeviceLinkProblem::InsecureSource) => {
                "its key came from a backup or the like, which does not prove who wrote it"
            }
        })
    }
}

/// Shows `visit` a room's messages, the newest first, until it has seen enough. Returns false if there were
/// too many to go through.
pub async fn look_back(
    room: &Room,
    only_own: bool,
    mut visit: impl FnMut(Item) -> bool,
) -> Result<bool, Fault> {
    let mut from = None;
    // Each key is asked for once.
    let mut asked = std::collections::BTreeSet::new();
    for _ in 0..MAX_PAGES {
        let mut options = MessagesOptions::backward().from(from.as_deref());
        options.limit = PAGE.into();
        options.filter.types = Some(vec![MESSAGE.into(), ENCRYPTED.into()]);
        options.filter.senders = only_own.then(|| vec![room.own_user_id().to_owned()]);
        let page = room.messages(options).await.map_err(fault::of_read)?;
        for mut item in page.chunk.iter().filter_map(Item::of) {
            if !item.session().is_some_and(|session| asked.contains(session)) {
                item = item.complete(room).await?;
                asked.extend(item.session().map(String::from));
            }
            if !visit(item) {
                return Ok(true);
            }
        }
        from = page.end;
        if from.is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}
