//! The values in a result that a later argument can be made from, and the way to each.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::trace::Call;

const MOST_LEAVES: usize = 300;
const DEEPEST: usize = 7;
/// How many of a list's first items can be named by their position.
const FIRST_ITEMS: usize = 2;
const LONGEST_LABELLED: usize = 2000;
/// The field that a script adds to the result of a failure that it goes past.
pub const FAILED: &str = "failed";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hop {
    Field(String),
    /// The item of a list that has always had just one.
    Only,
    Index(usize),
    Length,
    /// A text, read as JSON.
    Json,
    Trimmed,
    Lines,
    /// The word that follows this label in a text.
    After(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Input(usize),
    /// Within a result or a loop's item. These are numbered from the outermost that is in scope.
    Within(usize, Vec<Hop>),
}

#[derive(Default)]
pub struct Leaves(pub BTreeMap<Vec<Hop>, Value>);

impl Leaves {
    pub fn of_item(item: &Value) -> Self {
        let mut leaves = Self([(Vec::new(), item.clone())].into());
        leaves.add(&mut Vec::new(), item);
        leaves
    }

    /// Without the fields that only repeat an argument.
    pub fn of_result(call: &Call) -> Self {
        let mut leaves = Self::default();
        leaves.add(&mut Vec::new(), &call.result);
        for (key, arg) in call.args.as_object().into_iter().flatten() {
            if call.result.get(key) == Some(arg) {
                leaves.0.retain(|path, _| !matches!(path.first(), Some(Hop::Field(field)) if field == key));
            }
        }
        leaves.0.extend(call.failed.then(|| (vec![Hop::Field(FAILED.into())], true.into())));
        leaves
    }

    /// Its HTTP status, if it has one and is no failure.
    pub fn status(&self) -> Option<u64> {
        let field = |key: &str| self.0.get(&[Hop::Field(key.into())][..]);
        field("status")?.as_u64().filter(|status| (100..600).contains(status) && field(FAILED).is_none())
    }

    fn add(&mut self, path: &mut Vec<Hop>, value: &Value) {
        if path.len() > DEEPEST || self.0.len() >= MOST_LEAVES {
            return;
        }
        if !value.is_object() || !path.is_empty() {
            self.0.insert(path.clone(), value.clone());
        }
        let is_cut_out =
            matches!(path.last(), Some(Hop::Trimmed | Hop::After(_))) || path.contains(&Hop::Lines);
        let mut beneath = |hop: Hop, value: &Value| {
            path.push(hop);
            self.add(path, value);
            path.pop();
        };
        match value {
            Value::Object(fields) => {
                // What is small comes first, so that a long list cannot crowd it out.
                let mut fields = Vec::from_iter(fields);
                fields.sort_by_key(|(_, it)| it.as_str().map_or(usize::from(it.is_array()) << 20, str::len));
                fields.into_iter().for_each(|(key, field)| beneath(Hop::Field(key.clone()), field));
            }
            Value::Array(items) => {
                beneath(Hop::Length, &items.len().into());
                if let [only] = &items[..] {
                    beneath(Hop::Only, only);
                }
                items.iter().take(FIRST_ITEMS).enumerate().for_each(|(at, it)| beneath(Hop::Index(at), it));
            }
            Value::String(text) if !is_cut_out => match serde_json::from_str(text) {
                Ok(parsed @ (Value::Object(_) | Value::Array(_))) => beneath(Hop::Json, &parsed),
                _ => {
                    beneath(Hop::Trimmed, &text.trim().into());
                    if text.contains('\n') || text.is_empty() {
                        beneath(
                            Hop::Lines,
                            &text.lines().map(str::trim).filter(|it| !it.is_empty()).collect(),
                        );
                    }
                    labelled(text).for_each(|(label, word)| beneath(Hop::After(label.into()), &word.into()));
                }
            },
            _ => {}
        }
    }
}

/// Each label such as `version: `, `built ` or `id=`, with the word after its first appearance. Prose has a word
/// after every word, so a bare word is a label only for something with a digit in it.
fn labelled(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let text = if text.len() > LONGEST_LABELLED { "" } else { text };
    text.split_inclusive([' ', '\n', '=']).filter_map(|label| {
        let is_label = label.starts_with(char::is_alphabetic) && label.ends_with([' ', '=']);
        let (_, rest) = is_label.then(|| text.split_once(label))??;
        let word = rest.split(char::is_whitespace).next().filter(|word| !word.is_empty())?;
        (label.ends_with('=') || label.ends_with(": ") || word.contains(char::is_numeric))
            .then_some((label, word))
    })
}
