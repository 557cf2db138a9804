//! Where things stand in a definition, so that rulings and mistakes can cite a line.

use std::fmt;

use serde::de::{Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

#[derive(Default)]
pub struct Outline(Vec<Key>);

/// A top-level key, with its own line and those of its items.
struct Key {
    name: Box<str>,
    line: usize,
    items: Box<[usize]>,
}

impl Outline {
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|key| &*key.name)
    }

    pub fn line(&self, key: &str) -> usize {
        self.item_line(key, usize::MAX)
    }

    /// A single value that stands for a list is on the line of its key.
    pub fn item_line(&self, key: &str, index: usize) -> usize {
        self.0.iter().find(|it| &*it.name == key).map_or(1, |it| *it.items.get(index).unwrap_or(&it.line))
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("lines of `key: value`")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<Spanned<String>>()? {
            let items = match key.value.as_str() {
                "on" | "grants" | "verify" | "done_when" | "guards" | "routing" | "recovery" | "tests" => {
                    map.next_value::<Items>()?.0
                }
                _ => map.next_value::<IgnoredAny>().map(|_| Vec::new())?,
            };
            self.0.push(Key {
                name: key.value.into(),
                line: key.referenced.line() as usize,
                items: items[..].into(),
            });
        }
        self.0.shrink_to_fit();
        Ok(self)
    }
}

#[derive(Default)]
struct Items(Vec<usize>);

impl<'de> Deserialize<'de> for Items {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Items {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<IgnoredAny>>()? {
            self.0.push(item.referenced.line() as usize);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, one: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_map(one).map(|_| self)
    }

    fn visit_str<E: Error>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_unit<E: Error>(self) -> Result<Self, E> {
        Ok(self)
    }
}
