//! Backups, restores and the schema's versions.

mod copies;
mod fixture;
mod gaps;
#[cfg(feature = "matrix")]
mod keys;
mod schema;
