//! Commenting, and opening issues.

use std::num::NonZeroU64;

use async_trait::async_trait;
use http::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{Attempt, Call, Fault, Inverse, Preview, Receipt, Recovery, Risk, Seen};

use super::excerpt::body;
use super::state::CloseIssue;
use super::{Operation, check_title, inverse, plain, quoted, require};
use crate::client::found;
use crate::config::GitHub;
use crate::markdown::{self, code};
use crate::name::Repo;
use crate::voice::{receipt, recent};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Comment {
    repo: Repo,
    number: NonZeroU64,
    /// Markdown
    body: String,
}

#[async_trait]
impl Operation for Comment {
    const VERB: &str = "comment";
    const DESCRIPTION: &str = "Comment on an issue or pull request. Mentions notify nobody.";
    const RISK: Risk = Risk::Say;
    const RECOVERY: Recovery = Recovery::LookUp;
    const UNDOABLE: bool = true;

    fn resource(&self) -> Result<String, Fault> {
        require(!self.body.trim().is_empty(), "`body` is empty")?;
        markdown::check_length(&self.body)?;
        Ok(self.repo.thread(self.number))
    }

    async fn preview(&self, _: &GitHub) -> Result<Preview, Fault> {
        plain(format!("comment on {}\n\n{}", self.resource()?, quoted(&self.body)))
    }

    async fn perform(&self, github: &GitHub, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let body = markdown::body(&call.marker, Some(&call.actor), &self.body);
        github.comment(&self.repo, self.number, body, attempt).await
    }

    async fn observe(&self, github: &GitHub, call: &Call) -> Result<Seen, Fault> {
        github.find_comment(&self.repo, self.number, call).await
    }

    fn inverse(&self, receipt: &Value) -> Option<Inverse> {
        inverse::<DeleteComment>(
            json!({ "repo": self.repo, "number": self.number, "id": receipt["id"].as_u64()? }),
        )
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeleteComment {
    repo: Repo,
    number: NonZeroU64,
    /// From the result of writing it
    id: NonZeroU64,
}

impl DeleteComment {
    async fn comment(&self, github: &GitHub) -> Result<Option<Value>, Fault> {
        github.own_comment(&self.repo, self.number, self.id.get()).await
    }

    fn receipt(&self) -> Receipt {
        json!({ "deleted": self.id }).into()
    }
}

#[async_trait]
impl Operation for DeleteComment {
    const VERB: &str = "delete_comment";
    const DESCRIPTION: &str = "Delete a comment that was written from the bot's account.";
    const RISK: Risk = Risk::Write;
    const DISCLOSES: bool = false;
    const RECOVERY: Recovery = Recovery::Safe;

    fn resource(&self) -> Result<String, Fault> {
        Ok(self.repo.thread(self.number))
    }

    async fn preview(&self, github: &GitHub) -> Result<Preview, Fault> {
        let comment =
            self.comment(github).await?.ok_or_else(|| Fault::Stale("the comment is gone already".into()))?;
        plain(format!("delete a comment on {}\n\n{}", self.resource()?, quoted(&body(&comment, 1_000))))
    }

    async fn perform(&self, github: &GitHub, _: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        if self.comment(github).await?.is_some() {
            let path = format!("/issues/comments/{}", self.id);
            found(github.client.at(&self.repo).write(Method::DELETE, &path, None, Some(attempt)).await)?;
        }
        Ok(self.receipt())
    }

    async fn observe(&self, github: &GitHub, _: &Call) -> Result<Seen, Fault> {
        Ok(match self.comment(github).await? {
            Some(_) => Seen::Absent("the comment is still there".into()),
            None => Seen::Present(self.receipt()),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OpenIssue {
    repo: Repo,
    title: String,
    /// Markdown
    #[serde(default)]
    body: String,
}

#[async_trait]
impl Operation for OpenIssue {
    const VERB: &str = "open_issue";
    const DESCRIPTION: &str = "Open an issue. Mentions notify nobody.";
    const RISK: Risk = Risk::Write;
    const RECOVERY: Recovery = Recovery::LookUp;
    const UNDOABLE: bool = true;

    fn resource(&self) -> Result<String, Fault> {
        check_title(&self.title)?;
        markdown::check_length(&self.body)?;
        Ok(self.repo.to_string())
    }

    async fn preview(&self, _: &GitHub) -> Result<Preview, Fault> {
        plain(format!("open an issue in {}\n\n{}\n\n{}", self.repo, code(&self.title), quoted(&self.body)))
    }

    async fn perform(&self, github: &GitHub, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let title = markdown::title(&self.title);
        let issue =
            json!({ "title": title, "body": markdown::body(&call.marker, Some(&call.actor), &self.body) });
        Ok(receipt(
            &github.client.at(&self.repo).write(Method::POST, "/issues", Some(issue), Some(attempt)).await?,
        ))
    }

    async fn observe(&self, github: &GitHub, call: &Call) -> Result<Seen, Fault> {
        github.find_marked(&self.repo, &format!("/issues?state=all&{}", recent(call)), call, receipt).await
    }

    fn inverse(&self, receipt: &Value) -> Option<Inverse> {
        let number = receipt["number"].as_u64()?;
        inverse::<CloseIssue>(json!({ "repo": self.repo, "number": number, "reason": "not_planned" }))
    }
}
