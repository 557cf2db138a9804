//! What a definition says about where its agent works.

#[derive(Default, serde::Deserialize)]
pub struct Choice {}
