//! Holds spending to its budgets: a task's, an agent's, a project's and the installation's.
//!
//! The most that a call can cost is reserved under a lock before it is made, so a limit holds however many
//! nodes spend at once. If a node dies, its reservation stays spent.

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};

use crate::config::Settings;
use crate::domain::budget::{Budget, Cap, Unit};
use crate::domain::history::Usage;
use crate::domain::task::Task;
use crate::store::{Payer, Spend, Spent, Tx};

/// No call takes this long, so an older reservation is one whose node died.
const ABANDONED: TimeDelta = TimeDelta::minutes(30);

pub struct Meter {
    installation: Budget,
    projects: BTreeMap<String, Budget>,
    prices: BTreeMap<String, f64>,
    stranger_share: f64,
}

/// One limit of one budget, as it stands.
#[derive(Clone)]
pub struct Gauge {
    /// Such as `agent release`.
    pub scope: String,
    /// The agent whose manager answers for it. The admins answer for the others.
    pub owner: Option<String>,
    pub unit: Unit,
    pub cap: Cap,
    /// It is the strangers' share of that limit.
    pub is_share: bool,
    /// It is what a parent lent to a helper, which nobody is asked to raise.
    pub is_lent: bool,
    /// The cap, with what people have raised it by.
    pub limit: f64,
    pub spent: f64,
    pub reserved: f64,
}

/// The budgets that some spending counts against.
#[derive(Clone, Default)]
pub struct Account {
    spender: String,
    for_stranger: bool,
    scopes: Vec<String>,
    pub gauges: Vec<Gauge>,
}

impl Meter {
    pub fn new(settings: &Settings) -> Self {
        Self {
            installation: settings.budget.clone(),
            projects: settings
                .projects
                .iter()
                .map(|(name, budget)| (name.to_lowercase(), budget.clone()))
                .collect(),
            prices: settings.prices.iter().map(|(tool, price)| (tool.clone(), price.0)).collect(),
            stranger_share: settings.limits.stranger_share(),
        }
    }

    pub fn price(&self, tool: &str) -> Option<f64> {
        self.prices.get(tool).copied()
    }

    /// With `to_spend`, it locks from the widest budget to the narrowest, so that two tasks cannot wait for each other.
    pub async fn account(&self, tx: &mut Tx, task: &Task, to_spend: bool) -> Result<Account> {
        self.open(tx, &task.agent, Some(task), to_spend).await
    }

    /// For background work on an actor's behalf.
    pub async fn account_of(&self, tx: &mut Tx, actor: &str) -> Result<Account> {
        self.open(tx, actor, None, true).await
    }

    async fn open(&self, tx: &mut Tx, actor: &str, task: Option<&Task>, to_spend: bool) -> Result<Account> {
        let (team, for_stranger) = (tx.team.clone(), task.is_some_and(|task| task.for_stranger));
        let definition = |agent| team.agent(agent).map(|agent| &agent.definition);
        let own = definition(actor).map(|it| it.budget.clone()).unwrap_or_default();
        let project = definition(actor).and_then(|it| self.projects.get_key_value(it.project.as_ref()?));
        let mut budgets =
            vec![("the installation".to_owned(), Payer::Everyone, None, self.installation.clone())];
        budgets.extend(
            project.map(|(name, budget)| (format!("project {name}"), Payer::Listed, None, budget.clone())),
        );
        let steps = own.steps.filter(|cap| cap.period.is_some());
        budgets.push((
            format!("agent {actor}"),
            Payer::Agent(actor),
            Some(actor.to_owned()),
            Budget { steps, ..own },
        ));
        // Whatever a task starts is paid for out of its budget too.
        let mut line = Vec::new();
        for id in task.iter().flat_map(|task| task.ancestors.iter().rev()) {
            line.extend(tx.task(*id).await?);
        }
        for task in line.iter().chain(task) {
            let stated = definition(&task.agent).and_then(|it| it.budget.task.as_deref());
            budgets.push((
                format!("task {}", task.id),
                Payer::Listed,
                Some(task.agent.clone()),
                stated.cloned().unwrap_or_default(),
            ));
            budgets.push((format!("helper {}", task.id), Payer::Listed, None, task.budget.clone()));
        }

        let mut gauges = Vec::new();
        for (scope, payer, owner, budget) in &budgets {
            for (unit, cap) in budget.caps() {
                if to_spend {
                    tx.lock_budget(scope).await?;
                }
                let since = cap.period.map_or(DateTime::<Utc>::UNIX_EPOCH, |period| tx.now - period.0);
                let tally = tx.tally((scope, *payer), unit, since, tx.now - ABANDONED).await?;
                let whole = cap.amount * (1 + tally.raises) as f64;
                let is_lent = scope.starts_with("helper");
                let has_share = for_stranger && !is_lent && !scope.starts_with("task");
                for is_share in [false, true].into_iter().filter(|is_share| has_share || !is_share) {
                    let (spent, reserved) =
                        if is_share { tally.strangers } else { (tally.spent, tally.reserved) };
                    let limit = if is_share { whole * self.stranger_share } else { whole };
                    let (scope, owner) = (scope.clone(), owner.clone());
                    gauges.push(Gauge { scope, owner, unit, cap, is_share, is_lent, limit, spent, reserved });
                }
            }
        }
        let scopes =
            budgets.into_iter().filter(|it| it.1 == Payer::Listed).map(|(scope, ..)| scope).collect();
        Ok(Account { spender: actor.into(), for_stranger, scopes, gauges })
    }
}

impl Account {
    /// What is left of this unit in the tightest budget, were no call under way.
    pub fn room(&self, unit: Unit) -> Option<f64> {
        self.gauges.iter().filter(|it| it.unit == unit).map(|it| it.limit - it.spent).min_by(f64::total_cmp)
    }

    /// A limit that has no room for this cost, and whether only calls under way are in its way.
    pub fn obstacle(&self, cost: Spent) -> Option<(&Gauge, bool)> {
        // Sums of dollars are not exact.
        let is_over = |gauge: &Gauge, taken: f64| {
            cost.of(gauge.unit) > 0.0 && taken + cost.of(gauge.unit) > gauge.limit + 1e-9
        };
        let full = self.gauges.iter().find(|it| is_over(it, it.spent)).map(|gauge| (gauge, false));
        full.or_else(|| {
            self.gauges.iter().find(|it| is_over(it, it.spent + it.reserved)).map(|gauge| (gauge, true))
        })
    }

    /// Whether this cost, with the calls under way, takes more than half of any limit.
    pub fn is_half_gone_after(&self, cost: Spent) -> bool {
        self.gauges.iter().any(|it| it.spent + it.reserved + cost.of(it.unit) > it.limit / 2.0)
    }

    /// Records a tool's price or, with the number of `steps` that it is, a model's reservation.
    pub async fn charge(&self, tx: &mut Tx, what: &str, usage: Usage, steps: Option<i32>) -> Result<i64> {
        let (agent, for_stranger) = (&self.spender, self.for_stranger);
        let (scopes, settled) = (self.scopes.iter().map(String::as_str).collect(), steps.is_none());
        tx.insert_spend(Spend {
            agent,
            scopes,
            for_stranger,
            what,
            steps: steps.unwrap_or(0),
            usage,
            settled,
        })
        .await
    }
}

impl Gauge {
    /// Such as `$5.00/day for agent release`.
    pub fn describe(&self) -> String {
        let cap = self.cap.to_string();
        let period = cap.find('/').map_or("", |at| &cap[at..]);
        format!("{}{period} for {}", self.unit.show(self.cap.amount), self.scope)
    }

    /// Names this limit in its present period, so that news of it is told once.
    pub fn topic(&self, now: DateTime<Utc>) -> String {
        let period = self.cap.period.map_or(0, |period| now.timestamp() / period.0.num_seconds().max(1));
        format!("{} {:?} {} {period}", self.scope, self.unit, self.limit)
    }
}
