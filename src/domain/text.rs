//! Keeps other people's text in its place.

use serde_json::Value;

/// Deeper JSON could be stored, but not read back.
const DEEPEST: usize = 96;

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
