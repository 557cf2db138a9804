//! Mail addresses, in the one spelling that Steward compares and sends to.

use std::fmt;

use serde::Deserialize;
use steward_api::Account;

use crate::{CHANNEL, text};

const MAX_LOCAL_OCTETS: usize = 64;
const MAX_OCTETS: usize = 254;

/// A plain `local@domain` in lower-case ASCII. It cannot hold a display name, a second address or a line
/// break, nor the `%` and `!` by which some servers would route it to a domain other than its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(String);

impl Address {
    pub fn parse(written: &str) -> Result<Self, String> {
        let in_atom = |c: char| c.is_ascii_alphanumeric() || "#$&'*+-/=?^_{|}~".contains(c);
        let is_atom = |atom: &str| !atom.is_empty() && atom.chars().all(in_atom);
        let plain = written.split_once('@').is_some_and(|(local, domain)| {
            local.len() <= MAX_LOCAL_OCTETS && local.split('.').all(is_atom) && is_domain(domain)
        });
        if plain && written.len() <= MAX_OCTETS {
            Ok(Self(written.to_ascii_lowercase()))
        } else {
            let shown = text::line(written);
            Err(format!("`{shown}` is not a plain mail address: write it as name@example.org, in ASCII"))
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn domain(&self) -> &str {
        self.parts().1
    }

    /// `local+tag@domain`, if that fits.
    pub fn tagged(&self, tag: &str) -> Option<Self> {
        let (local, domain) = self.parts();
        Self::parse(&format!("{local}+{tag}@{domain}")).ok()
    }

    /// Whether `other` is this address, with or without a `+tag`.
    pub fn receives(&self, other: &Self) -> bool {
        let ((local, domain), (other_local, other_domain)) = (self.parts(), other.parts());
        let tag = other_local.strip_prefix(local);
        domain == other_domain && tag.is_some_and(|tag| tag.is_empty() || tag.starts_with('+'))
    }

    /// As it may be stored: without a reply token.
    pub fn shown(&self) -> String {
        text::line(self).replace("+[token]@", "@")
    }

    pub fn account(&self) -> Account {
        Account { channel: CHANNEL.into(), id: self.0.clone(), name: self.0.clone() }
    }

    /// For a scope, in which `/`, `#` and `?` would start something beneath another address.
    pub fn resource(&self) -> String {
        self.0.replace('/', "%2F").replace('#', "%23").replace('?', "%3F")
    }

    fn parts(&self) -> (&str, &str) {
        self.0.split_once('@').expect("an address has an @")
    }
}

fn is_domain(name: &str) -> bool {
    name.split('.').all(|label| {
        (1..=63).contains(&label.len()) && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    })
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        Self::parse(written.trim())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
