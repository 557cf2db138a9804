//! The seam between Steward's core and its channels, and the words that both sides use.
//!
//! An adapter translates and never decides: it holds no allow-list, knows no command and runs no SQL.
//! It hands the core a [`Channel`], turns what happens outside into [`Event`]s, and offers [`Tool`]s.

mod channel;
mod event;
mod fault;
mod forge;
pub mod fresh;
mod guide;
mod health;
mod host;
mod place;
mod tool;
mod voice;

pub use channel::{
    Arrival, Catalog, Channel, Cursor, Directory, Hook, Inbox, Keys, Listener, Request, Response,
};
pub use event::{Attachment, Author, Echo, Event, Message, Proof, Standing, Trace, Trust};
pub use fault::Fault;
pub use forge::{Forge, Remote, Source};
pub use guide::{Guide, Interview, Question, Reading, Section, Trip};
pub use health::{Exam, Finding, Grade, Health, Needs};
pub use host::{Credential, Host, OneOrMany, Secret, one_or_many};
pub use place::{Account, Audience, Place};
pub use tool::{Attempt, Call, Inverse, Preview, Receipt, Recovery, Risk, Seen, Spec, Tool, parse_args};
pub use voice::{Card, File, Manners, Post, Sign, Voice};
