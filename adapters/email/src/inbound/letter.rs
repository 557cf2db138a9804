//! Turns a mail's bytes into all that Steward keeps of it. No I/O.

use std::sync::LazyLock;

use chrono::{DateTime, Utc};
use mail_auth::dkim::Signature;
use mail_parser::{HeaderValue, MessageParser};
use regex::bytes::Regex;
use serde_json::json;
use sha2::{Digest, Sha256};
use steward_api::{Attachment, Message, Proof};

use super::attachments;
use crate::address::Address;
use crate::thread::{OwnId, Parent, ThreadId};
use crate::{reading, text, token};

const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_SUBJECT_BYTES: usize = 400;
const MAX_ID_BYTES: usize = 250;
const MAX_HEADERS: usize = 1000;
const MAX_RECIPIENTS: usize = 100;
/// Parts can nest as deep as there are parts, and nested parts are walked and freed on the stack.
const MAX_PARTS: usize = 500;

/// They say who wrote what to whom, so a signature must cover each that the mail has.
const VITAL_HEADERS: [&str; 5] = ["From", "To", "Cc", "Subject", "Date"];
/// A second copy of one of these, or of a vital one, could change how a signed mail is read.
const SINGLE_HEADERS: [&str; 3] = ["Message-ID", "Content-Type", "Content-Transfer-Encoding"];

static PART: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?im-u)^[ \t]*content-type\s*:").expect("it is valid"));

pub enum Incoming {
    Letter(Box<Letter>),
    /// One of Steward's own mails could not be delivered.
    Bounce {
        of: OwnId,
        diagnosis: String,
    },
}

/// A mail with one sender. Only `tokens` and the recipients hold reply tokens.
pub struct Letter {
    pub from: Address,
    pub to: Vec<Address>,
    pub cc: Vec<Address>,
    pub date: Option<DateTime<Utc>>,
    pub subject: String,
    pub text: String,
    pub thread: ThreadId,
    pub attachments: Vec<Attachment>,
    /// No person is taken to have written it.
    pub automatic: bool,
    pub parent: Parent,
    fresh: String,
    card: Option<String>,
    tokens: Vec<String>,
    message_id: String,
    /// Of the vital headers and the body.
    digest: Sha256,
    /// Those that it has.
    pub vital_headers: Vec<&'static str>,
    pub doubled_header: Option<&'static str>,
    /// Topmost first.
    pub authentication_results: Vec<String>,
    pub signatures: Vec<Signature>,
}

impl Incoming {
    /// Fails with the reason to skip it.
    pub fn read(raw: &[u8], attachment_limit: usize) -> Result<Self, String> {
        let mail = parse(raw)?;
        let contents = reading::read(&mail);
        if let Some(bounce) = &contents.bounce {
            let diagnosis = text::line(&bounce.diagnosis);
            let failed = bounce.message_id.clone().or_else(|| ancestors(&mail).pop());
            return match failed.as_deref().and_then(OwnId::parse) {
                Some(of) => Ok(Self::Bounce { of, diagnosis }),
                None => Err(format!("it is the bounce of a mail that Steward did not send: {diagnosis}")),
            };
        }
        if let Some(why) = &contents.automatic {
            return Err(format!("it is automatic: {}", text::line(why)));
        }
        Letter::new(&mail, contents, attachment_limit).map(|letter| Self::Letter(Box::new(letter)))
    }
}

fn parse(raw: &[u8]) -> Result<mail_parser::Message<'_>, String> {
    let raw = raw.strip_prefix("\u{feff}".as_bytes()).unwrap_or(raw).trim_ascii_start();
    if PART.find_iter(raw).nth(MAX_PARTS).is_some() {
        return Err(format!("it has more than {MAX_PARTS} parts"));
    }
    let mail = MessageParser::new().parse(raw).filter(|mail| !mail.parts.is_empty());
    let mail = mail.ok_or("it cannot be read as a mail")?;
    if mail.headers().len() > MAX_HEADERS {
        return Err(format!("it has more than {MAX_HEADERS} headers"));
    }
    Ok(mail)
}

impl Letter {
    /// Reads automatic mail too.
    pub fn read(raw: &[u8], attachment_limit: usize) -> Result<Self, String> {
        let mail = parse(raw)?;
        Self::new(&mail, reading::read(&mail), attachment_limit)
    }

    fn new(
        mail: &mail_parser::Message<'_>,
        contents: reading::Contents,
        attachment_limit: usize,
    ) -> Result<Self, String> {
        let from = sender(mail)?;
        let subject = text::flat(mail.subject().unwrap_or_default());
        // Delivered-To and its like repeat the envelope, which no signature covers.
        let tokens = token::find(written(mail.to()).chain(written(mail.cc())), &subject);
        let subject = text::safe(&token::out_of_tags(&subject), &tokens, MAX_SUBJECT_BYTES);
        let recipients = |list| written(list).flat_map(Address::parse).take(MAX_RECIPIENTS).collect();

        let digest = digest(mail);
        let mut ids = ancestors(mail);
        ids.extend(mail.message_id().map(Into::into));
        let thread = ThreadId::of(&ids)
            .unwrap_or_else(|| ThreadId::rooted_at(&hex::encode(digest.clone().finalize())));
        ids.retain(|id| id.len() <= MAX_ID_BYTES && text::safe(id, &tokens, MAX_ID_BYTES) == *id);

        // What was cut off might take a decision back, so words that do not fit are no command at all.
        let fresh = Some(contents.fresh.as_str()).filter(|fresh| fresh.len() <= MAX_TEXT_BYTES);
        let count = |name| raw_headers(mail, name).count();
        Ok(Self {
            from,
            to: recipients(mail.to()),
            cc: recipients(mail.cc()),
            date: mail
                .date()
                .filter(|date| date.is_valid())
                .and_then(|date| DateTime::from_timestamp(date.to_timestamp(), 0)),
            text: text::safe(&contents.text, &tokens, MAX_TEXT_BYTES),
            fresh: text::safe(fresh.unwrap_or_default(), &tokens, MAX_TEXT_BYTES),
            attachments: attachments::of(mail, &tokens, attachment_limit),
            automatic: contents.automatic.is_some(),
            card: contents.card,
            parent: Parent::new(subject.clone(), ids),
            subject,
            thread,
            tokens,
            message_id: mail.message_id().unwrap_or_default().into(),
            digest,
            vital_headers: VITAL_HEADERS.into_iter().filter(|name| count(name) > 0).collect(),
            doubled_header: VITAL_HEADERS.into_iter().chain(SINGLE_HEADERS).find(|name| count(name) > 1),
            authentication_results: raw_headers(mail, "Authentication-Results")
                .map(|value| String::from_utf8_lossy(value).into_owned())
                .collect(),
            signatures: raw_headers(mail, "DKIM-Signature").flat_map(Signature::parse).collect(),
        })
    }

    pub fn recipients(&self) -> impl Iterator<Item = &Address> {
        self.to.iter().chain(&self.cc)
    }

    /// The same for every copy of the mail, whatever was done to a copy that a signature would allow.
    pub fn identity(&self, with_message_id: bool) -> String {
        let id = if with_message_id { self.message_id.as_str() } else { "" };
        hex::encode(self.digest.clone().chain_update(id.replace(char::is_whitespace, "")).finalize())
    }

    pub fn message(&self, handles: Vec<String>, token_suffices: bool) -> Message {
        Message {
            attachments: self.attachments.clone(),
            text: format!("Subject: {}\n\n{}", self.subject, self.text),
            fresh: self.fresh.clone(),
            handles,
            direct: true,
            edited: false,
            card: self.card.clone(),
            proof: Proof::Token { found: self.tokens.clone(), suffices: token_suffices },
            reference: json!(self.parent),
        }
    }
}

/// The mail's one sender. With two, a signature and a reader could each go by a different one.
pub fn sender(mail: &mail_parser::Message<'_>) -> Result<Address, String> {
    match written(mail.from()).collect::<Vec<_>>().as_slice() {
        [] => Err("it names no sender".into()),
        [one] if raw_headers(mail, "From").count() == 1 => {
            Address::parse(one).map_err(|_| format!("its sender, {}, cannot be answered", text::line(one)))
        }
        _ => Err("it names more than one sender".into()),
    }
}

fn written<'a>(list: Option<&'a mail_parser::Address<'a>>) -> impl Iterator<Item = &'a str> {
    list.into_iter().flat_map(|list| list.iter()).filter_map(|entry| entry.address())
}

fn raw_headers<'a>(mail: &'a mail_parser::Message<'_>, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    let named = mail.headers().iter().filter(move |header| header.name().eq_ignore_ascii_case(name));
    named.filter_map(|header| mail.raw_message.get(header.offset_start as usize..header.offset_end as usize))
}

/// The ids of the mails before it in its thread, oldest first.
fn ancestors(mail: &mail_parser::Message<'_>) -> Vec<String> {
    let ids = |value: &HeaderValue| {
        value.as_text_list().unwrap_or_default().iter().map(ToString::to_string).collect()
    };
    let (mut ancestors, parents): (Vec<_>, Vec<_>) = (ids(mail.references()), ids(mail.in_reply_to()));
    ancestors.extend(parents.into_iter().next().filter(|parent| !ancestors.contains(parent)));
    ancestors
}

/// White space is left out, because DKIM lets it change.
fn digest(mail: &mail_parser::Message<'_>) -> Sha256 {
    let body = mail.raw_message.get(mail.root_part().raw_body_offset() as usize..);
    let fields = VITAL_HEADERS.iter().map(|name| raw_headers(mail, name).last()).chain([body]);
    let mut digest = Sha256::new();
    for field in fields {
        field.unwrap_or_default().split(u8::is_ascii_whitespace).for_each(|word| digest.update(word));
        digest.update("\n");
    }
    digest
}
