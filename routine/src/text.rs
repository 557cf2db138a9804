//! Where a value starts and ends within a text.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::Value;

/// A value as a template literal would show it, if it can be part of a text.
pub fn shown(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(number) if number.is_f64() => Some(number.as_f64()?.to_string().into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

/// Whether they are equal to a script, for which 52 and 52.0 are one number.
pub fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(x), Value::Number(y)) => x == y || x.is_f64() != y.is_f64() && shown(a) == shown(b),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => a == b,
    }
}

/// Whether the first, read as a number, is the second.
pub fn reads_as(text: &Value, number: &Value) -> bool {
    let read = shown(text).and_then(|text| text.parse::<serde_json::Number>().ok());
    read.is_some_and(|read| is_same(&read.into(), number))
}

/// Appends each text and number in the value, on a line of its own.
pub fn spell(value: &Value, into: &mut String) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| spell(item, into)),
        Value::Object(fields) => fields.values().for_each(|field| spell(field, into)),
        _ => into.extend(["\n", &shown(value).unwrap_or_default()]),
    }
}

/// Whether a cut here splits neither a run of letters nor a run of digits.
pub fn is_seam(text: &str, at: usize) -> bool {
    match text[..at].chars().next_back().zip(text[at..].chars().next()) {
        Some((a, b)) => !(a.is_alphabetic() && b.is_alphabetic() || a.is_numeric() && b.is_numeric()),
        None => true,
    }
}

/// Whether `part` is in the text, and not as a piece of a longer name or number.
pub fn holds(text: &str, part: &str) -> bool {
    let is_apart = |at: usize| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + part.len()..].starts_with(char::is_alphanumeric)
    };
    !part.is_empty() && text.match_indices(part).any(|(at, _)| is_apart(at))
}

/// Whether the text has `part` as whole words, the way that a person or a JSON document gives a value.
pub fn states(text: &str, part: &str) -> bool {
    let parts_words = |c: char| c.is_whitespace() || "\"'`,;#=()[]{}<>*\\".contains(c);
    text.match_indices(part).any(|(at, _)| {
        let after = text[at + part.len()..].trim_start_matches(['.', ':', '?', '!']);
        text[..at].chars().next_back().is_none_or(|c| parts_words(c) || ":@".contains(c))
            && after.chars().next().is_none_or(parts_words)
    })
}

/// The length of the longest start of `rest` that the text [states].
pub fn stated_start(text: &str, rest: &str) -> Option<usize> {
    let ends = rest.char_indices().filter(|(_, c)| c.is_alphanumeric()).map(|(at, c)| at + c.len_utf8());
    let ends = ends.filter(|end| !rest[*end..].starts_with(char::is_alphanumeric));
    let ends = ends.take_while(|end| rest.starts_with(char::is_alphanumeric) && text.contains(&rest[..*end]));
    ends.filter(|end| states(text, &rest[..*end])).last()
}

/// Whether the agent could have copied all of the value from what it knew.
pub fn is_known(known: &str, value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(|item| is_known(known, item)),
        Value::Object(fields) => fields.values().all(|field| is_known(known, field)),
        _ => shown(value).is_some_and(|part| holds(known, &part)),
    }
}

pub fn words(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_alphanumeric());
    words.filter(|word| word.len() > 1 && word.chars().all(char::is_alphabetic)).collect()
}

/// Whether a shell and a URL both take it for one plain word. `helpers::WORD` says the same in JavaScript.
pub fn is_word(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c);
    !text.is_empty() && !text.starts_with('-') && !text.contains("..") && text.chars().all(is_plain)
}
