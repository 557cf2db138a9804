//! Expires entries, merges duplicates, and asks people about what is in doubt.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use steward_api::Audience;

use super::Upkeep;
use super::distil::DISTIL;
use crate::domain::memory::{Memory, Reader, State};
use crate::domain::team::OPERATOR;
use crate::ledger::Notice;
use crate::memory::TIDY;
use crate::report;
use crate::store::{Job, JobKind, Tx};

const BATCH: usize = 2000;
const MOST_SHOWN: usize = 20;

impl Upkeep {
    /// Runs after a change, and at the next date that any entry has. Otherwise it is not queued.
    pub(super) async fn tidy(&self, job: &Job) -> Result<()> {
        let mut tx = self.ledger.store.begin_for(job, "memory.tidy").await?;
        self.ledger.memory.expire(&mut tx).await?;
        let new = tx.take_untidied(BATCH as i64).await?;
        self.merge(&mut tx, &new).await?;
        let mut patterns = HashSet::new();
        for episode in new.iter().filter(|it| it.pattern.is_some() && !it.is_held()) {
            if patterns.insert((episode.shelf, &episode.pattern)) {
                tx.enqueue(JobKind::Upkeep, format!("{DISTIL}{}", episode.id), tx.now).await?;
            }
        }
        let next = match new.len() == BATCH {
            true => Some(tx.now),
            false => {
                self.ask(&mut tx).await?;
                tx.next_memory_date().await?
            }
        };
        if let Some(at) = next {
            tx.enqueue(JobKind::Upkeep, TIDY, at).await?;
        }
        tx.commit().await
    }

    /// Of entries on one shelf that say the same, the one with the best basis stays, and of those the latest.
    async fn merge(&self, tx: &mut Tx, new: &[Memory]) -> Result<()> {
        let fingerprints: Vec<_> = new.iter().map(|it| it.fingerprint.clone()).collect();
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for memory in tx.memories_like(&fingerprints).await? {
            if memory.shelf.is_some() && memory.state == State::Active && memory.pattern.is_none() {
                alike
                    .entry((memory.scope.clone(), memory.shelf, memory.fingerprint.clone()))
                    .or_default()
                    .push(memory);
            }
        }
        for ((scope, ..), group) in alike.into_iter().filter(|(_, group)| group.len() > 1) {
            tx.lock_scope(&scope).await?;
            let mut group = tx.memories(&Vec::from_iter(group.iter().map(|it| it.id))).await?;
            group.retain(|memory| memory.state == State::Active);
            group.sort_by_key(|memory| (memory.basis as u8, memory.at, memory.id));
            let Some((kept, others)) = group.split_last_mut() else { continue };
            for other in others {
                kept.supersede(other);
                kept.confidence = kept.confidence.max(other.confidence);
            }
            tx.save_memories(&mut group).await?;
        }
        Ok(())
    }

    /// Sends each person one message about all that has come into doubt. It shows only what they may see.
    async fn ask(&self, tx: &mut Tx) -> Result<()> {
        let (team, doubted) = (tx.team.clone(), tx.memories_in_doubt(true).await?);
        let mut waiting = BTreeMap::<_, Vec<_>>::new();
        for memory in &doubted {
            let people = team.people(memory.keeper(&team)).into_iter();
            let mut people: Vec<_> =
                people.filter(|person| !self.ledger.reach(&team, person).is_empty()).collect();
            people.retain(|person| {
                memory.source.audience.includes(&Audience::Only([person.to_string()].into()))
            });
            people.extend(people.is_empty().then_some(OPERATOR));
            people.into_iter().for_each(|person| waiting.entry(person.to_owned()).or_default().push(memory));
        }
        for (person, memories) in waiting {
            let first = memories.iter().take(MOST_SHOWN).map(|memory| (*memory).clone()).collect();
            let shown = self.ledger.memory.shown(tx, &Reader::everything(), first).await?;
            let (text, _) = report::in_doubt(&shown, memories.len(), tx.now);
            let notice = Notice::new(text.unwrap_or_default()).titled("Is this still true?");
            self.ledger.reach_directly(tx, &person, &notice).await?;
        }
        tx.mark_asked_about(&Vec::from_iter(doubted.iter().map(|memory| memory.id))).await
    }
}
