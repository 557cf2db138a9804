//! Starting a workflow, which can do whatever the repository's secrets allow.

use std::collections::BTreeMap;

use async_trait::async_trait;
use http::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{Attempt, Call, Fault, Preview, Receipt, Recovery, Risk, Seen};

use super::pin::{self, Pin};
use super::{Operation, is_since, quoted, require};
use crate::client::{Failure, Remote, found};
use crate::config::GitHub;
use crate::json::text;
use crate::markdown::code;
use crate::name::{Head, Ref, Repo};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dispatch {
    repo: Repo,
    /// The name of its file, such as deploy.yml
    workflow: String,
    /// The branch or tag to run it on
    r#ref: Ref,
    /// That ref's commit, as you read it
    head: Head,
    #[serde(default)]
    inputs: BTreeMap<String, String>,
}

impl Dispatch {
    fn path(&self) -> String {
        format!("/actions/workflows/{}", self.workflow)
    }

    /// The ref in full, and its commit.
    async fn read(&self, remote: Remote<'_>, pin: Option<&Pin>) -> Result<(String, String), Fault> {
        let name = code(&self.r#ref);
        let (kind, head) = match (remote.branch(&self.r#ref).await?, remote.tag(&self.r#ref).await?) {
            (Some(head), None) => ("heads", head),
            (None, Some(head)) => ("tags", head),
            (None, None) => return Err(Fault::Refused(format!("{} has no branch or tag {name}", self.repo))),
            _ => return Err(Fault::Refused(format!("{name} is both a branch and a tag"))),
        };
        pin::unmoved(&name, &head, &self.head, pin)?;
        Ok((format!("refs/{kind}/{}", &*self.r#ref), head))
    }
}

#[async_trait]
impl Operation for Dispatch {
    const VERB: &str = "dispatch_workflow";
    const DESCRIPTION: &str =
        "Start a GitHub Actions workflow. The result says that it began, not how it ended.";
    const RISK: Risk = Risk::Critical;
    const RECOVERY: Recovery = Recovery::LookUp;

    fn resource(&self) -> Result<String, Fault> {
        // A workflow also has a number, which would be a second spelling for a grant to miss.
        let is_file = [".yml", ".yaml"].iter().any(|end| self.workflow.ends_with(end))
            && self.workflow.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        require(is_file, "`workflow` is the name of a file in .github/workflows, such as deploy.yml")?;
        require(self.inputs.len() <= 25, "a workflow takes at most 25 `inputs`")?;
        Ok(self.repo.to_string())
    }

    async fn preview(&self, github: &GitHub) -> Result<Preview, Fault> {
        let remote = github.client.at(&self.repo);
        let workflow = found(remote.get(&self.path()).await)?;
        let workflow = workflow
            .ok_or_else(|| Fault::Refused(format!("{} has no workflow {}", self.repo, self.workflow)))?;
        let (_, head) = self.read(remote, None).await?;
        let checks = remote.checks(&head).await?;
        let inputs =
            self.inputs.iter().map(|(name, value)| format!("\n\nInput {}:\n\n{}", code(name), quoted(value)));
        Pin::on(&head).and_checks(&checks).shown(format!(
            "run the workflow {} in {}\n\n- name: {}\n- on: {}\n{}\n{}{}",
            code(&self.workflow),
            self.repo,
            code(text(&workflow["name"])),
            code(&self.r#ref),
            checks.of(&head),
            pin::whereabouts(remote, &head).await?,
            inputs.collect::<String>(),
        ))
    }

    async fn perform(&self, github: &GitHub, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let (remote, pin, path) = (github.client.at(&self.repo), Pin::of(call)?, self.path() + "/dispatches");
        pin::still_passing(remote, pin.as_ref()).await?;
        // GitHub takes only a name, so reading its commit is the last thing before the request.
        let (name, head) = self.read(remote, pin.as_ref()).await?;
        let send = |body| remote.write(Method::POST, &path, Some(body), Some(attempt));
        let answer =
            match send(json!({ "ref": name, "inputs": self.inputs, "return_run_details": true })).await {
                // An older Enterprise Server does not say which run it started.
                Err(Failure { refusal: Some(422), fault })
                    if fault.to_string().contains("return_run_details") =>
                {
                    send(json!({ "ref": name, "inputs": self.inputs })).await?
                }
                answer => answer?,
            };
        Ok(json!({ "run": answer["workflow_run_id"], "head": head, "url": answer["html_url"] }).into())
    }

    async fn observe(&self, github: &GitHub, call: &Call) -> Result<Seen, Fault> {
        let (remote, me) = (github.client.at(&self.repo), github.me().await?);
        let runs = match call.receipt.as_ref().and_then(|receipt| receipt["run"].as_u64()) {
            Some(id) => found(remote.get(&format!("/actions/runs/{id}")).await)?.into_iter().collect(),
            // A run has no room for a marker, so it is known only by who started it, where and when.
            None => {
                let is_new = |run: &Value| is_since(call, &run["created_at"]);
                let path = self.path() + "/runs?event=workflow_dispatch";
                let mut runs = remote.list_while(&path, is_new).await?.items;
                runs.retain(|run| is_new(run) && me.is(&run["actor"]) && run["head_branch"] == *self.r#ref);
                runs
            }
        };
        Ok(match &runs[..] {
            [] => Seen::Absent("no such run has begun".into()),
            [run] if text(&run["head_sha"]).starts_with(&*self.head) => Seen::Present(
                json!({ "run": run["id"], "head": run["head_sha"], "url": run["html_url"] }).into(),
            ),
            [run] => Seen::Absent(format!("run {} began, but on {:.12}", run["id"], text(&run["head_sha"]))),
            _ => Seen::CannotTell,
        })
    }
}
