//! A restored system does nothing again that was done after its backup.

use serde_json::json;

use crate::support::world::World;
use crate::support::{assert_has, assert_lacks};

#[cfg(all(feature = "email", feature = "github"))]
#[tokio::test]
async fn what_was_said_in_the_gap_waits_for_a_person_and_requests_are_made_again() {
    let mut acme = crate::stories::acme::Acme::started().await;
    let request = acme.ask_to_merge().await;
    acme.cli("backup night.tar.gz").await;

    // Dana's answer is taken in, but the machine is lost before the merge.
    acme.cli("pause release").await;
    acme.mail.reply("dana", &request, "Approve").await;
    acme.mail.next("dana").await;
    let issue = acme.github.open_issue("bob", "Slow", "It is slow.").await;
    acme.github.comment("bob", issue, "@steward agents").await;
    acme.catch_up().await;
    acme.kill().await;
    acme.mail.write("erin", "The plan", "When do we ship?").await;
    acme.lose_database().await;
    assert_has(&acme.cli("restore night.tar.gz").await, "A-1 will be asked again");

    acme.start().await;
    let again = acme.mail.next("dana").await;
    assert_has(&again.text, "so this may have been decided and done since");
    acme.catch_up().await;
    let held = acme.json("gap").await["events"].as_array().unwrap().clone();
    let find = |words| held.iter().find(|it| it["line"].as_str().unwrap().contains(words)).unwrap().clone();
    let (answer, command, question) =
        (find("[A-1] Approve"), find("@steward agents"), find("When do we ship?"));
    assert_eq!((held.len(), &command["followed"], &question["followed"]), (3, &json!(true), &json!(false)));
    assert_has(&acme.cli("status").await, "Held since a restore: 3 events");
    assert_has(&acme.operator_heard().await, "`gap` lists them");

    acme.cli("resume all").await;
    assert_has(&acme.refusal("gap release E-1").await, "E-1 is not held");
    acme.cli(&format!("gap drop {}", command["id"].as_str().unwrap())).await;
    acme.model.says("On Friday.");
    acme.cli(&format!("gap release {}", question["id"].as_str().unwrap())).await;
    assert_has(&acme.mail.next("erin").await.text, "On Friday.");
    acme.cli(&format!("gap release {}", answer["id"].as_str().unwrap())).await;
    assert_has(&acme.mail.next("dana").await.text, "Nothing was decided about A-1");
    assert_eq!((acme.merges(), acme.github.comments(issue).await.len()), (0, 2));

    // Mail is dated in whole seconds.
    acme.until("restore where date_trunc('second', now()) > restored_at + interval '1 s'").await;
    acme.model.says("Merged.");
    acme.mail.reply("dana", &again, "Approve").await;
    acme.until("task where id = 1 and state = 'converged'").await;
    assert_eq!((acme.merges(), acme.cli("gap").await), (1, "No event is held.\n".into()));
}

#[tokio::test]
async fn unfinished_work_is_in_doubt_and_no_id_comes_twice() {
    let mut world = World::new().await;
    world.define("sre", "on: webhook.alerts\ngrants: { ask: http.post }");
    world.migrate().await;
    world.travel_to(&(chrono::Utc::now() - chrono::Days::new(30)).to_rfc3339()).await;
    world.start().await;
    world.model.calls("http_post", json!({ "url": world.web.url("/restart"), "body": "" }));
    world.alert("1", json!("disk")).await;
    world.until("approval").await;
    world.cli("pause sre").await;
    world.alert("2", json!("memory")).await;
    for words in
        ["approve A-1", "remind me in 2h to stretch", "token create operator", "remember Disks fill up"]
    {
        world.cli(words).await;
    }
    world.settle().await;
    world.cli("backup night.tar.gz").await;

    world.model.follows(|_| crate::support::model::words(""));
    world.cli("resume sre").await;
    world.until("task where id = 2 and wakeup = 1").await;
    let (last_action, asked) =
        (world.column("select max(id)::text from action").await, world.model.requests().len());
    world.lose_database().await;
    let restored = world.json("restore night.tar.gz").await;
    let write = world.action("tool = 'http.post'").await;
    assert_eq!(
        ["unknown", "tasks", "tokens"].map(|key| &restored["gap"][key]),
        [&json!([write]), &json!(["T-1", "T-2"]), &json!(["K-1"])]
    );
    let reused =
        format!("action where id <= {} and created_at >= (select restored_at from restore)", last_action[0]);
    assert_eq!(world.count(&reused).await, 0);

    world.start().await;
    assert_has(&world.cli("status").await, "all agents, paused by a restore");
    world.cli("resume all").await;
    world.cli("resume sre").await;
    world.until("gap_event").await;
    assert_eq!((world.web.requests().len(), world.model.requests().len()), (1, asked));
    let reminders =
        "action where tool = 'notice' and args ->> 'text' like '%stretch%' and args ->> 'title' = 'Reminder'";
    assert_eq!(world.count(reminders).await, 0);
    world.cli("gap release all").await;
    world.until(reminders).await;

    world.cli(&format!("resolve {write} done")).await;
    world.cli("stop T-2").await;
    world.cli("handback T-1").await;
    world.until("task where id = 1 and state = 'converged' and ready_at is null").await;
    assert_has(&world.model.last().text(), "You may have done more here than your history shows");
    assert_lacks(&world.model.last().text(), "\"memory\"");
    assert_eq!(world.web.requests().len(), 1);

    // Recall spans the leap in ids.
    assert!(world.cli("remember Disks are cheap").await.contains("M-25"));
    let recalled = world.cli("memory disks").await;
    assert!(recalled.contains("fill up") && recalled.contains("are cheap"), "{recalled}");
    assert_has(&world.cli("audit --kind backup.restored").await, "backup.restored");
    world.cli("audit verify").await;
}

#[tokio::test]
async fn a_second_restore_of_one_backup_reuses_no_id_of_the_first() {
    let mut world = World::new().await;
    world.cli("remember Deploys are on Tuesdays").await;
    world.cli("backup night.tar.gz").await;
    let mut last = 1;
    for _ in 0..2 {
        world.lose_database().await;
        world.cli("restore night.tar.gz").await;
        world.cli("remember Deploys are on Fridays now").await;
        let id: i64 = world.column("select max(id)::text from memory").await[0].parse().unwrap();
        assert!(id > last + 1, "M-{id} after M-{last}");
        last = id;
    }
}

#[tokio::test]
async fn a_database_that_was_put_back_by_other_means_gets_the_same_care() {
    let world = World::new().await;
    world.define("sre", "on: webhook.alerts\ngrants: { ask: http.post }");
    world.start().await;
    world.model.calls("http_post", json!({ "url": world.web.url("/restart"), "body": "" }));
    world.alert("1", json!("disk")).await;
    world.until("approval").await;
    assert_has(&world.refusal("restore --in-place").await, "a node is running");
    world.terminate().await;
    assert_has(&world.cli("restore --in-place").await, "A-1 will be asked again");

    // As if that command had been cut off between its two commits.
    world.cli("resume all").await;
    world.execute("update restore set settled = false").await;
    world.start().await;
    assert_has(&world.cli("status").await, "all agents, paused by a restore");
}
