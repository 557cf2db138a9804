use std::collections::BTreeMap;

use serde_json::{Value, json};
use steward_api::Standing;

use super::{Rig, assert_says};
use crate::support::github::{GitHub, signature};
use crate::support::seam::MemoryInbox;
use crate::support::server;

/// The payload of a new comment on a new issue.
async fn commented(github: &GitHub, login: &str) -> Value {
    let number = github.open_issue(login, "Broken", "").await;
    let id = github.comment(login, number, "@steward help").await;
    let comment = github.get(&format!("/issues/comments/{id}")).await;
    json!({
        "action": "created", "comment": comment, "sender": comment["user"],
        "issue": github.get(&format!("/issues/{number}")).await, "repository": github.get("").await,
    })
}

#[tokio::test]
async fn every_example_payload_is_an_event_or_knowingly_ignored() {
    let mut rig = Rig::start().await;
    let examples: Vec<Value> =
        serde_json::from_slice(&std::fs::read(server("GITHUB_EXAMPLES")).unwrap()).unwrap();
    let (mut accepted, mut ignored) = (BTreeMap::new(), 0);
    for group in &examples {
        let name = group["name"].as_str().unwrap();
        for payload in group["examples"].as_array().unwrap() {
            rig.inbox = MemoryInbox::default();
            let response = rig.receive_signed(name, &payload.to_string()).await;
            assert_eq!(response.status(), 202, "{name}: {}", response.body());
            let Some(event) = rig.events().pop() else {
                assert_eq!(rig.inbox.received().skips[0].1, format!("Steward has no use for {name} events"));
                ignored += 1;
                continue;
            };
            let action = payload["action"].as_str().map(|action| format!(".{action}")).unwrap_or_default();
            assert_eq!(event.kind, format!("github.{name}{action}"));
            assert!(
                event
                    .resource
                    .starts_with(&payload["repository"]["full_name"].as_str().unwrap().to_lowercase())
            );
            assert_says(&event.summary, &event.resource);
            assert!(!event.data.to_string().contains("followers_url"));
            *accepted.entry(name).or_insert(0) += 1;
        }
    }
    assert_eq!((accepted.len(), accepted.values().sum::<usize>(), ignored), (14, 136, 193));
}

#[tokio::test]
async fn a_bad_delivery_is_refused_or_skipped_and_blocks_nothing() {
    let rig = Rig::start().await;
    let body = commented(&rig.github, "bob").await.to_string();
    let event = ("x-github-event", "issue_comment");

    assert_eq!(rig.receive(&[event], &body).await.status(), 401);
    let good = signature(body.as_bytes());
    for bad in [&signature(b"another body"), &good[..20], &good[7..], "sha256=", "sha256=zz", ""] {
        let response = rig.receive(&[event, ("x-hub-signature-256", bad)], &body).await;
        assert_eq!(response.status(), 401);
        assert_says(response.body(), "does not match");
    }
    assert_eq!(rig.receive(&[("x-hub-signature-256", &good)], &body).await.status(), 400);
    // The signature is the example in GitHub's documentation, so it passes, and the body is then at fault.
    let documented = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    assert_eq!(
        rig.receive(&[event, ("x-hub-signature-256", documented)], "Hello, World!").await.status(),
        400
    );
    for malformed in ["[]", "null", "", &"[".repeat(10_000)] {
        assert_eq!(rig.receive_signed("issues", malformed).await.status(), 400);
    }
    assert!(rig.inbox.received().skips.is_empty());

    assert_says(rig.receive_signed("issues", r#"{"issue": 1}"#).await.body(), "names no repository");
    assert!(rig.events().is_empty());
    assert_eq!(rig.receive_signed("issue_comment", &body).await.status(), 202);
    assert_eq!(rig.texts(), ["@steward help"]);
}

#[tokio::test]
async fn a_body_is_one_event_however_it_is_sent_again() {
    let rig = Rig::start().await;
    let body = commented(&rig.github, "bob").await.to_string();
    let signed = signature(body.as_bytes());
    for (guid, status) in [("first", 202), ("second", 200)] {
        let headers = [
            ("x-github-event", "issue_comment"),
            ("x-github-delivery", guid),
            ("x-hub-signature-256", &signed),
        ];
        assert_eq!(rig.receive(&headers, &body).await.status(), status);
    }
    assert_says(rig.receive_signed("issues", &body).await.body(), "ignored");
    let form = reqwest::Url::parse_with_params("http://form.invalid", [("payload", &body)]).unwrap();
    assert_says(rig.receive_signed("issue_comment", form.query().unwrap()).await.body(), "seen before");
    assert_eq!(rig.kinds(), ["github.issue_comment.created"]);
}

#[tokio::test]
async fn nothing_is_acknowledged_until_it_is_stored_with_the_right_standing() {
    let rig = Rig::start().await;
    let body = commented(&rig.github, "bob").await.to_string();
    for status in [500, 403] {
        rig.github.answer_next(1, "GET", "/permission", status, &[]);
        assert_eq!(rig.receive_signed("issue_comment", &body).await.status(), 503);
    }
    rig.inbox.received().down = true;
    assert_eq!(rig.receive_signed("issue_comment", &body).await.status(), 503);
    rig.inbox.received().down = false;

    assert_eq!(rig.receive_signed("issue_comment", &body).await.status(), 202);
    assert_eq!(rig.events()[0].author.as_ref().unwrap().standing, Standing::Member);
    assert_eq!(rig.github.requests("GET", "/permission"), 3);
}

#[tokio::test]
async fn neither_an_association_nor_a_login_that_changed_hands_makes_a_member() {
    let rig = Rig::start().await;
    let mut claimed = commented(&rig.github, "mallory").await;
    claimed["comment"]["author_association"] = "OWNER".into();
    let mut former = commented(&rig.github, "bob").await;
    former["sender"]["id"] = 999_999.into();
    for payload in [claimed, former] {
        rig.receive_signed("issue_comment", &payload.to_string()).await;
        assert_eq!(rig.events().pop().unwrap().author.unwrap().standing, Standing::Outsider);
    }
    assert_eq!(rig.events().len(), 2);
}

#[tokio::test]
async fn a_run_from_a_fork_finds_its_pull_request_and_is_a_strangers_text() {
    let rig = Rig::start().await;
    let pull = rig.github.open_pull("mallory", "From afar").await;
    let run = json!({
        "id": 1, "run_attempt": 1, "name": "Merge me", "head_sha": pull.head, "pull_requests": [],
        "head_repository": { "id": 999_999 },
    });
    let payload =
        json!({ "action": "completed", "workflow_run": run, "repository": rig.github.get("").await });
    rig.receive_signed("workflow_run", &payload.to_string()).await;

    let event = rig.event("github.workflow_run.completed");
    assert_eq!(event.resource, format!("{}#{}", rig.github.repo(), pull.number));
    assert_eq!((event.author, event.trust), (None, steward_api::Trust::Stranger));
}
