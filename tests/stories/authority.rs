//! Giving, bounding and revoking authority, and approvals that do not pile up.

use expect_test::expect;
use serde_json::json;

use super::acme::Acme;
use crate::support::model::calls;
use crate::support::world::World;
use crate::support::{assert_has, assert_lacks};

fn post(world: &World, path: &str) -> serde_json::Value {
    json!({ "url": world.web.url(path), "body": "" })
}

#[tokio::test]
async fn a_gift_is_no_more_than_its_giver_holds_and_ends_with_all_beneath_it() {
    let acme = Acme::new().await;
    let site = acme.web.url("");
    acme.github.make_private().await;
    acme.person(
        "dana",
        "dana-w",
        &format!("grants: {{ allow: http.post, scope: '{site}/staging', limit: 2/day, disclose: ok }}"),
    );
    acme.define("release", "on: mention");
    acme.start().await;
    acme.comment("erin", "@steward grant release http.post").await;
    acme.comment("dana-w", &format!("@steward grant erin http.post on {site}/production")).await;
    acme.comment("dana-w", "@steward grant erin http.post for 7d").await;
    acme.comment("erin", "@steward grant release http.post limit 10/day").await;
    for path in ["/staging/a", "/production", "/staging/b", "/staging/c"] {
        acme.model.calls("http_post", post(&acme, path));
    }
    acme.model.says("Two of four.");
    acme.comment("bob", "@steward deploy").await;
    acme.comment("bob", "@steward grants").await;
    acme.comment("bob", "@steward revoke G-2").await;
    acme.comment("dana-w", "@steward revoke G-2").await;

    assert_eq!(acme.web.requests(), ["POST /staging/a", "POST /staging/b"]);
    assert_has(&acme.model.last().news(), "would pass its limit of 2/day");
    expect![[r#"
        erin: @steward grant release http.post
        steward[bot]: erin holds no grant that covers `allow http.post`, and nobody gives what they do not hold.
        dana-w: @steward grant erin http.post on WEB/production
        steward[bot]: dana holds no grant that covers `allow http.post on WEB/production`, and nobody gives what they do not hold.
        dana-w: @steward grant erin http.post for 7d
        steward[bot]: G-2 gives erin: `allow http.post on WEB/staging`, within what G-1 allows dana, until TIME.
        erin: @steward grant release http.post limit 10/day
        steward[bot]: G-3 gives release: `allow http.post on WEB/staging limit 10/day`, within what G-2 allows erin.
        bob: @steward deploy
        steward[bot]: **release**
            Two of four.
            **Steward checked:** Reported as done, but not verified: `http.post` on `WEB/staging/a` (X-n), `http.post` on `WEB/staging/b` (X-n). Not done: `http.post` on `WEB/production` (X-n), `http.post` on `WEB/staging/c` (X-n).
        bob: @steward grants
        steward[bot]: **Grants**
            - G-1 (dana.md:6) to dana: `allow http.post on WEB/staging limit 2/day`, dana has used 2
            - G-2 to erin: `allow http.post on WEB/staging`, given by dana, out of G-1, until TIME, erin has used 2
            - G-3 to release: `allow http.post on WEB/staging limit 10/day`, given by erin, out of G-2, release has used 2
        bob: @steward revoke G-2
        steward[bot]: That is not permitted: no grant lets github:bob use grant.revoke on erin.
        dana-w: @steward revoke G-2
        steward[bot]: Revoked G-2, G-3.
    "#]].assert_eq(&acme.thread().await);
    assert_eq!(acme.json("grants release").await, json!([]));
}

#[tokio::test]
async fn gifts_end_with_the_line_that_they_came_from_and_no_other() {
    let acme = Acme::new().await;
    acme.github.make_private().await;
    acme.person("dana", "dana-w", "grants: [{ allow: http.post }, { allow: http.get }]");
    acme.define("release", "on: mention");
    acme.start().await;
    acme.comment("dana-w", "@steward grant erin http.post").await;
    acme.comment("erin", "@steward grant release http.post").await;
    acme.comment("dana-w", "@steward grant release http.get").await;
    assert_has(&acme.cli("grants release").await, "http.post");

    acme.person("dana", "dana-w", "grants: { allow: http.get }");
    acme.cli("publish").await;
    let left = acme.cli("grants").await;
    assert_has(&left, "to release: `allow http.get`");
    assert_lacks(&left, "http.post");
}

#[tokio::test]
async fn the_manager_hears_before_a_grant_expires() {
    let world = World::new().await;
    world.define("sre", "on: mention");
    world.start().await;
    world.cli("grant sre http.post for 30 days").await;
    world.advance("26days").await;
    world.settle().await;
    assert_eq!(world.operator_heard().await, "");
    world.advance("2days").await;
    world.settle().await;
    assert_eq!(world.tidy(&world.operator_heard().await), "sre's grant G-1 ends TIME: `allow http.post`");

    world.advance("3days").await;
    world.model.calls("http_post", post(&world, "/late")).says("");
    world.chat("go").await;
    assert_has(&world.model.last().news(), "G-1 ended");
}

#[tokio::test]
async fn explain_can_gives_the_ruling_and_its_line() {
    let world = World::new().await;
    world.define("sre", "grants:\n  - allow: http.*\n  - deny: http.post\n    scope: https://prod.example\n  - { ask: http.post, if: args.body > 3 }");
    let mut told = String::new();
    for words in [
        "http.get https://a.example",
        "http.post HTTPS://Prod.Example:443/x",
        "http_post https://a.example --args {\"body\":4}",
        "http.post https://a.example --args {\"body\":1} --tainted",
        "agent.pause sre",
    ] {
        told.push_str(&world.cli(&format!("explain can sre {words}")).await);
    }
    told.push_str(&world.refusal("explain can sre http.pots").await);
    expect![[r#"
        allow: sre.md:3 allows it
        deny: sre.md:4 denies it
        ask operator: sre.md:6 says to ask
        ask operator: this task has read words from a stranger (`anyone`)
        deny: no grant lets sre use agent.pause on sre
        unknown tool `http.pots`; did you mean `http.post`?
    "#]]
    .assert_eq(&told);
}

#[tokio::test]
async fn asking_an_agent_is_no_way_round_ones_own_limits() {
    let acme = Acme::new().await;
    acme.define(
        "release",
        "manager: dana\non: [mention, github.pull_request.labeled]\ngrants: { allow: github.merge }",
    );
    acme.start().await;
    assert_has(
        &acme.ask_to_merge().await.text,
        "`github:bob` asked for it, and could neither do nor approve it",
    );
    acme.model.says("");
    acme.comment("dana-w", "@steward deny A-1").await;
    assert_eq!(acme.merges(), 0);

    // The definition's own trigger needs nobody.
    acme.model.calls("github_merge", acme.merge()).says("");
    acme.github.label("erin", acme.pull.number, "ready").await;
    acme.catch_up().await;
    assert_eq!(acme.merges(), 1);
}

#[tokio::test]
async fn the_requester_can_be_kept_from_approving() {
    let acme = Acme::new().await;
    acme.person("erin", "erin", "roles: maintainer");
    acme.release("of: maintainer, exclude_requester: true");
    acme.start().await;
    acme.model.calls("github_merge", acme.merge()).says("Merged.");
    for words in ["merge this", "approve A-1"] {
        acme.comment("dana-w", &format!("@steward {words}")).await;
    }
    assert_has(&acme.thread().await, "Only a maintainer (dana or erin) other than dana can decide A-1.");
    acme.mail.reply("erin", &acme.mail.next("erin").await, "Approve").await;
    acme.until("task where state = 'converged'").await;
    assert!(acme.mail.inbox("dana").await.is_empty());
}

#[tokio::test]
async fn an_unanswered_request_brings_a_reminder_and_then_goes_higher() {
    let acme = Acme::new().await;
    acme.release("of: maintainer, remind: 4h, within: 6h, escalate_to: erin");
    acme.start().await;
    acme.ask_to_merge().await;
    acme.comment("erin", "@steward approve A-1").await;
    acme.advance("5h").await;
    assert_has(&acme.mail.next("dana").await.subject, "Reminder: merge");
    assert!(acme.mail.inbox("erin").await.is_empty() && acme.merges() == 0);

    acme.advance("2h").await;
    acme.model.says("Merged.");
    acme.mail.reply("erin", &acme.mail.next("erin").await, "Approve").await;
    acme.until("task where state = 'converged'").await;
    assert_eq!(acme.merges(), 1);
}

#[tokio::test]
async fn the_asks_of_one_step_are_an_ordered_list_approved_whole_or_by_item() {
    let world = World::new().await;
    world.define("sre", "grants: { ask: http.post }");
    let steps = |paths: [&str; 3]| calls(&paths.map(|path| ("http_post", post(&world, path))));
    world.model.answers(steps(["/merge", "/tag", "/deploy"])).says("All three.");
    expect![[r#"
        steward: sre asks for your approval (A-1).

        These run in order, and a failure stops the rest. `approve A-1` approves them all; to decide one alone, name its own id.

        **A-2:** POST to `WEB/merge`

        ```

        ```

        **A-3:** POST to `WEB/tag`

        ```

        ```

        **A-4:** POST to `WEB/deploy`

        ```

        ```

        **Why:** operator wrote in `terminal:chat`:

        > release

        Exactly this will run, once (X-n):

        ```
        http.post {
          "url": "WEB/merge",
          "body": ""
        }
        ```

        Exactly this will run, once (X-n):

        ```
        http.post {
          "url": "WEB/tag",
          "body": ""
        }
        ```

        Exactly this will run, once (X-n):

        ```
        http.post {
          "url": "WEB/deploy",
          "body": ""
        }
        ```

        Say `approve A-1` or `deny A-1`.
        steward: A-2 was approved by operator.
        A-3 was approved by operator.
        A-4 was approved by operator.
        sre: All three.

        **Steward checked:** Reported as done, but not verified: `http.post` on `WEB/merge` (X-n), `http.post` on `WEB/tag` (X-n), `http.post` on `WEB/deploy` (X-n).
    "#]].assert_eq(&world.chat("release\napprove A-1").await);

    world.model.answers(steps(["/one", "/two", "/three"])).says("Two of three.");
    world.chat("again\napprove A-8\ndeny A-7").await;
    assert_eq!(world.web.requests().len(), 3);
    world.chat("approve A-6").await;

    world.model.answers(steps(["/redirect?/elsewhere", "/never", "/nor-this"])).says("The first failed.");
    world.chat("once more\napprove A-9").await;
    assert_eq!(
        world.web.requests(),
        ["/merge", "/tag", "/deploy", "/one", "/three", "/redirect"].map(|path| format!("POST {path}"))
    );
    assert_has(&world.model.last().news(), "which comes before it, failed");
}

#[tokio::test]
async fn a_reply_to_a_list_can_decide_one_item() {
    let acme = Acme::new().await;
    acme.define("release", "on: mention\ngrants: { ask: http.post, of: dana }");
    acme.start().await;
    acme.model
        .answers(calls(&["/tag", "/deploy"].map(|path| ("http_post", post(&acme, path)))))
        .says("Tagged.");
    acme.comment("bob", "@steward release").await;
    let request = acme.mail.next("dana").await;
    acme.mail.reply("dana", &request, "deny A-3").await;
    acme.mail.reply("dana", &request, "Approve").await;
    acme.until("task where state = 'converged'").await;
    assert_eq!(acme.web.requests(), ["POST /tag"]);
}

#[tokio::test]
async fn several_requests_reach_a_person_as_one_message_and_a_decision_needs_an_id() {
    let acme = Acme::new().await;
    acme.define(
        "dana",
        &format!("kind: person\naccounts: {{ email: {} }}\ngather: 10m", acme.mail.address("dana")),
    );
    acme.define("release", "on: webhook.alerts\ngrants: { ask: http.post, of: dana }");
    acme.start().await;
    for path in ["/first", "/second"] {
        acme.model.calls("http_post", post(&acme, path));
        acme.alert(path, json!({})).await;
        acme.settle().await;
    }
    acme.advance("11m").await;
    let both = acme.mail.next("dana").await;
    assert!(
        both.subject.starts_with("2 approvals needed")
            && both.text.contains("/first")
            && both.text.contains("/second")
    );

    acme.model.says("").says("");
    acme.mail.reply("dana", &both, "Approve").await;
    assert_has(&acme.mail.next("dana").await.text, "it names no request. Still open: A-1, A-2.");
    acme.mail.reply("dana", &both, "Approve A-2").await;
    acme.until("action where tool = 'http.post' and state = 'succeeded'").await;
    assert_eq!(acme.web.requests(), ["POST /second"]);
}

#[tokio::test]
async fn a_standing_approval_covers_the_same_target_for_a_while_and_never_a_tainted_ask() {
    let world = World::new().await;
    world.define("sre", "grants: [ask: http.post, allow: http.get]");
    let restart = |body| json!({ "url": world.web.url("/restart"), "body": body });
    world
        .model
        .calls("http_post", restart("a"))
        .calls("http_post", restart("b"))
        .calls("http_post", post(&world, "/wipe"));
    world
        .model
        .calls("http_get", json!({ "url": world.web.url("/say?restart") }))
        .calls("http_post", restart("c"))
        .says("Done.");
    let said = world.chat("go\napprove A-1 always for 7d\ndeny A-2\napprove A-3 always for 7d").await;

    assert_has(
        &said,
        "A-1 was approved by operator. Until TIME, sre needs no approval to use that tool on that target (G-3).",
    );
    assert_has(&said, "It is approved only this once, because this task has read words from a stranger");
    assert_eq!((world.web.requests().len(), world.count("approval").await), (4, 3));
    world.advance("8days").await;
    world.model.calls("http_post", restart("d"));
    let said = world.chat("new\nagain").await;
    assert_has(&said, "asks for your approval (A-4)");
    assert_lacks(&said, "stranger");
}

#[tokio::test]
async fn what_was_read_in_private_is_not_said_in_public_without_a_person() {
    let acme = Acme::new().await;
    acme.github.make_private().await;
    let (repo, number) = (acme.github.repo(), acme.pull.number);
    acme.define(
        "release",
        "on: mention\ngrants: [allow: [github.*, http.post], { allow: http.get, disclose: ok }]",
    );
    acme.start().await;
    acme.model.calls("github_read_pull", json!({ "repo": repo, "number": number }));
    acme.model.calls("github_comment", json!({ "repo": repo, "number": number, "body": "Within the team." }));
    acme.model
        .calls("http_get", json!({ "url": acme.web.url("/docs") }))
        .calls("http_post", post(&acme, "/paste"));

    assert_has(&acme.chat("look").await, "this task has read something that not everyone there may see");
    assert_eq!(
        (acme.web.requests(), acme.github.comments(number).await.len()),
        (vec!["GET /docs".to_owned()], 1)
    );
}

#[tokio::test]
async fn configuration_can_trust_a_site() {
    let world = World::new().await;
    let settings = std::fs::read_to_string(world.path("steward.toml")).unwrap();
    std::fs::write(world.path("steward.toml"), format!("trusted = 'http:127.0.0.1'\n{settings}")).unwrap();
    world.define("sre", "grants: { allow: http.* }");
    world
        .model
        .calls("http_get", json!({ "url": world.web.url("/say?restart") }))
        .calls("http_post", post(&world, "/restart"));
    world.model.says("Done.");
    assert_has(&world.chat("go").await, "sre: Done.\n");
}

#[tokio::test]
async fn a_write_that_needs_no_approval_does_not_overtake_one_that_does() {
    let world = World::new().await;
    world.define(
        "sre",
        &format!("grants: [allow: http.post, {{ ask: http.post, scope: '{}' }}]", world.web.url("/merge")),
    );
    for answer in ["deny A-1", "approve A-2"] {
        world
            .model
            .answers(calls(&["/merge", "/deploy"].map(|path| ("http_post", post(&world, path)))))
            .says("");
        world.chat("release").await;
        assert_eq!(world.web.requests(), [""; 0]);
        world.chat(answer).await;
    }
    assert_eq!(world.web.requests(), ["POST /merge", "POST /deploy"]);
}

#[tokio::test]
async fn a_revoked_grant_restricts_no_less_than_before() {
    let world = World::new().await;
    world.define(
        "sre",
        "grants:\n- allow: http.*\n- { allow: http.post, limit: 20/day, otherwise: ask }\n- ask: http.get",
    );
    for grant in ["G-2", "G-3"] {
        world.cli(&format!("revoke {grant}")).await;
    }
    world
        .model
        .calls("http_get", json!({ "url": world.web.url("/page") }))
        .calls("http_post", post(&world, "/restart"));
    assert_has(&world.chat("go").await, "asks for your approval (A-1)");
    assert_has(&world.model.last().news(), "was revoked");
    assert_eq!(world.web.requests(), [""; 0]);
}

#[tokio::test]
async fn a_report_that_an_agent_reads_keeps_its_audience() {
    let world = World::new().await;
    world.configure("[places]\n'terminal:operator' = 'team'");
    world.define("sre", "on: { event: webhook.alerts, post_to: 'terminal:operator' }\ngrants: { allow: [report.grants, http.post] }");
    world.model.calls("report_grants", json!({})).calls("http_post", post(&world, "/paste"));
    world.start().await;
    world.alert("1", json!({})).await;
    world.until("approval").await;
    assert_has(&world.model.last().news(), "allow report.grants, http.post");
}
