//! Commenting, labelling, and opening and closing issues.

use std::num::NonZeroU64;

use async_trait::async_trait;
use http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steward_api::{Attempt, Call, Fault, Preview, Receipt, Recovery, Risk, Seen};

use super::{Operation, plain, require};
use crate::client::found;
use crate::config::GitHub;
use crate::json::text;
use crate::markdown::{self, code, one_line, without_mentions};
use crate::name::{Repo, escaped};
use crate::voice::receipt;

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
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Label {
    repo: Repo,
    number: NonZeroU64,
    #[serde(default)]
    add: Vec<String>,
    #[serde(default)]
    remove: Vec<String>,
}

impl Label {
    /// What is still to be added, and what is still to be removed, as GitHub spells it.
    async fn outstanding(&self, github: &GitHub) -> Result<(Vec<String>, Vec<String>), Fault> {
        let labels =
            github.client.at(&self.repo).list(&format!("/issues/{}/labels", self.number)).await?.items;
        let mut present: Vec<_> = labels.iter().map(|label| text(&label["name"]).to_owned()).collect();
        let add =
            self.add.iter().filter(|name| !has(&present, name)).map(|name| name.trim().into()).collect();
        present.retain(|name| has(&self.remove, name));
        Ok((add, present))
    }

    fn receipt(&self) -> Receipt {
        json!({ "added": self.add, "removed": self.remove }).into()
    }
}

#[async_trait]
impl Operation for Label {
    const VERB: &str = "label";
    const DESCRIPTION: &str = "Add labels to an issue or pull request, or remove them.";
    const RISK: Risk = Risk::Say;
    const RECOVERY: Recovery = Recovery::Safe;

    fn resource(&self) -> Result<String, Fault> {
        let is_name = |name: &String| !matches!(name.trim(), "" | "." | "..") && name.chars().count() <= 50;
        require(
            (1..=20).contains(&(self.add.len() + self.remove.len())),
            "give 1 to 20 labels in `add` or `remove`",
        )?;
        require(
            self.add.iter().chain(&self.remove).all(is_name),
            "a label has a name of 1 to 50 characters",
        )?;
        require(
            !self.add.iter().any(|name| has(&self.remove, name)),
            "a label is in both `add` and `remove`",
        )?;
        Ok(self.repo.thread(self.number))
    }

    async fn preview(&self, _: &GitHub) -> Result<Preview, Fault> {
        plain(format!("label {}: {}", self.resource()?, changes(&self.add, &self.remove)))
    }

    async fn perform(&self, github: &GitHub, _: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let (add, remove) = self.outstanding(github).await?;
        let (remote, path) = (github.client.at(&self.repo), format!("/issues/{}/labels", self.number));
        if !add.is_empty() {
            remote.write(Method::POST, &path, Some(json!({ "labels": add })), Some(attempt)).await?;
        }
        for (done, name) in remove.iter().enumerate() {
            let removal =
                remote.write(Method::DELETE, &format!("{path}/{}", escaped(name)), None, Some(attempt)).await;
            found(removal).map_err(|failure| match failure.fault {
                fault if matches!(fault, Fault::Unknown(_)) || add.len() + done == 0 => fault,
                fault => {
                    Fault::Partial(format!("got as far as: {}; then {fault}", changes(&add, &remove[..done])))
                }
            })?;
        }
        Ok(self.receipt())
    }

    async fn observe(&self, github: &GitHub, _: &Call) -> Result<Seen, Fault> {
        Ok(match self.outstanding(github).await? {
            (add, remove) if add.is_empty() && remove.is_empty() => Seen::Present(self.receipt()),
            (add, remove) => Seen::Absent(format!("still to do: {}", changes(&add, &remove))),
        })
    }
}

/// GitHub ignores the case of a label.
fn has(names: &[String], name: &str) -> bool {
    names.iter().any(|it| it.trim().to_lowercase() == name.trim().to_lowercase())
}

fn changes(add: &[String], remove: &[String]) -> String {
    let each = |verb: &str, names: &[String]| {
        names.iter().map(|name| format!("{verb} {}", code(name))).collect::<Vec<_>>()
    };
    [each("add", add), each("remove", remove)].concat().join(", ")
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

    fn resource(&self) -> Result<String, Fault> {
        require((1..=256).contains(&self.title.trim().chars().count()), "`title` has 1 to 256 characters")?;
        markdown::check_length(&self.body)?;
        Ok(self.repo.to_string())
    }

    async fn preview(&self, _: &GitHub) -> Result<Preview, Fault> {
        plain(format!("open an issue in {}\n\n{}\n\n{}", self.repo, code(&self.title), quoted(&self.body)))
    }

    async fn perform(&self, github: &GitHub, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let title = without_mentions(&one_line(self.title.trim()));
        let issue =
            json!({ "title": title, "body": markdown::body(&call.marker, Some(&call.actor), &self.body) });
        Ok(receipt(
            &github.client.at(&self.repo).write(Method::POST, "/issues", Some(issue), Some(attempt)).await?,
        ))
    }

    async fn observe(&self, github: &GitHub, call: &Call) -> Result<Seen, Fault> {
        github.find_marked(&self.repo, "/issues?state=all&", call).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CloseIssue {
    repo: Repo,
    number: NonZeroU64,
    #[serde(default)]
    reason: Reason,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Reason {
    #[default]
    Completed,
    NotPlanned,
}

impl CloseIssue {
    /// The same request would close a pull request, which a grant of this tool does not mean.
    async fn issue(&self, github: &GitHub) -> Result<Value, Fault> {
        let issue = github.client.at(&self.repo).thread(self.number.get()).await?;
        if issue["pull_request"].is_object() {
            return Err(Fault::Refused(format!("{} is a pull request, not an issue", self.resource()?)));
        }
        Ok(issue)
    }
}

#[async_trait]
impl Operation for CloseIssue {
    const VERB: &str = "close_issue";
    const DISCLOSES: bool = false;
    const DESCRIPTION: &str = "Close an issue.";
    const RISK: Risk = Risk::Write;
    const RECOVERY: Recovery = Recovery::Safe;

    fn resource(&self) -> Result<String, Fault> {
        Ok(self.repo.thread(self.number))
    }

    async fn preview(&self, github: &GitHub) -> Result<Preview, Fault> {
        let title = code(text(&self.issue(github).await?["title"]));
        let reason = text(&json!(self.reason)).replace('_', " ");
        plain(format!("close {} as {reason}\n\n- title: {title}", self.resource()?))
    }

    async fn perform(&self, github: &GitHub, _: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let mut issue = self.issue(github).await?;
        if issue["state"] != "closed" {
            let (path, change) = (
                format!("/issues/{}", self.number),
                json!({ "state": "closed", "state_reason": self.reason }),
            );
            issue =
                github.client.at(&self.repo).write(Method::PATCH, &path, Some(change), Some(attempt)).await?;
        }
        Ok(closed(&issue))
    }

    async fn observe(&self, github: &GitHub, _: &Call) -> Result<Seen, Fault> {
        let issue = self.issue(github).await?;
        Ok(if issue["state"] == "closed" {
            Seen::Present(closed(&issue))
        } else {
            Seen::Absent("it is open".into())
        })
    }
}

fn closed(issue: &Value) -> Receipt {
    json!({ "state": issue["state"], "reason": issue["state_reason"], "url": issue["html_url"] }).into()
}

/// All of a text, set off so that none of it passes for the words of the request around it.
fn quoted(text: &str) -> String {
    text.split(['\n', '\r']).map(|line| format!("> {line}")).collect::<Vec<_>>().join("\n")
}
