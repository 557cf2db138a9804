//! The stand-in's gateway: hello, heartbeats, identify, and resume with replay.

use axum::extract::State;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade};
use axum::http::Uri;
use axum::response::Response;
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedSender};

use super::TOKEN;
use super::world::{BOT, GUILD, Shared, World};

pub const GUILD_MESSAGES: u64 = 1 << 9;
pub const DIRECT_MESSAGES: u64 = 1 << 12;
pub const MESSAGE_CONTENT: u64 = 1 << 15;

/// On a session's line: close, with no code.
pub const BARE_CLOSE: &str = "close";

pub struct Session {
    id: String,
    pub intents: u64,
    sent: Vec<Value>,
    /// Dropping it cuts the connection.
    pub line: Option<UnboundedSender<Value>>,
}

impl Session {
    pub fn is_live(&self) -> bool {
        self.line.as_ref().is_some_and(|line| !line.is_closed())
    }

    pub fn dispatch(&mut self, event: &str, data: &Value) {
        let frame = json!({ "op": 0, "s": self.sent.len() + 1, "t": event, "d": data });
        self.line.as_ref().map(|line| line.send(frame.clone()));
        self.sent.push(frame);
    }
}

pub async fn connect(State(world): State<Shared>, uri: Uri, upgrade: WebSocketUpgrade) -> Response {
    assert_eq!(uri.query(), Some("v=10"));
    upgrade.on_upgrade(async move |socket| drop(converse(world, uri.path() == "/resume", socket).await))
}

async fn converse(world: Shared, at_resume_url: bool, mut socket: WebSocket) -> Result<(), axum::Error> {
    let (line, mut frames) = mpsc::unbounded_channel();
    let mut line = Some(line);
    let interval = world.lock().unwrap().heartbeat_ms.unwrap_or(41_250);
    let mut frame = json!({ "op": 10, "d": { "heartbeat_interval": interval } });
    loop {
        if frame == BARE_CLOSE {
            socket.send(Message::Close(None)).await?;
        } else if !frame.is_null() {
            socket.send(Message::text(frame.to_string())).await?;
        }
        let heard: Value = tokio::select! {
            next = frames.recv() => match next {
                Some(next) => { frame = next; continue }
                None => return Ok(()),
            },
            heard = socket.recv() => match heard.transpose()? {
                Some(Message::Text(text)) => serde_json::from_str(&text).unwrap(),
                _ => return Ok(()),
            },
        };
        let answer = match (heard["op"].as_u64(), &heard["d"]) {
            (Some(1), _) => {
                world.lock().unwrap().requests.push(("GATEWAY".into(), "heartbeat".into()));
                Ok(json!({ "op": 11 }))
            }
            (Some(2 | 6), given)
                if given["token"].as_str().map(|it| it.trim_start_matches("Bot ")) != Some(TOKEN) =>
            {
                Err(4004)
            }
            (Some(2 | 6), _) if line.is_none() => Err(4005),
            (Some(2), given) => world.lock().unwrap().identify(given, &mut line),
            (Some(6), given) => Ok(world.lock().unwrap().resume(given, at_resume_url, &mut line)),
            _ => Err(4001),
        };
        match answer {
            Ok(answer) => frame = answer,
            Err(code) => {
                return socket.send(Message::Close(Some(CloseFrame { code, reason: "".into() }))).await;
            }
        }
    }
}

impl World {
    fn identify(&mut self, given: &Value, line: &mut Option<UnboundedSender<Value>>) -> Result<Value, u16> {
        self.identifies += 1;
        let intents = given["intents"].as_u64().ok_or(4013_u16)?;
        if intents & MESSAGE_CONTENT != 0 && !self.grants_content {
            return Err(4014);
        }
        let mut session =
            Session { id: self.snowflake().to_string(), intents, sent: Vec::new(), line: line.take() };
        let ready = json!({
            "v": 10, "user": self.user_json(BOT), "guilds": [{ "id": GUILD.to_string(), "unavailable": true }],
            "session_id": session.id, "resume_gateway_url": format!("ws://{}/resume", self.address),
            "shard": [0, 1], "application": { "id": BOT.to_string(), "flags": 0 },
        });
        session.dispatch("READY", &ready);
        self.sessions.push(session);
        Ok(Value::Null)
    }

    fn resume(
        &mut self,
        given: &Value,
        at_resume_url: bool,
        line: &mut Option<UnboundedSender<Value>>,
    ) -> Value {
        let session = self.sessions.iter_mut().find(|session| given["session_id"] == session.id);
        let Some(session) = session.filter(|_| at_resume_url) else { return json!({ "op": 9, "d": false }) };
        let line = session.line.insert(line.take().unwrap());
        for missed in &session.sent[given["seq"].as_u64().unwrap() as usize..] {
            line.send(missed.clone()).unwrap();
        }
        session.dispatch("RESUMED", &json!({}));
        Value::Null
    }
}
