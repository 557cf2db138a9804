//! Notes what people ask for, and reads a shortcut as the words that it stands for.

use anyhow::Result;
use steward_api::{Message, Proof};

use super::Intake;
use crate::domain::action::{Origin, Proposal};
use crate::domain::command::Command;
use crate::domain::event::Event;
use crate::domain::history::ToolCall;
use crate::domain::id::ShortcutId;
use crate::domain::reading::{self, Reading};
use crate::domain::shortcut::Form;
use crate::domain::shortcut::habits::Asked;
use crate::domain::shortcut::template::as_typed;
use crate::domain::text::code;
use crate::domain::wording;
use crate::ledger::{Notice, look_for_habits};
use crate::memory::heard_in;
use crate::store::Tx;

/// A longer request is not said twice alike.
const LONGEST: usize = 300;
/// Commands that decide, or that hold a secret or a memory, are always typed out.
const NEVER_SHORT: [&str; 8] =
    ["routine", "approval", "action", "memory", "person", "shortcut", "gap", "report.help"];

/// What a message that starts with a shortcut's name stands for.
pub(super) enum Expansion {
    Words(Reading),
    /// Or how it is used.
    Call(Result<Proposal, String>),
}

/// Words for an agent, or a command.
pub(super) enum Request<'a> {
    Of(&'a str),
    Command(&'a Command),
}

impl Intake {
    /// Words for an agent take the place of the event's own text, so it is called before that is stored.
    pub(super) async fn expand(
        &self,
        tx: &mut Tx,
        event: &mut Event,
        message: &Message,
    ) -> Result<Option<Expansion>> {
        // What responds to a card is an answer, whatever it looks like.
        let request = (event.trusted && message.card.is_none()).then(|| reading::request(message)).flatten();
        let Some((None, typed)) = request else { return Ok(None) };
        let typed = self.ledger.tools.cleaner().words(&typed);
        let [name, given @ ..] = &as_typed(&typed)[..] else { return Ok(None) };
        let name = name.trim_end_matches(['.', ',', '?', '!']).to_lowercase();
        let readers = heard_in(&event.place, &event.audience);
        let Some(shortcut) = tx.shortcut_named(&name).await?.filter(|it| it.audience.includes(&readers))
        else {
            return Ok(None);
        };
        let Form::Command { template, agent, tool, call } = &shortcut.form else { return Ok(None) };
        let misused =
            |why: &str| Expansion::Call(Err(format!("Nothing was done: {why}.\n\n{}", shortcut.meaning())));
        let values = match template.arguments(given) {
            Ok(values) => values,
            // A plain word may just as well start a sentence.
            Err(why) => return Ok(name.contains('-').then(|| misused(&why))),
        };
        let words = template.fill(&values);
        Ok(Some(match (call, agent) {
            (Some(call), _) => {
                let call = ToolCall { id: String::new(), name: call.tool.clone(), args: call.fill(&values) };
                let proposal = self.ledger.tools.propose(event.source(), &call, &[]);
                proposal.map_or_else(|why| misused(&why), |call| Expansion::Call(Ok(call)))
            }
            (None, Some(agent)) if tx.team.agent(agent).is_none() => {
                misused(&format!("there is no agent {agent} any more"))
            }
            (None, Some(agent)) => {
                event.summary = format!("{} (by the shortcut {})", event.summary, code(&name)).trim().into();
                event.text = Some(words);
                Expansion::Words(Reading::Message { agent: Some(agent.clone()), undecided: None })
            }
            // No value can turn it into another command than the one that was accepted.
            (None, None) => match reading::command(&words) {
                Ok(command) if Some(command.proposal("", Vec::new()).tool) == *tool => {
                    Expansion::Words(Reading::Command(command))
                }
                _ => misused(&format!("{} is not that command", code(&words))),
            },
        }))
    }

    /// Makes a shortcut's call in the sender's own name.
    pub(super) async fn call(
        &self,
        tx: &mut Tx,
        event: &Event,
        message: &Message,
        call: Result<Proposal, String>,
    ) -> Result<()> {
        let why = match call {
            _ if message.edited => format!("Nothing was done: {}.", wording::EDITED),
            Ok(call) => {
                self.ledger.acknowledge(tx, event).await?;
                return self.ledger.submit(tx, call, Origin::of(event)).await.map(drop);
            }
            Err(why) => why,
        };
        self.ledger.say(tx, &event.place, Notice::new(why)).await
    }

    /// Keeps what a linked person has just asked for.
    pub(super) async fn note(
        &self,
        tx: &mut Tx,
        event: &Event,
        message: &Message,
        request: Request<'_>,
    ) -> Result<()> {
        let (agent, tool) = match request {
            Request::Of(agent) => (Some(agent.into()), None),
            Request::Command(command) => (None, Some(command.proposal("", Vec::new()).tool)),
        };
        let is_noted = tx.team.is_person(event.source())
            && !message.edited
            && !tool.as_ref().is_some_and(|tool| NEVER_SHORT.iter().any(|start| tool.starts_with(start)));
        let request = is_noted.then(|| reading::request(message)).flatten();
        let Some((named, words)) = request.filter(|(_, words)| words.len() <= LONGEST) else { return Ok(()) };
        // In `note: …`, that is no agent's name, and the words are not whole without it.
        if named.is_some() && named != agent {
            return Ok(());
        }
        let asked = Asked {
            event: event.id,
            person: event.source().into(),
            agent,
            tool,
            words: self.ledger.tools.cleaner().words(&words),
            at: tx.now,
            place: event.place.clone(),
            audience: event.audience.clone(),
        };
        tx.note_habit(&asked).await?;
        look_for_habits(tx, event.source()).await
    }
}

/// Whether the message may accept this proposal. Like any approval, a standing one by mail needs the token.
pub(super) async fn is_proven(tx: &mut Tx, id: ShortcutId, event: &Event, message: &Message) -> Result<bool> {
    let Proof::Token { found, .. } = &message.proof else { return Ok(true) };
    let token = tx.reply_token(&id.to_string(), event.source()).await?;
    Ok(token.is_some_and(|token| found.iter().any(|it| it.eq_ignore_ascii_case(&token)))
        || !tx.lock_shortcut(id).await?.is_some_and(|it| matches!(it.form, Form::Approval(_))))
}
