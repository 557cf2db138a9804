//! The exact words of each command.

use std::str::FromStr;

use steward_api::fresh::fold;

use crate::domain::command::{Command, Gift, Selection, Subject, Topic};
use crate::domain::when::When;

/// The most words in a time, such as `every other friday at 9:00`.
const MAX_WHEN: usize = 12;

/// How each command is written, and what it does.
pub const USAGE: [(&str, &str); 43] = [
    ("help", "list the commands"),
    (
        "status [AGENT] [TOPIC] | status pin [AGENT] | status unpin",
        "what is going on, once or kept up to date",
    ),
    ("inbox", "what waits for you"),
    ("agents", "each agent, its state and its manager"),
    ("why T-3|X-9|A-17", "how a task, an action or a request came about"),
    ("approve A-17 [always for 7d]", "approve a request; with `always`, also such calls for that long"),
    ("deny A-17 [REASON]", "deny a request"),
    ("answer X-9 TEXT", "answer an agent's question, or report a task as done"),
    ("resolve X-9 done|not-done", "settle an action whose outcome is unknown"),
    ("undo X-9… | undo AGENT since 2h", "take actions back, or see first which can be"),
    ("retry T-3[: NOTE]", "have a task try again"),
    ("stop [T-3]", "stop a task, or all work here"),
    ("new [from T-3]", "start clean here, perhaps with an earlier task's results"),
    ("takeover T-3", "take a task out of its agent's hands"),
    ("handback T-3[: NOTE]", "give a task back to its agent"),
    ("wake AGENT[: NOTE]", "have an agent look now"),
    ("pause AGENT|all", "hold an agent's work; its events wait"),
    ("resume AGENT|all [--skip]", "let an agent go on, perhaps without the events that waited"),
    ("retire AGENT", "end an agent's grants and its work"),
    (
        "gap | gap release E-7…|all | gap drop E-7…|all",
        "list, let in or drop the events that are held since a restore",
    ),
    (
        "shadow AGENT | shadow approve X-9",
        "what an agent would have done with more autonomy, or turn one such action into a request",
    ),
    (
        "grant WHO TOOL [on SCOPE] [for 7d|until DATE] [limit 20/day] [hours 9-17] [if CEL]",
        "give part of your authority",
    ),
    ("revoke G-4", "end a grant, and all that was given out of it"),
    ("grants [ACTOR]", "who gave what to whom, and its use"),
    ("usage [30d]", "what was spent, by agent, model and day"),
    ("scorecards [AGENT] [30d|weekly]", "how each version of an agent has done"),
    ("digest REPORT every WHEN", "have a report sent here, as in `digest status every weekday at 9`"),
    (
        "routines [find] | routines retire NAME",
        "list, look for or withdraw the scripts that do repeated work with no model",
    ),
    ("remind me|NAME WHEN to TEXT", "set a reminder, as in `remind me tomorrow at 9 to check the release`"),
    ("schedules [cancel S-3]", "what is due when"),
    (
        "remember [for WHO] [publicly] [pinned] [until DATE] [about SUBJECT:] TEXT",
        "keep a fact; options end with a colon",
    ),
    ("memory [QUERY|M-5]", "what is remembered"),
    (
        "confirm M-5… | confirm from SOURCE | confirm due",
        "vouch for a memory that is held, in conflict or due",
    ),
    ("forget M-5… | forget from SOURCE", "erase a memory, and what was derived from it"),
    ("pin M-5", "have agents always see a memory"),
    ("unpin M-5", "have agents see a memory only when they recall it"),
    (
        "shortcuts [remove H-2|NAME]",
        "list or end the commands, digests and standing approvals made from people's habits",
    ),
    ("accept H-2 [as NAME|for 7d]", "take a shortcut that was proposed"),
    ("decline H-2", "turn a proposed shortcut down for good"),
    ("whoami", "your accounts, roles and grants"),
    ("link [CODE]", "make a further account yours"),
    ("unlink CHANNEL:ACCOUNT", "give up an account that you linked"),
    ("away until DATE cover PERSON | away off", "pass your requests and notices on"),
];

/// The words that commands start with.
pub fn verbs() -> impl Iterator<Item = &'static str> {
    USAGE.iter().filter_map(|(usage, _)| usage.split(' ').next())
}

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
        ["routines"] => Some(Command::Routines {}),
        ["agents"] => Some(Command::Agents {}),
        ["shortcuts"] => Some(Command::Shortcuts {}),
        ["gap"] => Some(Command::Gap {}),
        ["inbox"] => Some(Command::Inbox {}),
        ["schedules"] => Some(Command::Schedules {}),
        ["whoami"] | ["who", "am", "i"] => Some(Command::Whoami {}),
        ["answer", question, _, ..] => id(question.trim_end_matches([':', ',']))
            .map(|question| Command::Answer { question, text: typed[2..].join(" ") }),
        ["grants"] => Some(Command::Grants { actor: None }),
        ["grants", actor] => name(actor).map(|actor| Command::Grants { actor: Some(actor) }),
        ["usage"] => Some(Command::Usage { over: None }),
        ["usage", ref span @ ..] => {
            span.join(" ").parse().ok().map(|span| Command::Usage { over: Some(span) })
        }
        ["shadow", agent] => name(agent).map(|agent| Command::Shadow { agent }),
        ["handback", task, ..] => id(task.trim_end_matches(':')).map(|task| Command::Handback {
            task,
            note: Some(typed[2..].join(" ")).filter(|note| !note.is_empty()),
        }),
        ["status", "pin"] | ["pin", "status"] => Some(Command::PinStatus { agent: None }).filter(|_| !asks),
        ["status", "pin", agent] if !asks => {
            name(agent).map(|agent| Command::PinStatus { agent: Some(agent) })
        }
        ["status", "unpin"] | ["unpin", "status"] => Some(Command::UnpinStatus {}).filter(|_| !asks),
        ["status", ref rest @ ..] => {
            let topic = |word: &str| Topic::ALL.into_iter().find(|it| it.word() == word);
            agent_and(rest, topic).map(|(agent, only)| Command::Status { agent, only })
        }
        ["scorecards" | "scorecard", ref agent @ .., "weekly"] if !asks && agent.len() <= 1 => {
            digest(&[&["scorecards"], agent, &["every", "monday", "at", "9"]].concat())
        }
        ["scorecards" | "scorecard", ref rest @ ..] => {
            agent_and(rest, |span| span.parse().ok()).map(|(agent, over)| Command::Scorecards { agent, over })
        }
        ["digest", ref rest @ ..] if !asks => digest(rest),
        ["why", about] => subject(about).map(|subject| Command::Why { subject }),
        ["remind", _, _, ..] => remind(&typed[1..]),
        ["wake", _, ..] if !asks || folded.contains(':') => wake(&typed[1..].join(" ")),
        ["deny", approval, _, ..] => deny(approval, &typed[2..]),
        ["memory" | "memories"] => Some(Command::Search { query: None }),
        ["memory" | "memory:", _, ..] => Some(Command::Search { query: Some(typed[1..].join(" ")) }),
        // A question changes nothing.
        _ if asks => None,
        ["remember" | "remember:" | "remember,", _, ..] => {
            super::beliefs::belief(&typed[1..]).map(Command::Remember)
        }
        ["confirm", "due"] => Some(Command::Confirm(Selection { due: true, ..Selection::default() })),
        ["confirm", _, ..] => {
            super::beliefs::selection(&typed[1..words.len().min(typed.len())]).map(Command::Confirm)
        }
        ["forget", _, ..] => {
            super::beliefs::selection(&typed[1..words.len().min(typed.len())]).map(Command::Forget)
        }
        [verb @ ("pin" | "unpin"), memory] => {
            id(memory).map(|memory| Command::Pin { memory, pinned: verb == "pin" })
        }
        ["approve", approval] => id(approval).map(|approval| Command::Approve { approval, always: None }),
        ["approve", approval, "always", "for", ref span @ ..] => id(approval)
            .zip(span.join(" ").parse().ok())
            .map(|(approval, span)| Command::Approve { approval, always: Some(span) }),
        ["shadow", "approve", action] => id(action).map(|action| Command::Adopt { action }),
        ["grant", _, _, ..] => gift(&typed[1..]),
        ["undo", agent, "since", ref span @ ..] => name(agent)
            .zip(span.join(" ").trim_end_matches(" ago").parse().ok())
            .map(|(agent, since)| Command::Undoable { agent, since }),
        ["undo", ref actions @ ..] if (1..=100).contains(&actions.len()) => {
            let actions =
                actions.iter().filter(|word| **word != "and").map(|word| id(word.trim_end_matches(',')));
            actions
                .collect::<Option<Vec<_>>>()
                .filter(|it| !it.is_empty())
                .map(|actions| Command::Undo { actions })
        }
        ["retry", task, ref note @ ..] if note.is_empty() || task.ends_with(':') => {
            id(task.trim_end_matches(':')).map(|task| Command::Retry {
                task,
                note: Some(typed[2..].join(" ")).filter(|_| !note.is_empty()),
            })
        }
        ["gap", verb @ ("release" | "drop"), ref which @ ..] if !which.is_empty() => {
            let named = which.iter().filter(|_| which != ["all"]).map(|word| id(word.trim_end_matches(',')));
            named.collect::<Option<_>>().map(|events| match verb {
                "release" => Command::ReleaseGap { events },
                _ => Command::DropGap { events },
            })
        }
        ["routines", "find"] => Some(Command::FindRoutines {}),
        ["routines", "retire", routine] => {
            let routine = routine.trim_matches('`');
            Some(Command::RetireRoutine {
                routine: crate::domain::routine::named(routine).unwrap_or(routine).into(),
            })
        }
        ["accept", shortcut, ref terms @ ..] => {
            let terms = match terms {
                [] => Some((None, None)),
                ["as", name] => Some((Some(name.trim_matches('`').into()), None)),
                ["for", span @ ..] => span.join(" ").parse().ok().map(|span| (None, Some(span))),
                _ => None,
            };
            id(shortcut).zip(terms).map(|(shortcut, (name, lasts))| Command::Accept { shortcut, name, lasts })
        }
        ["decline", shortcut] => id(shortcut).map(|shortcut| Command::Decline { shortcut }),
        ["shortcuts" | "shortcut", "remove", which] => {
            Some(Command::RemoveShortcut { shortcut: which.trim_matches('`').into() })
        }
        ["revoke", grant] => id(grant).map(|grant| Command::Revoke { grant }),
        ["new"] => Some(Command::New { from: None }),
        ["new", "from", task] => id(task).map(|task| Command::New { from: Some(task) }),
        ["takeover", task] | ["take", "over", task] => id(task).map(|task| Command::Takeover { task }),
        ["pause", agent] => name(agent).map(|agent| Command::Pause { agent }),
        ["retire", agent] => name(agent).map(|agent| Command::Retire { agent }),
        ["resume", agent] => name(agent).map(|agent| Command::Resume { agent, skip: false }),
        // Phones turn two hyphens into a dash.
        ["resume", agent, skip] if skip.trim_start_matches(['-', '—']) == "skip" => {
            name(agent).map(|agent| Command::Resume { agent, skip: true })
        }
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
    match verbs().position(|known| known == verb).map(|at| USAGE[at]) {
        Some((usage, purpose)) => format!("usage: {usage} ({purpose})"),
        None => crate::domain::mistake::unknown("command", verb, verbs()),
    }
}

/// `[AGENT] [LAST]`.
fn agent_and<T>(words: &[&str], last: impl Fn(&str) -> Option<T>) -> Option<(Option<String>, Option<T>)> {
    match (words, last(&words.join(" "))) {
        ([], _) => Some((None, None)),
        (_, Some(last)) => Some((None, Some(last))),
        ([agent], _) => Some((Some(name(agent)?), None)),
        ([agent, rest @ ..], _) => Some((Some(name(agent)?), Some(last(&rest.join(" "))?))),
    }
}

fn digest(words: &[&str]) -> Option<Command> {
    let (report, when) = words.split_at(words.iter().position(|word| *word == "every").filter(|at| *at > 0)?);
    let (report, when) = (report.join(" "), when.join(" "));
    let is_report = parse(&report).ok()?.proposal("", Vec::new()).tool.starts_with("report.");
    is_report.then_some(Command::Digest { report, when })
}

/// `WHO TOOL`, and then clauses that each start with a keyword.
fn gift(words: &[&str]) -> Option<Command> {
    const KEYWORDS: [&str; 6] = ["on", "for", "until", "limit", "hours", "if"];
    let [to, tool, clauses @ ..] = words else { return None };
    let tool = Some(fold(tool.trim_matches('`'))).filter(|tool| tool.contains(['.', '*']))?;
    let mut gift = Gift { to: name(&fold(to))?, tool, ..Gift::default() };
    let mut rest = clauses;
    while let [keyword, after @ ..] = rest {
        let keyword = fold(keyword);
        let next = after.iter().position(|word| keyword != "if" && KEYWORDS.contains(&fold(word).as_str()));
        let (value, later) = after.split_at(next.unwrap_or(after.len()));
        let value = Some(value.join(" ").trim_matches('`').to_owned()).filter(|value| !value.is_empty())?;
        let (slot, value) = match keyword.as_str() {
            "on" => (&mut gift.scope, value),
            "for" => (&mut gift.until, format!("in {value}")),
            "until" => (&mut gift.until, value),
            "limit" => (&mut gift.limit, value),
            "hours" => (&mut gift.hours, value),
            "if" => (&mut gift.condition, value),
            _ => return None,
        };
        slot.replace(value).is_none().then_some(())?;
        rest = later;
    }
    Some(Command::Give(gift))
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
