//! Gets the text out of a mail's parts.

use std::collections::HashSet;
use std::sync::LazyLock;

use mail_parser::{Message, MessagePart, MimeHeaders, PartType};
use regex::Regex;
use steward_api::fresh::{self, Mail, Words};

use super::html;

/// The most parts that are read as the body.
const MAX_PARTS: usize = 16;

pub(super) struct Body {
    pub text: String,
    pub fresh: String,
    /// The line that says who wrote the oldest mail that is quoted.
    pub origin: Option<String>,
}

/// A mail may say one thing in HTML and another in plain text. The HTML is what its sender saw, so the fresh
/// text comes from there, and whatever only the plain text has is added as unsure.
pub(super) fn read(mail: &Message<'_>, names: &[&str]) -> Body {
    let plain: Vec<String> = mail.text_bodies().take(MAX_PARTS).map(text_of).collect();
    let differs = mail.html_body != mail.text_body
        && mail.html_bodies().any(|part| !part.contents().trim_ascii().is_empty());
    let rich: Vec<String> =
        mail.html_bodies().take(if differs { MAX_PARTS } else { 0 }).map(text_of).collect();
    let shown = if differs { &rich } else { &plain };

    let fresh_of = |parts: &[String]| join(parts.iter().map(|part| fresh::of_mail(part, names)));
    let mut fresh = fresh_of(shown);
    let split: Vec<Mail> = shown.iter().map(|part| Mail::new(part)).collect();
    if differs {
        let seen = Words::of(&join(split.iter().map(Mail::unquoted)));
        let seen: HashSet<&str> = seen.iter().collect();
        for line in fresh_of(&plain).lines().filter(|line| !said(line).iter().all(|word| seen.contains(word)))
        {
            fresh = fresh + "\n" + &fresh::unsure(line);
        }
    }
    let broken = mail.text_bodies().chain(mail.html_bodies()).any(|part| part.is_encoding_problem);
    if broken || mail.text_body_count().max(mail.html_body_count()) > MAX_PARTS {
        fresh = fresh + "\n" + &fresh::unsure("(part of this mail could not be read)");
    }
    let text = Some(join(plain.iter().cloned())).filter(|text| !text.is_empty());
    Body {
        text: text.unwrap_or_else(|| join(rich.iter().cloned())),
        fresh: fresh.trim().to_owned(),
        origin: split.into_iter().rev().find_map(|part| part.origin),
    }
}

/// A plain line's words, without what stands for links, pictures and list numbers.
fn said(line: &str) -> Words {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:https?://|mailto:|tel:|cid:)[^ <>]*|\[[^\[\]]*\]|&[a-z]+;|^ *[0-9]+\. ")
            .expect("the pattern is valid")
    });
    Words::of(&MARKUP.replace_all(line, " "))
}

fn join(parts: impl Iterator<Item = String>) -> String {
    let parts: Vec<String> = parts.filter(|part| !part.trim().is_empty()).collect();
    parts.join("\n\n").trim().to_owned()
}

fn text_of(part: &MessagePart<'_>) -> String {
    let says = |name: &str, value: &str| {
        part.content_type()
            .and_then(|kind| kind.attribute(name))
            .is_some_and(|it| it.eq_ignore_ascii_case(value))
    };
    match &part.body {
        PartType::Html(html) => html::to_text(html),
        PartType::Text(text) if says("format", "flowed") => unflow(text, says("delsp", "yes")),
        PartType::Text(text) => text.replace("\r\n", "\n"),
        _ => String::new(),
    }
}

/// Joins the lines that the sender's client broke (RFC 3676).
fn unflow(text: &str, delete_space: bool) -> String {
    let mut joined = String::new();
    let mut open = None;
    for line in text.lines() {
        let depth = line.bytes().take_while(|&byte| byte == b'>').count();
        let content = line[depth..].strip_prefix(' ').unwrap_or(&line[depth..]);
        let stands_alone = content == "-- " || content.trim().is_empty();
        if open != Some(depth) || stands_alone {
            joined.push('\n');
            joined.push_str(&"> ".repeat(depth));
        }
        open = (content.ends_with(' ') && !stands_alone).then_some(depth);
        joined.push_str(if open.is_some() && delete_space { &content[..content.len() - 1] } else { content });
    }
    joined
}
