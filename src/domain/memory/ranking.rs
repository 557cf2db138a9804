//! BM25 over postings, and rank fusion.

use std::collections::{BTreeMap, BTreeSet};

use super::terms::terms;
use super::{Memory, MemoryId};

const K1: f32 = 1.2;
const B: f32 = 0.75;
/// What a term is worth to the entries around its own, if they have the same source. An answer seldom
/// repeats the words of the question before it.
const NEAR: [(isize, f32); 5] = [(0, 1.0), (-1, 0.5), (1, 0.5), (-2, 0.25), (2, 0.25)];
pub const LONGEST_RUN: i16 = 2;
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
    fn read(&[a, b, c, d, e, packed, high, low]: &[u8; 8]) -> Self {
        let id = u64::from_be_bytes([0, 0, 0, a, b, c, d, e]) as usize;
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
    let mut postings: Vec<Vec<Hit>> =
        postings.iter().map(|bytes| bytes.as_chunks().0.iter().map(Hit::read).collect()).collect();
    let pages = pack(&mut postings);
    let size = postings.iter().flatten().map(|hit| hit.id + 1).max().unwrap_or(0);
    // By id. A run is stored plus one, so that zero marks an entry with no hit.
    let (mut runs, mut scores, mut worths) = (vec![0u8; size + 2], vec![0f32; size], vec![0f32; size]);
    let mut found = Vec::new();
    for hit in postings.iter().flatten() {
        if std::mem::replace(&mut runs[hit.id], hit.run + 1) == 0 {
            found.push(hit.id);
        }
    }

    let (usual, mut touched) = (length.max(1) as f32 / entries.max(1) as f32, Vec::new());
    for hits in &postings {
        let rarity =
            (1.0 + ((entries as f32 - hits.len() as f32).max(0.0) + 0.5) / (hits.len() as f32 + 0.5)).ln();
        for hit in hits {
            let count = f32::from(hit.count);
            let worth =
                rarity * count * (K1 + 1.0) / (count + K1 * (1.0 - B + B * f32::from(hit.length) / usual));
            for (distance, share) in NEAR {
                let near = hit.id.saturating_add_signed(distance);
                if runs[near] > 0 && usize::from(runs[near.max(hit.id)]) > distance.unsigned_abs() {
                    touched.extend((worths[near] == 0.0).then_some(near));
                    worths[near] = worths[near].max(worth * share);
                }
            }
        }
        touched.drain(..).for_each(|id| scores[id] += std::mem::take(&mut worths[id]));
    }

    let better = |a: &usize, b: &usize| scores[*b].total_cmp(&scores[*a]).then(b.cmp(a));
    if found.len() > most {
        found.select_nth_unstable_by(most, better);
        found.truncate(most);
    }
    found.sort_unstable_by(better);
    found.into_iter().map(|id| (MemoryId((pages[id / PAGE] * PAGE + id % PAGE) as i64), scores[id])).collect()
}

/// Ids leap by millions at a restore, so the pages of ids that have hits are moved together. Gives where each came from.
/// The page before each is kept too, so that only neighbours are neighbours.
fn pack(postings: &mut [Vec<Hit>]) -> Vec<usize> {
    let same_page = |a: &Hit, b: &Hit| a.id / PAGE == b.id / PAGE;
    let used = postings.iter().flat_map(|hits| hits.chunk_by(same_page)).map(|hits| hits[0].id / PAGE);
    let pages = Vec::from_iter(BTreeSet::from_iter(used.flat_map(|page| [page.saturating_sub(1), page])));
    for hits in postings.iter_mut().flat_map(|hits| hits.chunk_by_mut(same_page)) {
        let start = pages.partition_point(|page| *page < hits[0].id / PAGE) * PAGE;
        hits.iter_mut().for_each(|hit| hit.id = start + hit.id % PAGE);
    }
    pages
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
