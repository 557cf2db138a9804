//! Steward's Discord channel.
//!
//! It listens on the gateway, from one node, and fills the gaps from history. It speaks over REST, from any.

mod client;
mod config;
mod guide;
mod health;
mod history;
mod inbound;
mod invitation;
mod outbound;
mod snowflake;
mod spot;

pub use config::Config;
pub use guide::Invitation;

const CHANNEL: &str = "discord";
