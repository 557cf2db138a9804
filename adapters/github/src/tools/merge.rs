//! Merging exactly the commit that was read, into exactly the branch that was approved.

use std::num::NonZeroU64;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steward_api::{Attempt, Call, Fault, Preview, Receipt, Recovery, Risk, Seen};

use super::{Operation, require};
use crate::client::Failure;
use crate::config::GitHub;
use crate::json::text;
use crate::markdown::code;
use crate::name::Repo;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Merge {
    repo: Repo,
    number: NonZeroU64,
    /// The head commit that you read
    head: String,
    /// By default, the first that the repository allows
    method: Option<Method>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Method {
    Merge,
    Squash,
    Rebase,
}

/// What an approval holds to. The base is a branch's name, since its tip moves with every other merge.
#[derive(Serialize, Deserialize)]
struct Pin {
    head: String,
    base: String,
    method: Option<Method>,
}

impl Pin {
    fn of(call: &Call) -> Result<Option<Self>, Fault> {
        let pin = call.pin.as_ref().map(Self::deserialize).transpose();
        pin.map_err(|error| Fault::Refused(format!("the approval is not one of a merge: {error}")))
    }
}

impl Merge {
    /// Reads the pull request. It is stale unless it is open or merged, as it was read and approved.
    async fn pull(&self, github: &GitHub, pin: Option<&Pin>) -> Result<Value, Fault> {
        let pull = github.client.at(&self.repo).get(&format!("/pulls/{}", self.number)).await?;
        let (head, base) = (text(&pull["head"]["sha"]), text(&pull["base"]["ref"]));
        let read = pin.map_or(self.head.trim(), |pin| &pin.head);
        let change = if ![read, self.head.trim()].iter().all(|it| head.starts_with(&it.to_lowercase())) {
            format!("has a new commit: its head is {head:.12}, not {read:.12}")
        } else if let Some(pin) = pin.filter(|pin| pin.base != base) {
            format!("now goes into {}, not {}", code(base), code(&pin.base))
        } else if pull["state"] != "open" && pull["merged"] != true {
            "was closed without being merged".into()
        } else {
            return Ok(pull);
        };
        Err(Fault::Stale(format!("{} {change}", self.resource()?)))
    }

    async fn method(&self, github: &GitHub, pin: Option<&Pin>) -> Result<Method, Fault> {
        if let Some(method) = self.method.or(pin.and_then(|pin| pin.method)) {
            return Ok(method);
        }
        let repository = github.client.at(&self.repo).get("").await?;
        Ok(match (repository["allow_merge_commit"] != false, repository["allow_squash_merge"] != false) {
            (true, _) => Method::Merge,
            (_, true) => Method::Squash,
            _ => Method::Rebase,
        })
    }
}

#[async_trait]
impl Operation for Merge {
    const VERB: &str = "merge";
    const DISCLOSES: bool = false;
    const DESCRIPTION: &str =
        "Merge a pull request that you have read. It fails if the head has moved since.";
    const RISK: Risk = Risk::Critical;
    const RECOVERY: Recovery = Recovery::Safe;

    fn resource(&self) -> Result<String, Fault> {
        let head = self.head.trim();
        let is_sha = (7..=64).contains(&head.len()) && head.bytes().all(|byte| byte.is_ascii_hexdigit());
        require(is_sha, "`head` is the pull request's head commit, as 7 or more hex digits: read it first")?;
        Ok(self.repo.thread(self.number))
    }

    async fn preview(&self, github: &GitHub) -> Result<Preview, Fault> {
        let (pull, resource) = (self.pull(github, None).await?, self.resource()?);
        if pull["merged"] == true {
            return Err(Fault::Stale(format!("{resource} is already merged")));
        }
        let (head, base) = (text(&pull["head"]["sha"]), text(&pull["base"]["ref"]));
        let method = self.method(github, None).await?;
        Ok(Preview {
            text: format!(
                "merge {resource}\n\n- title: {}\n- head commit: {}\n- into: {}\n- method: {}",
                code(text(&pull["title"])),
                code(head),
                code(base),
                text(&json!(method)),
            ),
            pin: Some(json!(Pin { head: head.into(), base: base.into(), method: Some(method) })),
        })
    }

    async fn perform(&self, github: &GitHub, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let pin = Pin::of(call)?;
        // GitHub guards the head but not the base, so reading the base is the last thing before the merge.
        let method = self.method(github, pin.as_ref()).await?;
        let pull = self.pull(github, pin.as_ref()).await?;
        if pull["merged"] == true {
            return Ok(merged(&pull, &pull["merge_commit_sha"]));
        }
        let path = format!("/pulls/{}/merge", self.number);
        let body = json!({ "sha": pull["head"]["sha"], "merge_method": method });
        match github.client.at(&self.repo).write(http::Method::PUT, &path, Some(body), Some(attempt)).await {
            Ok(answer) if answer["merged"] == true => Ok(merged(&pull, &answer["sha"])),
            Ok(answer) => {
                Err(Fault::Unknown(format!("GitHub did not confirm the merge: {}", answer["message"])))
            }
            // A push or another merge may have got in between, which only a new reading tells.
            Err(Failure { refusal: Some(status @ (405 | 409 | 422)), fault }) => {
                let (pull, why) = (self.pull(github, pin.as_ref()).await?, fault.to_string());
                match status {
                    _ if pull["merged"] == true => Ok(merged(&pull, &pull["merge_commit_sha"])),
                    _ if why.contains("Base branch was modified") => Err(Fault::retry(why)),
                    409 => Err(Fault::Stale(why)),
                    _ => Err(fault),
                }
            }
            Err(failure) => Err(failure.fault),
        }
    }

    async fn observe(&self, github: &GitHub, call: &Call) -> Result<Seen, Fault> {
        match self.pull(github, Pin::of(call)?.as_ref()).await {
            Ok(pull) if pull["merged"] == true => Ok(Seen::Present(merged(&pull, &pull["merge_commit_sha"]))),
            Ok(_) => Ok(Seen::Absent(format!("{} is still open", self.resource()?))),
            Err(Fault::Stale(why)) => Ok(Seen::Absent(why)),
            Err(fault) => Err(fault),
        }
    }
}

fn merged(pull: &Value, commit: &Value) -> Receipt {
    json!({ "merged": true, "head": pull["head"]["sha"], "merge_commit": commit, "url": pull["html_url"] })
        .into()
}
