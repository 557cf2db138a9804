use std::collections::HashSet;

use steward_routine::{Thresholds, Verdict, find};

use crate::generated::Ledger;

#[test]
fn planted_sequences_are_found_and_no_decoy_is_offered() {
    let (mut planted, mut found) = (0, 0);
    for (seed, occurrences) in (1..=6).zip([12, 20, 30].into_iter().cycle()) {
        let ledger = Ledger::new(seed, 2, occurrences);
        let routines = find(&ledger.traces, Thresholds::default(), HashSet::new());
        let score = ledger.score(&routines);
        assert!(score.decoys.is_empty(), "seed {seed}:\n{}", score.decoys.join("\n"));
        (planted, found) = (planted + ledger.sequences, found + score.found.len());
    }
    assert!(10 * found >= 9 * planted, "{found} of {planted}");
}

#[test]
fn what_is_found_foresees_traces_that_come_later_and_is_not_found_twice() {
    let ledger = Ledger::new(7, 1, 40);
    let (earlier, later) = ledger.traces.split_at(ledger.traces.len() * 2 / 3);
    let routines = find(earlier, Thresholds::default(), HashSet::new());
    assert_eq!(routines.len(), ledger.sequences);
    let mut claimed = HashSet::new();
    for routine in &routines {
        let trials = Vec::from_iter(routine.signature.trials(&routine.script, later));
        assert!(
            trials.len() > 3 && trials.iter().all(|it| it.verdict != Verdict::Differs),
            "{}",
            routine.script.code
        );
        let trials = routine.signature.trials(&routine.script, earlier);
        claimed.extend(
            trials.flat_map(|it| Vec::from_iter(it.calls.iter().map(|at| earlier[it.trace].calls[*at].id))),
        );
    }
    assert!(find(earlier, Thresholds::default(), claimed).is_empty());
}
