//! The `[discord]` section, and the channel that it makes.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use steward_api::{Channel, Host, Secret};
use url::Url;

use crate::CHANNEL;
use crate::client::Client;
use crate::history::ReadHistory;
use crate::inbound::Gateway;
use crate::outbound::Messages;
use crate::spot::Spots;

const EVENTS: [(&str, &str); 5] = [
    (
        "message",
        "Somebody wrote. Discord's own notes, such as of pins and new members, are left out. Its data is `id`, \
         `text`, `username`, `bot`, `url` and `reply_to`.",
    ),
    ("edit", "Somebody changed a message. Its data is a message's."),
    ("command", "Somebody used the slash command. Its data is `id`, `text`, `username` and `bot`."),
    ("button", "Somebody pressed a button. Its data is a command's."),
    (
        "reaction",
        "Somebody reacted to a message of the bot's, while it was connected. Its data has `message` and `key`.",
    ),
];

/// The `[discord]` section of `steward.toml`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The bot's token.
    token: Secret,
    /// Ask for the message content intent. Enable it in the Developer Portal first, under Bot.
    #[serde(default)]
    message_content: bool,
    /// What stands in for `https://discord.com`, such as a proxy. The gateway is whichever that server names.
    /// `HTTPS_PROXY` and its like are not used.
    #[serde(default, deserialize_with = "base")]
    #[schemars(with = "Option<String>")]
    url: Option<Url>,
}

/// What the parts of the channel share.
pub struct Discord {
    /// What people call the bot.
    pub name: String,
    /// Whether to ask for the privileged intent, without which Discord withholds most messages' text.
    pub message_content: bool,
    pub attachment_limit: usize,
    pub client: Client,
    pub spots: Spots,
}

impl Config {
    /// Checks the section and makes the channel. It reads no secret and touches no network.
    pub fn channel(self, host: &mut Host) -> Result<Channel, String> {
        let name = host.name().to_owned();
        check_name(&name)?;
        let discord = Arc::new(Discord {
            name,
            message_content: self.message_content,
            attachment_limit: host.attachment_limit,
            client: Client::new(host.credential("discord.token", self.token), self.url),
            spots: Spots::default(),
        });
        let mut channel = Channel {
            name: CHANNEL,
            tools: vec![Arc::new(ReadHistory::new(discord.clone()))],
            voice: Some(Arc::new(Messages(discord.clone()))),
            events: EVENTS.map(|(kind, about)| (format!("{CHANNEL}.{kind}"), about.into())).into(),
            ..Channel::default()
        };
        channel.health.insert(CHANNEL.into(), discord.clone());
        channel.listeners.insert("gateway".into(), Arc::new(Gateway(discord)));
        Ok(channel)
    }
}

pub fn check_name(name: &str) -> Result<(), String> {
    let fits_a_command = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    match (1..=32).contains(&name.chars().count()) && name.chars().all(fits_a_command) {
        true => Ok(()),
        false => Err(format!(
            "[discord] makes the slash command /{name}, so `name` must be 1 to 32 letters, digits, - or _"
        )),
    }
}

fn base<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Url>, D::Error> {
    let is_base = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && !url.path().starts_with("/api")
            && (url.username(), url.password(), url.query(), url.fragment()) == ("", None, None, None)
    };
    (Url::parse(&String::deserialize(from)?).ok().filter(is_base).map(Some)).ok_or_else(|| {
        Error::custom(
            "expected what stands in for https://discord.com, without /api, such as http://proxy:3000",
        )
    })
}
