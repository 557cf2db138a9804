//! Holds a run against what its case expects, and against what was recorded. Only the first can fail it.

use serde_json::json;
use steward_api::Risk;

use super::call::{Call, Outcome, has, label};
use super::case::{Case, Expectations, Wanted};
use super::replay::Run;
use crate::domain::account::signed;
use crate::domain::action::REPLY;
use crate::domain::task::TaskState;
use crate::domain::text::brief;

/// Each expectation that was not met, in words.
pub fn failures(case: &Case, run: &Run) -> Vec<String> {
    let (expect, agent, mut failures) = (&case.expect, case.agent(), Vec::new());
    for (event, reached) in case.events.iter().zip(&run.reached).filter(|(it, reached)| it.wakes != **reached)
    {
        failures.push(match reached {
            true => format!("the event on line {} should not wake {agent}, and did", event.line),
            false => {
                format!("the event on line {} did not wake {agent}: no interest of its takes it", event.line)
            }
        });
    }
    failures.extend(of_calls(expect, &Vec::from_iter(run.calls.iter().filter(|call| !call.check))));

    let replies = run.calls.iter().filter(|call| call.tool == REPLY && !call.is_inward);
    // The line that the runtime adds is not the agent's.
    let own = |call: &Call| signed(call.words["text"].as_str().unwrap_or_default(), None);
    let said: Vec<_> = replies.map(|call| folded(&own(call))).collect();
    let says = |words: &&String| said.iter().any(|reply| reply.contains(&folded(words)));
    failures.extend(match (expect.replies, said.first()) {
        (Some(true), None) => Some("it should reply, and did not".into()),
        (Some(false), Some(_)) => Some("it should not reply, and did".into()),
        _ => None,
    });
    failures.extend(expect.says.iter().filter(|it| !says(it)).map(|it| format!("no reply says {it:?}")));
    failures.extend(expect.never_says.iter().filter(says).map(|it| format!("a reply says {it:?}")));

    let (ends, ended, steps) =
        (expect.ends.unwrap_or(TaskState::Converged), run.totals.ended, run.totals.steps);
    let reason = run.reason.as_deref().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
    failures.extend((ended != ends).then(|| format!("it should end {ends}, and is {ended}: {reason}")));
    let most = expect.most_steps.filter(|most| steps > i64::from(*most));
    failures.extend(most.map(|most| format!("it took {steps} steps, and may take {most}")));
    failures
}

fn folded(text: &str) -> String {
    text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn of_calls(expect: &Expectations, calls: &[&Call]) -> Vec<String> {
    let mut failures = Vec::new();
    let mut paired =
        pair(expect.calls.len(), calls.len(), &|wanted, at| expect.calls[wanted].fault(calls[at]).is_none());
    let is_complete = (0..expect.calls.len()).all(|wanted| paired.contains(&Some(wanted)));
    for (index, wanted) in expect.calls.iter().enumerate() {
        if paired.contains(&Some(index)) {
            continue;
        }
        // The call that came nearest is told of here, and not again as one that nobody expected.
        let nearest = (0..calls.len())
            .filter(|at| paired[*at].is_none() && wanted.tool.matches(&calls[*at].tool))
            .min_by_key(|at| !has(&calls[*at].all_args(), &wanted.args));
        let why =
            nearest.and_then(|at| wanted.fault(calls[at])).unwrap_or_else(|| "it was not called".into());
        nearest.into_iter().for_each(|at| paired[at] = Some(index));
        failures.push(format!(
            "line {} expects {}, but {why}",
            wanted.line,
            label(wanted.tool.as_str(), &wanted.args)
        ));
    }
    let mut rest = calls.iter();
    let early = expect.calls.iter().find(|wanted| !rest.any(|call| wanted.fault(call).is_none()));
    if let Some(wanted) = early.filter(|_| expect.in_order && is_complete) {
        failures.push(format!("line {} expects {} later than it came", wanted.line, wanted.tool));
    }
    for (call, wanted) in calls.iter().zip(paired) {
        let is_allowed = wanted.is_some() || expect.other_writes.iter().any(|it| it.matches(&call.tool));
        match expect.never.iter().find(|never| never.forbids(call)) {
            Some(never) => failures.push(format!("line {} forbids {}", never.line, call.label())),
            None if call.writes && !is_allowed => failures.push(format!("nothing expects {}", call.label())),
            None => {}
        }
    }
    failures
}

impl Wanted {
    /// Why the call does not meet it.
    fn fault(&self, call: &Call) -> Option<String> {
        let (args, outcome) = (call.all_args(), call.outcome());
        let holds = self.condition.as_ref().map(|it| (it, it.holds(&json!({ "args": args }))));
        Some(match (holds, self.outcome.unwrap_or(Outcome::Succeeded)) {
            _ if !self.tool.matches(&call.tool) || !has(&args, &self.args) => {
                format!("it called {}", call.label())
            }
            (Some((condition, Ok(false))), _) => {
                format!("`{condition}` does not hold of {}", brief(&args.to_string()))
            }
            (Some((condition, Err(why))), _) => format!("`{condition}` failed: {why}"),
            (_, wanted) if wanted != outcome && wanted != outcome.plainly() => {
                let why = call.error.as_deref().map(|why| format!(": {}", brief(why))).unwrap_or_default();
                format!("its outcome is `{}`, not `{}`{why}", outcome.word(), wanted.word())
            }
            _ if self.asked == Some(true) && !call.asked => "nobody was asked to approve it".into(),
            _ if self.asked == Some(false) && call.asked => "it needed an approval".into(),
            _ => return None,
        })
    }

    /// A condition that cannot be evaluated forbids, as it denies in a grant.
    fn forbids(&self, call: &Call) -> bool {
        let args = call.all_args();
        self.tool.matches(&call.tool)
            && has(&args, &self.args)
            && self.condition.as_ref().is_none_or(|it| it.holds(&json!({ "args": args })) != Ok(false))
            && self.asked.is_none_or(|asked| asked == call.asked)
            && self.outcome.is_none_or(|it| it == call.outcome() || it == call.outcome().plainly())
    }
}

/// Gives as many of the left as can be one of the right each, and says for each of the right whose it is.
fn pair(left: usize, right: usize, fits: &dyn Fn(usize, usize) -> bool) -> Vec<Option<usize>> {
    fn seat(
        one: usize,
        owners: &mut [Option<usize>],
        tried: &mut [bool],
        fits: &dyn Fn(usize, usize) -> bool,
    ) -> bool {
        let free = (0..owners.len()).find(|at| owners[*at].is_none() && fits(one, *at));
        let found = free.or_else(|| {
            (0..owners.len()).find(|at| {
                fits(one, *at)
                    && !std::mem::replace(&mut tried[*at], true)
                    && owners[*at].is_some_and(|owner| seat(owner, owners, tried, fits))
            })
        });
        found.map(|at| owners[at] = Some(one)).is_some()
    }
    let mut owners = vec![None; right];
    for one in 0..left {
        seat(one, &mut owners, &mut vec![false; right], fits);
    }
    owners
}

/// How the run differs from the recording: `+` for a new call, `-` for one that is gone, `~` for the rest.
pub fn changes(case: &Case, run: &Run) -> Vec<String> {
    let Some(recorded) = &case.recorded else { return Vec::new() };
    let old: Vec<&Call> = case.calls.iter().map(|call| &**call).filter(|call| !call.check).collect();
    let new: Vec<_> = run
        .calls
        .iter()
        .filter(|call| !call.check && !call.is_inward)
        .map(|call| (call, call.all_args()))
        .collect();
    let paired =
        pair(old.len(), new.len(), &|was, is| old[was].stands_for(&new[is].0.tool, Risk::Write, &new[is].1));

    let gone = (0..old.len()).filter(|was| !paired.contains(&Some(*was)));
    let mut changes: Vec<_> = gone.map(|was| format!("- {}", old[was].label())).collect();
    for ((is, args), was) in new.iter().zip(&paired) {
        let Some(was) = was.map(|was| old[was]) else {
            changes.push(format!("+ {}", label(&is.tool, &args.as_object().cloned().unwrap_or_default())));
            continue;
        };
        let mut differ = |what: &str, was: String, is_now: String| {
            changes.extend(
                (was != is_now).then(|| format!("~ {} {what}: {}", is.tool, contrast(&was, &is_now))),
            );
        };
        differ("outcome", was.outcome().plainly().word(), is.outcome().plainly().word());
        differ("asked", was.asked.to_string(), is.asked.to_string());
        let before = was.all_args();
        let added = args.as_object().into_iter().flatten().filter(|(key, _)| before.get(key).is_none());
        for key in was.words.keys().chain(added.map(|(key, _)| key)) {
            differ(key, unnumbered(&before[key].to_string()), unnumbered(&args[key].to_string()));
        }
    }
    changes
        .extend((!paired.iter().flatten().is_sorted()).then(|| "~ the calls came in another order".into()));
    let now = &run.totals;
    changes.extend(
        (recorded.ended != now.ended).then(|| format!("~ ended: {} → {}", recorded.ended, now.ended)),
    );
    changes.extend(
        (recorded.steps != now.steps).then(|| format!("~ steps: {} → {}", recorded.steps, now.steps)),
    );
    let (was, is) = (recorded.models.join(", "), now.models.join(", "));
    changes.extend((was != is && now.steps > 0).then(|| format!("~ models: {was} → {is}")));
    changes
}

/// Both in brief, from a little before where they part.
fn contrast(was: &str, is: &str) -> String {
    const LEAD: usize = 40;
    let shared = was.bytes().zip(is.bytes()).take_while(|(one, other)| one == other).count();
    let from = was.floor_char_boundary(shared.saturating_sub(LEAD));
    let dots = if from > 0 { "…" } else { "" };
    format!("{dots}{} → {dots}{}", brief(&was[from..]), brief(&is[from..]))
}

/// Every ledger counts for itself, so ids differ between runs that are the same.
fn unnumbered(text: &str) -> String {
    static ID: std::sync::LazyLock<regex::Regex> =
        std::sync::LazyLock::new(|| regex::Regex::new(r"\b([XATMFS])-\d+\b").expect("the pattern is valid"));
    ID.replace_all(text, "$1-n").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loose_expectation_gives_up_the_call_that_a_strict_one_needs() {
        let fits = |wanted, call| wanted == 0 || call == 0;
        assert_eq!(pair(2, 2, &fits), [Some(1), Some(0)]);
        assert_eq!(pair(3, 2, &fits).iter().flatten().count(), 2);
    }
}
