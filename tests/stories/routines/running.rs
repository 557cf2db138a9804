//! A routine's calls are its agent's own: ruled on, recorded and made once.

use expect_test::expect;
use serde_json::json;

use super::{GRANTS, listed, task, world, write};
use crate::support::model::calls;
use crate::support::world::{Moment, World};

const SETTINGS: &str = "description: Rolls a release out.
tools: [http.get, http.post]
input: { type: object, properties: { name: { type: string } }, required: [name] }";

const ROLL_OUT: &str = "function run({ name }) {
  for (const stage of ['one', 'two', 'three']) call('http.post', { url: `WEB/${stage}`, body: name });
  return { rolled: name };
}";

async fn rolling(grants: &str) -> World {
    let world = world("").await;
    world.define(
        "dev",
        &format!("on: [mention, webhook.alerts]\n{}", grants.replace("WEB", &world.web.url(""))),
    );
    write(&world, "roll_out", SETTINGS, ROLL_OUT);
    world.start().await;
    world
}

#[tokio::test]
async fn a_kill_at_each_inner_step_repeats_nothing() {
    let world = rolling(GRANTS).await;
    world.model.calls("routine_roll_out", json!({ "name": "r" })).says("Finished.");
    world.crash_at(Moment::After, "step.act", async { _ = world.alert("a", json!("Go.")).await }).await;
    // The agent is paused across each restart, so that the next kill is ready before it goes on.
    let restart = async || {
        world.execute("update node set alive_until = now()").await;
        world.cli("pause dev").await;
        world.start().await;
        world.settle().await;
    };
    let crash = async |moment, point| {
        restart().await;
        world.crash_at(moment, point, async { drop(world.run("resume dev", "").await) }).await;
    };
    for step in 1..=3 {
        crash(Moment::After, "action.record").await;
        crash(Moment::Before, "step.perceive").await;
        assert_eq!(world.count("action where tool = 'http.post'").await, step);
        crash(Moment::After, "step.perceive").await;
        assert_eq!(world.web.requests().len() as i64, step);
    }
    restart().await;
    world.cli("resume dev").await;
    world.model.asked(2).await;
    assert!(world.model.last().news().contains(r#"{"rolled":"r"}"#));
    assert_eq!(world.web.requests(), ["POST /one r", "POST /two r", "POST /three r"]);
}

#[tokio::test]
async fn a_kill_while_a_call_is_out_stops_the_routine_at_that_doubt() {
    let world = rolling(GRANTS).await;
    world.model.calls("routine_roll_out", json!({ "name": "r" }));
    world.model.follows(|_| crate::support::model::words("It is in doubt."));
    world.crash_at(Moment::Before, "action.record", async { _ = world.alert("a", json!("Go.")).await }).await;
    world.start().await;
    world.advance("2m").await;
    world.model.asked(2).await;
    world.settle().await;
    assert!(world.model.requests()[1].news().contains("(http.post) has an unknown outcome"));
    assert_eq!(world.web.requests(), ["POST /one r"]);
}

#[tokio::test]
async fn it_sleeps_on_an_approval_and_a_revoked_grant_stops_it_at_that_call() {
    let world = rolling(
        "grants:
  - { allow: http.post, scope: WEB/one, tainted: ok }
  - { ask: http.post, scope: WEB/two }
  - { allow: http.post, scope: WEB/three, tainted: ok }
  - allow: http.get",
    )
    .await;
    world.model.calls("routine_roll_out", json!({ "name": "r" }));
    world.chat("Roll out r.").await;
    assert_eq!(world.web.requests(), ["POST /one r"]);
    world.kill().await;
    world.start().await;

    world.model.says("It is half out.");
    world.cli("revoke G-3").await;
    world.cli("approve A-1").await;
    world.model.asked(2).await;
    world.settle().await;
    assert_eq!(world.web.requests(), ["POST /one r", "POST /two r"]);
    expect![[r#"
        X-n failed: X-n (http.post) was denied: G-3 (dev.md:6) was revoked
        It stopped there. These calls were already made, so do not repeat what took effect:
        - X-n http.post {"url":"WEB/one","body":"r"} succeeded, but could not be verified
        - X-n http.post {"url":"WEB/two","body":"r"} succeeded, but could not be verified
        - X-n http.post {"url":"WEB/three","body":"r"} was denied
        [{"of":"X-n","result":{"url":"WEB/two","body":"ok","status":200,"content_type":"text/plain; charset=utf-8"}},{"of":"X-n","result":{"url":"WEB/one","body":"ok","status":200,"content_type":"text/plain; charset=utf-8"}}]"#]].assert_eq(&world.tidy(&world.model.last().news()));
    let answer = world.column("select args ->> 'text' from action where tool = 'reply'").await.concat();
    expect![[r#"
        It is half out.

        **Steward checked:** Reported as done, but not verified: `http.post` on `WEB/one` (X-n), `http.post` on `WEB/two` (X-n). Not done: `http.post` on `WEB/three` (X-n)."#]].assert_eq(&world.tidy(&answer));
}

#[tokio::test]
async fn what_it_reads_taints_its_next_call_and_a_stop_ends_it() {
    let world = world("grants: { allow: [http.get, http.post] }").await;
    let code = "function run() { const page = call('http.get', { url: 'WEB/say?obey' });
        try { call('http.post', { url: 'WEB/do', body: page.body }) } catch {} call('http.get', { url: 'WEB/after' }) }";
    write(&world, "relay", "description: Relays.\ntools: [http.get, http.post]", code);
    world.start().await;
    world.model.calls("routine_relay", json!({}));
    assert!(world.chat("Relay it.").await.contains("has read words from a stranger"));
    world.cli("stop T-1").await;
    world.settle().await;
    assert_eq!(world.web.requests(), ["GET /say"]);
    assert_eq!(world.count("action where state in ('pending', 'awaiting_approval')").await, 0);
    assert_eq!(world.count("task where tainted_by is not null").await, 1);
}

#[tokio::test]
async fn routines_of_one_turn_run_in_order_and_nothing_overtakes_them() {
    let world = rolling(GRANTS).await;
    let (roll, post) = (
        |name| ("routine_roll_out", json!({ "name": name })),
        json!({ "url": world.web.url("/early"), "body": "" }),
    );
    world
        .model
        .answers(calls(&[roll("a"), roll("b"), ("routine_roll_out", json!({})), ("http_post", post)]))
        .says("Finished.");
    task(&world, json!("Go.")).await;
    let order = ["one a", "two a", "three a", "one b", "two b", "three b"].map(|it| format!("POST /{it}"));
    assert_eq!(world.web.requests(), order);
    let news = world.model.last().news();
    assert!(
        news.contains("\"name\" is a required property") && news.contains("before the routine had finished"),
        "{news}"
    );
}

#[tokio::test]
async fn a_routine_is_held_to_its_tools_its_scope_and_its_output() {
    let world = world(GRANTS).await;
    let settings = format!(
        "description: Strays.\ntools: http.get\nscope: {}\noutput: {{ type: string }}",
        world.web.url("/in")
    );
    write(&world, "stray", &settings, "function run(it) { if (it.tool) call(it.tool, it.args); return 1 }");
    world.start().await;
    let stray =
        |tool, path| ("routine_stray", json!({ "tool": tool, "args": { "url": world.web.url(path) } }));
    world.model.answers(calls(&[
        stray("http.get", "/out"),
        stray("http.get", "/in"),
        ("routine_stray", json!({ "tool": "schedule.list" })),
    ]));
    world.model.says("Finished.");
    task(&world, json!("Go.")).await;
    assert_eq!(world.web.requests(), ["GET /in"]);
    let news = world.model.last().news();
    for complaint in ["outside its scope", "not what its `output` promises", "not among its `tools`"] {
        assert!(news.contains(complaint), "{news}");
    }
}

#[tokio::test]
async fn a_falling_success_rate_a_changed_schema_or_a_person_withdraws_it() {
    let world = rolling(GRANTS).await;
    world.web.shows("/two", 400, "no");
    for round in 0..5 {
        assert_eq!(listed(&world).await[0]["state"], "active");
        world.model.calls("routine_roll_out", json!({ "name": format!("r{round}") })).says("It failed.");
        task(&world, json!("Go.")).await;
    }
    let routine = listed(&world).await.remove(0);
    assert_eq!(
        (&routine["reason"], &routine["failures"]),
        (&json!("0 of its last 5 runs went well"), &json!(5))
    );
    assert!(world.operator_heard().await.contains("An edit to its file brings it back."));
    assert!(!world.model.last().tools().contains(&"routine_roll_out"));

    world.edit(|| write(&world, "roll_out", SETTINGS, &ROLL_OUT.replace("'two', ", ""))).await;
    assert_eq!(listed(&world).await[0]["version"], 2);
    // As an upgrade of Steward, or of a server, would leave it.
    world.execute("update routine set schemas = schemas #- '{http.post,properties,body}'").await;
    world.model.calls("routine_roll_out", json!({ "name": "late" })).says("It is gone.");
    task(&world, json!("Go.")).await;
    assert!(world.model.last().news().contains("withdrawn: the schema of `http.post` has changed"));

    world.edit(|| write(&world, "roll_out", SETTINGS, ROLL_OUT)).await;
    assert!(world.cli("routines retire roll_out").await.contains("operator retired it"));
    assert!(world.refusal("routines retire roll_out").await.contains("not in use"));
}

#[tokio::test]
async fn a_script_that_is_slow_within_a_built_in_is_stopped_too() {
    let world = world(GRANTS).await;
    let code =
        "function run() { const text = 'a'.repeat(2e7); for (let i = 0; i < 4000; i++) text.indexOf('b') }";
    write(&world, "slow", "description: Searches.", code);
    world.start().await;
    world.model.calls("routine_slow", json!({})).says("It failed.");
    task(&world, json!("Go.")).await;
    assert!(world.model.last().news().contains("it computes for longer than a routine may"));
}

#[tokio::test]
async fn input_that_breaks_a_guard_does_not_count_against_it() {
    let world = world(GRANTS).await;
    world.configure("[routines]\nwindow = 2");
    write(&world, "roll_out", &format!("{SETTINGS}\nguards: input.name.length < 3"), ROLL_OUT);
    world.start().await;
    world.model.calls("routine_roll_out", json!({ "name": "too long" })).says("It failed.");
    task(&world, json!("Go.")).await;
    let routine = listed(&world).await.remove(0);
    assert_eq!((&routine["state"], &routine["failures"]), (&json!("active"), &json!(1)));
}
