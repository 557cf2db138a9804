//! What Steward says to people of its own accord, in Markdown.

use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use steward_api::Audience;

use super::action::{Action, ActionState, Verification};
use super::approval::{Approval, ApprovalState, Need};
use super::event::Event;
use super::id::ApprovalId;
use super::memory::{Memory, SHARED, TEAM};
use super::mistake::{self, Mistake};
use super::task::Task;
use super::team::Team;
use super::text::{block, brief, code, cut, quote, revealed};

pub fn help() -> String {
    let lines = super::reading::USAGE.map(|(usage, purpose)| format!("- `{usage}`: {purpose}"));
    let opening = "Anything that is not exactly one of these commands is a message for an agent. Start it with `NAME:` to choose the agent.";
    format!("{opening}\n\n{}", lines.join("\n"))
}

pub fn time(at: DateTime<Utc>, zone: Tz) -> String {
    at.with_timezone(&zone).format("%a %Y-%m-%d %H:%M %Z").to_string()
}

/// Such as `3 days ago`.
pub fn ago(age: TimeDelta) -> String {
    let units = [(age.num_days() / 365, "years"), (age.num_days(), "days"), (age.num_hours(), "hours")];
    let largest = units.into_iter().chain([(age.num_minutes(), "minutes")]).find(|(count, _)| *count > 1);
    largest.map_or_else(|| "just now".into(), |(count, unit)| format!("{count} {unit} ago"))
}

/// Such as `40 ms`, `12 s` or `3 h`.
pub fn lasting(span: TimeDelta) -> String {
    let units = [
        (span.num_days(), "d"),
        (span.num_hours(), "h"),
        (span.num_minutes(), "min"),
        (span.num_seconds(), "s"),
    ];
    let (count, unit) =
        units.into_iter().find(|(count, _)| *count > 1).unwrap_or((span.num_milliseconds(), "ms"));
    format!("{count} {unit}")
}

/// One step often costs less than a cent.
pub fn dollars(usd: f64) -> String {
    format!("${usd:.*}", if usd > 0.0 && usd < 0.1 { 4 } else { 2 })
}

pub fn count(count: i64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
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
        (ActionState::Pending, _) if super::routine::is_tool(&action.call.tool) => "is under way".into(),
        (ActionState::Pending, _) => "awaits an answer".into(),
        (ActionState::Ready, _) => "waits to be sent".into(),
        (state, _) => format!("was {state}"),
    }
}

/// Such as `a maintainer (dana or erin)`.
pub fn deciders(team: &Team, needs: &[Need]) -> String {
    let title = |title: &String, quorum| match team.people(title) {
        _ if team.is_person(title) || team.agent(title).is_some() => title.clone(),
        people if people.is_empty() => format!("an admin, in place of {title}"),
        people if quorum == 1 => {
            let article = if title.starts_with(['a', 'e', 'i', 'o']) { "an" } else { "a" };
            format!("{article} {title} ({})", people.join(" or "))
        }
        people => format!("the {title} role ({})", people.join(", ")),
    };
    let need = |need: &Need| {
        let titles: Vec<_> = need.of.iter().map(|of| title(of, need.quorum)).collect();
        let who = match need.quorum {
            1 => titles.join(" or "),
            quorum => format!("{quorum} people from {}", titles.join(" and ")),
        };
        let except: Vec<_> = need.except.iter().filter(|it| team.is_person(it)).map(String::as_str).collect();
        if except.is_empty() { who } else { format!("{who} other than {}", except.join(" and ")) }
    };
    needs.iter().map(need).collect::<Vec<_>>().join(" and ")
}

/// Who wants what, why, and exactly what will run: for one action, or for the items of a list in order.
pub fn request(items: &[(Approval, Action)], cause: Option<&Event>, zone: Tz) -> String {
    let Some((first, action)) = items.first() else { return String::new() };
    let (actor, card) = (&action.call.actor, first.card());
    let mut parts = vec![format!("{actor} asks for your approval ({card}).")];
    if first.list.is_some() {
        parts.push(format!("These run in order, and a failure stops the rest. `approve {card}` approves them all; to decide one alone, name its own id."));
    }
    parts.extend(items.iter().map(|(item, _)| match item.list {
        Some(_) => format!("**{}:** {}", item.id, revealed(&item.preview)),
        None => revealed(&item.preview),
    }));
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
    let cautions: std::collections::BTreeSet<_> =
        items.iter().flat_map(|(item, _)| &item.terms.cautions).collect();
    parts.extend(cautions.iter().map(|caution| format!("**Take care:** {caution}.")));
    parts.extend(items.iter().map(|(_, action)| {
        let args = revealed(&serde_json::to_string_pretty(&action.call.args).unwrap_or_default());
        format!(
            "Exactly this will run, once ({}):\n\n{}",
            action.id,
            block(&format!("{} {args}", action.call.tool))
        )
    }));
    let then = if first.terms.escalate_to.is_empty() { "expires" } else { "is escalated" };
    parts.extend(first.expires_at.map(|at| format!("The request {then} {}.", time(at, zone))));
    parts.join("\n\n")
}

/// Several requests as one message, each given as its id and its text.
pub fn requests(requests: &[(ApprovalId, String)]) -> String {
    let texts: Vec<_> = requests.iter().map(|(_, text)| text.as_str()).collect();
    let (count, first) = (requests.len(), requests[0].0);
    format!(
        "{count} requests wait for you. Name the one that you decide, such as `approve {first}` or `deny {first}`, one to a message.\n\n---\n\n{}",
        texts.join("\n\n---\n\n")
    )
}

/// What the items of one request will do, on one line.
pub fn headline(items: &[(Approval, Action)]) -> String {
    items.iter().map(|(item, _)| item.headline()).collect::<Vec<_>>().join(", then ")
}

/// For the place where it was asked. Unless that audience `may_see`, only the tools are named.
pub fn waiting(team: &Team, items: &[(Approval, Action)], may_see: bool) -> String {
    let Some((first, action)) = items.first() else { return String::new() };
    let tools =
        || items.iter().map(|(_, action)| code(&action.call.tool)).collect::<Vec<_>>().join(", then ");
    let (deciders, what) =
        (deciders(team, &first.terms.needs), if may_see { headline(items) } else { tools() });
    format!("{} waits for approval {} from {deciders}: {what}", action.call.actor, first.card())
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
    format!("Only {} can decide {}.", deciders(team, &approval.terms.needs), approval.id)
}

pub fn vote_counted(team: &Team, approval: &Approval) -> String {
    format!(
        "Your approval of {} is counted. It needs {} in all.",
        approval.id,
        deciders(team, &approval.terms.needs)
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
        "{}'s {id} ({}) may or may not have happened: {}. Steward will not repeat it. Please look, and then say `resolve {id} done` or `resolve {id} not-done`.",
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
        None if at_terminal => "Which agent is this for? Start with `NAME:`, or run `steward chat NAME`. `agents` lists them.".into(),
        Some(agent) => format!("{agent} does not listen here: it is retired, or has no `mention` interest that covers this place."),
        None => "No agent listens here: none has a `mention` interest that covers this place. `help` lists what I can do without one.".into(),
    }
}

pub fn model_is_out(task: &Task) -> String {
    format!("{}'s model is not answering. Nothing is lost: {} will go on when it does.", task.agent, task.id)
}

pub fn model_refused(task: &Task) -> String {
    format!("{}'s model declined to go on with this.", task.agent)
}

pub fn over_budget(task: &Task) -> String {
    format!(
        "{} has used up a budget. Nothing is lost: {} will go on when that renews or is raised.",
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

pub const CRASHING: &str = "its steps keep ending in a crash";

pub fn set_aside(task: &Task) -> String {
    let (agent, id) = (&task.agent, task.id);
    format!(
        "{agent}'s task {id} is set aside: {CRASHING}. Its messages wait. `retry {id}` takes it up again, and `new` starts clean."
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
            format!(
                "{} worked on this for {} ({}, now {state}).",
                task.agent,
                count(task.steps.into(), "step"),
                task.id
            )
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

/// How the reason starts for an event that a stranger's quota had no room for.
pub const SHED: &str = "over the quota for strangers";

/// The first few, and how many more there are.
pub fn ids(ids: &[impl ToString]) -> String {
    const MOST: usize = 20;
    let listed = ids.iter().take(MOST).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if ids.len() > MOST { format!("{listed} and {} more", ids.len() - MOST) } else { listed }
}

/// Who recalls an entry, and where.
pub fn reach(memory: &Memory) -> String {
    let whose = match memory.scope.strip_prefix(SHARED) {
        Some(TEAM) => "for every agent".into(),
        Some(project) => format!("for the project {project}"),
        None => format!("for {} alone", memory.scope),
    };
    match &memory.source.audience {
        Audience::Public => format!("{whose}, in any place"),
        Audience::Team => format!("{whose}, where only the team reads"),
        Audience::Only(names) => {
            format!("{whose}, in private with {}", code(&Vec::from_iter(names.iter().cloned()).join(", ")))
        }
    }
}

pub fn undone(undo: &Action) -> String {
    let subject = undo.origin.subject.map(|id| id.to_string()).unwrap_or_default();
    let outcome = if undo.went_well() { "is undone" } else { "is not known to be undone" };
    let note = undo.note.as_ref().filter(|_| !undo.went_well()).map(|note| format!(": {}", brief(note)));
    format!(
        "{subject} {outcome}: {} ({}) {}{}.",
        undo.id,
        code(&undo.call.tool),
        standing(undo),
        note.unwrap_or_default()
    )
}

/// For the manager of a task that could not go on.
pub fn handover(task: &Task, account: Option<&str>) -> String {
    let tried = match task.vitals.tried.join("; ") {
        tried if tried.is_empty() => "Nothing else was tried.".into(),
        tried => format!("What was tried: {tried}."),
    };
    let id = task.id;
    let next = format!(
        "`why {id}` tells the rest. `retry {id}` has it try again, and `takeover {id}` makes it yours."
    );
    [Some(tried.as_str()), account, Some(&next)].into_iter().flatten().collect::<Vec<_>>().join("\n")
}
