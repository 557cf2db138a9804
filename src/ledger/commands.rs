//! Runs people's commands, each as an action behind the gate.

use anyhow::Result;
use serde_json::json;
use steward_api::Place;

use super::Ledger;
use crate::domain::action::{Action, ActionState, Done, Origin, Verification};
use crate::domain::approval::Vote;
use crate::domain::command::Command;
use crate::domain::event::Event;
use crate::domain::history::Entry;
use crate::domain::id::{ActionId, TaskId};
use crate::domain::task::{Task, TaskState};
use crate::domain::wording;
use crate::report::{self, Viewer};
use crate::store::Tx;
use crate::tools::reminders;

/// Whom a command is about, for the gate.
#[derive(Default)]
pub(super) struct Concern {
    actors: Vec<String>,
    /// Whoever typed it asked for, or set, all that it touches.
    pub own: bool,
}

pub(super) async fn concern(tx: &mut Tx, command: &Command, by: &str, place: &Place) -> Result<Concern> {
    let about = |actor: Option<String>| Concern { actors: Vec::from_iter(actor), own: false };
    Ok(match command {
        Command::Stop { task } => {
            let mut concern = Concern { actors: Vec::new(), own: true };
            for task in stoppable(tx, *task, place).await? {
                let waiting = tx.waiting_requesters(task.id).await?;
                concern.own &= task.requesters.iter().chain(&waiting).any(|requester| requester == by);
                concern.actors.push(task.agent);
            }
            concern
        }
        Command::Approve { approval } | Command::Deny { approval, .. } => match tx.approval(*approval).await?
        {
            Some(approval) => about(tx.action(approval.action).await?.map(|action| action.call.actor)),
            None => Concern::default(),
        },
        Command::Resolve { action, .. } => about(tx.action(*action).await?.map(|action| action.call.actor)),
        Command::Wake { agent, .. } => about(Some(agent.to_lowercase())),
        Command::Remind { who, .. } => {
            let target = reminders::target(by, who);
            Concern { own: tx.team.is_person(by) && tx.team.agent(&target).is_none(), actors: vec![target] }
        }
        Command::Cancel { schedule } => match tx.lock_schedule(*schedule).await? {
            Some(schedule) => {
                Concern { own: schedule.owner == by || schedule.target == by, actors: vec![schedule.target] }
            }
            None => Concern { actors: Vec::new(), own: true },
        },
        Command::Unlink { .. } | Command::Away { .. } | Command::Back {} | Command::Answer { .. } => {
            Concern { actors: Vec::new(), own: tx.team.is_person(by) }
        }
        Command::Link { .. }
        | Command::Whoami {}
        | Command::Help {}
        | Command::Status { .. }
        | Command::Inbox {}
        | Command::Why { .. }
        | Command::Schedules {} => Concern::default(),
    })
}

/// The named task, or those of the place, that have anything under way.
async fn stoppable(tx: &mut Tx, named: Option<TaskId>, place: &Place) -> Result<Vec<Task>> {
    let tasks = match named {
        Some(id) => Vec::from_iter(tx.task(id).await?),
        None => tx.tasks_at(place).await?,
    };
    let mut under_way = Vec::new();
    for task in tasks {
        let is_live = task.is_active() || task.state == TaskState::Paused || task.ready_at.is_some();
        if is_live || tx.is_waiting(&task).await? || !tx.unfinished_actions(task.id).await?.is_empty() {
            under_way.push(task);
        }
    }
    Ok(under_way)
}

impl Ledger {
    /// Submits the command that `actor` gave in this event.
    pub async fn command(
        &self,
        tx: &mut Tx,
        actor: &str,
        command: &Command,
        event: &Event,
    ) -> Result<Action> {
        let concern = concern(tx, command, actor, &event.place).await?;
        let origin = Origin { cause: Some(event.id), depth: event.depth, ..Origin::at(event.place.clone()) };
        self.submit(tx, command.proposal(actor, concern.actors), origin).await
    }

    pub(super) async fn run_command(&self, tx: &mut Tx, action: &Action, command: Command) -> Result<Done> {
        let (actor, place) = (action.call.actor.clone(), action.origin.place.clone());
        let audience = self.audience(tx, &place).await?;
        let vote = |approves, reason| Vote { person: actor.clone(), approves, reason };
        let viewer =
            Viewer { zone: tx.team.zone(&actor), actor: actor.clone(), place, audience: audience.clone() };
        match command {
            Command::Help {} => Ok(Ok((wording::HELP.into(), json!({ "help": wording::HELP })))),
            Command::Status { agent } => report::status(tx, &viewer, agent.as_deref()).await,
            Command::Inbox {} => report::inbox(tx, &viewer).await,
            Command::Why { subject } => report::why(tx, &viewer, subject).await,
            Command::Schedules {} => report::schedules(tx, &viewer).await,
            Command::Approve { approval } => self.vote(tx, action, approval, vote(true, None)).await,
            Command::Deny { approval, reason } => self.vote(tx, action, approval, vote(false, reason)).await,
            Command::Stop { task } => self.stop(tx, action, task).await,
            Command::Resolve { action: id, done } => self.resolve(tx, &actor, id, done).await,
            Command::Wake { agent, note } => {
                reminders::wake(tx, action, audience, &agent, note.as_deref()).await
            }
            Command::Remind { who, when, text } => {
                reminders::remind(tx, action, audience, &who, &when, &text).await
            }
            Command::Cancel { schedule } => reminders::cancel(tx, schedule).await,
            Command::Whoami {} => report::whoami(tx, &viewer).await,
            Command::Link { code: None } => self.offer_link(tx, action).await,
            Command::Link { code: Some(code) } => self.confirm_link(tx, &actor, &code).await,
            Command::Unlink { account } => self.unlink(tx, &actor, &account).await,
            Command::Away { until, cover } => self.go_away(tx, &actor, &until, &cover).await,
            Command::Back {} => self.come_back(tx, &actor).await,
            Command::Answer { question, text } => self.take_answer(tx, action, question, &text).await,
        }
    }

    async fn stop(&self, tx: &mut Tx, command: &Action, named: Option<TaskId>) -> Result<Done> {
        let tasks = stoppable(tx, named, &command.origin.place).await?;
        if tasks.is_empty() {
            return Ok(Err(match named {
                Some(id) if tx.task(id).await?.is_some() => format!("{id} has nothing under way."),
                Some(id) => format!("There is no task {id}."),
                None => "Nothing is under way here. To stop work elsewhere, name it: `stop T-3`.".into(),
            }));
        }
        let mut lines = Vec::new();
        for task in &tasks {
            lines.push(self.stop_task(tx, task.id, &command.call.actor).await?);
        }
        Ok(Ok((lines.join("\n"), json!({ "stopped": tasks.iter().map(|task| task.id).collect::<Vec<_>>() }))))
    }

    /// Ends the wake-up, so that a model's turn in flight is thrown away, and cancels all that has not left.
    async fn stop_task(&self, tx: &mut Tx, id: TaskId, by: &str) -> Result<String> {
        let mut task = tx.lock_task(id).await?;
        let reason = format!("stopped by {by}");
        (task.state, task.reason, task.ready_at) = (TaskState::Stopped, Some(reason.clone()), None);
        task.wakeup += 1;
        tx.append(id, &Entry::Rest { state: task.state, reason: reason.clone() }).await?;
        tx.drop_deliveries(id).await?;
        tx.end_wait(&task).await?;

        let mut text = format!("Stopped {}'s task {id}.", task.agent);
        for unfinished in tx.unfinished_actions(id).await? {
            let mut action = tx.lock_action(unfinished.id).await?;
            action.stopped = true;
            if action.state == ActionState::Sent {
                tx.save_action(&mut action, None).await?;
                text.push_str(&format!(" {} had already left, and may still take effect.", action.id));
            } else {
                self.settle(tx, &mut action, ActionState::Cancelled, Some(reason.clone())).await?;
                text.push_str(&format!(" {} will not run.", action.id));
            }
        }
        tx.save_task(&task).await?;
        Ok(text)
    }

    async fn resolve(&self, tx: &mut Tx, by: &str, id: ActionId, done: bool) -> Result<Done> {
        if tx.action(id).await?.is_none() {
            return Ok(Err(format!("There is no action {id}.")));
        }
        let mut action = tx.lock_action(id).await?;
        if action.state != ActionState::Unknown {
            return Ok(Err(format!("{id} is not in doubt: it {}.", wording::standing(&action))));
        }
        let (state, word) =
            if done { (ActionState::Succeeded, "done") } else { (ActionState::Failed, "not done") };
        // A person's word is not a read of the world.
        action.verification = done.then_some(Verification::Unverified);
        self.settle(tx, &mut action, state, Some(format!("{by} resolved it as {word}"))).await?;
        Ok(Ok((format!("{id} is resolved as {word}."), json!({ "action": id, "state": state }))))
    }
}
