//! Taking work out of an agent's hands, and giving it back.

use anyhow::Result;
use serde_json::json;
use steward_api::{Audience, Risk};

use super::delegation::inherit;
use super::{Ledger, Notice};
use crate::domain::action::{Action, ActionState, Done, Origin};
use crate::domain::command::Subject;
use crate::domain::event::Event;
use crate::domain::history::Entry;
use crate::domain::id::TaskId;
use crate::domain::prompt;
use crate::domain::task::{Delivery, Task, TaskState};
use crate::domain::team::{ALL, Hold};
use crate::domain::text::{brief, code};
use crate::domain::wording;
use crate::report::{self, Viewer};
use crate::store::{JobKind, Tx};

/// The named task, or those of the place, but for the one that gives the command and those above it.
async fn tasks_meant(tx: &mut Tx, named: Option<TaskId>, origin: &Origin) -> Result<Vec<Task>> {
    let mut tasks = match named {
        Some(id) => Vec::from_iter(tx.task(id).await?),
        None => tx.tasks_at(&origin.place).await?,
    };
    if let Some(own) = origin.task {
        let above = tx.task(own).await?.map(|task| task.ancestors).unwrap_or_default();
        tasks.retain(|task| task.id != own && !above.contains(&task.id));
    }
    Ok(tasks)
}

/// Those of them that have anything under way.
pub(super) async fn stoppable(tx: &mut Tx, named: Option<TaskId>, origin: &Origin) -> Result<Vec<Task>> {
    let mut under_way = Vec::new();
    for task in tasks_meant(tx, named, origin).await? {
        let is_live =
            !matches!(task.state, TaskState::Converged | TaskState::Stopped) || task.ready_at.is_some();
        if is_live || tx.is_waiting(&task).await? || !tx.unfinished_actions(task.id).await?.is_empty() {
            under_way.push(task);
        }
    }
    Ok(under_way)
}

impl Ledger {
    pub(super) async fn stop(&self, tx: &mut Tx, command: &Action, named: Option<TaskId>) -> Result<Done> {
        let tasks = stoppable(tx, named, &command.origin).await?;
        if tasks.is_empty() {
            return Ok(Err(match named {
                Some(id) if tx.task(id).await?.is_some() => format!("{id} has nothing under way."),
                Some(id) => format!("There is no task {id}."),
                None => "Nothing is under way here. To stop work elsewhere, name it: `stop T-3`.".into(),
            }));
        }
        let mut lines = Vec::new();
        for task in &tasks {
            let (_, left) = self
                .halt(tx, task.id, TaskState::Stopped, format!("stopped by {}", command.call.actor))
                .await?;
            lines.push(format!("Stopped {}'s task {}.{left}", task.agent, task.id));
        }
        Ok(Ok((lines.join("\n"), json!({ "stopped": tasks.iter().map(|task| task.id).collect::<Vec<_>>() }))))
    }

    /// Ends the wake-up, so that a model's turn in flight is thrown away, and cancels all that has not left,
    /// in the tasks beneath it too. Gives the task, and what became of its actions in words.
    async fn halt(
        &self,
        tx: &mut Tx,
        id: TaskId,
        state: TaskState,
        reason: String,
    ) -> Result<(Task, String)> {
        let mut task = tx.lock_task(id).await?;
        (task.state, task.reason, task.ready_at) = (state, Some(reason.clone()), None);
        (task.wakeup, task.vitals.closing) = (task.wakeup + 1, None);
        self.memory.recount(tx, &task).await?;
        tx.append(id, &Entry::Rest { state, reason: reason.clone() }).await?;
        if state == TaskState::Stopped {
            tx.drop_deliveries(id, false).await?;
        }
        tx.end_wait(&task).await?;

        let mut left = String::new();
        for unfinished in tx.unfinished_actions(id).await? {
            let mut action = tx.lock_action(unfinished.id).await?;
            action.stopped = true;
            if action.state == ActionState::Sent {
                tx.save_action(&mut action, None).await?;
                let fate = match self.workspaces.serves(&action.call) && action.call.risk == Risk::Sandbox {
                    true => "is being killed",
                    false => "had already left, and may still take effect",
                };
                left.push_str(&format!(" {} {fate}.", action.id));
                continue;
            }
            self.settle(tx, &mut action, ActionState::Cancelled, Some(reason.clone())).await?;
            match tx.task_serving(id, action.id).await? {
                Some(child) => left
                    .push_str(&Box::pin(self.halt(tx, child, TaskState::Stopped, reason.clone())).await?.1),
                None => left.push_str(&format!(" {} will not run.", action.id)),
            }
        }
        tx.save_task(&task).await?;
        self.conclude_child(tx, &task).await?;
        Ok((task, left))
    }

    /// Ends the tasks that an agent whose definition is gone does for others, who would wait for ever.
    pub(super) async fn abandon_children(&self, tx: &mut Tx, agent: &str) -> Result<()> {
        for task in tx.open_tasks_of(agent).await?.iter().filter(|task| task.serves.is_some()) {
            self.halt(tx, task.id, TaskState::Stopped, format!("stopped, since {agent} is suspended"))
                .await?;
        }
        Ok(())
    }

    /// The old tasks keep their history. The new ones have read nothing, unless they follow up on one.
    pub(super) async fn start_clean(
        &self,
        tx: &mut Tx,
        command: &Action,
        audience: &Audience,
        from: Option<TaskId>,
    ) -> Result<Done> {
        let place = &command.origin.place;
        let earlier = match from {
            Some(id) => match tx
                .task(id)
                .await?
                .filter(|task| task.may_be_shown(place, audience) || task.place == *place)
            {
                Some(task) => Some(task),
                None => return Ok(Err(format!("There is no {id} that can be followed up here."))),
            },
            None => None,
        };
        let mut text = String::from("The next message here starts clean.");
        for task in stoppable(tx, None, &command.origin).await? {
            let reason = format!("replaced by {}", command.call.actor);
            text.push_str(&self.halt(tx, task.id, TaskState::Stopped, reason).await?.1);
        }
        for task in tasks_meant(tx, None, &command.origin).await? {
            let task = tx.lock_task(task.id).await?;
            tx.save_task(&Task { ended: true, ..task }).await?;
        }
        let Some(earlier) = earlier else { return Ok(Ok((text, json!({})))) };
        let id = tx.open_task(&earlier.agent, place, audience).await?;
        let mut task = tx.lock_task(id).await?;
        inherit(tx, &mut task, earlier.id).await?;
        tx.save_task(&task).await?;
        Ok(Ok((
            format!("{} will follow up on {} here, in {id}.", earlier.agent, earlier.id),
            json!({ "task": id }),
        )))
    }

    pub(super) async fn take_over(
        &self,
        tx: &mut Tx,
        command: &Action,
        viewer: &Viewer,
        id: TaskId,
    ) -> Result<Done> {
        let is_free = |task: &Task| task.state != TaskState::TakenOver && !task.ended;
        if !tasks_meant(tx, Some(id), &command.origin).await?.iter().any(is_free) {
            return Ok(Err(format!("There is no task {id} to take over.")));
        }
        let (task, left) =
            self.halt(tx, id, TaskState::TakenOver, format!("taken over by {}", command.call.actor)).await?;
        let so_far = report::why(tx, viewer, Subject::Task(id)).await?.map(|(text, _)| text);
        let so_far = so_far.unwrap_or_else(|_| format!("Ask `why {id}` in private to see what it has done."));
        let text = format!(
            "{id} is yours until `handback {id}`; {} does nothing there.{left}\n\n{so_far}",
            task.agent
        );
        Ok(Ok((text, json!({ "task": id }))))
    }

    pub(super) async fn hand_back(
        &self,
        tx: &mut Tx,
        command: &Action,
        id: TaskId,
        note: Option<String>,
    ) -> Result<Done> {
        if tx.task(id).await?.is_none_or(|task| task.state != TaskState::TakenOver) {
            return Ok(Err(format!("{id} has not been taken over.")));
        }
        let (task, by) = (tx.lock_task(id).await?, &command.call.actor);
        let since = tx.taken_over_at(id).await?;
        let meanwhile = tx.events_after(&task.place, since, 20).await?;
        let summary = prompt::handed_back(by, &meanwhile);
        let event =
            Event::internal("task.handed_back", tx.now, task.place.clone(), task.audience.clone(), summary);
        let mut event = Event { actor: Some(by.clone()), text: note, ..event.caused_by(command) };
        tx.save_task(&Task { state: TaskState::Converged, reason: None, ..task.clone() }).await?;
        let (answers, post_to) = (Some(task.answers), Some(task.post_to.to_string()));
        tx.raise(
            id,
            &mut event,
            &Delivery { answers, post_to, requesters: command.requesters(), ..Delivery::default() },
        )
        .await?;
        Ok(Ok((format!("{} has {id} again.", task.agent), json!({ "task": id }))))
    }

    pub(super) async fn pause(&self, tx: &mut Tx, by: &str, agent: &str) -> Result<Done> {
        if let Err(why) = check_agent(tx, agent) {
            return Ok(Err(why));
        }
        if tx.team.is_retired(agent) {
            return Ok(Err(format!("{agent} is retired.")));
        }
        tx.set_hold(&Hold { actor: agent.into(), retired: false, by: by.into() }).await?;
        let text =
            format!("Paused {agent}. It does nothing more, and its events wait until `resume {agent}`.");
        Ok(Ok((text, json!({ "agent": agent }))))
    }

    pub(super) async fn resume(&self, tx: &mut Tx, agent: &str, skip: bool) -> Result<Done> {
        if tx.team.roster.holds.iter().all(|hold| hold.actor != agent) {
            let why = if tx.team.hold(agent).is_some() {
                "All agents are paused; say `resume all`.".into()
            } else {
                format!("{agent} is not paused.")
            };
            return Ok(Err(check_agent(tx, agent).err().unwrap_or(why)));
        }
        let before = tx.team.clone();
        tx.lift_hold(agent).await?;
        let (team, mut dropped) = (tx.team.clone(), 0);
        let freed = team
            .agents()
            .map(|it| it.name.as_str())
            .filter(|it| before.hold(it).is_some() && team.hold(it).is_none());
        for agent in freed.collect::<Vec<_>>() {
            for task in tx.open_tasks_of(agent).await?.iter().filter(|task| skip && task.serves.is_none()) {
                dropped += tx.drop_deliveries(task.id, true).await?;
            }
            for lane in tx.lanes_of(agent).await? {
                tx.enqueue(JobKind::Perform, lane, tx.now).await?;
            }
            tx.requeue_agent(agent).await?;
        }
        let skipped = if skip {
            format!(" Dropped {} that waited.", wording::count(dropped as i64, "event"))
        } else {
            String::new()
        };
        Ok(Ok((format!("Resumed {agent}.{skipped}"), json!({ "agent": agent, "dropped": dropped }))))
    }

    pub(super) async fn retire(&self, tx: &mut Tx, by: &str, agent: &str) -> Result<Done> {
        let team = tx.team.clone();
        if let Err(why) = team.agent_named(agent).and_then(|_| {
            (by != agent && !team.is_retired(agent))
                .then_some(())
                .ok_or(format!("{agent} cannot be retired now."))
        }) {
            return Ok(Err(why));
        }
        let mut open = Vec::new();
        for task in tx.open_tasks_of(agent).await? {
            let (_, left) = self.halt(tx, task.id, TaskState::Stopped, format!("retired by {by}")).await?;
            let asked = task.requirements.last().map(|asked| format!(": {}", code(&brief(asked))));
            open.push(format!(
                "- {} in {}{}{left}",
                task.id,
                code(task.place.as_str()),
                asked.unwrap_or_default()
            ));
        }
        for schedule in tx.schedules(Some(agent)).await?.iter().filter(|schedule| schedule.interest.is_none())
        {
            tx.reschedule(schedule.id, None).await?;
        }
        tx.set_hold(&Hold { actor: agent.into(), retired: true, by: by.into() }).await?;
        tx.end_grants(None, Some(agent)).await?;
        self.ask_newcomers(tx, &team).await?;
        let work = if open.is_empty() {
            "It had no open work.".into()
        } else {
            format!("Its open work is yours:\n\n{}", open.join("\n"))
        };
        self.tell(
            tx,
            team.manager(agent),
            Notice::new(format!("{by} retired {agent}. {work}")).titled(format!("{agent} is retired")),
        )
        .await?;
        Ok(Ok((
            format!(
                "Retired {agent}. Its history stays, and {} has been told of its open work.",
                team.manager(agent)
            ),
            json!({ "agent": agent }),
        )))
    }
}

fn check_agent(tx: &Tx, agent: &str) -> Result<(), String> {
    if agent == ALL { Ok(()) } else { tx.team.agent_named(agent).map(drop) }
}
