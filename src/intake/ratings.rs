//! A person's 👍 or 👎 counts for the agent whose words it is about.

use anyhow::Result;
use steward_api::Message;

use crate::domain::event::Event;
use crate::domain::scorecard::thumb;
use crate::store::Tx;

/// A reaction names its message. A thumb that is sent as a message is about the last words of an agent there.
pub(super) async fn rate(tx: &mut Tx, event: &Event, message: Option<&Message>) -> Result<()> {
    let (words, about) = match message {
        Some(message) if message.card.is_none() && (message.direct || is_mentioned(message)) => (
            message
                .handles
                .iter()
                .fold(message.fresh.to_lowercase(), |text, it| text.replace(&it.to_lowercase(), "")),
            None,
        ),
        None if let (true, Some(key), Some(about)) = (
            event.kind.ends_with(".reaction"),
            event.data["key"].as_str(),
            event.data["message"].as_str(),
        ) =>
        {
            (key.into(), Some(about))
        }
        _ => return Ok(()),
    };
    if let Some(is_up) = thumb(&words)
        && tx.team.is_person(event.source())
        && let Some(reply) = tx.reply_in(&event.place, about).await?
    {
        tx.rate(reply, event.source(), is_up).await?;
    }
    Ok(())
}

fn is_mentioned(message: &Message) -> bool {
    message.handles.iter().any(|handle| message.fresh.to_lowercase().contains(&handle.to_lowercase()))
}
