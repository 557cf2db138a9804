//! What of an agent's latest work can be taken back.

use serde_json::{Value, json};

use super::section;
use crate::domain::action::{Action, Proposal};
use crate::domain::text::{brief, code};
use crate::domain::units::Span;
use crate::domain::wording;

/// Each write comes with its inverse, or why it has none.
pub fn undoable(agent: &str, since: Span, writes: &[(Action, Result<Proposal, String>)]) -> (String, Value) {
    let (mut can, mut cannot, mut ids) = (Vec::new(), Vec::new(), Vec::new());
    for (action, inverse) in writes {
        let what = format!("{} {}", action.id, wording::call(action));
        match inverse {
            Ok(call) => {
                can.push(format!("{what}, by {}", code(&brief(&format!("{} {}", call.tool, call.args)))));
                ids.push(action.id.to_string());
            }
            Err(why) => cannot.push(format!("{what}: {why}")),
        }
    }
    let closing = match (writes.is_empty(), ids.is_empty()) {
        (true, _) => format!("{agent} has changed nothing in the last {since} that can be shown here."),
        (_, true) => "Nothing was undone.".into(),
        _ => format!("Nothing was undone yet. To go ahead, say `undo {}`.", ids.join(" ")),
    };
    let parts =
        [section("Can be undone, the latest first", can), section("Cannot be undone", cannot), Some(closing)];
    let data = writes.iter().map(|(action, inverse)| match inverse {
        Ok(call) => json!({ "action": action.id, "tool": action.call.tool, "inverse": { "tool": call.tool, "args": call.args } }),
        Err(why) => json!({ "action": action.id, "tool": action.call.tool, "inverse": null, "why": why }),
    });
    (parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n"), data.collect())
}
