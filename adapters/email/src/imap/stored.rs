//! The mails in a folder, and the ids by which they are found again.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_imap::imap_proto::{AttributeValue, Response};
use chrono::{DateTime, TimeDelta, Utc};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use steward_api::Fault;

use super::{COMMAND_LIMIT, Imap, uid_set};

const DOWNLOAD_LIMIT: Duration = Duration::from_secs(300);
const UIDS_PER_COMMAND: usize = 200;
/// How much of an oversized mail is fetched, and how much of any mail its id is made from.
const HEAD_BYTES: usize = 128 << 10;

/// What the server says of a mail without sending it.
pub struct Entry {
    pub uid: u32,
    pub size: usize,
    pub arrived: DateTime<Utc>,
    flags: Vec<String>,
}

/// A mail as the server handed it over.
pub struct Stored {
    pub raw: Arc<[u8]>,
    /// If not, it was too large, and `raw` is its start.
    pub whole: bool,
    pub arrived: DateTime<Utc>,
}

/// When a mail arrived, and a digest of its start. Unlike a UID, it stays with the mail when that is moved
/// or its folder is renumbered, and never passes to another.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct MailId {
    second: u32,
    digest: [u8; 6],
}

impl Stored {
    pub fn id(&self) -> MailId {
        let digest = Sha256::digest(&self.raw[..self.raw.len().min(HEAD_BYTES)]);
        MailId {
            second: self.arrived.timestamp().try_into().unwrap_or_default(),
            digest: std::array::from_fn(|at| digest[at]),
        }
    }

    /// On a thread of its own, a large mail stalls no other work, and one that panics is only unreadable.
    pub async fn parse<T: Send + 'static>(
        &self,
        read: impl FnOnce(&[u8]) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let raw = self.raw.clone();
        tokio::task::spawn_blocking(move || read(&raw))
            .await
            .unwrap_or_else(|_| Err("reading it failed".into()))
    }
}

impl TryFrom<String> for MailId {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        let id = written.trim().split_once('-').and_then(|(second, digest)| {
            Some(Self { second: second.parse().ok()?, digest: hex::decode(digest).ok()?.try_into().ok()? })
        });
        id.ok_or("`id` is a mail's id as its event or email.search gives it, such as 1777885920-3fa2b1c4d5e6")
    }
}

impl fmt::Display for MailId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.second, hex::encode(self.digest))
    }
}

impl Imap<'_> {
    /// Those of these mails that are still there.
    pub async fn describe(&mut self, uids: &[u32]) -> Result<Vec<Entry>, Fault> {
        let mut entries = Vec::new();
        for batch in uids.chunks(UIDS_PER_COMMAND) {
            let command =
                format!("UID FETCH {} (UID FLAGS RFC822.SIZE INTERNALDATE)", uid_set(batch.to_vec()));
            self.ask("reading the folder", &command, COMMAND_LIMIT, |response| {
                entries.extend(Entry::of(attributes(response)).filter(|entry| batch.contains(&entry.uid)));
            })
            .await?;
        }
        Ok(entries)
    }

    /// The mails that match and arrived at this time or later.
    pub async fn since(&mut self, time: DateTime<Utc>, criteria: &str) -> Result<Vec<Entry>, Fault> {
        // A search goes by whole days, in the server's time zone.
        let day = (time - TimeDelta::days(1)).format("%d-%b-%Y");
        let uids = self.search(&format!("SINCE {day} {criteria}")).await?;
        Ok(self.describe(&uids).await?.into_iter().filter(|entry| entry.arrived >= time).collect())
    }

    /// The copies of this mail in the open folder.
    pub async fn find(&mut self, id: MailId) -> Result<Vec<Entry>, Fault> {
        let time = DateTime::UNIX_EPOCH + TimeDelta::seconds(id.second.into());
        let before = format!("BEFORE {}", (time + TimeDelta::days(2)).format("%d-%b-%Y"));
        let mut copies = Vec::new();
        for entry in self.since(time, &before).await? {
            if entry.arrived == time && self.fetch(&entry, HEAD_BYTES).await?.id() == id {
                copies.push(entry);
            }
        }
        Ok(copies)
    }

    /// All of a mail, or the start of one that is larger than `max_bytes`.
    pub async fn fetch(&mut self, entry: &Entry, max_bytes: usize) -> Result<Stored, Fault> {
        let Entry { uid, size, arrived, .. } = *entry;
        let wanted = if size > max_bytes { HEAD_BYTES } else { max_bytes + 1 };
        let mut raw: Option<Arc<[u8]>> = None;
        let command = format!("UID FETCH {uid} (UID BODY.PEEK[]<0.{wanted}>)");
        self.ask("reading the folder", &command, DOWNLOAD_LIMIT, |response| {
            for attribute in attributes(response) {
                if let AttributeValue::BodySection { data: Some(data), .. } = attribute {
                    raw = Some(data.as_ref().into());
                }
            }
        })
        .await?;
        let missing =
            || Fault::retry(format!("IMAP server {} sent no text for mail {uid}", self.mailbox.imap));
        let raw = raw.ok_or_else(missing)?;
        // Some servers only estimate sizes, so what arrives is measured as well.
        Ok(Stored { whole: size.max(raw.len()) <= max_bytes, raw, arrived })
    }
}

impl Entry {
    pub fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|it| it.eq_ignore_ascii_case(flag))
    }

    /// Nothing for a change of flags, which is announced in the same form.
    fn of(attributes: &[AttributeValue<'_>]) -> Option<Self> {
        let (mut uid, mut size, mut arrived, mut flags) = (None, 0, None, Vec::new());
        for attribute in attributes {
            match attribute {
                AttributeValue::Uid(it) => uid = Some(*it),
                AttributeValue::Rfc822Size(it) => size = *it as usize,
                AttributeValue::InternalDate(it) => {
                    let time = DateTime::parse_from_str(it.trim(), "%d-%b-%Y %H:%M:%S %z");
                    arrived = Some(time.map_or_else(|_| Utc::now(), |time| time.to_utc()));
                }
                AttributeValue::Flags(it) => flags = it.iter().map(ToString::to_string).collect(),
                _ => {}
            }
        }
        Some(Self { uid: uid?, size, arrived: arrived?, flags })
    }
}

fn attributes<'r>(response: &'r Response<'_>) -> &'r [AttributeValue<'r>] {
    match response {
        Response::Fetch(_, attributes) => attributes,
        _ => &[],
    }
}
