use serde_json::{Value, json};
use steward_api::{Audience, Recovery, Risk, Standing};

use super::Client;
use crate::support::assert_has;
use crate::support::mcp::{ALL_KINDS, Era, Stage, Way, reference, reference_over_http, tool};

#[tokio::test]
async fn the_reference_server_works_over_both_transports() {
    let (_server, over_http) = reference_over_http().await;
    for keys in [reference("everything", "stdio"), over_http] {
        let client = Client::start(&keys).await;
        assert_eq!(client.tool("get-sum").spec().schema["required"], json!(["a", "b"]));
        let (sum, echo) = tokio::join!(
            client.text("get-sum", json!({ "a": 2, "b": 40 })),
            client.text("echo", json!({ "message": "Grüße" }))
        );
        assert_eq!((&*sum, &*echo), ("The sum of 2 and 40 is 42.", "Echo: Grüße"));

        let weather = client.call("get-structured-content", json!({ "location": "Chicago" })).await.unwrap();
        assert!(weather.data["structured"]["temperature"].is_number() && weather.data["text"].is_null());
        assert_eq!((weather.audience, &weather.authors[0].standing), (Audience::Team, &Standing::Outsider));
        assert_has(&client.text("get-tiny-image", json!({})).await, "[image: image/png, about ");
    }
}

#[tokio::test]
async fn a_server_gets_only_the_environment_that_it_is_given() {
    for (keys, expected) in [("", &["GIVEN", "PATH"][..]), ("inherit = []", &["GIVEN"])] {
        let client =
            Client::start(&format!("{}env.GIVEN = 'yes'\n{keys}", reference("everything", "stdio"))).await;
        let env: Value = serde_json::from_str(&client.text("get-env", json!({})).await).unwrap();
        // The shell that starts it sets some of its own.
        let names =
            env.as_object().unwrap().keys().filter(|name| !["PWD", "SHLVL", "_"].contains(&name.as_str()));
        let mut names = Vec::from_iter(names);
        names.sort();
        assert_eq!(names, expected);
    }
}

#[tokio::test]
async fn all_pages_are_read_and_a_change_is_followed_in_both_eras() {
    for (way, era) in ALL_KINDS {
        let stage = Stage::start(way, era, &["a", "b", "c", "d", "e"]);
        let client = Client::start(&stage.keys).await;
        assert_eq!(client.names(), ["a", "b", "c", "d", "e"], "{way:?} {era:?}");
        assert_eq!(client.text("e", json!({})).await, "e");
        for _ in 0..100 {
            client.catalog.refresh().await;
        }
        // The newer era lists once more, when it has subscribed.
        assert!(stage.notes().lists <= 2, "{way:?} {era:?}");

        stage.offer([tool("a"), tool("f")]);
        client.until_it_has("f").await;
        assert_eq!(client.names(), ["a", "f"]);
        if era == Era::Newer {
            assert_eq!(client.text("f", json!({ "then": "continue" })).await, "f");
        }
    }
}

#[tokio::test]
async fn every_name_is_fit_for_a_model_and_leads_back_to_its_own_tool() {
    let (long, longer) = ("x".repeat(100), "x".repeat(101));
    let own = ["get.user", "Get_User", "get_user", "createIssue", "höhe messen", &long, &longer];
    let stage = Stage::start(Way::Http, Era::Newer, &own);
    let client = Client::start(&stage.keys).await;
    let (fit, mut reached) = (regex::Regex::new("^[a-z0-9_-]{1,61}$").unwrap(), Vec::new());
    for name in client.names() {
        assert!(fit.is_match(&name), "{name}");
        reached.push(client.text(&name, json!({})).await);
    }
    assert!(reached.len() == own.len() && own.iter().all(|name| reached.contains(&name.to_string())));
    assert_eq!(client.text("get_user", json!({})).await, "get_user");
    assert_eq!(client.text("createissue", json!({})).await, "createIssue");

    stage.offer(own.iter().rev().map(|name| tool(name)));
    assert_eq!(
        Client::start(&stage.keys).await.names(),
        client.names(),
        "the order of the list changes none"
    );
}

#[tokio::test]
async fn the_configuration_and_no_hint_says_what_a_tool_may_do() {
    let stage = Stage::start(Way::Http, Era::Newer, &["wipe", "get.page", "get_key", "getOnce", "put"]);
    let client = Client::start(&format!(
        "{}[mcp.it.tools]
        'get*' = {{ risk = 'read', discloses = false }}
        '*key' = {{ risk = 'critical' }}
        getOnce = {{ repeat = 'never' }}
        put = {{ repeat = 'safe' }}",
        stage.keys
    ))
    .await;
    for (verb, expected) in [
        ("wipe", (Risk::Write, Recovery::Never, true)),
        ("get_page", (Risk::Read, Recovery::Safe, false)),
        ("get_key", (Risk::Critical, Recovery::Never, false)),
        ("getonce", (Risk::Read, Recovery::Never, false)),
        ("put", (Risk::Write, Recovery::Safe, true)),
    ] {
        let spec = client.tool(verb).spec().clone();
        assert_eq!((spec.risk, spec.recovery, spec.discloses), expected, "{verb}");
    }
    assert!(!client.catalog.is_trusted());
    let preview = client.tool("wipe").preview(&json!({ "all": "```" })).await.unwrap();
    assert_eq!(preview.text, "call `it.wipe`\n\n````json\n{\n  \"all\": \"```\"\n}\n````");
}

#[tokio::test]
async fn what_a_server_sends_is_bounded() {
    let with = |name: &str, key: &str, value: Value| {
        let mut tool = tool(name);
        tool[key] = value;
        tool
    };
    let deep = (0..40).fold(json!({}), |inner, _| json!({ "not": inner }));
    let odd = [
        with("wordy", "description", "ä\0".repeat(9000).into()),
        with("huge", "inputSchema", json!({ "description": "x".repeat(40_000) })),
        with("deep", "inputSchema", deep),
        with("list", "inputSchema", json!({ "type": "array" })),
    ];
    let stage = Stage::start(Way::Stdio, Era::Newer, &[]);
    stage.offer(odd.into_iter().chain((0..600).map(|number| tool(&format!("t{number:03}")))));
    let client = Client::start(&stage.keys).await;
    let names = client.names();
    assert_eq!((names.len(), &*names[0], &*names[495], &*names[496]), (497, "t000", "t495", "wordy"));
    assert_eq!(client.tool("wordy").spec().description, "ä".repeat(2000));

    let flood = client.call("wordy", json!({ "then": "flood" })).await.unwrap().data;
    assert_eq!(flood["text"].as_str().unwrap().len(), 512 << 10);
    assert_eq!(flood["note"], "only the first 524288 of 2097152 bytes are here");
}
