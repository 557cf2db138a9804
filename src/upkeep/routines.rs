//! Finds routines in an agent's work, tries the candidates in shadow, and asks about those that hold.
//!
//! A candidate's script is fixed, and cannot tell a recording from the world. So running it on a wake-up that came
//! after it is the same as having it predict that wake-up's calls one by one.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use steward_routine::{Found, Thresholds, Trial};

use super::Upkeep;
use super::candidate::{Candidate, tally};
use super::traces::Traces;
use crate::domain::routine::{Routine, State, Tally};
use crate::store::Tx;

/// How many wrong predictions end a candidate that is short of the agreement.
const MOST_MISSES: usize = 3;

/// What a pass has made of the traces.
#[derive(Default)]
struct Findings {
    /// How each candidate has fared in shadow.
    shadows: Vec<(i64, Tally)>,
    /// Each with the candidates that it is a better form of.
    new: Vec<(Candidate, Vec<i64>)>,
}

impl Upkeep {
    /// Unless it `mines`, it reads no further back than the oldest candidate.
    pub async fn study(&self, agent: &str, mines: bool) -> Result<()> {
        let (ledger, settings) = (&self.ledger, self.ledger.routines.clone());
        let mut tx = ledger.store.begin("routine.gather").await?;
        let found = tx.routines_found_for(agent).await?;
        ledger.sweep(&mut tx, found).await?;
        let (known, mark, now) = (tx.routines_found_for(agent).await?, tx.latest_action().await?, tx.now);
        let in_use = BTreeSet::from_iter(tx.active_routines(agent).await?.into_iter().map(|it| it.name));
        let candidates = known.iter().filter(|it| it.state == State::Candidate).map(|it| it.created_at);
        let since = candidates.chain(mines.then(|| now - settings.look_back.0)).min();
        let Some(since) = since.filter(|_| tx.team.agent(agent).is_some() && !tx.team.is_retired(agent))
        else {
            return tx.commit().await;
        };
        let (traces, before) = (Traces::of(&mut tx, agent, since).await?, states(&known));
        tx.commit().await?;

        let holds_all = move |it: &Routine| match it.state {
            State::Withdrawn => in_use.contains(&it.name),
            state => state != State::Declined || it.expires_at > Some(now),
        };
        let thresholds = settings.thresholds();
        let mut findings =
            tokio::task::spawn_blocking(move || examine(&traces, &known, holds_all, thresholds, mines))
                .await?;
        for (candidate, _) in &mut findings.new {
            self.christen(agent, candidate).await?;
        }

        let mut tx = ledger.store.begin("routine.find").await?;
        let mut latest = tx.lock_routines().await?;
        // Another pass, or a person, came first. What was found will be found again.
        if states(&tx.routines_found_for(agent).await?) != before {
            return ledger.queue_study(&mut tx, agent, mines).await.and(tx.commit().await);
        }
        for (candidate, replaced) in findings.new {
            for id in &replaced {
                ledger.withdraw(&mut tx, *id, "a better form of it was found").await?;
                latest.retain(|it| it.id != *id);
            }
            latest.push(self.keep(&mut tx, agent, candidate, mark, &latest).await?);
        }
        for (id, shadow) in findings.shadows {
            self.judge(&mut tx, id, shadow).await?;
        }
        tx.commit().await
    }

    async fn judge(&self, tx: &mut Tx, id: i64, shadow: Tally) -> Result<()> {
        let (mut routine, settings) = (tx.lock_routine(id).await?, &self.ledger.routines);
        if routine.state != State::Candidate {
            return Ok(());
        }
        routine.evidence.shadow = shadow;
        tx.save_routine(&routine).await?;
        let agrees = settings.thresholds().agree(shadow.same, shadow.different);
        if agrees && shadow.same >= settings.shadow.get().into() {
            self.ledger.propose_routine(tx, &mut routine).await?;
        } else if !agrees && shadow.different >= MOST_MISSES {
            let why = format!(
                "in shadow it was wrong {} times in {}",
                shadow.different,
                shadow.same + shadow.different
            );
            self.ledger.withdraw(tx, id, &why).await?;
        }
        Ok(())
    }

    pub(super) async fn expire_routine(&self, id: i64) -> Result<()> {
        let mut tx = self.ledger.store.begin("routine.expire").await?;
        let routine = tx.routine(id).await?;
        self.ledger.sweep(&mut tx, vec![routine]).await?;
        tx.commit().await
    }
}

fn states(routines: &[Routine]) -> Vec<(i64, State)> {
    routines.iter().map(|routine| (routine.id, routine.state)).collect()
}

/// A routine that `holds_all` keeps its work from being found again. Any other keeps what came before its end.
fn examine(
    traces: &Traces,
    known: &[Routine],
    holds_all: impl Fn(&Routine) -> bool,
    thresholds: Thresholds,
    mines: bool,
) -> Findings {
    let ids = |trials: &[Trial]| {
        HashSet::<i64>::from_iter(trials.iter().flat_map(|it| traces.calls(it)).map(|call| call.id))
    };
    let (mut findings, mut claimed, mut rivals) = (Findings::default(), HashSet::new(), Vec::new());
    for routine in known.iter().filter(|it| mines || it.state == State::Candidate) {
        let (Some(signature), script) = (&routine.signature, routine.script()) else { continue };
        let trials = Vec::from_iter(signature.trials(&script, &traces.all));
        if routine.state == State::Candidate {
            let shadow = tally(trials.iter().filter(|it| traces.all[it.trace].calls[0].id > routine.mark.0));
            findings.shadows.push((routine.id, shadow));
            rivals.push((routine, ids(&trials), thresholds.agree(shadow.same, shadow.different)));
        } else {
            claimed.extend(ids(&trials).into_iter().filter(|id| holds_all(routine) || *id <= routine.mark.0));
        }
    }
    for found in if mines { steward_routine::find(&traces.all, thresholds, claimed) } else { Vec::new() } {
        let Found { signature, script, .. } = &found;
        let covered = ids(&Vec::from_iter(signature.trials(script, &traces.all)));
        let is_rival = |theirs: &HashSet<i64>| {
            2 * theirs.intersection(&covered).count() > theirs.len().min(covered.len())
        };
        let rivals = Vec::from_iter(rivals.iter().filter(|(_, theirs, _)| is_rival(theirs)));
        if rivals
            .iter()
            .all(|(it, theirs, holds)| it.script() != *script && (!holds || theirs.len() < covered.len()))
        {
            findings.new.push((Candidate::new(found, traces), rivals.iter().map(|(it, ..)| it.id).collect()));
        }
    }
    findings
}
