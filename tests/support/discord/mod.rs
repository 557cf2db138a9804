//! A Discord for one test: a stand-in for the gateway and the REST API, written from Discord's documentation.
//!
//! It has one server, and whoever is named is in it. The bot is `steward`, and people who type `@steward`
//! mention it. A request that departs from Discord's OpenAPI description fails the test when the
//! [`Discord`] is dropped.

mod contract;
mod gateway;
mod rest;
mod world;

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use steward_api::Place;
use tokio::net::TcpSocket;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

pub use self::contract::check as check_contract;
use self::rest::{Then, Trap};
use self::world::{BOT, GUILD, Kind, ROLE, Shared, World};
pub use self::world::{Channel, Message};
use super::eventually;

pub const TOKEN: &str = "stand-in.bot.token";

pub struct Discord {
    world: Shared,
    /// Holds the port, so that connections are refused while nothing listens.
    port: TcpSocket,
    server: Mutex<JoinSet<()>>,
}

fn bound(address: std::net::SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(address.port() != 0).unwrap();
    socket.bind(address).unwrap();
    socket.set_reuseport(true).unwrap();
    socket
}

/// Setting up.
impl Discord {
    pub async fn start() -> Self {
        contract::load();
        let port = bound(([127, 0, 0, 1], 0).into());
        let world = World { address: port.local_addr().unwrap().to_string(), ..World::default() };
        let discord = Self { world: Arc::new(world.into()), port, server: Mutex::default() };
        discord.come_back();
        discord
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    /// The `[discord]` section.
    pub fn config(&self) -> String {
        format!("[discord]\ntoken = {TOKEN:?}\nurl = \"http://{}\"\n", self.world().address)
    }

    /// The same with the message content intent, which this also enables for the application.
    pub fn config_with_content(&self) -> String {
        self.world().grants_content = true;
        self.config() + "message_content = true\n"
    }

    pub fn user_id(&self, who: &str) -> String {
        self.world().user(who).to_string()
    }

    /// `discord:GUILD`, which covers every channel and thread.
    pub fn guild_place(&self) -> Place {
        Place::new("discord", GUILD)
    }

    /// Mentions the role that Discord manages for the bot.
    pub fn role_mention(&self) -> String {
        format!("<@&{ROLE}>")
    }

    /// A new text channel.
    pub fn channel(&self) -> Channel {
        self.world().add_channel(Kind::Text)
    }

    pub fn thread(&self, parent: &Channel) -> Channel {
        self.world().add_channel(Kind::Thread(parent.id))
    }

    pub fn dm(&self, who: &str) -> Channel {
        let mut world = self.world();
        let user = world.user(who);
        world.dm(user)
    }

    pub fn archive(&self, thread: &Channel) {
        self.world().room(thread.id).archived = Some(chrono::Utc::now());
    }

    /// Takes View Channel away from the bot.
    pub fn shut_out(&self, channel: &Channel) {
        self.world().room(channel.id).shut = true;
    }

    /// Takes Read Message History away from the bot.
    pub fn hide_history(&self, channel: &Channel) {
        self.world().room(channel.id).hides_history = true;
    }
}

/// What people do. A name that ends in `-bot` is another bot's.
impl Discord {
    pub fn say(&self, who: &str, channel: &Channel, text: &str) -> Message {
        self.say_with(who, channel, text, json!({}))
    }

    /// With the reply's @ on, as it is by default.
    pub fn reply(&self, who: &str, to: &Message, text: &str) -> Message {
        self.say_with(who, &to.channel, text, json!({ "reply_to": to.id, "pings_reply": true }))
    }

    pub fn reply_quietly(&self, who: &str, to: &Message, text: &str) -> Message {
        self.say_with(who, &to.channel, text, json!({ "reply_to": to.id }))
    }

    /// Each file is a name, a media type and its bytes.
    pub fn attach(&self, who: &str, channel: &Channel, text: &str, files: &[(&str, &str, &[u8])]) -> Message {
        let attachments: Value = files.iter().map(|file| self.world().upload(file)).collect();
        self.say_with(who, channel, text, json!({ "attachments": attachments }))
    }

    /// `fields` override those of the message as Discord gives it out.
    pub fn say_with(&self, who: &str, channel: &Channel, text: &str, fields: Value) -> Message {
        let mut world = self.world();
        let author = world.user(who);
        let id = world.create(author, channel.id, &picked(text), fields);
        world.shown(id)
    }

    /// It is in history, and the gateway never tells of it.
    pub fn say_unannounced(&self, who: &str, channel: &Channel, text: &str) {
        let mut world = self.world();
        let (author, sessions) = (world.user(who), std::mem::take(&mut world.sessions));
        world.create(author, channel.id, &picked(text), json!({}));
        world.sessions = sessions;
    }

    pub fn react(&self, who: &str, to: &Message, emoji: &str) {
        const GUILD_MESSAGE_REACTIONS: u64 = 1 << 10;
        let (user, mut world) = (self.user_id(who), self.world());
        let stored = &world.messages[&to.id];
        let reaction = json!({
            "user_id": user, "channel_id": stored.channel.to_string(), "message_id": to.id.to_string(),
            "guild_id": world::GUILD.to_string(), "message_author_id": stored.author.to_string(),
            "emoji": { "id": null, "name": emoji }, "burst": false, "type": 0,
        });
        for session in world.sessions.iter_mut().filter(|it| it.intents & GUILD_MESSAGE_REACTIONS != 0) {
            session.dispatch("MESSAGE_REACTION_ADD", &reaction);
        }
    }

    pub fn edit(&self, message: &Message, text: &str) {
        let mut world = self.world();
        let stored = world.messages.get_mut(&message.id).unwrap();
        (stored.content, stored.edited) = (picked(text), Some(chrono::Utc::now()));
        world.announce("MESSAGE_UPDATE", message.id);
    }

    /// Uses the slash command. The future resolves once the bot has acknowledged it.
    pub fn slash(&self, who: &str, channel: &Channel, text: &str) -> impl Future<Output = ()> + use<> {
        let answer = self.command(2, who, channel, json!({ "name": "text", "type": 3, "value": text }));
        async { drop(answer.await) }
    }

    /// What the slash command offers after `typed`.
    pub async fn suggestions(&self, who: &str, channel: &Channel, typed: &str) -> Vec<String> {
        let option = json!({ "name": "text", "type": 3, "value": typed, "focused": true });
        let answer = self.command(4, who, channel, option).await;
        let choices = answer["data"]["choices"].as_array().unwrap();
        choices.iter().map(|choice| choice["value"].as_str().unwrap().into()).collect()
    }

    /// Presses a button as `message` showed it, even if it has gone since. The future resolves once the
    /// bot has acknowledged it.
    pub fn click(&self, who: &str, message: &Message, label: &str) -> impl Future<Output = ()> + use<> {
        let at = message.buttons.iter().position(|it| it.eq_ignore_ascii_case(label));
        let at = at.unwrap_or_else(|| panic!("no {label} button in {message:?}"));
        let data = json!({ "component_type": 2, "custom_id": message.custom_ids[at] });
        let fields = json!({ "type": 3, "data": data, "message": self.world().message(message.id, true) });
        let answer = self.interact(who, &message.channel, fields);
        async { drop(answer.await) }
    }

    fn command(
        &self,
        kind: u8,
        who: &str,
        channel: &Channel,
        option: Value,
    ) -> impl Future<Output = Value> + use<> {
        let command = self.world().command.clone().expect("the bot has registered its slash command");
        assert_eq!(command["options"][0]["name"], option["name"]);
        let data = json!({ "id": "77", "name": command["name"], "type": 1, "options": [option] });
        self.interact(who, channel, json!({ "type": kind, "data": data }))
    }

    fn interact(&self, who: &str, channel: &Channel, fields: Value) -> impl Future<Output = Value> + use<> {
        let (id, world) = (self.world().interact(who, channel, fields), self.world.clone());
        eventually("an acknowledgement", async move || world.lock().unwrap().interactions[&id].answer.clone())
    }
}

/// The text as the mention picker leaves it.
fn picked(text: &str) -> String {
    text.replace("@steward", &format!("<@{BOT}>"))
}

/// What there is to see.
impl Discord {
    /// Waits until the bot is on the gateway, and has its slash command.
    pub async fn connected(&self) {
        let is_there = || self.is_connected() && self.world().command.is_some();
        eventually("the bot to connect", async || is_there().then_some(())).await;
    }

    pub async fn disconnected(&self) {
        eventually("the bot to hang up", async || (!self.is_connected()).then_some(())).await;
    }

    fn is_connected(&self) -> bool {
        self.world().sessions.iter().any(|session| session.is_live())
    }

    /// How many sessions the bot has started.
    pub fn identifies(&self) -> usize {
        self.world().identifies
    }

    /// Oldest first.
    pub fn messages(&self, channel: &Channel) -> Vec<Message> {
        let world = self.world();
        world.history(channel.id).map(|id| world.shown(id)).collect()
    }

    /// The bot's messages, other than its acknowledgements of slash commands.
    pub fn posts(&self, channel: &Channel) -> Vec<Message> {
        self.messages(channel)
            .into_iter()
            .filter(|it| it.author == "steward" && !it.is_acknowledgement)
            .collect()
    }

    /// The files that the bot has sent there, each with its name.
    pub fn files(&self, channel: &Channel) -> Vec<(String, Vec<u8>)> {
        let (posts, world) = (self.posts(channel), self.world());
        let files = posts.iter().filter_map(|post| world.messages[&post.id].fields["attachments"].as_array());
        let file = |file: &Value| {
            let id: u64 = file["id"].as_str().unwrap().parse().unwrap();
            (file["filename"].as_str().unwrap().into(), world.files[&id].clone())
        };
        files.flatten().map(file).collect()
    }

    /// Waits for a post that contains `text`.
    pub async fn post_saying(&self, channel: &Channel, text: &str) -> Message {
        let found = async || self.posts(channel).into_iter().find(|post| post.content.contains(text));
        eventually(&format!("a post saying {text:?}"), found).await
    }

    /// How many such requests have arrived. The suffix is of the path, without the query.
    pub fn requests(&self, method: &str, path_suffix: &str) -> usize {
        self.world().requests.iter().filter(|it| it.0 == method && it.1.ends_with(path_suffix)).count()
    }
}

/// Misbehaviour.
impl Discord {
    /// The next such request takes effect and is never answered. The future resolves after the effect.
    pub fn withhold_answer(&self, method: &str, path_suffix: &str) -> impl Future<Output = ()> + use<> {
        self.withhold(0, method, path_suffix, true)
    }

    /// The same, once `spared` such requests have gone well.
    pub fn withhold_answer_after(
        &self,
        spared: usize,
        method: &str,
        suffix: &str,
    ) -> impl Future<Output = ()> + use<> {
        self.withhold(spared, method, suffix, true)
    }

    /// The next such request has no effect and is never answered. The future resolves once it has arrived.
    pub fn swallow(&self, method: &str, path_suffix: &str) -> impl Future<Output = ()> + use<> {
        self.withhold(0, method, path_suffix, false)
    }

    /// Once `spared` such requests have gone well, the next has no effect and gets this answer.
    pub fn answer_after(&self, spared: usize, method: &str, path_suffix: &str, status: u16, body: Value) {
        self.trap(spared, method, path_suffix, false, Then::Answer(status, body));
    }

    /// The next such request takes effect, yet is answered with this status.
    pub fn fail_after_effect(&self, method: &str, path_suffix: &str, status: u16) {
        self.trap(0, method, path_suffix, true, Then::Answer(status, Value::Null));
    }

    fn withhold(
        &self,
        spared: usize,
        method: &str,
        suffix: &str,
        takes_effect: bool,
    ) -> impl Future<Output = ()> + use<> {
        let (moment, mut reached) = oneshot::channel();
        self.trap(spared, method, suffix, takes_effect, Then::Withhold(moment));
        let what = format!("{method} {suffix}");
        async move { eventually(&what, async move || reached.try_recv().ok()).await }
    }

    fn trap(&self, spared: usize, method: &str, suffix: &str, takes_effect: bool, then: Then) {
        self.world().traps.push(Trap {
            spared,
            method: method.into(),
            suffix: suffix.into(),
            takes_effect,
            then,
        });
    }

    /// As happens after a few minutes.
    pub fn forget_nonces(&self) {
        self.world().nonces.clear();
    }

    /// The gateway sends the event of a message once more.
    pub fn deliver_again(&self, message: &Message) {
        self.world().announce("MESSAGE_CREATE", message.id);
    }

    /// Cuts the gateway's connections. Their sessions can be resumed.
    pub fn cut_connections(&self) {
        self.world().sessions.iter_mut().for_each(|session| session.line = None);
    }

    /// Closes the gateway's connections without saying why.
    pub fn close_connections(&self) {
        for line in self.world().sessions.iter().flat_map(|session| &session.line) {
            line.send(gateway::BARE_CLOSE.into()).ok();
        }
    }

    /// For the connections to come. Each beat counts as the request `GATEWAY heartbeat`.
    pub fn ask_for_heartbeats_every(&self, milliseconds: u64) {
        self.world().heartbeat_ms = Some(milliseconds);
    }

    /// Cuts the gateway's connections, and forgets their sessions.
    pub fn end_sessions(&self) {
        self.world().sessions.clear();
    }

    /// As if something else with the same token had started this many sessions today.
    pub fn spend_identifies(&self, count: usize) {
        self.world().identifies += count;
    }

    /// As happens after a day.
    pub fn forget_identifies(&self) {
        self.world().identifies = 0;
    }

    /// Ends the sessions and refuses connections. People can still write.
    pub async fn go_down(&self) {
        let mut server = std::mem::take(&mut *self.server.lock().unwrap());
        server.shutdown().await;
        self.end_sessions();
    }

    pub fn come_back(&self) {
        let listener = bound(self.port.local_addr().unwrap()).listen(128).unwrap();
        let routes = axum::Router::new()
            .route("/gateway", axum::routing::get(gateway::connect))
            .route("/resume", axum::routing::get(gateway::connect))
            .route("/attachments/{id}", axum::routing::get(rest::attachment))
            .fallback(rest::serve)
            .layer(axum::extract::DefaultBodyLimit::max(25 << 20))
            .with_state(self.world.clone());
        self.server.lock().unwrap().spawn(async { axum::serve(listener, routes).await.unwrap() });
    }
}

impl Drop for Discord {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let breaches = self.world().breaches.clone();
            assert!(breaches.is_empty(), "requests that Discord does not allow: {breaches:#?}");
        }
    }
}
