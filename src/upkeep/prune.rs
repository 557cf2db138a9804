//! Applies `[retention]` once a day. Each run of the job is one batch, so it holds nothing up and survives a crash.

use anyhow::Result;
use chrono::TimeDelta;
use serde_json::{Value, json};

use super::Upkeep;
use crate::store::{Job, JobKind, Stock};

pub const PRUNE: &str = "prune";

impl Upkeep {
    /// What is to be pruned, in order, each with how long it is kept.
    pub fn periods(&self) -> Vec<(Stock, TimeDelta)> {
        let kept = &self.retention;
        let all = [
            (Stock::Histories, kept.histories),
            (Stock::Ledger, kept.ledger),
            (Stock::Events, kept.events),
            (Stock::Files, [kept.histories, kept.ledger, kept.events].into_iter().flatten().min()),
            (Stock::AuditBodies, kept.audit_bodies),
            (Stock::Audit, kept.audit),
        ];
        all.into_iter().filter_map(|(stock, period)| Some((stock, period?))).collect()
    }

    pub(super) async fn prune(&self, job: &Job) -> Result<()> {
        let mut tx = self.ledger.store.begin_for(job, "retention.prune").await?;
        let position = tx.cursor(PRUNE).await?.and_then(|it| serde_json::from_value(it).ok());
        let (from, after): (Stock, i64) = position.unwrap_or((Stock::Histories, 0));
        let periods = self.periods();
        let mut left = periods.iter().filter(|(stock, _)| *stock >= from);
        let next = match left.next() {
            Some(&(stock, period)) => {
                let last = tx.prune(stock, tx.now - period, if stock == from { after } else { 0 }).await?;
                last.map(|last| (stock, last)).or(left.next().map(|(stock, _)| (*stock, 0)))
            }
            None => None,
        };
        tx.save_cursor(PRUNE, &next.map_or(Value::Null, |next| json!(next))).await?;
        if !periods.is_empty() {
            let wait = if next.is_some() { TimeDelta::zero() } else { TimeDelta::days(1) };
            tx.enqueue(JobKind::Upkeep, PRUNE, tx.now + wait).await?;
        }
        tx.commit().await
    }
}
