//! Reading releases, and publishing one of exactly one commit.

use async_trait::async_trait;
use http::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{Attempt, Call, Fault, Preview, Receipt, Recovery, Risk, Seen};

use super::excerpt::{Excerpt, body};
use super::pin::{self, Pin};
use super::{Operation, check_title, quoted};
use crate::client::{Remote, found};
use crate::config::GitHub;
use crate::json::{items, text};
use crate::markdown::{self, code};
use crate::name::{Head, Ref, Repo, escaped};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadReleases {
    repo: Repo,
}

#[async_trait]
impl Operation for ReadReleases {
    const VERB: &str = "read_releases";
    const DESCRIPTION: &str = "Read the ten latest published releases.";
    const RISK: Risk = Risk::Read;
    const RECOVERY: Recovery = Recovery::Safe;

    fn resource(&self) -> Result<String, Fault> {
        Ok(self.repo.to_string())
    }

    async fn perform(&self, github: &GitHub, _: &Call, _: &Attempt) -> Result<Receipt, Fault> {
        let all = github.client.at(&self.repo).get("/releases?per_page=100").await?;
        // A draft is not for all who can see the repository. Only those with write access can publish.
        let published = items(&all).iter().filter(|release| release["draft"] != true).take(10);
        let entry = |release: &Value| {
            json!({
                "tag": release["tag_name"], "title": release["name"], "notes": body(release, 2_000),
                "prerelease": release["prerelease"], "published_at": release["published_at"], "url": release["html_url"],
            })
        };
        Excerpt::default()
            .receipt(github, &self.repo, json!({ "releases": Value::from_iter(published.map(entry)) }))
            .await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateRelease {
    repo: Repo,
    /// Such as v1.4.0. It is made if it does not exist.
    tag: Ref,
    /// The commit to release
    head: Head,
    /// By default, the tag
    title: Option<String>,
    /// Markdown
    notes: String,
    #[serde(default)]
    prerelease: bool,
}

impl CreateRelease {
    async fn release(&self, remote: Remote<'_>) -> Result<Option<Value>, Fault> {
        Ok(found(remote.get(&format!("/releases/tags/{}", escaped(&self.tag))).await)?)
    }

    /// The commit. GitHub would release whatever an existing tag points at, without a word.
    async fn read(&self, remote: Remote<'_>, pin: Option<&Pin>) -> Result<String, Fault> {
        let (head, tag) = (pin::commit(remote, &self.head, pin).await?, code(&self.tag));
        if self.release(remote).await?.is_some() {
            return Err(Fault::Stale(format!("{tag} is released already")));
        }
        match remote.tag(&self.tag).await? {
            Some(other) if other != head => {
                Err(Fault::Stale(format!("the tag {tag} is at {other:.12}, not {head:.12}")))
            }
            _ => Ok(head),
        }
    }

    fn title(&self) -> &str {
        self.title.as_deref().unwrap_or(&self.tag)
    }
}

#[async_trait]
impl Operation for CreateRelease {
    const VERB: &str = "create_release";
    const DESCRIPTION: &str = "Tag a commit and publish it as a release, which may set off a deployment.";
    const RISK: Risk = Risk::Critical;
    // GitHub takes one release for a tag.
    const RECOVERY: Recovery = Recovery::Safe;

    fn resource(&self) -> Result<String, Fault> {
        check_title(self.title())?;
        markdown::check_length(&self.notes)?;
        Ok(self.repo.to_string())
    }

    async fn preview(&self, github: &GitHub) -> Result<Preview, Fault> {
        let remote = github.client.at(&self.repo);
        let head = self.read(remote, None).await?;
        let checks = remote.checks(&head).await?;
        Pin::on(&head).and_checks(&checks).shown(format!(
            "publish the {}release {} of {}\n\n- title: {}\n{}\n{}\n\n{}",
            if self.prerelease { "pre-" } else { "" },
            code(&self.tag),
            self.repo,
            code(self.title()),
            checks.of(&head),
            pin::whereabouts(remote, &head).await?,
            quoted(&self.notes),
        ))
    }

    async fn perform(&self, github: &GitHub, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        if let Seen::Present(earlier) = self.observe(github, call).await? {
            return Ok(earlier);
        }
        let (remote, pin) = (github.client.at(&self.repo), Pin::of(call)?);
        pin::still_passing(remote, pin.as_ref()).await?;
        let head = self.read(remote, pin.as_ref()).await?;
        let release = json!({
            "tag_name": self.tag, "target_commitish": head, "name": markdown::title(self.title()),
            "body": markdown::body(&call.marker, None, &self.notes), "prerelease": self.prerelease,
        });
        Ok(receipt(&remote.write(Method::POST, "/releases", Some(release), Some(attempt)).await?, &head))
    }

    async fn observe(&self, github: &GitHub, call: &Call) -> Result<Seen, Fault> {
        let (remote, me) = (github.client.at(&self.repo), github.me().await?);
        let is_ours =
            |it: &Value| me.is(&it["author"]) && markdown::has_marker(text(&it["body"]), &call.marker);
        let Some(release) = self.release(remote).await?.filter(is_ours) else {
            return Ok(Seen::Absent(format!("{} has no release that carries its marker", code(&self.tag))));
        };
        Ok(match remote.tag(&self.tag).await? {
            Some(head) if head.starts_with(&*self.head) => Seen::Present(receipt(&release, &head)),
            Some(other) => Seen::Absent(format!("the release is there, but its tag is at {other:.12}")),
            None => Seen::Absent("the release is there, but its tag is not".into()),
        })
    }
}

fn receipt(release: &Value, head: &str) -> Receipt {
    json!({ "id": release["id"], "tag": release["tag_name"], "head": head, "url": release["html_url"] })
        .into()
}
