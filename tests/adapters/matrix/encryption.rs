use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use steward_api::{Post, Standing};
use tempfile::TempDir;

use super::{Rig, refusal, request};
use crate::support::eventually;
use crate::support::matrix::{BOT, PASSWORD};
use crate::support::seam::{attempt, call};

#[tokio::test]
async fn a_late_key_is_waited_for_and_a_lost_one_is_reported() {
    let mut rig = Rig::listening().await;
    let room = rig.enter(rig.matrix.encrypted_room(&["dana", "bob"]).await).await;
    let event = rig.event(&rig.matrix.mention("dana", &room, "status").await).await;
    assert_eq!(event.author.unwrap().standing, Standing::Participant);
    assert_eq!(event.message.unwrap().fresh, "@steward status");
    rig.post(&Post::new(room.place(), "All well")).await;
    rig.matrix.until_posted(&room, "All well").await;
    let stored = rig.matrix.timeline(&room).await;
    assert!(stored.iter().all(|event| event["type"] != "m.room.message"));

    let file = rig.matrix.attach("dana", &room, "!steward look", "log.txt", "Boom").await;
    let file = rig.message(&file).await.attachments.remove(0);
    assert_eq!((&*file.name, &*file.media_type, file.content), ("log.txt", "text/plain", Ok("Boom".into())));

    let danas = stored.iter().find(|stored| stored["event_id"] == event.key).unwrap();
    let replayed = rig.matrix.put("bob", &room, "m.room.encrypted", danas["content"].clone()).await;
    let standing = rig.event(&replayed).await.author.unwrap().standing;
    assert_eq!(standing, Standing::Unproven("it was encrypted by another user's device".into()));

    let (late, key) = rig.matrix.say_without_key("dana", &room, "Late").await;
    let (lost, _) = rig.matrix.say_without_key("dana", &room, "Lost").await;
    rig.event(&rig.matrix.say("dana", &room, "Prompt").await).await;
    rig.start().await;
    rig.matrix.release("dana", key).await;
    rig.event(&late).await;
    assert!(rig.heard().ends_with(&["Prompt".into(), "Late".into()]));
    assert_eq!(rig.inbox.received().skips, []);

    rig.config.push_str("key_wait = \"1s\"\n");
    rig.start().await;
    let dana = rig.matrix.user_id("dana");
    assert_eq!(
        rig.skip(&lost).await,
        format!("cannot decrypt what {dana} sent in {}: its key never came", room.name)
    );
}

#[tokio::test]
async fn a_node_without_the_folder_takes_over_with_the_recovery_key() {
    let mut rig = Rig::new().await;
    let user = json!({ "type": "m.id.user", "user": rig.matrix.user_id(BOT) });
    let mut login = json!({ "type": "m.login.password", "identifier": user, "password": PASSWORD });
    login["device_id"] = "OLDEST".into();
    rig.matrix.api(BOT, "POST", "/login", login).await;
    rig.inbox.received().cursors.insert("devices".into(), json!(["D", "C", "B", "A", "OLDEST"]));
    rig.start().await;
    assert!(!rig.matrix.api(BOT, "GET", "/devices", Value::Null).await.to_string().contains("OLDEST"));
    let file = rig.dir.path().join(".steward/matrix/recovery-key");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let key = std::fs::read_to_string(file).unwrap();
    let room = rig.enter(rig.matrix.encrypted_room(&["dana"]).await).await;
    rig.event(&rig.matrix.say("dana", &room, "Hello").await).await;

    let (post, call, attempt) = (request(room.place()), call(Value::Null), attempt());
    let sent = rig.matrix.withhold_answer("PUT", "/send/m.room.");
    tokio::select! {
        () = sent => {}
        outcome = rig.voice().post(&post, &call, &attempt) => panic!("{outcome:?}"),
    }
    let backup = async || rig.matrix.api(BOT, "GET", "/room_keys/version", Value::Null).await;
    eventually("the backup", async || (backup().await["count"] == 2).then_some(())).await;
    rig.stop().await;
    let card = rig.matrix.until_posted(&room, "May I merge?").await;
    let reaction = rig.matrix.react("dana", &room, &card.id, "✅").await;
    let between = rig.matrix.say("dana", &room, "In between").await;

    let first = std::mem::replace(&mut rig.dir, TempDir::new().unwrap());
    let wrong = format!("{}recovery_key = \"EsTc wrong\"", rig.config);
    assert!(
        refusal(&wrong, rig.dir.path()).await.starts_with("`matrix.recovery_key` is not the recovery key")
    );
    rig.config.push_str(&format!("recovery_key = {:?}\n", key.trim()));
    rig.start().await;
    assert_eq!(rig.message(&reaction).await.card.unwrap(), "A-17");
    assert_eq!(rig.heard(), ["Hello", "approve A-17", "In between"]);
    // A key from the backup does not prove who wrote, until its sender shares it with the new device.
    assert!(matches!(rig.event(&between).await.author.unwrap().standing, Standing::Unproven(_)));
    let after = rig.event(&rig.matrix.say("dana", &room, "After").await).await;
    assert_eq!(after.author.unwrap().standing, Standing::Participant);
    rig.voice().post(&post, &call, &attempt).await.unwrap();
    assert_eq!(rig.matrix.posts(&room).await.len(), 1);

    let bot = rig.matrix.user_id(BOT);
    let keys = rig.matrix.api("dana", "POST", "/keys/query", json!({ "device_keys": { &bot: [] } })).await;
    let signer = keys["self_signing_keys"][&bot]["keys"].as_object().unwrap().keys().next().unwrap();
    let devices = keys["device_keys"][&bot].as_object().unwrap().values();
    assert_eq!(devices.filter(|device| device["signatures"][&bot][signer].is_string()).count(), 2);

    // Back on the first node, the first device goes on.
    rig.stop().await;
    rig.matrix.say("dana", &room, "Welcome back").await;
    rig.dir = first;
    rig.start().await;
    assert_eq!(rig.heard()[4..], ["Welcome back"]);
    assert_eq!(rig.matrix.requests("POST", "/login"), 2);

    // A device that was logged out is replaced.
    let times = rig.inbox.received().times_caught_up;
    rig.matrix.api(BOT, "POST", "/logout/all", json!({})).await;
    rig.matrix.say("dana", &room, "Are you there?").await;
    rig.caught_up_again(times).await;
    rig.post(&Post::new(room.place(), "Yes")).await;
    rig.matrix.until_posted(&room, "Yes").await;
    let files = rig.channel.keys.as_ref().unwrap().export().unwrap();
    assert_eq!(files.keys().filter(|path| path.ends_with("crypto.sqlite3")).count(), 1);
}
