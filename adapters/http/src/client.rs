//! One request and its answer, bounded in time and size. Nothing here retries or follows a redirect.

use std::error::Error;
use std::sync::LazyLock;
use std::time::Duration;

use chrono::{DateTime, Utc};
use http::header::{CONTENT_TYPE, HeaderName, RETRY_AFTER};
use reqwest::{Client, Response};
use serde_json::{Value, json};
use steward_api::Fault;

/// For a request with all its redirects.
pub const TIME_LIMIT: Duration = Duration::from_secs(30);
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const MAX_BODY_BYTES: usize = 64 << 10;

/// Made on first use, because loading root certificates is slow.
pub fn client() -> Result<&'static Client, Fault> {
    static CLIENT: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| {
        Client::builder()
            .user_agent(concat!("steward/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_LIMIT)
            // A kept connection that the server has closed would leave a POST in doubt for no reason.
            .pool_max_idle_per_host(0)
            .build()
    });
    CLIENT.as_ref().map_err(|error| Fault::Refused(format!("cannot set up HTTP: {}", cause(error))))
}

pub fn cause(error: &reqwest::Error) -> String {
    let chain = std::iter::successors(Some(error as &dyn Error), |error| (*error).source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

pub fn header(response: &Response, name: HeaderName) -> Option<String> {
    response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into())
}

pub fn retry_after(response: &Response) -> Option<Duration> {
    let text = header(response, RETRY_AFTER)?;
    let until = || (DateTime::parse_from_rfc2822(&text).ok()?.to_utc() - Utc::now()).to_std().ok();
    text.parse().map(Duration::from_secs).ok().or_else(until)
}

/// What a model is told of an answer.
pub async fn read(mut response: Response) -> reqwest::Result<Value> {
    let mut page = json!({
        "url": response.url(),
        "status": response.status().as_u16(),
        "content_type": header(&response, CONTENT_TYPE),
    });
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_BODY_BYTES {
            bytes.truncate(MAX_BODY_BYTES);
            page["note"] = format!("the body was cut after {MAX_BODY_BYTES} bytes").into();
            break;
        }
    }
    let mut bounded = http::Response::new(bytes);
    *bounded.headers_mut() = response.headers().clone();
    page["body"] = Response::from(bounded).text().await?.into();
    Ok(page)
}
