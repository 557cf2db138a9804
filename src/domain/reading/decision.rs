//! Reads an answer to a request. An approval must be understood to the last word. A denial may give any
//! reason, since a wrong one costs no more than asking again.

use std::sync::LazyLock;

use regex::Regex;
use steward_api::fresh::{HEDGES, Lexicon, OMITTED, RETRACTIONS, UNSURE, Words, fold};

use super::line::{Line, tail};
use super::{Doubt, Undecided, compile, courtesy, remark};
use crate::domain::command::Command;
use crate::domain::id::ApprovalId;
use crate::domain::units::Span;

/// Words that can only be about a decision. `yes` and `no` are, when they respond to a request.
static VERBS: Lexicon =
    Lexicon::new("approve, approved, deny, denied, reject, rejected, 同意, 批准, 拒绝, 拒絕");
static CONSENT: Lexicon = Lexicon::new(
    "approve, approved, lgtm, yes, go ahead, go for it, ship it, merge it, proceed, no problem, no worries, \
     no objection*, no concern*, no issues, fine, thats fine, all good, looks good, 同意, 批准",
);
static CONDITION: Lexicon = Lexicon::new(
    "if, unless, only if, only when, when, in case, provided, assuming, as long as, or, except, maybe, 如果, 除非",
);
static SECOND_THOUGHTS: Lexicon = Lexicon::new(
    "wait no, no wait, scratch that, strike that, never mind, nevermind, ignore that, ignore this, \
     ignore my, disregard, on second thought*, changed my mind, i take that back, kidding, just kidding, oops, \
     wrong pr, wrong thread, wrong request, wrong one, 撤回",
);

static ID: LazyLock<Regex> = LazyLock::new(|| compile(r"(?-u:\b)a-?[0-9]+(?-u:\b)"));
/// An approval, in [`Words`]: a verb that only courtesy comes before, and courtesy or more verbs after.
static APPROVAL: LazyLock<Regex> = LazyLock::new(|| {
    let id = "(?:(?:request )?a ?[0-9]+)";
    let before = "(?:hi|hello|hey|steward|thanks|thank you|ok|okay|sure|great|looks good(?: to me)?|all good\
                  |reviewed and|好的|谢谢)";
    let verb = "(?:(?:i )?approve(?: it| this(?: request)?| the (?:request|merge))?|approved(?: by me| from my side)?\
                |yes|lgtm|我?同意(?:合并)?|批准)";
    let after = courtesy::phrase();
    compile(&format!("^(?:{before} )*(?:{id} )?{verb}(?: (?:{id}|{verb}|{after}))*$"))
});
/// A denial, in a folded line: the verb, the id and what follows them.
static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    let id = r"[\[(`]?a-?[0-9]+[\])`]?";
    let before = "(?:(?:hi|hello|steward|sorry|thanks)[ ,.!-]+)*";
    let verb = "deny|denied|rejected|reject|no|拒绝|拒絕";
    compile(&format!(
        r"^{before}(?:{id}[ :,-]+)?(?:i )?[*_]*(?<verb>{verb})[*_]*(?<id>[ \t:]*{id})?(?<rest>[^a-z0-9].*)?$"
    ))
});

/// Reads the line `at` as a decision, in the light of the others. `None` if it does not start as one.
pub(super) fn read(
    lines: &[Line],
    at: usize,
    card: Option<ApprovalId>,
    direct: bool,
) -> Option<Result<Command, Undecided>> {
    let line = &lines[at];
    let verb = line.words.iter().next().unwrap_or_default();
    // After a mention, `approved A-17` may be news of what Steward did.
    let orders = ["approve", "deny", "reject", "同意", "批准", "拒绝", "拒絕"].contains(&verb);
    if line.unsure || card.is_none() && !(orders || direct && VERBS.is_in(&line.words)) {
        return None;
    }
    let text = Text { above: &lines[..at], line, below: &lines[at + 1..] };
    let opening = Opening::of(line);
    let outcome = match (DENIAL.captures(&line.folded), &opening) {
        (Some(denial), _) => text.deny(&denial, card),
        (None, Some(opening)) => text.approve(opening, card),
        _ if ["approve", "approved", "yes", "lgtm", "同意", "批准"].contains(&verb) => {
            Err(request(&line.folded, card).err().unwrap_or_else(|| doubt_about(line)))
        }
        _ => return None,
    };
    // With no request in sight, `approve the budget` is a task for an agent.
    let about = card.or_else(|| ids(&line.folded).next());
    if about.is_none() && opening.is_none() && line.words.iter().count() > 3 {
        return None;
    }
    Some(outcome.map_err(|why| Undecided { approval: about, why }))
}

/// For a text that does not start with a decision: whether its author may think that it made one.
pub(super) fn missed(lines: &[Line], card: Option<ApprovalId>, direct: bool) -> Option<Undecided> {
    let mut said = lines.iter().filter(|line| (direct || line.mentions) && !line.unsure);
    let named = said.find_map(|line| {
        ids(&line.folded).next().filter(|_| CONSENT.is_in(&line.words) || VERBS.is_in(&line.words))
    });
    card.or(named).map(|approval| Undecided { approval: Some(approval), why: Doubt::NoDecision })
}

/// A line that starts with an approval.
struct Opening {
    always: Option<Span>,
    /// What the line goes on to say.
    rest: String,
}

impl Opening {
    fn of(line: &Line) -> Option<Self> {
        /// The most clauses in an approval that a remark follows.
        const MAX_CLAUSES: usize = 8;
        static ALWAYS: LazyLock<Regex> = LazyLock::new(|| {
            compile(r"^(.*?approved?(?: +`?a-?[0-9]+`?)?),? +always +for((?: +[0-9]+ *[a-z]+)+)(.*)$")
        });
        static PAUSE: LazyLock<Regex> = LazyLock::new(|| compile(r"[.!,;:] | [-–] |[。！，—]"));
        let (text, always) = match ALWAYS.captures(&line.folded) {
            Some(found) => {
                (format!("{}{}", &found[1], tail(&line.text, &found[3])), Some(found[2].trim().parse().ok()?))
            }
            None => (line.text.clone(), None),
        };
        let pauses: Vec<usize> = PAUSE.find_iter(&text).take(MAX_CLAUSES).map(|pause| pause.end()).collect();
        let end = pauses.into_iter().chain([text.len()]).rfind(|&end| approves(&text[..end]))?;
        Some(Self { always, rest: text[end..].trim().to_owned() })
    }
}

struct Text<'a> {
    above: &'a [Line],
    line: &'a Line,
    below: &'a [Line],
}

impl Text<'_> {
    fn approve(&self, opening: &Opening, card: Option<ApprovalId>) -> Result<Command, Doubt> {
        let approval = request(&self.line.folded, card)?;
        // `Yes` to someone else, or `Yes, I read it`, answers another question than the request.
        static FACTS: Lexicon =
            Lexicon::new("read, reviewed, checked, tested, looked, look, is, are, pass*, reminder");
        let to_another =
            self.above.iter().any(|line| courtesy::is_greeting(line) && !courtesy::greets_steward(line));
        let bare_yes = !VERBS.is_in(&self.line.words) && self.line.words.iter().all(|word| word != "lgtm");
        static SPEAKER: Lexicon = Lexicon::new("i, ive, ill, im, we, weve, 我");
        let sentence = Words::of(self.line.folded.split(['.', '!']).next().unwrap_or_default());
        if bare_yes && (to_another || FACTS.is_in(&self.line.words) || SPEAKER.is_in(&sentence)) {
            return Err(Doubt::NoDecision);
        }
        let above = self.above.iter().filter(|line| line.text != OMITTED && !courtesy::is_greeting(line));
        let below = courtesy::without_signature(self.below);
        let other = |line: &Line| ids(&line.folded).any(|id| id != approval);
        if let Some(line) = above.clone().chain(below).find(|line| other(line)) {
            return Err(if VERBS.is_in(&line.words) { Doubt::TwoDecisions } else { doubt_about(line) });
        }
        // A plain approval below a lasting one may be meant to replace it.
        if opening.always.is_some() && below.iter().any(|line| VERBS.is_in(&line.words)) {
            return Err(Doubt::TwoDecisions);
        }
        let said = |line| (line, Opening::of(line).filter(|it| it.always.is_none()).map(|it| it.rest));
        let own = (self.line, Some(opening.rest.clone()));
        let lines = above.map(said).chain([own]).chain(below.iter().map(said));
        match unwrapped(lines).into_iter().find(|(_, text)| !remark::is_harmless(text)) {
            Some((line, _)) => Err(doubt_about(line)),
            None => Ok(Command::Approve { approval, always: opening.always }),
        }
    }

    fn deny(&self, denial: &regex::Captures<'_>, card: Option<ApprovalId>) -> Result<Command, Doubt> {
        let rest = denial.name("rest").map_or("", |rest| rest.as_str());
        let approval = request(&self.line.folded[..self.line.folded.len() - rest.len()], card)?;
        let reason = rest.trim_start_matches([' ', '\t', '.', ',', ':', ';', '!', '-']);
        let gap = &rest[..rest.len() - reason.len()];
        let words = Words::of(reason);
        let polite = ["", "thanks", "thank you", "sorry", "please", "谢谢"].contains(&words.as_str());
        let set_off = gap.contains(['.', ',', ':', ';', '!']) || gap.contains(" -") || gap.contains("- ");
        let dash = tail(&self.line.text, rest).starts_with('—');
        let runs_on = !(set_off || dash || polite);

        if reason.starts_with('?') || runs_on && reason.ends_with('?') {
            return Err(Doubt::Question);
        }
        if runs_on && denial.name("id").is_none() && !leads_to_reason(&denial["verb"], rest, &words) {
            return Err(Doubt::NoDecision);
        }
        let led_in = |line: &Line| CONDITION.opens(&line.words) && line.folded.ends_with([':', ',']);
        if CONDITION.opens(&words) && !gap.contains(['.', ':', '!']) && !(set_off && explains(&words))
            || self.above.last().is_some_and(led_in)
            || reason.starts_with(char::is_numeric) && gap == ". "
        {
            return Err(Doubt::Qualified);
        }
        let second_id =
            ids(reason).next().is_some() && ["a", "and"].contains(&words.iter().next().unwrap_or_default());
        if consents(&words) || runs_on && second_id {
            return Err(Doubt::TwoDecisions);
        }
        if retracts(&words) && !reason.starts_with("wrong") {
            return Err(Doubt::TakenBack);
        }
        self.below.iter().try_for_each(|line| upholds_denial(line, approval))?;

        let more = courtesy::without_closing(self.below, courtesy::is_pleasant)
            .iter()
            .filter(|line| !line.unsure && !line.addressed);
        let first = (!polite).then(|| tail(&self.line.text, reason));
        let reason =
            first.into_iter().chain(more.map(|line| line.text.as_str())).collect::<Vec<_>>().join(" ");
        Ok(Command::Deny { approval, reason: Some(reason).filter(|reason| !reason.is_empty()) })
    }
}

/// The one request that a decision is about.
fn request(said: &str, card: Option<ApprovalId>) -> Result<ApprovalId, Doubt> {
    match ids(said).next().or(card) {
        None => Err(Doubt::NoRequest),
        Some(named) if ids(said).any(|id| id != named) => Err(Doubt::TwoDecisions),
        Some(named) if card.is_some_and(|card| card != named) => Err(Doubt::OtherRequest),
        Some(named) => Ok(named),
    }
}

/// What each line says besides any approval, with the sentences that a mail client wrapped made whole.
fn unwrapped<'a>(lines: impl Iterator<Item = (&'a Line, Option<String>)>) -> Vec<(&'a Line, String)> {
    /// A shorter line was ended on purpose.
    const WRAPPED: usize = 55;
    let mut whole: Vec<(&Line, String)> = Vec::new();
    let mut runs_on = false;
    for (line, rest) in lines {
        let continues = runs_on && rest.is_none() && line.text.starts_with(char::is_lowercase);
        match whole.last_mut().filter(|_| continues) {
            Some((_, text)) => text.extend([" ", &line.text]),
            None => whole.push((line, rest.unwrap_or_else(|| line.text.clone()))),
        }
        runs_on = line.text.len() >= WRAPPED && !line.text.ends_with(['.', '!']);
    }
    whole
}

fn approves(text: &str) -> bool {
    let folded = fold(text);
    // A number that is not part of an id would be lost among the words.
    let numbered = ID.replace_all(&folded, "").replace("+1", "").replace("<3", "").contains(char::is_numeric);
    let ids_fit = ID.find_iter(&folded).count() == ids(&folded).count();
    let listed = folded.starts_with(['-', '#']) || folded.starts_with("* ");
    !numbered
        && ids_fit
        && !listed
        && courtesy::plain_words(text).is_some_and(|words| APPROVAL.is_match(words.as_str()))
}

fn ids(folded: &str) -> impl Iterator<Item = ApprovalId> {
    ID.find_iter(folded).filter_map(|id| id.as_str().parse().ok())
}

/// The likeliest reason why a line that is not understood matters.
fn doubt_about(line: &Line) -> Doubt {
    let text = line.folded.strip_prefix(UNSURE).unwrap_or(&line.folded);
    let postscript = ["p", "ps"].contains(&line.words.iter().next().unwrap_or_default());
    if DENIAL.captures(text).is_some_and(|denial| &denial["verb"] != "no") {
        Doubt::TwoDecisions
    } else if text.contains('?') {
        Doubt::Question
    } else if RETRACTIONS.opens(&line.words) && !postscript && !line.words.as_str().starts_with("only") {
        Doubt::TakenBack
    } else {
        Doubt::Qualified
    }
}

/// Whether words that follow the verb with no punctuation are a reason: `No problem` and `Denied access to
/// the logs` deny nothing.
fn leads_to_reason(verb: &str, rest: &str, words: &Words) -> bool {
    static BECAUSE: Lexicon = Lexicon::new(
        "because, since, as, due to, for, by, per, given, pending, until, not, too, needs, this, it, we, i",
    );
    static SLIP: Lexicon = Lexicon::new("by mistake, by accident, by whom, by who, for what");
    match verb {
        "no" => {
            ["because", "not"].contains(&words.iter().next().unwrap_or_default()) && rest.starts_with(' ')
        }
        "denied" | "rejected" if SLIP.opens(words) => false,
        "denied" | "rejected" => BECAUSE.opens(words) || rest.starts_with(" ("),
        _ => rest.starts_with([' ', '\t', '(']),
    }
}

/// Whether words that start like a condition give a reason: `when I ran it, it failed`.
fn explains(words: &Words) -> bool {
    static REASON: LazyLock<Regex> = LazyLock::new(|| {
        compile(concat!(
            "^(?:when (?:i|we|it|ci) (?:[a-z]+ed|ran|run|was|did|took|built|try) .",
            "|(?:if|when) .* (?:will|would|wont|itll|breaks|crashes|lose) .|maybe (?:next|later|after|tomorrow))",
        ))
    });
    REASON.is_match(words.as_str())
}

/// Whether the words take a denial back. `Actually` and `Edit` do only if what follows them does.
fn retracts(words: &Words) -> bool {
    static TURN: Lexicon = Lexicon::new("actually, edit, after all");
    static WAVERS: Lexicon = Lexicon::new(
        "wait, hold on, hang on, let me, not sure, im not sure, maybe, dont deny, dont reject, ok, okay, do it, \
         cancel that, undo, forget, i was wrong, my mistake, my bad, i misread, i changed my mind, ive changed my mind",
    );
    let rest = TURN.remove(words);
    let agrees = || VERBS.opens(&rest) || CONSENT.is_in(&rest) && !HEDGES.is_in(&CONSENT.remove(&rest));
    let repeats = || DENIAL.captures(rest.as_str()).is_some_and(|denial| &denial["verb"] != "no");
    let turns =
        || ["", "no", "dont"].contains(&rest.as_str()) || WAVERS.opens(&rest) || agrees() && !repeats();
    SECOND_THOUGHTS.opens(&rest) || TURN.opens(words) && turns()
}

/// Whether the words agree after all: `No, go ahead` or `Sorry, I meant approve`.
fn consents(words: &Words) -> bool {
    static AMENDS: Lexicon =
        Lexicon::new("sorry, oops, i, mean, meant, to say, make that, that should be, typo, its");
    static ASIDE: Lexicon = Lexicon::new("otherwise, overall, in general, in principle, apart from");
    let words = AMENDS.remove(words);
    let unhedged = VERBS.opens(&words) || !HEDGES.is_in(&CONSENT.remove(&words)) && !ASIDE.is_in(&words);
    CONSENT.opens(&words) && unhedged && words.iter().count() <= 6
}

fn upholds_denial(line: &Line, approval: ApprovalId) -> Result<(), Doubt> {
    static PROVISO: Lexicon = Lexicon::new("unless, only if, only when, but only, except if, 除非");
    static POSTSCRIPT: Lexicon = Lexicon::new("p s, ps");
    let words = POSTSCRIPT.remove(&line.words);
    let decides = line.addressed && VERBS.opens(&words);
    let repeats = DENIAL.is_match(&line.folded) && ids(&line.folded).all(|id| id == approval);
    if decides && !repeats || consents(&words) {
        Err(Doubt::TwoDecisions)
    } else if retracts(&words) {
        Err(Doubt::TakenBack)
    } else if PROVISO.opens(&words)
        || CONDITION.opens(&words) && line.text.starts_with(char::is_lowercase) && !explains(&words)
    {
        Err(Doubt::Qualified)
    } else {
        Ok(())
    }
}
