//! Turns what happens in a room into events.

use chrono::Utc;
use matrix_sdk::Room;
use matrix_sdk::deserialized_responses::RawAnySyncOrStrippedState;
use matrix_sdk::ruma::events::StateEventType;
use matrix_sdk::ruma::{EventId, OwnedEventId, OwnedRoomId, UserId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steward_api::{Arrival, Audience, Author, Card, Event, Fault, Message, Standing, Trust, parse_args};

use crate::markup::{self, CARD, clip};
use crate::mention::{Names, without_fallback};
use crate::place::{Address, Name, account};
use crate::session::Session;
use crate::timeline::{Item, REACTION};
use crate::{CHANNEL, attachment, fault};

/// A message's `reference`.
#[derive(Serialize, Deserialize)]
pub struct Reference {
    pub room: OwnedRoomId,
    pub event: OwnedEventId,
}

pub enum Reading {
    Arrival(Arrival),
    /// It, or the message that gives it meaning, cannot be decrypted yet.
    Locked(&'static str),
    Nothing,
}

pub struct Reader<'a> {
    pub session: &'a Session,
    pub room: &'a Room,
    pub name: Name,
}

impl Reader<'_> {
    pub async fn read(&self, item: &Item) -> Result<Reading, Fault> {
        let edited = item.related("m.replace");
        if item.state_key.is_some() || self.is_own(item) && (edited.is_some() || !item.is_message()) {
            return Ok(Reading::Nothing);
        }
        match (item.locked, edited, item.related("m.annotation")) {
            (Some(why), ..) => Ok(Reading::Locked(why)),
            (_, _, Some(target)) if item.kind == REACTION => self.reaction(item, target).await,
            _ if !item.is_message() => Ok(Reading::Nothing),
            (_, Some(original), _) => self.edit(item, original).await,
            _ => self.message(item, item, &item.content).await,
        }
    }

    fn is_own(&self, item: &Item) -> bool {
        item.sender == self.session.settings.user
    }

    async fn edit(&self, edit: &Item, original: &EventId) -> Result<Reading, Fault> {
        let content = &edit.content["m.new_content"];
        let flaw = match Item::fetch(self.room, original).await? {
            None => "the original is not in the room",
            Some(original) if original.sender != edit.sender => "the original is someone else's",
            Some(Item { locked: Some(why), .. }) => return Ok(Reading::Locked(why)),
            Some(original) if !original.is_message() || original.related("m.replace").is_some() => {
                "the original is not a message"
            }
            Some(original) if original.proof.is_some() && edit.proof.is_none() => "it is not encrypted",
            Some(_) if !content["msgtype"].is_string() => "it has no new content",
            Some(original) => return self.message(edit, &original, content).await,
        };
        let why = format!("an edit by {} is invalid: {flaw}", edit.sender);
        Ok(Reading::Arrival(Arrival::Skip { key: edit.id.to_string(), why }))
    }

    /// An edit changes a message's `content`, but not what the `original` replies to or the thread it is in.
    async fn message(&self, item: &Item, original: &Item, content: &Value) -> Result<Reading, Fault> {
        let edited = item.id != original.id;
        let text = without_fallback(content, original);
        let (kind, verb) = if edited { ("edit", "edited a message") } else { ("message", "wrote") };
        let data = json!({ "text": text, "msgtype": content["msgtype"], "reply_to": original.replies_to() });
        let mut event = self.event(kind, item, original, data);
        event.summary = format!("{} {verb} in {}: {}", item.sender, event.resource, clip(text, 300));
        if [content, &original.content].iter().any(|content| content["msgtype"] == "m.notice") {
            return Ok(Reading::Arrival(event.into()));
        }

        let parent = match original.replies_to() {
            Some(parent) => Item::fetch(self.room, parent).await?.filter(|parent| self.is_own(parent)),
            None => None,
        };
        let names = self.names().await?;
        // Without a caption, the body is the file's name, and not the author's words.
        let words = if attachment::is_bare(content) { "" } else { text };
        let mut message = Message {
            text: text.into(),
            fresh: names.fresh(words, content),
            handles: names.handles(),
            direct: parent.is_some() || matches!(self.name, Name::Person(_)),
            edited,
            card: parent.and_then(|parent| card(&parent, item)).map(|card| card.id),
            reference: self.reference(original),
            ..Message::default()
        };
        if message.direct || names.are_in(&message.fresh) {
            message.attachments.extend(self.session.attachment(content).await);
        }
        event.message = Some(message);
        Ok(Reading::Arrival(event.into()))
    }

    async fn reaction(&self, item: &Item, target: &EventId) -> Result<Reading, Fault> {
        let Some(target) = Item::fetch(self.room, target).await? else { return Ok(Reading::Nothing) };
        let key = clip(item.content["m.relates_to"]["key"].as_str().unwrap_or_default(), 100);
        let mut event = self.event("reaction", item, &target, json!({ "key": key, "to": target.sender }));
        event.summary = format!(
            "{} reacted with {key} to a message by {} in {}",
            item.sender, target.sender, event.resource
        );
        if let Some(choice) = markup::choice(key).filter(|_| self.is_own(&target)) {
            if target.locked.is_some() {
                return Ok(Reading::Locked("it reacts to a message of Steward's whose key is lost"));
            }
            let handles = self.names().await?.handles();
            event.message = card(&target, item).and_then(|Card { id, choices, .. }| {
                let fresh = choices.into_iter().nth(choice)?;
                let (text, reference) = (format!("{fresh} {id}"), self.reference(&target));
                let card = Some(id);
                Some(Message { text, fresh, handles, direct: true, card, reference, ..Message::default() })
            });
        }
        Ok(Reading::Arrival(event.into()))
    }

    /// The event for `item`, in the place of the message that it is `about`.
    fn event(&self, kind: &str, item: &Item, about: &Item, mut data: Value) -> Event {
        let thread = about.related("m.thread").map(ToOwned::to_owned);
        data["message"] = json!(about.id);
        let address = Address { name: self.name.clone(), thread };
        let event = event(kind, self.room, &address, item.author(self.room, &self.name), data);
        Event { key: item.id.to_string(), time: item.time(), ..event }
    }

    fn reference(&self, message: &Item) -> Value {
        json!(Reference { room: self.room.room_id().to_owned(), event: message.id.clone() })
    }

    async fn names(&self) -> Result<Names<'_>, Fault> {
        let settings = &self.session.settings;
        let member = self.room.get_member_no_sync(&settings.user).await.map_err(fault::of_read)?;
        let shown = member.and_then(|member| member.display_name().map(String::from));
        Ok(Names { name: &settings.name, user: settings.user.as_str(), shown })
    }
}

/// The card that one of Steward's messages showed when it got this response.
fn card(own: &Item, response: &Item) -> Option<Card> {
    parse_args(own.content_at(response.time()).get(CARD)?).ok()
}

fn event(kind: &str, room: &Room, address: &Address, author: Author, mut data: Value) -> Event {
    data["room"] = json!(room.room_id());
    data["thread"] = json!(address.thread);
    data["sender"] = json!(author.account.id);
    Event {
        key: String::new(),
        kind: format!("{CHANNEL}.{kind}"),
        time: Utc::now(),
        place: address.place(),
        audience: address.name.audience(Audience::Public),
        resource: address.to_string(),
        author: Some(author),
        trust: Trust::Stranger,
        summary: String::new(),
        data,
        message: None,
        echo: None,
        traces: Vec::new(),
        invitation: None,
    }
}

impl Session {
    /// The open invitation to a room. Not every homeserver gives its id, so its key may not be unique.
    pub async fn invitation(&self, room: &Room) -> Result<Option<Event>, Fault> {
        let state = room.get_state_event(StateEventType::RoomMember, self.settings.user.as_str()).await;
        let Some(RawAnySyncOrStrippedState::Stripped(raw)) = state.map_err(fault::of_read)? else {
            return Ok(None);
        };
        let member: Value = serde_json::from_str(raw.json().get()).unwrap_or_default();
        let Some(Ok(inviter)) = member["sender"].as_str().map(UserId::parse) else { return Ok(None) };
        let direct = member["content"]["is_direct"] == true;
        let name = if direct { Name::Person(inviter.clone()) } else { self.name_of(room).await? };
        let address = Address { name, thread: None };
        let author = Author { account: account(&inviter), standing: Standing::Outsider };
        let to = if direct { "a DM".into() } else { address.to_string() };
        Ok(Some(Event {
            key: format!("invitation {} {inviter} {}", room.room_id(), member["event_id"]),
            summary: format!("{inviter} invited Steward to {to}"),
            invitation: Some(json!(room.room_id())),
            ..event("invitation", room, &address, author, json!({ "direct": direct }))
        }))
    }
}
