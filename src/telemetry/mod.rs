//! What operators see from outside: logs, traces and metrics.
//!
//! Traces and metrics hold names, ids and numbers, and never what a person, a model or a tool said.

mod environment;
mod export;
pub mod logs;
pub mod metrics;
mod otlp;
mod scope;

pub use self::export::{Exporter, is_tracing};
pub use self::otlp::Kind;
pub use self::scope::Scope;
