//! A tool call and its result in each provider's own wire format.

use serde_json::{Value, json};

use crate::support::mcp::{Era, Stage, Way};
use crate::support::model::Request;
use crate::support::world::World;
use crate::support::{assert_has, assert_lacks};

/// Has `provider` call a tool and then answer. Gives the world, and the request that carried the result.
async fn converse(provider: &str, call: Value, answer: Value) -> (World, Request) {
    let world = World::new().await;
    world.configure(&format!(
        "[models.other]\nprovider = '{provider}'\nmodel = 'm'\nurl = '{}'\napi_key = 'key-of-{provider}'",
        world.model.url()
    ));
    world.define("helper", "model: other");
    world.model.answers(call).answers(answer);
    assert_eq!(world.chat("what is scheduled?").await, "helper: Nothing.\n");
    let request = world.model.last();
    assert_has(&request.body.to_string(), "0 in all");
    (world, request)
}

#[tokio::test]
async fn anthropic_gets_its_signed_reasoning_back_until_the_definition_changes() {
    let thinking = json!({ "type": "thinking", "thinking": "Let me look.", "signature": "c2lnbmVk" });
    let call = json!({ "type": "tool_use", "id": "toolu_1", "name": "schedule_list", "input": {} });
    let message = |content, stop| json!({ "content": content, "stop_reason": stop, "usage": { "input_tokens": 7, "output_tokens": 3 } });
    let answer = message(json!([{ "type": "text", "text": "Nothing." }]), "end_turn");
    let (world, request) =
        converse("anthropic", message(json!([thinking, call]), "tool_use"), answer.clone()).await;

    assert_eq!(
        (request.path.as_str(), &request.headers["x-api-key"]),
        ("/v1/messages", &"key-of-anthropic".parse().unwrap())
    );
    assert_eq!(request.messages()[2]["content"], json!([thinking, call]));
    assert_eq!(request.messages()[3]["content"][0]["tool_use_id"], "toolu_1");
    assert_eq!(
        world
            .count(
                "entry where body #> '{turn,usage,input_tokens}' = '7' and body #> '{turn,raw}' ? 'content'"
            )
            .await,
        2
    );
    assert_eq!(world.count("definition where source like '%key-of-%'").await, 0);

    world.define("helper", "model: other\ndescription: Changed.");
    world.model.answers(answer);
    world.chat("and now?").await;
    assert_lacks(&world.model.last().body.to_string(), "c2lnbmVk");
    assert_has(&world.model.last().body.to_string(), "toolu_1");
}

#[tokio::test]
async fn gemini_gets_its_thought_signature_back_and_the_next_model_ids_that_it_takes() {
    let candidate = |part| json!({ "candidates": [{ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" }] });
    let call =
        json!({ "functionCall": { "name": "schedule_list", "args": {} }, "thoughtSignature": "c2lnbmVk" });
    let (world, request) =
        converse("gemini", candidate(call), candidate(json!({ "text": "Nothing." }))).await;

    assert_eq!(request.path, "/v1/models/m:generateContent");
    assert_has(&request.body["contents"][2].to_string(), "c2lnbmVk");
    assert_eq!(request.body["contents"][3]["parts"][0]["functionResponse"]["name"], "schedule_list");

    world.define("helper", "model: default");
    world.model.says("Still nothing.");
    world.chat("and now?").await;
    let request = world.model.last();
    let at = request.messages().iter().position(|message| message["role"] == "tool").unwrap();
    let id = request.messages()[at]["tool_call_id"].as_str().unwrap();
    assert!(id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), "{id}");
    assert_eq!(request.messages()[at - 1]["tool_calls"][0]["id"], id);
}

#[tokio::test]
async fn a_choice_at_the_top_of_a_schema_is_put_into_words_and_still_holds() {
    let (world, server) = (World::new().await, Stage::start(Way::Http, Era::Older, &[]));
    let schema = json!({ "type": "object", "anyOf": [{ "required": ["id"] }, { "required": ["name"] }] });
    server.offer([json!({ "name": "find", "inputSchema": schema })]);
    world.configure(&format!("[mcp.stock]\n{}trust = 'member'", server.keys));
    world.define("helper", "grants: { allow: stock.find }");
    world.model.calls("stock_find", json!({})).says("I need a name.");
    world.chat("find it").await;

    let request = world.model.last();
    let offered = request.body["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]);
    let shown = &offered.into_iter().find(|tool| tool["name"] == "stock_find").unwrap()["parameters"];
    assert!(shown["anyOf"].is_null() && server.notes().calls.is_empty());
    assert_has(shown["description"].as_str().unwrap(), r#"{"required":["name"]}"#);
}

#[tokio::test]
async fn ollama_is_spoken_to_natively() {
    let message = |message| json!({ "model": "m", "message": message, "done": true, "done_reason": "stop" });
    let call = json!({ "role": "assistant", "content": "", "tool_calls": [{ "function": { "name": "schedule_list", "arguments": {} } }] });
    let (_world, request) =
        converse("ollama", message(call), message(json!({ "role": "assistant", "content": "Nothing." })))
            .await;
    assert_eq!(request.path, "/v1/api/chat");
}

#[tokio::test]
async fn a_compatible_server_may_leave_out_ids_arguments_and_usage() {
    let choice = |message| json!({ "choices": [{ "message": message, "finish_reason": "stop" }] });
    let call = json!({ "function": { "name": "schedule_list", "arguments": "" } });
    let (_world, request) = converse(
        "openai",
        choice(json!({ "tool_calls": [call, call] })),
        choice(json!({ "content": "Nothing." })),
    )
    .await;

    let [.., first, second] = request.messages() else { panic!() };
    assert_ne!(first["tool_call_id"], second["tool_call_id"]);
    assert_eq!(request.messages()[3]["tool_calls"][1]["id"], second["tool_call_id"]);
}
