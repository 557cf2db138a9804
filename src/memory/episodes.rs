//! What a task was asked, and what came of it. An episode is written from the ledger, never by a model.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Memories, heard_in};
use crate::domain::action::{Action, Verification};
use crate::domain::artifact::Provenance;
use crate::domain::event::Event;
use crate::domain::memory::basis::overlap;
use crate::domain::memory::{Basis, Kind, Memory};
use crate::domain::task::Task;
use crate::domain::text::{brief, cut};
use crate::domain::{prompt, wording};
use crate::store::Tx;

const MOST_DEEDS: usize = 12;

impl Memories {
    /// Leaves an episode for each request that the task has done something for, or brings it up to date.
    pub async fn recount(&self, tx: &mut Tx, task: &Task) -> Result<()> {
        let mut requests = BTreeMap::<_, Vec<_>>::new();
        for deed in tx.deeds_of(task.id).await? {
            deed.origin
                .cause
                .into_iter()
                .for_each(|cause| requests.entry(cause).or_default().push(deed.clone()));
        }
        for (cause, deeds) in requests {
            let earlier = tx.memories_of_event(cause).await?;
            let sights = tx.sights(task.id).await?;
            let quoting = earlier.iter().filter(|it| it.pattern.is_some() || it.teller.is_some());
            if quoting.chain(&sights).any(Memory::has_ended) {
                continue;
            }
            let mut episode = episode(task, &tx.event(cause).await?, &deeds, tx);
            if earlier.iter().any(|it| it.text == episode.text) {
                continue;
            }
            // A request may repeat what the task had recalled.
            let is_repeated = |it: &&Memory| {
                it.is_recallable()
                    && it.pattern.is_none()
                    && it.source.event.is_some()
                    && overlap(&it.text, &episode.text) > 0.5
            };
            episode.parents = sights.iter().filter(is_repeated).map(|it| it.id).collect();
            let versions =
                earlier.into_iter().filter(|it| it.about == episode.about && it.is_live()).collect();
            self.restate(tx, &mut episode, versions).await?;
        }
        Ok(())
    }
}

fn episode(task: &Task, cause: &Event, deeds: &[Action], tx: &Tx) -> Memory {
    let asked = match &cause.text {
        Some(text) => format!("{} asked: {}", cause.source(), cut(text, 500)),
        None => format!(
            "Woken by: {}",
            brief(cause.summary.split(prompt::RECENT_WORK).next().unwrap_or_default())
        ),
    };
    let told = deeds.iter().rev().take(MOST_DEEDS).rev().map(|deed| {
        let note = deed.note.as_ref().filter(|_| !deed.went_well()).map(|note| format!(": {}", brief(note)));
        format!(
            "\n{} {} {}{}",
            deed.id,
            wording::call(deed),
            wording::standing(deed),
            note.unwrap_or_default()
        )
    });
    let text = format!("In {} ({}), {asked}{}", task.place, task.id, told.collect::<String>());
    let is_verified = deeds.iter().all(|deed| deed.verification == Some(Verification::Verified));
    let source = Provenance {
        author: task.agent.clone(),
        event: Some(cause.id),
        action: deeds.last().map(|deed| deed.id),
        task: Some(task.id),
        audience: heard_in(&task.place, &task.audience),
        stranger: task.tainted_by.clone(),
    };
    let basis = if is_verified { Basis::Seen } else { Basis::Inferred };
    let mut tools: Vec<_> = deeds
        .iter()
        .map(|it| format!("{}{}", it.call.tool, if it.went_well() { "" } else { FAILED }))
        .collect();
    tools.dedup();
    Memory {
        about: Some(format!("Episode of {} for {}", task.id, cause.id)),
        pattern: Some(tools.into_iter().take(MOST_DEEDS).collect::<Vec<_>>().join(", then ")),
        teller: cause.actor.clone(),
        confidence: 1.0,
        ..Memory::new(Kind::Episodic, &task.agent, &text, basis, source, tx.now)
    }
}

/// Marks a tool in a pattern that did not go well.
pub const FAILED: &str = " (which did not go through)";
