//! Tools from MCP servers.
//!
//! A server says which tools it has and what they return. The configuration alone says how risky each is,
//! whether it may be repeated, and whether the server's words are a member's.

mod config;
mod connection;
mod fault;
mod health;
mod import;
mod launch;
mod listing;
mod policy;
mod process;
mod result;
mod server;
mod setting;
mod tool;

pub use config::Config;

const CHANNEL: &str = "mcp";

fn clip(text: &str, most_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(most_bytes)]
}

/// How deep its lists and objects are nested.
fn depth(value: &serde_json::Value) -> usize {
    let items = value.as_array().into_iter().flatten();
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    items.chain(fields).map(|inner| depth(inner) + 1).max().unwrap_or(0)
}
