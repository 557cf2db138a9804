//! An agent's question to a person: pending until it is answered from any channel, or lapses.

use anyhow::Result;
use chrono::TimeDelta;
use serde_json::json;
use steward_api::Audience;

use super::{Ledger, Notice};
use crate::domain::action::{Action, ActionState, Done};
use crate::domain::definition::Kind;
use crate::domain::event::{Event, TERMINAL};
use crate::domain::id::ActionId;
use crate::domain::mistake::unknown;
use crate::domain::task::Delivery;
use crate::domain::team::OPERATOR;
use crate::domain::text::{brief, quote};
use crate::domain::units::Span;
use crate::domain::wording;
use crate::store::{Job, JobKind, Tx};
use crate::tools::questions::{ASSIGN, Question, question_in};

const DEFAULT_WAIT: TimeDelta = TimeDelta::days(7);

impl Ledger {
    pub(super) async fn put_question(
        &self,
        tx: &mut Tx,
        action: &mut Action,
        question: Question,
    ) -> Result<()> {
        let team = tx.team.clone();
        let people = team.people(&question.person);
        let wait = match question.within.trim() {
            _ if people.is_empty() => {
                let known = team.all(Kind::Person).chain(team.all(Kind::Role)).map(|it| it.name.as_str());
                Err(unknown("person", &question.person, known.chain([OPERATOR])))
            }
            "" => Ok(DEFAULT_WAIT),
            within => within.parse().map(|span: Span| span.0),
        };
        action.deadline = Some(match wait {
            Ok(wait) => tx.now + wait,
            Err(why) => return self.settle(tx, action, ActionState::Failed, Some(why)).await,
        });
        self.mark(tx, action, ActionState::Pending, Some(format!("it was put to {}", question.person)))
            .await?;
        tx.enqueue(JobKind::Lapse, action.id, action.deadline.unwrap_or(tx.now)).await?;

        let (place, notice) = (&action.origin.place, notice(action, &question));
        let elsewhere = |person: &&str| {
            let here = *person == OPERATOR && place.channel() == TERMINAL;
            !here && !self.reach(&team, team.stand_in(person)).is_empty()
        };
        let audience = self.audience(tx, place).await?;
        let is_outsiders = matches!(audience, Audience::Only(_)) && !Audience::Team.includes(&audience);
        let may_ask_here =
            place.channel() == TERMINAL || action.origin.heard.includes(&audience) && !is_outsiders;
        if !people.iter().any(elsewhere) && !may_ask_here {
            self.tell(tx, OPERATOR, notice.clone()).await?;
        }
        if !people.iter().all(elsewhere) && may_ask_here {
            self.say(tx, place, notice.clone()).await?;
        } else if !action.origin.requesters.is_empty() && self.can(place.channel(), |it| it.edits) {
            let waits = format!(
                "{} has asked {}, and waits for the answer ({}).",
                action.call.actor, question.person, action.id
            );
            self.say(tx, place, Notice::new(waits)).await?;
        }
        for person in people.into_iter().filter(elsewhere) {
            self.reach_out(tx, person, &notice).await?;
        }
        self.spread(tx, action).await
    }

    /// Sends the questions that wait for a person who has gone away to their cover.
    pub(super) async fn pass_questions_on(&self, tx: &mut Tx, person: &str) -> Result<()> {
        for action in tx.actions_in(ActionState::Pending).await? {
            if let Some(question) =
                question_in(&action.call).filter(|it| tx.team.people(&it.person).contains(&person))
            {
                self.reach_out(tx, person, &notice(&action, &question)).await?;
            }
        }
        Ok(())
    }

    /// Takes a person's answer, given by `command`. The first one stands.
    pub(super) async fn take_answer(
        &self,
        tx: &mut Tx,
        command: &Action,
        id: ActionId,
        text: &str,
    ) -> Result<Done> {
        let Some(question) = tx.action(id).await?.and_then(|action| question_in(&action.call)) else {
            return Ok(Err(format!("There is no question {id}.")));
        };
        let (mut action, by) = (tx.lock_action(id).await?, &command.call.actor);
        if !command.requesters().iter().all(|asker| {
            asker == by && tx.team.agent(by).is_some() || tx.team.answers_for(asker, &question.person)
        }) {
            return Ok(Err(format!("{id} is for {} to answer.", question.person)));
        }
        if action.state != ActionState::Pending {
            return Ok(Err(format!("{id} is closed: {}.", action.note.unwrap_or_default())));
        }
        action.carry(&command.origin);
        action.result = Some(json!({ "by": by, "answer": text }));
        self.settle(tx, &mut action, ActionState::Succeeded, Some(format!("{by} answered it"))).await?;
        self.share_answer(tx, &action, command, &question, text).await?;
        Ok(Ok((
            format!("Thank you. {} has your answer to {id}.", action.call.actor),
            json!({ "question": id }),
        )))
    }

    /// The answer is an event in the task's place. It wakes the other agents that are at work there or
    /// take an interest, and the rest see it when they next wake.
    async fn share_answer(
        &self,
        tx: &mut Tx,
        action: &Action,
        command: &Action,
        question: &Question,
        text: &str,
    ) -> Result<()> {
        let Some(asking) = action.origin.task else { return Ok(()) };
        let (asking, team) = (tx.lock_task(asking).await?, tx.team.clone());
        let summary = format!("{} had asked:\n{}", asking.agent, quote(&question.text));
        let mut event = Event {
            actor: Some(command.call.actor.clone()),
            text: Some(text.into()),
            data: json!({ "question": question.text, "answer": text, "agent": asking.agent }),
            trusted: asking.tainted_by.is_none() && action.stranger.is_none(),
            stranger: asking.tainted_by.clone().or_else(|| action.stranger.clone()),
            cause: Some(command.id),
            ..Event::internal(
                "person.answered",
                tx.now,
                asking.place.clone(),
                asking.audience.narrowed(&action.audience),
                summary,
            )
        };
        tx.insert_event(None, &mut event).await?;
        let here = tx.tasks_at(&asking.place).await?;
        for agent in team.agents().filter(|agent| agent.name != asking.agent).collect::<Vec<_>>() {
            let task = here.iter().find(|task| task.agent == agent.name);
            let interested = agent.definition.interests().any(|(_, interest)| interest.wants(&event));
            if interested || task.is_some() {
                let quiet = !interested && task.is_some_and(|task| !task.is_active());
                let task = tx.open_task(&agent.name, &event.place, &event.audience).await?;
                tx.deliver(task, &event, &Delivery { answers: Some(false), quiet, ..Delivery::default() })
                    .await?;
            }
        }
        Ok(())
    }

    pub async fn lapse(&self, job: &Job) -> Result<()> {
        let mut tx = self.store.begin_for(job, "question.lapse").await?;
        let mut action = tx.lock_action(job.key.parse().map_err(anyhow::Error::msg)?).await?;
        match action.deadline.filter(|_| action.state == ActionState::Pending) {
            Some(at) if at > tx.now => tx.enqueue(JobKind::Lapse, action.id, at).await?,
            Some(at) if self.is_catching_up(&mut tx, at).await? => {
                tx.enqueue(JobKind::Lapse, action.id, tx.now + TimeDelta::seconds(2)).await?;
            }
            Some(_) => {
                self.settle(&mut tx, &mut action, ActionState::Failed, Some("nobody answered in time".into()))
                    .await?
            }
            None => {}
        }
        tx.commit().await
    }
}

fn notice(action: &Action, question: &Question) -> Notice {
    let text = wording::question(action, &question.text, action.call.tool == ASSIGN);
    Notice::new(text).titled(format!("{}: {}", action.call.actor, brief(&question.text))).asking(action.id)
}
