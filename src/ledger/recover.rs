//! What was sent and has no outcome: after a crash, or when a service never answered.

use std::sync::Arc;

use anyhow::Result;
use steward_api::{Fault, Risk, Seen, Tool};

use super::Ledger;
use super::perform::{call_of, observe};
use crate::domain::action::{Action, ActionState, Verification};
use crate::domain::approval::Approval;
use crate::domain::recovery::{self, Doubt, Look};
use crate::store::Job;

impl Ledger {
    /// Looks for an action that was sent and has no outcome, and decides whether it may go again.
    pub(super) async fn recover(
        &self,
        job: &Job,
        sent: Action,
        tool: Option<Arc<dyn Tool>>,
        approval: Option<Approval>,
    ) -> Result<()> {
        let seen = match &tool {
            Some(tool) if sent.call.risk > Risk::Read => {
                observe(&**tool, &call_of(&sent, approval.as_ref())).await
            }
            _ => Ok(Seen::CannotTell),
        };
        let mut tx = self.store.begin_for(job, "action.recover").await?;
        let mut action = tx.lock_action(sent.id).await?;
        if action.state != ActionState::Sent {
            return Ok(());
        }
        let look = match seen {
            Ok(Seen::Present(receipt)) => {
                action.evidence = Some(self.tools.cleaner().value(receipt.data.clone()));
                action.verification = Some(Verification::Verified);
                tx.save_action(
                    &mut action,
                    Some(("found".into(), Some("its answer was lost, but it took effect"))),
                )
                .await?;
                self.succeed(&mut tx, &mut action, receipt).await?;
                return tx.commit().await;
            }
            Ok(Seen::Absent(_)) => Look::Absent,
            Ok(Seen::CannotTell) | Err(Fault::Refused(_)) => Look::CannotTell,
            Err(_) => Look::Failed,
        };
        let recovery = tool.map_or(steward_api::Recovery::Never, |tool| tool.spec().recovery);
        match recovery::in_doubt(&action, recovery, look, tx.now) {
            Doubt::Repeat => {
                action.repeats += 1;
                self.queue(
                    &mut tx,
                    &mut action,
                    ActionState::Ready,
                    "no outcome was recorded, and it may go again",
                )
                .await?;
            }
            Doubt::LookAgainAt(due_at) => {
                action.due_at = due_at;
                tx.save_action(&mut action, None).await?;
                self.spread(&mut tx, &action).await?;
            }
            Doubt::Failed => {
                let why = "it was cut off when its node stopped, and was not repeated. Some or all of it may \
                           have been done, so look before you do it again";
                self.settle(&mut tx, &mut action, ActionState::Failed, Some(why.into())).await?;
            }
            Doubt::NeverArrived => {
                let why = "it was cut off each time that it was sent, and the service does not show it";
                self.settle(&mut tx, &mut action, ActionState::Failed, Some(why.into())).await?;
            }
            Doubt::Unknown => {
                let state =
                    if action.call.risk == Risk::Read { ActionState::Failed } else { ActionState::Unknown };
                let why = "it was sent, no answer was recorded, and the service cannot say".to_owned();
                self.settle(&mut tx, &mut action, state, Some(why)).await?;
            }
        }
        tx.commit().await
    }
}
