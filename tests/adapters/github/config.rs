use serde_json::{Value, json};
use steward_api::Fault;

use super::{Rig, assert_says, channel};
use crate::support::github::check_contract;
use crate::support::seam::{attempt, call};

#[test]
fn mistakes_are_named() {
    for (section, complaint) in [
        ("", "needs `token`, or `app_id`"),
        ("app_id = 1", "needs that App's `private_key`"),
        ("private_key = 'k'", "needs that App's `app_id`"),
        ("token = 't'\napp_id = 1", "remove one"),
        ("app_id = 'Iv1.abc'", "App ID"),
        ("token = 't'\nrepos = []", "unknown field `repos`"),
        ("token = 't'\nrepositories = 'https://github.com/acme/api'", "write owner/name"),
        ("token = 't'\npoll = '5s'", "`repositories`"),
        ("token = 't'\npoll = 30", "such as \"30s\""),
        ("token = 't'\npoll = '0s'", "from \"100ms\""),
        ("token = 't'\nurl = 'ghe.example'", "https://HOST/api/v3"),
        ("token = 't'\nurl = 'https://github.com/acme'", "https://api.github.com"),
    ] {
        assert_says(channel(&format!("[github]\n{section}")).err().expect(section), complaint);
    }
}

#[test]
fn a_channel_has_the_parts_that_are_configured_and_reads_no_secret() {
    let parts = |section: &str| {
        let channel = channel(&format!("[github]\n{section}")).unwrap();
        (channel.listeners.len(), channel.hooks.len())
    };
    assert_eq!(parts("token = { env = 'NOT_SET' }"), (0, 0));
    assert_eq!(parts("token = 't'\nwebhook_secret = { file = 'missing' }"), (0, 1));
    assert_eq!(parts("token = 't'\nrepositories = ['Acme/API', 'acme/web']"), (1, 0));
    assert_eq!(parts("app_id = '12'\nprivate_key = { file = 'missing' }"), (1, 0));
}

#[tokio::test]
async fn bad_credentials_name_their_key() {
    let rig = Rig::with(|github| github.config_with_token().replace("steward-bot-token", "hunter2")).await;
    let fault = rig.channel.listeners["poll"].listen(&rig.inbox).await.unwrap_err();
    assert_eq!(fault, Fault::refused("GitHub answered 401 Bad credentials: check `github.token`"));

    let channel =
        channel(&format!("[github]\napp_id = 1\nprivate_key = 'app.pem'\nurl = {:?}", rig.github.url()));
    let fault = channel.unwrap().tools[0].perform(&call(rig.args(json!({ "number": 1 }))), &attempt()).await;
    assert_says(fault.unwrap_err(), "`github.private_key` is not the text of");
}

#[tokio::test]
async fn logins_resolve_to_ids_however_they_are_typed() {
    let rig = Rig::start().await;
    let directory = rig.channel.directory.as_ref().unwrap();
    let number = rig.github.open_issue("dana-w", "Mine", "").await;
    let id = rig.github.get(&format!("/issues/{number}")).await["user"]["id"].to_string();

    let dana = directory.resolve(" @Dana-W").await.unwrap();
    assert_eq!((dana.to_string(), dana.id), ("github:dana-w".into(), id));
    assert_eq!(directory.resolve("nobody").await, Err(Fault::refused("GitHub has no user nobody")));
    assert_says(directory.resolve("../user").await.unwrap_err(), "not a GitHub login");
}

#[test]
fn a_comment_is_read_without_a_network() {
    let message = steward_github::read_comment("> @steward deny A-1\n\n@steward status", "steward");
    assert_eq!(message.fresh.trim(), "@steward status");
    assert_eq!(message.handles, ["@steward", "@steward[bot]"]);
    assert!(!message.direct && !message.edited);
}

#[test]
fn the_stand_in_objects_to_what_the_description_does_not_allow() {
    let merge = "/repos/acme/api/pulls/1/merge";
    assert_eq!(check_contract("PUT", merge, &json!({ "sha": "abc", "merge_method": "squash" })), Ok(()));
    for (method, target, body) in [
        ("POST", merge, Value::Null),
        ("PUT", merge, json!({ "merge_method": "smash" })),
        ("PUT", merge, json!({ "head": "abc" })),
        ("GET", "/repos/acme/api/pulls?since=2026-01-01T00:00:00Z", Value::Null),
        ("GET", "/repos/acme/api/issues?since=yesterday", Value::Null),
        ("GET", "/search/issues", Value::Null),
    ] {
        assert!(check_contract(method, target, &body).is_err(), "{method} {target} {body}");
    }
}
