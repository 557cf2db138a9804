//! Discord's REST API, bounded in time. serenity builds the requests, but does not send them: its `Http`
//! either repeats writes or drops the wait that a rate limit names.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serenity::all::{ChannelId, LightMethod, Message, MessageId, Request, Route, UserId};
use steward_api::{Attempt, Credential, Fault};
use tokio::sync::OnceCell;
use url::Url;

/// The most that Discord lists at once.
pub const PAGE: usize = 100;
const TIME_LIMIT: Duration = Duration::from_secs(20);
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const CDN: [&str; 2] = ["https://cdn.discordapp.com", "https://media.discordapp.net"];

pub struct Client {
    token: Credential,
    url: Option<Url>,
    http: OnceLock<reqwest::Result<reqwest::Client>>,
    me: OnceCell<UserId>,
}

/// A fault, with what Discord answered if it did.
pub struct Failure {
    pub fault: Fault,
    status: Option<StatusCode>,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self { fault, status: None }
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        failure.fault
    }
}

/// Turns "there is no such thing" into `None`.
pub fn unless_gone<T>(result: Result<T, Failure>) -> Result<Option<T>, Fault> {
    match result {
        Err(Failure { status: Some(StatusCode::NOT_FOUND), .. }) => Ok(None),
        other => Ok(Some(other?)),
    }
}

pub fn get(route: Route<'_>) -> Request<'_> {
    Request::new(route, LightMethod::Get)
}

pub fn with_body<'a>(method: LightMethod, route: Route<'a>, body: &Value) -> Request<'a> {
    Request::new(route, method).body(Some(body.to_string().into_bytes()))
}

impl Client {
    pub fn new(token: Credential, url: Option<Url>) -> Self {
        Self { token, url, http: OnceLock::new(), me: OnceCell::new() }
    }

    pub fn authorization(&self) -> Result<String, Fault> {
        let token = self.token.reveal()?;
        Ok(format!("Bot {}", token.strip_prefix("Bot ").unwrap_or(&token)))
    }

    /// A request that is safe to repeat.
    pub async fn ask<T: DeserializeOwned>(&self, request: Request<'_>) -> Result<T, Failure> {
        self.exchange(request, Fault::retry).await
    }

    /// A request whose outcome is unknown if it left and was not plainly answered.
    pub async fn write<T: DeserializeOwned>(
        &self,
        request: Request<'_>,
        attempt: &Attempt,
    ) -> Result<T, Failure> {
        attempt.depart()?;
        self.exchange(request, Fault::Unknown).await
    }

    async fn exchange<T: DeserializeOwned>(
        &self,
        request: Request<'_>,
        doubt: fn(String) -> Fault,
    ) -> Result<T, Failure> {
        let is_pin = matches!(request.route_ref(), Route::ChannelPin { .. });
        let built = request.build(self.http()?, &self.authorization()?, self.url.as_ref().map(Url::as_str));
        let mut request = (built.ok().and_then(|it| it.build().ok()))
            .ok_or_else(|| Fault::refused("`discord.token` holds characters that no token has"))?;
        // serenity knows only the route that Discord has deprecated.
        if is_pin {
            let path = request.url().path().replace("/pins/", "/messages/pins/");
            request.url_mut().set_path(&path);
        }
        let broken = |error: reqwest::Error| match error.is_connect() {
            true => Fault::retry(format!("cannot reach Discord: {}", cause(error))),
            false => doubt(format!("no answer from Discord: {}", cause(error))),
        };
        let response = self.http()?.execute(request).await.map_err(broken)?;
        let status = response.status();
        let wait = response.headers().get("retry-after").and_then(|wait| wait.to_str().ok()?.parse().ok());
        let body: Value =
            serde_json::from_slice(&response.bytes().await.map_err(broken)?).unwrap_or_default();
        if status.is_success() {
            let unreadable = |error| doubt(format!("Discord's answer cannot be read: {error}")).into();
            return serde_json::from_value(body).map_err(unreadable);
        }
        let why = match body["message"].as_str() {
            Some(message) => {
                format!("Discord answered {}: {message}{}", status.as_u16(), hint(status, &body))
            }
            None => format!("Discord answered {status}"),
        };
        let fault = match status.as_u16() {
            429 => {
                let seconds = body["retry_after"].as_f64().or(wait).unwrap_or(5.0);
                Fault::Retry { after: Duration::try_from_secs_f64(seconds).ok(), why }
            }
            500.. => doubt(why),
            _ => Fault::Refused(why),
        };
        Err(Failure { fault, status: Some(status) })
    }

    /// Made on first use, because loading root certificates is slow.
    fn http(&self) -> Result<&reqwest::Client, Fault> {
        let http = self.http.get_or_init(|| {
            reqwest::Client::builder()
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none())
                .retry(reqwest::retry::never())
                .connect_timeout(CONNECT_LIMIT)
                .timeout(TIME_LIMIT)
                .build()
        });
        http.as_ref().map_err(|error| Fault::Refused(format!("cannot set up HTTP: {error}")))
    }

    pub async fn me(&self) -> Result<UserId, Fault> {
        #[derive(serde::Deserialize)]
        struct Me {
            id: UserId,
        }
        let ask = async || Ok(self.ask::<Me>(get(Route::UserMe)).await?.id);
        self.me.get_or_try_init(ask).await.copied()
    }

    /// The first `limit` messages past `after`, or else the latest. Oldest first.
    pub async fn messages(
        &self,
        channel_id: ChannelId,
        after: Option<MessageId>,
        limit: usize,
    ) -> Result<Vec<Listed>, Fault> {
        let mut params = vec![("limit", limit.to_string())];
        params.extend(after.map(|after| ("after", after.to_string())));
        let page: Vec<Value> =
            self.ask(get(Route::ChannelMessages { channel_id }).params(Some(params))).await?;
        let mut page: Vec<_> = page.into_iter().filter_map(Listed::read).collect();
        page.sort_by_key(|listed| listed.id);
        Ok(page)
    }

    /// A file of at most `limit` bytes from Discord's own servers. It carries no token.
    pub async fn download(&self, url: &str, limit: usize) -> Result<Vec<u8>, Fault> {
        let is_discords = |url: &Url| match &self.url {
            Some(base) if base.origin() == url.origin() => true,
            _ => CDN.contains(&url.origin().ascii_serialization().as_str()),
        };
        let url = Url::parse(url).ok().filter(is_discords);
        let url = url.ok_or_else(|| Fault::refused("it is not on Discord's servers"))?;
        let broken = |error| Fault::retry(format!("fetching it failed: {}", cause(error)));
        let mut response = self.http()?.get(url).send().await.map_err(broken)?;
        let status = response.status();
        if !status.is_success() {
            let why = format!("fetching it was answered with {status}");
            return Err(if status.is_server_error() { Fault::retry(why) } else { Fault::Refused(why) });
        }
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            bytes.extend(chunk);
            if bytes.len() > limit {
                return Err(Fault::refused("it is larger than Discord said, and over the limit"));
            }
        }
        Ok(bytes)
    }
}

/// One entry of a channel's history. One that cannot be read does not spoil its page.
pub struct Listed {
    pub id: MessageId,
    pub message: Result<Message, serde_json::Error>,
}

impl Listed {
    pub fn read(raw: Value) -> Option<Self> {
        let id = serde_json::from_value(raw["id"].clone()).ok()?;
        Some(Self { id, message: serde_json::from_value(raw) })
    }
}

/// Waits out brief trouble, in work that is safe to repeat.
pub async fn patiently<T, F: Future<Output = Result<T, Fault>>>(work: impl Fn() -> F) -> Result<T, Fault> {
    for pause in [100, 400, 1500].map(Duration::from_millis) {
        match work().await {
            Err(Fault::Retry { after, .. }) if after.is_none_or(|after| after <= TIME_LIMIT) => {
                tokio::time::sleep(after.unwrap_or(pause)).await;
            }
            outcome => return outcome,
        }
    }
    work().await
}

fn hint(status: StatusCode, body: &Value) -> &'static str {
    match body["code"].as_u64() {
        _ if status == StatusCode::UNAUTHORIZED => " (check `discord.token`)",
        Some(50001 | 50013 | 160002) => " (check the bot's permissions in that channel)",
        // Also the answer to a repeated post whose first copy is gone.
        Some(10008) => " (it was posted, and somebody has deleted it)",
        Some(50007 | 50278) => " (they must share a server with the bot, and allow direct messages from it)",
        Some(10013 | 50033) => {
            " (discord:ID is a person's direct messages; a channel is discord:SERVER/CHANNEL)"
        }
        _ => "",
    }
}

/// Without the URL, which may hold an interaction's token.
fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
