//! Reading how CI went, and writing a check of one's own.

use std::num::NonZeroU64;

use async_trait::async_trait;
use http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steward_api::{Attempt, Call, Fault, Preview, Receipt, Recovery, Risk, Seen};

use super::excerpt::{Excerpt, MAX_BYTES, shortened};
use super::pin::{self, Pin};
use super::{Operation, check_title, quoted, require};
use crate::commits::{Check, Checks, Hands};
use crate::config::GitHub;
use crate::json::text;
use crate::markdown::{self, code, unmarked};
use crate::name::{Head, Ref, Repo, escaped};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadChecks {
    repo: Repo,
    /// A branch, tag or commit; by default, the default branch
    r#ref: Option<Ref>,
}

#[async_trait]
impl Operation for ReadChecks {
    const VERB: &str = "read_checks";
    const DESCRIPTION: &str = "Read the commit that a ref stands for, and how its CI checks stand.";
    const RISK: Risk = Risk::Read;
    const RECOVERY: Recovery = Recovery::Safe;

    fn resource(&self) -> Result<String, Fault> {
        Ok(self.repo.at(self.r#ref.as_ref()))
    }

    async fn perform(&self, github: &GitHub, _: &Call, _: &Attempt) -> Result<Receipt, Fault> {
        let mut excerpt = Excerpt::default();
        let head = excerpt.commit(github, &self.repo, self.r#ref.as_ref()).await?;
        let checks = github.client.at(&self.repo).checks(&head).await?;
        let data = json!({ "head": head, "overall": checks.in_words(), "checks": listed(checks, 500, &mut excerpt) });
        excerpt.receipt(github, &self.repo, data).await
    }
}

pub fn listed(checks: Checks, most: usize, excerpt: &mut Excerpt) -> Value {
    checks.gaps.into_iter().for_each(|gap| excerpt.cut(gap));
    if checks.all.len() > most {
        excerpt.cut(format!(
            "only {most} of {} checks are shown, those that did not pass first",
            checks.all.len()
        ));
    }
    let entry = |Check { name, state, given }: &Check| {
        let mut entry = json!({ "name": shortened(name, 100), "state": state });
        // A commit status has no log, and its id is of another kind.
        if given["head_sha"].is_string() {
            entry["id"] = given["id"].clone();
        }
        entry
    };
    checks.all.iter().take(most).map(entry).collect()
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadLog {
    repo: Repo,
    /// The `id` of a check
    check: NonZeroU64,
    /// The pull request whose head it ran on, if there is one
    number: Option<NonZeroU64>,
}

#[async_trait]
impl Operation for ReadLog {
    const VERB: &str = "read_log";
    const DESCRIPTION: &str = "Read what one check reported, and its log if it ran in GitHub Actions.";
    const RISK: Risk = Risk::Read;
    const RECOVERY: Recovery = Recovery::Safe;

    fn resource(&self) -> Result<String, Fault> {
        Ok(self.number.map_or_else(|| self.repo.to_string(), |number| self.repo.thread(number)))
    }

    async fn perform(&self, github: &GitHub, _: &Call, _: &Attempt) -> Result<Receipt, Fault> {
        let (remote, mut excerpt) = (github.client.at(&self.repo), Excerpt::default());
        let path = format!("/check-runs/{}", self.check);
        let run = remote.get(&path).await?;
        // Whoever wrote the code chose what it prints.
        excerpt.credit(match self.number {
            None => github.hands_in(&self.repo, text(&run["head_sha"]), None).await?,
            Some(number) => {
                let pull = remote.get(&format!("/pulls/{number}")).await?;
                if pull["head"]["sha"] != run["head_sha"] {
                    return Err(Fault::Stale(format!(
                        "that check is not of the present head of {}",
                        self.resource()?
                    )));
                }
                github.hands_in_pull(&self.repo, &pull).await?
            }
        });
        let me = github.me().await?;
        let authors = Vec::from_iter(me.is_app(&run["app"]).then(|| me.author()));
        excerpt.credit(Hands { authors, ..Hands::default() });
        let output = &run["output"];
        let mut data = json!({
            "name": run["name"], "head": run["head_sha"], "status": run["status"], "conclusion": run["conclusion"],
            "title": output["title"], "summary": unmarked(text(&output["summary"])), "text": output["text"],
            "url": run["html_url"],
        });
        if output["annotations_count"].as_u64().is_some_and(|count| count > 0) {
            let notes = remote.list_while(&format!("{path}/annotations"), |_| false).await?.items;
            if output["annotations_count"] != notes.len() {
                excerpt.cut(format!(
                    "only {} of {} annotations are shown",
                    notes.len(),
                    output["annotations_count"]
                ));
            }
            let line = |note: &Value| {
                format!(
                    "{}:{}: {}",
                    text(&note["path"]),
                    note["start_line"],
                    shortened(text(&note["message"]), 1_000)
                )
            };
            data["annotations"] = notes.iter().map(line).collect();
        }
        // A job of Actions has the id of its check.
        if run["app"]["slug"] == "github-actions" {
            match remote.download_end(&format!("/actions/jobs/{}/logs", self.check), MAX_BYTES).await? {
                None => {
                    excerpt.cut("there is no log: the job has not finished, or its log has expired".into())
                }
                Some((end, skipped)) => {
                    if skipped > 0 {
                        excerpt.cut(format!("the first {skipped} bytes of the log are left out"));
                    }
                    data["log"] = String::from_utf8_lossy(&end).trim_start_matches('\u{feff}').into();
                }
            }
        }
        excerpt.receipt(github, &self.repo, data).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteCheck {
    repo: Repo,
    number: NonZeroU64,
    /// The head commit that you examined
    head: Head,
    /// It takes the place of your earlier check of this name
    name: String,
    /// Leave it out to show that you are still at work
    conclusion: Option<Conclusion>,
    title: String,
    /// Markdown
    summary: String,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Conclusion {
    Success,
    Failure,
    Neutral,
}

impl WriteCheck {
    /// Branch protection may go by the name alone, so a check must not pass for one of somebody else's.
    async fn read(&self, github: &GitHub, pin: Option<&Pin>) -> Result<(Value, Checks), Fault> {
        if !github.client.is_app() {
            return Err(Fault::refused(
                "GitHub lets only an App write checks, and Steward signs in with a token",
            ));
        }
        let (remote, me) = (github.client.at(&self.repo), github.me().await?);
        let pull = pin::pull(remote, self.number, &self.head, pin).await?;
        let checks = remote.checks(text(&pull["head"]["sha"])).await?;
        if checks
            .all
            .iter()
            .any(|it| it.name.eq_ignore_ascii_case(&self.name) && !me.is_app(&it.given["app"]))
        {
            return Err(Fault::Refused(format!(
                "{} is somebody else's check: use another name",
                code(&self.name)
            )));
        }
        Ok((pull, checks))
    }
}

#[async_trait]
impl Operation for WriteCheck {
    const VERB: &str = "write_check";
    const DESCRIPTION: &str =
        "Put your verdict on a pull request's head commit as a check, beside those of CI.";
    const RISK: Risk = Risk::Write;
    const RECOVERY: Recovery = Recovery::LookUp;

    fn resource(&self) -> Result<String, Fault> {
        // Grants and branch protection go by the name, so it is sent exactly as given.
        let is_plain = self.name == markdown::one_line(&self.name) && (1..=100).contains(&self.name.len());
        require(is_plain, "`name` is one line of 1 to 100 characters, with no space around it")?;
        check_title(&self.title)?;
        require(self.summary.len() <= 60_000, "`summary` is longer than 60000 bytes")?;
        markdown::check_length(&self.summary)?;
        Ok(self.repo.thread(self.number))
    }

    async fn preview(&self, github: &GitHub) -> Result<Preview, Fault> {
        let (pull, checks) = self.read(github, None).await?;
        Pin::on_pull(&pull).shown(format!(
            "mark the check {} on {} as {}\n\n{}\n\n{}\n\n{}",
            code(&self.name),
            self.resource()?,
            json!(self.conclusion).as_str().unwrap_or("in progress"),
            pin::details(&pull, &checks),
            code(&self.title),
            quoted(&self.summary),
        ))
    }

    async fn perform(&self, github: &GitHub, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let (pull, _) = self.read(github, Pin::of(call)?.as_ref()).await?;
        let summary = markdown::body(&call.marker, Some(&call.actor), &self.summary);
        let mut run = json!({
            "name": self.name, "head_sha": pull["head"]["sha"], "external_id": call.marker, "status": "in_progress",
            "output": { "title": markdown::title(&self.title), "summary": summary },
        });
        if let Some(conclusion) = self.conclusion {
            (run["status"], run["conclusion"]) = ("completed".into(), json!(conclusion));
        }
        Ok(written(
            &github
                .client
                .at(&self.repo)
                .write(Method::POST, "/check-runs", Some(run), Some(attempt))
                .await?,
        ))
    }

    async fn observe(&self, github: &GitHub, call: &Call) -> Result<Seen, Fault> {
        let (remote, me) = (github.client.at(&self.repo), github.me().await?);
        let commit = remote.commit(&self.head).await?;
        let path = format!("/commits/{commit}/check-runs?filter=all&check_name={}", escaped(&self.name));
        let runs = remote.list(&path).await?.items;
        Ok(match runs.iter().find(|run| run["external_id"] == *call.marker && me.is_app(&run["app"])) {
            Some(run) => Seen::Present(written(run)),
            None => Seen::Absent("no check on that commit carries its marker".into()),
        })
    }
}

fn written(run: &Value) -> Receipt {
    json!({ "id": run["id"], "head": run["head_sha"], "conclusion": run["conclusion"], "url": run["html_url"] }).into()
}
