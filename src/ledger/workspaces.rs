//! What the ledger adds for an action in a workspace: it runs in order and where the files are, and it is
//! ruled on, and read, as if its task had read all that the workspace holds.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;
use steward_api::{Risk, Tool};

use super::Ledger;
use crate::domain::action::{Action, ActionState};
use crate::domain::gate::{self, Facts, Ruling};
use crate::domain::text::{map_strings, revealed};
use crate::domain::workspace::{self, Contents, Workspace};
use crate::store::{Job, Tx};
use crate::workspace::{Errand, RESET, TROUBLE, asks_to_disclose};

impl Ledger {
    /// The tool that performs the action in its task's workspace, if it is such an action.
    pub(super) fn workspace_tool(&self, action: &Action, may_disclose: bool) -> Option<Arc<dyn Tool>> {
        self.workspaces.tool(&action.call, || {
            let cleaner = self.tools.cleaner();
            let (store, trust, action) = (self.store.clone(), self.trust.clone(), action.clone());
            Errand { store, trust, action, may_disclose, clean: Box::new(move |text| cleaner.text(text)) }
        })
    }

    /// Whether a command that is allowed may also reach hosts that may not see all that its task has read.
    pub(super) fn may_disclose(&self, facts: &Facts, action: &Action) -> bool {
        let wider = self.workspaces.wider_hosts(&facts.team, &self.trust, action);
        // An approval that was not asked for this does not cover it.
        let disclosing = |wider| Facts { wider, approvers: Vec::new(), ..facts.clone() };
        asks_to_disclose(&action.call)
            || !wider.is_empty()
                && matches!(gate::rule(&disclosing(wider), action.call.clone()), Ruling::Allow(_))
    }

    /// A read has a lane to itself, and must still see what the calls before it did, and no more.
    pub(super) async fn is_out_of_turn(&self, tx: &mut Tx, action: &Action) -> Result<bool> {
        let may_wait =
            self.workspaces.serves(&action.call) && action.state != ActionState::Sent && !action.stopped;
        Ok(may_wait && tx.is_behind(action, &self.workspaces.tool_names()).await?)
    }

    /// Whether the job was handed to the site that has the files.
    pub(super) async fn follow_workspace(&self, tx: &mut Tx, job: &Job, action: &Action) -> Result<bool> {
        let is_to_come = matches!(action.state, ActionState::Proposed | ActionState::Ready);
        match self.workspace_of(tx, action).await? {
            Some(workspace) if is_to_come => tx.hand_to_site(job, &workspace.site).await,
            _ => Ok(false),
        }
    }

    /// A command or a push can pass on anything in the workspace, even what its task has not looked at.
    pub(super) async fn weigh_workspace(&self, tx: &mut Tx, action: &mut Action) -> Result<()> {
        let passes_on = action.call.risk > Risk::Read && action.call.tool != RESET;
        let Some(workspace) = self.workspace_of(tx, action).await?.filter(|_| passes_on) else {
            return Ok(());
        };
        let Contents { audience, stranger } = Contents::of(&action.origin).with(&workspace.contents);
        (action.origin.heard, action.origin.tainted_by) = (audience, stranger);
        tx.save_heard(action).await
    }

    /// Keeps a tool's result, and gives what went wrong in it, such as a command's exit code.
    pub(super) async fn take_from_workspace(
        &self,
        tx: &mut Tx,
        action: &mut Action,
        result: Value,
    ) -> Result<Option<String>> {
        self.carry_workspace(tx, action).await?;
        // Source code is edited as it is, so nothing in it is left out.
        let cleaner = self.tools.cleaner();
        let mut result = map_strings(result, &|text| revealed(&cleaner.text(text)));
        let trouble = result.as_object_mut().and_then(|fields| fields.remove(TROUBLE));
        action.result = Some(result);
        Ok(trouble.and_then(|trouble| Some(trouble.as_str()?.into())))
    }

    /// Whatever comes out of a workspace, an error included, is as private and as tainted as all of it.
    pub(super) async fn carry_workspace(&self, tx: &mut Tx, action: &mut Action) -> Result<()> {
        if let Some(Workspace { contents, .. }) = self.workspace_of(tx, action).await? {
            (action.audience, action.stranger) = (contents.audience, contents.stranger);
        }
        Ok(())
    }

    async fn workspace_of(&self, tx: &mut Tx, action: &Action) -> Result<Option<Workspace>> {
        match self.workspaces.serves(&action.call).then(|| workspace::name(&tx.team, action)).flatten() {
            Some(name) => tx.workspace(&name).await,
            None => Ok(None),
        }
    }
}
