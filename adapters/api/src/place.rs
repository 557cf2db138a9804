//! Where things happen, who is there, and who can see it.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Where a conversation happens, as `channel:rest`. Only the channel knows what the rest means.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Place(String);

impl Place {
    pub fn new(channel: &str, rest: impl fmt::Display) -> Self {
        Self(format!("{channel}:{rest}"))
    }

    pub fn channel(&self) -> &str {
        self.0.split_once(':').map_or("", |(channel, _)| channel)
    }

    pub fn rest(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(_, rest)| rest)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for Place {
    fn from(place: String) -> Self {
        Self(place)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Somebody's identity on one channel.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    pub channel: String,
    /// What the service never gives to anyone else: GitHub's numeric id, a mail address in lower case.
    pub id: String,
    /// What a person's definition calls the account: a login, or the address again. Never a display name.
    pub name: String,
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.channel, self.name)
    }
}

/// Who can see a place or a piece of data.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    #[default]
    Public,
    Team,
    /// These accounts alone, each as `channel:name`. The core puts a linked person's own name in its place.
    Only(BTreeSet<String>),
}

impl Audience {
    pub fn only<'a>(accounts: impl IntoIterator<Item = &'a Account>) -> Self {
        Self::Only(accounts.into_iter().map(Account::to_string).collect())
    }

    /// Whether all of `viewers` may see it.
    pub fn includes(&self, viewers: &Self) -> bool {
        self.narrowed(viewers) == *viewers
    }

    /// Who may see something that was made from both. An account that no person stands for is not of the team.
    pub fn narrowed(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Public, only) | (only, Self::Public) => only.clone(),
            (Self::Team, Self::Team) => Self::Team,
            (Self::Only(ours), Self::Only(theirs)) => Self::Only(ours & theirs),
            (Self::Team, Self::Only(names)) | (Self::Only(names), Self::Team) => {
                Self::Only(names.iter().filter(|name| !name.contains(':')).cloned().collect())
            }
        }
    }
}
