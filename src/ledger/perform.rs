//! Works through a lane: rules again, records, and sends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;
use steward_api::{Attempt, Audience, Call, Fault, Place, Receipt, Risk, Seen, Sign, Tool};

use super::{Ledger, spans};
use crate::domain::action::{Action, ActionState, Proposal, SIGN, Verification};
use crate::domain::approval::{Approval, ApprovalState};
use crate::domain::gate::{self, Facts, Permit, Ruling};
use crate::domain::recovery::{self, DEPARTURE_WINDOW};
use crate::domain::units::backoff;
use crate::domain::wording;
use crate::store::{Job, JobKind, Tx};
use crate::tools::{self, Sealed};

/// Tools bound their own calls; this is for one that fails to.
const LONGEST_CALL: Duration = Duration::from_secs(15 * 60);
pub(super) const LONGEST_READ: Duration = Duration::from_secs(120);
const RECORD_RETRIES: i32 = 8;
/// How long an approved write or an expiry waits for listeners to catch up.
const CATCH_UP: Duration = Duration::from_secs(60);
pub(super) const CATCH_UP_POLL: TimeDelta = TimeDelta::milliseconds(200);

impl Ledger {
    /// Takes the next action of the lane one stage further, and says whether to go on.
    pub async fn perform(&self, job: &Job) -> Result<bool> {
        let deadline = Instant::now() + DEPARTURE_WINDOW;
        let mut tx = self.store.begin_for(job, "action.send").await?;
        let Some(mut action) = tx.head_of_lane(&job.key).await? else { return Ok(false) };
        spans::take_up(&mut tx, &action).await?;
        let approval = tx.approval_of(action.id).await?;

        // A `stop` or a new commit may lie unread in some channel's backlog.
        let approved = approval.as_ref().is_some_and(|approval| approval.state == ApprovalState::Approved);
        let held = approved && self.is_catching_up(&mut tx, action.updated_at).await?
            || self.is_out_of_turn(&mut tx, &action).await?;
        if held || action.due_at > tx.now {
            tx.enqueue(JobKind::Perform, &job.key, if held { tx.now + CATCH_UP_POLL } else { action.due_at })
                .await?;
            return tx.commit().await.map(|()| false);
        }
        let overtaken =
            self.is_overtaken(&mut tx, &action).await?.filter(|_| action.state != ActionState::Sent);
        if let Some(why) = overtaken {
            self.settle(&mut tx, &mut action, ActionState::Cancelled, Some(why)).await?;
            return tx.commit().await.map(|()| true);
        }
        if action.state == ActionState::Ready
            && let Some(earlier) = self.holding_up(&mut tx, &action).await?
        {
            let note = format!("it comes after {}", earlier.id);
            self.mark(&mut tx, &mut action, ActionState::AwaitingApproval, Some(note)).await?;
            self.spread(&mut tx, &action).await?;
            return tx.commit().await.map(|()| true);
        }
        if self.is_elsewhere(&mut tx, job, &action).await? {
            return tx.commit().await.map(|()| false);
        }
        if action.state == ActionState::Sent {
            let tool = self.tool(&mut tx, &action).await?;
            tx.commit().await?;
            return self.recover(job, action, tool, approval).await.map(|()| true);
        }

        self.weigh_workspace(&mut tx, &mut action).await?;
        match self.rule(&mut tx, &action, approval.as_ref()).await? {
            (facts, Ruling::Allow(permit)) => {
                return self.send(tx, action, approval, (facts, permit), deadline).await;
            }
            (_, Ruling::Ask(_)) if approval.is_none() => {
                let mut others = tx.step_of(&action).await?;
                others.retain(|other| other.id > action.id && other.state == ActionState::Proposed);
                tx.commit().await?;
                return self.ask(job, std::iter::once(action).chain(others).collect()).await.map(|()| true);
            }
            (_, Ruling::Ask(_)) => {
                let why = "its approval no longer suffices, since the grants or the approvers have changed";
                self.settle(&mut tx, &mut action, ActionState::Denied, Some(why.into())).await?;
            }
            (_, Ruling::Shadow) => self.shadow(&mut tx, &mut action).await?,
            (_, Ruling::Deny(why)) => {
                self.settle(&mut tx, &mut action, ActionState::Denied, Some(why)).await?
            }
        }
        tx.commit().await.map(|()| true)
    }

    /// Whether something that became due at `since` should still wait for the listeners.
    pub(super) async fn is_catching_up(&self, tx: &mut Tx, since: DateTime<Utc>) -> Result<bool> {
        let patient = self.started.elapsed() < CATCH_UP || tx.now < since + CATCH_UP;
        Ok(patient && !tx.have_caught_up(&self.listeners).await?)
    }

    /// Why the action is no longer wanted, if so.
    async fn is_overtaken(&self, tx: &mut Tx, action: &Action) -> Result<Option<String>> {
        if action.stopped {
            return Ok(Some("its task was stopped".into()));
        }
        let worth_for = match tools::sign_in(&action.call) {
            Some(Sign::Typing) => TimeDelta::seconds(10),
            Some(Sign::Seen(_)) => TimeDelta::hours(1),
            _ if action.call.risk == Risk::Say => recovery::WORDS_KEEP,
            _ => TimeDelta::MAX,
        };
        if tx.now - action.created_at > worth_for
            && (action.is_system() || tx.approval_of(action.id).await?.is_none())
        {
            return Ok(Some("it went stale before it could be sent".into()));
        }
        if let Some(earlier) =
            self.holding_up(tx, action).await?.filter(|it| it.state != ActionState::AwaitingApproval)
        {
            return Ok(Some(format!(
                "{}, which comes before it, {}",
                earlier.id,
                wording::standing(&earlier)
            )));
        }
        if let Some(edited) = action.origin.replaces
            && tx.action(edited).await?.is_none_or(|edited| edited.state != ActionState::Succeeded)
        {
            return Ok(Some(format!("{edited}, which it edits, was never posted")));
        }
        let Some(card) = tools::post_in(&action.call).and_then(|post| post.card) else { return Ok(None) };
        let is_open = tx.is_open(&card.id).await?;
        Ok((!is_open).then(|| format!("{} was closed before this could be sent", card.id)))
    }

    /// Whether the job has to be another node's, because that one holds the channel's connection or the files.
    pub(super) async fn is_elsewhere(&self, tx: &mut Tx, job: &Job, action: &Action) -> Result<bool> {
        match self.tools.residence(&action.call) {
            Some(listener) => tx.hand_over(job, listener).await,
            None => self.follow_workspace(tx, job, action).await,
        }
    }

    /// The tool that performs the action outside, with what a post must not be stored with.
    pub(super) async fn tool(&self, tx: &mut Tx, action: &Action) -> Result<Option<Arc<dyn Tool>>> {
        if let Some(tool) = self.workspace_tool(action, false) {
            return Ok(Some(tool));
        }
        let mut sealed = Sealed::default();
        let card = tools::post_in(&action.call).and_then(|post| post.card);
        if let Some((card, person)) = card.zip(action.origin.addressee.as_deref()) {
            sealed.token = tx.reply_token(&card.id, person).await?;
        }
        if let Some(edited) = action.origin.replaces {
            sealed.replaces = tx.action(edited).await?.and_then(|edited| edited.result);
        }
        sealed.files = tools::artifacts::files_of(tx, &action.call).await?;
        Ok(self.tools.outward(&action.call, sealed))
    }

    /// Spends the approval and records the action as sent in one commit, and only then performs it. Says
    /// whether its lane may hold more to do.
    async fn send(
        &self,
        mut tx: Tx,
        mut action: Action,
        mut approval: Option<Approval>,
        (facts, permit): (Facts, Permit),
        deadline: Instant,
    ) -> Result<bool> {
        if let Some(approval) = &mut approval {
            tx.set_approval_state(approval, ApprovalState::Spent).await?;
        }
        let tool = match self.workspace_tool(&action, self.may_disclose(&facts, &action)) {
            None => self.tool(&mut tx, &action).await?,
            in_workspace => in_workspace,
        };
        let Some(tool) = tool else {
            if self.tools.is_built_in(permit.call()) {
                self.run_built_in(&mut tx, &mut action, permit).await?;
            } else {
                // Another node may have it, or this one after an edit.
                action.attempts += 1;
                self.fail(&mut tx, &mut action, Fault::retry("its channel is not configured")).await?;
            }
            return tx.commit().await.map(|()| true);
        };
        if action.sent_at.is_none()
            && let Err(why) = self.pay(&mut tx, &action).await?
        {
            self.settle(&mut tx, &mut action, ActionState::Denied, Some(why)).await?;
            return tx.commit().await.map(|()| true);
        }
        tx.record_uses(action.id, permit.uses()).await?;
        action.attempts += 1;
        action.sent_at.get_or_insert(tx.now);
        action.deadline = Some(tx.now + DEPARTURE_WINDOW);
        self.mark(&mut tx, &mut action, ActionState::Sent, Some(permit.basis().into())).await?;
        let span = spans::execution(&tx, &action);
        tx.commit().await?;

        let call = Call { args: permit.call().args.clone(), ..call_of(&action, approval.as_ref()) };
        let attempt = Attempt { deadline, allows: allows(facts, permit.call().clone(), tool.clone()) };
        let longest = LONGEST_CALL + self.workspaces.longest_command(&action.call);
        let started = Instant::now();
        let outcome = tokio::time::timeout(longest, tool.perform(&call, &attempt)).await;
        (action.readings.took_ms, action.readings.allowance) =
            (Some(started.elapsed().as_millis() as u64), tool.allowance());
        let outcome = outcome.unwrap_or_else(|_| Err(Fault::Unknown("it never finished".into())));
        spans::performed(span, &action, &outcome, started.elapsed());
        let goes_on = outcome.is_err() || !action.is_alone();
        // Only this process knows the outcome, so it outlasts a short loss of the database.
        for failures in 1..=RECORD_RETRIES {
            if self.record(&action, outcome.clone()).await.is_ok() {
                return Ok(goes_on);
            }
            tokio::time::sleep(backoff(failures).to_std()?).await;
        }
        self.record(&action, outcome).await.map(|()| goes_on)
    }

    /// Not fenced: what happened is recorded even if this node has lost the job by now.
    async fn record(&self, sent: &Action, outcome: Result<Receipt, Fault>) -> Result<()> {
        let mut tx = self.store.begin("action.record").await?;
        let mut action = tx.lock_action(sent.id).await?;
        let in_doubt = action.attempts == sent.attempts
            && matches!(action.state, ActionState::Sent | ActionState::Unknown);
        (action.readings.took_ms, action.readings.allowance) =
            (sent.readings.took_ms, sent.readings.allowance);
        match outcome {
            Ok(receipt) if action.state != ActionState::Succeeded => {
                self.succeed(&mut tx, &mut action, receipt).await?
            }
            Err(Fault::Unknown(why)) if in_doubt && action.call.risk > Risk::Read => {
                action.note = Some(self.tools.cleaner().text(why));
                let note = action.note.clone();
                tx.save_action(&mut action, Some(("no answer".into(), note.as_deref()))).await?;
            }
            Err(fault) if in_doubt => self.fail(&mut tx, &mut action, fault).await?,
            _ => return Ok(()),
        }
        tx.commit().await
    }

    pub(super) async fn succeed(&self, tx: &mut Tx, action: &mut Action, receipt: Receipt) -> Result<()> {
        let is_in_workspace = self.workspaces.serves(&action.call);
        if !is_in_workspace {
            self.take_receipt(tx, action, receipt).await?;
        } else if let Some(trouble) = self.take_from_workspace(tx, action, receipt.data).await? {
            let state = if action.stopped { ActionState::Cancelled } else { ActionState::Failed };
            return self.settle(tx, action, state, Some(trouble)).await;
        }
        // What happens in a workspace is seen as it happens, with no service in between.
        let is_hearsay = action.call.risk > if is_in_workspace { Risk::Sandbox } else { Risk::Read };
        if is_hearsay && action.call.tool != SIGN && action.verification.is_none() {
            action.verification = Some(Verification::Checking);
            tx.enqueue(JobKind::Verify, action.id, tx.now).await?;
        }
        self.settle(tx, action, ActionState::Succeeded, None).await
    }

    /// Handles a fault from a call, or from its preview, after which nothing is in doubt.
    pub(super) async fn fail(&self, tx: &mut Tx, action: &mut Action, fault: Fault) -> Result<()> {
        let why = self.tools.cleaner().words(&fault.to_string());
        let retry_at = match fault {
            Fault::Retry { after, .. } => recovery::retry_at(action, after, tx.now),
            Fault::Unknown(_) => recovery::retry_at(action, None, tx.now),
            _ => None,
        };
        if let Some(due_at) = retry_at {
            action.due_at = due_at;
            let state = if action.state == ActionState::Proposed { action.state } else { ActionState::Ready };
            self.queue(tx, action, state, &why).await?;
            return self.spread(tx, action).await;
        }
        self.carry_workspace(tx, action).await?;
        action.readings.is_outage = matches!(fault, Fault::Retry { .. } | Fault::Unknown(_));
        // A server's error is in its own words, like its results.
        if self.tools.is_learnt(&action.call.tool)
            && matches!(fault, Fault::Refused(_) | Fault::Partial(_))
            && action.sent_at.is_some()
        {
            let place = Place::new(
                action.call.tool.split('.').next().unwrap_or_default(),
                action.call.resources.concat(),
            );
            action.audience = self.trust.stated_audience(&place).unwrap_or(Audience::Team);
            action.stranger = self.tools.stranger_behind(&action.call.tool);
        }
        let state =
            if matches!(fault, Fault::Partial(_)) { ActionState::Partial } else { ActionState::Failed };
        match (fault, tx.approval_of(action.id).await?) {
            (Fault::Stale(_), Some(mut approval)) => self.go_stale(tx, action, &mut approval, &why).await,
            _ => self.settle(tx, action, state, Some(why)).await,
        }
    }
}

pub(super) fn call_of(action: &Action, approval: Option<&Approval>) -> Call {
    Call {
        actor: action.call.actor.clone(),
        args: action.call.args.clone(),
        marker: action.marker.clone(),
        pin: approval.and_then(|approval| approval.pin.clone()),
        sent_at: action.sent_at.unwrap_or(action.created_at),
        receipt: action.result.clone(),
    }
}

pub(super) async fn observe(tool: &dyn Tool, call: &Call) -> Result<Seen, Fault> {
    tokio::time::timeout(LONGEST_READ, tool.observe(call))
        .await
        .unwrap_or_else(|_| Err(Fault::retry("it timed out")))
}

/// Asks the gate about the same tool with other arguments, which no approval or review covers.
fn allows(facts: Facts, call: Proposal, tool: Arc<dyn Tool>) -> Arc<dyn Fn(&Value) -> bool + Send + Sync> {
    let facts = Facts { approvers: Vec::new(), reviews: Vec::new(), ..facts };
    Arc::new(move |args| {
        let other =
            tool.resources(args).map(|resources| Proposal { args: args.clone(), resources, ..call.clone() });
        // Nothing is known of who can see the other resource.
        let wider = |other: &Proposal| {
            if facts.origin.heard == Audience::Public { Vec::new() } else { other.resources.clone() }
        };
        other.is_ok_and(|other| {
            matches!(gate::rule(&Facts { wider: wider(&other), ..facts.clone() }, other), Ruling::Allow(_))
        })
    })
}
