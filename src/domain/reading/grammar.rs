//! The exact words of each command.

use std::str::FromStr;

use steward_api::fresh::fold;

use crate::domain::command::{Command, Subject};
use crate::domain::when::When;

/// The most words in a time, such as `every other friday at 9:00`.
const MAX_WHEN: usize = 12;

const USAGE: [&str; 16] = [
    "whoami",
    "link [CODE]",
    "unlink CHANNEL:ACCOUNT",
    "away until DATE cover PERSON, or: away off",
    "answer X-9 TEXT",
    "help",
    "status [AGENT]",
    "inbox",
    "why T-3|X-9|A-17",
    "schedules [cancel S-3]",
    "approve A-17",
    "deny A-17 [REASON]",
    "stop [T-3]",
    "resolve X-9 done|not-done",
    "wake AGENT[: NOTE]",
    "remind WHO WHEN TEXT, such as: remind me tomorrow at 9 to check the release",
];

/// Words that follow a verb in ordinary speech, and so are not taken for an agent's name.
const NOT_NAMES: [&str; 12] =
    ["up", "me", "us", "it", "this", "that", "please", "now", "update", "report", "check", "quo"];

/// Reads words that have one space between them.
pub(super) fn parse(text: &str) -> Result<Command, String> {
    let typed: Vec<&str> = text.split(' ').collect();
    let folded = fold(text);
    let asks = folded.ends_with('?');
    let bare = folded.trim_end_matches(['.', '!', '?', ' ']);
    let bare =
        [", please", " please", ", thanks"].iter().find_map(|end| bare.strip_suffix(end)).unwrap_or(bare);
    let words: Vec<&str> = bare.split(' ').collect();
    let command = match words[..] {
        ["help"] => Some(Command::Help {}),
        ["inbox"] => Some(Command::Inbox {}),
        ["schedules"] => Some(Command::Schedules {}),
        ["whoami"] | ["who", "am", "i"] => Some(Command::Whoami {}),
        ["answer", question, _, ..] => id(question.trim_end_matches([':', ',']))
            .map(|question| Command::Answer { question, text: typed[2..].join(" ") }),
        ["status"] => Some(Command::Status { agent: None }),
        ["status", agent] => name(agent).map(|agent| Command::Status { agent: Some(agent) }),
        ["why", about] => subject(about).map(|subject| Command::Why { subject }),
        ["remind", _, _, ..] => remind(&typed[1..]),
        ["wake", _, ..] if !asks || folded.contains(':') => wake(&typed[1..].join(" ")),
        ["deny", approval, _, ..] => deny(approval, &typed[2..]),
        // A question changes nothing.
        _ if asks => None,
        ["approve", approval] => id(approval).map(|approval| Command::Approve { approval }),
        ["deny", approval] => deny(approval, &[]),
        ["link"] => Some(Command::Link { code: None }),
        ["link", code] if code.contains('-') => {
            Some(Command::Link { code: Some(code.trim_matches('`').into()) })
        }
        ["unlink", account] if account.contains(':') => {
            Some(Command::Unlink { account: account.trim_matches('`').into() })
        }
        ["away", "off"] => Some(Command::Back {}),
        ["away", "until", ref until @ .., "cover", cover] if !until.is_empty() => name(cover)
            .map(|cover| Command::Away { until: until.join(" ").trim_end_matches(',').into(), cover }),
        ["stop"] => Some(Command::Stop { task: None }),
        ["stop", task] => id(task).map(|task| Command::Stop { task: Some(task) }),
        ["schedules", "cancel", schedule] => id(schedule).map(|schedule| Command::Cancel { schedule }),
        ["resolve", action, "done"] => id(action).map(|action| Command::Resolve { action, done: true }),
        ["resolve", action, "not-done"] | ["resolve", action, "not", "done"] => {
            id(action).map(|action| Command::Resolve { action, done: false })
        }
        _ => None,
    };
    command.ok_or_else(|| usage(words[0]))
}

fn usage(verb: &str) -> String {
    match USAGE.iter().find(|usage| usage.split(' ').next() == Some(verb)) {
        Some(usage) => format!("usage: {usage}"),
        None => format!("`{verb}` is not a command. The commands are:\n  {}", USAGE.join("\n  ")),
    }
}

fn id<Id: FromStr>(word: &str) -> Option<Id> {
    word.trim_matches('`').parse().ok()
}

fn subject(word: &str) -> Option<Subject> {
    id(word)
        .map(Subject::Task)
        .or_else(|| id(word).map(Subject::Action))
        .or_else(|| id(word).map(Subject::Approval))
}

/// A folded word as the name of an actor.
pub(super) fn name(word: &str) -> Option<String> {
    let word = word.strip_prefix('@').unwrap_or(word);
    let shaped = word.starts_with(char::is_alphanumeric)
        && word.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_' | '.'));
    (shaped && !NOT_NAMES.contains(&word)).then(|| word.to_owned())
}

fn deny(approval: &str, reason: &[&str]) -> Option<Command> {
    let reason = Some(reason.join(" ")).filter(|reason| !reason.is_empty());
    Some(Command::Deny { approval: id(approval.trim_end_matches([':', ',']))?, reason })
}

fn wake(rest: &str) -> Option<Command> {
    let (agent, note) = rest.split_once([':', '：']).unwrap_or((rest, ""));
    let agent = name(fold(agent).trim_end_matches(['.', '!', ' ']))?;
    Some(Command::Wake { agent, note: Some(note.trim().to_owned()).filter(|note| !note.is_empty()) })
}

/// `WHO WHEN TEXT` or `WHO TEXT WHEN`. The time is the longest run of words at either end that reads as one.
fn remind(words: &[&str]) -> Option<Command> {
    let (who, rest) = words.split_first()?;
    let who = fold(who);
    let who = if who == "me" { who } else { name(&who)? };
    let time = |run: &[&str]| {
        let run = run.join(" ").trim_end_matches([',', ':', '.', '!']).to_owned();
        // One that is ambiguous is a time all the same, and the answer will say what is wrong with it.
        run.parse::<When>()
            .map_or_else(|why| why.contains("ambiguous") && run.split(' ').count() <= 2, |_| true)
            .then_some(run)
    };
    let (when, text) = (1..=rest.len().min(MAX_WHEN)).rev().find_map(|length| {
        let (first, after) = rest.split_at(length);
        let (before, last) = rest.split_at(rest.len() - length);
        time(first).map(|when| (when, after)).or_else(|| time(last).map(|when| (when, before)))
    })?;
    let joins = text.first().is_some_and(|word| ["to", "that", "about", "-"].contains(&fold(word).as_str()));
    let text = text[usize::from(joins)..].join(" ").trim_end_matches(',').to_owned();
    (!text.is_empty()).then_some(Command::Remind { who, when, text })
}
