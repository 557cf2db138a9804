//! Turns a post into the bodies of one or more messages.

use serde_json::{Value, json};
use steward_api::{Card, Fault, Post};

use super::files;
use super::tag::{Tag, mark, untagged};

/// What a message holds, in UTF-16 units: never fewer than the characters that Discord counts.
pub const MESSAGE_LIMIT: usize = 2000;
const MOST_PARTS: usize = 25;
const FENCE: &str = "```";

/// The content and components of each message: the text, whose last has the card's buttons, and then one
/// message for each file.
pub fn parts(post: &Post, marker: &str) -> Result<Vec<Value>, Fault> {
    let card = post.card.as_ref();
    let (buttons, footer) = (card.map(buttons).transpose()?, card.map(footer).unwrap_or_default());
    let tag = |part| Tag { mark: mark(marker, part), card: card.map(|card| card.id.clone()) }.written();
    let text = untagged(&post.text.replace("\r\n", "\n"));
    if text.is_empty() && post.files.is_empty() {
        return Err(Fault::refused("there is nothing to say: the text is empty"));
    }
    let speaker = post.speaker.as_ref().map(|speaker| format!("**{speaker}**\n")).unwrap_or_default();
    let pieces = split(speaker + &text, MESSAGE_LIMIT - width(&footer) - width(&tag(0)))?;
    let body = |(part, piece): (usize, &String)| match &buttons {
        Some(rows) if part + 1 == pieces.len() => {
            json!({ "content": format!("{piece}{footer}{}", tag(part)), "components": rows })
        }
        _ => json!({ "content": format!("{piece}{}", tag(part)), "components": [] }),
    };
    let file = |(name, part): (String, usize)| {
        let attachments = json!([{ "id": "0", "filename": name }]);
        json!({ "content": format!("-# `{name}`{}", tag(part)), "components": [], "attachments": attachments })
    };
    let files = files::names(post)?.into_iter().zip(pieces.len()..).map(file);
    Ok(pieces.iter().enumerate().map(body).chain(files).collect())
}

fn footer(card: &Card) -> String {
    let how = if card.choices.is_empty() { " · Reply to this message to answer." } else { "" };
    format!("\n-# {}{how}", card.id)
}

fn buttons(card: &Card) -> Result<Vec<Value>, Fault> {
    let unfit = |word: &String| !(1..=45).contains(&word.len());
    if card.choices.len() > 25 || unfit(&card.id) || card.choices.iter().any(unfit) {
        return Err(Fault::refused(
            "a card has at most 25 choices, and they and its id are 1 to 45 bytes long",
        ));
    }
    let button = |choice: &String| {
        let (initial, rest) = choice.split_at(choice.ceil_char_boundary(1));
        let style = match choice.as_str() {
            "approve" => 3,
            "deny" => 4,
            _ => 2,
        };
        let custom_id = format!("{choice} {}", card.id);
        json!({ "type": 2, "style": style, "label": initial.to_uppercase() + rest, "custom_id": custom_id })
    };
    let row = |row: &[String]| json!({ "type": 1, "components": row.iter().map(button).collect::<Value>() });
    Ok(card.choices.chunks(5).map(row).collect())
}

/// The choice and the card's id. A button holds both, so it needs nothing to be remembered.
pub fn read_button(custom_id: &str) -> Option<(&str, &str)> {
    custom_id.rsplit_once(' ')
}

/// Cuts at a paragraph, a line or a word. A code block that must be cut is closed, and opened again.
fn split(mut rest: String, room: usize) -> Result<Vec<String>, Fault> {
    if open_fence(&rest).is_some() {
        rest = format!("{rest}\n{FENCE}");
    }
    let mut pieces = Vec::new();
    while prefix(&rest, room).len() < rest.len() {
        if pieces.len() + 1 == MOST_PARTS {
            return Err(Fault::Refused(format!(
                "the text needs more than {MOST_PARTS} messages of {MESSAGE_LIMIT} characters: shorten it"
            )));
        }
        let window = prefix(&rest, room - FENCE.len() - 1);
        let is_late = |at: &usize| *at > window.len() / 2;
        let gap = ["\n\n", "\n", " "].into_iter().find_map(|gap| window.rfind(gap).filter(is_late));
        let cut = gap.or(Some(window.trim_end_matches('`').len()).filter(is_late)).unwrap_or(window.len());
        let (head, tail) = rest.split_at(cut);
        let (head, tail) = match open_fence(head) {
            None => (head.to_owned(), tail.to_owned()),
            Some(start) if is_late(&start) => (rest[..start].to_owned(), rest[start..].to_owned()),
            Some(start) => {
                let tail = match tail.trim_start().strip_prefix(FENCE) {
                    Some(after_block) => after_block.to_owned(),
                    None => {
                        let code = tail.strip_prefix('\n').unwrap_or(tail);
                        format!("{FENCE}{}\n{code}", language(&head[start..]))
                    }
                };
                (format!("{head}\n{FENCE}"), tail)
            }
        };
        pieces.push(head.trim_end().to_owned());
        rest = tail.trim_start().to_owned();
    }
    pieces.push(rest);
    pieces.retain(|piece| !piece.is_empty());
    Ok(pieces)
}

/// Where the code block that `text` ends inside begins. On Discord a fence may stand anywhere in a line.
fn open_fence(text: &str) -> Option<usize> {
    text.match_indices(FENCE).fold(None, |open, (at, _)| open.xor(Some(at)))
}

fn language(block: &str) -> &str {
    let word = block.lines().next().unwrap_or_default().trim_start_matches('`').trim_end();
    if word.len() <= 20 && !word.contains([' ', '`']) { word } else { "" }
}

fn width(text: &str) -> usize {
    text.encode_utf16().count()
}

/// As much of the text as fits in `room`.
pub fn prefix(text: &str, room: usize) -> &str {
    let mut used = 0;
    let overflows = |c: char| {
        used += c.len_utf16();
        used > room
    };
    &text[..text.find(overflows).unwrap_or(text.len())]
}
