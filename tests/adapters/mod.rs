//! Each adapter alone, against its servers.

#[cfg(feature = "email")]
mod email;
#[cfg(feature = "github")]
mod github;
mod http;
