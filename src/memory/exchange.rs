//! Import and export, as JSON Lines.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Result, anyhow, bail};
use chrono::{DateTime, Utc};
use serde_json::Value;
use steward_api::Audience;

use super::Memories;
use crate::domain::artifact::Provenance;
use crate::domain::id::MemoryId;
use crate::domain::memory::basis::overlap;
use crate::domain::memory::line::Line;
use crate::domain::memory::ranking::LONGEST_RUN;
use crate::domain::memory::{MOST_PINNED, Memory, Reader, SHARED, State, own_id, plan_of, projects};
use crate::domain::text::{brief, code};
use crate::store::Tx;

pub(super) const BATCH: usize = 2048;
/// An exported id above this is not kept, since recall needs room for every id up to the highest.
const HIGHEST_KEPT: i64 = 10_000_000;

#[derive(Default)]
pub struct Imported {
    pub imported: usize,
    /// Entries that those are new versions of.
    pub replaced: usize,
    /// Lines that were here already.
    pub unchanged: usize,
    /// Lines that had expired, or were forgotten here.
    pub ended: usize,
    pub warnings: BTreeSet<String>,
}

/// The next page of entries, earlier versions included, or none. A plan is of no use without its task.
pub async fn exported(tx: &mut Tx, after: &mut MemoryId) -> Result<Option<Vec<Value>>> {
    let page = tx.memories_after(*after, BATCH as i64).await?;
    let Some(last) = page.last() else { return Ok(None) };
    *after = last.id;
    let is_plan =
        |memory: &&Memory| memory.source.task.is_some_and(|task| memory.about == Some(plan_of(task)));
    Ok(Some(page.iter().filter(|memory| !is_plan(memory)).map(Memory::to_json).collect()))
}

impl Memories {
    /// Adds lines, each with its number. One whose id is known and whose text is new is a new version.
    pub async fn import(
        &self,
        tx: &mut Tx,
        source: &Provenance,
        lines: &[(usize, Line)],
    ) -> Result<Imported> {
        let (mut count, mut ids, mut labels) = (Imported::default(), HashMap::new(), HashMap::new());
        let (mut fresh, mut linked) = (Vec::new(), Vec::new());
        for batch in lines.chunks(BATCH) {
            let read = batch.iter().map(|(number, line)| {
                let memory = line.to_memory(source, tx.now).map_err(|why| anyhow!("line {number}: {why}"))?;
                let label = memory.label.clone().filter(|_| memory.is_live());
                // An export may hold an entry of its own and an imported one with the same id.
                let key = |label: String| (own_id(&label).and(line.memory.as_ref()), label);
                if let Some(first) = label.and_then(|it| labels.insert(key(it), number)) {
                    bail!("line {number}: line {first} has the id `{}` too", memory.name());
                }
                Ok((line, memory))
            });
            let read: Vec<_> = read.collect::<Result<_>>()?;
            let mut known = HashMap::<_, Vec<_>>::new();
            for alike in
                tx.memories_like(&Vec::from_iter(read.iter().map(|(_, it)| it.fingerprint.clone()))).await?
            {
                known.entry(alike.fingerprint.clone()).or_default().push(alike);
            }
            for (line, memory) in read {
                // An id of Steward's own is a wish for that number, and a label only if the number is taken.
                let wish = line.memory.as_deref().or(memory.label.as_deref()).and_then(own_id);
                let label = |it: &Memory| it.label.clone().filter(|label| own_id(label).is_none());
                let is_same = |it: &&Memory| {
                    (label(it), &it.scope, &it.source.audience)
                        == (label(&memory), &memory.scope, &memory.source.audience)
                        && (it.state != State::Superseded || it.state == memory.state || wish == Some(it.id))
                };
                match known.get(&memory.fingerprint).and_then(|alike| alike.iter().rfind(is_same)) {
                    Some(same) if same.has_ended() => count.ended += 1,
                    Some(same) => {
                        count.unchanged += 1;
                        ids.extend(wish.map(|wish| (wish.to_string(), same.id)));
                    }
                    None if memory.has_ended() || memory.expires_at.is_some_and(|at| at <= tx.now) => {
                        count.ended += 1
                    }
                    None => {
                        fresh.push(Memory { id: wish.unwrap_or(MemoryId(0)), ..memory });
                        linked.push(line);
                    }
                }
            }
        }

        count.imported = fresh.len();
        self.number_all(tx, &mut fresh, &mut ids).await?;
        let exported: HashSet<_> = ids.values().copied().collect();
        for (memory, line) in fresh.iter_mut().zip(linked) {
            let here = |id: &String| ids.get(id).copied();
            (memory.successor, memory.rival) =
                (line.successor.as_ref().and_then(here), line.rival.as_ref().and_then(here));
            memory.parents = line.parents.iter().filter_map(here).collect();
            self.ageing.date(memory, tx.now);
        }
        for scope in fresh.iter().map(|it| it.scope.clone()).collect::<BTreeSet<_>>() {
            tx.lock_scope(&scope).await?;
        }
        // A line that is not from an export meets what is believed on its subject, as any new belief does.
        let is_belief = |it: &Memory| it.about.is_some() && it.is_live() && !exported.contains(&it.id);
        for batch in fresh.chunks_mut(BATCH) {
            let labels: Vec<_> = batch.iter().filter_map(|it| it.label.clone()).collect();
            let mut changed = tx.memories_labelled(&labels).await?;
            changed.extend(tx.memories(&Vec::from_iter(labels.iter().filter_map(|it| own_id(it)))).await?);
            changed.sort_by_key(|old| old.id);
            changed.dedup_by_key(|old| old.id);
            changed.retain_mut(|old| {
                let new = batch.iter_mut().find(|new| is_version_of(new, old, tx.now));
                new.map(|new| new.supersede(old)).is_some()
            });
            count.replaced += changed.len();
            changed.extend(batch.iter().filter(|it| !is_belief(it)).cloned());
            self.save(tx, &mut changed).await?;
            for memory in batch.iter().filter(|it| is_belief(it)) {
                let writer = Reader { scopes: Some(vec![memory.scope.clone()]), ..Reader::everything() };
                count.replaced += self.believe(tx, memory.clone(), &writer).await?.replaced.len();
            }
        }
        count.warnings = self.warnings(tx, &fresh).await?;
        Ok(count)
    }

    /// What will not work as the file means it to. A name is no error, since its definition may be yet to come.
    async fn warnings(&self, tx: &mut Tx, memories: &[Memory]) -> Result<BTreeSet<String>> {
        let (team, mut warnings) = (tx.team.clone(), BTreeSet::new());
        for scope in memories.iter().map(|it| &it.scope).collect::<BTreeSet<_>>() {
            let is_known = match scope.strip_prefix(SHARED) {
                Some(project) => projects(&team).any(|known| known == project),
                None => team.is_person(scope) || team.agent(scope).is_some(),
            };
            let name = code(&brief(scope));
            if !is_known {
                warnings.insert(format!(
                    "the scope {name} is no agent, person or `project:NAME`, so no agent recalls it"
                ));
            }
            let reader =
                Reader { scopes: Some(vec![scope.clone()]), audiences: Vec::new(), is_person: false };
            let pins = tx.pinned_for(&reader).await?.len();
            if pins > MOST_PINNED {
                warnings.insert(format!(
                    "{name} has {pins} pinned entries, over the {MOST_PINNED} that it should"
                ));
            }
        }
        for memory in memories {
            let Audience::Only(names) = &memory.source.audience else { continue };
            let unknown = names.iter().filter(|name| !team.is_person(name) && !name.contains(':'));
            warnings.extend(unknown.map(|name| format!("the audience {} is no person", code(&brief(name)))));
        }
        Ok(warnings)
    }

    /// Gives each entry the id that it wishes for if that is free, or else a new one, and notes which it got.
    async fn number_all(
        &self,
        tx: &mut Tx,
        memories: &mut [Memory],
        ids: &mut HashMap<String, MemoryId>,
    ) -> Result<()> {
        let wishes: Vec<_> =
            memories.iter().map(|it| it.id).filter(|id| (1..=HIGHEST_KEPT).contains(&id.0)).collect();
        let mut free: HashSet<_> = wishes.iter().copied().collect();
        tx.memories(&wishes).await?.iter().for_each(|taken| _ = free.remove(&taken.id));
        let highest = free.iter().copied().max().unwrap_or(MemoryId(0));
        let mut new = tx.new_memory_ids(memories.len() - free.len(), highest).await?.into_iter();
        let mut last = None;
        for memory in memories {
            let wish = memory.id;
            memory.id = free.take(&wish).or_else(|| new.next()).ok_or_else(|| anyhow!("too few ids"))?;
            memory.label.take_if(|label| own_id(label) == Some(memory.id));
            ids.extend((wish.0 > 0).then(|| (wish.to_string(), memory.id)));
            // An export is no conversation, and its neighbours have nothing to do with each other.
            let before = last.filter(|(id, _)| *id == memory.id.0 - 1 && wish.0 == 0);
            memory.run = before.map_or(0, |(_, run)| LONGEST_RUN.min(run + 1));
            last = Some((memory.id.0, memory.run));
        }
        Ok(())
    }
}

/// Every installation has an `M-1`, so such an id is not enough. The line must also have the entry's time or, if
/// it states none, much of its text.
fn is_version_of(new: &Memory, old: &Memory, now: DateTime<Utc>) -> bool {
    let Some(label) = new.label.as_ref().filter(|_| new.scope == old.scope && new.is_live() && old.is_live())
    else {
        return false;
    };
    let has_label = old.label.as_ref() == Some(label);
    let is_related = || if new.at == now { overlap(&new.text, &old.text) >= 0.5 } else { new.at == old.at };
    own_id(label).map_or(has_label, |id| (has_label || id == old.id) && is_related())
}
