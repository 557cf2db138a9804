//! Other programs run commands with a person's token.

use serde_json::{Value, json};

use crate::support::world::{World, http};
use crate::support::{assert_has, assert_lacks};

async fn team() -> World {
    let world = World::new().await;
    world.set_env("STEWARD_LOG", "steward=debug");
    world.define("dana", "kind: person");
    world.define("erin", "kind: person");
    world.define("helper", "manager: dana\non: [mention, webhook.alerts]\ngrants: [{ ask: http.post }]");
    world.start().await;
    world
}

async fn token(world: &World, words: &str) -> String {
    world.cli(&format!("token create {words}")).await.trim().into()
}

fn post(world: &World, token: &str) -> reqwest::RequestBuilder {
    http().post(world.url("/api/commands")).bearer_auth(token)
}

async fn answer(request: reqwest::RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

async fn run(world: &World, token: &str, command: &str) -> (u16, Value) {
    answer(post(world, token).json(&json!({ "command": command }))).await
}

#[tokio::test]
async fn a_token_does_what_its_person_may_and_no_more() {
    let world = team().await;
    let (dana, erin) = (token(&world, "Dana").await, token(&world, "erin").await);
    world.model.calls("http_post", json!({ "url": world.web.url("/pay"), "body": 1 }));
    world.alert("1", json!({})).await;
    world.until("approval").await;

    let (status, refusal) = run(&world, &erin, "pause helper").await;
    assert_eq!((status, &refusal["state"]), (403, &json!("denied")));
    let (status, refusal) = run(&world, &erin, "approve A-1").await;
    assert_eq!((status, &refusal["error"]), (422, &json!("Only dana can decide A-1.")));
    assert_has(run(&world, &dana, "inbox").await.1["text"].as_str().unwrap(), "A-1");

    world.model.says("Paid.");
    assert_eq!(run(&world, &dana, "Approve a-1").await.0, 200);
    world.until("task where state = 'converged'").await;
    assert_eq!(world.web.requests().len(), 1);
    assert_has(&world.cli("audit --json --actor dana --tool approval").await, "sent with the token K-1");

    // What one person keeps to themselves is not another's to find.
    assert_eq!(run(&world, &erin, "remember for me: My locker is number 12").await.0, 200);
    assert_has(&run(&world, &erin, "memory locker").await.1["data"].to_string(), "number 12");
    assert_lacks(&run(&world, &dana, "memory locker").await.1.to_string(), "number 12");
}

#[tokio::test]
async fn a_retry_with_the_same_key_runs_nothing_twice() {
    let world = team().await;
    let (dana, erin) = (token(&world, "dana").await, token(&world, "erin").await);
    let keyed = |token, command| {
        post(&world, token).header("Idempotency-Key", "k1").json(&json!({ "command": command }))
    };
    let remind = "remind me in 2h to look";
    let answers = futures_util::future::join_all((0..6).map(|_| answer(keyed(&dana, remind)))).await;
    assert!(answers.iter().all(|it| it.0 == 200 && *it == answers[0]), "{answers:?}");
    assert_eq!(world.count("schedule").await, 1);

    world.kill().await;
    world.start().await;
    assert_eq!(keyed(&dana, remind).send().await.unwrap().headers()["idempotent-replayed"], "true");
    assert_eq!(answer(keyed(&dana, "pause helper")).await.0, 409);
    assert_eq!(answer(keyed(&erin, remind)).await.0, 200);
    assert_eq!(world.count("schedule").await, 2);
}

#[tokio::test]
async fn a_command_that_needs_approval_is_followed_with_its_key() {
    let world = team().await;
    world.edit(|| world.define("erin", "kind: person\ngrants: [{ ask: agent.pause, of: dana }]")).await;
    let (dana, erin) = (token(&world, "dana").await, token(&world, "erin").await);
    let pause = || {
        answer(
            post(&world, &erin).header("Idempotency-Key", "k1").json(&json!({ "command": "pause helper" })),
        )
    };
    assert_eq!((pause().await.0, pause().await.0), (202, 202));
    world.until("approval").await;
    assert_eq!((world.count("approval").await, world.count("hold").await), (1, 0));

    assert_eq!(run(&world, &dana, "approve A-1").await.0, 200);
    world.until("hold").await;
    assert_eq!(pause().await.0, 200);
}

#[tokio::test]
async fn a_command_that_the_database_did_not_take_can_be_sent_again() {
    let world = team().await;
    let dana = token(&world, "dana").await;
    let remind = || {
        let command = json!({ "command": "remind me in 2h to look" });
        answer(post(&world, &dana).header("Idempotency-Key", "k1").json(&command))
    };
    world.execute("create trigger broken before insert on schedule execute function refuse_change()").await;
    assert_eq!(remind().await.0, 503);

    world.execute("drop trigger broken on schedule").await;
    assert_eq!(remind().await.0, 200);
    assert_eq!(world.count("schedule").await, 1);
}

#[tokio::test]
async fn a_reports_data_is_kept_only_for_a_request_that_may_be_sent_again() {
    let world = team().await;
    let dana = token(&world, "dana").await;
    let ask =
        || answer(post(&world, &dana).header("Idempotency-Key", "k1").json(&json!({ "command": "status" })));
    let first = ask().await;
    assert_eq!(first.1["data"]["nodes"], 1);
    assert_eq!(ask().await, first);

    assert!(world.cli("status --json").await.contains(r#""nodes""#));
    assert_eq!(world.count("action where tool = 'report.status' and result is null").await, 1);
}

#[tokio::test]
async fn a_token_ends_when_it_is_revoked_or_expires_or_its_person_goes() {
    let world = team().await;
    let tokens = [
        token(&world, "dana --name ci").await,
        token(&world, "dana --for 7d").await,
        token(&world, "erin").await,
    ];
    for token in &tokens {
        assert_eq!(run(&world, token, "whoami").await.0, 200);
    }
    assert_has(&world.tidy(&world.cli("token list").await), "K-1 dana (ci): made TIME, last used TIME\n");
    world.cli("token revoke k-1").await;
    world.advance("8d").await;
    world.edit(|| std::fs::remove_file(world.path("agents/erin.md")).unwrap()).await;
    world.edit(|| world.define("erin", "kind: person")).await;
    for token in &tokens {
        assert_eq!(run(&world, token, "whoami").await.0, 401);
    }
    assert_eq!(world.json("token list").await, json!([]));
    assert_has(&world.cli("audit K-1").await, "token.revoked operator");
    assert_has(&world.cli("audit K-3").await, "token.revoked system");
    assert_has(&world.refusal("token create helper").await, "unknown person");
}

#[tokio::test]
async fn a_token_is_never_stored_logged_or_shown_to_a_model_even_if_it_is_pasted() {
    let world = team().await;
    let dana = token(&world, "dana").await;
    world.model.says("Careful.").says("Careful.");
    world.chat(&format!("My token is {dana}\n")).await;
    world.alert("1", json!({ "token": dana })).await;
    assert_eq!(run(&world, &dana, &format!("remind me in 2h to rotate {dana}")).await.0, 200);
    world.cli(&format!("remember Dana has {dana}")).await;
    world.until("task where id = 2 and state = 'converged'").await;

    let dump = "select query_to_xml(format('select t::text from %I t', tablename), false, false, '')::text
                from pg_tables where schemaname = 'public'";
    let everything = format!("{:?}{}{:?}", world.column(dump).await, world.log(), world.model.requests());
    assert_has(&everything, "rotate [secret]");
    assert_lacks(&everything, &dana[4..]);
}

#[tokio::test]
async fn a_request_that_cannot_be_read_says_why_and_does_nothing() {
    let world = team().await;
    let dana = token(&world, "dana").await;
    let cases = [
        (http().post(world.url("/api/commands")), 401, "Authorization: Bearer"),
        (post(&world, "stw_guess"), 401, "unknown, revoked or expired"),
        (post(&world, &dana).body("status"), 400, "the body is JSON"),
        (post(&world, &dana).body(r#"{"comand": "status"}"#), 400, "comand"),
        (post(&world, &dana).body(r#"{"command": ""}"#), 400, "command"),
        (post(&world, &dana).body(r#"{"command": "stauts"}"#), 400, "status"),
        (post(&world, &dana).body(r#"{"command": "why"}"#), 400, "usage: why"),
        (
            post(&world, &dana).header("Idempotency-Key", "").body(r#"{"command": "help"}"#),
            400,
            "Idempotency-Key",
        ),
        (post(&world, &dana).body("x".repeat(70_000)), 413, "65536 bytes"),
    ];
    for (request, expected, why) in cases {
        let (status, body) = answer(request).await;
        assert_eq!(status, expected, "{body}");
        assert_has(body["error"].as_str().unwrap(), why);
    }
    assert_eq!(world.count("action").await, 0);
    assert_eq!(answer(post(&world, &dana).body("\u{feff}{\"command\": \" STATUS\\r\\n\"}\r\n")).await.0, 200);
}
