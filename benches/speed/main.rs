//! Measures the real binary's speed and size: `cargo bench --bench speed [-- MEASURE…]`.
//!
//! `docs/speed.md` has the method and the figures.

mod installation;
mod measures;
mod outside;
#[allow(dead_code, unused_imports, reason = "the stories use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;

use std::os::unix::process::CommandExt;

const MEASURES: [&str; 7] = ["throughput", "latency", "fairness", "start", "memory", "agents", "ledger"];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    if chosen.is_empty() {
        chosen = MEASURES.map(String::from).into();
    }
    if let Some(unknown) = chosen.iter().find(|name| !MEASURES.contains(&name.as_str())) {
        panic!("`{unknown}` is not one of {MEASURES:?}");
    }
    if std::env::var_os("TEST_DATABASE_URL").is_none() {
        let mut again =
            std::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/with-servers"));
        if !chosen.iter().any(|name| name == "memory") {
            again.env("TEST_SERVERS", "postgres");
        }
        panic!("{}", again.env("TEST_DURABLY", "1").args(std::env::args()).exec());
    }
    for name in chosen {
        match name.as_str() {
            "throughput" => measures::throughput().await,
            "latency" => measures::latency().await,
            "fairness" => measures::fairness().await,
            "start" => measures::start().await,
            "memory" => measures::memory().await,
            "agents" => measures::agents().await,
            _ => measures::ledger().await,
        }
    }
}
