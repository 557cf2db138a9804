//! One spelling for each URL, so that spelling cannot dodge a scope.

use steward_api::Fault;
use url::{Host, Url};

const MAX_BYTES: usize = 8192;

/// What the gate rules on, and exactly what is then requested.
pub fn canonical(text: &str) -> Result<Url, Fault> {
    let refuse = |why: &str| Fault::Refused(format!("the URL {why}"));
    if text.len() > MAX_BYTES {
        return Err(refuse(&format!("is longer than {MAX_BYTES} bytes")));
    }
    let mut url = match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => url,
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            return Err(refuse("must start with http:// or https://"));
        }
        Err(error) => return Err(refuse(&format!("cannot be read: {error}"))),
    };
    if !url.username().is_empty() || url.password().is_some() {
        return Err(refuse("must not hold a user name or a password"));
    }
    let plainer_host = match url.host() {
        Some(Host::Domain(name)) => Some(name.trim_end_matches('.').to_owned()),
        Some(Host::Ipv6(address)) => address.to_ipv4_mapped().map(|address| address.to_string()),
        _ => None,
    };
    if let Some(host) = plainer_host {
        url.set_host(Some(&host)).map_err(|error| refuse(&format!("cannot be read: {error}")))?;
    }
    let unreserved = |it: char| it.is_ascii_alphanumeric() || "-._~".contains(it);
    url.set_path(&unescape(url.path(), unreserved));
    url.set_query(
        url.query().filter(|query| !query.is_empty()).map(|it| unescape(it, unreserved)).as_deref(),
    );
    url.set_fragment(None);
    Ok(url)
}

/// The URL, and also what a lax server would take it for, where that differs: many decode `%2F`, merge
/// slashes or drop `;parameters` before they route.
pub fn readings(url: &Url) -> Vec<String> {
    let path = unescape(url.path(), |it| it.is_ascii_graphic() && it != '%').replace('\\', "/");
    let mut lax_path = String::new();
    for segment in path.split('/').filter_map(|segment| segment.split(';').next()) {
        if !lax_path.ends_with('/') {
            lax_path.push('/');
        }
        lax_path.push_str(segment);
    }
    let mut lax = url.clone();
    lax.set_path(&lax_path);
    let mut readings = vec![url.to_string(), lax.into()];
    readings.dedup();
    readings
}

/// Decodes the escapes of `plain` characters, and writes every other escape one way.
fn unescape(text: &str, plain: impl Fn(char) -> bool) -> String {
    let mut pieces = text.split('%');
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (byte, rest) = match piece.get(..2).map(hex::decode) {
            Some(Ok(bytes)) => (bytes[0], &piece[2..]),
            _ => (b'%', piece),
        };
        result += &if plain(byte.into()) { char::from(byte).to_string() } else { format!("%{byte:02X}") };
        result += rest;
    }
    result
}
