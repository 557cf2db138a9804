//! Writes bodies that ping nobody, hide nothing, and can be found again.
//!
//! The marker comes first, where no text can precede, swallow or imitate it.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::{Captures, Regex};
use steward_api::{Card, Fault, Post};

use crate::enclosure::enclosures;

/// The most characters that GitHub takes in a body.
const MAX_BODY: usize = 65_536;
/// What that leaves beside a marker and a speaker, rounded down.
const MAX_TEXT: usize = 65_000;
const MARKER_START: &str = "<!-- steward:";
const MARKER_END: &str = " -->";
/// How many of its writes an edited comment stays marked with: the first, and the latest.
const MAX_MARKERS: usize = 16;

/// A body's markers, with spaces between them, and the rest of it.
fn split(body: &str) -> (&str, &str) {
    let marked = body.strip_prefix(MARKER_START).and_then(|rest| rest.split_once(MARKER_END));
    let are_markers = |markers: &str| {
        markers
            .split(' ')
            .all(|marker| marker.len() == 24 && marker.bytes().all(|byte| byte.is_ascii_alphanumeric()))
    };
    let marked = marked.filter(|(markers, _)| are_markers(markers));
    marked.map_or(("", body), |(markers, shown)| (markers, shown.trim_start_matches(['\r', '\n'])))
}

/// Of the write that made it, and then of its edits.
pub fn markers(body: &str) -> impl DoubleEndedIterator<Item = &str> {
    split(body).0.split_whitespace()
}

pub fn has_marker(body: &str, marker: &str) -> bool {
    markers(body).any(|it| it == marker)
}

/// A body as people see it.
pub fn unmarked(body: &str) -> &str {
    split(body).1
}

/// What marks an edit of this body. Earlier writes can then still be verified, and are not made again.
pub fn markers_after(body: &str, marker: &str) -> String {
    let mut markers: Vec<_> = markers(body).chain([marker]).collect();
    if markers.len() > MAX_MARKERS {
        markers.drain(1..=markers.len() - MAX_MARKERS);
    }
    markers.join(" ")
}

pub fn body(marker: &str, speaker: Option<&str>, text: &str) -> String {
    let heading = speaker.map(|speaker| format!("**{}**\n\n", inert(&one_line(speaker)))).unwrap_or_default();
    format!("{MARKER_START}{marker}{MARKER_END}\n{heading}{}", inert(text))
}

/// A tool's text is refused rather than cut, since its writer can shorten it better.
pub fn check_length(text: &str) -> Result<(), Fault> {
    if inert(clip(text, MAX_BODY)).chars().count() > MAX_TEXT {
        return Err(Fault::Refused(format!("`body` is too long: the most is {MAX_TEXT} characters")));
    }
    Ok(())
}

/// A post, cut if it must be. `name` is what people call the bot.
pub fn post(marker: &str, Post { speaker, text, card, files, .. }: &Post, name: &str) -> String {
    let choices = card.as_ref().map(|Card { id, choices, .. }| {
        let mut lines: Vec<_> =
            choices.iter().map(|choice| code(&format!("@{name} {choice} {id}"))).collect();
        if lines.is_empty() {
            lines.push(code(&format!("@{name} answer {id} TEXT")));
        }
        format!("\n\nTo answer, comment {}.", lines.join(" or "))
    });
    let choices = choices.unwrap_or_default();
    // The words come first, but leave the files a quarter of the room.
    let files = enclosures(files, MAX_TEXT.saturating_sub(text.chars().count() * 11 / 10).max(MAX_TEXT / 4));
    let mut room = MAX_BODY;
    loop {
        let shown = clip(text, room);
        let notice = if shown.len() < text.len() { "\n\n*The rest is too long for a comment.*" } else { "" };
        let body = body(marker, speaker.as_deref(), shown) + notice + &files + &choices;
        if body.chars().count() <= MAX_BODY || room == 0 {
            return body;
        }
        room = room * 9 / 10;
    }
}

pub fn clip(text: &str, most_chars: usize) -> &str {
    text.char_indices().nth(most_chars).map_or(text, |(end, _)| &text[..end])
}

pub fn one_line(text: &str) -> String {
    clip(text, 300).split(char::is_control).flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

pub fn title(text: &str) -> String {
    without_mentions(&one_line(text.trim()))
}

/// Anybody's words as a code span, in which nothing is markup.
pub fn code(text: &str) -> String {
    format!("`{}`", one_line(text).replace('`', "'"))
}

/// Puts an invisible space after each `@` that could start a mention, however it is spelt.
fn without_mentions(text: &str) -> String {
    static AT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?i)(?<url>https?://[^\s<>()\[\]]+)|(?<word>(?-u:[a-z0-9])?)(?:@|&commat;|&#0*64;|&#x0*40;)",
        )
        .expect("it is a regex")
    });
    let defuse = |found: &Captures| match found.name("url") {
        Some(url) => url.as_str().replace('@', "%40").replace("&#", "&amp;#").replace("&commat;", "%40"),
        None if found[0].ends_with('@') && !found["word"].is_empty() => found[0].to_owned(),
        None => format!("{}\u{200b}", &found[0]),
    };
    AT.replace_all(text, defuse).into()
}

/// Markdown that shows its HTML as text, mentions nobody and leaves no code block open. Code stays as it is.
fn inert(text: &str) -> String {
    let mut text = text.to_owned();
    // Escaping changes what is code, which can uncover more HTML. Only contrived text needs many passes.
    for pass in 0.. {
        let html = spans(&text, |event| matches!(event, Event::Html(_) | Event::InlineHtml(_)));
        if html.is_empty() {
            break;
        }
        let escape = |part: &str| part.replace('<', "&lt;");
        text = if pass < 4 { rewrite(&text, &html, escape, str::to_owned) } else { escape(&text) };
    }
    closed(&rewrite(&text, &spans(&text, is_code), str::to_owned, without_mentions))
}

fn is_code(event: &Event) -> bool {
    matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)))
}

/// With a code block that it leaves open closed, so that more can follow.
pub fn closed(text: &str) -> String {
    let (followed, mut text) = (format!("{text}\n\n."), text.to_owned());
    if let Some(open) = spans(&followed, is_code).pop().filter(|block| block.end == followed.len()) {
        let fence = followed[open].trim_start();
        let mark = if fence.starts_with('~') { '~' } else { '`' };
        text.push('\n');
        text.extend(fence.chars().take_while(|&it| it == mark));
    }
    text
}

/// The URLs that the writer put in the text, in any notation: none from code or from a quote.
pub fn links(text: &str) -> Vec<&str> {
    static URL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"https?://[^\s<>()\[\]"'`]+"#).expect("it is a regex"));
    let others =
        spans(text, |it| matches!(it, Event::Code(_) | Event::Start(Tag::CodeBlock(_) | Tag::BlockQuote(_))));
    let own = URL.find_iter(text).filter(|url| !others.iter().any(|span| span.contains(&url.start())));
    own.map(|url| url.as_str().trim_end_matches(['.', ',', ';', ':', '!', '?', '*'])).collect()
}

fn spans(text: &str, wanted: impl Fn(&Event) -> bool) -> Vec<Range<usize>> {
    let parser = Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES);
    parser.into_offset_iter().filter(|(event, _)| wanted(event)).map(|(_, span)| span).collect()
}

fn rewrite(
    text: &str,
    spans: &[Range<usize>],
    inside: fn(&str) -> String,
    outside: fn(&str) -> String,
) -> String {
    let (mut result, mut done) = (String::new(), 0);
    for span in spans {
        let start = span.start.max(done);
        result += &outside(&text[done..start]);
        done = span.end.max(start);
        result += &inside(&text[start..done]);
    }
    result + &outside(&text[done..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_inert_and_code_is_untouched() {
        for (given, shown) in [
            ("@bob, (@acme/team) _@erin_", "@·bob, (@·acme/team) _@·erin_"),
            ("&#64;bob &commat;bob &#x040;bob a@@bob", "&#64;·bob &commat;·bob &#x040;·bob a@@·bob"),
            (
                "dana@acme.example https://npm.example/@scope/x",
                "dana@acme.example https://npm.example/%40scope/x",
            ),
            ("`@steward help` and\n```\n@Test <b>\n```", "`@steward help` and\n```\n@Test <b>\n```"),
            ("`open @bob", "`open @·bob"),
            ("| a |\n|-|\n| `x | @bob` |", "| a |\n|-|\n| `x | @·bob` |"),
            (
                "<!-- steward:x -->\nVec<String> <b>@bob</b>",
                "&lt;!-- steward:x -->\nVec&lt;String> &lt;b>@·bob&lt;/b>",
            ),
            ("<!-- never closed", "&lt;!-- never closed"),
            ("~~~~ rust\nopen", "~~~~ rust\nopen\n~~~~"),
            ("- ```\n  ends with its list", "- ```\n  ends with its list"),
        ] {
            assert_eq!(inert(given).replace('\u{200b}', "·"), shown);
        }
    }

    #[test]
    fn a_long_post_is_cut_and_keeps_its_marker_and_its_card() {
        let marker = "m".repeat(24);
        let card = Card { id: "A-1".into(), choices: vec!["approve".into()], token: None };
        for text in ["é".repeat(70_000), "@a ".repeat(21_000), format!("```\n{}", "x\n".repeat(40_000))] {
            let long = Post { card: Some(card.clone()), ..Post::new(String::new().into(), text) };
            let body = post(&marker, &long, "steward");
            assert!(body.chars().count() <= MAX_BODY && has_marker(&body, &marker));
            assert!(body.ends_with("too long for a comment.*\n\nTo answer, comment `@steward approve A-1`."));
            let last = spans(&body, |event| matches!(event, Event::Code(_))).pop().unwrap();
            assert_eq!(&body[last], "`@steward approve A-1`");
        }
    }
}
