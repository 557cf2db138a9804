//! Pausing, taking over, retiring, leaving, and earning trust.

use expect_test::expect;
use serde_json::json;

use super::acme::Acme;
use crate::support::assert_has;
use crate::support::model::words;
use crate::support::world::World;

#[tokio::test]
async fn a_pause_holds_even_approved_work_and_its_events_wait_or_are_skipped() {
    let world = World::new().await;
    world.define("sre", "on: [mention, webhook.alerts]\ngrants: { ask: http.post }");
    world.start().await;
    world.model.calls("http_post", json!({ "url": world.web.url("/restart"), "body": "" }));
    world.chat("restart").await;
    world.cli("pause all").await;
    world.cli("approve A-1").await;
    world.alert("1", json!({})).await;
    world.settle().await;
    assert_eq!((world.web.requests().len(), world.model.requests().len()), (0, 1));
    assert_has(&world.refusal("resume sre").await, "say `resume all`");

    world.model.says("").says("");
    world.cli("resume all").await;
    world.settle().await;
    assert_eq!(world.web.requests().len(), 1);
    world.cli("pause sre").await;
    world.alert("2", json!({})).await;
    assert_eq!(world.cli("resume sre --skip").await, "Resumed sre. Dropped 1 event that waited.\n");
    world.settle().await;
}

#[tokio::test]
async fn a_manager_takes_a_task_over_and_hands_it_back_with_a_summary_each_way() {
    let acme = Acme::started().await;
    acme.ask_to_merge().await;
    acme.comment("erin", "@steward takeover T-1").await;
    acme.comment("dana-w", "@steward takeover T-1").await;
    acme.comment("dana-w", "I am fixing the migration myself.").await;
    acme.comment("bob", "@steward any news?").await;
    acme.model.says("Carrying on.");
    acme.comment("dana-w", "@steward handback T-1: only the docs are left").await;

    let news = acme.model.last().news();
    for part in ["any news?", "I am fixing the migration myself.", "only the docs are left"] {
        assert_has(&news, part);
    }
    expect![[r#"
        bob: @steward merge this
        steward[bot]: A-1 was withdrawn.
            > release waits for approval A-1 from a maintainer (dana): merge acme/api#1
        erin: @steward takeover T-1
        steward[bot]: That is not permitted: no grant lets erin use task.takeover on release.
        dana-w: @steward takeover T-1
        steward[bot]: T-1 is yours until `handback T-1`; release does nothing there. X-n will not run.
            T-1 release in `github:acme/api#1` is taken over by dana
            ```mermaid
            sequenceDiagram
                participant p0 as github#58;bob
                participant p1 as release
                participant p2 as maintainer
                participant p3 as github
                p0-->>p1: #64;steward merge this
                p1->>p2: A-1 may I github.merge?
                p1-xp3: X-n github.merge, cancelled
                Note over p1: T-1 taken over
            ```
            **How it came about**
            - TIME: E-1 `github:bob` wrote `@steward merge this` in `github:acme/api#1`, and it reached release in T-1
            - release took a step, with `openai/scripted` (definition 4; it is the agent's first choice)
              - having seen E-1
            - A-1 asked a maintainer (dana) about X-n
              - A-1 was withdrawn.
            - X-n release's `github.merge` on `acme/api#1` was cancelled
              - `taken over by dana`
            - release's T-1 taken over by dana
        dana-w: I am fixing the migration myself.
        bob: @steward any news?
        dana-w: @steward handback T-1: only the docs are left
        steward[bot]: release has T-1 again.
        steward[bot]: **release**
            Carrying on.
            **Steward checked:** Not done: `github.merge` on `acme/api#1` (X-n).
    "#]]
    .assert_eq(&acme.thread().await);
}

#[tokio::test]
async fn retiring_ends_grants_and_work_and_keeps_the_history() {
    let world = World::new().await;
    world.define(
        "sre",
        "on: [mention, webhook.alerts]\ngrants: [ask: http.post, allow: [http.get, grant.give]]",
    );
    world.define("intern", "description: Learns.");
    world.start().await;
    world.model.calls("grant_give", json!({ "to": "intern", "tool": "http.get" }));
    world.model.calls("http_post", json!({ "url": world.web.url("/restart"), "body": "" }));
    world.chat("restart the api").await;
    assert_eq!(world.json("grants intern").await[0]["giver"], "sre");
    world.cli("retire sre").await;
    world.alert("1", json!({})).await;
    world.settle().await;

    assert_eq!(world.json("grants intern").await, json!([]));
    assert_has(&world.refusal("approve A-1").await, "A-1 was withdrawn");
    assert_has(&world.operator_heard().await, "- T-1 in `terminal:chat`: `restart the api`");
    assert_has(&world.cli("why T-1").await, "stopped: retired by operator");
}

#[tokio::test]
async fn when_a_person_leaves_their_gifts_and_unspent_approvals_end_and_an_admin_takes_over() {
    let acme = Acme::new().await;
    acme.person("dana", "dana-w", "roles: maintainer\ngrants: { allow: http.get }");
    acme.person("erin", "erin", "roles: admin");
    acme.start().await;
    acme.ask_to_merge().await;
    acme.comment("dana-w", "@steward grant release http.get").await;
    acme.comment("dana-w", "@steward pause release").await;
    acme.comment("dana-w", "@steward approve A-1").await;
    acme.edit(|| std::fs::remove_file(acme.path("agents/dana.md")).unwrap()).await;

    acme.model.calls("github_merge", acme.merge());
    acme.comment("erin", "@steward resume release").await;
    acme.comment("dana-w", "@steward approve A-2").await;
    assert_has(&acme.model.last().news(), "its approval no longer suffices");
    assert_eq!(
        (acme.merges(), acme.count("\"grant\" where giver = 'dana' and ended_at is null").await),
        (0, 0)
    );
    assert_has(&acme.mail.next("erin").await.subject, "An edit was not published");
    assert_has(&acme.mail.next("erin").await.subject, "[A-2]");
}

#[tokio::test]
async fn an_agent_in_shadow_leaves_no_trace_until_a_person_approves_a_draft() {
    let acme = Acme::new().await;
    acme.define("release", "manager: dana\nautonomy: read\non: mention\ngrants: { allow: github.* }");
    acme.start().await;
    let label = json!({ "repo": acme.github.repo(), "number": acme.pull.number, "add": ["feature"] });
    acme.model.calls("github_label", label).says("I labelled it.");
    let mention = acme.comment("bob", "@steward triage this").await;
    assert_eq!((acme.thread().await.lines().count(), acme.github.reactions(mention).await.len()), (1, 0));
    acme.comment("erin", "This is a feature, not a fix.").await;
    expect![[r#"
        **What release would have done**
        - X-n `reply` on `acme/api#1`: ``I labelled it. **Steward checked:** Not done: `github.label` on `acme/api#1` (X-n).``
          - then erin (github.issue_comment.created): `This is a feature, not a fix.`
        - X-n `github.label` on `acme/api#1`: `{"add":["feature"],"repo":"acme/api","number":1}`
          - then erin (github.issue_comment.created): `This is a feature, not a fix.`

        `shadow approve X-n` turns one of them into a request.
    "#]]
    .assert_eq(&acme.tidy(&acme.cli("shadow release").await));

    let draft = acme.action("tool = 'github.label'").await;
    acme.model.follows(|_| words(""));
    acme.comment("erin", &format!("@steward shadow approve {draft}")).await;
    assert_eq!(acme.count("action where drafted").await, 0);
    acme.comment("dana-w", &format!("@steward shadow approve {draft}")).await;
    acme.mail.reply("dana", &acme.mail.next("dana").await, "Approve").await;
    acme.until("action where tool = 'github.label' and verification = 'verified'").await;
    assert_eq!(acme.github.labels(acme.pull.number).await, ["feature"]);
}

#[tokio::test]
async fn a_pause_throws_away_the_turn_in_flight() {
    let world = World::new().await;
    world.define("sre", "on: webhook.alerts\ngrants: { allow: agent.resume }");
    world.model.calls("agent_resume", json!({ "agent": "sre" }));
    world.model.hold();
    world.start().await;
    world.alert("1", json!({})).await;
    world.model.asked(1).await;
    world.cli("pause sre").await;
    world.model.release();
    world.settle().await;
    assert_eq!(world.cli("agents").await, "**Agents**\n- sre (paused, managed by operator)\n");
}
