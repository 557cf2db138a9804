//! What happens around a budget: a tool's price, the warning, and asking for more.

use anyhow::Result;
use serde_json::json;
use steward_api::{Place, Risk};

use super::{Ledger, Notice};
use crate::domain::action::{Action, Origin, Proposal, RAISE};
use crate::domain::event::TERMINAL;
use crate::domain::history::Usage;
use crate::domain::interest::Priority;
use crate::domain::task::{Task, TaskState};
use crate::domain::team::{ADMIN, OPERATOR};
use crate::model::Gauge;
use crate::store::{Spent, Tx};

const WARN_AT: f64 = 0.8;

impl Ledger {
    /// Charges a priced tool to its task's budgets, or says why it cannot be afforded.
    pub(super) async fn pay(&self, tx: &mut Tx, action: &Action) -> Result<Result<(), String>> {
        let Some((usd, task)) = self.meter.price(&action.call.tool).zip(action.origin.task) else {
            return Ok(Ok(()));
        };
        let task = tx.lock_task(task).await?;
        let account = self.meter.account(tx, &task, true).await?;
        if let Some((gauge, _)) = account.obstacle(Spent { usd, ..Spent::default() }) {
            return Ok(Err(format!(
                "it costs ${usd}, for which the budget of {} has no room",
                gauge.describe()
            )));
        }
        account.charge(tx, &action.call.tool, Usage { usd, ..Usage::default() }, None).await?;
        self.warn_of_budgets(tx, &task).await.map(Ok)
    }

    /// Tells whoever answers for a budget, once a period, that most of it is gone.
    pub async fn warn_of_budgets(&self, tx: &mut Tx, task: &Task) -> Result<()> {
        let (team, gauges) = (tx.team.clone(), self.meter.account(tx, task, false).await?.gauges);
        for gauge in
            gauges.iter().filter(|it| !it.is_share && !it.is_lent && it.spent >= it.limit * WARN_AT - 1e-9)
        {
            let text = format!(
                "The budget of {} is {:.0}% used.",
                gauge.describe(),
                100.0 * gauge.spent / gauge.limit
            );
            let notice = Notice::new(text)
                .titled("A budget is running low")
                .at_most(1, format!("low {}", gauge.topic(tx.now)));
            self.tell(tx, gauge.owner.as_deref().map_or(ADMIN, |agent| team.manager(agent)), notice).await?;
        }
        Ok(())
    }

    /// Asks, once a period, whether a budget that is used up may be spent once more.
    pub async fn ask_for_more(&self, tx: &mut Tx, task: &Task, gauge: &Gauge) -> Result<()> {
        // A budget with no period never comes round again, so each new request of the task asks anew.
        let occasion = task.cause.filter(|_| gauge.cap.period.is_none()).map(|cause| cause.to_string());
        let topic = format!("raise {} {}", gauge.topic(tx.now), occasion.unwrap_or_default());
        if tx.times_said(&topic).await? == 0 {
            let args = json!({ "scope": gauge.scope, "unit": gauge.unit, "budget": gauge.describe() });
            let (actor, resources) = (
                gauge.owner.clone().unwrap_or_else(|| task.agent.clone()),
                Vec::from_iter(gauge.owner.clone()),
            );
            let call = Proposal { actor, tool: RAISE.into(), args, risk: Risk::Write, resources };
            let why = Some(format!("{} waits until the budget renews or is raised.", task.id));
            self.submit(
                tx,
                call,
                Origin { topic: Some(topic), why, ..Origin::at(Place::new(TERMINAL, OPERATOR)) },
            )
            .await?;
        }
        Ok(())
    }

    pub(super) async fn raise_budget(&self, tx: &mut Tx, action: &Action) -> Result<String> {
        let [scope, unit] = ["scope", "unit"].map(|key| action.call.args[key].as_str().unwrap_or_default());
        tx.insert_raise(scope, unit).await?;
        for task in tx.live_tasks(None, i64::MAX).await? {
            if task.state == TaskState::Working && task.reason.is_some() {
                tx.nudge(task.id, tx.now, Priority::Low).await?;
            }
        }
        Ok(format!("The budget for {scope} is raised, this once, by the same amount."))
    }
}
