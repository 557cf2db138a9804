//! Reads values as people write them in definitions.

use std::fmt::Display;
use std::str::FromStr;

use serde::de::{DeserializeOwned, Error, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use steward_api::{Audience, Place, one_or_many};

use super::cron::{self, Cron};
use super::when::{self, Timing};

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
    cron::zone(&String::deserialize(from)?).map(Some).map_err(D::Error::custom)
}

pub fn date<'de, D: Deserializer<'de>>(from: D) -> Result<Option<chrono::NaiveDate>, D::Error> {
    when::date(&String::deserialize(from)?).map(Some).map_err(D::Error::custom)
}

pub fn place<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Place>, D::Error> {
    let text = String::deserialize(from)?;
    match text.split_once(':').map(|(channel, rest)| (channel.trim().to_lowercase(), rest.trim())) {
        // Only Matrix has names in which letter case matters.
        Some((channel, rest)) if channel == "matrix" && !rest.is_empty() => {
            Ok(Some(Place::new(&channel, rest)))
        }
        Some((channel, rest)) if !rest.is_empty() => Ok(Some(Place::new(&channel, rest.to_lowercase()))),
        _ => Err(D::Error::custom(format!(
            "`{text}` is not a place; write one like `github:acme/api#42` or `email:team@acme.example`"
        ))),
    }
}

/// A crontab line, or words such as `every weekday at 9`.
pub fn repeating<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Cron>, D::Error> {
    let text = String::deserialize(from)?;
    match when::timing(&text, chrono::DateTime::UNIX_EPOCH, chrono_tz::UTC).map_err(D::Error::custom)? {
        Timing::Repeating(cron) => Ok(Some(cron)),
        Timing::Once(_) => {
            Err(D::Error::custom(format!("`{text}` happens once; write one like `every day at 9`")))
        }
    }
}

/// `public`, `team`, or the names of people.
pub fn audience<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Audience>, D::Error> {
    let names: Vec<_> =
        one_or_many::<D, String>(from)?.iter().map(|name| name.trim().to_lowercase()).collect();
    Ok(Some(match &names[..] {
        [one] if one == "public" => Audience::Public,
        [one] if one == "team" => Audience::Team,
        _ => Audience::Only(names.into_iter().collect()),
    }))
}
