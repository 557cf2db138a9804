//! The runtime's own word on what a task did, whatever its model says.

use std::sync::LazyLock;

use regex::Regex;
use steward_api::Risk;

use super::action::{Action, ActionState, Purpose, Verification};
use super::check::Verdict;
use super::id::TaskId;
use super::text::{brief, code, visible};
use super::wording;

const OPENING: &str = "Steward checked:";
const MOST_LISTED: usize = 6;

/// What a task has tried to change since it last concluded, oldest first, and how its checks came out.
pub struct Account {
    pub writes: Vec<Action>,
    pub checks: Vec<(String, Verdict)>,
}

impl Account {
    /// The calls that were made for their effect outside, but for a failed try that a later one made good.
    fn effects(&self) -> impl Iterator<Item = &Action> {
        self.writes.iter().filter(|it| {
            let is_made_good = |later: &Action| {
                let is_alike =
                    later.call.args == it.call.args || later.verification == Some(Verification::Verified);
                later.id > it.id
                    && later.went_well()
                    && (&later.call.tool, &later.call.resources) == (&it.call.tool, &it.call.resources)
                    && is_alike
            };
            // A command that fails in a sandbox is part of the work, and so is a question that is not answered.
            let is_outward = it.verification.is_some()
                || !it.went_well() && it.call.risk != Risk::Sandbox && !is_handed_on(it);
            let is_superseded =
                !it.went_well() && it.state != ActionState::Unknown && self.writes.iter().any(is_made_good);
            is_outward && it.origin.purpose.is_none() && !is_superseded
        })
    }

    pub fn undoing(&self, action: &Action) -> Option<&Action> {
        self.writes
            .iter()
            .rfind(|it| it.origin.purpose == Some(Purpose::Undo) && it.origin.subject == Some(action.id))
    }

    /// What stands in the way of converging.
    pub fn objections(&self, task: TaskId) -> Vec<String> {
        let doubted = self.effects().filter(|it| it.is_in_doubt() && it.origin.task == Some(task));
        let doubted = doubted.filter(|it| !self.undoing(it).is_some_and(Action::went_well));
        let doubts =
            doubted.map(|it| format!("{} ({}) {}", it.id, code(&it.call.tool), wording::standing(it)));
        let failed = self.checks.iter().filter_map(|(name, verdict)| match verdict {
            Verdict::Holds => None,
            Verdict::Fails => Some(format!("the check {} fails", code(name))),
            Verdict::Unreadable(why) => Some(format!("the check {} could not be made: {why}", code(name))),
        });
        doubts.chain(failed).collect()
    }

    /// One line. `may_name` says whether a resource may be named where it is shown.
    pub fn line(&self, may_name: impl Fn(&str) -> bool) -> Option<String> {
        let mut groups: Vec<(&str, Vec<String>)> = Vec::new();
        let mut add = |heading, item: String| match groups.iter_mut().find(|(it, _)| *it == heading) {
            Some((_, items)) => items.push(item),
            None => groups.push((heading, vec![item])),
        };
        for action in self.effects() {
            let named = action.call.resources.iter().all(|resource| may_name(resource));
            let call = if named { wording::call(action) } else { code(&action.call.tool) };
            let heading = match (self.undoing(action), action.state, action.verification) {
                (Some(undo), ..) if undo.went_well() => "Undone",
                (Some(_), ..) => "Could not be undone",
                (_, _, Some(Verification::Contradicted)) => "Did not take effect",
                (_, ActionState::Succeeded, Some(Verification::Verified)) => "Verified",
                (_, ActionState::Succeeded, _) => "Reported as done, but not verified",
                (_, ActionState::Partial, _) => "Only partly done",
                (_, ActionState::Unknown, _) => "May or may not have happened",
                (_, ActionState::Failed, _) => "Failed",
                (_, ActionState::Denied | ActionState::Shadowed | ActionState::Cancelled, _) => "Not done",
                _ => "Not done yet",
            };
            add(heading, format!("{call} ({})", action.id));
        }
        for (name, verdict) in &self.checks {
            let heading = match verdict {
                Verdict::Holds => "Holds",
                Verdict::Fails => "Does not hold",
                Verdict::Unreadable(_) => "Could not be checked",
            };
            add(heading, code(&brief(name)));
        }
        let sentences = groups.into_iter().map(|(heading, items)| {
            let more = Some(items.len().saturating_sub(MOST_LISTED))
                .filter(|more| *more > 0)
                .map(|more| format!(" and {more} more"));
            format!(
                " {heading}: {}{}.",
                items[..items.len().min(MOST_LISTED)].join(", "),
                more.unwrap_or_default()
            )
        });
        Some(sentences.collect::<String>()).filter(|it| !it.is_empty()).map(|it| format!("**{OPENING}**{it}"))
    }

    /// For an answer that claims an effect where no call was made for one.
    pub fn denial(&self, answer: &str) -> Option<String> {
        static CLAIM: LazyLock<Regex> = LazyLock::new(|| {
            let verbs = "posted|sent|mailed|emailed|merged|deployed|released|published|pushed|labell?ed|closed|opened|\
                         commented|filed|deleted|notified|announced|assigned|scheduled|restarted";
            let claim = format!(
                r"(?im)\b(?:I|we)(?:['’]ve| have)?(?: just| now| also| already| successfully)* (?:{verbs})\b|\b(?:has|have) (?:now )?been (?:{verbs})\b|^\W*(?:done\W+)?(?:{verbs})\b"
            );
            Regex::new(&claim).expect("the pattern is valid")
        });
        let did_nothing =
            !self.writes.iter().any(|it| it.went_well() && !it.call.tool.starts_with("memory."));
        (did_nothing && CLAIM.is_match(answer))
            .then(|| format!("**{OPENING}** Nothing was posted, sent or changed for this request."))
    }
}

fn is_handed_on(action: &Action) -> bool {
    ["agent.ask", "task.spawn", "person.ask", "person.assign"].contains(&action.call.tool.as_str())
}

/// The model's words with the line beneath them. Any of them that would pass for that line are left out.
pub fn signed(words: &str, line: Option<&str>) -> String {
    let is_forged = |it: &&str| it.to_lowercase().replace(['*', '_'], "").contains(&OPENING.to_lowercase());
    let words = words.lines().filter(|it| !is_forged(it)).collect::<Vec<_>>().join("\n");
    // An open fence or comment would swallow the line.
    let fences = words.lines().filter(|it| it.trim_start().starts_with("```")).count();
    let words = if line.is_some() {
        [visible(&words).as_str(), if fences % 2 == 1 { "\n```" } else { "" }].concat()
    } else {
        words
    };
    [words.trim_end(), line.unwrap_or_default()].join("\n\n").trim().into()
}
