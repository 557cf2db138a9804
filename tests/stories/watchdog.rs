//! What lasts too long is found with no model, and told once.

use expect_test::expect;
use serde_json::json;

use super::acme::Acme;
use crate::support::assert_has;
use crate::support::world::World;

async fn rounds(world: &World, spans: &[&str]) {
    for span in spans {
        world.advance(span).await;
        world.settle().await;
    }
}

#[tokio::test]
async fn a_stuck_task_an_overdue_wait_unresolved_doubt_and_a_silent_channel_are_told_once() {
    let world = World::new().await;
    world.configure("[watchdog]\nsilence = { webhook = '2d' }");
    world.define("helper", "on: webhook.alerts\ngrants: [{ allow: http.post }, { ask: http.get }]");
    world.web.shows("/pay", 500, "oops");
    world.start().await;
    world.model.calls("http_get", json!({ "url": world.web.url("/page") }));
    world.alert("1", json!({})).await;
    world.until("approval").await;
    world
        .model
        .calls("http_post", json!({ "url": world.web.url("/pay"), "body": 1 }))
        .calls("wait", json!({}));
    world.alert("2", json!({})).await;
    world.until("task where id = 2 and reason = 'until the next event'").await;
    // No step leaves a task like this, which is why it takes a watchdog to find one.
    world.execute("insert into task (agent, place, post_to, audience, state) values ('helper', 'webhook:x', 'webhook:x', '\"public\"', 'working')").await;

    let before = world.operator_heard().await.len();
    rounds(&world, &["2h", "6m", "1d", "3d", "6m", "9d"]).await;
    expect![[r#"

        - helper's task T-3 in `webhook:x` is stuck: it last moved 2 hours ago. See `why T-3`, or `stop T-3`.
        - helper's X-n (`http.post`) from 26 hours ago still has an unknown outcome. Please look, and say `resolve X-n done` or `resolve X-n not-done`.
        - helper's X-n (`http.get`) from 4 days ago still awaits approval. See `why X-n`.
        - Nothing has come from webhook for over 2days."#]].assert_eq(&world.tidy(&world.operator_heard().await[before..]));
}

#[tokio::test]
async fn a_listener_that_is_down_is_reported_on_a_channel_that_works() {
    let (acme, discord) = tokio::join!(Acme::new(), crate::support::discord::Discord::start());
    let locked_out = acme.mail.config().replace("password = ", "password = 'wrong' # ");
    acme.configure(&[acme.github.config(), locked_out, discord.config()].join("\n"));
    let accounts =
        format!("{{ email: {}, discord: '{}' }}", acme.mail.address("dana"), discord.user_id("dana"));
    acme.define("dana", &format!("kind: person\nroles: admin\naccounts: {accounts}\nreach: email"));
    acme.start_in(acme.dir.path()).await;
    acme.until("(select from job where caught_up offset 1) as the_others").await;

    rounds(&acme, &["6m", "16m", "1h"]).await;
    assert_has(&discord.post_saying(&discord.dm("dana"), "has not worked").await.content, "email:");
    assert_eq!(
        acme.count("action where addressee = 'dana' and args ->> 'text' like '%has not worked%'").await,
        1
    );
}

#[tokio::test]
async fn a_task_that_keeps_crashing_its_node_is_set_aside_and_the_agent_goes_on() {
    let world = World::new().await;
    world.define("helper", "on: webhook.alerts");
    world.model.follows(|_| crate::support::model::words("Done."));
    world.model.hold();
    world.start().await;
    world.alert("poison", json!({})).await;
    for crash in 1..=5 {
        world.model.asked(crash).await;
        world.kill().await;
        world.start().await;
    }
    world.until("task where state = 'paused'").await;
    expect!["In `webhook:alerts`: helper's task T-1 is set aside: its steps keep ending in a crash. Its messages wait. `retry T-1` takes it up again, and `new` starts clean."]
        .assert_eq(&regex::Regex::new("/[0-9a-f]+").unwrap().replace(&world.operator_heard().await, ""));

    world.model.release();
    world.alert("healthy", json!({})).await;
    world.until("task where id = 2 and reason = 'Done.'").await;
    assert_eq!(world.model.requests().len(), 6);
    world.cli("retry T-1").await;
    world.until("task where id = 1 and reason = 'Done.'").await;
}
