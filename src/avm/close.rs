//! Checked convergence. A conclusion is held until what the task did is verified and its checks have been made.

use anyhow::Result;
use serde_json::{Value, json};
use steward_api::Audience;

use super::Work;
use crate::domain::account::{Account, Check, Standard, signed};
use crate::domain::action::{Action, Origin, Progress, Proposal, Purpose, Verification};
use crate::domain::check::{Goal, Verdict};
use crate::domain::event::TERMINAL;
use crate::domain::history::Entry;
use crate::domain::id::ActionId;
use crate::domain::ladder::Rung;
use crate::domain::prompt;
use crate::domain::task::TaskState;
use crate::domain::text::cut;
use crate::domain::vitals::Closing;
use crate::ledger::Notice;

impl Work<'_> {
    /// The model has nothing more to do. `answer` is for whoever expects one.
    pub(super) async fn conclude(&mut self, answer: String, reason: String) -> Result<()> {
        self.task.vitals.closing = Some(Closing { answer, reason, ..Closing::default() });
        self.close().await
    }

    /// A task that was sent back may wait, but its place is first told how things stand.
    pub(super) async fn wait(&mut self, reason: String) -> Result<()> {
        if self.task.vitals.sent_back == 0 {
            return self.rest(TaskState::Waiting, reason).await;
        }
        self.task.vitals.closing = Some(Closing { reason, waits: true, ..Closing::default() });
        self.close().await
    }

    pub(super) async fn account(&mut self) -> Result<Account> {
        Ok(Account::of(self.tx.writes_of(self.task.id).await?))
    }

    pub(super) fn standard(&self) -> Standard<'_> {
        let is_all_or_nothing = self.agent.definition.ladder().iter().any(|rung| matches!(rung, Rung::Undo));
        Standard { task: self.task.id, handed_over: &self.task.vitals.handed_over, is_all_or_nothing }
    }

    /// Takes a conclusion one stage further: it waits, is sent back, goes up the ladder, or stands.
    pub(super) async fn close(&mut self) -> Result<()> {
        let Some(mut closing) = self.task.vitals.closing.take().filter(|_| self.task.is_active()) else {
            return Ok(());
        };
        let mut account = self.account().await?;
        let next = self.tx.next_delivery(self.task.id).await?;
        let is_unsettled = |it: &&Action| {
            let is_undoing = it.origin.purpose == Some(Purpose::Undo) && it.state.is_queued();
            it.origin.task == Some(self.task.id)
                && (it.verification == Some(Verification::Checking) || is_undoing)
        };
        // A new message does not wait for the world to catch up.
        let is_patient = next.is_none_or(|at| at > self.tx.now);
        if let Some(unsettled) = account.writes.iter().find(is_unsettled).filter(|_| is_patient) {
            self.resume_at = next;
            return self.hold(closing, format!("{} is being verified", unsettled.id));
        }

        let variables = self.goal_variables(&account).await?;
        if closing.checks.is_none() {
            closing.checks = Some(self.start_checks(&variables).await?);
        }
        for (goal, read) in closing.checks.clone().into_iter().flatten() {
            let verdict = match read {
                Ok(read) => match self.tx.action(read).await? {
                    Some(read) if read.progress() == Progress::Running || read.state.is_queued() => {
                        return self.hold(closing, "its work is being checked".into());
                    }
                    Some(read) if read.progress() == Progress::Pending && is_patient => {
                        self.resume_at = next;
                        return self.hold(closing, format!("its check {} waits for an approval", read.id));
                    }
                    Some(read) => goal.probe().judge(&read, &variables),
                    None => continue,
                },
                Err(why) => Verdict::Unreadable(why),
            };
            let is_own = self.agent.definition.goals().all(|(_, stated)| stated.name != goal.name);
            account.checks.push(Check { name: goal.name, is_own, verdict });
        }

        (self.task.state, self.task.reason) = (TaskState::Working, None);
        let objections = account.objections(&self.standard(), |_| true);
        if let Some(trouble) = closing.trouble {
            return self.hand_over(trouble, &closing.answer, account).await;
        } else if closing.waits {
            self.task.vitals.told =
                self.answer("", &account, !objections.is_empty()).await?.unwrap_or_default();
            self.task.vitals.sent_back *= u32::from(!objections.is_empty());
            return self.rest(TaskState::Waiting, closing.reason).await;
        } else if objections.is_empty() {
            let line = self.answer(&closing.answer, &account, false).await?;
            let reason = match self.task.serves {
                Some(_) => signed(&cut(&closing.reason, 40_000), line.as_deref()),
                None => cut(&closing.reason, 2000),
            };
            self.task.vitals = self.task.vitals.afresh();
            self.task.vitals.handed_over.retain(|id| account.writes.iter().any(|it| it.id == *id));
            return self.rest(TaskState::Converged, reason).await;
        }

        self.append(Entry::Note { text: prompt::sent_back(&objections) }).await?;
        let vitals = &mut self.task.vitals;
        // A model that has tried nothing since the last time will not the next time either.
        if vitals.sent_back < self.agent.definition.evaluate.send_backs() && !vitals.is_idle {
            (vitals.sent_back, vitals.is_idle) = (vitals.sent_back + 1, true);
            vitals.tried.push("it was sent back".into());
            return Ok(());
        }
        let may_name = self.discretion().await?;
        let trouble = account.objections(&self.standard(), may_name).join("; ");
        self.recover(trouble, Some((closing.answer, account))).await
    }

    fn hold(&mut self, closing: Closing, reason: String) -> Result<()> {
        self.task.vitals.closing = Some(closing);
        (self.task.state, self.task.reason, self.held) = (TaskState::Waiting, Some(reason), true);
        Ok(())
    }

    async fn goal_variables(&mut self, account: &Account) -> Result<Value> {
        let has_goals = self.agent.definition.goals().count() + self.task.vitals.goals.len() > 0;
        let mut variables = match self.task.cause.filter(|_| has_goals) {
            Some(cause) => self.tx.event(cause).await?.variables(),
            None => json!({ "event": {} }),
        };
        let (task, used) = (&self.task, Vec::from_iter(account.writes.iter().map(|it| &it.call.tool)));
        variables["task"] = json!({ "id": task.id, "place": task.place, "tainted": task.tainted_by.is_some(), "wrote": !used.is_empty(), "tools": used });
        Ok(variables)
    }

    /// A helper answers for its own checks alone. A condition that cannot be evaluated does not spare a check.
    async fn start_checks(&mut self, variables: &Value) -> Result<Vec<(Goal, Result<ActionId, String>)>> {
        let applies =
            |goal: &&Goal| goal.condition.as_ref().is_none_or(|it| it.holds(variables) != Ok(false));
        let stated = self
            .agent
            .definition
            .goals()
            .map(|(_, goal)| goal)
            .filter(applies)
            .filter(|_| self.task.tools.is_none());
        let own = self.task.vitals.goals.iter().map(|goal| (goal.clone(), false));
        let mut started = Vec::new();
        for (goal, is_stated) in Vec::from_iter(stated.map(|goal| (goal.clone(), true)).chain(own)) {
            let read = match self.ledger.read_for(&self.agent.name, goal.probe(), variables) {
                Ok(call) => self.start_check(call, &goal, is_stated).await?,
                Err(why) => Err(why),
            };
            started.push((goal, read));
        }
        Ok(started)
    }

    /// A check of the model's own is a call of its own, which its guards hold as they do any other.
    async fn start_check(
        &mut self,
        call: Proposal,
        goal: &Goal,
        is_stated: bool,
    ) -> Result<Result<ActionId, String>> {
        let mut origin = self.origin(None);
        if !is_stated {
            self.steer().await?;
            if let Some(why) = self.bearings.reins.hidden.get(&call.tool) {
                return Ok(Err(why.clone()));
            }
            origin.cautions = self.cautions(&call);
        }
        let is_fixed = is_stated && goal.probe().is_fixed();
        Ok(Ok(self.ledger.look(&mut self.tx, call, is_fixed, origin).await?.id))
    }

    /// What the runtime may name in the task's place. In public, or where not everyone may see what the task
    /// has read, that is the place alone.
    async fn discretion(&mut self) -> Result<impl Fn(&str) -> bool + use<>> {
        let place = self.task.post_to.clone();
        let is_open = place.channel() == TERMINAL || {
            let audience = self.ledger.audience(&mut self.tx, &place).await?;
            Audience::Team.includes(&audience) && self.task.audience.includes(&audience)
        };
        Ok(move |name: &str| is_open || name == place.rest())
    }

    /// The runtime's line for the task's place.
    pub(super) async fn line(&mut self, words: &str, account: &Account) -> Result<Option<String>> {
        if account.line(words, |_| true).is_none() {
            return Ok(None);
        }
        Ok(account.line(words, self.discretion().await?))
    }

    /// Posts the answer, if one is expected, with the runtime's line beneath it, and gives that line. With no
    /// answer the line goes alone, if things went wrong or the place has had one that no longer holds.
    pub(super) async fn answer(
        &mut self,
        words: &str,
        account: &Account,
        went_wrong: bool,
    ) -> Result<Option<String>> {
        let line = self.line(words, account).await?;
        if !self.task.answers || self.task.serves.is_some() {
            return Ok(line);
        }
        let told = &self.task.vitals.told;
        if !words.is_empty() {
            let (reply, origin) =
                (self.reply(signed(words, line.as_deref()), Vec::new()).await?, self.origin(None));
            let origin = Origin { cautions: self.cautions(&reply), ..origin };
            let action = self.ledger.submit(&mut self.tx, reply, origin).await?;
            self.tx.mark_reported(&[action.id]).await?;
        } else if let Some(line) = line.clone().filter(|line| {
            (went_wrong || !told.is_empty()) && line != told && super::is_seen(self.agent, &self.task)
        }) {
            self.ledger.say(&mut self.tx, &self.task.post_to, Notice::new(line)).await?;
        }
        Ok(line)
    }
}
