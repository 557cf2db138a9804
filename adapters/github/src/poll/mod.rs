//! Polling: the way in for those with no public URL, and the way to catch up for everyone.

mod feeds;
mod position;
mod round;
mod writing;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use chrono::Utc;
use steward_api::{Cursor, Fault, Inbox, Listener};

use self::position::Position;
use self::round::Round;
use crate::client::{Actor, Cache, Failure};
use crate::config::GitHub;
use crate::json::{Time, text};
use crate::name::Repo;

const ROUNDS_PER_DISCOVERY: u32 = 10;
/// A failing repository sits out more and more rounds, up to this many, so its time-outs delay others little.
const MAX_REST: u32 = 8;

pub struct Poller {
    pub github: Arc<GitHub>,
    /// With none, they are whatever the App is installed on.
    pub repositories: BTreeSet<Repo>,
    pub interval: Duration,
}

/// One repository that is being polled.
struct Watch {
    position: Position,
    saved: Position,
    cache: Cache,
    /// Whether all that it will ever give of the time before this listener started has been accepted.
    caught_up: bool,
    /// Why it could not be reached at the last try.
    unreachable: Option<Fault>,
    rest: u32,
    resting_until: Instant,
    /// What was last logged, so that a lasting problem is logged once.
    complaints: Vec<String>,
}

#[async_trait]
impl Listener for Poller {
    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, Fault> {
        let mut watches = BTreeMap::new();
        // Cursors first: "now" is when Steward started, even if GitHub is down just then.
        let mut listed_at = Utc::now();
        watch(&mut watches, &self.repositories, listed_at, inbox).await?;
        self.github.me().await?;
        let (mut knows_all, mut said_caught_up) = (!self.repositories.is_empty(), false);
        let mut rounds = 0_u32;
        loop {
            if self.repositories.is_empty() && (!knows_all || rounds.is_multiple_of(ROUNDS_PER_DISCOVERY)) {
                let now = Utc::now();
                let (found, complete) = self.discover().await?;
                watches.retain(|repo, _| !complete || found.contains(repo));
                watch(&mut watches, &found, std::mem::replace(&mut listed_at, now), inbox).await?;
                knows_all = complete;
            }
            for (repo, watch) in &mut watches {
                if watch.resting_until <= Instant::now() {
                    self.visit(repo, watch, inbox).await?;
                }
            }
            // With nothing left to listen to, the core should show why.
            let faults: Option<Vec<_>> = watches.values().map(|watch| watch.unreachable.clone()).collect();
            if let Some(fault) = faults.and_then(|mut faults| faults.pop()) {
                return Err(fault);
            }
            if !said_caught_up && knows_all && watches.values().all(|watch| watch.caught_up) {
                inbox.caught_up().await?;
                said_caught_up = true;
            }
            rounds = rounds.wrapping_add(1);
            tokio::time::sleep(self.interval).await;
        }
    }
}

impl Poller {
    /// Fails only if the cursor cannot be saved. The repository's own troubles stay in its watch.
    async fn visit(&self, repo: &Repo, watch: &mut Watch, inbox: &dyn Inbox) -> Result<(), Fault> {
        let outcome = Round::run(&self.github, repo, &watch.cache, &mut watch.position, inbox).await;
        watch.unreachable = outcome.as_ref().err().cloned();
        let faults = outcome.unwrap_or_else(|fault| vec![fault]);
        watch.caught_up |= faults.iter().all(|fault| matches!(fault, Fault::Refused(_)));
        if watch.unreachable.is_some() {
            watch.rest = (watch.rest * 2).clamp(1, MAX_REST);
            watch.resting_until = Instant::now() + self.interval * watch.rest;
        } else {
            watch.rest = 0;
            watch.cache.sweep();
        }
        let complaints: Vec<_> = faults.iter().map(Fault::to_string).collect();
        for fault in complaints.iter().filter(|complaint| !watch.complaints.contains(complaint)) {
            tracing::warn!(%repo, %fault, "cannot poll all of a GitHub repository");
        }
        watch.complaints = complaints;
        if watch.position != watch.saved {
            inbox.advance(cursor(repo, &watch.position)).await?;
            watch.saved = watch.position.clone();
        }
        Ok(())
    }

    /// The App's repositories, and whether every installation answered.
    async fn discover(&self) -> Result<(BTreeSet<Repo>, bool), Fault> {
        let client = &self.github.client;
        let installations = client.list(Actor::App, "/app/installations?per_page=100").await?.items;
        let (mut found, mut complete) = (BTreeSet::new(), true);
        for id in
            installations.iter().filter(|it| it["suspended_at"].is_null()).filter_map(|it| it["id"].as_u64())
        {
            match client.list(Actor::Installation(id), "/installation/repositories?per_page=100").await {
                Ok(listing) => {
                    let live = listing.items.iter().filter(|repository| repository["archived"] != true);
                    found.extend(live.filter_map(|repository| text(&repository["full_name"]).parse().ok()));
                }
                Err(Failure { fault, .. }) => {
                    tracing::warn!(installation = id, %fault, "cannot list the App's repositories");
                    complete = false;
                }
            }
        }
        Ok((found, complete))
    }
}

/// Begins to watch those that are new. One that has no cursor starts at `start`.
async fn watch(
    watches: &mut BTreeMap<Repo, Watch>,
    repositories: &BTreeSet<Repo>,
    start: Time,
    inbox: &dyn Inbox,
) -> Result<(), Fault> {
    for repo in repositories {
        if watches.contains_key(repo) {
            continue;
        }
        let stored = inbox.cursor(&repo.to_string()).await?.and_then(|it| serde_json::from_value(it).ok());
        let is_new = stored.is_none();
        let position = stored.unwrap_or_else(|| Position::new(start));
        if is_new {
            inbox.advance(cursor(repo, &position)).await?;
        }
        let watch = Watch {
            saved: position.clone(),
            position,
            cache: Cache::default(),
            caught_up: false,
            unreachable: None,
            rest: 0,
            resting_until: Instant::now(),
            complaints: Vec::new(),
        };
        watches.insert(repo.clone(), watch);
    }
    Ok(())
}

fn cursor(repo: &Repo, position: &Position) -> Cursor {
    Cursor { name: repo.to_string(), position: serde_json::json!(position) }
}
