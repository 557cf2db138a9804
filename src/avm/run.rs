//! Takes a task's routines from call to call, with no model.
//!
//! A run keeps no state but the actions that it has made. Each time, its script starts from the top, is given their
//! outcomes, and stops at its first new call, which is submitted as any call of the agent's is. So a run sleeps
//! when its call does, and a crash costs it nothing.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use steward_api::Risk;
use steward_routine::{Answer, Ending};

use super::Work;
use crate::domain::action::{Action, ActionState, Origin, Progress, Purpose};
use crate::domain::history::{Entry, Submitted, ToolCall};
use crate::domain::routine::{Routine, Run, words};
use crate::domain::text::cut;
use crate::memory::learnt_in;

/// How a run ends.
enum End {
    Returns(Value),
    Fails(String),
    /// The gate, a person or a guard has said no, which is not the routine's fault.
    Refused(String),
}

impl Work<'_> {
    /// Says whether any run has ended. Those that one turn started run one after the other.
    pub(super) async fn run_routines(&mut self) -> Result<bool> {
        let (mut has_ended, mut busy_turns) = (false, Vec::new());
        for mut run in self.tx.open_runs(self.task.id).await? {
            let mut action = self.tx.lock_action(run.action).await?;
            if busy_turns.contains(&action.created_at) {
                continue;
            }
            let routine = self.tx.routine(run.routine).await?;
            match self.advance(&mut run, &mut action, &routine).await? {
                Some((end, made)) => {
                    self.end(run, action, &routine, end, &made).await?;
                    has_ended = true;
                }
                None => busy_turns.push(action.created_at),
            }
        }
        Ok(has_ended)
    }

    /// Goes on until a call has to be waited for, or to the end. That comes with the calls that were made.
    async fn advance(
        &mut self,
        run: &mut Run,
        action: &mut Action,
        routine: &Routine,
    ) -> Result<Option<(End, Vec<Action>)>> {
        action.audience = action.audience.narrowed(&learnt_in(&self.task.place, &routine.audience));
        let known = self.tx.actions(&run.calls).await?;
        let mut made =
            Vec::from_iter(run.calls.iter().filter_map(|id| known.iter().find(|it| it.id == *id).cloned()));
        loop {
            if let Some(last) = made.last() {
                if last.progress() != Progress::Over {
                    return Ok(None);
                }
                self.tx.mark_reported(&[last.id]).await?;
            }
            for call in &made {
                action.audience = action.audience.narrowed(&call.audience);
                action.stranger = action.stranger.take().or_else(|| call.stranger.clone());
            }
            // What a pre-check reads reaches the task only if it wakes it.
            if action.origin.purpose.is_none() {
                self.task.absorb(&action.audience, action.stranger.clone());
            }
            if let Some(end) = made.iter().find_map(beyond_the_script) {
                return Ok(Some((end, made)));
            }
            let answers = made.iter().map(|call| Answer {
                result: call.result.clone().unwrap_or_default(),
                error: (!call.went_well()).then(|| words::trouble(call)),
            });
            let (script, input, answers) = (routine.script(), action.call.args.clone(), answers.collect());
            let cleaner = self.ledger.tools.cleaner();
            let end =
                match tokio::task::spawn_blocking(move || script.replay_apart(&input, answers)).await?? {
                    Ending::Calls { tool, args } => {
                        let call = ToolCall { id: String::new(), name: tool, args: cleaner.value(args) };
                        match self.make(call, action, routine).await? {
                            Ok(call) => {
                                run.calls.push(call.id);
                                self.tx.save_run(run).await?;
                                made.push(call);
                                continue;
                            }
                            Err(why) => End::Fails(why),
                        }
                    }
                    Ending::Returns(value) => match routine.head.may_return(&value) {
                        Ok(()) => End::Returns(cleaner.value(value)),
                        Err(why) => End::Fails(why),
                    },
                    Ending::Fails(why) => End::Fails(why),
                    Ending::Declines(why) => End::Refused(why),
                };
            return Ok(Some((end, made)));
        }
    }

    /// Submits a script's call, if it is one that its routine may make.
    async fn make(
        &mut self,
        call: ToolCall,
        run: &Action,
        routine: &Routine,
    ) -> Result<Result<Action, String>> {
        let proposal = match self.ledger.tools.propose(&self.agent.name, &call, &[]) {
            Ok(proposal) => proposal,
            Err(why) => return Ok(Err(format!("its call of {} was not made: {why}", cut(&call.name, 100)))),
        };
        if let Err(why) = routine.head.may_call(&proposal.tool, &proposal.resources) {
            return Ok(Err(why));
        }
        self.steer().await?;
        if run.origin.purpose == Some(Purpose::Check) {
            if ![Risk::Read, Risk::Sandbox].contains(&proposal.risk)
                || self.ledger.tools.is_built_in(&proposal)
            {
                return Ok(Err(format!(
                    "a pre-check only reads the world, so it cannot call {}",
                    proposal.tool
                )));
            }
            let origin = Origin {
                heard: run.origin.heard.narrowed(&run.audience),
                tainted_by: run.origin.tainted_by.clone().or_else(|| run.stranger.clone()),
                cautions: self.cautions(&proposal),
                ..run.origin.clone()
            };
            return self.ledger.look(&mut self.tx, proposal, false, origin).await.map(Ok);
        }
        let why = format!("This is a step of my routine {} ({}).", routine.name, run.id);
        Ok(match self.submit(&call, &why, Some(run.id)).await? {
            Submitted::Action(id) => {
                let made = self.tx.action(id).await?.context("the action is gone")?;
                // Its outcome is another caller's to hear.
                let is_others = made.origin.subject != Some(run.id) && made.progress() != Progress::Over;
                if is_others {
                    Err(format!("its call of {} is already under way, as {id}", proposal.tool))
                } else {
                    Ok(made)
                }
            }
            Submitted::Error(why) => Err(format!("its call of {} was not made: {why}", proposal.tool)),
        })
    }

    async fn end(
        &mut self,
        mut run: Run,
        mut action: Action,
        routine: &Routine,
        end: End,
        made: &[Action],
    ) -> Result<()> {
        let state = if matches!(end, End::Returns(_)) { ActionState::Succeeded } else { ActionState::Failed };
        run.went_well = match &end {
            // A pre-check that fails wakes its agent, and one that is withdrawn would do so for ever.
            _ if action.origin.purpose.is_some() => None,
            End::Refused(_) => None,
            End::Fails(_) => Some(false),
            End::Returns(value) => Some(!routine.is_unfinished(value)),
        };
        let (note, result) = match end {
            End::Returns(value) => (words::finished(made), value),
            End::Fails(why) | End::Refused(why) => {
                let results = made
                    .iter()
                    .rev()
                    .filter_map(|it| Some(json!({ "of": it.id, "result": it.result.as_ref()? })));
                let results = Some(Vec::from_iter(results)).filter(|it| !it.is_empty());
                (words::stopped(&self.ledger.tools.cleaner().text(cut(&why, 2000)), made), json!(results))
            }
        };
        if action.origin.purpose.is_none() {
            run.saved_calls = routine.evidence.turns_saved(made.len());
            run.saved_usd = f64::from(run.saved_calls) * self.cost_of_a_step();
        }
        action.result = Some(result);
        self.ledger.end_run(&mut self.tx, &mut action, state, note, &run, routine).await
    }

    /// Prompts only grow, so no step that was saved would have cost less than the last one.
    pub(super) fn cost_of_a_step(&self) -> f64 {
        let usd =
            |entry: &Entry| if let Entry::Step(step) = entry { Some(step.turn.usage.usd) } else { None };
        self.history.entries.iter().rev().find_map(usd).unwrap_or_default()
    }
}

/// A script may catch a tool's own "no". It cannot go past a ruling, or past a call whose effect is in doubt.
fn beyond_the_script(call: &Action) -> Option<End> {
    let was_cut_short = call.attempts > 0 && call.readings.took_ms.is_none();
    match call.state {
        _ if call.went_well() => None,
        ActionState::Failed if !was_cut_short => None,
        ActionState::Succeeded | ActionState::Partial => Some(End::Fails(words::trouble(call))),
        _ => Some(End::Refused(words::trouble(call))),
    }
}
