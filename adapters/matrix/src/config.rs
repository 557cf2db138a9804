//! The `[matrix]` section, and the channel that it makes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use matrix_sdk::ruma::{OwnedUserId, UserId};
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use steward_api::{Channel, Credential, Host, Secret};
use url::Url;

use crate::CHANNEL;
use crate::history::ReadHistory;
use crate::keys::Folder;
use crate::listen::Rooms;
use crate::session::Connection;
use crate::voice::Notices;

const LISTENER: &str = "sync";
const DEFAULT_KEY_WAIT: Duration = Duration::from_secs(10 * 60);
const EVENTS: [(&str, &str); 4] = [
    (
        "message",
        "Somebody wrote. Its data is `room`, `thread`, `sender`, `message` (its id), `text`, `msgtype` and `reply_to`.",
    ),
    ("edit", "Somebody changed a message of their own. Its data is that message's."),
    (
        "reaction",
        "Somebody reacted. Its data is `room`, `thread`, `sender`, `message`, `key` and `to` (that message's sender).",
    ),
    ("invitation", "Somebody invited the bot. Its data is `room`, `thread`, `sender` and `direct`."),
];

/// The `[matrix]` section of `steward.toml`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The URL of the client API.
    #[serde(deserialize_with = "base_url")]
    #[schemars(with = "String")]
    homeserver: Url,
    /// The bot's whole user id.
    #[serde(deserialize_with = "user_id")]
    #[schemars(with = "String")]
    user: OwnedUserId,
    /// Steward logs in once, and again only if its device is logged out.
    password: Option<Secret>,
    /// In place of `password`: a lasting access token whose device no other client has used.
    token: Option<Secret>,
    /// Opens the account's cross-signing keys and key backup. By default, the one in `data_dir`.
    recovery_key: Option<Secret>,
    /// How long an encrypted message waits for its key, from `1s` to `24h`. By default, `10m`.
    #[serde(default, deserialize_with = "wait")]
    #[schemars(with = "Option<String>")]
    key_wait: Option<Duration>,
}

pub struct Settings {
    pub homeserver: Url,
    pub user: OwnedUserId,
    pub login: Login,
    pub recovery_key: Option<Credential>,
    pub key_wait: Duration,
    /// What people call the bot.
    pub name: String,
    pub folder: PathBuf,
    pub attachment_limit: usize,
}

pub enum Login {
    Password(Credential),
    Token(Credential),
}

impl Config {
    /// Checks the section and makes the channel. It reads no secret and touches no network.
    pub fn channel(self, host: &mut Host) -> Result<Channel, String> {
        let login = match (self.password, self.token) {
            (Some(password), None) => Ok(Login::Password(host.credential("matrix.password", password))),
            (None, Some(token)) => Ok(Login::Token(host.credential("matrix.token", token))),
            (Some(_), Some(_)) => Err("[matrix] takes either `password` or `token`: remove one"),
            (None, None) => Err("[matrix] needs `password` or `token`"),
        }?;
        let settings = Arc::new(Settings {
            homeserver: self.homeserver,
            user: self.user,
            login,
            recovery_key: self.recovery_key.map(|key| host.credential("matrix.recovery_key", key)),
            key_wait: self.key_wait.unwrap_or(DEFAULT_KEY_WAIT),
            name: host.name().into(),
            folder: host.data_dir.join(CHANNEL),
            attachment_limit: host.attachment_limit,
        });
        let connection = Connection::default();
        let mut channel = Channel {
            name: CHANNEL,
            tools: vec![Arc::new(ReadHistory::new(connection.clone()))],
            voice: Some(Arc::new(Notices(connection.clone()))),
            keys: Some(Arc::new(Folder(settings.clone()))),
            resident: Some(LISTENER.into()),
            events: EVENTS.map(|(kind, about)| (format!("{CHANNEL}.{kind}"), about.into())).into(),
            ..Channel::default()
        };
        channel.health.insert(CHANNEL.into(), settings.clone());
        channel.listeners.insert(LISTENER.into(), Arc::new(Rooms { settings, connection }));
        Ok(channel)
    }
}

impl Settings {
    /// The address of a path below `/_matrix/client`.
    pub fn url(&self, path: &str) -> String {
        format!("{}/_matrix/client/{path}", self.homeserver.as_str().trim_end_matches('/'))
    }
}

pub fn homeserver(given: &str) -> Result<Url, &'static str> {
    let is_base = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && !url.path().contains("/_matrix")
            && (url.username(), url.password(), url.query(), url.fragment()) == ("", None, None, None)
    };
    Url::parse(given)
        .ok()
        .filter(is_base)
        .ok_or("expected the homeserver's URL, such as https://matrix.example.org")
}

pub fn user(given: &str) -> Result<OwnedUserId, &'static str> {
    UserId::parse(given.trim().to_lowercase())
        .map_err(|_| "expected a whole user id, such as @steward:example.org")
}

fn base_url<'de, D: Deserializer<'de>>(from: D) -> Result<Url, D::Error> {
    homeserver(&String::deserialize(from)?).map_err(Error::custom)
}

fn user_id<'de, D: Deserializer<'de>>(from: D) -> Result<OwnedUserId, D::Error> {
    user(&String::deserialize(from)?).map_err(Error::custom)
}

fn wait<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    let given = serde_json::Value::deserialize(from)?;
    let wait = given.as_str().and_then(|text| humantime::parse_duration(&text.to_lowercase()).ok());
    let allowed = Duration::from_secs(1)..=Duration::from_secs(24 * 60 * 60);
    (wait.filter(|wait| allowed.contains(wait)).map(Some))
        .ok_or_else(|| Error::custom(r#"expected a duration from "1s" to "24h", such as "10m""#))
}
