//! Reads values as people write them in definitions.

use std::fmt::Display;
use std::str::FromStr;

use serde::de::{DeserializeOwned, Error, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use steward_api::{Place, one_or_many};

/// Serialises a type as its text, through `Display` and `FromStr`.
macro_rules! as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.trim().parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use as_text;

/// One of a fixed set of words, in any letter case.
pub fn word<'de, D: Deserializer<'de>, T: DeserializeOwned>(from: D) -> Result<Option<T>, D::Error> {
    T::deserialize(String::deserialize(from)?.trim().to_lowercase().into_deserializer()).map(Some)
}

pub fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(from: D) -> Result<Option<T>, D::Error> {
    String::deserialize(from)?.parse().map(Some).map_err(D::Error::custom)
}

pub fn name<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(from)?.map(|name| name.trim().to_lowercase()))
}

pub fn names<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    Ok(one_or_many::<D, String>(from)?.iter().map(|name| name.trim().to_lowercase()).collect())
}

pub fn zone<'de, D: Deserializer<'de>>(from: D) -> Result<Option<chrono_tz::Tz>, D::Error> {
    super::cron::zone(&String::deserialize(from)?).map(Some).map_err(D::Error::custom)
}

pub fn date<'de, D: Deserializer<'de>>(from: D) -> Result<Option<chrono::NaiveDate>, D::Error> {
    super::when::date(&String::deserialize(from)?).map(Some).map_err(D::Error::custom)
}

pub fn place<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Place>, D::Error> {
    let text = String::deserialize(from)?.trim().to_lowercase();
    match text.split_once(':') {
        Some((channel, rest)) if !rest.trim().is_empty() => Ok(Some(Place::new(channel, rest.trim()))),
        _ => Err(D::Error::custom(format!(
            "`{text}` is not a place; write one like `github:acme/api#42` or `email:team@acme.example`"
        ))),
    }
}
