//! Sends a person what has gathered for them: requests, and events that they take an interest in.

use std::collections::BTreeMap;

use anyhow::Result;

use super::requests::open_items;
use super::{Ledger, Notice};
use crate::domain::id::{ApprovalId, EventId};
use crate::domain::text::brief;
use crate::domain::wording;
use crate::store::{Job, Tx};

const MOST_EVENTS: usize = 100;
/// The most requests in one message.
const MOST_REQUESTS: usize = 10;

impl Ledger {
    pub async fn empty_outbox(&self, job: &Job) -> Result<()> {
        let mut tx = self.store.begin_for(job, "outbox.send").await?;
        let (events, approvals) = tx.take_outbox(&job.key).await?;
        self.send_requests(&mut tx, &job.key, &approvals).await?;
        self.send_news(&mut tx, &job.key, &events).await?;
        tx.commit().await
    }

    async fn send_requests(&self, tx: &mut Tx, person: &str, approvals: &[ApprovalId]) -> Result<()> {
        let mut open = BTreeMap::new();
        for id in approvals {
            let Some(card) = tx.approval(*id).await?.map(|approval| approval.card()) else { continue };
            open.extend(Some((card, open_items(tx, card).await?)).filter(|(_, items)| !items.is_empty()));
        }
        for requests in Vec::from_iter(open).chunks(MOST_REQUESTS) {
            let notice = match requests {
                [(_, items)] => self.request(tx, items, person).await?,
                several => {
                    let mut texts = Vec::new();
                    for (card, items) in several {
                        texts.push((*card, self.request_text(tx, items, person).await?));
                    }
                    let notice = Notice::new(wording::requests(&texts))
                        .titled(format!("{} approvals needed", texts.len()));
                    notice.bundling(tx.new_bundle().await?, texts.iter().map(|(card, _)| *card).collect())
                }
            };
            self.reach_directly(tx, person, &notice).await?;
        }
        Ok(())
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
