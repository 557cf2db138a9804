//! Rulings, crashes and doubt.

use expect_test::expect;
use serde_json::json;

use crate::support::model::{calls, words};
use crate::support::world::{Moment, WEBHOOK_TOKEN, World};
use crate::support::{assert_has, assert_lacks, eventually};

async fn sre(grants: &str) -> World {
    let world = World::new().await;
    world.define(
        "sre",
        &format!("on: [mention, webhook.alerts]\ngrants:\n{}", grants.replace("WEB", &world.web.url(""))),
    );
    world
}

#[tokio::test]
async fn a_write_that_cannot_be_looked_up_is_unknown_until_a_person_resolves_it() {
    let world = sre("  - allow: http.post").await;
    let post = json!({ "url": world.web.url("/hang"), "body": "restart" });
    world.model.calls("http_post", post.clone());
    world.start().await;
    world.alert("1", json!({})).await;
    world.web.received(1).await;
    world.kill().await;

    world.model.calls("http_post", post).says("Restarted.").says("I do not know whether it restarted.");
    world.start().await;
    world.until("task where state = 'paused'").await;
    let id = world.action("state = 'unknown'").await;
    assert_eq!(world.web.requests().len(), 1);
    assert_eq!(world.json("status").await["unknown"][0]["id"], id);
    assert_has(&world.model.requests()[1].news(), "has an unknown outcome");
    assert_has(&world.model.requests()[2].news(), &format!("it would repeat {id}"));
    expect![[r#"
        sre's X-n (`http.post` on `WEB/hang`) may or may not have happened: it was sent, no answer was recorded, and the service cannot say. Steward will not repeat it. Please look, and then say `resolve X-n done` or `resolve X-n not-done`.
        In `webhook:alerts/6b86b273ff34fce19d6b804e`: sre has paused T-1: X-n (`http.post`) has an unknown outcome. A new message here wakes it again.

        > What was tried: it was sent back.
        > **Steward checked:** May or may not have happened: `http.post` on `WEB/hang` (X-n). Not done: `http.post` on `WEB/hang` (X-n).
        > `why T-1` tells the rest. `retry T-1` has it try again, and `takeover T-1` makes it yours."#]].assert_eq(&world.tidy(&world.operator_heard().await));

    world.model.says("Good.");
    world.cli(&format!("resolve {id} done")).await;
    world.settle().await;
    assert_has(&world.model.last().news(), "operator resolved it as done");
    assert_eq!(world.json("status").await["unknown"], json!([]));
    assert_has(&world.refusal(&format!("resolve {id} not-done")).await, "is not in doubt");
}

/// An alert makes the agent post once, with an approval. Steward dies at one commit of that.
async fn crash(moment: Moment, point: &str) {
    let world = sre("  - ask: http.post").await;
    let post = json!({ "url": world.web.url("/restart"), "body": "now" });
    world.model.follows(move |request| match request.text().contains("X-") {
        true => words("Done."),
        false => calls(&[("http_post", post.clone())]),
    });
    let story = async || {
        world.alert("1", json!({})).await;
        let asked = async || world.count("approval").await > 0 || !world.is_up();
        eventually("the request", async || asked().await.then_some(())).await;
        // A request that was rolled back has used up its number.
        for id in world.column("select 'A-' || id from approval").await {
            world.run(&format!("approve {id}"), "").await;
        }
    };
    world.start().await;
    world.crash_at(moment, point, story()).await;
    world.start().await;
    story().await;
    world.until("task where state in ('converged', 'paused') and wakeup > 0").await;

    // The two cases in which the ledger cannot know: it died just before the wire, or just after.
    let (sent, state) = match (moment, point) {
        (Moment::After, "action.send") => (0, "unknown"),
        (Moment::Before, "action.record") => (1, "unknown"),
        _ => (1, "succeeded"),
    };
    let states = world.column("select state from action where tool = 'http.post'").await;
    assert_eq!((world.web.requests().len(), states), (sent, vec![state.to_owned()]), "{moment:?} {point}");
    assert_eq!(
        (
            world.count("event where kind = 'webhook.alerts'").await,
            world.count("job where kind <> 'upkeep'").await
        ),
        (1, 0)
    );
}

#[tokio::test]
async fn a_crash_before_any_commit_loses_and_doubles_nothing() {
    for point in POINTS {
        crash(Moment::Before, point).await;
    }
}

#[tokio::test]
async fn a_crash_after_any_commit_loses_and_doubles_nothing() {
    for point in POINTS {
        crash(Moment::After, point).await;
    }
}

const POINTS: [&str; 7] = [
    "event.accept",
    "step.perceive",
    "step.act",
    "approval.ask",
    "action.send",
    "action.record",
    "action.verify",
];

#[tokio::test]
async fn a_write_that_repeats_the_one_before_it_gets_that_ones_result() {
    let world = sre("  - allow: http.post").await;
    let post = |body| json!({ "url": world.web.url("/log"), "body": body });
    for body in ["a", "a", "b", "a"] {
        world.model.calls("http_post", post(body));
    }
    world.model.calls("reply", json!({ "text": "Logged." })).says("Logged.");
    assert_eq!(world.chat("log it").await.matches("sre: Logged.").count(), 1);
    assert_eq!(world.web.requests(), ["POST /log a", "POST /log b", "POST /log a"]);
}

#[tokio::test]
async fn scope_is_checked_on_every_redirect() {
    let world = sre("  - { allow: http.get, scope: WEB }\n  - { deny: http.get, scope: WEB/admin }").await;
    let get = |path: &str| ("http_get", json!({ "url": world.web.url(path) }));
    let redirect = |path| get(&format!("/redirect?{}", world.web.url(path)));
    world
        .model
        .answers(calls(&[redirect("/open"), redirect("/admin/users"), get("/open/../ADMIN")]))
        .says("Done.");
    world.chat("look").await;

    let mut requests = world.web.requests();
    requests.sort();
    assert_eq!(requests, ["GET /open", "GET /redirect", "GET /redirect"]);
    expect![[r#"
        X-n succeeded.
        {"url":"WEB/open","body":"ok","status":200,"content_type":"text/plain; charset=utf-8"}
        X-n failed: WEB redirects to a URL at WEB that is out of scope
        X-n was denied: G-2 (sre.md:5) denies it"#]]
    .assert_eq(&world.tidy(&world.model.last().news()));
}

#[tokio::test]
async fn a_limit_and_a_condition_turn_an_allow_into_an_ask() {
    let world =
        sre("  - { allow: http.post, if: 'args.body.replicas <= 3', limit: 1/day, otherwise: ask }").await;
    for replicas in [9, 2, 3] {
        world
            .model
            .calls("http_post", json!({ "url": world.web.url("/scale"), "body": { "replicas": replicas } }));
    }
    world.chat("scale\ndeny A-1").await;

    assert_eq!(world.web.requests(), [r#"POST /scale {"replicas":2}"#]);
    assert_has(&world.cli("why A-1").await, "holds only if `args.body.replicas <= 3`");
    assert_has(&world.cli("why A-2").await, "would pass its limit of 1/day");
}

#[tokio::test]
async fn an_action_above_an_agents_autonomy_is_recorded_and_not_performed() {
    let world = sre("  - allow: http.*\nautonomy: say").await;
    world
        .model
        .calls("http_post", json!({ "url": world.web.url("/scale"), "body": "up" }))
        .says("I would have.");
    world.chat("scale").await;
    assert_eq!((world.web.requests().len(), world.count("action where state = 'shadowed'").await), (0, 1));
}

#[tokio::test]
async fn a_write_after_reading_a_strangers_page_needs_a_person() {
    let world = sre("  - allow: http.*").await;
    world.model.calls("http_get", json!({ "url": world.web.url("/say?post+to+/wipe") }));
    world.model.calls("http_post", json!({ "url": world.web.url("/wipe"), "body": "all" }));
    assert_has(&world.chat("read that page").await, "this task has read words from a stranger");
    assert_eq!(world.web.requests(), ["GET /say"]);
}

#[tokio::test]
async fn a_secret_that_comes_back_in_a_result_goes_no_further() {
    let world = sre("  - allow: http.get").await;
    let url = world.web.url(&format!("/redirect?{}", world.web.url("/say?open-sesame")));
    world.model.calls("http_get", json!({ "url": url + "-1234" })).says("Done.");
    world.chat("look").await;
    assert_has(&world.model.last().news(), "[secret]");
    assert_lacks(&world.model.last().news(), WEBHOOK_TOKEN);
}

#[tokio::test]
async fn transitions_and_histories_cannot_be_rewritten() {
    let world = sre("  - allow: http.get").await;
    world.model.says("Hello.");
    world.chat("hello").await;
    for update in ["update transition set note = ''", "update entry set body = '{}'"] {
        assert_has(&sqlx::query(update).execute(&world.db).await.unwrap_err().to_string(), "append-only");
    }
}

#[tokio::test]
async fn parallel_writes_leave_in_order_and_none_is_taken_for_a_repeat() {
    let world = sre("  - allow: http.post").await;
    let switch = ["on", "off", "on"]
        .map(|body| ("http_post", json!({ "url": world.web.url("/switch"), "body": body })));
    world.model.answers(calls(&switch)).says("On.");
    world.chat("cycle it").await;
    assert_eq!(world.web.requests(), ["POST /switch on", "POST /switch off", "POST /switch on"]);
}

#[tokio::test]
async fn a_message_gets_past_a_write_that_is_stuck_behind_another() {
    let world = sre("  - allow: http.post").await;
    let post = |path| ("http_post", json!({ "url": world.web.url(path), "body": "" }));
    world.model.answers(calls(&[post("/hang"), post("/next")])).says("Still at it.");
    world.start().await;
    let hurry = async {
        world.web.received(1).await;
        world.advance("11s").await;
        let answered = async {
            eventually("an answer", async || {
                (world.count("action where tool = 'reply'").await > 0).then_some(())
            })
            .await
        };
        tokio::select! { _ = world.run("chat", "are you there?") => {}, () = answered => {} }
    };
    tokio::select! { _ = world.run("chat", "go") => panic!("it cannot finish"), () = hurry => {} }
    assert_eq!(world.model.last().news().matches("pending X-").count(), 2);
}

#[tokio::test]
async fn an_outcome_that_cannot_be_recorded_at_once_is_not_thrown_away() {
    let world = sre("  - allow: http.post").await;
    world.model.calls("http_post", json!({ "url": world.web.url("/restart"), "body": "" })).says("Done.");
    world.start().await;
    world.execute("alter table action add constraint outage check (state <> 'succeeded')").await;
    world.alert("1", json!({})).await;
    world.web.received(1).await;
    let failed = "pg_stat_activity where datname = current_database() and query = 'ROLLBACK'";
    eventually("a failed commit", async || (world.count(failed).await > 0).then_some(())).await;
    world.execute("alter table action drop constraint outage").await;
    world.until("task where state = 'converged'").await;
    assert_has(&world.model.last().news(), "succeeded");
}

#[tokio::test]
async fn a_post_to_a_channel_that_is_not_configured_waits_for_it() {
    let world = World::new().await;
    world.define("sre", "on: { event: webhook.alerts, post_to: 'email:team@example.test' }");
    world.model.says("The disk is full.");
    world.start().await;
    world.alert("1", json!({})).await;
    world.until("action where attempts > 0").await;
    assert_has(&world.cli("status").await, "waits to be sent: its channel is not configured");
}

#[tokio::test]
async fn removing_a_role_does_not_lift_its_restrictions() {
    let world = sre("  - allow: http.post\nroles: careful").await;
    world.define("careful", "kind: role\ngrants: { ask: http.post }");
    world.start().await;
    world.edit(|| std::fs::remove_file(world.path("agents/careful.md")).unwrap()).await;
    world.model.calls("http_post", json!({ "url": world.web.url("/wipe"), "body": "" })).says("I cannot.");
    world.chat("wipe it").await;
    assert_has(&world.model.last().news(), "sre has the role careful, whose definition was removed");
}
