//! Turns messages into events: the same ones, whether they come live or from history.

use std::time::Duration;

use serde_json::{Value, json};
use serenity::all::{ChannelId, Message, MessageId, Reaction, RoleId, Route, User};
use steward_api::{Arrival, Attachment, Cursor, Fault};
use tokio::time::{Instant, timeout_at};

use super::backfill::cursor_of;
use super::text::{self, Names};
use super::{Said, Session};
use crate::client::{Listed, get, patiently};
use crate::outbound::Reference;
use crate::outbound::tag::Tag;
use crate::snowflake::time_of;
use crate::spot::Spot;

/// For all the attachments of one message, while later messages wait.
const FETCH_LIMIT: Duration = Duration::from_secs(45);
const WITHHELD: &str = "(Discord withheld this message's text. It shows the bot a reply only when the reply's \
                        @ is on, and otherwise needs a mention of the bot itself, not of its role.)";

pub fn skip(id: MessageId, why: impl std::fmt::Display) -> Arrival {
    Arrival::Skip { key: format!("message:{id}"), why: format!("a message cannot be read: {why}") }
}

impl Session<'_> {
    /// Commits a message and its channel's cursor together.
    pub(super) async fn take(
        &mut self,
        channel: ChannelId,
        spot: Spot,
        listed: &Listed,
    ) -> Result<(), Fault> {
        if self.taken.contains(&listed.id) {
            return Ok(());
        }
        let cursor = Cursor { name: cursor_of(channel), position: json!(listed.id) };
        let arrival = match &listed.message {
            Ok(message) => self.read(spot, message).await?.map(Arrival::from),
            Err(error) => Some(skip(listed.id, error)),
        };
        match arrival {
            Some(arrival) => self.commit(arrival, Some(cursor)).await?,
            None => patiently(|| self.inbox.advance(cursor.clone())).await.map_err(Fault::retry)?,
        }
        self.taken.insert(listed.id);
        Ok(())
    }

    /// An update also comes for a pin or a link's preview. Those leave the time of the last edit as it was.
    pub(super) async fn take_edit(&mut self, message: &Message) -> Result<(), Fault> {
        let time = message.edited_timestamp.map(|time| time.to_utc());
        let Some(time) = time.filter(|time| *time >= self.span.from && message.author.id != self.me) else {
            return Ok(());
        };
        let spot = patiently(|| self.discord.spot_of(message.channel_id)).await?;
        let Some(said) = self.read(spot, message).await? else { return Ok(()) };
        let id = format!("{}:{}", message.id, time.timestamp_micros());
        let deed = format!("{} edited a message", message.author.name);
        self.commit(Said { kind: "edit", id, time, deed, ..said }.into(), None).await
    }

    /// One to a message of the bot's own. Discord keeps no history of these, so it counts only if it comes live.
    pub(super) async fn take_reaction(&mut self, reaction: Reaction) -> Result<(), Fault> {
        let Some(id) = reaction.user_id else { return Ok(()) };
        let spot = patiently(|| self.discord.spot_of(reaction.channel_id)).await?;
        let mut user = reaction.member.map_or_else(User::default, |member| member.user);
        user.id = id;
        let (key, message, time) = (reaction.emoji.to_string(), reaction.message_id, chrono::Utc::now());
        let said = Said {
            kind: "reaction",
            id: format!("{message}:{id}:{key}:{}", time.timestamp()),
            time,
            spot,
            author: spot.author(&user, false, self.me),
            deed: format!("somebody reacted with {key} to a message of Steward's"),
            data: json!({ "message": message, "key": key }),
            message: None,
        };
        self.commit(said.into(), None).await
    }

    /// `None` if there is nothing to read, as with most messages when their content is withheld.
    async fn read(&mut self, spot: Spot, message: &Message) -> Result<Option<Said>, Fault> {
        if !text::is_speech(message) {
            return Ok(None);
        }
        let (me, is_own) = (self.me, message.author.id == self.me);
        let names = Names { name: &self.discord.name, me, role: self.role_in(spot, message).await? };
        let answered = message.referenced_message.as_ref().filter(|it| it.author.id == me);
        let mut read = steward_api::Message {
            text: text::readable(message, &names),
            fresh: text::fresh(&names.spell(&message.content)),
            handles: names.handles(),
            direct: spot.guild().is_none() || answered.is_some(),
            edited: message.edited_timestamp.is_some(),
            card: answered.and_then(|it| Tag::of(&it.content)?.card),
            reference: if is_own { Value::Null } else { json!(Reference::Message(message.id)) },
            ..Default::default()
        };
        let typed = read.fresh.to_lowercase();
        let is_addressed = read.direct
            || message.mentions_user_id(me)
            || names.role.is_some_and(|role| message.mention_roles.contains(&role))
            || read.handles.iter().any(|handle| typed.contains(&handle.to_lowercase()));
        if read.text.is_empty() && message.attachments.is_empty() {
            if !is_addressed || self.discord.message_content || spot.guild().is_none() {
                return Ok(None);
            }
            // Its author is waiting for an answer, which can at least say what went wrong.
            (read.text, read.direct, read.card) = (WITHHELD.into(), true, None);
        }
        read.attachments = self.attachments(message, is_addressed && !is_own).await;
        Ok(Some(Said {
            kind: "message",
            id: message.id.to_string(),
            time: time_of(message.id),
            spot,
            author: spot.author(&message.author, message.webhook_id.is_some(), me),
            deed: format!("{} wrote", message.author.name),
            data: json!({
                "id": message.id,
                "url": spot.link(message.channel_id, message.id),
                "text": read.text,
                "username": message.author.name,
                "bot": message.author.bot || message.webhook_id.is_some(),
                "reply_to": message.referenced_message.as_ref().map(|it| it.id),
            }),
            message: Some(read),
        }))
    }

    /// The bot's own role, looked up once a message there mentions any role.
    async fn role_in(&mut self, spot: Spot, message: &Message) -> Result<Option<RoleId>, Fault> {
        let Some(guild_id) = spot.guild() else { return Ok(None) };
        let known = self.roles.get(&guild_id).copied();
        if known.is_some() || message.mention_roles.is_empty() {
            return Ok(known.flatten());
        }
        let ask = || async { Ok(self.discord.client.ask(get(Route::GuildRoles { guild_id })).await?) };
        let roles: Vec<Value> = super::unless_closed(patiently(ask).await)?;
        let own = roles.iter().find(|role| role["tags"]["bot_id"] == json!(self.me));
        let own = own.and_then(|role| serde_json::from_value(role["id"].clone()).ok());
        self.roles.insert(guild_id, own);
        Ok(own)
    }

    async fn attachments(&self, message: &Message, wanted: bool) -> Vec<Attachment> {
        let (limit, deadline) = (self.discord.attachment_limit, Instant::now() + FETCH_LIMIT);
        let (mut attachments, mut room) = (Vec::new(), limit);
        for file in &message.attachments {
            let content = if !wanted {
                Err("its message was not addressed to the bot".into())
            } else if file.size as usize > room {
                Err(format!("its {} bytes go over the limit of {limit} for one message", file.size))
            } else {
                match timeout_at(deadline, patiently(|| self.discord.client.download(&file.url, room))).await
                {
                    Ok(fetched) => fetched.map_err(|fault| fault.to_string()),
                    Err(_) => Err("fetching it took too long".into()),
                }
            };
            room -= content.as_ref().map_or(0, Vec::len);
            attachments.push(Attachment {
                name: file.filename.clone(),
                media_type: file.content_type.clone().unwrap_or_else(|| "application/octet-stream".into()),
                content: content.map(Into::into),
            });
        }
        attachments
    }
}
