//! What was spent, by agent, model and day.

use anyhow::Result;
use chrono::TimeDelta;
use serde_json::json;

use super::{Viewer, section};
use crate::domain::action::Done;
use crate::domain::units::Span;
use crate::store::Tx;

const MOST_LINES: usize = 100;

pub async fn usage(tx: &mut Tx, viewer: &Viewer, over: Option<Span>) -> Result<Done> {
    if let Err(why) = viewer.within_team() {
        return Ok(Err(why));
    }
    let over = over.unwrap_or(Span(TimeDelta::days(7)));
    let rows = tx.usage(tx.now - over.0, viewer.zone.name()).await?;
    let lines = rows.iter().take(MOST_LINES).map(|row| {
        let cached =
            if row.cached_tokens > 0 { format!(" ({} cached)", row.cached_tokens) } else { String::new() };
        let tokens = format!("{} tokens in{cached}, {} out", row.input_tokens, row.output_tokens);
        format!("{} {} on {}: {} calls, {tokens}, ${:.2}", row.day, row.agent, row.model, row.calls, row.usd)
    });
    let total = rows.iter().fold(0.0, |total, row| total + row.usd);
    let text = section(&format!("${total:.2} in the last {over}"), lines);
    Ok(Ok((text.unwrap_or_else(|| format!("Nothing was spent in the last {over}.")), json!(rows))))
}
