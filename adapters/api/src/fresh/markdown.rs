//! Masks the parts of Markdown that are shown as someone else's words, as code, or not at all.

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::{OMITTED, UNSURE, pattern};

/// The source as typed, but for those parts. Quotes keep a `>`, for the rules of mail to find.
pub(super) fn mask(source: &str) -> String {
    let mut masked = String::new();
    let mut at = 0;
    for (event, range) in Parser::new_ext(source, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
        if range.start < at {
            continue;
        }
        let typed = &source[range.clone()];
        let shown = match event {
            Event::Start(Tag::BlockQuote(_)) => alert(typed).unwrap_or_else(|| quote(typed)),
            Event::Start(Tag::CodeBlock(_)) => format!("{OMITTED}\n"),
            Event::Start(Tag::Image { .. }) => OMITTED.to_owned(),
            Event::Start(Tag::Strikethrough) => strike(&mask_tags(&typed.replace('~', ""))),
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => {
                pattern!(r"(?s)<!--.*?(?:-->|$)").replace_all(typed, "").into_owned()
            }
            Event::Code(code) => inline_code(&code),
            _ => continue,
        };
        masked.push_str(&source[at..range.start]);
        masked.push_str(&shown);
        at = range.end;
    }
    mask_tags(&(masked + &source[at..]))
}

/// An alert is written like a quote, but its words are the author's. Each line starts with the alert's kind,
/// and so is no command: quoting someone else's `[!NOTE]` makes an alert too.
fn alert(typed: &str) -> Option<String> {
    let marker =
        pattern!(r"(?im-u)^[ \t]*>[ \t]*(?:\[!([a-z]+)\]|\*\*(note|warning):?\*\*)").captures(typed)?;
    let kind = marker.get(1).or(marker.get(2))?.as_str().to_lowercase();
    let lines =
        typed[marker.get_match().end()..].lines().map(|line| line.trim_start_matches(['>', ' ', '\t']));
    let shown: String =
        lines.filter(|line| !line.is_empty()).map(|line| format!("({kind}) {line}\n")).collect();
    Some(format!("{}\n{shown}\n", quote(&typed[..marker.get_match().start()])))
}

/// A line without `>` directly below a quote is shown inside it, though its author may have meant it as
/// an answer. Its words are left out, and the doubt is kept.
fn quote(typed: &str) -> String {
    let lazy = typed.lines().any(|line| !line.trim().is_empty() && !line.trim_start().starts_with('>'));
    // The end of an attribution that was wrapped just before the bracket that closes its address.
    let closes = pattern!(r"^>(?: wrote)?:\n").find(typed).map_or("", |found| found.as_str());
    if lazy { format!("{closes}>\n{UNSURE}…\n") } else { format!("{closes}>\n") }
}

/// Inline code is part of its sentence, so it stays in its backticks unless it could pass for a mention.
fn inline_code(code: &str) -> String {
    let mentions =
        code.contains(['@', '＠', '<']) || code.split_whitespace().any(|word| word.starts_with(['!', '/']));
    if mentions { OMITTED.to_owned() } else { format!("`{code}`") }
}

fn strike(text: &str) -> String {
    text.lines().map(|line| format!("~~{line}~~")).collect::<Vec<_>>().join("\n")
}

/// Does the same for the HTML tags that quote, show code or strike out. One left open runs to the end.
fn mask_tags(text: &str) -> String {
    let tags = pattern!(r"(?i-u)<(/?)(blockquote|pre|code|tt|kbd|samp|del|s|strike)(?: [ -=?-~]*)?>");
    let show = |name: &str, inside: &str| match name {
        "blockquote" => "\n>\n".to_owned(),
        "del" | "s" | "strike" => strike(inside),
        _ => OMITTED.to_owned(),
    };
    let (mut masked, mut at) = (String::new(), 0);
    let (mut open, mut depth) = (String::new(), 0);
    for tag in tags.captures_iter(text) {
        let (whole, closes, name) = (tag.get_match(), !tag[1].is_empty(), tag[2].to_lowercase());
        if depth == 0 && !closes {
            masked.push_str(&text[at..whole.start()]);
            (open, depth, at) = (name, 1, whole.end());
        } else if depth > 0 && name == open {
            depth += if closes { -1 } else { 1 };
            if depth == 0 {
                masked.push_str(&show(&open, &text[at..whole.start()]));
                at = whole.end();
            }
        }
    }
    if depth > 0 {
        format!("{masked}{}\n{UNSURE}…", show(&open, &text[at..]))
    } else {
        masked + &text[at..]
    }
}
