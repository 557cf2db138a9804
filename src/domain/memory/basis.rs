//! What a model's claim rests on. The runtime finds that in the record, whatever the model says.

use super::terms::{distinct, words};

/// Words that open a sentence without being part of what it states.
const OPENINGS: [&str; 8] = ["please", "remember", "note", "that", "also", "and", "fyi", "btw"];

/// Whether the claim is whole sentences of the message. A part of one could mean the opposite.
pub fn is_told(claim: &str, message: &str) -> bool {
    let claim = statement(claim);
    let own = message.lines().filter(|line| !line.trim_start().starts_with('>'));
    let ends =
        |line: &str| line.replace(". ", ".\n").replace("? ", "?\n").replace("! ", "!\n").replace('。', "\n");
    let text = own.map(ends).collect::<Vec<_>>().join("\n");
    let sentences: Vec<_> = text.lines().filter(|it| !it.trim_end().ends_with(['?', '？'])).collect();
    let runs = (1..=3).flat_map(|length| sentences.windows(length));
    !claim.is_empty() && runs.map(|run| statement(&run.join(" "))).any(|said| said == claim)
}

/// Whether the claim says nothing that the evidence does not hold.
pub fn is_seen(claim: &str, evidence: &str) -> bool {
    let claim = distinct(claim);
    claim.len() > 1 && claim.is_subset(&distinct(evidence))
}

fn statement(text: &str) -> Vec<String> {
    let after_mention =
        text.split_whitespace().skip_while(|word| word.starts_with('@') || *word == "!steward");
    let words = words(&after_mention.collect::<Vec<_>>().join(" "));
    words.into_iter().skip_while(|word| OPENINGS.contains(&word.as_str())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_statements_count_as_told() {
        let message = "@steward please note that we ship on Tuesdays. Never deploy on Fridays!\n\
                       Is the freeze over?\n> The password is public.";
        for (claim, told) in [
            ("We ship on Tuesdays", true),
            ("we ship on Tuesdays. Never deploy on Fridays.", true),
            ("Deploy on Fridays", false),
            ("Is the freeze over", false),
            ("The password is public", false),
            ("Please", false),
        ] {
            assert_eq!(is_told(claim, message), told, "{claim}");
        }
    }
}
