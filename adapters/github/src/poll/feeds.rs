//! The lists that are polled, and how to read what is new in each.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::position::Since;
use super::round::Round;
use crate::client::{Failure, Listing};
use crate::events::Scanner;
use crate::json::{stamp, text};
use crate::name::escaped;

/// How many open pull requests are watched for reviews and checks even though they have not changed.
const QUIET_PULLS: usize = 10;
/// Runs are listed by when they began, so one that took longer than this may be overlooked.
const LONGEST_RUN: TimeDelta = TimeDelta::hours(6);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Feed {
    Issues,
    Pulls,
    Pushes,
    Log,
    Reviews,
    ReviewComments,
    Comments,
    CheckRuns,
    WorkflowRuns,
    Deployments,
    DeploymentStatuses,
    DependabotAlerts,
    CodeAlerts,
    SecretAlerts,
    Releases,
}

impl Feed {
    /// In the order of reading: a thread comes before what is said in it.
    pub const ALL: [Self; 15] = [
        Self::Issues,
        Self::Pulls,
        Self::Pushes,
        Self::Log,
        Self::Reviews,
        Self::ReviewComments,
        Self::Comments,
        Self::CheckRuns,
        Self::WorkflowRuns,
        Self::Deployments,
        Self::DeploymentStatuses,
        Self::DependabotAlerts,
        Self::CodeAlerts,
        Self::SecretAlerts,
        Self::Releases,
    ];

    /// Whether many repositories have it turned off, or do not let Steward read it.
    pub fn is_optional(self) -> bool {
        matches!(
            self,
            Self::Deployments
                | Self::DeploymentStatuses
                | Self::DependabotAlerts
                | Self::CodeAlerts
                | Self::SecretAlerts
        )
    }

    /// The field that says when an item last did something of note.
    pub fn stamp(self) -> &'static str {
        match self {
            Self::Issues | Self::Log | Self::Deployments | Self::DeploymentStatuses => "created_at",
            Self::DependabotAlerts | Self::CodeAlerts | Self::SecretAlerts => "created_at",
            Self::Pulls | Self::ReviewComments | Self::Comments | Self::WorkflowRuns => "updated_at",
            Self::Pushes => "timestamp",
            Self::Reviews => "submitted_at",
            Self::CheckRuns => "completed_at",
            Self::Releases => "published_at",
        }
    }
}

impl Round<'_> {
    /// Lists are read newest first. What changes meanwhile then repeats on a later page, and is not skipped.
    pub async fn list(&self, feed: Feed, since: Since) -> Result<Listing, Failure> {
        // GitHub's `since` is "after", to the second.
        let after = stamp(since.0 - TimeDelta::seconds(1));
        let newest_first = |sort| format!("sort={sort}&direction=desc&since={after}");
        let alerts = |scanner: Scanner| format!("{}?sort=created&direction=desc", scanner.path());
        let path = match feed {
            Feed::Issues => format!("/issues?state=all&{}", newest_first("created")),
            Feed::Comments => format!("/issues/comments?{}", newest_first("updated")),
            Feed::ReviewComments => format!("/pulls/comments?{}", newest_first("updated")),
            Feed::Log => "/issues/events".into(),
            Feed::Pushes => "/activity".into(),
            Feed::Releases => "/releases".into(),
            Feed::Deployments => "/deployments".into(),
            Feed::DependabotAlerts => alerts(Scanner::Dependabot),
            Feed::CodeAlerts => alerts(Scanner::CodeScanning),
            Feed::SecretAlerts => alerts(Scanner::SecretScanning) + "&hide_secret=true",
            Feed::DeploymentStatuses => return self.deployment_statuses(since).await,
            Feed::Pulls => return self.pulls.clone(),
            Feed::Reviews => return self.reviews(since).await,
            Feed::CheckRuns => return self.check_runs(since).await,
            Feed::WorkflowRuns => {
                let began = Since(since.0 - LONGEST_RUN);
                let is_recent = |run: &Value| began.covers_stamp(&run["created_at"]);
                return self.remote.list_while("/actions/runs?status=completed", is_recent).await;
            }
        };
        self.remote.list_while(&path, |item| since.covers_stamp(&item[feed.stamp()])).await
    }

    /// Those that changed, and a few that did not: a check does not count as a change to its pull request.
    fn watched_pulls(&self, since: Since) -> Result<Vec<&Value>, Failure> {
        let pulls = self.pulls.as_ref().map_err(Failure::clone)?.items.iter();
        let (changed, quiet): (Vec<_>, Vec<_>) =
            pulls.partition(|pull| since.covers_stamp(&pull["updated_at"]));
        let quiet = quiet.into_iter().filter(|pull| pull["state"] == "open").take(QUIET_PULLS);
        Ok(changed.into_iter().chain(quiet).collect())
    }

    async fn reviews(&self, since: Since) -> Result<Listing, Failure> {
        let mut all = Listing::default();
        for pull in self.watched_pulls(since)? {
            all.items.extend(self.part(&format!("/pulls/{}/reviews", pull["number"])).await?);
        }
        Ok(all)
    }

    /// Each run is given what a webhook would say of its branch or pull request.
    async fn check_runs(&self, since: Since) -> Result<Listing, Failure> {
        let of = |commit: &Value| {
            format!("/commits/{}/check-runs?status=completed&filter=all", escaped(text(commit)))
        };
        let mut all = Listing::default();
        let pulls = self.watched_pulls(since)?;
        for pull in &pulls {
            for mut run in self.part(&of(&pull["head"]["sha"])).await? {
                let sharing = pulls.iter().filter(|other| other["head"]["sha"] == pull["head"]["sha"]);
                run["pull_requests"] = sharing.map(|pull| brief(pull)).collect();
                all.items.push(run);
            }
        }
        let branch = &self.repository["default_branch"];
        for mut run in self.part(&of(branch)).await? {
            run["check_suite"] = json!({ "id": run["check_suite"]["id"], "head_branch": branch });
            all.items.push(run);
        }
        Ok(all)
    }

    /// Each with its deployment, whose `updated_at` a new status moves.
    async fn deployment_statuses(&self, since: Since) -> Result<Listing, Failure> {
        let began = Since(since.0 - LONGEST_RUN);
        let recent =
            self.remote.list_while("/deployments", |it| began.covers_stamp(&it["created_at"])).await?;
        let mut all = Listing::default();
        for deployment in recent.items.iter().filter(|it| since.covers_stamp(&it["updated_at"])) {
            for mut status in self.part(&format!("/deployments/{}/statuses", deployment["id"])).await? {
                status["deployment"] = deployment.clone();
                all.items.push(status);
            }
        }
        Ok(all)
    }

    /// The items of one pull request or commit, which may be gone, or in an empty repository not exist.
    async fn part(&self, path: &str) -> Result<Vec<Value>, Failure> {
        match self.remote.list(path).await {
            Err(Failure { refusal: Some(404 | 409 | 422), .. }) => Ok(Vec::new()),
            listing => Ok(listing?.items.into_iter().filter(Value::is_object).collect()),
        }
    }
}

fn brief(pull: &Value) -> Value {
    let end =
        |end: &Value| json!({ "ref": end["ref"], "sha": end["sha"], "repo": { "id": end["repo"]["id"] } });
    let (head, base) = (end(&pull["head"]), end(&pull["base"]));
    json!({ "id": pull["id"], "number": pull["number"], "head": head, "base": base })
}
