//! Each adapter alone, against its servers.

#[cfg(feature = "discord")]
mod discord;
#[cfg(feature = "email")]
mod email;
#[cfg(feature = "github")]
mod github;
mod http;
#[cfg(feature = "matrix")]
mod matrix;
