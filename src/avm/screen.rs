//! Makes the pre-checks of the events that wait for a task, with no model.

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use serde_json::Value;
use steward_api::{Audience, Risk};

use super::Work;
use crate::domain::action::{Action, Origin, Progress, Proposal};
use crate::domain::event::Event;
use crate::domain::precheck::Precheck;
use crate::domain::task::Delivery;
use crate::domain::{prompt, routine};
use crate::store::Unchecked;
use crate::tools;

impl Work<'_> {
    /// Says when there is more to do here. A read that is under way brings the task back by itself.
    pub(super) async fn screen(&mut self) -> Result<Option<DateTime<Utc>>> {
        let (mut next, mut started, mut told) = (None, Vec::<Action>::new(), Vec::new());
        for waiting in self.tx.unchecked(self.task.id).await? {
            if waiting.probe.is_none() && waiting.due_at > self.tx.now {
                return Ok(next.or(Some(waiting.due_at)));
            }
            let event = self.tx.event(waiting.event).await?;
            let read = match waiting.probe {
                Some(probe) => Ok(self.tx.action(probe).await?.context("the pre-check is gone")?),
                None => {
                    next = Some(self.tx.now);
                    self.start_precheck(&waiting, &event, &mut started).await?
                }
            };
            let verdict = match &read {
                Ok(read) if read.progress() != Progress::Over => continue,
                Ok(read) => {
                    let looks_back = waiting.precheck.looks_for_change();
                    let before = if looks_back { self.tx.result_before(read.id).await? } else { None };
                    waiting.precheck.finds(read, &event.variables(), before.as_ref())
                }
                Err(why) => Err(why.clone()),
            };
            // A check that cannot be made must not hide anything.
            self.tx.end_precheck(self.task.id, event.id, verdict != Ok(false)).await?;
            let read = read.ok();
            if verdict == Ok(false) {
                self.pass_over(&event, read.as_ref()).await?;
            } else if read.as_ref().is_none_or(|read| !told.contains(&read.id)) {
                told.extend(read.as_ref().map(|read| read.id));
                self.hand_in(&waiting.precheck, read.as_ref(), verdict.err()).await?;
            }
            next = Some(self.tx.now);
        }
        Ok(next)
    }

    /// A burst of events that call for the same read shares one.
    async fn start_precheck(
        &mut self,
        waiting: &Unchecked,
        event: &Event,
        started: &mut Vec<Action>,
    ) -> Result<Result<Action, String>> {
        let call = match self.read_of(&waiting.precheck, &event.variables()).await? {
            Ok(call) => call,
            Err(why) => return Ok(Err(why)),
        };
        let read = match started.iter().find(|read| read.call == call) {
            Some(read) => read.clone(),
            None => {
                // A definition's read holds no words but those that the event puts into it.
                let own = self.origin(None);
                let (heard, tainted_by) =
                    if waiting.is_stated { (Audience::Public, None) } else { (own.heard, own.tainted_by) };
                let (heard, tainted_by) =
                    (heard.narrowed(&event.audience), tainted_by.or_else(|| event.taint()));
                let mut origin = Origin {
                    heard,
                    tainted_by,
                    cause: Some(event.id),
                    requesters: Vec::new(),
                    ..self.origin(None)
                };
                if !waiting.is_stated {
                    self.steer().await?;
                    origin.cautions = self.cautions(&call);
                }
                let is_fixed = waiting.is_stated && waiting.precheck.probe().is_fixed();
                started.push(self.ledger.look(&mut self.tx, call, is_fixed, origin).await?);
                started[started.len() - 1].clone()
            }
        };
        self.tx.note_probe(self.task.id, event.id, read.id).await.map(|()| Ok(read))
    }

    async fn read_of(&mut self, precheck: &Precheck, variables: &Value) -> Result<Result<Proposal, String>> {
        let (agent, probe) = (&self.agent.name, precheck.probe());
        let Some(name) = routine::named(&precheck.read) else {
            return Ok(self.ledger.read_for(agent, probe, variables));
        };
        let routine = self.ledger.routine_for(&mut self.tx, agent, name).await?;
        Ok(routine.and_then(|routine| {
            tools::routines::propose(agent, &routine, &probe.args(variables, Risk::Read)?)
        }))
    }

    async fn pass_over(&mut self, event: &Event, read: Option<&Action>) -> Result<()> {
        if let Some(read) = read {
            self.tx.credit_run(read.id, self.cost_of_a_step()).await?;
        }
        match event.data["schedule"]
            .as_str()
            .and_then(|id| id.parse().ok())
            .filter(|_| event.kind == "schedule.due")
        {
            Some(schedule) => self.tx.skip_slot(schedule, event.time, "its pre-check found nothing").await,
            None => Ok(()),
        }
    }

    /// The model gets what was read along with the event, so that it need not read it again.
    async fn hand_in(
        &mut self,
        precheck: &Precheck,
        read: Option<&Action>,
        trouble: Option<String>,
    ) -> Result<()> {
        let opening = match trouble {
            Some(why) => format!(
                "Your pre-check {} could not tell whether there is anything to do: {why}.",
                precheck.read
            ),
            None => format!("Your pre-check {} found something.", precheck.read),
        };
        let summary = [opening].into_iter().chain(read.map(prompt::outcome)).collect::<Vec<_>>().join("\n");
        let (audience, stranger) =
            read.map(|it| (it.audience.clone(), it.stranger.clone())).unwrap_or_default();
        let event = Event::internal("precheck.made", self.tx.now, self.task.place.clone(), audience, summary);
        let mut event = Event { trusted: stranger.is_none(), stranger, cause: read.map(|it| it.id), ..event };
        self.tx.raise(self.task.id, &mut event, &Delivery { quiet: true, ..Delivery::default() }).await
    }
}
