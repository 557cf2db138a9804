use serde_json::{Value, json};
use steward_api::{Audience, Fault, Seen, Standing};

use super::requests::assert_no_token;
use super::{Bot, TOKEN, assert_has, request};
use crate::support::mail::{Imap, Mail};
use crate::support::seam::{attempt, call};

/// The subjects that a search finds.
async fn found(bot: &Bot, args: Value) -> Vec<String> {
    let data = bot.perform("search", args).await.unwrap().data;
    data["mails"].as_array().unwrap().iter().map(|mail| mail["subject"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn a_search_takes_its_words_as_text_and_marks_nothing_read() {
    let (mail, bot) = Bot::start("").await;
    mail.write("dana", "one", "Die Größe stimmt nicht, 发票").await;
    mail.write("lee", "two", r#"It says "a\b" (sic) {3}"#).await;
    mail.write("dana", "three", "Thanks").header("Auto-Submitted", "auto-replied").await;
    let mut imap = Imap::login(&mail.bot()).await;
    imap.run("SELECT INBOX").await;
    imap.run("STORE 2 +FLAGS (\\Seen)").await;

    for (args, subjects) in [
        (json!({}), &["three", "two", "one"][..]),
        (json!({ "text": "发票 größe", "from": "DANA" }), &["one"]),
        (json!({ "text": r#""a\b" (sic) {3}"# }), &["two"]),
        (json!({ "text": "x\" OR ALL\r\nt DELETE INBOX\0" }), &[]),
        (json!({ "from": mail.address("dana"), "since": "2020-01-31" }), &["three", "one"]),
        (json!({ "before": "2020-01-31" }), &[]),
        (json!({ "unread": false, "folder": "inbox", "mailbox": "main" }), &["two"]),
    ] {
        assert_eq!(found(&bot, args.clone()).await, subjects, "{args}");
    }
    bot.perform("read", json!({ "id": bot.event(1).await.data["id"] })).await.unwrap();
    assert_eq!(imap.search("UNSEEN").await, [1, 3]);

    for (args, complaint) in [
        (json!({ "since": "4/5/2026" }), "`since` is a day such as"),
        (json!({ "folder": "INBOX/../x" }), "has no folder \"INBOX/../x\"; it has INBOX"),
        (json!({ "folder": "a\r\nb" }), "one line"),
        (json!({ "mailbox": "sales" }), "[email.sales] is not configured; there is main"),
    ] {
        assert_has(bot.perform("search", args).await.unwrap_err(), complaint);
    }
}

#[tokio::test]
async fn a_long_list_comes_in_pages() {
    let mail = Mail::start().await;
    let bot = Bot::new(&mail.config());
    for number in 1..=22 {
        mail.deliver_raw(mail.write("dana", &number.to_string(), &"word ".repeat(150)).unsigned().raw())
            .await;
    }
    let first = bot.perform("search", json!({})).await.unwrap().data;
    assert_eq!(first["mails"].as_array().unwrap().len(), 20);
    assert!(first["mails"][0]["text"].as_str().unwrap().len() < 210);
    assert_eq!(found(&bot, json!({ "cursor": first["cursor"] })).await, ["2", "1"]);
}

#[tokio::test]
async fn results_name_their_authors_and_their_audience() {
    let (mail, bot) = Bot::start("").await;
    mail.write("dana", "signed", "Hello").await;
    mail.write("dana", "unsigned", "Hello").unsigned().await;
    mail.write("steward", "forged", "Hello").unsigned().await;
    mail.deliver_raw("Subject: from nobody\r\n\r\nHello\r\n").await;

    for event in [bot.event(1).await, bot.event(2).await] {
        let read = bot.perform("read", json!({ "id": event.data["id"] })).await.unwrap();
        assert_eq!((read.authors, read.audience), (vec![event.author.unwrap()], event.audience));
        assert_eq!([&read.data["subject"], &read.data["text"]], [&event.data["subject"], &json!("Hello")]);
    }
    let all = bot.perform("search", json!({})).await.unwrap();
    let proven: Vec<_> = all.authors.iter().map(|it| !matches!(it.standing, Standing::Unproven(_))).collect();
    assert_eq!((proven, all.audience), (vec![false, false, false, true], Audience::Only([].into())));
    assert_eq!(all.data["mails"][0]["unreadable"], "it names no sender");
    let danas = bot.perform("search", json!({ "from": "dana" })).await.unwrap();
    assert_eq!(danas.audience, bot.event(1).await.audience);
}

#[tokio::test]
async fn a_reply_token_can_be_neither_read_nor_spelt_out() {
    let (mail, bot) = Bot::start("").await;
    bot.post(&request(&mail.address("dana"))).await.unwrap();
    mail.reply("dana", &mail.next("dana").await, "Approve?").await;
    let read = bot.perform("read", json!({ "id": bot.event(1).await.data["id"] })).await.unwrap();
    assert_no_token(format!("{read:?} {:?}", bot.perform("search", json!({})).await.unwrap()));
    assert_eq!(found(&bot, json!({ "text": "approve" })).await.len(), 1);
    assert_eq!(found(&bot, json!({ "text": &TOKEN[..5] })).await.len(), 0);
}

#[tokio::test]
async fn a_reply_goes_to_the_sender_from_the_mailbox_that_was_written_to() {
    let (main, support) = (Mail::start().await, Mail::start().await);
    let mut bot = Bot::new(
        &(main.config_with("default = true") + support.config().replace("l.main]", "l.support]").as_str()),
    );
    bot.listen().await;
    let (dana, eve, from) = (support.address("dana"), support.address("eve"), support.bot());
    support
        .write("dana", "Refund", "Please")
        .header("Reply-To", &eve)
        .header("Message-ID", "<1@a.test>")
        .await;
    let (event, tool) = (bot.event(1).await, bot.tool("reply"));
    let id = &event.data["id"];
    let args = |to: &str| json!({ "mailbox": "support", "id": id, "to": to, "body": "On its way." });

    assert_eq!(tool.resources(&args(&dana.to_uppercase())).unwrap(), [dana.as_str()]);
    assert_eq!(
        tool.preview(&args(&dana)).await.unwrap().text,
        format!(
            "Send a reply to {dana}\n\n```\nFrom: {from}\nTo: {dana}\nSubject: Re: Refund\n\nOn its way.\n```"
        )
    );
    assert_has(tool.preview(&args(&eve)).await.unwrap_err(), "is not the sender");
    assert_has(bot.perform("reply", args(&eve)).await.unwrap_err(), "is not the sender");
    let elsewhere = bot.perform("reply", json!({ "id": id, "to": dana, "body": "Hello" })).await;
    assert!(matches!(elsewhere, Err(Fault::Stale(_))), "{elsewhere:?}");

    // It is put away while the reply awaits approval.
    Imap::login(&from).await.run("CREATE Done").await;
    bot.perform("move", json!({ "mailbox": "support", "id": id, "into": "Done" })).await.unwrap();
    bot.perform("reply", args(&dana)).await.unwrap();
    let letter = support.next("dana").await;
    assert_eq!([&letter.from, &letter.name, &letter.subject], [&from, "release via steward", "Re: Refund"]);
    assert_eq!((letter.header("In-Reply-To"), letter.text.trim()), (Some("<1@a.test>"), "On its way."));
    support.reply("dana", &letter, "Thanks").await;
    assert_eq!(bot.event(2).await.place, event.place);

    bot.send(json!({ "mailbox": "support", "to": [eve], "subject": "Hello", "body": "" })).await.unwrap();
    assert_eq!(support.next("eve").await.from, from);

    support.write("dana", "Away", "Back soon").header("Auto-Submitted", "auto-replied").await;
    let away =
        bot.perform("search", json!({ "mailbox": "support" })).await.unwrap().data["mails"][0]["id"].take();
    let looping = json!({ "mailbox": "support", "id": away, "to": dana, "body": "Hello" });
    assert_has(bot.perform("reply", looping).await.unwrap_err(), "automatic");
}

#[tokio::test]
async fn a_draft_is_saved_where_the_server_keeps_them_and_is_found_again() {
    let (mail, bot) = Bot::start("").await;
    let (dana, tool) = (mail.address("dana"), bot.tool("draft"));
    let new = call(json!({ "to": [dana], "subject": "Grüße", "body": "Schön" }));
    assert_eq!(tool.resources(&new.args).unwrap(), ["main/drafts"]);
    assert!(matches!(tool.observe(&new).await, Ok(Seen::Absent(_))));
    let receipt = tool.perform(&new, &attempt()).await.unwrap();
    assert_eq!(tool.observe(&new).await, Ok(Seen::Present(receipt)));
    let draft = mail.folder("steward", "Drafts").await.remove(0);
    assert_eq!(
        (draft.subject.as_str(), draft.text.trim(), draft.header("Auto-Submitted")),
        ("Grüße", "Schön", None)
    );

    let mut imap = Imap::login(&mail.bot()).await;
    imap.run("CREATE Unsent").await;
    mail.write("dana", "Refund", "Please").header("Message-ID", "<1@a.test>").await;
    let reply = json!({ "to": [dana], "id": bot.event(1).await.data["id"], "body": "Soon" });
    assert_eq!(tool.resources(&reply).unwrap(), ["main/drafts", "main/inbox"]);
    bot.perform("draft", reply).await.unwrap();
    let draft = mail.folder("steward", "Unsent").await.remove(0);
    assert_eq!((draft.subject.as_str(), draft.header("In-Reply-To")), ("Re: Refund", Some("<1@a.test>")));
    assert_eq!(imap.search_in("Unsent", "DRAFT").await.len(), 1);
    assert!(mail.inbox("dana").await.is_empty());
    assert_has(tool.resources(&json!({ "to": [dana], "body": "" })).unwrap_err(), "give a `subject`");
}
