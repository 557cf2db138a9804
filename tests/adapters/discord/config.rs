//! The `[discord]` section, and what a wrong one is told.

use super::*;

#[test]
fn a_mistake_in_the_section_is_named() {
    let error = |name, keys| channel_of(name, &format!("[discord]\n{keys}")).err().unwrap();
    assert_says(error("steward", ""), "token");
    assert_says(error("steward", "token = 't'\nintents = 1"), "message_content");
    assert_says(error("steward", "token = 't'\nurl = 'http://127.0.0.1:1/api/v10'"), "without /api");
    assert_says(error("the steward", "token = 't'"), "slash command");
    assert!(channel_of("Steward", "[discord]\ntoken = { env = 'NOT_SET_ANYWHERE' }").is_ok());
}

#[tokio::test]
async fn a_wrong_token_spends_no_session() {
    let rig = Rig::with(|discord| discord.config().replace(discord::TOKEN, "wrong")).await;
    assert!(matches!(rig.fault().await, Fault::Refused(why) if why.contains("discord.token")));
    assert_eq!(rig.discord.identifies(), 0);
}

#[tokio::test]
async fn an_intent_that_the_application_lacks_is_explained() {
    let rig = Rig::with(|discord| discord.config() + "message_content = true").await;
    assert!(matches!(rig.fault().await, Fault::Refused(why) if why.contains("Developer Portal")));
}

#[test]
fn the_openapi_description_catches_a_bad_request() {
    let check = |body| discord::check_contract("POST", "/channels/1/messages", &Default::default(), &body);
    if check(json!({ "content": "hi" })).unwrap() {
        assert_says(check(json!({ "contents": "hi" })).unwrap_err(), "contents");
        assert_says(check(json!({ "nonce": "x".repeat(26) })).unwrap_err(), "nonce");
        assert_says(
            check(json!({ "components": [{ "type": 1, "components": [{}] }] })).unwrap_err(),
            "components",
        );
    }
}
