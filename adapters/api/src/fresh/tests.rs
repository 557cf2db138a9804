//! What is kept of a text, and what is dropped.

use super::*;

fn fresh(body: &str) -> String {
    of_mail(body, &["Dana Whitfield", "dana"])
}

#[test]
fn answers_between_quotes_are_kept_in_order() {
    let body =
        "On 1/15/27 09:14, Priya wrote:\n> Which day?\nMonday.\n\n> Which branch?\n\n`main`\n\n-- \nDana\n";
    assert_eq!(fresh(body), "Monday.\n\n`main`");
}

#[test]
fn a_sentence_that_starts_like_an_attribution_is_kept() {
    let body =
        "On 18 Jan 2027 at 10:00 please\nOn Fri, Jan 15, 2027, Priya <priya@example.com> wrote:\n> When?";
    assert_eq!(fresh(body), "On 18 Jan 2027 at 10:00 please");
}

#[test]
fn what_is_typed_below_a_signature_or_an_unmarked_quote_is_unsure() {
    assert_eq!(fresh("Done.\n\nDana\nRelease Manager\n\nP.S. Mostly."), "Done.\n\n[?] P.S. Mostly.");
    let quote = "From: Priya <priya@example.com>\nSent: Friday\n\nIs it done?\n\nPriya\n";
    assert_eq!(fresh(&format!("Done.\n\n{quote}\nMostly.")), "Done.\n\n[?] Mostly.");
}

#[test]
fn markdown_keeps_a_trace_of_code_and_shows_what_is_struck() {
    let body = "Run `make` or `@bot go`, ~~not\nthis~~.<!-- hint -->\n\n> quoted\n\n```\ncode\n```";
    assert_eq!(of_markdown(body), "Run `make` or `…`, ~~not~~\n~~this~~.\n\n`…`");
}

#[test]
fn a_text_past_the_limit_is_cut_and_says_so() {
    let fresh = fresh(&format!("Done.\n> {}\nNot really.", "é".repeat(MAX_TEXT)));
    assert_eq!(fresh, "Done.\n[?] (too long to read to the end)");
}

/// No line is compared with more than a few of those that follow it.
#[test]
fn long_runs_of_near_matches_are_read_to_the_end() {
    for line in ["From: x\n", "On 1/1/2027\n", "This email\n", "<s>", "> ", "Thanks,\n"] {
        let body = format!("{}\n\n</s>the end", line.repeat(3000));
        assert!(fresh(&body).ends_with("the end"), "{line}");
        assert!(of_markdown(&body).contains("the end"), "{line}");
    }
}

#[test]
fn a_lexicon_finds_whole_words_stems_and_unspaced_phrases() {
    static SAMPLE: Lexicon = Lexicon::new("not, not yet, merg*, 等等");
    assert_eq!(SAMPLE.remove(&Words::of("NOT yet: nothing merged, 请等等吧")).as_str(), "nothing 请 吧");
    assert!(SAMPLE.covers(&Words::of("ｎｏｔ merging")));
    assert!(!SAMPLE.opens(&Words::of("do not")));
}
