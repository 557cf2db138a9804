//! Makes the reads that checks call for. Each is an action of the agent, behind the gate like any other.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use steward_api::{Audience, Risk};

use super::Ledger;
use crate::domain::action::{Action, ActionState, Origin, Progress, Proposal, Purpose};
use crate::domain::check::{Postcondition, Probe, Verdict};
use crate::domain::history::ToolCall;
use crate::domain::team::Team;
use crate::domain::units::backoff;
use crate::store::Tx;

/// How an action's postconditions stand.
pub(super) enum Standing {
    /// With the reads that showed it.
    Met(Value),
    /// A read is under way, and its outcome will bring the job back.
    Reading,
    LookAgainAt(DateTime<Utc>),
    Unmet(String),
    Unreadable(String),
}

pub(super) fn postconditions<'a>(team: &'a Team, action: &Action) -> Vec<&'a Postcondition> {
    let agent = team.agent(&action.call.actor).filter(|_| action.origin.purpose.is_none());
    let stated = agent.into_iter().flat_map(|agent| agent.definition.postconditions());
    stated.map(|(_, it)| it).filter(|it| it.covers(&action.call)).collect()
}

impl Ledger {
    /// The read that a check calls for, or why there can be none.
    pub fn read_for(&self, agent: &str, probe: Probe, variables: &Value) -> Result<Proposal, String> {
        let spec = self.tools.spec(probe.read).ok_or_else(|| format!("there is no tool `{}`", probe.read))?;
        let call = ToolCall { id: String::new(), name: spec.name, args: probe.args(variables, spec.risk)? };
        let call = self.tools.propose(agent, &call, &[])?;
        let only_reads = [Risk::Read, Risk::Sandbox].contains(&call.risk) && !self.tools.is_built_in(&call);
        only_reads.then_some(call).ok_or_else(|| format!("`{}` is not a read of the world", probe.read))
    }

    /// Submits a check's read. One that `is_fixed` by a definition holds nobody's words.
    pub async fn look(&self, tx: &mut Tx, call: Proposal, is_fixed: bool, origin: Origin) -> Result<Action> {
        let mut origin = Origin { purpose: Some(Purpose::Check), why: None, ..origin };
        if is_fixed && call.risk == Risk::Read {
            (origin.heard, origin.tainted_by) = (Audience::Public, None);
        }
        Box::pin(self.submit(tx, call, origin)).await
    }

    /// Takes each postcondition one look further. One is met once any read shows it, and unmet only if a read
    /// that was made after its deadline does not.
    pub(super) async fn standing(&self, tx: &mut Tx, action: &Action) -> Result<Standing> {
        let (team, variables) = (tx.team.clone(), Postcondition::variables(action));
        let all = tx.actions_about(&[action.id], Purpose::Check).await?;
        let (mut evidence, mut open) = (Vec::new(), None);
        for postcondition in postconditions(&team, action) {
            let (probe, since) =
                (postcondition.probe(), all.first().map_or(tx.now, |first| first.created_at));
            let (topic, deadline) =
                (Some(format!("check {} {}", action.id, probe.key())), since + postcondition.within());
            let reads: Vec<_> = all.iter().filter(|read| read.origin.topic == topic).collect();
            let latest = reads.last().map(|read| (*read, probe.judge(read, &variables)));
            let is_ruled_out =
                |read: &Action| matches!(read.state, ActionState::Denied | ActionState::Shadowed);
            let next = |read: &Action| deadline.min(read.updated_at + backoff(reads.len() as i32));
            let standing = match latest {
                Some((read, Verdict::Holds)) => {
                    evidence.push(json!({ "read": read.id, "holds": probe.expect }));
                    continue;
                }
                Some((read, _)) if read.progress() == Progress::Running => Standing::Reading,
                Some((read, Verdict::Fails)) if read.created_at >= deadline => {
                    return Ok(Standing::Unmet(format!(
                        "{} still did not hold when {} read it",
                        probe.cite(),
                        read.id
                    )));
                }
                Some((read, Verdict::Unreadable(why)))
                    if read.created_at >= deadline
                        || is_ruled_out(read)
                        || read.progress() == Progress::Pending && tx.now >= deadline =>
                {
                    Standing::Unreadable(why)
                }
                Some((read, _)) if read.progress() == Progress::Pending => Standing::LookAgainAt(deadline),
                Some((read, _)) if tx.now < next(read) => Standing::LookAgainAt(next(read)),
                _ => {
                    let origin = Origin { topic, subject: Some(action.id), ..action.origin.clone() };
                    let heard = origin.heard.narrowed(&action.audience);
                    let origin = Origin { heard, cautions: Vec::new(), ..origin };
                    match self.read_for(&action.call.actor, probe, &variables) {
                        Ok(call) => {
                            self.look(tx, call, probe.is_fixed(), origin).await.map(|_| Standing::Reading)?
                        }
                        Err(why) => Standing::Unreadable(why),
                    }
                }
            };
            open = Some(match (open, standing) {
                (Some(Standing::LookAgainAt(one)), Standing::LookAgainAt(other)) => {
                    Standing::LookAgainAt(one.min(other))
                }
                (
                    Some(earlier @ (Standing::Reading | Standing::LookAgainAt(_))),
                    Standing::Unreadable(_) | Standing::LookAgainAt(_),
                ) => earlier,
                (_, standing) => standing,
            });
        }
        Ok(open.unwrap_or(Standing::Met(evidence.into())))
    }
}
