//! The end of an action's life, and who hears of it.

use anyhow::Result;

use super::requests::open_items;
use super::{Ledger, Notice};
use crate::domain::action::{Action, ActionState, Origin, Progress, Purpose, REPLY, Verification};
use crate::domain::approval::ApprovalState;
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::interest::Priority;
use crate::domain::task::Delivery;
use crate::domain::team::OPERATOR;
use crate::domain::{prompt, routine, wording};
use crate::store::{JobKind, Tx};
use crate::tools;

impl Ledger {
    /// Gives the action its outcome.
    pub(super) async fn settle(
        &self,
        tx: &mut Tx,
        action: &mut Action,
        state: ActionState,
        note: Option<String>,
    ) -> Result<()> {
        let was_question = action.state == ActionState::Pending;
        if state == ActionState::Succeeded && !super::checks::postconditions(&tx.team, action).is_empty() {
            action.verification = Some(Verification::Checking);
            tx.enqueue(JobKind::Verify, action.id, tx.now).await?;
        }
        self.mark(tx, action, state, note).await?;
        if action.call.tool == routine::ADOPT {
            self.decline_routine(tx, action).await?;
        }
        if was_question {
            let news = Notice::new(format!(
                "{} is closed: {}.",
                action.id,
                action.note.as_deref().unwrap_or_default()
            ));
            self.edit_copies(tx, &action.id.to_string(), &news).await?;
        }
        if matches!(state, ActionState::Denied | ActionState::Shadowed | ActionState::Cancelled)
            && let Some(mut approval) = tx.approval_of(action.id).await?
            && matches!(approval.state, ApprovalState::Open | ApprovalState::Approved)
        {
            self.close(tx, action, &mut approval, ApprovalState::Cancelled, None).await?;
        }
        self.spread(tx, action).await
    }

    /// Tells whoever waits for the action, or answers for it, how it stands now.
    pub(super) async fn spread(&self, tx: &mut Tx, action: &Action) -> Result<()> {
        let Origin { purpose, subject, .. } = action.origin;
        match action.progress() {
            Progress::Running => return Ok(()),
            _ if let Some(checked) = subject.filter(|_| purpose == Some(Purpose::Check)) => {
                return tx.enqueue(JobKind::Verify, checked, tx.now).await;
            }
            Progress::Pending => {}
            Progress::Over if action.is_command() && purpose == Some(Purpose::Undo) => {
                self.say(tx, &action.origin.place, Notice::new(wording::undone(action))).await?;
            }
            Progress::Over if action.is_command() => self.answer(tx, action).await?,
            Progress::Over => self.report_trouble(tx, action).await?,
        }
        match action.origin.task {
            Some(task) if !action.reported || purpose == Some(Purpose::Check) => {
                tx.nudge(task, tx.now, Priority::Low).await
            }
            // A task that is closing looks at its doubts, and at what it is undoing, anyway.
            Some(task)
                if (action.is_in_doubt() || purpose == Some(Purpose::Undo))
                    && is_closing(tx, task).await? =>
            {
                tx.nudge(task, tx.now, Priority::Low).await
            }
            Some(_) if action.progress() == Progress::Over && !action.stopped => {
                self.raise_outcome(tx, action).await
            }
            _ => Ok(()),
        }
    }

    async fn answer(&self, tx: &mut Tx, command: &Action) -> Result<()> {
        let text = match command.state {
            ActionState::Denied => wording::not_permitted(command),
            _ if self.tools.is_built_in(&command.call) => command.note.clone().unwrap_or_default(),
            // A shortcut's call has no words of its own.
            _ => {
                let why = command.note.as_ref().map_or_else(|| ".".into(), |note| format!(": {note}"));
                format!("{} ({}) {}{why}", wording::call(command), command.id, wording::standing(command))
            }
        };
        self.say(tx, &command.origin.place, Notice::new(text)).await
    }

    /// Wakes the task with an outcome that it no longer waits for.
    async fn raise_outcome(&self, tx: &mut Tx, action: &Action) -> Result<()> {
        let is_reply = action.call.tool == REPLY;
        // An agent that heard of a failed reply could only reply again.
        let Some(task) = action.origin.task.filter(|_| !is_reply || action.state == ActionState::Unknown)
        else {
            return Ok(());
        };
        let place = action.origin.place.clone();
        let mut event = Event {
            trusted: action.stranger.is_none(),
            stranger: action.stranger.clone(),
            cause: Some(action.id),
            depth: action.origin.depth + 1,
            ..Event::internal(
                "action.settled",
                tx.now,
                place,
                action.audience.clone(),
                prompt::late_outcome(action),
            )
        };
        tx.raise(task, &mut event, &Delivery { answers: is_reply.then_some(false), ..Delivery::default() })
            .await
    }

    /// Doubt, and words that did not arrive, go to a person.
    async fn report_trouble(&self, tx: &mut Tx, action: &Action) -> Result<()> {
        let team = tx.team.clone();
        let post = tools::post_in(&action.call);
        let contradicted = action.verification == Some(Verification::Contradicted);
        let lost = contradicted || (post.is_some() && action.state == ActionState::Failed);
        let notice = match action.state {
            ActionState::Unknown => {
                Notice::new(wording::unknown_outcome(action)).titled(format!("Did {} happen?", action.id))
            }
            _ if lost => {
                Notice::new(wording::went_wrong(action)).titled(format!("{} did not take effect", action.id))
            }
            _ => return Ok(()),
        };
        let why = action.note.as_deref().unwrap_or_default();
        tracing::warn!(action = %action.id, tool = action.call.tool, "{}: {why}", wording::standing(action));
        let notice = notice.at_most(1, format!("trouble {} {}", action.id, action.state));

        let request = post.and_then(|post| post.card).zip(action.origin.addressee.as_deref());
        let undelivered = match &request {
            Some((card, person)) => tx.requested_by(&card.id, person).await?,
            None => Vec::new(),
        };
        for card in undelivered {
            let (Some((approval, asking)), Some((_, person))) = (open_items(tx, card).await?.pop(), &request)
            else {
                continue;
            };
            let news = Notice::new(wording::request_undelivered(&approval.card().to_string(), person));
            let news = news.titled(format!("{} did not reach {person}", approval.card()));
            let news = news.at_most(1, format!("undelivered {} {person}", approval.card()));
            self.say(tx, &asking.origin.place, news.clone()).await?;
            for manager in team.people(team.manager(&asking.call.actor)).into_iter().filter(|it| it != person)
            {
                self.reach_out(tx, manager, &news).await?;
            }
        }
        // The terminal cannot fail, so trouble with a notice never breeds more.
        self.tell(tx, if action.is_system() { OPERATOR } else { team.manager(&action.call.actor) }, notice)
            .await
    }
}

pub(super) async fn is_closing(tx: &mut Tx, task: TaskId) -> Result<bool> {
    Ok(tx.task(task).await?.is_some_and(|task| task.is_active() && task.vitals.closing.is_some()))
}
