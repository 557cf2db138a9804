//! The words after `remember`, `confirm` and `forget`.

use steward_api::fresh::fold;

use crate::domain::command::{Belief, Command, Selection};
use crate::domain::id::MemoryId;

const LONGEST_SUBJECT: usize = 6;
const LONGEST_RANGE: i64 = 1000;
const KEYWORDS: [&str; 5] = ["for", "publicly", "pinned", "until", "about"];
/// They announce a text, and say nothing of what it is about.
const NOT_SUBJECTS: [&str; 5] = ["note", "important", "todo", "fyi", "the following"];

/// Whether words that read as this command are more likely meant for an agent, as in `remember to tag it`,
/// `memory leak in the parser` and `confirm 3pm`.
pub(super) fn is_talk(text: &str, command: &Command) -> bool {
    let folded = fold(text);
    let mut words = folded.split_whitespace().map(|word| word.trim_end_matches([',', '.', '!', '?']));
    match (command, words.next(), words.next()) {
        (Command::Remember(_), _, Some("to" | "when" | "how")) => true,
        (Command::Search { .. }, Some("memory"), Some("leak" | "leaks" | "usage")) => true,
        (Command::Confirm(selection) | Command::Forget(selection), ..) => {
            selection.memories.iter().any(|name| name.parse::<MemoryId>().is_err())
        }
        _ => false,
    }
}

/// Whether the line is a `remember` with a colon, which the lines below it continue.
pub(super) fn runs_on(line: &str) -> bool {
    let line = fold(line);
    line.trim_start().starts_with("remember") && (line.trim_end().ends_with(':') || line.contains(": "))
}

/// The end of `typed` that became `text`, with its line breaks.
pub(super) fn as_typed<'a>(text: &str, typed: &'a str) -> &'a str {
    let length = text.chars().filter(|c| !c.is_whitespace()).count();
    let start = typed.char_indices().rev().filter(|(_, c)| !c.is_whitespace()).take(length).last();
    typed[start.map_or(typed.len(), |(at, _)| at)..].trim_end()
}

/// `TEXT`, `SUBJECT: TEXT`, `M-5: TEXT` or `OPTIONS: TEXT`.
pub(super) fn belief(words: &[&str]) -> Option<Belief> {
    let words = match words {
        [that, rest @ ..] if ["that", "this:"].contains(&fold(that).as_str()) => rest,
        _ => words,
    };
    let whole = Belief { text: words.join(" "), ..Belief::default() };
    let Some((head, text)) = whole.text.split_once(": ").or_else(|| whole.text.split_once('：')) else {
        return Some(whole).filter(|it| !it.text.is_empty());
    };
    let (head, stated) =
        (Vec::from_iter(head.split(' ')), Belief { text: text.trim().into(), ..Belief::default() });
    Some(match head[..] {
        [one] if let Ok(memory) = one.parse() => Belief { replaces: Some(memory), ..stated },
        _ if let Some(belief) = options(&head, stated) => belief,
        _ if NOT_SUBJECTS.contains(&fold(&head.join(" ")).as_str()) => whole,
        _ if head.len() <= LONGEST_SUBJECT => Belief { about: Some(head.join(" ")), ..whole },
        _ => whole,
    })
}

fn options(mut words: &[&str], mut belief: Belief) -> Option<Belief> {
    let keyword = |word: &str| fold(word.trim_end_matches(','));
    while let [first, after @ ..] = words {
        let end =
            after.iter().position(|word| KEYWORDS.contains(&keyword(word).as_str())).unwrap_or(after.len());
        let value = after[..end].join(" ").trim_end_matches(',').to_owned();
        match (keyword(first).as_str(), &after[..end]) {
            ("publicly", []) => belief.publicly = true,
            ("pinned", []) => belief.pinned = Some(true),
            ("for", _) if value.parse::<crate::domain::units::Span>().is_ok() => {
                belief.until = Some(format!("in {value}"))
            }
            ("for", [_]) => belief.owner = Some(fold(value.trim_start_matches('@'))),
            ("until", [_, ..]) => belief.until = Some(value),
            ("about", [_, ..]) => belief.about = Some(value),
            _ => return None,
        }
        words = &after[end..];
    }
    Some(belief)
}

/// `M-5 M-7..M-9`, ids that entries were imported with, or `[everything] from SOURCE`.
pub(super) fn selection(words: &[&str]) -> Option<Selection> {
    let bare = |word: &str| word.trim_end_matches(['.', '!', ',']).trim_matches('`').to_owned();
    let folded: Vec<_> = words.iter().map(|word| fold(word)).collect();
    if let ["from", _] | ["all" | "everything", "from", _] =
        Vec::from_iter(folded.iter().map(String::as_str))[..]
    {
        return Some(Selection { from: words.last().map(|source| bare(source)), ..Selection::default() });
    }
    let mut memories = Vec::new();
    for word in words
        .iter()
        .flat_map(|word| word.split(','))
        .map(bare)
        .filter(|it| !["", "and"].contains(&it.as_str()))
    {
        match word.split_once("..").map(|(from, to)| (from.parse(), to.parse())) {
            Some((Ok(MemoryId(from)), Ok(MemoryId(to)))) if (0..LONGEST_RANGE).contains(&(to - from)) => {
                memories.extend((from..=to).map(|id| MemoryId(id).to_string()));
            }
            // `forget it` and `confirm 3 seats` are talk.
            None if word.parse::<MemoryId>().is_ok() => memories.push(word),
            None if words.len() == 1 && word.contains(|c: char| c.is_ascii_digit() || "-_:/".contains(c)) => {
                memories.push(word)
            }
            _ => return None,
        }
    }
    (!memories.is_empty()).then_some(Selection { memories, ..Selection::default() })
}
