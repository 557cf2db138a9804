//! The discord channel.
