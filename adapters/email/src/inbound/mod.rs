//! From a folder on an IMAP server to the core's inbox.

mod arrival;
mod attachments;
mod follower;
mod letter;

pub use follower::Follower;
pub use letter::{Incoming, Letter};
