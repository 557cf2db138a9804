//! Reply tokens: where they are written, and how they are kept out of everything else.

use std::sync::LazyLock;

use regex::Regex;

const LENGTH: usize = 26;
/// What stands where a token stood.
const REMOVED: &str = "[token]";
/// A request has one token. This leaves room for a reply to several, and none for guessing.
const MAX_FOUND: usize = 4;

/// Where a client may have broken a long word: a new line, perhaps quoted, or an invisible character.
const BREAK: &str = r"(?:=?[ \t]*\n[ \t>|]*|[\u{ad}\u{200b}])?";

/// `[A-17]` or `[A-17 TOKEN]`.
static TAG: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\s*\[\s*([A-Za-z]+-[0-9]+)(?:\s+([A-Za-z0-9]{26}))?\s*\]"));

/// A token's shape, as a word of its own or after an escaped `+` or space.
static WHOLE: LazyLock<Regex> =
    LazyLock::new(|| regex(&format!("({})[A-Za-z0-9]{{26}}([^A-Za-z0-9]|$)", before())));

/// The same across lines. Two ordinary words can add up to 26 letters, so this one also needs what follows
/// a token wherever Steward writes one: `@`, `]`, or the `%` that escapes either.
static BROKEN: LazyLock<Regex> =
    LazyLock::new(|| regex(&format!(r"({})(?:[A-Za-z0-9]{BREAK}){{26}}([@\]%])", before())));

/// Most of one, at the end of a text that was cut short. The rest could be guessed.
static CUT: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(\+|%2[Bb0]|\[[A-Za-z]+-[0-9]+ )[A-Za-z0-9]{13,25}([.…]*)$"));

fn before() -> String {
    format!("[%=]{BREAK}(?:25)*2{BREAK}[Bb0]|[^A-Za-z0-9]|^")
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

pub fn is_shaped(word: &str) -> bool {
    word.len() == LENGTH && word.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// The tokens in these recipients' `+tags` and in the subject's tags, in lower case.
pub fn find<'a>(recipients: impl Iterator<Item = &'a str>, subject: &'a str) -> Vec<String> {
    let in_addresses = recipients.filter_map(|address| Some(address.rsplit_once('@')?.0.rsplit_once('+')?.1));
    let in_subject = TAG.captures_iter(subject).filter_map(|tag| Some(tag.get(2)?.as_str()));
    let mut found = Vec::new();
    for token in in_addresses.chain(in_subject).filter(|word| is_shaped(word)).map(str::to_ascii_lowercase) {
        if found.len() < MAX_FOUND && !found.contains(&token) {
            found.push(token);
        }
    }
    found
}

/// The subject with each `[A-17 TOKEN]` as `[A-17]`.
pub fn out_of_tags(subject: &str) -> String {
    TAG.replace_all(subject, " [$1]").trim().into()
}

/// The subject with no tag at all.
pub fn untagged(subject: &str) -> String {
    TAG.replace_all(subject, "").trim().into()
}

/// Removes all that is shaped like a token, and the `known` ones even from the middle of a word.
pub fn scrub(text: &str, known: &[String]) -> String {
    let mut text = text.to_owned();
    // Matches cannot overlap, so of two tokens with one character between them the first pass takes one.
    for shape in [&WHOLE, &WHOLE, &BROKEN, &CUT] {
        text = shape.replace_all(&text, format!("${{1}}{REMOVED}${{2}}")).into_owned();
    }
    known.iter().fold(text, |text, token| remove(&text, token))
}

fn remove(mut text: &str, token: &str) -> String {
    let mut kept = String::new();
    while let Some(next) = text.chars().next() {
        if let Some(rest) = after(text, token) {
            kept.push_str(REMOVED);
            text = rest;
        } else {
            kept.push(next);
            text = &text[next.len_utf8()..];
        }
    }
    kept
}

/// What follows the token, if the text starts with it, in any case and with anything but letters between.
fn after<'a>(text: &'a str, token: &str) -> Option<&'a str> {
    token.chars().enumerate().try_fold(text, |rest, (index, wanted)| {
        let rest = if index == 0 { rest } else { rest.trim_start_matches(|c: char| !c.is_alphanumeric()) };
        rest.strip_prefix([wanted, wanted.to_ascii_uppercase()])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "k3v9x2m7q4w8r5t1y6u0p3n7bz";

    fn squeezed(text: &str) -> String {
        text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
    }

    #[test]
    fn a_token_is_removed_wherever_a_client_wraps_the_line() {
        let quotes = [
            format!("Steward <bot+{TOKEN}@example.org> wrote:"),
            format!("Subject: Merge [A-17 {}]", TOKEN.to_uppercase()),
            format!("mailto:bot%2B{TOKEN}@example.org?body=approve"),
            format!("mailto:bot@example.org?subject=Merge%20%5BA-17%20{TOKEN}%5D&body=deny"),
        ];
        for quote in quotes {
            for line_break in ["", "\n", "\n> > ", " \n>", "=\n", "\u{200b}"] {
                for at in 0..quote.len() {
                    let wrapped = format!("{}{line_break}{}", &quote[..at], &quote[at..]);
                    let scrubbed = scrub(&wrapped, &[]);
                    let left = squeezed(&scrubbed);
                    assert!(!left.contains(&TOKEN[..4]) && !left.contains(&TOKEN[22..]), "{scrubbed}");
                }
            }
        }
    }

    #[test]
    fn neighbouring_cut_and_known_tokens_are_removed() {
        assert_eq!(scrub(&format!("550 Merge [A-17 {}", &TOKEN[..24]), &[]), "550 Merge [A-17 [token]");
        assert_eq!(scrub(&format!("{TOKEN} {TOKEN} {TOKEN}"), &[]), "[token] [token] [token]");
        assert_eq!(scrub("idK3V9X2M7Q4W8R 5T1Y6U0P3N7BZx", &[TOKEN.into()]), "id[token]x");
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        let text =
            "communication\nunderstanding [0123456789abcdef0123456789abcdef01234567] dana+ci@example.org";
        assert_eq!(scrub(text, &[TOKEN.into()]), text);
    }

    #[test]
    fn tokens_are_found_in_any_case_and_once() {
        let address = format!("team+bot+{}@example.org", TOKEN.to_uppercase());
        let recipients = [address.as_str(), "dana+ci@example.org"];
        assert_eq!(find(recipients.into_iter(), &format!("Re: Merge [A-17 {TOKEN}]")), [TOKEN]);
    }
}
