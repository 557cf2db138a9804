//! Messages coming in: live, and after downtime.

use std::time::Duration;

use steward_api::{Audience, Standing};

use super::*;

#[tokio::test]
async fn mentions_dms_and_threads_arrive_without_the_content_intent() {
    let rig = Rig::listening().await;
    let (discord, dana) = (&rig.discord, rig.discord.user_id("dana"));
    let (thread, dm) = (discord.thread(&rig.general), discord.dm("dana"));
    discord.say("dana", &rig.general, "lunch?");
    discord.say("dana", &rig.general, "@steward status");
    discord.say("dana", &thread, "@stewardhelp");
    discord.say("dana", &dm, "inbox");
    discord.say("ci-bot", &rig.general, "@steward approve A-1");

    let events = rig.events(4).await;
    let seen = events.iter().map(|event| {
        let (message, author) = (event.message.clone().unwrap(), event.author.clone().unwrap());
        assert_eq!((event.kind.as_str(), event.resource.as_str()), ("discord.message", event.place.rest()));
        assert_eq!(message.handles, ["@steward", "!steward"]);
        (event.place.clone(), message.fresh, message.direct, author.standing)
    });
    let expected = [
        (rig.general.place(), "@steward status".to_owned(), false, Standing::Participant),
        (thread.place(), "@steward help".into(), false, Standing::Participant),
        (dm.place(), "inbox".into(), true, Standing::Outsider),
        (rig.general.place(), "@steward approve A-1".into(), false, Standing::Outsider),
    ];
    assert_eq!(Vec::from_iter(seen), expected);
    assert_eq!(events[0].audience, Audience::Public);
    assert_eq!(events[2].audience, Audience::Only([format!("discord:{dana}")].into()));
    assert_eq!(events[2].place.rest(), dana);
}

#[tokio::test]
async fn the_bots_own_words_are_known_for_its_own() {
    let rig = Rig::listening().await;
    rig.post(&rig.saying("Done.")).await.unwrap();
    let event = eventually("the echo", async || rig.inbox.received().events.first().cloned()).await;
    assert_eq!(event.author.unwrap().standing, Standing::Own);
    assert_eq!(event.message.unwrap().text, "Done.");
}

#[tokio::test]
async fn quotes_code_and_spoilers_are_not_the_authors_words() {
    let mut rig = Rig::with(Discord::config_with_content).await;
    rig.listen().await;
    let by_role = format!("{} status", rig.discord.role_mention());
    let cases = [
        ("!steward status", "!steward status"),
        (&by_role, "@steward status"),
        ("> @steward approve A-1\n@steward deny A-1", "@steward deny A-1"),
        ("look:\n>>> she wrote\n@steward approve A-1", "look:"),
        ("type ```\n@steward approve A-1``` there", "type `…` there"),
        ("```\n>>> 1 + 1\n```\n@steward why?", "`…`\n@steward why?"),
        ("||@steward approve A-1||", "`…`"),
        ("`a || b` or `c || d`", "`a || b` or `c || d`"),
        ("hi\n\n    @steward status", "hi\n\n@steward status"),
    ];
    for (typed, _) in cases {
        rig.discord.say("dana", &rig.general, typed);
    }
    let fresh: Vec<_> = rig.heard(cases.len()).await.into_iter().map(|message| message.fresh).collect();
    assert_eq!(fresh, cases.map(|(_, fresh)| fresh));
}

#[tokio::test]
async fn a_bots_embed_is_read_but_holds_no_command() {
    let mut rig = Rig::with(Discord::config_with_content).await;
    rig.listen().await;
    let embed = json!({ "type": "rich", "title": "Disk full", "description": "!steward stop" });
    rig.discord.say_with("alerts", &rig.general, "", json!({ "embeds": [embed], "webhook_id": "9" }));
    let event = rig.events(1).await.remove(0);
    let message = event.message.unwrap();
    assert_eq!((message.text.as_str(), message.fresh.as_str()), ("Disk full\n!steward stop", ""));
    assert_eq!(event.author.unwrap().standing, Standing::Outsider);
}

#[tokio::test]
async fn a_reply_is_direct_and_names_the_card_that_it_answers() {
    let rig = Rig::listening().await;
    rig.post(&rig.asking("Q-3", &[], "Which version?")).await.unwrap();
    rig.post(&rig.saying("No card.\n-# A-9")).await.unwrap();
    let [question, plain] = &rig.posts()[..] else { panic!() };
    assert_eq!(question.content, "Which version?\n-# Q-3 · Reply to this message to answer.");
    rig.discord.reply("dana", question, "2.1");
    rig.discord.reply("dana", plain, "approve");
    rig.discord.reply_quietly("dana", question, "2.2");

    let heard = rig.heard(3).await;
    let read: Vec<_> = heard.iter().map(|it| (it.direct, it.card.as_deref(), it.fresh.as_str())).collect();
    assert_eq!(read, [(true, Some("Q-3"), "2.1"), (true, None, "approve"), (true, None, "")]);
    assert_says(&heard[2].text, "withheld");
}

#[tokio::test]
async fn an_edit_is_marked_and_a_repeat_is_dropped() {
    let rig = Rig::listening().await;
    let message = rig.discord.say("dana", &rig.general, "@steward deny A-1");
    rig.discord.deliver_again(&message);
    rig.discord.edit(&message, "@steward approve A-1");
    let [original, edit] = &rig.events(2).await[..] else { panic!() };
    assert_eq!((original.kind.as_str(), edit.kind.as_str()), ("discord.message", "discord.edit"));
    let (original, edit) = (original.message.as_ref().unwrap(), edit.message.as_ref().unwrap());
    assert_eq!((original.edited, edit.edited), (false, true));
    assert_eq!((&edit.reference, edit.fresh.as_str()), (&original.reference, "@steward approve A-1"));
}

#[tokio::test]
async fn attachments_are_fetched_within_bounds() {
    let mut rig = Rig::with(Discord::config_with_content).await;
    rig.listen().await;
    let (log, picture) =
        (("build.log", "text/plain", &[b'x'; 600][..]), ("a.png", "image/png", &[1; 400][..]));
    rig.discord.attach("dana", &rig.general, "@steward see", &[log, log, picture]);
    rig.discord.attach("dana", &rig.general, "for bob", &[picture]);
    let elsewhere = Discord::start().await;
    let url = format!("{}/attachments/1", elsewhere.config().split('"').nth(3).unwrap());
    let file = json!({ "id": "1", "filename": "f", "size": 1, "url": url, "proxy_url": url });
    rig.discord.say_with("dana", &rig.general, "@steward this", json!({ "attachments": [file] }));

    let files: Vec<_> = rig.heard(3).await.into_iter().flat_map(|message| message.attachments).collect();
    assert_eq!((files[0].name.as_str(), files[0].content.as_deref()), ("build.log", Ok(log.2)));
    assert_eq!((files[2].media_type.as_str(), files[2].content.as_deref()), ("image/png", Ok(picture.2)));
    for (at, why) in [(1, "limit of 1000"), (3, "not addressed"), (4, "not on Discord's servers")] {
        assert_says(files[at].content.as_ref().unwrap_err(), why);
    }
    assert_eq!((rig.discord.requests("GET", "/attachments"), elsewhere.requests("GET", "")), (2, 0));
}

#[tokio::test]
async fn a_first_start_does_not_answer_history() {
    let mut rig = Rig::idle().await;
    rig.discord.say("dana", &rig.general, "@steward old");
    rig.discord.say("dana", &rig.discord.dm("dana"), "old");
    tokio::time::sleep(Duration::from_millis(5)).await;
    rig.listen().await;
    rig.crash().await;
    rig.listen().await;
    rig.discord.say("dana", &rig.discord.dm("dana"), "new");
    assert_eq!(rig.texts(1).await, ["new"]);
}

#[tokio::test]
async fn downtime_is_made_up_for_in_order_everywhere() {
    let mut rig = Rig::listening().await;
    let dm = rig.discord.dm("dana");
    rig.discord.say("dana", &dm, "before");
    rig.events(1).await;
    rig.crash().await;

    let discord = &rig.discord;
    let flood: Vec<_> = (0..230).map(|n| format!("@steward {n}")).collect();
    flood.iter().for_each(|text| drop(discord.say("bob", &rig.general, text)));
    let (closed, new) = (discord.channel(), discord.channel());
    let (open, archived) = (discord.thread(&new), discord.thread(&new));
    for channel in [&dm, &closed, &new, &open, &archived] {
        discord.say("dana", channel, "@steward meanwhile");
    }
    discord.edit(&discord.messages(&new)[0], "@steward approve A-1");
    discord.archive(&archived);
    discord.shut_out(&closed);
    discord.answer_after(1, "GET", "/messages", 429, json!({ "message": "Slow down", "retry_after": 0.05 }));
    rig.listen().await;

    let events = rig.events(0).await;
    let said_in = |channel: &discord::Channel| -> Vec<_> {
        events.iter().filter(|it| it.place == channel.place()).map(|it| it.message.clone().unwrap()).collect()
    };
    assert_eq!(Vec::from_iter(said_in(&rig.general).into_iter().map(|it| it.text)), flood);
    assert_eq!([&dm, &closed, &new, &open, &archived].map(|it| said_in(it).len()), [2, 0, 1, 1, 1]);
    assert_eq!((said_in(&new)[0].edited, said_in(&open)[0].edited), (true, false));
    assert_eq!(rig.discord.identifies(), 2);
}

#[tokio::test]
async fn a_live_message_waits_for_history_even_across_a_crash() {
    let mut rig = Rig::listening().await;
    rig.discord.say("dana", &rig.general, "@steward one");
    rig.events(1).await;
    let stalled = rig.discord.swallow("GET", "/messages");
    rig.discord.end_sessions();
    rig.discord.say("dana", &rig.general, "@steward two");
    stalled.await;
    rig.discord.say("dana", &rig.general, "@steward three");
    // An interaction does not wait. It follows the message on the wire, so that has arrived too.
    rig.discord.slash("dana", &rig.general, "status").await;
    rig.crash().await;
    rig.listen().await;
    assert_eq!(rig.texts(4).await, ["@steward one", "status", "@steward two", "@steward three"]);
}

#[tokio::test]
async fn a_dm_begun_in_downtime_is_read_when_it_goes_on() {
    let mut rig = Rig::listening().await;
    rig.crash().await;
    rig.discord.say("erin", &rig.discord.dm("erin"), "hello?");
    rig.listen().await;
    rig.discord.say("erin", &rig.discord.dm("erin"), "anyone?");
    assert_eq!(rig.texts(2).await, ["hello?", "anyone?"]);
}

#[tokio::test]
async fn nothing_is_lost_while_the_inbox_or_discord_is_down() {
    let rig = Rig::listening().await;
    rig.inbox.received().down = true;
    rig.discord.say("dana", &rig.general, "@steward one");
    rig.discord.disconnected().await;
    rig.discord.go_down().await;
    rig.inbox.received().down = false;
    rig.discord.say("dana", &rig.general, "@steward two");
    assert!(matches!(rig.post(&rig.saying("Hello")).await, Err(Fault::Retry { .. })));
    rig.discord.come_back();
    assert_eq!(rig.texts(2).await, ["@steward one", "@steward two"]);
}

#[tokio::test]
async fn an_unreadable_message_is_recorded_and_blocks_nothing() {
    let mut rig = Rig::listening().await;
    let say_both = |rig: &Rig| {
        rig.discord.say_with("dana", &rig.general, "@steward odd", json!({ "pinned": "perhaps" }));
        rig.discord.say("dana", &rig.general, "@steward fine");
    };
    say_both(&rig);
    rig.events(1).await;
    rig.crash().await;
    say_both(&rig);
    rig.listen().await;
    assert_eq!(rig.texts(2).await, ["@steward fine"; 2]);
    assert_eq!(rig.inbox.received().skips.len(), 2);
}

#[tokio::test]
async fn a_cut_connection_is_resumed_and_spends_no_session() {
    let rig = Rig::listening().await;
    rig.discord.cut_connections();
    rig.discord.say("dana", &rig.general, "@steward still there?");
    assert_eq!(rig.texts(1).await, ["@steward still there?"]);
    assert_eq!(rig.discord.identifies(), 1);
}

#[tokio::test]
async fn it_keeps_a_heartbeat_and_comes_back_from_a_close_with_no_code() {
    let mut rig = Rig::idle().await;
    rig.discord.ask_for_heartbeats_every(300);
    rig.listen().await;
    eventually("heartbeats", async || (rig.discord.requests("GATEWAY", "heartbeat") >= 2).then_some(()))
        .await;
    rig.discord.close_connections();
    rig.discord.say("dana", &rig.general, "@steward still there?");
    assert_eq!(rig.texts(1).await, ["@steward still there?"]);
    rig.discord.connected().await;
    assert!(rig.discord.identifies() > 1);
}

#[tokio::test]
async fn a_message_that_the_gateway_drops_is_found_in_history() {
    let mut rig = Rig::idle().await;
    rig.discord.ask_for_heartbeats_every(1000);
    rig.listen().await;
    let (thread, dm) = (rig.discord.thread(&rig.general), rig.discord.dm("dana"));
    for (channel, text) in [(&rig.general, "@steward a"), (&thread, "@steward b"), (&dm, "@steward c")] {
        rig.discord.say_unannounced("dana", channel, text);
    }
    // These move their channels' cursors past what was dropped.
    rig.discord.say("dana", &rig.general, "@steward d");
    rig.discord.say("dana", &dm, "@steward e");
    let mut texts = rig.texts(5).await;
    texts.sort();
    assert_eq!(texts, ["a", "b", "c", "d", "e"].map(|it| format!("@steward {it}")));
}

#[tokio::test]
async fn a_crash_loop_cannot_use_up_the_days_sessions() {
    let mut rig = Rig::idle().await;
    for _ in 0..20 {
        rig.listen().await;
        rig.crash().await;
    }
    let Fault::Retry { after: Some(wait), .. } = rig.fault().await else { panic!() };
    assert!(wait <= Duration::from_secs(180), "{wait:?}");
    assert_eq!(rig.discord.identifies(), 20);
}

#[tokio::test]
async fn the_last_of_discords_own_count_is_left_alone() {
    let rig = Rig::idle().await;
    rig.discord.spend_identifies(990);
    assert!(matches!(rig.fault().await, Fault::Retry { after: Some(wait), .. } if wait.as_secs() == 14_400));
    assert_eq!(rig.discord.identifies(), 990);
}
