//! The matrix channel.
