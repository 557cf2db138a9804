//! Asking people, and counting their answers.
//!
//! An approval names one stored action and the state of the world that its preview pinned.

use anyhow::Result;
use serde_json::json;
use steward_api::{Audience, Fault, Place, Preview};

use super::perform::{CATCH_UP_POLL, LONGEST_READ};
use super::{Ledger, Notice};
use crate::domain::action::{Action, ActionState, Done};
use crate::domain::approval::{Approval, ApprovalState, Vote};
use crate::domain::event::TERMINAL;
use crate::domain::gate::{Ask, Ruling};
use crate::domain::id::ApprovalId;
use crate::domain::team::{ADMIN, OPERATOR, Team};
use crate::domain::wording;
use crate::store::{Job, JobKind, Tx};
use crate::tools;

impl Ledger {
    /// Fetches the preview, and then commits the ruling, the approval and its notices together.
    pub(super) async fn ask(&self, job: &Job, proposed: Action) -> Result<()> {
        let preview = self.preview(&proposed).await;
        let mut tx = self.store.begin_for(job, "approval.ask").await?;
        let mut action = tx.lock_action(proposed.id).await?;
        // If it is no longer an ask, the lane will rule on it afresh.
        let (_, Ruling::Ask(ask)) = self.rule(&mut tx, &action).await? else { return Ok(()) };
        match preview {
            _ if action.state != proposed.state => return Ok(()),
            Ok(preview) => self.open(&mut tx, &mut action, ask, preview).await?,
            Err(fault) => {
                action.attempts += 1;
                self.fail(&mut tx, &mut action, fault).await?;
            }
        }
        tx.commit().await
    }

    async fn preview(&self, action: &Action) -> Result<Preview, Fault> {
        let Some(tool) = self.tools.outward(&action.call, tools::Sealed::default()) else {
            return match self.tools.is_built_in(&action.call) {
                true => Ok(Preview { text: tools::own::preview(action), pin: None }),
                false => Err(Fault::retry("its channel is not configured")),
            };
        };
        let preview = tokio::time::timeout(LONGEST_READ, tool.preview(&action.call.args)).await;
        let Preview { text, pin } = preview.map_err(|_| Fault::retry("its preview timed out"))??;
        let cleaner = self.tools.cleaner();
        Ok(Preview { text: cleaner.text(text), pin: pin.map(|pin| cleaner.value(pin)) })
    }

    async fn open(&self, tx: &mut Tx, action: &mut Action, ask: Ask, preview: Preview) -> Result<()> {
        let team = tx.team.clone();
        let approval = tx
            .insert_approval(action.id, &ask.needs, &preview, ask.within.map(|span| tx.now + span.0))
            .await?;
        if let Some(expires_at) = approval.expires_at {
            tx.enqueue(JobKind::Review, approval.id, expires_at).await?;
        }
        let note = format!("{} asks {}", approval.id, wording::deciders(&team, &approval.needs));
        self.mark(tx, action, ActionState::AwaitingApproval, Some(note)).await?;

        let task = match action.origin.task {
            Some(task) => tx.task(task).await?,
            None => None,
        };
        let place = &action.origin.place;
        if place.channel() == TERMINAL {
            let request = self.request(tx, &approval, OPERATOR).await?;
            self.say(tx, place, request).await?;
        } else {
            let audience = self.audience(tx, place).await?;
            let may_see = task.as_ref().is_none_or(|task| task.audience.includes(&audience));
            let notice =
                Notice::new(wording::waiting(&team, &approval, action, may_see.then(|| approval.headline())));
            // In a private place a decision needs a token, which only a person's own copy carries.
            let private = matches!(audience, Audience::Only(_));
            self.say(tx, place, if private { notice } else { notice.with_card(approval.id) }).await?;
        }
        for person in recipients(&team, &approval, place) {
            self.send_request(tx, approval.id, &person).await?;
        }
        self.spread(tx, action).await
    }

    /// Counts a person's answer, given by `command`. The first decision stands.
    pub(super) async fn vote(
        &self,
        tx: &mut Tx,
        command: &Action,
        id: ApprovalId,
        vote: Vote,
    ) -> Result<Done> {
        let Some(found) = tx.approval(id).await? else {
            return Ok(Err(format!("There is no request {id}.")));
        };
        let mut action = tx.lock_action(found.action).await?;
        let (mut approval, team) = (tx.approval(id).await?.unwrap_or(found), tx.team.clone());
        if !approval.admits(&team, &vote.person) {
            return Ok(Err(wording::not_a_decider(&team, &approval)));
        }
        if approval.state != ApprovalState::Open {
            return Ok(Err(wording::too_late(&approval)));
        }
        // An answer that was given in time counts, however late it is read.
        let given_at = match command.origin.cause {
            Some(event) => tx.event(event).await?.time,
            None => tx.now,
        };
        if approval.expires_at.is_some_and(|expires_at| expires_at < given_at) {
            self.expire(tx, &mut action, &mut approval).await?;
            return Ok(Err(wording::too_late(&approval)));
        }

        tx.cast(&mut approval, vote.clone(), command.id).await?;
        let approvers = approval.approvers();
        if !vote.approves {
            self.close(tx, &action, &mut approval, ApprovalState::Denied, Some(command)).await?;
            let reason = vote.reason.map(|reason| format!(" Their reason: {reason}")).unwrap_or_default();
            self.settle(
                tx,
                &mut action,
                ActionState::Denied,
                Some(format!("{}{reason}", wording::verdict(&approval))),
            )
            .await?;
        } else if approval.needs.iter().all(|need| need.is_met(&team, &approvers)) {
            self.close(tx, &action, &mut approval, ApprovalState::Approved, Some(command)).await?;
            self.queue(tx, &mut action, ActionState::Ready, &wording::verdict(&approval)).await?;
        }
        let text = match approval.state {
            ApprovalState::Open => wording::vote_counted(&team, &approval),
            _ => wording::verdict(&approval),
        };
        Ok(Ok((text, json!({ "approval": id, "state": approval.state, "action": action.id }))))
    }

    /// Ends an approval, and tells its place and everyone who was asked, but for whoever `by` answers.
    pub(super) async fn close(
        &self,
        tx: &mut Tx,
        action: &Action,
        approval: &mut Approval,
        state: ApprovalState,
        by: Option<&Action>,
    ) -> Result<()> {
        tx.set_approval_state(approval, state).await?;
        let (place, verdict) = (&action.origin.place, wording::verdict(approval));
        let why = action
            .note
            .as_deref()
            .filter(|_| matches!(state, ApprovalState::Stale | ApprovalState::Cancelled));
        let why = why.map(|why| format!(" ({why})")).unwrap_or_default();
        let news = Notice::new(format!("{verdict}{why}")).titled(&verdict);
        let copies = self.edit_copies(tx, &approval.id.to_string(), &news).await?;
        // An answer to a command says as much, and so does the answer to a `stop`.
        let mut told: Vec<_> = by.iter().map(|by| (by.origin.place.channel(), &by.call.actor)).collect();
        for (copy, _) in copies.iter().filter(|(_, edited)| !edited) {
            let Some(person) = &copy.addressee else { continue };
            let inbox = (copy.place.channel(), person);
            if !told.contains(&inbox) {
                let notice = Notice::new(format!("{verdict}{why}\n\nIt asked to: {}", approval.headline()));
                self.say(tx, &copy.place, notice.titled(&verdict).to(person)).await?;
                told.push(inbox);
            }
        }
        let edited_here = copies.iter().any(|(copy, edited)| *edited && copy.place == *place);
        if !edited_here && !action.stopped && by.is_none_or(|by| by.origin.place != *place) {
            self.say(tx, place, Notice::new(verdict)).await?;
        }
        Ok(())
    }

    async fn expire(&self, tx: &mut Tx, action: &mut Action, approval: &mut Approval) -> Result<()> {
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

    /// Closes an open approval that has expired, or whose pinned state no longer holds.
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
        match (stale, approval.expires_at) {
            (Some(why), _) => self.go_stale(&mut tx, &mut action, &mut approval, &why).await?,
            (None, Some(at)) if at > tx.now => tx.enqueue(JobKind::Review, id, at).await?,
            (None, Some(at)) if self.is_catching_up(&mut tx, at).await? => {
                tx.enqueue(JobKind::Review, id, tx.now + CATCH_UP_POLL * 10).await?;
            }
            (None, Some(_)) => self.expire(&mut tx, &mut action, &mut approval).await?,
            (None, None) => {}
        }
        tx.commit().await
    }
}

/// Who gets a copy of their own. The operator needs none of what is shown at the terminal.
pub(super) fn recipients(team: &Team, approval: &Approval, place: &Place) -> Vec<String> {
    let asked =
        Some(approval.asked(team)).filter(|asked| !asked.is_empty()).unwrap_or_else(|| team.people(ADMIN));
    asked
        .into_iter()
        .filter(|person| *person != OPERATOR || place.channel() != TERMINAL)
        .map(String::from)
        .collect()
}
