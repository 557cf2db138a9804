//! Splits a mail into what it quotes and what it adds.

use super::lexicon::{HEDGES, RETRACTIONS, Words};
use super::{Mail, attribution, is_rule, unsure};

/// A quoted line this long may have been broken by a client that wraps without marking the overflow.
const WRAP_WIDTH: usize = 60;

pub(super) fn split(body: &str) -> Mail {
    let lines: Vec<&str> = body.lines().collect();
    let origin = origin(&lines);
    let mut passages = vec![Vec::new()];
    let mut afterthoughts = Vec::new();
    let mut at = 0;
    while let Some(line) = lines.get(at) {
        if is_marked(line) {
            at += 1;
        } else if let Some(attribution) = attribution::find(&lines[at..]) {
            at += attribution.lines;
            if !lines[at..].iter().find(|line| !line.trim().is_empty()).is_some_and(|line| is_marked(line)) {
                afterthoughts = below_unmarked(&lines[at..], origin.as_deref());
                break;
            }
        } else {
            let own = if overflows(&lines, at) { unsure(line) } else { (*line).to_owned() };
            passages.last_mut().expect("there is always a passage").push(own);
            at += 1;
            continue;
        }
        if passages.last().is_some_and(|passage| !passage.is_empty()) {
            passages.push(Vec::new());
        }
    }
    Mail { passages, afterthoughts, origin }
}

fn is_marked(line: &str) -> bool {
    line.trim_start().starts_with(['>', '＞']) || line.starts_with("&gt;")
}

/// Whether this line may be the end of the quoted line above it.
fn overflows(lines: &[&str], at: usize) -> bool {
    let Some(above) = at.checked_sub(1).map(|above| lines[above].trim_end()) else { return false };
    is_marked(above) && above.len() >= WRAP_WIDTH && !above.ends_with(['.', '?', '!', ':', ')', '>'])
}

/// The last attribution, at whatever depth of quoting.
fn origin(lines: &[&str]) -> Option<String> {
    let bare: Vec<&str> = lines.iter().map(|line| line.trim_start_matches(['>', ' '])).collect();
    let (mut at, mut origin) = (0, None);
    while at < bare.len() {
        let found = attribution::find(&bare[at..]);
        at += found.as_ref().map_or(1, |found| found.lines);
        origin = found.and_then(|found| found.author).or(origin);
    }
    origin
}

/// A quote without marks has no certain end. What follows its author's name or its answer links is not part
/// of it, and neither, perhaps, is a last paragraph that starts like a second thought.
fn below_unmarked(quote: &[&str], origin: Option<&str>) -> Vec<String> {
    let author = Words::of(origin.and_then(|origin| origin.split(['<', '@']).next()).unwrap_or_default());
    let signs = |line: &&str| {
        let name = line.trim().trim_start_matches(['-', '—', ' ']);
        name.len() <= 40 && name.starts_with(char::is_alphabetic) && author.contains(&Words::of(name))
    };
    let end =
        quote.iter().rposition(|line| !line.trim().is_empty() && !is_rule(line)).map_or(0, |last| last + 1);
    let start = quote.iter().rposition(signs).map(|name| name + 1).max(after_links(quote)).or_else(|| {
        let paragraph = quote[..end].iter().rposition(|line| line.trim().is_empty())? + 1;
        let hesitates = |words: Words| RETRACTIONS.opens(&words) || HEDGES.opens(&words);
        (paragraph..end).find(|&index| hesitates(Words::of(quote[index])))
    });
    let below = &quote[start.unwrap_or(quote.len())..];
    below.iter().filter(|line| !is_marked(line)).map(|line| (*line).to_owned()).collect()
}

/// Where the links end with which a request closes, though a client may have wrapped them.
fn after_links(quote: &[&str]) -> Option<usize> {
    let link = quote.iter().rposition(|line| line.contains("mailto:") && line.contains("?subject="))?;
    let wrapped = |line: &&&str| !line.trim().contains(' ') && line.contains(['%', '=', '&', '>']);
    Some(link + 1 + quote[link + 1..].iter().take_while(wrapped).count())
}
