//! What the operator says of a server's tools. The server's own hints are never read.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use steward_api::{Recovery, Risk};

use crate::listing::plain;

/// Each field is ordered so that the greater value is the more cautious.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = r#"a table such as { risk = "read" }"#)]
pub struct Terms {
    /// In place of the server's `risk`.
    #[serde(deserialize_with = "word")]
    pub risk: Option<Harm>,
    /// In place of its `repeat`.
    #[serde(deserialize_with = "word")]
    pub repeat: Option<Repeat>,
    /// In place of its `discloses`.
    pub discloses: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Harm {
    Read,
    Write,
    Critical,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Repeat {
    Safe,
    Never,
}

#[derive(Default)]
pub struct Policy {
    pub all: Terms,
    /// By a tool's name, in which `*` stands for anything.
    pub tools: BTreeMap<String, Terms>,
}

/// A tool by its name in grants, without the server's, and by the name that its server gave it.
#[derive(Clone, Copy)]
pub struct Named<'a> {
    pub verb: &'a str,
    pub own: &'a str,
}

impl Policy {
    pub fn risk(&self, tool: Named) -> Risk {
        match self.stated(tool, |terms| terms.risk) {
            Some(Harm::Read) => Risk::Read,
            Some(Harm::Write) | None => Risk::Write,
            Some(Harm::Critical) => Risk::Critical,
        }
    }

    pub fn recovery(&self, tool: Named) -> Recovery {
        match (self.stated(tool, |terms| terms.repeat), self.risk(tool)) {
            (Some(Repeat::Safe), _) | (None, Risk::Read) => Recovery::Safe,
            _ => Recovery::Never,
        }
    }

    pub fn discloses(&self, tool: Named) -> bool {
        self.stated(tool, |terms| terms.discloses).unwrap_or(true)
    }

    /// What the closest entry says. Of two that are as close, the more cautious counts.
    fn stated<T: Ord>(&self, tool: Named, field: fn(&Terms) -> Option<T>) -> Option<T> {
        let naming = self.tools.iter().filter(|(key, _)| tool.is_named_by(key));
        let closeness = |key: &str| (!key.contains('*'), key.replace('*', "").len());
        let stated = naming.filter_map(|(key, terms)| Some((closeness(key), field(terms)?)));
        stated.max().map(|(_, value)| value).or_else(|| field(&self.all))
    }
}

impl Named<'_> {
    pub fn is_named_by(&self, key: &str) -> bool {
        let mut pieces = key.split('*').map(plain);
        let (first, last) = (pieces.next().unwrap_or_default(), pieces.next_back());
        let Some(last) = last else { return key == self.own || first == self.verb };
        let between = self.verb.strip_prefix(&first).and_then(|rest| rest.strip_suffix(&last));
        between.and_then(|rest| pieces.try_fold(rest, |rest, it| Some(rest.split_once(&it)?.1))).is_some()
    }
}

/// Reads one of an enum's words, in any letter case.
pub fn word<'de, D: Deserializer<'de>, T: DeserializeOwned>(from: D) -> Result<Option<T>, D::Error> {
    T::deserialize(String::deserialize(from)?.trim().to_lowercase().into_deserializer()).map(Some)
}
