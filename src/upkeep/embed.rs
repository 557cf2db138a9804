//! Gives each entry a vector from the configured model, a batch at a time.

use anyhow::Result;
use chrono::TimeDelta;

use super::Upkeep;
use crate::domain::context::within;
use crate::domain::team::SYSTEM;
use crate::memory::EMBED;
use crate::model::Setback;
use crate::store::{Job, JobKind};

const BATCH: i64 = 32;
/// In tokens. Small models take no more, and a longer text's start says what it is about.
const LONGEST: usize = 500;
const BUDGET_POLL: TimeDelta = TimeDelta::minutes(30);

impl Upkeep {
    /// A batch that the model refuses is tried one by one, so that one entry cannot hold up the rest.
    pub(super) async fn embed(&self, job: &Job) -> Result<()> {
        let (ledger, most) = (&self.ledger, if job.failures > 0 { 1 } else { BATCH });
        let Some(space) = &ledger.memory.space else { return Ok(()) };
        let mut tx = ledger.store.begin_for(job, "memory.reserve").await?;
        let (ids, texts): (Vec<_>, Vec<_>) = tx
            .unembedded(space, most)
            .await?
            .into_iter()
            .map(|(id, text)| (id, within(&text, LONGEST)))
            .unzip();
        if ids.is_empty() {
            return Ok(());
        }
        let account = ledger.meter.account_of(&mut tx, SYSTEM).await?;
        let Some(reservation) = ledger.models.reserve_vectors(&mut tx, &account, &texts).await? else {
            tx.enqueue(JobKind::Upkeep, EMBED, tx.now + BUDGET_POLL).await?;
            return tx.commit().await;
        };
        tx.commit().await?;
        let answer = ledger.models.embed(&reservation, texts).await;

        let mut tx = ledger.store.begin_for(job, "memory.embed").await?;
        ledger.models.settle(&mut tx, reservation, Some(&answer)).await?;
        match answer {
            Ok(answer) => {
                for (id, vector) in ids.into_iter().zip(answer.vectors) {
                    tx.save_embedding(id, space, Some(&vector)).await?;
                }
            }
            Err(Setback::Rejected(_) | Setback::TooLong) if most == 1 => {
                tx.save_embedding(ids[0], space, None).await?
            }
            Err(setback) => return tx.commit().await.and(Err(setback.into())),
        }
        tx.enqueue(JobKind::Upkeep, EMBED, tx.now).await?;
        tx.commit().await
    }
}
