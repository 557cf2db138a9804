//! Names that are safe in a path, and have one spelling.

use std::borrow::Cow;
use std::fmt;
use std::num::NonZeroU64;
use std::ops::Deref;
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

    /// The resource of what is read at a ref, or else on the default branch.
    pub fn at(&self, name: Option<&Ref>) -> String {
        name.map_or_else(|| self.to_string(), |name| self.branch(name))
    }

    /// The resource of a branch, as `git.push` spells it.
    pub fn branch(&self, name: &str) -> String {
        format!("{self}#{name}")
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

/// A branch, a tag or a commit, by git's rules for names.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(description = "")]
pub struct Ref(String);

impl TryFrom<String> for Ref {
    type Error = String;

    fn try_from(given: String) -> Result<Self, String> {
        let name = given.trim();
        let is_part = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
        let is_name = name.len() <= 255
            && name.split('/').all(is_part)
            && !name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
            && !(name.contains("..") || name.contains("@{") || name.ends_with('.'));
        match name {
            _ if !is_name => Err(format!("{given:.300?} is not a name that git allows")),
            _ if name.starts_with("refs/") => {
                Err(format!("write {name:?} by its short name, without refs/…/"))
            }
            _ => Ok(Self(name.into())),
        }
    }
}

/// A commit that the caller has read: its id or the start of it, in lower case.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(description = "")]
pub struct Head(String);

impl TryFrom<String> for Head {
    type Error = &'static str;

    fn try_from(given: String) -> Result<Self, Self::Error> {
        let head = given.trim().to_ascii_lowercase();
        let is_id = (7..=64).contains(&head.len()) && head.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then_some(Self(head)).ok_or("`head` is a commit, as 7 or more hex digits: read it first")
    }
}

impl Deref for Ref {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Deref for Head {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}
