//! What a name stands for, who wrote it, and how its checks stand.

use serde_json::Value;
use steward_api::{Account, Author, Fault, Standing};

use crate::CHANNEL;
use crate::client::{Failure, Remote, found};
use crate::config::GitHub;
use crate::json::text;
use crate::markdown::code;
use crate::name::{Ref, Repo, escaped};

/// How many checks a preview names.
const NAMED_CHECKS: usize = 10;

/// Check runs and commit statuses alike, with those that did not pass first.
#[derive(Default)]
pub struct Checks {
    pub all: Vec<Check>,
    /// Why some are missing.
    pub gaps: Vec<String>,
}

pub struct Check {
    pub name: String,
    pub state: String,
    pub given: Value,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Failed,
    Running,
    Passed,
}

impl Check {
    pub fn outcome(&self) -> Outcome {
        match self.state.as_str() {
            "success" | "skipped" | "neutral" => Outcome::Passed,
            "queued" | "in_progress" | "pending" | "waiting" | "requested" => Outcome::Running,
            _ => Outcome::Failed,
        }
    }
}

impl Checks {
    pub fn fail(&self) -> bool {
        self.all.iter().any(|check| check.outcome() == Outcome::Failed)
    }

    /// Such as ``1 failed (`lint`), 2 passed``.
    pub fn in_words(&self) -> String {
        let group = |alike: &[Check]| {
            let names: Vec<_> = alike.iter().take(NAMED_CHECKS).map(|check| code(&check.name)).collect();
            let more = if alike.len() > NAMED_CHECKS { ", …" } else { "" };
            let word = match alike[0].outcome() {
                Outcome::Failed => "FAILED",
                Outcome::Running => "still running",
                Outcome::Passed => "passed",
            };
            format!("{} {word} ({}{more})", alike.len(), names.join(", "))
        };
        let groups = self.all.chunk_by(|one, next| one.outcome() == next.outcome()).map(group);
        let parts: Vec<_> = groups.chain(self.gaps.iter().cloned()).collect();
        if parts.is_empty() { "none".into() } else { parts.join("; ") }
    }

    /// The lines of a preview that show a commit.
    pub fn of(&self, commit: &str) -> String {
        format!("- head commit: {}\n- checks: {}", code(commit), self.in_words())
    }
}

impl Remote<'_> {
    pub async fn checks(&self, commit: &str) -> Result<Checks, Fault> {
        let mut checks = Checks::default();
        for (what, list, name) in
            [("check runs", "check-runs", "name"), ("commit statuses", "status", "context")]
        {
            match self.list(&format!("/commits/{}/{list}", escaped(commit))).await {
                Err(Failure { refusal: Some(status), .. }) => {
                    checks.gaps.push(format!("{what} are not shown: GitHub answered {status}"));
                }
                listing => checks.all.extend(listing?.items.into_iter().map(|given| {
                    let state =
                        ["conclusion", "status", "state"].iter().find_map(|field| given[field].as_str());
                    Check { name: text(&given[name]).into(), state: state.unwrap_or_default().into(), given }
                })),
            }
        }
        checks.all.sort_by(|one, other| (one.outcome(), &one.name).cmp(&(other.outcome(), &other.name)));
        Ok(checks)
    }

    pub async fn default_branch(&self) -> Result<String, Fault> {
        Ok(text(&self.get("").await?["default_branch"]).into())
    }

    /// The commit that a branch, a tag or the start of a commit's id stands for.
    pub async fn commit(&self, name: &str) -> Result<String, Fault> {
        match self.get(&format!("/commits/{}", escaped(name))).await {
            Err(Failure { refusal: Some(422), .. }) => {
                Err(Fault::Refused(format!("{} has no branch, tag or commit {}", self.repo, code(name))))
            }
            commit => Ok(text(&commit?["sha"]).into()),
        }
    }

    pub async fn branch(&self, name: &str) -> Result<Option<String>, Fault> {
        self.tip("heads", name).await
    }

    pub async fn tag(&self, name: &str) -> Result<Option<String>, Fault> {
        self.tip("tags", name).await
    }

    async fn tip(&self, kind: &str, name: &str) -> Result<Option<String>, Fault> {
        let found = found(self.get(&format!("/git/ref/{}", escaped(&format!("{kind}/{name}")))).await)?;
        let Some(mut pointer) = found else { return Ok(None) };
        if pointer["object"]["type"] == "tag" {
            pointer = self.get(&format!("/git/tags/{}", escaped(text(&pointer["object"]["sha"])))).await?;
        }
        Ok(Some(text(&pointer["object"]["sha"]).into()))
    }

    pub async fn is_on_branch(&self, commit: &str, branch: &str) -> Result<bool, Fault> {
        let comparison = format!("/compare/{}...{}?per_page=1", escaped(branch), escaped(commit));
        let comparison = found(self.get(&comparison).await)?;
        Ok(comparison.is_some_and(|it| matches!(text(&it["status"]), "behind" | "identical")))
    }
}

/// Who had a hand in some code, and where Steward may have had one.
#[derive(Default)]
pub struct Hands {
    pub authors: Vec<Author>,
    pub traces: Vec<String>,
}

impl GitHub {
    /// Who wrote what a pull request adds.
    pub async fn hands_in_pull(&self, repo: &Repo, pull: &Value) -> Result<Hands, Fault> {
        let mut authors = vec![self.author(repo, &pull["user"]).await?];
        // A member can open a pull request from a fork that somebody else pushes to.
        if is_from_fork(pull) && pull["head"]["user"]["id"] != pull["user"]["id"] {
            authors.push(self.author(repo, &pull["head"]["user"]).await?);
        }
        Ok(Hands { authors, traces: traces_of(repo, pull).collect() })
    }

    /// Who wrote what a commit holds, beyond those with write access. GitHub serves the commits of every
    /// fork under the repository's own name, so one that it cannot be traced to counts as a stranger's.
    pub async fn hands_in(&self, repo: &Repo, commit: &str, name: Option<&Ref>) -> Result<Hands, Fault> {
        let remote = self.client.at(repo);
        if remote.is_on_branch(commit, &remote.default_branch().await?).await? {
            return Ok(Hands::default());
        }
        let open = remote.list_while("/pulls?state=open&sort=updated&direction=desc", |_| false).await?.items;
        let pulls = open.iter().filter(|pull| pull["head"]["sha"] == commit);
        let mut traces = vec![repo.branch(commit)];
        traces.extend(name.map(|name| repo.branch(name)));
        traces.extend(pulls.clone().flat_map(|pull| traces_of(repo, pull)));
        // Anyone can open a pull request from a copy of a member's commit.
        if let Some(pull) = pulls.min_by_key(|pull| is_from_fork(pull)) {
            return Ok(Hands { traces, ..self.hands_in_pull(repo, pull).await? });
        }
        if let Some(name) = name
            && [remote.branch(name).await?, remote.tag(name).await?].contains(&Some(commit.into()))
        {
            return Ok(Hands { authors: Vec::new(), traces });
        }
        let account =
            Account { channel: CHANNEL.into(), id: "0".into(), name: format!("commit-{commit:.12}") };
        let why = "the commit is not on the default branch, nor the head of an open pull request".into();
        Ok(Hands { authors: vec![Author { account, standing: Standing::Unproven(why) }], traces })
    }
}

/// A pull request's head, and its branch if that is the repository's own.
fn traces_of(repo: &Repo, pull: &Value) -> impl Iterator<Item = String> {
    let branch = (!is_from_fork(pull)).then(|| text(&pull["head"]["ref"]));
    [text(&pull["head"]["sha"])].into_iter().chain(branch).map(|name| repo.branch(name))
}

pub fn is_from_fork(pull: &Value) -> bool {
    pull["head"]["repo"]["id"] != pull["base"]["repo"]["id"]
}
