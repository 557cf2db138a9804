//! The life of an open approval: reminders, escalation, expiry, going stale, and its end.

use anyhow::Result;
use steward_api::{Audience, Fault};

use super::perform::CATCH_UP_POLL;
use super::requests::recipients;
use super::{Ledger, Notice};
use crate::domain::action::{Action, ActionState};
use crate::domain::approval::{Approval, ApprovalState};
use crate::domain::wording;
use crate::store::{Job, JobKind, Tx};

impl Ledger {
    /// Ends an approval, and queues the actions of its step that need no further decision of their own.
    pub(super) async fn close(
        &self,
        tx: &mut Tx,
        action: &Action,
        approval: &mut Approval,
        state: ApprovalState,
        by: Option<&Action>,
    ) -> Result<()> {
        tx.set_approval_state(approval, state).await?;
        let step =
            if action.origin.task.is_some() { tx.step_of(action).await? } else { vec![action.clone()] };
        // Each has its turn again, and goes back to waiting if another before it is still undecided.
        for waiting in step.iter().filter(|it| it.state == ActionState::AwaitingApproval && !action.stopped) {
            let own = tx.approval_of(waiting.id).await?;
            if own.as_ref().is_none_or(|own| own.state == ApprovalState::Approved) {
                let mut waiting = tx.lock_action(waiting.id).await?;
                let verdict = wording::verdict(own.as_ref().unwrap_or(approval));
                self.queue(tx, &mut waiting, ActionState::Ready, &verdict).await?;
            }
        }
        let items = tx.approvals_under(approval.card()).await?;
        if items.iter().all(|item| item.state != ApprovalState::Open) {
            let why = action
                .note
                .as_deref()
                .filter(|_| matches!(state, ApprovalState::Stale | ApprovalState::Cancelled));
            self.tell_verdict(tx, action, &items, why, by).await?;
        }
        Ok(())
    }

    /// Brings every copy of a request up to date. One that cannot be edited is followed by a new message,
    /// except where the command `by` is answered anyway.
    async fn tell_verdict(
        &self,
        tx: &mut Tx,
        action: &Action,
        items: &[Approval],
        why: Option<&str>,
        by: Option<&Action>,
    ) -> Result<()> {
        let (Some(first), place) = (items.first(), &action.origin.place) else { return Ok(()) };
        let verdict = items.iter().map(wording::verdict).collect::<Vec<_>>().join(" ");
        let detailed = why.map_or_else(|| verdict.clone(), |why| format!("{verdict} ({why})"));
        let mut copies =
            self.edit_copies(tx, &first.card().to_string(), &Notice::new(&detailed).titled(&verdict)).await?;
        for bundle in tx.bundles_with(first.card()).await? {
            copies.extend(tx.copies_of(&bundle).await?.into_iter().map(|copy| (copy.origin, false)));
        }
        let mut told: Vec<_> = by.iter().map(|by| (by.origin.place.channel(), &by.call.actor)).collect();
        for (copy, _) in copies.iter().filter(|(_, edited)| !edited) {
            if let Some(person) =
                copy.addressee.as_ref().filter(|person| !told.contains(&(copy.place.channel(), person)))
            {
                let asked: Vec<_> = items.iter().map(Approval::headline).collect();
                let notice = Notice::new(format!("{detailed}\n\nIt asked to: {}", asked.join(", then ")));
                self.say(tx, &copy.place, notice.titled(&verdict).to(person)).await?;
                told.push((copy.place.channel(), person));
            }
        }
        let edited_here = copies.iter().any(|(copy, edited)| *edited && copy.place == *place);
        let was_announced = !action.drafted && Audience::Team.includes(&self.audience(tx, place).await?);
        let has_copy = copies.iter().any(|(copy, _)| copy.place == *place);
        if (has_copy || was_announced)
            && !edited_here
            && !action.stopped
            && by.is_none_or(|by| {
                by.origin.place != *place
                    && !(action.is_command() && by.origin.place.channel() == place.channel())
            })
        {
            self.say(tx, place, Notice::new(verdict)).await?;
        }
        Ok(())
    }

    /// An earlier write of the same step that needed approval, and has not gone well yet or never will.
    /// An action that was approved itself gets past one that people denied: they chose by item.
    pub(super) async fn holding_up(&self, tx: &mut Tx, action: &Action) -> Result<Option<Action>> {
        if action.origin.task.is_none() || action.drafted {
            return Ok(None);
        }
        for earlier in tx.step_of(action).await?.into_iter().filter(|it| it.id < action.id && !it.went_well())
        {
            let Some(approval) = tx.approval_of(earlier.id).await? else { continue };
            if approval.state != ApprovalState::Denied || tx.approval_of(action.id).await?.is_none() {
                return Ok(Some(earlier));
            }
        }
        Ok(None)
    }

    pub(super) async fn expire(
        &self,
        tx: &mut Tx,
        action: &mut Action,
        approval: &mut Approval,
    ) -> Result<()> {
        self.close(tx, action, approval, ApprovalState::Expired, None).await?;
        self.settle(tx, action, ActionState::Cancelled, Some(wording::verdict(approval))).await
    }

    pub(super) async fn go_stale(
        &self,
        tx: &mut Tx,
        action: &mut Action,
        approval: &mut Approval,
        why: &str,
    ) -> Result<()> {
        action.note = Some(why.into());
        self.close(tx, action, approval, ApprovalState::Stale, None).await?;
        self.settle(tx, action, ActionState::Failed, Some(format!("{} is stale: {why}", approval.id))).await
    }

    pub async fn review(&self, job: &Job) -> Result<()> {
        let id = job.key.parse().map_err(anyhow::Error::msg)?;
        let is_open = |approval: &Approval| approval.state == ApprovalState::Open;
        let mut tx = self.store.begin_for(job, "approval.look").await?;
        let Some(approval) = tx.approval(id).await?.filter(is_open) else { return Ok(()) };
        let action = tx.lock_action(approval.action).await?;
        tx.commit().await?;
        // If the world cannot be read now, the tool will still check the pin when it runs.
        let stale = match approval.pin {
            Some(pin) => match self.preview(&action).await {
                Ok(preview) if preview.pin != Some(pin) => {
                    Some("what it would act on has changed".to_owned())
                }
                Err(Fault::Stale(why)) => Some(self.tools.cleaner().text(why)),
                _ => None,
            },
            None => None,
        };

        let mut tx = self.store.begin_for(job, "approval.review").await?;
        let mut action = tx.lock_action(action.id).await?;
        let Some(mut approval) = tx.approval(id).await?.filter(is_open) else { return Ok(()) };
        let overdue = approval.expires_at.filter(|at| *at <= tx.now);
        match (stale, overdue) {
            (Some(why), _) => self.go_stale(&mut tx, &mut action, &mut approval, &why).await?,
            (None, Some(at)) if self.is_catching_up(&mut tx, at).await? => {
                tx.enqueue(JobKind::Review, id, tx.now + CATCH_UP_POLL * 10).await?;
            }
            (None, Some(_)) if approval.terms.escalate_to.is_empty() => {
                self.expire(&mut tx, &mut action, &mut approval).await?
            }
            (None, _) => self.press(&mut tx, &action, &mut approval, overdue.is_some()).await?,
        }
        tx.commit().await
    }

    /// Asks again those who have not answered if a reminder is due, and asks more people if it is overdue.
    async fn press(
        &self,
        tx: &mut Tx,
        action: &Action,
        approval: &mut Approval,
        is_overdue: bool,
    ) -> Result<()> {
        let (team, place) = (tx.team.clone(), &action.origin.place);
        let mut asked = recipients(&team, approval, place);
        while approval.remind_at().is_some_and(|at| at <= tx.now) {
            approval.reminders += 1;
            asked.clear();
        }
        if is_overdue {
            let terms = &mut approval.terms;
            terms.escalated_to = std::mem::take(&mut terms.escalate_to);
            terms.needs.iter_mut().for_each(|need| need.of.extend(terms.escalated_to.iter().cloned()));
            approval.expires_at = terms.within.map(|span| tx.now + span.0);
        }
        tx.save_approval(approval).await?;
        for actor in recipients(&team, approval, place).into_iter().filter(|actor| !asked.contains(actor)) {
            self.send_request(tx, approval, &actor).await?;
        }
        match approval.expires_at.into_iter().chain(approval.remind_at()).min() {
            Some(at) => tx.enqueue(JobKind::Review, approval.id, at).await,
            None => Ok(()),
        }
    }
}
