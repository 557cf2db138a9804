//! Places, and the Message-IDs that hold a thread together.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use steward_api::Place;

use crate::CHANNEL;
use crate::address::Address;

const ID_BYTES: usize = 8;
/// The first of a thread's ids and its latest ones are enough for any client.
const MAX_REFERENCES: usize = 20;

/// Names a thread among those of one correspondent.
#[derive(Clone, Debug, PartialEq)]
pub struct ThreadId(String);

impl ThreadId {
    pub fn rooted_at(root: &str) -> Self {
        Self(hex::encode(&Sha256::digest(root)[..ID_BYTES]))
    }

    /// The thread of a mail with these ids, oldest first and its own last. One of Steward's own ids says
    /// which thread it is in, so a client that keeps only the parent's id still stays in it.
    pub fn of(ids: &[String]) -> Option<Self> {
        let said = ids.iter().rev().find_map(|id| OwnId::parse(id));
        said.map(|own| own.thread).or_else(|| ids.first().map(|root| Self::rooted_at(root)))
    }

    fn parse(written: &str) -> Option<Self> {
        let valid = written.len() == 2 * ID_BYTES && written.bytes().all(|byte| byte.is_ascii_hexdigit());
        valid.then(|| Self(written.to_ascii_lowercase()))
    }
}

/// What the Message-ID of one of Steward's mails holds: `MARKER.THREAD.steward@DOMAIN`.
#[derive(Clone, Debug)]
pub struct OwnId {
    pub marker: String,
    pub thread: ThreadId,
}

impl OwnId {
    /// For a mail that opens a thread.
    pub fn opening(marker: &str) -> Self {
        Self { marker: marker.into(), thread: ThreadId::rooted_at(marker) }
    }

    pub fn parse(id: &str) -> Option<Self> {
        let (marker, thread) = id.split_once(".steward@")?.0.split_once('.')?;
        let valid = marker.len() == 24 && marker.bytes().all(|byte| byte.is_ascii_alphanumeric());
        Some(Self { marker: marker.into(), thread: ThreadId::parse(thread)? }).filter(|_| valid)
    }

    /// With its angle brackets.
    pub fn header(&self, sender: &Address) -> String {
        format!("<{}.{}.steward@{}>", self.marker, self.thread.0, sender.domain())
    }
}

/// `ADDRESS`, for a new mail, or `ADDRESS#MAILBOX/THREAD`. The address is the correspondent's, so whatever
/// a mail claims to answer, it joins only a thread of its own sender.
#[derive(Clone, Debug)]
pub struct MailPlace {
    pub correspondent: Address,
    pub thread: Option<(String, ThreadId)>,
}

impl MailPlace {
    pub fn parse(place: &Place) -> Result<Self, String> {
        let rest = place.rest();
        // A local part may hold a `#`, and a domain may not.
        let hash = rest.find('@').and_then(|at| Some(at + rest[at..].find('#')?));
        let (address, fragment) = rest.split_at(hash.unwrap_or(rest.len()));
        let thread = fragment.strip_prefix('#').map(|fragment| {
            let thread =
                fragment.split_once('/').and_then(|(name, id)| Some((name.into(), ThreadId::parse(id)?)));
            thread.ok_or("a mail thread is written email:ADDRESS#MAILBOX/THREAD")
        });
        Ok(Self { correspondent: Address::parse(address)?, thread: thread.transpose()? })
    }

    pub fn place(&self) -> Place {
        Place::new(CHANNEL, self)
    }
}

impl fmt::Display for MailPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.thread {
            Some((mailbox, thread)) => write!(f, "{}#{mailbox}/{}", self.correspondent, thread.0),
            None => self.correspondent.fmt(f),
        }
    }
}

/// What an answer needs of the mail that it answers: a message's `reference`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parent {
    subject: String,
    /// The thread's ids without their angle brackets, oldest first and its own last.
    ids: Vec<String>,
}

impl Parent {
    pub fn new(subject: String, mut ids: Vec<String>) -> Self {
        if ids.len() > MAX_REFERENCES {
            ids.drain(1..=ids.len() - MAX_REFERENCES);
        }
        Self { subject, ids }
    }

    pub fn reply_subject(&self) -> String {
        as_reply(&self.subject)
    }

    /// Those ids that can be written in a header, with their angle brackets.
    pub fn references(&self) -> Vec<String> {
        let fits = |id: &&String| id.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>".contains(&byte));
        self.ids.iter().filter(fits).map(|id| format!("<{id}>")).collect()
    }
}

pub fn as_reply(subject: &str) -> String {
    let already = subject.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("re:"));
    if already { subject.into() } else { format!("Re: {subject}") }
}
