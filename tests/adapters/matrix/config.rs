use serde_json::Value;
use steward_api::{Fault, Place, Post};
use tempfile::TempDir;

use super::{Rig, channel, refusal};
use crate::support::seam::{attempt, call};

const GOOD: &str = "[matrix]\nhomeserver = \"http://127.0.0.1:1\"\nuser = \"@steward:localhost\"\n";

#[test]
fn a_mistake_in_the_section_is_named() {
    let dir = TempDir::new().unwrap();
    let with_token = format!("{GOOD}token = \"t\"\n");
    for (toml, complaint) in [
        (GOOD.to_owned(), "needs `password` or `token`"),
        (format!("{with_token}password = \"p\""), "remove one"),
        (format!("{with_token}pasword = \"p\""), "unknown field `pasword`"),
        (format!("{with_token}key_wait = \"soon\""), "expected a duration"),
        (with_token.replace("@steward:localhost", "steward"), "a whole user id"),
        (with_token.replace("http://", ""), "the homeserver's URL"),
    ] {
        let why = channel(&toml, dir.path()).err().unwrap();
        assert!(why.contains(complaint), "{toml}: {why}");
    }
}

#[tokio::test]
async fn a_channel_touches_nothing_and_its_voice_waits_for_the_listener() {
    let dir = TempDir::new().unwrap();
    let channel = channel(&format!("{GOOD}token = {{ file = \"missing\" }}"), dir.path()).unwrap();
    assert!(channel.listeners.contains_key(channel.resident.as_ref().unwrap()));
    let post = Post::new(Place::new("matrix", "#team:localhost"), "Hello");
    let fault = channel.voice.unwrap().post(&post, &call(Value::Null), &attempt()).await.unwrap_err();
    assert!(matches!(fault, Fault::Retry { .. }), "{fault:?}");
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_token_keeps_its_device_and_wrong_logins_are_explained() {
    let mut rig = Rig::new().await;
    let elsewhere = TempDir::new().unwrap();
    for (key, secret, complaint) in [
        ("password", "wrong", "refused `matrix.user` and `matrix.password`"),
        ("token", "wrong", "refused `matrix.token`"),
        ("token", rig.matrix.token("dana"), "belongs to \"@dana"),
    ] {
        let why = refusal(&rig.matrix.config_with(key, secret), elsewhere.path()).await;
        assert!(why.contains(complaint), "{why}");
    }

    rig.config = rig.matrix.config_with_token();
    rig.start().await;
    assert!(refusal(&rig.config, rig.dir.path()).await.contains("still in use"));
    assert!(refusal(&rig.config, elsewhere.path()).await.contains("bring that folder"));
    rig.start().await;
    let room = rig.enter(rig.matrix.encrypted_room(&["dana"]).await).await;
    assert_eq!(rig.message(&rig.matrix.say("dana", &room, "Hello").await).await.text, "Hello");
}
