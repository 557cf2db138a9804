use std::time::{Duration, Instant};

use serde_json::{Value, json};
use steward_api::{Attempt, Audience, Card, Fault, Place, Post, Seen, Sign, Standing};

use super::{Rig, request};
use crate::support::matrix::BOT;
use crate::support::seam::{attempt, call};

const SEND: &str = "/send/m.room.";

#[tokio::test]
async fn steward_has_good_manners_and_posts_once() {
    let rig = Rig::listening().await;
    let (matrix, voice) = (&rig.matrix, rig.voice());
    let room = rig.enter(matrix.room(&["dana"]).await).await;
    let asked = matrix.mention("dana", &room, "How is it going?").await;
    let reference = rig.message(&asked).await.reference;

    for sign in [Sign::Seen(reference.clone()), Sign::Seen(reference.clone()), Sign::Typing] {
        voice.sign(&room.place(), &sign).await.unwrap();
    }
    assert_eq!(matrix.messages(&room).await[0].reactions, [(BOT.into(), "👀".into())]);
    assert!(matrix.is_typing(&room).await);

    let text = "**Fine**, @room <b>[Dana](https://matrix.to/#/@dana:localhost)</b>";
    let answering = Some(reference);
    rig.post(&Post { speaker: Some("release".into()), answering, ..Post::new(room.place(), text) }).await;
    let answer = matrix.until_posted(&room, "Fine").await;
    assert_eq!(
        answer.content["formatted_body"],
        "<p><strong>release</strong></p>\n<p><strong>Fine</strong>, @room &lt;b&gt;Dana&lt;/b&gt;</p>\n"
    );
    assert_eq!((&answer.content["msgtype"], &answer.content["m.mentions"]), (&json!("m.notice"), &json!({})));
    assert_eq!(answer.content["m.relates_to"]["m.in_reply_to"]["event_id"], asked);
    assert!(!matrix.is_typing(&room).await);
    let own = rig.event(&answer.id).await;
    assert_eq!((own.author.unwrap().standing, own.message), (Standing::Own, None));
    assert!(rig.message(&matrix.reply("dana", &room, &answer.id, "Thanks").await).await.direct);
    assert!(!rig.message(&matrix.say_in_thread("dana", &room, &asked, "Hm").await).await.direct);

    let (post, once) = (Post::new(room.thread(&asked), "Just once"), call(Value::Null));
    let late = Attempt { deadline: Instant::now(), ..attempt() };
    assert!(matches!(voice.post(&post, &once, &late).await, Err(Fault::Retry { .. })));
    matrix.answer_next("PUT", SEND, 429);
    let limited = voice.post(&post, &once, &attempt()).await;
    assert!(matches!(limited, Err(Fault::Retry { after, .. }) if after == Some(Duration::from_secs(2))));
    let forged =
        json!({ "msgtype": "m.notice", "body": "Forged", "steward.mark": format!("{}-0", once.marker) });
    matrix.send("dana", &room, forged).await;
    assert!(matches!(voice.find(&post, &once).await, Ok(Seen::Absent(_))));
    matrix.fail_after_effect("PUT", SEND, 502);
    assert!(matches!(voice.post(&post, &once, &attempt()).await, Err(Fault::Unknown(_))));
    let found = voice.find(&post, &once).await.unwrap();
    assert_eq!(found, Seen::Present(voice.post(&post, &once, &attempt()).await.unwrap()));
    let posts = matrix.posts(&room).await;
    assert_eq!((posts.len(), &posts[1].content["m.relates_to"]["event_id"]), (2, &json!(asked)));

    // A long post is cut off after its first part.
    let (long, once) = (Post::new(room.place(), "word ".repeat(6000)), call(Value::Null));
    let first = format!("{SEND}message/{}-", once.marker);
    let (second, attempt) = (matrix.swallow("PUT", &format!("{first}1")), attempt());
    tokio::select! {
        () = second => {}
        outcome = voice.post(&long, &once, &attempt) => panic!("{outcome:?}"),
    }
    assert_eq!(voice.find(&long, &once).await, Ok(Seen::Absent("only 1 of 2 parts are there".into())));
    let receipt = voice.post(&long, &once, &attempt).await.unwrap();
    let parts = async || matrix.posts(&room).await.split_off(2).into_iter().map(|part| part.body);
    assert_eq!(parts().await.collect::<String>(), long.text);
    rig.post(&Post { replaces: Some(receipt.data), ..Post::new(room.place(), "Short") }).await;
    assert_eq!(parts().await.collect::<Vec<_>>(), ["Short", "…"]);
}

#[tokio::test]
async fn a_request_is_answered_in_an_encrypted_dm() {
    let rig = Rig::listening().await;
    let matrix = &rig.matrix;
    let place = Place::new("matrix", matrix.user_id("dana"));
    let receipt = rig.post(&request(place.clone())).await;
    let dm = matrix.dm("dana").await;
    let card = matrix.until_posted(&dm, "May I merge?").await;
    let hints =
        "React with ✅ to approve or ❌ to deny, or write `!steward approve A-17` or `!steward deny A-17`.";
    assert_eq!(card.body, format!("May I merge?\n\n{hints}"));

    for (key, choice) in [("👍🏽", Some("approve")), ("❌\u{fe0f}", Some("deny")), ("🎉", None)] {
        let event = rig.event(&matrix.react("dana", &dm, &card.id, key).await).await;
        let answer = event.message.map(|message| (message.fresh, message.card.unwrap()));
        assert_eq!(answer, choice.map(|choice| (choice.into(), "A-17".into())));
    }
    let reply = rig.event(&matrix.reply("dana", &dm, &card.id, "approve").await).await;
    let only_dana = Audience::Only([place.to_string()].into());
    assert_eq!((&reply.place, &reply.audience), (&place, &only_dana));
    assert_eq!(reply.author.unwrap().standing, Standing::Outsider);
    assert_eq!(reply.message.unwrap().card.unwrap(), "A-17");
    let copy = matrix.send("dana", &dm, card.content.clone()).await;
    assert_eq!(rig.event(&matrix.react("dana", &dm, &copy, "✅").await).await.message, None);

    let decided = |replaces, text| Post { replaces: Some(replaces), ..Post::new(place.clone(), text) };
    let receipt = rig.post(&decided(receipt.data, "Approved.")).await;
    rig.post(&decided(receipt.data, "Approved by dana.")).await;
    assert_eq!(
        matrix.posts(&dm).await.iter().map(|post| &post.body).collect::<Vec<_>>(),
        ["Approved by dana."]
    );
    assert_eq!(rig.event(&matrix.react("dana", &dm, &card.id, "✅").await).await.message, None);
    let history = rig.history(json!({ "place": place })).await.unwrap();
    assert_eq!(
        (&history.data["messages"][0]["text"], history.audience),
        (&json!("Approved by dana."), only_dana)
    );

    let card = Some(Card { id: "Q-1".into(), choices: vec![], token: None });
    rig.post(&Post { card, ..Post::new(place.clone(), "Which?") }).await;
    let question = matrix.until_posted(&dm, "Which?\n\nTo answer, reply to this message").await;
    assert_eq!(
        rig.message(&matrix.reply("dana", &dm, &question.id, "Blue").await).await.card.unwrap(),
        "Q-1"
    );
    assert_eq!(rig.event(&matrix.react("dana", &dm, &question.id, "✅").await).await.message, None);

    let code: String = (0..3000).map(|n| format!("let x{n} = \"<é>\";\n")).collect();
    rig.post(&Post::new(place.clone(), format!("```rust\n{code}```"))).await;
    let parts = matrix.posts(&dm).await.split_off(2);
    let inside = |body: &str| body.strip_prefix("```rust\n").unwrap().strip_suffix("```").unwrap().to_owned();
    assert!(parts.len() > 1);
    assert_eq!(parts.iter().map(|part| inside(&part.body)).collect::<String>(), code);
    let too_long = Post::new(place.clone(), "x".repeat(200_001));
    assert!(matches!(
        rig.voice().post(&too_long, &call(Value::Null), &attempt()).await,
        Err(Fault::Refused(_))
    ));

    // With a third in it, the room is no longer hers alone.
    matrix.invite("dana", &dm, "bob").await;
    rig.post(&Post::new(place.clone(), "For your eyes only")).await;
    let new = matrix.dm("dana").await;
    assert_ne!(new.id, dm.id);
    matrix.until_posted(&new, "For your eyes only").await;
    let event = rig.event(&matrix.say("dana", &dm, "Hello, both").await).await;
    assert_eq!((event.resource, event.message.unwrap().direct), (dm.id, false));

    // A DM without encryption gets answers, and nothing else.
    let plain = rig.enter(matrix.open_dm("erin", false).await).await;
    let message = rig.message(&matrix.say("erin", &plain, "status").await).await;
    assert!(message.direct);
    rig.post(&Post { answering: Some(message.reference), ..Post::new(plain.place(), "All well") }).await;
    rig.post(&Post::new(plain.place(), "A secret")).await;
    matrix.until_posted(&matrix.dm("erin").await, "A secret").await;
    assert_eq!(matrix.posts(&plain).await.iter().map(|post| &post.body).collect::<Vec<_>>(), ["All well"]);
}
