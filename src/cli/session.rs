//! What the commands that need the database share.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use sqlx::postgres::PgConnectOptions;
use steward_api::Place;

use super::output::Output;
use crate::domain::action::{ActionState, Done};
use crate::domain::command::Command;
use crate::domain::event::TERMINAL;
use crate::node::postgres::PrivatePostgres;
use crate::node::{Runtime, Setup};
use crate::store::Store;

/// Finds the database, private or configured, for as long as `work` takes. Nothing in it is touched.
pub async fn with_database<T>(
    config: &Path,
    work: impl AsyncFnOnce(Setup, PgConnectOptions) -> Result<T>,
) -> Result<T> {
    let mut setup = Setup::load(config, super::wiring::channels)?;
    let (database, private) = match database_url(&mut setup)? {
        Some(url) => (url.parse().context("the database's URL cannot be read")?, None),
        None => {
            let private = PrivatePostgres::open(&setup.host.path(&setup.settings.data_dir)).await?;
            (private.options(), Some(private))
        }
    };
    let outcome = work(setup, database).await;
    if let Some(private) = private {
        private.close().await;
    }
    outcome
}

pub struct Session {
    pub runtime: Arc<Runtime>,
}

impl Session {
    /// Opens the database for as long as `work` takes.
    pub async fn with(config: &Path, work: impl AsyncFnOnce(&Self) -> Result<ExitCode>) -> Result<ExitCode> {
        with_database(config, async |setup, database| Self::on(setup, database, work).await).await
    }

    pub async fn on(
        setup: Setup,
        database: PgConnectOptions,
        work: impl AsyncFnOnce(&Self) -> Result<ExitCode>,
    ) -> Result<ExitCode> {
        let store = Store::open(database).await?;
        let outcome = work(&Self { runtime: Arc::new(setup.into_runtime(store.clone())) }).await;
        // There may be no node to do it.
        if let Err(error) = store.seal().await {
            tracing::warn!("cannot seal the audit for now: {error:#}");
        }
        store.close().await;
        outcome
    }

    pub async fn has_node(&self) -> Result<bool> {
        Ok(self.runtime.store().begin("node.find").await?.live_nodes().await? > 0)
    }

    /// With no node to follow the files, an edit would otherwise go unseen by a command. Says whether there is one.
    pub async fn follow_files(&self) -> Result<bool> {
        let has_node = self.has_node().await?;
        if !has_node && let Ok(files) = self.runtime.read_files() {
            self.runtime.offer(&files, false).await?;
        }
        Ok(has_node)
    }

    pub async fn run(&self, words: &str, command: &Command) -> Result<Done> {
        let has_node = self.follow_files().await?;
        let mut action = self.runtime.intake.command(&Place::new(TERMINAL, "cli"), words, command).await?;
        if action.state == ActionState::Pending {
            action = self.runtime.ledger.finish_search(action.id).await?;
        }
        self.runtime.store().ring_others().await?;
        let note = action.note.unwrap_or_default();
        if action.state != ActionState::Succeeded {
            return Ok(Err(note));
        }
        if !has_node && action.call.risk > steward_api::Risk::Read && !action.call.tool.starts_with("memory.")
        {
            eprintln!("No node is running, so what follows from this waits for `steward run`.");
        }
        Ok(Ok((note, action.result.unwrap_or_default())))
    }

    pub async fn command(&self, words: &str, command: &Command, output: Output) -> Result<ExitCode> {
        Ok(self
            .run(words, command)
            .await?
            .map_or_else(|why| output.fail(&why), |(text, data)| output.print(&text, &data)))
    }
}

pub fn database_url(setup: &mut Setup) -> Result<Option<String>> {
    match setup.settings.database_url.clone() {
        Some(secret) => Ok(Some(setup.host.credential("database_url", secret).reveal()?)),
        None => Ok(std::env::var("DATABASE_URL").ok().filter(|url| !url.trim().is_empty())),
    }
}
