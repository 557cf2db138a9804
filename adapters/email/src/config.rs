//! An `[email.NAME]` section, as it is written. A value that is wrong by itself fails here, with its line.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU8;
use std::path::PathBuf;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use steward_api::{Secret, one_or_many};
use url::{Host, Url};

use crate::address::Address;

/// One mailbox. `docs/email.md` describes the keys.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub(crate) address: Address,
    #[serde(default, deserialize_with = "one_or_many")]
    pub(crate) aliases: Vec<Address>,
    #[serde(deserialize_with = "imap")]
    pub(crate) imap: Server,
    #[serde(deserialize_with = "smtp")]
    pub(crate) smtp: Server,
    pub(crate) user: Option<String>,
    pub(crate) password: Option<Secret>,
    pub(crate) oauth: Option<OAuth>,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) folder: Option<String>,
    #[serde(default)]
    pub(crate) default: bool,
    pub(crate) plus_addressing: Option<bool>,
    #[serde(default)]
    pub(crate) token_suffices: bool,
    pub(crate) authentication_results: Option<ResultsSource>,
    #[serde(default)]
    pub(crate) dns: Dns,
    #[serde(default)]
    pub(crate) dkim_keys: BTreeMap<String, String>,
    pub(crate) max_megabytes: Option<NonZeroU8>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    #[serde(deserialize_with = "token_url")]
    pub token_url: Url,
    pub client_id: String,
    pub client_secret: Option<Secret>,
    pub refresh_token: Option<Secret>,
    pub scope: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Server {
    pub host: String,
    pub port: u16,
    /// The connection starts plain and must be upgraded before anything else is said.
    pub starttls: bool,
}

impl Server {
    fn parse(written: &str, protocol: &str, tls_port: u16, starttls_port: u16) -> Result<Self, String> {
        let server = Url::parse(written).ok().and_then(|url| {
            let (starttls, usual_port) = match url.scheme().strip_prefix(protocol)? {
                "s" => (false, tls_port),
                "" => (true, starttls_port),
                _ => return None,
            };
            let bare = !url.authority().contains('@') && url.path().len() <= 1 && url.query().is_none();
            let host = url.host_str().filter(|_| bare)?.trim_matches(['[', ']']).to_ascii_lowercase();
            Some(Self { host, port: url.port().unwrap_or(usual_port), starttls })
        });
        server.ok_or_else(|| {
            format!("write \"{protocol}s://HOST\" for TLS or \"{protocol}://HOST\" for STARTTLS, with :PORT if need be")
        })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

fn imap<'de, D: Deserializer<'de>>(from: D) -> Result<Server, D::Error> {
    Server::parse(&String::deserialize(from)?, "imap", 993, 143).map_err(D::Error::custom)
}

fn smtp<'de, D: Deserializer<'de>>(from: D) -> Result<Server, D::Error> {
    Server::parse(&String::deserialize(from)?, "smtp", 465, 587).map_err(D::Error::custom)
}

fn token_url<'de, D: Deserializer<'de>>(from: D) -> Result<Url, D::Error> {
    let url = Url::deserialize(from)?;
    match url.scheme() {
        "https" => Ok(url),
        "http" if is_loopback(&url) => Ok(url),
        _ => Err(D::Error::custom("`token_url` is sent secrets, so it must start with https://")),
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Which Authentication-Results header the mailbox's own server writes.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub enum ResultsSource {
    /// The first, whoever it names. Microsoft's names nobody.
    Topmost,
    /// The first with this authserv-id.
    Id(String),
}

impl TryFrom<String> for ResultsSource {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        match written.trim().to_ascii_lowercase().as_str() {
            "topmost" => Ok(Self::Topmost),
            id if id.is_empty() || id.contains([' ', ';', '=']) => {
                Err("write the server's authserv-id, such as \"mx.google.com\", or \"topmost\"")
            }
            id => Ok(Self::Id(id.into())),
        }
    }
}

/// Where DKIM keys that are not pinned are looked up.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub enum Dns {
    #[default]
    System,
    Off,
    Resolver(SocketAddr),
}

impl TryFrom<String> for Dns {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        match written.trim().to_ascii_lowercase().as_str() {
            "system" => Ok(Self::System),
            "off" => Ok(Self::Off),
            address => address
                .parse()
                .or_else(|_| address.parse::<IpAddr>().map(|ip| SocketAddr::new(ip, 53)))
                .map(Self::Resolver)
                .map_err(|_| "write \"system\", \"off\", or a resolver's IP address, with :PORT if need be"),
        }
    }
}
