//! A mail on its way out.

use lettre::message::header::{HeaderName, HeaderValue};
use lettre::message::{Mailbox as Named, MultiPart};
use serde_json::json;
use steward_api::{Attempt, Audience, Call, Fault, Receipt};

use super::{html, smtp};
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
        let mail = self
            .build(call)
            .map_err(|error| Fault::Refused(format!("the mail cannot be written: {}", text::line(error))))?;
        smtp::send(self.mailbox, &mail, attempt).await?;
        let to: Vec<_> = self.to.iter().map(Address::as_str).collect();
        let data = json!({ "message_id": self.id.header(&self.mailbox.address), "to": to });
        // It holds only what the caller wrote, so it narrows nobody's audience.
        Ok(Receipt { data, authors: Vec::new(), audience: Audience::Public })
    }

    fn build(&self, call: &Call) -> Result<lettre::Message, Box<dyn std::error::Error>> {
        let header = |name, value: &str| HeaderValue::new(HeaderName::new_from_ascii_str(name), value.into());
        let submitted = if self.references.is_empty() { "auto-generated" } else { "auto-replied" };
        let mut mail = lettre::Message::builder()
            .from(Named::new(Some(header_text(&self.name)), self.mailbox.address.as_str().parse()?))
            .subject(header_text(&self.subject))
            .date(call.sent_at.into())
            .message_id(Some(self.id.header(&self.mailbox.address)))
            .raw_header(header("Auto-Submitted", submitted))
            .raw_header(header("X-Auto-Response-Suppress", "OOF, AutoReply, RN, NRN"));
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
        Ok(mail.multipart(MultiPart::alternative_plain_html(self.body.text.clone(), html))?)
    }
}

/// On one line, and with nothing that a client would decode into other words than these.
fn header_text(text: &str) -> String {
    text::flat(text).replace("=?", "=\u{200b}?")
}
