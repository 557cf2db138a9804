//! How whole mails are read.

use mail_parser::MessageParser;

use super::*;

const SUBJECT: &str = "Approval needed: merge acme/api#42 [A-17]";

/// Reads a mail from Dana that has these headers, and the usual ones that they leave out.
fn mail(headers: &str, body: &str) -> Contents {
    let subject = format!("Subject: Re: {SUBJECT}");
    let usual = ["From: Dana Whitfield <dana@example.com>", "To: Steward <steward@example.org>", &subject];
    let given = |usual: &str| headers.lines().any(|line| line.split(':').next() == usual.split(':').next());
    let head: Vec<&str> = usual.into_iter().filter(|usual| !given(usual)).chain(headers.lines()).collect();
    let raw = format!("{}\n\n{body}", head.join("\n")).replace('\n', "\r\n");
    read(&MessageParser::default().parse(&raw).unwrap())
}

fn html(body: &str) -> String {
    mail("Content-Type: text/html; charset=utf-8", body).fresh
}

fn both(plain: &str, html: &str) -> String {
    let body =
        format!("--b\nContent-Type: text/plain\n\n{plain}\n--b\nContent-Type: text/html\n\n{html}\n--b--\n");
    mail("Content-Type: multipart/alternative; boundary=b", &body).fresh
}

#[test]
fn each_client_s_html_quote_is_dropped() {
    let wrote = "On Jan 15, 2027, at 9:14 AM, Steward &lt;<a href='mailto:s@example.org'>s@example.org</a>&gt; wrote:";
    let headers =
        "<b>From:</b> Steward<br><b>Sent:</b> Friday<br><b>To:</b> Dana<br><b>Subject:</b> Approval";
    let rows =
        "<tr><th>Subject:</th><td>Approval<tr><th>Date:</th><td>15 Jan 2027<tr><th>From:</th><td>Steward";
    for quote in [
        format!(
            "<div class=gmail_quote><div class=gmail_attr>{wrote}<br></div><blockquote>deny</blockquote></div>"
        ),
        format!("<div><br><blockquote type=cite><div>{wrote}</div><br><div>deny</div></blockquote></div>"),
        format!("<div class=yahoo_quoted><div>{wrote}</div><div><br></div><div>deny</div></div>"),
        format!("<hr><div id=divRplyFwdMsg>{headers}</div><div>deny</div>"),
        format!("<div>-------- Forwarded Message --------<table>{rows}</table><br>deny</div>"),
        format!("<pre>{wrote}\n&gt; deny\n</pre>"),
    ] {
        assert_eq!(html(&format!("<div>Ap<b>prove</b></div>{quote}")), "Approve", "{quote}");
        assert_eq!(html(&quote), "", "{quote}");
    }
}

#[test]
fn html_that_is_hidden_is_dropped_and_struck_html_stays_struck() {
    for hidden in
        ["<div style='DISPLAY: none'>yes</div>", "<p hidden>yes", "<!-- yes -->", "<title>yes</title>"]
    {
        assert_eq!(html(&format!("{hidden}<p>Later")), "Later", "{hidden}");
    }
    for struck in [
        "<s>yes</s>",
        "<div><del></div>yes",
        "<span style='text-decoration: line-through'>y<b>es</b></span>",
        "<style>.a, p.b { display: none }</style><p class=b>yes",
        "<span style='font-size:0px'>yes</span>",
        "<font color=#FFFFFF>yes</font>",
    ] {
        assert_eq!(html(struck), "~~yes~~", "{struck}");
    }
    assert_eq!(html("<div style='font-size:0'><p style='font-size:12px'>yes</div>"), "yes");
}

#[test]
fn an_indented_remark_is_not_a_quote() {
    let indented = "yes<blockquote style='margin:0 0 0 40px;border:none'>on Monday</blockquote>";
    assert_eq!(html(indented), "yes\non Monday");
}

#[test]
fn html_that_is_nested_too_deep_is_not_taken_as_read() {
    let fresh = html(&format!("yes{}on Monday", "<div>".repeat(100_000)));
    assert_eq!(fresh, "yes\n[?] (the rest of this mail could not be read)");
}

#[test]
fn what_only_one_alternative_says_is_not_lost() {
    assert_eq!(both("*yes*\n[image: Acme]", "<b>yes</b><img alt=Acme>"), "yes");
    assert_eq!(both("yes", "<s>yes</s>"), "~~yes~~");
    assert_eq!(both("yes", "<p hidden>yes</p>"), "[?] yes");
    assert_eq!(both("yes\non Monday", "yes"), "yes\n[?] on Monday");
    assert_eq!(both("yes", "yes<br>on Monday"), "yes\non Monday");
}

#[test]
fn flowed_lines_are_joined_within_one_depth_of_quoting() {
    let flowed =
        |more: &str, body: &str| mail(&format!("Content-Type: text/plain; format=flowed{more}"), body).fresh;
    assert_eq!(flowed("", "> Shall \n> I? \nyes \non Monday\n-- \nDana"), "yes on Monday");
    assert_eq!(flowed("; DelSp=Yes", "yes \nterday"), "yesterday");
}

#[test]
fn the_subject_names_one_card_and_may_add_a_remark() {
    let read = |subject: &str| mail(&format!("Subject: {subject}"), "yes");
    assert_eq!(
        read("AW: x [a-17 abcdefghijklmnopqrstuvwxyz] [EXTERNAL]"),
        Contents {
            text: "yes".to_owned(),
            fresh: "yes".to_owned(),
            card: Some("A-17".to_owned()),
            automatic: None,
            bounce: None,
        }
    );
    assert_eq!(read("Re: undo [A-16] [A-17]").card, None);
    assert_eq!(read("Re: x [A-17] - on Monday").fresh, "yes\n[?] on monday");
}

#[test]
fn a_mail_to_someone_else_is_unsure() {
    let body = "yes\n\nOn 1/15/27, Priya wrote:\n> Seen this?\n> On 1/14/27, Steward wrote:\n>> May I?";
    assert_eq!(mail("To: priya@example.com\nCc: steward+x@example.org", body).fresh, "[?] yes");
    assert_eq!(mail(&format!("Subject: WG: {SUBJECT}\nCc: priya@example.com"), "yes").fresh, "[?] yes");
    assert_eq!(mail("Cc: priya@example.com", body).fresh, "yes");
}

#[test]
fn automatic_mail_is_known_by_a_header_its_subject_or_its_wording() {
    let headers = [
        "Auto-Submitted: Auto-Generated (rule)",
        "Precedence: bulk",
        "Return-Path: <>",
        "List-Id: <dev.example.com>",
        "X-Autorespond: on",
        "From: no-reply@example.com",
        "Subject: Dana Whitfield is out of the office.",
        "Subject: Re: x [A-17] (Out of office)",
    ];
    let prefixes =
        ["[EXTERNAL] Automatische Antwort", "Réponse automatique ", "自动回复", "[Auto-Reply] Re", "Gelesen"];
    for header in
        headers.map(str::to_owned).into_iter().chain(prefixes.map(|it| format!("Subject: {it}: {SUBJECT}")))
    {
        assert!(mail(&header, "yes").automatic.is_some(), "{header}");
    }
    for body in [
        "Approved\n\nThis is an automated response.",
        "I am out of the office, with limited access to email.",
    ] {
        assert!(mail("", body).automatic.is_some(), "{body}");
    }
}

#[test]
fn people_may_write_about_automatic_mail() {
    for (header, body) in [
        ("Auto-Submitted: No (a person)", "yes"),
        ("X-Auto-Response-Suppress: DR, OOF, AutoReply", "yes"),
        ("Subject: Re: Automatic reply: hello", "Back now."),
        ("Subject: Out of office policy", "What is it?"),
        ("Subject: Re: Approval needed: fix the auto-reply [A-17]", "yes"),
        ("Subject: Fwd: Undeliverable: hello", "Why did this bounce?"),
        ("", "I am on holiday, ask Priya."),
        ("", "Is it true that this is an automated merge?"),
    ] {
        assert_eq!(mail(header, body).automatic, None, "{header} {body}");
    }
}

#[test]
fn a_bounce_names_the_mail_that_failed_and_why() {
    let bounce = Some(Bounce {
        message_id: Some("m1@example.org".to_owned()),
        diagnosis: "550 No such user".to_owned(),
    });
    let report = |action: &str| {
        let body = format!(
            "--b\n\nSorry.\n--b\nContent-Type: message/delivery-status\n\nAction: {action}\n\
             Diagnostic-Code: smtp; 550 No\n such user\n--b\nContent-Type: text/rfc822-headers\n\n\
             Message-Id:\n <m1@example.org>\n--b--\n"
        );
        mail("Content-Type: multipart/report; report-type=delivery-status; boundary=b", &body).bounce
    };
    assert_eq!(report("failed"), bounce);
    assert_eq!(report("delayed"), None);

    let inline = |subject: &str| {
        let body =
            "<dana@example.com>:\n550 No such user\n\n--- A copy follows.\nMessage-ID: <m1@example.org>\n";
        mail(&format!("From: MAILER-DAEMON@example.com\nSubject: {subject}"), body).bounce
    };
    assert_eq!(inline("failure notice"), bounce);
    assert_eq!(inline("Delivery Status Notification (Delay)"), None);
}
