//! Texts as people send them, from the body of a mail or comment to its reading.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use steward_api::fresh;

use super::*;
use crate::domain::command::Subject;
use crate::domain::id::{ActionId, ScheduleId, TaskId};

mod remarks;

const REQUEST: &str = "release asks for your approval (A-17).\n\n\
    approve A-17: <mailto:steward@example.org?subject=Re&body=approve%20A-17>\n\n\
    deny A-17: <mailto:steward@example.org?subject=Re&\nbody=deny%20A-17>\n";

fn said(fresh: String, direct: bool, card: Option<&str>) -> Reading {
    let handles = vec!["@steward".to_owned(), "!steward".to_owned()];
    read(&Message { fresh, handles, direct, card: card.map(str::to_owned), ..Message::default() })
}

/// Dana's reply to the request A-17.
fn reply(body: &str) -> Reading {
    said(fresh::of_mail(body, &["Dana Whitfield", "dana"]), true, Some("A-17"))
}

fn new_mail(body: &str) -> Reading {
    said(fresh::of_mail(body, &["Dana Whitfield", "dana"]), true, None)
}

fn comment(body: &str) -> Reading {
    said(fresh::of_markdown(body), false, None)
}

fn label(reading: &Reading) -> &'static str {
    match reading {
        Reading::Ignore => "ignore",
        Reading::Command(command) => command.name().leak(),
        Reading::Message { .. } => "message",
    }
}

#[track_caller]
fn all_read_as(expected: &str, read: fn(&str) -> Reading, bodies: &[&str]) {
    let wrong =
        bodies.iter().map(|body| (body, read(body))).filter(|(_, reading)| label(reading) != expected);
    let wrong: Vec<String> = wrong.map(|(body, reading)| format!("{body:?} is {reading:?}")).collect();
    assert!(wrong.is_empty(), "not {expected}:\n{}", wrong.join("\n"));
}

/// The request, as each kind of client quotes it.
fn quotes() -> Vec<String> {
    let marked: String = REQUEST.lines().map(|line| format!("> {line}\n")).collect();
    let above_marks = [
        "On Fri, Jan 15, 2027 at 9:14 AM Steward <steward@example.org> wrote:",
        "On Fri, Jan 15, 2027 at 9:14 AM Steward <\nsteward@example.org>\nwrote:",
        "Steward <steward@example.org> writes:",
        "Quoting Steward (2027-01-15 09:14:02)",
        "* Steward <steward@example.org> [2027-01-15 09:14]:",
        "Steward wrote:",
        "Am Fr., 15. Jan. 2027 um 15:14 Uhr schrieb Steward <\nsteward@example.org>:",
        "Le ven. 15 janv. 2027 à 15:14, Steward <steward@example.org> a\nécrit :",
        "Em sex., 15 de jan. de 2027 às 11:14, Steward <steward@example.org>\nescreveu:",
        "Il giorno ven 15 gen 2027 alle ore 15:14 Steward <steward@example.org> ha scritto:",
        "Op vr 15 jan 2027 om 15:14 schreef Steward <steward@example.org>:",
        "Den fre 15 jan. 2027 kl 15:14 skrev Steward <steward@example.org>:",
        "pt., 15 sty 2027 o 15:14 Steward <steward@example.org> napisał(a):",
        "пт, 15 янв. 2027 г. в 17:14, Steward <steward@example.org>:",
        "Steward <steward@example.org>, 15 Oca 2027 Cum, 17:14 tarihinde şunu yazdı:",
        "Steward <steward@example.org> 于2027年1月15日周五 22:14写道：",
        "2027/01/15 23:14、Steward <steward@example.org>のメール:",
        "2027년 1월 15일 (금) 오후 11:14, Steward <steward@example.org>님이 작성:",
        "Vào Th 6, 15 thg 1, 2027 vào lúc 21:14 Steward <steward@example.org> đã viết:",
    ];
    let above_none = [
        "From: Steward <steward@example.org>\nSent: Friday, January 15, 2027 9:14 AM\nTo: Dana\nSubject: Approval",
        "________________\nVan: Steward\nVerzonden: vrijdag 15 januari 2027\nAan: Dana\nOnderwerp: Approval",
        "-------- Original message --------\nFrom: Steward <steward@example.org>\nDate: 1/15/27 9:14 AM",
        "差出人: Steward <steward@example.org>\n送信日時: 2027年1月15日 23:14\n宛先: Dana\n件名: Approval",
        "Saatja: Steward <steward@example.org>\nSaadetud: 15. jaanuar 2027\nAdressaat: Dana\nTeema: Approval",
        "---- On Fri, 15 Jan 2027 09:14:02 -0500 Steward <steward@example.org> wrote ---",
        "On Friday, January 15, 2027 at 09:14:02 AM EST, Steward <steward@example.org> wrote:",
        "---- Replied Message ----\n| From | Steward<steward@example.org> |\n| Date | 01/15/2027 22:14 |",
    ];
    let marked = above_marks.iter().map(|above| format!("{above}\n\n{marked}"));
    marked.chain(above_none.iter().map(|above| format!("{above}\n\n{REQUEST}"))).collect()
}

const APPROVALS: &[&str] = &[
    "approve",
    "Approve, thanks",
    "APPROVED!",
    "*Approved*",
    "Yes please",
    "Yes, go ahead.",
    "LGTM 👍",
    "lgtm, ship it :)",
    "approve A-17",
    "Approve a17.",
    "A-17: approved",
    "ａｐｐｒｏｖｅ　Ａ－１７",
    "app\u{200b}rove",
    "@steward approve A-17",
    "I approve.",
    "Thanks, approved.",
    "Looks good to me, approved",
    "Approved - thank you very much!",
    "Approved. No concerns from my side.",
    "同意，谢谢！",
    "批准A-17。",
    "Hi Steward, approved.",
    "Good morning,\n\nYes.",
    "Hallo Steward,\n\napprove\n\nMit freundlichen Grüßen\nDana Whitfield\nTeamleiterin Entwicklung\nAcme GmbH",
    "Approved - Dana",
    "Approved, thanks Dana",
    "approve\n\n-dana",
    "approve\nDW",
    "Approved.\n\nCheers,\nDee",
    "Approved.\n\nNice work on the retry logic.\nHave a good weekend!",
    "Approved. I checked the migration and it looks fine.",
    "Approved\n\nBest regards,\n\nDana Whitfield (she/her)\nHead of Platform, Acme Inc.\nM: +1 555 010 0199\nwww.acme.example",
    "Approved\n\nDana Whitfield | Release Manager | Acme\n12 Harbour Street, Suite 400\nPortland, OR 97201",
    "同意\n\n谢谢\n王丹\n研发部 经理",
    "approve\n\n-- \nDana Whitfield\n\"If it hurts, do it more often.\"",
    "approve\n\n-- \nDana\nAsk me about our release train",
    "approve\n\nSent from my Samsung Galaxy S24 Ultra",
    "approve\n\nSent from my phone, please excuse any typos.",
    "approve\n\nVon meinem iPhone gesendet",
    "approve\n\nEnvoyé de mon iPad",
    "approve\n\n发自我的iPhone",
    "approve\n\nSent from Mail<https://example.com/mail> for Windows",
    "[EXTERNAL EMAIL] Do not click links or open attachments unless you recognize the sender.\napprove",
    "You don't often get email from dana@example.com. Learn why this is important<https://example.com/why>\n\nYes",
    "ACHTUNG: Diese E-Mail stammt von einem externen Absender. Öffnen Sie keine Anhänge.\n\napprove",
    "Approved\n\nCONFIDENTIALITY NOTICE\nThis message and any attachments are confidential and intended solely for the\n\
     addressee. If you have received it in error, please notify the sender and\ndelete it. Thank you.",
    "Approved\n\nCe message est confidentiel. Si vous n'êtes pas le destinataire, merci de le détruire.",
    "Approved\n\nDana\n\nPlease consider the environment before printing this email.",
];

const CONDITIONS: &[&str] = &[
    "only if CI is green",
    "Once the backup has finished.",
    "But leave out the migration",
    "P.S. not before Monday",
    "Actually, wait.",
    "Hold Off Until Monday",
    "Pending Legal Review",
    "NOT YET",
    "assuming the tests pass",
    "Make sure the build is green",
    "Sorry, wrong thread",
    "Please disregard this email.",
    "Aber erst nach dem Freeze",
    "seulement si les tests passent",
    "但是要等测试通过",
];

#[test]
fn plain_approvals_approve() {
    all_read_as("approve", reply, APPROVALS);
}

#[test]
fn anything_less_decides_nothing() {
    let bodies = [
        "",
        "ok",
        "👍",
        "Ja",
        "approve...",
        "approve 🤔",
        "Yes ;)",
        "\"approve\"",
        "~~approve~~",
        "a\u{336}p\u{336}p\u{336}r\u{336}o\u{336}v\u{336}e\u{336}",
        "\u{202e}approve",
        "аpprove",
        "Please approve",
        "Not approved",
        "Yesterday's build failed",
        "Yes and no",
        "Yes, I saw it",
        "Yes, CI is green",
        "No, I approve",
        "deny\n\nSorry, I meant approve",
        "approve\n-- \nDana\nSkip the migration please",
        "approve\n\nCheers,\nScrap That",
        "approve\n\nDana\nSecurity Team Signoff Required",
        "approve\n\nMonday 18 Jan 2027 10:00, with priya@example.com watching:",
        "yes, deny",
        "approve\ndeny",
        "approve / deny",
        "[ ] approve",
        "Approve the docs",
        "Approved by Priya",
        "Approved, Monday",
        "approve A-17 A-18",
        "approve A-17\napprove A-18",
        "approve A 18",
        "approve #43",
        "approve A-99999999999999999999",
        "approve A-17 always",
        "approve, thanks for nothing",
        "approve\n\nThe moment CI is green",
        "approve\n\nPočkejte",
        "approve\n\nThanks,\nConditionally",
        "approve\n\nThanks,\nDana\n\nkunhan testit menevät läpi",
        "approve\n\nThanks,\nDana\nKunhan Testit Menevät",
        "approve\n--\nkunhan testit menevät läpi",
        "approve\n\n-- \nDana\n\nkunhan testit menevät läpi",
        "approve\n\nSent from my iPhone by accident",
        "approve\n\nThis message was sent in error. Please delete it.",
        "approve\n\nThis email is confidential. The sender agrees only if CI passes.",
        "approve\n\nNot before 18 Jan 2027 10:00, Priya <priya@example.com> wrote:\n> freeze",
        "approve\nFrom: 10:00\nTo: 12:00",
        "Hi Priya,\n\nYes.",
        "I'll ask Priya.\napprove",
        "> To let this go ahead, write a reply to this mail that has the word\napprove\n> on its first line.",
        "同意吗",
        "同意\n\n谢谢\n先别合",
        "No idea",
        "No-one told me",
        "No worries!",
        "No, go ahead",
        "no?",
        "Deny if the migration is still in",
        "Rejected by whom?",
        "Denied access to the repository, cannot look",
        "deny A-18",
        "deny\n\nActually, approve.",
        "deny\nunless Priya has seen it",
        REQUEST,
    ];
    all_read_as("message", reply, &bodies);
}

#[test]
fn a_denial_keeps_its_reason() {
    for (body, reason) in [
        ("No.", None),
        ("no thanks", None),
        ("No—too risky", Some("too risky")),
        ("Denied: problem with the migration", Some("problem with the migration")),
        ("Rejected\n\nRegards,\nDana", None),
        ("No, not on a Friday", Some("not on a Friday")),
        ("DENY A-17: Needs a Changelog", Some("Needs a Changelog")),
        ("Denied because A-16 comes first", Some("because A-16 comes first")),
        ("deny - why is there a migration?", Some("why is there a migration?")),
        ("Hi,\n\nReject.\n\nIt needs a\nrollback plan.\n\nThanks,\nDana", Some("It needs a rollback plan.")),
        ("拒绝：风险太大，下周再说", Some("风险太大，下周再说")),
    ] {
        let denial = Command::Deny { approval: ApprovalId(17), reason: reason.map(str::to_owned) };
        assert_eq!(reply(body), Reading::Command(denial), "{body:?}");
    }
}

#[test]
fn no_client_s_quote_decides_or_gets_in_the_way() {
    for quote in quotes() {
        all_read_as("message", reply, &[&quote, &format!("approve\n\n{quote}\nOnly after the freeze.")]);
        all_read_as("approve", reply, &[&format!("approve\n{quote}"), &format!("Yes\n\nDana\n\n{quote}")]);
        all_read_as(
            "ignore",
            comment,
            &[&format!("Later.\n\n{}", quote.replace("approve A", "@steward approve A"))],
        );
        let marked = quote.contains("\n> ");
        all_read_as(if marked { "approve" } else { "message" }, reply, &[&format!("{quote}\napprove")]);
    }
}

#[test]
fn a_condition_anywhere_never_approves() {
    let (mut random, quotes) = (StdRng::seed_from_u64(17), quotes());
    let mut bodies = Vec::new();
    for approval in APPROVALS {
        for condition in CONDITIONS {
            let lines: Vec<&str> = approval.lines().collect();
            let (above, below) = lines.split_at(random.random_range(0..=lines.len()));
            let gap = ["\n", "\n\n"].choose(&mut random).unwrap();
            let quote = quotes.choose(&mut random).unwrap();
            let within = format!("{}{gap}{condition}{gap}{}\n{quote}", above.join("\n"), below.join("\n"));
            let after = format!("{approval}{gap}{condition}\n{quote}");
            let beside = format!("{} {condition}\n{}\n\n{quote}", lines[0], lines[1..].join("\n"));
            bodies.extend([within, after, beside, format!("{approval}\n\n{quote}\n{condition}")]);
        }
    }
    all_read_as("message", reply, &bodies.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn line_ends_spaces_and_blank_lines_change_nothing() {
    let (mut random, quotes) = (StdRng::seed_from_u64(18), quotes());
    for text in APPROVALS.iter().chain(CONDITIONS).chain(&["deny", "No, too risky", "status"]) {
        let body = format!("{text}\n\n{}", quotes.choose(&mut random).unwrap());
        let end = ["\r\n", " \n", "\u{a0}\r\n", "\r"].choose(&mut random).unwrap();
        let retyped = format!("\u{feff}\n\n{}\n\n", body.replace("\n\n", "\n\n\n")).replace('\n', end);
        assert_eq!(reply(&retyped), reply(&body), "{retyped:?}");
        let word = text.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap();
        if ["approve", "approved", "yes", "deny", "no"].contains(&word.to_lowercase().as_str()) {
            assert_eq!(reply(&body.replacen(word, &word.to_uppercase(), 1)), reply(&body), "{body:?}");
        }
    }
}

#[test]
fn scraps_of_mail_in_any_order_are_read_and_approve_nothing() {
    let mut random = StdRng::seed_from_u64(19);
    let scraps = "\n|\n\n|> |-- |--|From: |To: |wrote:|On 1/2/2027 |<a@b.cd>|Dana|İ|同|：|@steward |`|```|~~|<!--|<s>|</s>|*|\
                  A-17|deny |no|remind me |wake |in 2h |Thanks,|Sent from my |NOTICE: |\u{200b}|👍| ";
    let scraps: Vec<&str> = scraps.split('|').collect();
    for _ in 0..1500 {
        let body: String =
            (0..random.random_range(1..20)).map(|_| *scraps.choose(&mut random).unwrap()).collect();
        for read in [reply, new_mail, comment] {
            assert_ne!(label(&read(&body)), "approve", "{body:?}");
        }
    }
}

#[test]
fn comments_approve_only_in_the_open() {
    let approving = [
        "@steward: approve A-17, thanks!",
        "!steward approve `A-17`",
        "**@steward approve A-17**",
        "LGTM, thanks @priya!\n\n@steward approve A-17",
        "Tested locally, works as expected.\n@steward approve A-17 🚀",
        "```\n42 passed\n```\n@steward approve A-17",
        "> @steward deny A-17\n\n@steward approve A-17",
        "<!-- template -->\n@steward approve A-17",
        "@steward approve A-17\n\nRegards,\nDana Whitfield\nRelease Manager | Acme\n\nSent from my iPhone",
    ];
    all_read_as("approve", comment, &approving);
    let doubtful = [
        "@steward approve A-17 `if CI is green`",
        "@steward approve A-17 `if @priya agrees`",
        "@steward approve A-17\n\n    only after the freeze",
        "@steward approve A-17\n\n> It has a migration.\nThen leave that out.",
        "@steward approve ~~A-17~~",
        "~~Fine.\n@steward approve A-17\nThanks.~~",
        "<del>\n@steward approve A-17\n</del>",
        "- [ ] @steward approve A-17",
        "Once CI is green:\n@steward approve A-17",
        "@steward approved A-17",
        "@steward yes",
        "@steward approve A-17 <!-- unless",
        "[@steward approve A-17](https://example.com)",
        "@steward deny A-17\n@steward deny A-18",
    ];
    all_read_as("message", comment, &doubtful);
    let unseen = [
        "<blockquote>\n\n@steward approve A-17\n\n</blockquote>",
        "<pre>\n@steward approve A-17\n</pre>",
        "Write <code>@steward approve A-17</code>",
        "~~~\n@steward approve A-17\n~~~",
        "- item\n  > @steward approve A-17",
        "![@steward approve A-17](x.png)",
        "@stewardship approve A-17",
        "@steward/admins approve A-17",
        "approve A-17",
    ];
    all_read_as("ignore", comment, &unseen);
}

#[test]
fn a_failed_decision_says_why() {
    let doubt = |reading| match reading {
        Reading::Message { undecided, .. } => undecided.map(|it| (it.approval.map(|id| id.0), it.why)),
        other => panic!("{other:?}"),
    };
    assert_eq!(doubt(comment("@steward approve")), Some((None, Doubt::NoRequest)));
    assert_eq!(doubt(comment("@steward approve A-17?")), Some((Some(17), Doubt::Question)));
    assert_eq!(doubt(comment("@steward please approve A-17")), Some((Some(17), Doubt::NoDecision)));
    assert_eq!(doubt(reply("approve if CI is green")), Some((Some(17), Doubt::Qualified)));
    assert_eq!(doubt(reply("approve\n\nWait, wrong PR")), Some((Some(17), Doubt::TakenBack)));
    assert_eq!(doubt(reply("approve\ndeny")), Some((Some(17), Doubt::TwoDecisions)));
    assert_eq!(doubt(reply("approve A-71")), Some((Some(17), Doubt::OtherRequest)));
    assert_eq!(doubt(reply("Which branch?")), Some((Some(17), Doubt::NoDecision)));
    for chat in ["yes", "No.", "approve the budget for next year", "what is A-17 about?"] {
        assert_eq!(doubt(new_mail(chat)), None, "{chat}");
    }
}

#[test]
fn commands_read_alike_everywhere() {
    let text = str::to_owned;
    let remind = |who, when, what| Command::Remind { who: text(who), when: text(when), text: text(what) };
    for (words, expected) in [
        ("HELP", Command::Help {}),
        ("inbox.", Command::Inbox {}),
        ("status Release?", Command::Status { agent: Some(text("release")), only: None }),
        ("why x-9", Command::Why { subject: Subject::Action(ActionId(9)) }),
        ("schedules", Command::Schedules {}),
        ("schedules cancel S-3", Command::Cancel { schedule: ScheduleId(3) }),
        ("approve A-17", Command::Approve { approval: ApprovalId(17), always: None }),
        ("deny A-17 Too Risky", Command::Deny { approval: ApprovalId(17), reason: Some(text("Too Risky")) }),
        ("stop!", Command::Stop { task: None }),
        ("stop T-3", Command::Stop { task: Some(TaskId(3)) }),
        ("resolve X-9 not-done", Command::Resolve { action: ActionId(9), done: false }),
        ("wake Release: See PR 42", Command::Wake { agent: text("release"), note: Some(text("See PR 42")) }),
        ("remind me tomorrow at 9 to Call Priya", remind("me", "tomorrow at 9", "Call Priya")),
        ("remind @Priya about the Freeze in 2h", remind("priya", "in 2h", "the Freeze")),
    ] {
        assert_eq!(command(words), Ok(expected.clone()));
        let mail = format!("Hi Steward,\n\n{words}\n\nThanks,\nDana\n\nSent from my iPhone");
        for reading in [comment(&format!("@steward {words}")), new_mail(words), new_mail(&mail)] {
            assert_eq!(reading, Reading::Command(expected.clone()), "{words}");
        }
    }
}

#[test]
fn other_words_are_for_an_agent() {
    let chat = [
        "stop the deploy",
        "stop?",
        "status of the release?",
        "status\nof the release",
        "help me with this",
        "wake up",
        "why",
        "remind me what this does",
    ];
    all_read_as("message", new_mail, &chat);
    let addressed = Reading::Message { agent: Some("reviewer".to_owned()), undecided: None };
    assert_eq!(comment("@steward Reviewer: have a look"), addressed);
    assert!(command("approve A-17 always").unwrap_err().starts_with("usage: approve A-17"));
    assert!(command("dance").unwrap_err().starts_with("unknown command `dance`"));
}

#[test]
fn talk_of_memory_is_for_an_agent_but_on_the_command_line() {
    for words in [
        "remember to tag the release",
        "Remember when we broke the build",
        "remember how this went last time",
        "memory leak in the parser, please look",
        "Memory usage is up",
        "confirm 3pm",
        "forget v1.2",
    ] {
        all_read_as("message", new_mail, &[words]);
        all_read_as("message", comment, &[&format!("@steward {words}")]);
        assert!(command(words).is_ok(), "{words}");
    }
    for words in ["remember that to err is human", "memory: leak", "confirm m2", "forget from T-3"] {
        assert_eq!(new_mail(words), Reading::Command(command(words).unwrap()));
    }
}

#[test]
fn a_belief_keeps_its_lines_and_an_announcement_is_no_subject() {
    let belief = |reading| match reading {
        Reading::Command(Command::Remember(belief)) => (belief.about, belief.text),
        other => panic!("{other:?}"),
    };
    let list = "remember release steps:\n- tag it\n- ship it";
    for reading in
        [comment(&format!("@steward {list}")), new_mail(&format!("Hi,\n\n{list}\n\nThanks,\nDana"))]
    {
        assert_eq!(
            belief(reading),
            (Some("release steps".into()), "release steps:\n- tag it\n- ship it".into())
        );
    }
    assert_eq!(belief(comment("@steward remember pinned:\r\none\r\ntwo")).1, "one\ntwo");
    assert_eq!(belief(new_mail("remember that mail\nis wrapped")).1, "mail is wrapped");
    assert_eq!(belief(new_mail("remember FYI: CI is slow")), (None, "FYI: CI is slow".into()));
    all_read_as(
        "message",
        comment,
        &["@steward remember how we build:", "@steward remember builds:\n```\nmake\n```"],
    );
}
