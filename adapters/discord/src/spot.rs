//! Discord's places, and which of its channels each one is.

use std::collections::HashMap;
use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Deserialize;
use serde_json::json;
use serenity::all::{ChannelId, ChannelType, GuildId, LightMethod, MessageId, Route, User, UserId};
use steward_api::{Account, Audience, Author, Fault, Place, Standing};

use crate::CHANNEL;
use crate::client::{get, with_body};
use crate::config::Discord;

const MOST_REMEMBERED: usize = 50_000;

/// A place, without its `discord:`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spot {
    Dm(UserId),
    Channel(GuildId, ChannelId),
    Thread(GuildId, ChannelId, ChannelId),
}

impl FromStr for Spot {
    type Err = Fault;

    /// Takes each id in one spelling only, since scopes and `[places]` are matched as text.
    fn from_str(rest: &str) -> Result<Self, Fault> {
        let id = |text: &str| text.parse::<NonZeroU64>().ok().filter(|id| id.to_string() == text);
        match rest.split('/').map(id).collect::<Option<Vec<_>>>().as_deref() {
            Some(&[user]) => Ok(Self::Dm(user.into())),
            Some(&[guild, channel]) => Ok(Self::Channel(guild.into(), channel.into())),
            Some(&[guild, channel, thread]) => Ok(Self::Thread(guild.into(), channel.into(), thread.into())),
            _ => Err(Fault::Refused(format!(
                "{rest:?} is no Discord place: expected USER, SERVER/CHANNEL or SERVER/CHANNEL/THREAD, \
                 each a numeric id"
            ))),
        }
    }
}

impl fmt::Display for Spot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dm(user) => write!(f, "{user}"),
            Self::Channel(guild, channel) => write!(f, "{guild}/{channel}"),
            Self::Thread(guild, channel, thread) => write!(f, "{guild}/{channel}/{thread}"),
        }
    }
}

impl Spot {
    pub fn in_guild(guild: GuildId, id: ChannelId, kind: ChannelType, parent: Option<ChannelId>) -> Self {
        use ChannelType::{NewsThread, PrivateThread, PublicThread};
        match (kind, parent) {
            (NewsThread | PublicThread | PrivateThread, Some(parent)) => Self::Thread(guild, parent, id),
            _ => Self::Channel(guild, id),
        }
    }

    pub fn guild(self) -> Option<GuildId> {
        match self {
            Self::Dm(_) => None,
            Self::Channel(guild, _) | Self::Thread(guild, ..) => Some(guild),
        }
    }

    pub fn place(self) -> Place {
        Place::new(CHANNEL, self)
    }

    /// Who can see it, given who is taken to see a server.
    pub fn audience(self, of_a_guild: Audience) -> Audience {
        match self {
            Self::Dm(user) => Audience::only([&account(user)]),
            _ => of_a_guild,
        }
    }

    /// What speaking here says about `user`.
    pub fn author(self, user: &User, is_webhook: bool, me: UserId) -> Author {
        let standing = match self {
            _ if user.id == me => Standing::Own,
            Self::Dm(_) => Standing::Outsider,
            _ if user.bot || user.system || is_webhook => Standing::Outsider,
            _ => Standing::Participant,
        };
        Author { account: account(user.id), standing }
    }

    pub fn link(self, channel: ChannelId, message: MessageId) -> String {
        message.link(channel, self.guild())
    }
}

pub fn account(user: UserId) -> Account {
    Account { channel: CHANNEL.into(), id: user.to_string(), name: user.to_string() }
}

/// A channel, thread or DM, as far as it matters here.
#[derive(Deserialize)]
pub struct Room {
    pub id: ChannelId,
    #[serde(rename = "type")]
    pub kind: ChannelType,
    pub guild_id: Option<GuildId>,
    pub parent_id: Option<ChannelId>,
    pub last_message_id: Option<MessageId>,
    pub thread_metadata: Option<Archive>,
    #[serde(default)]
    recipients: Vec<User>,
}

#[derive(Deserialize)]
pub struct Archive {
    pub archive_timestamp: Option<chrono::DateTime<chrono::Utc>>,
}

/// The spots of the channels that have been met. A channel's spot never changes.
#[derive(Default)]
pub struct Spots(Mutex<HashMap<ChannelId, Spot>>);

impl Spots {
    fn known(&self) -> MutexGuard<'_, HashMap<ChannelId, Spot>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn remember(&self, channel: ChannelId, spot: Spot) {
        let mut known = self.known();
        if known.len() >= MOST_REMEMBERED {
            known.clear();
        }
        known.insert(channel, spot);
    }

    pub fn dms(&self) -> Vec<(ChannelId, UserId)> {
        let dm = |(&channel, &spot)| if let Spot::Dm(user) = spot { Some((channel, user)) } else { None };
        self.known().iter().filter_map(dm).collect()
    }
}

impl Discord {
    pub async fn room(&self, channel_id: ChannelId) -> Result<Room, Fault> {
        Ok(self.client.ask(get(Route::Channel { channel_id })).await?)
    }

    pub async fn spot_of(&self, channel: ChannelId) -> Result<Spot, Fault> {
        if let Some(&spot) = self.spots.known().get(&channel) {
            return Ok(spot);
        }
        let room = self.room(channel).await?;
        let spot = match (room.guild_id, room.kind, &room.recipients[..]) {
            (Some(guild), kind, _) => Spot::in_guild(guild, room.id, kind, room.parent_id),
            (None, ChannelType::Private, [user]) => Spot::Dm(user.id),
            _ => {
                return Err(Fault::Refused(format!("{channel} is neither in a server nor a direct message")));
            }
        };
        self.spots.remember(channel, spot);
        Ok(spot)
    }

    /// Discord needs only the last id of a spot, but a scope reads the first. So all must be true.
    pub async fn channel_at(&self, spot: Spot) -> Result<ChannelId, Fault> {
        let channel = match spot {
            Spot::Dm(user) => return self.open_dm(user).await,
            Spot::Channel(_, channel) | Spot::Thread(_, _, channel) => channel,
        };
        match self.spot_of(channel).await? {
            actual if actual == spot => Ok(channel),
            _ => Err(Fault::Refused(format!(
                "the ids in {} do not belong together: a channel is SERVER/CHANNEL, and a thread \
                 SERVER/CHANNEL/THREAD",
                spot.place()
            ))),
        }
    }

    async fn open_dm(&self, user: UserId) -> Result<ChannelId, Fault> {
        if let Some((channel, _)) = self.spots.dms().into_iter().find(|dm| dm.1 == user) {
            return Ok(channel);
        }
        let open = with_body(LightMethod::Post, Route::UserMeDmChannels, &json!({ "recipient_id": user }));
        let room: Room = self.client.ask(open).await?;
        self.spots.remember(room.id, Spot::Dm(user));
        Ok(room.id)
    }
}
