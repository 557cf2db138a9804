//! What the stand-in holds, and the JSON that Discord would show it as.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};

use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use steward_api::Place;

use super::gateway::{DIRECT_MESSAGES, GUILD_MESSAGES, MESSAGE_CONTENT, Session};
use super::rest::Trap;

pub const GUILD: u64 = 900_000_000_000_000_001;
/// The id of both the application and its user.
pub const BOT: u64 = 900_000_000_000_000_002;
pub const ROLE: u64 = 900_000_000_000_000_003;
const EPOCH_MS: i64 = 1_420_070_400_000;

pub type Shared = Arc<Mutex<World>>;

/// A channel, thread or DM.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Channel {
    pub id: u64,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Text,
    Thread(u64),
    Dm(u64),
}

impl Channel {
    pub fn place(&self) -> Place {
        match self.kind {
            Kind::Text => Place::new("discord", format!("{GUILD}/{}", self.id)),
            Kind::Thread(parent) => Place::new("discord", format!("{GUILD}/{parent}/{}", self.id)),
            Kind::Dm(user) => Place::new("discord", user),
        }
    }

    pub(super) fn is_dm(&self) -> bool {
        matches!(self.kind, Kind::Dm(_))
    }
}

/// A message as people see it.
#[derive(Clone, Debug)]
pub struct Message {
    pub id: u64,
    pub channel: Channel,
    pub author: String,
    /// After any edits, and without invisible characters.
    pub content: String,
    pub edited: bool,
    /// Their labels.
    pub buttons: Vec<String>,
    pub(super) custom_ids: Vec<String>,
    /// Each mention that notified someone, as it was written; `reply` for the author of what it replies to.
    pub pinged: Vec<String>,
    /// It notifies nobody.
    pub silent: bool,
    pub reply_to: Option<u64>,
    pub reactions: Vec<String>,
    pub is_acknowledgement: bool,
}

pub struct Room {
    pub channel: Channel,
    pub archived: Option<DateTime<Utc>>,
    pub shut: bool,
    pub hides_history: bool,
}

#[derive(Default)]
pub struct Stored {
    pub channel: u64,
    pub author: u64,
    pub content: String,
    pub edited: Option<DateTime<Utc>>,
    pub pinged: Vec<String>,
    pub reactions: Vec<String>,
    /// Laid over its JSON. `reply_to` and `pings_reply` are the stand-in's own.
    pub fields: Value,
}

pub struct Interaction {
    pub channel: u64,
    pub kind: u64,
    pub answer: Option<Value>,
}

#[derive(Default)]
pub struct World {
    pub address: String,
    /// The application's switch for the message content intent.
    pub grants_content: bool,
    pub last_id: u64,
    pub users: BTreeMap<u64, String>,
    pub rooms: BTreeMap<u64, Room>,
    pub messages: BTreeMap<u64, Stored>,
    pub files: HashMap<u64, Vec<u8>>,
    pub nonces: HashMap<String, u64>,
    pub command: Option<Value>,
    pub interactions: HashMap<u64, Interaction>,
    pub sessions: Vec<Session>,
    pub identifies: usize,
    pub heartbeat_ms: Option<u64>,
    /// The method and path of each.
    pub requests: Vec<(String, String)>,
    pub traps: Vec<Trap>,
    pub breaches: Vec<String>,
}

fn overlay(mut base: Value, fields: &Value) -> Value {
    base.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap_or_default());
    base
}

impl World {
    pub fn snowflake(&mut self) -> u64 {
        self.last_id = (self.last_id + 1).max(((Utc::now().timestamp_millis() - EPOCH_MS) as u64) << 22);
        self.last_id
    }

    /// The same in every test.
    pub fn user(&mut self, name: &str) -> u64 {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(name);
        let id = if name == "steward" { BOT } else { (1 << 58) | (hash >> 8) };
        self.users.insert(id, name.into());
        id
    }

    fn name(&self, user: u64) -> &str {
        if user == BOT { "steward" } else { &self.users[&user] }
    }

    pub fn user_json(&self, id: u64) -> Value {
        let name = self.name(id);
        let is_bot = id == BOT || name.ends_with("-bot");
        json!({ "id": id.to_string(), "username": name, "discriminator": "0", "avatar": null, "bot": is_bot })
    }

    pub fn add_channel(&mut self, kind: Kind) -> Channel {
        let channel = Channel { id: self.snowflake(), kind };
        self.rooms.insert(channel.id, Room { channel, archived: None, shut: false, hides_history: false });
        channel
    }

    pub fn dm(&mut self, user: u64) -> Channel {
        let open = self.rooms.values().map(|room| room.channel).find(|it| it.kind == Kind::Dm(user));
        open.unwrap_or_else(|| self.add_channel(Kind::Dm(user)))
    }

    pub fn room(&mut self, id: u64) -> &mut Room {
        self.rooms.get_mut(&id).unwrap()
    }

    pub fn channel_json(&self, id: u64) -> Value {
        let (room, guild) = (&self.rooms[&id], GUILD.to_string());
        let last = self.history(id).last().map(|last| last.to_string());
        let own = match room.channel.kind {
            // A channel's parent is its category.
            Kind::Text => json!({ "type": 0, "guild_id": guild, "name": "general", "parent_id": "55" }),
            Kind::Dm(user) => json!({ "type": 1, "recipients": [self.user_json(user)] }),
            Kind::Thread(parent) => json!({
                "type": 11, "guild_id": guild, "name": "a thread", "parent_id": parent.to_string(),
                "thread_metadata": {
                    "archived": room.archived.is_some(), "auto_archive_duration": 60, "locked": false,
                    "archive_timestamp": room.archived.unwrap_or_default().to_rfc3339(),
                },
            }),
        };
        overlay(json!({ "id": id.to_string(), "last_message_id": last }), &own)
    }

    pub fn history(&self, channel: u64) -> impl DoubleEndedIterator<Item = u64> {
        self.messages.iter().filter(move |(_, stored)| stored.channel == channel).map(|(&id, _)| id)
    }

    pub fn upload(&mut self, &(name, media_type, bytes): &(&str, &str, &[u8])) -> Value {
        let id = self.snowflake();
        self.files.insert(id, bytes.into());
        let url = format!("http://{}/attachments/{id}", self.address);
        json!({
            "id": id.to_string(), "filename": name, "content_type": media_type, "size": bytes.len(),
            "url": url, "proxy_url": url,
        })
    }

    pub fn create(&mut self, author: u64, channel: u64, content: &str, fields: Value) -> u64 {
        let id = self.snowflake();
        self.room(channel).archived = None;
        self.messages
            .insert(id, Stored { channel, author, content: content.into(), fields, ..Stored::default() });
        self.announce("MESSAGE_CREATE", id);
        id
    }

    pub fn announce(&mut self, event: &str, id: u64) {
        let room = &self.rooms[&self.messages[&id].channel];
        let (intent, place) = match room.channel.is_dm() {
            true => (DIRECT_MESSAGES, json!({})),
            false => (GUILD_MESSAGES, json!({ "guild_id": GUILD.to_string() })),
        };
        let (shut, forms) =
            (room.shut, [false, true].map(|content| overlay(self.message(id, content), &place)));
        for session in self.sessions.iter_mut().filter(|session| session.intents & intent != 0 && !shut) {
            session.dispatch(event, &forms[usize::from(session.intents & MESSAGE_CONTENT != 0)]);
        }
    }

    /// As an application sees it, with or without the message content intent.
    pub fn message(&self, id: u64, has_intent: bool) -> Value {
        let stored = &self.messages[&id];
        let answered = stored.fields["reply_to"].as_u64().filter(|id| self.messages.contains_key(id));
        let mentions_bot = stored.content.contains(&format!("<@{BOT}>"))
            || stored.fields["pings_reply"] == true
                && answered.is_some_and(|id| self.messages[&id].author == BOT);
        let time = DateTime::from_timestamp_millis((id >> 22) as i64 + EPOCH_MS).unwrap();
        let mut message = json!({
            "id": id.to_string(), "channel_id": stored.channel.to_string(), "type": 0,
            "author": self.user_json(stored.author), "content": stored.content,
            "timestamp": time.to_rfc3339(), "edited_timestamp": stored.edited.map(|time| time.to_rfc3339()),
            "mentions": Vec::from_iter(mentions_bot.then(|| self.user_json(BOT))),
            "mention_roles": Vec::from_iter(stored.content.contains(&format!("<@&{ROLE}>")).then(|| ROLE.to_string())),
            "mention_everyone": false, "tts": false, "pinned": false, "flags": 0,
            "attachments": [], "embeds": [], "components": [],
        });
        if let Some(answered) = answered {
            let reference =
                json!({ "message_id": answered.to_string(), "channel_id": message["channel_id"] });
            message["type"] = 19.into();
            message["message_reference"] = reference;
            message["referenced_message"] = self.message(answered, has_intent);
        }
        let message = overlay(message, &stored.fields);
        if has_intent || mentions_bot || stored.author == BOT || self.rooms[&stored.channel].channel.is_dm() {
            return message;
        }
        overlay(message, &json!({ "content": "", "attachments": [], "embeds": [], "components": [] }))
    }

    pub fn shown(&self, id: u64) -> Message {
        let stored = &self.messages[&id];
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let buttons: Vec<_> =
            items(&stored.fields["components"]).iter().flat_map(|row| items(&row["components"])).collect();
        let of_buttons = |field: &str| buttons.iter().map(|it| it[field].as_str().unwrap().into()).collect();
        Message {
            id,
            channel: self.rooms[&stored.channel].channel,
            author: self.name(stored.author).into(),
            content: stored.content.replace(|c| ('\u{2060}'..='\u{2064}').contains(&c), "").trim_end().into(),
            edited: stored.edited.is_some(),
            buttons: of_buttons("label"),
            custom_ids: of_buttons("custom_id"),
            pinged: stored.pinged.clone(),
            silent: stored.fields["flags"].as_u64().is_some_and(|flags| flags & (1 << 12) != 0),
            reply_to: stored.fields["reply_to"].as_u64(),
            reactions: stored.reactions.clone(),
            is_acknowledgement: stored.fields["type"] == 20,
        }
    }

    pub fn interact(&mut self, who: &str, channel: &Channel, fields: Value) -> u64 {
        let (id, user) = (self.snowflake(), self.user(who));
        let mut interaction = json!({
            "id": id.to_string(), "application_id": BOT.to_string(), "token": format!("token{id}"), "version": 1,
            "channel_id": channel.id.to_string(), "channel": self.channel_json(channel.id), "locale": "en-GB",
            "entitlements": [], "app_permissions": "0", "attachment_size_limit": 10 << 20,
        });
        if channel.is_dm() {
            interaction["user"] = self.user_json(user);
        } else {
            interaction["guild_id"] = GUILD.to_string().into();
            interaction["member"] = json!({
                "user": self.user_json(user), "roles": [], "joined_at": "2024-01-01T00:00:00+00:00",
                "deaf": false, "mute": false, "flags": 0, "permissions": "0",
            });
        }
        let kind = fields["type"].as_u64().unwrap();
        self.interactions.insert(id, Interaction { channel: channel.id, kind, answer: None });
        let interaction = overlay(interaction, &fields);
        self.sessions.iter_mut().for_each(|session| session.dispatch("INTERACTION_CREATE", &interaction));
        id
    }
}
