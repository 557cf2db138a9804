//! The step cycle, at the terminal.

use expect_test::expect;
use serde_json::json;

use crate::support::assert_has;
use crate::support::model::{calls, turn};
use crate::support::world::World;

async fn helper(more: &str) -> World {
    let world = World::new().await;
    world.define(
        "helper",
        &format!("on: [mention, webhook.alerts]\ngrants:\n  - allow: http.get\n  - ask: http.post\n{more}"),
    );
    world
}

#[tokio::test]
async fn a_pipe_reads_like_a_conversation() {
    let world = helper("").await;
    world.model.explains(
        "You asked me to.",
        "http_post",
        json!({ "url": world.web.url("/deploy"), "body": { "v": 2 } }),
    );
    world.model.says("Deployed.").says("You are welcome.");
    let said = world.chat("\u{feff}deploy it\r\n\r\nInbox\r\napprove a-1\r\nthanks\r\nstatus").await;

    expect![[r#"
        steward: helper asks for your approval (A-1).

        POST to `WEB/deploy`

        ```
        {"v":2}
        ```

        **Why:** operator wrote in `terminal:chat`:

        > deploy it

        helper says:

        > You asked me to.

        Exactly this will run, once (X-n):

        ```
        http.post {
          "url": "WEB/deploy",
          "body": {
            "v": 2
          }
        }
        ```

        Say `approve A-1` or `deny A-1`.
        steward: **To approve or deny**
        - A-1 helper asks operator: POST to `WEB/deploy`
        steward: A-1 was approved by operator.
        helper: Deployed.

        **Steward checked:** Reported as done, but not verified: `http.post` on `WEB/deploy` (X-n).
        helper: You are welcome.
        steward: **Still uncertain**
        - X-n helper's `http.post` on `WEB/deploy` succeeded, but could not be verified

        **Changed in memory**
        - M-1 in helper (episodic, from operator): ``In terminal:chat (T-1), operator asked: deploy it X-n `http.post` on `WEB/deploy` succeeded, but could not be verified``

        **Grants used**
        - G-2 by helper, 1 time: `ask http.post`

        **Decisions**
        - T-1 helper: default (`openai/scripted`) concluded, for $1.00
        - T-1 helper: default (`openai/scripted`) concluded, for $1.00
        - T-1 helper: default (`openai/scripted`) chose `http.post` (X-n), for $1.00

        Nothing under running, waiting, failed, verified.

        Spent in the last day: $3.00 on default in 3 calls.

        Asleep: helper.
    "#]]
    .assert_eq(&said);
    assert_eq!(world.web.requests(), [r#"POST /deploy {"v":2}"#]);
    expect!["artifact_list artifact_read artifact_write converge http_get http_post memory_forget memory_remember memory_search plan_check plan_update reply schedule_cancel schedule_list schedule_set wait"].assert_eq(&world.model.last().tools().join(" "));
    for pair in world.model.requests().windows(2) {
        assert!(pair[1].messages().starts_with(pair[0].messages()), "the prompt only grows");
    }
}

#[tokio::test]
async fn each_parallel_call_gets_its_own_result_and_bad_ones_get_errors() {
    let world = helper("").await;
    world.model.answers(calls(&[
        ("http_get", json!({ "url": world.web.url("/say?first") })),
        ("http_get", json!({ "address": 7 })),
        ("http_get", json!(r#"{"url": "http://"#)),
        ("http_got", json!({})),
        ("http_get", json!({ "url": "ftp://example.test" })),
        ("converge", json!({ "reason": "all done" })),
    ]));
    world.model.says("Some of that failed.");

    assert_eq!(world.chat("look").await, "helper: Some of that failed.\n");
    expect![[r#"
        X-n succeeded.
        {"url":"WEB/say?first","body":"first","status":200,"content_type":"text/plain; charset=utf-8"}
        error: invalid arguments: "url" is a required property; Additional properties are not allowed ('address' was unexpected)
        error: invalid arguments: they are not a JSON object: {"url": "http://
        error: unknown tool `http_got`; did you mean `http_get`?
        error: the URL must start with http:// or https://
        X-n succeeded: all done"#]].assert_eq(&world.tidy(&world.model.last().news()));
}

#[tokio::test]
async fn nothing_in_a_cut_off_or_refused_turn_is_done() {
    let world = helper("").await;
    let mut cut = calls(&[("http_get", json!({ "url": world.web.url("/page") }))]);
    cut["choices"][0]["finish_reason"] = "length".into();
    world.model.answers(cut.clone()).says("Shorter.");
    world.model.answers(turn(json!({ "content": "Half an ans" }), "content_filter"));
    world.model.answers(cut.clone()).answers(cut.clone()).answers(cut);

    expect![[r#"
        helper: Shorter.
        steward: helper's model declined to go on with this.
        steward: helper has paused T-1: the model's answers keep being cut off. A new message here wakes it again.

        > Raise `max_tokens` for it.
    "#]].assert_eq(&world.chat("one\ntwo\nthree").await);
    assert_has(&world.model.requests()[1].news(), "Your last turn was cut off");
    assert_eq!(world.web.requests(), [""; 0]);
}

#[tokio::test]
async fn an_outage_delays_the_work_and_is_told_once() {
    let world = helper("").await;
    world
        .model
        .fails(500, None, "oops")
        .fails(529, None, "overloaded")
        .fails(503, None, "still down")
        .fails(503, None, "down");
    world.model.says("Sorry for the wait.");
    world.start().await;
    let hurry = async {
        for failures in 1..=4 {
            world
                .until(&format!("task where setbacks >= {failures} or state = 'converged' and wakeup > 0"))
                .await;
            world.advance("10s").await;
        }
    };
    let (said, ()) = tokio::join!(world.chat("hello"), hurry);
    expect![[r#"
        steward: helper's model is not answering. Nothing is lost: T-1 will go on when it does.

        > 503 Service Unavailable: {"error":{"message":"still down"}}
        helper: Sorry for the wait.
    "#]]
    .assert_eq(&said);
}

#[tokio::test]
async fn retry_after_holds_for_every_task_and_the_next_model_takes_over() {
    let world = helper("model: [default, spare]").await;
    world.configure(&format!(
        "[models.spare]\nprovider = 'openai'\nmodel = 'spare'\nurl = '{}'",
        world.model.url()
    ));
    world.model.fails(429, Some("600"), "slow down").says("One.").says("Two.");

    assert_eq!(world.chat("one\ntwo").await, "helper: One.\nhelper: Two.\n");
    let asked: Vec<_> = world.model.requests().iter().map(|request| request.body["model"].clone()).collect();
    assert_eq!(asked, ["scripted", "spare", "spare"]);
}

#[tokio::test]
async fn a_pipe_does_not_wait_out_a_long_retry_after_and_nothing_is_lost() {
    let world = helper("").await;
    world.model.fails(429, Some("600"), "slow down");
    let ran = world.run("chat", "hello").await;
    assert!(
        !ran.ok && ran.out.contains("is not answering") && ran.err.contains("put off"),
        "{}{}",
        ran.out,
        ran.err
    );

    world.model.says("Here I am.");
    world.start().await;
    world.settle().await;
    assert_eq!(world.model.requests().len(), 1);
    world.advance("11m").await;
    world.until("action where tool = 'reply'").await;
}

#[tokio::test]
async fn a_model_that_loops_is_paused_at_the_step_limit() {
    let world = helper("budget: { steps: 3 }").await;
    world.model.follows(|_| calls(&[("schedule_list", json!({}))]));
    expect![[r#"
        steward: helper has paused T-1: it reached its limit of 3 steps. A new message here wakes it again.

        > What was tried: it was warned, and tried again after 2s.
        > `why T-1` tells the rest. `retry T-1` has it try again, and `takeover T-1` makes it yours.
        steward: **Paused**
        - T-1 helper in `terminal:chat` is paused: it reached its limit of 3 steps
    "#]]
    .assert_eq(&world.chat("go\ninbox").await);
    assert_eq!(world.model.requests().len(), 3);
}

#[tokio::test]
async fn a_message_that_arrives_mid_task_joins_it_between_steps() {
    let world = helper("").await;
    world.model.calls("http_get", json!({ "url": world.web.url("/page") })).says("Both, then.");
    world.model.hold();
    world.start().await;
    let second = async {
        world.model.asked(1).await;
        let release = async {
            crate::support::eventually("the message", async || {
                (world.count("delivery").await == 2).then_some(())
            })
            .await;
            world.model.release();
        };
        tokio::join!(world.chat("and another thing"), release).0
    };
    let said = tokio::join!(world.chat("one thing"), second);

    assert_eq!(said, ("helper: Both, then.\n".into(), "helper: Both, then.\n".into()));
    let news = world.model.last().news();
    assert!(news.find("succeeded").unwrap() < news.find("and another thing").unwrap(), "{news}");
}

#[tokio::test]
async fn a_message_gets_past_a_pending_call_whose_outcome_then_comes_as_news() {
    let world = helper("").await;
    let post = json!({ "url": world.web.url("/deploy"), "body": "v2" });
    world.model.calls("http_post", post.clone()).calls("http_post", post).says("Deployed at last.");
    let said = world.chat("deploy\nplease hurry\napprove A-1").await;

    assert_has(&world.model.requests()[1].news(), "pending X-");
    assert_has(&said, "A-1 was approved by operator.\nhelper: Deployed at last.\n");
    assert_eq!((world.count("approval").await, world.web.requests().len()), (1, 1));
}

#[tokio::test]
async fn an_outcome_reopens_a_task_that_converged_while_it_was_pending() {
    let world = helper("").await;
    world.model.calls("http_post", json!({ "url": world.web.url("/deploy"), "body": "v2" }));
    world.model.says("I am waiting for A-1.").says("It was denied.");
    let said = world.chat("deploy\nany news?\ndeny A-1 too late").await;

    assert_has(&world.model.last().news(), "News of your earlier call of http.post");
    assert_has(&said, "helper: It was denied.\n\n**Steward checked:** Not done: ");
}

#[tokio::test]
async fn stop_throws_away_the_turn_in_flight() {
    let world = helper("").await;
    world.model.calls("http_get", json!({ "url": world.web.url("/page") }));
    world.model.hold();
    world.start().await;
    world.alert("1", json!({})).await;
    world.model.asked(1).await;

    assert_eq!(world.cli("stop T-1").await, "Stopped helper's task T-1.\n");
    world.model.release();
    world.settle().await;
    assert_eq!(world.web.requests(), [""; 0]);
    assert_has(&world.refusal("stop T-1").await, "T-1 has nothing under way");
}
