//! The http channel.
