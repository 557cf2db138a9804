//! The one way to GitHub. Every request is sent once, bounded in time and size, and paced.

mod download;
mod limits;
mod login;
mod remote;

use std::error::Error;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use chrono::{DateTime, Utc};
use http::{HeaderMap, HeaderValue, Method, header};
use http_body_util::{BodyExt, Limited};
use octocrab::Octocrab;
use octocrab::service::middleware::retry::RetryConfig;
use serde_json::Value;
use steward_api::{Attempt, Fault};
use tokio::sync::OnceCell;
use url::Url;

use self::limits::{Limits, Quota};
pub use self::login::{Actor, Login};
use self::login::{Bearer, Installations};
pub use self::remote::{Cache, Listing, Remote};
use crate::json::{Time, items};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: usize = 32 << 20;

pub struct Client {
    origin: String,
    /// What every path starts with, such as `/api/v3`.
    root: String,
    login: Login,
    installations: Installations,
    limits: Limits,
    octocrab: OnceCell<Octocrab>,
}

struct Request<'a> {
    method: Method,
    /// The path and query, from the origin.
    target: String,
    body: Option<Value>,
    accept: &'static str,
    etag: Option<HeaderValue>,
    /// Whether it changes anything, so that a lost answer leaves doubt.
    writes: bool,
    attempt: Option<&'a Attempt>,
    /// Whether the caller follows a redirect. No tool follows a rename: it would lead past what the gate ruled on.
    follows: bool,
}

impl Request<'_> {
    fn new(method: Method, target: String, body: Option<Value>) -> Self {
        let accept = "application/vnd.github+json";
        Self { method, target, body, accept, etag: None, writes: false, attempt: None, follows: false }
    }

    /// For when it may have arrived, and no outcome came back.
    fn lost(&self, why: &str) -> Fault {
        let why = format!("{} {}: {why}", self.method, self.path());
        if self.writes { Fault::Unknown(why) } else { Fault::retry(why) }
    }

    fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct Reply {
    status: u16,
    headers: HeaderMap,
    pub body: Value,
}

impl Reply {
    /// GitHub's clock.
    pub fn date(&self) -> Time {
        let date = self.header("date").and_then(|date| DateTime::parse_from_rfc2822(date).ok());
        date.map_or_else(Utc::now, Into::into)
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn next_page(&self) -> Option<&str> {
        let link = self.header("link")?.split('<').find(|link| link.contains(r#"rel="next""#))?;
        Some(link.split_once('>')?.0)
    }

    fn complaint(&self) -> String {
        let details = items(&self.body["errors"]).iter().map(|error| error.get("message").unwrap_or(error));
        let parts = [&self.body["message"]].into_iter().chain(details).filter(|part| !part.is_null());
        let parts: Vec<_> =
            parts.map(|part| part.as_str().map_or_else(|| part.to_string(), Into::into)).collect();
        format!("GitHub answered {} {}", self.status, parts.join(": ")).trim_end().chars().take(500).collect()
    }
}

/// A fault, and the status with which GitHub refused, for callers to whom some refusals are answers.
#[derive(Clone, Debug)]
pub struct Failure {
    pub refusal: Option<u16>,
    pub fault: Fault,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self { refusal: None, fault }
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        failure.fault
    }
}

/// Gives `None` when GitHub says that there is no such thing.
pub fn found<T>(result: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match result {
        Err(Failure { refusal: Some(404 | 410), .. }) => Ok(None),
        result => result.map(Some),
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Client {
    pub fn new(url: &Url, login: Login) -> Self {
        Self {
            origin: url.origin().ascii_serialization(),
            root: url.path().trim_end_matches('/').into(),
            login,
            installations: Installations::default(),
            limits: Limits::default(),
            octocrab: OnceCell::new(),
        }
    }

    /// Reads a path under the API's base.
    pub async fn get(&self, actor: Actor<'_>, path: &str) -> Result<Value, Failure> {
        Ok(self.call(actor, self.request(Method::GET, path, None)).await?.body)
    }

    /// How many more requests like one for this path GitHub will take, as it last said.
    pub fn allowance(&self, path: &str) -> Option<u64> {
        self.limits.allowance(Quota::of(None, path))
    }

    fn request<'a>(&self, method: Method, path: &str, body: Option<Value>) -> Request<'a> {
        Request::new(method, format!("{}{path}", self.root), body)
    }

    /// The target of a URL that GitHub gave. Our credentials follow no link to another host.
    fn target_of(&self, url: &str) -> Result<String, Fault> {
        let url = Url::parse(url).ok().filter(|url| url.origin().ascii_serialization() == self.origin);
        url.map(|url| url[url::Position::BeforePath..url::Position::AfterQuery].to_owned())
            .ok_or_else(|| Fault::Refused(format!("GitHub gave a link that leads away from {}", self.origin)))
    }

    async fn call(&self, actor: Actor<'_>, request: Request<'_>) -> Result<Reply, Failure> {
        let bearer = self.bearer(actor).await?;
        self.send(&bearer, request).await
    }

    async fn send(&self, bearer: &Bearer, request: Request<'_>) -> Result<Reply, Failure> {
        let octocrab = self.octocrab.get_or_try_init(async || self.connect()).await?;
        let quota = Quota::of(bearer.installation, request.path().trim_start_matches(&self.root));
        self.limits.admit(quota, request.writes)?;
        request.attempt.map(Attempt::depart).transpose()?;
        let reply = tokio::time::timeout(TIMEOUT, exchange(octocrab, bearer, &request)).await;
        let reply = reply.map_err(|_| request.lost("GitHub did not answer in time"))??;
        self.limits.observe(quota, &reply)?;

        let refused = |why: String| Failure {
            refusal: Some(reply.status),
            fault: Fault::Refused(format!("{} {}: {why}", request.method, request.path())),
        };
        match (reply.status, bearer.installation) {
            (200..=299 | 304, _) => Ok(reply),
            (401, Some(installation)) => {
                self.installations.forget(installation);
                Err(Fault::retry("GitHub no longer takes the App's token; the next try gets a new one")
                    .into())
            }
            (401, None) => {
                Err(Fault::Refused(format!("{}: check {}", reply.complaint(), self.login.keys())).into())
            }
            (301 | 302, _) if request.follows => Ok(reply),
            (300..=399, _) => Err(refused("it has been renamed or moved: use its new name".into())),
            (408 | 500.., _) => Err(request.lost(&reply.complaint()).into()),
            _ => Err(refused(reply.complaint())),
        }
    }

    fn connect(&self) -> Result<Octocrab, Fault> {
        let builder = Octocrab::builder().add_retry_config(RetryConfig::None);
        (builder.set_connect_timeout(Some(CONNECT_TIMEOUT)).base_uri(&self.origin))
            .and_then(|builder| builder.build())
            .map_err(|error| Fault::Refused(format!("cannot make a client for GitHub: {}", cause(&error))))
    }
}

async fn exchange(octocrab: &Octocrab, bearer: &Bearer, request: &Request<'_>) -> Result<Reply, Fault> {
    let mut builder = (http::Request::builder().method(&request.method).uri(&request.target))
        .header(header::AUTHORIZATION, &bearer.header)
        .header(header::ACCEPT, request.accept)
        .header("x-github-api-version", "2022-11-28");
    if let Some(etag) = &request.etag {
        builder = builder.header(header::IF_NONE_MATCH, etag);
    }
    let outgoing = octocrab.build_request(builder, request.body.as_ref());
    let outgoing = outgoing.map_err(|error| Fault::refused(cause(&error)))?;
    let response = octocrab.send(outgoing).await.map_err(|error| {
        let mut transport =
            causes(&error).filter_map(|it| it.downcast_ref::<hyper_util::client::legacy::Error>());
        if transport.any(|error| error.is_connect()) {
            Fault::retry(format!("cannot connect to GitHub: {}", cause(&error)))
        } else {
            request.lost(&cause(&error))
        }
    })?;
    let (head, body) = response.into_parts();
    let bytes = Limited::new(body, MAX_REPLY_BYTES).collect().await;
    let bytes = bytes.map_err(|error| request.lost(&cause(&*error)))?.to_bytes();
    let body = match serde_json::from_slice(&bytes) {
        Ok(body) => body,
        Err(_) if head.status.is_success() && head.status != 204 => {
            return Err(request.lost("the answer is not JSON"));
        }
        Err(_) => Value::Null,
    };
    Ok(Reply { status: head.status.as_u16(), headers: head.headers, body })
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// The innermost cause, which is the one that says what went wrong.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
