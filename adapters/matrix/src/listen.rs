//! Follows every room from its own cursor.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use matrix_sdk::room::MessagesOptions;
use matrix_sdk::ruma::{OwnedEventId, OwnedRoomId, RoomId};
use matrix_sdk::{Room, RoomState};
use serde::{Deserialize, Serialize};
use serde_json::json;
use steward_api::{Arrival, Cursor, Fault, Inbox, Listener, parse_args};

use crate::config::Settings;
use crate::events::{Reader, Reading};
use crate::fault;
use crate::session::{Connection, Session, Work};
use crate::timeline::{Item, PAGE};

const IDLE: Duration = Duration::from_secs(25);
/// How long a sync may wait while a room has work left.
const BUSY: Duration = Duration::from_secs(3);
/// How many events of one room may wait for their keys.
const MAX_WAITING: usize = 500;

pub struct Rooms {
    pub settings: Arc<Settings>,
    pub connection: Connection,
}

/// How far a room has been read.
#[derive(Default, Serialize, Deserialize)]
struct Position {
    from: String,
    /// Whether Steward was invited or a member at that point. What is said at other times is passed over.
    inside: bool,
    /// The open invitation that has been reported.
    invitation: Option<String>,
    waiting: Vec<Waiting>,
}

/// An event that has been passed, and cannot be read without a key.
#[derive(Clone, Serialize, Deserialize)]
struct Waiting {
    event: OwnedEventId,
    session: Option<String>,
    since: DateTime<Utc>,
}

impl Position {
    fn cursor(&self, room: &RoomId) -> Cursor {
        Cursor { name: room.to_string(), position: json!(self) }
    }
}

#[async_trait]
impl Listener for Rooms {
    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, Fault> {
        self.run(inbox).await
    }
}

impl Rooms {
    fn run<'a>(&'a self, inbox: &'a dyn Inbox) -> Work<'a, Infallible> {
        Box::pin(async move {
            let session = Arc::new(Session::open(self.settings.clone(), inbox).await?);
            let now = session.sync(Duration::ZERO).await?.next_batch;
            let mut follower = Follower::start(&session, inbox, now).await?;
            session.secure().await?;
            self.connection.offer(&session);
            let mut caught_up = false;
            loop {
                let round = follower.round().await?;
                if round == Round::Complete && !std::mem::replace(&mut caught_up, true) {
                    inbox.caught_up().await?;
                }
                let news = session.sync(if follower.due.is_empty() { IDLE } else { BUSY }).await?;
                follower.due.extend(news.rooms.iter_all_room_ids().cloned());
                follower.now = news.next_batch;
            }
        })
    }
}

#[derive(PartialEq)]
enum Round {
    Complete,
    Unfinished,
}

struct Follower<'a> {
    session: &'a Session,
    inbox: &'a dyn Inbox,
    /// The sync token by which every room that was known had a position. Newer rooms are read from here.
    before: String,
    now: String,
    due: BTreeSet<OwnedRoomId>,
}

impl<'a> Follower<'a> {
    async fn start(session: &'a Session, inbox: &'a dyn Inbox, now: String) -> Result<Self, Fault> {
        let due: BTreeSet<_> = session.client.rooms().iter().map(|room| room.room_id().to_owned()).collect();
        let before = match inbox.cursor(session.settings.user.as_str()).await? {
            Some(before) => parse_args(&before)?,
            None => {
                let position = Position { from: now.clone(), inside: true, ..Position::default() };
                for room in &due {
                    inbox.advance(position.cursor(room)).await?;
                }
                now.clone()
            }
        };
        let follower = Self { session, inbox, before, now, due };
        follower.save().await?;
        Ok(follower)
    }

    async fn save(&self) -> Result<(), Fault> {
        let name = self.session.settings.user.to_string();
        self.inbox.advance(Cursor { name, position: json!(self.before) }).await
    }

    async fn position(&self, room: &RoomId) -> Result<Position, Fault> {
        if let Some(position) = self.inbox.cursor(room.as_str()).await? {
            return parse_args(&position);
        }
        let position = Position { from: self.before.clone(), ..Position::default() };
        self.inbox.advance(position.cursor(room)).await?;
        Ok(position)
    }

    /// Deals with each room that is due. One that fails stays due, and holds up no other.
    async fn round(&mut self) -> Result<Round, Fault> {
        if self.due.is_empty() {
            return Ok(Round::Complete);
        }
        if self.follow_upgrades().await? {
            // What the rooms are called is known only after another sync.
            return Ok(Round::Unfinished);
        }
        let due = std::mem::take(&mut self.due);
        let mut rooms: Vec<_> = due.iter().filter_map(|id| self.session.client.get_room(id)).collect();
        rooms.sort_by_key(|room| !room.is_tombstoned());
        let mut round = Round::Complete;
        for room in rooms {
            let mut position = self.position(room.room_id()).await?;
            let outcome = match room.state() {
                RoomState::Joined => self.read(&room, &mut position).await,
                RoomState::Invited => self.invited(&room, &mut position).await,
                _ => self.left(&room, &mut position).await,
            };
            if let Err(fault) = &outcome {
                tracing::warn!(room = %room.room_id(), "cannot read a Matrix room: {fault}");
            }
            if let Err(Fault::Retry { .. }) = outcome {
                round = Round::Unfinished;
            } else if position.waiting.is_empty() {
                continue;
            }
            self.due.insert(room.room_id().to_owned());
        }
        self.before = self.now.clone();
        self.save().await.map(|()| round)
    }

    /// Joins the rooms that have replaced Steward's own, and says whether there were any. One that is closed
    /// is tried again when its invitation comes.
    async fn follow_upgrades(&mut self) -> Result<bool, Fault> {
        let (client, mut followed) = (&self.session.client, false);
        for old in client.joined_rooms() {
            let Some(new) = old.successor_room().map(|successor| successor.room_id) else { continue };
            let is_due = match client.get_room(&new) {
                None => self.due.contains(old.room_id()),
                Some(known) => known.state() == RoomState::Invited && self.due.contains(&new),
            };
            if !is_due {
                continue;
            }
            let position = Position { inside: true, ..self.position(&new).await? };
            self.inbox.advance(position.cursor(&new)).await?;
            // A room id need not name a server, so the way in is through those of the old room's members.
            let members = old.joined_user_ids().await.map_err(fault::of_read)?;
            let servers = BTreeSet::from_iter(members.iter().map(|user| user.server_name().to_owned()));
            let servers: Vec<_> = servers.into_iter().take(10).collect();
            match client.join_room_by_id_or_alias((&*new).into(), &servers).await.map_err(fault::of_read) {
                Ok(_) => followed = true,
                Err(fault) => tracing::warn!(room = %new, "cannot join an upgraded Matrix room: {fault}"),
            }
        }
        Ok(followed)
    }

    async fn invited(&self, room: &Room, position: &mut Position) -> Result<(), Fault> {
        position.waiting.clear();
        let Some(mut event) = self.session.invitation(room).await? else { return Ok(()) };
        if position.invitation.as_ref() == Some(&event.key) {
            return Ok(());
        }
        // An invitation that came before the first start will not be met in the timeline.
        let inside = self.before == self.now && position.inside;
        let invitation = Some(event.key.clone());
        *position = Position { from: self.before.clone(), inside, invitation, waiting: Vec::new() };
        event.key = format!("{} {}", event.key, self.before);
        self.inbox.accept(event.into(), Some(position.cursor(room.room_id()))).await.map(drop)
    }

    async fn left(&self, room: &Room, position: &mut Position) -> Result<(), Fault> {
        for Waiting { event, .. } in &position.waiting {
            let why = "it was still undecrypted when Steward left the room".into();
            self.inbox.accept(Arrival::Skip { key: event.to_string(), why }, None).await?;
        }
        *position = Position { from: self.now.clone(), ..Position::default() };
        self.inbox.advance(position.cursor(room.room_id())).await
    }

    async fn read(&self, room: &Room, position: &mut Position) -> Result<(), Fault> {
        let reader = Reader { session: self.session, room, name: self.session.name_of(room).await? };
        position.invitation = None;
        self.retry_waiting(&reader, position).await?;
        while position.from != self.now {
            let mut options = MessagesOptions::forward().from(position.from.as_str());
            (options.to, options.limit) = (Some(self.now.clone()), PAGE.into());
            let page = room.messages(options).await.map_err(fault::of_read)?;
            // A page that is cut short is read again, so until its end the cursor stays as at its start.
            let mut inside = position.inside;
            for item in page.chunk.iter().filter_map(Item::of) {
                if item.kind == "m.room.member"
                    && item.state_key.as_deref() == Some(room.own_user_id().as_str())
                {
                    inside = matches!(item.content["membership"].as_str(), Some("invite" | "join"));
                } else if inside && !position.waiting.iter().any(|waiting| waiting.event == item.id) {
                    self.take(&reader, item.complete(room).await?, Utc::now(), position).await?;
                }
            }
            let next = page.end.filter(|end| *end != position.from);
            (position.from, position.inside) = (next.unwrap_or_else(|| self.now.clone()), inside);
            self.inbox.advance(position.cursor(room.room_id())).await?;
        }
        Ok(())
    }

    async fn retry_waiting(&self, reader: &Reader<'_>, position: &mut Position) -> Result<(), Fault> {
        let mut missing = BTreeSet::new();
        for Waiting { event, session, since } in position.waiting.clone() {
            // One event tells whether a key has come.
            if session.as_ref().is_some_and(|session| missing.contains(session)) && !self.is_overdue(since) {
                continue;
            }
            let Some(item) = Item::fetch(reader.room, &event).await? else {
                position.waiting.retain(|waiting| waiting.event != event);
                let skip = Arrival::Skip { key: event.to_string(), why: "it is gone, undecrypted".into() };
                self.inbox.accept(skip, Some(position.cursor(reader.room.room_id()))).await?;
                continue;
            };
            missing.extend(item.session().map(String::from));
            self.take(reader, item, since, position).await?;
        }
        Ok(())
    }

    /// Hands the event to the inbox, or leaves it waiting. It was first seen at `since`.
    async fn take(
        &self,
        reader: &Reader<'_>,
        item: Item,
        since: DateTime<Utc>,
        position: &mut Position,
    ) -> Result<(), Fault> {
        let is_waiting = position.waiting.iter().any(|waiting| waiting.event == item.id);
        let arrival = match reader.read(&item).await? {
            Reading::Arrival(arrival) => Some(arrival),
            Reading::Nothing => None,
            Reading::Locked(_) if is_waiting && !self.is_overdue(since) => return Ok(()),
            Reading::Locked(_) if !is_waiting && position.waiting.len() < MAX_WAITING => {
                position.waiting.push(Waiting {
                    session: item.session().map(Into::into),
                    event: item.id,
                    since,
                });
                return Ok(());
            }
            Reading::Locked(why) => {
                let why = format!("cannot decrypt what {} sent in {}: {why}", item.sender, reader.name);
                tracing::warn!("{why}");
                Some(Arrival::Skip { key: item.id.to_string(), why })
            }
        };
        position.waiting.retain(|waiting| waiting.event != item.id);
        let cursor = position.cursor(reader.room.room_id());
        match arrival {
            Some(arrival) => self.inbox.accept(arrival, Some(cursor)).await.map(drop),
            None if is_waiting => self.inbox.advance(cursor).await,
            None => Ok(()),
        }
    }

    fn is_overdue(&self, since: DateTime<Utc>) -> bool {
        since + self.session.settings.key_wait <= Utc::now()
    }
}
