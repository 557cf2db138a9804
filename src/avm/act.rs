//! After a model call: its turn is stored and its calls are submitted, or its failure is dealt with.

use std::time::Duration;

use anyhow::Result;
use steward_api::{Post, Risk};

use super::Work;
use crate::domain::account::signed;
use crate::domain::action::{Origin, Proposal, REPLY};
use crate::domain::artifact::Artifact;
use crate::domain::command::Command;
use crate::domain::context::Prompt;
use crate::domain::history::{Ending, Entry, Step, Submitted, ToolCall, Turn};
use crate::domain::id::ActionId;
use crate::domain::routine;
use crate::domain::routing::Route;
use crate::domain::text::cut;
use crate::domain::units::backoff_or;
use crate::domain::{prompt, wording};
use crate::ledger::Notice;
use crate::model::Setback;
use crate::tools;

const MOST_CALLS: usize = 32;
const OVERTAKES: &str =
    "this would have run before the routine had finished, so it was not run; call it now if need be";
const MOST_CUT_OFF: usize = 3;
/// A hiccup is not worth a message. An outage is one that lasts this many calls, or this long.
const OUTAGE_CALLS: i32 = 3;
const OUTAGE_WAIT: chrono::TimeDelta = chrono::TimeDelta::seconds(30);

impl Work<'_> {
    pub(super) async fn act(&mut self, turn: Turn, took: Duration) -> Result<()> {
        if let Some(route) = self.rerouted(&turn) {
            let why = route.why.clone();
            (self.task.vitals.redo, self.task.steps) = (Some(route), self.task.steps + 1);
            return self.append(Entry::Overruled { turn: Box::new(turn), why }).await;
        }
        self.task.vitals.redo = None;
        let mut outcomes = Vec::new();
        for (position, call) in turn.calls.iter().enumerate() {
            outcomes.push(match position < MOST_CALLS {
                true if self.would_overtake(call, &turn.calls[..position]) => {
                    Submitted::Error(OVERTAKES.into())
                }
                true => self.submit(call, &turn.text, None).await?,
                false => {
                    Submitted::Error(format!("one turn may make {MOST_CALLS} calls, so this was not run"))
                }
            });
        }
        let (ending, text, has_calls) = (turn.ending, turn.text.clone(), !outcomes.is_empty());
        let cut_before = self.history.steps().take_while(|step| step.turn.ending == Ending::CutOff).count();
        let (definition, memories) = (self.agent.version, Prompt::of(&self.history).memories());
        let chosen_because = match &self.bearings.route {
            Route { models, why } if models[0] == turn.model => why.clone(),
            Route { models, .. } => format!("{} did not answer", models[0]),
        };
        let took_ms = took.as_millis() as i64;
        self.append(Entry::Step(Box::new(Step {
            definition,
            turn,
            outcomes,
            memories,
            chosen_because,
            took_ms,
        })))
        .await?;
        (self.task.steps, self.task.setbacks, self.task.reason) = (self.task.steps + 1, 0, None);

        match ending {
            Ending::Complete if has_calls => self.gather().await.map(drop),
            // A turn with no calls converges.
            Ending::Complete if text.is_empty() => {
                self.conclude(text, "the model had nothing to say".into()).await
            }
            Ending::Complete => self.conclude(text.clone(), text).await,
            Ending::CutOff if cut_before + 1 < MOST_CUT_OFF => {
                self.append(Entry::Note { text: prompt::CUT_OFF.into() }).await
            }
            Ending::CutOff => {
                self.pause(
                    "the model's answers keep being cut off".into(),
                    Some("Raise `max_tokens` for it."),
                )
                .await
            }
            Ending::Refused => {
                if super::is_seen(self.agent, &self.task) {
                    let notice = Notice::new(wording::model_refused(&self.task));
                    self.ledger.say(&mut self.tx, &self.task.post_to, notice).await?;
                }
                self.conclude(String::new(), "the model declined".into()).await
            }
        }
    }

    /// A task's effects come in the order of its calls, and a routine's are yet to be made.
    fn would_overtake(&self, call: &ToolCall, earlier: &[ToolCall]) -> bool {
        earlier.iter().any(|it| routine::named(&it.name).is_some())
            && self
                .ledger
                .tools
                .spec(&call.name)
                .is_some_and(|spec| spec.risk > Risk::Read && spec.name != REPLY)
    }

    /// `run` is the call of the routine that makes it, if the model does not.
    pub(super) async fn submit(
        &mut self,
        call: &ToolCall,
        said: &str,
        run: Option<ActionId>,
    ) -> Result<Submitted> {
        let offered = self.history.stretch().map_or(&[][..], |(_, stretch)| &stretch.tools);
        let proposal = match routine::named(&call.name) {
            Some(name) => {
                let routine = self.ledger.routine_for(&mut self.tx, &self.agent.name, name).await?;
                routine.and_then(|routine| tools::routines::propose(&self.agent.name, &routine, &call.args))
            }
            None => self.ledger.tools.propose(&self.agent.name, call, offered),
        };
        let proposal = match proposal {
            Ok(proposal) if proposal.tool == REPLY => {
                let (text, ids) = match steward_api::parse_args(&proposal.args) {
                    Ok(tools::own::Reply { text, files }) => (text, files),
                    Err(fault) => return Ok(Submitted::Error(fault.to_string())),
                };
                let (reader, mut files) = (self.reader().await?, Vec::new());
                for id in ids {
                    match tools::artifacts::open(&mut self.tx, &self.task, &reader, id).await? {
                        Ok(file) => files.push(file),
                        Err(why) => return Ok(Submitted::Error(why)),
                    }
                }
                let account = self.account().await?;
                let line = self.line(&text, &account).await?.filter(|line| *line != self.task.vitals.told);
                self.task.vitals.told = line.clone().unwrap_or_else(|| self.task.vitals.told.clone());
                self.reply(signed(&text, line.as_deref()), files).await?
            }
            Ok(proposal) if let Some(why) = self.bearings.reins.hidden.get(&proposal.tool) => {
                return Ok(Submitted::Error(why.clone()));
            }
            Ok(proposal) => proposal,
            Err(why) => return Ok(Submitted::Error(why)),
        };
        let origin = self.origin(Some(said).filter(|said| !said.is_empty()));
        let origin = Origin { cautions: self.cautions(&proposal), subject: run, ..origin };
        let action = match Command::read(&proposal) {
            Some(Ok(command)) => {
                self.ledger.command(&mut self.tx, &self.agent.name, &command, origin).await?
            }
            Some(Err(why)) => return Ok(Submitted::Error(why)),
            None => self.ledger.submit(&mut self.tx, proposal, origin).await?,
        };
        Ok(Submitted::Action(action.id))
    }

    pub(super) async fn reply(&mut self, text: String, files: Vec<Artifact>) -> Result<Proposal> {
        // Sending a file is no way round its audience or its taint.
        files.iter().for_each(|file| self.learn(&file.source));
        let files = files.into_iter().map(tools::artifacts::file).collect();
        let (place, speaker) = (self.task.post_to.clone(), Some(self.agent.name.clone()));
        let answering = self.tx.last_reference(&place).await?;
        Ok(tools::speaking(&Post { speaker, answering, files, ..Post::new(place, text) }))
    }

    pub(super) fn origin(&self, why: Option<&str>) -> Origin {
        let task = &self.task;
        Origin {
            task: Some(task.id),
            wakeup: Some(task.wakeup),
            cause: task.cause,
            depth: task.depth,
            requesters: task.requesters.clone(),
            tainted_by: task.tainted_by.clone(),
            heard: task.audience.clone(),
            why: why.map(|why| cut(why, 2000)),
            ..Origin::at(task.post_to.clone())
        }
    }

    pub(super) async fn suffer(&mut self, setback: Setback) -> Result<()> {
        match &setback {
            Setback::Outage { after, why } => {
                self.task.setbacks += 1;
                let wait = backoff_or(*after, self.task.setbacks);
                self.resume_at = Some(self.tx.now + wait);
                self.task.reason = Some("its model is not answering".into());
                if self.task.setbacks >= OUTAGE_CALLS || wait >= OUTAGE_WAIT {
                    self.announce(&wording::model_is_out(&self.task), Some(why), "outage").await?;
                }
                Ok(())
            }
            Setback::TooLong => self.append(Entry::Overflow).await,
            Setback::Rejected(why) => {
                self.pause("the model's provider rejected the request".into(), Some(why)).await
            }
        }
    }
}
