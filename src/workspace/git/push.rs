//! `git.push`. What an approver reads and what is sent both come from the mirror, never from the sandbox's word.

use std::path::Path;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{Attempt, Fault, Inverse, Preview, Seen};
use tokio_util::sync::CancellationToken;

use super::excerpt::excerpt;
use super::mirror::{BASE, Mirror, WORK};
use super::names::{Branch, Repo};
use super::{LARGEST_PATCH, commit_in, forge};
use crate::domain::text::{block, code, cut, revealed};
use crate::workspace::Errand;
use crate::workspace::files::Within;
use crate::workspace::site::Site;
use crate::workspace::visit::Visit;

/// How much a request shows of the commits' subjects, of the list of files, and of the diff.
const LONGEST_LOG: usize = 2000;
const LONGEST_LIST: usize = 12_000;
const LONGEST_DIFF: usize = 6000;

/// Packs the latest commit, less what the remote is known to have.
const PACK: &str = r#"
enter
git rev-parse --verify 'HEAD^{commit}' >"$out/commit"
{ cat "$out/commit"; git cat-file --batch-check <"$out/known" | sed -n 's/^\([0-9a-f]*\) commit .*/^\1/p'; } |
    git pack-objects --quiet --revs --stdout >"$out/pack"
test -z "$(git status --porcelain)" || echo 'The workspace has changes that are not committed, and so not pushed.'
"#;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PushArgs {
    repo: Repo,
    branch: Branch,
    /// The checkout's folder, if it is not the top of the workspace.
    dir: Option<Within>,
}

impl PushArgs {
    pub fn resource(&self) -> String {
        self.repo.branch(&self.branch.0)
    }

    fn receipt(&self, commit: &str, created: bool) -> Value {
        json!({ "repo": self.repo.0, "branch": self.branch.0, "commit": commit, "created": created })
    }
}

/// A commit that is in the mirror, and fit to push.
struct Staged {
    commit: String,
    /// Where the branch is now, if it exists.
    tip: Option<String>,
    remark: String,
}

impl Visit {
    pub(in crate::workspace) async fn preview_push(&self, args: PushArgs) -> Result<Preview> {
        let mirror = self.mirror(&args.repo, false).await?;
        let Staged { commit, tip, .. } = self.stage(&args, &mirror).await?;
        let (from, new) = tip.as_deref().map_or((BASE, "the new branch "), |tip| (tip, ""));
        let (commits, changes) = (format!("{from}..{commit}"), format!("{from}...{commit}"));
        let log = mirror.git(&["log", "--max-count=20", "--format=%h %s", &commits]).await?;
        let total = mirror.git(&["diff", "--shortstat", &changes]).await?;
        let files = mirror.git(&["diff", "--numstat", &changes]).await?;
        let patch = mirror.git(&["diff", &changes]).await?;
        let files: Vec<_> = files.lines().map(listed).collect();
        let (list, diff) = (cut(&files.join("\n"), LONGEST_LIST), excerpt(&patch, LONGEST_DIFF));
        let warning = if diff == patch {
            String::new()
        } else if patch.len() as u64 > LARGEST_PATCH {
            "**The diff below is cut.** The whole patch is too large to keep, and is only in the workspace.\n\n".into()
        } else {
            let whole =
                self.keep(&format!("push-{commit:.12}.patch"), "text/x-diff", (patch + "\n").into()).await?;
            format!(
                "**The diff below is cut.** The whole patch is the artifact {whole}, which the agent can send you.\n\n"
            )
        };
        let text = format!(
            "Push {commit:.12} to {new}{} of {}\n\n{warning}{}",
            code(&args.branch.0),
            args.repo.0,
            block(&revealed(&format!("{}\n{list}\n\n{}\n\n{diff}", total.trim(), cut(&log, LONGEST_LOG)))),
        );
        Ok(Preview { text, pin: Some(json!({ "commit": commit })) })
    }

    pub(in crate::workspace) async fn push(
        &mut self,
        args: PushArgs,
        pin: Option<&Value>,
        attempt: &Attempt,
    ) -> Result<Value> {
        self.check_ruling()?;
        let (id, mirror) = (self.errand.action.id, self.mirror(&args.repo, true).await?);
        let noted = self.errand.store.begin("git.resume").await?.push_of(id).await?;
        let (commit, created) = match noted {
            // Staging may outlast the deadline for leaving, so the next try starts where it ended.
            Some((commit, created)) if mirror.contains(&commit, &commit).await? => (commit, created),
            _ => {
                let Staged { commit, tip, remark } = self.stage(&args, &mirror).await?;
                let (first, created) = noted.unwrap_or_else(|| (commit.clone(), tip.is_none()));
                let meant = pin.and_then(|pin| pin["commit"].as_str()).unwrap_or(&first);
                let moved = format!("the workspace is at {commit:.12} now, and no longer at {meant:.12}");
                ensure!(commit == meant, Fault::Stale(moved));
                self.notes.extend(Some(remark).filter(|remark| !remark.is_empty()));
                let mut tx = self.errand.store.begin("git.push").await?;
                tx.note_push(id, &commit, created).await?;
                tx.commit().await.map(|()| (commit, created))?
            }
        };
        ensure!(!self.stop.is_cancelled(), "it was stopped");
        attempt.depart()?;
        mirror.push(&commit, &args.branch.0).await.map(|()| args.receipt(&commit, created))
    }

    async fn stage(&self, args: &PushArgs, mirror: &Mirror) -> Result<Staged> {
        let (Repo(repo), Branch(branch)) = (&args.repo, &args.branch);
        // A grant for a repository covers all its branches, and must be no way round the rules for merging.
        let base = forge(&self.site)?.source(repo, None).await?.base;
        ensure!(*branch != base, "{base} is the default branch; push to another, and open a pull request");
        let base = mirror.fetch(&format!("refs/heads/{base}"), BASE).await?;
        let tip = match mirror.tip(branch).await? {
            Some(_) => Some(mirror.fetch(&format!("refs/heads/{branch}"), WORK).await?),
            None => None,
        };
        let exchange = self.exchange()?;
        let known =
            mirror.git(&["rev-list", "--max-count=2000", &base, tip.as_ref().unwrap_or(&base)]).await?;
        exchange.write(Path::new("known"), known.as_bytes())?;
        let remark = self.git(PACK, &exchange, args.dir.as_ref(), &[]).await?;
        let commit = commit_in(&exchange)?;
        mirror.unpack(exchange.open(Path::new("pack"))?).await?;
        ensure!(
            mirror.git(&["cat-file", "-t", &commit]).await? == "commit",
            "git in the sandbox named no commit"
        );

        match &tip {
            Some(tip) => ensure!(
                mirror.contains(&commit, tip).await?,
                "{branch} has commits that yours lack; check it out again, merge origin/{branch}, and push"
            ),
            None => {
                ensure!(
                    !mirror.contains(&base, &commit).await?,
                    "there is nothing new to push; commit first"
                );
                let shared = mirror.git(&["merge-base", &base, &commit]).await;
                ensure!(shared.is_ok(), "this checkout shares no history with {repo}");
            }
        }
        Ok(Staged { commit, tip, remark })
    }
}

/// A line of `--numstat`, as people read it.
fn listed(line: &str) -> String {
    match line.splitn(3, '\t').collect::<Vec<_>>()[..] {
        ["-", "-", path] => format!("{path} (binary)"),
        [added, removed, path] => format!("{path} (+{added} -{removed})"),
        _ => line.into(),
    }
}

/// Any node can look: it needs no workspace.
pub async fn observe_push(site: &Site, errand: &Errand, args: PushArgs) -> Result<Seen> {
    let intent = errand.store.begin("git.observe").await?.push_of(errand.action.id).await?;
    let Some((commit, created)) = intent else { return Ok(Seen::Absent("nothing was sent".into())) };
    let (Branch(branch), scratch) = (&args.branch, tempfile::tempdir()?);
    let remote = forge(site)?.remote(&args.repo.0, false).await?;
    let mirror = Mirror::open(scratch.path().into(), remote, CancellationToken::new()).await?;
    let Some(tip) = mirror.tip(branch).await? else {
        return Ok(Seen::Absent(format!("there is no branch {branch}")));
    };
    // Somebody may have pushed on top of it since.
    if tip == commit
        || mirror.contains(&mirror.fetch(&format!("refs/heads/{branch}"), WORK).await?, &commit).await?
    {
        return Ok(Seen::Present(args.receipt(&commit, created).into()));
    }
    Ok(Seen::Absent(format!("{branch} is at {tip:.12}, which does not hold {commit:.12}")))
}

/// Only a push that made its branch can be taken back without rewriting history.
pub fn undo_push(receipt: &Value) -> Option<Inverse> {
    let args = json!({ "repo": receipt["repo"], "branch": receipt["branch"], "head": receipt["commit"] });
    (receipt["created"] == true).then(|| Inverse { tool: "github.delete_branch".into(), args })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_push_that_made_its_branch_has_an_inverse() {
        let args: PushArgs =
            steward_api::parse_args(&json!({ "repo": "Acme/API", "branch": "refs/heads/fix" })).unwrap();
        let inverse = undo_push(&args.receipt("c0ffee", true)).unwrap();
        assert_eq!(inverse.args, json!({ "repo": "acme/api", "branch": "fix", "head": "c0ffee" }));
        assert_eq!(undo_push(&args.receipt("c0ffee", false)), None);
    }
}
