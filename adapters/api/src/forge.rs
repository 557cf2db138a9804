//! Where repositories are kept.

use async_trait::async_trait;

use crate::{Audience, Author, Fault};

/// Tells the core what to fetch and how to reach it. The core runs git.
#[async_trait]
pub trait Forge: Send + Sync {
    /// `pull` is the number of a pull request. With none, it is the default branch.
    async fn source(&self, repository: &str, pull: Option<u64>) -> Result<Source, Fault>;

    /// Access to this repository alone, as short-lived as the service allows.
    async fn remote(&self, repository: &str, to_write: bool) -> Result<Remote, Fault>;
}

/// Something that can be checked out.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// What to fetch, such as `refs/pull/42/head`.
    pub reference: String,
    /// Its branch, unless that is in a fork.
    pub branch: Option<String>,
    /// The branch that it would be merged into, or else the default branch.
    pub base: String,
    /// Who wrote what it adds to its base.
    pub authors: Vec<Author>,
    pub audience: Audience,
}

pub struct Remote {
    pub url: String,
    /// The value of the `Authorization` header.
    pub authorization: String,
}
