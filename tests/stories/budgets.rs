//! Dollars, tokens and steps. The scripted model costs a dollar and 1,100 tokens a call.

use expect_test::expect;
use serde_json::json;

use super::acme::Acme;
use crate::support::assert_has;
use crate::support::model::{calls, words};
use crate::support::world::World;

async fn total(world: &World, column: &str) -> f64 {
    world.column(&format!("select coalesce(sum({column}), 0)::text from spend")).await[0].parse().unwrap()
}

#[tokio::test]
async fn a_budget_warns_pauses_and_asks_its_manager_for_more() {
    let world = World::new().await;
    world.define("helper", "budget: { steps: 5/day }");
    world.model.follows(|_| words("Done."));
    world.start().await;
    let ran = world.run("chat", "1\n2\n3\n4\n5\n6\napprove A-1").await;
    expect![[r#"
        helper: Done.
        helper: Done.
        helper: Done.
        steward: The budget of 5 steps/day for agent helper is 80% used.
        helper: Done.
        helper: Done.
        steward: helper has used up a budget. Nothing is lost: T-1 will go on when that renews or is raised.
        steward: helper asks for your approval (A-1).

        allow the budget of 5 steps/day for agent helper once more

        helper says:

        > T-1 waits until the budget renews or is raised.

        Exactly this will run, once (X-n):

        ```
        budget.raise {
          "unit": "steps",
          "scope": "agent helper",
          "budget": "5 steps/day for agent helper"
        }
        ```

        Say `approve A-1` or `deny A-1`.
        steward: A-1 was approved by operator.
        steward: The budget for agent helper is raised, this once, by the same amount.
        helper: Done.
    "#]]
    .assert_eq(&world.tidy(&ran.out));
    let usage = world.json("usage").await;
    assert_eq!(
        [&usage[0]["agent"], &usage[0]["model"], &usage[0]["calls"], &usage[0]["usd"]],
        [&json!("helper"), &json!("default"), &json!(6), &json!(6.0)]
    );
}

#[tokio::test]
async fn work_goes_on_when_the_period_has_passed() {
    let world = World::new().await;
    world.define("helper", "budget: { tokens: 6_000/day }");
    world.model.follows(|_| words("Done."));
    world.start().await;
    world.run("chat", "1\n2\n3\n4\n5\n6").await;
    assert!(total(&world, "input_tokens + output_tokens").await <= 6000.0);
    assert!(world.model.last().body["max_tokens"].as_u64().unwrap() < 3000);
    let before = world.model.requests().len();
    world.advance("25h").await;
    world.model.asked(before + 1).await;
}

#[tokio::test]
async fn fifty_tasks_racing_on_two_nodes_overspend_neither_a_budget_nor_a_limit() {
    let world = World::new().await;
    world.configure("[projects.ops]\nusd = '75/day'\n[prices]\n'http.post' = 0.5");
    world.define("lead", "kind: person\ngrants: { allow: http.post, limit: 7/day }");
    for agent in 0..10 {
        world.define(&format!("agent{agent}"), "project: ops\non: webhook.alerts");
    }
    let url = world.web.url("/page");
    world.model.follows(move |request| match request.text().contains("X-") {
        true => words(""),
        false => calls(&[("http_post", json!({ "url": url, "body": "" }))]),
    });
    world.start().await;
    world.start().await;
    // All draw on one person's limit, as if that person had given each of them the tool.
    let give = "insert into \"grant\" (holder, parent, giver, rule) select 'agent' || n, id, 'lead', rule - 'limit' from \"grant\", generate_series(0, 9) n";
    world.execute(give).await;
    for alert in 0..5 {
        world.alert(&alert.to_string(), json!({})).await;
    }
    world.until("approval").await;

    let spent = total(&world, "usd").await;
    assert_eq!((world.count("task").await, world.web.requests().len()), (50, 7));
    assert!(spent > 72.0 && spent <= 75.0, "{spent}");
    assert_eq!(spent, world.model.requests().len() as f64 + 3.5);
    assert_eq!(world.count("approval").await, 1);
}

#[tokio::test]
async fn a_reservation_outlives_the_node_that_made_it() {
    let world = World::new().await;
    world.define("sre", "on: webhook.alerts\nbudget: { task: { steps: 1 } }");
    world.model.says("");
    world.model.hold();
    world.start().await;
    world.alert("1", json!({})).await;
    world.model.asked(1).await;
    world.kill().await;

    world.advance("1h").await;
    world.start().await;
    world.until("approval").await;
    assert_has(&world.cli("status").await, "the budget for task T-1 is used up");
}

#[tokio::test]
async fn a_budget_in_dollars_needs_a_price() {
    let world = World::new().await;
    world.configure("[models.free]\nprovider = 'ollama'\nmodel = 'm'\n[budget]\nusd = '5/day'");
    world.define("helper", "model: free");
    assert_has(&world.refusal("check").await, "a budget in dollars needs a `price` in [models.free]");
}

#[tokio::test]
async fn strangers_have_a_quota_and_leave_the_team_its_budget() {
    let acme = Acme::new().await;
    acme.configure(&format!(
        "{}[limits]\nstranger_events = '3/hour'\n[budget]\nsteps = '4/day'",
        acme.github.config()
    ));
    acme.define("release", "on: [mention, { event: github.issues.opened, from: anyone }]");
    acme.model.follows(|_| words("Seen."));
    acme.start().await;
    for _ in 0..5 {
        acme.github.open_issue("mallory", "Spam", "").await;
    }
    acme.catch_up().await;
    assert_eq!((acme.model.requests().len(), &acme.json("status").await["shed"]), (2, &json!(2)));

    acme.comment("bob", "@steward hello").await;
    assert_has(&acme.thread().await, "Seen.");
    assert_eq!(acme.count("approval").await, 0);
}
