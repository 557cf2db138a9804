//! Reads the world back. `succeeded` is what a tool said; `verified` is what a later read showed.

use anyhow::Result;
use steward_api::{Echo, Seen};

use super::Ledger;
use super::perform::{call_of, observe};
use crate::domain::action::{Action, ActionState, Verification};
use crate::domain::recovery;
use crate::store::{Job, JobKind, Tx};

impl Ledger {
    pub async fn verify(&self, job: &Job) -> Result<()> {
        let id = job.key.parse().map_err(anyhow::Error::msg)?;
        let mut tx = self.store.begin_for(job, "action.look").await?;
        let (action, approval) = (tx.lock_action(id).await?, tx.approval_of(id).await?);
        if self.is_elsewhere(&mut tx, job, &action).await? {
            return tx.commit().await;
        }
        let tool = self.tool(&mut tx, &action).await?;
        tx.commit().await?;
        let seen = match tool {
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
        let (verdict, note) = match (seen, recovery::verify_at(&action, tx.now)) {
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
        // The task has waited for the first look. After that only bad news is worth waking it for.
        if action.looks == 1 || verdict == Verification::Contradicted {
            self.spread(tx, action).await?;
        }
        Ok(())
    }
}
