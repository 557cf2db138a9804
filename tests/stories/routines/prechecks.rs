//! A model wakes only when there is something to look at.

use serde_json::json;

use super::{GRANTS, listed, task, world, write};
use crate::support::world::World;

async fn an_hour_passes(world: &World) {
    let slots = world.count("slot").await;
    world.advance("1h").await;
    world.until(&format!("(select from slot offset {slots}) as later")).await;
}

#[tokio::test]
async fn a_schedule_wakes_its_agent_only_when_its_routine_finds_something() {
    let world = world("").await;
    world.define("dev", &format!("on: {{ cron: '0 * * * *', precheck: {{ routine: stuck }} }}\n{GRANTS}"));
    let code = "function run() { return JSON.parse(call('http.get', { url: 'WEB/jobs' }).body).filter((job) => job.stuck) }";
    world.configure("[routines]\nwindow = 1");
    write(&world, "stuck", "description: Lists the jobs that are stuck.\ntools: http.get", code);
    world.web.shows("/jobs", 200, json!([{ "name": "backup", "stuck": false }]));
    world.start().await;
    an_hour_passes(&world).await;
    an_hour_passes(&world).await;
    assert_eq!((world.web.requests().len(), world.model.requests().len()), (2, 0));
    assert_eq!(world.count("task where tainted_by is not null").await, 0);
    assert_eq!(listed(&world).await[0]["saved_model_calls"], 2);
    assert_eq!(world.json("schedules").await[0]["slots"][0]["note"], "its pre-check found nothing");

    world.web.shows("/jobs", 200, json!([{ "name": "backup", "stuck": true }]));
    world.model.says("Seen.");
    an_hour_passes(&world).await;
    let news = world.model.last().news();
    assert!(news.contains("is due") && news.contains("found something") && news.contains("backup"), "{news}");
    assert_eq!(world.count("task where tainted_by is not null").await, 1);

    world.web.shows("/jobs", 200, "<html>");
    world.model.says("Seen.");
    an_hour_passes(&world).await;
    assert!(world.model.last().news().contains("could not tell whether there is anything to do"));
    assert_eq!(listed(&world).await[0]["state"], "active");
}

#[tokio::test]
async fn an_interest_reads_what_its_event_names_before_it_wakes_anyone() {
    let world = world("").await;
    let args = format!("{{ url: '{}/{{{{ event.data.host }}}}' }}", world.web.url("/hosts"));
    let precheck = format!("{{ read: http.get, args: {args}, expect: json.load > 8 }}");
    world.define("dev", &format!("on: {{ event: webhook.alerts, precheck: {precheck} }}\n{GRANTS}"));
    world.web.shows("/hosts/calm", 200, json!({ "load": 1 }));
    world.web.shows("/hosts/busy", 200, json!({ "load": 9 }));
    world.start().await;
    world.model.says("Seen.");
    assert_eq!(
        (task(&world, json!({ "host": "calm" })).await, task(&world, json!({ "host": "busy" })).await),
        (0, 1)
    );
    assert_eq!(world.web.requests(), ["GET /hosts/calm", "GET /hosts/busy"]);
}

#[tokio::test]
async fn an_agent_can_have_itself_woken_only_when_a_page_has_changed() {
    let world = world(GRANTS).await;
    world.start().await;
    let precheck = json!({ "read": "http_get", "args": { "url": world.web.url("/status") } });
    world
        .model
        .calls("schedule_set", json!({ "when": "0 * * * *", "note": "Look.", "precheck": precheck }))
        .says("I will.");
    task(&world, json!("Watch the page.")).await;
    for (page, model_calls) in [("green", 3), ("green", 3), ("red", 4), ("red", 4)] {
        world.web.shows("/status", 200, page);
        if model_calls > world.model.requests().len() {
            world.model.says("Seen.");
        }
        an_hour_passes(&world).await;
        assert_eq!(world.model.requests().len(), model_calls, "{page}");
    }
}
