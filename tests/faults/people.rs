//! What people and their systems do, and their own record of it.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::HeaderMap;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use regex::Regex;
use tokio::task::JoinSet;

use super::fleet::Fleet;
use super::rig::Rig;
use crate::support::Served;
use crate::support::mail::{Imap, Letter};
use crate::support::world::{WEBHOOK_TOKEN, http};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Errand {
    /// A message on that channel, which is to be answered there.
    GitHub,
    Email,
    Matrix,
    Discord,
    /// A mention on a new pull request, an answer, an approval by mail and a merge.
    Merge,
    /// An alert that leads to a post to the site: one that is allowed, one that needs approval, and one that no
    /// grant covers.
    Alert,
    Guarded,
    Forbidden,
}

impl Errand {
    pub const ALL: [Self; 8] = [
        Self::GitHub,
        Self::Email,
        Self::Matrix,
        Self::Discord,
        Self::Merge,
        Self::Alert,
        Self::Guarded,
        Self::Forbidden,
    ];
}

#[derive(Default)]
pub struct Diary {
    /// An errand's place in the list is its number.
    pub errands: Vec<Errand>,
    pub issues: Vec<u64>,
    pub pulls: Vec<u64>,
    /// Such as `A-1`.
    pub approved: BTreeSet<String>,
    /// Tasks that Steward set aside for crashing too often, and that a person had it try again.
    pub retried: usize,
    /// How many errands their server or sender delivered twice.
    pub repeated: usize,
    /// Alerts on their way.
    senders: JoinSet<()>,
}

impl Rig {
    /// Asks for one more errand. With `twice`, the same message is delivered again, where its channel can do that.
    pub async fn ask(&self, errand: Errand, twice: bool) {
        const ERRANDS_AN_ISSUE: usize = 24;
        let number = {
            let mut diary = self.diary.lock().unwrap();
            diary.errands.push(errand);
            diary.repeated +=
                usize::from(twice && ![Errand::GitHub, Errand::Merge, Errand::Matrix].contains(&errand));
            diary.errands.len() - 1
        };
        let (words, copies) = (format!("errand {number} is {errand:?}"), 1 + usize::from(twice));
        match errand {
            Errand::GitHub => {
                while self.diary.lock().unwrap().issues.len() <= number / ERRANDS_AN_ISSUE {
                    let issue = self.github.open_issue("bob", "Questions", "Ask here.").await;
                    self.diary.lock().unwrap().issues.push(issue);
                }
                let issue = *self.diary.lock().unwrap().issues.last().unwrap();
                self.github.comment("dana-w", issue, &format!("@steward helper: {words}")).await;
            }
            Errand::Merge => {
                let pull = self.github.open_pull("bob", "A change").await;
                self.diary.lock().unwrap().pulls.push(pull.number);
                let words =
                    format!("@steward release: {words} {} {} {}", self.github.repo(), pull.number, pull.head);
                self.github.comment("dana-w", pull.number, &words).await;
            }
            Errand::Email => {
                let draft = self.mail.write("dana", "A question", &format!("helper: {words}"));
                for _ in 0..copies {
                    draft.clone().await;
                }
            }
            Errand::Matrix => {
                let room = &self.rooms[number % self.rooms.len()];
                self.matrix.say("dana", room, &format!("!steward helper: {words}")).await;
            }
            Errand::Discord => {
                let channel = &self.channels[number % self.channels.len()];
                let message = self.discord.say("dana", channel, &format!("@steward helper: {words}"));
                (1..copies).for_each(|_| self.discord.deliver_again(&message));
            }
            Errand::Alert | Errand::Guarded | Errand::Forbidden => {
                for copy in 0..copies {
                    self.diary.lock().unwrap().senders.spawn(alert(
                        self.fleet.clone(),
                        words.clone(),
                        number + copy,
                    ));
                }
            }
        }
    }

    /// One after the other: a merge, an answer by mail, on Matrix and on Discord, and an alert.
    pub async fn play_main_stories(&self) {
        let stories = async {
            for errand in [Errand::Merge, Errand::Email, Errand::Matrix, Errand::Discord, Errand::Alert] {
                self.ask(errand, false).await;
                self.work_off().await;
            }
        };
        tokio::select! { () = stories => {}, never = self.approve_by_mail() => match never {} }
    }

    /// Dana approves each request that reaches her, and so twice one that reaches her twice.
    pub async fn approve_by_mail(&self) -> Infallible {
        let (mut imap, id) = (Imap::login(&self.mail.address("dana")).await, Regex::new(r"\bA-\d+").unwrap());
        let mut read = 0;
        loop {
            for uid in imap.search("ALL").await.split_off(read) {
                let letter = Letter::parse(&imap.fetch(uid).await);
                let ids = id.find_iter(&letter.text).filter(|_| letter.reply_to.is_some());
                for id in BTreeSet::from_iter(ids.map(|id| id.as_str())) {
                    self.diary.lock().unwrap().approved.insert(id.into());
                    self.mail.reply("dana", &letter, &format!("approve {id}")).await;
                }
                read += 1;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    /// The operator does what Steward has asked for: decides a request whose mail may be lost, and has a task that
    /// was set aside try again.
    pub async fn step_in(&self) {
        let undelivered =
            "select distinct 'A-' || approval.id from approval join request on approval.id = any(approvals)
                           join action on args #>> '{card,id}' = card
                           where approval.state = 'open' and action.state = 'unknown'";
        for id in self.column(undelivered).await {
            self.diary.lock().unwrap().approved.insert(id.clone());
            self.run(&format!("approve {id} --config node0/steward.toml"), "").await;
        }
        for id in self.column("select 'T-' || id from task where state = 'paused' and crashes >= 4").await {
            self.diary.lock().unwrap().retried += 1;
            self.run(&format!("retry {id} --config node0/steward.toml"), "").await;
        }
    }

    /// Sends each of GitHub's webhooks late, and so out of order, to any node: once, twice or never.
    pub async fn muddle_webhooks(&self, seed: u64) -> Served {
        let (fleet, client) = (self.fleet.clone(), http());
        let random = Arc::new(std::sync::Mutex::new(StdRng::seed_from_u64(seed)));
        let courier = async move |headers: HeaderMap, body: Bytes| {
            let mut random = random.lock().unwrap();
            for _ in 0..*[0, 1, 1, 2].choose(&mut *random).unwrap() {
                let (delay, choice) = (random.random_range(0..2000), random.random_range(0..6));
                let (fleet, client, headers, body) =
                    (fleet.clone(), client.clone(), headers.clone(), body.clone());
                tokio::spawn(async move {
                    tokio::time::sleep(Duration::from_millis(delay)).await;
                    if let Some((_, url)) = fleet.working().into_iter().cycle().nth(choice) {
                        let request = client.post(url + "/hooks/github").headers(headers).body(body);
                        request.timeout(Duration::from_secs(10)).send().await.ok();
                    }
                });
            }
        };
        let served = Served::start(axum::Router::new().fallback(courier)).await;
        self.github.send_webhooks_to(&served.url).await;
        served
    }
}

/// As a monitor would, it tries one node after another until one says that it has the alert.
async fn alert(fleet: Arc<Fleet>, words: String, first: usize) {
    let client = http();
    for attempt in first..first + 3000 {
        if let Some((_, url)) = fleet.working().into_iter().cycle().nth(attempt % 6) {
            let request = client.post(url + "/hooks/alerts").bearer_auth(WEBHOOK_TOKEN).json(&words);
            let answer =
                request.header("Idempotency-Key", &words).timeout(Duration::from_secs(10)).send().await;
            if answer.is_ok_and(|answer| answer.status().is_success()) {
                return;
            }
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
