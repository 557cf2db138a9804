//! Writes notices that ping nobody and fit in an event.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use serde_json::{Value, json};
use steward_api::{Card, Fault, Post};

/// Keys of Steward's own in an event's content.
pub const CARD: &str = "steward.card";
pub const MARK: &str = "steward.mark";

const MAX_TEXT: usize = 200_000;
/// What 65,536 bytes leave for content, after encryption's Base64, the envelope and an edit's fallback.
const MAX_CONTENT: usize = 42_000;
/// The reactions that give the first and the second choice.
const REACTIONS: [[&str; 2]; 2] = [["✅", "👍"], ["❌", "👎"]];

/// Which of a card's choices a reaction gives.
pub fn choice(key: &str) -> Option<usize> {
    let key = key.trim_end_matches(|c| matches!(c, '\u{fe0e}' | '\u{fe0f}' | '\u{1f3fb}'..='\u{1f3ff}'));
    REACTIONS.iter().position(|keys| keys.contains(&key))
}

pub fn clip(text: &str, most_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(most_bytes)]
}

/// The contents of the post's messages, the same each time. The last one has the card. A post that replaces
/// others has exactly as many as it is given `slots`.
pub fn parts(post: &Post, bot: &str, slots: Option<usize>) -> Result<Vec<Value>, Fault> {
    if post.text.len() > MAX_TEXT {
        return Err(Fault::Refused(format!("the text is too long for Matrix: the most is {MAX_TEXT} bytes")));
    }
    let speaker = post.speaker.as_ref().map(|name| format!("**{}**", clip(name, 100).replace('\n', " ")));
    let hints = post.card.as_ref().map(|card| hints(card, bot));
    let fits = |text: &str| {
        notice([speaker.as_deref(), Some(text), hints.as_deref()]).to_string().len() <= MAX_CONTENT
    };
    let mut texts = split(post.text.clone(), &fits);
    let slots = slots.unwrap_or(texts.len());
    let cut = (texts.len() > slots).then_some("*The rest is too long to show here.*");
    texts.resize(slots, "…".into());
    let part = |(at, text): (usize, &String)| {
        if at + 1 < slots {
            return notice([speaker.as_deref(), Some(text)]);
        }
        let mut last = notice([speaker.as_deref(), Some(text), cut, hints.as_deref()]);
        if let Some(card) = &post.card {
            last[CARD] = json!(card);
        }
        last
    };
    Ok(texts.iter().enumerate().map(part).collect())
}

fn hints(Card { id, choices, .. }: &Card, bot: &str) -> String {
    if choices.is_empty() {
        return format!("To answer, reply to this message, or write `!{bot} answer {id} TEXT`.");
    }
    let reactions: Vec<_> =
        choices.iter().zip(REACTIONS).map(|(choice, [key, _])| format!("{key} to {choice}")).collect();
    let lines: Vec<_> = choices.iter().map(|choice| format!("`!{bot} {choice} {id}`")).collect();
    format!("React with {}, or write {}.", reactions.join(" or "), lines.join(" or "))
}

/// Each block is rendered by itself, so that none can swallow the next.
fn notice<const N: usize>(blocks: [Option<&str>; N]) -> Value {
    let blocks: Vec<_> = blocks.into_iter().flatten().collect();
    json!({
        "msgtype": "m.notice",
        "body": blocks.join("\n\n"),
        "format": "org.matrix.custom.html",
        "formatted_body": blocks.into_iter().map(html).collect::<String>(),
        "m.mentions": {},
    })
}

/// HTML in the source stays text, a picture becomes a link, and only plain links are kept.
fn html(markdown: &str) -> String {
    let mut kept = Vec::new();
    let events = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let events = events.filter_map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
        Event::Start(Tag::HtmlBlock) => Some(Event::Start(Tag::Paragraph)),
        Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::Paragraph)),
        Event::SoftBreak => Some(Event::HardBreak),
        Event::Start(
            Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id },
        ) => {
            kept.push(is_plain(&dest_url));
            is_plain(&dest_url).then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => kept.pop()?.then_some(Event::End(TagEnd::Link)),
        other => Some(other),
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

/// Clients show a link to a user as a mention.
fn is_plain(link: &str) -> bool {
    url::Url::parse(link).is_ok_and(|url| {
        let is_user = url.fragment().is_some_and(|id| id.starts_with("/@") || id.starts_with("/%40"));
        matches!(url.scheme(), "http" | "https" | "mailto") && !is_user
    })
}

/// Halves the text until each piece fits, at the best break near the middle. A code block that is cut is
/// closed, and opened again.
fn split(text: String, fits: &impl Fn(&str) -> bool) -> Vec<String> {
    if text.len() < 1000 || fits(&text) {
        return vec![text];
    }
    let half = clip(&text, text.len() / 2);
    let after = |gap: &str| half.rfind(gap).filter(|at| *at > half.len() / 2).map(|at| at + gap.len());
    let cut = ["\n\n", "\n", " "].into_iter().find_map(after).unwrap_or(half.len());
    let (mut head, mut tail) = (text[..cut].to_owned(), text[cut..].to_owned());
    if let Some(opening) = open_fence(&text, cut) {
        let fence: String = opening.chars().take_while(|c| matches!(c, '`' | '~')).collect();
        head = format!("{}\n{fence}", head.strip_suffix('\n').unwrap_or(&head));
        tail = format!("{opening}\n{tail}");
    }
    [split(head, fits), split(tail, fits)].concat()
}

/// The line that opens the fenced block which is open at that offset.
fn open_fence(text: &str, at: usize) -> Option<&str> {
    Parser::new(text).into_offset_iter().find_map(|(event, range)| {
        let is_fence = matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))));
        let opening =
            (is_fence && range.start < at && at < range.end).then(|| text[range].lines().next())??;
        Some(opening).filter(|line| line.len() < 100)
    })
}
