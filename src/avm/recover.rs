//! Evaluates each step, and takes a task that is in trouble up its agent's ladder.

use anyhow::Result;
use serde_json::json;
use steward_api::Risk;

use super::Work;
use crate::domain::account::Account;
use crate::domain::action::{Action, ActionState, Origin, Proposal, Purpose};
use crate::domain::check::Goal;
use crate::domain::history::Step;
use crate::domain::ladder::Rung;
use crate::domain::task::TaskState;
use crate::domain::units::Span;
use crate::domain::vitals::{Closing, Consequence, Finding};
use crate::domain::{prompt, wording};
use crate::tools::context::CHECK;

impl Work<'_> {
    pub(super) fn evaluate(&mut self, step: &Step, actions: &[Action]) -> Option<Finding> {
        let vitals = &mut self.task.vitals;
        for set in actions.iter().filter(|action| action.call.tool == CHECK && action.went_well()) {
            let Ok(goal) = steward_api::parse_args::<Goal>(&set.call.args) else { continue };
            vitals.goals.retain(|earlier| earlier.name != goal.name);
            vitals.goals.push(goal);
        }
        vitals.evaluate(&self.agent.definition.evaluate, step, actions)
    }

    /// The model has been told of the finding along with its results.
    pub(super) async fn heed(&mut self, Finding { then, trouble, .. }: Finding) -> Result<()> {
        tracing::info!(task = %self.task.id, "{trouble}");
        match then {
            Consequence::Ignore | Consequence::Warn => Ok(()),
            Consequence::Recover => self.recover(trouble, None).await,
            Consequence::Pause => {
                let account = self.account().await?;
                self.hand_over(trouble, "", account).await
            }
        }
    }

    /// Takes the next rung that can be taken. `held` is a conclusion that did not stand, with its account.
    pub(super) async fn recover(&mut self, trouble: String, held: Option<(String, Account)>) -> Result<()> {
        let was_sent_back = held.is_some();
        let (answer, account) = match held {
            Some(held) => held,
            None => (String::new(), self.account().await?),
        };
        while let Some(rung) = self.agent.definition.ladder().get(self.task.vitals.rung) {
            self.task.vitals.rung += 1;
            let tried = match rung {
                // Being sent back was its retry.
                Rung::Retry(_) if was_sent_back => None,
                Rung::Retry(wait) => {
                    self.resume_at = Some(self.tx.now + *wait);
                    Some(format!("it was warned, and tried again after {}", Span(*wait)))
                }
                Rung::Model(model) => self.change_model(model.as_deref()),
                Rung::Agent(agent) => self.ask_for_help(agent, &trouble, &account).await?,
                Rung::Undo => self.undo(&trouble, &answer, &account).await?,
                Rung::Manager => break,
            };
            if let Some(tried) = tried {
                self.task.vitals.tried.push(tried);
                return Ok(());
            }
        }
        self.hand_over(trouble, &answer, account).await
    }

    fn change_model(&mut self, named: Option<&str>) -> Option<String> {
        let (models, present) = (self.agent.definition.models(), &self.history.steps().next()?.turn.model);
        let next = || models.get(models.iter().position(|it| it == present)? + 1).copied();
        let model = named.or_else(next).filter(|model| model != present)?.to_owned();
        self.task.vitals.model = Some(model.clone());
        Some(format!("the model {model} took over"))
    }

    /// The other agent's answer wakes the task, with all that it has been through.
    async fn ask_for_help(
        &mut self,
        agent: &str,
        trouble: &str,
        account: &Account,
    ) -> Result<Option<String>> {
        let request = prompt::help_wanted(&self.task, trouble, account.line("", |_| true).as_deref());
        let (actor, args) = (self.agent.name.clone(), json!({ "agent": agent, "request": request }));
        let call = Proposal {
            actor,
            tool: "agent.ask".into(),
            args,
            risk: Risk::Say,
            resources: vec![agent.into()],
        };
        let origin = Origin { purpose: Some(Purpose::Help), ..self.origin(None) };
        let is_asked = self.tx.team.hold(agent).is_none()
            && self.ledger.submit(&mut self.tx, call, origin).await?.state == ActionState::Pending;
        if !is_asked {
            self.task.vitals.tried.push(format!("{agent} could not be asked"));
            return Ok(None);
        }
        self.task.vitals.awaits_help = true;
        self.rest(TaskState::Waiting, format!("{agent} is looking at its trouble")).await?;
        Ok(Some(format!("{agent} looked at it")))
    }

    /// Takes back its own writes, the latest first, and then goes to the manager.
    async fn undo(&mut self, trouble: &str, answer: &str, account: &Account) -> Result<Option<String>> {
        let mut undone = Vec::new();
        for write in account
            .writes
            .iter()
            .rev()
            .filter(|it| it.origin.task == Some(self.task.id) && it.origin.purpose.is_none())
        {
            let origin = self.origin(None);
            let undo = self.ledger.undo(&mut self.tx, write, &self.agent.name, origin).await?;
            undone.extend(undo.is_ok().then_some(write.id));
        }
        if undone.is_empty() {
            return Ok(None);
        }
        let (answer, trouble, checks) = (answer.into(), Some(trouble.into()), Some(Vec::new()));
        self.task.vitals.closing = Some(Closing { answer, trouble, checks, ..Closing::default() });
        Ok(Some(format!("undoing {}", wording::ids(&undone))))
    }

    /// The place gets the model's last words beside the truth, and the manager what was tried and what is in doubt.
    pub(super) async fn hand_over(&mut self, trouble: String, answer: &str, account: Account) -> Result<()> {
        self.answer(answer, &account, true).await?;
        let doubts: Vec<_> = account.doubts(&self.standard()).iter().map(|it| it.id).collect();
        self.task.vitals.handed_over.extend(doubts);
        let detail = wording::handover(&self.task, account.line("", |_| true).as_deref());
        self.pause(trouble, Some(&detail)).await
    }
}
