//! `git.checkout`.

use std::num::NonZeroU64;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{Place, Source, Standing};

use super::mirror::{BASE, WORK};
use super::names::{Branch, Repo};
use super::{FORGE, commit_in, forge};
use crate::domain::text::{cut, visible};
use crate::domain::workspace::Contents;
use crate::workspace::files::Within;
use crate::workspace::visit::Visit;

const LONGEST_GUIDE: usize = 24_000;

/// The local branch follows the remote one, unless that would lose commits that were made here.
const CHECKOUT: &str = r#"
mkdir -p "/workspace/$dir"
cd "/workspace/$dir"
test -e .git || git -c init.defaultBranch="$branch" init --quiet
holds=$(git config steward.repository) || git config steward.repository "${holds:=$repository}"
test "$holds" = "$repository" || { echo "/workspace/$dir holds $holds; name another dir"; exit 1; }
fetched=$(git rev-parse -q --verify "refs/remotes/origin/$branch") || true
git fetch --quiet --no-tags "$out/bundle" "+refs/heads/base:refs/remotes/origin/$base"
git fetch --quiet --no-tags "$out/bundle" "+refs/heads/work:refs/remotes/origin/$branch"
ours=$(git rev-parse -q --verify "refs/heads/$branch") || true
if test -z "$ours" || test "$ours" = "$fetched" || git merge-base --is-ancestor "$ours" "refs/remotes/origin/$branch"; then
    git checkout --quiet --no-track -B "$branch" "refs/remotes/origin/$branch"
else
    git checkout --quiet "$branch" --
    echo "$branch has commits that origin/$branch lacks, so it was left as it is. Merge the two if they differ."
fi
git rev-parse HEAD >"$out/commit"
rm "$out/bundle"
"#;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckoutArgs {
    pub repo: Repo,
    /// Of a pull request.
    number: Option<NonZeroU64>,
    /// One that does not exist is started from the default branch.
    branch: Option<Branch>,
    /// A folder for it. By default, the top of the workspace.
    dir: Option<Within>,
}

impl Visit {
    pub(in crate::workspace) async fn checkout(&mut self, args: CheckoutArgs) -> Result<Value> {
        let CheckoutArgs { repo, number, branch, dir } = args;
        ensure!(
            number.is_none() || branch.is_none(),
            "give a pull request's `number` or a `branch`, not both"
        );
        let mut source = forge(&self.site)?.source(&repo.0, number.map(u64::from)).await?;
        let mirror = self.mirror(&repo, false).await?;
        if let Some(Branch(branch)) = branch {
            if mirror.tip(&branch).await?.is_some() {
                source.reference = format!("refs/heads/{branch}");
            }
            source.branch = Some(branch);
        }
        mirror.fetch(&format!("refs/heads/{}", source.base), BASE).await?;
        let head = mirror.fetch(&source.reference, WORK).await?;
        let unmerged = (!mirror.contains(BASE, &head).await?).then_some(head);
        let exchange = self.exchange()?;
        mirror
            .git(&["bundle", "create", "--quiet", &exchange.0.join("bundle").to_string_lossy(), BASE, WORK])
            .await?;

        let contents = self.judge(&repo, &source, unmerged).await?;
        self.admit(&contents, None).await?;
        let branch = source.branch.unwrap_or_else(|| format!("pull/{}", number.map_or(0, u64::from)));
        let variables = [("repository", &*repo.0), ("base", &source.base), ("branch", &branch)];
        let said = self.git(CHECKOUT, &exchange, dir.as_ref(), &variables).await?;
        self.notes.extend(Some(said).filter(|said| !said.is_empty()));
        let mut result = json!({ "branch": branch, "commit": commit_in(&exchange)?, "base": format!("origin/{}", source.base) });
        // A pull request does not get to write the rules that it is judged by.
        if let Some(guide) = mirror.file(BASE, "AGENTS.md").await? {
            result["agents_md"] = cut(&visible(&guide), LONGEST_GUIDE).into();
        }
        Ok(result)
    }

    /// Who may see what is checked out, and the first stranger who had a hand in it.
    async fn judge(&self, repo: &Repo, source: &Source, unmerged: Option<String>) -> Result<Contents> {
        let (trust, mut tx) = (&self.errand.trust, self.errand.store.begin("git.checkout").await?);
        tx.note_checkout(&repo.0, &source.audience).await?;
        let stated = trust.stated_audience(&Place::new(FORGE, &repo.0));
        // A commit that a tainted task pushed may have been given another name since.
        let mut stranger = tx.stranger_behind(unmerged.map(|it| repo.branch(&it)).as_slice()).await?;
        for branch in source.branch.iter().chain([&source.base]) {
            stranger = stranger.or(tx.stranger_behind_push(&repo.branch(branch)).await?);
        }
        for author in &source.authors {
            let is_linked = !matches!(author.standing, Standing::Unproven(_))
                && tx.person_of(&author.account).await?.is_some();
            if !is_linked && !trust.admits(author, &stated.clone().unwrap_or_default()) {
                stranger.get_or_insert(author.account.to_string());
            }
        }
        let audience = stated.unwrap_or_else(|| tx.team.named(&source.audience));
        tx.commit().await.map(|()| Contents { audience, stranger })
    }
}
