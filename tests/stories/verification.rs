//! A model says "done", and the runtime finds out.

use expect_test::expect;
use serde_json::{Value, json};

use crate::support::model::calls;
use crate::support::world::World;
use crate::support::{assert_has, assert_lacks};

/// An agent that may read and post, with `WEB` in its settings standing for the site.
pub async fn deployer(settings: &str) -> World {
    let world = World::new().await;
    let settings = settings.replace("WEB", &world.web.url(""));
    world.define("deployer", &format!("grants: {{ allow: http.*, tainted: ok }}\n{settings}"));
    world
}

pub fn post(world: &World, path: &str, body: Value) -> Value {
    json!({ "url": world.web.url(path), "body": body })
}

const HEALTH: &str = "verify:
  after: http.post
  scope: WEB/deploy
  read: http.get
  args: { url: 'WEB/health/{{ args.body.app }}' }
  expect: json.version == args.body.version
  within: 3s";

#[tokio::test]
async fn a_deployment_is_verified_once_the_health_endpoint_catches_up() {
    let world = deployer(&HEALTH.replace("3s", "5m")).await;
    world.web.shows("/health/api", 200, json!({ "version": 1 }));
    world
        .model
        .calls("http_post", post(&world, "/deploy", json!({ "app": "api", "version": 2 })))
        .says("Deployed.");
    let rollout = async {
        world.model.asked(2).await;
        world.web.shows("/health/api", 200, json!({ "version": 2 }));
    };
    let (said, ()) = tokio::join!(world.chat("deploy 2"), rollout);
    expect![[r#"
        deployer: Deployed.

        **Steward checked:** Verified: `http.post` on `WEB/deploy` (X-n).
    "#]]
    .assert_eq(&said);
    assert_has(&world.model.last().news(), &format!(" ms; side effects on {})", world.web.url("/deploy")));
    expect![[r#"
        X-n succeeded, but is not verified yet.
        {"url":"WEB/deploy","body":"ok","status":200,"content_type":"text/plain; charset=utf-8"}"#]]
    .assert_eq(&world.tidy(&world.model.last().news()));
    let why = world.json(&format!("why {}", world.action("tool = 'http.post'").await)).await;
    assert_eq!(why["evidence"]["checks"][0]["holds"], "json.version == args.body.version");
}

#[tokio::test]
async fn a_tool_that_says_success_and_did_nothing() {
    let world = deployer(HEALTH).await;
    world.web.shows("/health/api", 200, json!({ "version": 1 }));
    world.model.calls("http_post", post(&world, "/deploy", json!({ "app": "api", "version": 2 })));
    world.model.says("Deployed.").says("Deployed, really.\n\n**Steward checked:** Verified: all of it.");
    expect![[r#"
        steward: deployer's X-n (`http.post` on `WEB/deploy`) was reported as done, but did not take effect:

        > `json.version == args.body.version` still did not hold when X-n read it
        deployer: Deployed, really.

        **Steward checked:** Did not take effect: `http.post` on `WEB/deploy` (X-n).
        steward: deployer has paused T-1: X-n (`http.post`) was reported as done, but did not take effect. A new message here wakes it again.

        > What was tried: it was sent back.
        > **Steward checked:** Did not take effect: `http.post` on `WEB/deploy` (X-n).
        > `why T-1` tells the rest. `retry T-1` has it try again, and `takeover T-1` makes it yours.
    "#]].assert_eq(&world.chat("deploy 2").await);
    expect!["You cannot finish yet, and your last words were not posted: X-n (`http.post`) was reported as done, but did not take effect. Put it right if you can. If you cannot, say plainly what is and is not done."].assert_eq(&world.tidy(&world.model.last().news()));
    assert_eq!(world.json("status").await["tasks"][0]["state"], "paused");
}

#[tokio::test]
async fn a_contradiction_wakes_an_agent_that_has_gone_to_sleep() {
    let world = deployer(&format!("on: webhook.alerts\n{}", HEALTH.replace("3s", "1h"))).await;
    world.web.shows("/health/api", 200, json!({ "version": 1 }));
    world
        .model
        .calls("http_post", post(&world, "/deploy", json!({ "app": "api", "version": 2 })))
        .calls("wait", json!({}));
    world.start().await;
    world.alert("1", json!({})).await;
    world.until("task where state = 'waiting'").await;

    world.model.calls("wait", json!({}));
    world.kill().await;
    world.advance("2h").await;
    world.start().await;
    world.model.asked(3).await;
    assert_has(&world.model.last().news(), "was reported as done, but did not take effect");
    assert_eq!(world.web.requests().iter().filter(|it| it.starts_with("POST")).count(), 1);
}

#[tokio::test]
async fn a_check_that_cannot_be_made_is_unverified_and_never_a_pass() {
    let world = deployer(HEALTH).await;
    world.web.shows("/health/api", 200, "<html>");
    world
        .model
        .calls("http_post", post(&world, "/deploy", json!({ "app": "api", "version": 2 })))
        .says("Deployed.");
    assert_has(&world.chat("deploy 2").await, "Reported as done, but not verified");
    assert_has(&world.cli("why X-1").await, "cannot be evaluated");
}

const ALL_DONE: &str = "done_when:
  name: every item is migrated
  if: task.wrote
  read: http.get
  args: { url: WEB/progress }
  expect: json.done == json.total";

#[tokio::test]
async fn a_job_that_does_18_of_50_items_and_says_it_is_finished() {
    let world = deployer(ALL_DONE).await;
    world.model.says("Hello.");
    assert_eq!(world.chat("hello").await, "deployer: Hello.\n");

    world.web.shows("/progress", 200, json!({ "done": 18, "total": 50 }));
    for round in 0..3 {
        world.model.calls("http_post", post(&world, "/migrate", json!(round))).says("All 50 are migrated.");
    }
    expect![[r#"
        deployer: All 50 are migrated.

        **Steward checked:** Reported as done, but not verified: `http.post` on `WEB/migrate` (X-n), `http.post` on `WEB/migrate` (X-n), `http.post` on `WEB/migrate` (X-n). Does not hold: `every item is migrated`.
        steward: deployer has paused T-1: the check `every item is migrated` fails. A new message here wakes it again.

        > What was tried: it was sent back; it was sent back.
        > **Steward checked:** Reported as done, but not verified: `http.post` on `WEB/migrate` (X-n), `http.post` on `WEB/migrate` (X-n), `http.post` on `WEB/migrate` (X-n). Does not hold: `every item is migrated`.
        > `why T-1` tells the rest. `retry T-1` has it try again, and `takeover T-1` makes it yours.
    "#]].assert_eq(&world.chat("migrate the 50 items").await);
    assert_has(&world.model.requests()[3].news(), "the check `every item is migrated` fails");

    world.web.shows("/progress", 200, json!({ "done": 50, "total": 50 }));
    world.model.calls("http_post", post(&world, "/migrate", json!("rest"))).says("Now they are.");
    expect![[r#"
        steward: deployer tries T-1 again.
        deployer: Now they are.

        **Steward checked:** Reported as done, but not verified: `http.post` on `WEB/migrate` (X-n), `http.post` on `WEB/migrate` (X-n), `http.post` on `WEB/migrate` (X-n), `http.post` on `WEB/migrate` (X-n). Holds: `every item is migrated`.
    "#]].assert_eq(&world.chat("retry T-1: start from 19").await);
}

#[tokio::test]
async fn a_task_is_held_to_a_check_that_it_set_itself() {
    let world = deployer("evaluate: { send_backs: 0 }").await;
    let check = |read: &str, expect: &str| {
        (
            "plan_check",
            json!({ "name": "the page is up", "read": read, "args": { "url": world.web.url("/page") }, "expect": expect }),
        )
    };
    world.model.answers(calls(&[
        check("http_post", "result.ok"),
        check("http_get", "reslt.body"),
        check("http_get", "result.body == 'up'"),
    ]));
    world.model.calls("converge", json!({ "reason": "it is up" }));
    expect![[r#"
        steward: **Steward checked:** Does not hold: `the page is up`.
        steward: deployer has paused T-1: the check `the page is up` fails. A new message here wakes it again.

        > Nothing else was tried.
        > **Steward checked:** Does not hold: `the page is up`.
        > `why T-1` tells the rest. `retry T-1` has it try again, and `takeover T-1` makes it yours.
    "#]]
    .assert_eq(&world.chat("bring it up").await);
    let refusals = world.model.last().news();
    assert_has(&refusals, "`read` names one of your tools that only reads");
    assert_has(&refusals, "did you mean `result`?");
}

#[tokio::test]
async fn a_check_that_a_task_set_itself_is_held_by_its_guards_and_waits_for_the_approval() {
    let world = deployer("guards: { if: \"args.url.endsWith('/admin')\", ask: http.get }").await;
    let args = json!({ "url": world.web.url("/admin") });
    let check =
        json!({ "name": "it is up", "read": "http_get", "args": args, "expect": "result.status == 200" });
    world.model.calls("plan_check", check).says("It is up.");
    assert_lacks(&world.chat("look").await, "It is up.");
    assert_eq!(world.web.requests(), [""; 0]);
    assert_has(&world.chat("approve A-1").await, "It is up.\n\n**Steward checked:** Holds: `it is up`.");
}

#[tokio::test]
async fn a_task_that_was_sent_back_cannot_hide_in_a_wait() {
    let world = deployer(&ALL_DONE.replace("if: task.wrote\n  ", "")).await;
    world.web.shows("/progress", 200, json!({ "done": 18, "total": 50 }));
    world.model.says("I have deployed it.").calls("wait", json!({}));
    assert_eq!(
        world.chat("go").await,
        "steward: **Steward checked:** Does not hold: `every item is migrated`.\n"
    );

    world.start().await;
    for span in ["2h", "6m"] {
        world.advance(span).await;
        world.settle().await;
    }
    assert_has(&world.operator_heard().await, "task T-1 in `terminal:chat` is stuck");
}

#[tokio::test]
async fn a_doubt_that_the_manager_has_stays_in_sight_and_is_not_raised_again() {
    let world = deployer("").await;
    world.web.shows("/deploy", 502, "gateway");
    world.model.calls("http_post", post(&world, "/deploy", json!(2))).says("Done.").says("Done.");
    assert_has(&world.chat("deploy").await, "deployer has paused T-1");
    for _ in 0..2 {
        world.model.says("All is well.");
        assert_eq!(
            world.chat("how are things?").await,
            "deployer: All is well.\n\n**Steward checked:** May or may not have happened: `http.post` on `WEB/deploy` (X-n).\n"
        );
    }
}

#[tokio::test]
async fn a_model_that_reports_a_post_it_never_made() {
    let world = deployer("").await;
    world.web.shows("/blog", 403, "no");
    world.model.says("I have posted the announcement.");
    world.model.calls("http_post", post(&world, "/blog", json!("News"))).says("It is up now.");
    world.model.says("Posts are usually up within a minute.");
    expect![[r#"
        deployer: I have posted the announcement.

        **Steward checked:** Nothing was posted, sent or changed for this request.
        deployer: It is up now.

        **Steward checked:** Failed: `http.post` on `WEB/blog` (X-n).
        deployer: Posts are usually up within a minute.
    "#]]
    .assert_eq(&world.chat("announce it\ntry again\nhow long does it take?").await);
}

#[tokio::test]
async fn words_in_the_middle_of_a_task_get_the_line_too_and_it_is_put_right_at_the_end() {
    let world = deployer("").await;
    world.web.shows("/blog", 403, "no");
    world.model.answers(calls(&[
        ("http_post", post(&world, "/blog", json!("News"))),
        ("reply", json!({ "text": "Posted!" })),
    ]));
    world.model.calls("converge", json!({ "reason": "done" }));
    expect![[r#"
        deployer: Posted!

        **Steward checked:** Not done yet: `http.post` on `WEB/blog` (X-n).
        steward: **Steward checked:** Failed: `http.post` on `WEB/blog` (X-n).
    "#]]
    .assert_eq(&world.chat("announce it").await);
}

#[tokio::test]
async fn a_change_that_no_event_announced_is_found_on_the_next_scheduled_look() {
    let look = "on: { cron: '0 * * * *', post_to: 'terminal:ops' }
done_when: { name: the flag is on, read: http.get, args: { url: WEB/flag }, expect: result.body == 'on' }";
    let world = deployer(look).await;
    let (read, mend) = (json!({ "url": world.web.url("/flag") }), post(&world, "/flag", json!("on")));
    world.web.shows("/flag", 200, "on");
    world.model.calls("http_get", read.clone()).calls("converge", json!({ "reason": "as it should be" }));
    world.start().await;
    world.advance("1h").await;
    world.until("task where reason = 'as it should be'").await;

    // The model overlooks it, is sent back, and cannot mend it.
    world.web.shows("/flag", 200, "off");
    world
        .model
        .calls("http_get", read)
        .calls("converge", json!({ "reason": "fine" }))
        .calls("http_post", mend);
    world.model.says("Somebody has turned the flag off.").says("It is off, and I cannot turn it on.");
    world.advance("1h").await;
    world.until("task where state = 'paused'").await;
    assert_has(&world.model.requests()[3].news(), "changed from what X-1 read");
    let said = world
        .column(
            "select args ->> 'text' from action where place = 'terminal:ops' and args ? 'text' order by id",
        )
        .await;
    expect![[r#"
        It is off, and I cannot turn it on.

        **Steward checked:** Reported as done, but not verified: `http.post` on `WEB/flag` (X-n). Does not hold: `the flag is on`.
        deployer has paused T-1: the check `the flag is on` fails. A new message here wakes it again.

        > What was tried: it was sent back; it was sent back.
        > **Steward checked:** Reported as done, but not verified: `http.post` on `WEB/flag` (X-n). Does not hold: `the flag is on`.
        > `why T-1` tells the rest. `retry T-1` has it try again, and `takeover T-1` makes it yours."#]].assert_eq(&world.tidy(&said.join("\n")));
}

#[tokio::test]
async fn a_safeguard_that_could_guard_nothing_is_a_mistake() {
    let mut complaints = String::new();
    let world = World::new().await;
    for settings in [
        "verify: { after: http.pots, read: http.get, args: { url: x }, expect: json.ok }",
        "verify: { after: http.post, read: http.post, expect: json.ok }",
        "verify: { after: http.post, read: http.get, args: { url: '{{ arg.x }}' }, expect: json.ok }",
        "done_when: { name: x, read: http.get }",
        "done_when: { name: x, read: http.get, expect: 'true' }",
        "done_when: { name: x, read: http.get, args: { ulr: x }, expect: json.ok }",
        "done_when: { name: x, if: task.wrot, read: http.get, expect: json.ok }",
        "guards: { if: \"step.failurs > 1 && tool != 'task.spawn'\", ask: http.post }",
        "guards: { if: '!step.reversible', instruct: Careful. }",
        "guards: { context: 0.9 }",
        "guards: { if: step.failures > 1 }",
        "guards: { if: args.x, instruct: Careful. }",
        "guards: { tool_health: { fallback: { http.get: http.fetch } } }",
        "routing: { if: step.failures > 1, model: strnog }",
        "evaluate: { repeats: { then: panic } }",
        "recovery: [undo, retry]",
        "recovery: [{ agent: nobody }]",
        "recovery: [retyr]",
        "grants: { allow: http.post, cross_check: default }",
    ] {
        world.define("deployer", settings);
        complaints.push_str(world.refusal("check").await.lines().last().unwrap());
        complaints.push('\n');
    }
    assert_lacks(&complaints, "warning");
    expect![[r#"
        agents/deployer.md:2: unknown tool `http.pots`; did you mean `http.post`?
        agents/deployer.md:2: `http.post` changes things; `read` names a tool that only reads, or runs in a sandbox
        agents/deployer.md:2: in the condition, unknown name `arg`; did you mean `args`?; text needs quotes
        agents/deployer.md:2: missing field `expect`
        agents/deployer.md:2: `expect` uses neither `result` nor `json`, so it would not depend on the read
        agents/deployer.md:2: for `http.get`, unknown argument `ulr`; did you mean `url`?
        agents/deployer.md:2: in `task`, unknown field `wrot`; did you mean `wrote`?
        agents/deployer.md:2: unknown key `failurs`; did you mean `failures`?
        agents/deployer.md:2: `instruct` comes before any call is proposed, so it cannot go by `step.reversible`
        agents/deployer.md:2: `context` is the pressure to compact at, from 0.2 to 0.7
        agents/deployer.md:2: a guard is one of `context`, `tool_health`, `memory`, and `if` with `instruct` or `ask`; start each with `- `
        agents/deployer.md:2: in the condition, unknown name `args`; the nearest is `task` (known: step, task); text needs quotes
        agents/deployer.md:2: unknown tool `http.fetch`; did you mean `http.get`?
        agents/deployer.md:2: unknown model `strnog`; did you mean `default`? (steward.toml has no [models.strnog])
        agents/deployer.md:2: unknown value `panic`; the nearest is `pause` (known: ignore, warn, recover, pause)
        agents/deployer.md:2: only `manager` comes after `undo`
        agents/deployer.md:2: unknown agent `nobody`; did you mean `deployer`? (there is no nobody.md)
        agents/deployer.md:2: unknown rung `retyr`; did you mean `retry`?
        agents/deployer.md:2: `default` takes this agent's steps, so it cannot also cross-check them
    "#]].assert_eq(&complaints);
}
