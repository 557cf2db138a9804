//! Before a model is asked: what the guards hold the step to, and which model takes it.

use anyhow::Result;
use chrono::TimeDelta;
use serde_json::{Value, json};
use steward_api::Risk;

use super::Work;
use crate::domain::action::{ActionState, Proposal, Verification};
use crate::domain::context::Prompt;
use crate::domain::guard::{self, Context, Failing, Guard, Reins};
use crate::domain::history::Turn;
use crate::domain::routine::{self, Routine};
use crate::domain::routing::{Route, route, ruled};

/// How far back failures count, beyond the longest that a tool rests.
const LATELY: TimeDelta = TimeDelta::minutes(30);

/// What one step goes by, from before its model is asked until its calls are submitted.
#[derive(Default)]
pub(super) struct Bearings {
    pub reins: Reins,
    pub route: Route,
    pub failing: Vec<Failing>,
    /// Those that its model can call.
    pub routines: Vec<Routine>,
    variables: Value,
}

impl Work<'_> {
    pub(super) async fn steer(&mut self) -> Result<()> {
        let definition = &self.agent.definition;
        let guards = || definition.guards().map(|(_, guard)| guard);
        let rests = guards()
            .filter_map(|guard| if let Guard::ToolHealth(it) = guard { Some(it.rest.0) } else { None });
        let failing =
            self.tx.failing_tools(&self.task, self.tx.now - LATELY - rests.max().unwrap_or_default()).await?;
        let pressure = Prompt::of(&self.history).pressure(self.window);
        let has_conditions =
            definition.routing().count() > 0 || guards().any(|guard| matches!(guard, Guard::Rule { .. }));
        let mut variables =
            if has_conditions { self.variables(pressure, &failing).await? } else { json!({}) };

        let reins = guard::reins(
            guards(),
            &Context { now: self.tx.now, pressure, failing: &failing, variables: &variables },
        );
        variables["step"]["hidden"] = json!(Vec::from_iter(reins.hidden.keys()));
        self.bearings = Bearings {
            route: route(self.agent, &self.task.vitals, &variables),
            reins,
            failing,
            routines: Vec::new(),
            variables,
        };
        Ok(())
    }

    async fn variables(&mut self, pressure: f64, failing: &[Failing]) -> Result<Value> {
        let gauges = self.ledger.meter.account(&mut self.tx, &self.task, false).await?.gauges;
        let steps =
            1.0 - f64::from(self.task.steps) / f64::from(self.agent.definition.budget.steps_a_wakeup());
        let budget_left = gauges.iter().map(|it| 1.0 - it.spent / it.limit).fold(steps, f64::min).max(0.0);
        let writes = self.tx.writes_of(self.task.id).await?;
        let unverified = writes.iter().filter(|it| {
            it.is_in_doubt()
                || it.state == ActionState::Succeeded
                    && it.verification.is_some_and(|it| it != Verification::Verified)
        });
        let task = &self.task;
        Ok(json!({
            "step": {
                "number": task.steps + 1,
                // Until a model has proposed something, a step only reads.
                "risk": Risk::Read,
                "reversible": true,
                "unverified": unverified.count(),
                "failures": task.vitals.failures,
                "failures_in_a_row": task.vitals.failures_in_a_row,
                "sent_back": task.vitals.sent_back,
                "urgency": task.priority,
                "budget_left": budget_left,
                "pressure": pressure,
                "failing": Vec::from_iter(failing.iter().map(|it| &it.tool)),
            },
            "task": { "id": task.id, "place": task.place, "tainted": task.tainted_by.is_some(), "depth": task.depth },
        }))
    }

    /// Who should take the step instead, now that it is known how risky and how final its calls are.
    pub(super) fn rerouted(&self, turn: &Turn) -> Option<Route> {
        let names = || turn.calls.iter().map(|call| &call.name);
        let routines = self
            .bearings
            .routines
            .iter()
            .filter(|it| names().any(|name| routine::named(name) == Some(&it.name)));
        let tools = names().chain(routines.flat_map(|it| &it.head.tools));
        let specs: Vec<_> = tools.filter_map(|name| self.ledger.tools.spec(name)).collect();
        let mut variables = self.bearings.variables.clone();
        variables["step"]["risk"] = json!(specs.iter().map(|spec| spec.risk).max()?);
        variables["step"]["reversible"] =
            json!(specs.iter().all(|spec| self.ledger.tools.is_reversible(spec)));
        let rule = ruled(self.agent, &variables);
        if self.task.vitals.redo.is_some() || rule == ruled(self.agent, &self.bearings.variables) {
            return None;
        }
        // A rule about such calls holds even after the ladder has moved the task.
        let route = rule.unwrap_or_else(|| route(self.agent, &self.task.vitals, &variables));
        (route.models[0] != self.bearings.route.models[0] && route.models[0] != turn.model).then_some(route)
    }

    /// Why the agent's guards want a person asked about the call.
    pub(super) fn cautions(&self, call: &Proposal) -> Vec<String> {
        let is_reversible =
            self.ledger.tools.spec(&call.tool).is_none_or(|it| self.ledger.tools.is_reversible(&it));
        let asking = self.agent.definition.guards().filter_map(|(line, guard)| {
            Some((line, guard.asks(call, is_reversible, &self.bearings.variables)?))
        });
        asking
            .map(|(line, condition)| {
                format!("the guard `{condition}` ({}.md:{line}) calls for a person", self.agent.name)
            })
            .collect()
    }
}
