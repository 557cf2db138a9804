//! `[retention]`: how long what is over is kept.

use chrono::TimeDelta;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::domain::units::Span;

/// With none, it is kept for ever.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(deserialize_with = "period")]
    pub events: Option<TimeDelta>,
    #[serde(deserialize_with = "period")]
    pub ledger: Option<TimeDelta>,
    #[serde(deserialize_with = "period")]
    pub histories: Option<TimeDelta>,
    #[serde(deserialize_with = "period")]
    pub audit_bodies: Option<TimeDelta>,
    #[serde(deserialize_with = "period")]
    pub audit: Option<TimeDelta>,
}

/// Nothing brings back what was pruned, so `6m` that was meant as months must not pass.
fn period<'de, D: Deserializer<'de>>(from: D) -> Result<Option<TimeDelta>, D::Error> {
    let text = String::deserialize(from)?;
    match text.trim().parse() {
        Ok(Span(period)) if period >= TimeDelta::days(1) => Ok(Some(period)),
        _ if text.trim().eq_ignore_ascii_case("forever") => Ok(None),
        _ => Err(D::Error::custom(format!(
            "`{text}` is not a time from a day to ten years; write `90d`, `6 months` or `forever`"
        ))),
    }
}
