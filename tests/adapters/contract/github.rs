use std::collections::BTreeMap;

use regex::Regex;
use steward_api::{Channel, Host};

use super::Service;
use crate::support::github::GitHub;

contract!(Issue);

struct Issue {
    github: GitHub,
    number: u64,
}

impl Service for Issue {
    async fn start() -> Self {
        let github = GitHub::start().await;
        Self { number: github.open_issue("bob", "Hello", "").await, github }
    }

    fn channel(&self, host: &mut Host) -> Channel {
        let mut file: BTreeMap<String, steward_github::Config> =
            toml::from_str(&self.github.config()).unwrap();
        file.remove("github").unwrap().channel(host).unwrap()
    }

    async fn say(&self, text: &str) {
        self.github.comment("bob", self.number, &format!("@steward {text}")).await;
    }

    async fn send_file(&self, name: &str, text: &str) {
        self.say(&format!("[{name}]({})", self.github.upload(name, "text/plain", text.as_bytes()).await))
            .await;
    }

    async fn heard(&self) -> Vec<String> {
        let comments = self.github.comments(self.number).await.into_iter();
        comments.filter(|(login, _)| login == "steward[bot]").map(|(_, text)| text).collect()
    }

    fn withhold_answer(&self) -> impl Future<Output = ()> {
        self.github.withhold_answer("POST", "/comments")
    }

    fn mentions(&self) -> String {
        "@bob, (@acme/team) &#64;erin <b>@dana-w</b> `open @mallory".into()
    }

    async fn pings(&self) -> Vec<String> {
        let mention = Regex::new("(@|&#64;)[a-z]+").unwrap();
        mention.find_iter(&self.heard().await.concat()).map(|found| found.as_str().into()).collect()
    }
}
