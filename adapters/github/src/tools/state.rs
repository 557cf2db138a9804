//! Closing and reopening. Issues and pull requests have tools of their own, so that a grant means one.

use std::num::NonZeroU64;

use async_trait::async_trait;
use http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steward_api::{Attempt, Call, Fault, Inverse, Preview, Receipt, Recovery, Risk, Seen};

use super::{Operation, inverse, is_since, plain};
use crate::config::GitHub;
use crate::json::text;
use crate::markdown::code;
use crate::name::Repo;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CloseIssue {
    repo: Repo,
    number: NonZeroU64,
    #[serde(default)]
    reason: Reason,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Reason {
    #[default]
    Completed,
    NotPlanned,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Turn<const IS_PULL: bool, const OPENS: bool> {
    repo: Repo,
    number: NonZeroU64,
}

pub type ReopenIssue = Turn<false, true>;
pub type ClosePull = Turn<true, false>;
pub type ReopenPull = Turn<true, true>;

impl<const IS_PULL: bool, const OPENS: bool> Turn<IS_PULL, OPENS> {
    const STATE: &str = if OPENS { "open" } else { "closed" };

    async fn read(&self, github: &GitHub) -> Result<Value, Fault> {
        let thread = github.client.at(&self.repo).thread(self.number.get()).await?;
        let is = match &thread["pull_request"] {
            Value::Null if IS_PULL => "an issue, not a pull request",
            Value::Object(_) if !IS_PULL => "a pull request, not an issue",
            pull if pull["merged_at"].is_string() => "merged",
            _ => return Ok(thread),
        };
        Err(Fault::Refused(format!("{} is {is}", self.repo.thread(self.number))))
    }

    async fn shown(&self, github: &GitHub, reason: Option<Reason>) -> Result<Preview, Fault> {
        let (title, resource) =
            (code(text(&self.read(github).await?["title"])), self.repo.thread(self.number));
        let reason =
            reason.map(|it| format!(" as {}", text(&json!(it)).replace('_', " "))).unwrap_or_default();
        plain(format!("{} {resource}{reason}\n\n- title: {title}", if OPENS { "reopen" } else { "close" }))
    }

    async fn turn(
        &self,
        github: &GitHub,
        reason: Option<Reason>,
        attempt: &Attempt,
    ) -> Result<Receipt, Fault> {
        let before = self.read(github).await?;
        if before["state"] == Self::STATE {
            return Ok(receipt(&before, false).into());
        }
        let path = format!("/{}/{}", if IS_PULL { "pulls" } else { "issues" }, self.number);
        let mut change = json!({ "state": Self::STATE });
        if let Some(reason) = reason {
            change["state_reason"] = json!(reason);
        }
        let after =
            github.client.at(&self.repo).write(Method::PATCH, &path, Some(change), Some(attempt)).await?;
        let mut receipt = receipt(&after, true);
        if OPENS && !IS_PULL {
            receipt["was_closed_as"] = before["state_reason"].clone();
        }
        Ok(receipt.into())
    }
}

fn receipt(thread: &Value, changed: bool) -> Value {
    json!({ "state": thread["state"], "reason": thread["state_reason"], "changed": changed, "url": thread["html_url"] })
}

#[async_trait]
impl<const IS_PULL: bool, const OPENS: bool> Operation for Turn<IS_PULL, OPENS> {
    const VERB: &str = match (IS_PULL, OPENS) {
        (false, false) => "close_issue",
        (false, true) => "reopen_issue",
        (true, false) => "close_pull",
        (true, true) => "reopen_pull",
    };
    const DESCRIPTION: &str = match (IS_PULL, OPENS) {
        (false, false) => "Close an issue.",
        (false, true) => "Reopen an issue.",
        (true, false) => "Close a pull request without merging it.",
        (true, true) => "Reopen a pull request.",
    };
    const RISK: Risk = Risk::Write;
    const DISCLOSES: bool = false;
    const RECOVERY: Recovery = Recovery::Safe;
    const UNDOABLE: bool = true;

    fn resource(&self) -> Result<String, Fault> {
        Ok(self.repo.thread(self.number))
    }

    async fn preview(&self, github: &GitHub) -> Result<Preview, Fault> {
        self.shown(github, None).await
    }

    async fn perform(&self, github: &GitHub, _: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        self.turn(github, None, attempt).await
    }

    async fn observe(&self, github: &GitHub, call: &Call) -> Result<Seen, Fault> {
        let thread = self.read(github).await?;
        if thread["state"] != Self::STATE {
            return Ok(Seen::Absent(format!("it is {}", text(&thread["state"]))));
        }
        if let Some(receipt) = &call.receipt {
            return Ok(Seen::Present(receipt.clone().into()));
        }
        // With the answer lost, only the log says whether it was this call that changed it.
        let me = github.me().await?;
        let log = github.client.at(&self.repo).list(&format!("/issues/{}/events", self.number)).await?.items;
        let last = log.iter().rfind(|entry| matches!(text(&entry["event"]), "closed" | "reopened"));
        let changed = last.is_some_and(|it| me.is(&it["actor"]) && is_since(call, &it["created_at"]));
        Ok(Seen::Present(receipt(&thread, changed).into()))
    }

    fn inverse(&self, receipt: &Value) -> Option<Inverse> {
        let mut args =
            (receipt["changed"] == true).then(|| json!({ "repo": self.repo, "number": self.number }))?;
        match (IS_PULL, OPENS) {
            (true, true) => inverse::<ClosePull>(args),
            (true, false) => inverse::<ReopenPull>(args),
            (false, false) => inverse::<ReopenIssue>(args),
            (false, true) => {
                let was_done = receipt["was_closed_as"].as_str().is_none_or(|reason| reason == "completed");
                args["reason"] = json!(if was_done { Reason::Completed } else { Reason::NotPlanned });
                inverse::<CloseIssue>(args)
            }
        }
    }
}

/// A [`Turn`] that also takes a reason.
type Closing = Turn<false, false>;

impl CloseIssue {
    fn closing(&self) -> Closing {
        Turn { repo: self.repo.clone(), number: self.number }
    }
}

#[async_trait]
impl Operation for CloseIssue {
    const VERB: &str = Closing::VERB;
    const DESCRIPTION: &str = Closing::DESCRIPTION;
    const RISK: Risk = Closing::RISK;
    const DISCLOSES: bool = Closing::DISCLOSES;
    const RECOVERY: Recovery = Closing::RECOVERY;
    const UNDOABLE: bool = true;

    fn resource(&self) -> Result<String, Fault> {
        self.closing().resource()
    }

    async fn preview(&self, github: &GitHub) -> Result<Preview, Fault> {
        self.closing().shown(github, Some(self.reason)).await
    }

    async fn perform(&self, github: &GitHub, _: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        self.closing().turn(github, Some(self.reason), attempt).await
    }

    async fn observe(&self, github: &GitHub, call: &Call) -> Result<Seen, Fault> {
        self.closing().observe(github, call).await
    }

    fn inverse(&self, receipt: &Value) -> Option<Inverse> {
        self.closing().inverse(receipt)
    }
}
