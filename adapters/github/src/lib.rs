//! The github channel.
