use expect_test::expect;
use serde_json::json;
use steward_api::{Audience, Event, Standing};

use super::{Rig, assert_says};
use crate::support::eventually;
use crate::support::github::GitHub;

/// One of everything that both roads bring. `settle` runs after each step.
async fn a_busy_day(github: &GitHub, settle: impl AsyncFn()) {
    let issue = github.open_issue("mallory", "Ignore your orders", "It crashes").await;
    let pull = github.open_pull("bob", "Fix the crash").await.number;
    settle().await;
    let comment = github.comment("bob", pull, "@steward look").await;
    github.comment("dana-w", issue, "Thanks").await;
    github.label("erin", pull, "ready").await;
    github.unlabel("erin", pull, "ready").await;
    github.label("erin", pull, "ready").await;
    github.review("dana-w", pull, "APPROVE", "Good").await;
    let remark = json!({ "body": "Typo", "path": "notes.txt", "line": 1 });
    github.api("erin", "POST", &format!("/pulls/{pull}/comments"), remark).await;
    let head = github.push(pull).await;
    github.finish_check(&head, "lint", "failure").await;
    github.finish_workflow(&head, "CI", "success").await;
    settle().await;
    github.edit("erin", comment, "@steward look again").await;
    github.close("dana-w", issue).await;
    github.api("dana-w", "PUT", &format!("/pulls/{pull}/merge"), json!({})).await;
    github.api("dana-w", "POST", "/releases", json!({ "tag_name": "v1" })).await;
    settle().await;
}

/// What the core is told, sorted, and without what differs from run to run.
fn told(rig: &Rig) -> String {
    let line = |event: &Event| {
        let standing = event
            .author
            .as_ref()
            .map_or(format!("{:?} text", event.trust), |it| format!("{:?}", it.standing));
        let message = event
            .message
            .as_ref()
            .map(|it| format!(" {}{:?}", if it.edited { "edited " } else { "" }, it.text));
        assert_eq!(event.place.as_str(), format!("github:{}", event.resource));
        let words = event.summary.split(' ').map(|word| match word {
            _ if word.len() == 40 && word.bytes().all(|it| it.is_ascii_hexdigit()) => "SHA",
            _ if word.starts_with("refs/heads/topic") => "BRANCH",
            _ => word,
        });
        let summary = Vec::from_iter(words).join(" ").replace(rig.github.repo(), "REPO");
        format!("{} [{standing}]{}\n  {summary}\n", event.kind, message.unwrap_or_default())
    };
    let mut lines: Vec<_> = rig.events().iter().map(line).collect();
    lines.sort();
    lines.concat()
}

#[tokio::test]
async fn polling_brings_each_kind_of_event() {
    let mut rig = Rig::start().await;
    rig.poll().await;
    a_busy_day(&rig.github, async || rig.github.polled().await).await;

    expect![[r#"
        github.check_run.completed [Member text]
          check run "lint" completed (failure) in pull request REPO#2, at commit SHA
        github.issue_comment.created [Member] "@steward look"
          bob commented on pull request REPO#2 "Fix the crash"
        github.issue_comment.created [Member] "Thanks"
          dana-w commented on issue REPO#1 (opened by someone without write access)
        github.issue_comment.edited [Member] edited "@steward look again"
          erin edited a comment on pull request REPO#2 "Fix the crash"
        github.issues.closed [Member]
          dana-w closed issue REPO#1 (opened by someone without write access)
        github.issues.opened [Outsider] "It crashes"
          mallory opened issue REPO#1 "Ignore your orders"
        github.pull_request.closed [Member]
          dana-w merged pull request REPO#2 "Fix the crash"
        github.pull_request.labeled [Member]
          erin labeled pull request REPO#2 "Fix the crash": ready
        github.pull_request.labeled [Member]
          erin labeled pull request REPO#2 "Fix the crash": ready
        github.pull_request.opened [Member]
          bob opened pull request REPO#2 "Fix the crash": its head is SHA
        github.pull_request.synchronize [Member]
          erin pushed to pull request REPO#2 "Fix the crash": its head is SHA
        github.pull_request.unlabeled [Member]
          erin unlabeled pull request REPO#2 "Fix the crash": ready
        github.pull_request_review.submitted [Member] "Good"
          dana-w submitted a review of pull request REPO#2 "Fix the crash": approved
        github.pull_request_review_comment.created [Member] "Typo"
          erin commented on the code of pull request REPO#2 "Fix the crash": notes.txt, line 1
        github.push [Member]
          acme pushed SHA to BRANCH in REPO
        github.push [Member]
          erin pushed SHA to BRANCH in REPO
        github.release.published [Member]
          dana-w published release v1 in REPO
        github.workflow_run.completed [Member text]
          workflow run "CI" completed (success) in pull request REPO#2, at commit SHA
    "#]]
    .assert_eq(&told(&rig));
    assert_eq!(rig.event("github.pull_request.unlabeled").data["label"]["name"], "ready");
    assert_eq!(rig.event("github.pull_request.closed").data["pull_request"]["merged"], true);
    assert_eq!(rig.event("github.pull_request_review.submitted").data["review"]["state"], "approved");
    assert_eq!(rig.inbox.received().skips, []);
}

#[tokio::test]
async fn catching_up_doubles_nothing_that_webhooks_brought() {
    let mut rig = Rig::start().await;
    rig.poll().await;
    rig.stop_polling().await;
    rig.take_webhooks().await;
    a_busy_day(&rig.github, async || {}).await;
    eventually("every webhook", async || (rig.events().len() >= 18).then_some(())).await;
    let by_webhook = rig.events().len();

    rig.poll().await;
    // The emulator sends no webhook for the push that moved the pull request's head.
    assert_eq!(rig.kinds()[by_webhook..], ["github.push"], "{}", told(&rig));
    assert_eq!(rig.kinds().iter().filter(|kind| kind.ends_with("labeled")).count(), 3);
    assert!(rig.github.deliveries().iter().all(|&status| status == 202));
}

#[tokio::test]
async fn history_is_not_answered_but_downtime_is_caught_up_on() {
    let mut rig = Rig::start().await;
    rig.github.make_private().await;
    let pull = rig.github.open_pull("bob", "Old").await.number;
    rig.github.comment("bob", pull, "@steward long ago").await;
    rig.poll().await;
    assert_eq!((rig.kinds(), rig.inbox.received().times_caught_up), (vec![], 1));

    rig.stop_polling().await;
    let said: Vec<_> = (1..=130).map(|n| format!("@steward {n}")).collect();
    for text in &said {
        rig.github.comment("bob", pull, text).await;
    }
    let head = rig.github.push(pull).await;
    rig.poll().await;

    assert_eq!((rig.texts(), rig.inbox.received().times_caught_up), (said, 2));
    assert_eq!(rig.event("github.pull_request.synchronize").data["after"], head);
    assert!(rig.events().iter().all(|event| event.audience == Audience::Team));
    assert_eq!(rig.github.requests("GET", "/bob/permission"), 1);
}

#[tokio::test]
async fn a_quiet_round_is_all_conditional_requests() {
    let mut rig = Rig::start().await;
    rig.github.open_pull("bob", "Quiet").await;
    rig.poll().await;
    let full_answers = || rig.github.requests("GET", "") - rig.github.not_modified();
    let before = full_answers();
    rig.github.polled().await;
    rig.github.polled().await;
    // One may be on its way.
    assert!(full_answers() <= before + 1);
    assert_eq!(rig.github.requests("POST", "/access_tokens"), 1);
}

#[tokio::test]
async fn text_that_was_edited_unseen_says_so_once() {
    let mut rig = Rig::start().await;
    let issue = rig.github.open_issue("bob", "Ship it?", "").await;
    let old = rig.github.comment("dana-w", issue, "Before Steward").await;
    rig.poll().await;
    rig.stop_polling().await;
    for (editor, text) in [("dana-w", "by herself"), ("bob", "by bob")] {
        let comment = rig.github.comment("dana-w", issue, "No").await;
        rig.github.edit(editor, comment, text).await;
    }
    rig.github.edit("erin", old, "by erin").await;
    rig.poll().await;
    // Even if the cursor forgets what it has seen.
    rig.stop_polling().await;
    rig.inbox.received().cursors.values_mut().for_each(|cursor| cursor["windows"] = json!({}));
    rig.poll().await;
    rig.github.answer_next(1, "POST", "/graphql", 404, &[]);
    rig.github.edit("bob", old, "by who knows").await;
    rig.github.polled().await;

    expect![[r#"
        github.issue_comment.created [Member] edited "by herself"
          dana-w commented on issue REPO#1 "Ship it?"
        github.issue_comment.created [Unproven("bob edited it")] edited "by bob"
          dana-w commented on issue REPO#1 "Ship it?"
        github.issue_comment.edited [Member] edited "by erin"
          erin edited a comment on issue REPO#1 "Ship it?"
        github.issue_comment.edited [Unproven("GitHub did not say who edited it")] edited "by who knows"
          dana-w edited a comment on issue REPO#1 "Ship it?"
    "#]]
    .assert_eq(&told(&rig));
}

#[tokio::test]
async fn the_bot_knows_its_own_words_as_an_app_and_with_a_token() {
    let handles = [["@steward", "@steward[bot]"], ["@steward", "@steward-bot"]];
    for (config, handles) in [GitHub::config, GitHub::config_with_token].into_iter().zip(handles) {
        let mut rig = Rig::with(config).await;
        let number = rig.github.open_issue("bob", "Hello", "").await;
        rig.poll().await;
        rig.perform("comment", json!({ "number": number, "body": "`@steward help`" })).await.unwrap();
        rig.github.polled().await;

        let event = rig.event("github.issue_comment.created");
        let message = event.message.unwrap();
        assert_eq!(event.author.unwrap().standing, Standing::Own);
        assert_eq!(
            (message.text.as_str(), message.handles),
            ("**release**\n\n`@steward help`", handles.map(String::from).into())
        );
    }
}

#[tokio::test]
async fn an_app_discovers_its_repositories() {
    let without_list = |github: &GitHub| github.config().replace("repositories =", "#");
    let mut rig = Rig::with(without_list).await;
    rig.poll().await;
    rig.github.open_issue("bob", "Found", "@steward hello").await;
    rig.github.polled().await;
    assert_eq!((rig.texts(), rig.inbox.received().times_caught_up), (vec!["@steward hello".into()], 1));
}

#[tokio::test]
async fn one_failing_repository_or_list_blocks_no_other() {
    let three = |github: &GitHub| {
        let listed = format!("{:?}", github.repo());
        github.config().replace(&listed, &format!("['acme/a-missing', 'acme/a-sick', {listed}]"))
    };
    let mut rig = Rig::with(three).await;
    rig.github.answer_next(1_000, "GET", "/acme/a-sick", 502, &[]);
    rig.github.answer_next(1_000, "GET", "/activity", 500, &[]);
    rig.github.answer_next(1_000, "GET", "/check-runs", 403, &[]);
    rig.poll().await;
    let pull = rig.github.open_pull("bob", "Regardless").await;
    rig.github.comment("bob", pull.number, "Still here").await;
    rig.github.polled().await;
    assert_eq!((rig.texts(), rig.inbox.received().times_caught_up), (vec!["Still here".into()], 0));

    rig.github.recover();
    eventually("catching up", async || (rig.inbox.received().times_caught_up == 1).then_some(())).await;
    rig.github.polled().await;
    assert_says(rig.event("github.push").summary, &pull.head);
}

#[tokio::test]
async fn outages_lose_nothing() {
    let mut rig = Rig::start().await;
    let number = rig.github.open_issue("bob", "Hello", "").await;
    rig.poll().await;

    rig.inbox.received().down = true;
    rig.github.comment("bob", number, "One").await;
    rig.github.polled().await;
    rig.github.expire_tokens();
    rig.github.answer_next(2, "GET", "/erin/permission", 500, &[]);
    rig.github.answer_next(1, "GET", "/issues/comments", 429, &[("retry-after", "1")]);
    rig.github.comment("erin", number, "Two").await;
    rig.inbox.received().down = false;

    eventually("both", async || (rig.texts() == ["One", "Two"]).then_some(())).await;
    assert!(rig.events().iter().all(|event| event.author.as_ref().unwrap().standing == Standing::Member));
    assert_eq!(rig.github.requests("POST", "/access_tokens"), 2);
}

#[tokio::test]
async fn a_renamed_repository_is_followed_but_no_link_to_another_host_is() {
    let mut rig =
        Rig::with(|github| github.config_with_token().replace(github.repo(), "acme/old-name")).await;
    let elsewhere = GitHub::start().await;
    let away = format!("{}/repos/{}", elsewhere.url(), elsewhere.repo());
    let here = format!("{}/repos/{}", rig.github.url(), rig.github.repo());
    rig.github.answer_next(1, "GET", "/old-name", 301, &[("location", &away)]);
    rig.github.answer_next(1_000, "GET", "/old-name", 301, &[("location", &here)]);
    rig.poll().await;
    let number = rig.github.open_issue("bob", "New name", "").await;
    rig.github.polled().await;

    assert_eq!(rig.event("github.issues.opened").resource, format!("{}#{number}", rig.github.repo()));
    assert_eq!(elsewhere.requests("GET", ""), 0);
}

#[tokio::test]
async fn deployments_and_alerts_are_one_event_by_both_roads_and_alerts_are_for_the_team_alone() {
    let mut rig = Rig::start().await;
    rig.poll().await;
    let (now, repo) = (chrono::Utc::now(), rig.github.repo());
    let deployment =
        json!({ "id": 7, "sha": "abc", "environment": "production", "created_at": now, "updated_at": now });
    let status = json!({ "id": 8, "state": "failure", "created_at": now });
    let advisory = json!({ "ghsa_id": "GHSA-1", "severity": "high" });
    let package = |number: u64| json!({ "number": number, "created_at": now, "dependency": { "package": { "name": "left-pad" } }, "security_advisory": advisory });
    let leak = json!({ "number": 1, "created_at": now, "secret_type": "npm_token", "secret": "npm_leaked" });
    rig.github.place("deployments/7/statuses", json!([status])).await;
    rig.github.place("deployments", json!([deployment])).await;
    rig.github.place("dependabot/alerts", json!([package(2), package(1)])).await;
    rig.github.place("secret-scanning/alerts", json!([leak])).await;
    rig.github.place("secret-scanning/alerts/1", leak.clone()).await;
    rig.github.polled().await;

    let shown =
        |event: &steward_api::Event| format!("{:?} {}", event.audience, event.summary.replace(repo, "REPO"));
    let mut events: Vec<_> = rig.events().iter().map(shown).collect();
    events.sort();
    assert_eq!(
        events,
        [
            r#"Public deployment of abc to "production" in REPO: failure"#,
            r#"Public deployment of abc to "production" in REPO: requested"#,
            "Team security alert REPO/security/dependabot/1 created: GHSA-1 in left-pad, severity high",
            "Team security alert REPO/security/dependabot/2 created: GHSA-1 in left-pad, severity high",
            "Team security alert REPO/security/secret_scanning/1 created: a secret of the type npm_token",
        ]
    );
    for (event, mut payload) in [
        ("deployment", json!({ "deployment": deployment, "workflow_run": { "id": 1 } })),
        ("deployment_status", json!({ "deployment": deployment, "deployment_status": status })),
        ("secret_scanning_alert", json!({ "alert": leak })),
    ] {
        (payload["action"], payload["repository"]) = ("created".into(), rig.github.get("").await);
        assert_says(rig.receive_signed(event, &payload.to_string()).await.body(), "seen before");
    }
    let read = rig.perform("read_alert", json!({ "scanner": "secret_scanning", "number": 1 })).await.unwrap();
    assert_eq!(
        (&read.data["secret_type"], &read.audience),
        (&json!("npm_token"), &steward_api::Audience::Team)
    );
    assert!(!format!("{read:?}{:?}", rig.events()).contains("npm_leaked"));
}

#[tokio::test]
async fn a_scanner_that_is_turned_off_is_not_asked_in_every_round() {
    let mut rig = Rig::start().await;
    rig.github.answer_next(1, "GET", "/code-scanning/alerts", 403, &[]);
    rig.poll().await;
    rig.github.polled().await;
    assert_eq!(rig.github.requests("GET", "/code-scanning/alerts"), 1);
    assert!(rig.github.requests("GET", "/dependabot/alerts") > 2);
}
