//! Steward: a runtime for AI agents that stay.
//!
//! The modules are floors, listed from the top. Each calls only downward, and reaches upward by
//! committing a row. `docs/architecture.md` is the map.

// A build that leaves channels out keeps what only they would use.
#![cfg_attr(
    not(all(feature = "discord", feature = "email", feature = "github", feature = "matrix")),
    allow(unused)
)]

mod cli;

mod eval;

mod node;

mod avm;
mod intake;
mod upkeep;

mod ledger;

mod tools;

mod report;
mod workspace;

mod memory;

mod model;

mod config;
mod store;

mod telemetry;

mod domain;

pub use cli::main;
