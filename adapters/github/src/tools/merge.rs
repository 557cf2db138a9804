//! Merging exactly the commit that was read, into exactly the branch that was approved.

use std::num::NonZeroU64;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steward_api::{Attempt, Call, Fault, Preview, Receipt, Recovery, Risk, Seen};

use super::Operation;
use super::pin::{self, Pin};
use crate::client::Failure;
use crate::config::GitHub;
use crate::json::text;
use crate::name::{Head, Repo};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Merge {
    repo: Repo,
    number: NonZeroU64,
    /// The head commit that you read
    head: Head,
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

impl Merge {
    async fn pull(&self, github: &GitHub, pin: Option<&Pin>) -> Result<Value, Fault> {
        pin::pull(github.client.at(&self.repo), self.number, &self.head, pin).await
    }

    async fn method(&self, github: &GitHub, pin: Option<&Value>) -> Result<Method, Fault> {
        if let Some(method) = self.method.or(pin.and_then(|pin| Method::deserialize(&pin["method"]).ok())) {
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
        Ok(self.repo.thread(self.number))
    }

    async fn preview(&self, github: &GitHub) -> Result<Preview, Fault> {
        let (pull, resource) = (self.pull(github, None).await?, self.resource()?);
        if pull["merged"] == true {
            return Err(Fault::Stale(format!("{resource} is already merged")));
        }
        let checks = github.client.at(&self.repo).checks(text(&pull["head"]["sha"])).await?;
        let mut pin = json!(Pin::on_pull(&pull).and_checks(&checks));
        pin["method"] = json!(self.method(github, None).await?);
        let text = format!(
            "merge {resource}\n\n{}\n- method: {}",
            pin::details(&pull, &checks),
            text(&pin["method"])
        );
        Ok(Preview { text, pin: Some(pin) })
    }

    async fn perform(&self, github: &GitHub, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let pin = Pin::of(call)?;
        // GitHub guards the head but not the base, so reading the base is the last thing before the merge.
        let method = self.method(github, call.pin.as_ref()).await?;
        let passing = pin::still_passing(github.client.at(&self.repo), pin.as_ref()).await;
        let pull = self.pull(github, pin.as_ref()).await?;
        if pull["merged"] == true {
            return Ok(merged(&pull, &pull["merge_commit_sha"]));
        }
        passing?;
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
