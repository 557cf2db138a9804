//! Each adapter alone, against its servers.

#[cfg(any(feature = "discord", feature = "email", feature = "github", feature = "matrix"))]
mod contract;
#[cfg(feature = "discord")]
mod discord;
#[cfg(feature = "email")]
mod email;
#[cfg(feature = "github")]
mod github;
mod http;
#[cfg(feature = "matrix")]
mod matrix;
mod mcp;
