//! Each release's database, as stories filled it, still opens and goes on.
//!
//! `tests/run -- --ignored make_the_fixture` writes this version's. Once a version is released, its file never changes.

use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use serde_json::json;

use crate::support::mcp::{Era, Stage, Way};
use crate::support::world::World;
use crate::support::{assert_has, assert_lacks};

/// Keeps the host's name and its paths out of the rows. A backup holds no triggers.
const ANONYMOUS: &str = "create function anonymous() returns trigger language plpgsql as
        $$ begin new.folder = 'host:/team/agents'; return new; end $$;
    create trigger anonymous before insert on definition_set for each row execute function anonymous()";

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// Its tools have no address in their arguments, so a request for one is good in any later run.
async fn team() -> (World, Stage) {
    let (world, servers) = (World::new().await, Stage::start(Way::Http, Era::Older, &["look", "deploy"]));
    world.configure(&format!("[mcp.servers]\n{}trust = 'member'\ndiscloses = false", servers.keys));
    world.define("dana", "kind: person\nroles: admin\ntimezone: Europe/Berlin");
    world.define("helper", "on: mention");
    world.define(
        "sre",
        "on: [webhook.alerts, { cron: '0 9 1 1 *' }]
grants: [{ allow: [servers.look, http.get, agent.ask, person.ask] }, { ask: servers.deploy }]",
    );
    (world, servers)
}

#[tokio::test]
#[ignore = "it writes the fixture"]
async fn make_the_fixture() {
    let (world, _servers) = team().await;
    world.web.shows("/log", 200, "disk full\n".repeat(20_000));
    world.migrate().await;
    // It is old from the start, so that whatever age would break in it shows at once.
    world.travel_to("2020-03-02T09:00:00Z").await;
    world.execute(ANONYMOUS).await;
    world.start().await;
    let tell = async |key: &str, rows: &str| {
        world.alert(key, json!({ "alert": key })).await;
        world.until(rows).await;
    };

    world.model.calls("http_get", json!({ "url": world.web.url("/log") }));
    world
        .model
        .calls("agent_ask", json!({ "agent": "helper", "request": "What fills disks?" }))
        .says("Logs.");
    world.model.calls("memory_remember", json!({ "text": "Logs fill the disk" })).says("It was the logs.");
    tell("disk", "task where reason = 'It was the logs.'").await;
    world.model.calls("servers_deploy", json!({ "version": "1.0" })).says("Not deployed.");
    tell("old", "approval where id = 1").await;
    world.cli("deny A-1 it is Friday").await;
    world.until("task where reason = 'Not deployed.'").await;
    world.model.calls("person_ask", json!({ "person": "operator", "text": "Which region?" }));
    tell("region", "action where state = 'pending'").await;
    world.model.calls("servers_look", json!({})).calls("servers_deploy", json!({ "version": "2.0" }));
    tell("release", "approval where id = 2").await;
    world.until("action where args #>> '{card,id}' = 'A-2'").await;

    world.model.says("Hello.");
    let lines = "helper: hello\nremember pinned: Deploys are on Tuesdays\nremind me in 3d to rotate the keys\n\
                 grant helper http.get for 7d\npause helper\n";
    world.chat(lines).await;
    world.cli("token create dana --name ci").await;
    world.settle().await;
    world.terminate().await;
    world.execute("update folder set name = 'host:/team/agents'").await;
    world.cli("backup fixture").await;

    let fixture = std::fs::read(world.path("fixture")).unwrap();
    let rows = std::io::read_to_string(GzDecoder::new(&fixture[..])).unwrap();
    assert_lacks(&rows, world.dir.path().to_str().unwrap());
    assert_lacks(&rows, env!("CARGO_MANIFEST_DIR"));
    std::fs::create_dir_all(folder()).unwrap();
    std::fs::write(folder().join(concat!(env!("CARGO_PKG_VERSION"), ".tar.gz")), fixture).unwrap();
}

#[tokio::test]
async fn the_database_of_each_release_opens_and_its_pending_approval_is_finished() {
    let fixtures: Vec<_> = folder().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!fixtures.is_empty());
    for fixture in fixtures {
        let (world, servers) = team().await;
        std::fs::copy(&fixture, world.path("fixture")).unwrap();
        let restored = world.run("restore --moved fixture", "").await;
        assert!(
            restored.ok,
            "{}: {}See the top of {} if it is not released yet.",
            fixture.display(),
            restored.err,
            file!()
        );
        world.travel_to(&world.column("select to_json(max(accepted_at)) #>> '{}' from event").await[0]).await;
        world.start().await;

        for (words, part) in [
            ("why A-1", "it is Friday"),
            ("why T-1", "Logs."),
            ("inbox", "Which region?"),
            ("memory deploys", "Tuesdays"),
            ("schedules", "rotate the keys"),
            ("grants helper", "http.get"),
            ("token list", "dana (ci)"),
            ("status", "helper, paused by operator"),
        ] {
            assert_has(&world.cli(words).await, part);
        }
        assert_eq!(world.alert("disk", json!({ "alert": "disk" })).await / 100, 2);
        world.model.says("Deployed.");
        world.cli("approve A-2").await;
        world.until("task where state = 'converged' and reason = 'Deployed.'").await;
        assert_eq!((servers.notes().calls.len(), world.model.requests().len()), (1, 1));
        assert_has(&world.model.last().text(), "release");
        world.cli("audit verify").await;
    }
}
