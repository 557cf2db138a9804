//! Deletes what is no longer needed. Each workspace has one job, due when it may have been idle for long enough.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use chrono::TimeDelta;
use steward_sandbox::remove;
use tokio::task::spawn_blocking;

use super::Workspaces;
use crate::domain::task::TaskState;
use crate::store::{Job, JobKind, Store};

const LOCK_RETRY: TimeDelta = TimeDelta::milliseconds(250);

impl Workspaces {
    pub async fn tidy(&self, store: &Store, job: &Job) -> Result<()> {
        let mut tx = store.begin_for(job, "workspace.tidy").await?;
        let mut workspace = tx.lock_workspace(&job.key, &self.site.name).await?;
        if tx.hand_to_site(job, &workspace.site).await? {
            return tx.commit().await;
        }
        let state = match workspace.task {
            Some(task) => tx.task(task).await?.map(|task| task.state),
            None => None,
        };
        let lock = self.site.try_lock(&job.key)?;
        let (settings, failed) =
            (&self.site.settings, workspace.failed || state != Some(TaskState::Converged));
        let due_at = match state {
            Some(TaskState::Working | TaskState::Waiting) => tx.now + settings.keep(false),
            _ => workspace.used_at + settings.keep(failed),
        };
        // With its task at rest, whoever has it locked is a sweep or a command that is ending.
        let Some(lock) = lock.filter(|_| due_at <= tx.now) else {
            tx.enqueue(JobKind::Tidy, &job.key, due_at.max(tx.now + LOCK_RETRY)).await?;
            return tx.commit().await;
        };
        workspace.expired = true;
        tx.empty_workspace(&mut workspace).await?;
        tx.commit().await?;
        delete(lock.dir.clone()).await?;
        self.sweep(store).await;
        Ok(())
    }

    /// Deletes this site's folders of workspaces that have ended or moved on, and caches that lie unused.
    pub async fn sweep(&self, store: &Store) {
        let folders = |of: PathBuf| fs::read_dir(of).into_iter().flatten().flatten();
        let keep = self.site.settings.keep(false).to_std().unwrap_or_default();
        for folder in folders(self.site.workspaces()) {
            if let Err(error) = self.sweep_workspace(store, &folder.file_name().to_string_lossy()).await {
                tracing::warn!("cannot clean up {}: {error:#}", folder.path().display());
            }
        }
        for cache in folders(self.site.caches()) {
            let unused = cache.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
            if unused.is_some_and(|unused| unused > keep + self.site.settings.limits().time)
                && let Err(error) = delete(cache.path()).await
            {
                tracing::warn!("cannot clean up {}: {error:#}", cache.path().display());
            }
        }
    }

    async fn sweep_workspace(&self, store: &Store, name: &str) -> Result<()> {
        let Some(lock) = self.site.try_lock(name)? else { return Ok(()) };
        let copy = store.begin("workspace.sweep").await?.workspace(name).await?.and_then(|it| it.copy);
        if copy.is_some_and(|copy| lock.dir.join(copy).is_dir()) {
            Ok(())
        } else {
            delete(lock.dir.clone()).await
        }
    }
}

async fn delete(folder: PathBuf) -> Result<()> {
    Ok(spawn_blocking(move || remove(&folder)).await??)
}
