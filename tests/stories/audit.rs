//! What is on record, and what shows that the record was tampered with.

use expect_test::expect;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::world::World;
use crate::support::{assert_has, assert_lacks, eventually};

pub async fn records(world: &World, filter: &str) -> Vec<Value> {
    let lines = world.cli(format!("audit --json {filter}").trim()).await;
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each record as its kind, its actor and its subject.
async fn outline(world: &World, filter: &str) -> String {
    let line =
        |it: &Value| ["kind", "actor", "subject"].map(|key| it[key].as_str().unwrap_or("-")).join(" ") + "\n";
    records(world, filter).await.iter().map(line).collect()
}

/// Changes the audit as only the database's owner can.
async fn tamper(world: &World, sql: &str) {
    world
        .execute(&format!(
            "alter table audit disable trigger user; {sql}; alter table audit enable trigger user"
        ))
        .await;
}

async fn with_a_chain() -> World {
    let world = World::new().await;
    world.define("helper", "on: mention");
    for words in ["pause helper", "resume helper", "wake helper: rotate the keys"] {
        world.cli(words).await;
    }
    world
}

#[tokio::test]
async fn rulings_approvals_effects_and_changes_are_on_record() {
    let world = World::new().await;
    world.define("helper", "on: webhook.alerts\ngrants: [{ ask: http.post }]");
    world.start().await;
    let call = json!({ "url": world.web.url("/pay"), "body": "12 dollars" });
    world.model.calls("http_get", json!({ "url": world.web.url("/") })).calls("http_post", call.clone());
    world.alert("1", json!({})).await;
    world.until("approval").await;
    world.model.says("Paid.");
    world.cli("approve A-1").await;
    world.until("task where state = 'converged'").await;

    let post = world.action("tool = 'http.post'").await;
    expect![[r#"
        ruling.ask helper -
        approval.opened system A-1
        action.awaiting_approval helper -
        approval.vote operator A-1
        approval.approved operator A-1
        action.ready helper -
        approval.spent system A-1
        action.sent helper -
        action.succeeded helper -
        action.unverified helper -
    "#]]
    .assert_eq(&outline(&world, &post).await);
    let life = records(&world, &post).await;
    assert_eq!((&life[0]["body"]["args"], &life[0]["task"]), (&call, &json!("T-1")));
    assert_eq!(outline(&world, "--kind ruling.deny --tool http --since 1h").await, "ruling.deny helper -\n");
    assert_eq!(outline(&world, "--actor Helper --until 2001-01-01").await, "");

    let head = world.cli("audit head").await;
    world.cli("revoke G-1").await;
    world.cli("remember Deploys are on Tuesdays").await;
    world.edit(|| world.define("helper", "on: mention\ngrants: [{ allow: http.get }]")).await;
    let after = format!("--after {} --kind grant,memory,definition", head.split(':').next().unwrap());
    expect![[r#"
        grant.revoked operator G-1
        memory.added operator M-2
        definition.published system -
        definition.changed system helper
        grant.ended system G-1
        grant.added system G-2
    "#]]
    .assert_eq(&outline(&world, &after).await);
    assert_has(
        records(&world, "helper --last 1").await[0]["body"]["source"].as_str().unwrap(),
        "allow: http.get",
    );
    assert_has(&world.cli(&format!("audit verify --head {}", head.trim())).await, "The chain is whole.");
    assert_has(&world.refusal("audit --kind aproval").await, "approval");
    assert_has(&world.refusal("audit --since yesterdy").await, "is not a time");
}

#[tokio::test]
async fn an_export_can_be_checked_without_steward() {
    let world = with_a_chain().await;
    let (export, mut previous) = (world.cli("audit --json").await, json!("0".repeat(64)));
    let sha256 = |text: &str| json!(hex::encode(Sha256::digest(text)));
    for line in export.lines() {
        let record: Value = serde_json::from_str(line).unwrap();
        let (start, rest) = line.split_once(r#","hash":"#).unwrap();
        assert_eq!((&record["hash"], &record["previous"]), (&sha256(start), &previous));
        if let Some(salt) = record["salt"].as_str() {
            let body = rest.split_once(r#","body":"#).unwrap().1.strip_suffix('}').unwrap();
            assert_eq!(record["digest"], sha256(&format!("{salt}{body}")));
        }
        previous = record["hash"].clone();
    }
    assert_has(&export, "rotate the keys");
    assert_has(&world.cli("audit head").await, previous.as_str().unwrap());
}

#[tokio::test]
async fn verify_finds_what_was_altered_or_removed() {
    let world = with_a_chain().await;
    for change in [
        "update audit set actor = 'x'",
        "update audit set body = '{}'",
        "delete from audit",
        "truncate audit",
    ] {
        let refusal = sqlx::raw_sql(change).execute(&world.db).await.unwrap_err();
        assert_has(&refusal.to_string(), "append-only");
    }
    tamper(
        &world,
        r#"update audit set body = '{"folder": "elsewhere"}' where seq = 1;
           update audit set body = null where seq = 2;
           update audit set actor = 'dana' where seq = 4;
           delete from audit where seq in (6, 7) or seq = (select seq from audit_head)"#,
    )
    .await;
    expect![[r#"
        The chain is broken:
        - the body of record 1 was altered
        - the body of record 2 is gone, and no erasure is on record
        - record 4 was altered
        - records 6 to 7 were removed
        - record 14 was removed
    "#]]
    .assert_eq(&world.refusal("audit verify").await);
}

#[tokio::test]
async fn a_head_that_was_kept_shows_a_cut_tail_and_a_rewritten_one() {
    let world = with_a_chain().await;
    let verify = format!("audit verify --head {}", world.cli("audit head").await.trim());
    let cut = "delete from audit where seq > 8; update audit_head set (seq, hash) = (select seq, hash from audit where seq = 8)";
    tamper(&world, cut).await;
    world.cli("audit verify").await;
    assert_has(&world.refusal(&verify).await, "the tail was cut: the chain ends at record 8");

    for words in ["pause helper", "resume helper", "pause helper"] {
        world.cli(words).await;
    }
    assert_has(&world.refusal(&verify).await, "the chain was rewritten");
    assert_has(&world.refusal("audit verify --head 12").await, "NUMBER:HASH");
}

#[tokio::test]
async fn a_body_is_erased_and_the_chain_holds() {
    let world = with_a_chain().await;
    let head = world.cli("audit head").await;
    assert_has(&world.refusal("audit erase --reason all").await, "say which records");
    let wake = world.action("tool = 'agent.wake'").await;
    assert_eq!(world.json(&format!("audit erase {wake} --reason request-7")).await["erased"], 1);

    assert_lacks(&world.cli("audit --json").await, "rotate the keys");
    assert_has(&world.cli(&format!("audit {wake}")).await, " (erased)\n");
    assert_has(&world.cli("audit --kind audit").await, "audit.erased operator");
    assert_eq!(world.json(&format!("audit verify --head {}", head.trim())).await["erased"], 1);
}

#[tokio::test]
async fn what_is_forgotten_is_nowhere_in_the_audit() {
    let world = World::new().await;
    world.define("helper", "on: mention");
    world.cli("remember about door: The door code is zebra-4711").await;
    world.cli("memory zebra").await;
    world.model.says("Easy: the door code is zebra-4711!");
    world.chat("What is the door code?\n").await;
    assert_has(&world.model.last().text(), "zebra-4711");
    assert_has(&world.cli("audit --json --tool reply").await, "zebra-4711");

    world.cli("forget M-1").await;
    assert_lacks(&world.cli("audit --json").await, "zebra");
    expect![[r#"
        memory.added operator M-1
        memory.forgotten operator M-1
        audit.erased operator M-1
    "#]]
    .assert_eq(&outline(&world, "M-1").await);
    world.cli("audit verify").await;
}

#[tokio::test]
async fn writers_do_not_wait_for_the_chain_and_a_late_commit_is_sealed_too() {
    let world = World::new().await;
    world.define("helper", "on: webhook.alerts");
    world.model.follows(|_| crate::support::model::words("Seen."));
    world.start().await;
    world.start().await;
    let mut late = world.db.begin().await.unwrap();
    let hold =
        "select from audit_head for update; insert into token (person, digest) values ('operator', 'x')";
    sqlx::raw_sql(hold).execute(&mut *late).await.unwrap();

    for key in ["1", "2", "3"] {
        world.alert(key, json!({})).await;
    }
    world.until("task where id = 3 and state = 'converged'").await;
    world.edit(|| world.define("dana", "kind: person")).await;
    late.commit().await.unwrap();
    eventually("the nodes to seal it all", async || (world.count("unsealed").await == 0).then_some(())).await;
    assert_eq!(world.count("audit where kind = 'token.created' or subject = 'dana'").await, 2);
    world.cli("audit verify").await;
}
