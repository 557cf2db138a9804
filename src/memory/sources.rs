//! Finds what a model's claim rests on: a person's sentence, a verified action, or else what it has read.

use anyhow::Result;
use serde_json::json;
use steward_api::Risk;

use crate::domain::action::{Action, Verification};
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::memory::basis::{is_seen, overlap, told};
use crate::domain::memory::terms::{distinct, fingerprint};
use crate::domain::memory::{Basis, LONGEST_BELIEF, Memory};
use crate::store::Tx;

/// How far back a claim is looked for.
const MOST_MESSAGES: i64 = 50;
/// The [overlap] from which a claim comes from a message, or is derived from an entry.
const WITH_MESSAGE: f32 = 0.5;
const WITH_ENTRY: f32 = 1.0 / 3.0;

/// Sets the basis, source, teller and parents of what a task remembers.
pub async fn trace(tx: &mut Tx, task: TaskId, memory: &mut Memory) -> Result<()> {
    let messages = tx.messages_to(task, MOST_MESSAGES).await?;
    let text = |message: &Event| message.text.clone().unwrap_or_default();
    let said = messages.iter().filter(|it| it.trusted && tx.team.is_person(it.source())).find_map(|it| {
        Some((it, told(&memory.text, &text(it)).filter(|said| said.len() <= LONGEST_BELIEF)?))
    });
    if let Some((message, said)) = said {
        (memory.source.event, memory.teller) = (Some(message.id), message.actor.clone());
        (memory.basis, memory.fingerprint, memory.text) = (Basis::Told, fingerprint(&said), said);
        return Ok(());
    }
    let terms = distinct(&memory.text);
    let close = messages.iter().rev().filter(|it| overlap(&memory.text, &text(it)) >= WITH_MESSAGE);
    let closest = close.max_by_key(|it| distinct(&text(it)).intersection(&terms).count());
    memory.source.event = closest.map(|it| it.id).or(memory.source.event);
    memory.teller = closest.and_then(|it| it.actor.clone());

    let shows = |it: &&Action| {
        let evidence = format!("{} {:?} {}", it.call.tool, it.call.resources, json!(it.evidence));
        // What the agent itself wrote is no evidence of anything but that it wrote it.
        let is_own_words = it.call.risk == Risk::Say || is_seen(&memory.text, &it.call.args.to_string());
        it.verification == Some(Verification::Verified) && !is_own_words && is_seen(&memory.text, &evidence)
    };
    match tx.actions_of(task, MOST_MESSAGES).await?.iter().rfind(shows) {
        Some(seen) => (memory.basis, memory.source.action) = (Basis::Seen, Some(seen.id)),
        None => {
            // It is no child of the belief that it is set against.
            let is_rival =
                |it: &Memory| Some(it.id) == memory.rival || it.about.is_some() && it.about == memory.about;
            let is_source = |it: &Memory| {
                it.is_recallable() && !is_rival(it) && overlap(&it.text, &memory.text) >= WITH_ENTRY
            };
            memory.parents =
                tx.sights(task).await?.iter().filter(|it| is_source(it)).map(|it| it.id).collect();
            memory.basis = Basis::Inferred;
        }
    }
    Ok(())
}
