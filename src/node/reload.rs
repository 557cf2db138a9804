//! Follows edits to `steward.toml` and to the definitions. A broken edit changes nothing.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Runtime, Setup};
use crate::config::{Files, Sections, Stamp};
use crate::domain::mistake::Mistake;

const POLL: Duration = Duration::from_millis(500);
/// A large folder is looked at less often, so that following it takes the same small share of a processor.
const POLL_A_FILE: Duration = Duration::from_millis(2);

/// All that is followed, as it is on disk at one moment.
#[derive(Clone, PartialEq)]
struct Snapshot {
    settings: String,
    files: Stamp,
}

/// `files` is from before the definitions that the node started with were read.
pub async fn follow(current: watch::Sender<Arc<Runtime>>, files: Stamp, shutdown: CancellationToken) {
    let mut applied = Snapshot { settings: current.borrow().source.text.clone(), files };
    let (mut seen, mut complaint) = (applied.clone(), String::new());
    loop {
        let is_edited = seen != applied;
        let wait = if is_edited { POLL } else { POLL.max(POLL_A_FILE * seen.files.count) };
        if shutdown.run_until_cancelled(tokio::time::sleep(wait)).await.is_none() {
            return;
        }
        let runtime = current.borrow().clone();
        let outcome = async {
            let look = move || {
                let files = is_edited.then(|| runtime.read_files());
                snapshot(&runtime).map(|now| (files, now))
            };
            let (files, now) = tokio::task::spawn_blocking(look).await??;
            // Editors and git take several steps over a change, so it counts once it has held still around a read.
            if std::mem::replace(&mut seen, now) == seen
                && let Some(files) = files
            {
                apply(&current, &applied, &seen, &files?).await?;
                applied = seen.clone();
            }
            anyhow::Ok(())
        };
        let problem = outcome.await.err().map(|error| format!("{error:#}")).unwrap_or_default();
        if !problem.is_empty() && problem != complaint {
            tracing::error!("{problem}; the last good version stays in force");
        }
        complaint = problem;
    }
}

fn snapshot(runtime: &Runtime) -> Result<Snapshot> {
    let settings = Sections::read(&runtime.source.file)?.text().into();
    Ok(Snapshot { settings, files: Stamp::of(&runtime.folder) })
}

async fn apply(
    current: &watch::Sender<Arc<Runtime>>,
    applied: &Snapshot,
    edited: &Snapshot,
    files: &Files,
) -> Result<()> {
    let old = current.borrow().clone();
    if edited.settings != applied.settings && edited.settings != old.source.text {
        match rebuild(&old) {
            Ok(new) => {
                new.open().await?;
                current.send_replace(Arc::new(new));
                tracing::info!("reloaded {}", old.source.file.display());
            }
            Err(error) => {
                let whole_file = |error| Mistake::new(old.source.file.display(), 1, format!("{error:#}"));
                let digest = Files::digest(&[(String::new(), edited.settings.clone())].into());
                let mut tx = old.store().begin("settings.refuse").await?;
                old.report_mistakes(&mut tx, &[error.downcast().unwrap_or_else(whole_file)], &digest).await?;
                tx.commit().await?;
            }
        }
    }
    let runtime = current.borrow().clone();
    // If the settings now name another folder, the next snapshot brings its files.
    if runtime.folder == old.folder {
        runtime.offer(files, false).await?;
    }
    Ok(())
}

fn rebuild(old: &Runtime) -> Result<Runtime> {
    let new = Setup::load(&old.source.file, old.source.wiring)?.into_runtime(old.store().clone());
    new.check_secrets()?;
    let fixed = |runtime: &Runtime| {
        let table: toml::Table = runtime.source.text.parse().unwrap_or_default();
        ["listen", "data_dir", "database_url"].map(|key| table.get(key).cloned())
    };
    if fixed(old) != fixed(&new) {
        tracing::warn!("a change to `listen`, `data_dir` or `database_url` takes a restart");
    }
    Ok(new)
}
