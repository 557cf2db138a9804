//! Mines a generated ledger of over 100,000 actions: `cargo bench -p steward-routine`.

#[path = "../routine/tests/generated.rs"]
mod generated;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use steward_routine::{Thresholds, find};

fn main() {
    // Few sequences that recur often, and many that recur seldom.
    for (seed, copies, occurrences) in [(1, 2, 640), (2, 10, 128), (3, 40, 32)] {
        let ledger = generated::Ledger::new(seed, copies, occurrences);
        let actions: usize = ledger.traces.iter().map(|trace| trace.calls.len()).sum();
        let started = Instant::now();
        let routines = find(&ledger.traces, Thresholds::default(), HashSet::new());
        let (took, score) = (started.elapsed(), ledger.score(&routines));
        let (found, planted, decoys) = (score.found.len(), ledger.sequences, score.decoys.len());
        println!(
            "{actions} actions in {took:.1?}: {found} of {planted} planted sequences found, {decoys} decoys offered"
        );
        assert!(actions >= 100_000 && took < Duration::from_secs(10) && 10 * found >= 9 * planted);
        assert!(score.decoys.is_empty(), "{}", score.decoys.join("\n"));
    }
}
