//! The tool `email.send`.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use steward_api::{Attempt, Call, Fault, Preview, Receipt, Recovery, Risk, Seen, Spec, Tool, parse_args};

use super::outgoing::{Body, Outgoing};
use crate::address::Address;
use crate::mailbox::Mailboxes;
use crate::text;
use crate::thread::OwnId;

const MAX_RECIPIENTS: usize = 50;
const MAX_SUBJECT_CHARS: usize = 200;

// There is no `cc`: a grant's condition on `args.to` must see everyone who gets the mail.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    /// Plain addresses such as dana@example.org, with no names. Each recipient sees the others.
    to: Vec<String>,
    subject: String,
    /// Markdown.
    body: String,
}

/// The arguments, checked and as they will be sent.
struct Draft {
    to: Vec<Address>,
    subject: String,
    body: Body,
}

impl Draft {
    fn new(args: &Value) -> Result<Self, Fault> {
        let args: Args = parse_args(args)?;
        if !(1..=MAX_RECIPIENTS).contains(&args.to.len()) {
            return Err(Fault::Refused(format!("`to` takes 1 to {MAX_RECIPIENTS} addresses")));
        }
        let mut to = Vec::new();
        for written in &args.to {
            let address = Address::parse(written).map_err(Fault::Refused)?;
            if !to.contains(&address) {
                to.push(address);
            }
        }
        let subject = args.subject.trim();
        if !(1..=MAX_SUBJECT_CHARS).contains(&subject.chars().count()) || subject.contains(char::is_control) {
            return Err(Fault::Refused(format!(
                "`subject` must be one line of 1 to {MAX_SUBJECT_CHARS} characters"
            )));
        }
        Ok(Self { to, subject: text::flat(subject), body: Body::of_markdown(&args.body)? })
    }
}

pub struct SendMail {
    spec: Spec,
    mailboxes: Arc<Mailboxes>,
}

impl SendMail {
    pub fn new(mailboxes: Arc<Mailboxes>) -> Self {
        let description =
            "Sends a new mail, which cannot be taken back. To answer a mail in its thread, use reply.";
        Self { spec: Spec::new::<Args>("email.send", description, Risk::Write, Recovery::Never), mailboxes }
    }
}

#[async_trait]
impl Tool for SendMail {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn resources(&self, args: &Value) -> Result<Vec<String>, Fault> {
        Ok(Draft::new(args)?.to.iter().map(Address::resource).collect())
    }

    async fn preview(&self, args: &Value) -> Result<Preview, Fault> {
        let Draft { to, subject, body } = Draft::new(args)?;
        let whom = match to.as_slice() {
            [one] => text::clip(one.as_str(), 60),
            many => format!("{} addresses", many.len()),
        };
        let (from, to) =
            (&self.mailboxes.default.address, to.iter().map(Address::as_str).collect::<Vec<_>>().join(", "));
        let mail = format!("From: {from}\nTo: {to}\nSubject: {subject}\n\n{}", body.text);
        // A fence longer than any in the mail, so that all of it shows as it was written.
        let fence = "`".repeat(mail.split(|c| c != '`').map(str::len).fold(2, usize::max) + 1);
        Ok(Preview { text: format!("Send a mail to {whom}\n\n{fence}\n{mail}{fence}"), pin: None })
    }

    async fn perform(&self, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let Draft { to, subject, body } = Draft::new(&call.args)?;
        let mailbox = &self.mailboxes.default;
        let (id, name) = (OwnId::opening(&call.marker), mailbox.bot.clone());
        Outgoing { mailbox, id, name, to, reply_to: None, subject, references: Vec::new(), body }
            .send(call, attempt)
            .await
    }

    async fn observe(&self, _: &Call) -> Result<Seen, Fault> {
        Ok(Seen::CannotTell)
    }
}
