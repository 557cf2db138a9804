//! The email channel: IMAP in, SMTP out.
//!
//! `inbound` follows a folder and turns each mail into an event or a skip, asking `reading` what it says
//! and `sender` whether its From can be believed. `outbound` writes and sends, and `tools` work on
//! stored mail. Reply tokens cross this crate's edge in two places only: a card's `token` going out, and
//! `Proof::Token` coming in.

mod address;
mod config;
mod guide;
mod health;
mod imap;
mod inbound;
mod login;
mod mailbox;
mod outbound;
mod reading;
mod sender;
mod text;
mod thread;
mod token;
mod tools;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use config::Config;
pub use guide::Enrolment;
use steward_api::{Channel, Health, Host, Listener, Message};

use crate::health::Examiner;
use crate::inbound::{Follower, Incoming};
use crate::mailbox::Mailboxes;
use crate::outbound::Correspondence;

const CHANNEL: &str = "email";
const EVENTS: [(&str, &str); 2] = [
    (
        "received",
        "A mail came. `scope` matches its sender. Its data is `from`, `to`, `cc`, `subject`, `text`, `mailbox`, \
         `folder` and `id`.",
    ),
    (
        "bounced",
        "A mail of Steward's could not be delivered. `scope` matches the mailbox's address. Its data is \
         `diagnosis` and `mailbox`.",
    ),
];

/// The channel for the `[email.NAME]` sections, or what is wrong with them.
pub fn channel(mailboxes: BTreeMap<String, Config>, host: &mut Host) -> Result<Channel, String> {
    let mailboxes = Arc::new(Mailboxes::new(mailboxes, host)?);
    let listeners = mailboxes.iter().map(|mailbox| {
        let follower = Follower { mailbox: mailbox.clone(), all: mailboxes.clone() };
        (mailbox.name.clone(), Arc::new(follower) as Arc<dyn Listener>)
    });
    let health = mailboxes.iter().map(|mailbox| {
        let examiner =
            Examiner { mailbox: mailbox.clone(), is_default: mailbox.name == mailboxes.default.name };
        (format!("{CHANNEL}.{}", mailbox.name), Arc::new(examiner) as Arc<dyn Health>)
    });
    Ok(Channel {
        name: CHANNEL,
        events: EVENTS.map(|(kind, about)| (format!("{CHANNEL}.{kind}"), about.into())).into(),
        health: health.collect(),
        listeners: listeners.collect(),
        tools: tools::all(&mailboxes),
        voice: Some(Arc::new(Correspondence(mailboxes))),
        ..Channel::default()
    })
}

/// Reads a mail as a listener does, or says why it would be skipped. It does not authenticate the sender,
/// and with no configuration to go by it gives no handles.
pub fn read_mail(raw: &[u8]) -> Result<Message, String> {
    match Incoming::read(raw, usize::MAX)? {
        Incoming::Letter(letter) => Ok(letter.message(Vec::new(), false)),
        Incoming::Bounce { diagnosis, .. } => Err(format!("it is a bounce: {diagnosis}")),
    }
}
