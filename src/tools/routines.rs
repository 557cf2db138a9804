//! Routines as tools. They are in the database, so the toolbox is given them rather than holding them.

use chrono::{DateTime, Utc};
use serde_json::Value;
use steward_api::Risk;

use super::{Toolbox, shown};
use crate::domain::action::Proposal;
use crate::domain::gate;
use crate::domain::grant::Grant;
use crate::domain::history::Offer;
use crate::domain::routine::Routine;
use crate::domain::task::Task;
use crate::domain::team::Team;
use crate::domain::text::code;

impl Toolbox {
    /// One that names the agent is offered whatever its grants, and stops where they do. Any other is offered to
    /// whoever has all its tools.
    pub fn routine_offers(
        &self,
        routines: &[Routine],
        team: &Team,
        grants: &[Grant],
        task: &Task,
    ) -> Vec<Offer> {
        let could_allow = |tool: &str, risk| gate::could_allow(team, grants, &task.agent, tool, risk);
        let is_of_use = |routine: &&Routine| {
            let is_at_hand = |tool: &String| {
                self.spec(tool).is_some_and(|spec| {
                    gate::is_lent(task.tools.as_deref(), &spec.name)
                        && (!routine.head.agents.is_empty() || could_allow(&spec.name, spec.risk))
                })
            };
            could_allow(&routine.tool(), Risk::Read) && routine.head.tools.iter().all(is_at_hand)
        };
        let offer = |routine: &Routine| Offer {
            name: shown(&routine.tool()),
            description: routine.head.description.clone(),
            schema: routine.head.input_schema().into(),
        };
        routines.iter().filter(is_of_use).map(offer).collect()
    }

    /// The schemas that this node has for the routine's tools, without their descriptions.
    pub fn schemas_for<'a>(&'a self, routine: &'a Routine) -> impl Iterator<Item = (String, Value)> + 'a {
        routine.head.tools.iter().filter_map(|tool| Some((tool.clone(), bare(self.spec(tool)?.schema))))
    }

    /// Why the routine is no longer to be used, if so.
    pub fn lapse_of(&self, routine: &Routine, now: DateTime<Utc>) -> Option<String> {
        let has_changed =
            |(tool, schema): &(String, Value)| routine.schemas.get(tool).is_some_and(|it| it != schema);
        let changed = self.schemas_for(routine).find(has_changed);
        let expired = routine.expires_at.filter(|at| *at <= now).map(|_| "it has expired".into());
        expired.or_else(|| changed.map(|(tool, _)| format!("the schema of {} has changed", code(&tool))))
    }
}

/// A call of a routine does nothing itself, so it is a read. Each call that its script makes has its own risk.
pub fn propose(agent: &str, routine: &Routine, args: &Value) -> Result<Proposal, String> {
    routine.head.takes(args)?;
    Ok(Proposal {
        actor: agent.into(),
        tool: routine.tool(),
        args: args.clone(),
        risk: Risk::Read,
        resources: Vec::new(),
    })
}

fn bare(schema: Value) -> Value {
    match schema {
        Value::Array(items) => items.into_iter().map(bare).collect(),
        Value::Object(fields) => {
            let fields = fields
                .into_iter()
                .filter(|(key, it)| !(["description", "title"].contains(&&**key) && it.is_string()));
            fields.map(|(key, field)| (key, bare(field))).collect()
        }
        other => other,
    }
}
