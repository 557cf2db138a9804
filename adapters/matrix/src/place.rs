//! Which place a room is, and which room a place is.

use std::fmt;

use matrix_sdk::ruma::events::room::history_visibility::HistoryVisibility;
use matrix_sdk::ruma::events::room::member::MembershipState;
use matrix_sdk::ruma::{OwnedEventId, OwnedRoomAliasId, OwnedRoomId, OwnedUserId, RoomId, UserId};
use matrix_sdk::{Room, RoomMemberships, RoomState};
use steward_api::{Account, Audience, Fault, Place};

use crate::session::Session;
use crate::{CHANNEL, fault};

/// How many upgrades of one room are followed.
const MAX_UPGRADES: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Name {
    Person(OwnedUserId),
    Alias(OwnedRoomAliasId),
    Id(OwnedRoomId),
}

/// A place, without its `matrix:`.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub name: Name,
    pub thread: Option<OwnedEventId>,
}

impl Address {
    pub fn parse(given: &str) -> Result<Self, Fault> {
        let rest = given.trim().strip_prefix("matrix:").unwrap_or(given.trim());
        // Before its colon, an alias or a user id may hold anything.
        let server = rest.find(':').filter(|_| !rest.starts_with('!')).unwrap_or(0);
        let (name, thread) = match rest[server..].find("/$") {
            Some(at) => (&rest[..server + at], Some(&rest[server + at + 1..])),
            None => (rest, None),
        };
        let parse = || {
            let name = match name.chars().next()? {
                '@' => Name::Person(name.try_into().ok()?),
                '#' => Name::Alias(name.try_into().ok()?),
                _ => Name::Id(name.try_into().ok()?),
            };
            Some(Self { name, thread: thread.map(TryInto::try_into).transpose().ok()? })
        };
        parse().ok_or_else(|| {
            Fault::Refused(format!(
                "{given:?} is not a Matrix place, such as #team:example.org, @dana:example.org or !roomid"
            ))
        })
    }

    pub fn place(&self) -> Place {
        Place::new(CHANNEL, self)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name)?;
        self.thread.iter().try_for_each(|root| write!(f, "/{root}"))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Person(user) => user.as_str(),
            Self::Alias(alias) => alias.as_str(),
            Self::Id(id) => id.as_str(),
        })
    }
}

impl Name {
    /// The person of a DM, or else `of_a_room`.
    pub fn audience(&self, of_a_room: Audience) -> Audience {
        match self {
            Self::Person(user) => Audience::only([&account(user)]),
            _ => of_a_room,
        }
    }
}

pub fn account(user: &UserId) -> Account {
    Account { channel: CHANNEL.into(), id: user.to_string(), name: user.to_string() }
}

/// Whether anyone can read the room, or join it and then read it.
pub fn is_open(room: &Room) -> bool {
    room.is_public() == Some(true) || room.history_visibility() == Some(HistoryVisibility::WorldReadable)
}

impl Session {
    pub fn joined(&self, id: &RoomId) -> Option<Room> {
        self.client.get_room(id).filter(|room| room.state() == RoomState::Joined)
    }

    /// The room that this one has become. Both ends must say so, or any room could claim another's place.
    fn latest(&self, room: &Room) -> Room {
        let upgrade = |old: &Room| {
            let new = self.joined(&old.successor_room()?.room_id)?;
            (new.predecessor_room()?.room_id == old.room_id()).then_some(new)
        };
        let versions = std::iter::successors(upgrade(room), upgrade).take(MAX_UPGRADES);
        versions.last().unwrap_or_else(|| room.clone())
    }

    pub async fn name_of(&self, room: &Room) -> Result<Name, Fault> {
        if let Some(person) = self.partner(room).await? {
            return Ok(Name::Person(person));
        }
        let latest = self.latest(room);
        // A room can claim any alias; only the directory says whose it is.
        if let Some(alias) = latest.canonical_alias() {
            match fault::optional(self.client.resolve_room_alias(&alias).await) {
                Ok(Some(found)) if found.room_id == latest.room_id() => return Ok(Name::Alias(alias)),
                // Another server may be gone for good, so only our own is waited for.
                Err(fault) if alias.server_name() == self.settings.user.server_name() => return Err(fault),
                _ => {}
            }
        }
        Ok(Name::Id(latest.room_id().to_owned()))
    }

    /// The other person of a DM: a closed room with no name of its own, where no third has ever been.
    async fn partner(&self, room: &Room) -> Result<Option<OwnedUserId>, Fault> {
        let is_named =
            room.canonical_alias().is_some() || room.name().is_some() && room.direct_targets().is_empty();
        if room.state() != RoomState::Joined || is_named || is_open(room) || room.active_members_count() > 2 {
            return Ok(None);
        }
        let members = room.members(RoomMemberships::empty()).await.map_err(fault::of_read)?;
        let mut others = members.iter().map(|member| member.user_id()).filter(|id| *id != self.settings.user);
        Ok(others.next().filter(|_| others.next().is_none()).map(ToOwned::to_owned))
    }

    /// The joined rooms that the name stands for: one, or any number of DMs.
    pub async fn rooms(&self, name: &Name) -> Result<Vec<Room>, Fault> {
        let id = match name {
            Name::Person(person) => return self.dms(person).await,
            Name::Id(id) => id.clone(),
            Name::Alias(alias) => {
                let found = fault::optional(self.client.resolve_room_alias(alias).await)?;
                found.ok_or_else(|| Fault::Refused(format!("no room has the alias {alias}")))?.room_id
            }
        };
        let room = self.joined(&id);
        let room = room.ok_or_else(|| Fault::Refused(format!("{} is not in {name}", self.settings.user)))?;
        Ok(vec![self.latest(&room)])
    }

    async fn dms(&self, person: &UserId) -> Result<Vec<Room>, Fault> {
        let mut dms = Vec::new();
        for room in self.client.joined_rooms() {
            if self.partner(&room).await?.as_deref() == Some(person) {
                dms.push(room);
            }
        }
        Ok(dms)
    }

    /// The DM to speak in, if there is one yet: that in which the person `asked`, or else an encrypted one.
    pub async fn dm(&self, person: &UserId, asked: Option<&RoomId>) -> Result<Option<Room>, Fault> {
        let mut rooms = self.dms(person).await?;
        rooms.retain(|room| !room.is_tombstoned());
        rooms.sort_by_key(|room| (Some(room.room_id()) != asked, room.joined_members_count() < 2));
        for room in rooms {
            let encryption = room.latest_encryption_state().await.map_err(fault::of_read)?;
            if Some(room.room_id()) != asked && !encryption.is_encrypted() {
                continue;
            }
            // Someone may have come or gone since the last sync.
            room.mark_members_missing();
            let member = room.get_member(person).await.map_err(fault::of_read)?;
            let is_there = member.is_some_and(|member| {
                matches!(member.membership(), MembershipState::Join | MembershipState::Invite)
            });
            if is_there && self.partner(&room).await?.is_some() {
                return Ok(Some(room));
            }
        }
        Ok(None)
    }
}
