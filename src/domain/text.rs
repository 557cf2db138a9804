//! Keeps other people's text in its place.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// Deeper JSON could be stored, but not read back.
const DEEPEST: usize = 96;
/// Shorter secrets would blot out ordinary words.
const SHORTEST_SECRET: usize = 8;

/// Makes text from outside fit to store: with no NUL, none of these secrets and nobody's token.
pub struct Cleaner(Vec<String>);

impl Cleaner {
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        Self(secrets.into_iter().filter(|secret| secret.len() >= SHORTEST_SECRET).collect())
    }

    pub fn text(&self, text: String) -> String {
        let hide = |text: String, secret: &String| {
            if text.contains(secret) { text.replace(secret, "[secret]") } else { text }
        };
        storable(self.0.iter().fold(super::token::blotted(text), hide))
    }

    pub fn value(&self, value: Value) -> Value {
        map_strings(value, &|text| self.text(text))
    }

    /// For text that a model will read, which is shown no more than a person would see.
    pub fn words(&self, text: &str) -> String {
        self.text(visible(text))
    }

    pub fn words_in(&self, value: Value) -> Value {
        map_strings(value, &|text| self.words(&text))
    }
}

/// Rewrites every string in a value, keys included, and cuts off what is nested too deeply to store.
pub fn map_strings(value: Value, rewrite: &impl Fn(String) -> String) -> Value {
    fn at(depth: usize, value: Value, rewrite: &impl Fn(String) -> String) -> Value {
        let inner = |value| at(depth + 1, value, rewrite);
        match value {
            Value::String(text) => rewrite(text).into(),
            Value::Array(_) | Value::Object(_) if depth == DEEPEST => "(nested too deeply)".into(),
            Value::Array(items) => items.into_iter().map(inner).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(key, value)| (rewrite(key), inner(value))).collect()
            }
            other => other,
        }
    }
    at(0, value, rewrite)
}

/// Postgres stores any character but NUL.
pub fn storable(text: String) -> String {
    if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text }
}

/// At most about `length` bytes of it, saying how much is missing.
pub fn cut(text: &str, length: usize) -> String {
    let kept = text.floor_char_boundary(length);
    match text.len() - kept {
        0 => text.into(),
        missing => format!("{}… ({missing} more bytes cut)", &text[..kept]),
    }
}

/// A short form of it on one line.
pub fn brief(text: &str) -> String {
    const LENGTH: usize = 160;
    let line = text.split_whitespace().take(LENGTH).collect::<Vec<_>>().join(" ");
    let kept = line.floor_char_boundary(LENGTH);
    if kept < line.len() { format!("{}…", &line[..kept]) } else { line }
}

/// A Markdown code span that nothing in the text can end.
pub fn code(text: &str) -> String {
    let (fence, text) = (fence(text, 1), text.replace(['\n', '\r'], " "));
    let pad = if text.starts_with('`') || text.ends_with('`') { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// A Markdown code block that nothing in the text can end.
pub fn block(text: &str) -> String {
    let fence = fence(text, 3);
    format!("{fence}\n{text}\n{fence}")
}

fn fence(text: &str, shortest: usize) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(shortest.max(longest_run + 1))
}

pub fn quote(text: &str) -> String {
    text.trim()
        .lines()
        .flat_map(|line| line.split('\r'))
        .map(|line| format!("> {line}"))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Whether a character shows as nothing, or changes the order in which others show.
fn is_hidden(c: char) -> bool {
    let formats = matches!(
        c,
        '\u{ad}'
            | '\u{34f}'
            | '\u{61c}'
            | '\u{115f}'
            | '\u{1160}'
            | '\u{180e}'
            | '\u{3164}'
            | '\u{feff}'
            | '\u{ffa0}'
    );
    let ranges = matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}');
    let selectors_and_tags = matches!(c, '\u{fe00}'..='\u{fe0e}' | '\u{e0000}'..='\u{e0fff}');
    formats || ranges || selectors_and_tags || (c.is_control() && !"\n\r\t".contains(c))
}

/// The text as people see it: without HTML comments or invisible characters. A single joiner stays after a
/// letter of a script or an emoji that may need it.
pub fn visible(text: &str) -> String {
    static COMMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)<!--(?:-?>|.*?-->)|(?m:^) {0,3}<!--.*").expect("the pattern is valid")
    });
    let before = std::iter::once(' ').chain(text.chars());
    let joins =
        |before: char, c| matches!(c, '\u{200c}' | '\u{200d}') && !before.is_ascii() && !is_hidden(before);
    let shown: String = before
        .zip(text.chars())
        .filter(|(before, c)| !is_hidden(*c) || joins(*before, *c))
        .map(|(_, c)| c)
        .collect();
    if shown.contains("<!--") { COMMENT.replace_all(&shown, "").into() } else { shown }
}

/// The text with its invisible characters spelt out, for someone who must see exactly what it holds.
pub fn revealed(text: &str) -> String {
    text.chars().map(|c| if is_hidden(c) { c.escape_unicode().to_string() } else { c.into() }).collect()
}

/// The text with its line ends spelt out too, so that it cannot pass for a line of its own.
pub fn one_line(text: &str) -> String {
    let is_odd = |c| is_hidden(c) || matches!(c, '\n' | '\r' | '\t' | '\u{2028}' | '\u{2029}');
    text.chars().map(|c| if is_odd(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// JSON as lines, with the line ends in its strings as they are, so that it can be read in pieces and searched.
pub fn unfolded(value: &Value) -> String {
    let nested = |name: &dyn std::fmt::Display, value: &Value| match unfolded(value) {
        text if text.contains('\n') => format!("{name}:\n{text}"),
        text => format!("{name}: {text}"),
    };
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) if !items.is_empty() => items
            .iter()
            .enumerate()
            .map(|(at, item)| nested(&format!("[{at}]"), item))
            .collect::<Vec<_>>()
            .join("\n"),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| nested(key, value)).collect::<Vec<_>>().join("\n")
        }
        other => other.to_string(),
    }
}
