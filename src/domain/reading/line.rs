//! A line of fresh text, and whom it addresses.

use std::ops::Range;

use steward_api::fresh::{UNSURE, Words, fold, visible};

use super::grammar;

pub(super) struct Line {
    /// As typed, after any mention that it starts with.
    pub text: String,
    /// The same, [folded](fold).
    pub folded: String,
    /// Its words, leaving out Steward's name.
    pub words: Words,
    /// It starts with a mention of Steward.
    pub addressed: bool,
    /// It mentions Steward anywhere.
    pub mentions: bool,
    /// It may not be the author's own.
    pub unsure: bool,
}

impl Line {
    /// The lines that are not blank.
    pub fn all(fresh: &str, handles: &[String]) -> Vec<Self> {
        let handles: Vec<String> = handles.iter().map(|handle| fold(handle).replace("[bot]", "")).collect();
        let fresh = visible(fresh);
        fresh
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .map(|line| Self::new(line, &handles))
            .collect()
    }

    fn new(typed: &str, handles: &[String]) -> Self {
        let typed = without_emphasis(typed);
        let whole = fold(typed);
        let mention =
            handles.iter().filter_map(|handle| mention(&whole, handle)).min_by_key(|found| found.start);
        let folded = match &mention {
            Some(mention) if mention.start == 0 => {
                whole[mention.end..].trim_start_matches([' ', '\t', ',', ':'])
            }
            _ => &whole,
        };
        let unnamed = match &mention {
            Some(mention) => format!("{} {}", &whole[..mention.start], &whole[mention.end..]),
            None => whole.clone(),
        };
        Self {
            text: tail(typed, folded).to_owned(),
            folded: folded.to_owned(),
            words: Words::of(&unnamed),
            addressed: mention.as_ref().is_some_and(|mention| mention.start == 0),
            mentions: mention.is_some(),
            unsure: typed.starts_with(UNSURE),
        }
    }

    /// The name in `reviewer: …`.
    pub fn agent(&self) -> Option<String> {
        let (name, rest) = self.folded.split_once(':')?;
        grammar::name(name).filter(|_| !rest.starts_with('/') && !name.starts_with(char::is_numeric))
    }
}

/// The end of `typed` that was folded into `folded`.
pub(super) fn tail<'a>(typed: &'a str, folded: &str) -> &'a str {
    let start = typed.char_indices().rev().take(folded.chars().count()).last();
    &typed[start.map_or(typed.len(), |(at, _)| at)..]
}

/// A line that is bold or italic as a whole, without its marks.
fn without_emphasis(line: &str) -> &str {
    let inside =
        ["***", "**", "__", "*", "_"].iter().find_map(|mark| line.strip_prefix(mark)?.strip_suffix(mark));
    inside.filter(|inside| !inside.is_empty() && !inside.starts_with(' ')).unwrap_or(line)
}

/// Where the handle first stands by itself: not in an address, a link or a longer name.
fn mention(folded: &str, handle: &str) -> Option<Range<usize>> {
    folded.match_indices(handle).filter(|_| !handle.is_empty()).find_map(|(start, _)| {
        let rest = &folded[start + handle.len()..];
        let rest = rest.strip_prefix("[bot]").unwrap_or(rest);
        let joined_before =
            folded[..start].ends_with(|c: char| c.is_ascii_alphanumeric() || "/@=+-`".contains(c));
        let joined_after = rest.starts_with(['-', '/', '@'])
            || rest.strip_prefix(['.', '_']).unwrap_or(rest).starts_with(|c: char| c.is_ascii_alphanumeric());
        (!joined_before && !joined_after).then_some(start..folded.len() - rest.len())
    })
}
