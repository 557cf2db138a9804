//! Takes an event to the agents and the people who have an interest in it.

use anyhow::Result;
use steward_api::Audience;

use super::{Intake, skip};
use crate::domain::definition::Kind;
use crate::domain::event::Event;
use crate::domain::interest::{Interest, Priority};
use crate::domain::task::Delivery;
use crate::domain::urgency::urgency;
use crate::domain::wording;
use crate::store::Tx;

impl Intake {
    /// Sends an event into the agent's task in its place, when and how the interest says. A stranger's
    /// event that is over that stranger's quota is shed instead. Says whether it was sent.
    pub(super) async fn deliver(
        &self,
        tx: &mut Tx,
        event: &Event,
        agent: &str,
        interest: Option<&Interest>,
        addressed: bool,
    ) -> Result<bool> {
        let quota = self.limits.stranger_events();
        if event.is_strangers()
            && tx.admitted_from(event, tx.now - quota.period.0).await? as f64 >= quota.amount
        {
            return skip(tx, event, &format!("{}: {} has had {quota}", wording::SHED, event.source()))
                .await
                .map(|()| false);
        }
        let task = tx.open_task(agent, &event.place, &event.audience).await?;
        let mut delivery = Delivery { answers: Some(addressed), ..Delivery::default() };
        if let Some(interest) = interest {
            let key = interest.key(agent);
            let mut due_at = None;
            if let Some(quiet) = interest.settle {
                due_at = Some(tx.prolong_burst(task, &key, quiet.0).await?);
            }
            if let Some(limit) = interest.limit {
                due_at = due_at.max(tx.next_allowance(&key, limit).await?).max(Some(tx.now));
            }
            delivery = Delivery { due_at, ..interest.delivery(key, addressed, event.time) };
        }
        let asked_before = if addressed { tx.times_asked(task).await? } else { 0 };
        delivery.priority = urgency(event, delivery.priority, asked_before);
        delivery.requesters.extend(addressed.then(|| event.source().into()));
        tx.deliver(task, event, &delivery).await.map(|()| true)
    }
}

/// Sends an event to the people who take an interest in it and may see it: at once, with their next
/// digest, or when their quiet hours end. What is urgent goes at once.
pub(super) async fn tell_people(tx: &mut Tx, event: &Event) -> Result<()> {
    let team = tx.team.clone();
    for person in team.all(Kind::Person).filter(|person| person.name != event.source()).collect::<Vec<_>>() {
        let (definition, zone) = (&person.definition, person.definition.zone());
        let due_at = |interest: &Interest| {
            let due_at =
                interest.digest.as_ref().and_then(|digest| digest.next_after(tx.now, zone)).unwrap_or(tx.now);
            let urgent = interest.priority == Some(Priority::Urgent);
            if urgent { tx.now } else { definition.quiet.map_or(due_at, |quiet| quiet.left(due_at, zone)) }
        };
        let soonest =
            definition.interests().filter(|(_, it)| it.wants(event)).map(|(_, it)| due_at(it)).min();
        if let Some(due_at) =
            soonest.filter(|_| event.audience.includes(&Audience::Only([person.name.clone()].into())))
        {
            tx.send_later(&person.name, Some(event.id), None, due_at).await?;
        }
    }
    Ok(())
}
