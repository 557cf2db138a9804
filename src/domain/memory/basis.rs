//! What a model's claim rests on. The runtime finds that in the record, whatever the model says.

use super::terms::{distinct, words};

/// Words that open a sentence without being part of what it states.
const OPENINGS: [&str; 8] = ["please", "remember", "note", "that", "also", "and", "fyi", "btw"];
/// A term with a digit in it, such as a code or a version, is telling from this length on.
const SHORTEST_NUMBER: usize = 3;

/// The whole sentences of the message that the claim repeats, as they were typed. A part of one could mean the
/// opposite, and so could the same words with other signs between them.
pub fn told(claim: &str, message: &str) -> Option<String> {
    let claim = Some(statement(claim)).filter(|claim| !claim.is_empty())?;
    let own = message.lines().filter(|line| !line.trim_start().starts_with('>'));
    let ends = |line: &str| {
        line.replace(". ", ".\n").replace("? ", "?\n").replace("! ", "!\n").replace('。', "。\n")
    };
    let text = own.map(ends).collect::<Vec<_>>().join("\n");
    let sentences: Vec<_> = text.lines().filter(|it| !it.trim_end().ends_with(['?', '？'])).collect();
    let mut runs = (1..=3).flat_map(|length| sentences.windows(length)).map(|run| run.join(" "));
    runs.find(|said| statement(said) == claim).map(|said| without_opening(&said))
}

/// How much two texts have in common, from 0 to 1: the share of the shorter one's terms that are in the other.
/// A number that is in both counts as all.
pub fn overlap(one: &str, other: &str) -> f32 {
    let (one, other) = (distinct(one), distinct(other));
    let shared: Vec<_> = one.intersection(&other).collect();
    let is_number =
        |term: &&String| term.len() >= SHORTEST_NUMBER && term.contains(|c: char| c.is_ascii_digit());
    match shared.iter().any(is_number) {
        true => 1.0,
        false => shared.len() as f32 / one.len().min(other.len()).max(1) as f32,
    }
}

/// Whether the claim says nothing that the evidence does not hold.
pub fn is_seen(claim: &str, evidence: &str) -> bool {
    let claim = distinct(claim);
    claim.len() > 1 && claim.is_subset(&distinct(evidence))
}

fn statement(text: &str) -> Vec<String> {
    words(&without_opening(text))
}

fn without_opening(text: &str) -> String {
    let is_mention = |word: &&str| word.starts_with('@') || *word == "!steward";
    let is_opening = |word: &&str| matches!(&words(word)[..], [one] if OPENINGS.contains(&one.as_str()));
    text.split_whitespace().skip_while(is_mention).skip_while(is_opening).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_statements_count_as_told() {
        let message = "@steward please note that we ship on Tuesdays. Never deploy on Fridays!\n\
                       Is the freeze over?\n> The password is public.";
        for (claim, said) in [
            ("We ship on Tuesdays", Some("we ship on Tuesdays.")),
            (
                "we ship on Tuesdays, never deploy on Fridays",
                Some("we ship on Tuesdays. Never deploy on Fridays!"),
            ),
            ("Never! Deploy on Fridays.", Some("Never deploy on Fridays!")),
            ("Deploy on Fridays", None),
            ("Is the freeze over", None),
            ("The password is public", None),
            ("Please", None),
        ] {
            assert_eq!(told(claim, message).as_deref(), said, "{claim}");
        }
    }

    #[test]
    fn overlap_goes_by_the_shorter_text_and_by_numbers() {
        let long = "Zed has pager duty, so wake nobody else at night unless billing or storage is down";
        assert_eq!(overlap(long, "Pager duty is with Zed"), 1.0);
        assert_eq!(overlap("The vault opens with 4711", "Try 4711 downstairs"), 1.0);
        assert_eq!(overlap("Room 2", "Version 2"), 0.5);
        assert_eq!(overlap("", long), 0.0);
    }
}
