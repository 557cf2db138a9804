//! Steward's GitHub channel.
//!
//! Webhooks and polling both produce webhook payloads, which `events` alone turns into events. So an
//! occurrence has one key and one shape, by whichever road it arrives.

mod client;
mod commits;
mod config;
mod enclosure;
mod events;
mod files;
mod forge;
mod guide;
mod health;
mod hook;
mod json;
mod markdown;
mod name;
mod people;
mod permissions;
mod poll;
mod tools;
mod voice;

pub use config::Config;
pub use guide::Registration;
use steward_api::Message;

const CHANNEL: &str = "github";

/// Reads a comment as an App called `name` would receive it.
pub fn read_comment(body: &str, name: &str) -> Message {
    events::message(body, name, &format!("{name}[bot]"))
}
