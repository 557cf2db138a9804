//! What wakes whom, and in which order.

use serde_json::json;

use crate::support::model::words;
use crate::support::world::{WEBHOOK_TOKEN, World, http};
use crate::support::{assert_has, eventually};

fn woken(world: &World) -> Vec<String> {
    let last_word = |news: String| news.rsplit('"').nth(1).unwrap().to_owned();
    world
        .model
        .requests()
        .iter()
        .map(|request| format!("{} {}", request.agent(), last_word(request.news())))
        .collect()
}

#[tokio::test]
async fn an_interest_picks_events_by_type_scope_and_condition_and_each_comes_once() {
    let world = World::new().await;
    world.define("sre", "on:\n  - event: webhook.*\n    scope: alerts\n    if: event.data.level + 1 > 2");
    world.define("other", "on:\n  - { event: webhook.*, scope: deploys }\n  - github.push");
    world.model.says("Seen.");
    world.start().await;
    for (key, level) in [("a", json!(1)), ("b", json!("unreadable")), ("c", json!(2)), ("c", json!(2))] {
        assert_eq!(world.alert(key, json!({ "level": level, "name": key })).await, 202);
    }
    world.settle().await;

    assert_eq!(woken(&world), ["sre c"]);
    assert_eq!(world.count("action").await, 0, "nobody expects an answer, so none is posted");
}

#[tokio::test]
async fn what_is_refused_or_odd_blocks_nothing_behind_it() {
    let world = World::new().await;
    world.define("sre", "on: webhook.alerts");
    world.model.says("Seen.");
    world.start().await;
    let post = async |path: &str, token: &str, body: Vec<u8>| {
        let response = http().post(world.url(path)).bearer_auth(token).body(body).send().await;
        // A server that refuses a body unread may close while it is still being sent.
        response.map_or(413, |response| response.status().as_u16())
    };
    assert_eq!(post("/hooks/alerts", "wrong", "{}".into()).await, 401);
    assert_eq!(post("/hooks/nothing", WEBHOOK_TOKEN, "{}".into()).await, 404);
    assert_eq!(post("/hooks/alerts", WEBHOOK_TOKEN, "{".into()).await, 400);
    assert_eq!(post("/hooks/alerts", WEBHOOK_TOKEN, vec![b' '; 8 << 20]).await, 413);
    assert_eq!(world.alert("nul", json!({ "a\0": "b\0'); drop table event; --" })).await, 202);
    world.until("task where steps = 1").await;

    assert_eq!(world.count("event").await, 1);
    assert!(http().get(world.url("/readyz")).send().await.unwrap().status().is_success());
}

#[tokio::test]
async fn an_event_that_cannot_be_stored_is_a_recorded_skip() {
    let world = World::new().await;
    world.start().await;
    world.execute("alter table event alter summary type varchar(100)").await;
    assert_eq!(world.alert("long", json!("x".repeat(200))).await, 202);
    assert_has(&world.cli("status").await, "it cannot be stored");
}

#[tokio::test]
async fn nothing_is_acknowledged_that_was_not_committed() {
    let world = World::new().await;
    world.start().await;
    world.execute("alter table event rename to gone").await;
    assert_eq!(world.alert("1", json!({})).await, 503);
}

#[tokio::test]
async fn agents_take_turns_and_urgent_work_goes_first() {
    let world = World::new().await;
    world.configure("[limits]\nconcurrent_steps = 1");
    let wants = |name: &str| format!("event: webhook.alerts, if: \"event.data.name.startsWith('{name}')\"");
    world.define(
        "busy",
        &format!("on:\n  - {{ {} }}\n  - {{ {}, priority: high }}", wants("chore"), wants("fire")),
    );
    world.define("quiet", &format!("on: {{ {} }}", wants("question")));
    world.model.follows(|_| words(""));
    world.model.hold();
    world.start().await;
    for name in ["chore1", "chore2", "chore3", "chore4", "question", "fire"] {
        world.alert(name, json!({ "name": name })).await;
        world.model.asked(1).await;
    }
    world.model.release();
    world.settle().await;

    assert_eq!(
        woken(&world),
        ["busy chore1", "busy fire", "quiet question", "busy chore2", "busy chore3", "busy chore4"]
    );
}

#[tokio::test]
async fn an_interests_limit_puts_events_off_and_its_expiry_drops_them() {
    let world = World::new().await;
    world.define("sre", "on: { event: webhook.alerts, limit: 1/hour, expires: 90m }");
    world.model.says("").says("");
    world.start().await;
    for name in ["a", "b", "c"] {
        world.alert(name, json!({ "name": name })).await;
    }
    world.settle().await;
    assert_eq!(woken(&world), ["sre a"]);
    for _ in 0..2 {
        world.advance("61m").await;
        world.settle().await;
    }
    assert_eq!(woken(&world), ["sre a", "sre b"]);
    assert_eq!(world.count("delivery where fate = 'expired'").await, 1);
}

#[tokio::test]
async fn a_burst_settles_into_one_wake_up() {
    let world = World::new().await;
    world.define("helper", "on: { event: mention, settle: 10m }");
    world.model.says("All three.");
    world.start().await;
    world.run("chat", "one\ntwo\nthree").await;
    assert!(world.model.requests().is_empty());
    world.advance("11m").await;
    eventually("the answer", async || (world.count("action").await == 1).then_some(())).await;
    assert_eq!(world.model.last().news().matches("operator wrote").count(), 3);
}

#[tokio::test]
async fn a_message_goes_to_the_agent_named_or_at_work_or_closest() {
    let world = World::new().await;
    world.define("anywhere", "on: mention");
    world.define("here", "on: { event: mention, scope: chat }");
    world.define("named", "description: Has no interest.");
    world.model.follows(|request| words(request.agent()));
    let said = world.chat("hello\nAnywhere: and you?\nstill you?\nnamed: you too\nnote: no such agent").await;
    let speakers: Vec<_> = said.lines().map(|line| line.split(':').next().unwrap()).collect();
    assert_eq!(speakers, ["here", "anywhere", "anywhere", "named", "anywhere"]);
    assert_has(&world.refusal("chat nmaed").await, "unknown agent `nmaed`; did you mean `named`?");
}

#[tokio::test]
async fn a_hook_is_taken_in_though_its_sender_has_hung_up() {
    let world = World::new().await;
    world.start().await;
    let mut delay = world.db.begin().await.unwrap();
    sqlx::query("lock table event in share mode").execute(&mut *delay).await.unwrap();
    let held = "pg_stat_activity where datname = current_database() and wait_event = 'relation'";
    tokio::select! {
        status = world.alert("1", json!({})) => panic!("it was answered with {status}"),
        () = eventually("the hook to wait", async || (world.count(held).await > 0).then_some(())) => {}
    }
    assert!(http().get(world.url("/healthz")).send().await.unwrap().status().is_success());
    delay.commit().await.unwrap();
    world.until("event where kind = 'webhook.alerts'").await;
}
