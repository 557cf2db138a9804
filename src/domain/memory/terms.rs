//! Turns text into the terms that recall matches. The index holds these, so a change needs a migration.

use std::collections::BTreeSet;

use rust_stemmers::{Algorithm, Stemmer};
use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;

const LONGEST: usize = 64;

/// English words that say nothing of a subject, in order.
const COMMON: [&str; 76] = [
    "a", "about", "am", "an", "and", "are", "as", "at", "be", "been", "being", "but", "by", "can", "could",
    "d", "did", "do", "does", "doing", "for", "from", "had", "has", "have", "having", "he", "her", "him",
    "his", "how", "i", "if", "in", "is", "it", "its", "ll", "m", "me", "my", "of", "on", "or", "our", "re",
    "s", "she", "should", "so", "than", "that", "the", "their", "them", "these", "they", "this", "those",
    "to", "too", "ve", "very", "was", "we", "were", "what", "when", "where", "which", "who", "why", "will",
    "with", "would", "you",
];

/// Its words in lower case and without accents. A run of a script that has no spaces is one word.
pub fn words(text: &str) -> Vec<String> {
    let lower = text.to_lowercase().replace('’', "'").replace("n't", " not");
    let plain = lower.nfkd().filter(|c| !('\u{300}'..='\u{36f}').contains(c)).nfc();
    let (mut words, mut last) = (Vec::<String>::new(), None);
    for c in plain {
        let script = (c.is_alphanumeric() || is_unspaced(c)).then(|| is_unspaced(c));
        match words.last_mut() {
            _ if script.is_none() => {}
            Some(word) if script == last => word.extend(c.to_lowercase()),
            _ => words.push(c.to_lowercase().collect()),
        }
        last = script;
    }
    words
}

/// Stems and, for Chinese, Japanese, Korean and Thai, each pair of characters and each ideograph.
pub fn terms(text: &str) -> Vec<String> {
    let stemmer = Stemmer::create(Algorithm::English);
    let mut terms = Vec::new();
    for word in words(text) {
        if word.starts_with(is_unspaced) {
            let letters: Vec<_> = word.chars().collect();
            terms.extend(letters.windows(2).map(String::from_iter));
            terms.extend(
                letters.iter().filter(|c| is_ideograph(**c) || letters.len() == 1).map(char::to_string),
            );
        } else if COMMON.binary_search(&word.as_str()).is_err() {
            terms.push(stemmer.stem(&word[..word.floor_char_boundary(LONGEST)]).into());
        }
    }
    terms
}

pub fn distinct(text: &str) -> BTreeSet<String> {
    terms(text).into_iter().collect()
}

/// The same for texts that differ only in case, accents, articles and the punctuation around words.
pub fn fingerprint(text: &str) -> String {
    let lower = text.to_lowercase();
    let bare = lower.split_whitespace().map(|word| word.trim_matches(['.', ',', ';', ':', '!', '"', '。']));
    let plain = bare.filter(|word| !["", "a", "an", "the"].contains(word)).collect::<Vec<_>>().join(" ");
    let plain: String = plain.nfkd().filter(|c| !('\u{300}'..='\u{36f}').contains(c)).collect();
    hex::encode(&Sha256::digest(plain)[..12])
}

fn is_ideograph(c: char) -> bool {
    matches!(c, '々' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

fn is_unspaced(c: char) -> bool {
    is_ideograph(c)
        || matches!(c, '\u{3041}'..='\u{30fa}' | '\u{30fc}'..='\u{30ff}' | '\u{ac00}'..='\u{d7a3}' | '\u{e01}'..='\u{e4e}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_word_give_one_term() {
        assert!(COMMON.is_sorted());
        assert_eq!(terms("The CAFÉ’s deployments don't ＲＵＮ"), ["cafe", "deploy", "not", "run"]);
        assert_eq!(terms("東京のﾃﾞｰﾀv2"), ["東京", "京の", "のデ", "デー", "ータ", "東", "京", "v2"]);
    }

    #[test]
    fn only_the_same_statement_has_the_same_fingerprint() {
        assert_eq!(fingerprint("The build is slow."), fingerprint("build  is SLOW"));
        for (one, other) in [("a blocks b", "b blocks a"), ("x < 5", "x > 5"), ("it is -5", "it is 5")] {
            assert_ne!(fingerprint(one), fingerprint(other));
        }
    }
}
