//! From a post or a tool call to a mail that an SMTP server has taken.

mod files;
mod html;
mod outgoing;
mod smtp;
mod voice;

pub use outgoing::{Body, Outgoing};
pub use smtp::would_take;
pub use voice::Correspondence;
