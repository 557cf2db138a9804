//! Steward's Matrix channel.
//!
//! The SDK's sync brings state and keys, and says which rooms have news. The news itself is always read from
//! each room's history, from a cursor in the inbox. So live messages and gaps take one road, and nothing
//! depends on what the SDK's stores have seen.

// The SDK's futures nest deeply.
#![recursion_limit = "256"]

mod attachment;
mod config;
mod events;
mod fault;
mod guide;
mod health;
mod history;
mod keys;
mod listen;
mod login;
mod markup;
mod mention;
mod place;
mod recovery;
mod session;
mod timeline;
mod upload;
mod voice;

pub use config::Config;
pub use guide::Enrolment;

const CHANNEL: &str = "matrix";
