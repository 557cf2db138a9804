//! What people do in a room, and what they see there. Each deed gives the id of its event.

use serde_json::{Value, json};

use super::{BOT, Matrix, Room};
use crate::support::{eventually, unique};

/// A message as a person's client shows it.
#[derive(Clone, Debug)]
pub struct Shown {
    pub id: String,
    /// A short name, such as `dana` or [`BOT`].
    pub sender: String,
    /// After its edits.
    pub body: String,
    /// After its edits, and decrypted.
    pub content: Value,
    pub edits: usize,
    /// Each with who gave it.
    pub reactions: Vec<(String, String)>,
}

/// The key to a message, which its sender has not sent yet.
pub struct HeldKey(Value);

fn text(body: &str) -> Value {
    json!({ "msgtype": "m.text", "body": body, "m.mentions": {} })
}

impl Matrix {
    pub async fn say(&self, who: &str, room: &Room, body: &str) -> String {
        self.send(who, room, text(body)).await
    }

    /// Starts with a pill for the bot, as Element writes it.
    pub async fn mention(&self, who: &str, room: &Room, body: &str) -> String {
        let mut content = text(&format!("Steward: {body}"));
        let bot = self.user_id(BOT);
        content["format"] = "org.matrix.custom.html".into();
        content["formatted_body"] =
            format!("<a href=\"https://matrix.to/#/{bot}\">Steward</a>: {body}").into();
        content["m.mentions"] = json!({ "user_ids": [bot] });
        self.send(who, room, content).await
    }

    pub async fn reply(&self, who: &str, room: &Room, to: &str, body: &str) -> String {
        self.relate(who, room, text(body), json!({ "m.in_reply_to": { "event_id": to } })).await
    }

    pub async fn say_in_thread(&self, who: &str, room: &Room, root: &str, body: &str) -> String {
        let mut relation = json!({ "rel_type": "m.thread", "event_id": root, "is_falling_back": true });
        relation["m.in_reply_to"] = json!({ "event_id": root });
        self.relate(who, room, text(body), relation).await
    }

    pub async fn edit(&self, who: &str, room: &Room, message: &str, body: &str) -> String {
        let mut content = text(&format!("* {body}"));
        content["m.new_content"] = text(body);
        self.relate(who, room, content, json!({ "rel_type": "m.replace", "event_id": message })).await
    }

    pub async fn react(&self, who: &str, room: &Room, to: &str, key: &str) -> String {
        let relation = json!({ "rel_type": "m.annotation", "event_id": to, "key": key });
        self.put(who, room, "m.reaction", json!({ "m.relates_to": relation })).await
    }

    /// A text file with a caption. Its size is not declared.
    pub async fn attach(&self, who: &str, room: &Room, caption: &str, name: &str, file: &str) -> String {
        let mut content = json!({ "msgtype": "m.file", "body": caption, "filename": name });
        content["info"] = json!({ "mimetype": "text/plain" });
        if room.encrypted {
            let mut sealed = self.nio.lock().await.ask(who, "seal_file", json!({ "text": file })).await;
            content["file"] = sealed["file"].take();
            content["file"]["url"] =
                self.upload(who, serde_json::from_value(sealed["bytes"].take()).unwrap()).await;
        } else {
            content["url"] = self.upload(who, file.into()).await;
        }
        self.send(who, room, content).await
    }

    async fn upload(&self, who: &str, bytes: Vec<u8>) -> Value {
        let request = self.front.http.post(format!("{}/_matrix/media/v3/upload", self.front.homeserver));
        let answer = request.bearer_auth(self.token(who)).body(bytes).send().await.unwrap();
        answer.error_for_status().unwrap().json::<Value>().await.unwrap()["content_uri"].take()
    }

    /// An `m.room.message` with any content, encrypted if the room is.
    pub async fn send(&self, who: &str, room: &Room, content: Value) -> String {
        if !room.encrypted {
            return self.put(who, room, "m.room.message", content).await;
        }
        let mut sealed = self.seal(who, room, content, false).await;
        self.put(who, room, "m.room.encrypted", sealed["content"].take()).await
    }

    /// A message that nobody else can read until its key is [released](Self::release).
    pub async fn say_without_key(&self, who: &str, room: &Room, body: &str) -> (String, HeldKey) {
        let mut sealed = self.seal(who, room, text(body), true).await;
        (
            self.put(who, room, "m.room.encrypted", sealed["content"].take()).await,
            HeldKey(sealed["held"].take()),
        )
    }

    pub async fn release(&self, who: &str, key: HeldKey) {
        for messages in key.0.as_array().unwrap() {
            self.api(
                who,
                "PUT",
                &format!("/sendToDevice/m.room.encrypted/{}", unique("t")),
                messages.clone(),
            )
            .await;
        }
    }

    async fn seal(&self, who: &str, room: &Room, content: Value, hold_key: bool) -> Value {
        let arguments = json!({ "room": room.id, "content": content, "hold_key": hold_key });
        self.nio.lock().await.ask(who, "seal", arguments).await
    }

    async fn relate(&self, who: &str, room: &Room, mut content: Value, relation: Value) -> String {
        content["m.relates_to"] = relation;
        self.send(who, room, content).await
    }

    /// Any event, as it is.
    pub async fn put(&self, who: &str, room: &Room, kind: &str, content: Value) -> String {
        let path = format!("/rooms/{}/send/{kind}/{}", room.id, unique("t"));
        self.api(who, "PUT", &path, content).await["event_id"].as_str().unwrap().into()
    }

    /// The room's first thousand events, as the homeserver holds them.
    pub async fn timeline(&self, room: &Room) -> Vec<Value> {
        let path = format!("/rooms/{}/messages?dir=f&limit=1000", room.id);
        serde_json::from_value(self.api(&room.reader, "GET", &path, Value::Null).await["chunk"].take())
            .unwrap()
    }

    /// The room's messages, the oldest first.
    pub async fn messages(&self, room: &Room) -> Vec<Shown> {
        let mut events = json!(self.timeline(room).await);
        if room.encrypted {
            events = self.nio.lock().await.ask(&room.reader, "unseal", json!({ "events": events })).await;
        }
        let mut messages: Vec<Shown> = Vec::new();
        for event in events.as_array().unwrap() {
            let string = |value: &Value| value.as_str().unwrap_or("(cannot be decrypted)").to_owned();
            let sender = string(&event["sender"])[1..].split('-').next().unwrap().to_owned();
            let (content, relation) = (&event["content"], &event["content"]["m.relates_to"]);
            let target = messages.iter_mut().find(|message| relation["event_id"] == message.id);
            match (event["type"].as_str().unwrap(), target) {
                ("m.reaction", Some(target)) => target.reactions.push((sender, string(&relation["key"]))),
                (_, Some(target)) if relation["rel_type"] == "m.replace" && target.sender == sender => {
                    target.content = content["m.new_content"].clone();
                    (target.body, target.edits) = (string(&target.content["body"]), target.edits + 1);
                }
                ("m.room.message" | "m.room.encrypted", _) => {
                    let (id, body) = (string(&event["event_id"]), string(&content["body"]));
                    messages.push(Shown {
                        id,
                        sender,
                        body,
                        content: content.clone(),
                        edits: 0,
                        reactions: vec![],
                    });
                }
                _ => {}
            }
        }
        messages
    }

    /// The bot's messages, the oldest first.
    pub async fn posts(&self, room: &Room) -> Vec<Shown> {
        self.messages(room).await.into_iter().filter(|message| message.sender == BOT).collect()
    }

    /// The files that the bot has sent there, each with its name. In an encrypted room each must be encrypted.
    pub async fn files(&self, room: &Room) -> Vec<(String, Vec<u8>)> {
        let mut files = Vec::new();
        for Shown { content, .. } in self.posts(room).await {
            let Some(name) = content["filename"].as_str() else { continue };
            let uri = if room.encrypted { &content["file"]["url"] } else { &content["url"] };
            let media = uri.as_str().unwrap().strip_prefix("mxc://").unwrap();
            let url = format!("{}/_matrix/client/v1/media/download/{media}", self.front.homeserver);
            let answer = self.front.http.get(url).bearer_auth(self.token(&room.reader)).send().await.unwrap();
            let mut bytes = answer.error_for_status().unwrap().bytes().await.unwrap().to_vec();
            if room.encrypted {
                let arguments = json!({ "sealed": bytes, "file": content["file"] });
                let opened = self.nio.lock().await.ask(&room.reader, "unseal_file", arguments).await;
                bytes = serde_json::from_value(opened).unwrap();
            }
            files.push((name.into(), bytes));
        }
        files
    }

    /// Waits for a message of the bot's that holds these words, after its edits.
    pub async fn until_posted(&self, room: &Room, words: &str) -> Shown {
        let probe = async || self.posts(room).await.into_iter().find(|post| post.body.contains(words));
        eventually(&format!("the bot to say {words:?}"), probe).await
    }

    /// Whether the room's reader sees the bot typing.
    pub async fn is_typing(&self, room: &Room) -> bool {
        // Synapse would answer the same request from its cache.
        let sync = self
            .api(&room.reader, "GET", &format!("/sync?timeout={}", rand::random::<u16>()), Value::Null)
            .await;
        sync["rooms"]["join"][&room.id]["ephemeral"].to_string().contains(&self.user_id(BOT))
    }
}
