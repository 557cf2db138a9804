//! What a fetched mail becomes for the core: an event, or a skip with its reason.

use mail_parser::MessageParser;
use serde_json::json;
use sha2::{Digest, Sha256};
use steward_api::{Arrival, Audience, Author, Echo, Event, Standing, Trust};

use super::letter::{self, Incoming, Letter};
use crate::address::Address;
use crate::imap::Stored;
use crate::mailbox::{Mailbox, Mailboxes};
use crate::sender::{self, Verdict};
use crate::text;
use crate::thread::{MailPlace, OwnId};

pub enum Outcome {
    Settled(Arrival),
    /// Worth another try later. The arrival is what to commit when patience runs out.
    Unsettled(Arrival),
}

/// A mail, and where it lies.
pub struct Delivery<'a> {
    pub mailbox: &'a Mailbox,
    pub folder: &'a str,
    pub mail: Stored,
}

impl Delivery<'_> {
    pub async fn read(&self, all: &Mailboxes) -> Outcome {
        if !self.mail.whole {
            let why = format!("it is larger than {} MiB (`max_megabytes`)", self.mailbox.max_bytes >> 20);
            return Outcome::Settled(self.skip(&why));
        }
        let limit = self.mailbox.attachment_limit;
        match self.mail.parse(move |raw| Incoming::read(raw, limit)).await {
            Ok(Incoming::Letter(letter)) => self.authenticate(&letter, all).await,
            Ok(Incoming::Bounce { of, diagnosis }) => Outcome::Settled(self.bounced(of, diagnosis).into()),
            Err(why) => Outcome::Settled(self.skip(&why)),
        }
    }

    fn skip(&self, why: &str) -> Arrival {
        let headers =
            MessageParser::new().parse_headers(&*self.mail.raw).filter(|mail| !mail.parts.is_empty());
        let from = headers.and_then(|mail| letter::sender(&mail).ok());
        let from = from.map(|from| format!(" from {}", text::line(from))).unwrap_or_default();
        Arrival::Skip {
            key: self.key_of_bytes(),
            why: format!("a mail{from} to {}: {why}", self.mailbox.address),
        }
    }

    async fn authenticate(&self, letter: &Letter, all: &Mailboxes) -> Outcome {
        let event = |standing, with_message_id| self.received(letter, standing, with_message_id).into();
        if all.iter().any(|mailbox| mailbox.address == letter.from) {
            return Outcome::Settled(event(Standing::Own, true));
        }
        match sender::verify(self.mailbox, letter, &self.mail.raw, self.mail.arrived).await {
            Verdict::Proven { covers_message_id } => {
                Outcome::Settled(event(Standing::Outsider, covers_message_id))
            }
            Verdict::Unproven(why) => Outcome::Settled(event(Standing::Unproven(text::line(why)), true)),
            Verdict::NotYet(why) => Outcome::Unsettled(event(Standing::Unproven(text::line(why)), true)),
        }
    }

    fn received(&self, letter: &Letter, standing: Standing, with_message_id: bool) -> Event {
        let (mailbox, account) = (self.mailbox, letter.from.account());
        let thread = Some((mailbox.name.clone(), letter.thread.clone()));
        let (from, id, folder) = (letter.from.shown(), self.mail.id().to_string(), self.folder);
        let all_shown = |addresses: &[Address]| addresses.iter().map(Address::shown).collect::<Vec<_>>();
        Event {
            key: self.key(&letter.identity(with_message_id)),
            kind: "email.received".into(),
            time: self.mail.arrived,
            place: MailPlace { correspondent: letter.from.clone(), thread }.place(),
            audience: Audience::only([&account]),
            resource: letter.from.resource(),
            author: Some(Author { account, standing }),
            trust: Trust::Stranger,
            summary: format!(
                "Mail from {from} (mailbox {}, folder {folder}, id {id}): {}",
                mailbox.name, letter.subject
            ),
            data: json!({
                "from": from,
                "to": all_shown(&letter.to),
                "cc": all_shown(&letter.cc),
                "subject": letter.subject,
                "text": letter.text,
                "mailbox": mailbox.name,
                "folder": folder,
                "id": id,
            }),
            message: Some(letter.message(vec![format!("@{}", mailbox.bot)], mailbox.token_suffices)),
            invitation: None,
            echo: None,
            traces: Vec::new(),
        }
    }

    /// A bounce has no correspondent, so its place is the mailbox's own side of the thread.
    fn bounced(&self, of: OwnId, diagnosis: String) -> Event {
        let Mailbox { name, address, .. } = self.mailbox;
        Event {
            key: self.key_of_bytes(),
            kind: "email.bounced".into(),
            time: self.mail.arrived,
            place: MailPlace { correspondent: address.clone(), thread: Some((name.clone(), of.thread)) }
                .place(),
            audience: Audience::Team,
            resource: address.resource(),
            author: None,
            trust: Trust::Stranger,
            summary: format!("A mail from {address} could not be delivered: {diagnosis}"),
            data: json!({ "diagnosis": diagnosis, "mailbox": name }),
            message: None,
            invitation: None,
            echo: Some(Echo { marker: of.marker, failure: diagnosis }),
            traces: Vec::new(),
        }
    }

    /// Keys come from the mail and never from its UID, which a server may change.
    fn key(&self, identity: &str) -> String {
        format!("{}/{identity}", self.mailbox.address)
    }

    fn key_of_bytes(&self) -> String {
        self.key(&hex::encode(Sha256::digest(&self.mail.raw)))
    }
}
