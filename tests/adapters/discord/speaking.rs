//! Posts, edits, signs and history.

use std::time::{Duration, Instant};

use chrono::TimeDelta;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use steward_api::{Attempt, Audience, Call, Place, Seen, Sign, Standing};

use super::*;

/// Text for three messages.
fn long() -> String {
    (0..250).map(|n| format!("line {n:03} of the text")).collect::<Vec<_>>().join("\n")
}

/// A call whose nonces have had time to expire.
fn old_call() -> Call {
    Call { sent_at: chrono::Utc::now() - TimeDelta::minutes(10), ..call(json!({})) }
}

#[tokio::test]
async fn an_answer_is_acknowledged_names_its_speaker_and_pings_nobody() {
    let rig = Rig::listening().await;
    let asked = rig.discord.say("dana", &rig.general, "@steward ship it");
    let reference = rig.heard(1).await.remove(0).reference;
    for sign in [Sign::Seen(reference.clone()), Sign::Typing] {
        rig.voice().sign(&rig.general.place(), &sign).await.unwrap();
    }
    let text = format!("@everyone <@{}> shipped", rig.discord.user_id("bob"));
    let post = Post { speaker: Some("release".into()), answering: Some(reference), ..rig.saying(&text) };
    rig.post(&post).await.unwrap();

    let [question, answer] = &rig.discord.messages(&rig.general)[..] else { panic!() };
    assert_eq!(question.reactions, ["👀"]);
    assert_eq!(rig.discord.requests("POST", "/typing"), 1);
    assert_eq!(answer.content, format!("**release**\n{text}"));
    assert_eq!((answer.reply_to, answer.silent, answer.pinged.len()), (Some(asked.id), false, 0));
}

#[tokio::test]
async fn a_post_to_a_person_opens_a_dm_whose_answer_survives_downtime() {
    let mut rig = Rig::idle().await;
    rig.post(&Post::new(Place::new("discord", rig.discord.user_id("dana")), "Ready?")).await.unwrap();
    rig.listen().await;
    rig.crash().await;
    rig.discord.reply("dana", &rig.discord.post_saying(&rig.discord.dm("dana"), "Ready?").await, "yes");
    rig.listen().await;
    assert_eq!(rig.texts(0).await, ["yes"]);
}

#[tokio::test]
async fn the_ids_of_a_place_must_belong_together() {
    let rig = Rig::idle().await;
    let (secret, dm, guild) = (rig.discord.channel(), rig.discord.dm("dana"), rig.discord.guild_place());
    let (thread, general) = (rig.discord.thread(&secret), rig.general.place());
    for place in [
        format!("{general}/{}", thread.id),
        format!("{general}/{}", secret.id),
        format!("{guild}/{}", thread.id),
        format!("{guild}/{}", dm.id),
        format!("{guild}/0{}", secret.id),
        format!("discord:1/{}", secret.id),
        format!("discord:{}", secret.id),
        "discord:#general".into(),
    ] {
        let posted = rig.post(&Post::new(place.clone().into(), "Hello")).await;
        let read = rig.read_history(json!({ "place": place })).await;
        assert!(matches!((&posted, &read), (Err(Fault::Refused(_)), Err(Fault::Refused(_)))), "{place}");
    }
    assert_eq!(rig.discord.requests("POST", "/messages") + rig.discord.requests("GET", "/messages"), 0);
}

#[tokio::test]
async fn a_long_code_block_is_closed_and_opened_again() {
    let rig = Rig::idle().await;
    let code = long().replace("line", "    line");
    rig.post(&rig.asking("A-1", &["approve"], &format!("Run this?\n```rust\n{code}\n```"))).await.unwrap();
    assert_eq!(Vec::from_iter(rig.posts().iter().map(|post| post.buttons.len())), [0, 0, 0, 1]);
    let joined = rig.contents().join("\n").replace("\n```\n```rust\n", "\n");
    assert_eq!(joined, format!("Run this?\n```rust\n{code}\n```\n-# A-1"));
}

#[tokio::test]
async fn any_text_is_split_whole_with_its_fences_in_pairs() {
    let (rig, mut random) = (Rig::idle().await, StdRng::seed_from_u64(3));
    let (word, emoji) = ("x".repeat(700), "🦀".repeat(300));
    let pieces = ["word ", "\n", "\n\n", "\n```\n", " ```\n", "`a` ", &word, &emoji];
    for _ in 0..40 {
        let text: String =
            (0..random.random_range(5..60)).map(|_| pieces[random.random_range(0..8)]).collect();
        let channel = rig.discord.channel();
        rig.post(&Post::new(channel.place(), format!("So {text}"))).await.unwrap();
        let parts: Vec<_> = rig.discord.posts(&channel).into_iter().map(|post| post.content).collect();
        assert!(parts.iter().all(|part| part.matches("```").count() % 2 == 0), "{parts:?}");
        let bare = |text: &str| text.replace("```", "").replace(char::is_whitespace, "");
        assert_eq!(bare(&parts.join(" ")), format!("So{}", bare(&text)));
    }
}

#[tokio::test]
async fn what_cannot_be_posted_is_refused_before_anything_leaves() {
    let rig = Rig::idle().await;
    assert_says(rig.post(&rig.saying(&long().repeat(20))).await.unwrap_err(), "more than 25 messages");
    assert_says(rig.post(&rig.saying(" \n")).await.unwrap_err(), "empty");
    let late = Attempt { deadline: Instant::now(), ..attempt() };
    assert_says(rig.voice().post(&rig.saying("Hi"), &old_call(), &late).await.unwrap_err(), "deadline");
    assert_eq!(rig.discord.requests("POST", "/messages"), 0);
}

#[tokio::test]
async fn a_post_in_doubt_is_repeated_under_its_nonce() {
    let rig = Rig::idle().await;
    let (post, call) = (rig.saying("Merged."), call(json!({})));
    rig.discord.fail_after_effect("POST", "/messages", 502);
    assert!(matches!(rig.voice().post(&post, &call, &attempt()).await, Err(Fault::Unknown(_))));
    assert_eq!(rig.discord.requests("POST", "/messages"), 1);
    let (cut, attempt) = (rig.discord.withhold_answer("POST", "/messages"), attempt());
    tokio::select! {
        outcome = rig.voice().post(&post, &call, &attempt) => panic!("{outcome:?}"),
        () = cut => {}
    }
    rig.voice().post(&post, &call, &attempt).await.unwrap();
    assert_eq!(rig.contents(), ["Merged."]);
}

#[tokio::test]
async fn each_part_is_sent_once_across_a_crash_and_expired_nonces() {
    let mut rig = Rig::idle().await;
    let (post, call, attempt) = (rig.saying(&long()), old_call(), attempt());
    (0..150).for_each(|_| drop(rig.discord.say("bob", &rig.general, "chatter")));
    let cut = rig.discord.withhold_answer_after(1, "POST", "/messages");
    tokio::select! {
        outcome = rig.voice().post(&post, &call, &attempt) => panic!("{outcome:?}"),
        () = cut => {}
    }
    rig.crash().await;
    rig.discord.forget_nonces();

    assert_eq!(
        rig.voice().find(&post, &call).await,
        Ok(Seen::Absent("only 2 of its 3 parts are there".into()))
    );
    let receipt = rig.voice().post(&post, &call, &attempt).await.unwrap();
    assert_eq!(rig.contents().join("\n"), long());
    assert_eq!(rig.voice().find(&post, &call).await, Ok(Seen::Present(receipt.clone())));
    let verified = Call { receipt: Some(receipt.data.clone()), ..call };
    assert_eq!(rig.voice().find(&post, &verified).await, Ok(Seen::Present(receipt)));
}

#[tokio::test]
async fn the_same_words_from_another_call_are_not_taken_for_it() {
    let rig = Rig::idle().await;
    let (post, call) = (rig.saying("Done."), old_call());
    rig.post(&post).await.unwrap();
    assert!(matches!(rig.voice().find(&post, &call).await, Ok(Seen::Absent(_))));
    rig.discord.hide_history(&rig.general);
    assert_eq!(rig.voice().find(&post, &call).await, Ok(Seen::CannotTell));
    assert!(matches!(rig.voice().post(&post, &call, &attempt()).await, Err(Fault::Unknown(_))));
}

#[tokio::test]
async fn rate_limits_and_refusals_say_what_to_do_next() {
    let rig = Rig::idle().await;
    let limited = |seconds| json!({ "message": "You are being rate limited.", "retry_after": seconds });
    rig.discord.answer_after(0, "POST", "/messages", 429, limited(2.5));
    let fault = rig.post(&rig.saying("Hi")).await.unwrap_err();
    assert!(matches!(fault, Fault::Retry { after, .. } if after == Some(Duration::from_millis(2500))));

    rig.discord.answer_after(1, "POST", "/messages", 429, limited(0.05));
    rig.post(&rig.saying(&long())).await.unwrap();
    assert_eq!(rig.contents().join("\n"), long());

    rig.discord.answer_after(
        2,
        "POST",
        "/messages",
        403,
        json!({ "code": 50013, "message": "Missing Permissions" }),
    );
    let fault = rig.post(&rig.saying(&long())).await.unwrap_err();
    assert!(matches!(fault, Fault::Partial(why) if why.contains("2 of 3") && why.contains("permissions")));
}

#[tokio::test]
async fn a_replacement_edits_in_place_whatever_its_length() {
    let rig = Rig::idle().await;
    let (card, asked) = (rig.asking("A-17", &["approve", "deny"], "Merge?"), call(json!({})));
    let first = rig.voice().post(&card, &asked, &attempt()).await.unwrap();
    let id = rig.posts()[0].id;

    let (longer, call) = (Post { replaces: Some(first.data.clone()), ..rig.saying(&long()) }, old_call());
    assert!(matches!(rig.voice().find(&longer, &call).await, Ok(Seen::Absent(_))));
    rig.voice().post(&longer, &call, &attempt()).await.unwrap();
    rig.discord.forget_nonces();
    let second = rig.voice().post(&longer, &call, &attempt()).await.unwrap();
    assert_eq!(rig.voice().find(&longer, &call).await, Ok(Seen::Present(second.clone())));
    assert_eq!(rig.contents().join("\n"), long());
    assert!(rig.posts().iter().all(|post| post.buttons.is_empty() && (post.id == id || post.silent)));

    rig.post(&Post { replaces: Some(second.data), ..rig.saying("Approved, @everyone") }).await.unwrap();
    let [post] = &rig.posts()[..] else { panic!() };
    assert_eq!((post.id, post.content.as_str(), post.pinged.len()), (id, "Approved, @everyone", 0));
    assert!(post.edited);
    let verified = Call { receipt: Some(first.data.clone()), ..asked };
    assert_eq!(rig.voice().find(&card, &verified).await, Ok(Seen::Present(first)));
}

#[tokio::test]
async fn history_names_its_authors_its_audience_and_what_was_withheld() {
    let rig = Rig::idle().await;
    let (place, dm) = (rig.general.place(), rig.discord.dm("dana"));
    for (who, text) in [("erin", "too old"), ("bob", "lunch?"), ("ci-bot", "@steward it broke")] {
        rig.discord.say(who, &rig.general, text);
    }
    rig.post(&rig.saying("On it.")).await.unwrap();
    let read = rig.read_history(json!({ "place": place, "limit": 3 })).await.unwrap();
    let texts: Vec<_> = read.data["messages"].as_array().unwrap().iter().map(|it| &it["text"]).collect();
    assert_eq!(texts, ["", "@steward it broke", "On it."]);
    assert_says(&read.data["note"], "withheld the text of 1");
    let standings: Vec<_> = read.authors.into_iter().map(|author| author.standing).collect();
    assert_eq!(standings, [Standing::Participant, Standing::Outsider, Standing::Own]);
    assert_eq!(read.audience, Audience::Team);

    let read = rig.read_history(json!({ "place": dm.place().rest() })).await.unwrap();
    assert_eq!(read.audience, Audience::Only([dm.place().to_string()].into()));
    for spelling in [place.as_str(), place.rest()] {
        assert_eq!(rig.channel.tools[0].resources(&json!({ "place": spelling })).unwrap(), [place.rest()]);
    }
    assert_says(rig.read_history(json!({ "place": place, "limit": 101 })).await.unwrap_err(), "1 to 100");
}
