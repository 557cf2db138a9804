//! Reading diffs and files.

use std::num::NonZeroU64;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{Attempt, Call, Fault, Receipt, Recovery, Risk};

use super::excerpt::{Excerpt, MAX_BYTES, shortened};
use super::{Operation, require};
use crate::config::GitHub;
use crate::json::{items, text};
use crate::markdown::code;
use crate::name::{Ref, Repo, escaped};

/// GitHub lists no more files of a comparison.
const COMPARED_FILES: usize = 300;
/// Nor of a folder.
const LISTED_FILES: usize = 1_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadDiff {
    repo: Repo,
    /// A pull request
    number: Option<NonZeroU64>,
    /// In place of `number`: a branch, tag or commit, such as the last release
    from: Option<Ref>,
    /// With `from`; by default, the default branch
    to: Option<Ref>,
}

#[async_trait]
impl Operation for ReadDiff {
    const VERB: &str = "read_diff";
    const DESCRIPTION: &str =
        "Read the whole diff of a pull request, or the commits and diff between two refs.";
    const RISK: Risk = Risk::Read;
    const RECOVERY: Recovery = Recovery::Safe;

    fn resource(&self) -> Result<String, Fault> {
        require(
            self.number.is_some() != self.from.is_some() && (self.to.is_none() || self.from.is_some()),
            "give either `number`, or `from` and perhaps `to`",
        )?;
        Ok(self.number.map_or_else(|| self.repo.at(self.to.as_ref()), |number| self.repo.thread(number)))
    }

    async fn perform(&self, github: &GitHub, _: &Call, _: &Attempt) -> Result<Receipt, Fault> {
        let (remote, mut excerpt) = (github.client.at(&self.repo), Excerpt::default());
        let data = if let Some(number) = self.number {
            // The head is read first. If it moves meanwhile, a write to it is stale, which is the safe side.
            let pull = remote.get(&format!("/pulls/{number}")).await?;
            excerpt.credit(github.hands_in_pull(&self.repo, &pull).await?);
            let files = remote.list(&format!("/pulls/{number}/files")).await?.items;
            if pull["changed_files"].as_u64().is_some_and(|count| count > files.len() as u64) {
                excerpt.cut(format!("GitHub lists only {} of {} files", files.len(), pull["changed_files"]));
            }
            json!({ "head": pull["head"]["sha"], "base": pull["base"]["ref"], "diff": diff(&files, &mut excerpt) })
        } else {
            let from = excerpt.commit(github, &self.repo, self.from.as_ref()).await?;
            let head = excerpt.commit(github, &self.repo, self.to.as_ref()).await?;
            let compared = remote.get(&format!("/compare/{from}...{head}")).await?;
            let (commits, files) = (items(&compared["commits"]), items(&compared["files"]));
            if compared["total_commits"].as_u64().is_some_and(|count| count > commits.len() as u64) {
                excerpt.cut(format!(
                    "GitHub lists only {} of {} commits",
                    commits.len(),
                    compared["total_commits"]
                ));
            }
            if files.len() >= COMPARED_FILES {
                excerpt.cut(format!("GitHub lists only the first {COMPARED_FILES} files"));
            }
            let line = |commit: &Value| {
                let subject = text(&commit["commit"]["message"]).lines().next().unwrap_or_default();
                format!("{:.12} {}", text(&commit["sha"]), shortened(subject, 200))
            };
            json!({ "head": head, "commits": Value::from_iter(commits.iter().map(line)), "diff": diff(files, &mut excerpt) })
        };
        excerpt.receipt(github, &self.repo, data).await
    }
}

/// A unified diff, in which a file that has no patch or no room is still named.
fn diff(files: &[Value], excerpt: &mut Excerpt) -> String {
    let (mut diff, mut crowded_out) = (String::new(), 0);
    for file in files {
        let path = text(&file["filename"]);
        let side = |absent_if: &str, side: &str, path: &str| match file["status"] == absent_if {
            true => "/dev/null".to_owned(),
            false => format!("{side}/{path}"),
        };
        let before = side("added", "a", file["previous_filename"].as_str().unwrap_or(path));
        let patch = match file["patch"].as_str() {
            Some(patch) if diff.len() + patch.len() <= MAX_BYTES => patch,
            Some(_) => {
                crowded_out += 1;
                "[left out]"
            }
            None => "[GitHub shows no patch: it is binary, too large, or the same as before]",
        };
        diff += &format!("--- {before}\n+++ {}\n{patch}\n", side("removed", "b", path));
    }
    if crowded_out > 0 {
        excerpt.cut(format!("the patches of {crowded_out} files do not fit in {MAX_BYTES} bytes"));
    }
    diff
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    repo: Repo,
    /// From the repository's root, which is ""
    path: String,
    /// A branch, tag or commit; by default, the default branch
    r#ref: Option<Ref>,
}

impl ReadFile {
    fn path(&self) -> String {
        self.path.trim().split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
    }
}

#[async_trait]
impl Operation for ReadFile {
    const VERB: &str = "read_file";
    const DESCRIPTION: &str = "Read a text file of a repository, or list a folder.";
    const RISK: Risk = Risk::Read;
    const RECOVERY: Recovery = Recovery::Safe;

    fn resource(&self) -> Result<String, Fault> {
        require(self.path().split('/').all(|part| part != ".."), "`path` has no `..` in it")?;
        Ok(self.repo.at(self.r#ref.as_ref()))
    }

    async fn perform(&self, github: &GitHub, _: &Call, _: &Attempt) -> Result<Receipt, Fault> {
        let (path, mut excerpt) = (self.path(), Excerpt::default());
        let commit = excerpt.commit(github, &self.repo, self.r#ref.as_ref()).await?;
        let found =
            github.client.at(&self.repo).get(&format!("/contents/{}?ref={commit}", escaped(&path))).await?;
        let mut data = json!({ "path": path, "commit": commit });
        if let Value::Array(entries) = &found {
            if entries.len() >= LISTED_FILES {
                excerpt.cut(format!("GitHub lists only the first {LISTED_FILES} entries"));
            }
            let name =
                |it: &Value| format!("{}{}", text(&it["name"]), if it["type"] == "dir" { "/" } else { "" });
            data["entries"] = entries.iter().map(name).collect();
        } else {
            data["text"] =
                content(&found).map_err(|why| Fault::Refused(format!("{} {why}", code(&path))))?.into();
        }
        excerpt.receipt(github, &self.repo, data).await
    }
}

fn content(file: &Value) -> Result<String, String> {
    if file["type"] != "file" {
        return Err(format!("is a {}, not a file", text(&file["type"])));
    }
    if file["encoding"] != "base64" {
        return Err(format!(
            "has {} bytes, and GitHub serves 1 MB this way: check the repository out",
            file["size"]
        ));
    }
    let bytes = BASE64_STANDARD.decode(text(&file["content"]).replace('\n', "")).ok();
    let content = bytes.and_then(|bytes| String::from_utf8(bytes).ok()).filter(|it| !it.contains('\0'));
    content.ok_or_else(|| format!("is not UTF-8 text ({} bytes)", file["size"]))
}
