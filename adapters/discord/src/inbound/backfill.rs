//! Reads what was said while nobody listened, or what the gateway did not bring.

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serenity::all::{ChannelId, ChannelType, GuildId, MessageId, Route, UserId};
use steward_api::{Cursor, Fault, Inbox};

use super::{Session, position, unless_closed};
use crate::client::{PAGE, get, patiently};
use crate::snowflake;
use crate::spot::{Room, Spot};

const SPAN: &str = "span";
const DMS: &str = "dms";
const MOST_DMS: usize = 1000;
/// A DM has to be read to tell whether it has news, so only those that were met last are reconciled.
const DMS_RECONCILED: usize = 20;
/// How far one reconciliation reaches back into the last, for a clock that runs ahead of Discord's.
const OVERLAP: TimeDelta = TimeDelta::minutes(1);
/// Covers a connection that was dead before anyone knew, and a clock that runs ahead of Discord's.
const MARGIN: TimeDelta = TimeDelta::minutes(10);

/// The time in which every server's messages were heard. It stands in for the cursor that a quiet or new
/// channel lacks, and keeps a channel that the bot is let into later from being answered from its beginning.
#[derive(Serialize, Deserialize)]
pub struct Span {
    /// The first ever start.
    pub from: DateTime<Utc>,
    until: DateTime<Utc>,
}

impl Span {
    pub async fn load(inbox: &dyn Inbox) -> Result<Self, Fault> {
        if let Some(span) = position(inbox, SPAN).await? {
            return Ok(span);
        }
        let now = Utc::now();
        let mut span = Self { from: now, until: now };
        span.extend(inbox).await?;
        Ok(span)
    }

    /// For when the connection is alive and nothing waits in line.
    pub async fn extend(&mut self, inbox: &dyn Inbox) -> Result<(), Fault> {
        self.until = self.until.max(Utc::now() - MARGIN);
        inbox.advance(Cursor { name: SPAN.into(), position: json!(self) }).await
    }
}

pub fn cursor_of(channel: ChannelId) -> String {
    format!("channel:{channel}")
}

#[derive(Default, Deserialize)]
struct Threads {
    threads: Vec<Room>,
    #[serde(default)]
    has_more: bool,
}

impl Session<'_> {
    pub(super) async fn catch_up(&mut self, guilds: &[GuildId]) -> Result<(), Fault> {
        self.dms = position(self.inbox, DMS).await?.unwrap_or_default();
        self.learn_dms(self.discord.spots.dms()).await?;
        for (channel, user) in self.dms.clone() {
            self.discord.spots.remember(channel, Spot::Dm(user));
            unless_closed(self.backfill(channel, Spot::Dm(user), None).await)?;
        }
        for &guild in guilds {
            let mut rooms = self.open_rooms(guild).await?;
            rooms.extend(self.archived_in(&rooms).await?);
            for (channel, spot) in self.with_news(guild, rooms, snowflake::before(self.span.until)) {
                unless_closed(self.backfill(channel, spot, None).await)?;
            }
        }
        Ok(())
    }

    /// Takes the recent messages that did not come live. Discord promises no event, even on a sound connection.
    pub(super) async fn reconcile(&mut self, guilds: &[GuildId]) -> Result<(), Fault> {
        let (now, floor) = (Utc::now(), snowflake::before(self.span.from.max(self.reconciled - OVERLAP)));
        self.taken = self.taken.split_off(&floor);
        let dms = self.dms.iter().rev().take(DMS_RECONCILED);
        let mut channels: Vec<_> = dms.map(|&(channel, user)| (channel, Spot::Dm(user))).collect();
        for &guild in guilds {
            channels.extend(self.with_news(guild, self.open_rooms(guild).await?, floor));
        }
        for (channel, spot) in channels {
            unless_closed(self.take_between(channel, spot, floor, None).await)?;
        }
        self.reconciled = now;
        Ok(())
    }

    /// Those that have a message past `floor`.
    fn with_news(&self, guild: GuildId, rooms: Vec<Room>, floor: MessageId) -> Vec<(ChannelId, Spot)> {
        let with_news = |room: Room| {
            let spot = Spot::in_guild(guild, room.id, room.kind, room.parent_id);
            self.discord.spots.remember(room.id, spot);
            // A forum's last "message" is its last thread.
            (!is_forum(&room) && room.last_message_id > Some(floor)).then_some((room.id, spot))
        };
        rooms.into_iter().filter_map(with_news).collect()
    }

    /// Keeps DMs in mind for the next catch-up, and says whether any was new.
    pub(super) async fn learn_dms(&mut self, mut dms: Vec<(ChannelId, UserId)>) -> Result<bool, Fault> {
        dms.retain(|dm| !self.dms.contains(dm));
        if dms.is_empty() {
            return Ok(false);
        }
        self.dms.extend(dms);
        self.dms.drain(..self.dms.len().saturating_sub(MOST_DMS));
        self.inbox.advance(Cursor { name: DMS.into(), position: json!(self.dms) }).await?;
        Ok(true)
    }

    /// Accepts, in order, what a channel has past its cursor and before `end`.
    pub(super) async fn backfill(
        &mut self,
        channel: ChannelId,
        spot: Spot,
        end: Option<MessageId>,
    ) -> Result<(), Fault> {
        // A DM that began in some downtime is found only when it is written in again.
        let floor = snowflake::before(if spot.guild().is_some() { self.span.until } else { self.span.from });
        let after = position(self.inbox, &cursor_of(channel)).await?.unwrap_or(floor).max(floor);
        self.take_between(channel, spot, after, end).await
    }

    async fn take_between(
        &mut self,
        channel: ChannelId,
        spot: Spot,
        mut after: MessageId,
        end: Option<MessageId>,
    ) -> Result<(), Fault> {
        loop {
            let page = patiently(|| self.discord.client.messages(channel, Some(after), PAGE)).await?;
            for listed in &page {
                if end.is_some_and(|end| listed.id >= end) {
                    return Ok(());
                }
                self.take(channel, spot, listed).await?;
            }
            match page.last() {
                Some(last) if page.len() == PAGE && last.id > after => after = last.id,
                _ => return Ok(()),
            }
        }
    }

    /// A server's channels and its open threads.
    async fn open_rooms(&self, guild_id: GuildId) -> Result<Vec<Room>, Fault> {
        let mut rooms: Vec<Room> = self.list(Route::GuildChannels { guild_id }, None).await?;
        rooms.extend(self.list::<Threads>(Route::GuildThreadsActive { guild_id }, None).await?.threads);
        Ok(rooms)
    }

    /// The threads that may have been archived unheard.
    async fn archived_in(&self, rooms: &[Room]) -> Result<Vec<Room>, Fault> {
        let mut threads = Vec::new();
        for room in rooms {
            if room.kind == ChannelType::Text {
                let private = Route::ChannelJoinedPrivateThreads { channel_id: room.id };
                threads.extend(self.list::<Threads>(private, None).await?.threads);
            }
            if is_forum(room) || matches!(room.kind, ChannelType::Text | ChannelType::News) {
                threads.extend(self.lately_archived(room.id).await?);
            }
        }
        Ok(threads)
    }

    async fn lately_archived(&self, channel_id: ChannelId) -> Result<Vec<Room>, Fault> {
        let (mut threads, mut before) = (Vec::new(), None);
        loop {
            let page: Threads = self.list(Route::ChannelArchivedPublicThreads { channel_id }, before).await?;
            let oldest =
                page.threads.last().and_then(|last| last.thread_metadata.as_ref()?.archive_timestamp);
            threads.extend(page.threads);
            if !page.has_more || oldest < Some(self.span.until) || oldest == before {
                return Ok(threads);
            }
            before = oldest;
        }
    }

    async fn list<T: DeserializeOwned + Default>(
        &self,
        route: Route<'_>,
        before: Option<DateTime<Utc>>,
    ) -> Result<T, Fault> {
        let params = before.map(|time| vec![("before", time.to_rfc3339_opts(SecondsFormat::Micros, true))]);
        let ask = || async { Ok(self.discord.client.ask(get(route).params(params.clone())).await?) };
        unless_closed(patiently(ask).await)
    }
}

fn is_forum(room: &Room) -> bool {
    const MEDIA: ChannelType = ChannelType::Unknown(16);
    matches!(room.kind, ChannelType::Forum | MEDIA)
}
