//! An `[email.NAME]` section, as it is written. A value that is wrong by itself fails here, with its line.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU8;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use steward_api::{OneOrMany, Secret, one_or_many};
use url::{Host, Url};

use crate::address::Address;

/// One mailbox.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The mailbox's address, and the From of all that it sends.
    #[schemars(with = "String")]
    pub(crate) address: Address,
    /// Other addresses that lead here, such as a group's. Mail to them can be authenticated too.
    #[serde(default, deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) aliases: Vec<Address>,
    /// `imaps://HOST` for TLS (port 993) or `imap://HOST` for STARTTLS (143). Add `:PORT` for another.
    #[serde(deserialize_with = "imap")]
    #[schemars(with = "String")]
    pub(crate) imap: Server,
    /// `smtps://HOST` for TLS (465) or `smtp://HOST` for STARTTLS (587). Neither protocol has a plain mode.
    #[serde(deserialize_with = "smtp")]
    #[schemars(with = "String")]
    pub(crate) smtp: Server,
    /// The login name on both servers. By default, `address`.
    pub(crate) user: Option<String>,
    /// Set this or `oauth`.
    pub(crate) password: Option<Secret>,
    /// Logs in with XOAUTH2.
    pub(crate) oauth: Option<OAuth>,
    /// PEM certificates to trust beside the system's.
    pub(crate) ca_file: Option<PathBuf>,
    /// The folder to read, as the server lists it. By default, `INBOX`.
    pub(crate) folder: Option<String>,
    /// With several mailboxes, set it on the one that sends new mail, and that tools use unless told
    /// otherwise. An answer always leaves from its thread's mailbox.
    #[serde(default)]
    pub(crate) default: bool,
    /// Whether `NAME+TAG@DOMAIN` reaches the mailbox. By default, `true`.
    pub(crate) plus_addressing: Option<bool>,
    /// Let a reply token decide without an authenticated sender.
    #[serde(default)]
    pub(crate) token_suffices: bool,
    /// The authserv-id of your receiving server, or `topmost`.
    #[schemars(with = "Option<String>")]
    pub(crate) authentication_results: Option<ResultsSource>,
    /// Where DKIM keys are looked up: `system`, a resolver's `IP` or `IP:PORT`, or `off`. By default,
    /// `system`.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub(crate) dns: Dns,
    /// Keys to use without DNS: `{ "SELECTOR._domainkey.DOMAIN" = "v=DKIM1; k=rsa; p=…" }`.
    #[serde(default)]
    pub(crate) dkim_keys: BTreeMap<String, String>,
    /// Larger mail is skipped. By default, 25.
    pub(crate) max_megabytes: Option<NonZeroU8>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    /// The provider's token endpoint.
    #[serde(deserialize_with = "token_url")]
    #[schemars(with = "String")]
    pub token_url: Url,
    /// The OAuth client's id.
    pub client_id: String,
    /// The client's secret, if it has one.
    pub client_secret: Option<Secret>,
    /// What the mailbox's user consented to. With none, the client logs in as an app, by its own credentials.
    pub refresh_token: Option<Secret>,
    /// What to ask for with each token.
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
    pub fn parse(written: &str, protocol: &str, tls_port: u16, starttls_port: u16) -> Result<Self, String> {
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
    let unsafe_url = || D::Error::custom("`token_url` is sent secrets, so it must start with https://");
    Some(url).filter(safe_for_secrets).ok_or_else(unsafe_url)
}

pub fn safe_for_secrets(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)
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
