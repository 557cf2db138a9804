//! Whole sentences that may stand beside an approval, because they are of a kind that cannot bear on it.
//!
//! Each kind is a pattern that must match from the first word to the last. Its verbs and nouns come from
//! closed lists. The only open places are a name, and the words that narrow a noun: "the *retry* logic".

use std::sync::LazyLock;

use regex::Regex;
use steward_api::fresh::{self, HEDGES, Lexicon, RETRACTIONS, Words};

use super::{compile, courtesy};

/// Clauses, which commas or "and" may join.
const CLAUSES: &[&str] = &[
    // Wishes, farewells and apologies for being late.
    "((a |very )*(happy|merry) (holidays|christmas|xmas|new year|easter|thanksgiving|hanukkah|diwali|lunar new year\
     |friday)|seasons greetings|eid mubarak|safe travels|congrats|congratulations|best wishes)(( to| ,)? (you|EVERYONE|NAME))?",
    "((i )?hope you )?(have an? (good|great|nice|lovely|wonderful|restful|safe)|enjoy (the|your))( rest of (the|your))?\
     ( long)? (day|afternoon|evening|night|week|weekend|holidays?|break|vacation|trip|time off|christmas|new year|one)\
     (( ,)? (EVERYONE|NAME))?",
    "(i )?hope (you are|youre|all is) (doing )?well|(i )?hope you had a (good|great|nice) (weekend|holiday|break)",
    "(see|catch) you( all)?( soon| later| then| around| there| WHEN)?( (at|in|on) (the |our )?MEETING( WHEN)?)?",
    "(sorry|apologies|my apologies)( (for|about) (the|my) ((long|late|slow|delayed) )?(delay|wait|holdup|hold up|reply\
     |response|review|turnaround)( here| on this( one)?| in (replying|responding|getting back to you))?\
     |( that)? (it|this|i) took( me)? (so long|a while)( to (reply|respond|get to (it|this)|get back to you))?\
     | (to keep|for keeping|to have kept) you waiting| for (taking so long|being (so )?slow|sitting on this))\
     ( , (its been a )?busy (day|week|morning))?",
    "(sorry , )?((i am |im )?just seeing this( now)?|(it|this) got (buried|lost) in my inbox)",
    "(let me know|ping me|shout) if (anything comes up|i can help|you need (anything( else)?|a hand))",
    "(i )?was (out|away|travell?ing|in meetings|on (leave|holiday|vacation))( yesterday| last week| all day)?",
    // Thanks and praise.
    "(NAME (, )?)?((many |big |huge )?(thanks|thank you|kudos)( (so|very) much| a lot| again)?( to)?( NAME| EVERYONE)? for\
     |(i |we )?(really )?appreciate)( you)? (WORK|DOING (it|this( one)?|that|these|me|us|my comments|WORK)\
     ( up| out| through| together| down| forward| along| done| over the line| posted| in the loop)?)\
     ( (on|with|in|into|of|about) (it|this( one)?|WORK))?( here| today| so (quickly|fast)| while i was (away|out))?( , HANDLE)?",
    "(NAME (, )?)?(thanks|thank you|((this is|thats|its|what) )?(an? )?(VERY )?(nice|great|good|excellent|solid|neat|clean\
     |lovely|elegant|clever|big|huge) (work|job|catch|find|fix|change|cleanup|refactor|improvement|solution|write up\
     |writeup|test coverage|tests|simplification|addition|win)( (on|with) (this( one)?|WORK))?( here| as always| EVERYONE)?)( , HANDLE)?",
    "((this|it|that|the code) (is|reads|looks) |its |thats )?((so )?much|a lot|far|way) (cleaner|clearer|simpler|nicer\
     |tidier|better|more readable|easier to (follow|read|review|understand|maintain))( now)?",
    "((this|it) is |its )?(VERY )?(clean|clear|tidy|neat|readable|thorough|helpful|well (written|tested|documented)\
     |easy to (follow|read|review)|nice and (simple|clean|small))|(it|this|that) made (the )?review easy|(i )?(really )?(like|love) (this|it|the new NOUNS)",
    "(im |i am )?(glad|happy|good|great|nice|excited) to (see|have) (this|it)( (land|fixed|done|sorted|go out|ship))?\
     |looking forward to (it|this|using it)|this (will|is going to) (help( a lot)?|save us (a lot of )?time)",
    // Reports that the author has checked, and that all is well.
    "(((i|we|NAME and i)( have)?|ive|weve) )?(also |just |already )?(CHECKED|(i|ive|i have) read( through)?)\
     ( it| this| everything| WORK( and WORK)?)?( again| myself| twice| carefully| line by line| end to end)?\
     ( SOMEWHERE| with NAME)?( this morning| earlier( today)?| today| yesterday)?",
    // "I ran the migration", with no word of where, may mean that the action is done already.
    "(i |we )?(just )?(ran|reran) ((it|this|WORK) SOMEWHERE|(the |all the |all )?(NARROW )?(tests|test suite)( SOMEWHERE)?)",
    "(it|this|they|everything|all|(the|this|these|your) NOUNS|=[a-z]+) (all )?((is|are|looks?) (VERY )?(good|great|correct|solid\
     |clean|clear|thorough|helpful|easy to (follow|read))( to me)?|makes? sense|reads? well)( now)?",
    "(it|this|everything|all|(the |all |all the )?(new |unit |integration |smoke |e2e )?=[a-z]+) (all )?((is|are|looks?) \
     (all )?(fine|green)|pass(es|ed)?|work(s|ed)?( fine| well| as expected)?|(ran|runs|applied) (fine|cleanly))\
     ( now| for me| SOMEWHERE)?",
    "(it )?(took|ran in|finished in) (about |under )?([0-9]{1,2} ?(s|secs?|seconds?)|[0-9]{1,3} ?ms)",
    "(all )?my (comments|concerns|questions) (are|were|have been) (all )?(addressed|resolved|answered)\
     |the (changelog|docs) (is|are) (updated|up to date)",
    "(all )?(green|passing|passed|clean)|works (fine|well|on my machine)|nothing (else |more |further )?(to add|from me)\
     |(i have |found |saw )?no (further |other |more )?(comments|questions|concerns|issues|errors|regressions|surprises)",
    // Where to find something, and what this settles.
    "(for reference (, )?)?(the |more )?(full |updated )?PAPER( for (this|it))?( (is|are|lives?|can be found))?\
     (( (in|on|at|under) ((the|our) ((team|shared|project|internal|usual) )?(wiki|drive|folder|ticket|issue|description\
     |pr description|readme|channel|dashboard|handbook|place)( page)?|wiki|confluence|notion|jira|slack|REF|LINK)\
     | attached| here)(( ,)? LINK)?|( ,)? LINK)",
    "(this |it )?(also )?(close[sd]|fix(es|ed)|resolve[sd]|refs?) (, )?REF(( ,| and| , and) REF)*",
    "(祝你?)?(新年|节日|春节|圣诞|周末|假期)(快乐|愉快)|(大家)?辛苦[了啦]|(抱歉|不好意思)( , )?(回复晚了|久等了)|[做干写]得(很好|不错|漂亮)",
    "我?(已经?)?(在?本地)?(看|测|测试|检查|验证|审核)过了|测试(已经?|都)(全部)?通过了?|(发布说明|文档)在 ?(wiki|知识库) ?[里上]?",
];

/// What the author will do once it is done. Nothing may follow, since "and merge" would be theirs to do too.
const FOLLOW_UP: &str = "(ill|i will|well|we will|im going to) (also )?DEED( and DEED)?( WHEN| AFTERWARDS)?\
    |我(今天|下午|明天|随后|稍后)?会?(通知|告诉)(客户|团队|大家)";

/// What the capitals in a pattern stand for. Each may use those below it.
const SLOTS: &[(&str, &str)] = &[
    (
        "DEED",
        "let AUDIENCE know|(tell|inform|notify|update|email|brief) AUDIENCE|keep AUDIENCE (posted|informed)\
         |(announce|deploy|demo) (it|this)|(send|post|write|publish)( out)? (the|an?) (announcement|release notes|summary)\
         |(update|close) the (ticket|wiki|roadmap|tracker|status page)|(monitor|watch|keep an eye on) (it|things|the \
         (dashboards?|metrics|logs|graphs|rollout))|(mention|share|announce) (it|this) (at|in|on) (the )?(MEETING|channel|slack)\
         |(update|add|tidy up|clean up|write) WORK (afterwards|in a follow up( pr)?)",
    ),
    (
        "AUDIENCE",
        "(the |our )?((support|sales|product|docs) )?(customers?|clients?|team|users|stakeholders|others)\
         |support|sales|marketing|everyone|them|NAME",
    ),
    (
        "AFTERWARDS",
        "afterwards|later( today)?|shortly|(once|when|after) (its|it is|this is) (done|merged|live|out|in)",
    ),
    (
        "WHEN",
        "today|tonight|tomorrow( morning)?|this (morning|afternoon|evening|week)|next (week|year)|after lunch\
         |in the (morning|new year)|(on )?(mon|tues|wednes|thurs|fri)day",
    ),
    ("MEETING", "standup|stand up|retro|demo|sync|meeting|call|offsite|office|lunch|all hands|party"),
    (
        "PAPER",
        "release notes|meeting notes|changelog|docs|documentation|design doc|spec|runbook|rollback plan|background\
         |context|details|screenshots|recording|slides|write up|(test |benchmark )?results|benchmarks",
    ),
    (
        "CHECKED",
        "(double |spot )?checked|reviewed|tested|verified|validated|tried|looked (at|over|through)\
         |(went|gone) (through|over)|walked through|had a look at|took a look at",
    ),
    (
        "DOING",
        "adding|fixing|doing|handling|flagging|catching|spotting|checking|sorting|addressing|updating|writing|picking\
         |putting|preparing|chasing|splitting|cleaning|tidying|tracking|turning|getting|pulling|pushing|driving|keeping\
         |explaining|documenting|testing|raising|tackling|simplifying|refactoring|reminding|setting|looking (into|at|after)\
         |digging into|taking care of|working (on|through)|following up on|jumping on|bearing with|sticking with",
    ),
    (
        "SOMEWHERE",
        "locally|by hand|(on|in|against) (staging|(an?|the|my|our) (NARROW ){0,2}(snapshot|copy|machine|laptop|sandbox\
         |preview)( of prod(uction)?)?|(an?|the|my|our) (staging|test|dev|local) =[a-z]+)",
    ),
    ("EVERYONE", "all|you all|everyone|team|folks|both"),
    ("VERY", "very|really|super|such an?"),
    ("WORK", "((all )?(the|this|these|your)|an?|my|our|all|both) NOUNS|=[a-z]+"),
    ("NOUNS", "(NARROW ){0,3}=[a-z]+"),
    ("NARROW", "[+^=][a-z0-9]+"),
    ("NAME", "[@^][a-z0-9]+"),
    ("HANDLE", "@[a-z0-9]+"),
    ("REF", "#"),
    ("LINK", "/"),
];

/// The work under review, and the effort that went into it.
static NOUN: Lexicon = Lexicon::new(
    "ci, build, builds, check, checks, test, tests, suite, pipeline, diff, change, changes, code, pr, patch, fix, fixes, \
     commits, migration, migrations, changelog, notes, docs, documentation, plan, logs, output, results, numbers, update, \
     updates, implementation, approach, logic, handling, refactor, refactoring, cleanup, naming, names, design, api, \
     endpoint, endpoints, query, queries, schema, config, script, scripts, feature, flow, ui, page, layout, screenshots, \
     coverage, cases, benchmarks, metrics, dashboard, dashboards, snapshot, copy, database, data, branch, machine, laptop, \
     environment, cluster, sandbox, preview, description, summary, explanation, writeup, context, details, examples, \
     messages, wording, work, effort, help, patience, turnaround, response, reply, reminder, nudge, ping, review, \
     feedback, support, contribution, investigation",
);
/// Words that would do more than narrow a noun: they pick one of several, set a time, or tell of trouble.
static POINTED: Lexicon = Lexicon::new(
    "steward, a, an, the, this, that, it, i, we, you, and, or, to, of, on, in, at, by, for, with, from, as, than, then, so, now, \
     be, are, were, had, have, do, did, will, would, can, could, may, might, other, another, different, same, separate, old*, \
     previous, prior, earlier, original, alternat*, next, last, final, second, third, one, two, half, part*, some, few, \
     most, more, less, fewer, zero, none, rest, extra, further, future, moment, minute, instant, *uary, march, april, june, july, august, *ember, october, time, hour, week, *day, night*, weekend, morning, afternoon, evening, \
     smaller, manual, squash, dry, merg*, rebase, revert, freeze, bad, red, broke*, break, fail*, lost, lose, left, took, \
     made, hit, drop, crash, flaky, slow, stale, risky, buggy, faulty, dubious, fake, un*, in*te, in*ct, invalid, insecure",
);
/// Harmless, though they look like a verb or are [`POINTED`].
static NARROWING: Lexicon =
    Lexicon::new("unit, updated, detailed, staging, caching, logging, billing, parsing");

static SENTENCE: LazyLock<Regex> = LazyLock::new(|| {
    let clause = format!("{}|{}", CLAUSES.join("|"), courtesy::phrase());
    let join = "( ,| and| , and)";
    let pattern = format!("^({join} ({clause}))*({join} ({FOLLOW_UP})( , (thanks|thank you|cheers))?)?$");
    let pattern =
        SLOTS.iter().fold(pattern, |pattern, (slot, fill)| pattern.replace(slot, &format!("({fill})")));
    // A word that a pattern spells out may bear any mark.
    compile(&pattern.replace(" ?", "( )?").replace(' ', " [=+^]?").replace("(?:", "(").replace('(', "(?:"))
});

/// Whether every sentence is courtesy or a harmless remark.
pub(super) fn is_harmless(text: &str) -> bool {
    /// The most bytes in a paragraph of remarks.
    const MAX_REMARKS: usize = 2000;
    static LEAD: LazyLock<Regex> =
        LazyLock::new(|| compile(r"^(?:(?:\[\?\] )?(?i-u:p\.? ?s)[.:]* |\((?:note|tip)\) |[-*] )"));
    static END: LazyLock<Regex> = LazyLock::new(|| compile(r"[.!] |[。！]"));
    if courtesy::is_pleasant(text) {
        return true;
    }
    let text = LEAD.replace(text, "");
    let harmless = |sentence: &str| {
        courtesy::is_pleasant(sentence) || marked(sentence).is_some_and(|words| SENTENCE.is_match(&words))
    };
    text.len() <= MAX_REMARKS && !text.contains("..") && END.split(&text).all(harmless)
}

/// The sentence as the patterns see it. Each clause starts with `,`, an issue is `#` and a link `/`. A known
/// noun is marked `=`, a word that may narrow one `+`, a name `^` and a handle `@`.
fn marked(sentence: &str) -> Option<String> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        compile(concat!(
            r"(?<link><?https?://[!-~]*[A-Za-z0-9/]>?)|(?<issue>(?:[A-Za-z0-9-]+/[A-Za-z0-9._-]+)?#[0-9]+|[A-Z]{2,}-[0-9]+)",
            r"|(?<handle>@[A-Za-z0-9-]+)|(?<pause>[,;:，；：—–] |[，；：—]| - )|[\p{L}0-9'’]+",
        ))
    });
    let located = |token: &regex::Captures<'_>| token.name("link").or(token.name("issue")).is_some();
    let signs =
        TOKEN.replace_all(
            sentence,
            |token: &regex::Captures<'_>| {
                if located(token) { " ".to_owned() } else { token[0].to_owned() }
            },
        );
    courtesy::plain_words(&signs)?;
    let mut words = String::from(" ,");
    for token in TOKEN.captures_iter(sentence) {
        let kind = [("link", "/"), ("issue", "#"), ("handle", "@x"), ("pause", ",")];
        match kind.iter().find(|(name, _)| token.name(name).is_some()) {
            Some((_, sign)) => words.push_str(&format!(" {sign}")),
            None => words.push_str(&format!(" {}{}", mark(&token[0]), Words::of(&token[0]).as_str())),
        }
    }
    Some(words.trim_end_matches(" ,").to_owned())
}

fn mark(typed: &str) -> &'static str {
    let word = Words::of(typed);
    let verb = ["s", "ed", "ing"].iter().any(|ending| word.as_str().ends_with(ending));
    let loaded = [&HEDGES, &RETRACTIONS, &POINTED].iter().any(|list| list.is_in(&word));
    let open = typed.is_ascii() && !loaded && !typed.starts_with(char::is_numeric);
    if NOUN.is_in(&word) {
        "="
    } else if open && fresh::is_name(typed) {
        "^"
    } else if open && !verb || NARROWING.is_in(&word) {
        "+"
    } else {
        ""
    }
}
