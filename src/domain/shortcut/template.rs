//! A request with its varying parts taken out, and how such a one is found among many.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::domain::text::{brief, code};
use crate::domain::units::Span;

const MOST_PARAMETERS: usize = 3;
const PUNCTUATION: [char; 6] = [',', '.', ':', ';', '?', '!'];
const ENCLOSING: [(&str, &str); 6] =
    [("\"", "\""), ("'", "'"), ("`", "`"), ("“", "”"), ("(", ")"), ("<", ">")];
/// Words that say nothing of what is wanted. A template needs some others, and is named after them.
const FILLERS: &str = "a about again ahead all an and any are at be by can could did do does fine for from go good \
    great has have hello hi how i if in into is it just looks me much my no now of ok okay on or our please really so \
    sounds sure tell thank thanks that the then there this to try us very was we what when where which who why will \
    with would yes you your";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
enum Part {
    Word(String),
    /// With the marks around it, as in `#42,`.
    Parameter {
        kind: Kind,
        before: String,
        after: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Number,
    Id,
    Url,
    Address,
    Date,
    Version,
    Span,
    Path,
    Word,
    /// All the rest of the line.
    Text,
}

impl Kind {
    /// From the narrowest, each with its name and an example.
    const ALL: [(Self, &str, &str); 10] = [
        (Self::Number, "NUMBER", "42"),
        (Self::Id, "ID", "T-3"),
        (Self::Url, "URL", "https://example.org"),
        (Self::Address, "ADDRESS", "dana@acme.example"),
        (Self::Date, "DATE", "2027-06-30"),
        (Self::Version, "VERSION", "v1.2.0"),
        (Self::Span, "SPAN", "7d"),
        (Self::Path, "PATH", "acme/api"),
        (Self::Word, "WORD", "main"),
        (Self::Text, "TEXT", "any words"),
    ];

    fn takes(self, value: &str) -> bool {
        static SHAPES: LazyLock<[Regex; 6]> = LazyLock::new(|| {
            [
                r"#?[0-9]{1,15}",
                r"[a-z]-[0-9]+",
                r"https?://\S+",
                r"[^@\s]+@[^@\s]+\.\w+",
                r"\d{4}-\d\d-\d\d",
                r"v?\d+(\.\d+)+([-+][\w.]+)?",
            ]
            .map(|shape| Regex::new(&format!("(?i)^(?:{shape})$")).expect("the pattern is valid"))
        });
        match self {
            Self::Span => value.parse::<Span>().is_ok(),
            Self::Path => value.trim_matches('/').contains('/'),
            Self::Word | Self::Text => !value.is_empty(),
            shaped => SHAPES[shaped as usize].is_match(value),
        }
    }
}

fn bare(word: &str) -> &str {
    word.trim_end_matches(PUNCTUATION)
}

/// The marks before a value, the value, and the marks after it.
fn unmarked(word: &str) -> (&str, &str, &str) {
    let inside =
        |(open, close): (&str, &str)| Some((open.len(), bare(word).strip_prefix(open)?.strip_suffix(close)?));
    let (start, value) = ENCLOSING.into_iter().find_map(inside).unwrap_or((0, bare(word)));
    (&word[..start], value, &word[start + value.len()..])
}

fn is_same(one: &str, other: &str) -> bool {
    let lower = |word| bare(word).chars().flat_map(char::to_lowercase);
    lower(one).eq(lower(other))
}

fn is_filler(word: &str) -> bool {
    FILLERS.split(' ').any(|filler| is_same(filler, word))
}

/// A request's words, without the `please` that comes and goes.
pub fn words(request: &str) -> Vec<&str> {
    let mut words = as_typed(request);
    words.pop_if(|word| is_same(word, "please"));
    words
}

/// With any `please` at its end.
pub fn as_typed(request: &str) -> Vec<&str> {
    request.split_whitespace().skip_while(|word| is_same(word, "please")).collect()
}

impl Template {
    /// The template that says most of the requests, among those that one of the `seeds` fits and that are
    /// `frequent`, with the positions of all that fit it.
    pub fn find(
        requests: &[Vec<&str>],
        seeds: impl Iterator<Item = usize>,
        frequent: impl Fn(&[usize]) -> bool,
    ) -> Option<(Self, Vec<usize>)> {
        let mut candidates = BTreeSet::new();
        for seed in seeds {
            let others = requests.iter().enumerate().filter(|(at, _)| *at != seed);
            candidates.extend(others.flat_map(|(_, other)| Self::between(&requests[seed], other)));
        }
        let fitted = candidates.into_iter().filter(Self::is_telling).filter_map(|template| {
            let fitting =
                Vec::from_iter((0..requests.len()).filter(|at| template.values(&requests[*at]).is_some()));
            frequent(&fitting).then_some((template, fitting))
        });
        let (template, fitting) =
            fitted.max_by_key(|(it, fitting)| (fitting.len() * it.fixed().count(), !it.is_open()))?;
        let values: Vec<_> = fitting.iter().filter_map(|at| template.values(&requests[*at])).collect();
        Some((template.typed(&values), fitting))
    }

    /// What two requests share: all but some words, or their start.
    fn between(one: &[&str], other: &[&str]) -> impl Iterator<Item = Self> + use<> {
        let parameter = |kind, (before, _, after): (&str, &str, &str)| Part::Parameter {
            kind,
            before: before.into(),
            after: after.trim_end_matches('.').into(),
        };
        let part = |(own, other): (&&str, &&str)| match is_same(own, other) {
            true => Part::Word((*own).into()),
            false => parameter(Kind::Word, unmarked(own)),
        };
        let parts: Vec<_> = one.iter().zip(other).map(part).collect();
        let mut start: Vec<_> = parts.iter().take_while(|it| matches!(it, Part::Word(_))).cloned().collect();
        let goes_on = start.len() < parts.len();
        start.push(parameter(Kind::Text, Default::default()));
        [(one.len() == other.len()).then_some(parts), goes_on.then_some(start)]
            .into_iter()
            .flatten()
            .map(Self)
    }

    /// Whether it is one request, and not just a way of speaking.
    fn is_telling(&self) -> bool {
        let (fixed, meaningful) = (self.fixed().count(), self.fixed().filter(|it| !is_filler(it)).count());
        let parameters = self.0.len() - fixed;
        match self.is_open() {
            true => fixed >= 3 && meaningful >= 2,
            false => {
                self.0.len() >= 3
                    && meaningful >= 1
                    && fixed >= parameters.max(2)
                    && parameters <= MOST_PARAMETERS
            }
        }
    }

    /// Gives each parameter the narrowest type that takes all of its values.
    fn typed(mut self, samples: &[Vec<String>]) -> Self {
        let parameters = self.0.iter_mut().filter_map(|part| match part {
            Part::Parameter { kind, before, .. } => Some((kind, before)),
            Part::Word(_) => None,
        });
        for (at, (kind, before)) in parameters.enumerate().filter(|(_, (kind, _))| **kind != Kind::Text) {
            let takes_all = |kind: &Kind| samples.iter().all(|values| kind.takes(&values[at]));
            *kind = Kind::ALL.iter().map(|it| it.0).find(takes_all).unwrap_or(Kind::Word);
            if *kind == Kind::Number && samples.iter().any(|values| values[at].starts_with('#')) {
                before.push('#');
            }
        }
        self
    }

    fn fixed(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().filter_map(|part| if let Part::Word(word) = part { Some(word.as_str()) } else { None })
    }

    fn kinds(&self) -> Vec<Kind> {
        self.0
            .iter()
            .filter_map(|it| if let Part::Parameter { kind, .. } = it { Some(*kind) } else { None })
            .collect()
    }

    fn is_open(&self) -> bool {
        matches!(self.0.last(), Some(Part::Parameter { kind: Kind::Text, .. }))
    }

    /// The varying parts of a request that has its fixed words, whatever their types.
    pub fn values(&self, request: &[&str]) -> Option<Vec<String>> {
        if request.len() < self.0.len() || request.len() > self.0.len() && !self.is_open() {
            return None;
        }
        let mut values = Vec::new();
        for (at, part) in self.0.iter().enumerate() {
            match part {
                Part::Word(word) if is_same(word, request[at]) => {}
                Part::Word(_) => return None,
                Part::Parameter { kind: Kind::Text, .. } => values.push(request[at..].join(" ")),
                Part::Parameter { kind: Kind::Number, .. } => {
                    values.push(unmarked(request[at]).1.trim_start_matches('#').into())
                }
                Part::Parameter { .. } => values.push(unmarked(request[at]).1.into()),
            }
        }
        Some(values)
    }

    /// The values in what was typed after its name, or what is wrong with that.
    pub fn arguments(&self, typed: &[&str]) -> Result<Vec<String>, String> {
        // At the end of a text, `please` is a part of it.
        let is_courtesy = !self.is_open() && typed.last().is_some_and(|it| is_same(it, "please"));
        let typed = &typed[..typed.len() - usize::from(is_courtesy)];
        let (kinds, names) = (self.kinds(), self.parameters());
        if typed.len() > kinds.len() && !self.is_open() {
            return Err(format!("{} is more than it takes", code(&brief(&typed[kinds.len()..].join(" ")))));
        }
        let value = |(at, kind): (usize, &Kind)| match (typed.get(at).map(|it| unmarked(it).1), kind) {
            (None, _) => Err(format!("{} is missing", names[at])),
            (Some(_), Kind::Text) => Ok(typed[at..].join(" ")),
            (Some(value), Kind::Number) if kind.takes(value) => Ok(value.trim_start_matches('#').into()),
            (Some(value), _) if kind.takes(value) => Ok(value.into()),
            (Some(_), _) => Err(format!(
                "{} is no {}, such as {}",
                code(&brief(typed[at])),
                names[at],
                code(Kind::ALL[*kind as usize].2)
            )),
        };
        kinds.iter().enumerate().map(value).collect()
    }

    /// Such as `PATH`, `NUMBER` and `NUMBER2`.
    pub fn parameters(&self) -> Vec<String> {
        let kinds = self.kinds();
        let name = |(at, kind): (usize, &Kind)| match kinds[..at].iter().filter(|it| *it == kind).count() {
            0 => Kind::ALL[*kind as usize].1.to_owned(),
            earlier => format!("{}{}", Kind::ALL[*kind as usize].1, earlier + 1),
        };
        kinds.iter().enumerate().map(name).collect()
    }

    pub fn fill(&self, values: &[String]) -> String {
        let mut values = values.iter().map(String::as_str);
        let word = |part: &Part| match part {
            Part::Word(word) => word.clone(),
            Part::Parameter { before, after, .. } => {
                format!("{before}{}{after}", values.next().unwrap_or_default())
            }
        };
        self.0.iter().map(word).collect::<Vec<_>>().join(" ")
    }

    /// The same for all that differ only in letter case, punctuation and types.
    pub fn key(&self) -> String {
        let word =
            |part: &Part| if let Part::Word(word) = part { bare(word).to_lowercase() } else { "…".into() };
        self.0.iter().map(word).collect::<Vec<_>>().join(" ")
    }

    /// Two of its words. The hyphen keeps the name from ever starting an ordinary sentence.
    pub fn name(&self) -> String {
        let plain = |word: &str| {
            word.to_lowercase().chars().filter(|c| c.is_alphanumeric()).take(16).collect::<String>()
        };
        let mut words: Vec<_> =
            self.fixed().enumerate().filter(|(_, word)| !plain(word).is_empty()).collect();
        words.sort_by_key(|(_, word)| is_filler(word));
        words.truncate(2);
        words.sort();
        let words = words.iter().map(|(_, word)| plain(word)).chain(["do".into(), "it".into()]);
        words.take(2).collect::<Vec<_>>().join("-")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(requests: &[&str]) -> Option<Template> {
        let requests: Vec<_> = requests.iter().map(|it| words(it)).collect();
        Template::find(&requests, 0..requests.len(), |fitting| fitting.len() >= 3).map(|(it, _)| it)
    }

    #[test]
    fn what_varies_becomes_a_parameter_of_the_narrowest_type() {
        for (requests, usage) in [
            (
                &[
                    "Review #12 in acme/api.",
                    "review 7 in acme/web",
                    "please review #9 in acme/api",
                    "what now",
                ][..],
                "review-in: review #number in path",
            ),
            (
                &["roll back to v1.2.0", "roll back to v1.3.1", "roll back to 2.0"],
                "roll-back: roll back to version",
            ),
            (
                &["ping \"1\", then stop", "ping \"2\", then stop", "ping \"3\", then stop"],
                "ping-stop: ping \"number\", then stop",
            ),
            (&["move 1 to 2", "move 3 to 4", "move 5 to x"], "move-to: move number to word"),
            (
                &[
                    "translate into French: hello there",
                    "translate into french: a b c",
                    "Translate into French: bye",
                ],
                "translate-french: translate into french: text",
            ),
            (&["is staging up?", "Is staging up", "is staging up please"], "staging-up: is staging up"),
        ] {
            let it = found(requests).unwrap();
            assert_eq!(bare(&format!("{}: {}", it.name(), it.fill(&it.parameters())).to_lowercase()), usage);
        }
    }

    #[test]
    fn a_closing_please_is_dropped_from_values_but_not_from_a_text() {
        let values = |requests: &[&str], typed| found(requests).unwrap().arguments(&as_typed(typed)).unwrap();
        assert_eq!(values(&["move 1 to 2", "move 3 to 4", "move 5 to 6"], "`7` 8 please"), ["7", "8"]);
        let texts =
            ["translate into French: a b", "translate into French: c", "translate into French: d e f"];
        assert_eq!(values(&texts, "two beers please"), ["two beers please"]);
    }

    #[test]
    fn a_way_of_speaking_is_no_request() {
        for requests in [
            &["can you tell me the time", "can you tell me a joke", "can you tell me why it failed"][..],
            &["thank you very much", "Thank you very much!", "thank you very much"],
            &["what is rust", "what is cel", "what is yaml"],
            &["deploy api", "deploy web", "deploy db"],
        ] {
            assert_eq!(found(requests), None, "{requests:?}");
        }
    }
}
