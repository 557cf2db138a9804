//! What a routine that was found keeps of the work that it came from.

use serde_json::{Value, json};

use super::{listed, task, world};
use crate::support::world::World;

const SETTINGS: &str = "[routines]\nfind = false\ntraces = 2\nheld_out = 1\nshadow = 1\nwindow = 2";

/// Has the one candidate predict this work, approves it, and gives its tool and the request for it.
async fn adopt(world: &World, work: impl Future) -> (String, String) {
    let name = world.json("routines find").await[0]["name"].as_str().unwrap().to_owned();
    work.await;
    world.until("approval").await;
    let request = world.column("select args ->> 'text' from action where tool = 'notice'").await.concat();
    world.cli("approve A-1").await;
    world.settle().await;
    (format!("routine_{name}"), request)
}

#[tokio::test]
async fn words_from_private_work_stay_private_in_a_routine() {
    let world = world("grants: { allow: http.post, tainted: ok }").await;
    world.configure(SETTINGS);
    world.start().await;
    let work = async |host: &str| {
        for step in ["drain", "note", "enable"] {
            let body = json!({ "host": host, "note": "Project Nightjar" });
            world
                .model
                .calls("http_post", json!({ "url": world.web.url(&format!("/{step}")), "body": body }));
        }
        world.model.says("Finished.");
        world.chat(&format!("Do {host}")).await;
    };
    for host in ["h1", "h2", "h3"] {
        work(host).await;
    }
    let (tool, request) = adopt(&world, work("h4")).await;
    assert!(request.contains("private to `operator`"), "{request}");

    world.model.calls(&tool, json!({ "host": "h5" })).says("Finished.");
    world.chat("Do h5").await;
    assert_eq!(world.web.requests().len(), 15);
    assert!(world.run("eval record T-1 -", "").await.err.contains("steward routines export"));
    world.model.calls(&tool, json!({ "host": "h6" }));
    task(&world, json!("Do h6")).await;
    assert_eq!(
        (world.web.requests().len(), world.count("action where state = 'awaiting_approval'").await),
        (15, 1)
    );
}

#[tokio::test]
async fn one_that_no_longer_gets_to_its_end_is_withdrawn() {
    let world = world(super::GRANTS).await;
    world.configure(&SETTINGS.replace("traces = 2", "traces = 3"));
    world.start().await;
    let ask = async |host: &str, is_due: bool, calls: &[(&str, Value)]| {
        world.web.shows(&format!("/hosts/{host}"), 200, json!({ "due": is_due }));
        calls.iter().for_each(|(tool, args)| _ = world.model.calls(tool, args.clone()));
        world.model.says("Finished.");
        task(&world, json!({ "host": host })).await;
    };
    let work = async |host: &str, is_due: bool| {
        let post = |path| ("http_post", json!({ "url": world.web.url(path), "body": host }));
        let calls = [
            ("http_get", json!({ "url": world.web.url(&format!("/hosts/{host}")) })),
            post("/drain"),
            post("/enable"),
        ];
        ask(host, is_due, &calls[..if is_due { 3 } else { 1 }]).await;
    };
    for (host, is_due) in [("h1", true), ("h2", false), ("h3", true), ("h4", true)] {
        work(host, is_due).await;
    }
    let (tool, request) = adopt(&world, work("h5", true)).await;
    assert!(request.contains("unfinished in 1, and dev did no more either"), "{request}");
    assert!(request.contains("had read words from a stranger"), "{request}");

    for host in ["h6", "h7"] {
        assert_eq!(listed(&world).await[0]["state"], "active");
        ask(host, false, &[(&tool, json!({ "host": host }))]).await;
    }
    let routine = listed(&world).await.remove(0);
    assert_eq!(
        (&routine["reason"], &routine["unfinished"]),
        (&json!("0 of its last 2 runs went well"), &json!(2))
    );
}
