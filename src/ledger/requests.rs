//! Turns an ask into a request that people can answer.
//!
//! An approval names one stored action and the state of the world that its preview pinned. The asks of one
//! step make an ordered list, which is requested as one.

use anyhow::{Context, Result};
use chrono::TimeDelta;
use steward_api::{Audience, Fault, Place, Preview, Risk};

use super::perform::LONGEST_READ;
use super::{Ledger, Notice};
use crate::domain::action::{Action, ActionState};
use crate::domain::approval::{Approval, ApprovalState, Terms};
use crate::domain::event::{Event, TERMINAL};
use crate::domain::gate::{Ask, Ruling};
use crate::domain::id::ApprovalId;
use crate::domain::routine::ADOPT;
use crate::domain::task::Delivery;
use crate::domain::team::{OPERATOR, Team};
use crate::domain::text::brief;
use crate::domain::{prompt, wording};
use crate::store::{Job, JobKind, Tx};
use crate::tools;

/// How long a request waits for others, unless the person's definition says.
const GATHER: TimeDelta = TimeDelta::seconds(2);

pub(super) type Items = Vec<(Approval, Action)>;

impl Ledger {
    /// Fetches the previews, and then commits the rulings, the approvals and their notices together.
    pub(super) async fn ask(&self, job: &Job, proposed: Vec<Action>) -> Result<()> {
        let mut previews = Vec::new();
        for action in &proposed {
            previews.push(self.preview(action).await);
        }
        let mut tx = self.store.begin_for(job, "approval.ask").await?;
        let mut asks = Vec::new();
        for (proposed, preview) in proposed.iter().zip(previews) {
            let mut action = tx.lock_action(proposed.id).await?;
            let approval = tx.approval_of(action.id).await?;
            match (self.rule(&mut tx, &action, approval.as_ref()).await?.1, preview) {
                _ if action.state != proposed.state => {}
                // The lane comes back to them all once this one has been reviewed.
                (Ruling::Ask(Ask { reviewer: Some(model), .. }), Ok(preview)) => {
                    tx.commit().await?;
                    return self.cross_check(job, &action, &model, &preview).await;
                }
                (Ruling::Ask(ask), Ok(preview)) => asks.push((action, ask.terms, preview)),
                (Ruling::Ask(_), Err(fault)) => {
                    action.attempts += 1;
                    self.fail(&mut tx, &mut action, fault).await?;
                    // What comes after one that is tried again stays behind it.
                    if action.state.is_queued() {
                        break;
                    }
                }
                // The lane will rule on it afresh.
                _ => {}
            }
        }
        let list = if asks.len() > 1 { Some(tx.new_list().await?) } else { None };
        let mut items = Vec::new();
        for (mut action, terms, preview) in asks {
            items.push((self.open(&mut tx, &mut action, list, &terms, &preview).await?, action));
        }
        self.announce(&mut tx, &items).await?;
        tx.commit().await
    }

    pub(super) async fn preview(&self, action: &Action) -> Result<Preview, Fault> {
        if action.call.tool == ADOPT {
            let text =
                self.adoption_preview(action).await.map_err(|error| Fault::retry(error.to_string()))?;
            return Ok(Preview { text, pin: None });
        }
        let outward = || self.tools.outward(&action.call, tools::Sealed::default());
        let Some(tool) = self.workspace_tool(action, false).or_else(outward) else {
            return match self.tools.is_built_in(&action.call) {
                true => Ok(Preview { text: tools::own::preview(action), pin: None }),
                false => Err(Fault::retry("its channel is not configured")),
            };
        };
        let preview = tokio::time::timeout(LONGEST_READ, tool.preview(&action.call.args)).await;
        let Preview { text, pin } = preview.map_err(|_| Fault::retry("its preview timed out"))??;
        let cleaner = self.tools.cleaner();
        Ok(Preview { text: cleaner.text(text), pin: pin.map(|pin| cleaner.value(pin)) })
    }

    async fn open(
        &self,
        tx: &mut Tx,
        action: &mut Action,
        list: Option<ApprovalId>,
        terms: &Terms,
        preview: &Preview,
    ) -> Result<Approval> {
        let approval = tx.insert_approval(action.id, list, terms, preview).await?;
        if let Some(at) = approval.expires_at.into_iter().chain(approval.remind_at()).min() {
            tx.enqueue(JobKind::Review, approval.id, at).await?;
        }
        let note = format!("{} asks {}", approval.id, wording::deciders(&tx.team, &terms.needs));
        self.mark(tx, action, ActionState::AwaitingApproval, Some(note)).await?;
        self.spread(tx, action).await.map(|()| approval)
    }

    /// Tells the task's place what it waits for, and sends the request to everyone who is asked.
    async fn announce(&self, tx: &mut Tx, items: &Items) -> Result<()> {
        let (Some((first, action)), team) = (items.first(), tx.team.clone()) else { return Ok(()) };
        let place = &action.origin.place;
        if place.channel() == TERMINAL {
            let request = self.request(tx, items, OPERATOR).await?;
            self.say(tx, place, request).await?;
        } else if team.agent(&action.call.actor).is_none_or(|agent| agent.definition.autonomy() >= Risk::Say)
            // On GitHub only a thread takes words.
            && (place.channel() != "github" || place.rest().contains('#'))
        {
            let audience = self.audience(tx, place).await?;
            let notice = Notice::new(wording::waiting(&team, items, action.origin.heard.includes(&audience)));
            // In a private place a decision needs a token, which only a person's own copy carries.
            match audience {
                Audience::Only(_) if !Audience::Team.includes(&audience) => {}
                Audience::Only(_) => self.say(tx, place, notice).await?,
                _ => self.say(tx, place, notice.with_card(first.card())).await?,
            }
        }
        let mut asked: Vec<_> = items.iter().flat_map(|(item, _)| recipients(&team, item, place)).collect();
        // A request that would reach nobody goes to the operator.
        let is_reached = |actor: &String| team.agent(actor).is_some() || !self.reach(&team, actor).is_empty();
        if place.channel() != TERMINAL && !asked.iter().any(is_reached) {
            asked.push(OPERATOR.into());
        }
        asked.sort();
        asked.dedup();
        for actor in asked {
            self.send_request(tx, first, &actor).await?;
        }
        Ok(())
    }

    /// A person's copy goes through their outbox. An agent's wakes it.
    pub(super) async fn send_request(&self, tx: &mut Tx, approval: &Approval, actor: &str) -> Result<()> {
        if tx.team.agent(actor).is_none() {
            let gather =
                tx.team.get(actor).map(|person| person.definition.gather.map_or(GATHER, |span| span.0));
            return tx.send_later(actor, None, Some(approval.id), tx.now + gather.unwrap_or_default()).await;
        }
        let items = open_items(tx, approval.card()).await?;
        let Some((_, action)) = items.first() else { return Ok(()) };
        let (place, text) =
            (&action.origin.place, prompt::asked_to_decide(&self.request_text(tx, &items, actor).await?));
        let audience = self.audience(tx, place).await?;
        let task = tx.open_task(actor, place, &audience).await?;
        let mut event =
            Event::internal("approval.requested", tx.now, place.clone(), audience, text).caused_by(action);
        tx.raise(task, &mut event, &Delivery { answers: Some(false), ..Delivery::default() }).await
    }

    pub(super) async fn request(&self, tx: &mut Tx, items: &Items, person: &str) -> Result<Notice> {
        let (first, _) = items.first().context("a request has no items")?;
        let heading = if first.reminders > 0 { "Reminder" } else { "Approval needed" };
        let title = format!("{heading}: {}", brief(&wording::headline(items).replace('`', "")));
        Ok(Notice::new(self.request_text(tx, items, person).await?).titled(title).with_card(first.card()))
    }

    pub(super) async fn request_text(&self, tx: &mut Tx, items: &Items, reader: &str) -> Result<String> {
        let cause = match items.first().and_then(|(_, action)| action.origin.cause) {
            Some(cause) => Some(tx.event(cause).await?),
            None => None,
        };
        Ok(wording::request(items, cause.as_ref(), tx.team.zone(reader)))
    }

    /// Somebody has written about a request somewhere else than where it was made. The agent's task there
    /// is given the request, and what the asking task has done, so that it can answer in that place.
    pub async fn recall_request(&self, tx: &mut Tx, card: ApprovalId, event: &Event) -> Result<()> {
        let items = open_items(tx, card).await?;
        let Some((_, action)) = items.first().filter(|(_, it)| it.origin.place != event.place) else {
            return Ok(());
        };
        let task = tx.open_task(&action.call.actor, &event.place, &event.audience).await?;
        let mut task = tx.lock_task(task).await?;
        if let Some(asking) = action.origin.task.filter(|asking| task.wakeup == 0 && *asking != task.id)
            && tx.task(asking).await?.is_some_and(|asking| !asking.is_kept_from(&event.place))
        {
            super::delegation::inherit(tx, &mut task, asking).await?;
            tx.save_task(&task).await?;
        }
        let text = prompt::about_request(&self.request_text(tx, &items, &task.agent).await?);
        let recalled =
            Event::internal("approval.recalled", tx.now, event.place.clone(), event.audience.clone(), text);
        tx.raise(task.id, &mut recalled.caused_by(action), &Delivery { quiet: true, ..Delivery::default() })
            .await
    }

    /// Sends each open request to those who are asked now, and were not when the team was as `before`.
    pub async fn ask_newcomers(&self, tx: &mut Tx, before: &Team) -> Result<()> {
        for approval in tx.open_approvals().await? {
            let Some(action) = tx.action(approval.action).await? else { continue };
            let already = recipients(before, &approval, &action.origin.place);
            for person in recipients(&tx.team, &approval, &action.origin.place) {
                if !already.contains(&person) {
                    self.send_request(tx, &approval, &person).await?;
                }
            }
        }
        Ok(())
    }
}

/// What is still open of an approval or a list.
pub(super) async fn open_items(tx: &mut Tx, card: ApprovalId) -> Result<Items> {
    let mut items = Vec::new();
    for approval in tx.approvals_under(card).await? {
        if approval.state == ApprovalState::Open {
            items.extend(tx.action(approval.action).await?.map(|action| (approval, action)));
        }
    }
    Ok(items)
}

/// Who gets a copy of their own. The operator needs none of what is shown at the terminal.
pub(super) fn recipients(team: &Team, approval: &Approval, place: &Place) -> Vec<String> {
    let needs_one = |actor: &&str| {
        (*actor != OPERATOR || place.channel() != TERMINAL)
            && approval.votes.iter().all(|vote| vote.person != *actor)
    };
    approval.asked(team).into_iter().filter(needs_one).map(String::from).collect()
}
