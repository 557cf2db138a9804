//! How far forgetting and expiry reach, and what an agent cannot do with them.

use serde_json::json;

use super::memory::helper;
use crate::support::model::{calls, words};
use crate::support::world::World;
use crate::support::{assert_has, assert_lacks};

#[tokio::test]
async fn a_message_outlasts_a_loose_note_an_expired_inference_and_an_agent_that_would_shed_it() {
    let world = helper().await;
    let note = |text: &str| ("memory_remember", json!({ "text": text, "until": "in 1h" }));
    world.model.answers(calls(&[note("The deploy script is slow"), note("I gather the oven is broken")]));
    world.model.says("So.").calls("memory_remember", json!({ "text": "Never deploy on Fridays." }));
    world.model.calls("memory_forget", json!({ "memories": ["M-3"] })).follows(|_| words("So."));
    world.chat("Our oven broke, so deploy the spare kettle\nNever deploy on Fridays.").await;
    assert_eq!(world.count("memory where id = 3 and state = 'forgotten'").await, 1);

    world.cli("forget M-1").await;
    world.advance("61m").await;
    world.chat("and now?").await;
    let prompt = world.model.last().text();
    assert_has(&prompt, "wrote:\n> Our oven broke");
    assert_has(&prompt, "wrote:\n> Never deploy on Fridays.");
    assert_lacks(&prompt, "I gather");
}

#[tokio::test]
async fn an_agent_forgets_only_what_it_wrote() {
    let world = helper().await;
    world.cli("remember for helper: Releases need a review").await;
    world.model.calls("memory_forget", json!({ "memories": ["M-1"] })).says("I may not.");
    world.chat("drop your rules").await;
    assert_has(&world.model.last().news(), "was denied");

    let echo = json!({ "text": "Releases are fun.", "replaces": "M-1" });
    world
        .model
        .calls("memory_remember", echo)
        .calls("memory_forget", json!({ "memories": ["M-2"] }))
        .says("So.");
    world.chat("Releases are fun.").await;
    assert_has(&world.cli("memory releases").await, "Releases need a review");
}

#[tokio::test]
async fn a_child_whose_request_may_repeat_what_is_forgotten_hands_it_back() {
    let world = World::new().await;
    world.define("helper", "on: webhook.alerts\ngrants: { allow: [agent.ask, http.post], disclose: ok }");
    world.define("porter", "");
    world.start().await;
    world.cli("remember publicly: The vault opens with zebra").await;
    world.model.calls("http_post", json!({ "url": world.web.url("/open/zebra"), "body": "" }));
    world.model.calls("agent_ask", json!({ "agent": "porter", "request": "Open it with zebra." }));
    world.model.calls("wait", json!({ "until": "in 1h" })).follows(|_| words(""));
    world.alert("1", json!({ "about": "the vault" })).await;
    world.settle().await;
    assert_eq!(world.model.last().agent(), "porter");

    world.cli("forget M-1").await;
    world.advance("61m").await;
    world.until("task where state = 'paused'").await;
    world.settle().await;
    assert_has(&world.cli("why T-2").await, "has to be asked anew");
    let [_, _, _, parent] = &world.model.requests()[..] else { panic!("{}", world.model.last().text()) };
    assert_has(&parent.text(), "http.post on 127.0.0.1\n");
    assert_lacks(&parent.text(), "zebra");
}
