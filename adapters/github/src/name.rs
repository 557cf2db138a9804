//! Names that are safe in a path, and have one spelling.

use std::borrow::Cow;
use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use steward_api::{Fault, Place};

use crate::CHANNEL;

/// `owner/name`, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Repo(String);

impl Repo {
    pub fn owner(&self) -> &str {
        self.0.split_once('/').map_or("", |(owner, _)| owner)
    }

    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or("", |(_, name)| name)
    }

    /// The resource of an issue or pull request.
    pub fn thread(&self, number: impl fmt::Display) -> String {
        format!("{self}#{number}")
    }
}

impl FromStr for Repo {
    type Err = String;

    fn from_str(given: &str) -> Result<Self, String> {
        let repo = given.trim().to_ascii_lowercase();
        let is_name = |name: &str| {
            (1..=100).contains(&name.len())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
                && !matches!(name, "." | "..")
                && !name.ends_with(".git")
        };
        match repo.split_once('/') {
            Some((owner, name)) if is_login(owner) && is_name(name) => Ok(Self(repo)),
            _ => Err(format!("{given:?} is not a repository: write owner/name, such as acme/api")),
        }
    }
}

impl TryFrom<String> for Repo {
    type Error = String;

    fn try_from(given: String) -> Result<Self, String> {
        given.parse()
    }
}

impl fmt::Display for Repo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl JsonSchema for Repo {
    fn schema_name() -> Cow<'static, str> {
        "Repo".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "description": "owner/name" })
    }
}

pub fn is_login(login: &str) -> bool {
    (1..=100).contains(&login.len())
        && login.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// The issue or pull request that a place is.
pub fn thread_at(place: &Place) -> Result<(Repo, NonZeroU64), Fault> {
    let parts = place.rest().split_once('#').and_then(|(repo, number)| Some((repo, number.parse().ok()?)));
    let (repo, number) = parts.ok_or_else(|| {
        Fault::Refused(format!(
            "nothing can be posted in {place}: name an issue or pull request, as in {CHANNEL}:acme/api#42"
        ))
    })?;
    Ok((repo.parse().map_err(Fault::Refused)?, number))
}

/// Text as one segment of a path, or one value in a query.
pub fn escaped(text: &str) -> impl fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED)
}
