//! Runs commands, a person's or an agent's, each as an action behind the gate.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;
use steward_api::Place;

use super::Ledger;
use super::lifecycle::stoppable;
use crate::domain::action::{Action, ActionState, Done, Origin, Verification};
use crate::domain::approval::Vote;
use crate::domain::command::Command;
use crate::domain::id::ActionId;
use crate::domain::wording;
use crate::report::{self, Viewer};
use crate::store::Tx;
use crate::tools::reminders;

/// Whom a command is about, for the gate.
#[derive(Default)]
pub(super) struct Concern {
    pub actors: Vec<String>,
    /// Whoever typed it asked for, set or gave all that it touches.
    pub own: bool,
}

pub(super) async fn concern(tx: &mut Tx, command: &Command, by: &str, origin: &Origin) -> Result<Concern> {
    let is_person = tx.team.is_person(by);
    let about = |actor: Option<String>| Concern { actors: Vec::from_iter(actor), own: false };
    let own = |own| Concern { actors: Vec::new(), own };
    Ok(match command {
        Command::Stop { task } => {
            let mut concern = own(true);
            for task in stoppable(tx, *task, origin).await? {
                let waiting = tx.waiting_requesters(task.id).await?;
                concern.own &= task.requesters.iter().chain(&waiting).any(|requester| requester == by);
                concern.actors.push(task.agent);
            }
            concern
        }
        // What is under way is not just anyone's to end.
        Command::New { .. } => {
            let stop = Box::pin(concern(tx, &Command::Stop { task: None }, by, origin)).await?;
            Concern { own: is_person && stop.own, ..stop }
        }
        Command::Retry { task, .. } => match tx.task(*task).await? {
            Some(task) => Concern {
                own: is_person && task.requesters.iter().any(|it| it == by),
                actors: vec![task.agent],
            },
            None => Concern::default(),
        },
        Command::Undo { actions } => {
            let actors: BTreeSet<_> =
                tx.actions(actions).await?.into_iter().map(|action| action.call.actor).collect();
            Concern { actors: actors.into_iter().collect(), own: false }
        }
        Command::Takeover { task } | Command::Handback { task, .. } => {
            about(tx.task(*task).await?.map(|task| task.agent))
        }
        Command::Approve { approval, .. } | Command::Deny { approval, .. } => {
            match tx.approvals_under(*approval).await?.pop() {
                Some(approval) => about(tx.action(approval.action).await?.map(|action| action.call.actor)),
                None => Concern::default(),
            }
        }
        Command::Resolve { action, .. } | Command::Adopt { action } => {
            about(tx.action(*action).await?.map(|action| action.call.actor))
        }
        Command::Wake { agent, .. }
        | Command::Pause { agent }
        | Command::Resume { agent, .. }
        | Command::Retire { agent } => about(Some(agent.to_lowercase())),
        Command::FindRoutines {} => own(is_person),
        Command::RetireRoutine { routine } => match tx.routine_named(routine).await? {
            Some(routine) => Concern { actors: routine.head.agents, own: false },
            None => own(true),
        },
        Command::Give(gift) => about(Some(gift.to.to_lowercase())),
        Command::Revoke { grant } => match tx.grant(*grant).await? {
            Some(grant) => {
                let mut parties = grant.giver.iter().chain(&grant.approvers).chain([&grant.holder]);
                Concern { own: parties.any(|party| party == by), actors: vec![grant.holder.clone()] }
            }
            None => own(true),
        },
        Command::Remind { who, .. } => {
            let target = reminders::target(by, who);
            Concern { own: is_person && tx.team.agent(&target).is_none(), actors: vec![target] }
        }
        Command::Cancel { schedule } => match tx.lock_schedule(*schedule).await? {
            Some(schedule) => {
                Concern { own: schedule.owner == by || schedule.target == by, actors: vec![schedule.target] }
            }
            None => own(true),
        },
        Command::PinStatus { .. } | Command::UnpinStatus {} | Command::Digest { .. } => own(is_person),
        // Whose a shortcut is, is for the shortcut to say.
        Command::Accept { .. } | Command::Decline { .. } | Command::RemoveShortcut { .. } => own(is_person),
        Command::Unlink { .. } | Command::Away { .. } | Command::Back {} | Command::Answer { .. } => {
            own(is_person)
        }
        _ => super::memory::concern(tx, command, by).await?,
    })
}

impl Ledger {
    pub async fn viewer(&self, tx: &mut Tx, actor: &str, place: &Place) -> Result<Viewer> {
        let (zone, is_agent) = (tx.team.zone(actor), tx.team.agent(actor).is_some());
        Ok(Viewer {
            zone,
            is_agent,
            actor: actor.into(),
            place: place.clone(),
            audience: self.audience(tx, place).await?,
        })
    }

    pub async fn command(
        &self,
        tx: &mut Tx,
        actor: &str,
        command: &Command,
        origin: Origin,
    ) -> Result<Action> {
        let command = &super::memory::placed(tx, command, actor).await?;
        let concern = concern(tx, command, actor, &origin).await?;
        self.submit(tx, command.proposal(actor, concern.actors), origin).await
    }

    /// What a command changes is on record as its doing.
    pub(super) async fn run_command(
        &self,
        tx: &mut Tx,
        action: &mut Action,
        command: Command,
    ) -> Result<Done> {
        tx.plan_as_usual().await?;
        if action.call.tool.starts_with("report.") {
            return self.obey(tx, action, command).await;
        }
        let needed = match &command {
            Command::Undo { actions } => tx.first_pruned(actions).await?,
            Command::Adopt { action } => tx.first_pruned(&[*action]).await?,
            _ => None,
        };
        if let Some(id) = needed {
            return Ok(Err(format!("The details of {id} have been pruned, so nothing was done.")));
        }
        tx.act_as(Some(action.id)).await?;
        let done = Box::pin(self.obey(tx, action, command)).await?;
        tx.act_as(None).await.map(|()| done)
    }

    async fn obey(&self, tx: &mut Tx, action: &mut Action, command: Command) -> Result<Done> {
        let viewer = self.viewer(tx, &action.call.actor, &action.origin.place).await?;
        let (actor, audience, is_agent) = (viewer.actor.clone(), viewer.audience.clone(), viewer.is_agent);
        let vote = |approves, reason, always| Vote { person: actor.clone(), approves, reason, always };
        match command {
            Command::Help {} => report::help(tx, &viewer).await,
            Command::Shortcuts {} => report::shortcuts(tx, &viewer).await,
            Command::Status { agent, only } => report::status(tx, &viewer, agent.as_deref(), only).await,
            Command::Agents {} => Ok(report::agents(&tx.team)),
            Command::Inbox {} => report::inbox(tx, &viewer, &self.memory).await,
            Command::Why { subject } => report::why(tx, &viewer, subject).await,
            Command::Schedules {} => report::schedules(tx, &viewer).await,
            Command::Whoami {} => report::whoami(tx, &viewer).await,
            Command::Grants { actor } => report::grants(tx, &viewer, actor.as_deref()).await,
            Command::Usage { over } => report::usage(tx, &viewer, over).await,
            Command::Routines {} => {
                let routines = tx.latest_routines().await?;
                Box::pin(self.sweep(tx, routines)).await?;
                report::routines(tx, &viewer).await
            }
            Command::FindRoutines {} => self.queue_mining(tx).await,
            Command::RetireRoutine { routine } => self.retire_routine(tx, &actor, &routine).await,
            Command::Shadow { agent } => report::shadow(tx, &viewer, &agent.to_lowercase()).await,
            Command::Scorecards { agent, over } => {
                report::scorecards(tx, &viewer, agent.as_deref(), over).await
            }
            Command::PinStatus { .. } | Command::Digest { .. } if is_agent => {
                Ok(Err("That is for people.".into()))
            }
            Command::PinStatus { agent } => self.pin_status(tx, action, agent.as_deref()).await,
            Command::UnpinStatus {} => self.unpin_status(tx, &viewer.place).await,
            Command::Digest { report, when } => self.set_digest(tx, action, &report, &when).await,

            Command::Approve { approval, always } => {
                self.vote(tx, action, approval, vote(true, None, always)).await
            }
            Command::Deny { approval, reason } => {
                self.vote(tx, action, approval, vote(false, reason, None)).await
            }
            Command::Adopt { action: id } => self.adopt(tx, action, id).await,
            Command::Resolve { action: id, done } => self.resolve(tx, &actor, id, done).await,
            Command::Undo { actions } => self.undo_for(tx, action, &actions).await,
            Command::Undoable { agent, since } => self.undoable(tx, &viewer, &agent, since).await,
            Command::Retry { task, note } => self.retry(tx, action, task, note).await,
            Command::Give(gift) => self.give(tx, &actor, gift).await,
            Command::Revoke { grant } => self.revoke(tx, grant).await,
            Command::Accept { .. } | Command::Decline { .. } | Command::RemoveShortcut { .. } if is_agent => {
                Ok(Err("That is for people.".into()))
            }
            Command::Accept { shortcut, name, lasts } => {
                self.accept_shortcut(tx, action, shortcut, (name, lasts)).await
            }
            Command::Decline { shortcut } => self.decline_shortcut(tx, &actor, shortcut).await,
            Command::RemoveShortcut { shortcut } => self.remove_shortcut(tx, &actor, &shortcut).await,

            Command::Stop { task } => self.stop(tx, action, task).await,
            Command::New { from } => self.start_clean(tx, action, &audience, from).await,
            Command::Takeover { task } => self.take_over(tx, action, &viewer, task).await,
            Command::Handback { task, note } => self.hand_back(tx, action, task, note).await,
            Command::Wake { agent, note } => {
                reminders::wake(tx, action, audience, &agent, note.as_deref()).await
            }
            Command::Pause { agent } => self.pause(tx, &actor, &agent.to_lowercase()).await,
            Command::Resume { agent, skip } => self.resume(tx, &agent.to_lowercase(), skip).await,
            Command::Retire { agent } => self.retire(tx, &actor, &agent.to_lowercase()).await,
            Command::Gap {} => report::gap(tx, &viewer).await,
            Command::ReleaseGap { events } => self.decide_gap(tx, &events, true).await,
            Command::DropGap { events } => self.decide_gap(tx, &events, false).await,

            Command::Remind { who, when, text } => {
                reminders::remind(tx, action, audience, &who, &when, &text).await
            }
            Command::Cancel { schedule } => reminders::cancel(tx, schedule).await,
            Command::Remember(belief) | Command::Share(belief) => self.remember(tx, action, belief).await,
            Command::Search { query } => self.search(tx, action, query.as_deref(), None).await,
            Command::Confirm(_) if is_agent => Ok(Err("That is for people.".into())),
            Command::Confirm(selection) => self.confirm(tx, action, &selection).await,
            Command::Forget(selection) => self.forget(tx, action, &selection).await,
            Command::Pin { memory, pinned } => self.pin(tx, action, memory, pinned).await,
            Command::Link { .. } | Command::Away { .. } if is_agent => Ok(Err("That is for people.".into())),
            Command::Link { code: None } => self.offer_link(tx, action).await,
            Command::Link { code: Some(code) } => self.confirm_link(tx, &actor, &code).await,
            Command::Unlink { account } => self.unlink(tx, &actor, &account).await,
            Command::Away { until, cover } => self.go_away(tx, &actor, &until, &cover).await,
            Command::Back {} => self.come_back(tx, &actor).await,
            Command::Answer { question, text } => self.take_answer(tx, action, question, &text).await,
        }
    }

    async fn resolve(&self, tx: &mut Tx, by: &str, id: ActionId, done: bool) -> Result<Done> {
        if tx.action(id).await?.is_none() {
            return Ok(Err(format!("There is no action {id}.")));
        }
        let mut action = tx.lock_action(id).await?;
        if action.state != ActionState::Unknown {
            return Ok(Err(format!("{id} is not in doubt: it {}.", wording::standing(&action))));
        }
        if action.call.actor == by {
            return Ok(Err(format!("{id} is {by}'s own, so somebody else has to look.")));
        }
        let (state, word) =
            if done { (ActionState::Succeeded, "done") } else { (ActionState::Failed, "not done") };
        // A person's word is not a read of the world.
        action.verification = done.then_some(Verification::Unverified);
        self.settle(tx, &mut action, state, Some(format!("{by} resolved it as {word}"))).await?;
        Ok(Ok((format!("{id} is resolved as {word}."), json!({ "action": id, "state": state }))))
    }
}
