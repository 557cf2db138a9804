//! Several nodes on one database, and nodes that come and go.

use rustix::process::Signal;
use serde_json::json;

use crate::support::model::{calls, words};
use crate::support::world::{World, ran, steward};
use crate::support::{Served, assert_has, eventually};

async fn sre() -> World {
    let world = World::new().await;
    world.define("sre", "on: webhook.alerts\ngrants: { allow: http.post }");
    let url = world.web.url("/ack");
    world.model.follows(move |request| match request.news().rsplit_once("received:\n") {
        Some((_, alert)) => calls(&[("http_post", json!({ "url": url, "body": alert }))]),
        None => words(""),
    });
    world
}

#[tokio::test]
async fn an_agent_has_one_mind_across_nodes_and_each_effect_happens_once() {
    let world = sre().await;
    world.model.hold();
    for node in 0..2 {
        world.start().await;
        for alert in 0..10 {
            world.alert(&format!("{node}-{alert}"), json!([node, alert])).await;
        }
    }
    assert_eq!(world.model.requests().len(), 1);
    world.model.release();
    world.settle().await;

    let requests: std::collections::BTreeSet<_> = world.web.requests().into_iter().collect();
    assert_eq!((requests.len(), world.web.requests().len(), world.model.requests().len()), (20, 20, 40));
}

#[tokio::test]
async fn concurrency_lets_an_agent_think_in_that_many_tasks_and_in_each_only_once() {
    let world = sre().await;
    world.define("sre", "on: webhook.alerts\nconcurrency: 3\ngrants: { allow: http.post }");
    world.model.hold();
    for node in 0..2 {
        world.start().await;
        for alert in 0..5 {
            world.alert(&format!("{node}-{alert}"), json!([node, alert])).await;
        }
    }
    world.model.asked(3).await;
    assert_eq!(world.model.requests().len(), 3);
    world.model.release();
    world.settle().await;
    assert_eq!((world.web.requests().len(), world.model.requests().len()), (10, 20));
}

#[tokio::test]
async fn a_node_that_was_frozen_past_its_lease_can_commit_nothing() {
    let world = sre().await;
    world.model.hold();
    world.start().await;
    world.alert("1", json!("disk")).await;
    world.model.asked(1).await;
    world.signal(0, Signal::STOP);
    world.model.release();

    world.start().await;
    world.until("task where state = 'converged' and steps = 2").await;
    world.signal(0, Signal::CONT);
    world.logs("will join again").await;
    eventually("the node to rejoin", async || (world.count("node").await == 2).then_some(())).await;
    world.settle().await;
    assert_eq!(
        (world.web.requests().len(), world.count("entry where body ->> 'kind' = 'step'").await),
        (1, 2)
    );
}

#[tokio::test]
async fn a_step_whose_job_has_passed_to_another_node_is_fenced_off() {
    let world = sre().await;
    world.model.hold();
    world.start().await;
    world.alert("1", json!("disk")).await;
    world.model.asked(1).await;
    // Unlike a freeze, this leaves the node no way to know.
    world.execute("update job set node = null, due_at = clock() where kind = 'step'").await;
    world.model.asked(2).await;
    world.model.release();
    world.until("task where state = 'converged' and wakeup = 1").await;
    assert_eq!(world.count("entry where body ->> 'kind' = 'step'").await, 2);
}

#[tokio::test]
async fn a_node_outlives_the_loss_of_its_connections_and_stops_cleanly() {
    let world = sre().await;
    world.start().await;
    let theirs = "datname = current_database() and application_name like 'steward%'";
    world.execute(&format!("select pg_terminate_backend(pid) from pg_stat_activity where {theirs}")).await;
    eventually("an alert to be taken", async || (world.alert("1", json!("disk")).await == 202).then_some(()))
        .await;
    world.until("task where state = 'converged' and steps = 2").await;

    assert!(world.terminate().await);
    assert_eq!((world.count("node").await, world.web.requests().len()), (0, 1));
}

#[tokio::test]
async fn a_node_that_is_told_to_stop_waits_for_a_write_that_has_left() {
    let (world, (let_go, held)) = (World::new().await, tokio::sync::watch::channel(false));
    let (arrive, arrived) = tokio::sync::watch::channel(());
    let answer = async move || {
        arrive.send_replace(());
        held.clone().wait_for(|is_free| *is_free).await.map(|_| "ok").unwrap()
    };
    let site = Served::start(axum::Router::new().fallback(answer)).await;
    world.define("sre", "on: webhook.alerts\ngrants: { allow: http.post }");
    world.model.calls("http_post", json!({ "url": site.url, "body": "restart" }));
    world.start().await;
    world.alert("1", json!("disk")).await;
    eventually("the write to arrive", async || arrived.has_changed().unwrap().then_some(())).await;

    let answer_late = async {
        world.logs("stopping").await;
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        let_go.send(true).unwrap();
    };
    assert!(tokio::join!(world.terminate(), answer_late).0);
    let post = "action where tool = 'http.post' and state = 'succeeded' and attempts = 1";
    assert_eq!(world.count(post).await, 1);
    assert_eq!((world.count("node").await, world.count("job where node is not null").await), (0, 0));
}

#[tokio::test]
async fn with_no_database_a_private_one_keeps_the_state_between_commands() {
    let world = World::new().await;
    world.define("helper", "on: mention");
    world.model.says("Hello.").says("You said hello.");
    let chat = async |line| ran(steward(world.dir.path()).arg("chat"), line).await;
    let (first, second) = (chat("hello").await, chat("what did I say?").await);

    let cluster = world.path(".steward/postgres").canonicalize();
    let running = cluster.as_ref().is_ok_and(|cluster| cluster.join("cluster/postmaster.pid").exists());
    cluster.and_then(std::fs::remove_dir_all).unwrap();
    assert_eq!(
        (first.out + second.out.as_str(), running),
        ("helper: Hello.\nhelper: You said hello.\n".into(), false),
        "{}",
        first.err
    );
    assert_has(&world.model.last().text(), "hello");
}
