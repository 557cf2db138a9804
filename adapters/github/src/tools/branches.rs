//! Deleting a branch, and making one at a commit, each of which takes the other back.

use async_trait::async_trait;
use http::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{Attempt, Call, Fault, Inverse, Preview, Receipt, Recovery, Risk, Seen};

use super::pin::{self, Pin};
use super::{Operation, inverse, is_since};
use crate::client::Remote;
use crate::commits::is_from_fork;
use crate::config::GitHub;
use crate::markdown::code;
use crate::name::{Head, Ref, Repo, escaped};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeleteBranch {
    repo: Repo,
    branch: Ref,
    /// Its head commit, as you read it
    head: Head,
}

impl DeleteBranch {
    /// Its head, unless it is gone.
    async fn read(&self, remote: Remote<'_>, pin: Option<&Pin>) -> Result<Option<String>, Fault> {
        let name = code(&self.branch);
        if remote.default_branch().await? == *self.branch {
            return Err(Fault::Refused(format!("{name} is the default branch")));
        }
        // GitHub would close them, which a grant of this tool does not mean.
        let needs_it = |pull: &&Value| {
            pull["base"]["ref"] == *self.branch || pull["head"]["ref"] == *self.branch && !is_from_fork(pull)
        };
        if let Some(pull) = remote.list("/pulls?state=open").await?.items.iter().find(needs_it) {
            return Err(Fault::Refused(format!(
                "{} is open, and needs {name}",
                self.repo.thread(&pull["number"])
            )));
        }
        let head = remote.branch(&self.branch).await?;
        head.iter().try_for_each(|head| pin::unmoved(&name, head, &self.head, pin))?;
        Ok(head)
    }
}

#[async_trait]
impl Operation for DeleteBranch {
    const VERB: &str = "delete_branch";
    const DESCRIPTION: &str =
        "Delete a branch that no open pull request needs. It fails if the head has moved.";
    const RISK: Risk = Risk::Write;
    const DISCLOSES: bool = false;
    const RECOVERY: Recovery = Recovery::Safe;
    const UNDOABLE: bool = true;

    fn resource(&self) -> Result<String, Fault> {
        Ok(self.repo.branch(&self.branch))
    }

    async fn preview(&self, github: &GitHub) -> Result<Preview, Fault> {
        let (remote, name) = (github.client.at(&self.repo), code(&self.branch));
        let head =
            self.read(remote, None).await?.ok_or_else(|| Fault::Stale(format!("{name} is gone already")))?;
        let text = format!("delete the branch {name} of {}\n\n{}", self.repo, standing(remote, &head).await?);
        Pin::on(&head).shown(text)
    }

    async fn perform(&self, github: &GitHub, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let remote = github.client.at(&self.repo);
        let Some(head) = self.read(remote, Pin::of(call)?.as_ref()).await? else {
            return Ok(receipt(&self.branch, &self.head, false));
        };
        let path = format!("/git/refs/{}", escaped(&format!("heads/{}", &*self.branch)));
        remote.write(Method::DELETE, &path, None, Some(attempt)).await?;
        Ok(receipt(&self.branch, &head, true))
    }

    async fn observe(&self, github: &GitHub, call: &Call) -> Result<Seen, Fault> {
        Ok(match github.client.at(&self.repo).branch(&self.branch).await? {
            Some(head) => Seen::Absent(format!("the branch is there, at {head:.12}")),
            None => evidence(github, &self.repo, &self.branch, &self.head, "branch_deletion", call).await?,
        })
    }

    fn inverse(&self, receipt: &Value) -> Option<Inverse> {
        inverse::<CreateBranch>(changed(&self.repo, receipt)?)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateBranch {
    repo: Repo,
    branch: Ref,
    /// The commit that it starts at
    head: Head,
}

#[async_trait]
impl Operation for CreateBranch {
    const VERB: &str = "create_branch";
    const DESCRIPTION: &str = "Make a new branch at a commit that GitHub has already.";
    const RISK: Risk = Risk::Write;
    const RECOVERY: Recovery = Recovery::Safe;
    const UNDOABLE: bool = true;

    fn resource(&self) -> Result<String, Fault> {
        Ok(self.repo.branch(&self.branch))
    }

    async fn preview(&self, github: &GitHub) -> Result<Preview, Fault> {
        let remote = github.client.at(&self.repo);
        let head = pin::commit(remote, &self.head, None).await?;
        let details = standing(remote, &head).await?;
        Pin::on(&head).shown(format!("make the branch {} in {}\n\n{details}", code(&self.branch), self.repo))
    }

    async fn perform(&self, github: &GitHub, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let remote = github.client.at(&self.repo);
        let head = pin::commit(remote, &self.head, Pin::of(call)?.as_ref()).await?;
        match remote.branch(&self.branch).await? {
            Some(there) if there == head => Ok(receipt(&self.branch, &head, false)),
            Some(there) => {
                Err(Fault::Refused(format!("{} exists already, at {there:.12}", code(&self.branch))))
            }
            None => {
                let branch = json!({ "ref": format!("refs/heads/{}", &*self.branch), "sha": head });
                remote.write(Method::POST, "/git/refs", Some(branch), Some(attempt)).await?;
                Ok(receipt(&self.branch, &head, true))
            }
        }
    }

    async fn observe(&self, github: &GitHub, call: &Call) -> Result<Seen, Fault> {
        Ok(match github.client.at(&self.repo).branch(&self.branch).await? {
            Some(head) if head.starts_with(&*self.head) => {
                evidence(github, &self.repo, &self.branch, &head, "branch_creation", call).await?
            }
            Some(head) => Seen::Absent(format!("the branch is at {head:.12}")),
            None => Seen::Absent("there is no such branch".into()),
        })
    }

    fn inverse(&self, receipt: &Value) -> Option<Inverse> {
        inverse::<DeleteBranch>(changed(&self.repo, receipt)?)
    }
}

/// The lines of a preview that show a commit, and whether the default branch has it.
async fn standing(remote: Remote<'_>, head: &str) -> Result<String, Fault> {
    Ok(format!("{}\n{}", remote.checks(head).await?.of(head), pin::whereabouts(remote, head).await?))
}

fn receipt(branch: &Ref, head: &str, changed: bool) -> Receipt {
    json!({ "branch": branch, "head": head, "changed": changed }).into()
}

fn changed(repo: &Repo, receipt: &Value) -> Option<Value> {
    (receipt["changed"] == true)
        .then(|| json!({ "repo": repo, "branch": receipt["branch"], "head": receipt["head"] }))
}

/// For a branch that is as the call wants it. With the answer lost, only the log says who made it so.
async fn evidence(
    github: &GitHub,
    repo: &Repo,
    branch: &Ref,
    head: &str,
    kind: &str,
    call: &Call,
) -> Result<Seen, Fault> {
    if let Some(receipt) = &call.receipt {
        return Ok(Seen::Present(receipt.clone().into()));
    }
    let (me, path) = (github.me().await?, format!("/activity?ref={}", escaped(branch)));
    let log = github.client.at(repo).list_while(&path, |_| false).await?.items;
    let is_ours = |last: &Value| {
        last["activity_type"] == kind && me.is(&last["actor"]) && is_since(call, &last["timestamp"])
    };
    Ok(Seen::Present(receipt(branch, head, log.first().is_some_and(is_ours))))
}
