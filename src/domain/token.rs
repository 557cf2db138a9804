//! The tokens by which other programs act as a person. Only their digests are stored.

use std::sync::LazyLock;

use chrono::{DateTime, Utc};
use regex::Regex;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::action::random_word;
use super::id::TokenId;

const PREFIX: &str = "stw_";
const LENGTH: usize = 52;

#[derive(Serialize, sqlx::FromRow)]
pub struct Token {
    pub id: TokenId,
    pub person: String,
    /// What it is for.
    pub name: Option<String>,
    pub created_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
    pub used_at: Option<DateTime<Utc>>,
}

pub fn new_secret() -> String {
    format!("{PREFIX}{}", random_word(LENGTH))
}

/// A secret is too random to be guessed, so a fast hash with no salt will do.
pub fn digest(secret: &str) -> Vec<u8> {
    Sha256::digest(secret).to_vec()
}

/// No node knows the secrets, so one that was pasted somewhere is found by its shape.
pub fn blotted(text: String) -> String {
    static SHAPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("{PREFIX}[a-z2-7]{{{LENGTH}}}")).expect("the pattern is valid"));
    if text.contains(PREFIX) { SHAPE.replace_all(&text, "[secret]").into() } else { text }
}
