//! Taking back what an agent did.

use expect_test::expect;
use serde_json::{Value, json};

use super::acme::Acme;
use crate::support::assert_has;
use crate::support::model::calls;

async fn keeper(settings: &str) -> (Acme, Value) {
    let acme = Acme::new().await;
    let grants = "grants: { allow: [github.label, github.comment, github.request_review, github.create_branch, http.post] }";
    acme.define("release", &format!("manager: dana\non: mention\n{grants}\n{settings}"));
    acme.start().await;
    let here = json!({ "repo": acme.github.repo(), "number": acme.pull.number });
    (acme, here)
}

fn with(here: &Value, key: &str, value: Value) -> Value {
    let mut args = here.clone();
    args[key] = value;
    args
}

#[tokio::test]
async fn a_three_step_change_whose_third_step_fails_is_undone() {
    let (acme, here) = keeper("recovery: [undo, manager]").await;
    acme.web.shows("/deploy", 403, "frozen");
    acme.model.calls("github_label", with(&here, "add", json!(["shipped"])));
    acme.model.calls("github_comment", with(&here, "body", json!("This is live now.")));
    acme.model.calls("http_post", json!({ "url": acme.web.url("/deploy"), "body": "" }));
    acme.model.says("All three are done.").says("The deployment was refused.");
    acme.comment("dana-w", "@steward label it, announce it and deploy it").await;
    acme.until("task where state = 'paused'").await;

    assert_eq!(acme.github.labels(acme.pull.number).await, [""; 0]);
    expect![[r#"
        dana-w: @steward label it, announce it and deploy it
        steward[bot]: **release**
            The deployment was refused.
            **Steward checked:** Undone: `github.label` on `acme/api#1` (X-n), `github.comment` on `acme/api#1` (X-n). Failed: `http.post` (X-n).
        steward[bot]: release has paused T-1: X-n (`http.post`) failed. A new message here wakes it again.
    "#]].assert_eq(&acme.thread().await);
    expect![[r#"
        In `github:acme/api#1`: release has paused T-1: X-n (`http.post`) failed. A new message here wakes it again.

        > What was tried: it was sent back; undoing X-n, X-n.
        > **Steward checked:** Undone: `github.label` on `acme/api#1` (X-n), `github.comment` on `acme/api#1` (X-n). Failed: `http.post` on `WEB/deploy` (X-n).
        > `why T-1` tells the rest. `retry T-1` has it try again, and `takeover T-1` makes it yours.
    "#]].assert_eq(&acme.tidy(&acme.mail.next("dana").await.text));
}

#[tokio::test]
async fn a_manager_sees_what_can_be_undone_and_then_undoes_exactly_that() {
    let (acme, here) = keeper("").await;
    let post = ("http_post", json!({ "url": acme.web.url("/hook"), "body": "" }));
    let (label, comment) = (
        ("github_label", with(&here, "add", json!(["wontfix"]))),
        ("github_comment", with(&here, "body", json!("No."))),
    );
    acme.model.answers(calls(&[label, comment, post])).says("Done.");
    acme.comment("dana-w", "@steward turn it down").await;
    let ids =
        [acme.action("tool = 'github.comment'").await, acme.action("tool = 'github.label'").await].join(" ");

    let preview = acme.cli("undo release since 2h").await;
    assert_has(&preview, &format!("`undo {ids}`"));
    expect![[r#"
        **Can be undone, the latest first**
        - X-n `github.comment` on `acme/api#1`, by `github.delete_comment {"repo":"acme/api","number":1,"id":N}`
        - X-n `github.label` on `acme/api#1`, by `github.label {"repo":"acme/api","number":1,"add":[],"remove":["wontfix"]}`

        **Cannot be undone**
        - X-n `http.post` on `WEB/hook`: it has no inverse, or changed nothing

        Nothing was undone yet. To go ahead, say `undo X-n X-n`.
    "#]]
        .assert_eq(&regex::Regex::new(r#""id":\d+"#).unwrap().replace(&acme.tidy(&preview), r#""id":N"#));
    assert_eq!(acme.github.labels(acme.pull.number).await, ["wontfix"]);

    acme.cli("pause release").await;
    for login in ["erin", "dana-w", "dana-w"] {
        acme.comment(login, &format!("@steward undo {ids}")).await;
    }
    assert_eq!(acme.github.labels(acme.pull.number).await, [""; 0]);
    expect![[r#"
        dana-w: @steward turn it down
        steward[bot]: **release**
            Done.
            **Steward checked:** Verified: `github.label` on `acme/api#1` (X-n), `github.comment` on `acme/api#1` (X-n). Reported as done, but not verified: `http.post` (X-n).
        erin: @steward undo X-n X-n
        steward[bot]: That is not permitted: no grant lets erin use action.undo on release.
        dana-w: @steward undo X-n X-n
        steward[bot]: Undoing X-n, as X-n.
            Undoing X-n, as X-n.
        steward[bot]: X-n is undone: X-n (`github.delete_comment`) succeeded, and is verified.
        steward[bot]: X-n is undone: X-n (`github.label`) succeeded, and is verified.
        dana-w: @steward undo X-n X-n
        steward[bot]: X-n cannot be undone: X-n undoes it already.
            X-n cannot be undone: X-n undoes it already.
    "#]].assert_eq(&acme.thread().await);

    acme.cli("resume release").await;
    acme.model.says("I see.");
    acme.comment("dana-w", "@steward well?").await;
    assert_has(&acme.model.last().news(), "(github.label) undone");
}
