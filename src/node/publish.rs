//! Puts a folder of definitions in force, as one whole set.
//!
//! A set that was superseded comes back only from a folder that held the set in force, which is a revert.
//! From any other folder it is an old copy.

use std::collections::BTreeMap;

use anyhow::Result;
use steward_api::{Fault, Place};

use super::Runtime;
use crate::config::{self, Files};
use crate::domain::definition::Kind;
use crate::domain::interest::Interest;
use crate::domain::mistake::Mistake;
use crate::domain::schedule::{Schedule, ScheduleOrigin};
use crate::domain::team::{ADMIN, Team};
use crate::domain::when::Timing;
use crate::domain::wording;
use crate::ledger::Notice;
use crate::store::{Folder, Job, JobKind, Tx};

pub enum Offered {
    /// These files are the set with this number.
    InForce(i64),
    Superseded,
    Broken(Vec<Mistake>),
}

impl Runtime {
    /// With `force`, even a superseded set is put in force.
    pub async fn offer(&self, files: &Files, force: bool) -> Result<Offered> {
        let mistakes = config::check_beside(&self.store().last_team(), files, &self.around).mistakes;
        let name = format!("{}:{}", super::host_name(), std::path::absolute(&self.folder)?.display());
        let mut tx = self.store().begin("definitions.publish").await?;
        let in_force = tx.lock_definitions().await?;
        let before = tx.folder(&name).await?;
        // Its node has no files of its own, and follows what is published from elsewhere.
        if in_force.is_some() && !force && files.paths.is_empty() && before.actors.is_empty() {
            return Ok(Offered::Superseded);
        }
        let (digest, was_current) = (Files::digest(&files.sources), before.basis == in_force);

        let (offered, basis) = if mistakes.is_empty()
            && (force
                || was_current
                || in_force.as_ref() == Some(&digest)
                || !tx.was_published(&digest).await?)
        {
            if in_force.as_ref() != Some(&digest) {
                self.put_in_force(&mut tx, &name, &files.sources).await?;
            }
            (Offered::InForce(tx.team.set), Some(digest))
        } else {
            let after_removals = self.suspend_removed(&mut tx, &name, &before, files).await?;
            let basis = after_removals.filter(|_| was_current).or(before.basis.clone());
            if mistakes.is_empty() {
                tracing::warn!(
                    "these definitions were superseded; `steward publish` puts them in force again"
                );
                (Offered::Superseded, basis)
            } else {
                if in_force.is_some() {
                    self.report_mistakes(&mut tx, &mistakes, &digest).await?;
                }
                (Offered::Broken(mistakes), basis)
            }
        };
        if basis != before.basis || !before.actors.iter().eq(files.paths.keys()) {
            tx.save_folder(&name, &Folder { actors: files.paths.keys().cloned().collect(), basis }).await?;
        }
        tx.commit().await.map(|()| offered)
    }

    pub(super) async fn report_mistakes(
        &self,
        tx: &mut Tx,
        mistakes: &[Mistake],
        digest: &str,
    ) -> Result<()> {
        mistakes
            .iter()
            .for_each(|mistake| tracing::error!("{mistake}; the last good version stays in force"));
        let notice = Notice::new(wording::broken_definitions(mistakes)).titled("An edit was not published");
        self.ledger.tell(tx, ADMIN, notice.at_most(1, format!("broken {digest}"))).await
    }

    /// A removed file suspends its actor, whatever else is wrong. Gives the digest of what is left.
    async fn suspend_removed(
        &self,
        tx: &mut Tx,
        folder: &str,
        before: &Folder,
        files: &Files,
    ) -> Result<Option<String>> {
        let removed = |name: &String| before.actors.contains(name) && !files.paths.contains_key(name);
        if !tx.team.actors().any(|actor| removed(&actor.name)) {
            return Ok(None);
        }
        let rest = tx.sources().await?.into_iter().filter(|(name, _)| !removed(name)).collect();
        self.put_in_force(tx, folder, &rest).await?;
        Ok(Some(Files::digest(&rest)))
    }

    async fn put_in_force(
        &self,
        tx: &mut Tx,
        folder: &str,
        sources: &BTreeMap<String, String>,
    ) -> Result<()> {
        let old = tx.team.clone();
        let (names, texts): (Vec<_>, Vec<_>) =
            sources.iter().map(|(name, text)| (name.as_str(), text.as_str())).unzip();
        tx.publish(&Files::digest(sources), folder, &names, &texts).await?;
        let new = tx.team.clone();

        tx.plan_for_growth().await?;
        let changed =
            new.actors().filter(|actor| old.get(&actor.name).is_none_or(|was| was.version != actor.version));
        let removed = old.actors().filter(|actor| new.get(&actor.name).is_none());
        for name in changed.chain(removed).map(|actor| actor.name.as_str()).collect::<Vec<_>>() {
            let rules: Vec<_> =
                new.get(name).into_iter().flat_map(|actor| actor.definition.rules()).collect();
            tx.restate_grants(name, &rules).await?;
            restate_schedules(tx, &new, name).await?;
            tx.requeue_agent(name).await?;
            if new.get(name).is_none() {
                self.ledger.see_off(tx, name).await?;
            }
        }
        self.ledger.restate_routines(tx, sources).await?;
        self.ledger.ask_newcomers(tx, &old).await?;
        tracing::info!(set = new.set, actors = sources.len(), "published the definitions");
        self.queue_accounts(tx).await
    }

    /// Queues a look-up for each account whose name can change hands and has no id yet.
    pub(super) async fn queue_accounts(&self, tx: &mut Tx) -> Result<()> {
        let team = tx.team.clone();
        let accounts: Vec<_> =
            team.all(Kind::Person).flat_map(|person| person.definition.accounts()).collect();
        for (channel, name) in accounts {
            let has_ids = self.channels.iter().any(|it| it.name == channel && it.directory.is_some());
            if has_ids && !tx.is_pinned(channel, name).await? {
                tx.enqueue(JobKind::Resolve, format!("{channel}:{name}"), tx.now).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn resolve_account(&self, job: &Job) -> Result<()> {
        let (channel, name) = job.key.split_once(':').unwrap_or_default();
        let directory =
            self.channels.iter().filter(|it| it.name == channel).find_map(|it| it.directory.as_ref());
        let Some(directory) = directory else { return Ok(()) };
        match directory.resolve(name).await {
            Ok(account) => {
                let mut tx = self.store().begin_for(job, "account.pin").await?;
                tx.pin_account(&account).await?;
                tx.commit().await
            }
            Err(Fault::Refused(why)) => {
                tracing::warn!("a definition names the account {}, which cannot be found: {why}", job.key);
                Ok(())
            }
            Err(fault) => Err(fault.into()),
        }
    }
}

/// Makes an agent's standing schedules those of its `cron` interests. One that is unchanged keeps its slots.
async fn restate_schedules(tx: &mut Tx, team: &Team, name: &str) -> Result<()> {
    let interests = team.agent(name).into_iter().flat_map(|agent| agent.definition.interests());
    let zone_of = |interest: &Interest| interest.timezone.unwrap_or(team.zone(name));
    let crons =
        interests.filter_map(|(_, interest)| Some((interest.key(name), (interest, interest.cron.clone()?))));
    let mut wanted: BTreeMap<_, _> = crons.collect();
    for schedule in tx.schedules(Some(name)).await? {
        let Some(key) = &schedule.interest else { continue };
        match wanted.get(key) {
            Some((interest, _)) if zone_of(interest) == schedule.zone() => drop(wanted.remove(key)),
            _ => tx.reschedule(schedule.id, None).await?,
        }
    }
    for (key, (interest, cron)) in wanted {
        let place = interest.post_to.clone().unwrap_or_else(|| Place::new("schedule", name));
        let schedule = Schedule::new(
            ScheduleOrigin::Definition,
            name,
            place,
            Timing::Repeating(cron),
            zone_of(interest),
            tx.now,
        );
        tx.insert_schedule(&mut Schedule { interest: Some(key), ..schedule }).await?;
    }
    Ok(())
}
