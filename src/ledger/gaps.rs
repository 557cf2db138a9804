//! After a restore, all that may have been done in its gap waits for a person.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;
use steward_api::Audience;

use super::requests::recipients;
use super::{Ledger, Notice};
use crate::domain::action::{ActionState, Done};
use crate::domain::approval::ApprovalState;
use crate::domain::event::Event;
use crate::domain::gap::{self, Gap, Settlement};
use crate::domain::history::Entry;
use crate::domain::id::{ActionId, ApprovalId, EventId, TaskId};
use crate::domain::task::{Delivery, TaskState};
use crate::domain::team::{ADMIN, ALL, Hold};
use crate::domain::wording;
use crate::store::{JobKind, Tx};
use crate::tools;

impl Ledger {
    /// Does nothing unless a restore has yet to be settled.
    pub async fn settle_restore(&self) -> Result<Option<Settlement>> {
        let mut tx = self.store.begin("restore.settle").await?;
        let Some(gap) = tx.take_gap().await? else { return Ok(None) };
        tx.set_hold(&Hold { actor: ALL.into(), retired: false, by: "a restore".into() }).await?;
        tx.write_off(&gap).await?;
        let tasks = tx.tasks_under_way().await?;
        for task in &tasks {
            set_aside(&mut tx, *task, &gap).await?;
        }
        let unknown = self.doubt_writes(&mut tx).await?;
        let approvals = self.ask_again(&mut tx, &gap).await?;
        // Any of them may have been revoked in the gap, and a pause does not stop a person's commands.
        let tokens: Vec<_> = tx.tokens().await?.iter().map(|token| token.id).collect();
        for token in &tokens {
            tx.revoke_tokens(Some(*token), None).await?;
        }
        let settlement = Settlement { gap, unknown, approvals, tasks, tokens };
        self.tell(&mut tx, ADMIN, Notice::new(settlement.text()).titled("Steward was restored")).await?;
        tx.commit().await.map(|()| Some(settlement))
    }

    /// The runtime's own words are not worth a person's look, and are dropped, though not a question that is still open.
    async fn doubt_writes(&self, tx: &mut Tx) -> Result<Vec<ActionId>> {
        let mut unknown = Vec::new();
        for write in tx.unfinished_writes().await? {
            let mut action = tx.lock_action(write.id).await?;
            let card = tools::post_in(&action.call).and_then(|post| post.card);
            if card.is_some_and(|card| card.id.parse::<ActionId>().is_ok()) {
                continue;
            }
            if let Some(mut approval) = tx.approval_of(action.id).await? {
                tx.set_approval_state(&mut approval, ApprovalState::Spent).await?;
            }
            let state = if action.is_system() { ActionState::Cancelled } else { ActionState::Unknown };
            unknown.extend((state == ActionState::Unknown).then_some(action.id));
            self.settle(tx, &mut action, state, Some(gap::MAY_HAVE_LEFT.into())).await?;
        }
        Ok(unknown)
    }

    async fn ask_again(&self, tx: &mut Tx, gap: &Gap) -> Result<Vec<ApprovalId>> {
        let (mut cards, mut asked) = (BTreeSet::new(), BTreeSet::new());
        for mut approval in tx.reopen_approvals(&gap.caution()).await? {
            let (action, card) = (tx.lock_action(approval.action).await?, approval.card());
            approval.expires_at = approval.terms.within.map(|span| tx.now + span.0);
            tx.save_approval(&approval).await?;
            // What was done in the gap has often changed what it pins, and then nobody need answer.
            tx.enqueue(JobKind::Review, approval.id, tx.now).await?;
            if cards.insert(card) {
                self.edit_copies(tx, &card.to_string(), &Notice::new(format!("{}.", gap.caution()))).await?;
            }
            for actor in recipients(&tx.team, &approval, &action.origin.place) {
                if asked.insert((card, actor.clone())) {
                    self.send_request(tx, &approval, &actor).await?;
                }
            }
        }
        Ok(cards.into_iter().collect())
    }

    /// With none named, all that are held.
    pub(super) async fn decide_gap(&self, tx: &mut Tx, named: &[EventId], release: bool) -> Result<Done> {
        let held = tx.lock_held_events(named).await?;
        if let Some(missing) = named.iter().find(|id| !held.contains(id)) {
            return Ok(Err(format!("{missing} is not held, so nothing was done. `gap` lists what is.")));
        } else if held.is_empty() {
            return Ok(Err("No event is held.".into()));
        }
        let count = wording::count(held.len() as i64, "event");
        match release {
            true => tx.release_events(&held).await?,
            false => tx.drop_events(&held).await?,
        }
        let text = format!("{} {count}.", if release { "Released" } else { "Dropped" });
        Ok(Ok((text, json!({ "events": held }))))
    }
}

/// As `takeover` does, but its requests, questions and helpers stand.
async fn set_aside(tx: &mut Tx, id: TaskId, gap: &Gap) -> Result<()> {
    let mut task = tx.lock_task(id).await?;
    let (state, reason) =
        (TaskState::TakenOver, format!("it was under way at the backup; say `handback {id}` or `stop {id}`"));
    (task.state, task.reason, task.ready_at, task.vitals.closing) = (state, Some(reason.clone()), None, None);
    tx.append(id, &Entry::Rest { state, reason }).await?;
    tx.save_task(&task).await?;
    let warning = gap.warning(tx.team.zone(&task.agent));
    let mut event = Event::internal("backup.restored", tx.now, task.place, Audience::Public, warning);
    tx.raise(id, &mut event, &Delivery { quiet: true, ..Delivery::default() }).await
}
