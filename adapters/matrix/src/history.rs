//! The tool `matrix.read_history`.

use std::collections::BTreeMap;

use async_trait::async_trait;
use chrono::Utc;
use matrix_sdk::Room;
use matrix_sdk::room::{IncludeRelations, RelationsOptions};
use matrix_sdk::ruma::EventId;
use matrix_sdk::ruma::events::relation::RelationType;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{
    Attempt, Audience, Call, Fault, Preview, Receipt, Recovery, Risk, Seen, Spec, Standing, Tool, parse_args,
};

use crate::fault;
use crate::markup::clip;
use crate::mention::without_fallback;
use crate::place::{Address, is_open};
use crate::session::{Connection, Work};
use crate::timeline::{Item, look_back};

const DEFAULT_LIMIT: u16 = 20;
const MAX_LIMIT: u16 = 100;
/// The most bytes of one message that are shown.
const MAX_TEXT: usize = 4000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    /// A room (`#team:example.org` or `!roomid`), a DM (`@dana:example.org`), or a thread (`ROOM/$root`).
    place: String,
    /// How many of the latest messages; 20 unless given.
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    limit: Option<u16>,
}

fn read_args(args: &Value) -> Result<(Address, u16), Fault> {
    let Args { place, limit } = parse_args(args)?;
    match limit.unwrap_or(DEFAULT_LIMIT) {
        limit @ 1..=MAX_LIMIT => Ok((Address::parse(&place)?, limit)),
        _ => Err(Fault::Refused(format!("`limit` must be from 1 to {MAX_LIMIT}"))),
    }
}

pub struct ReadHistory {
    spec: Spec,
    connection: Connection,
}

impl ReadHistory {
    pub fn new(connection: Connection) -> Self {
        let description = "Reads the latest messages of a Matrix room, thread or DM, the oldest first.";
        let spec = Spec::new::<Args>("matrix.read_history", description, Risk::Read, Recovery::Safe);
        Self { spec, connection }
    }
}

#[async_trait]
impl Tool for ReadHistory {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn resources(&self, args: &Value) -> Result<Vec<String>, Fault> {
        Ok(vec![read_args(args)?.0.to_string()])
    }

    async fn preview(&self, args: &Value) -> Result<Preview, Fault> {
        let (address, limit) = read_args(args)?;
        Ok(Preview { text: format!("Read the latest {limit} messages in `{}`", address.place()), pin: None })
    }

    async fn perform(&self, call: &Call, _: &Attempt) -> Result<Receipt, Fault> {
        let (address, limit) = read_args(&call.args)?;
        read(&self.connection, address, limit).await
    }

    async fn observe(&self, _: &Call) -> Result<Seen, Fault> {
        Ok(Seen::CannotTell)
    }
}

fn read(connection: &Connection, address: Address, limit: u16) -> Work<'_, Receipt> {
    Box::pin(async move {
        let session = connection.session()?;
        let rooms = session.rooms(&address.name).await?;
        let mut found = Vec::new();
        for room in &rooms {
            // The gate has ruled on this spelling, so no other may lead to the same room.
            let name = session.name_of(room).await?;
            if name != address.name {
                return Err(Fault::Refused(format!("{} is known as {name}: ask for that", address.name)));
            }
            let items = match &address.thread {
                Some(root) => thread(room, root, limit).await?,
                None => latest(room, limit).await?,
            };
            found.extend(items.into_iter().rev().map(|item| (item.author(room, &name), item)));
        }
        found.sort_by_key(|(_, item)| item.time());
        let found = &found[found.len().saturating_sub(limit.into())..];

        let mut authors = BTreeMap::new();
        for (author, item) in found {
            authors.insert((&item.sender, matches!(author.standing, Standing::Unproven(_))), author.clone());
        }
        let messages: Vec<_> = found.iter().map(|(_, item)| shown(item)).collect();
        Ok(Receipt {
            traces: Vec::new(),
            data: json!({ "place": address.place(), "messages": messages }),
            authors: authors.into_values().collect(),
            audience: address.name.audience(if rooms.iter().any(is_open) {
                Audience::Public
            } else {
                Audience::Team
            }),
        })
    })
}

fn is_shown(item: &Item) -> bool {
    (item.is_message() || item.locked.is_some()) && item.related("m.replace").is_none()
}

/// The newest first.
async fn latest(room: &Room, limit: u16) -> Result<Vec<Item>, Fault> {
    let mut items = Vec::new();
    let visit = |item| {
        items.extend(Some(item).filter(is_shown));
        items.len() < limit.into()
    };
    look_back(room, false, visit).await?;
    Ok(items)
}

/// The newest first, and last the root.
async fn thread(room: &Room, root: &EventId, limit: u16) -> Result<Vec<Item>, Fault> {
    let Some(first) = Item::fetch(room, root).await? else { return Ok(Vec::new()) };
    let include_relations = IncludeRelations::RelationsOfType(RelationType::Thread);
    let options = RelationsOptions { limit: Some(limit.into()), include_relations, ..Default::default() };
    let replies = room.relations(root.to_owned(), options).await.map_err(fault::of_read)?;
    let mut items = Vec::new();
    for item in replies.chunk.iter().filter_map(Item::of) {
        items.push(item.complete(room).await?);
    }
    Ok(items.into_iter().chain([first]).filter(is_shown).collect())
}

fn shown(item: &Item) -> Value {
    let text = without_fallback(item.content_at(Utc::now()), item);
    let text = match item.locked {
        Some(why) => format!("(cannot be decrypted: {why})"),
        None if text.len() > MAX_TEXT => format!("{}… (cut)", clip(text, MAX_TEXT)),
        None => text.to_owned(),
    };
    let mut shown = json!({ "id": item.id, "sender": item.sender, "time": item.time(), "text": text });
    if let Some(root) = item.related("m.thread") {
        shown["thread"] = json!(root);
    }
    shown
}
