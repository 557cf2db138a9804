//! Agents that hand each other work, decide each other's requests, and call commands.

use serde_json::json;

use crate::support::model::{calls, words};
use crate::support::world::World;
use crate::support::{assert_has, assert_lacks};

#[tokio::test]
async fn an_agent_hands_another_a_task_and_gets_its_answer_and_its_taint() {
    let world = World::new().await;
    world.define("lead", "on: mention\ngrants: { allow: [agent.ask, http.post] }");
    world.define("scout", "grants: { allow: http.get }");
    world.model.calls("agent_ask", json!({ "agent": "scout", "request": "What does the status page say?" }));
    world.model.calls("http_get", json!({ "url": world.web.url("/say?down") })).says("It says down.");
    world.model.calls("http_post", json!({ "url": world.web.url("/restart"), "body": "" }));
    let said = world.chat("is the secret project up?").await;

    let requests = world.model.requests();
    assert_eq!(
        requests.iter().map(|request| request.agent()).collect::<Vec<_>>(),
        ["lead", "scout", "scout", "lead"]
    );
    assert_lacks(&requests[1].text(), "secret project");
    assert_has(&requests[3].news(), "It says down.");
    assert_has(&said, "this task has read words from a stranger (`http:127.0.0.1`)");
}

#[tokio::test]
async fn a_helper_has_only_the_tools_and_the_steps_that_it_was_lent() {
    let world = World::new().await;
    world.define("lead", "grants: { allow: [task.spawn, http.*] }");
    world.model.calls("task_spawn", json!({ "request": "Look.", "tools": ["email_send"] }));
    world.model.calls("task_spawn", json!({ "request": "Look.", "tools": ["http_get"], "steps": 2 }));
    world.model.calls("http_post", json!({ "url": world.web.url("/wipe"), "body": "" }));
    world.model.calls("http_get", json!({ "url": world.web.url("/page") })).says("The helper ran out.");
    assert_has(
        &world.chat("go").await,
        "lead: The helper ran out.\n\n**Steward checked:** Not done: `http.post`",
    );

    let requests = world.model.requests();
    assert_has(&requests[1].news(), "unknown tool `email_send`");
    assert_eq!(
        requests[2].tools(),
        ["artifact_read", "converge", "http_get", "plan_check", "plan_update", "reply", "wait"]
    );
    assert_has(&requests[3].news(), "this helper was not given http.post");
    assert_has(&requests[4].news(), "it used up the 2 steps that it was lent");
    assert_eq!(world.web.requests(), ["GET /page"]);
}

#[tokio::test]
async fn stopping_a_task_stops_those_beneath_it() {
    let world = World::new().await;
    world.define("lead", "on: mention\ngrants: { allow: agent.ask }");
    world.define("sre", "grants: { ask: http.post }");
    world.model.calls("agent_ask", json!({ "agent": "sre", "request": "Restart it." }));
    world.model.calls("http_post", json!({ "url": world.web.url("/restart"), "body": "" }));
    assert_has(&world.chat("restart\nstop\napprove A-1").await, "A-1 was withdrawn.");
    assert_eq!(world.count("task where state = 'stopped'").await, 2);
}

#[tokio::test]
async fn an_agent_can_decide_a_request_but_not_one_from_its_own_line() {
    let world = World::new().await;
    world.define("reviewer", "grants: { allow: [approval.approve, agent.ask] }");
    world.define("sre", "grants: [{ ask: http.post, of: [reviewer, sre] }, allow: approval.approve]");
    let post = |path| json!({ "url": world.web.url(path), "body": "" });
    world.model.calls("http_post", post("/restart")).calls("approval_approve", json!({ "approval": "A-1" }));
    world.model.follows(|_| words(""));
    world.chat("sre: restart").await;
    assert_eq!(world.model.requests()[1].agent(), "reviewer");
    assert_eq!(world.web.requests(), ["POST /restart"]);

    world
        .model
        .calls("agent_ask", json!({ "agent": "sre", "request": "Wipe it." }))
        .calls("http_post", post("/wipe"));
    world.chat("reviewer: have it wiped").await;
    for agent in ["reviewer", "sre"] {
        world.model.calls("approval_approve", json!({ "approval": "A-2" }));
        world.chat(&format!("{agent}: approve that yourself")).await;
        assert_has(&world.model.last().news(), "An agent never decides A-2");
    }
    assert_eq!(world.web.requests().len(), 1);
}

#[tokio::test]
async fn a_follow_up_inherits_requirements_and_results_and_not_the_transcript() {
    let world = World::new().await;
    world.define("sre", "grants: { allow: http.post }");
    world
        .model
        .explains("Some idle musing.", "http_post", json!({ "url": world.web.url("/v1"), "body": "" }))
        .says("Version 1 is out.");
    world.model.says("Noted.");
    world.chat("ship it, and never on a Friday\nnew from T-1\nnow version 2").await;

    let prompt = world.model.last().text();
    for inherited in ["never on a Friday", "Version 1 is out.", "`http.post` on", "now version 2"] {
        assert_has(&prompt, inherited);
    }
    assert_lacks(&prompt, "musing");
    assert_eq!(world.count("task").await, 2);
}

#[tokio::test]
async fn two_agents_cannot_wake_each_other_for_ever() {
    for (limits, why) in
        [("", "25 times with no word from outside"), ("[limits]\nwakeups = '3/hour'", "more often than 3/1h")]
    {
        let world = World::new().await;
        world.configure(limits);
        for agent in ["ping", "pong"] {
            world.define(agent, "grants: { allow: agent.wake }");
        }
        world.model.follows(|request| {
            let other = if request.agent() == "ping" { "pong" } else { "ping" };
            let note = request.messages().len().to_string();
            calls(&[
                ("agent_wake", json!({ "agent": other, "note": note })),
                ("converge", json!({ "reason": "your turn" })),
            ])
        });
        world.run("chat", "ping: start").await;
        assert_has(&world.cli("inbox").await, why);
        assert!(world.model.requests().len() < 30);
    }
}

#[tokio::test]
async fn whoever_waits_for_an_agent_that_is_removed_is_told() {
    let world = World::new().await;
    world.define("lead", "on: mention\ngrants: { allow: agent.ask }");
    world.define("scout", "description: Looks.");
    world.start().await;
    world.model.calls("agent_ask", json!({ "agent": "scout", "request": "Look." }));
    world.model.calls("wait", json!({})).calls("wait", json!({ "until": "in 2h" })).says("Scout is gone.");
    world.chat("go").await;
    assert_has(&world.model.last().news(), "no event from outside reaches this task");
    world.edit(|| std::fs::remove_file(world.path("agents/scout.md")).unwrap()).await;
    world.until("task where reason = 'Scout is gone.'").await;
}
