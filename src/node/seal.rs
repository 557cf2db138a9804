//! Seals the audit's records into its chain.
//!
//! It is no job, since every transaction that queued it would wait for that one row. Each process seals after
//! its own commits, and takes along whatever others have left.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::store::Store;

/// Records gather for this long, so that a busy node seals many at once.
const GATHER: Duration = Duration::from_secs(1);

pub async fn keep_sealing(store: Store, shutdown: CancellationToken) {
    let sealing = async {
        loop {
            match store.seal().await {
                Ok(true) => continue,
                Ok(false) => store.has_committed().await,
                Err(error) => tracing::warn!("cannot seal the audit for now: {error:#}"),
            }
            tokio::time::sleep(GATHER).await;
        }
    };
    shutdown.run_until_cancelled(sealing).await;
}
