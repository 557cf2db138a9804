//! The schema's version. Migrations only go forward, under a lock, so processes that start together run each once.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use sqlx::PgConnection;
use sqlx::migrate::{MigrateError, Migrator};

use super::Store;

pub(super) static MIGRATOR: Migrator = sqlx::migrate!();
const WATCH_EVERY: Duration = Duration::from_secs(2);

pub(super) async fn migrate(db: &mut PgConnection) -> Result<()> {
    match MIGRATOR.run_direct(None, db, false).await {
        Err(MigrateError::VersionMissing(version)) => Err(too_new("the database", version)),
        Err(MigrateError::VersionMismatch(version)) => Err(of_another_build("the database", version)),
        other => other.context("cannot bring the database up to date"),
    }
}

fn latest() -> i64 {
    MIGRATOR.iter().map(|migration| migration.version).max().unwrap_or_default()
}

pub(super) fn too_new(what: &str, version: i64) -> anyhow::Error {
    anyhow!(
        "{what} is from a newer Steward: it has migration {version}, and Steward {} knows only up to {}. \
         Use the newer one",
        env!("CARGO_PKG_VERSION"),
        latest()
    )
}

pub(super) fn of_another_build(what: &str, version: i64) -> anyhow::Error {
    anyhow!(
        "{what} is from a build of Steward whose migration {version} differs from this one's. Use that build"
    )
}

impl Store {
    /// Completes, with the reason to stop, once a newer Steward has migrated the database.
    pub async fn outgrown(&self) -> anyhow::Error {
        loop {
            tokio::time::sleep(WATCH_EVERY).await;
            let newer = sqlx::query_scalar("select max(version) from _sqlx_migrations where version > $1");
            if let Ok(Some(version)) = newer.bind(latest()).fetch_one(&self.pool).await {
                return too_new("the database", version);
            }
        }
    }
}
