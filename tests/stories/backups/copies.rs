//! A backup brings back every row, or changes nothing.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::world::{World, ran, steward};
use crate::support::{assert_has, server, unique};

const TABLES: &str = "pg_tables where schemaname = 'public'";

/// A digest of each table, and each key, trigger and sequence.
async fn contents(world: &World) -> Vec<String> {
    let mut all = Vec::new();
    let tables = format!("select quote_ident(tablename) from {TABLES} and tablename <> '_sqlx_migrations'");
    for table in world.column(&tables).await {
        let digest = "md5(coalesce(string_agg(it::text, '' order by it::text), ''))";
        all.extend(world.column(&format!("select '{table} ' || {digest} from {table} as it")).await);
    }
    let rest = "select conname || pg_get_constraintdef(oid) from pg_constraint where contype = 'f'
                union all select tgname || tgenabled::text || tgrelid::regclass from pg_trigger where not tgisinternal
                union all select sequencename || ' ' || coalesce(last_value, 0) from pg_sequences";
    all.extend(world.column(rest).await);
    all.sort();
    all
}

#[tokio::test]
async fn a_move_keeps_every_row_and_needs_no_superuser() {
    let mut world = World::new().await;
    world.define("helper", "on: mention\ngrants: { allow: http.get }");
    world.web.shows("/long", 200, "walrus ".repeat(30_000));
    world.start().await;
    world.model.calls("http_get", json!({ "url": world.web.url("/long") })).says("A\ttab, \\. and 海象.");
    world.chat("look\nremember Deploys are on Tuesdays\n").await;
    // Its rows take more than one batch.
    world.execute("insert into blob select n, convert_to(repeat('x', 2500000), 'utf8') from generate_series(1, 3) n").await;
    world.cli("backup early.tar.gz").await;
    world.settle().await;
    world.terminate().await;
    world.cli("audit verify").await;
    world.cli("backup all.tar.gz").await;
    let before = contents(&world).await;
    assert_eq!(world.path("all.tar.gz").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    world.lose_database().await;
    let (owner, database) =
        (unique("owner"), world.column("select current_database()::text").await.remove(0));
    world.execute(&format!("create role {owner} login; alter database {database} owner to {owner}")).await;
    let admin_url = server("TEST_DATABASE_URL");
    let address = admin_url.split(['@', '/']).nth(3).unwrap();
    world.set_env("DATABASE_URL", &format!("postgres://{owner}@{address}/{database}"));
    assert_has(&world.refusal("restore --moved early.tar.gz").await, "a node was running");
    world.cli("restore --moved all.tar.gz").await;
    assert_eq!(contents(&world).await, before);
    assert_has(&world.refusal("restore all.tar.gz").await, "this database is in use");
    assert_eq!(contents(&world).await, before);
}

#[tokio::test]
async fn the_private_postgres_is_piped_to_a_server() {
    let world = World::new().await;
    world.define("helper", "on: mention");
    let private = || steward(world.dir.path());
    let remembered = ran(private().args(["remember", "Deploys are on Tuesdays"]), "").await;
    let backup = private().args(["backup", "-"]).output().await.unwrap();
    world.path(".steward/postgres").canonicalize().and_then(std::fs::remove_dir_all).unwrap();
    assert!(remembered.ok && backup.status.success(), "{}{backup:?}", remembered.err);

    std::fs::write(world.path("piped"), backup.stdout).unwrap();
    let mut restore = world.command(world.dir.path());
    restore.args(["restore", "-"]).stdin(std::fs::File::open(world.path("piped")).unwrap());
    let restored = restore.output().await.unwrap();
    assert!(restored.status.success(), "{restored:?}");
    assert_has(&world.cli("memory deploys").await, "Deploys are on Tuesdays");
    world.cli("audit verify").await;
}

#[tokio::test]
async fn a_damaged_backup_restores_nothing_and_a_failed_one_replaces_nothing() {
    let mut world = World::new().await;
    world.cli("remember Deploys are on Tuesdays").await;
    world.cli("backup good").await;
    let good = std::fs::read(world.path("good")).unwrap();

    world.lose_database().await;
    assert_has(&world.refusal("backup good").await, "has never used this database");
    assert_has(&world.refusal("backup agents").await, "agents is not a file");
    assert_has(&world.refusal("backup steward.toml").await, "steward.toml is no backup");
    let mut miscounted = good.clone();
    miscounted[good.len() - 6] ^= 1;
    for bad in [&good[..good.len() / 2], &miscounted, b"create table event ();", b""] {
        std::fs::write(world.path("bad"), bad).unwrap();
        assert_has(&world.refusal("restore bad").await, "damaged or cut short");
        assert_eq!(world.count(TABLES).await, 0);
    }
    // A node that was started too early has left a schema, and nothing else.
    world.start().await;
    assert_has(&world.refusal("restore good").await, "this database is in use");
    world.terminate().await;
    world.cli("restore good").await;
    assert_has(&world.cli("memory deploys").await, "Tuesdays");
}
