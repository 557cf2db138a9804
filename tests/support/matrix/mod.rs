//! A Matrix for one test: its own bot and people on the shared Synapse, and a proxy for the bot.
//!
//! The people are `dana`, `bob`, `erin` and `mallory`, and matrix-nio does their encryption. The bot is
//! [`BOT`], and is shown as "Steward".

mod front;
mod nio;
mod people;

use std::sync::Arc;

use serde_json::{Value, json};
use steward_api::Place;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use self::front::Front;
use self::nio::Nio;
use super::{eventually, server, unique};

pub const BOT: &str = "steward";
const PEOPLE: [&str; 4] = ["dana", "bob", "erin", "mallory"];
pub const PASSWORD: &str = "correct horse battery staple";

pub struct Matrix {
    /// By short name, each with its `user_id`, `device_id` and `access_token`.
    logins: Value,
    url: String,
    front: Arc<Front>,
    nio: Mutex<Nio>,
    server: JoinHandle<()>,
}

#[derive(Clone, Debug)]
pub struct Room {
    pub id: String,
    /// Its place without `matrix:`: an alias, or the user id of a DM's person.
    pub name: String,
    /// The person through whose eyes it is read.
    pub reader: String,
    pub encrypted: bool,
}

impl Room {
    pub fn place(&self) -> Place {
        Place::new("matrix", &self.name)
    }

    pub fn thread(&self, root: &str) -> Place {
        Place::new("matrix", format!("{}/{root}", self.name))
    }
}

impl Matrix {
    pub async fn start() -> Self {
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let homeserver = server("MATRIX_HOMESERVER");
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
        let http = http.build().unwrap();
        let register = async |who: &str| -> Value {
            let name = unique(&format!("{who}-"));
            let body = json!({ "username": name, "password": PASSWORD, "auth": { "type": "m.login.dummy" } });
            let request = http.post(format!("{homeserver}/_matrix/client/v3/register")).json(&body);
            request.send().await.unwrap().error_for_status().unwrap().json().await.unwrap()
        };
        let mut logins = json!({});
        for who in PEOPLE {
            logins[who] = register(who).await;
        }
        let nio = Nio::start(&homeserver, &logins).await.into();
        logins[BOT] = register(BOT).await;

        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let front = Arc::new(Front { http, homeserver, notes: Default::default() });
        let routes = axum::Router::new().fallback(front::relay).with_state(front.clone());
        let server = tokio::spawn(async { axum::serve(listener, routes).await.unwrap() });
        let matrix = Self { logins, url, front, nio, server };
        let profile = format!("/profile/{}/displayname", matrix.user_id(BOT));
        matrix.api(BOT, "PUT", &profile, json!({ "displayname": "Steward" })).await;
        matrix
    }

    /// Such as `@dana-0a1b2c3d:localhost`.
    pub fn user_id(&self, who: &str) -> String {
        self.logins[who]["user_id"].as_str().expect("there is no such person").into()
    }

    /// The `[matrix]` section, with a password.
    pub fn config(&self) -> String {
        self.config_with("password", PASSWORD)
    }

    pub fn config_with_token(&self) -> String {
        self.config_with("token", self.token(BOT))
    }

    pub fn config_with(&self, key: &str, secret: &str) -> String {
        format!("[matrix]\nhomeserver = {:?}\nuser = {:?}\n{key} = {secret:?}\n", self.url, self.user_id(BOT))
    }

    pub fn token(&self, who: &str) -> &str {
        self.logins[who]["access_token"].as_str().expect("there is no such person")
    }

    /// A private room with an alias. The first person makes it and invites the bot, which has yet to join.
    pub async fn room(&self, people: &[&str]) -> Room {
        self.named_room(people, false).await
    }

    pub async fn encrypted_room(&self, people: &[&str]) -> Room {
        self.named_room(people, true).await
    }

    async fn named_room(&self, people: &[&str], encrypted: bool) -> Room {
        let alias = unique("team");
        let settings = json!({ "room_alias_name": alias, "name": "Team" });
        self.create(people, format!("#{alias}:localhost"), encrypted, settings).await
    }

    /// The person starts a DM with the bot, which has yet to join.
    pub async fn open_dm(&self, who: &str, encrypted: bool) -> Room {
        self.create(&[who], self.user_id(who), encrypted, json!({ "is_direct": true })).await
    }

    async fn create(&self, people: &[&str], name: String, encrypted: bool, mut settings: Value) -> Room {
        settings["preset"] = "private_chat".into();
        settings["invite"] = people[1..].iter().chain([&BOT]).map(|who| self.user_id(who)).collect();
        if encrypted {
            let content = json!({ "algorithm": "m.megolm.v1.aes-sha2" });
            settings["initial_state"] = json!([{ "type": "m.room.encryption", "content": content }]);
        }
        let made = self.api(people[0], "POST", "/createRoom", settings).await;
        let room =
            Room { id: made["room_id"].as_str().unwrap().into(), name, reader: people[0].into(), encrypted };
        for who in &people[1..] {
            self.join(who, &room).await;
        }
        room
    }

    /// Waits until the bot has made a DM that holds this person alone, and joins it.
    pub async fn dm(&self, who: &str) -> Room {
        let id = eventually("a DM", async || {
            for id in self.bots_rooms().await {
                let state = self.api(BOT, "GET", &format!("/rooms/{id}/state"), Value::Null).await;
                let of_type =
                    |kind| state.as_array().unwrap().iter().filter(move |event| event["type"] == kind);
                let is_theirs = |member: &Value| {
                    member["state_key"] == self.user_id(who) && member["content"]["membership"] != "leave"
                };
                if of_type("m.room.create").any(|create| create["sender"] == self.user_id(BOT))
                    && of_type("m.room.member").count() == 2
                    && of_type("m.room.member").any(is_theirs)
                {
                    assert_eq!(of_type("m.room.encryption").count(), 1, "the bot's DM is not encrypted");
                    return Some(id);
                }
            }
            None
        });
        let room = Room { id: id.await, name: self.user_id(who), reader: who.into(), encrypted: true };
        self.join(who, &room).await;
        room
    }

    pub async fn invite(&self, by: &str, room: &Room, whom: &str) {
        self.api(by, "POST", &format!("/rooms/{}/invite", room.id), json!({ "user_id": self.user_id(whom) }))
            .await;
    }

    /// With [`BOT`], it is as if an operator had joined for it from another client.
    pub async fn join(&self, who: &str, room: &Room) {
        self.api(who, "POST", &format!("/rooms/{}/join", room.id), json!({})).await;
    }

    /// The ids of the rooms that the bot has joined.
    pub async fn bots_rooms(&self) -> Vec<String> {
        let mut rooms = self.api(BOT, "GET", "/joined_rooms", Value::Null).await;
        serde_json::from_value(rooms["joined_rooms"].take()).unwrap()
    }

    pub async fn until_bot_joins(&self, room: &Room) {
        eventually("the bot to join", async || self.bots_rooms().await.contains(&room.id).then_some(()))
            .await;
    }

    /// Any request by a person, at a path below `/_matrix/client/v3`. It must succeed, and is not counted.
    pub async fn api(&self, who: &str, method: &str, path: &str, body: Value) -> Value {
        let url = format!("{}/_matrix/client/v3{path}", self.front.homeserver);
        let request = self.front.http.request(method.parse().unwrap(), url).bearer_auth(self.token(who));
        let answer = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        let (status, body) = (answer.status(), answer.json::<Value>().await.unwrap());
        assert!(status.is_success(), "{who}: {method} {path}: {body}");
        body
    }
}

impl Drop for Matrix {
    fn drop(&mut self) {
        self.server.abort();
    }
}
