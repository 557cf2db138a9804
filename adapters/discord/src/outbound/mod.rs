//! Speaks in messages, and finds them again.
//!
//! Invariant: each part of a post is sent once. Its nonce sees to that for as long as Discord remembers it,
//! and after that its tag, which is looked for in history.

pub mod compose;
mod files;
pub mod tag;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use chrono::{TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serenity::all::{ChannelId, LightMethod, Message, MessageFlags, MessageId, Request, Route};
use steward_api::{
    Attempt, Call, Fault, Manners, Place, Post, Receipt, Recovery, Seen, Sign, Voice, parse_args,
};

use self::tag::{Tag, mark};
use crate::client::{PAGE, get, unless_gone, with_body};
use crate::config::Discord;
use crate::snowflake;
use crate::spot::Spot;

/// Discord promises "a few minutes".
const NONCE_WINDOW: Duration = Duration::from_secs(90);
/// How far our clock may be ahead of Discord's without a message being overlooked.
const SKEW: TimeDelta = TimeDelta::minutes(5);
const MOST_PAGES: usize = 20;
const EYES: &str = "%F0%9F%91%80";

/// A message's `reference`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reference {
    Message(MessageId),
    Interaction(serenity::all::InteractionId),
}

/// A post's receipt.
#[derive(Default, Deserialize)]
struct Posted {
    messages: Vec<MessageId>,
}

/// What every message is sent with. An edit that left the mentions out would turn them back on, and
/// a preview would have Discord fetch whatever link a model wrote.
pub fn inert(mut body: Value) -> Value {
    body["allowed_mentions"] = json!({ "parse": [] });
    body["flags"] = MessageFlags::SUPPRESS_EMBEDS.bits().into();
    body
}

pub struct Messages(pub Arc<Discord>);

#[async_trait]
impl Voice for Messages {
    fn manners(&self) -> Manners {
        Manners {
            recovery: Recovery::KeyedFor(NONCE_WINDOW),
            reaches_people: true,
            acknowledges: true,
            types: true,
            edits: true,
        }
    }

    async fn post(&self, post: &Post, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        Sending::new(&self.0, post, call).await?.send(attempt).await
    }

    async fn find(&self, post: &Post, call: &Call) -> Result<Seen, Fault> {
        Sending::new(&self.0, post, call).await?.find().await
    }

    async fn sign(&self, place: &Place, sign: &Sign) -> Result<(), Fault> {
        let message = match sign {
            Sign::Typing => None,
            Sign::Seen(reference) => match parse_args(reference)? {
                Reference::Message(id) => Some(id),
                // It was acknowledged when it came.
                Reference::Interaction(_) => return Ok(()),
            },
            Sign::Pin(receipt) | Sign::Unpin(receipt) => {
                parse_args::<Posted>(receipt)?.messages.first().copied()
            }
            Sign::Accept(_) => return Err(Fault::refused("a Discord bot takes no invitations")),
        };
        let channel_id = self.0.channel_at(place.rest().parse()?).await?;
        let request = match (sign, message) {
            (Sign::Seen(_), Some(message_id)) => {
                let route = Route::ChannelMessageReactionMe { channel_id, message_id, reaction: EYES };
                Request::new(route, LightMethod::Put)
            }
            (_, Some(message_id)) => {
                let method =
                    if matches!(sign, Sign::Pin(_)) { LightMethod::Put } else { LightMethod::Delete };
                Request::new(Route::ChannelPin { channel_id, message_id }, method)
            }
            (_, None) => Request::new(Route::ChannelTyping { channel_id }, LightMethod::Post),
        };
        unless_gone(self.0.client.ask::<Value>(request).await).map(drop)
    }
}

/// One post on its way into one channel.
struct Sending<'a> {
    discord: &'a Discord,
    post: &'a Post,
    call: &'a Call,
    spot: Spot,
    channel_id: ChannelId,
    parts: Vec<Value>,
    /// The messages of the post that this one replaces.
    earlier: Vec<MessageId>,
}

impl<'a> Sending<'a> {
    async fn new(discord: &'a Discord, post: &'a Post, call: &'a Call) -> Result<Self, Fault> {
        let (spot, parts) = (post.place.rest().parse()?, compose::parts(post, &call.marker)?);
        let earlier: Posted = post.replaces.as_ref().map(parse_args).transpose()?.unwrap_or_default();
        let channel_id = discord.channel_at(spot).await?;
        Ok(Self { discord, post, call, spot, channel_id, parts, earlier: earlier.messages })
    }

    async fn send(&self, attempt: &Attempt) -> Result<Receipt, Fault> {
        let there = self.sent_before().await?;
        let mut ids = Vec::new();
        for part in 0..self.parts.len() {
            let sent = match there.get(&part) {
                Some(&id) => Ok(id),
                None => self.send_part(part, attempt).await,
            };
            ids.push(sent.map_err(|fault| match fault {
                Fault::Refused(why) if part > 0 => {
                    Fault::Partial(format!("{part} of {} parts went out, and then {why}", self.parts.len()))
                }
                // A repeat takes up where this try stopped.
                other => other,
            })?);
        }
        for &message_id in self.earlier.iter().skip(ids.len()) {
            let route = Route::ChannelMessage { channel_id: self.channel_id, message_id };
            unless_gone(
                self.discord.client.write::<Value>(Request::new(route, LightMethod::Delete), attempt).await,
            )?;
        }
        Ok(self.receipt(&ids))
    }

    /// The parts that earlier tries got through, where their nonces cannot be relied on.
    async fn sent_before(&self) -> Result<BTreeMap<usize, MessageId>, Fault> {
        let is_keyed = (Utc::now() - self.call.sent_at).to_std().unwrap_or_default() < NONCE_WINDOW;
        if is_keyed && self.parts.len() == 1 {
            return Ok(BTreeMap::new());
        }
        match self.look_up().await? {
            Some(found) => Ok(found),
            None if is_keyed => Ok(BTreeMap::new()),
            None => {
                Err(Fault::Unknown("the channel's history does not show whether it went out before".into()))
            }
        }
    }

    async fn send_part(&self, part: usize, attempt: &Attempt) -> Result<MessageId, Fault> {
        let (channel_id, mut body) = (self.channel_id, inert(self.parts[part].clone()));
        let request = if let Some(&message_id) = self.earlier.get(part) {
            with_body(LightMethod::Patch, Route::ChannelMessage { channel_id, message_id }, &body)
        } else {
            body["nonce"] = format!("{:.23}{part:02}", self.call.marker).into();
            body["enforce_nonce"] = true.into();
            if self.post.replaces.is_some() {
                body["flags"] =
                    (MessageFlags::SUPPRESS_EMBEDS | MessageFlags::SUPPRESS_NOTIFICATIONS).bits().into();
            } else if let Some(id) = self.replies_to().filter(|_| part == 0) {
                body["message_reference"] = json!({ "message_id": id, "fail_if_not_exists": false });
            }
            let (route, files) = (Route::ChannelMessages { channel_id }, &self.post.files);
            match (part + files.len()).checked_sub(self.parts.len()) {
                Some(file) => files::upload(route, &body, &files[file]),
                None => with_body(LightMethod::Post, route, &body),
            }
        };
        let write = async || self.discord.client.write::<Message>(request.clone(), attempt).await;
        // A long answer meets the channel's rate limit as a matter of course, and should not stall halfway.
        let sent = match write().await.map_err(Fault::from) {
            Err(Fault::Retry { after: Some(wait), .. })
                if part > 0 && wait < attempt.deadline.saturating_duration_since(Instant::now()) =>
            {
                tokio::time::sleep(wait).await;
                write().await?
            }
            outcome => outcome?,
        };
        Ok(sent.id)
    }

    /// In a DM it is plain whom an answer is for.
    fn replies_to(&self) -> Option<MessageId> {
        match (self.spot.guild(), parse_args(self.post.answering.as_ref()?)) {
            (Some(_), Ok(Reference::Message(id))) => Some(id),
            _ => None,
        }
    }

    async fn find(&self) -> Result<Seen, Fault> {
        let posted: Option<Posted> = self.call.receipt.as_ref().map(parse_args).transpose()?;
        let mut found = match &posted {
            Some(_) => BTreeMap::new(),
            None => match self.look_up().await? {
                Some(found) => found,
                None => return Ok(Seen::CannotTell),
            },
        };
        for (part, &message_id) in posted.as_ref().map_or(&self.earlier, |it| &it.messages).iter().enumerate()
        {
            let route = Route::ChannelMessage { channel_id: self.channel_id, message_id };
            let message: Option<Message> = unless_gone(self.discord.client.ask(get(route)).await)?;
            // What is known to have gone out may since have been replaced.
            let is_it = |it: &Message| {
                self.part_in(it) == Some(part) || posted.is_some() && it.edited_timestamp.is_some()
            };
            match message {
                Some(_) if part >= self.parts.len() => {
                    return Ok(Seen::Absent("a part of the earlier post is still there".into()));
                }
                message => found.extend(message.filter(is_it).map(|it| (part, it.id))),
            }
        }
        Ok(match found.len() {
            0 => Seen::Absent("no message of the bot's there carries its marker".into()),
            all if all == self.parts.len() => {
                Seen::Present(self.receipt(&Vec::from_iter(found.into_values())))
            }
            some => Seen::Absent(format!("only {some} of its {} parts are there", self.parts.len())),
        })
    }

    /// The new messages of this post that history shows, by part; `None` if it cannot show them all.
    async fn look_up(&self) -> Result<Option<BTreeMap<usize, MessageId>>, Fault> {
        let (client, since) = (&self.discord.client, snowflake::before(self.call.sent_at - SKEW));
        let (mut found, mut after) = (BTreeMap::new(), since);
        for _ in 0..MOST_PAGES {
            if found.len() + self.earlier.len() >= self.parts.len() {
                return Ok(Some(found));
            }
            let (me, page) = (client.me().await?, client.messages(self.channel_id, Some(after), PAGE).await?);
            let own = page.iter().flat_map(|listed| &listed.message).filter(|it| it.author.id == me);
            let parts = own.filter_map(|it| Some((self.part_in(it)?, it.id)));
            found.extend(parts.filter(|(part, _)| *part >= self.earlier.len()));
            match page.last() {
                Some(last) if page.len() == PAGE => after = last.id,
                None if after == since && self.is_hidden_since(since).await? => return Ok(None),
                _ => return Ok(Some(found)),
            }
        }
        Ok(None)
    }

    /// A bot that may not read a channel's history is told that it has none.
    async fn is_hidden_since(&self, since: MessageId) -> Result<bool, Fault> {
        Ok(self.spot.guild().is_some()
            && self.discord.room(self.channel_id).await?.last_message_id > Some(since)
            && self.discord.client.messages(self.channel_id, None, 1).await?.is_empty())
    }

    fn part_in(&self, message: &Message) -> Option<usize> {
        let tag = Tag::of(&message.content)?;
        (0..self.parts.len()).find(|&part| tag.mark == mark(&self.call.marker, part))
    }

    fn receipt(&self, ids: &[MessageId]) -> Receipt {
        let url = ids.first().map(|&first| self.spot.link(self.channel_id, first));
        json!({ "messages": ids, "url": url }).into()
    }
}
