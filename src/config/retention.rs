//! `[retention]`: how long what is over is kept.

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::domain::units::Span;

/// With none, it is kept for ever.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// An event's text, data and attachments.
    #[serde(deserialize_with = "period")]
    #[schemars(with = "Option<Span>")]
    pub events: Option<TimeDelta>,
    /// An action's arguments, result, evidence and transitions, its logs and patches, and its approval's
    /// preview.
    #[serde(deserialize_with = "period")]
    #[schemars(with = "Option<Span>")]
    pub ledger: Option<TimeDelta>,
    /// The history of an idle task, and what compaction has replaced in any other.
    #[serde(deserialize_with = "period")]
    #[schemars(with = "Option<Span>")]
    pub histories: Option<TimeDelta>,
    /// The bodies of the audit's records.
    #[serde(deserialize_with = "period")]
    #[schemars(with = "Option<Span>")]
    pub audit_bodies: Option<TimeDelta>,
    /// The records themselves.
    #[serde(deserialize_with = "period")]
    #[schemars(with = "Option<Span>")]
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
