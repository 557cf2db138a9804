//! Processes of several ages on one database.

use futures_util::future::join_all;

use crate::support::world::World;
use crate::support::{assert_has, eventually};

const NEWER: &str = "insert into _sqlx_migrations values (9999, 'from the future', now(), true, '', 0)";

#[tokio::test]
async fn nodes_that_start_together_migrate_once() {
    let world = World::new().await;
    // A migration that ran twice would fail, and so would its node.
    join_all([(); 4].map(|()| world.start_in(world.dir.path()))).await;
    let migrations = sqlx::migrate!().iter().count() as i64;
    assert_eq!((world.count("_sqlx_migrations").await, world.count("node").await), (migrations, 4));
    assert_eq!(world.count("roster").await, 1);
}

#[tokio::test]
async fn an_older_steward_leaves_a_newer_schema_alone() {
    let mut world = World::new().await;
    world.start().await;
    world.execute(NEWER).await;
    world.logs("the database is from a newer Steward: it has migration 9999").await;
    eventually("the node to leave", async || (world.count("node").await == 0).then_some(())).await;
    for words in ["run", "pause all"] {
        assert_has(&world.refusal(words).await, "the database is from a newer Steward");
    }
    assert_eq!(world.count("hold").await, 0);

    world.cli("backup newer.tar.gz").await;
    world.lose_database().await;
    assert_has(&world.refusal("restore newer.tar.gz").await, "the backup is from a newer Steward");
}

#[tokio::test]
async fn a_backup_of_an_older_schema_is_brought_up_to_date() {
    let (mut world, migrator) = (World::new().await, sqlx::migrate!());
    let versions: Vec<_> = migrator.iter().map(|migration| migration.version).collect();
    migrator.run_to(versions[versions.len() - 2], &world.db).await.unwrap();
    world.execute("insert into hold values ('all', false, 'dana')").await;
    world.cli("backup older.tar.gz").await;
    assert_eq!(world.count("_sqlx_migrations").await, versions.len() as i64 - 1);

    world.lose_database().await;
    world.cli("restore --moved older.tar.gz").await;
    assert_eq!(world.count("_sqlx_migrations").await, versions.len() as i64);
    assert_eq!(world.column("select by from hold").await, ["dana"]);
}
