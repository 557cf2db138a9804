//! Loads the facts as they are now, and asks the gate.

use anyhow::Result;
use steward_api::Risk;

use super::{Ledger, commands};
use crate::domain::action::Action;
use crate::domain::approval::{Approval, ApprovalState};
use crate::domain::command::Command;
use crate::domain::gate::{self, Facts, Ruling};
use crate::domain::grant::Grant;
use crate::store::Tx;

impl Ledger {
    pub(super) async fn rule(
        &self,
        tx: &mut Tx,
        action: &Action,
        approval: Option<&Approval>,
    ) -> Result<(Facts, Ruling)> {
        let call = &action.call;
        let mut facts = Facts::new(tx.now, tx.team.clone(), action.origin.clone(), Vec::new());
        if !action.is_system() {
            if call.risk > Risk::Read
                && let Some(doubt) = tx.unknown_twin(call).await?
            {
                let why =
                    format!("it would repeat {doubt}, whose outcome is unknown until a person resolves it");
                return Ok((facts, Ruling::Deny(why)));
            }
            self.load(tx, action, &mut facts).await?;
            if let Some(it) =
                approval.filter(|it| matches!(it.state, ApprovalState::Approved | ApprovalState::Spent))
            {
                (facts.approvers, facts.escalated_to) = (it.approvers(), it.terms.escalated_to.clone());
            }
        }
        let ruling = gate::rule(&facts, call.clone());
        Ok((facts, ruling))
    }

    async fn load(&self, tx: &mut Tx, action: &Action, facts: &mut Facts) -> Result<()> {
        let Action { call, origin, .. } = action;
        let requesters = origin.requesters.iter().filter(|_| call.risk == Risk::Critical);
        facts.grants = grants_behind(tx, requesters.chain([&call.actor]).cloned().collect()).await?;
        for grant in facts.grants.iter().filter(|grant| gate::names(&grant.rule, &call.tool, call.risk)) {
            let uses = tx.lock_uses(grant, action.id).await?;
            facts.used.extend(uses.into_iter().map(|(actor, amount)| ((grant.id, actor), amount)));
        }
        if let Some(task) = origin.task
            && let Some(task) = tx.task(task).await?
        {
            let family = call.tool.split_once('.').map(|(family, _)| family);
            let home = [&task.place, &origin.place]
                .into_iter()
                .filter(|it| family.is_none_or(|family| family == it.channel()));
            (facts.home, facts.tools) = (home.map(|place| place.rest().into()).collect(), task.tools);
        }
        if let Some(command) = Command::of(call) {
            facts.own = commands::concern(tx, &command, &call.actor, origin).await?.own;
        }
        facts.reviews = action.readings.reviews.clone();
        (facts.wider, facts.drafted) = (self.wider_resources(tx, action).await?, action.drafted);
        Ok(())
    }
}

/// The grants of these actors, of whoever gave them any, and so on, in the order in which they are locked.
pub(super) async fn grants_behind(tx: &mut Tx, mut actors: Vec<String>) -> Result<Vec<Grant>> {
    let (mut grants, mut next) = (Vec::<Grant>::new(), 0);
    while let Some(actor) = actors.get(next).cloned() {
        for grant in tx.grants(&actor).await? {
            actors.extend(grant.giver.clone().filter(|giver| !actors.contains(giver)));
            grants.push(grant);
        }
        next += 1;
    }
    grants.sort_by_key(|grant| grant.id);
    grants.dedup_by_key(|grant| grant.id);
    Ok(grants)
}
