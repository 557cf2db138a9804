//! The GitHub adapter, against the emulator.

use crate::support::github::GitHub;

#[tokio::test]
async fn the_stand_in_keeps_what_people_do() {
    let github = GitHub::start().await;
    let pull = github.open_pull("mallory", "Fix it").await;
    let comment = github.comment("bob", pull.number, "Hm").await;
    github.edit("bob", comment, "Yes").await;
    github.label("bob", pull.number, "ready").await;
    assert_ne!(github.push(pull.number).await, pull.head);
    assert_eq!(github.comments(pull.number).await, [("bob".into(), "Yes".into())]);
    assert_eq!(github.get("/pulls/1/files").await[0]["additions"], 1);
}
