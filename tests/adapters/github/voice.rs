use std::time::{Duration, Instant};

use serde_json::{Value, json};
use steward_api::{Attempt, Card, Fault, Place, Post, Seen};

use super::{Rig, assert_says, channel};
use crate::support::seam::{attempt, call};

fn post(place: String, text: &str) -> Post {
    let place = Place::new("github", place);
    Post::new(place, text)
}

/// With a post for a new issue, which is number 1.
async fn rig_and_post(text: &str) -> (Rig, Post) {
    let rig = Rig::start().await;
    let number = rig.github.open_issue("bob", "Hello", "").await;
    let post = post(format!("{}#{number}", rig.github.repo()), text);
    (rig, post)
}

#[tokio::test]
async fn a_post_shows_its_speaker_and_choices_and_pings_nobody() {
    let (rig, mut post) = rig_and_post("@dana-w must approve <!-- this -->").await;
    post.speaker = Some("release".into());
    let choices = vec!["approve".into(), "deny".into()];
    post.card = Some(Card { id: "A-17".into(), choices, token: Some("secret".into()) });
    rig.channel.voice.as_ref().unwrap().post(&post, &call(Value::Null), &attempt()).await.unwrap();

    let shown = "**release**\n\n@\u{200b}dana-w must approve &lt;!-- this -->\n\n\
        To answer, comment `@steward approve A-17` or `@steward deny A-17`.";
    assert_eq!(rig.github.comments(1).await, [("steward[bot]".into(), shown.into())]);
}

#[tokio::test]
async fn a_post_whose_answer_was_lost_is_found_but_a_copy_of_its_marker_is_not() {
    let (rig, post) = rig_and_post("Done.").await;
    let (voice, ours) = (rig.channel.voice.as_ref().unwrap(), call(Value::Null));
    let marker = format!("<!-- steward:{} -->\nDone.", ours.marker);
    rig.github.comment("mallory", 1, &marker).await;
    let quoting = Post { text: marker, ..post.clone() };
    voice.post(&quoting, &call(Value::Null), &attempt()).await.unwrap();
    for _ in 0..100 {
        rig.github.comment("erin", 1, "+1").await;
    }

    let attempt = attempt();
    tokio::select! {
        () = rig.github.swallow("POST", "/comments") => {}
        outcome = voice.post(&post, &ours, &attempt) => panic!("{outcome:?}"),
    }
    assert!(matches!(voice.find(&post, &ours).await, Ok(Seen::Absent(_))));
    tokio::select! {
        () = rig.github.withhold_answer("POST", "/comments") => {}
        outcome = voice.post(&post, &ours, &attempt) => panic!("{outcome:?}"),
    }
    assert!(matches!(voice.find(&post, &ours).await, Ok(Seen::Present(_))));
    assert_eq!(rig.github.requests("POST", "/comments"), 3);
}

#[tokio::test]
async fn a_failed_write_is_sent_once_and_says_whether_it_may_have_arrived() {
    let (rig, post) = rig_and_post("Hello").await;
    let say =
        async |attempt| rig.channel.voice.as_ref().unwrap().post(&post, &call(Value::Null), &attempt).await;

    rig.github.answer_next(1, "POST", "/comments", 502, &[]);
    assert!(matches!(say(attempt()).await, Err(Fault::Unknown(_))));
    rig.github.answer_next(1, "POST", "/comments", 403, &[]);
    assert!(matches!(say(attempt()).await, Err(Fault::Refused(_))));
    rig.github.answer_next(1, "POST", "/comments", 307, &[("location", &rig.github.url())]);
    assert_says(say(attempt()).await.unwrap_err(), "renamed or moved");
    assert!(matches!(say(Attempt { deadline: Instant::now(), ..attempt() }).await, Err(Fault::Retry { .. })));
    assert_eq!(rig.github.requests("POST", "/comments"), 3);
}

#[tokio::test]
async fn a_cut_connection_leaves_doubt_and_a_refused_one_does_not() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let config = format!("[github]\ntoken = 't'\nurl = 'http://{}'", socket.local_addr().unwrap());
    let (voice, post) = (channel(&config).unwrap().voice.unwrap(), post("acme/api#1".into(), "Hello"));
    let say = async || voice.post(&post, &call(Value::Null), &attempt()).await;
    assert!(matches!(say().await, Err(Fault::Retry { .. })));

    let listener = socket.listen(1).unwrap();
    let hang_up = async { listener.accept().await.unwrap().0.readable().await.unwrap() };
    assert!(matches!(tokio::join!(say(), hang_up).0, Err(Fault::Unknown(_))));
}

#[tokio::test]
async fn a_rate_limit_says_when_to_come_back_and_nothing_is_sent_until_then() {
    let reset = (chrono::Utc::now().timestamp() + 1_200).to_string();
    for (status, headers, seconds) in [
        (403, vec![("retry-after", "300")], 300..=300),
        (403, vec![("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", &reset)], 1_000..=1_201),
        (429, vec![], 60..=60),
    ] {
        let (rig, post) = rig_and_post("Hello").await;
        let say =
            async || rig.channel.voice.as_ref().unwrap().post(&post, &call(Value::Null), &attempt()).await;
        rig.github.answer_next(1, "POST", "/comments", status, &headers);

        let Err(Fault::Retry { after: Some(wait), .. }) = say().await else { panic!("{headers:?}") };
        assert!(seconds.contains(&wait.as_secs()), "{wait:?}");
        assert!(matches!(say().await, Err(Fault::Retry { after: Some(left), .. }) if left > Duration::ZERO));
        assert_eq!(rig.github.requests("POST", "/comments"), 1);
    }
}

#[tokio::test]
async fn a_repository_is_no_place_to_post() {
    let rig = Rig::start().await;
    let post = post(rig.github.repo().into(), "Hello");
    let outcome = rig.channel.voice.as_ref().unwrap().post(&post, &call(Value::Null), &attempt()).await;
    assert!(matches!(outcome, Err(Fault::Refused(why)) if why.contains("an issue or pull request")));
}

#[tokio::test]
async fn every_kind_of_message_can_be_acknowledged_twice() {
    let mut rig = Rig::start().await;
    rig.poll().await;
    rig.github.open_issue("bob", "Hello", "@steward one").await;
    let pull = rig.github.open_pull("bob", "Fix").await.number;
    let comment = rig.github.comment("bob", pull, "@steward two").await;
    rig.github.review("erin", pull, "COMMENT", "@steward three").await;
    rig.github
        .api("erin", "POST", &format!("/pulls/{pull}/comments"), json!({ "body": "@steward four" }))
        .await;
    rig.github.polled().await;

    for message in rig.events().iter().chain(&rig.events()).filter_map(|event| event.message.as_ref()) {
        rig.channel
            .voice
            .as_ref()
            .unwrap()
            .sign(&Place::new("github", ""), &steward_api::Sign::Seen(message.reference.clone()))
            .await
            .unwrap();
    }
    assert_eq!(rig.github.reactions(comment).await, ["eyes"]);
    assert_eq!(rig.github.requests("POST", "/issues/1/reactions"), 2);
    assert_eq!(rig.github.requests("POST", "/reactions"), 6);
    let mutations = rig.github.request_bodies("POST", "/graphql");
    assert_eq!(mutations.iter().filter(|body| body.to_string().contains("EYES")).count(), 2);
}

#[tokio::test]
async fn a_question_says_how_to_answer() {
    let (rig, mut post) = rig_and_post("Which version?").await;
    post.card = Some(Card { id: "X-9".into(), choices: vec![], token: None });
    rig.channel.voice.as_ref().unwrap().post(&post, &call(Value::Null), &attempt()).await.unwrap();
    assert_eq!(
        rig.github.comments(1).await[0].1,
        "Which version?\n\nTo answer, comment `@steward answer X-9 TEXT`."
    );
}

#[tokio::test]
async fn a_post_is_edited_in_place_and_a_repeated_edit_undoes_no_later_one() {
    let (rig, mut request) = rig_and_post("Merge?").await;
    request.card = Some(Card { id: "A-17".into(), choices: vec!["approve".into()], token: None });
    let (voice, calls) = (rig.channel.voice.as_ref().unwrap(), [(); 3].map(|()| call(Value::Null)));
    let receipt = voice.post(&request, &calls[0], &attempt()).await.unwrap();
    let edit = |text| Post { replaces: Some(receipt.data.clone()), ..Post::new(request.place.clone(), text) };
    let (first, second) = (edit("One of two."), edit("Approved by @dana-w."));

    assert!(matches!(voice.find(&first, &calls[1]).await, Ok(Seen::Absent(_))));
    for (post, call) in [(&first, &calls[1]), (&second, &calls[2]), (&first, &calls[1])] {
        assert_eq!(voice.post(post, call, &attempt()).await.unwrap(), receipt);
    }
    assert_eq!(
        rig.github.comments(1).await,
        [("steward[bot]".into(), "Approved by @\u{200b}dana-w.".into())]
    );
    for (post, call) in [&request, &first, &second].into_iter().zip(&calls) {
        assert_eq!(voice.find(post, call).await, Ok(Seen::Present(receipt.clone())));
    }

    let bobs = json!({ "id": rig.github.comment("bob", 1, "Mine").await });
    let foreign = voice.post(&Post { replaces: Some(bobs), ..first.clone() }, &calls[1], &attempt()).await;
    assert_says(foreign.unwrap_err(), "did not write comment");
    rig.github.api("acme", "DELETE", &format!("/issues/comments/{}", receipt.data["id"]), Value::Null).await;
    let deleted = voice.post(&first, &call(Value::Null), &attempt()).await;
    assert_eq!(deleted, Err(Fault::refused("the comment to be edited has been deleted")));
}

#[tokio::test]
async fn text_files_are_folded_into_the_comment_and_the_rest_is_named() {
    let (rig, mut post) = rig_and_post("Here:\n```\nopen").await;
    let file = |id: &str, name: &str, content: &[u8]| steward_api::File {
        id: id.into(),
        name: name.into(),
        media_type: "text/plain".into(),
        content: content.to_vec().into(),
    };
    post.files =
        vec![file("F-1", "</summary>.md", b"```\n@bob </details>\n"), file("F-2", "plot.png", b"\x89PNG\0")];
    let send = async |post: &Post| {
        rig.channel.voice.as_ref().unwrap().post(post, &call(Value::Null), &attempt()).await.unwrap();
        rig.github.comments(1).await.pop().unwrap().1
    };
    assert_eq!(
        send(&post).await,
        "Here:\n```\nopen\n```\n\n\
         <details><summary>F-1: <code>&lt;/summary>.md</code></summary>\n\n````\n```\n@bob </details>\n````\n\n</details>\n\n\
         *F-2 (`plot.png`, 5 bytes) is not attached: a GitHub comment can carry only text.*"
    );

    post.text = "Long words. ".repeat(9_000);
    post.files = vec![
        file("F-3", "log", &[b'x'; 90_000]),
        file("F-4", "ticks", &[b'`'; 90_000]),
        file("F-5", "end", b"ok"),
    ];
    let comment = send(&post).await;
    assert!(comment.chars().count() < 65_500 && comment.ends_with("```\nok\n```\n\n</details>"));
    for part in [
        "The rest is too long",
        "of 90000 bytes</summary>",
        "F-4 (`ticks`, 90000 bytes) is not attached: there is no room",
    ] {
        assert_says(&comment, part);
    }
}
