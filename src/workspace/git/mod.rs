//! Checking out, committing and pushing.
//!
//! Git runs in two places that share nothing but files of objects. Outside, it has the token, and works in a
//! [`Mirror`] that no sandbox sees. In the sandbox it works on the agent's clone, hooks and all, with no token.

mod checkout;
mod excerpt;
mod mirror;
mod names;
mod push;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::Forge;
use steward_sandbox::{Folder, Mount, remove};

pub use self::checkout::CheckoutArgs;
use self::mirror::Mirror;
use self::names::Repo;
pub use self::push::{PushArgs, observe_push, undo_push};
use super::command::ends_of;
use super::files::Within;
use super::site::Site;
use super::visit::Visit;
use crate::domain::workspace::Contents;

/// The channel that repositories are places of.
pub const FORGE: &str = "github";
const LARGEST_PATCH: u64 = 10 << 20;

/// Every script starts in the clone's folder, and trades files with the outside in `$out`.
const PRELUDE: &str = r#"
set -e
out=/run/exchange
enter() { cd "/workspace/$dir" 2>/dev/null && test -e .git || { echo "there is no checkout in /workspace/$dir"; exit 1; }; }
"#;

const COMMIT: &str = r#"
enter
git add --all
if git diff --cached --quiet && ! git rev-parse -q --verify MERGE_HEAD >/dev/null; then echo 'there is nothing to commit'; exit 1; fi
git commit --quiet --file "$out/message"
git rev-parse HEAD >"$out/commit"
git show --format=email --binary --no-ext-diff --diff-merges=first-parent >"$out/patch"
git show --format= --stat --diff-merges=first-parent
"#;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CommitArgs {
    #[schemars(length(min = 1))]
    message: String,
    /// The checkout's folder, if it is not the top of the workspace.
    dir: Option<Within>,
}

impl Visit {
    pub(super) async fn commit(&mut self, args: CommitArgs) -> Result<Value> {
        self.admit(&Contents::default(), None).await?;
        let exchange = self.exchange()?;
        exchange.write(Path::new("message"), args.message.as_bytes())?;
        let changes = self.git(COMMIT, &exchange, args.dir.as_ref(), &[]).await?;
        let commit = commit_in(&exchange)?;
        let mut result = json!({ "commit": commit, "changes": changes });
        match exchange.read(Path::new("patch"), LARGEST_PATCH) {
            Ok(patch) => {
                result["patch"] =
                    json!(self.keep(&format!("{commit:.12}.patch"), "text/x-diff", patch).await?)
            }
            Err(why) => self.notes.push(format!("The patch was not kept, since {why}.")),
        }
        Ok(result)
    }

    /// An empty folder that git in the sandbox and git outside take turns with.
    fn exchange(&self) -> Result<Folder> {
        let dir = self.environment.private("exchange");
        remove(&dir).and_then(|()| fs::create_dir(&dir))?;
        Ok(Folder(dir))
    }

    /// Runs a script on the clone, in the sandbox, and gives what it said.
    async fn git(
        &self,
        script: &str,
        exchange: &Folder,
        dir: Option<&Within>,
        variables: &[(&str, &str)],
    ) -> Result<String> {
        let dir = dir.map(|dir| dir.0.to_string_lossy()).unwrap_or_default();
        let (mount, variables) =
            (Mount::writable(&exchange.0, "/run/exchange"), [variables, &[("dir", &dir)]].concat());
        let outcome = self.run(&format!("{PRELUDE}{script}"), vec![mount], &variables, None).await?;
        let said = ends_of((self.errand.clean)(String::from_utf8_lossy(&outcome.output).into()).trim());
        match (outcome.ending, outcome.ending.trouble(&self.site.settings.limits())) {
            (_, None) => Ok(said),
            (steward_sandbox::Ending::Exited(_), _) if !said.is_empty() => bail!("{said}"),
            (_, Some(trouble)) => bail!("{trouble}"),
        }
    }

    async fn mirror(&self, repo: &Repo, to_write: bool) -> Result<Mirror> {
        let remote = forge(&self.site)?.remote(&repo.0, to_write).await?;
        Mirror::open(self.environment.private("mirrors").join(&repo.0), remote, self.stop.clone()).await
    }
}

fn forge(site: &Site) -> Result<&Arc<dyn Forge>> {
    site.forge.as_ref().context("there is nowhere to fetch from or push to: `[github]` is not configured")
}

/// The commit that a script named. Nothing but its form is taken on trust.
fn commit_in(exchange: &Folder) -> Result<String> {
    let commit = String::from_utf8(exchange.read(Path::new("commit"), 1 << 20)?)?.trim().to_owned();
    anyhow::ensure!(commit.len() == 40 && hex::decode(&commit).is_ok(), "git in the sandbox named no commit");
    Ok(commit)
}
