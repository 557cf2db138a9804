//! The `[github]` section, and the channel that it makes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use steward_api::{Channel, Host, OneOrMany, Secret, one_or_many};
use url::Url;

use crate::client::{Client, Login};
use crate::events::kinds;
use crate::files::Files;
use crate::health::Examiner;
use crate::hook::Webhook;
use crate::name::Repo;
use crate::people::People;
use crate::poll::Poller;
use crate::voice::Comments;
use crate::{CHANNEL, tools};

const DEFAULT_POLL: Duration = Duration::from_secs(30);

/// The `[github]` section of `steward.toml`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The token of an account for the bot alone, in place of `app_id` and `private_key`.
    token: Option<Secret>,
    /// The App's number.
    #[serde(default, deserialize_with = "app_id")]
    app_id: Option<u64>,
    /// The App's key, in PEM.
    private_key: Option<Secret>,
    /// The API's base. By default, `https://api.github.com`.
    #[serde(default = "github_com", deserialize_with = "api_base")]
    #[schemars(with = "Option<String>")]
    url: Url,
    /// What `/owner/name.git` is added to. By default, the site of `url`.
    #[serde(default, deserialize_with = "git_base")]
    #[schemars(with = "Option<String>")]
    git_url: Option<Url>,
    /// Without it there is no `/hooks/github`.
    webhook_secret: Option<Secret>,
    /// What is polled: by default an App's own, and none for a token. It restricts neither webhooks nor
    /// tools; a `scope` does.
    #[serde(default, deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    repositories: Vec<Repo>,
    /// The pause between rounds of polling, from `100ms` to `24h`. By default, `30s`.
    #[serde(default, deserialize_with = "interval")]
    #[schemars(with = "Option<String>")]
    poll: Option<Duration>,
}

/// What the parts of the channel share.
pub struct GitHub {
    /// What people call the bot.
    pub name: String,
    pub client: Client,
    pub people: People,
    pub files: Files,
    /// What `/owner/name.git` is added to.
    pub git_url: Url,
}

impl Config {
    /// Checks the section and makes the channel. It reads no secret and touches no network.
    pub fn channel(self, host: &mut Host) -> Result<Channel, String> {
        let login = match (self.token, self.app_id, self.private_key) {
            (Some(token), None, None) => Ok(Login::Token(host.credential("github.token", token))),
            (None, Some(id), Some(key)) => {
                Ok(Login::App { id, key: host.credential("github.private_key", key) })
            }
            (Some(_), ..) => Err("[github] takes either `token`, or `app_id` and `private_key`: remove one"),
            (None, Some(_), None) => Err("[github] has `app_id`, so it needs that App's `private_key`"),
            (None, None, Some(_)) => Err("[github] has `private_key`, so it needs that App's `app_id`"),
            (None, None, None) => Err("[github] needs `token`, or `app_id` and `private_key`"),
        }?;
        let repositories = BTreeSet::from_iter(self.repositories);
        let polls = !repositories.is_empty() || matches!(login, Login::App { .. });
        if !polls && self.poll.is_some() {
            return Err("[github] has `poll`, but a token polls only the `repositories` that you list".into());
        }

        let client = Client::new(&self.url, login);
        let files = Files::new(site_of(&self.url), host.attachment_limit);
        let (name, git_url) = (host.name().into(), self.git_url.unwrap_or_else(|| site_of(&self.url)));
        let github = Arc::new(GitHub { name, client, people: People::default(), files, git_url });
        let mut channel = Channel {
            name: CHANNEL,
            tools: tools::all(&github),
            voice: Some(Arc::new(Comments(github.clone()))),
            forge: Some(github.clone()),
            directory: Some(github.clone()),
            events: kinds::described(),
            ..Channel::default()
        };
        let (listed, has_webhook) = (repositories.clone(), self.webhook_secret.is_some());
        let examiner = Examiner { github: github.clone(), repositories: listed, has_webhook };
        channel.health.insert(CHANNEL.into(), Arc::new(examiner));
        if let Some(secret) = self.webhook_secret {
            let secret = host.credential("github.webhook_secret", secret);
            channel.hooks.insert(CHANNEL.into(), Arc::new(Webhook { github: github.clone(), secret, polls }));
        }
        if polls {
            let poller = Poller { github, repositories, interval: self.poll.unwrap_or(DEFAULT_POLL) };
            channel.listeners.insert("poll".into(), Arc::new(poller));
        }
        Ok(channel)
    }
}

pub fn github_com() -> Url {
    Url::parse("https://api.github.com").expect("it is a URL")
}

/// Where people see the pages of this API's GitHub.
pub fn site_of(api: &Url) -> Url {
    let mut site = api.clone();
    if let Some(host) =
        api.host_str().and_then(|host| host.strip_prefix("api.")).filter(|_| api.path() == "/")
    {
        site.set_host(Some(host)).ok();
    }
    site.set_path(api.path().trim_end_matches('/').trim_end_matches("/api/v3"));
    site
}

pub fn base(given: &str) -> Option<Url> {
    Url::parse(given).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password(), url.query(), url.fragment()) == ("", None, None, None)
    })
}

pub fn api_of(given: &str) -> Result<Url, &'static str> {
    let api = base(given).filter(|url| url.host_str() != Some("github.com"));
    api.ok_or("expected the API's base, such as https://api.github.com or https://HOST/api/v3")
}

fn api_base<'de, D: Deserializer<'de>>(from: D) -> Result<Url, D::Error> {
    api_of(&String::deserialize(from)?).map_err(Error::custom)
}

fn git_base<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Url>, D::Error> {
    base(&String::deserialize(from)?).map(Some).ok_or_else(|| {
        Error::custom("expected what comes before /owner/name.git, with no login, such as https://github.com")
    })
}

fn app_id<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    let given = serde_json::Value::deserialize(from)?;
    let id = given.as_u64().or_else(|| given.as_str()?.trim().parse().ok());
    id.map(Some).ok_or_else(|| Error::custom("expected the number that the App's settings call App ID"))
}

fn interval<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    let given = serde_json::Value::deserialize(from)?;
    let interval = given.as_str().and_then(|text| humantime::parse_duration(&text.to_lowercase()).ok());
    let allowed = Duration::from_millis(100)..=Duration::from_secs(24 * 60 * 60);
    (interval.filter(|interval| allowed.contains(interval)).map(Some))
        .ok_or_else(|| Error::custom(r#"expected a duration from "100ms" to "24h", such as "30s""#))
}
