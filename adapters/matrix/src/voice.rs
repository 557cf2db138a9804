//! Speaks in notices, and finds them again.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{TimeDelta, Utc};
use matrix_sdk::Room;
use matrix_sdk::ruma::api::client::typing::create_typing_event::v3::{self as typing, Typing, TypingInfo};
use matrix_sdk::ruma::api::error::ErrorKind;
use matrix_sdk::ruma::{OwnedEventId, OwnedRoomId, OwnedTransactionId, RoomId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steward_api::{
    Attempt, Call, Fault, Manners, Place, Post, Receipt, Recovery, Seen, Sign, Voice, parse_args,
};

use crate::events::Reference;
use crate::markup::{self, MARK, clip};
use crate::place::{Address, Name};
use crate::session::{Connection, Session, Work};
use crate::timeline::{Item, MESSAGE, REACTION, look_back};
use crate::{fault, upload};

/// The least time for which Synapse remembers a transaction id.
const KEYED_FOR: Duration = Duration::from_secs(30 * 60);
/// How far our clock may be ahead of the homeserver's without a post being overlooked.
const SKEW: TimeDelta = TimeDelta::minutes(10);
/// A call that is younger than this, in a session that is older, can only have been tried on this device.
const RECENT: TimeDelta = TimeDelta::seconds(10);

/// A post's receipt. That of an edit names the messages which were edited.
#[derive(Serialize, Deserialize)]
struct Posted {
    room: OwnedRoomId,
    events: Vec<OwnedEventId>,
}

/// What a room's history shows of a call.
struct Trace {
    room: Room,
    /// By the number of the part.
    parts: BTreeMap<usize, OwnedEventId>,
    /// Whether a part that was not found is surely not there.
    is_sure: bool,
}

/// A post, ready to go.
struct Draft {
    address: Address,
    /// Those of the text, and then one for each file.
    parts: Vec<Value>,
    answering: Option<Reference>,
    replaces: Option<Posted>,
}

pub struct Notices(pub Connection);

#[async_trait]
impl Voice for Notices {
    fn manners(&self) -> Manners {
        let recovery = Recovery::KeyedFor(KEYED_FOR);
        Manners { recovery, reaches_people: true, acknowledges: true, types: true, edits: true }
    }

    async fn post(&self, post: &Post, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        self.0.post(post, call, attempt).await
    }

    async fn find(&self, post: &Post, call: &Call) -> Result<Seen, Fault> {
        self.0.find(post, call).await
    }

    async fn sign(&self, place: &Place, sign: &Sign) -> Result<(), Fault> {
        self.0.sign(place, sign).await
    }
}

impl Connection {
    fn post<'a>(&'a self, post: &'a Post, call: &'a Call, attempt: &'a Attempt) -> Work<'a, Receipt> {
        Box::pin(async move {
            let session = self.session()?;
            let draft = session.draft(post)?;
            session.check_sizes(&post.files).await?;
            // A transaction id holds for one device and one room, and an earlier try may have used others.
            let may_be_repeat = call.sent_at < Utc::now() - RECENT || call.sent_at < session.opened + RECENT;
            let trace = if may_be_repeat { session.trace(&draft, call).await? } else { None };
            let (room, mut sent) = match trace {
                Some(Trace { room, parts, .. }) if !parts.is_empty() => (room, parts),
                Some(Trace { is_sure: false, .. }) if draft.replaces.is_none() => {
                    return Err(Fault::Unknown(
                        "it may be among earlier messages that cannot be read".into(),
                    ));
                }
                _ => (session.destination(&draft, attempt).await?, BTreeMap::new()),
            };
            let mut contents = draft.contents(&room).await?;
            // Files first, so that one which is refused leaves no words that speak of it.
            for (at, file) in (contents.len() - post.files.len()..).zip(&post.files) {
                if !sent.contains_key(&at) {
                    let (key, source) = session.upload(&room, file, mark(call, at), attempt).await?;
                    contents[at][key] = source;
                }
            }
            for (at, mut content) in contents.into_iter().enumerate() {
                if sent.contains_key(&at) {
                    continue;
                }
                content[MARK] = mark(call, at).into();
                let progress =
                    |why| format!("{} of {} parts were posted: {why}", sent.len(), draft.parts.len());
                let id =
                    send(&room, content, mark(call, at), attempt).await.map_err(|fault| match fault {
                        _ if sent.is_empty() => fault,
                        Fault::Refused(why) => Fault::Partial(progress(why)),
                        other => Fault::Unknown(progress(other.to_string())),
                    })?;
                sent.insert(at, id);
            }
            if draft.replaces.is_none() && session.typing.lock().await.remove(room.room_id()) {
                // It would run out by itself.
                tokio::time::timeout(Duration::from_secs(2), set_typing(&room, Typing::No)).await.ok();
            }
            Ok(draft.receipt(&room, sent))
        })
    }

    fn find<'a>(&'a self, post: &'a Post, call: &'a Call) -> Work<'a, Seen> {
        Box::pin(async move {
            let session = self.session()?;
            let draft = session.draft(post)?;
            let all = draft.parts.len();
            Ok(match session.trace(&draft, call).await? {
                Some(Trace { room, parts, .. }) if parts.len() == all => {
                    Seen::Present(draft.receipt(&room, parts))
                }
                Some(Trace { is_sure: false, .. }) => Seen::CannotTell,
                Some(Trace { parts, .. }) => {
                    Seen::Absent(format!("only {} of {all} parts are there", parts.len()))
                }
                None => Seen::Absent("nothing that Steward wrote there carries its marker".into()),
            })
        })
    }

    fn sign<'a>(&'a self, place: &'a Place, sign: &'a Sign) -> Work<'a, ()> {
        Box::pin(async move {
            let session = self.session()?;
            match sign {
                Sign::Accept(invitation) => {
                    let room: OwnedRoomId = parse_args(invitation)?;
                    session.client.join_room_by_id(&room).await.map(drop).map_err(fault::of_read)
                }
                Sign::Seen(reference) => {
                    let Reference { room, event } = parse_args(reference)?;
                    let (room, id) =
                        (session.member_of(&room)?, OwnedTransactionId::from(format!("seen{event}")));
                    let relation = json!({ "rel_type": "m.annotation", "event_id": event, "key": "👀" });
                    match room
                        .send_raw(REACTION, json!({ "m.relates_to": relation }))
                        .with_transaction_id(&id)
                        .await
                    {
                        Err(error)
                            if error.client_api_error_kind() == Some(&ErrorKind::DuplicateAnnotation) =>
                        {
                            Ok(())
                        }
                        other => other.map(drop).map_err(fault::of_read),
                    }
                }
                Sign::Pin(receipt) | Sign::Unpin(receipt) => {
                    let Posted { room, events } = parse_args(receipt)?;
                    let (room, Some(first)) = (session.member_of(&room)?, events.first()) else {
                        return Ok(());
                    };
                    let is_pin = matches!(sign, Sign::Pin(_));
                    let changed =
                        if is_pin { room.pin_event(first).await } else { room.unpin_event(first).await };
                    changed.map(drop).map_err(fault::of_read)
                }
                Sign::Typing => {
                    for room in session.rooms(&Address::parse(place.as_str())?.name).await? {
                        session.typing.lock().await.insert(room.room_id().to_owned());
                        set_typing(&room, Typing::Yes(TypingInfo::new(Duration::from_secs(10)))).await?;
                    }
                    Ok(())
                }
            }
        })
    }
}

impl Session {
    fn member_of(&self, room: &RoomId) -> Result<Room, Fault> {
        self.joined(room).ok_or_else(|| Fault::Refused(format!("{} is not in {room}", self.settings.user)))
    }

    fn draft(&self, post: &Post) -> Result<Draft, Fault> {
        let replaces: Option<Posted> = post.replaces.as_ref().map(parse_args).transpose()?;
        if replaces.is_some() && !post.files.is_empty() {
            return Err(Fault::refused("an edit takes no files"));
        }
        let mut parts =
            markup::parts(post, &self.settings.name, replaces.as_ref().map(|old| old.events.len()))?;
        parts.extend(post.files.iter().map(upload::message));
        Ok(Draft {
            address: Address::parse(post.place.as_str())?,
            parts,
            answering: post.answering.as_ref().and_then(|reference| parse_args(reference).ok()),
            replaces,
        })
    }

    async fn destination(&self, draft: &Draft, attempt: &Attempt) -> Result<Room, Fault> {
        let (name, asked) = (&draft.address.name, draft.answering.as_ref().map(|message| &*message.room));
        if let Some(old) = &draft.replaces {
            let room = self.member_of(&old.room)?;
            if matches!(name, Name::Person(_)) && self.name_of(&room).await? != *name {
                return Err(Fault::Refused(format!("the DM with {name} is no longer private")));
            }
            return Ok(room);
        }
        let Name::Person(person) = name else {
            let room = self.rooms(name).await?.remove(0);
            // The gate has ruled on this spelling, so no other may lead to the same room.
            return match self.name_of(&room).await? {
                known if known != *name && asked.is_none() => {
                    Err(Fault::Refused(format!("{name} is known as {known}: post there")))
                }
                _ => Ok(room),
            };
        };
        if *person == self.settings.user {
            return Err(Fault::Refused(format!("{person} is Steward's own account")));
        }
        let _alone = self.making_dm.lock().await;
        match self.dm(person, asked).await? {
            Some(room) => Ok(room),
            None => {
                attempt.depart()?;
                // If only the answer is lost, the next sync brings the room.
                let room = self.client.create_dm(person).await.map_err(fault::of_read)?;
                // Syncs bring a new room piece by piece, and its key goes to those who are known to be in it.
                let invited = async {
                    while matches!(room.get_member_no_sync(person).await, Ok(None)) {
                        tokio::time::sleep(Duration::from_millis(50)).await;
                    }
                };
                tokio::time::timeout(Duration::from_secs(5), invited).await.ok();
                Ok(room)
            }
        }
    }

    /// Searches wherever the post could have gone. With no trace, it is surely absent.
    async fn trace(&self, draft: &Draft, call: &Call) -> Result<Option<Trace>, Fault> {
        let known = call.receipt.as_ref().and_then(|receipt| parse_args::<Posted>(receipt).ok());
        let mut rooms = match known.as_ref().or(draft.replaces.as_ref()) {
            Some(posted) => vec![self.member_of(&posted.room)?],
            None => self.rooms(&draft.address.name).await?,
        };
        rooms.extend(rooms.first().and_then(|room| self.joined(&room.predecessor_room()?.room_id)));
        let marks: Vec<_> = (0..draft.parts.len()).map(|at| mark(call, at)).collect();
        let mut doubtful = None;
        for room in rooms {
            let (mut parts, mut is_readable) = (BTreeMap::new(), true);
            let visit = |item: Item| {
                // Anyone can copy a marker, so only Steward's own count.
                if item.sender == self.settings.user {
                    is_readable &= item.locked.is_none() || item.time() < call.sent_at;
                    let at = marks.iter().position(|mark| item.content[MARK] == **mark);
                    parts.extend(at.map(|at| (at, item.id.clone())));
                }
                parts.len() < marks.len() && item.time() > call.sent_at - SKEW
            };
            let is_sure = look_back(&room, true, visit).await? && is_readable;
            if !parts.is_empty() {
                return Ok(Some(Trace { room, parts, is_sure }));
            } else if !is_sure {
                doubtful = Some(Trace { room, parts, is_sure });
            }
        }
        Ok(doubtful)
    }
}

impl Draft {
    /// The parts, each related to what it belongs with in that room.
    async fn contents(&self, room: &Room) -> Result<Vec<Value>, Fault> {
        if let Some(old) = &self.replaces {
            return Ok(self.parts.iter().zip(&old.events).map(|(part, old)| edit(part, old)).collect());
        }
        let mut thread = self.address.thread.as_ref();
        // A thread stays behind when its room is replaced.
        let may_have_moved =
            room.predecessor_room().is_some() || matches!(self.address.name, Name::Person(_));
        if let Some(root) = thread.filter(|_| may_have_moved) {
            thread = Item::get(room, root).await?.and(thread);
        }
        let answered = self.answering.as_ref().filter(|message| message.room == room.room_id());
        let answered = answered.map(|message| &message.event);
        let mut parts = self.parts.clone();
        if let Some(root) = thread {
            let relation = json!({
                "rel_type": "m.thread",
                "event_id": root,
                "is_falling_back": true,
                "m.in_reply_to": { "event_id": answered.unwrap_or(root) },
            });
            parts.iter_mut().for_each(|part| part["m.relates_to"] = relation.clone());
        } else if let Some(event) = answered.filter(|_| !matches!(self.address.name, Name::Person(_))) {
            parts[0]["m.relates_to"] = json!({ "m.in_reply_to": { "event_id": event } });
        }
        Ok(parts)
    }

    fn receipt(&self, room: &Room, sent: BTreeMap<usize, OwnedEventId>) -> Receipt {
        let new = Posted { room: room.room_id().to_owned(), events: sent.into_values().collect() };
        json!(self.replaces.as_ref().unwrap_or(&new)).into()
    }
}

fn edit(part: &Value, old: &OwnedEventId) -> Value {
    json!({
        "msgtype": "m.notice",
        "body": format!("* {}", clip(part["body"].as_str().unwrap_or_default(), 400)),
        "m.mentions": {},
        "m.new_content": part,
        "m.relates_to": { "rel_type": "m.replace", "event_id": old },
    })
}

/// Names one part of one call, in its content and as its transaction id.
fn mark(call: &Call, part: usize) -> String {
    format!("{}-{part}", call.marker)
}

async fn send(room: &Room, content: Value, id: String, attempt: &Attempt) -> Result<OwnedEventId, Fault> {
    attempt.depart()?;
    let id = OwnedTransactionId::from(id);
    // Keys are shared first, which takes time, and the message must not leave after the deadline.
    let sending = room.send_raw(MESSAGE, content).with_transaction_id(&id);
    match tokio::time::timeout_at(attempt.deadline.into(), sending).await {
        Ok(sent) => Ok(sent.map_err(fault::of_write)?.response.event_id),
        Err(_) => Err(Fault::Unknown("the homeserver did not answer in time".into())),
    }
}

async fn set_typing(room: &Room, state: Typing) -> Result<(), Fault> {
    let request = typing::Request::new(room.own_user_id().to_owned(), room.room_id().to_owned(), state);
    room.client().send(request).await.map(drop).map_err(fault::of_read)
}
