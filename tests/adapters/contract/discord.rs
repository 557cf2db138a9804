use std::collections::BTreeMap;

use steward_api::{Channel, Host};

use super::{Carrier, Service};
use crate::support::discord::{self, Discord};

contract!(Server, with files);

struct Server {
    discord: Discord,
    general: discord::Channel,
}

impl Service for Server {
    async fn start() -> Self {
        let discord = Discord::start().await;
        Self { general: discord.channel(), discord }
    }

    fn channel(&self, host: &mut Host) -> Channel {
        let mut file: BTreeMap<String, steward_discord::Config> =
            toml::from_str(&self.discord.config()).unwrap();
        file.remove("discord").unwrap().channel(host).unwrap()
    }

    async fn say(&self, text: &str) {
        self.discord.say("dana", &self.general, &format!("@steward {text}"));
    }

    async fn send_file(&self, name: &str, text: &str) {
        self.discord.attach(
            "dana",
            &self.general,
            "@steward see this",
            &[(name, "text/plain", text.as_bytes())],
        );
    }

    async fn heard(&self) -> Vec<String> {
        self.discord.posts(&self.general).into_iter().map(|post| post.content).collect()
    }

    fn withhold_answer(&self) -> impl Future<Output = ()> {
        self.discord.withhold_answer("POST", "/messages")
    }

    fn mentions(&self) -> String {
        let bob = self.discord.user_id("bob");
        format!("@everyone @here <@{bob}> <@!{bob}> {}", self.discord.role_mention())
    }

    async fn pings(&self) -> Vec<String> {
        self.discord.posts(&self.general).into_iter().flat_map(|post| post.pinged).collect()
    }
}

impl Carrier for Server {
    async fn files(&self) -> Vec<(String, Vec<u8>)> {
        self.discord.files(&self.general)
    }
}
