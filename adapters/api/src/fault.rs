//! The ways a call can fail.

use std::time::Duration;

/// Named for what the caller does next. The text reaches people, models and logs: it holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Nothing happened; try again.
    #[error("{why}")]
    Retry { after: Option<Duration>, why: String },
    /// Nothing happened; repeating will not help.
    #[error("{0}")]
    Refused(String),
    /// Nothing happened, because the world is no longer as the caller read it.
    #[error("{0}")]
    Stale(String),
    /// Some of it happened; the text says which part.
    #[error("{0}")]
    Partial(String),
    /// It may have happened; repeat it only if that is safe.
    #[error("{0}")]
    Unknown(String),
}

impl Fault {
    pub fn retry(why: impl ToString) -> Self {
        Self::Retry { after: None, why: why.to_string() }
    }

    pub fn refused(why: impl ToString) -> Self {
        Self::Refused(why.to_string())
    }
}
