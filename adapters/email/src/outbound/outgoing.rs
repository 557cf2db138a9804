//! A mail on its way out.

use std::error::Error;

use lettre::message::header::{HeaderName, HeaderValue};
use lettre::message::{Mailbox as Named, MultiPart};
use serde_json::json;
use steward_api::{Attempt, Audience, Call, Fault, File, Receipt};

use super::{files, html, smtp};
use crate::address::Address;
use crate::mailbox::Mailbox;
use crate::text;
use crate::thread::OwnId;

const MAX_BODY_BYTES: usize = 256 << 10;

pub struct Outgoing<'a> {
    pub mailbox: &'a Mailbox,
    pub id: OwnId,
    /// The display name in From.
    pub name: String,
    pub to: Vec<Address>,
    pub reply_to: Option<Address>,
    pub subject: String,
    /// The ids of the mails that it follows, with their angle brackets, its parent last.
    pub references: Vec<String>,
    pub body: Body,
    pub files: &'a [File],
}

pub struct Body {
    pub text: String,
    pub html: String,
}

impl Body {
    pub fn of_markdown(markdown: &str) -> Result<Self, Fault> {
        if markdown.len() > MAX_BODY_BYTES {
            return Err(Fault::Refused(format!(
                "a mail's text may take at most {} KiB",
                MAX_BODY_BYTES >> 10
            )));
        }
        let text = format!("{}\n", text::printable(markdown).trim_end());
        Ok(Self { html: html::render(&text), text })
    }
}

impl Outgoing<'_> {
    pub async fn send(self, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let submitted = if self.references.is_empty() { "auto-generated" } else { "auto-replied" };
        let automatic =
            [("Auto-Submitted", submitted), ("X-Auto-Response-Suppress", "OOF, AutoReply, RN, NRN")];
        smtp::send(self.mailbox, &self.build(call, &automatic).map_err(unwritable)?, attempt).await?;
        let to: Vec<_> = self.to.iter().map(Address::as_str).collect();
        let data = json!({ "message_id": self.id.header(&self.mailbox.address), "to": to });
        // It holds only what the caller wrote, so it narrows nobody's audience.
        Ok(Receipt { data, audience: Audience::Public, ..Receipt::default() })
    }

    /// For a person to send, and so not marked as automatic.
    pub fn draft(&self, call: &Call) -> Result<String, Fault> {
        Ok(String::from_utf8_lossy(&self.build(call, &[]).map_err(unwritable)?.formatted()).into())
    }

    /// All of it in a fence longer than any within, so that it shows as it was written.
    pub fn shown(&self) -> String {
        let Self { mailbox, to, subject, body, .. } = self;
        let to = to.iter().map(Address::as_str).collect::<Vec<_>>().join(", ");
        let mail = format!("From: {}\nTo: {to}\nSubject: {subject}\n\n{}", mailbox.address, body.text);
        let fence = "`".repeat(mail.split(|c| c != '`').map(str::len).fold(2, usize::max) + 1);
        format!("{fence}\n{mail}{fence}")
    }

    fn build(
        &self,
        call: &Call,
        headers: &[(&'static str, &str)],
    ) -> Result<lettre::Message, Box<dyn Error>> {
        let mut mail = lettre::Message::builder()
            .from(Named::new(Some(header_text(&self.name)), self.mailbox.address.as_str().parse()?))
            .subject(header_text(&self.subject))
            .date(call.sent_at.into())
            .message_id(Some(self.id.header(&self.mailbox.address)));
        for &(name, value) in headers {
            mail = mail.raw_header(HeaderValue::new(HeaderName::new_from_ascii_str(name), value.into()));
        }
        for recipient in &self.to {
            mail = mail.to(Named::new(None, recipient.as_str().parse()?));
        }
        if let Some(reply_to) = &self.reply_to {
            mail =
                mail.reply_to(Named::new(Some(header_text(&self.mailbox.bot)), reply_to.as_str().parse()?));
        }
        if let Some(parent) = self.references.last() {
            mail = mail.in_reply_to(parent.clone()).references(self.references.join(" "));
        }
        let html = format!("<!DOCTYPE html>\n<html><body>\n{}</body></html>\n", self.body.html);
        let words = MultiPart::alternative_plain_html(self.body.text.clone(), html);
        Ok(mail.multipart(files::attach(words, self.files)?)?)
    }
}

fn unwritable(error: Box<dyn Error>) -> Fault {
    Fault::Refused(format!("the mail cannot be written: {}", text::line(error)))
}

/// On one line, and with nothing that a client would decode into other words than these.
fn header_text(text: &str) -> String {
    text::flat(text).replace("=?", "=\u{200b}?")
}
