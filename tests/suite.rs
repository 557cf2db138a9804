//! The one integration binary. `tests/run` starts the servers that it needs.

mod adapters;
mod readings;
mod stories;
mod support;
mod tidy;
