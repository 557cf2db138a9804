//! One reading of one repository, which rebuilds the webhooks that GitHub would have sent.

use std::collections::HashMap;

use chrono::TimeDelta;
use serde_json::{Value, json};
use steward_api::{Arrival, Fault, Inbox};

use super::feeds::Feed;
use super::position::{Position, Since, Window};
use crate::client::{Cache, Failure, Listing, Remote, found};
use crate::config::GitHub;
use crate::events::{self, Change, log};
use crate::json::{Time, stamp, text, time};
use crate::name::{Repo, escaped};

/// How long an optional feed is left alone once it is refused, since a refusal costs quota every time.
const REST: TimeDelta = TimeDelta::minutes(10);

pub struct Round<'a> {
    github: &'a GitHub,
    pub inbox: &'a dyn Inbox,
    pub remote: Remote<'a>,
    pub repository: Value,
    /// Recently updated first. Three feeds share it.
    pub pulls: Result<Listing, Failure>,
    position: &'a mut Position,
    began: Time,
}

/// An item of a feed.
pub struct Entry {
    pub item: Value,
    at: Time,
    /// How many entries before it in the log say the same at the same time.
    repeat: usize,
}

impl Round<'_> {
    /// Fails if the repository cannot be reached. Otherwise gives the faults of single feeds.
    pub async fn run(
        github: &GitHub,
        repo: &Repo,
        cache: &Cache,
        position: &mut Position,
        inbox: &dyn Inbox,
    ) -> Result<Vec<Fault>, Fault> {
        let located = github.client.at(repo).cached(cache).locate().await?;
        let repo = text(&located.body["full_name"]).parse().map_err(Fault::retry)?;
        let remote = github.client.at(&repo).cached(cache);
        let pulls = recent_pulls(remote, position).await;
        let (began, repository) = (located.date(), located.body);
        let mut round = Round { github, inbox, remote, repository, pulls, position, began };
        let mut faults = Vec::new();
        for feed in Feed::ALL {
            faults.extend(round.read(feed).await.err());
        }
        Ok(faults)
    }

    async fn read(&mut self, feed: Feed) -> Result<(), Fault> {
        let Window { since, refused_at, .. } = *self.position.window(feed);
        if refused_at.is_some_and(|at| self.began < at + REST) {
            return Ok(());
        }
        let listing = self.list(feed, since).await;
        if let Err(Failure { refusal: Some(_), .. }) = listing {
            // So that a permission which is granted next year does not bring a year's events.
            self.position.window(feed).slide(self.began);
            if feed.is_optional() {
                self.position.window(feed).refused_at = Some(self.began);
                return if refused_at.is_some() { Ok(()) } else { Ok(listing.map(drop)?) };
            }
        }
        let listing = listing?;
        self.position.window(feed).refused_at = None;
        if listing.cut {
            let why = format!("too much happened since {} to catch up on all of it", stamp(since.0));
            self.skip(feed, &stamp(since.0), &why).await?;
        }
        for entry in entries(feed, listing.items, since) {
            let (item, at) = (&entry.item, entry.at);
            let mark = format!("{}/{}/{:.8}", id(item), at.timestamp_millis(), text(&item["head"]["sha"]));
            if self.position.window(feed).seen.contains_key(&mark) {
                continue;
            }
            match self.handle(feed, entry, since).await {
                Err(Failure { refusal: Some(_), fault }) => {
                    self.skip(feed, &mark, &fault.to_string()).await?
                }
                outcome => outcome?,
            }
            self.position.window(feed).seen.insert(mark, at);
        }
        self.position.window(feed).slide(self.began);
        Ok(())
    }

    async fn handle(&mut self, feed: Feed, entry: Entry, since: Since) -> Result<(), Failure> {
        let item = &entry.item;
        let (event, payload) = match feed {
            Feed::Issues if item["pull_request"].is_object() => return Ok(()),
            Feed::Issues => return self.opened("issues", "issue", item).await,
            Feed::Pulls => return self.pull(item, since).await,
            Feed::Log => return self.logged(&entry).await,
            Feed::Reviews => return self.review(entry.item).await,
            Feed::Comments | Feed::ReviewComments => return self.comment(feed, item, since).await,
            Feed::Pushes => ("push", push(item)),
            Feed::CheckRuns => ("check_run", json!({ "action": "completed", "check_run": item })),
            Feed::WorkflowRuns => {
                let workflow =
                    json!({ "id": item["workflow_id"], "name": item["name"], "path": item["path"] });
                let (action, sender) = ("completed", &item["triggering_actor"]);
                (
                    "workflow_run",
                    json!({ "action": action, "workflow_run": item, "workflow": workflow, "sender": sender }),
                )
            }
            Feed::Deployments => {
                ("deployment", json!({ "action": "created", "deployment": item, "sender": item["creator"] }))
            }
            Feed::DeploymentStatuses => {
                let mut payload =
                    json!({ "action": "created", "deployment_status": item, "sender": item["creator"] });
                payload["deployment"] = payload["deployment_status"]["deployment"].take();
                ("deployment_status", payload)
            }
            Feed::DependabotAlerts => ("dependabot_alert", json!({ "action": "created", "alert": item })),
            Feed::CodeAlerts => ("code_scanning_alert", json!({ "action": "created", "alert": item })),
            Feed::SecretAlerts => ("secret_scanning_alert", json!({ "action": "created", "alert": item })),
            Feed::Releases => {
                ("release", json!({ "action": "published", "release": item, "sender": item["author"] }))
            }
        };
        self.offer(event, payload, |change| change.at = (feed == Feed::Pushes).then_some(entry.at)).await?;
        Ok(())
    }

    async fn pull(&mut self, pull: &Value, since: Since) -> Result<(), Failure> {
        let (number, head) = (pull["number"].as_u64().unwrap_or_default(), text(&pull["head"]["sha"]));
        match self.position.heads.as_ref().and_then(|heads| heads.get(&number)) {
            None if since.covers_stamp(&pull["created_at"]) => {
                self.opened("pull_request", "pull_request", &self.whole_pull(number).await?).await?;
            }
            Some(before) if before != head => {
                let payload = json!({
                    "action": "synchronize", "number": number, "before": before, "after": head,
                    "pull_request": pull, "sender": self.pusher(pull).await?,
                });
                self.offer("pull_request", payload, |_| {}).await?;
            }
            _ => {}
        }
        let heads = self.position.heads.get_or_insert_default();
        if pull["state"] == "open" {
            heads.insert(number, head.into());
        } else {
            heads.remove(&number);
        }
        Ok(())
    }

    /// Who pushed a pull request's head. GitHub does not say for a fork, where it is taken to be the opener.
    async fn pusher(&self, pull: &Value) -> Result<Value, Failure> {
        let path = format!("/activity?ref={}", escaped(text(&pull["head"]["ref"])));
        let pushes = match self.remote.list_while(&path, |_| false).await {
            Err(Failure { refusal: Some(_), .. }) => Vec::new(),
            listing => listing?.items,
        };
        let push = pushes.iter().find(|push| push["after"] == pull["head"]["sha"]);
        Ok(push.map_or(&pull["user"], |push| &push["actor"]).clone())
    }

    /// With the counts and states that a list leaves out.
    pub async fn whole_pull(&self, number: u64) -> Result<Value, Failure> {
        self.remote.get(&format!("/pulls/{number}")).await
    }

    async fn logged(&self, Entry { item, at, repeat }: &Entry) -> Result<(), Failure> {
        let (Some(action), Some(number)) = (log::action(item), item["issue"]["number"].as_u64()) else {
            return Ok(());
        };
        let mut payload = json!({ "action": action, "sender": log::doer(item) });
        for (field, _) in log::DETAILS.iter().filter(|(field, _)| item[field].is_object()) {
            payload[field] = item[field].clone();
        }
        let event = if item["issue"]["pull_request"].is_object() {
            let mut pull = self.whole_pull(number).await?;
            if time(&pull["merged_at"]).is_some_and(|merged| merged - *at > TimeDelta::seconds(10)) {
                pull["merged"] = false.into();
            }
            (payload["number"], payload["pull_request"]) = (number.into(), pull);
            "pull_request"
        } else {
            payload["issue"] = item["issue"].clone();
            "issues"
        };
        self.offer(event, payload, |change| (change.at, change.repeat) = (Some(*at), *repeat)).await?;
        Ok(())
    }

    /// Hands the inbox a payload, once `adjust` has added what no payload says. Says whether it was new.
    pub async fn offer(
        &self,
        event: &str,
        payload: Value,
        adjust: impl FnOnce(&mut Change),
    ) -> Result<bool, Fault> {
        let arrival = match self.change(event, payload) {
            Ok(mut change) => {
                adjust(&mut change);
                events::event(self.github, change).await?.into()
            }
            Err(skip) => skip,
        };
        self.inbox.accept(arrival, None).await
    }

    pub fn change(&self, event: &str, mut payload: Value) -> Result<Change, Arrival> {
        payload["repository"] = self.repository.clone();
        Change::read(event, payload)
    }

    async fn skip(&self, feed: Feed, mark: &str, why: &str) -> Result<(), Fault> {
        let repo = self.remote.repo;
        let (key, why) = (format!("skip/{repo}/{feed:?}/{mark}"), format!("{repo}, {feed:?}: {why}"));
        self.inbox.accept(Arrival::Skip { key, why }, None).await.map(drop)
    }
}

/// On the first call it also notes the heads of older pull requests, to tell later when they move.
async fn recent_pulls(remote: Remote<'_>, position: &mut Position) -> Result<Listing, Failure> {
    let [pulls, reviews, checks] =
        [Feed::Pulls, Feed::Reviews, Feed::CheckRuns].map(|it| position.window(it).since);
    if position.heads.is_none() {
        let open = found(remote.list("/pulls?state=open").await)?.unwrap_or_default().items;
        let older = open.iter().filter(|pull| !pulls.covers_stamp(&pull["created_at"]));
        let head = |pull: &Value| Some((pull["number"].as_u64()?, text(&pull["head"]["sha"]).to_owned()));
        position.heads = Some(older.filter_map(head).collect());
    }
    let since = pulls.min(reviews).min(checks);
    let is_recent = |pull: &Value| since.covers_stamp(&pull["updated_at"]);
    remote.list_while("/pulls?state=all&sort=updated&direction=desc", is_recent).await
}

/// What lies in the window, oldest first.
fn entries(feed: Feed, items: Vec<Value>, since: Since) -> Vec<Entry> {
    let entry = |item: Value| Some(Entry { at: time(&item[feed.stamp()])?, item, repeat: 0 });
    let mut entries: Vec<_> = items.into_iter().filter_map(entry).filter(|it| since.covers(it.at)).collect();
    entries.sort_by_key(|entry| (entry.at, id(&entry.item)));
    entries.dedup_by_key(|entry| (entry.at, id(&entry.item)));
    if feed == Feed::Log {
        let mut counts = HashMap::new();
        for Entry { item, at, repeat } in &mut entries {
            let same = json!([at, item["issue"]["number"], item["event"], log::detail(item)]).to_string();
            *repeat = *counts.entry(same).and_modify(|count| *count += 1).or_default();
        }
    }
    entries
}

/// An alert has only a number.
fn id(item: &Value) -> u64 {
    item["id"].as_u64().or(item["number"].as_u64()).unwrap_or_default()
}

fn push(activity: &Value) -> Value {
    let kind = text(&activity["activity_type"]);
    json!({
        "ref": activity["ref"], "before": activity["before"], "after": activity["after"], "commits": [],
        "created": kind == "branch_creation", "deleted": kind == "branch_deletion",
        "forced": kind == "force_push", "pusher": { "name": activity["actor"]["login"] },
        "sender": activity["actor"],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_unlabel_label_within_one_second_is_three_even_when_a_page_repeats() {
        let now = "2026-01-01T09:00:00Z";
        let log = [(3, "labeled"), (2, "unlabeled"), (2, "unlabeled"), (1, "labeled")].map(
            |(id, event)| json!({ "id": id, "event": event, "label": { "name": "x" }, "created_at": now }),
        );
        let entries = entries(Feed::Log, log.into(), Since(now.parse().unwrap()));
        let read: Vec<_> = entries.iter().map(|entry| (text(&entry.item["event"]), entry.repeat)).collect();
        assert_eq!(read, [("labeled", 0), ("unlabeled", 0), ("labeled", 1)]);
    }
}
