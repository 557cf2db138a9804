//! `http.get` and `http.post`.
//!
//! A fault has no author, so it never quotes a server: its words reach a model only in a receipt.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use http::StatusCode;
use http::header::{CONTENT_TYPE, LOCATION};
use reqwest::Response;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{
    Account, Attempt, Author, Call, Channel, Fault, Preview, Receipt, Recovery, Risk, Seen, Spec, Standing,
    Tool, parse_args,
};
use url::Url;

use crate::address::{canonical, readings};
use crate::client::{TIME_LIMIT, cause, client, header, read, retry_after};

const CHANNEL: &str = "http";
const MAX_REDIRECTS: usize = 10;
const MAX_POST_BYTES: usize = 1 << 20;

pub fn tools() -> Channel {
    let get = Spec::new::<GetArgs>("http.get", "Fetch a URL.", Risk::Read, Recovery::Safe);
    let get = Spec { discloses: true, ..get };
    let post = Spec::new::<PostArgs>("http.post", "POST a body to a URL.", Risk::Write, Recovery::Never);
    Channel { name: CHANNEL, tools: vec![Arc::new(Get(get)), Arc::new(Post(post))], ..Channel::default() }
}

struct Get(Spec);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GetArgs {
    url: String,
}

impl Get {
    fn url(args: &Value) -> Result<Url, Fault> {
        canonical(&parse_args::<GetArgs>(args)?.url)
    }
}

#[async_trait]
impl Tool for Get {
    fn spec(&self) -> &Spec {
        &self.0
    }

    fn resources(&self, args: &Value) -> Result<Vec<String>, Fault> {
        Ok(readings(&Self::url(args)?))
    }

    async fn preview(&self, args: &Value) -> Result<Preview, Fault> {
        Ok(Preview { text: format!("GET {}", code(Self::url(args)?.as_str(), " ")), pin: None })
    }

    async fn perform(&self, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let mut trip = Trip::new(call, attempt);
        let page = trip.get(Self::url(&call.args)?).await?;
        Ok(trip.receipt(page))
    }

    async fn observe(&self, _: &Call) -> Result<Seen, Fault> {
        Ok(Seen::CannotTell)
    }
}

struct Post(Spec);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PostArgs {
    url: String,
    /// A JSON value, or a string to send as it is.
    body: Value,
}

struct Outgoing {
    url: Url,
    content_type: &'static str,
    body: String,
}

impl Outgoing {
    fn new(args: &Value) -> Result<Self, Fault> {
        let PostArgs { url, body } = parse_args(args)?;
        // Models often write a JSON body as a string.
        let holds_json = |text| matches!(serde_json::from_str(text), Ok(Value::Object(_) | Value::Array(_)));
        let (content_type, body) = match &body {
            Value::String(text) if holds_json(text) => ("application/json", text.clone()),
            Value::String(text) => ("text/plain; charset=utf-8", text.clone()),
            value => ("application/json", value.to_string()),
        };
        if body.len() > MAX_POST_BYTES {
            return Err(Fault::Refused(format!("the body is over {MAX_POST_BYTES} bytes")));
        }
        Ok(Self { url: canonical(&url)?, content_type, body })
    }
}

#[async_trait]
impl Tool for Post {
    fn spec(&self) -> &Spec {
        &self.0
    }

    fn resources(&self, args: &Value) -> Result<Vec<String>, Fault> {
        Ok(readings(&Outgoing::new(args)?.url))
    }

    async fn preview(&self, args: &Value) -> Result<Preview, Fault> {
        let Outgoing { url, body, .. } = Outgoing::new(args)?;
        Ok(Preview {
            text: format!("POST to {}\n\n{}", code(url.as_str(), " "), code(&body, "\n")),
            pin: None,
        })
    }

    async fn perform(&self, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let mut trip = Trip::new(call, attempt);
        let answer = trip.post(Outgoing::new(&call.args)?).await?;
        Ok(trip.receipt(answer))
    }

    async fn observe(&self, _: &Call) -> Result<Seen, Fault> {
        Ok(Seen::CannotTell)
    }
}

/// One request and the redirects that follow from it.
struct Trip<'a> {
    call: &'a Call,
    attempt: &'a Attempt,
    ends: Instant,
    hosts_heard: BTreeSet<String>,
}

impl<'a> Trip<'a> {
    fn new(call: &'a Call, attempt: &'a Attempt) -> Self {
        Self { call, attempt, ends: Instant::now() + TIME_LIMIT, hosts_heard: BTreeSet::new() }
    }

    async fn send(&mut self, request: reqwest::RequestBuilder) -> reqwest::Result<Response> {
        let response = request.timeout(self.ends.saturating_duration_since(Instant::now())).send().await?;
        self.hosts_heard.extend(response.url().host_str().map(String::from));
        Ok(response)
    }

    async fn get(&mut self, mut url: Url) -> Result<Value, Fault> {
        for _ in 0..=MAX_REDIRECTS {
            let site = site(&url);
            let failed = |error| Fault::retry(format!("cannot fetch from {site}: {}", cause(&error)));
            let response = self.send(client()?.get(url)).await.map_err(failed)?;
            let status = response.status();
            if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
                return Err(Fault::Retry {
                    after: retry_after(&response),
                    why: format!("{site} answered {status}"),
                });
            }
            match self.redirect(&response)? {
                Some(target) => url = target,
                None => return read(response).await.map_err(failed),
            }
        }
        Err(Fault::Refused(format!("gave up after {MAX_REDIRECTS} redirects")))
    }

    async fn post(&mut self, Outgoing { url, content_type, body }: Outgoing) -> Result<Value, Fault> {
        let site = site(&url);
        let request = client()?.post(url).header(CONTENT_TYPE, content_type).body(body);
        self.attempt.depart()?;
        let response = self.send(request).await.map_err(|error| match cause(&error) {
            cause if error.is_connect() => Fault::retry(format!("cannot connect to {site}: {cause}")),
            cause => Fault::Unknown(format!("the POST left for {site} and no answer came: {cause}")),
        })?;
        let status = response.status();
        let answered = format!("the POST was sent, and {site} answered {status}");
        // From here the status decides the outcome, whatever becomes of the rest of the answer.
        let mut answer = json!({ "url": response.url(), "status": status.as_u16() });
        match status.as_u16() {
            200..300 => match read(response).await {
                Ok(page) => {
                    if page["body"].as_str().is_some_and(is_bare_acknowledgement) {
                        self.hosts_heard.clear();
                    }
                    answer = page;
                }
                Err(error) => {
                    answer["note"] = format!("{answered}, but its body broke off: {}", cause(&error)).into()
                }
            },
            302 | 303 => match self.result_page(&response).await {
                Ok(page) => answer["redirected_to"] = page,
                Err(fault) => {
                    answer["note"] = format!("{answered}; the page it points to was not read: {fault}").into()
                }
            },
            300..400 => {
                return Err(Fault::Refused(format!("{answered}: it was not sent on to the new address")));
            }
            400..500 => return Err(Fault::Refused(answered)),
            _ => return Err(Fault::Unknown(format!("{answered}: it may have taken effect"))),
        }
        Ok(answer)
    }

    async fn result_page(&mut self, response: &Response) -> Result<Value, Fault> {
        self.get(self.redirect(response)?.ok_or_else(|| Fault::refused("it names none"))?).await
    }

    /// Where a redirect leads, provided that the gate would have let the call go there.
    fn redirect(&self, response: &Response) -> Result<Option<Url>, Fault> {
        let Some(location) = header(response, LOCATION).filter(|_| response.status().is_redirection()) else {
            return Ok(None);
        };
        let from = site(response.url());
        let target =
            response.url().join(&location).map_err(Fault::refused).and_then(|it| canonical(it.as_str()));
        let target =
            target.map_err(|why| Fault::Refused(format!("cannot follow a redirect from {from}: {why}")))?;
        let mut args = self.call.args.clone();
        args["url"] = target.as_str().into();
        if !(self.attempt.allows)(&args) {
            let to = site(&target);
            return Err(Fault::Refused(format!("{from} redirects to a URL at {to} that is out of scope")));
        }
        Ok(Some(target))
    }

    fn receipt(self, data: Value) -> Receipt {
        let author = |host: String| Author {
            account: Account { channel: CHANNEL.into(), id: host.clone(), name: host },
            standing: Standing::Outsider,
        };
        Receipt { authors: self.hosts_heard.into_iter().map(author).collect(), ..data.into() }
    }
}

/// Such as nothing, `ok` or `{"status":"ok"}`, which hold no words of the site's own.
fn is_bare_acknowledgement(body: &str) -> bool {
    const WORDS: [&str; 9] =
        ["ok", "true", "status", "success", "result", "accepted", "created", "done", "received"];
    let mut words = body.split(|c: char| c.is_ascii_whitespace() || "{}\":,.!".contains(c));
    body.len() <= 64
        && words.all(|word| word.is_empty() || WORDS.iter().any(|known| word.eq_ignore_ascii_case(known)))
}

fn site(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// Markdown code that `text` cannot break out of: a span when `gap` is a space, a block when it is a newline.
fn code(text: &str, gap: &str) -> String {
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    match (longest, gap) {
        (0, " ") => format!("`{text}`"),
        _ => format!("{0}{gap}{text}{gap}{0}", "`".repeat(longest.max(2) + 1)),
    }
}
