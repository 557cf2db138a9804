//! Mistakes in files, told with the place and the fix.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Mistake {
    pub file: String,
    pub line: usize,
    pub message: String,
}

impl Mistake {
    pub fn new(file: impl fmt::Display, line: usize, message: impl Into<String>) -> Self {
        Self { file: file.to_string(), line: line.max(1), message: message.into() }
    }

    /// From a deserialiser's message, with its complaint about an unknown word turned into a suggestion.
    pub fn from_serde(file: impl fmt::Display, line: usize, message: &str) -> Self {
        let unknown = [("unknown field `", "key"), ("unknown variant `", "value")]
            .into_iter()
            .find_map(|(start, what)| Some((what, message.split_once(start)?.1.split_once('`')?)));
        let Some((what, (word, expected))) = unknown else {
            return Self::new(file, line, plainly(message.trim()));
        };
        let known = expected
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .skip_while(|word| ["", "expected", "one", "of"].contains(word))
            .filter(|word| !["", "or"].contains(word));
        Self::new(file, line, self::unknown(what, word, known))
    }
}

/// YAML's parser speaks of its own tokens.
fn plainly(message: &str) -> &str {
    match message {
        "expected mapping start" => "this needs keys with their values, as in `key: value`",
        "expected sequence start" => "this needs a list, with `- ` before each item",
        "invalid i64" => "this needs a whole number",
        "invalid u32" | "invalid u64" | "invalid usize" => "this needs a whole number that is not negative",
        _ => message,
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.message)
    }
}

impl std::error::Error for Mistake {}

/// Says that `word` is no known `what`, and names the nearest that is.
pub fn unknown<'a>(what: &str, word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_LISTED: usize = 16;
    // Comparing takes time for every letter, and no name is longer.
    let word = super::text::brief(word);
    let known: Vec<_> = known.into_iter().collect();
    let lower = word.to_lowercase();
    let likeness = |other: &str| {
        strsim::normalized_damerau_levenshtein(&lower, other) + strsim::jaro_winkler(&lower, other)
    };
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        None => format!("unknown {what} `{word}`; none is defined"),
        Some(nearest) if likeness(nearest) > 1.3 || known.len() == 1 || known.len() > MOST_LISTED => {
            format!("unknown {what} `{word}`; did you mean `{nearest}`?")
        }
        Some(nearest) => {
            format!("unknown {what} `{word}`; the nearest is `{nearest}` (known: {})", known.join(", "))
        }
    }
}

/// One to a line.
pub fn list(mistakes: &[Mistake]) -> String {
    mistakes.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
}
