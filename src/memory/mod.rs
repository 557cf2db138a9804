//! Keeps what is believed: adds, replaces, confirms and ends entries, and recalls them.

mod episodes;
mod exchange;
mod recall;

use std::collections::BTreeSet;

use anyhow::Result;
use chrono::TimeDelta;
use steward_api::{Audience, Place};

pub use self::episodes::FAILED;
pub use self::exchange::{Imported, exported};
pub use self::recall::Query;
use crate::config::MemorySettings;
use crate::domain::event::TERMINAL;
use crate::domain::id::MemoryId;
use crate::domain::memory::ranking::LONGEST_RUN;
use crate::domain::memory::{Ageing, Basis, Memory, Reader, State};
use crate::domain::team::OPERATOR;
use crate::store::{JobKind, Tx};

/// The keys of the background passes.
pub const TIDY: &str = "memory";
pub const EMBED: &str = "embeddings";
/// How long changes gather before they are tidied, and a person hears of those in doubt.
const GATHERING: TimeDelta = TimeDelta::minutes(10);

pub struct Memories {
    pub ageing: Ageing,
    /// What its vectors are made by, if anything.
    pub space: Option<String>,
}

/// What became of a new belief.
pub struct Believed {
    pub memory: Memory,
    pub replaced: Vec<MemoryId>,
    /// This entry said so already.
    pub was_known: bool,
}

/// Who may learn what was heard in a place. A chat at the terminal is the operator's alone.
pub fn heard_in(place: &Place, audience: &Audience) -> Audience {
    if place.channel() == TERMINAL { audience.narrowed(&operator_alone()) } else { audience.clone() }
}

/// What a task learns by reading something with this audience. The operator's words narrow nothing at the
/// terminal, whether they are typed or recalled.
pub fn learnt_in(place: &Place, audience: &Audience) -> Audience {
    if place.channel() == TERMINAL && *audience == operator_alone() {
        Audience::Public
    } else {
        audience.clone()
    }
}

pub fn operator_alone() -> Audience {
    Audience::Only([OPERATOR.into()].into())
}

impl Memories {
    pub fn new(settings: &MemorySettings, space: Option<String>) -> Self {
        Self {
            ageing: Ageing { half_life: settings.half_life.clone(), lifetime: settings.lifetime.clone() },
            space,
        }
    }

    /// Stores a new belief, or one that is no longer held, against what `writer` can see on the same subject.
    ///
    /// It replaces an entry of its scope whose basis is no better, if it reaches all who could see that one.
    /// Against a better basis it is kept as a conflict.
    pub async fn believe(&self, tx: &mut Tx, mut new: Memory, writer: &Reader) -> Result<Believed> {
        tx.lock_scope(&new.scope).await?;
        self.ageing.date(&mut new, tx.now);
        let mut others = tx.memories(new.rival.as_slice()).await?;
        if let Some(subject) = &new.about {
            others.extend(tx.memories_about(subject).await?);
        }
        others.extend(tx.memories_like(std::slice::from_ref(&new.fingerprint)).await?);
        others.sort_by_key(|it| it.id);
        others.dedup_by_key(|it| it.id);
        others.retain(|it| it.id != new.id && it.is_live() && !it.is_held() && writer.may_read(it));
        let is_no_news = |it: &&Memory| {
            (&it.scope, &it.fingerprint) == (&new.scope, &new.fingerprint)
                && it.source.audience.includes(&new.source.audience)
                && (it.basis > new.basis || it.basis == Basis::Inferred && new.basis == it.basis)
                && (it.pinned || !new.pinned)
        };
        if let Some(known) = others.iter().find(is_no_news).filter(|_| new.id.0 == 0) {
            return Ok(Believed { memory: known.clone(), replaced: Vec::new(), was_known: true });
        }
        if new.id.0 == 0 {
            self.number(tx, &mut new).await?;
        }
        if new.is_held() {
            others.clear();
        } else {
            let disagrees = |it: &&Memory| it.state == State::Active && it.fingerprint != new.fingerprint;
            new.rival = others.iter().filter(disagrees).find(|it| it.basis > new.basis).map(|it| it.id);
            new.state = if new.rival.is_some() { State::Disputed } else { State::Active };
        }
        others.retain(|it| {
            it.scope == new.scope
                && it.basis <= new.basis
                && new.source.audience.includes(&it.source.audience)
        });
        others.iter_mut().for_each(|old| new.supersede(old));
        let replaced: Vec<_> = others.iter().map(|it| it.id).collect();
        // A dispute with an earlier version goes on with this one.
        for mut rival in tx.rivals_of(&replaced).await? {
            if rival.state == State::Disputed && rival.id != new.id && !replaced.contains(&rival.id) {
                rival.rival = Some(new.id);
                others.push(rival);
            }
        }
        others.push(new.clone());
        self.save(tx, &mut others).await?;
        Ok(Believed { memory: new, replaced, was_known: false })
    }

    /// Stores what the runtime itself keeps up to date, in place of its earlier versions.
    pub async fn restate(&self, tx: &mut Tx, new: &mut Memory, mut earlier: Vec<Memory>) -> Result<()> {
        tx.lock_scope(&new.scope).await?;
        self.ageing.date(new, tx.now);
        self.number(tx, new).await?;
        earlier.iter_mut().for_each(|old| new.supersede(old));
        earlier.push(new.clone());
        self.save(tx, &mut earlier).await
    }

    async fn number(&self, tx: &mut Tx, new: &mut Memory) -> Result<()> {
        new.id = tx.new_memory_ids(1, MemoryId(0)).await?[0];
        let before = tx.memories(&[MemoryId(new.id.0 - 1)]).await?.pop();
        let before = before.filter(|it| it.source.event.is_some() && it.source.event == new.source.event);
        new.run = before.map_or(0, |before| LONGEST_RUN.min(before.run + 1));
        Ok(())
    }

    /// A person vouches for the entry: it is released, counts as told, and wins its conflicts.
    pub async fn confirm(&self, tx: &mut Tx, mut memory: Memory, by: &str) -> Result<()> {
        tx.lock_scope(&memory.scope).await?;
        let rivals = tx.rivals_of(&[memory.id]).await?;
        let was_doubted = memory.is_held() || !rivals.is_empty();
        if memory.basis != Basis::Told || memory.is_held() {
            (memory.expires_at, memory.teller) = (None, memory.teller.or(Some(by.into())));
        }
        (memory.basis, memory.confidence, memory.source.stranger) = (Basis::Told, 1.0, None);
        (memory.at, memory.reconfirm_at, memory.reported, memory.state) =
            (tx.now, None, false, State::Active);
        self.ageing.date(&mut memory, tx.now);
        if !was_doubted {
            return self.save(tx, &mut [memory]).await;
        }
        // A rival in another scope is not this one's to replace, unless it is the one that was doubted.
        let mut beaten: Vec<_> = rivals.into_iter().filter(|it| it.state == State::Disputed).collect();
        beaten.iter_mut().for_each(|it| (it.state, it.successor) = (State::Superseded, Some(memory.id)));
        self.save(tx, &mut beaten).await?;
        self.believe(tx, memory, &Reader::everything()).await.map(drop)
    }

    /// Erases entries, and all that may hold their words. Gives the ids of them all.
    pub async fn end(&self, tx: &mut Tx, mut memories: Vec<Memory>, state: State) -> Result<Vec<MemoryId>> {
        let mut ended = Vec::new();
        while !memories.is_empty() {
            for scope in memories.iter().map(|it| it.scope.clone()).collect::<BTreeSet<_>>() {
                tx.lock_scope(&scope).await?;
            }
            let ids: Vec<_> = memories.iter().map(|it| it.id).collect();
            let mut unopposed = tx.rivals_of(&ids).await?;
            unopposed.retain(|it| it.state == State::Disputed && !ids.contains(&it.id));
            unopposed.iter_mut().for_each(|it| (it.state, it.rival) = (State::Active, None));
            // What somebody else had said before stands again.
            for mut earlier in tx.predecessors_of(&ids).await?.into_iter().filter(|it| !ids.contains(&it.id))
            {
                let is_others =
                    |it: &Memory| it.teller != earlier.teller && it.fingerprint != earlier.fingerprint;
                if state == State::Forgotten
                    && memories.iter().any(|it| Some(it.id) == earlier.successor && is_others(it))
                {
                    let later = memories
                        .iter()
                        .find(|it| Some(it.id) == earlier.successor)
                        .and_then(|it| it.successor);
                    (earlier.state, earlier.successor) =
                        (later.map_or(State::Active, |_| State::Superseded), later);
                    unopposed.push(earlier);
                }
            }
            for memory in &mut memories {
                (memory.state, memory.text, memory.about, memory.pinned) =
                    (state, String::new(), None, false);
            }
            memories.extend(unopposed);
            for some in memories.chunks_mut(exchange::BATCH) {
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
        self.end(tx, past, State::Expired).await.map(drop)
    }

    /// Saves entries of scopes that are locked, and queues the background work that follows.
    pub async fn save(&self, tx: &mut Tx, memories: &mut [Memory]) -> Result<()> {
        if memories.is_empty() {
            return Ok(());
        }
        tx.save_memories(memories).await?;
        if self.space.is_some() {
            tx.enqueue(JobKind::Upkeep, EMBED, tx.now).await?;
        }
        tx.enqueue(JobKind::Upkeep, TIDY, tx.now + GATHERING).await
    }
}
