//! The stand-in's REST API.

use std::collections::HashMap;
use std::sync::LazyLock;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use regex::Regex;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::world::{BOT, GUILD, Kind, ROLE, Room, Shared, World};
use super::{TOKEN, contract};

/// So that no connection outlasts the server.
const CLOSE: [(&str, &str); 1] = [("connection", "close")];

pub struct Trap {
    pub spared: usize,
    pub method: String,
    pub suffix: String,
    pub takes_effect: bool,
    pub then: Then,
}

pub enum Then {
    Withhold(oneshot::Sender<()>),
    Answer(u16, Value),
}

/// An error is its status, its code and its message.
type Outcome = Result<Value, (u16, u32, &'static str)>;
type Params = HashMap<String, String>;

pub async fn attachment(State(world): State<Shared>, Path(id): Path<u64>, headers: HeaderMap) -> Response {
    let mut world = world.lock().unwrap();
    world.requests.push(("GET".into(), "/attachments".into()));
    if headers.contains_key("authorization") {
        world.breaches.push("the token was sent to the CDN".into());
    }
    (CLOSE, world.files[&id].clone()).into_response()
}

pub async fn serve(
    State(world): State<Shared>,
    Query(params): Query<Params>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (method, path) = (method.as_str(), uri.path().strip_prefix("/api/v10").unwrap());
    let (body, mut files) = form(&headers, &body);
    let breach = contract::check(method, path, &params, &body).err();
    let (outcome, trap) = {
        let mut world = world.lock().unwrap();
        world.requests.push((method.into(), path.into()));
        world.breaches.extend(breach.map(|breach| format!("{method} {uri} {body}: {breach}")));
        let trap = world.spring(method, path);
        let outcome = match trap {
            Some(Trap { takes_effect: false, .. }) => Ok(Value::Null),
            _ if headers["authorization"] != format!("Bot {TOKEN}") => Err((401, 0, "401: Unauthorized")),
            _ => world.route(method, path, &params, &body),
        };
        if let Ok(message) = &outcome
            && let Some(described) = body["attachments"].as_array().filter(|_| !message.is_null())
        {
            let upload = |it: &Value| {
                let bytes = files.remove(&format!("files[{}]", it["id"].as_str().unwrap())).unwrap();
                world.upload(&(it["filename"].as_str().unwrap(), "application/octet-stream", &bytes))
            };
            let attachments = described.iter().map(upload).collect();
            world.messages.get_mut(&id(message["id"].as_str().unwrap())).unwrap().fields["attachments"] =
                attachments;
        }
        (outcome, trap)
    };
    let (status, body) = match (trap.map(|trap| trap.then), outcome) {
        (Some(Then::Withhold(moment)), _) => {
            moment.send(()).ok();
            std::future::pending().await
        }
        (Some(Then::Answer(status, body)), _) => (status, body),
        (None, Ok(Value::Null)) => return (StatusCode::NO_CONTENT, CLOSE).into_response(),
        (None, Ok(body)) => (200, body),
        (None, Err((status, code, message))) => (status, json!({ "code": code, "message": message })),
    };
    (StatusCode::from_u16(status).unwrap(), CLOSE, Json(body)).into_response()
}

/// A request's JSON, and the other fields of its form if it is one.
fn form(headers: &HeaderMap, body: &[u8]) -> (Value, HashMap<String, Vec<u8>>) {
    let boundary = headers.get("content-type").and_then(|it| it.to_str().unwrap().split_once("boundary="));
    let Some((_, boundary)) = boundary else {
        return (
            if body.is_empty() { Value::Null } else { serde_json::from_slice(body).unwrap() },
            HashMap::new(),
        );
    };
    let field = format!(r#"(?s-u)form-data; name="([^"]+)".*?\r\n\r\n(.*?)\r\n--{boundary}"#);
    let field = regex::bytes::Regex::new(&field).unwrap();
    let mut fields: HashMap<String, Vec<u8>> =
        field.captures_iter(body).map(|it| (String::from_utf8_lossy(&it[1]).into(), it[2].into())).collect();
    (serde_json::from_slice(&fields.remove("payload_json").unwrap()).unwrap(), fields)
}

fn id(text: &str) -> u64 {
    text.parse().unwrap_or_default()
}

impl World {
    fn spring(&mut self, method: &str, path: &str) -> Option<Trap> {
        let at = self.traps.iter().position(|trap| trap.method == method && path.ends_with(&trap.suffix))?;
        let Some(spared) = self.traps[at].spared.checked_sub(1) else { return Some(self.traps.remove(at)) };
        self.traps[at].spared = spared;
        None
    }

    fn route(&mut self, method: &str, path: &str, params: &Params, body: &Value) -> Outcome {
        match (method, &Vec::from_iter(path.split('/').skip(1))[..]) {
            ("GET", ["users", "@me"]) => Ok(self.user_json(BOT)),
            ("GET", ["oauth2", "applications", "@me"]) => Ok(json!({
                "id": BOT.to_string(), "name": "Steward", "bot_public": false, "flags": u64::from(self.grants_content) << 19,
            })),
            ("GET", ["users", "@me", "guilds"]) => {
                Ok(json!([{ "id": GUILD.to_string(), "name": "Acme", "permissions": "274878008384" }]))
            }
            ("GET", ["gateway", "bot"]) => Ok(json!({
                "url": format!("ws://{}/gateway", self.address), "shards": 1,
                "session_start_limit": {
                    "total": 1000, "remaining": 1000 - self.identifies, "reset_after": 14_400_000, "max_concurrency": 1,
                },
            })),
            ("POST", ["applications", application, "commands"]) if id(application) == BOT => {
                Ok(self.command.insert(body.clone()).clone())
            }
            ("POST", ["users", "@me", "channels"]) => {
                let user = id(body["recipient_id"].as_str().unwrap());
                self.users.get(&user).ok_or((400, 50033, "Invalid Recipient(s)"))?;
                let dm = self.dm(user);
                Ok(self.channel_json(dm.id))
            }
            ("GET", ["guilds", guild, ..]) if id(guild) != GUILD => Err((404, 10004, "Unknown Guild")),
            ("GET", ["guilds", _, "channels"]) => Ok(self.channels(|room| room.channel.kind == Kind::Text)),
            ("GET", ["guilds", _, "threads", "active"]) => {
                let is_active =
                    |room: &Room| matches!(room.channel.kind, Kind::Thread(_)) && room.archived.is_none();
                Ok(json!({ "threads": self.channels(is_active), "members": [] }))
            }
            ("GET", ["guilds", _, "members", user]) => match self.users.contains_key(&id(user)) {
                true => Ok(json!({ "user": self.user_json(id(user)), "roles": [] })),
                false => Err((404, 10007, "Unknown Member")),
            },
            ("GET", ["guilds", _, "roles"]) => Ok(json!([
                { "id": GUILD.to_string(), "name": "@everyone", "managed": false },
                { "id": ROLE.to_string(), "name": "steward", "managed": true, "tags": { "bot_id": BOT.to_string() } },
            ])),
            ("POST", ["interactions", interaction, token, "callback"])
                if *token == format!("token{interaction}") =>
            {
                self.acknowledge(id(interaction), body)
            }
            (_, ["channels", channel, rest @ ..]) => match self.rooms.get(&id(channel)) {
                None => Err((404, 10003, "Unknown Channel")),
                Some(room) if room.shut => Err((403, 50001, "Missing Access")),
                Some(_) => self.in_channel(id(channel), method, rest, params, body),
            },
            _ => self.unknown(method, path),
        }
    }

    fn unknown(&mut self, method: &str, path: &str) -> Outcome {
        self.breaches.push(format!("the stand-in has no {method} {path}"));
        Err((404, 0, "404: Not Found"))
    }

    fn channels(&self, wanted: impl Fn(&Room) -> bool) -> Value {
        self.rooms
            .values()
            .filter(|room| wanted(room))
            .map(|room| self.channel_json(room.channel.id))
            .collect()
    }

    fn in_channel(
        &mut self,
        channel: u64,
        method: &str,
        path: &[&str],
        params: &Params,
        body: &Value,
    ) -> Outcome {
        match (method, path) {
            ("GET", []) => Ok(self.channel_json(channel)),
            ("POST", ["typing"]) => Ok(Value::Null),
            ("GET", ["threads", "archived", "public"]) => {
                let threads = self
                    .channels(|room| room.channel.kind == Kind::Thread(channel) && room.archived.is_some());
                Ok(json!({ "threads": threads, "members": [], "has_more": false }))
            }
            ("GET", ["users", "@me", "threads", "archived", "private"]) => {
                Ok(json!({ "threads": [], "members": [], "has_more": false }))
            }
            ("GET", ["messages"]) if self.rooms[&channel].hides_history => Ok(json!([])),
            ("GET", ["messages"]) => {
                let limit = params.get("limit").map_or(50, |limit| id(limit) as usize);
                let mut page: Vec<_> = match params.get("after") {
                    Some(after) => self.history(channel).filter(|&it| it > id(after)).take(limit).collect(),
                    None => self.history(channel).rev().take(limit).collect(),
                };
                page.sort();
                Ok(page.into_iter().rev().map(|id| self.message(id, self.grants_content)).collect())
            }
            ("POST", ["messages"]) => self.post(channel, body),
            ("PUT" | "DELETE", ["messages", "pins", message]) if self.messages.contains_key(&id(message)) => {
                Ok(Value::Null)
            }
            (_, ["messages", message, ..])
                if self.messages.get(&id(message)).is_none_or(|it| it.channel != channel) =>
            {
                Err((404, 10008, "Unknown Message"))
            }
            ("GET", ["messages", message]) => Ok(self.message(id(message), self.grants_content)),
            ("PUT", ["messages", message, "reactions", "%F0%9F%91%80", "@me"]) => {
                self.messages.get_mut(&id(message)).unwrap().reactions = vec!["👀".into()];
                Ok(Value::Null)
            }
            (_, ["messages", message]) if self.messages[&id(message)].author != BOT => {
                Err((403, 50005, "Cannot edit a message authored by another user"))
            }
            ("PATCH", ["messages", message]) => self.patch(id(message), body),
            ("DELETE", ["messages", message]) => {
                self.messages.remove(&id(message));
                Ok(Value::Null)
            }
            _ => self.unknown(method, &path.join("/")),
        }
    }

    fn post(&mut self, channel: u64, body: &Value) -> Outcome {
        let nonce = body["nonce"].as_str();
        if let Some(&first) =
            nonce.and_then(|it| self.nonces.get(it)).filter(|_| body["enforce_nonce"] == true)
        {
            return Ok(self.message(first, true));
        }
        let mut fields = json!({ "components": body["components"], "flags": body["flags"] });
        if let Some(answered) = body["message_reference"]["message_id"].as_str().map(id) {
            if self.messages.get(&answered).is_some_and(|it| it.channel == channel) {
                fields["reply_to"] = answered.into();
            } else if body["message_reference"]["fail_if_not_exists"] != false {
                return Err((400, 50035, "Invalid Form Body"));
            }
        }
        let id = self.speak(channel, body, fields)?;
        self.nonces.extend(nonce.map(|nonce| (nonce.into(), id)));
        Ok(self.message(id, true))
    }

    fn speak(&mut self, channel: u64, body: &Value, fields: Value) -> Result<u64, (u16, u32, &'static str)> {
        let id = self.create(BOT, channel, content(body)?, fields);
        self.messages.get_mut(&id).unwrap().pinged = pings(body);
        Ok(id)
    }

    fn patch(&mut self, id: u64, body: &Value) -> Outcome {
        let stored = self.messages.get_mut(&id).unwrap();
        (stored.content, stored.edited) = (content(body)?.into(), Some(chrono::Utc::now()));
        stored.pinged.extend(pings(body));
        if let Some(components) = body.get("components") {
            stored.fields["components"] = components.clone();
        }
        self.announce("MESSAGE_UPDATE", id);
        Ok(self.message(id, true))
    }

    fn acknowledge(&mut self, id: u64, body: &Value) -> Outcome {
        let interaction = self.interactions.get(&id).ok_or((404, 10062, "Unknown interaction"))?;
        match (interaction.kind, body["type"].as_u64()) {
            _ if interaction.answer.is_some() => {
                return Err((400, 40060, "Interaction has already been acknowledged."));
            }
            (2 | 3, Some(4)) => {
                self.speak(
                    interaction.channel,
                    &body["data"],
                    json!({ "type": 20, "webhook_id": BOT.to_string() }),
                )?;
            }
            (3, Some(6)) | (4, Some(8)) => {}
            _ => return self.unknown("POST", &format!("callback of type {}", body["type"])),
        }
        self.interactions.get_mut(&id).unwrap().answer = Some(body.clone());
        Ok(Value::Null)
    }
}

fn content(body: &Value) -> Result<&str, (u16, u32, &'static str)> {
    match body["content"].as_str().unwrap_or_default().trim() {
        "" => Err((400, 50006, "Cannot send an empty message")),
        long if long.chars().count() > 2000 => Err((400, 50035, "Invalid Form Body")),
        content => Ok(content),
    }
}

/// Every mention pings, unless `allowed_mentions` is there and leaves it out.
fn pings(body: &Value) -> Vec<String> {
    static MENTION: LazyLock<Regex> = LazyLock::new(|| Regex::new("<@[!&]?[0-9]+>|@everyone|@here").unwrap());
    let allowed = &body["allowed_mentions"];
    let allows = |list: &str| allowed[list].as_array().is_some_and(|list| !list.is_empty());
    let parsed = allowed.is_null() || ["parse", "users", "roles"].into_iter().any(allows);
    let replied =
        body["message_reference"].is_object() && (allowed.is_null() || allowed["replied_user"] == true);
    let written = MENTION.find_iter(body["content"].as_str().unwrap_or_default()).filter(|_| parsed);
    written.map(|mention| mention.as_str().into()).chain(replied.then(|| "reply".into())).collect()
}
