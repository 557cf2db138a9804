use std::collections::BTreeMap;

use steward_api::{Channel, Host};

use super::{Carrier, Service};
use crate::support::mail::{Mail, Relay};

contract!(Thread, with files);

struct Thread {
    mail: Mail,
    relay: Relay,
}

impl Service for Thread {
    async fn start() -> Self {
        Self { mail: Mail::start().await, relay: Relay::start().await }
    }

    fn channel(&self, host: &mut Host) -> Channel {
        let mut file: BTreeMap<String, _> =
            toml::from_str(&self.mail.config_with(&self.relay.setting())).unwrap();
        steward_email::channel(file.remove("email").unwrap(), host).unwrap()
    }

    async fn say(&self, text: &str) {
        self.mail.write("dana", "Hello", text).await;
    }

    async fn send_file(&self, name: &str, text: &str) {
        self.mail.write("dana", "Hello", "See this").attach(name, "text/plain", text.as_bytes()).await;
    }

    async fn heard(&self) -> Vec<String> {
        self.mail.inbox("dana").await.into_iter().map(|letter| letter.text).collect()
    }

    fn withhold_answer(&self) -> impl Future<Output = ()> {
        self.relay.withhold_verdict()
    }

    /// A mail calls on its recipients, and on any server that it loads a picture from.
    fn mentions(&self) -> String {
        let eve = self.mail.address("eve");
        format!("Cc: {eve}\r\nBcc: {eve}\r\n\r\n![](https://example.test/a) <img src=https://example.test/b>")
    }

    async fn pings(&self) -> Vec<String> {
        let mut letters = self.mail.inbox("dana").await;
        letters.retain(|it| it.to.len() > 1 || it.header("Cc").is_some() || it.html.contains("<img"));
        letters.extend(self.mail.inbox("eve").await);
        letters.iter().map(|letter| format!("{letter:?}")).collect()
    }
}

impl Carrier for Thread {
    async fn files(&self) -> Vec<(String, Vec<u8>)> {
        self.mail.inbox("dana").await.into_iter().flat_map(|letter| letter.files).collect()
    }
}
