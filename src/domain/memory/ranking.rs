//! BM25 over postings, and rank fusion.

use std::collections::{BTreeMap, BTreeSet};

use super::terms::terms;
use super::{Memory, MemoryId};

const K1: f32 = 1.2;
const B: f32 = 0.75;
/// What a term is worth to the entries around its own, if they have the same source. An answer seldom
/// repeats the words of the question before it.
const NEAR: [f32; 2 * REACH + 1] = [0.25, 0.5, 1.0, 0.5, 0.25];
const REACH: usize = 2;
pub const LONGEST_RUN: i16 = REACH as i16;
const FUSION: f32 = 60.0;
const PAGE: usize = 1024;

/// One entry's use of one term.
#[derive(Clone, Copy)]
struct Hit {
    id: usize,
    run: u8,
    count: u8,
    length: u16,
}

impl Hit {
    fn read(bytes @ &[.., packed, high, low]: &[u8; 8]) -> Self {
        let id = (u64::from_be_bytes(*bytes) >> 24) as usize;
        Self { id, run: packed >> 6, count: packed & 63, length: u16::from_be_bytes([high, low]) }
    }
}

/// The entry's hit for each of its terms, and how many terms it has in all. A hit starts with five bytes of id.
pub fn hits(memory: &Memory) -> (BTreeMap<String, [u8; 8]>, i64) {
    let about = memory.about.as_deref().filter(|_| memory.pattern.is_none()).unwrap_or_default();
    let mut all = terms(&memory.text);
    all.extend(terms(about).into_iter().filter(|term| !all.contains(term)).collect::<Vec<_>>());
    let (length, mut counts) = (all.len().min(0xffff) as i64, BTreeMap::<_, i64>::new());
    all.into_iter().for_each(|term| *counts.entry(term).or_default() += 1);
    let hit = |count: i64| memory.id.0 << 24 | i64::from(memory.run) << 22 | count.min(63) << 16 | length;
    (counts.into_iter().map(|(term, count)| (term, hit(count).to_be_bytes())).collect(), length)
}

/// The best entries that hold any of a query's terms, given each term's hits among `entries` that have
/// `length` terms in all. Of equals, the latest comes first.
pub fn rank(postings: &[Vec<u8>], entries: i64, length: i64, most: usize) -> Vec<(MemoryId, f32)> {
    let postings: Vec<&[[u8; 8]]> = postings.iter().map(|bytes| bytes.as_chunks().0).collect();
    let pages = Pages::of(&postings);
    // By slot. A run is stored plus one, so that zero marks an entry with no hit.
    let (mut runs, mut scores) = (vec![0u8; pages.slots()], vec![0f32; pages.slots()]);
    postings.iter().for_each(|hits| pages.visit(hits, |slot, hit| runs[slot] = hit.run + 1));

    let (usual, mut worths) = (length.max(1) as f32 / entries.max(1) as f32, vec![0f32; pages.slots()]);
    for hits in postings {
        let rarity =
            (1.0 + ((entries as f32 - hits.len() as f32).max(0.0) + 0.5) / (hits.len() as f32 + 0.5)).ln();
        // A common term has a hit in most entries, so these two loops are kept free of branches.
        pages.visit(hits, |slot, hit| {
            let count = f32::from(hit.count);
            let worth =
                rarity * count * (K1 + 1.0) / (count + K1 * (1.0 - B + B * f32::from(hit.length) / usual));
            let (runs, worths) =
                (&runs[slot - REACH..=slot + REACH], &mut worths[slot - REACH..=slot + REACH]);
            for (at, share) in NEAR.into_iter().enumerate() {
                let is_same_source = usize::from(runs[at.max(REACH)]) > at.abs_diff(REACH);
                worths[at] = worths[at].max(worth * share * f32::from(is_same_source));
            }
        });
        pages.visit(hits, |slot, _| {
            (slot - REACH..=slot + REACH).for_each(|near| scores[near] += std::mem::take(&mut worths[near]));
        });
    }

    let mut found = Vec::from_iter((0..runs.len()).filter(|slot| runs[*slot] > 0));
    let better = |a: &usize, b: &usize| scores[*b].total_cmp(&scores[*a]).then(b.cmp(a));
    if found.len() > most {
        found.select_nth_unstable_by(most, better);
        found.truncate(most);
    }
    found.sort_unstable_by(better);
    found.into_iter().map(|slot| (pages.id_at(slot), scores[slot])).collect()
}

/// Ids leap by millions at a restore, so only the pages of ids that have hits get slots. The page before each does too,
/// so that only neighbours are neighbours.
struct Pages(Vec<usize>);

impl Pages {
    fn of(postings: &[&[[u8; 8]]]) -> Self {
        let used = postings.iter().flat_map(|hits| by_page(hits)).map(|(page, _)| page);
        Self(Vec::from_iter(BTreeSet::from_iter(used.flat_map(|page| [page.saturating_sub(1), page]))))
    }

    /// With room at both ends for the neighbours of the first and the last.
    fn slots(&self) -> usize {
        self.0.len() * PAGE + 2 * REACH
    }

    fn visit(&self, hits: &[[u8; 8]], mut each: impl FnMut(usize, Hit)) {
        for (page, hits) in by_page(hits) {
            let start = REACH + self.0.partition_point(|it| *it < page) * PAGE;
            hits.iter().map(Hit::read).for_each(|hit| each(start + hit.id % PAGE, hit));
        }
    }

    fn id_at(&self, slot: usize) -> MemoryId {
        MemoryId((self.0[(slot - REACH) / PAGE] * PAGE + (slot - REACH) % PAGE) as i64)
    }
}

fn by_page(hits: &[[u8; 8]]) -> impl Iterator<Item = (usize, &[[u8; 8]])> {
    let page = |hit: &[u8; 8]| Hit::read(hit).id / PAGE;
    hits.chunk_by(move |a, b| page(a) == page(b)).map(move |hits| (page(&hits[0]), hits))
}

/// Reciprocal rank fusion of lists that each have their best first.
pub fn fuse(lists: [Vec<MemoryId>; 2]) -> Vec<(MemoryId, f32)> {
    let mut scores = BTreeMap::new();
    for (rank, id) in lists.into_iter().flat_map(|list| list.into_iter().enumerate()) {
        *scores.entry(id).or_default() += 1.0 / (FUSION + rank as f32 + 1.0);
    }
    scores.into_iter().collect()
}

pub fn cosine(a: &[f32], b: &[f32]) -> f32 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(f32::MIN_POSITIVE)
}
