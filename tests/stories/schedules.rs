//! Cron interests, agents' own timers, and people's reminders.

use expect_test::expect;
use serde_json::json;

use crate::support::assert_has;
use crate::support::model::{calls, words};
use crate::support::world::{Moment, World};

/// A world in which it is Monday, 08:00 in Berlin.
async fn monday(agent: &str) -> World {
    let world = World::new().await;
    world.define("clerk", &format!("timezone: Europe/Berlin\n{agent}"));
    world.migrate().await;
    world.travel_to("2027-01-11T07:00:00Z").await;
    world.start().await;
    world
}

async fn slots(world: &World) -> Vec<String> {
    world
        .column(
            "select to_char(due_at at time zone 'UTC', 'Dy HH24:MI ') || outcome from slot order by due_at",
        )
        .await
}

#[tokio::test]
async fn every_slot_leaves_one_record_across_nodes_and_downtime() {
    let world = monday("on: { cron: '0 9 * * 1-5', post_to: 'terminal:operator' }").await;
    world.start().await;
    world.model.says("Good morning.").says("I was away.");
    world.advance("61m").await;
    world.until("slot").await;

    world.kill().await;
    world.advance("3days").await;
    world.start().await;
    world.settle().await;
    assert_eq!(
        slots(&world).await,
        ["Mon 08:00 ran", "Tue 08:00 merged", "Wed 08:00 merged", "Thu 08:00 ran"]
    );
    assert_eq!(world.operator_heard().await, "Good morning.\nI was away.");
    let prompt = world.model.last().text();
    assert_has(&prompt, "Good morning.");
    assert_has(&prompt, "It also stands for 2 earlier that were missed.");
    expect![[r#"
        **Schedules**
        - S-1 wakes clerk at `0 9 * * 1-5` (Europe/Berlin), next Fri 2027-01-15 09:00 CET (last slot ran, Thu 2027-01-14 09:00 CET)
    "#]].assert_eq(&world.cli("schedules").await);
}

#[tokio::test]
async fn a_slot_that_is_too_late_is_skipped() {
    let world = monday("on: { cron: '0 9 * * *', expires: 1h }").await;
    world.advance("5h").await;
    world.until("slot").await;
    assert_eq!(slots(&world).await, ["Mon 08:00 skipped"]);
}

#[tokio::test]
async fn a_crash_at_a_slot_runs_it_once() {
    for moment in [Moment::Before, Moment::After] {
        let world = monday("on: { cron: '0 9 * * *' }").await;
        world.model.says("");
        world.crash_at(moment, "schedule.fire", world.advance("61m")).await;
        world.start().await;
        world.until("task where steps = 1").await;
        assert_eq!(slots(&world).await, ["Mon 08:00 ran"]);
    }
}

#[tokio::test]
async fn an_edited_cron_replaces_its_schedule_and_an_unchanged_one_keeps_it() {
    let world = monday("on: [{ cron: '0 9 * * *' }, { cron: '0 10 * * *' }]").await;
    let before = world.json("schedules").await;
    world
        .edit(|| {
            world.define(
                "clerk",
                "timezone: Europe/Berlin\non: [{ cron: '0 11 * * *' }, { cron: '0 9 * * *' }]",
            )
        })
        .await;
    let after = world.json("schedules").await;
    assert_eq!((&after[0], &after[1]["cron"], &after[2]), (&before[0], &json!("0 11 * * *"), &json!(null)));
    assert_has(&world.refusal("schedules cancel S-3").await, "comes from clerk.md");
}

#[tokio::test]
async fn an_agent_waits_until_a_time_and_then_answers_whoever_asked() {
    let world = monday("").await;
    world
        .model
        .calls("wait", json!({ "until": "yesterday-ish" }))
        .calls("wait", json!({ "until": "at 10:30" }));
    assert_eq!(world.chat("tell me at half past ten").await, "");
    assert_has(&world.cli("status").await, "is waiting: until Mon 2027-01-11 10:30 CET");

    world.model.says("It is half past ten.");
    world.advance("151m").await;
    world.until("action where tool = 'reply'").await;
}

#[tokio::test]
async fn an_agent_sets_lists_and_cancels_its_own_schedules_and_no_others() {
    let world = monday("").await;
    world.cli("remind me tomorrow at 9 to water the plants").await;
    world.model.calls("schedule_set", json!({ "when": "30 8 * * *", "note": "say hello" }));
    world.model.calls("schedule_list", json!({})).says("Set.");
    world.chat("say hello every morning").await;
    assert_eq!(world.model.last().news().matches("\"id\"").count(), 1);

    world
        .model
        .answers(calls(&["S-1", "S-2"].map(|id| ("schedule_cancel", json!({ "schedule": id })))))
        .says("Hello, once.");
    world.advance("31m").await;
    world.until("action where args ->> 'text' like 'Hello, once.%'").await;
    assert_has(&world.model.last().text(), "Your note: say hello");
    assert_has(&world.model.last().news(), "you have no schedule S-1");
    expect![[r#"
        **Schedules**
        - S-1 reminds operator Tue 2027-01-12 09:00 UTC: water the plants
    "#]]
    .assert_eq(&world.cli("schedules").await);
}

#[tokio::test]
async fn an_agent_cannot_keep_itself_awake_for_ever() {
    let world = monday("").await;
    world.model.follows(|_| calls(&[("wait", json!({ "until": "in 1 minute" }))]));
    world.chat("go").await;
    while world.count("task where state = 'paused'").await == 0 {
        assert!(world.model.requests().len() < 30);
        world.advance("61s").await;
        world.settle().await;
    }
    assert_has(&world.cli("inbox").await, "it has woken itself 25 times");
}

#[tokio::test]
async fn people_remind_themselves_and_wake_agents() {
    let world = monday("").await;
    world.model.follows(|_| words("Looking."));
    assert_eq!(
        world.cli("remind me in 2 hours to Tag v1.2").await,
        "S-1 is set, and is due Mon 2027-01-11 09:00 UTC.\n"
    );
    world.cli("remind clerk in 3 hours to check the queue").await;
    world.cli("remind me in 1 hour to do nothing").await;
    world.cli("schedules cancel S-3").await;
    assert_has(&world.refusal("remind clrek in 1 hour to x").await, "did you mean `clerk`?");
    assert_has(&world.refusal("remind me on 01/02/2028 to x").await, "01/02/2028");

    assert_eq!(world.cli("wake clerk: is anything stuck?").await, "clerk is waking (T-1).\n");
    world.settle().await;
    assert_has(&world.model.last().news(), "is anything stuck?");
    world.advance("4h").await;
    world.settle().await;
    assert_has(&world.model.last().news(), "operator reminds you: check the queue");
    assert_eq!(world.operator_heard().await, "Reminder: Tag v1.2");
}
