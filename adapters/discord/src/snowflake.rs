//! Discord's ids are also times, by Discord's clock.

use chrono::{DateTime, Utc};
use serenity::all::MessageId;

const EPOCH_MS: i64 = 1_420_070_400_000;

pub fn time_of(id: impl Into<u64>) -> DateTime<Utc> {
    DateTime::from_timestamp_millis((id.into() >> 22) as i64 + EPOCH_MS).unwrap_or_default()
}

/// An id below that of every message sent from `time` on.
pub fn before(time: DateTime<Utc>) -> MessageId {
    MessageId::new((((time.timestamp_millis() - EPOCH_MS).max(1) as u64) << 22) - 1)
}
