//! Groups the calls that could be the start of one sequence.
//!
//! Nothing yet says which parts of a call are its inputs, so each call is grouped in several ways.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde_json::Value;

use crate::text::stated_start;
use crate::trace::{Call, Kind, Trace};

/// A trace, and the place of a call in it.
pub type Start = (usize, usize);
const MOST_WORDS: usize = 32;

/// The groups of at least `fewest` calls, each in the order of the traces.
pub fn seeds(traces: &[Arc<Trace>], fewest: usize) -> BTreeSet<Vec<Start>> {
    let calls = || {
        let all = traces
            .iter()
            .enumerate()
            .flat_map(|(trace, it)| it.calls.iter().enumerate().map(move |(at, call)| ((trace, at), call)));
        all.filter(|(_, call)| call.kind != Kind::Barrier)
    };
    // In how many traces each tool was given each word, and the last of them.
    let mut spread = HashMap::<(&str, &str), (usize, Option<usize>)>::new();
    for ((trace, _), call) in calls() {
        for (_, word) in texts(&call.args).into_iter().flat_map(words) {
            let (count, last) = spread.entry((&call.tool, word)).or_default();
            *count += usize::from(last.replace(trace) != Some(trace));
        }
    }
    let mut groups = HashMap::<_, Vec<Start>>::new();
    for (start, call) in calls() {
        let request = &traces[start.0].request;
        let numbered = |word: &str| if word.contains(char::is_numeric) { word.len() } else { 0 };
        let shapes = [
            shape(call, |rest, _| rest.len()),
            shape(call, |rest, word| stated_start(request, rest).unwrap_or_else(|| numbered(word))),
            shape(
                call,
                |_, word| if spread[&(&*call.tool, word)].0 < fewest { word.len() } else { numbered(word) },
            ),
        ];
        shapes.into_iter().enumerate().for_each(|key| groups.entry(key).or_default().push(start));
    }
    groups.into_values().filter(|group| group.len() >= fewest).collect()
}

/// A digest of the call without what may vary. `varies` gives the length of that, at the start of each word.
fn shape(call: &Call, varies: impl Fn(&str, &str) -> usize) -> u64 {
    let mut digest = DefaultHasher::new();
    let keys = BTreeSet::from_iter(call.args.as_object().into_iter().flatten().map(|(key, _)| key));
    (&call.tool, keys).hash(&mut digest);
    for text in texts(&call.args) {
        let mut from = 0;
        for (at, word) in words(text) {
            match if at < from { None } else { Some(varies(&text[at..], word)) } {
                Some(0) => word.hash(&mut digest),
                Some(length) => from = at + length,
                None => {}
            }
        }
    }
    digest.finish()
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(fields) => {
            let mut fields = Vec::from_iter(fields);
            fields.sort_by_key(|(key, _)| *key);
            fields.into_iter().flat_map(|(_, field)| texts(field)).collect()
        }
        _ => Vec::new(),
    }
}

/// Each with where it starts. A name such as `fix-7` is one.
fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let words =
        text.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).filter(|word| !word.is_empty());
    words.take(MOST_WORDS).map(|word| (word.as_ptr().addr() - text.as_ptr().addr(), word))
}
