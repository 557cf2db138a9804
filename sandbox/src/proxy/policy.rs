//! Where a command may connect, and what is added on the way.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use http::{HeaderName, HeaderValue};
use url::{Host, Url};

/// The network of one command.
#[derive(Default)]
pub struct Network {
    pub open: Vec<Destination>,
    /// Those on its list that it may not reach this time, and why.
    pub closed: Vec<(Destination, String)>,
    pub injections: Vec<Injection>,
    /// PEM certificates to trust besides this machine's.
    pub authorities: String,
}

/// A header for the requests beneath one URL.
pub struct Injection {
    pub url: Url,
    pub name: HeaderName,
    pub value: HeaderValue,
}

#[derive(Clone, Default)]
pub struct Traffic {
    /// The entries that let something through.
    pub reached: BTreeSet<Destination>,
    /// Each in words.
    pub refused: BTreeSet<String>,
}

/// An entry of an allow-list: `packages.acme.example`, `*.mirror.example` or `10.0.0.7:8080`. With no port, it is 80 and 443.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Destination {
    host: String,
    subdomains: bool,
    port: Option<u16>,
}

impl Destination {
    /// As it is written, without the port.
    pub fn host(&self) -> String {
        format!("{}{}", if self.subdomains { "*." } else { "" }, self.host)
    }

    pub fn covers(&self, url: &Url) -> bool {
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default());
        let rest = host.trim_end_matches('.').strip_suffix(&self.host);
        rest.is_some_and(|rest| if self.subdomains { rest.ends_with('.') } else { rest.is_empty() })
            && port.is_some_and(|port| self.port.map_or([80, 443].contains(&port), |only| only == port))
    }
}

impl FromStr for Destination {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            let (subdomains, rest) =
                text.trim().strip_prefix("*.").map_or((false, text.trim()), |it| (true, it));
            let (host, port) = match rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) {
                Some((host, port)) => (host, Some(port.parse().ok()?)),
                None => (rest, None),
            };
            let host = Host::parse(host.trim_end_matches('.')).ok()?;
            let is_sound = match &host {
                Host::Domain(name) => !name.contains(['*', ',']),
                _ => !subdomains,
            };
            is_sound.then(|| Self { host: host.to_string(), subdomains, port })
        };
        read().ok_or_else(|| {
            format!("`{text}` is not a host; write one like `packages.acme.example`, `*.mirror.example` or `registry.acme.example:8443`")
        })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.host(), self.port.map(|port| format!(":{port}")).unwrap_or_default())
    }
}

impl Network {
    /// The entry that lets a request through, or why none does.
    pub(super) fn admit(&self, url: &Url) -> Result<&Destination, String> {
        self.open.iter().find(|it| it.covers(url)).ok_or_else(|| {
            let closed = self.closed.iter().find(|(it, _)| it.covers(url));
            let why = closed.map_or("it is not on the allow-list", |(_, why)| why);
            format!("{} was refused: {why}", url.origin().ascii_serialization())
        })
    }
}

impl Injection {
    /// A path that a lax server could take to lead elsewhere is beneath nothing.
    pub(super) fn covers(&self, url: &Url) -> bool {
        let rest = url.path().strip_prefix(self.url.path().trim_end_matches('/'));
        let is_plain = |rest: &str| !["..", "%2e", "%25"].iter().any(|it| rest.to_lowercase().contains(it));
        url.origin() == self.url.origin()
            && rest.is_some_and(|rest| (rest.is_empty() || rest.starts_with('/')) && is_plain(rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_covers_its_host_and_nothing_that_only_looks_like_it() {
        for (entry, url, covered) in [
            ("Registry.Example", "https://registry.example./simple", true),
            ("registry.example", "http://registry.example:8080/", false),
            ("registry.example", "https://files.registry.example/", false),
            ("registry.example", "https://registry.example.other.test/", false),
            ("registry.example:8443", "https://registry.example/", false),
            ("*.registry.example", "https://a.b.registry.example/", true),
            ("*.registry.example", "https://otherregistry.example/", false),
            ("[::1]:81", "http://[0::1]:81/", true),
        ] {
            assert_eq!(
                entry.parse::<Destination>().unwrap().covers(&url.parse().unwrap()),
                covered,
                "{entry} {url}"
            );
        }
        for wrong in ["", "*", "https://registry.example", "registry.example/simple", "a.example, b.example"]
        {
            assert!(wrong.parse::<Destination>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_secret_goes_only_beneath_its_url() {
        let url = "https://registry.example/team/".parse().unwrap();
        let injection = Injection { url, name: http::header::AUTHORIZATION, value: HeaderValue::from(1) };
        for (url, covered) in [
            ("https://registry.example/team/@acme%2fapi", true),
            ("https://registry.example/teams", false),
            ("https://registry.example/team/../other", false),
            ("https://registry.example/team/..%2fother", false),
            ("http://registry.example/team/a", false),
        ] {
            assert_eq!(injection.covers(&url.parse().unwrap()), covered, "{url}");
        }
    }
}
