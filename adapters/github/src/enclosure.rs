//! The files of a post. The API cannot upload to a comment, so text is folded into it and the rest is named.

use steward_api::File;

use crate::markdown::{clip, code, one_line};

/// What a file takes beside its content, at most: its name, the markup and a note.
const FRAME: usize = 1_000;
/// With less room than this, a part of a file is not worth showing.
const LEAST: usize = 200;

/// Markdown for all of the files, in about `room` characters. Each has a share, and passes on what it leaves.
pub fn enclosures(files: &[File], mut room: usize) -> String {
    let mut all = String::new();
    for (done, file) in files.iter().enumerate() {
        let enclosure =
            format!("\n\n{}", enclosure(file, (room / (files.len() - done)).saturating_sub(FRAME)));
        room = room.saturating_sub(enclosure.chars().count());
        all += &enclosure;
    }
    all
}

fn enclosure(File { id, name, content, .. }: &File, room: usize) -> String {
    let (name, size) = (clip(name, 100), content.len());
    let left_out = |why: &str| format!("*{id} ({}, {size} bytes) is not attached: {why}.*", code(name));
    let Some(text) = std::str::from_utf8(content).ok().filter(|text| !text.contains('\0')) else {
        return left_out("a GitHub comment can carry only text");
    };
    // No run of backticks in the text can close a longer one.
    let ticks = clip(text, room).split(|it| it != '`').map(str::len).max().unwrap_or_default().max(2) + 1;
    let shown = clip(text, room.saturating_sub(2 * ticks));
    if shown.len() < size.min(LEAST) || 2 * ticks > room + FRAME / 4 {
        return left_out("there is no room for it in this comment");
    }
    let part = if shown.len() < size {
        format!(", only the first {} of {size} bytes", shown.len())
    } else {
        String::new()
    };
    let title = one_line(name).replace('&', "&amp;").replace('<', "&lt;");
    let (fence, shown) = ("`".repeat(ticks), shown.trim_end_matches('\n'));
    format!(
        "<details><summary>{id}: <code>{title}</code>{part}</summary>\n\n{fence}\n{shown}\n{fence}\n\n</details>"
    )
}
