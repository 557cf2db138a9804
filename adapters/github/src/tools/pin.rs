//! Holds a write to the commit that the agent read, and to what people were shown of it.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steward_api::{Call, Fault, Preview};

use crate::client::Remote;
use crate::commits::Checks;
use crate::json::text;
use crate::markdown::code;
use crate::name::Head;

#[derive(Serialize, Deserialize)]
pub struct Pin {
    pub head: String,
    /// A branch's name, since its tip moves with every other merge.
    pub base: Option<String>,
    /// Whether a check had failed, where that bears on the decision.
    pub failing: Option<bool>,
}

impl Pin {
    pub fn on(head: &str) -> Self {
        Self { head: head.into(), base: None, failing: None }
    }

    pub fn on_pull(pull: &Value) -> Self {
        Self { base: Some(text(&pull["base"]["ref"]).into()), ..Self::on(text(&pull["head"]["sha"])) }
    }

    pub fn and_checks(self, checks: &Checks) -> Self {
        Self { failing: Some(checks.fail()), ..self }
    }

    pub fn shown(self, text: String) -> Result<Preview, Fault> {
        Ok(Preview { text, pin: Some(json!(self)) })
    }

    pub fn of(call: &Call) -> Result<Option<Self>, Fault> {
        let pin = call.pin.as_ref().map(Self::deserialize).transpose();
        pin.map_err(|error| Fault::Refused(format!("the approval is not one of this tool: {error}")))
    }
}

/// It is stale unless `what`, whose head is `now`, is as it was read and approved.
pub fn unmoved(what: &str, now: &str, read: &Head, pin: Option<&Pin>) -> Result<(), Fault> {
    match pin.map(|pin| pin.head.as_str()).into_iter().chain([&**read]).find(|it| !now.starts_with(it)) {
        Some(was) => {
            Err(Fault::Stale(format!("{what} has a new commit: its head is {now:.12}, not {was:.12}")))
        }
        None => Ok(()),
    }
}

/// It is stale if people approved before a check failed.
pub async fn still_passing(remote: Remote<'_>, pin: Option<&Pin>) -> Result<(), Fault> {
    let Some(pin) = pin.filter(|pin| pin.failing == Some(false)) else { return Ok(()) };
    let checks = remote.checks(&pin.head).await?;
    match checks.fail() {
        true => Err(Fault::Stale(format!("a check has failed since it was approved: {}", checks.in_words()))),
        false => Ok(()),
    }
}

/// Reads a pull request. It is stale unless it is open or merged, as it was read and approved.
pub async fn pull(
    remote: Remote<'_>,
    number: NonZeroU64,
    read: &Head,
    pin: Option<&Pin>,
) -> Result<Value, Fault> {
    let (pull, resource) = (remote.get(&format!("/pulls/{number}")).await?, remote.repo.thread(number));
    unmoved(&resource, text(&pull["head"]["sha"]), read, pin)?;
    let base = text(&pull["base"]["ref"]);
    if let Some(pinned) = pin.and_then(|pin| pin.base.as_deref()).filter(|pinned| *pinned != base) {
        return Err(Fault::Stale(format!("{resource} now goes into {}, not {}", code(base), code(pinned))));
    }
    if pull["state"] != "open" && pull["merged"] != true {
        return Err(Fault::Stale(format!("{resource} was closed without being merged")));
    }
    Ok(pull)
}

/// The lines of a preview that show a pull request.
pub fn details(pull: &Value, checks: &Checks) -> String {
    let (title, base) = (code(text(&pull["title"])), code(text(&pull["base"]["ref"])));
    format!("- title: {title}\n{}\n- into: {base}", checks.of(text(&pull["head"]["sha"])))
}

/// The whole id of a commit. A branch or tag can be named like the start of one, and must not pass for it.
pub async fn commit(remote: Remote<'_>, read: &Head, pin: Option<&Pin>) -> Result<String, Fault> {
    let commit = remote.commit(pin.map_or(read, |pin| &pin.head)).await?;
    match commit.starts_with(&**read) {
        true => Ok(commit),
        false => Err(Fault::Refused(format!("{} names a branch or tag: give the whole commit", code(read)))),
    }
}

/// The line of a preview that says whether a commit has been merged.
pub async fn whereabouts(remote: Remote<'_>, commit: &str) -> Result<String, Fault> {
    let branch = remote.default_branch().await?;
    let is = if remote.is_on_branch(commit, &branch).await? { "is" } else { "is NOT" };
    Ok(format!("- the commit {is} part of {}", code(&branch)))
}
