//! Other people's text, made fit to store and to show.

use crate::token;

const MAX_LINE_BYTES: usize = 400;
/// More than a reply token takes up, however it is wrapped.
const TOKEN_MARGIN_BYTES: usize = 512;

/// With `\n` line ends, and no other control character but the tab.
pub fn printable(text: &str) -> String {
    text.replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}

/// On one line, with single spaces.
pub fn flat(text: &str) -> String {
    printable(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// At most `max_bytes`, and an ellipsis where there was more.
pub fn clip(text: &str, max_bytes: usize) -> String {
    match text.split_at(text.floor_char_boundary(max_bytes)) {
        (all, "") => all.into(),
        (start, _) => format!("{start}…"),
    }
}

/// Printable, clipped, and with no reply token in it, neither whole nor cut by the clipping.
pub fn safe(text: &str, known_tokens: &[String], max_bytes: usize) -> String {
    let (start, rest) = text.split_at(text.floor_char_boundary(2 * max_bytes + TOKEN_MARGIN_BYTES));
    let mut scrubbed = token::scrub(&printable(start), known_tokens);
    if !rest.is_empty() {
        scrubbed = clip(&scrubbed, scrubbed.len().saturating_sub(TOKEN_MARGIN_BYTES));
    }
    clip(scrubbed.trim(), max_bytes)
}

/// One short, safe line, for a fault or a reason.
pub fn line(text: impl ToString) -> String {
    flat(&safe(&text.to_string(), &[], MAX_LINE_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_never_leaves_the_start_of_a_token() {
        for padding in 0..1000 {
            let text = format!("{} k3v9x2m7q4w8r5t1y6u0p3n7bz and more", "\0".repeat(padding));
            assert!(!safe(&text, &[], 20).contains("k3v"), "after {padding} bytes");
        }
    }
}
