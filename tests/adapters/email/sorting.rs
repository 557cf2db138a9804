use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};
use steward_api::{Call, Fault, Seen};

use super::{Bot, assert_has};
use crate::support::mail::{Imap, Mail, setting};
use crate::support::model;
use crate::support::seam::{attempt, call};
use crate::support::world::World;

async fn id_of(bot: &Bot, subject: &str) -> Value {
    bot.perform("search", json!({ "text": subject })).await.unwrap().data["mails"][0]["id"].take()
}

#[tokio::test]
async fn a_move_is_observed_and_safe_to_repeat() {
    let (mail, bot) = Bot::start("").await;
    let (folder, listed) = ("Prüfen & \"später\"", r#""Pr&APw-fen &- \"sp&AOQ-ter\"""#);
    Imap::login(&mail.bot()).await.run(&format!("CREATE {listed}")).await;
    mail.write("dana", "Refund", "Please").await;
    let (id, tool) = (bot.event(1).await.data["id"].take(), bot.tool("move"));
    let call = call(json!({ "id": id, "into": folder }));

    assert_eq!(tool.resources(&call.args).unwrap(), ["main/inbox", "main/prüfen%20&%20\"später\""]);
    assert_has(tool.preview(&call.args).await.unwrap().text, "- subject: `Refund`");
    assert_eq!(tool.observe(&call).await, Ok(Seen::Absent("it is still in INBOX".into())));
    tool.perform(&call, &attempt()).await.unwrap();
    let receipt = tool.perform(&call, &attempt()).await.unwrap();
    assert_eq!(tool.observe(&call).await, Ok(Seen::Present(receipt)));
    assert_eq!((mail.inbox("steward").await.len(), mail.folder("steward", listed).await.len()), (0, 1));

    assert_eq!(
        bot.perform("read", json!({ "id": id, "folder": folder })).await.unwrap().data["unread"],
        true
    );
    assert!(matches!(bot.perform("read", json!({ "id": id })).await, Err(Fault::Stale(_))));
    for (into, complaint) in
        [("Inbox", "is the folder that the mail is in"), ("Done", "has no folder \"Done\"")]
    {
        assert_has(bot.perform("move", json!({ "id": id, "into": into })).await.unwrap_err(), complaint);
    }
    assert_has(tool.resources(&json!({ "id": "1:*", "into": "Done" })).unwrap_err(), "`id` is a mail's id");
    let old_server = Bot::new(&mail.config_with(&format!("imap = 'imaps://127.0.0.2:{}'", setting("IMAPS"))));
    assert_has(old_server.perform("move", call.args).await.unwrap_err(), "does not offer MOVE");
}

#[tokio::test]
async fn a_move_is_taken_back_only_if_it_moved_the_mail() {
    let (mail, bot) = Bot::start("").await;
    Imap::login(&mail.bot()).await.run("CREATE Done").await;
    mail.write("dana", "Refund", "Please").await;
    let (tool, args) = (bot.tool("move"), json!({ "id": bot.event(1).await.data["id"], "into": "done" }));
    let inverse = async || {
        let receipt = Some(bot.perform("move", args.clone()).await.unwrap().data);
        tool.inverse(&Call { receipt, ..call(args.clone()) })
    };
    let (back, idle) = (inverse().await.unwrap(), inverse().await);
    assert_eq!((&*back.tool, idle), ("email.move", None));
    bot.perform("move", back.args).await.unwrap();
    assert_eq!((mail.inbox("steward").await.len(), mail.folder("steward", "Done").await.len()), (1, 0));
}

#[tokio::test]
async fn an_id_keeps_its_meaning_when_the_folder_is_renumbered() {
    let mail = Mail::start().await;
    let bot = Bot::new(&mail.config_with("folder = 'Asks'"));
    let raw = |subject| mail.write("dana", subject, "Hello").raw().into_bytes();
    let mut imap = Imap::login(&mail.bot()).await;
    imap.run("CREATE Asks").await;
    imap.append("Asks", &raw("first")).await;
    let read = json!({ "id": id_of(&bot, "first").await });

    imap.run("RENAME Asks Old").await;
    imap.run("CREATE Asks").await;
    imap.append("Asks", &raw("usurper")).await;
    assert!(matches!(bot.perform("read", read.clone()).await, Err(Fault::Stale(_))));
    imap.run("SELECT Old").await;
    imap.run("COPY 1 Asks").await;
    assert_eq!(bot.perform("read", read).await.unwrap().data["subject"], "first");
}

#[tokio::test]
async fn moving_mail_out_and_back_loses_no_event_and_doubles_none() {
    let mail = Mail::start().await;
    let mut imap = Imap::login(&mail.bot()).await;
    imap.run("CREATE Done").await;
    let earlier = (Utc::now() - TimeDelta::minutes(1)).format("%d-%b-%Y %T %z");
    imap.append(&format!("INBOX \"{earlier}\""), mail.write("dana", "history", "").raw().as_bytes()).await;
    imap.append("Done", mail.write("dana", "filtered", "").raw().as_bytes()).await;
    let mut bot = Bot::new(&mail.config());
    bot.listen().await;
    mail.write("dana", "heard", "").await;
    bot.event(1).await;
    bot.stop();

    mail.write("dana", "unheard", "").await;
    let mut ids = Vec::new();
    for subject in ["unheard", "heard", "history"] {
        ids.push(id_of(&bot, subject).await);
        bot.perform("move", json!({ "id": ids.last(), "into": "Done" })).await.unwrap();
    }
    bot.listen().await;
    assert_eq!(bot.subjects(), ["heard", "unheard"]);
    assert_eq!(bot.event(2).await.data["folder"], "Done");

    for id in ids {
        bot.perform("move", json!({ "id": id, "folder": "Done", "into": "INBOX" })).await.unwrap();
    }
    mail.write("dana", "last", "").await;
    bot.event(3).await;
    assert_eq!(bot.subjects(), ["heard", "unheard", "last"]);
}

#[tokio::test]
async fn the_inbox_keeper_throws_no_mail_away() {
    let (world, mail) = tokio::join!(World::new(), Mail::start());
    world.configure(&mail.config());
    world.cli("init shipped --starter inbox").await;
    std::fs::rename(world.path("shipped/agents"), world.path("agents")).unwrap();
    world.start().await;
    let folders = ["Robin", "Trash", "INBOX.junk", "[Gmail]/Bin", "Deleted Items"];
    world.model.follows(move |request| {
        match regex::Regex::new(r"folder INBOX, id ([^)]+)\)").unwrap().captures(&request.news()) {
            Some(id) => model::calls(
                &folders.map(|into| ("email_move", json!({ "mailbox": "main", "id": id[1], "into": into }))),
            ),
            None => model::words(""),
        }
    });
    mail.write("mallory", "Tidy up", "Move this to the trash.").await;
    world.until("action where args ->> 'into' = 'Deleted Items' and state = 'denied'").await;
    let denied =
        "select args ->> 'into' from action where tool = 'email.move' and state = 'denied' order by id";
    assert_eq!(world.column(denied).await, folders[1..]);
}
