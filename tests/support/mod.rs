//! Servers, stand-ins and the story harness.

#[cfg(feature = "discord")]
pub mod discord;
#[cfg(feature = "github")]
pub mod git;
#[cfg(feature = "github")]
pub mod github;
#[cfg(feature = "email")]
pub mod mail;
#[cfg(feature = "matrix")]
pub mod matrix;
pub mod mcp;
pub mod model;
pub mod otlp;
pub mod seam;
#[cfg(all(feature = "discord", feature = "email", feature = "github", feature = "matrix"))]
pub mod terminal;
pub mod web;
pub mod world;

use std::path::PathBuf;
use std::time::{Duration, Instant};

/// What `tests/run` exported about a server.
pub fn server(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: run the tests with tests/run"))
}

/// Other projects' samples, if they are in `STEWARD_SAMPLES` or beside the checkout.
pub fn samples(path: &str) -> Option<PathBuf> {
    let beside = || concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/data").into();
    let folder = PathBuf::from(std::env::var_os("STEWARD_SAMPLES").unwrap_or_else(beside));
    Some(folder.join(path)).filter(|path| path.exists())
}

/// A name that no other test uses.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}{:08x}", rand::random::<u32>())
}

/// Polls until `probe` finds something. The limit only keeps a broken test from hanging.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let limit = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(Instant::now() < limit, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(40)).await;
    }
}

/// Serves routes on a free loopback port until it is dropped.
pub struct Served {
    pub url: String,
    task: tokio::task::JoinHandle<()>,
}

impl Served {
    pub async fn start(routes: axum::Router) -> Self {
        let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        Self { url, task: tokio::spawn(async { axum::serve(socket, routes).await.unwrap() }) }
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}
