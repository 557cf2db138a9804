//! How an argument is made.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::hole::Hole;
use crate::source::{Leaves, Source};
use crate::text::{is_same, reads_as};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Template {
    Constant(Value),
    Copy(Source),
    /// A copy of what is sometimes null.
    Nullable(Source),
    /// This field of each item of a list.
    Fields(Source, String),
    /// A text, read as a number.
    Number(Source),
    Text(Vec<Part>),
    List(Vec<Template>),
    Object(BTreeMap<String, Template>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Literal(String),
    Hole(Hole),
}

/// The values that a template is read against.
pub struct Bindings<'a> {
    /// One that is null or missing takes the value that it is first matched with.
    pub inputs: Vec<Value>,
    /// With none, anything may stand where a result would.
    pub results: Option<&'a [Rc<Leaves>]>,
}

impl Bindings<'_> {
    /// None while it is open.
    fn get(&self, source: &Source) -> Option<&Value> {
        match source {
            Source::Input(at) => self.inputs.get(*at).filter(|input| !input.is_null()),
            Source::Within(level, path) => {
                Some(self.results?.get(*level).and_then(|it| it.0.get(path)).unwrap_or(&Value::Null))
            }
        }
    }

    fn bind(&mut self, source: &Source, value: Value) -> bool {
        if let Source::Input(at) = source {
            self.inputs.resize(self.inputs.len().max(at + 1), Value::Null);
            self.inputs[*at] = value;
        }
        true
    }
}

impl Template {
    pub fn matches(&self, value: &Value, bindings: &mut Bindings) -> bool {
        match (self, value) {
            (Self::Constant(constant), _) => is_same(constant, value),
            (Self::Copy(source), _) => match bindings.get(source) {
                Some(bound) => !bound.is_null() && is_same(bound, value),
                None => bindings.bind(source, value.clone()),
            },
            (Self::Nullable(source), _) => bindings.get(source).is_none_or(|bound| is_same(bound, value)),
            (Self::Fields(source, key), _) => {
                bindings.get(source).is_none_or(|list| are_fields(list, key, value))
            }
            (Self::Number(source), Value::Number(number)) => match bindings.get(source) {
                Some(bound) => reads_as(bound, value),
                None => bindings.bind(source, number.to_string().into()),
            },
            (Self::Text(parts), Value::String(text)) => match_text(parts, text, bindings).is_some(),
            (Self::List(templates), Value::Array(items)) => {
                templates.len() == items.len()
                    && templates.iter().zip(items).all(|(template, item)| template.matches(item, bindings))
            }
            (Self::Object(templates), Value::Object(fields)) => {
                templates.len() == fields.len()
                    && templates
                        .iter()
                        .all(|(key, it)| fields.get(key).is_some_and(|field| it.matches(field, bindings)))
            }
            _ => false,
        }
    }

    pub fn sources(&self) -> Vec<&Source> {
        match self {
            Self::Constant(_) => Vec::new(),
            Self::Copy(source) | Self::Nullable(source) | Self::Fields(source, _) | Self::Number(source) => {
                vec![source]
            }
            Self::Text(parts) => parts
                .iter()
                .filter_map(|part| if let Part::Hole(hole) = part { Some(&hole.source) } else { None })
                .collect(),
            Self::List(items) => items.iter().flat_map(Self::sources).collect(),
            Self::Object(fields) => fields.values().flat_map(Self::sources).collect(),
        }
    }

    /// The texts that every value it matches has in it.
    pub fn literals(&self) -> Vec<&str> {
        match self {
            Self::Constant(value) => Vec::from_iter(value.as_str()),
            Self::Text(parts) => parts
                .iter()
                .filter_map(|it| if let Part::Literal(text) = it { Some(&**text) } else { None })
                .collect(),
            Self::Object(fields) => fields.values().flat_map(Self::literals).collect(),
            _ => Vec::new(),
        }
    }

    /// How many inputs it takes to fill it in.
    pub fn inputs(&self) -> usize {
        let count = |source: &Source| if let Source::Input(at) = source { at + 1 } else { 0 };
        self.sources().into_iter().map(count).max().unwrap_or(0)
    }

    pub fn reads(&self, level: usize) -> bool {
        self.sources().iter().any(|source| matches!(source, Source::Within(at, _) if *at == level))
    }
}

/// Whether the value is the list of this field of each item.
pub fn are_fields(list: &Value, key: &str, value: &Value) -> bool {
    let is_field = |(item, field): (&Value, &Value)| item.get(key).is_some_and(|it| is_same(it, field));
    let lists = list.as_array().zip(value.as_array());
    lists.is_some_and(|(items, fields)| items.len() == fields.len() && items.iter().zip(fields).all(is_field))
}

/// An open hole ends where what follows it first appears.
fn match_text(parts: &[Part], mut text: &str, bindings: &mut Bindings) -> Option<()> {
    for (at, part) in parts.iter().enumerate() {
        let hole = match part {
            Part::Literal(literal) => {
                text = text.strip_prefix(literal.as_str())?;
                continue;
            }
            Part::Hole(hole) => hole,
        };
        if let Some(bound) = bindings.get(&hole.source) {
            text = text.strip_prefix(&hole.fill(bound)?)?;
            continue;
        }
        let following = Vec::from_iter(parts[at + 1..].iter().map_while(|part| match part {
            Part::Literal(literal) => Some(literal.clone()),
            Part::Hole(hole) => hole.fill(bindings.get(&hole.source)?),
        }));
        let read = |end: usize| match hole.source {
            Source::Input(_) => Some((end, hole.form.read(&text[..end]).filter(|_| end > 0)?)),
            Source::Within(..) => (end > 0 || hole.joined.is_some()).then_some((end, Value::Null)),
        };
        let (end, value) = match at + 1 + following.len() == parts.len() {
            true => read(text.strip_suffix(&following.concat())?.len())?,
            false => text.match_indices(&following.concat()).find_map(|(end, _)| read(end))?,
        };
        bindings.bind(&hole.source, value);
        text = &text[end..];
    }
    text.is_empty().then_some(())
}
