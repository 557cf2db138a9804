//! What is said about routines, to people and to models.

use steward_api::Audience;

use super::{Evidence, Routine, Tally};
use crate::domain::action::Action;
use crate::domain::text::{block, brief, code};
use crate::domain::wording::standing;

const MOST_LISTED: usize = 40;

/// What a manager decides on.
pub fn request(routine: &Routine) -> String {
    let Routine { head, evidence: Evidence { derived, held_out, shadow, turns, usd, .. }, .. } = routine;
    let agent = routine.agent.as_deref().unwrap_or_default();
    let listed = |items: Vec<String>| Vec::from_iter(items.iter().map(|it| code(it))).join(", ");
    let of = |it: &Tally| format!("{} of {}", it.same, it.same + it.different);
    let saved = turns - 1.0;
    let mut parts = vec![
        format!("Give {agent} the routine {} (version {})", code(&routine.name), routine.version),
        format!("It is described as: {}", code(&head.description)),
        block(routine.code.trim()),
    ];
    parts.extend(
        (!head.guards.is_empty()).then(|| format!("**Guards:**\n\n{}", block(&head.guards.join("\n")))),
    );
    parts.extend(
        (!head.scope.is_empty())
            .then(|| format!("**Scope:** {}", listed(head.scope.iter().map(ToString::to_string).collect()))),
    );
    parts.extend([
        format!(
            "**Evidence:** It reproduces {} occurrences that it was derived from ({}) and {} that it was not. In shadow it then predicted {}.{}",
            of(derived), head.sources.join(", "), of(held_out), of(shadow), stops(&routine.evidence, agent),
        ),
        format!("**Expected saving:** {saved:.1} model calls and ${:.4} each time, on average.", usd * saved / turns),
        format!("It adds no authority: each call is ruled on as {agent}'s own. {}", disclosure(routine, agent)),
    ]);
    parts.extend(routine.stranger.as_ref().map(|stranger| {
        format!("The work that it came from had read words from a stranger, {}. If you approve, its code is trusted.", code(stranger))
    }));
    parts.join("\n\n")
}

fn stops(evidence: &Evidence, agent: &str) -> String {
    let (failing, unfinished) = (evidence.total(|it| it.failing), evidence.total(|it| it.unfinished));
    let then = match evidence.total(|it| it.continued) {
        _ if failing + unfinished == 0 => return String::new(),
        0 => format!("and {agent} did no more either"),
        some => format!("and in {some} of those {agent} went on to do something that it does not"),
    };
    format!(" It stopped at a failure in {failing} and unfinished in {unfinished}, {then}.")
}

fn disclosure(routine: &Routine, agent: &str) -> String {
    let whose = match &routine.audience {
        Audience::Public => {
            return format!("Any task of {agent}, in any place, may learn and send whatever its code says.");
        }
        Audience::Team => "the team".into(),
        Audience::Only(names) => code(&Vec::from_iter(names.iter().cloned()).join(", ")),
    };
    format!(
        "Its code came from work that was private to {whose}, so a task that calls it needs leave to send anything further. \
         Every task of {agent} sees its name, description and inputs."
    )
}

pub fn withdrawn(routine: &Routine) -> String {
    let then = match routine.agent {
        Some(_) => "If the work keeps recurring, it is found and proven anew.",
        None => "An edit to its file brings it back.",
    };
    format!(
        "The routine {} is withdrawn: {}. {then}",
        code(&routine.name),
        routine.reason.as_deref().unwrap_or_default()
    )
}

/// A run's calls, for the model. The latest matter most.
fn calls(calls: &[Action], with_args: bool) -> String {
    let line = |it: &Action| {
        let args =
            if with_args { brief(&it.call.args.to_string()) } else { brief(&it.call.resources.join(", ")) };
        format!(
            "\n- {}",
            [&it.id.to_string(), &it.call.tool, &args, &standing(it)]
                .map(String::as_str)
                .join(" ")
                .replace("  ", " ")
        )
    };
    let (earlier, latest) = calls.split_at(calls.len().saturating_sub(MOST_LISTED));
    let earlier = (!earlier.is_empty()).then(|| format!("\n- {} earlier calls", earlier.len()));
    earlier.into_iter().chain(latest.iter().map(line)).collect()
}

pub fn finished(made: &[Action]) -> String {
    match made {
        [] => "it made no call".into(),
        _ => format!("it made these calls{}", calls(made, false)),
    }
}

pub fn stopped(why: &str, made: &[Action]) -> String {
    match made {
        [] => format!("{why}. Nothing was done."),
        _ => format!(
            "{why}\nIt stopped there. These calls were already made, so do not repeat what took effect:{}",
            calls(made, true)
        ),
    }
}

/// The message of the error that `call` throws.
pub fn trouble(call: &Action) -> String {
    let note = call.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
    format!("{} ({}) {}{note}", call.id, call.call.tool, standing(call))
}
