//! Counts answers to requests. The first decision stands.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::Ledger;
use super::ruling::grants_behind;
use crate::domain::action::{Action, ActionState, Done};
use crate::domain::approval::{Approval, ApprovalState, Vote, like_of};
use crate::domain::gate::Ruling;
use crate::domain::grant::{Grant, Rule};
use crate::domain::id::{ActionId, ApprovalId, GrantId};
use crate::domain::wording;
use crate::store::Tx;

impl Ledger {
    /// Counts the answer that `command` gives to an approval, or to each item of a list.
    pub(super) async fn vote(
        &self,
        tx: &mut Tx,
        command: &Action,
        id: ApprovalId,
        vote: Vote,
    ) -> Result<Done> {
        let mut answers = Vec::new();
        for found in tx.approvals_under(id).await? {
            let mut action = tx.lock_action(found.action).await?;
            let mut approval = tx.approval(found.id).await?.unwrap_or(found);
            answers.push(self.count(tx, command, &mut action, &mut approval, &vote).await?);
        }
        let lines: Vec<_> = answers
            .iter()
            .map(|answer| answer.as_ref().map_or_else(|why| why, |(text, _)| text).as_str())
            .collect();
        let text = lines.join("\n");
        let mut counted: Vec<Value> = answers.into_iter().filter_map(|answer| Some(answer.ok()?.1)).collect();
        Ok(match counted.len() {
            0 if text.is_empty() => Err(format!("There is no request {id}.")),
            0 => Err(text),
            1 => Ok((text, counted.remove(0))),
            _ => Ok((text, json!({ "approval": id, "items": counted }))),
        })
    }

    async fn count(
        &self,
        tx: &mut Tx,
        command: &Action,
        action: &mut Action,
        approval: &mut Approval,
        vote: &Vote,
    ) -> Result<Done> {
        let team = tx.team.clone();
        if team.agent(&vote.person).is_some() && is_in_line(tx, command, action).await? {
            return Ok(Err(format!(
                "An agent never decides {}, which comes from its own line of delegation.",
                approval.id
            )));
        }
        // An agent's vote is no way round the limits of whoever asked it for one.
        if !command.requesters().iter().all(|voter| approval.admits(&team, voter)) {
            return Ok(Err(wording::not_a_decider(&team, approval)));
        }
        // An answer that was given in time counts, however late it is read.
        let given_at = match command.origin.cause.filter(|_| command.is_command()) {
            Some(event) => tx.event(event).await?.time,
            None => tx.now,
        };
        let is_late =
            approval.terms.escalate_to.is_empty() && approval.expires_at.is_some_and(|at| at < given_at);
        if approval.state == ApprovalState::Open && is_late {
            self.expire(tx, action, approval).await?;
        }
        if approval.state != ApprovalState::Open {
            return Ok(Err(wording::too_late(approval)));
        }

        tx.cast(approval, vote.clone(), command.id).await?;
        let mut lines = Vec::new();
        if !vote.approves {
            self.close(tx, action, approval, ApprovalState::Denied, Some(command)).await?;
            let reason =
                vote.reason.as_ref().map(|reason| format!(" Their reason: {reason}")).unwrap_or_default();
            action.carry(&command.origin);
            self.settle(
                tx,
                action,
                ActionState::Denied,
                Some(format!("{}{reason}", wording::verdict(approval))),
            )
            .await?;
        } else if approval.is_met(&team) {
            self.close(tx, action, approval, ApprovalState::Approved, Some(command)).await?;
            lines.extend(make_standing(tx, action, approval).await?);
            if team.agent(&action.call.actor).is_some() {
                super::look_for_habits(tx, &action.call.actor).await?;
            }
        }
        let is_open = approval.state == ApprovalState::Open;
        lines.insert(
            0,
            if is_open { wording::vote_counted(&team, approval) } else { wording::verdict(approval) },
        );
        Ok(Ok((
            lines.join(" "),
            json!({ "approval": approval.id, "state": approval.state, "action": action.id }),
        )))
    }

    /// Takes up a shadowed action as a draft. It becomes a request like any other, but for its agent's
    /// autonomy, so that it is approved with its preview and its cautions in sight.
    pub(super) async fn adopt(&self, tx: &mut Tx, command: &Action, id: ActionId) -> Result<Done> {
        let not_shadowed = || Ok(Err(format!("There is no shadowed action {id}.")));
        if tx.action(id).await?.is_none() {
            return not_shadowed();
        }
        let mut action = tx.lock_action(id).await?;
        if action.state != ActionState::Shadowed || tx.approval_of(id).await?.is_some() {
            return not_shadowed();
        }
        (action.drafted, action.reported) = (true, true);
        let terms = match self.rule(tx, &action, None).await?.1 {
            Ruling::Ask(ask) => ask.terms,
            Ruling::Deny(why) => return Ok(Err(format!("{id} is not permitted: {why}."))),
            _ => {
                return Ok(Err(format!(
                    "{} needs no approval for {id} any more, so ask it to do that again.",
                    action.call.actor
                )));
            }
        };
        let person = command.call.actor.clone();
        if !tx.team.is_person(&person) || !terms.needs.iter().any(|need| need.admits(&tx.team, &person)) {
            return Ok(Err(format!("Only {} can approve {id}.", wording::deciders(&tx.team, &terms.needs))));
        }
        self.queue(tx, &mut action, ActionState::Proposed, &format!("{person} took it up as a draft"))
            .await?;
        let deciders = wording::deciders(&tx.team, &terms.needs);
        Ok(Ok((
            format!("{id} goes to {deciders} as a request, with all that it will do. `inbox` lists it."),
            json!({ "action": id }),
        )))
    }
}

/// Whether the agent that votes is the one that asks, or either has handed the other work or authority.
async fn is_in_line(tx: &mut Tx, vote: &Action, asking: &Action) -> Result<bool> {
    for (one, other) in [(vote, asking), (asking, vote)] {
        let other = &other.call.actor;
        let grants = grants_behind(tx, vec![one.call.actor.clone()]).await?;
        if one.requesters().contains(other) || grants.iter().any(|grant| grant.giver.as_ref() == Some(other))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Makes the grants that `always` asks for, if it was asked for, and says what came of that.
async fn make_standing(tx: &mut Tx, action: &Action, approval: &Approval) -> Result<Option<String>> {
    let lasting: Vec<_> =
        approval.votes.iter().filter_map(|vote| Some((vote.person.clone(), vote.always?))).collect();
    let Some(span) = lasting.iter().map(|(_, span)| span.0).min() else { return Ok(None) };
    let (approvers, terms): (Vec<_>, _) =
        (lasting.into_iter().map(|(person, _)| person).collect(), &approval.terms);
    let once = |why: &str| Ok(Some(format!("It is approved only this once, because {why}.")));
    let Some(rule) = like_of(&action.call) else { return once("its target cannot be written as a scope") };
    match terms.cautions.first() {
        Some(caution) => return once(caution),
        None if terms.grants.is_empty() => return once("no grant asks for it"),
        None if !terms.needs.iter().all(|need| need.is_met(&tx.team, &approvers)) => {
            return once("not all who are needed said `always`");
        }
        None => {}
    }

    let expires_at = tx.now + span;
    let made = stand(tx, &action.call.actor, &rule, &terms.grants, &approvers, expires_at).await?;
    let until = wording::time(expires_at, tx.team.zone(&approvers[0]));
    Ok(Some(format!(
        "Until {until}, {} needs no approval to use that tool on that target ({}).",
        action.call.actor,
        wording::ids(&made)
    )))
}

/// Makes a standing approval under each grant that asks. The gate weighs its approvers anew for each action.
pub(super) async fn stand(
    tx: &mut Tx,
    holder: &str,
    rule: &Rule,
    asking: &[GrantId],
    approvers: &[String],
    until: DateTime<Utc>,
) -> Result<Vec<GrantId>> {
    let mut made = Vec::new();
    for parent in asking.iter().collect::<std::collections::BTreeSet<_>>() {
        let mut grant = Grant {
            parent: Some(*parent),
            line: None,
            approvers: approvers.into(),
            expires_at: Some(until),
            ..Grant::stated(GrantId(0), holder, 0, rule)
        };
        tx.insert_grant(&mut grant).await?;
        made.push(grant.id);
    }
    Ok(made)
}
