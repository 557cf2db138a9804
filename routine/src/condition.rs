//! Finds what tells the occurrences that go one way from those that go another.

use serde_json::Value;

use crate::cursor::Cursor;
use crate::source::{Hop, Source};
use crate::text::{is_same, words};

const LONGEST_VALUE: usize = 40;
const MOST_CHANCE: f64 = 0.1;

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub source: Source,
    pub test: Test,
    pub is_negated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Is(Value),
    /// A text, or a list of texts, includes this.
    Includes(String),
}

impl Test {
    fn holds(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Is(wanted), _) => is_same(wanted, value),
            (Self::Includes(word), Value::String(text)) => text.contains(word),
            (Self::Includes(word), Value::Array(items)) => items.iter().any(|item| item == word),
            _ => false,
        }
    }
}

/// A condition that holds for all of `yes` and none of `no`. One that says when to go on is preferred, since it
/// stops at what was never seen.
pub fn separating(yes: &[Cursor], no: &[Cursor]) -> Option<Condition> {
    let tries = [(equalities as Tests, false), (equalities, true), (inclusions, false), (inclusions, true)];
    tries.into_iter().find_map(|(tests, is_negated)| {
        let (these, others) = if is_negated { (no, yes) } else { (yes, no) };
        let is_whole = |source: &Source| match source {
            Source::Within(_, path) => {
                !path.iter().any(|hop| matches!(hop, Hop::After(_) | Hop::Index(_) | Hop::Only))
            }
            // Work that differs by its input is another routine, which a cue tells apart.
            Source::Input(_) => false,
        };
        these.first()?.sources().into_iter().filter(is_whole).find_map(|source| {
            // What is done for two items is done for any number, in some way that was not understood.
            let is_length = matches!(&source, Source::Within(_, path) if path.last() == Some(&Hop::Length));
            (!is_length || *these[0].get(&source) == 0).then_some(())?;
            let separates = |test: &Test| {
                let holds = |cursor: &Cursor| test.holds(cursor.get(&source));
                these.iter().all(holds) && !others.iter().any(holds)
            };
            let test = tests(these[0].get(&source), these.len(), others.len()).into_iter().find(separates)?;
            Some(Condition { source, test, is_negated })
        })
    })
}

/// The tests that a value passes and that are worth believing, if they part so many occurrences from so many others.
type Tests = fn(&Value, usize, usize) -> Vec<Test>;

fn equalities(value: &Value, these: usize, _: usize) -> Vec<Test> {
    let is_telling = match value {
        Value::Null | Value::Bool(_) => true,
        Value::Number(_) => these > 1 || *value == 0,
        Value::String(text) => text.len() <= LONGEST_VALUE && these > 1 || text.is_empty(),
        _ => false,
    };
    Vec::from_iter(is_telling.then(|| Test::Is(value.clone())))
}

fn inclusions(value: &Value, these: usize, others: usize) -> Vec<Test> {
    let words = match value {
        _ if these < 2 => Vec::new(),
        Value::String(text) => words(text).into_iter().collect(),
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        _ => Vec::new(),
    };
    // Among enough words, one parts a few occurrences in any given way by chance.
    let ways: f64 = (1..=others).map(|at| (these + at) as f64 / at as f64).product();
    let is_telling = words.len() as f64 / ways <= MOST_CHANCE;
    words.into_iter().filter(|_| is_telling).map(|word| Test::Includes(word.into())).collect()
}
