//! Rations new sessions. Discord resets the token of a bot that starts 1,000 in a day.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::json;
use serenity::all::SessionStartLimit;
use steward_api::{Cursor, Fault, Inbox};

use super::position;

/// When the sessions so far will have been paid off.
const CURSOR: &str = "identify";
/// So 480 in a day, and the burst.
const PRICE: TimeDelta = TimeDelta::minutes(3);
const BURST: i32 = 20;
/// Left alone, in case something else uses the same token.
const RESERVE: u64 = 20;

/// Records one more session before it starts, so that no crash can forget it, or says how long to wait.
pub async fn spend(inbox: &dyn Inbox, limit: &SessionStartLimit) -> Result<(), Fault> {
    if limit.remaining <= RESERVE {
        let why = format!("Discord allows this bot only {} more sessions today", limit.remaining);
        return Err(Fault::Retry { after: Some(Duration::from_millis(limit.reset_after)), why });
    }
    let now = Utc::now();
    let paid_off = position::<DateTime<Utc>>(inbox, CURSOR).await?.unwrap_or(now).max(now) + PRICE;
    match (paid_off - now - PRICE * BURST).to_std() {
        Ok(wait) if !wait.is_zero() => {
            let why = "holding back, since it has connected to Discord's gateway too often".into();
            Err(Fault::Retry { after: Some(wait), why })
        }
        _ => inbox.advance(Cursor { name: CURSOR.into(), position: json!(paid_off) }).await,
    }
}
