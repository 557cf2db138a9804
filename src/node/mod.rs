//! A running Steward: it claims jobs, serves hooks and follows its files.

mod api;
mod dispatch;
mod http;
mod metrics;
pub mod postgres;
mod publish;
mod reload;
mod runtime;
mod seal;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

pub use self::publish::Offered;
pub use self::runtime::{Runtime, Setup};

pub struct Node {
    shutdown: CancellationToken,
    parts: Vec<JoinHandle<()>>,
}

impl Node {
    /// Publishes the definitions and starts to work. It serves HTTP if it is given a socket.
    pub async fn start(runtime: Arc<Runtime>, socket: Option<TcpListener>) -> Result<Self> {
        runtime.check_secrets()?;
        // `steward restore` may have been cut off before it got this far.
        runtime.ledger.settle_restore().await?;
        let stamp = crate::config::Stamp::of(&runtime.folder);
        if let Offered::Broken(mistakes) = runtime.offer(&runtime.read_files()?, false).await?
            && runtime.store().begin("node.start").await?.team.set == 0
        {
            anyhow::bail!("{}", crate::domain::mistake::list(&mistakes));
        }
        runtime.store().reap().await?;
        runtime.open().await?;

        let ledger = runtime.ledger.clone();
        tokio::spawn(async move { ledger.workspaces.sweep(&ledger.store).await });

        let store = runtime.store().clone();
        let (shutdown, (current, runtimes)) = (CancellationToken::new(), watch::channel(runtime));
        let dispatcher = dispatch::Dispatcher::join(runtimes.clone(), shutdown.clone()).await?;
        let mut parts = vec![
            tokio::spawn(dispatcher.run()),
            tokio::spawn(seal::keep_sealing(store, shutdown.clone())),
            tokio::spawn(reload::follow(current, stamp, shutdown.clone())),
        ];
        parts.extend(socket.map(|socket| tokio::spawn(http::serve(socket, runtimes, shutdown.clone()))));
        Ok(Self { shutdown, parts })
    }

    pub async fn bind(address: SocketAddr) -> Result<TcpListener> {
        let bound = TcpListener::bind(address).await;
        bound
            .with_context(|| format!("cannot listen on {address}; set another `listen` in the configuration"))
    }

    /// Takes no more work, lets writes that have left finish, and hands back the rest.
    pub async fn stop(self) {
        self.shutdown.cancel();
        for part in self.parts {
            if let Err(error) = part.await {
                tracing::error!("{error}");
            }
        }
    }
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
