//! Artifacts, whose bytes are addressed by their digest.

use anyhow::Result;
use sha2::{Digest, Sha256};
use sqlx::types::Json;

use super::Tx;
use crate::domain::artifact::{Artifact, Provenance};
use crate::domain::id::{ArtifactId, EventId};

impl Tx {
    /// Stores a file, or why it could not be had, as its author's next version of that name.
    pub async fn keep_artifact(
        &mut self,
        source: &Provenance,
        name: &str,
        media_type: &str,
        content: Result<&[u8], &str>,
    ) -> Result<Artifact> {
        let turn = "select pg_advisory_xact_lock(hashtextextended($1 || ' ' || $2, 3))";
        sqlx::query(turn).bind(&source.author).bind(name).execute(self.db()).await?;
        let insert = sqlx::query_as(
            "with kept as (insert into blob select $1, $2 where $1 is not null on conflict do nothing)
             insert into artifact (digest, size, note, author, name, media_type, event, action, task, audience,
                                   stranger, version)
             select $1, coalesce(length($2), 0), $3, $4, $5, $6, $7, $8, $9, $10, $11, coalesce(max(version), 0) + 1
             from artifact where author = $4 and name = $5 returning *",
        )
        .bind(content.ok().map(|bytes| hex::encode(Sha256::digest(bytes))))
        .bind(content.ok())
        .bind(content.err())
        .bind(&source.author)
        .bind(name)
        .bind(media_type)
        .bind(source.event)
        .bind(source.action)
        .bind(source.task)
        .bind(Json(&source.audience))
        .bind(&source.stranger);
        Ok(insert.fetch_one(self.db()).await?)
    }

    /// With their content.
    pub async fn artifacts(&mut self, ids: &[ArtifactId]) -> Result<Vec<Artifact>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let sql = "select * from artifact left join blob using (digest) where id = any($1) order by id";
        Ok(sqlx::query_as(sql).bind(ids).fetch_all(self.db()).await?)
    }

    /// With their content.
    pub async fn attachments_of(&mut self, event: EventId) -> Result<Vec<Artifact>> {
        let sql = "select * from artifact left join blob using (digest) where event = $1 order by id";
        Ok(sqlx::query_as(sql).bind(event).fetch_all(self.db()).await?)
    }

    /// The latest with this in their name, without their content.
    pub async fn artifacts_named(&mut self, part: &str, most: i64) -> Result<Vec<Artifact>> {
        let sql = "select * from artifact where strpos(lower(name), lower($1)) > 0 order by id desc limit $2";
        Ok(sqlx::query_as(sql).bind(part).bind(most).fetch_all(self.db()).await?)
    }
}
