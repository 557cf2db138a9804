//! Reads the world back. `succeeded` is what a tool said; `verified` is what a later read showed.

use anyhow::Result;
use serde_json::json;
use steward_api::{Echo, Risk, Seen};

use super::checks::{Standing, postconditions};
use super::outcome::is_closing;
use super::perform::{call_of, observe};
use super::{Ledger, spans};
use crate::domain::action::{Action, ActionState, Purpose, Verification};
use crate::domain::interest::Priority;
use crate::domain::recovery;
use crate::store::{Job, JobKind, Tx};

impl Ledger {
    pub async fn verify(&self, job: &Job) -> Result<()> {
        let id = job.key.parse().map_err(anyhow::Error::msg)?;
        let mut tx = self.store.begin_for(job, "action.look").await?;
        let (action, approval) = (tx.lock_action(id).await?, tx.approval_of(id).await?);
        spans::take_up(&mut tx, &action).await?;
        if self.is_elsewhere(&mut tx, job, &action).await? {
            return tx.commit().await;
        }
        let tool = self.tool(&mut tx, &action).await?;
        // Postconditions are looked at once the tool's own look is over.
        let has_looked = !tx.actions_about(&[id], Purpose::Check).await?.is_empty();
        let span = spans::start(&tx, "verify", &action);
        tx.commit().await?;
        let seen = match tool.filter(|_| !has_looked && action.call.risk > Risk::Read) {
            Some(tool) => observe(&*tool, &call_of(&action, approval.as_ref())).await,
            None => Ok(Seen::CannotTell),
        };

        let mut tx = self.store.begin_for(job, "action.verify").await?;
        let mut action = tx.lock_action(id).await?;
        if action.verification != Some(Verification::Checking) {
            return Ok(());
        }
        action.looks += 1;
        let cleaner = self.tools.cleaner();
        let (mut verdict, mut note) = match (seen, recovery::verify_at(&action, tx.now)) {
            (Ok(Seen::Present(receipt)), _) => {
                action.evidence = Some(cleaner.value(receipt.data));
                (Verification::Verified, None)
            }
            (Ok(Seen::CannotTell), _) => {
                (Verification::Unverified, Some("the service offers no way to read it back".into()))
            }
            // Services lag, so it is looked for a few more times.
            (_, Some(again)) => {
                tx.enqueue(JobKind::Verify, id, again).await?;
                (Verification::Checking, None)
            }
            (Ok(Seen::Absent(instead)), None) => (Verification::Contradicted, Some(cleaner.text(instead))),
            (Err(fault), None) => (Verification::Unverified, Some(cleaner.text(fault.to_string()))),
        };
        let may_stand = matches!(verdict, Verification::Verified | Verification::Unverified);
        if may_stand && !postconditions(&tx.team, &action).is_empty() {
            (verdict, note) = match self.standing(&mut tx, &action).await? {
                Standing::Met(checks) => {
                    action.evidence = Some(json!({ "read_back": action.evidence, "checks": checks }));
                    (Verification::Verified, None)
                }
                Standing::Reading => {
                    action.looks -= 1;
                    return tx.save_action(&mut action, None).await.and(tx.commit().await);
                }
                Standing::LookAgainAt(at) => {
                    tx.enqueue(JobKind::Verify, id, at).await?;
                    (Verification::Checking, None)
                }
                Standing::Unmet(why) => (Verification::Contradicted, Some(why)),
                Standing::Unreadable(why) => (Verification::Unverified, Some(why)),
            };
        }
        span.set("steward.verdict", verdict.to_string());
        self.conclude(&mut tx, &mut action, verdict, note).await?;
        tx.commit().await
    }

    /// Takes the world's own word, such as a bounce, that an action did not take effect.
    pub async fn contradict(&self, tx: &mut Tx, echo: &Echo) -> Result<bool> {
        let Some(id) = tx.action_marked(&echo.marker).await? else { return Ok(false) };
        let mut action = tx.lock_action(id).await?;
        let why = Some(self.tools.cleaner().text(echo.failure.clone()));
        match action.state {
            ActionState::Succeeded if action.verification != Some(Verification::Contradicted) => {
                self.conclude(tx, &mut action, Verification::Contradicted, why).await?;
            }
            ActionState::Sent | ActionState::Unknown => {
                action.verification = Some(Verification::Contradicted);
                self.settle(tx, &mut action, ActionState::Failed, why).await?;
            }
            _ => {}
        }
        Ok(true)
    }

    async fn conclude(
        &self,
        tx: &mut Tx,
        action: &mut Action,
        verdict: Verification,
        note: Option<String>,
    ) -> Result<()> {
        (action.verification, action.note) = (Some(verdict), note.clone());
        let transition = (verdict != Verification::Checking).then(|| (verdict.to_string(), note.as_deref()));
        tx.save_action(action, transition).await?;
        // The task has waited for the first look. After that only bad news is worth waking it for, though one
        // that is closing waits for any.
        match action.origin.task {
            _ if action.looks == 1 || verdict == Verification::Contradicted => self.spread(tx, action).await,
            Some(task) if verdict != Verification::Checking && is_closing(tx, task).await? => {
                tx.nudge(task, tx.now, Priority::Low).await
            }
            _ => Ok(()),
        }
    }
}
