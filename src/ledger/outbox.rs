//! Sends a person what has gathered for them: requests, and events that they take an interest in.

use anyhow::{Context, Result};
use chrono::TimeDelta;

use super::{Ledger, Notice};
use crate::domain::approval::{Approval, ApprovalState};
use crate::domain::id::{ApprovalId, EventId};
use crate::domain::text::brief;
use crate::domain::wording;
use crate::store::{Job, Tx};

const MOST_EVENTS: usize = 100;

impl Ledger {
    pub(super) async fn send_request(&self, tx: &mut Tx, approval: ApprovalId, person: &str) -> Result<()> {
        let gather = tx.team.get(person).and_then(|person| person.definition.gather);
        tx.send_later(person, None, Some(approval), tx.now + gather.map_or(TimeDelta::zero(), |span| span.0))
            .await
    }

    /// Who wants what, why, and exactly what will run.
    pub(super) async fn request(&self, tx: &mut Tx, approval: &Approval, person: &str) -> Result<Notice> {
        let action = tx.action(approval.action).await?.context("an approval has no action")?;
        let (cause, task) = match (action.origin.cause, action.origin.task) {
            (Some(cause), Some(task)) => (Some(tx.event(cause).await?), tx.task(task).await?),
            _ => (None, None),
        };
        let text = wording::request(approval, &action, cause.as_ref(), task.as_ref(), tx.team.zone(person));
        Ok(Notice::new(text).titled(wording::request_title(approval)).with_card(approval.id))
    }

    pub async fn empty_outbox(&self, job: &Job) -> Result<()> {
        let mut tx = self.store.begin_for(job, "outbox.send").await?;
        let (events, approvals) = tx.take_outbox(&job.key).await?;
        for id in approvals {
            if let Some(approval) = tx.approval(id).await?.filter(|it| it.state == ApprovalState::Open) {
                let request = self.request(&mut tx, &approval, &job.key).await?;
                self.reach_directly(&mut tx, &job.key, &request).await?;
            }
        }
        self.send_news(&mut tx, &job.key, &events).await?;
        tx.commit().await
    }

    async fn send_news(&self, tx: &mut Tx, person: &str, ids: &[EventId]) -> Result<()> {
        let mut events = Vec::new();
        for id in ids.iter().take(MOST_EVENTS) {
            events.push(tx.event(*id).await?);
        }
        let title = match &events[..] {
            [] => return Ok(()),
            [one] => brief(&one.summary),
            _ => format!("{} things happened", ids.len()),
        };
        let text = wording::news(&events, ids.len() - events.len(), tx.team.zone(person));
        self.reach_directly(tx, person, &Notice::new(text).titled(title)).await
    }
}
