//! Reviews. Approving is a tool of its own, since an approval can be all that a merge is waiting for.

use std::num::NonZeroU64;

use async_trait::async_trait;
use http::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{Attempt, Call, Fault, Preview, Receipt, Recovery, Risk, Seen};

use super::anchor::Remark;
use super::pin::{self, Pin};
use super::{Operation, quoted, require};
use crate::client::Failure;
use crate::config::GitHub;
use crate::json::text;
use crate::markdown;
use crate::name::{Head, Repo};

const MAX_REMARKS: usize = 50;
/// GitHub lets no account ask for changes to its own pull request, so the body has to say it.
const CHANGES_REQUESTED: &str = "**Changes requested.**";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Review {
    repo: Repo,
    number: NonZeroU64,
    /// The head commit that you read
    head: Head,
    /// Markdown
    body: String,
    /// Whether it must not be merged as it is
    #[serde(default)]
    request_changes: bool,
    /// On lines of the diff. One that does not fit there is added to the body.
    #[serde(default)]
    comments: Vec<Remark>,
}

impl Review {
    /// The body, followed by the remarks that have no place of their own.
    fn body_with<'a>(&self, remarks: impl IntoIterator<Item = &'a Remark>) -> String {
        let verdict = self.request_changes.then(|| CHANGES_REQUESTED.to_owned());
        let parts = verdict.into_iter().chain([markdown::closed(self.body.trim())]);
        parts.chain(remarks.into_iter().map(Remark::in_body)).collect::<Vec<_>>().join("\n\n")
    }
}

#[async_trait]
impl Operation for Review {
    const VERB: &str = "review";
    const DESCRIPTION: &str =
        "Review a pull request that you have read, with comments on its lines. It does not approve.";
    const RISK: Risk = Risk::Say;
    const RECOVERY: Recovery = Recovery::LookUp;

    fn resource(&self) -> Result<String, Fault> {
        require(!self.body.trim().is_empty(), "`body` is empty")?;
        require(
            self.comments.len() <= MAX_REMARKS,
            &format!("a review has at most {MAX_REMARKS} `comments`"),
        )?;
        require(
            self.comments.iter().all(|remark| !remark.body.trim().is_empty()),
            "a comment's `body` is empty",
        )?;
        // At worst, all of them end up in the body.
        let fits = markdown::check_length(&self.body_with(&self.comments)).is_ok();
        require(fits, "`body` and `comments` together are too long: the most is 65000 characters")?;
        Ok(self.repo.thread(self.number))
    }

    async fn preview(&self, github: &GitHub) -> Result<Preview, Fault> {
        let remote = github.client.at(&self.repo);
        let pull = pin::pull(remote, self.number, &self.head, None).await?;
        let details = pin::details(&pull, &remote.checks(text(&pull["head"]["sha"])).await?);
        let words = quoted(&self.body_with(&self.comments));
        Pin::on_pull(&pull).shown(format!("review {}\n\n{details}\n\n{words}", self.resource()?))
    }

    async fn perform(&self, github: &GitHub, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let (remote, path) = (github.client.at(&self.repo), format!("/pulls/{}", self.number));
        let pull = pin::pull(remote, self.number, &self.head, Pin::of(call)?.as_ref()).await?;
        let blocks = self.request_changes && !github.me().await?.is(&pull["user"]);
        let files = match self.comments.is_empty() {
            true => Vec::new(),
            false => remote.list(&format!("{path}/files")).await?.items,
        };
        let (mut inline, mut loose): (Vec<_>, Vec<_>) = self.comments.iter().partition(|it| it.fits(&files));
        loop {
            let review = json!({
                "commit_id": pull["head"]["sha"],
                "event": if blocks { "REQUEST_CHANGES" } else { "COMMENT" },
                "body": markdown::body(&call.marker, Some(&call.actor), &self.body_with(loose.iter().copied())),
                "comments": Value::from_iter(inline.iter().map(|remark| remark.inline(call))),
            });
            match remote.write(Method::POST, &format!("{path}/reviews"), Some(review), Some(attempt)).await {
                // GitHub refuses the whole review for one anchor, and does not say which.
                Err(Failure { refusal: Some(422), .. }) if !inline.is_empty() => {
                    (inline, loose) = (Vec::new(), self.comments.iter().collect());
                }
                review => {
                    let mut receipt = receipt(&review?);
                    if !loose.is_empty() {
                        receipt.data["moved_to_body"] = loose.iter().map(|remark| remark.place()).collect();
                    }
                    if self.request_changes && !blocks {
                        receipt.data["note"] =
                            "it does not block a merge, since the bot opened the pull request".into();
                    }
                    return Ok(receipt);
                }
            }
        }
    }

    async fn observe(&self, github: &GitHub, call: &Call) -> Result<Seen, Fault> {
        github.find_marked(&self.repo, &format!("/pulls/{}/reviews", self.number), call, receipt).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Approve {
    repo: Repo,
    number: NonZeroU64,
    /// The head commit that you read
    head: Head,
    /// Markdown
    #[serde(default)]
    body: String,
}

impl Approve {
    async fn read(&self, github: &GitHub, pin: Option<&Pin>) -> Result<Value, Fault> {
        let pull = pin::pull(github.client.at(&self.repo), self.number, &self.head, pin).await?;
        if github.me().await?.is(&pull["user"]) {
            return Err(Fault::refused(
                "GitHub lets no account approve its own pull request, and all agents share one: \
                 give your verdict in a review or a check",
            ));
        }
        Ok(pull)
    }
}

#[async_trait]
impl Operation for Approve {
    const VERB: &str = "approve_pull";
    const DESCRIPTION: &str =
        "Approve a pull request that you have read. That can be enough for it to be merged.";
    const RISK: Risk = Risk::Critical;
    const RECOVERY: Recovery = Recovery::LookUp;

    fn resource(&self) -> Result<String, Fault> {
        markdown::check_length(&self.body)?;
        Ok(self.repo.thread(self.number))
    }

    async fn preview(&self, github: &GitHub) -> Result<Preview, Fault> {
        let pull = self.read(github, None).await?;
        let checks = github.client.at(&self.repo).checks(text(&pull["head"]["sha"])).await?;
        let warning =
            if pull["auto_merge"].is_object() { "\n- auto-merge is on, so this may merge it" } else { "" };
        let (resource, details) = (self.resource()?, pin::details(&pull, &checks));
        let text =
            format!("give {resource} an approving review\n\n{details}{warning}\n\n{}", quoted(&self.body));
        Pin::on_pull(&pull).and_checks(&checks).shown(text)
    }

    async fn perform(&self, github: &GitHub, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let (remote, pin) = (github.client.at(&self.repo), Pin::of(call)?);
        pin::still_passing(remote, pin.as_ref()).await?;
        let review = json!({
            "commit_id": self.read(github, pin.as_ref()).await?["head"]["sha"],
            "event": "APPROVE",
            "body": markdown::body(&call.marker, Some(&call.actor), &self.body),
        });
        let path = format!("/pulls/{}/reviews", self.number);
        Ok(receipt(&remote.write(Method::POST, &path, Some(review), Some(attempt)).await?))
    }

    async fn observe(&self, github: &GitHub, call: &Call) -> Result<Seen, Fault> {
        github.find_marked(&self.repo, &format!("/pulls/{}/reviews", self.number), call, receipt).await
    }
}

fn receipt(review: &Value) -> Receipt {
    let state = text(&review["state"]).to_lowercase();
    json!({ "id": review["id"], "state": state, "head": review["commit_id"], "url": review["html_url"] })
        .into()
}
