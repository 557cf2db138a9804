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
    let postings: Vec<Vec<Page>> = postings.iter().map(|bytes| pages(bytes).collect()).collect();
    let slots = Slots::of(&postings);
    // A run is stored plus one, so that zero marks an entry with no hit.
    let (mut runs, mut scores) = (vec![0u8; slots.len()], vec![0f32; slots.len()]);
    postings.iter().for_each(|pages| slots.visit(pages, |slot, hit| runs[slot] = hit.run + 1));

    let (usual, mut worths) = (length.max(1) as f32 / entries.max(1) as f32, vec![0f32; slots.len()]);
    for pages in &postings {
        let hits = pages.iter().map(|page| page.hits.len()).sum::<usize>() as f32;
        let rarity = (1.0 + ((entries as f32 - hits).max(0.0) + 0.5) / (hits + 0.5)).ln();
        // A common term has a hit in most entries, so these two loops are kept free of branches.
        slots.visit(pages, |slot, hit| {
            let count = f32::from(hit.count);
            let worth =
                rarity * count * (K1 + 1.0) / (count + K1 * (1.0 - B + B * f32::from(hit.length) / usual));
            let (runs, worths) =
                (&runs[slot - REACH..][..NEAR.len()], &mut worths[slot - REACH..][..NEAR.len()]);
            for at in 0..NEAR.len() {
                let is_same_source = usize::from(runs[at.max(REACH)]) > at.abs_diff(REACH);
                worths[at] = worths[at].max(worth * NEAR[at] * f32::from(is_same_source));
            }
        });
        slots.visit(pages, |slot, _| {
            for near in (0..NEAR.len()).map(|at| slot - REACH + at) {
                scores[near] += std::mem::take(&mut worths[near]);
            }
        });
    }

    let mut best: Vec<(usize, f32)> = Vec::new();
    for (slot, score) in scores.into_iter().enumerate().rev() {
        if (best.len() < most || best.last().is_some_and(|(_, least)| score > *least)) && runs[slot] > 0 {
            best.insert(best.partition_point(|(_, other)| *other >= score), (slot, score));
            best.truncate(most);
        }
    }
    best.into_iter().map(|(slot, score)| (slots.id_at(slot), score)).collect()
}

/// One term's hits among [`PAGE`] consecutive ids.
struct Page<'a> {
    number: usize,
    hits: &'a [[u8; 8]],
}

fn pages(bytes: &[u8]) -> impl Iterator<Item = Page<'_>> {
    let number = |hit: &[u8; 8]| Hit::read(hit).id / PAGE;
    let chunks = bytes.as_chunks().0.chunk_by(move |a, b| number(a) == number(b));
    chunks.map(move |hits| Page { number: number(&hits[0]), hits })
}

/// Where each entry's figures are kept. Ids leap by millions at a restore, so only the pages that have hits get slots.
/// The page before each does too, so that only neighbours are neighbours.
struct Slots {
    pages: Vec<usize>,
}

impl Slots {
    fn of(postings: &[Vec<Page>]) -> Self {
        let used = postings.iter().flatten().flat_map(|page| [page.number.saturating_sub(1), page.number]);
        Self { pages: Vec::from_iter(BTreeSet::from_iter(used)) }
    }

    /// With room at both ends for the neighbours of the first and the last.
    fn len(&self) -> usize {
        self.pages.len() * PAGE + 2 * REACH
    }

    fn visit(&self, pages: &[Page], mut each: impl FnMut(usize, Hit)) {
        for page in pages {
            let start = REACH + self.pages.partition_point(|it| *it < page.number) * PAGE;
            for hit in page.hits.iter().map(Hit::read) {
                each(start + hit.id % PAGE, hit);
            }
        }
    }

    fn id_at(&self, slot: usize) -> MemoryId {
        MemoryId((self.pages[(slot - REACH) / PAGE] * PAGE + (slot - REACH) % PAGE) as i64)
    }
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
