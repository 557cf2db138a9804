use std::time::Instant;

use serde_json::{Value, json};
use steward_api::{Attempt, Fault, Post};

use super::{Bot, assert_has, notice};
use crate::support::mail::{Mail, Relay};
use crate::support::seam::{attempt, call};

async fn sender() -> (Mail, Bot) {
    let mail = Mail::start().await;
    let bot = Bot::new(&mail.config());
    (mail, bot)
}

#[tokio::test]
async fn the_tool_sends_what_its_preview_shows() {
    let (mail, bot) = sender().await;
    let (dana, lee, from) = (mail.address("dana"), mail.address("lee"), mail.bot());
    let body = "Grüße,\n.\n```\n<script>\n```\n![logo](https://example.test/logo.png)";
    let subject = "Größere Änderungen für nächste Woche: 发布 計画 and a subject long enough to be folded";
    let args = json!({ "to": [dana.to_uppercase(), lee, dana], "subject": subject, "body": body });

    let tool = &bot.channel.tools[0];
    assert_eq!(tool.resources(&args).unwrap(), [dana.as_str(), &lee]);
    assert_eq!(
        tool.preview(&args).await.unwrap().text,
        format!(
            "Send a mail to 2 addresses\n\n````\nFrom: {from}\nTo: {dana}, {lee}\nSubject: {subject}\n\n{body}\n````"
        )
    );
    let receipt = bot.send(args).await.unwrap();
    for who in ["dana", "lee"] {
        let letter = mail.next(who).await;
        assert_eq!((letter.subject.as_str(), letter.text.trim_end()), (subject, body));
        assert_eq!(letter.to, [dana.as_str(), &lee]);
        assert_eq!(letter.name, "release via steward");
        assert_eq!(receipt.data["message_id"], letter.message_id);
        assert_has(&letter.html, "&lt;script&gt;");
        assert!(!letter.html.contains("<img"));
    }
}

#[tokio::test]
async fn no_argument_can_hide_a_recipient() {
    let (_, bot) = sender().await;
    let resources = |args| bot.channel.tools[0].resources(&args);
    let to = |address: &str| json!({ "to": [address], "subject": "Hello", "body": "" });
    assert_eq!(resources(to("A/b#c?@Acme.test")).unwrap(), ["a%2Fb%23c%3F@acme.test"]);
    for odd in [
        "eve@evil.test, a@acme.test",
        "<eve@evil.test> a@acme.test",
        "\"eve@evil.test\"@acme.test",
        "eve%evil.test@acme.test",
        "evil.test!eve@acme.test",
        "eve@evil.test\r\nBcc: a@acme.test",
        "a@acme.test.",
        " a@acme.test",
        "a@[127.0.0.1]",
        "a@аcme.test",
    ] {
        assert_has(resources(to(odd)).expect_err(odd), "is not a plain mail address");
    }
    for (key, value, complaint) in [
        ("cc", json!(["eve@evil.test"]), "unknown field `cc`"),
        ("to", json!([]), "1 to 50 addresses"),
        ("subject", json!("Hello\r\nBcc: eve@evil.test"), "must be one line"),
        ("body", json!("x".repeat(300_000)), "at most 256 KiB"),
    ] {
        let mut args = to("a@acme.test");
        args[key] = value;
        assert_has(resources(args).unwrap_err(), complaint);
    }
}

#[tokio::test]
async fn a_posts_words_stay_text_in_its_headers() {
    let (mail, bot) = sender().await;
    let title = Some("Hello\r\nBcc: eve@example.test =?utf-8?q?hidden?=".into());
    let speaker = Some("a\" <eve@example.test>\r\nX-Evil: 1".into());
    bot.post(&Post { title, speaker, ..notice(&mail.address("dana"), "Hello") }).await.unwrap();
    let letter = mail.next("dana").await;
    assert_eq!(letter.subject.replace('\u{200b}', ""), "Hello Bcc: eve@example.test =?utf-8?q?hidden?=");
    assert_eq!((letter.header("Bcc"), letter.header("X-Evil"), &letter.from), (None, None, &mail.bot()));

    bot.post(&notice(&mail.address("dana"), "\n## `X-9` is **unknown**\n\nPlease look.")).await.unwrap();
    assert_eq!(mail.next("dana").await.subject, "X-9 is unknown");
}

#[tokio::test]
async fn a_failure_says_whether_to_try_again_and_nothing_leaves() {
    let (mail, bot) = sender().await;
    let dana = mail.address("dana");
    let args = |also: &str, subject| json!({ "to": [dana, also], "subject": subject, "body": "Hello" });

    let busy = bot.send(args("lee@busy.test", "Busy")).await;
    assert!(matches!(&busy, Err(Fault::Retry { why, .. }) if why.contains("come back later")), "{busy:?}");
    let foreign = bot.send(args("lee@elsewhere.test", "Foreign")).await;
    assert!(
        matches!(&foreign, Err(Fault::Refused(why)) if why.contains("lee@elsewhere.test")),
        "{foreign:?}"
    );
    let spam = bot.send(args(&dana, "Buy now")).await;
    assert!(matches!(&spam, Err(Fault::Refused(why)) if why.contains("looks like spam")), "{spam:?}");
    let expired = Attempt { deadline: Instant::now(), ..attempt() };
    let late = bot.channel.tools[0].perform(&call(args(&dana, "Late")), &expired).await;
    assert!(matches!(&late, Err(Fault::Retry { why, .. }) if why.contains("deadline")), "{late:?}");

    bot.send(args(&dana, "Fine")).await.unwrap();
    assert_eq!(mail.next("dana").await.subject, "Fine");
    assert_eq!(mail.inbox("dana").await.len(), 1);
}

#[tokio::test]
async fn a_send_cut_after_the_data_is_unknown_and_a_second_copy_has_the_same_id() {
    let (mail, bot) = sender().await;
    let (post, call) = (notice(&mail.address("dana"), &"A long notice.\n".repeat(1000)), call(Value::Null));
    let (relay, attempt) = (Relay::start().await, attempt());
    let relayed = Bot::new(&mail.config_with(&relay.setting())).channel.voice.unwrap();
    let withheld = relay.withhold_verdict();
    let (late, ()) = tokio::join!(relayed.post(&post, &call, &attempt), async {
        withheld.await;
        drop(relay);
    });
    assert!(matches!(late, Err(Fault::Unknown(_))), "{late:?}");
    let early = relayed.post(&post, &call, &attempt).await;
    assert!(matches!(early, Err(Fault::Retry { .. })), "{early:?}");
    let first = mail.next("dana").await;

    bot.channel.voice.unwrap().post(&post, &call, &attempt).await.unwrap();
    assert_eq!(mail.next("dana").await.message_id, first.message_id);
    assert_has(first.message_id, &call.marker);
}
