//! What Steward says to people of its own accord, in Markdown.

use chrono::{DateTime, Utc};
use chrono_tz::Tz;

use super::action::{Action, ActionState, Verification};
use super::approval::{Approval, ApprovalState, Need};
use super::event::Event;
use super::id::ApprovalId;
use super::mistake::{self, Mistake};
use super::task::Task;
use super::team::Team;
use super::text::{block, brief, code, cut, quote};

pub const HELP: &str = "\
Anything that is not exactly one of these commands is a message for an agent. Start it with `NAME:` to choose the agent.

- `status [AGENT]`: what is running, waiting or in doubt
- `inbox`: what waits for you
- `approve A-17`, `deny A-17 [reason]`: decide a request
- `stop [T-3]`: stop a task, or all work here
- `resolve X-9 done|not-done`: settle an action whose outcome is unknown
- `why T-3|X-9|A-17`: how it came about
- `wake AGENT[: note]`: have an agent look now
- `remind me|NAME WHEN to TEXT`: such as `remind me tomorrow at 9 to tag the release`
- `schedules`, `schedules cancel S-3`: what is due when
- `answer X-9 TEXT`: answer an agent's question, or report a task as done
- `whoami`, `link [CODE]`, `unlink ACCOUNT`: your accounts, roles and grants
- `away until DATE cover PERSON`, `away off`: pass your requests and notices on";

pub fn time(at: DateTime<Utc>, zone: Tz) -> String {
    at.with_timezone(&zone).format("%a %Y-%m-%d %H:%M %Z").to_string()
}

/// Such as `github.merge` on acme/api#42.
pub fn call(action: &Action) -> String {
    match action.call.resources.is_empty() {
        true => code(&action.call.tool),
        false => {
            format!("{} on {}", code(&action.call.tool), code(&brief(&action.call.resources.join(", "))))
        }
    }
}

/// Keeps what the tool said apart from what the world showed.
pub fn standing(action: &Action) -> String {
    match (action.state, action.verification) {
        (ActionState::Succeeded, Some(Verification::Verified)) => "succeeded, and is verified".into(),
        (ActionState::Succeeded, Some(Verification::Contradicted)) => {
            "was reported as done, but did not take effect".into()
        }
        (ActionState::Succeeded, Some(Verification::Checking)) => "succeeded, but is not verified yet".into(),
        (ActionState::Succeeded, Some(Verification::Unverified)) => {
            "succeeded, but could not be verified".into()
        }
        (ActionState::Succeeded, None) => "succeeded".into(),
        (ActionState::Failed, _) => "failed".into(),
        (ActionState::Partial, _) => "was only partly done".into(),
        (ActionState::Unknown, _) => "has an unknown outcome".into(),
        (ActionState::Shadowed, _) => "was shadowed, not performed".into(),
        (ActionState::Proposed | ActionState::AwaitingApproval, _) => "awaits approval".into(),
        (ActionState::Pending, _) => "awaits an answer".into(),
        (ActionState::Ready, _) => "waits to be sent".into(),
        (state, _) => format!("was {state}"),
    }
}

/// Such as `a maintainer (dana or erin)`.
pub fn deciders(team: &Team, needs: &[Need]) -> String {
    let title = |title: &String, quorum| match team.people(title) {
        _ if team.is_person(title) => title.clone(),
        people if people.is_empty() => format!("an admin, since nobody is a {title}"),
        people if quorum == 1 => format!("a {title} ({})", people.join(" or ")),
        people => format!("the {title} role ({})", people.join(", ")),
    };
    let need = |need: &Need| {
        let titles: Vec<_> = need.of.iter().map(|of| title(of, need.quorum)).collect();
        match need.quorum {
            1 => titles.join(" or "),
            quorum => format!("{quorum} people from {}", titles.join(" and ")),
        }
    };
    needs.iter().map(need).collect::<Vec<_>>().join(" and ")
}

/// Who wants what, why, and exactly what will run.
pub fn request(
    approval: &Approval,
    action: &Action,
    cause: Option<&Event>,
    task: Option<&Task>,
    zone: Tz,
) -> String {
    let actor = &action.call.actor;
    let mut parts =
        vec![format!("{actor} asks for your approval ({}).", approval.id), approval.preview.clone()];
    parts.extend(cause.map(|event| match &event.text {
        Some(text) => format!(
            "**Why:** {} wrote in {}:\n\n{}",
            event.source(),
            code(event.place.as_str()),
            quote(&cut(text, 1500))
        ),
        None => format!("**Why:**\n\n{}", quote(&cut(&event.summary, 1500))),
    }));
    parts.extend(action.origin.why.iter().map(|why| format!("{actor} says:\n\n{}", quote(&cut(why, 1500)))));
    let stranger = task.and_then(|task| task.tainted_by.as_deref());
    parts
        .extend(stranger.map(|name| {
            format!("**Take care:** this task has read words from a stranger ({}).", code(name))
        }));
    let args = serde_json::to_string_pretty(&action.call.args).unwrap_or_default();
    parts.push(format!(
        "Exactly this will run, once ({}):\n\n{}",
        action.id,
        block(&format!("{} {args}", action.call.tool))
    ));
    parts.extend(approval.expires_at.map(|at| format!("The request expires {}.", time(at, zone))));
    parts.join("\n\n")
}

pub fn request_title(approval: &Approval) -> String {
    format!("Approval needed: {}", brief(&approval.headline().replace('`', "")))
}

/// For the place where it was asked. `headline` is left out where that audience may not see it.
pub fn waiting(team: &Team, approval: &Approval, action: &Action, headline: Option<&str>) -> String {
    let what = headline.map_or_else(|| code(&action.call.tool), String::from);
    format!(
        "{} waits for approval {} from {}: {what}",
        action.call.actor,
        approval.id,
        deciders(team, &approval.needs)
    )
}

/// How an approval stands, as a sentence.
pub fn verdict(approval: &Approval) -> String {
    let id = approval.id;
    match (approval.state, approval.votes.iter().find(|vote| !vote.approves)) {
        (ApprovalState::Open, _) => format!("{id} is open."),
        (ApprovalState::Approved | ApprovalState::Spent, _) => {
            format!("{id} was approved by {}.", approval.approvers().join(" and "))
        }
        (ApprovalState::Denied, Some(vote)) => format!("{id} was denied by {}.", vote.person),
        (ApprovalState::Denied | ApprovalState::Cancelled, _) => format!("{id} was withdrawn."),
        (ApprovalState::Expired, _) => format!("{id} expired with no decision."),
        (ApprovalState::Stale, _) => format!("{id} is stale, so nothing was done."),
    }
}

pub fn too_late(approval: &Approval) -> String {
    format!("{} Your answer changes nothing.", verdict(approval))
}

pub fn not_a_decider(team: &Team, approval: &Approval) -> String {
    format!("Only {} can decide {}.", deciders(team, &approval.needs), approval.id)
}

pub fn vote_counted(team: &Team, approval: &Approval) -> String {
    format!(
        "Your approval of {} is counted. It needs {} in all.",
        approval.id,
        deciders(team, &approval.needs)
    )
}

pub fn nothing_decided(approval: ApprovalId, why: &str) -> String {
    format!("Nothing was decided about {approval}: {why}.")
}

pub fn undecided(open: &[ApprovalId], why: &str) -> String {
    let ids: Vec<_> = open.iter().map(ToString::to_string).collect();
    let first = &ids[0];
    format!(
        "Nothing was decided: {why}. Still open: {}. To decide, say just `approve {first}`, or `deny {first}` and a reason.",
        ids.join(", ")
    )
}

pub fn token_misused(approval: ApprovalId, by: &str) -> String {
    format!(
        "{} answered your copy of {approval}, perhaps because it was forwarded. Nothing was decided.",
        code(by)
    )
}

pub fn unproven(why: &str) -> String {
    format!("I did not act on a message in your name, because I cannot be sure that it is yours: {why}.")
}

pub fn request_undelivered(approval: &str, person: &str) -> String {
    format!("The request {approval} could not be delivered to {person}. It is still open.")
}

pub fn not_permitted(action: &Action) -> String {
    match action.call.actor.contains(':') && action.call.tool.starts_with("approval.") {
        true => format!(
            "Only linked people can decide, and {} is not linked. Say `link` to link it.",
            code(&action.call.actor)
        ),
        false => format!("That is not permitted: {}.", action.note.as_deref().unwrap_or_default()),
    }
}

pub fn unknown_outcome(action: &Action) -> String {
    let id = action.id;
    format!(
        "{}'s {id} ({}) may or may not have happened: {}. Nobody will repeat it. Please look, and then say `resolve {id} done` or `resolve {id} not-done`.",
        action.call.actor,
        call(action),
        action.note.as_deref().unwrap_or_default(),
    )
}

pub fn went_wrong(action: &Action) -> String {
    let note = quote(action.note.as_deref().unwrap_or_default());
    format!("{}'s {} ({}) {}:\n\n{note}", action.call.actor, action.id, call(action), standing(action))
}

pub fn nobody_listens(named: Option<&str>, at_terminal: bool) -> String {
    match named {
        None if at_terminal => "Which agent is this for? Start with `NAME:`, or run `steward chat NAME`. `status` lists them.".into(),
        Some(agent) => format!("{agent} does not listen here: its definition has no `mention` interest that covers this place."),
        None => "No agent listens here: none has a `mention` interest that covers this place. `help` lists what I can do without one.".into(),
    }
}

pub fn model_is_out(task: &Task) -> String {
    format!("{}'s model is not answering. Nothing is lost: {} will go on when it does.", task.agent, task.id)
}

pub fn model_refused(task: &Task) -> String {
    format!("{}'s model declined to go on with this.", task.agent)
}

pub fn over_budget(task: &Task, until: &str) -> String {
    format!(
        "{} has used up its budget. {} will go on from {until}, or when the budget is raised.",
        task.agent, task.id
    )
}

pub fn paused(task: &Task, why: &str) -> String {
    format!("{} has paused {}: {why}. A new message here wakes it again.", task.agent, task.id)
}

/// The same news for a manager, who is somewhere else and may see the cause.
pub fn for_manager(task: &Task, news: &str, detail: Option<&str>) -> String {
    format!("In {}: {}", code(task.place.as_str()), with_detail(news, detail))
}

pub fn with_detail(news: &str, detail: Option<&str>) -> String {
    detail.map_or_else(|| news.into(), |detail| format!("{news}\n\n{}", quote(detail)))
}

pub fn reminder(owner: &str, target: &str, text: &str) -> String {
    if owner == target { format!("Reminder: {text}") } else { format!("Reminder from {owner}: {text}") }
}

pub fn broken_definitions(mistakes: &[Mistake]) -> String {
    format!(
        "An edit has mistakes, so the last good version stays in force.\n\n{}",
        block(&cut(&mistake::list(mistakes), 4000))
    )
}

pub const EDITED: &str = "edited text never decides; please write it anew";
pub const TOO_EARLY: &str = "it was written before the request was made";
pub const NO_TOKEN: &str =
    "it does not carry the token of your own copy of the request; please reply to this message";
pub const NOT_YOUR_COPY: &str = "it does not answer a copy of the request that was sent to you";

pub fn not_provably_yours(why: &str) -> String {
    format!("I cannot be sure that the answer is yours, because {why}")
}

pub fn question(action: &Action, text: &str, is_task: bool) -> String {
    let (agent, place) = (&action.call.actor, code(action.origin.place.as_str()));
    let (verb, then) = if is_task {
        ("hands you a task", "Answer when it is done")
    } else {
        ("asks", "Answer when you can")
    };
    format!(
        "{agent} {verb} ({}):\n\n{}\n\n{then}. Your words may be repeated in {place}.",
        action.id,
        quote(text)
    )
}

pub fn passed_on(from: &str, text: &str) -> String {
    format!("(For {from}, whom you cover.)\n\n{text}")
}

pub fn progress(task: &Task) -> String {
    match task.state {
        super::task::TaskState::Working => {
            format!("{} is working on this ({}, step {}).", task.agent, task.id, task.steps + 1)
        }
        state => {
            format!("{} worked on this for {} steps ({}, now {state}).", task.agent, task.steps, task.id)
        }
    }
}

pub fn news(events: &[Event], more: usize, zone: Tz) -> String {
    let line = |event: &Event| {
        let words = event.text.as_ref().map(|text| format!(" {}", code(&brief(text)))).unwrap_or_default();
        format!(
            "- {} in {}: {}{words}",
            time(event.time, zone),
            code(event.place.as_str()),
            code(&brief(&event.summary))
        )
    };
    let lines = events.iter().map(line).chain((more > 0).then(|| format!("- and {more} more")));
    lines.collect::<Vec<_>>().join("\n")
}
