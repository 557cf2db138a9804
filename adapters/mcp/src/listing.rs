//! Turns what a server lists into tools that every model provider takes.

use std::collections::BTreeSet;
use std::time::Duration;

use rmcp::model::{PaginatedRequestParams, Tool};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use steward_api::{Fault, Spec};

use crate::config::Settings;
use crate::connection::Connection;
use crate::policy::Named;
use crate::{clip, depth, fault};

const MOST_TOOLS: usize = 500;
const LONGEST_NAME: usize = 64;
const LONGEST_DESCRIPTION: usize = 4000;
const LARGEST_SCHEMA: usize = 32 << 10;
const DEEPEST_SCHEMA: usize = 32;
/// How long a list is good for. A server may name a shorter time, down to the least.
const KEEPS: Duration = Duration::from_secs(5 * 60);
const KEEPS_AT_LEAST: Duration = Duration::from_secs(10);

pub struct Listing {
    /// Each with the name that the server knows it by.
    pub tools: Vec<(Spec, String)>,
    /// What the operator should hear of.
    pub warnings: Vec<String>,
    pub keeps: Duration,
}

pub async fn list(connection: &Connection, settings: &Settings) -> Result<Listing, Fault> {
    let (mut listed, mut cursor, mut warnings, mut keeps) = (Vec::new(), None, Vec::new(), KEEPS);
    let has_tools = connection.peer.peer_info().is_some_and(|info| info.capabilities.tools.is_some());
    let (mut cursors, mut count) = (BTreeSet::new(), 0);
    while has_tools && cursors.insert(cursor.clone()) && count <= MOST_TOOLS {
        let page =
            connection.peer.list_tools(Some(PaginatedRequestParams::default().with_cursor(cursor))).await;
        let page = page.map_err(|error| fault::of_request(error, settings))?;
        keeps = page.ttl_ms.map_or(keeps, |ttl| Duration::from_millis(ttl).clamp(KEEPS_AT_LEAST, keeps));
        let room = MOST_TOOLS - count;
        count += page.tools.len().max(1);
        for tool in page.tools.into_iter().take(room) {
            match Listed::read(&tool, settings) {
                Ok(tool) => listed.push(tool),
                Err(why) => warnings.push(format!("{:?} is left out: {why}", clip(&tool.name, 128))),
            }
        }
        cursor = page.next_cursor;
        if cursor.is_none() {
            break;
        }
    }
    warnings.extend((count > MOST_TOOLS).then(|| format!("only its first {MOST_TOOLS} tools are used")));

    // A name that is fit as it stands is never given up to one that had to be changed.
    listed.sort_by_cached_key(|tool| (tool.own != plain(&tool.own), tool.own.clone()));
    listed.dedup_by(|one, other| one.own == other.own);
    let (mut taken, room) = (BTreeSet::new(), LONGEST_NAME - settings.name.len() - 1);
    let verbs: Vec<_> = listed.iter().map(|tool| verb(&tool.own, room, &mut taken)).collect();
    let names = || verbs.iter().zip(&listed).map(|(verb, tool)| Named { verb, own: &tool.own });
    let idle = settings.policy.tools.keys().filter(|key| !names().any(|tool| tool.is_named_by(key)));
    warnings.extend(idle.map(|key| format!("`{key}` in its `tools` matches none of them")));
    let tools = names().zip(&listed).map(|(name, tool)| (tool.spec(name, settings), tool.own.clone()));
    Ok(Listing { tools: tools.collect(), warnings, keeps })
}

struct Listed {
    own: String,
    description: String,
    schema: Value,
}

impl Listed {
    fn read(tool: &Tool, settings: &Settings) -> Result<Self, String> {
        let mut schema = (*tool.input_schema).clone();
        schema.entry("properties").or_insert(json!({}));
        let is_object = schema.entry("type").or_insert(json!("object")) == "object";
        let (written, schema) = (json!(schema).to_string(), Value::Object(schema));
        if tool.name.is_empty() || tool.name.len() > 256 {
            return Err("its name is not 1 to 256 bytes long".into());
        } else if written.len() > LARGEST_SCHEMA || depth(&schema) > DEEPEST_SCHEMA {
            return Err(format!("its schema is over {} KiB or {DEEPEST_SCHEMA} deep", LARGEST_SCHEMA >> 10));
        } else if !is_object {
            return Err("its arguments are not an object".into());
        } else if written.replace(r"\\", "").contains(r"\u0000") {
            return Err("its schema holds a NUL, which cannot be stored".into());
        }
        let description = tool.description.as_deref().or(tool.title.as_deref()).unwrap_or_default();
        let description = settings.secrets.hide(description).replace('\0', "");
        Ok(Self {
            own: tool.name.to_string(),
            description: clip(&description, LONGEST_DESCRIPTION).into(),
            schema: serde_json::from_str(&settings.secrets.hide(&written))
                .map_err(|_| "its schema holds a secret")?,
        })
    }

    fn spec(&self, name: Named, Settings { name: server, policy, .. }: &Settings) -> Spec {
        Spec {
            name: format!("{server}.{}", name.verb),
            description: self.description.clone(),
            schema: self.schema.clone(),
            risk: policy.risk(name),
            recovery: policy.recovery(name),
            discloses: policy.discloses(name),
            undoable: false,
        }
    }
}

/// In lower case, as grants are read, and with only what a provider allows in a name.
pub fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_").to_ascii_lowercase()
}

/// One that is too long or taken ends in a hash of the server's own name, which is the same on every node.
fn verb(own: &str, room: usize, taken: &mut BTreeSet<String>) -> String {
    let (mut verb, mut hash) = (plain(own), Sha256::digest(own));
    while verb.len() > room || !taken.insert(verb.clone()) {
        verb = format!("{}_{}", clip(&plain(own), room - 7), hex::encode(&hash[..3]));
        hash = Sha256::digest(hash);
    }
    verb
}
