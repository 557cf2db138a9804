//! Steward's Discord channel.
//!
//! It listens on the gateway, from one node, and fills the gaps from history. It speaks over REST, from any.

mod client;
mod config;
mod history;
mod inbound;
mod outbound;
mod snowflake;
mod spot;

pub use config::Config;

const CHANNEL: &str = "discord";
