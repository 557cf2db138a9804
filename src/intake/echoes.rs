//! All agents share one account on each channel, so what that account did is credited to whoever acted.

use anyhow::Result;
use steward_api::Standing;

use crate::domain::event::Event;
use crate::store::Tx;

/// Whose doing an event is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Doer {
    Outside,
    /// An agent or a person, through an action in the ledger.
    Actor,
    /// The runtime itself, or somebody at Steward's account of whom the ledger knows nothing.
    Steward,
}

/// Makes an event follow from the action that it echoes, if there is one.
pub(super) async fn credit(tx: &mut Tx, outside: &steward_api::Event, event: Event) -> Result<(Doer, Event)> {
    for trace in &outside.traces {
        let Some(action) = tx.action_traced(trace, outside.time).await? else { continue };
        if action.is_system() {
            break;
        }
        // What strangers alone brought about, with no person's approval, stays a stranger's event. Any
        // other is the team's own, like work that is handed on, even when it carries a taint.
        let task = match action.origin.task {
            Some(task) => tx.task(task).await?,
            None => None,
        };
        let is_strangers =
            task.is_some_and(|task| task.for_stranger) && tx.approval_of(action.id).await?.is_none();
        let credited = Event {
            actor: Some(action.call.actor.clone()),
            author: event.author.clone().filter(|_| is_strangers),
            summary: format!("{} (done by {}, as {})", event.summary, action.call.actor, action.id),
            // It has been shown in its place, whatever else the task had read.
            audience: event.audience.clone(),
            ..event.caused_by(&action)
        };
        return Ok((Doer::Actor, credited));
    }
    let is_own = outside.author.as_ref().is_some_and(|author| author.standing == Standing::Own);
    Ok((if is_own { Doer::Steward } else { Doer::Outside }, event))
}
