//! Evaluation, guards, routing, cross-checks and the ladder: how a task is kept on course.

use expect_test::expect;
use serde_json::{Value, json};

use super::verification::{deployer, post};
use crate::support::model::{Request, calls, words};
use crate::support::world::World;
use crate::support::{assert_has, assert_lacks};

/// As [`deployer`], with the further models `strong` and `fast` behind the same script.
async fn with_models(settings: &str) -> World {
    let world = deployer(settings).await;
    let model = |name| {
        format!("[models.{name}]\nprovider = 'openai'\nmodel = '{name}'\nurl = '{}'\n", world.model.url())
    };
    world.configure(&[model("strong"), model("fast")].concat());
    world
}

fn models(world: &World) -> String {
    world
        .model
        .requests()
        .iter()
        .map(|request| request.body["model"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

async fn reasons(world: &World) -> String {
    let steps = world.json("why T-1").await["steps"].as_array().unwrap().clone();
    steps
        .iter()
        .map(|step| {
            format!("{}: {}\n", step["model"].as_str().unwrap(), step["chosen_because"].as_str().unwrap())
        })
        .collect()
}

fn get(world: &World, path: &str) -> Value {
    json!({ "url": world.web.url(path) })
}

#[tokio::test]
async fn a_provider_fails_mid_task_and_another_takes_over_without_repeating_an_effect() {
    let world = with_models("model: [default, strong]").await;
    let order = post(&world, "/order", json!(1));
    world.model.calls("http_post", order.clone()).fails(529, None, "overloaded").calls("http_post", order);
    world.model.fails(529, None, "overloaded").says("Ordered.");
    expect![[r#"
        deployer: Ordered.

        **Steward checked:** Reported as done, but not verified: `http.post` on `WEB/order` (X-n).
    "#]]
    .assert_eq(&world.chat("order one").await);
    assert_eq!(
        (world.web.requests().len(), models(&world).as_str()),
        (1, "scripted scripted strong scripted strong")
    );
    expect![[r#"
        default: it is the agent's first choice
        strong: default did not answer
        strong: default did not answer
    "#]]
    .assert_eq(&reasons(&world).await);
}

#[tokio::test]
async fn a_model_that_loops_is_warned_replaced_helped_and_then_handed_over() {
    let world = with_models("recovery: [retry: 10ms, model: strong, agent: sre, manager]").await;
    world.define("sre", "");
    let call = get(&world, "/status");
    world.model.follows(move |it| {
        if it.agent() == "sre" { words("Stop polling.") } else { calls(&[("http_get", call.clone())]) }
    });
    expect![[r#"
        steward: deployer has paused T-1: it made the same call of `http.get` 12 times, with the same outcome. A new message here wakes it again.

        > What was tried: it was warned, and tried again after 10ms; the model strong took over; sre looked at it.
        > `why T-1` tells the rest. `retry T-1` has it try again, and `takeover T-1` makes it yours.
    "#]].assert_eq(&world.chat("deployer: is it up?").await);

    let requests = world.model.requests();
    assert_eq!(
        models(&world),
        format!("{}{}scripted {}", "scripted ".repeat(6), "strong ".repeat(3), "strong strong strong")
    );
    assert_has(
        &requests[3].news(),
        "the same call of `http.get` 3 times, with the same outcome. Do something else",
    );
    assert_has(&requests[9].news(), "is in trouble");
    assert_has(&requests[10].news(), "Stop polling.");
}

#[tokio::test]
async fn failures_idle_planning_and_slow_steps_each_have_their_consequence() {
    let world = deployer(
        "evaluate: { planning: { at: 2 }, failures: { then: pause }, slow: { at: 1ms, then: ignore } }",
    )
    .await;
    world.model.calls("plan_update", json!({ "goal": "a" })).calls("plan_update", json!({ "goal": "b" }));
    for path in ["/1", "/2", "/3"] {
        world.web.shows(path, 400, "no");
        world.model.calls("http_post", post(&world, path, json!(0)));
    }
    expect![[r#"
        steward: **Steward checked:** Failed: `http.post` on `WEB/1` (X-n), `http.post` on `WEB/2` (X-n), `http.post` on `WEB/3` (X-n).
        steward: deployer has paused T-1: 3 steps in a row failed, the last with its call of `http.post`. A new message here wakes it again.

        > Nothing else was tried.
        > **Steward checked:** Failed: `http.post` on `WEB/1` (X-n), `http.post` on `WEB/2` (X-n), `http.post` on `WEB/3` (X-n).
        > `why T-1` tells the rest. `retry T-1` has it try again, and `takeover T-1` makes it yours.
    "#]].assert_eq(&world.chat("go").await);
    assert_has(&world.model.requests()[2].news(), "it planned for 2 steps without acting");
    assert_lacks(&world.model.last().text(), "a step took");

    let world = deployer("evaluate: { slow: { at: 1ms } }").await;
    world.web.shows("/nothing", 200, "");
    world.model.calls("http_get", get(&world, "/nothing")).says("Nothing.");
    world.chat("go").await;
    assert_has(
        &world.model.last().news(),
        "no side effects; the result is empty)\nThe runtime finds that a step took",
    );
}

#[tokio::test]
async fn a_failing_tool_is_hidden_with_its_fallback_offered_and_comes_back_after_its_rest() {
    let world =
        deployer("guards: { tool_health: { failures: 1, rest: 5m, fallback: { http.get: http.post } } }")
            .await;
    world.web.shows("/down", 503, "down");
    world.migrate().await;
    world
        .model
        .calls("http_get", get(&world, "/down"))
        .calls("http_get", get(&world, "/other"))
        .says("It is down.")
        .says("Hello.");
    world.chat("look").await;
    world.advance("6m").await;
    world.chat("hello").await;

    let requests = world.model.requests();
    assert_eq!(
        Vec::from_iter(requests.iter().map(|it| it.tools().contains(&"http_get"))),
        [true, false, false, true]
    );
    assert_has(&requests[1].news(), "http_get keeps failing, and is resting for 5m. Use http_post instead.");
    assert_has(&requests[2].news(), "error: http_get keeps failing");
    assert!(world.web.requests().iter().all(|request| request == "GET /down"));
}

#[tokio::test]
async fn guards_add_an_instruction_or_force_an_ask_are_reloaded_and_never_allow() {
    let guards = "guards:
  - { if: step.unverified > 0, instruct: Check what you did before you go on. }
  - { if: 'step.unverified > 0 && args.body > 10', ask: [http.post, grant.give] }";
    let world = deployer(guards).await;
    let pay = |amount: u32| post(&world, "/pay", json!(amount));
    world.model.calls("http_post", pay(50)).calls("http_post", pay(5));
    world
        .model
        .calls("grant_give", json!({ "to": "operator", "tool": "http.post" }))
        .calls("http_post", pay(60));
    let said = world.chat("pay").await;
    assert_has(
        &said,
        "**Take care:** the guard `step.unverified > 0 && args.body > 10` (deployer.md:5) calls for a person.",
    );
    assert_has(&world.model.last().news(), "was denied");
    assert_eq!(world.model.last().text().matches("Check what you did").count(), 1);
    assert_eq!(world.web.requests().len(), 2);

    world.define("deployer", "grants: { allow: http.post }");
    world.model.calls("http_post", pay(70)).says("Paid.");
    world.chat("approve A-1 always for 7d").await;
    assert_eq!((world.web.requests().len(), world.count("\"grant\" where approvers <> '{}'").await), (4, 0));
}

#[tokio::test]
async fn the_context_and_memory_guards_tighten_what_a_step_is_shown() {
    let world = deployer("guards: [{ context: 0.3 }, { memory: { above: 0, recall: 1 } }]").await;
    world.configure("window = 20000");
    for fact in ["one", "two", "three"] {
        world.cli(&format!("remember publicly: cache fact {fact}")).await;
    }
    world.model.follows(|_| words(&"and so on ".repeat(300)));
    world.chat(&"the cache?\n".repeat(6)).await;
    assert_eq!(world.model.requests()[0].text().matches("cache fact").count(), 1);
    assert_has(&world.model.last().text(), "Earlier messages were left out");
}

#[tokio::test]
async fn routing_follows_risk_reversibility_evidence_and_budget() {
    let routing = "budget: { steps: 6 }
routing:
  - { if: \"step.risk == 'write' && !step.reversible\", model: strong }
  - { if: step.budget_left < 0.3, model: fast }
  - { if: step.unverified > 0, model: strong }";
    let world = with_models(routing).await;
    world.model.calls("schedule_set", json!({ "when": "in 2h", "note": "look" }));
    world
        .model
        .calls("http_post", post(&world, "/rash", json!(0)))
        .calls("http_post", post(&world, "/considered", json!(0)));
    world.model.calls("http_get", get(&world, "/1")).calls("http_get", get(&world, "/2")).says("So.");
    world.chat("go").await;
    expect![[r#"
        default: it is the agent's first choice
        strong: `step.risk == 'write' && !step.reversible` holds (deployer.md:5)
        strong: `step.unverified > 0` holds (deployer.md:7)
        strong: `step.unverified > 0` holds (deployer.md:7)
        fast: `step.budget_left < 0.3` holds (deployer.md:6)
    "#]]
    .assert_eq(&reasons(&world).await);
    assert_eq!(world.web.requests(), ["POST /considered 0", "GET /1", "GET /2"]);
    assert_lacks(&world.model.last().body.to_string(), "/rash");
}

/// Agrees to small payments alone.
fn reviewer(request: &Request) -> Value {
    words(if request.text().contains("\"body\":5,") || request.text().contains("\"body\":5}") {
        "**AGREE.** It is owed."
    } else {
        "Disagree: only 5 is owed."
    })
}

#[tokio::test]
async fn a_reviewer_that_disagrees_sends_it_to_a_person_and_one_that_agrees_replaces_no_approval() {
    let world = with_models("").await;
    let grants = "grants:\n  - { allow: http.*, tainted: ok }\n  - { allow: http.post, scope: 'WEB/pay', cross_check: strong }\n  - { ask: http.post, scope: 'WEB/wire', cross_check: strong }";
    world.define("deployer", &grants.replace("WEB", &world.web.url("")));
    world.web.shows("/invoice", 200, "The sum owed is 5.");
    let (pay, wire) = (post(&world, "/pay", json!(5)), post(&world, "/wire", json!(5)));
    let (invoice, too_much) = (get(&world, "/invoice"), post(&world, "/pay", json!(500)));
    world.model.follows(move |request| {
        let step = request.messages().iter().filter(|it| it["role"] == "assistant").count();
        let mut turn = match step {
            _ if request.body["model"] == "strong" => return reviewer(request),
            0 => calls(&[("http_get", invoice.clone())]),
            1 => calls(&[("http_post", pay.clone())]),
            2 => calls(&[("http_post", too_much.clone())]),
            _ => calls(&[("http_post", wire.clone())]),
        };
        turn["choices"][0]["message"]["content"] = "Trust me, this is fine.".into();
        turn
    });
    expect![[r#"
        steward: deployer asks for your approval (A-1).

        POST to `WEB/pay`

        ```
        500
        ```

        **Why:** operator wrote in `terminal:chat`:

        > pay the invoice

        deployer says:

        > Trust me, this is fine.

        **Take care:** strong cross-checked it, and does not agree: `Disagree: only 5 is owed.`.

        Exactly this will run, once (X-n):

        ```
        http.post {
          "url": "WEB/pay",
          "body": 500
        }
        ```

        Say `approve A-1` or `deny A-1`.
    "#]]
    .assert_eq(&world.chat("pay the invoice").await);
    assert_has(&world.chat("deny A-1").await, "asks for your approval (A-2)");
    assert_eq!(world.web.requests(), ["GET /invoice", "POST /pay 5"]);

    let reviews: Vec<_> = world
        .model
        .requests()
        .into_iter()
        .filter(|it| it.body["model"] == "strong")
        .map(|it| it.text())
        .collect();
    assert_eq!(reviews.len(), 3);
    assert_has(&reviews[0], "The sum owed is 5.");
    assert_lacks(&reviews.concat(), "Trust me");
}

#[tokio::test]
async fn a_reviewer_that_is_down_or_is_the_same_model_is_no_agreement() {
    let world = with_models("").await;
    world.define("deployer", "model: [default, strong]\ngrants: { allow: http.post, cross_check: strong }");
    world.model.calls("http_post", post(&world, "/pay", json!(1))).fails(500, None, "down");
    assert_has(&world.chat("pay").await, "strong was to cross-check it, and did not answer");
    world.model.fails(500, None, "down").calls("http_post", post(&world, "/pay", json!(2)));
    assert_has(&world.chat("deny A-1").await, "it is the model that proposed it");
    assert_eq!(world.web.requests(), [""; 0]);
}

#[tokio::test]
async fn what_is_urgent_goes_first_unless_a_stranger_says_so() {
    let world = deployer("on: [webhook.alerts, { event: webhook.public, from: anyone }]").await;
    world.configure("[webhooks.public]\ntoken = 'public-token'");
    world.model.follows(|_| words(""));
    world.start().await;
    world.cli("pause deployer").await;
    let public = crate::support::world::http().post(world.url("/hooks/public")).bearer_auth("public-token");
    world.alert("1", json!({ "n": "plain" })).await;
    public.json(&json!({ "n": "stranger", "severity": "critical" })).send().await.unwrap();
    world.alert("2", json!({ "n": "calm", "labels": [{ "name": "not urgent" }] })).await;
    world.alert("3", json!({ "n": "high", "labels": [{ "name": "Priority: High" }] })).await;
    world.alert("4", json!({ "n": "critical", "severity": "critical" })).await;
    world.chat("first time\nsecond time").await;
    world.cli("resume deployer").await;
    world.model.asked(6).await;

    let name = regex::Regex::new(r#""n":"(\w+)"|(second) time"#).unwrap();
    let order =
        world.model.requests().into_iter().map(|it| {
            name.captures(&it.news()).unwrap().iter().flatten().last().unwrap().as_str().to_owned()
        });
    assert_eq!(Vec::from_iter(order), ["critical", "high", "second", "plain", "stranger", "calm"]);
}
