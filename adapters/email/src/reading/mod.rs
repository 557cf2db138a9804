//! Reads a mail as its recipient would. No I/O.

mod automatic;
mod body;
mod bounce;
mod html;
mod subject;
#[cfg(test)]
mod tests;

use mail_parser::{Addr, Address, Message};
use steward_api::fresh::{self, Words};

use self::body::Body;
use self::subject::Subject;

/// What a mail says, whoever it is from.
#[derive(Clone, Debug, PartialEq)]
pub struct Contents {
    /// The whole body as text, quotes and forwarded mail included, with HTML-only mail converted.
    pub text: String,
    /// The sender's own new words.
    pub fresh: String,
    /// The one card id that the subject names, as in `[A-17]` or `[A-17 TOKEN]`.
    pub card: Option<String>,
    /// Why no person is taken to have written it, if so: such mail is never answered.
    pub automatic: Option<String>,
    pub bounce: Option<Bounce>,
}

/// A report that a mail could not be delivered. A notice of delay is none.
#[derive(Clone, Debug, PartialEq)]
pub struct Bounce {
    /// The Message-ID of the mail that failed, without its angle brackets.
    pub message_id: Option<String>,
    pub diagnosis: String,
}

pub fn read(mail: &Message<'_>) -> Contents {
    let subject = Subject::new(mail.subject().unwrap_or_default());
    let Body { text, mut fresh, origin } = body::read(mail, &sender_names(mail));
    let automatic = automatic::reason(mail, &subject, &fresh, origin.is_some());
    let bounce = automatic.as_ref().and_then(|_| bounce::read(mail, &subject, &text));
    if let Some(remark) = subject.remark() {
        fresh = format!("{fresh}\n{}", fresh::unsure(&remark));
    }
    let card = subject.card();
    // A "yes" to a colleague, with Steward in copy, is no answer to the request.
    if card.is_some() && is_for_others(mail, &subject, origin.as_deref()) {
        fresh = fresh.lines().map(fresh::unsure).collect::<Vec<_>>().join("\n");
    }
    Contents { text, fresh, card, automatic, bounce }
}

/// The sender's display name, and the part of their address before the `@`.
fn sender_names<'a>(mail: &'a Message<'_>) -> Vec<&'a str> {
    let from = mail.from().and_then(Address::first);
    from.into_iter().flat_map(|from| [from.name(), local_part(from)]).flatten().collect()
}

fn local_part<'a>(mailbox: &'a Addr<'_>) -> Option<&'a str> {
    mailbox.address()?.split(['@', '+']).next()
}

/// Whether the mail passes the thread on, or has the author of the thread's first mail only in copy.
fn is_for_others(mail: &Message<'_>, subject: &Subject, origin: Option<&str>) -> bool {
    let [to, cc] =
        [mail.to(), mail.cc()].map(|list| list.into_iter().flat_map(Address::iter).collect::<Vec<_>>());
    let origin = Words::of(origin.unwrap_or_default());
    let began = |mailbox: &&Addr<'_>| {
        [mailbox.name(), local_part(mailbox)]
            .into_iter()
            .flatten()
            .any(|name| origin.contains(&Words::of(name)))
    };
    subject.forwards() && to.len() + cc.len() > 1 || cc.iter().any(began) && !to.iter().any(began)
}
