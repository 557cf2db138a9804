//! The sentences that people keep in a signature: a booking link, and their working hours.

use std::sync::LazyLock;

use regex::Regex;

use super::boilerplate::{WRAPPED, without_links};
use super::lexicon::Words;

/// The most lines over which they are wrapped.
const MAX_LINES: usize = 4;

/// Whole sentences, as [`Words`]. Being matched to the last word, they have no room for a condition.
const SENTENCES: [&str; 5] = [
    "(my )?((working|work|office|usual) (hours|days)|hours|i( usually| normally)? work)( are)?( (DAY|[0-9]+(am|pm|h)?|am|pm\
     |to|and|through|from|part time|utc|gmt|bst|[cemp][sd]?t|ces?t|ist|jst|aest|pacific|eastern))+",
    "my (working|work) (hours|day) (may|might) (not be|differ from|be different (to|from)|look different (to|from|than)) \
     (the same as )?(yours|your (working|work) (hours|day))",
    "i work flexibly|i work flexible hours|i( sometimes| often)? send (this |e )?(emails?|mails?|messages?) \
     (at (a time|times) that suits? me|outside( of)?( normal)? (working|office) hours)",
    "(so |and |but )?(please )?((do not|dont) feel (obliged|obligated|(any )?pressured?|the need)|(there is |theres )?no \
     (need|pressure)|i (do not|dont) expect you) to (reply|respond)( to this( email)?)? outside( of)? \
     (yours|your( own| normal| usual)?( working| work)? (hours|day))",
    "(please )?(reply|respond) (when|at a time that) (it )?(suits|works for) you",
];
/// These count only beside a link, or as the label of one. Otherwise they ask for a meeting.
const BOOKING: &str = "(book|schedule|grab|find) (a |some )?([0-9]+ min(ute)?s? ?)?(time|meeting|call|chat|slot)?( to meet)?\
    ( with me| on my calendar)?( here)?|(my )?(calendar|calendly|booking (link|page))";

/// The lines of a signature without those sentences.
pub(super) fn strip(lines: &[String]) -> Vec<String> {
    let (mut kept, mut rest) = (Vec::new(), lines);
    while let Some(line) = rest.first() {
        let wraps =
            rest[..rest.len() - 1].iter().take(MAX_LINES - 1).take_while(|line| line.len() >= WRAPPED);
        let length = (1..=wraps.count() + 1).rfind(|&length| is_standing(&rest[..length].join(" ")));
        kept.extend(length.is_none().then(|| line.clone()));
        rest = &rest[length.unwrap_or(1)..];
    }
    kept
}

pub(super) fn is_standing(text: &str) -> bool {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let hours = SENTENCES.join("|").replace("DAY", "(mon|tues?|wed(nes)?|thu(rs?)?|fri)(days?)?");
        [format!("^(({hours})( |$))+$"), format!("^({BOOKING})$")]
            .map(|pattern| Regex::new(&pattern).expect("the pattern is valid"))
    });
    if text.len() > 400 {
        return false;
    }
    let unlinked = without_links(text);
    let bare = super::pattern!(r"[a-z0-9.-]+\.[a-z]{2,}/[!-~]+").replace_all(&unlinked, " ");
    let ([hours, booking], words) = (&*PATTERNS, Words::of(&bare));
    let linked =
        bare != text || words.as_str().ends_with("with me") && !text.trim_end().ends_with(['.', '!']);
    !bare.contains('?') && (hours.is_match(words.as_str()) || linked && booking.is_match(words.as_str()))
}
