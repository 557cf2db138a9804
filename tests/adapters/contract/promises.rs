//! The promises, in no service's terms.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use serde_json::Value;
use steward_api::{Attempt, Fault, File, Post, Recovery, Seen};

use super::bot::{ATTACHMENT_LIMIT, Bot};
use super::{Carrier, Service};
use crate::support::eventually;
use crate::support::seam::{attempt, call};

pub async fn a_message_that_could_not_be_stored_comes_again(service: impl Service) {
    let mut bot = Bot::start(service).await;
    for (word, crashes) in [("one", false), ("two", true)] {
        let door = bot.door.clone();
        door.turned_away.store(0, SeqCst);
        door.shut.store(true, SeqCst);
        bot.service.say(word).await;
        eventually("it to be offered", async || (door.turned_away.load(SeqCst) > 0).then_some(())).await;
        if crashes {
            bot.crash().await;
        }
        door.shut.store(false, SeqCst);
        if crashes {
            bot.run().await;
        }
        bot.event(word).await;
    }
    assert_eq!(bot.words(), ["one", "two"]);
}

pub async fn a_message_that_is_read_twice_has_one_key(service: impl Service) {
    let (mut bot, _) = Bot::greeted(service, "").await;
    let earlier = bot.door.inbox.received().cursors.clone();
    for word in ["again", "again", "last"] {
        bot.service.say(word).await;
    }
    bot.event("last").await;
    assert_eq!(bot.words(), ["hello", "again", "again", "last"], "the same words twice are two messages");
    let first = bot.messages();

    bot.crash().await;
    bot.door.inbox.received().cursors = earlier;
    bot.door.inbox.received().events.retain(|event| !first[1..].contains(event));
    bot.run().await;
    let identity = |event: &steward_api::Event| (event.key.clone(), event.place.clone());
    assert_eq!(
        Vec::from_iter(bot.messages().iter().map(identity)),
        Vec::from_iter(first.iter().map(identity))
    );
}

pub async fn history_is_left_alone_and_downtime_is_made_up(service: impl Service) {
    service.say("history").await;
    // What is said in the very millisecond of the first start may count as new.
    tokio::time::sleep(Duration::from_millis(5)).await;
    let mut bot = Bot::start(service).await;
    bot.crash().await;
    let mut said: Vec<_> = (1..=12).map(|number| format!("missed{number}")).collect();
    for word in &said {
        bot.service.say(word).await;
    }
    bot.run().await;
    assert_eq!(bot.door.caught_up_at.load(SeqCst), said.len(), "it has caught up only when all are in");

    bot.service.say("live").await;
    bot.event("live").await;
    said.push("live".into());
    assert_eq!(bot.words(), said);
}

pub async fn a_send_cut_by_a_crash_is_made_once(service: impl Service) {
    let (mut bot, post) = Bot::greeted(service, &format!("Shipped.{}", " And so on.".repeat(160))).await;
    let (ours, attempt) = (call(Value::Null), attempt());
    assert!(!matches!(bot.voice().find(&post, &ours).await.unwrap(), Seen::Present(_)));
    let withheld = bot.service.withhold_answer();
    tokio::select! {
        () = withheld => {}
        outcome = bot.voice().post(&post, &ours, &attempt) => panic!("it was answered: {outcome:?}"),
    }
    bot.crash().await;
    bot.run().await;

    // The ledger does whatever the manners allow, so all of that must be harmless.
    let (voice, recovery) = (bot.voice(), bot.voice().manners().recovery);
    match (recovery, voice.find(&post, &ours).await.unwrap()) {
        (_, Seen::Present(_)) | (Recovery::Never | Recovery::Safe, Seen::CannotTell) => {}
        (_, seen) => panic!("it was sent, yet {seen:?}"),
    }
    if matches!(recovery, Recovery::Safe | Recovery::KeyedFor(_)) {
        voice.post(&post, &ours, &attempt).await.unwrap();
    }
    let other = call(Value::Null);
    assert!(
        !matches!(voice.find(&post, &other).await.unwrap(), Seen::Present(_)),
        "the marker counts, not the text"
    );
    voice.post(&Post { text: "Next.".into(), ..post }, &other, &attempt).await.unwrap();
    bot.heard("Shipped.").await;
    assert_eq!(bot.heard("Next.").await.matches("Shipped.").count(), 1);
}

pub async fn a_post_past_its_deadline_does_not_leave(service: impl Service) {
    let (bot, post) = Bot::greeted(service, "Late.").await;
    let expired = Attempt { deadline: Instant::now(), ..attempt() };
    let outcome = bot.voice().post(&post, &call(Value::Null), &expired).await;
    assert!(matches!(outcome, Err(Fault::Retry { .. })), "{outcome:?}");
    bot.voice().post(&Post { text: "Next.".into(), ..post }, &call(Value::Null), &attempt()).await.unwrap();
    assert!(!bot.heard("Next.").await.contains("Late."));
}

pub async fn a_long_post_loses_nothing_silently(service: impl Service) {
    let (bot, post) = Bot::greeted(service, "").await;
    let say = async |name: &str, lines| {
        let text = (1..=lines).map(|number| format!("{name} {number}: schöne Grüße, 再见.\n")).collect();
        bot.voice().post(&Post { text, ..post.clone() }, &call(Value::Null), &attempt()).await
    };
    say("Line", 300).await.unwrap();
    let heard = bot.heard("Line 300:").await;
    assert!(
        (1..=300).all(|number| heard.matches(&format!("Line {number}: schöne Grüße, 再见.")).count() == 1)
    );

    // Past what any of the services takes, it is refused, or cut with a word about that.
    match say("Row", 12_000).await {
        Ok(_) => assert!(bot.heard("too long").await.contains("Row 1:")),
        Err(Fault::Refused(_)) => assert!(!bot.service.heard().await.concat().contains("Row 1:")),
        Err(fault) => panic!("{fault:?}"),
    }
}

pub async fn a_file_over_the_limit_leaves_its_name_and_the_reason(service: impl Service) {
    let bot = Bot::start(service).await;
    let text = ".".repeat(ATTACHMENT_LIMIT + 1);
    bot.service.send_file("large.txt", &text).await;
    bot.service.send_file("fits.txt", &text[1..]).await;
    let messages = eventually("both files", async || Some(bot.messages()).filter(|all| all.len() == 2)).await;
    let files: Vec<_> = messages.into_iter().flat_map(|event| event.message.unwrap().attachments).collect();

    let [large, fits] = &files[..] else { panic!("{files:?}") };
    assert_eq!([&large.name, &fits.name, &fits.media_type], ["large.txt", "fits.txt", "text/plain"]);
    assert!(large.content.as_ref().is_err_and(|why| why.contains("limit")), "{large:?}");
    assert_eq!(fits.content.as_deref(), Ok(&text.as_bytes()[1..]));
}

pub async fn mentions_are_inert(service: impl Service) {
    let mentions = service.mentions();
    let (bot, post) = Bot::greeted(service, &format!("{mentions}\n\nThat is all.")).await;
    let post = Post { speaker: Some("release".into()), title: Some(mentions), ..post };
    bot.voice().post(&post, &call(Value::Null), &attempt()).await.unwrap();
    bot.heard("That is all.").await;
    assert_eq!(bot.service.pings().await, [""; 0]);
}

fn file(name: &str, media_type: &str, content: &[u8]) -> File {
    File {
        id: "F-7".into(),
        name: name.into(),
        media_type: media_type.into(),
        content: content.to_vec().into(),
    }
}

pub async fn files_arrive_unchanged_under_safe_names(service: impl Carrier) {
    let (bot, post) = Bot::greeted(service, "Here they are.").await;
    let every_byte = Vec::from_iter(0..=255);
    let files = vec![
        file("fix.patch", "text/x-diff", "-a\r\n+ä\n.\n".as_bytes()),
        file("../../.profile", "image/png", &every_byte),
        file("a\r\n\"@room\u{202e}fdp.exe", "text/html\r\nBcc: eve", b"<b>"),
        file("..", "message/rfc822", b"Subject: Hi\n\nHello"),
        file(&format!("{}.log", "x".repeat(999)), "", b"."),
    ];
    let (post, ours) = (Post { files, ..post }, call(Value::Null));
    bot.voice().post(&post, &ours, &attempt()).await.unwrap();
    bot.heard("Here they are.").await;
    let (names, contents): (Vec<_>, Vec<_>) = bot.service.files().await.into_iter().unzip();
    assert_eq!(contents, Vec::from_iter(post.files.iter().map(|file| file.content.to_vec())));
    assert_eq!(names[..4], ["fix.patch", "profile", "a____room_fdp.exe", "F-7"]);
    assert!(names[4].len() < 255 && names[4].ends_with("x.log"), "{}", names[4]);
    assert!(!matches!(bot.voice().find(&post, &ours).await.unwrap(), Seen::Absent(_)));
    assert_eq!(bot.service.pings().await, [""; 0]);
}

pub async fn a_file_is_sent_once_across_a_crash(service: impl Carrier) {
    let (mut bot, post) = Bot::greeted(service, "Here it is.").await;
    let report = "All well. ".repeat(300).into_bytes();
    let post = Post { files: vec![file("report.txt", "text/plain", &report)], ..post };
    let (ours, attempt) = (call(Value::Null), attempt());
    let withheld = bot.service.withhold_answer();
    tokio::select! {
        () = withheld => {}
        outcome = bot.voice().post(&post, &ours, &attempt) => panic!("it was answered: {outcome:?}"),
    }
    bot.crash().await;
    bot.run().await;

    bot.heard("Here it is.").await;
    let is_found = matches!(bot.voice().find(&post, &ours).await.unwrap(), Seen::Present(_));
    assert!(!is_found || !bot.service.files().await.is_empty(), "its words alone are not the post");
    if matches!(bot.voice().manners().recovery, Recovery::Safe | Recovery::KeyedFor(_)) {
        for _ in 0..2 {
            bot.voice().post(&post, &ours, &attempt).await.unwrap();
        }
    }
    assert_eq!(bot.heard("Here it is.").await.matches("Here it is.").count(), 1);
    assert_eq!(bot.service.files().await, [("report.txt".into(), report)]);
}

pub async fn a_file_too_large_to_send_stops_its_whole_post(service: impl Carrier) {
    let (bot, post) = Bot::greeted(service, "Here it is.").await;
    let large = Post { files: vec![file("core", "", &vec![0; 51 << 20])], ..post.clone() };
    let outcome = bot.voice().post(&large, &call(Value::Null), &attempt()).await;
    assert!(
        matches!(&outcome, Err(Fault::Refused(why)) if why.contains("F-7") && why.contains("limit")),
        "{outcome:?}"
    );
    bot.voice().post(&Post { text: "Next.".into(), ..post }, &call(Value::Null), &attempt()).await.unwrap();
    assert!(!bot.heard("Next.").await.contains("Here it is."));
}
