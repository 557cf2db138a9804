//! Eight questions about what is going on, answered on one screen.

use std::collections::BTreeSet;

use anyhow::Result;
use chrono::TimeDelta;
use serde_json::{Value, json};

use super::inbox::{approval_line, open_approvals};
use super::{Viewer, action_json, action_line, approval_json, section, task_json, task_line, visible};
use crate::domain::action::{Action, ActionState, Done};
use crate::domain::command::Topic;
use crate::domain::definition::Kind;
use crate::domain::memory::{Kind as MemoryKind, Memory, State};
use crate::domain::task::{Task, TaskState};
use crate::domain::team::ALL;
use crate::domain::text::{brief, code};
use crate::domain::wording;
use crate::store::{Decision, Lately, MOST_COUNTED, Tx};

/// How many lines a topic gets beside the others, and how many rows are read for it, then and on its own.
const ON_ONE_SCREEN: usize = 4;
const MOST_READ: (i64, i64) = (50, 200);

/// One line of an answer, and the same as data.
type Item = (String, Value);

pub async fn status(tx: &mut Tx, viewer: &Viewer, agent: Option<&str>, only: Option<Topic>) -> Result<Done> {
    let team = tx.team.clone();
    let agent = match agent.map(|name| team.agent_named(name)).transpose() {
        Ok(agent) => agent.map(|agent| agent.name.as_str()),
        Err(why) => return Ok(Err(why)),
    };
    let lately = Lately { agent, since: tx.now - TimeDelta::days(1) };
    let most = if only.is_some() { MOST_READ.1 } else { MOST_READ.0 };
    let mut tasks = tx.live_tasks(agent, MOST_READ.1).await?;
    let busy: BTreeSet<_> = tasks.iter().map(|task| task.agent.clone()).collect();
    let is_cut = tasks.len() as i64 == MOST_READ.1;
    tasks.retain(|task| viewer.sees_task(task));
    let data = json!({ "tasks": tasks.iter().map(|task| task_json(viewer, task)).collect::<Value>() });
    let mut look = Look { tx, viewer, lately, most, tasks, data, is_cut };

    let (mut parts, mut empty) = (Vec::new(), Vec::new());
    for topic in Topic::ALL.into_iter().filter(|topic| only.is_none_or(|only| only == *topic)) {
        let Some(items) = look.at(topic).await? else { continue };
        let (mut lines, data): (Vec<_>, Vec<_>) = items.into_iter().unzip();
        look.data[topic.word()] = data.into();
        if only.is_none() && lines.len() > ON_ONE_SCREEN + 1 {
            let (more, at_least) =
                (lines.len() - ON_ONE_SCREEN, if lines.len() >= most as usize { "at least " } else { "" });
            let words =
                ["status"].into_iter().chain(agent).chain([topic.word()]).collect::<Vec<_>>().join(" ");
            lines.splice(ON_ONE_SCREEN.., [format!("and {at_least}{more} more: `{words}`")]);
        }
        empty.extend(lines.is_empty().then_some(topic.word()));
        parts.extend(section(heading(topic), lines));
    }
    parts.extend((!empty.is_empty()).then(|| format!("Nothing under {}.", empty.join(", "))));
    parts.extend(
        look.is_cut.then(|| "There is more than was looked at. Name an agent to look further.".into()),
    );
    match only {
        Some(_) if parts.is_empty() => {
            return Ok(Err("That cannot be shown here, so ask in private.".into()));
        }
        Some(_) => {}
        None => look.surroundings(&busy, &mut parts).await?,
    }
    Ok(Ok((parts.join("\n\n"), look.data)))
}

fn heading(topic: Topic) -> &'static str {
    match topic {
        Topic::Running => "Running",
        Topic::Waiting => "Waiting",
        Topic::Failed => "Failed in the last day",
        Topic::Uncertain => "Still uncertain",
        Topic::Verified => "Verified in the last day",
        Topic::Memory => "Changed in memory",
        Topic::Grants => "Grants used",
        Topic::Decisions => "Decisions",
    }
}

struct Look<'a> {
    tx: &'a mut Tx,
    viewer: &'a Viewer,
    lately: Lately<'a>,
    most: i64,
    tasks: Vec<Task>,
    data: Value,
    /// There may be more that the viewer could see, beyond what was read.
    is_cut: bool,
}

impl Look<'_> {
    /// None if the topic is not for this viewer.
    async fn at(&mut self, topic: Topic) -> Result<Option<Vec<Item>>> {
        let is_running = |task: &Task| match task.state {
            TaskState::Working => task.reason.is_none(),
            state => matches!(state, TaskState::Converged | TaskState::Stopped),
        };
        Ok(Some(match topic {
            Topic::Running => self.tasks_where(is_running),
            Topic::Waiting => self.waiting().await?,
            Topic::Failed => {
                [self.tasks_where(|it| it.state == TaskState::Paused), self.standing("failed").await?]
                    .concat()
            }
            Topic::Verified => self.standing("verified").await?,
            Topic::Uncertain => {
                let unknown = self.actions_in(ActionState::Unknown).await?;
                self.data["unknown"] = unknown.iter().map(action_json).collect();
                unknown.iter().map(action_item).chain(self.standing("uncertain").await?).collect()
            }
            // An agent learns of memory by recall alone, so that what it has seen can be taken back.
            Topic::Memory if self.viewer.is_agent => return Ok(None),
            Topic::Memory => self.memory().await?,
            Topic::Grants if self.viewer.within_team().is_err() => return Ok(None),
            Topic::Grants => {
                let used = self.tx.grants_used(self.lately).await?;
                let is_cut = used.iter().map(|it| it.uses).sum::<i64>() >= MOST_COUNTED;
                let items = used.iter().take(self.most as usize).map(|it| {
                    let (times, rule) = (wording::count(it.uses, "time"), code(&brief(&it.rule.to_string())));
                    (
                        format!(
                            "{} by {}, {}{times}: {rule}",
                            it.id,
                            it.actor,
                            if is_cut { "at least " } else { "" }
                        ),
                        json!(it),
                    )
                });
                items.collect()
            }
            Topic::Decisions => self.decisions().await?,
        }))
    }

    fn tasks_where(&self, wanted: impl Fn(&Task) -> bool) -> Vec<Item> {
        let tasks = self.tasks.iter().filter(|task| wanted(task));
        tasks.map(|task| (task_line(self.viewer, task), task_json(self.viewer, task))).collect()
    }

    fn concerns(&self, actor: &str) -> bool {
        self.lately.agent.is_none_or(|agent| agent == actor)
    }

    async fn actions_in(&mut self, state: ActionState) -> Result<Vec<Action>> {
        let mut actions = self.tx.actions_in(state).await?;
        actions.retain(|action| self.concerns(&action.call.actor));
        visible(self.tx, self.viewer, actions).await
    }

    async fn standing(&mut self, standing: &str) -> Result<Vec<Item>> {
        let actions = self.tx.actions_standing(standing, self.lately, self.most).await?;
        let is_full = actions.len() as i64 == self.most;
        let actions = visible(self.tx, self.viewer, actions).await?;
        self.is_cut |= is_full && actions.len() <= ON_ONE_SCREEN + 1;
        Ok(actions.iter().map(action_item).collect())
    }

    /// What waits for a person or an agent comes first, and then the tasks that wait for anything else.
    async fn waiting(&mut self) -> Result<Vec<Item>> {
        let agent = self.lately.agent;
        let approvals =
            open_approvals(self.tx, self.viewer, |_, it| agent.is_none_or(|agent| agent == it.call.actor))
                .await?;
        let (mut items, mut explained) = (Vec::new(), Vec::new());
        for (approval, action) in &approvals {
            let on: Vec<_> = approval.asked(&self.tx.team).into_iter().collect();
            let data = json!({ "id": approval.id, "actor": action.call.actor, "task": action.origin.task, "on": on });
            items.push((approval_line(self.tx, approval, action), data));
            explained.extend(action.origin.task);
        }
        self.data["approvals"] = approvals.iter().map(|(approval, _)| approval_json(approval)).collect();
        for action in self.actions_in(ActionState::Pending).await? {
            let (id, actor, on) = (action.id, &action.call.actor, &action.call.resources);
            let asked = ["text", "request"].into_iter().find_map(|key| action.call.args[key].as_str());
            let whom = if on.is_empty() { "a helper".into() } else { on.join(", ") };
            let line = format!(
                "{id} {actor} waits for {whom}: {}",
                code(&brief(asked.unwrap_or(&action.call.tool)))
            );
            items.push((line, json!({ "id": id, "actor": actor, "task": action.origin.task, "on": on })));
            explained.extend(action.origin.task);
        }
        items.extend(self.standing("delayed").await?);
        items.extend(self.tasks_where(|task| match task.state {
            TaskState::Waiting => !explained.contains(&task.id),
            TaskState::Working => task.reason.is_some(),
            state => state == TaskState::TakenOver,
        }));
        Ok(items)
    }

    /// Beliefs come before episodes, of which every piece of work leaves one.
    async fn memory(&mut self) -> Result<Vec<Item>> {
        let Viewer { actor, place, audience, .. } = self.viewer;
        let reader = super::reader(&self.tx.team, actor, place, audience.clone());
        let mut changed =
            self.tx.memories_changed(reader.scopes.as_deref(), self.lately.since, MOST_READ.1).await?;
        changed.retain(|it| {
            reader.may_read(it) && (self.concerns(&it.scope) || self.concerns(&it.source.author))
        });
        changed.sort_by_key(|it| it.kind == MemoryKind::Episodic);
        let now = self.tx.now;
        let item = |it: &Memory| {
            let is_shown = it.is_live() && it.expires_at.is_none_or(|at| at > now);
            let change = match it.state {
                State::Superseded => format!("replaced by {}", wording::ids(&Vec::from_iter(it.successor))),
                State::Forgotten => "forgotten".into(),
                _ if !is_shown => "expired".into(),
                _ if it.is_held() => "held until a person confirms it".into(),
                State::Disputed => format!("in conflict with {}", wording::ids(&Vec::from_iter(it.rival))),
                _ => format!("{}, from {}", it.kind, it.teller.as_ref().unwrap_or(&it.source.author)),
            };
            let text = is_shown.then_some(&it.text);
            let quoted = text.map(|text| format!(": {}", code(&brief(text)))).unwrap_or_default();
            let data =
                json!({ "id": it.id, "scope": it.scope, "kind": it.kind, "state": it.state, "text": text });
            (format!("{} in {} ({change}){quoted}", it.id, it.scope), data)
        };
        Ok(changed.iter().take(self.most as usize).map(item).collect())
    }

    async fn decisions(&mut self) -> Result<Vec<Item>> {
        let decisions = self.tx.decisions(self.lately, self.most).await?;
        let tasks = self.tx.tasks(&Vec::from_iter(decisions.iter().map(|it| it.task))).await?;
        let shows_cost = self.viewer.within_team().is_ok();
        let item = |it: Decision| {
            let task = tasks.iter().find(|task| task.id == it.task && self.viewer.sees_inside(task))?;
            let it = Decision { usd: it.usd.filter(|_| shows_cost), ..it };
            let did = match &it.tools[..] {
                [] => "concluded".into(),
                tools => format!("chose {} ({})", code(&brief(&tools.join(", "))), wording::ids(&it.actions)),
            };
            let cost = it.usd.map(|usd| format!(", for {}", wording::dollars(usd))).unwrap_or_default();
            let mut data = json!(it);
            data["agent"] = task.agent.clone().into();
            Some((
                format!("{} {}: {} ({}) {did}{cost}", task.id, task.agent, it.model, code(&it.maker)),
                data,
            ))
        };
        Ok(decisions.into_iter().filter_map(item).collect())
    }

    /// What was spent, and what keeps work from being done at all.
    async fn surroundings(&mut self, busy: &BTreeSet<String>, parts: &mut Vec<String>) -> Result<()> {
        let (team, since) = (self.tx.team.clone(), self.lately.since);
        let (nodes, shed) = (self.tx.live_nodes().await?, self.tx.skipped_since(since, wording::SHED).await?);
        let held = self.tx.count_held_events().await?;
        let skipped = if self.viewer.is_at_terminal() {
            self.tx.recent_skips(since, ON_ONE_SCREEN as i64).await?
        } else {
            Vec::new()
        };
        let spent = if self.viewer.within_team().is_ok() {
            self.tx.models_used(self.lately).await?
        } else {
            Vec::new()
        };
        let each = spent.iter().map(|it| {
            format!("{} on {} in {}", wording::dollars(it.usd), it.model, wording::count(it.calls, "call"))
        });
        let over = match spent.iter().map(|it| it.calls).sum::<i64>() {
            MOST_COUNTED.. => format!("the last {MOST_COUNTED} calls"),
            _ => "the last day".into(),
        };
        let agents: Vec<_> = team.all(Kind::Agent).filter(|agent| self.concerns(&agent.name)).collect();
        let asleep = agents
            .iter()
            .map(|it| it.name.as_str())
            .filter(|it| team.hold(it).is_none() && !busy.contains(*it));
        let asleep: Vec<_> = asleep.collect();
        let holds = team.roster.holds.iter().filter(|hold| hold.actor == ALL || self.concerns(&hold.actor));

        parts.splice(
            ..0,
            (nodes == 0).then(|| "No node is running, so work waits. Start one with `steward run`.".into()),
        );
        let more = [
            (!spent.is_empty()).then(|| format!("Spent in {over}: {}.", each.collect::<Vec<_>>().join(", "))),
            section("Skipped", skipped.iter().map(|skip| format!("{} {}", skip.id, brief(&skip.why)))),
            (held > 0)
                .then(|| format!("Held since a restore: {}. See `gap`.", wording::count(held, "event"))),
            (shed > 0).then(|| {
                format!(
                    "In the last day, {} from strangers went over their quota and woke nobody.",
                    wording::count(shed, "event")
                )
            }),
            section(
                "On hold",
                holds.map(|it| {
                    let who = if it.actor == "all" { "all agents" } else { &it.actor };
                    format!("{who}, {} by {}", if it.retired { "retired" } else { "paused" }, it.by)
                }),
            ),
            (!asleep.is_empty()).then(|| format!("Asleep: {}.", brief(&asleep.join(", ")))),
            agents.is_empty().then(|| "No agent is defined.".into()),
        ];
        parts.extend(more.into_iter().flatten());
        let agents = agents.iter().map(|agent| {
            let (state, manager) = (team.state(&agent.name), team.manager(&agent.name));
            json!({ "name": agent.name, "state": state, "manager": manager, "version": agent.version })
        });
        self.data["agents"] = agents.collect();
        (self.data["nodes"], self.data["shed"]) = (nodes.into(), shed.into());
        (self.data["skipped"], self.data["spent"]) = (json!(skipped), json!(spent));
        Ok(())
    }
}

fn action_item(action: &Action) -> Item {
    (action_line(action), action_json(action))
}
