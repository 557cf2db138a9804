//! One action's use of a workspace.
//!
//! The row is the truth: a folder counts only while the row names it, and what went into the files is recorded
//! before it gets there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use steward_api::{Fault, Risk};
use steward_sandbox::{Environment, Mount, Network, Outcome, Run, remove};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::site::{Lock, Site};
use super::{Errand, RESET};
use crate::domain::action::random_word;
use crate::domain::artifact::Provenance;
use crate::domain::id::ArtifactId;
use crate::domain::text::cut;
use crate::domain::workspace::{self, Choice, Contents, Workspace};
use crate::store::{JobKind, Tx};

const LOCK_POLL: Duration = Duration::from_millis(50);
/// A snapshot is taken whole again when it has this many layers, or twice the bytes that a whole one may.
const MOST_LAYERS: usize = 100;

pub struct Visit {
    pub site: Arc<Site>,
    pub errand: Arc<Errand>,
    pub choice: Choice,
    pub workspace: Workspace,
    pub environment: Environment,
    /// What the agent should know about its workspace, beside the result.
    pub notes: Vec<String>,
    pub stop: CancellationToken,
    lock: Lock,
}

impl Visit {
    /// Waits for the workspace's turn, and brings it to this site if the one that had it is gone.
    pub async fn begin(site: Arc<Site>, errand: Arc<Errand>, stop: CancellationToken) -> Result<Self> {
        let action = &errand.action;
        let team = errand.store.begin("workspace.find").await?.team.clone();
        let name = workspace::name(&team, action).context("only an agent's task has a workspace")?;
        let choice = Choice::of(&team, &action.call.actor);
        site.backend(choice.untrusted || action.origin.tainted_by.is_some()).await?;
        let lock = loop {
            match site.try_lock(&name)? {
                Some(lock) => break lock,
                None => {
                    stop.run_until_cancelled(tokio::time::sleep(LOCK_POLL)).await.context("it was stopped")?
                }
            }
        };

        let mut tx = errand.store.begin("workspace.open").await?;
        let mut workspace = tx.lock_workspace(&name, &site.name).await?;
        if workspace.site != site.name && tx.has_node(&workspace.site).await? {
            return Err(Fault::retry("its workspace is on another node").into());
        }
        let exposure = workspace.exposure.take().unwrap_or_default();
        workspace.contents = workspace.contents.with(&exposure);
        (workspace.site, workspace.task, workspace.used_at) = (site.name.clone(), action.origin.task, tx.now);
        match action.call.tool == RESET {
            true => tx.empty_workspace(&mut workspace).await?,
            false => tx.save_workspace(&workspace).await?,
        }
        tx.enqueue(JobKind::Tidy, &name, tx.now + site.settings.keep(false)).await?;
        tx.commit().await?;

        let present = workspace.copy.clone().filter(|copy| lock.dir.join(copy).is_dir());
        let copy = present.clone().unwrap_or_else(|| random_word(12));
        if present.is_none() {
            for stale in std::fs::read_dir(&lock.dir)? {
                let stale = stale?.path();
                spawn_blocking(move || remove(&stale)).await??;
            }
        }
        let environment = site.environment(&lock.dir.join(&copy))?;
        let mut visit = Self { site, errand, choice, workspace, environment, notes: Vec::new(), stop, lock };
        if present.is_none() {
            visit.restore(copy).await?;
        }
        Ok(visit)
    }

    async fn restore(&mut self, copy: String) -> Result<()> {
        let (store, was) = (&self.errand.store, &self.workspace);
        let layers = store.begin("workspace.restore").await?.layers(&was.name).await?;
        let mut left_out = String::new();
        for (seq, _) in layers {
            let layer = store.begin("workspace.restore").await?.layer(&was.name, seq).await?;
            let environment = self.environment.clone();
            left_out = spawn_blocking(move || environment.restore(&layer))
                .await?
                .context("its snapshot cannot be restored")?;
        }
        if !left_out.is_empty() {
            left_out = format!(
                " These folders count as build output or installed packages, and have only what git tracks: {}.",
                cut(&left_out, 1000)
            );
        }
        let lost = if was.unsaved { " What was changed after that is lost." } else { "" };
        self.notes.extend(match was.snapshot {
            Some(action) => Some(format!(
                "The workspace was restored from a snapshot, as it was after {action}.{lost}{left_out}"
            )),
            None if was.expired => {
                Some("The workspace had been idle, and was deleted. This is a new one.".into())
            }
            None => was.unsaved.then(|| "The workspace was lost with its node. This is a new one.".into()),
        });
        let mut tx = self.resume("workspace.restored").await?;
        (self.workspace.copy, self.workspace.unsaved, self.workspace.expired) = (Some(copy), false, false);
        tx.save_workspace(&self.workspace).await?;
        tx.commit().await
    }

    /// Fails unless the gate has ruled on the action with all that the workspace holds in mind. Another task may
    /// have added to it since.
    pub fn check_ruling(&self) -> Result<(), Fault> {
        match Contents::of(&self.errand.action.origin).covers(&self.workspace.contents) {
            true => Ok(()),
            false => Err(Fault::retry("its workspace has changed since the gate ruled on it")),
        }
    }

    /// Records that the files are about to change: by the task's own hand, by `added`, and perhaps by `exposure`.
    pub async fn admit(&mut self, added: &Contents, exposure: Option<Contents>) -> Result<()> {
        self.check_ruling()?;
        let mut tx = self.resume("workspace.change").await?;
        let contents = Contents::of(&self.errand.action.origin).with(added);
        (self.workspace.contents, self.workspace.exposure, self.workspace.unsaved) =
            (contents, exposure, true);
        tx.save_workspace(&self.workspace).await?;
        tx.commit().await
    }

    /// Whether a stranger has had a hand in its files, or may have by the end of the command.
    pub fn is_untrusted(&self) -> bool {
        let Workspace { contents, exposure, .. } = &self.workspace;
        self.choice.untrusted || exposure.iter().chain([contents]).any(|it| it.stranger.is_some())
    }

    /// Runs a script in a sandbox, with these mounts and variables beyond the usual.
    pub async fn run(
        &self,
        script: &str,
        mounts: Vec<Mount>,
        variables: &[(&str, &str)],
        network: Option<Network>,
    ) -> Result<Outcome> {
        let (agent, mut environment) = (&self.errand.action.call.actor, self.environment.clone());
        mounts.into_iter().for_each(|mount| environment.mount(mount));
        let address = format!("{agent}@{}.invalid", self.site.bot);
        let mut all = BTreeMap::new();
        for role in ["AUTHOR", "COMMITTER"] {
            all.extend([
                (format!("GIT_{role}_NAME"), agent.clone()),
                (format!("GIT_{role}_EMAIL"), address.clone()),
            ]);
        }
        all.extend(variables.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        all.extend(self.site.settings.env.clone());
        let (backend, limits) = (self.site.backend(self.is_untrusted()).await?, self.site.settings.limits());
        let run = Run { backend, script: script.into(), variables: all, limits, network };
        environment.run(run, &self.stop).await.context("the sandbox could not run it")
    }

    /// Keeps something from the workspace as an artifact.
    pub async fn keep(&self, name: &str, media_type: &str, content: Vec<u8>) -> Result<ArtifactId> {
        let content =
            String::from_utf8(content).map_or_else(|it| it.into_bytes(), |it| (self.errand.clean)(it).into());
        let Contents { audience, stranger } =
            Contents::of(&self.errand.action.origin).with(&self.workspace.contents);
        let source = Provenance { audience, stranger, ..Provenance::of_action(&self.errand.action) };
        let mut tx = self.errand.store.begin("workspace.keep").await?;
        let artifact = tx.keep_artifact(&source, name, media_type, Ok(&content)).await?;
        tx.commit().await.map(|()| artifact.id)
    }

    /// Takes a snapshot if the files may have changed, and gives the notes.
    pub async fn end(mut self, failed: bool) -> Result<Vec<String>> {
        let action = &self.errand.action;
        if !self.workspace.unsaved || action.call.risk != Risk::Sandbox {
            return Ok(self.notes);
        }
        let (id, most, environment) =
            (action.id, self.site.settings.snapshot_bytes(), self.environment.clone());
        let layers = self.errand.store.begin("workspace.measure").await?.layers(&self.workspace.name).await?;
        let has_room =
            layers.len() < MOST_LAYERS && layers.iter().map(|it| it.1 as u64).sum::<u64>() < most * 2;
        // An action that is tried again gives two snapshots one name, so it builds on neither.
        let since = self.workspace.snapshot.filter(|since| has_room && *since != id).map(|it| it.to_string());
        let taken =
            spawn_blocking(move || environment.snapshot(&id.to_string(), since.as_deref(), most)).await?;

        let mut tx = self.resume("workspace.close").await?;
        (self.workspace.unsaved, self.workspace.failed, self.workspace.used_at) =
            (taken.is_err(), failed, tx.now);
        match taken {
            Ok(Some(layer)) => {
                if layer.is_whole {
                    tx.drop_layers(&self.workspace.name).await?;
                }
                tx.add_layer(&self.workspace.name, &layer.bytes).await?;
                self.workspace.snapshot = Some(id);
            }
            Ok(None) => {}
            Err(why) => self
                .notes
                .push(format!("No snapshot was taken, since {why}. Losing this node loses the change.")),
        }
        tx.save_workspace(&self.workspace).await?;
        tx.commit().await?;
        drop(self.lock);
        Ok(self.notes)
    }

    /// Starts a transaction that can commit only while the workspace is still this site's.
    async fn resume(&self, point: &'static str) -> Result<Tx> {
        let mut tx = self.errand.store.begin(point).await?;
        let now = tx.lock_workspace(&self.workspace.name, &self.site.name).await?;
        let moved = Fault::Unknown("its workspace has moved to another node".into());
        ensure!(now.site == self.site.name && now.copy == self.workspace.copy, moved);
        Ok(tx)
    }
}
