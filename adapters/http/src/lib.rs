//! Plain HTTP, both ways: webhooks that become events, and the tools `http.get` and `http.post`.

mod address;
mod client;
mod tools;
mod webhook;

pub use tools::tools;
pub use webhook::{WebhookConfig, webhooks};
