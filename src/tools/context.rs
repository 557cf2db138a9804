//! The tools with which an agent looks after its own context: its plan, and what it loads on demand.

use anyhow::Result;
use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{Recovery, Risk, Spec};

use super::{Toolbox, artifacts, shown};
use crate::domain::action::{Action, Done};
use crate::domain::artifact::Provenance;
use crate::domain::briefing;
use crate::domain::check::Goal;
use crate::domain::context::{Window, tokens};
use crate::domain::memory::{Basis, Kind, Memory, Reader, plan_of};
use crate::domain::mistake::unknown;
use crate::domain::task::Task;
use crate::domain::vitals::MOST_GOALS;
use crate::memory::{Memories, heard_in};
use crate::store::Tx;

pub const PLAN: &str = "plan.update";
pub const CHECK: &str = "plan.check";
pub const LOAD_TOOL: &str = "tool.load";
pub const LOAD_SKILL: &str = "skill.load";
pub const LIST_ACTIONS: &str = "action.list";
const PLANS_LAST: TimeDelta = TimeDelta::days(365);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Plan {
    #[serde(default)]
    goal: String,
    /// Start one that is done with "[x]".
    #[serde(default)]
    steps: Vec<String>,
    #[serde(default)]
    notes: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LoadTools {
    #[schemars(length(min = 1, max = 10))]
    names: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LoadSkill {
    name: String,
    /// One of its further files.
    file: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListActions {
    /// Part of a tool's name or of its arguments.
    #[serde(default)]
    find: String,
}

pub(super) fn specs() -> [Spec; 5] {
    let (read, safe) = (Risk::Read, Recovery::Safe);
    [
        Spec::new::<Plan>(
            PLAN,
            "Replace your plan. It stays when earlier messages are left out.",
            read,
            safe,
        ),
        Spec::new::<Goal>(CHECK, "Set a check that must hold before you can finish.", read, safe),
        Spec::new::<LoadTools>(LOAD_TOOL, "Load tools from the catalogue.", read, safe),
        Spec::new::<LoadSkill>(LOAD_SKILL, "Read a skill's instructions.", read, safe),
        Spec::new::<ListActions>(LIST_ACTIONS, "List the calls that you have made in this task.", read, safe),
    ]
}

pub fn has(tool: &str) -> bool {
    [PLAN, CHECK, LOAD_TOOL, LOAD_SKILL, LIST_ACTIONS].contains(&tool) || tool.starts_with("artifact.")
}

/// A locked task, and what it has at hand.
pub struct Desk<'a> {
    pub task: Task,
    pub reader: Reader,
    pub window: Window,
    pub tools: &'a Toolbox,
    pub memory: &'a Memories,
}

impl Desk<'_> {
    pub async fn run(&self, tx: &mut Tx, action: &mut Action) -> Result<Done> {
        let call = action.call.clone();
        match call.tool.as_str() {
            PLAN => self.plan(tx, action, args!(call)).await,
            CHECK => Ok(self.check(&args!(call))),
            LOAD_TOOL => self.load_tools(tx, action, args!(call)).await,
            LOAD_SKILL => Ok(self.load_skill(tx, args!(call))),
            LIST_ACTIONS => self.list_actions(tx, args!(call)).await,
            artifacts::READ => self.read(tx, action, args!(call)).await,
            "artifact.write" => self.write(tx, action, args!(call)).await,
            _ => self.list(tx, action, args!(call)).await,
        }
    }

    async fn plan(&self, tx: &mut Tx, action: &Action, Plan { goal, steps, notes }: Plan) -> Result<Done> {
        let part = |name: &str, text: String| (!text.trim().is_empty()).then(|| format!("{name}: {text}"));
        let steps = steps.iter().map(|step| format!("- {step}"));
        let text = part("Goal", goal)
            .into_iter()
            .chain(steps)
            .chain(part("Notes", notes))
            .collect::<Vec<_>>()
            .join("\n");
        let most = self.window.memory().min(2000) / 2;
        if text.is_empty() || tokens(&text) > most {
            return Ok(Err(format!(
                "a plan needs a goal, steps or notes, and has up to about {} characters",
                most * 3
            )));
        }
        let source = Provenance {
            audience: heard_in(&self.task.place, &self.task.audience),
            ..Provenance::of_action(action)
        };
        let mut plan = Memory {
            about: Some(plan_of(self.task.id)),
            expires_at: Some(tx.now + PLANS_LAST),
            ..Memory::new(Kind::Working, &self.task.agent, &text, Basis::Inferred, source, tx.now)
        };
        let earlier = tx.memories_about(&plan_of(self.task.id)).await?;
        self.memory.restate(tx, &mut plan, earlier).await?;
        tx.add_sights(self.task.id, &[plan.id]).await?;
        Ok(Ok((format!("your plan is {}", plan.id), Value::Null)))
    }

    /// The task takes the check up along with this call's result.
    fn check(&self, goal: &Goal) -> Done {
        goal.probe().uses_only(&Goal::VARIABLES)?;
        let goals = &self.task.vitals.goals;
        match self.tools.spec(goal.probe().read) {
            _ if goals.len() >= MOST_GOALS && goals.iter().all(|it| it.name != goal.name) => {
                Err(format!("a task may set {MOST_GOALS} checks"))
            }
            Some(spec) if [Risk::Read, Risk::Sandbox].contains(&spec.risk) => {
                Ok(("it is checked when you finish".into(), Value::Null))
            }
            _ => Err("`read` names one of your tools that only reads".into()),
        }
    }

    /// To load a stranger's description of a tool is to read a stranger's words.
    async fn load_tools(
        &self,
        tx: &mut Tx,
        action: &mut Action,
        LoadTools { names }: LoadTools,
    ) -> Result<Done> {
        let (grants, names) =
            (tx.grants(&self.task.agent).await?, Vec::from_iter(names.iter().map(|it| shown(it))));
        let (mut offers, routines) =
            (self.tools.offers(&tx.team, &grants, &self.task), tx.active_routines(&self.task.agent).await?);
        offers.extend(self.tools.routine_offers(&routines, &tx.team, &grants, &self.task));
        let offered = || offers.iter().map(|offer| offer.name.as_str());
        if let Some(name) = names.iter().find(|name| !offered().any(|it| it == *name)) {
            return Ok(Err(unknown("tool", name, offered())));
        }
        action.stranger = names.iter().find_map(|name| self.tools.stranger_behind(name));
        Ok(Ok(("you can now call these".into(), json!(names))))
    }

    fn load_skill(&self, tx: &Tx, LoadSkill { name, file }: LoadSkill) -> Done {
        let skills = || tx.team.skills_of(&self.task.agent);
        let found = skills().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        let (_, skill) =
            found.ok_or_else(|| unknown("skill", &name, skills().map(|(name, _)| name.as_str())))?;
        let files = || skill.files.keys().map(String::as_str);
        let text = match file.as_deref().map(|file| file.trim_start_matches("./")).filter(|it| !it.is_empty())
        {
            Some(file) => skill.files.get(file).cloned().ok_or_else(|| unknown("file", file, files()))?,
            None if skill.files.is_empty() => skill.body.clone(),
            None => format!("{}\n\nIts further files: {}", skill.body, Vec::from_iter(files()).join(", ")),
        };
        Ok((format!("these are your team's instructions\n{text}"), Value::Null))
    }

    async fn list_actions(&self, tx: &mut Tx, ListActions { find }: ListActions) -> Result<Done> {
        const MOST: i64 = 30;
        let cleared_at = tx.history(self.task.id).await?.past().cleared.map(|cleared| cleared.at);
        let (effects, in_all) = tx.effects_of(&self.task, &find, MOST).await?;
        let lines: String =
            effects.iter().map(|effect| format!("\n{}", briefing::effect(effect, cleared_at))).collect();
        Ok(Ok((format!("the latest {} of {in_all}{lines}", effects.len()), Value::Null)))
    }
}
