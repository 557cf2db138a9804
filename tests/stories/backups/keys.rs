//! Matrix's keys come back with the database.

use serde_json::json;

use crate::support::matrix::{BOT, Matrix};
use crate::support::world::World;
use crate::support::{assert_has, eventually};

#[tokio::test]
async fn an_encrypted_room_can_be_read_after_a_move_and_after_a_loss() {
    let (mut world, matrix) = tokio::join!(World::new(), Matrix::start());
    world.configure(&matrix.config());
    world.define("dana", &format!("kind: person\naccounts: {{ matrix: '{}' }}", matrix.user_id("dana")));
    world.define("helper", "on: mention\ngrants: { allow: matrix.read_history, disclose: ok }");
    world.start().await;
    let room = matrix.open_dm("dana", true).await;
    matrix.until_bot_joins(&room).await;
    world.model.says("Noted.");
    matrix.say("dana", &room, "The password is swordfish.").await;
    matrix.until_posted(&room, "Noted.").await;
    world.settle().await;
    let device = |world: &World| std::fs::read_to_string(world.path(".steward/matrix/login.json")).unwrap();
    let first = device(&world);
    world.terminate().await;
    assert_has(&world.cli("backup stopped").await, "the keys of matrix");

    world.lose_database().await;
    std::fs::remove_dir_all(world.path(".steward")).unwrap();
    matrix.say("dana", &room, "whoami").await;
    assert_has(&world.cli("restore --moved stopped").await, "The Matrix device is restored.");
    world.start().await;
    matrix.until_posted(&room, "You are dana.").await;
    assert_eq!(device(&world), first);
    world.settle().await;
    let keys = async || matrix.api(BOT, "GET", "/room_keys/version", json!(null)).await["count"].as_u64();
    eventually("Dana's key and its own to be backed up", async || keys().await.filter(|count| *count >= 2))
        .await;
    world.cli("backup running").await;

    world.lose_database().await;
    assert_has(&world.cli("restore running").await, "is kept");
    world.lose_database().await;
    std::fs::remove_dir_all(world.path(".steward")).unwrap();
    assert_has(&world.cli("restore running").await, "a new Matrix device");
    world.start().await;
    world.cli("resume all").await;
    world.model.calls("matrix_read_history", json!({ "place": room.place() })).says("A fish.");
    world.chat("What is the password?").await;
    assert_has(&world.model.last().news(), "swordfish");
    assert_ne!(device(&world), first);
}
