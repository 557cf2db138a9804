//! Forgetting and expiry.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Memories;
use super::exchange::BATCH;
use crate::domain::briefing::is_standing;
use crate::domain::id::MemoryId;
use crate::domain::memory::{Basis, Memory, State};
use crate::store::Tx;

/// What ends an entry.
#[derive(Clone, Copy, PartialEq)]
pub enum EndedBy {
    Time,
    Agent,
    Person,
}

impl Memories {
    /// Erases entries, and all that may hold their words. Gives the ids of them all.
    pub async fn end(&self, tx: &mut Tx, mut memories: Vec<Memory>, by: EndedBy) -> Result<Vec<MemoryId>> {
        let state = if by == EndedBy::Time { State::Expired } else { State::Forgotten };
        let mut ended = Vec::new();
        while !memories.is_empty() {
            for scope in memories.iter().map(|it| it.scope.clone()).collect::<BTreeSet<_>>() {
                tx.lock_scope(&scope).await?;
            }
            let ids: Vec<_> = memories.iter().map(|it| it.id).collect();
            let mut unopposed = tx.rivals_of(&ids).await?;
            unopposed.retain(|it| it.state == State::Disputed && !ids.contains(&it.id));
            unopposed.iter_mut().for_each(|it| (it.state, it.rival) = (State::Active, None));
            for mut earlier in tx.predecessors_of(&ids).await?.into_iter().filter(|it| !ids.contains(&it.id))
            {
                let successor = memories.iter().find(|it| Some(it.id) == earlier.successor);
                if let Some(successor) = successor.filter(|it| stands_again(&earlier, it, by)) {
                    earlier.successor = successor.successor;
                    earlier.state = earlier.successor.map_or(State::Active, |_| State::Superseded);
                    unopposed.push(earlier);
                }
            }
            for memory in &mut memories {
                if spares_its_message(tx, memory, by).await? {
                    memory.teller = None;
                }
                (memory.state, memory.text, memory.about, memory.pinned) =
                    (state, String::new(), None, false);
            }
            memories.extend(unopposed);
            for some in memories.chunks_mut(BATCH) {
                tx.save_memories(some).await?;
            }
            memories = tx.echoes_of(&ids, state == State::Forgotten).await?;
            ended.extend(ids);
        }
        Ok(ended)
    }

    /// Runs before every recall, so that nothing waits for the background pass.
    pub async fn expire(&self, tx: &mut Tx) -> Result<()> {
        let past = tx.memories_past_expiry().await?;
        self.end(tx, past, EndedBy::Time).await.map(drop)
    }
}

/// What somebody else had said before a forgotten entry is not forgotten with it.
fn stands_again(earlier: &Memory, successor: &Memory, by: EndedBy) -> bool {
    let is_others = successor.teller != earlier.teller && successor.fingerprint != earlier.fingerprint;
    match by {
        EndedBy::Time => false,
        EndedBy::Agent => is_others || successor.source.author != earlier.source.author,
        EndedBy::Person => is_others,
    }
}

/// A message outlasts what an agent merely made of it, and no agent sheds a standing instruction by ending its
/// own note of it.
async fn spares_its_message(tx: &mut Tx, memory: &Memory, by: EndedBy) -> Result<bool> {
    let is_agents_note = memory.source.task.is_some() && memory.pattern.is_none() && memory.teller.is_some();
    Ok(match (memory.source.event.filter(|_| is_agents_note), by) {
        (None, _) | (_, EndedBy::Person) => false,
        (_, EndedBy::Time) if memory.basis != Basis::Told => true,
        (Some(message), _) => tx.event(message).await?.text.as_deref().is_some_and(is_standing),
    })
}
