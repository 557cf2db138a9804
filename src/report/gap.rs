//! The events that are held after a restore.

use anyhow::Result;
use serde_json::json;

use super::{Viewer, section};
use crate::domain::action::Done;
use crate::domain::text::code;
use crate::domain::wording;
use crate::store::Tx;

const MOST: i64 = 200;

pub async fn gap(tx: &mut Tx, viewer: &Viewer) -> Result<Done> {
    if viewer.is_agent {
        return Ok(Err("That is for people.".into()));
    }
    let (mut events, in_all) = (tx.held_events(MOST).await?, tx.count_held_events().await?);
    events.retain(|event| viewer.sees(&event.place, &event.audience));
    let lines = events.iter().map(|it| {
        let hint = if it.is_followed { " (Steward acted there afterwards)" } else { "" };
        let (at, place) = (wording::time(it.time, viewer.zone), code(it.place.as_str()));
        format!("{} {at} in {place}: {}{hint}", it.id, code(&it.line))
    });
    let unseen = in_all - events.len() as i64;
    let parts = [
        section("Held since the restore", lines),
        (unseen > 0).then(|| format!("Held, and not shown here: {}.", wording::count(unseen, "event"))),
        Some(match in_all {
            0 => "No event is held.".into(),
            _ => "Say `gap release` or `gap drop`, with ids or with `all`.".into(),
        }),
    ];
    let text = parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
    Ok(Ok((text, json!({ "held": in_all, "events": events }))))
}
