//! The one integration binary. `tests/run` starts the servers that it needs.

mod adapters;
#[cfg(all(feature = "discord", feature = "email", feature = "github", feature = "matrix"))]
mod faults;
#[cfg(all(feature = "discord", feature = "email", feature = "github", feature = "matrix"))]
mod manual;
mod readings;
#[cfg(all(feature = "discord", feature = "email", feature = "github", feature = "matrix"))]
mod setup;
mod stories;
mod support;
mod tidy;
