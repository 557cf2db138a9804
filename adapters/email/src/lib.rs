//! The email channel: IMAP in, SMTP out.
//!
//! `inbound` follows a folder and turns each mail into an event or a skip, asking `reading` what it says
//! and `sender` whether its From can be believed. `outbound` writes and sends, and `tools` work on
//! stored mail. Reply tokens cross this crate's edge in two places only: a card's `token` going out, and
//! `Proof::Token` coming in.

mod address;
mod config;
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
use steward_api::{Channel, Host, Listener, Message};

use crate::inbound::{Follower, Incoming};
use crate::mailbox::Mailboxes;
use crate::outbound::Correspondence;

const CHANNEL: &str = "email";

/// The channel for the `[email.NAME]` sections, or what is wrong with them.
pub fn channel(mailboxes: BTreeMap<String, Config>, host: &mut Host) -> Result<Channel, String> {
    let mailboxes = Arc::new(Mailboxes::new(mailboxes, host)?);
    let listeners = mailboxes.iter().map(|mailbox| {
        let follower = Follower { mailbox: mailbox.clone(), all: mailboxes.clone() };
        (mailbox.name.clone(), Arc::new(follower) as Arc<dyn Listener>)
    });
    Ok(Channel {
        name: CHANNEL,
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
