//! The tools with which an agent reads, writes and finds artifacts.

use anyhow::Result;
use steward_api::File;

use crate::domain::action::Proposal;
use crate::domain::artifact::Artifact;
use crate::store::Tx;

pub fn file(artifact: Artifact) -> File {
    let Artifact { id, name, media_type, content, .. } = artifact;
    File { id: id.to_string(), name, media_type, content: content.unwrap_or_default().into() }
}

/// The files that a post names, with their content.
pub async fn files_of(tx: &mut Tx, call: &Proposal) -> Result<Vec<File>> {
    let named = super::post_in(call).into_iter().flat_map(|post| post.files);
    let ids: Vec<_> = named.filter_map(|file| file.id.parse().ok()).collect();
    Ok(tx.artifacts(&ids).await?.into_iter().map(file).collect())
}
