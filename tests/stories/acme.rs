//! The team that most stories are about.
//!
//! `release` merges when a maintainer agrees. Dana is a maintainer, Erin is a linked person with no role,
//! Bob can write to the repository but is not linked, and Mallory is a stranger.

use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};

use crate::support::github::{GitHub, Pull};
use crate::support::mail::{Letter, Mail};
use crate::support::world::World;

pub struct Acme {
    world: World,
    pub github: GitHub,
    pub mail: Mail,
    pub pull: Pull,
}

impl Deref for Acme {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Acme {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

impl Acme {
    /// With its files written and a pull request open. No node runs yet.
    pub async fn new() -> Self {
        let (world, github, mail) = tokio::join!(World::new(), GitHub::start(), Mail::start());
        let pull = github.open_pull("bob", "Add rate limits").await;
        let acme = Self { world, github, mail, pull };
        acme.configure(&(acme.github.config() + acme.mail.config().as_str()));
        acme.define("maintainer", "kind: role");
        acme.person("dana", "dana-w", "roles: [maintainer]");
        acme.person("erin", "erin", "");
        acme.release("of: maintainer");
        acme
    }

    pub async fn started() -> Self {
        let acme = Self::new().await;
        acme.start().await;
        acme
    }

    pub fn person(&self, name: &str, login: &str, more: &str) {
        let address = self.mail.address(name);
        self.define(
            name,
            &format!("kind: person\naccounts: {{ github: {login}, email: {address} }}\nreach: email\ngather: 50ms\n{more}"),
        );
    }

    /// Defines the agent, with these keys on its `ask`.
    pub fn release(&self, ask: &str) {
        self.release_on("mention", ask);
    }

    pub fn release_on(&self, interests: &str, ask: &str) {
        let repo = self.github.repo();
        let settings = format!(
            "manager: dana
on: [{interests}]
grants:
  - allow: [github.read_*, github.comment]
    scope: {repo}
  - {{ ask: github.merge, scope: {repo}, {ask} }}"
        );
        self.define("release", &settings);
    }

    pub fn merge(&self) -> Value {
        json!({ "repo": self.github.repo(), "number": self.pull.number, "head": self.pull.head })
    }

    /// Comments on the pull request, and waits for all that follows.
    pub async fn comment(&self, login: &str, body: &str) -> u64 {
        let id = self.github.comment(login, self.pull.number, body).await;
        self.catch_up().await;
        id
    }

    pub async fn catch_up(&self) {
        self.github.polled().await;
        self.settle().await;
    }

    /// Bob asks for a merge. Gives the request that Dana gets.
    pub async fn ask_to_merge(&self) -> Letter {
        self.model.calls("github_merge", self.merge());
        self.comment("bob", "@steward merge this").await;
        self.mail.next("dana").await
    }

    /// Waits until this many mails have been taken in, and for all that follows.
    pub async fn has_read(&self, mails: usize) {
        self.until(&format!("(select from event where key like 'email:%' offset {}) as read", mails - 1))
            .await;
    }

    pub fn merges(&self) -> usize {
        self.github.requests("PUT", "/merge")
    }

    /// The comments on the pull request.
    pub async fn thread(&self) -> String {
        let comments = self.github.comments(self.pull.number).await;
        let lines = comments.iter().map(|(login, body)| {
            format!("{login}: {}\n", body.trim().replace("\n\n", "\n").replace('\n', "\n    "))
        });
        self.tidy(&lines.collect::<String>())
    }

    pub fn tidy(&self, text: &str) -> String {
        let text = text.replace(self.github.repo(), "acme/api").replace(&self.pull.head, "HEAD");
        let text = regex::Regex::new(r"\.[0-9a-f]{8}(\+\w+)?@").unwrap().replace_all(&text, "@");
        let text = regex::Regex::new(r"\b[0-9a-f]{7,40}\b").unwrap().replace_all(&text, "SHA");
        self.world.tidy(&text.replace("\r\n", "\n"))
    }
}
