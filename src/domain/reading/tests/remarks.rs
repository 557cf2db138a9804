//! What may be said beside a decision.

use super::*;

const HARMLESS: &[&str] = &[
    "Happy holidays!",
    "Merry Christmas and a happy new year to you all!",
    "Happy New Year, Priya!",
    "Sorry, just seeing this now.",
    "All my comments have been addressed.",
    "Enjoy the long weekend.",
    "See you at standup.",
    "See you on Monday!",
    "Sorry it took so long.",
    "Apologies for the slow reply, I was travelling.",
    "Thanks for the quick turnaround on this one.",
    "Thank you so much for all your hard work on the export feature.",
    "@bob thanks for splitting this up, much easier to follow.",
    "Really nice refactor, the new error handling is very clean.",
    "Checked the migration on a prod snapshot, took 4s.",
    "I ran the integration tests locally and everything passed.",
    "Went through the diff with Priya, no surprises.",
    "The release notes are in the wiki.",
    "Design doc: https://example.com/doc?id=7",
    "I'll let the customer know this afternoon.",
    "I'll deploy it after lunch.",
    "I will tell Priya and close the ticket once it's merged.",
    "I'll update the docs in a follow-up.",
    "Closes #12",
    "Fixes acme/api#12 and OPS-7.",
    "新年快乐！",
    "我已经测试过了，没问题。",
    "我会通知客户。",
];

/// The remark in each place where people put one.
fn beside_an_approval(expected: &str, remarks: &[&str]) {
    let check = |read, forms: &[&str]| {
        let bodies = forms.iter().flat_map(|form| remarks.iter().map(|remark| form.replace("{}", remark)));
        let bodies: Vec<String> = bodies.collect();
        all_read_as(expected, read, &bodies.iter().map(String::as_str).collect::<Vec<_>>());
    };
    let mails = ["Approved. {}", "LGTM, {}", "Yes\n\n{}\n\nBest,\nDana", "approve\n\nDana\n\nP.S. {}"];
    check(reply, &mails);
    check(reply, &["Approved. Happy holidays!\nThe docs are in the wiki. {}"]);
    let note = "@steward approve A-17\n\n> [!NOTE]\n> {}";
    check(comment, &["{}\n\n@steward approve A-17", "@steward approve A-17\n{}", note]);
}

fn undecided() -> Vec<&'static str> {
    include_str!("undecided.txt").lines().filter(|line| !line.is_empty() && !line.starts_with("# ")).collect()
}

#[test]
fn a_harmless_remark_leaves_an_approval_standing() {
    beside_an_approval("approve", HARMLESS);
    let wrapped = "Approved. Thank you so much for all your hard work on the export\nfeature.";
    all_read_as(
        "approve",
        reply,
        &[wrapped, "Yes. I'll tell the team.", "Yes, approved. Sorry it took so long."],
    );
}

#[test]
fn any_other_remark_decides_nothing() {
    beside_an_approval("message", &undecided());
    all_read_as("message", reply, &["Yes, I'll tell the team.", "Yes, I ran the tests."]);
}

#[test]
fn a_signature_may_offer_a_booking_link_and_working_hours() {
    let signed =
        |line: &str| format!("Approved\n\nDana Whitfield (she/her)\nStaff Engineer, Platform\n{line}");
    let hours = "My working hours may not be yours. Please do not feel obliged to reply\noutside of yours.";
    for line in
        [hours, "Book time with me: https://cal.example/dana", "Working hours: Mon–Thu, 9:00–17:00 CET"]
    {
        all_read_as("approve", reply, &[&signed(line), &format!("approve\n-- \nDana\n{line}")]);
        for condition in
            ["Monday works better.", "outside working hours", "not before Monday", "Friday 17:00"]
        {
            all_read_as("message", reply, &[&signed(&format!("{line}\n{condition}"))]);
        }
    }
    all_read_as("message", reply, &[&signed("Book a meeting with me."), "approve\nBook time with me"]);
}

#[test]
fn an_alert_is_its_author_s_own_but_gives_no_command() {
    for kind in ["[!NOTE]", "[!tip]", "[!IMPORTANT]", "[!WARNING]", "[!CAUTION]", "**Warning**"] {
        let bodies = [
            format!("@steward approve A-17\n\n> {kind}\n> Do not merge before Friday."),
            format!("@steward approve A-17\r\n>{kind} Monday works better."),
            format!("@steward approve A-17\n\n> quoted\n>\n> {kind}\n> Monday."),
            format!("> {kind}\n> Only once CI is green\n\n@steward approve A-17"),
            format!("> {kind}\n> @steward approve A-17"),
        ];
        all_read_as("message", comment, &bodies.each_ref().map(String::as_str));
        all_read_as("approve", comment, &[&format!("> > {kind}\n> > Friday.\n\n@steward approve A-17")]);
    }
}

#[test]
fn a_denial_stands_unless_it_is_taken_back() {
    let standing = [
        "Denied. Actually we shipped this in #41.",
        "Reject\n\nActually the tests are failing",
        "deny\n\nEdit: the build is broken too.",
        "Rejected by security review",
        "Deny, when I ran it the tests failed",
        "Deny, if we merge this the export will break",
        "No, maybe next week",
        "Deny\n\nLooks good otherwise.",
    ];
    all_read_as("deny", reply, &standing);
    let above = ["Actually this breaks the API.", "Looks good overall.", "LGTM", "Oops, scratch that."];
    for remark in above {
        all_read_as("deny", comment, &[&format!("{remark}\n\n@steward deny A-17")]);
    }
    let withdrawn = [
        "Denied. Actually, go ahead.",
        "deny\n\nActually I think this is fine after all",
        "deny\n\nActually, never mind",
        "deny\n\nEdit: wait",
        "Rejected by mistake",
        "Deny, when the freeze starts",
    ];
    all_read_as("message", reply, &withdrawn);
    all_read_as("message", comment, &["If CI fails:\n@steward deny A-17"]);
}

#[test]
fn an_approval_lasts_for_a_length_that_is_given() {
    for (reading, length) in [
        (comment("@steward approve A-17 always for 7d"), "7d"),
        (new_mail("Approve A-17 always for 2 weeks, thanks!"), "14d"),
        (reply("Hi,\n\nAPPROVED, ALWAYS FOR 7 DAYS. Happy holidays!\n\nBest,\nDana"), "7d"),
    ] {
        let approval = Command::Approve { approval: ApprovalId(17), always: Some(length.parse().unwrap()) };
        assert_eq!(reading, Reading::Command(approval));
    }
    let vague =
        ["", " for", " for 7", " for 0d", " for now", " for 7 merges", " for 7d?", " for 7d on staging"];
    for rest in
        vague.into_iter().chain([" for 1.5d", " for 7d always for 9d", " for 7d\napprove", " for 99 years"])
    {
        all_read_as("message", reply, &[&format!("approve A-17 always{rest}")]);
    }
    all_read_as(
        "message",
        reply,
        &["approve for 7d", "approve\nalways for 7d", "Don't approve always for 7d"],
    );
}
