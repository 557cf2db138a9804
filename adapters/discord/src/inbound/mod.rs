//! Listens on the gateway.
//!
//! Invariant: a channel's cursor never passes a message that was heard of and has not been accepted. So live messages
//! wait in line until history has been read. Interactions cannot wait, and have a line of their own.

mod allowance;
mod backfill;
mod interactions;
mod messages;
mod socket;
pub mod text;

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serenity::all::{
    BotGateway, ChannelId, Event, GatewayIntents, GuildId, Message, MessageId, RoleId, Route, UserId,
};
use steward_api::{Arrival, Audience, Author, Cursor, Fault, Inbox, Listener, Trust};
use tokio::sync::mpsc::{self, Receiver};
use tokio::time::{Instant, MissedTickBehavior};

use self::backfill::Span;
use self::socket::Socket;
use crate::CHANNEL;
use crate::client::{Listed, get, patiently};
use crate::config::Discord;
use crate::spot::Spot;

/// How many events may wait. One more ends the session, and history makes up for it.
const LINE: usize = 10_000;
const READY_LIMIT: Duration = Duration::from_secs(60);
/// Several heartbeats long.
const SILENCE_LIMIT: Duration = Duration::from_secs(150);
/// How many heartbeats, of about 41 seconds, lie between two looks for what the gateway has dropped.
const BEATS_A_ROUND: u32 = 3;

pub struct Gateway(pub Arc<Discord>);

#[async_trait]
impl Listener for Gateway {
    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, Fault> {
        let discord = &*self.0;
        let span = Span::load(inbox).await?;
        let me = discord.client.me().await?;
        let gateway: BotGateway = discord.client.ask(get(Route::GatewayBot)).await?;
        allowance::spend(inbox, &gateway.session_start_limit).await?;

        let mut intents = GatewayIntents::GUILDS
            | GatewayIntents::GUILD_MESSAGES
            | GatewayIntents::DIRECT_MESSAGES
            | GatewayIntents::GUILD_MESSAGE_REACTIONS
            | GatewayIntents::DIRECT_MESSAGE_REACTIONS;
        intents.set(GatewayIntents::MESSAGE_CONTENT, discord.message_content);
        let ((in_order, events), (at_once, interactions)) = (mpsc::channel(LINE), mpsc::channel(LINE));
        let deliver = move |event: &Event| match event {
            Event::InteractionCreate(event) => at_once.try_send(Box::new(event.interaction.clone())).is_ok(),
            Event::Ready(_) | Event::MessageCreate(_) | Event::MessageUpdate(_) | Event::Unknown(_) => {
                in_order.try_send(Box::new(event.clone())).is_ok()
            }
            Event::ReactionAdd(added) if added.reaction.message_author_id == Some(me) => {
                in_order.try_send(Box::new(event.clone())).is_ok()
            }
            _ => true,
        };
        let socket = Socket::open(gateway.url, &discord.client.authorization()?, intents, deliver).await?;

        let (dms, roles, taken) = Default::default();
        let mut session = Session { discord, inbox, me, span, dms, roles, taken, reconciled: Utc::now() };
        tokio::try_join!(session.follow(events, &socket), async {
            interactions::serve(discord, inbox, me, interactions).await;
            Ok(())
        })?;
        Err(socket.close().await)
    }
}

/// The reader of one session's messages.
struct Session<'a> {
    discord: &'a Discord,
    inbox: &'a dyn Inbox,
    me: UserId,
    span: Span,
    /// The DMs that are known, which Discord does not list.
    dms: Vec<(ChannelId, UserId)>,
    roles: HashMap<GuildId, Option<RoleId>>,
    /// The latest messages that have been taken.
    taken: BTreeSet<MessageId>,
    /// Up to when history has been compared with what the gateway brought.
    reconciled: DateTime<Utc>,
}

impl Session<'_> {
    /// Returns when the session has no more events.
    async fn follow(&mut self, mut events: Receiver<Box<Event>>, socket: &Socket) -> Result<(), Fault> {
        let first = tokio::time::timeout(READY_LIMIT, events.recv()).await;
        let ready =
            match first.map_err(|_| Fault::retry("Discord's gateway did not get ready"))?.map(|it| *it) {
                Some(Event::Ready(event)) => event.ready,
                Some(_) => {
                    return Err(Fault::retry("Discord's gateway began with something that cannot be read"));
                }
                None => return Ok(()),
            };
        if let Err(fault) = interactions::register(self.discord, ready.application.id).await {
            tracing::warn!("cannot register Discord's slash command: {fault}");
        }
        let guilds: Vec<_> = ready.guilds.iter().map(|guild| guild.id).collect();
        self.catch_up(&guilds).await?;
        self.inbox.caught_up().await?;

        let (mut beats, mut last_beat) = (0, Instant::now());
        let mut pulse = tokio::time::interval(Duration::from_secs(1));
        pulse.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                event = events.recv() => match event {
                    Some(event) => self.hear(*event).await?,
                    None => return Ok(()),
                },
                _ = pulse.tick() => if socket.has_pulse().await {
                    (beats, last_beat) = ((beats + 1) % BEATS_A_ROUND, Instant::now());
                    if beats == 0 {
                        if let Err(fault) = self.reconcile(&guilds).await {
                            tracing::warn!("cannot look for messages that Discord's gateway has dropped: {fault}");
                        }
                        self.span.extend(self.inbox).await?;
                    }
                } else if last_beat.elapsed() > SILENCE_LIMIT {
                    return Err(Fault::retry("Discord's gateway has gone silent"));
                },
            }
        }
    }

    async fn hear(&mut self, event: Event) -> Result<(), Fault> {
        match event {
            Event::MessageCreate(event) => {
                let (channel, id) = (event.message.channel_id, event.message.id);
                self.take_live(channel, Listed { id, message: Ok(event.message) }).await
            }
            Event::MessageUpdate(event) => {
                let mut message = Message::default();
                event.apply_to_message(&mut message);
                unless_closed(self.take_edit(&message).await)
            }
            Event::ReactionAdd(event) => unless_closed(self.take_reaction(event.reaction).await),
            Event::Unknown(event) if event.kind == "MESSAGE_CREATE" => {
                match (serde_json::from_value(event.value["channel_id"].clone()), Listed::read(event.value)) {
                    (Ok(channel), Some(listed)) => self.take_live(channel, listed).await,
                    _ => Ok(()),
                }
            }
            Event::Unknown(event) if event.kind == "INTERACTION_CREATE" => {
                let key = format!("interaction:{}", event.value["id"].as_str().unwrap_or_default());
                self.commit(Arrival::Skip { key, why: "an interaction cannot be read".into() }, None).await
            }
            _ => Ok(()),
        }
    }

    async fn take_live(&mut self, channel: ChannelId, listed: Listed) -> Result<(), Fault> {
        let spot = match patiently(|| self.discord.spot_of(channel)).await {
            Err(Fault::Refused(why)) => return self.commit(messages::skip(listed.id, why), None).await,
            spot => spot?,
        };
        if let Spot::Dm(user) = spot
            && self.learn_dms(vec![(channel, user)]).await?
        {
            unless_closed(self.backfill(channel, spot, Some(listed.id)).await)?;
        }
        self.take(channel, spot, &listed).await
    }

    /// A moment's trouble with the database is not worth a new session.
    async fn commit(&self, arrival: Arrival, cursor: Option<Cursor>) -> Result<(), Fault> {
        patiently(|| self.inbox.accept(arrival.clone(), cursor.clone())).await.map(drop).map_err(Fault::retry)
    }
}

/// A channel that is gone, or closed to the bot, blocks no other.
fn unless_closed<T: Default>(outcome: Result<T, Fault>) -> Result<T, Fault> {
    match outcome {
        Err(Fault::Refused(why)) => {
            tracing::debug!("passing over a Discord channel: {why}");
            Ok(T::default())
        }
        other => other,
    }
}

async fn position<T: DeserializeOwned>(inbox: &dyn Inbox, cursor: &str) -> Result<Option<T>, Fault> {
    Ok(inbox.cursor(cursor).await?.and_then(|position| serde_json::from_value(position).ok()))
}

/// What every event is made from.
struct Said {
    /// Such as `message`.
    kind: &'static str,
    id: String,
    time: DateTime<Utc>,
    spot: Spot,
    author: Author,
    /// Who did what, such as `dana wrote`.
    deed: String,
    data: Value,
    message: Option<steward_api::Message>,
}

impl From<Said> for Arrival {
    fn from(said: Said) -> Self {
        let place = said.spot.place();
        Self::from(steward_api::Event {
            key: format!("{}:{}", said.kind, said.id),
            kind: format!("{CHANNEL}.{}", said.kind),
            time: said.time,
            audience: said.spot.audience(Audience::Public),
            resource: place.rest().into(),
            author: Some(said.author),
            trust: Trust::Stranger,
            summary: format!("{} in {place}", said.deed),
            place,
            data: said.data,
            message: said.message,
            echo: None,
            traces: Vec::new(),
            invitation: None,
        })
    }
}
