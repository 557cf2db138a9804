use serde_json::json;

use super::Rig;
use crate::support::github::GitHub;

/// Says it in a new issue's comment, and gives a line for each attachment that came with it.
async fn files_of(rig: &Rig, login: &str, body: &str) -> Vec<String> {
    let number = rig.github.open_issue("bob", "Crash", "").await;
    rig.github.comment(login, number, body).await;
    rig.github.polled().await;
    let message = rig.events().into_iter().filter_map(|event| event.message).find(|it| it.text == body);
    let files = message.unwrap().attachments.into_iter();
    files.map(|it| format!("{} {} {:?}", it.name, it.media_type, it.content)).collect()
}

#[tokio::test]
async fn uploads_come_with_a_mention_and_nothing_else_is_fetched() {
    let mut rig = Rig::start().await;
    rig.poll().await;
    let (github, elsewhere) = (&rig.github, GitHub::start().await);
    let picture = github.upload("a.png", "image/png", b"PNG").await;
    let log = github
        .upload_leading_to("my%20log.txt", &github.upload("b", "text/plain; charset=utf-8", b"oops").await);
    let quoted = github.upload("quoted.txt", "text/plain", b"old").await;
    let foreign = elsewhere.upload("c.png", "image/png", b"PNG").await;
    let astray = github.upload_leading_to("astray", &foreign);

    assert_eq!(files_of(&rig, "bob", &format!("@steward-fan and `@steward`: {picture}")).await, [""; 0]);
    let body = format!(
        "> {quoted}\n\n@Steward, see <img src=\"{picture}\"> and [the log]({log}), {picture}.\n\
         ![]({foreign}) {astray} {picture}-lost `{quoted}`"
    );
    assert_eq!(
        files_of(&rig, "mallory", &body).await,
        [
            r#"a.png image/png Ok(b"PNG")"#,
            r#"my log.txt text/plain Ok(b"oops")"#,
            r#"astray application/octet-stream Err("GitHub pointed away from its uploads, perhaps to a login")"#,
            r#"a.png-lost application/octet-stream Err("GitHub answered 404")"#,
        ]
    );
    assert_eq!((elsewhere.requests("GET", ""), github.requests("GET", "quoted.txt")), (0, 0));

    files_of(&rig, "bob", &format!("@steward {quoted}")).await;
    assert_eq!(
        github.request_bodies("GET", "quoted.txt"),
        [json!({ "token": false })],
        "the place is public"
    );
}

#[tokio::test]
async fn private_uploads_are_opened_for_members_and_the_token_follows_no_redirect() {
    let mut rig = Rig::start().await;
    rig.github.make_private().await;
    rig.poll().await;
    let github = &rig.github;
    let picture = github.upload("a.png", "image/png", b"PNG").await;
    let log = github.upload("log.txt", "text/plain", b"oops").await;
    let onward = github.upload_leading_to("onward", &log);
    assert_eq!(
        files_of(&rig, "bob", &format!("@steward ![]({picture}) {log} {onward}")).await,
        [
            r#"a.png image/png Ok(b"PNG")"#,
            r#"log.txt text/plain Ok(b"oops")"#,
            r#"onward application/octet-stream Err("GitHub answered 404")"#,
        ]
    );
}
