//! Opening pull requests, and changing those that the bot opened.

use std::num::NonZeroU64;

use async_trait::async_trait;
use http::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use steward_api::{Attempt, Call, Fault, Inverse, Preview, Receipt, Recovery, Risk, Seen};

use super::pin::{self, Pin};
use super::state::ClosePull;
use super::{Operation, check_title, inverse, quoted, require};
use crate::client::Remote;
use crate::config::GitHub;
use crate::json::text;
use crate::markdown::{self, code};
use crate::name::{Ref, Repo, escaped};

/// The REST API cannot change whether a pull request is a draft.
const TO_DRAFT: &str =
    "mutation($id: ID!) { convertPullRequestToDraft(input: { pullRequestId: $id }) { clientMutationId } }";
const TO_READY: &str = "mutation($id: ID!) { markPullRequestReadyForReview(input: { pullRequestId: $id }) { clientMutationId } }";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OpenPull {
    repo: Repo,
    /// The branch that you pushed
    branch: Ref,
    /// By default, the default branch
    base: Option<Ref>,
    title: String,
    /// Markdown
    #[serde(default)]
    body: String,
    #[serde(default)]
    draft: bool,
}

impl OpenPull {
    async fn ends(&self, remote: Remote<'_>) -> Result<(String, String), Fault> {
        let missing =
            || Fault::Refused(format!("{} has no branch {}: push it first", self.repo, code(&self.branch)));
        let head = remote.branch(&self.branch).await?.ok_or_else(missing)?;
        match &self.base {
            Some(base) => Ok((head, base.to_string())),
            None => Ok((head, remote.default_branch().await?)),
        }
    }
}

#[async_trait]
impl Operation for OpenPull {
    const VERB: &str = "open_pull";
    const DESCRIPTION: &str = "Open a pull request from a branch of the repository. Mentions notify nobody.";
    const RISK: Risk = Risk::Write;
    const RECOVERY: Recovery = Recovery::LookUp;
    const UNDOABLE: bool = true;

    fn resource(&self) -> Result<String, Fault> {
        check_title(&self.title)?;
        markdown::check_length(&self.body)?;
        Ok(self.repo.to_string())
    }

    async fn preview(&self, github: &GitHub) -> Result<Preview, Fault> {
        let remote = github.client.at(&self.repo);
        let (head, base) = self.ends(remote).await?;
        let text = format!(
            "open a {}pull request in {}\n\n- title: {}\n- from: {}\n{}\n- into: {}\n\n{}",
            if self.draft { "draft " } else { "" },
            self.repo,
            code(&self.title),
            code(&self.branch),
            remote.checks(&head).await?.of(&head),
            code(&base),
            quoted(&self.body),
        );
        Pin { base: Some(base), ..Pin::on(&head) }.shown(text)
    }

    async fn perform(&self, github: &GitHub, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let (remote, pin) = (github.client.at(&self.repo), Pin::of(call)?);
        let (head, base) = self.ends(remote).await?;
        if pin.as_ref().is_some_and(|pin| pin.head != head) {
            return Err(Fault::Stale(format!(
                "{} has a new commit: its head is {head:.12}",
                code(&self.branch)
            )));
        }
        let pull = json!({
            "head": self.branch, "base": pin.and_then(|pin| pin.base).unwrap_or(base), "draft": self.draft,
            "title": markdown::title(&self.title), "body": markdown::body(&call.marker, Some(&call.actor), &self.body),
        });
        Ok(receipt(&remote.write(Method::POST, "/pulls", Some(pull), Some(attempt)).await?))
    }

    async fn observe(&self, github: &GitHub, call: &Call) -> Result<Seen, Fault> {
        let head = format!("{}:{}", self.repo.owner(), &*self.branch);
        github
            .find_marked(&self.repo, &format!("/pulls?state=all&head={}", escaped(&head)), call, receipt)
            .await
    }

    fn inverse(&self, receipt: &Value) -> Option<Inverse> {
        inverse::<ClosePull>(json!({ "repo": self.repo, "number": receipt["number"].as_u64()? }))
    }
}

fn receipt(pull: &Value) -> Receipt {
    json!({ "number": pull["number"], "head": pull["head"]["sha"], "draft": pull["draft"], "url": pull["html_url"] }).into()
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UpdatePull {
    repo: Repo,
    number: NonZeroU64,
    title: Option<String>,
    /// Markdown, in place of all that is there
    body: Option<String>,
    base: Option<Ref>,
    /// False marks it ready for review
    draft: Option<bool>,
}

impl UpdatePull {
    /// GitHub would let Steward put words in anyone's mouth.
    async fn read(&self, github: &GitHub) -> Result<Value, Fault> {
        let (pull, me) =
            (github.client.at(&self.repo).get(&format!("/pulls/{}", self.number)).await?, github.me().await?);
        if !me.is(&pull["user"]) {
            return Err(Fault::Refused(format!(
                "{} did not open {}: comment on it instead",
                me.login,
                self.resource()?
            )));
        }
        Ok(pull)
    }

    /// The fields that are still to be set, but for `draft`.
    fn outstanding(&self, pull: &Value, call: &Call) -> Map<String, Value> {
        let old = text(&pull["body"]);
        let body = self.body.as_ref().filter(|_| !markdown::has_marker(old, &call.marker));
        let fields = [
            ("title", self.title.as_deref().map(markdown::title).filter(|title| pull["title"] != *title)),
            (
                "body",
                body.map(|it| {
                    markdown::body(&markdown::markers_after(old, &call.marker), Some(&call.actor), it)
                }),
            ),
            ("base", self.base.as_deref().filter(|base| pull["base"]["ref"] != *base).map(Into::into)),
        ];
        fields.into_iter().filter_map(|(field, value)| Some((field.into(), value?.into()))).collect()
    }

    fn outstanding_draft(&self, pull: &Value) -> Option<bool> {
        self.draft.filter(|draft| pull["draft"] != *draft)
    }
}

#[async_trait]
impl Operation for UpdatePull {
    const VERB: &str = "update_pull";
    const DESCRIPTION: &str =
        "Change the title, description, base or draft state of a pull request that an agent opened.";
    const RISK: Risk = Risk::Write;
    const RECOVERY: Recovery = Recovery::Safe;

    fn resource(&self) -> Result<String, Fault> {
        let changes =
            self.title.is_some() || self.body.is_some() || self.base.is_some() || self.draft.is_some();
        require(changes, "give at least one of `title`, `body`, `base` and `draft`")?;
        self.title.as_deref().map(check_title).transpose()?;
        self.body.as_deref().map(markdown::check_length).transpose()?;
        Ok(self.repo.thread(self.number))
    }

    async fn preview(&self, github: &GitHub) -> Result<Preview, Fault> {
        let pull = self.read(github).await?;
        let checks = github.client.at(&self.repo).checks(text(&pull["head"]["sha"])).await?;
        let changes = [
            self.title.as_ref().map(|title| format!("It gets the title {}.", code(title))),
            self.base.as_ref().map(|base| format!("It will go into {}.", code(base))),
            self.draft
                .map(|draft| format!("It becomes {}.", if draft { "a draft" } else { "ready for review" })),
            self.body.as_ref().map(|body| format!("It gets this description:\n\n{}", quoted(body))),
        ];
        let (changes, details) =
            (changes.into_iter().flatten().collect::<Vec<_>>(), pin::details(&pull, &checks));
        Pin::on(text(&pull["head"]["sha"])).shown(format!(
            "update {}\n\n{details}\n\n{}",
            self.resource()?,
            changes.join(" ")
        ))
    }

    async fn perform(&self, github: &GitHub, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let (remote, mut pull) = (github.client.at(&self.repo), self.read(github).await?);
        if Pin::of(call)?.is_some_and(|pin| pull["head"]["sha"] != pin.head) {
            return Err(Fault::Stale(format!("{} has a new commit", self.resource()?)));
        }
        let fields = self.outstanding(&pull, call);
        let set = names(&fields);
        if !fields.is_empty() {
            pull = remote
                .write(Method::PATCH, &format!("/pulls/{}", self.number), Some(fields.into()), Some(attempt))
                .await?;
        }
        if let Some(draft) = self.outstanding_draft(&pull) {
            let turned = remote
                .graphql(if draft { TO_DRAFT } else { TO_READY }, text(&pull["node_id"]), Some(attempt))
                .await;
            turned.map_err(|fault| match fault {
                fault if set.is_empty() || matches!(fault, Fault::Unknown(_)) => fault,
                fault => Fault::Partial(format!("set its {set}, but not `draft`: {fault}")),
            })?;
            pull["draft"] = draft.into();
        }
        Ok(receipt(&pull))
    }

    async fn observe(&self, github: &GitHub, call: &Call) -> Result<Seen, Fault> {
        let pull = self.read(github).await?;
        let mut fields = self.outstanding(&pull, call);
        fields.extend(self.outstanding_draft(&pull).map(|draft| ("draft".into(), draft.into())));
        Ok(match fields.is_empty() {
            true => Seen::Present(receipt(&pull)),
            false => Seen::Absent(format!("still to set: {}", names(&fields))),
        })
    }
}

fn names(fields: &Map<String, Value>) -> String {
    fields.keys().map(|field| code(field)).collect::<Vec<_>>().join(" and ")
}
