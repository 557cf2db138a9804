//! Searching one repository, and no other.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{Attempt, Call, Fault, Preview, Receipt, Recovery, Risk, Standing};

use super::excerpt::Excerpt;
use super::{Operation, plain, require};
use crate::client::{Actor, Failure};
use crate::config::GitHub;
use crate::json::{items, text};
use crate::markdown::code;
use crate::name::{Repo, escaped};

const RESULTS: usize = 20;
const BODY_CHARS: usize = 300;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    repo: Repo,
    /// Words and qualifiers, such as `is:issue is:open label:bug timeout`
    query: String,
}

impl Search {
    /// With a fine-grained token, GitHub searches issues or pull requests but never both at once.
    async fn pages(&self, github: &GitHub) -> Result<Vec<Value>, Failure> {
        let ask = async |kind: &str| {
            let query = format!("repo:{} {kind}{}", self.repo, self.query);
            let path = format!("/search/issues?q={}&per_page={RESULTS}", escaped(query.trim()));
            github.client.get(Actor::InstalledOn(&self.repo), &path).await
        };
        match ask("").await {
            Err(Failure { refusal: Some(422), .. }) => {
                Ok(vec![ask("is:issue ").await?, ask("is:pull-request ").await?])
            }
            page => Ok(vec![page?]),
        }
    }
}

#[async_trait]
impl Operation for Search {
    const VERB: &str = "search";
    const DESCRIPTION: &str = "Search the issues and pull requests of one repository.";
    const RISK: Risk = Risk::Read;
    const RECOVERY: Recovery = Recovery::Safe;
    const QUOTA: &str = "/search/issues";

    fn resource(&self) -> Result<String, Fault> {
        let words = || self.query.split(|it: char| !it.is_alphanumeric() && it != ':');
        let widens = |word: &str| {
            word.split_once(':').is_some_and(|(qualifier, _)| {
                matches!(qualifier.to_lowercase().as_str(), "repo" | "org" | "user" | "owner")
            })
        };
        require(!words().any(widens), "a search stays in `repo`: leave out repo:, org:, user: and owner:")?;
        require(
            words().all(|word| word != "OR"),
            "OR could reach outside `repo`: search once for each side",
        )?;
        require(self.query.chars().count() <= 1_000, "`query` is longer than 1000 characters")?;
        Ok(self.repo.to_string())
    }

    async fn preview(&self, _: &GitHub) -> Result<Preview, Fault> {
        plain(format!("search {} for {}", self.repo, code(&self.query)))
    }

    async fn perform(&self, github: &GitHub, _: &Call, _: &Attempt) -> Result<Receipt, Fault> {
        let pages = self.pages(github).await?;
        // Whatever GitHub made of the query, nothing from elsewhere is passed on, not even a count.
        let here = |hit: &&Value| {
            let mut segments = text(&hit["url"]).rsplit('/').skip(2);
            let (name, owner) = (segments.next().unwrap_or_default(), segments.next().unwrap_or_default());
            format!("{owner}/{name}").parse().as_ref() == Ok(&self.repo)
        };
        let mut excerpt = Excerpt::default();
        let (me, mut results, mut own) = (github.me().await?, Vec::new(), Vec::new());
        for hit in pages.iter().flat_map(|page| items(&page["items"])).filter(here) {
            let mut result = excerpt.thread(hit, BODY_CHARS);
            result["is_pull_request"] = hit["pull_request"].is_object().into();
            results.push(result);
            own.extend(me.is(&hit["user"]).then(|| self.repo.thread(&hit["number"])));
        }
        let is_cut = |page: &Value| {
            let is_full = items(&page["items"]).iter().filter(here).count() == RESULTS;
            is_full && page["total_count"] != RESULTS || page["incomplete_results"] == true
        };
        if pages.iter().any(is_cut) {
            excerpt.cut("there may be more results: narrow the query".into());
        }
        let mut receipt = excerpt.receipt(github, &self.repo, json!({ "results": results })).await?;
        // Steward's own hits are judged by their threads, and not by all that it has written in the repository.
        receipt.authors.retain(|author| author.standing != Standing::Own);
        Ok(Receipt { traces: own, ..receipt })
    }
}
