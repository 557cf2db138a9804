//! Reads a report that a mail was not delivered, in the standard form (RFC 3464) or in a server's own.

use std::sync::LazyLock;

use mail_parser::{Address, Message, MimeHeaders};
use regex::Regex;
use steward_api::fresh::{Lexicon, Words};

use super::Bounce;
use super::subject::Subject;

/// The most characters in a diagnosis.
const MAX_DIAGNOSIS: usize = 300;

static SYSTEM: Lexicon = Lexicon::new(
    "mailer daemon, mailerdaemon, mail daemon, postmaster, post master, mail delivery system, \
     mail delivery subsystem, mail delivery service",
);
static FAILURE: Lexicon = Lexicon::new(
    "undeliverable, undeliverable mail, undeliverable message, undelivered mail, undelivered mail returned to sender, \
     returned mail, mail delivery failed, mail delivery failure, delivery failure, delivery failed, \
     delivery has failed, failure notice, delivery status notification, failure, message not delivered, \
     mail system error, non delivery report, unzustellbar, nicht zustellbar, non remis, no se puede entregar, \
     não é possível entregar, non recapitabile, onbestelbaar, недоставленное сообщение, не удается доставить, \
     退信, 系统退信, 未送达, 无法送达, 配信不能, 배달되지 않음",
);
static NO_FAILURE: Lexicon = Lexicon::new(
    "delay, delayed, warning, still being retried, success, successful, delivered, relayed, verzögert",
);
static CAUSE: Lexicon = Lexicon::new(
    "unknown, not found, not listed, not recognized, does not exist, doesnt exist, no such, full, quota, rejected, \
     refused, disabled, invalid, unrouteable, blocked",
);

pub(super) fn is_from_mail_system(mail: &Message<'_>) -> bool {
    let from = mail.from().and_then(Address::first);
    let names = from.into_iter().flat_map(|from| [from.name(), super::local_part(from)]).flatten();
    names.map(Words::of).any(|name| SYSTEM.covers(&name))
}

pub(super) fn is_announced(subject: &Subject) -> bool {
    let lead = subject.prefix().unwrap_or_else(|| subject.words());
    FAILURE.covers(&lead) && lead.as_str() != "failure"
}

/// The failure that an automatic mail reports, if any.
pub(super) fn read(mail: &Message<'_>, subject: &Subject, text: &str) -> Option<Bounce> {
    let status = mail.parts.iter().find(|part| {
        part.is_content_type("message", "delivery-status")
            || part.is_content_type("message", "global-delivery-status")
    });
    let status = status.map(|part| String::from_utf8_lossy(part.contents())).unwrap_or_default();
    let actions: Vec<String> = fields(&status, "action").collect();
    let failed = if actions.is_empty() {
        let lead = subject.prefix().unwrap_or_else(|| subject.words());
        let reports = is_from_mail_system(mail)
            || is_announced(subject)
            || mail.header("X-Failed-Recipients").is_some();
        reports && !NO_FAILURE.is_in(&FAILURE.remove(&lead)) && !is_delay(text)
    } else {
        actions.iter().any(|action| action.to_lowercase().starts_with("fail"))
    };
    if !failed {
        return None;
    }
    let diagnosis = fields(&status, "diagnostic-code")
        .next()
        .map(|code| code.split_once(';').map_or(&*code, |(_, said)| said).trim().to_owned())
        .or_else(|| cause(text))
        .or_else(|| fields(&status, "status").next().map(|code| format!("status {code}")))
        .unwrap_or_else(|| "the mail server gave no reason".to_owned());
    Some(Bounce {
        message_id: failed_id(mail, text),
        diagnosis: diagnosis.chars().take(MAX_DIAGNOSIS).collect(),
    })
}

fn is_delay(text: &str) -> bool {
    static DELAY: Lexicon = Lexicon::new(
        "this is a warning, warning message only, has been delayed, will keep trying, will be retried",
    );
    DELAY.is_in(&Words::of(&text[..text.floor_char_boundary(2000)]))
}

/// The values of the header-like fields of this name, unfolded.
fn fields<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = String> + 'a {
    let mut lines = text.lines().peekable();
    std::iter::from_fn(move || {
        let field =
            |line: &'a str| line.split_once(':').filter(|(it, _)| it.trim().eq_ignore_ascii_case(name));
        let mut value = lines.find_map(field)?.1.trim().to_owned();
        while let Some(more) = lines.next_if(|line| line.starts_with([' ', '\t'])) {
            value = value + " " + more.trim();
        }
        Some(value.trim().to_owned())
    })
}

/// The line with an SMTP error code, or else the first that names a usual cause.
fn cause(text: &str) -> Option<String> {
    static CODE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:^|[ :(#'])(?:5[0-9]{2}[ -]|5\.[0-9]\.[0-9]{1,3}(?:[ )]|$))")
            .expect("the pattern is valid")
    });
    let lines = || text.lines().take(60).map(str::trim).take_while(|line| !line.starts_with("Received:"));
    let line = lines()
        .find(|line| CODE.is_match(line))
        .or_else(|| lines().find(|line| CAUSE.is_in(&Words::of(line))));
    line.map(str::to_owned)
}

/// From the returned copy, attached or inline, or else from the mail that the report answers.
fn failed_id(mail: &Message<'_>, text: &str) -> Option<String> {
    let in_copy = |copy: &str| {
        let id = fields(copy, "message-id").next()?;
        Some(id.trim_start_matches('<').split(['>', ' ']).next()?.to_owned()).filter(|id| !id.is_empty())
    };
    let attached = mail.parts.iter().find_map(|part| part.message()?.message_id().map(str::to_owned));
    attached
        .or_else(|| mail.attachments().find_map(|part| in_copy(&String::from_utf8_lossy(part.contents()))))
        .or_else(|| in_copy(text))
        .or_else(|| mail.in_reply_to().as_text().or(mail.references().as_text()).map(str::to_owned))
}
