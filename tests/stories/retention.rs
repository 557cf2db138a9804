//! What is old and over loses its words. What is open, and what keeps things from happening twice, stays.

use serde_json::json;

use super::audit::records;
use crate::support::world::World;
use crate::support::{assert_has, assert_lacks};

const A_MONTH: &str = "[retention]\nevents = '30d'\nledger = '30d'\nhistories = '30 Days'\naudit_bodies = '30d'\naudit = 'forever'";

async fn later(world: &World, span: &str) {
    world.advance(span).await;
    world.settle().await;
}

/// All that the tables with a retention hold.
async fn stored(world: &World) -> String {
    let tables = ["event", "action", "transition", "approval", "task", "entry", "audit", "unsealed"];
    let rows = tables.map(|table| format!("select {table}::text from {table}")).join(" union all ");
    world.column(&format!("{rows} union all select encode(content, 'escape') from blob")).await.join("\n")
}

#[tokio::test]
async fn old_work_is_pruned_and_never_handled_again_and_open_work_goes_on() {
    let world = World::new().await;
    world.configure(A_MONTH);
    world.define("helper", "on: webhook.alerts\ngrants: [{ allow: http.get }, { ask: http.post }]");
    world.web.shows("/long", 200, "walrus ".repeat(30_000));
    world.start().await;
    world.model.calls("http_get", json!({ "url": world.web.url("/long") })).says("A walrus.");
    world.alert("old", json!({ "animal": "walrus" })).await;
    world.until("task where state = 'converged' and wakeup > 0").await;
    world.model.calls("http_post", json!({ "url": world.web.url("/feed"), "body": "herring" }));
    world.alert("open", json!({ "animal": "puffin" })).await;
    world.until("approval").await;
    assert_eq!(world.count("blob").await, 1);

    later(&world, "29d").await;
    assert_eq!(world.count("event where pruned").await + world.count("action where pruned").await, 0);
    later(&world, "2d").await;
    assert_lacks(&stored(&world).await, "walrus");
    assert_has(&world.cli("why T-1").await, "its history was pruned");
    let read = world.action("tool = 'http.get'").await;
    world.cli(&format!("why {read}")).await;
    assert_has(&world.refusal(&format!("undo {read}")).await, "have been pruned");

    // The sender tries the old event again, and a person at last approves.
    assert_eq!(world.alert("old", json!({ "animal": "walrus" })).await / 100, 2);
    world.model.says("Fed.");
    world.cli("approve A-1").await;
    world.until("task where id = 2 and state = 'converged'").await;
    assert_eq!((world.count("task").await, world.model.requests().len()), (2, 4));
    assert_has(&world.web.requests()[1], "herring");
    assert_has(&world.model.last().text(), "puffin");
    world.cli("audit verify").await;
}

#[tokio::test]
async fn a_task_whose_history_is_gone_wakes_afresh_and_a_belief_keeps_its_source() {
    let world = World::new().await;
    world.configure(A_MONTH);
    world.define("helper", "on: mention");
    world.start().await;
    world.model.says("Hello, narwhal.");
    world.chat("I am a narwhal.\nremember pinned: Deploys are on Tuesdays\n").await;
    later(&world, "400d").await;
    assert_eq!(world.count("event where text like '%narwhal%'").await, 0);
    assert_eq!(world.count("event where text like '%Tuesdays%'").await, 1);

    world.model.says("Hello again.");
    assert_eq!(world.chat("Are you there?\n").await, "helper: Hello again.\n");
    assert_lacks(&world.model.last().text(), "narwhal");
    assert_eq!(world.count("task").await, 1);
}

#[tokio::test]
async fn a_task_that_never_rests_for_long_loses_only_what_its_model_no_longer_sees() {
    let world = World::new().await;
    world.configure(&format!("window = 4096\n{A_MONTH}"));
    world.define("helper", "on: mention");
    world.model.follows(|_| crate::support::model::words("Noted."));
    world.start().await;
    let talk: String = (0..12).map(|n| format!("Item {n}: {}\n", "lorem ipsum ".repeat(80))).collect();
    world.chat(&talk).await;
    later(&world, "20d").await;
    world.chat("Still here.\n").await;
    later(&world, "20d").await;

    assert_eq!(world.count("entry where seq = 0").await, 0);
    assert_eq!(world.chat("And now?\n").await, "helper: Noted.\n");
    assert_has(&world.model.last().text(), "Still here.");
}

#[tokio::test]
async fn the_audit_loses_its_oldest_records_and_still_verifies() {
    let world = World::new().await;
    world.configure("[retention]\naudit = '1 year'");
    world.define("helper", "on: mention");
    world.start().await;
    let early = world.cli("audit head").await;
    world.cli("pause helper").await;
    later(&world, "300d").await;
    world.cli("resume helper").await;
    let recent = world.cli("audit head").await;
    later(&world, "100d").await;

    assert_eq!(records(&world, "--last 1000").await[0]["facts"]["tool"], "agent.resume");
    world.cli(&format!("audit verify --head {}", recent.trim())).await;
    assert_has(&world.refusal(&format!("audit verify --head {}", early.trim())).await, "have been pruned");
    world
        .execute("set local steward.pruning = on; delete from audit where seq = (select min(seq) from audit)")
        .await;
    assert_has(&world.refusal("audit verify").await, "was removed");
    let (through, hash) = recent.trim().split_once(':').unwrap();
    world.execute(&format!(
        "set local steward.pruning = on; delete from audit where seq <= {through};
         insert into unsealed (kind, actor, facts) values ('audit.pruned', 'system', '{{\"through\": {through}, \"hash\": \"{hash}\"}}')"
    )).await;
    assert_has(
        &world.refusal(&format!("audit verify --head {}", recent.trim())).await,
        "vouches for nothing",
    );

    world.configure("[retention]\nledger = '6m'");
    assert_has(&world.refusal("check").await, "`6m` is not a time from a day to ten years");
}
