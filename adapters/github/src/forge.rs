//! Tells the core what to fetch, and gives it access to one repository.

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use steward_api::{Fault, Forge, Remote, Source};

use crate::commits::is_from_fork;
use crate::config::GitHub;
use crate::json::text;
use crate::name::Repo;
use crate::people::audience;

#[async_trait]
impl Forge for GitHub {
    async fn source(&self, repository: &str, pull: Option<u64>) -> Result<Source, Fault> {
        let repo: Repo = repository.parse().map_err(Fault::Refused)?;
        let remote = self.client.at(&repo);
        let repository = remote.get("").await?;
        let audience = audience(&repository);
        let Some(number) = pull else {
            let base = text(&repository["default_branch"]).to_owned();
            let (reference, branch) = (format!("refs/heads/{base}"), Some(base.clone()));
            return Ok(Source { reference, branch, base, authors: Vec::new(), audience });
        };
        let pull = remote.get(&format!("/pulls/{number}")).await?;
        let authors = self.hands_in_pull(&repo, &pull).await?.authors;
        Ok(Source {
            reference: format!("refs/pull/{number}/head"),
            branch: (!is_from_fork(&pull)).then(|| text(&pull["head"]["ref"]).into()),
            base: text(&pull["base"]["ref"]).into(),
            authors,
            audience,
        })
    }

    async fn remote(&self, repository: &str, to_write: bool) -> Result<Remote, Fault> {
        let repo: Repo = repository.parse().map_err(Fault::Refused)?;
        let token = self.client.git_token(&repo, to_write).await?;
        Ok(Remote {
            url: format!("{}/{repo}.git", self.git_url.as_str().trim_end_matches('/')),
            authorization: format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{token}"))),
        })
    }
}
