//! What may stand around an approval: greetings, thanks, praise and a signature.

use std::sync::LazyLock;

use regex::Regex;
use steward_api::fresh::{self, HEDGES, Lexicon, RETRACTIONS, Words};

use super::compile;
use super::line::Line;
use crate::domain::id::ApprovalId;

static HELLO: Lexicon = Lexicon::new(
    "hi, hello, hey, hiya, dear, greetings, morning, good morning, good afternoon, good evening, hallo, guten tag, \
     guten morgen, moin, servus, liebe, lieber, bonjour, bonsoir, salut, hola, buenos días, buenas tardes, olá, oi, \
     bom dia, ciao, buongiorno, hoi, beste, hej, hei, cześć, привет, здравствуйте, добрый день, \
     你好, 您好, こんにちは, お疲れ様です, お世話になっております, 안녕하세요",
);
/// Who is greeted when Steward is.
static ANYONE: Lexicon =
    Lexicon::new("steward, bot, team, all, there, everyone, folks, zusammen, à tous, さん, 様");

/// Phrases that agree, thank or report that all is well. They have no room for "if", "not" or "later".
const PHRASES: &[&str] = &[
    "(many |big )?(thanks|thank you|thx|ty|tks)( (so|very) much| a (lot|ton|bunch)| again| in advance| kindly)?\
     ( (all|team|everyone|folks|both|steward))?( for (this|that|it|asking|checking|flagging|waiting|letting me know\
     |(adding|fixing|doing|handling|flagging|checking|sorting|addressing|updating|writing|picking|putting|preparing\
     |chasing|taking care of|working on) (this|that|it|THING)( up| out| together)?( so (quickly|fast))?))?",
    "(much )?appreciated?( it)?|cheers|(best |kind |warm )?regards|please|pls|steward|and|cc|fyi",
    "ok|okay|sure|fine|good|great|perfect|excellent|awesome|nice|cool|lovely|brilliant|absolutely|of course|agreed",
    "(very |really )?(nice|great|good|excellent|solid|awesome) (work|job|catch|stuff|one|fix|change|cleanup)\
     ( (all|team|everyone))?|(well|nicely) done|love it",
    "((it|this|that|all|everything|THING) (all )?)?(looks?|sounds?|seems?) WELL( (to|for) me| now| overall)?",
    "(its|thats|all|all is|alls|everything is|(it|this|that) is|THING( is| are)?) (all )?WELL( now)?",
    "(fine|good|ok|works) (by|with|for|from) (me|my side|my end)|good to (go|merge|ship)|ready to (go|merge|ship)",
    "(all )?THING (all )?(pass|passes|passed|works?|is passing|are passing|checks out)( now| locally)?",
    "((i|ive|i have|we|weve|just|i just) )?(read|reviewed|checked|tested|verified|ran|looked at|looked over\
     |went through|read through|been through) (it|this|everything|THING( and THING)?)( again| locally| on staging)?",
    "reviewed|tested locally|(i )?(had|took) a look|makes sense|(it )?works( locally| as expected)?",
    "no (problem|problems|worries|concerns?|objections?|issues|comments|blockers)( here| from (me|my side|my end))?",
    "(you can |you may |feel free to )?(go ahead|proceed|merge|ship)( (it|this|away|with (it|this|the merge)))?",
    "go for it|do it|lets (go|do it|ship it|merge it)|happy (with (it|this|that)|to (approve|merge))",
    "(sorry|apologies) for the (delay|wait|(late|slow|delayed) (reply|response))",
    "(have a (good|great|nice|lovely)|enjoy (the|your)) (day|evening|weekend|week|one)|good luck",
    "(let me know|ping me) if you (need anything( else)?|have any questions)|let me know (when|once) (its|it is) (done|merged)",
    "danke( schön| sehr| dir)?|vielen dank|bitte|merci( beaucoup)?|(muchas )?gracias|por favor|obrigad[oa]|grazie( mille)?",
    "bedankt|tack|спасибо|谢谢[你您]?|謝謝|多谢|感谢|辛苦了|好的|没问题|请合并|可以合并|ありがとうございます|감사합니다",
];
/// The work under review.
const THING: &str = "((the|this|your|all the|both) )?((new|latest|updated|full|unit|db|database) )?\
    (ci|build|checks|tests?|pipeline|diff|changes?|code|pr|pull request|patch|fix|commits?|migrations?|changelog\
    |release notes|docs|plan|rollback plan|logs|output|results|numbers|update|implementation|approach|staging)";
const WELL: &str =
    "(really |very )?(good|great|fine|ok|okay|right|correct|solid|clean|green|safe|reasonable|in order)";

/// Signs that agree or smile. Any other might mean anything.
const GLAD: [&str; 11] = [
    ":-)",
    ":)",
    ":+1:",
    "+1",
    ":thumbsup:",
    ":shipit:",
    ":rocket:",
    ":tada:",
    ":pray:",
    ":white_check_mark:",
    "<3",
];
const GLAD_EMOJI: &str = "👍👌✅✔☑✓🙏🙂😊😀😃😄☺🎉🚀🚢🙌👏💯❤🏻🏼🏽🏾🏿";

/// Matches any one harmless phrase.
pub(super) fn phrase() -> String {
    format!("(?:{})", PHRASES.join("|").replace("THING", THING).replace("WELL", WELL).replace('(', "(?:"))
}

static PLEASANT: LazyLock<Regex> = LazyLock::new(|| compile(&format!("^(?:{}(?: |$))*$", phrase())));
/// Thanks and praise may name what they are for, and whom.
static DEDICATION: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?i-u)\b(?:(thanks|thank you|thanks a lot|work|job) (?:for|on) (?:the|your|this)((?: [a-z-]+){1,3})\s*(?:[.,!]|$))",
    )
});
static THANKED: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"(?i-u:\b(thanks|thank you|cheers|regards|work|job|cc|fyi)),? (@[A-Za-z0-9-]+|[A-Z][a-z]+(?: [A-Z][a-z]+)?)(?:[.,!]|$)",
    )
});

/// The text's words, unless its signs say something too: `?`, `...`, quotation marks, a frown.
pub(super) fn plain_words(text: &str) -> Option<Words> {
    let text = text.replace("[bot]", "");
    let text = DEDICATION.replace_all(&text, |found: &regex::Captures<'_>| {
        let object = Words::of(&found[2]);
        let open =
            HEDGES.is_in(&object) || RETRACTIONS.is_in(&object) || object.iter().any(|word| word == "and");
        format!("{},", &found[usize::from(!open)])
    });
    let text = THANKED.replace_all(&text, |found: &regex::Captures<'_>| {
        format!("{},", &found[usize::from(found[2].starts_with('@') || fresh::is_name(&found[2]))])
    });
    let text = GLAD.iter().fold(fresh::fold(&text), |text, sign| text.replace(sign, " "));
    let plain = |c: char| c.is_alphanumeric() || " \t.,!;:-'*_&@#()[]`".contains(c) || GLAD_EMOJI.contains(c);
    let wavers = ["..", ":(", ":-(", ";)", ";-)", "[ ]"].iter().any(|sign| text.contains(sign));
    let code = text.split('`').skip(1).step_by(2).any(|code| code.parse::<ApprovalId>().is_err());
    (text.chars().all(plain) && !wavers && !code).then(|| Words::of(&text))
}

pub(super) fn is_pleasant(text: &str) -> bool {
    fresh::is_sign_off(text) || plain_words(text).is_some_and(|words| PLEASANT.is_match(words.as_str()))
}

/// `Hi,`, `Dear Steward,` or `Hello Priya`.
pub(super) fn is_greeting(line: &Line) -> bool {
    let name =
        line.text.trim_end_matches([',', '!', '.', ':', '，', '：']).rsplit(' ').next().unwrap_or_default();
    let named =
        HELLO.opens(&line.words) && HELLO.remove(&line.words) == Words::of(name) && fresh::is_name(name);
    named || greets_steward(line)
}

pub(super) fn greets_steward(line: &Line) -> bool {
    let calm = !line.unsure && !line.folded.contains(['?', '~']);
    calm && !line.words.is_empty() && ANYONE.remove(&HELLO.remove(&line.words)).is_empty()
}

/// The lines without the signature that they end with: a name after a sign-off or above an address card.
pub(super) fn without_signature(lines: &[Line]) -> &[Line] {
    /// The most lines in a signature.
    const MAX_SIGNATURE: usize = 12;
    let signs = |&at: &usize| {
        let card: Vec<&str> = lines[at..].iter().map(|line| line.text.as_str()).collect();
        let closed =
            at > 0 && fresh::is_sign_off(&lines[at - 1].text) && !lines[at - 1].text.ends_with(['.', '!']);
        let name = card[0].split(['|', ',']).next().unwrap_or_default();
        let named = fresh::is_name(name) && !lines[at].addressed;
        let full = name.split_whitespace().count() > 1;
        named && (closed && card == [name] || (closed || full) && fresh::is_contact_block(&card))
    };
    let start = (lines.len().saturating_sub(MAX_SIGNATURE)..lines.len()).find(signs);
    &lines[..start.unwrap_or(lines.len())]
}

/// The lines without the signature that they end with, and the closing lines above it.
pub(super) fn without_closing(lines: &[Line], is_closing: fn(&str) -> bool) -> &[Line] {
    let sure = lines.iter().rposition(|line| !line.unsure).map_or(0, |last| last + 1);
    let lines = without_signature(&lines[..sure]);
    &lines[..lines.iter().rposition(|line| !is_closing(&line.text)).map_or(0, |last| last + 1)]
}
