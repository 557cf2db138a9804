//! From a post or a tool call to a mail that an SMTP server has taken.

mod html;
mod outgoing;
mod send;
mod smtp;
mod voice;

pub use send::SendMail;
pub use voice::Correspondence;
