//! How a value is written into a text.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::source::Source;
use crate::text::shown;

/// What `encodeURIComponent` escapes.
const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'!')
    .remove(b'~')
    .remove(b'*')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')');
const SEPARATORS: [&str; 4] = [", ", ",", " ", "\n"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hole {
    pub source: Source,
    /// With this the source is a list, and the form is that of each item.
    pub joined: Option<Joined>,
    pub form: Form,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Joined {
    /// With none, the items themselves.
    pub field: Option<String>,
    pub separator: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// As it is, and it has always been one plain word.
    Word,
    /// As it is.
    Phrase,
    /// Percent-encoded.
    Url,
    /// Within a string of a JSON text.
    Quoted,
    /// As a value of a JSON text.
    Json,
}

impl Form {
    /// Those that a value may have after this much of a text, the one to prefer first.
    pub fn after(start: &str, is_json: bool) -> &'static [Self] {
        let is_quoted = || start.replace(r"\\", "").replace("\\\"", "").matches('"').count() % 2 == 1;
        match is_json {
            true if is_quoted() => &[Self::Quoted, Self::Url],
            true => &[Self::Json, Self::Phrase],
            false => &[Self::Phrase, Self::Url],
        }
    }

    fn write(self, value: &Value) -> Option<String> {
        Some(match self {
            Self::Word | Self::Phrase => shown(value)?.into(),
            Self::Url => utf8_percent_encode(&shown(value)?, COMPONENT).to_string(),
            Self::Quoted => json!(shown(value)?).to_string().strip_prefix('"')?.strip_suffix('"')?.into(),
            Self::Json if value.is_number() => shown(value)?.into(),
            Self::Json => value.to_string(),
        })
    }

    /// The value that is written so.
    pub fn read(self, text: &str) -> Option<Value> {
        let value = match self {
            Self::Word | Self::Phrase => return Some(text.into()),
            Self::Url => percent_decode_str(text).decode_utf8().ok()?.into(),
            Self::Quoted => serde_json::from_str(&format!("\"{text}\"")).ok()?,
            Self::Json => serde_json::from_str(text).ok()?,
        };
        (self.write(&value)? == text).then_some(value)
    }
}

impl Hole {
    /// Each way in which a source with these values could fill a hole in this form.
    pub fn all(source: &Source, values: &[&Value], form: Form) -> Vec<Self> {
        let hole = |joined| Self { source: source.clone(), joined, form };
        let mut holes = vec![hole(None)];
        if let Source::Within(..) = source
            && let Some(item) = item_of(values)
        {
            let keys = item.as_object().into_iter().flatten().map(|(key, _)| Some(key.clone()));
            for field in keys.chain([None]) {
                let joined = |separator: &str| Joined { field: field.clone(), separator: separator.into() };
                holes.extend(SEPARATORS.map(|separator| hole(Some(joined(separator)))));
            }
        }
        holes
    }

    /// What fills it, for this value of its source.
    pub fn fill(&self, value: &Value) -> Option<String> {
        let Some(Joined { field, separator }) = &self.joined else { return self.form.write(value) };
        let items =
            value.as_array()?.iter().map(|item| field.as_ref().map_or(Some(item), |key| item.get(key)));
        Some(Option::<Vec<_>>::from_iter(items.map(|item| self.form.write(item?)))?.join(separator))
    }
}

/// An item of one of these lists that has several.
pub fn item_of<'a>(lists: &[&'a Value]) -> Option<&'a Value> {
    lists.iter().find_map(|list| list.as_array()?.get(1))
}
