//! The runtime's own word on what a task did, whatever its model says.

use std::sync::LazyLock;

use regex::Regex;
use steward_api::Risk;

use super::action::{Action, ActionState, Progress, Purpose, Verification};
use super::check::Verdict;
use super::id::{ActionId, TaskId};
use super::text::{brief, code, visible};
use super::wording;

const OPENING: &str = "Steward checked:";
const MOST_LISTED: usize = 6;

/// What a task has tried to change since it last concluded, oldest first, and how its checks came out.
pub struct Account {
    pub writes: Vec<Action>,
    pub checks: Vec<Check>,
}

pub struct Check {
    pub name: String,
    /// The model named it, so the name may hold anything that the task has read.
    pub is_own: bool,
    pub verdict: Verdict,
}

impl Check {
    fn title(&self, may_name: impl Fn(&str) -> bool) -> String {
        match self.is_own && !may_name(&self.name) {
            true => "that it set itself".into(),
            false => code(&brief(&self.name)),
        }
    }
}

/// What a conclusion is held to.
pub struct Standard<'a> {
    pub task: TaskId,
    /// The doubts that its manager has already.
    pub handed_over: &'a [ActionId],
    /// Its agent takes a change back rather than leave it half made.
    pub is_all_or_nothing: bool,
}

impl Account {
    pub fn of(writes: Vec<Action>) -> Self {
        Self { writes, checks: Vec::new() }
    }

    /// The calls that were made for their effect outside, but for a failed try that a later one made good.
    fn effects(&self) -> impl Iterator<Item = &Action> {
        self.writes.iter().filter(|it| {
            let is_made_good = |later: &Action| {
                later.id > it.id
                    && later.call == it.call
                    && later.went_well()
                    && (!it.is_in_doubt() || later.verification == Some(Verification::Verified))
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

    /// The task's own effects that cannot be left as they are.
    pub fn doubts(&self, standard: &Standard) -> Vec<&Action> {
        let has_changed = self.effects().any(|it| it.went_well() && self.undoing(it).is_none());
        let is_half_made =
            |it: &Action| standard.is_all_or_nothing && has_changed && it.state == ActionState::Failed;
        let doubted = self.effects().filter(|it| {
            it.origin.task == Some(standard.task)
                && (it.is_in_doubt() || is_half_made(it))
                && !standard.handed_over.contains(&it.id)
                && !self.undoing(it).is_some_and(Action::went_well)
        });
        doubted.collect()
    }

    /// What stands in the way of converging.
    pub fn objections(&self, standard: &Standard, may_name: impl Fn(&str) -> bool) -> Vec<String> {
        let doubts = self.doubts(standard).into_iter();
        let doubts =
            doubts.map(|it| format!("{} ({}) {}", it.id, code(&it.call.tool), wording::standing(it)));
        let failed = self.checks.iter().filter_map(|check| {
            let title = check.title(&may_name);
            match &check.verdict {
                Verdict::Holds => None,
                Verdict::Fails => Some(format!("the check {title} fails")),
                Verdict::Unreadable(why) if !check.is_own || may_name(why) => {
                    Some(format!("the check {title} could not be made: {why}"))
                }
                Verdict::Unreadable(_) => Some(format!("the check {title} could not be made")),
            }
        });
        doubts.chain(failed).collect()
    }

    /// One line. `may_name` says whether a resource, or a model's name for a check, may be named where it is shown.
    pub fn line(&self, answer: &str, may_name: impl Fn(&str) -> bool) -> Option<String> {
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
                (Some(undo), ..) if undo.progress() != Progress::Over => "Not undone yet",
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
        for check in &self.checks {
            let heading = match check.verdict {
                Verdict::Holds => "Holds",
                Verdict::Fails => "Does not hold",
                Verdict::Unreadable(_) => "Could not be checked",
            };
            let title = check.title(&may_name);
            add(heading, if title.starts_with('`') { title } else { format!("a check {title}") });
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
        let denial = self.denies(answer).then_some(" Nothing was posted, sent or changed for this request.");
        let line: String = denial.map(String::from).into_iter().chain(sentences).collect();
        (!line.is_empty()).then(|| format!("**{OPENING}**{line}"))
    }

    /// Whether the answer claims an effect where no call was made for one.
    fn denies(&self, answer: &str) -> bool {
        static CLAIM: LazyLock<Regex> = LazyLock::new(|| {
            let verbs = "posted|sent|mailed|emailed|merged|deployed|released|published|pushed|labell?ed|closed|opened|\
                         commented|filed|deleted|notified|announced|assigned|scheduled|restarted";
            let claim = format!(
                r"(?im)\b(?:I|we)(?:['’]ve| have)?(?: just| now| also| already| successfully)* (?:{verbs})\b|\b(?:has|have) (?:now )?been (?:{verbs})\b(?: by\b)?|^\W*(?:done\W+)?(?:{verbs})(?:[.!]|$| (?:it|the|your|to|an?)\b)"
            );
            Regex::new(&claim).expect("the pattern is valid")
        });
        let did_nothing = self.effects().next().is_none()
            && !self.writes.iter().any(|it| it.went_well() && !it.call.tool.starts_with("memory."));
        did_nothing && CLAIM.find_iter(answer).any(|claim| !claim.as_str().ends_with(" by"))
    }
}

fn is_handed_on(action: &Action) -> bool {
    ["agent.ask", "task.spawn", "person.ask", "person.assign"].contains(&action.call.tool.as_str())
}

/// The model's words with the line beneath them. Any of them that would pass for that line are left out.
pub fn signed(words: &str, line: Option<&str>) -> String {
    let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphabetic(), "");
    let is_forged = |it: &&str| letters(&visible(it)).contains(&letters(OPENING));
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
