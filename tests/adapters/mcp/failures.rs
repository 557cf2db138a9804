use serde_json::json;
use steward_api::{Attempt, Fault};

use super::Client;
use crate::support::mcp::{ALL_KINDS, Era, Stage, TOKEN, Way, pids, script, until_ended};
use crate::support::seam::{attempt, call};
use crate::support::{assert_has, assert_lacks, eventually, server};

#[tokio::test]
async fn a_call_that_its_server_dies_in_is_in_doubt_and_the_next_one_works() {
    let story = async |(way, era)| {
        let stage = Stage::start(way, era, &["pay", "look"]);
        let client = Client::start(&stage.keys).await;
        let outcome = client.call("pay", json!({ "then": "die" })).await;
        assert!(matches!(outcome, Err(Fault::Unknown(_))), "{way:?} {era:?}: {outcome:?}");
        assert_eq!(client.names(), ["look", "pay"]);
        let again = async || match client.call("look", json!({})).await {
            Err(Fault::Retry { .. }) => None,
            outcome => Some(outcome.unwrap()),
        };
        eventually("the server to be back", again).await;
        assert_eq!(stage.notes().calls, ["pay", "look"], "{way:?} {era:?}");
    };
    futures_util::future::join_all(ALL_KINDS.map(story)).await;
}

#[tokio::test]
async fn a_forgotten_session_is_renewed_before_a_call_and_never_after_one() {
    let stage = Stage::start(Way::Http, Era::Older, &["pay"]);
    let client = Client::start(&stage.keys).await;
    stage.restart().await;
    assert_eq!(client.text("pay", json!({})).await, "pay");

    for (times, status) in [(2, 404), (3, 502)] {
        stage.notes().status = Some(status);
        let outcome = client.call("pay", json!({})).await;
        assert!(matches!(outcome, Err(Fault::Unknown(_))), "{status}: {outcome:?}");
        assert_eq!(stage.notes().calls.len(), times);
    }
    stage.notes().status = Some(429);
    assert!(matches!(client.call("pay", json!({})).await, Err(Fault::Retry { .. })));
}

#[tokio::test]
async fn a_call_that_takes_too_long_is_cancelled_and_in_doubt() {
    let story = async |(way, era)| {
        let stage = Stage::start(way, era, &["pay", "peek"]);
        let once = "tools.peek = { risk = 'read', repeat = 'never' }";
        let client = Client::start(&format!("{}timeout = '1s'\n{once}", stage.keys)).await;
        let hang = json!({ "then": "hang" });
        let (paid, peeked) = tokio::join!(client.call("pay", hang.clone()), client.call("peek", hang));
        let late = String::from("MCP server it: no answer came in 1s");
        assert_eq!((paid, peeked), (Err(Fault::Unknown(late.clone())), Err(Fault::Refused(late))));
        eventually("both to be cancelled", async || (stage.notes().cancelled == 2).then_some(())).await;

        let expired = Attempt { deadline: std::time::Instant::now(), ..attempt() };
        let outcome = client.tool("pay").perform(&call(json!({})), &expired).await;
        assert!(matches!(outcome, Err(Fault::Retry { .. })) && stage.notes().calls.len() == 2, "{outcome:?}");
    };
    futures_util::future::join_all(ALL_KINDS.map(story)).await;
}

#[tokio::test]
async fn a_tools_own_error_is_quoted_and_a_protocol_error_only_from_a_server_that_is_trusted() {
    let stage = Stage::start(Way::Http, Era::Newer, &["pay", "look"]);
    let trusted = Client::start(&format!("{}trust = 'member'", stage.keys)).await;
    let stranger = Client::start(&format!("{}tools.look.risk = 'read'", stage.keys)).await;
    let say = format!("Bad key {TOKEN}");
    for (then, words, is_in_doubt) in [("refuse", "No such project", false), ("break", "Disk on fire", true)]
    {
        let args = json!({ "then": then, "say": say });
        let fault = trusted.call("pay", args.clone()).await.unwrap_err();
        assert_eq!(matches!(fault, Fault::Unknown(_)), is_in_doubt, "{fault:?}");
        assert_has(&fault.to_string(), words);
        assert_lacks(&stranger.call("pay", args).await.unwrap_err().to_string(), words);
    }
    // A write that fails may have had effects, which matters unless it is safe to repeat.
    let repeatable = Client::start(&format!("{}tools.pay.repeat = 'safe'", stage.keys)).await;
    for (client, is_partial) in [(&trusted, true), (&stranger, true), (&repeatable, false)] {
        let fault = client.call("pay", json!({ "then": "fail", "say": say })).await.unwrap_err();
        assert_eq!(matches!(fault, Fault::Partial(_)), is_partial, "{fault:?}");
        assert_has(&fault.to_string(), "reported an error: Bad key [secret]");
    }
    let answer = stranger.call("look", json!({ "then": "fail", "say": say })).await.unwrap();
    assert_eq!(answer.data, json!({ "is_error": true, "text": "Bad key [secret]" }));
    assert_eq!(answer.authors[0].account.to_string(), "mcp:it");
}

#[tokio::test]
async fn a_server_that_never_answers_is_waited_for_once_and_ends_with_all_that_it_started() {
    let deaf = "trap '' TERM; sleep 100 & echo $! $$ | tr ' ' '\\n' > pids; wait";
    let client =
        Client::new(&format!("command = 'sh'\nargs = {}\nstartup_wait = '200ms'", json!(["-c", deaf])));
    client.catalog.refresh().await;
    assert!(futures_util::FutureExt::now_or_never(client.catalog.refresh()).is_some());
    assert_eq!(client.names(), [""; 0]);

    let started =
        eventually("it to start", async || Some(pids(client.dir.path())).filter(|it| it.len() == 2));
    let started = started.await;
    drop(client);
    for pid in started {
        until_ended(pid).await;
    }
}

#[tokio::test]
async fn an_older_server_that_ends_at_a_question_it_does_not_know_is_greeted_the_older_way() {
    let touchy =
        r#"read -r first; case $first in *discover*) exit 1;; esac; { printf "%s\n" "$first"; cat; } | "$@""#;
    let args = json!(["-c", touchy, "sh", server("MCP_NODE"), script("everything")]);
    let keys = format!("command = 'sh'\nargs = {args}\nstartup_wait = '1m'");
    assert_eq!(Client::start(&keys).await.text("echo", json!({ "message": "hi" })).await, "Echo: hi");
}
