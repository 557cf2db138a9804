use chrono::{TimeDelta, Utc};
use serde_json::json;
use steward_api::{Audience, Proof};

use super::{Bot, answer, assert_has, notice, standing};
use crate::support::mail::{Imap, Mail, setting};

#[tokio::test]
async fn a_new_mail_is_a_conversation() {
    let (mail, bot) = Bot::start("").await;
    let (dana, eve) = (mail.address("dana"), mail.address("eve"));
    mail.write("dana", "=?utf-8?q?Gr=C3=BC=C3=9Fe?=", "What is open?")
        .header("From", &format!("Dana <{}>", dana.to_uppercase()))
        .header("Cc", &eve)
        .header("Reply-To", &eve)
        .header("Date", &(Utc::now() + TimeDelta::days(3)).to_rfc2822())
        .await;

    let event = bot.event(1).await;
    let (account, message) = (&event.author.as_ref().unwrap().account, event.message.as_ref().unwrap());
    assert_eq!((event.kind.as_str(), standing(&event)), ("email.received", "proven"));
    assert_eq!([&account.id, &account.name, &event.resource], [&dana; 3]);
    assert_eq!(event.audience, Audience::Only([format!("email:{dana}")].into()));
    assert!(event.place.as_str().starts_with(&format!("email:{dana}#main/")));
    assert!(event.time <= Utc::now(), "the time is the server's, not the sender's");
    let id = event.data["id"].as_str().unwrap();
    assert_eq!(
        event.data,
        json!({ "from": dana, "to": [mail.bot()], "cc": [eve], "subject": "Grüße", "text": "What is open?", "mailbox": "main", "folder": "INBOX", "id": id })
    );
    assert_eq!(event.summary, format!("Mail from {dana} (mailbox main, folder INBOX, id {id}): Grüße"));
    assert_eq!(
        (message.text.as_str(), message.fresh.as_str()),
        ("Subject: Grüße\n\nWhat is open?", "What is open?")
    );
    assert!(message.direct && message.handles == ["@steward"]);
    assert_eq!(message.proof, Proof::Token { found: vec![], suffices: false });

    bot.post(&steward_api::Post { speaker: Some("release".into()), ..answer(&event, "**Two** things.") })
        .await
        .unwrap();
    let letter = mail.next("dana").await;
    assert_eq!((letter.subject.as_str(), letter.name.as_str()), ("Re: Grüße", "release via steward"));
    assert_eq!(letter.to, [dana]);
    assert_has(letter.header("In-Reply-To").unwrap(), "@client.test>");
    assert_eq!(letter.header("Auto-Submitted"), Some("auto-replied"));
    assert_has(&letter.html, "<strong>Two</strong> things.");

    mail.reply("dana", &letter, "Which?").await;
    mail.reply("dana", &letter, "My client keeps only the parent.").header("References", "").await;
    mail.reply("eve", &letter, "Let me in.").await;
    mail.write("dana", "Grüße", "Something else.").await;
    assert_eq!([&bot.event(2).await.place, &bot.event(3).await.place], [&event.place; 2]);
    assert!(bot.event(4).await.place.as_str().starts_with(&format!("email:{eve}#")));
    assert_ne!(bot.event(5).await.place, event.place);
    assert!(mail.inbox("eve").await.is_empty());
}

#[tokio::test]
async fn a_burst_arrives_whole_and_in_order() {
    let (mail, bot) = Bot::start("").await;
    let subjects: Vec<_> = (1..=30).map(|number| number.to_string()).collect();
    let mut imap = Imap::login(&mail.bot()).await;
    for subject in &subjects {
        imap.append("INBOX", mail.write("dana", subject, "").unsigned().raw().as_bytes()).await;
    }
    bot.event(30).await;
    assert_eq!(bot.subjects(), subjects);
    assert_eq!(imap.search("UNSEEN").await.len(), 30);
}

#[tokio::test]
async fn a_renumbered_folder_loses_nothing_and_repeats_nothing() {
    let mail = Mail::start().await;
    let raw = |subject| mail.write("dana", subject, "Hello").raw().into_bytes();
    let mut imap = Imap::login(&mail.bot()).await;
    imap.run("CREATE Asks").await;
    imap.append(
        &format!("Asks \"{}\"", (Utc::now() - TimeDelta::minutes(1)).format("%d-%b-%Y %T %z")),
        &raw("history"),
    )
    .await;
    let mut bot = Bot::new(&mail.config_with("folder = 'Asks'"));
    bot.listen().await;
    imap.append("Asks", &raw("read")).await;
    bot.event(1).await;
    bot.stop();
    let validity = |bot: &Bot| bot.inbox.received().cursors.values().next().unwrap()["validity"].clone();
    let before = validity(&bot);

    // The unread mail gets a UID below the cursor's.
    imap.run("RENAME Asks Old").await;
    imap.run("CREATE Asks").await;
    imap.append("Asks", &raw("unread")).await;
    imap.run("SELECT Old").await;
    imap.run("COPY 1:* Asks").await;
    bot.listen().await;
    assert_ne!(validity(&bot), before);
    assert_eq!(bot.subjects(), ["read", "unread"]);
    imap.append("Asks", &raw("later")).await;
    assert_eq!(bot.event(3).await.data["subject"], "later");
}

#[tokio::test]
async fn a_server_without_idle_is_polled() {
    let (mail, bot) = Bot::start(&format!("imap = 'imaps://127.0.0.2:{}'", setting("IMAPS"))).await;
    mail.write("dana", "Hello", "").await;
    assert_eq!(bot.event(1).await.data["subject"], "Hello");
}

#[tokio::test]
async fn what_cannot_be_answered_is_skipped_and_blocks_nothing() {
    let (mail, bot) = Bot::start("max_megabytes = 1").await;
    let (dana, plain) = (mail.address("dana"), mail.write("dana", "Hello", "Hello").unsigned());
    let large = mail.write("dana", "Large", &format!("{}\n", "x".repeat(99)).repeat(11_000)).unsigned();
    let nested = format!("From: {dana}\r\n{}", "Content-Type: message/rfc822\r\n\r\n".repeat(20_000));
    let cases = [
        (b"\xff\xfe\x01 not a mail".to_vec(), "a mail to"),
        (b"Subject: nobody\r\n\r\nHello\r\n".to_vec(), "names no sender"),
        (format!("From: eve@example.test\r\n{}", plain.raw()).into(), "more than one sender"),
        (plain.clone().header("From", "a@example.test, b@example.test").raw().into(), "more than one sender"),
        (plain.clone().header("From", "a%b.test@example.test").raw().into(), "cannot be answered"),
        (plain.clone().header("Auto-Submitted", "auto-replied").raw().into(), "it is automatic"),
        (nested.into(), "more than 500 parts"),
        (format!("{}{}", "X-A: b\r\n".repeat(2000), plain.raw()).into(), "more than 1000 headers"),
        (large.raw().into(), &format!("from {dana} to {}: it is larger than 1 MiB", mail.bot())),
    ];
    for (raw, _) in &cases {
        mail.deliver_raw(raw).await;
    }
    mail.deliver_raw(plain.header("Subject", "=?utf-8?q?A=00=0D=0AB?=").raw() + "\x01\r\n").await;

    assert_eq!(bot.event(1).await.message.unwrap().text.replace("A B", "AB"), "Subject: AB\n\nHello");
    let skips = bot.inbox.received().skips.clone();
    assert_eq!(skips.len(), cases.len());
    for ((_, why), (_, expected)) in skips.iter().zip(cases) {
        assert_has(why, expected);
    }
}

#[tokio::test]
async fn the_bot_knows_its_own_mail() {
    let (mail, bot) = Bot::start("").await;
    bot.post(&notice(&mail.bot(), "Note to self")).await.unwrap();
    mail.next("steward").await;
    mail.write("steward", "Typed by hand", "").await;
    assert_eq!(standing(&bot.event(1).await), "own");
    assert_has(&bot.inbox.received().skips[0].1, "it is automatic");
}

#[test]
fn words_too_long_to_keep_decide_nothing() {
    let body = format!("Approve\r\n{}But only after the review.", "Here is why.\r\n".repeat(6000));
    let message =
        steward_email::read_mail(format!("From: a@b.test\r\nSubject: [A-17]\r\n\r\n{body}").as_bytes())
            .unwrap();
    assert!(message.fresh.is_empty() && message.text.len() < 66 << 10 && message.text.ends_with('…'));
}
