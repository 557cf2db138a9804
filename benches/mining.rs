//! Mines a generated ledger of over 100,000 actions: `cargo bench -p steward-routine`.

#[path = "../routine/tests/generated.rs"]
mod generated;

use std::collections::HashSet;
use std::time::Duration;

use steward_routine::{Thresholds, find};

/// Mining takes one thread and waits for nothing, so this is its time on a machine that has nothing else to do.
fn processor_time() -> Duration {
    let stat = std::fs::read_to_string("/proc/thread-self/schedstat").expect("this needs Linux");
    Duration::from_nanos(
        stat.split(' ').next().and_then(|it| it.parse().ok()).expect("it starts with a number"),
    )
}

fn main() {
    // Few sequences that recur often, and many that recur seldom.
    for (seed, copies, occurrences) in [(1, 2, 640), (2, 10, 128), (3, 40, 32)] {
        let ledger = generated::Ledger::new(seed, copies, occurrences);
        let actions: usize = ledger.traces.iter().map(|trace| trace.calls.len()).sum();
        let started = processor_time();
        let routines = find(&ledger.traces, Thresholds::default(), HashSet::new());
        let (took, score) = (processor_time() - started, ledger.score(&routines));
        let (found, planted, decoys) = (score.found.len(), ledger.sequences, score.decoys.len());
        println!(
            "{actions} actions in {took:.1?}: {found} of {planted} planted sequences found, {decoys} decoys offered"
        );
        assert!(actions >= 100_000 && took < Duration::from_secs(10) && 10 * found >= 9 * planted);
        assert!(score.decoys.is_empty(), "{}", score.decoys.join("\n"));
    }
}
