//! What an agent would have done, beside what people then did in the same place.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Viewer, action_json, section, sees_action};
use crate::domain::action::Done;
use crate::domain::event::Event;
use crate::domain::text::{brief, code};
use crate::domain::wording;
use crate::store::Tx;

const MOST_ACTIONS: i64 = 20;
const MOST_EVENTS: i64 = 5;

pub async fn shadow(tx: &mut Tx, viewer: &Viewer, agent: &str) -> Result<Done> {
    if let Err(why) = tx.team.agent_named(agent) {
        return Ok(Err(why));
    }
    let (mut lines, mut data) = (Vec::new(), Vec::new());
    for action in tx.shadowed(agent, MOST_ACTIONS).await? {
        if !sees_action(tx, viewer, &action).await? {
            continue;
        }
        let events = tx.events_after(&action.origin.place, action.created_at, MOST_EVENTS).await?;
        let said = |event: &Event| brief(event.text.as_deref().unwrap_or(&event.summary));
        let then = events
            .iter()
            .map(|event| format!("\n  - then {} ({}): {}", event.source(), event.kind, code(&said(event))));
        let then = Some(then.collect::<String>()).filter(|then| !then.is_empty());
        let would =
            action.call.args["text"].as_str().map_or_else(|| action.call.args.to_string(), String::from);
        let then = then.as_deref().unwrap_or("\n  - nobody has done anything there since");
        lines.push(format!("{} {}: {}{then}", action.id, wording::call(&action), code(&brief(&would))));

        let mut described = action_json(&action);
        let event = |event: &Event| json!({ "text": said(event), "type": event.kind, "author": event.actor, "time": event.time });
        described["then"] = events.iter().map(event).collect();
        data.push(described);
    }
    let text = section(&format!("What {agent} would have done"), lines);
    let text = text.map(|text| format!("{text}\n\n`shadow approve X-9` turns one of them into a request."));
    Ok(Ok((text.unwrap_or_else(|| format!("Nothing of {agent}'s is shadowed.")), Value::Array(data))))
}
