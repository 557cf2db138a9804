//! Keeps what is believed: adds, replaces, confirms and ends entries, and recalls them.

mod ending;
mod episodes;
mod exchange;
mod recall;
mod sources;

use anyhow::Result;
use chrono::TimeDelta;
use steward_api::{Audience, Place};

pub use self::ending::EndedBy;
pub use self::episodes::FAILED;
pub use self::exchange::{Imported, exported};
pub use self::recall::Query;
pub use self::sources::trace;
use crate::config::MemorySettings;
use crate::domain::event::TERMINAL;
use crate::domain::id::MemoryId;
use crate::domain::memory::basis::overlap;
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
    pub async fn believe(&self, tx: &mut Tx, new: Memory, writer: &Reader) -> Result<Believed> {
        self.weigh(tx, new, writer, None).await
    }

    /// A person has decided against the entry `overruled`, so that is replaced whatever its scope and audience.
    async fn weigh(
        &self,
        tx: &mut Tx,
        mut new: Memory,
        writer: &Reader,
        overruled: Option<MemoryId>,
    ) -> Result<Believed> {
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
        // A model chooses the subject, so it could set any sentence of a person's against any other.
        let is_unrelated =
            |it: &Memory| it.fingerprint != new.fingerprint && overlap(&it.text, &new.text) == 0.0;
        let prevails = |it: &Memory| {
            it.basis > new.basis
                || !writer.is_person && (it.basis == Basis::Told || it.pinned) && is_unrelated(it)
        };
        let (prevailing, mut others): (Vec<_>, Vec<_>) = others.into_iter().partition(prevails);
        if new.is_held() {
            others.clear();
        } else {
            let disagrees = |it: &&Memory| it.state == State::Active && it.fingerprint != new.fingerprint;
            new.rival = prevailing.iter().find(disagrees).map(|it| it.id);
            new.state = if new.rival.is_some() { State::Disputed } else { State::Active };
        }
        others.retain(|it| {
            Some(it.id) == overruled
                || it.scope == new.scope && new.source.audience.includes(&it.source.audience)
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
        let (rivals, overruled) = (tx.rivals_of(&[memory.id]).await?, memory.contests());
        for rival in tx.memories(overruled.as_slice()).await?.iter().chain(&rivals) {
            tx.lock_scope(&rival.scope).await?;
        }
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
        let mut beaten: Vec<_> = rivals.into_iter().filter(|it| it.state == State::Disputed).collect();
        beaten.iter_mut().for_each(|it| (it.state, it.successor) = (State::Superseded, Some(memory.id)));
        self.save(tx, &mut beaten).await?;
        self.weigh(tx, memory, &Reader::everything(), overruled).await.map(drop)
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
