//! Reading issues and pull requests.

use std::num::NonZeroU64;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{Attempt, Call, Fault, Preview, Receipt, Recovery, Risk};

use super::checks::listed;
use super::excerpt::{Excerpt, body, shortened};
use super::{Operation, plain};
use crate::client::Remote;
use crate::config::GitHub;
use crate::json::text;
use crate::name::Repo;

const BODY_CHARS: usize = 8_000;
const COMMENTS: usize = 15;
const COMMENT_CHARS: usize = 1_000;
const CHECKS: usize = 50;
/// For all files together, and for any one of them.
const PATCH_CHARS: (usize, usize) = (12_000, 3_000);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadIssue {
    repo: Repo,
    number: NonZeroU64,
}

#[async_trait]
impl Operation for ReadIssue {
    const VERB: &str = "read_issue";
    const DESCRIPTION: &str = "Read an issue and its latest comments.";
    const RISK: Risk = Risk::Read;
    const RECOVERY: Recovery = Recovery::Safe;

    fn resource(&self) -> Result<String, Fault> {
        Ok(self.repo.thread(self.number))
    }

    async fn preview(&self, _: &GitHub) -> Result<Preview, Fault> {
        plain(format!("read {}", self.resource()?))
    }

    async fn perform(&self, github: &GitHub, _: &Call, _: &Attempt) -> Result<Receipt, Fault> {
        let (remote, mut excerpt) = (github.client.at(&self.repo), Excerpt::default());
        let issue = remote.thread(self.number.get()).await?;
        let mut data = excerpt.thread(&issue, BODY_CHARS);
        data["state_reason"] = issue["state_reason"].clone();
        data["is_pull_request"] = issue["pull_request"].is_object().into();
        let path = format!("/issues/{}/comments", self.number);
        data["comments"] = remarks(remote, &mut excerpt, "comments", &path, &issue["comments"]).await?;
        excerpt.receipt(github, &self.repo, data).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadPull {
    repo: Repo,
    number: NonZeroU64,
}

#[async_trait]
impl Operation for ReadPull {
    const VERB: &str = "read_pull";
    const DESCRIPTION: &str =
        "Read a pull request: its head commit, changes, reviews, checks and latest comments.";
    const RISK: Risk = Risk::Read;
    const RECOVERY: Recovery = Recovery::Safe;

    fn resource(&self) -> Result<String, Fault> {
        Ok(self.repo.thread(self.number))
    }

    async fn preview(&self, _: &GitHub) -> Result<Preview, Fault> {
        plain(format!("read {}", self.resource()?))
    }

    async fn perform(&self, github: &GitHub, _: &Call, _: &Attempt) -> Result<Receipt, Fault> {
        let (remote, mut excerpt) = (github.client.at(&self.repo), Excerpt::default());
        let path = format!("/pulls/{}", self.number);
        // The head is read first. If it moves meanwhile, a merge of it is stale, which is the safe side.
        let pull = remote.get(&path).await?;
        let mut data = excerpt.thread(&pull, BODY_CHARS);
        for field in ["draft", "merged", "mergeable", "mergeable_state", "additions", "deletions"] {
            data[field] = pull[field].clone();
        }
        data["head"] = pull["head"]["sha"].clone();
        data["branch"] = pull["head"]["label"].clone();
        data["base"] = pull["base"]["ref"].clone();
        data["checks"] = listed(remote.checks(text(&pull["head"]["sha"])).await?, CHECKS, &mut excerpt);
        excerpt.credit(github.hands_in_pull(&self.repo, &pull).await?);
        for (field, path, count) in [
            ("comments", format!("/issues/{}/comments", self.number), &pull["comments"]),
            ("reviews", format!("{path}/reviews"), &Value::Null),
            ("review_comments", format!("{path}/comments"), &pull["review_comments"]),
        ] {
            data[field] = remarks(remote, &mut excerpt, field, &path, count).await?;
        }
        data["files"] = files(remote, &mut excerpt, &path, &pull["changed_files"]).await?;
        excerpt.receipt(github, &self.repo, data).await
    }
}

/// The end of a list of comments or reviews. Its `count`, if known, saves reading the early pages.
async fn remarks(
    remote: Remote<'_>,
    excerpt: &mut Excerpt,
    what: &str,
    path: &str,
    count: &Value,
) -> Result<Value, Fault> {
    let pages_before = (count.as_u64().unwrap_or_default() as usize).saturating_sub(COMMENTS) / 100;
    let all = remote.list(&format!("{path}?page={}", pages_before + 1)).await?.items;
    let shown = excerpt.latest(what, &all, pages_before * 100 + all.len(), COMMENTS);
    let remark = |written: &Value| {
        let mut remark = json!({ "author": excerpt.quote(written), "body": body(written, COMMENT_CHARS) });
        for field in ["created_at", "submitted_at", "state", "commit_id", "path", "line"] {
            if !written[field].is_null() {
                remark[field] = written[field].clone();
            }
        }
        remark
    };
    Ok(shown.iter().map(remark).collect())
}

async fn files(remote: Remote<'_>, excerpt: &mut Excerpt, pull: &str, count: &Value) -> Result<Value, Fault> {
    let files = remote.list_while(&format!("{pull}/files"), |_| false).await?.items;
    if count.as_u64().is_some_and(|count| count > files.len() as u64) {
        excerpt.cut(format!("only the first {} of {count} files are shown", files.len()));
    }
    let (mut room, each) = PATCH_CHARS;
    let file = |file: &Value| {
        let patch = file["patch"].as_str().map(|patch| shortened(patch, room.min(each)));
        room = room.saturating_sub(patch.as_ref().map_or(0, |patch| patch.chars().count()));
        json!({
            "path": file["filename"], "status": file["status"], "patch": patch,
            "additions": file["additions"], "deletions": file["deletions"],
        })
    };
    Ok(files.iter().map(file).collect())
}
