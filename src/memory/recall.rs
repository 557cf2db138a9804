//! Finds entries. What a reader may not see is left out before anything is ranked.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::Result;

use super::Memories;
use crate::domain::id::MemoryId;
use crate::domain::memory::ranking::{cosine, fuse, rank};
use crate::domain::memory::terms::terms;
use crate::domain::memory::{Memory, Reader, Recalled};
use crate::store::Tx;

const MOST_TERMS: usize = 64;
/// How many of the best matches are weighed by basis, confidence and age.
const CANDIDATES: usize = 100;
const NEAR_CANDIDATES: i64 = 200;

pub struct Query<'a> {
    pub text: &'a str,
    pub vector: Option<&'a [f32]>,
}

impl Memories {
    /// The best first.
    pub async fn recall(
        &self,
        tx: &mut Tx,
        reader: &Reader,
        query: Query<'_>,
        most: usize,
    ) -> Result<Vec<Recalled>> {
        let started = Instant::now();
        self.expire(tx).await?;
        let shelves = tx.shelves(reader).await?;
        if shelves.is_empty() {
            return Ok(Vec::new());
        }
        let ids: Vec<_> = shelves.iter().map(|shelf| shelf.id).collect();
        let mut wanted = Vec::new();
        for term in terms(query.text) {
            wanted.extend((wanted.len() < MOST_TERMS && !wanted.contains(&term)).then_some(term));
        }
        let (entries, length) =
            shelves.iter().fold((0, 0), |sum, shelf| (sum.0 + shelf.entries, sum.1 + shelf.terms));
        let by_words = rank(&tx.postings(&wanted, &ids).await?, entries, length, CANDIDATES);
        let mut found = self.weighed(tx, by_words).await?;

        if let Some((vector, space)) = query.vector.zip(self.space.as_deref()) {
            let near = tx.near(space, vector, &ids, NEAR_CANDIDATES).await?;
            let near = near
                .iter()
                .map(|(id, other)| (*id, cosine(vector, other)))
                .filter(|(_, cosine)| *cosine > 0.0);
            let by_meaning = self.weighed(tx, near.collect()).await?;
            let order = |list: &[(Memory, f32)]| list.iter().take(CANDIDATES).map(|(it, _)| it.id).collect();
            let fused = fuse([order(&found), order(&by_meaning)]);
            let mut all: HashMap<_, _> =
                found.into_iter().chain(by_meaning).map(|(it, _)| (it.id, it)).collect();
            found = fused.into_iter().filter_map(|(id, score)| Some((all.remove(&id)?, score))).collect();
            best_first(&mut found);
        }
        found.truncate(most);
        let recalled = self.with_conflicts(tx, reader, found).await;
        tracing::debug!(micros = started.elapsed().as_micros() as u64, entries, "recalled");
        recalled
    }

    async fn weighed(&self, tx: &mut Tx, matches: Vec<(MemoryId, f32)>) -> Result<Vec<(Memory, f32)>> {
        let scores: HashMap<_, _> = matches.into_iter().collect();
        let memories = tx.memories(&Vec::from_iter(scores.keys().copied())).await?;
        let weigh = |memory: Memory| (scores[&memory.id] * self.ageing.weight(&memory, tx.now), memory);
        let mut found: Vec<_> =
            memories.into_iter().map(weigh).map(|(score, memory)| (memory, score)).collect();
        best_first(&mut found);
        Ok(found)
    }

    /// These entries as they are shown to the reader, without those that it may not read or that have ended.
    pub async fn shown(&self, tx: &mut Tx, reader: &Reader, memories: Vec<Memory>) -> Result<Vec<Recalled>> {
        self.with_conflicts(tx, reader, memories.into_iter().map(|memory| (memory, 0.0)).collect()).await
    }

    async fn with_conflicts(
        &self,
        tx: &mut Tx,
        reader: &Reader,
        mut found: Vec<(Memory, f32)>,
    ) -> Result<Vec<Recalled>> {
        found.retain(|(memory, _)| !memory.has_ended() && reader.may_read(memory));
        if found.is_empty() {
            return Ok(Vec::new());
        }
        let rivals = tx.rivals_of(&Vec::from_iter(found.iter().map(|(memory, _)| memory.id))).await?;
        let recalled = found.into_iter().map(|(memory, score)| {
            let opposes = |it: &&Memory| it.rival == Some(memory.id) || memory.rival == Some(it.id);
            let conflicts = rivals.iter().filter(opposes).filter(|it| reader.may_read(it)).map(|it| it.id);
            Recalled { conflicts: conflicts.collect(), memory, score }
        });
        Ok(recalled.collect())
    }
}

fn best_first(found: &mut [(Memory, f32)]) {
    found.sort_by(|(a, ours), (b, theirs)| theirs.total_cmp(ours).then(b.id.cmp(&a.id)));
}
