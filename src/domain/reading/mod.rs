//! Reads what a person wrote: as a command, as a message for an agent, or as not meant for Steward.
//!
//! Invariant: a text approves only if every line of it is understood. Words that are not known to be
//! harmless may be a condition, in a language that this code has never heard of.

mod beliefs;
mod courtesy;
mod decision;
mod grammar;
mod line;
mod remark;
#[cfg(test)]
mod tests;

use std::fmt;

use steward_api::Message;
use steward_api::fresh::{OMITTED, is_sign_off};

pub use self::grammar::{USAGE, verbs};
use self::line::Line;
use crate::domain::command::Command;
use crate::domain::id::{ApprovalId, ShortcutId};

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// Not addressed to Steward.
    Ignore,
    Command(Command),
    /// Addressed, and not exactly a command.
    Message {
        /// The name in `@steward reviewer: …`, in lower case. No such agent need exist.
        agent: Option<String>,
        /// Set when it tries to decide and fails, or responds to a request without deciding.
        undecided: Option<Undecided>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Undecided {
    /// The request that it seems to be about.
    pub approval: Option<ApprovalId>,
    pub why: Doubt,
}

/// Why nothing was decided. It is shown as a clause that can follow "because".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    NoDecision,
    NoRequest,
    OtherRequest,
    Question,
    Qualified,
    TakenBack,
    TwoDecisions,
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoDecision => "it does not start with a plain approve or deny",
            Self::NoRequest => "it names no request",
            Self::OtherRequest => "it names another request than the one that it answers",
            Self::Question => "it asks a question",
            Self::Qualified => "it says more than the decision, and the rest may be a condition",
            Self::TakenBack => "it seems to take the decision back",
            Self::TwoDecisions => "it holds more than one decision",
        })
    }
}

/// The lines of a message that is meant for Steward.
struct Addressed {
    lines: Vec<Line>,
    /// Those that could be a command: the first real one, or else those that start with the mention.
    openings: Vec<usize>,
    direct: bool,
}

impl Addressed {
    fn of(message: &Message) -> Option<Self> {
        let lines = Line::all(&message.fresh, &message.handles);
        let is_answer = |card: &str| card.parse::<ApprovalId>().is_ok() || card.parse::<ShortcutId>().is_ok();
        let direct = message.direct || message.card.as_deref().is_some_and(is_answer);
        let openings = match direct {
            true => Vec::from_iter(
                lines.iter().position(|line| !line.text.is_empty() && !courtesy::is_greeting(line)),
            ),
            false => (0..lines.len()).filter(|&at| lines[at].addressed).collect(),
        };
        (direct || lines.iter().any(|line| line.mentions)).then_some(Self { lines, openings, direct })
    }
}

/// The agent that a message names and the rest of its words, if they are one line and all that it says.
pub fn request(message: &Message) -> Option<(Option<String>, String)> {
    let Addressed { lines, openings, .. } = Addressed::of(message)?;
    let &at = openings.first()?;
    let is_all = lines[..at].iter().all(courtesy::is_greeting)
        && courtesy::without_closing(&lines[at + 1..], courtesy::is_pleasant).is_empty()
        && !lines[at].unsure
        && !lines[at].text.contains(OMITTED)
        && message.attachments.is_empty();
    let (text, agent) = (lines[at].text.as_str(), lines[at].agent());
    let words = text.split_once(':').filter(|_| agent.is_some()).map_or(text, |(_, rest)| rest.trim());
    is_all.then(|| (agent, words.into()))
}

/// A response to a proposed shortcut need not name it.
fn choice(message: &Message) -> Option<Command> {
    let id: ShortcutId = message.card.as_deref()?.parse().ok()?;
    let (_, words) = request(message)?;
    let (verb, rest) = words.split_once(' ').unwrap_or((&words, ""));
    let command = command(&format!("{} {id} {rest}", verb.trim_end_matches(['.', ',', '!']))).ok()?;
    matches!(command, Command::Accept { .. } | Command::Decline { .. }).then_some(command)
}

pub fn read(message: &Message) -> Reading {
    let Some(Addressed { lines, openings, direct }) = Addressed::of(message) else { return Reading::Ignore };
    if let Some(command) = choice(message) {
        return Reading::Command(command);
    }
    let card = message.card.as_deref().and_then(|card| card.parse().ok());

    let decision = openings.iter().find_map(|&at| decision::read(&lines, at, card, direct));
    let undecided = match decision {
        Some(Ok(command)) => return Reading::Command(command),
        Some(Err(undecided)) => Some(undecided),
        None => match other_command(&lines, &openings, direct) {
            Some(command) => return Reading::Command(command),
            None => decision::missed(&lines, card, direct),
        },
    };
    Reading::Message { agent: openings.first().and_then(|&at| lines[at].agent()), undecided }
}

/// Reads the words after `steward` on the command line. The error says how the command is used.
pub fn command(words: &str) -> Result<Command, String> {
    let mut command = grammar::parse(&words.split_whitespace().collect::<Vec<_>>().join(" "))?;
    if let Command::Remember(belief) = &mut command
        && words.lines().next().is_some_and(beliefs::runs_on)
    {
        belief.text = beliefs::as_typed(&belief.text, words).into();
    }
    Ok(command)
}

/// Any command but a decision. In a comment it is one line, and all that is said to Steward. In a mail it is
/// the whole text between greeting and signature, however that was wrapped. So is `remember …:` anywhere.
fn other_command(lines: &[Line], openings: &[usize], direct: bool) -> Option<Command> {
    let &at = openings.first()?;
    if !direct && lines.iter().any(|line| line.mentions && line.folded != lines[at].folded) {
        return None;
    }
    let runs_on = beliefs::runs_on(&lines[at].text);
    let below = match (runs_on, direct) {
        // The last line of a list may well be a pleasantry such as `ship it`.
        (true, _) => courtesy::without_closing(&lines[at + 1..], is_sign_off),
        (_, true) => courtesy::without_closing(&lines[at + 1..], courtesy::is_pleasant),
        _ => &[],
    };
    // A code block or a picture is not read here, and would be missing from the entry.
    if runs_on && below.iter().any(|line| line.text.contains(OMITTED)) {
        return None;
    }
    let said = std::iter::once(&lines[at]).chain(below).filter(|line| !line.unsure);
    let words = said.map(|line| line.text.as_str()).collect::<Vec<_>>().join("\n");
    command(&words).ok().filter(|command| {
        !matches!(command, Command::Approve { .. } | Command::Deny { .. })
            && !beliefs::is_talk(&words, command)
    })
}

fn compile(pattern: &str) -> regex::Regex {
    regex::Regex::new(pattern).expect("the pattern is valid")
}
