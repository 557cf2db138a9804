//! `help` and `shortcuts`.

use anyhow::Result;
use serde_json::{Value, json};
use steward_api::Audience;

use super::Viewer;
use crate::domain::action::Done;
use crate::domain::event::TERMINAL;
use crate::domain::shortcut::{Form, Shortcut, State};
use crate::domain::team::OPERATOR;
use crate::domain::wording;
use crate::store::Tx;

/// With the shortcuts that can be typed here.
pub async fn help(tx: &mut Tx, viewer: &Viewer) -> Result<Done> {
    let operator = Audience::Only([OPERATOR.into()].into());
    let readers = if viewer.place.channel() == TERMINAL { &operator } else { &viewer.audience };
    let mut own = tx.named_shortcuts().await?;
    own.retain(|it| !viewer.is_agent && it.audience.includes(readers));
    let lines: String = own.iter().map(|it| format!("\n- {}", it.meaning())).collect();
    let text = format!("{}{}{lines}", wording::help(), if own.is_empty() { "" } else { "\n\nShortcuts:\n" });
    Ok(Ok((text.clone(), json!({ "help": text }))))
}

/// Those in force that may be shown here and, in private, what is proposed to the viewer.
pub async fn shortcuts(tx: &mut Tx, viewer: &Viewer) -> Result<Done> {
    let is_private = Audience::Only([viewer.actor.clone()].into()).includes(&viewer.audience);
    let is_shown = |it: &Shortcut| match it.state {
        State::Proposed => viewer.is_at_terminal() || is_private && it.people.contains(&viewer.actor),
        State::Accepted => viewer.is_at_terminal() || it.audience.includes(&viewer.audience),
        State::Declined | State::Removed => false,
    };
    let (mut lines, mut data) = (Vec::new(), Vec::<Value>::new());
    for shortcut in tx.shortcuts().await?.into_iter().filter(is_shown).collect::<Vec<_>>() {
        let standing = match (shortcut.state, &shortcut.form) {
            (State::Proposed, _) => format!("proposed to {}", shortcut.people.join(" and ")),
            // What it made can end by itself, or by a command of its own.
            (_, Form::Digest { schedule: Some(id), .. }) => {
                match tx.schedules(None).await?.iter().any(|it| it.id == *id) {
                    true => id.to_string(),
                    false => continue,
                }
            }
            (_, Form::Approval(it)) => {
                let held = tx.grants(&it.agent).await?;
                let live = held.iter().filter(|grant| it.grants.contains(&grant.id) && !grant.revoked);
                match live.filter_map(|grant| grant.ends_at()).find(|end| *end > tx.now) {
                    Some(end) => {
                        format!("{}, until {}", wording::ids(&it.grants), wording::time(end, viewer.zone))
                    }
                    None => continue,
                }
            }
            _ => format!("accepted by {}", shortcut.accepted_by.join(" and ")),
        };
        lines.push(format!("- {} {} ({standing})", shortcut.id, shortcut.meaning()));
        data.push(shortcut.to_json());
    }
    let none =
        || "There are no shortcuts here. They are proposed when people keep doing the same thing.".into();
    Ok(Ok((if lines.is_empty() { none() } else { lines.join("\n") }, json!({ "shortcuts": data }))))
}
