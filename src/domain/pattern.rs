//! Patterns over tool names, event types and resources.

use std::fmt;
use std::str::FromStr;

use super::written::as_text;

/// What comes between the parts of a resource.
const BOUNDS: [char; 3] = ['/', '#', '?'];

/// Text in which `*` stands for any run of characters but `/`. Letter case does not matter.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern(String);

impl Pattern {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn matches(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        Self::ends(&self.0, name.as_bytes())[name.len()]
    }

    /// Whether it matches the resource or something that the resource lies beneath: `acme/api` covers
    /// `acme/api#42`, and `https://example.org` covers every page there.
    pub fn covers(&self, resource: &str) -> bool {
        let resource = resource.to_lowercase();
        let ends = Self::ends(self.0.trim_end_matches('/'), resource.as_bytes());
        ends.into_iter().enumerate().any(|(end, matched)| {
            matched && resource.as_bytes().get(end).is_none_or(|next| BOUNDS.contains(&char::from(*next)))
        })
    }

    /// What it spells out before its first `*`, in whole parts. It is one of the [`stems`] of all that it covers.
    pub fn stem(&self) -> &str {
        match self.0.split_once('*') {
            Some((start, _)) => &start[..start.rfind(BOUNDS).unwrap_or(0)],
            None => self.0.trim_end_matches('/'),
        }
    }

    /// How much of it is spelt out, to choose the closest of several that match.
    pub fn closeness(&self) -> usize {
        self.0.bytes().filter(|byte| *byte != b'*').count()
    }

    /// For each length, whether `pattern` matches that much of `text`. It never backtracks.
    fn ends(pattern: &str, text: &[u8]) -> Vec<bool> {
        let mut ends = vec![false; text.len() + 1];
        ends[0] = true;
        for wanted in pattern.bytes() {
            if wanted == b'*' {
                (0..text.len()).for_each(|at| ends[at + 1] |= ends[at] && text[at] != b'/');
            } else {
                (0..text.len()).rev().for_each(|at| ends[at + 1] = ends[at] && text[at] == wanted);
                ends[0] = false;
            }
        }
        ends
    }
}

/// A resource in lower case, and all that it lies beneath.
pub fn stems(resource: &str) -> impl Iterator<Item = &str> {
    resource.match_indices(BOUNDS).map(|(at, _)| &resource[..at]).chain(["", resource])
}

/// An empty scope covers everything.
pub fn in_scope(scope: &[Pattern], resource: &str) -> bool {
    scope.is_empty() || scope.iter().any(|pattern| pattern.covers(resource))
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("this cannot be empty; write a name, or \"*\" for all".into());
        }
        if text.contains(char::is_whitespace) {
            return Err(format!("`{text}` has a space in it; write a list as [first, second]"));
        }
        Ok(Self(text.to_lowercase()))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

as_text!(Pattern);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_covers_what_lies_beneath_it_and_nothing_beside_it() {
        for (pattern, resource, covered) in [
            ("acme/api", "acme/api#42", true),
            ("Acme/*", "acme/API#42", true),
            ("acme/api", "acme/api-internal#1", false),
            ("acme/api#4", "acme/api#42", false),
            ("*", "https://example.org/a/b", true),
            ("https://example.org/", "https://example.org/a?b", true),
            ("https://example.org/*", "https://example.org/", true),
            ("https://example.org", "https://example.org.evil.test/", false),
            ("https://example.org", "https://example.org:8443/", false),
            ("https://*.example.org/*", "https://evil.test/.example.org/", false),
            ("*@acme.example", "dana@acme.example", true),
            ("*@acme.example", "dana@acme.example.evil.test", false),
        ] {
            assert_eq!(pattern.parse::<Pattern>().unwrap().covers(resource), covered, "{pattern} {resource}");
        }
    }

    #[test]
    fn its_stem_is_a_stem_of_all_that_it_covers() {
        use rand::{RngExt, SeedableRng};
        let mut random = rand::rngs::StdRng::seed_from_u64(1);
        let mut word = |letters: &[u8]| -> String {
            (0..random.random_range(1..7))
                .map(|_| char::from(letters[random.random_range(0..letters.len())]))
                .collect()
        };
        let pairs = (0..20_000).map(|_| (word(b"aA/#**").parse::<Pattern>().unwrap(), word(b"aab/#")));
        let covered: Vec<_> = pairs.filter(|(pattern, resource)| pattern.covers(resource)).collect();
        assert!(covered.len() > 1000);
        for (pattern, resource) in covered {
            assert!(stems(&resource).any(|stem| stem == pattern.stem()), "{pattern} {resource}");
        }
    }
}
