//! Logs, traces and metrics, as the programs that read them see them.

use std::collections::BTreeSet;

use expect_test::expect;
use regex::Regex;
use serde_json::{Value, json};

use crate::support::otlp::Receiver;
use crate::support::world::{WEBHOOK_TOKEN, World, http, ran};
use crate::support::{assert_has, assert_lacks, eventually, server};

const HELPER: &str = "on: webhook.alerts\ngrants: [{ ask: http.post }]";

/// The agent is denied a read, asks to post, is approved, and concludes.
async fn pay(world: &World) {
    world.model.calls("http_get", json!({ "url": world.web.url("/private") }));
    world.model.calls("http_post", json!({ "url": world.web.url("/pay"), "body": "private" }));
    world.alert("1", json!({ "note": "private" })).await;
    world.until("approval").await;
    world.model.says("Paid in private.");
    world.cli("approve A-1").await;
    world.until("task where state = 'converged'").await;
}

async fn promtool(words: &[&str], input: &str) {
    let mut promtool = tokio::process::Command::new(server("PROMTOOL"));
    let ran = ran(promtool.current_dir(env!("CARGO_MANIFEST_DIR")).args(words), input).await;
    assert!(ran.ok, "promtool {words:?}: {}{}", ran.out, ran.err);
}

async fn metrics(world: &World) -> String {
    http()
        .get(world.url("/metrics"))
        .bearer_auth("for-prometheus")
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap()
}

#[tokio::test]
async fn promtool_accepts_the_metrics_the_rules_and_the_dashboards_queries() {
    let world = World::new().await;
    let odd = format!(
        "[models.\"o\\\"d\\\\d\\n}} 1\"]\nprovider = 'openai'\nmodel = 'odd'\nurl = '{}'",
        world.model.url()
    );
    world.configure(&odd);
    let settings = std::fs::read_to_string(world.path("steward.toml")).unwrap();
    std::fs::write(world.path("steward.toml"), format!("metrics_token = 'for-prometheus'\n{settings}"))
        .unwrap();
    world.define("helper", HELPER);
    world.define("odd", r#"model: "o\"d\\d\n} 1""#);
    world.web.shows("/pay", 500, "oops");
    world.start().await;
    world.model.says("Awake.");
    world.cli("wake odd").await;
    world.until("task where state = 'converged' and wakeup > 0").await;
    world.model.calls("http_get", json!({ "url": world.web.url("/") }));
    world.model.calls("http_post", json!({ "url": world.web.url("/pay"), "body": 1 }));
    world.alert("1", json!({})).await;
    world.until("approval").await;
    assert_has(&metrics(&world).await, "steward_approvals_open 1\n");
    world.model.calls("wait", json!({}));
    world.cli("approve A-1").await;
    world.until("task where reason = 'until the next event'").await;

    let page = metrics(&world).await;
    promtool(&["check", "metrics"], &page).await;
    let shown = Regex::new(
        r"^steward_(steps|tokens|spend|rulings.*helper|actions_unknown|tool_call.*_count|events|nodes|hook)",
    );
    let shown = shown.unwrap();
    expect![[r#"
        steward_events_total{channel="webhook"} 1
        steward_events_skipped_total 0
        steward_steps_total{agent="helper",model="default"} 3
        steward_steps_total{agent="odd",model="o\"d\\d\\n} 1"} 1
        steward_tokens_total{agent="helper",model="default",type="input"} 3000
        steward_tokens_total{agent="helper",model="default",type="output"} 300
        steward_tokens_total{agent="odd",model="o\"d\\d\\n} 1",type="input"} 1000
        steward_tokens_total{agent="odd",model="o\"d\\d\\n} 1",type="output"} 100
        steward_spend_dollars_total{agent="helper",model="default"} 3
        steward_spend_dollars_total{agent="odd",model="o\"d\\d\\n} 1"} 0
        steward_rulings_total{agent="helper",tool="http.get",ruling="deny"} 1
        steward_rulings_total{agent="helper",tool="http.post",ruling="ask"} 1
        steward_rulings_total{agent="helper",tool="wait",ruling="allow"} 1
        steward_tool_call_duration_seconds_count{tool="http.post",outcome="unknown"} 1
        steward_hook_requests_total{hook="alerts",status="202"} 1
        steward_nodes 1
        steward_actions_unknown 1"#]]
    .assert_eq(&Vec::from_iter(page.lines().filter(|line| shown.is_match(line))).join("\n"));
    assert_eq!(http().get(world.url("/metrics")).send().await.unwrap().status(), 401);

    promtool(&["check", "rules", "deploy/monitoring/alerts.yml"], "").await;
    promtool(&["test", "rules", "tests/cases/alerts.yml"], "").await;
    let dashboard: Value =
        serde_json::from_str(include_str!("../../deploy/monitoring/dashboard.json")).unwrap();
    let targets =
        dashboard["panels"].as_array().unwrap().iter().filter_map(|it| it["targets"].as_array()).flatten();
    let ranges = Regex::new(r"\$__\w+").unwrap();
    let rules = targets.enumerate().map(|(n, it)| {
        json!({ "record": format!("panel:{n}"), "expr": ranges.replace_all(it["expr"].as_str().unwrap(), "5m") })
    });
    let rules = json!({ "groups": [{ "name": "dashboard", "rules": rules.collect::<Value>() }] }).to_string();
    std::fs::write(world.path("panels.yml"), &rules).unwrap();
    promtool(&["check", "rules", world.path("panels.yml").to_str().unwrap()], "").await;
    let queries = format!("{rules}{}", include_str!("../../deploy/monitoring/alerts.yml"));
    for used in Regex::new(r"(steward_\w+?)(_count|_bucket)?\b").unwrap().captures_iter(&queries) {
        assert_has(&page, &format!("# TYPE {} ", &used[1]));
    }
}

#[tokio::test]
async fn one_trace_follows_an_event_through_an_approval_to_its_effect() {
    let (world, receiver) = (World::new().await, Receiver::start().await);
    world.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url());
    world.set_env("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20abc=, x-team=ops");
    world.set_env("OTEL_SERVICE_NAME", "acme-steward");
    world.set_env("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=test");
    world.define("helper", HELPER);
    world.start().await;
    pay(&world).await;
    assert!(world.terminate().await);

    let spans = receiver.spans().await;
    let named = |name: &str| spans.iter().find(|span| span["name"] == name).unwrap();
    let parent = |span: &Value| spans.iter().find(|it| it["spanId"] == span["parentSpanId"]);
    let trace = spans.iter().filter(|span| span["traceId"] == named("receive webhook.alerts")["traceId"]);
    let paths = trace.map(|span| {
        let line =
            std::iter::successors(Some(span), |span| parent(span)).map(|span| span["name"].as_str().unwrap());
        line.collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>().join(" > ") + "\n"
    });
    expect![[r#"
        receive webhook.alerts
        receive webhook.alerts > invoke_agent helper
        receive webhook.alerts > invoke_agent helper > chat scripted
        receive webhook.alerts > invoke_agent helper > execute_tool http.post
        receive webhook.alerts > invoke_agent helper > execute_tool notice
        receive webhook.alerts > invoke_agent helper > rule http.get
        receive webhook.alerts > invoke_agent helper > rule http.post
        receive webhook.alerts > invoke_agent helper > rule notice
        receive webhook.alerts > invoke_agent helper > verify http.post
    "#]]
    .assert_eq(&String::from_iter(BTreeSet::from_iter(paths)));

    let conventional = |span: &Value| {
        let keys =
            span.as_object().unwrap().iter().filter(|(key, _)| key.starts_with("gen_ai.") || *key == "kind");
        String::from_iter(BTreeSet::from_iter(keys.map(|(key, value)| format!("{key} = {value}\n"))))
    };
    let shown =
        ["invoke_agent helper", "chat scripted", "execute_tool http.post"].map(|it| conventional(named(it)));
    expect![[r#"
        gen_ai.agent.name = "helper"
        gen_ai.agent.version = "1"
        gen_ai.conversation.id = "T-1"
        gen_ai.operation.name = "invoke_agent"
        kind = "SPAN_KIND_INTERNAL"

        gen_ai.conversation.id = "T-1"
        gen_ai.operation.name = "chat"
        gen_ai.provider.name = "openai"
        gen_ai.request.model = "scripted"
        gen_ai.response.finish_reasons = {"values":[{"stringValue":"tool_call"}]}
        gen_ai.usage.cache_read.input_tokens = "0"
        gen_ai.usage.input_tokens = "1000"
        gen_ai.usage.output_tokens = "100"
        kind = "SPAN_KIND_CLIENT"

        gen_ai.agent.name = "helper"
        gen_ai.conversation.id = "T-1"
        gen_ai.operation.name = "execute_tool"
        gen_ai.tool.call.id = "X-n"
        gen_ai.tool.name = "http.post"
        gen_ai.tool.type = "function"
        kind = "SPAN_KIND_INTERNAL"
    "#]]
    .assert_eq(&world.tidy(&shown.join("\n")));
    assert_eq!(named("rule http.get")["steward.ruling"], "deny");
    assert_eq!(
        (&spans[0]["service.name"], &spans[0]["deployment.environment.name"]),
        (&json!("acme-steward"), &json!("test"))
    );
    assert_lacks(&json!(spans).to_string(), "private");
    let (headers, _) = &receiver.requests()[0];
    assert_eq!(
        ["authorization", "content-type"].map(|it| &headers[it]),
        ["Basic abc=", "application/x-protobuf"]
    );
}

#[tokio::test]
async fn spans_go_as_json_outlast_a_busy_collector_and_follow_a_callers_sampling() {
    let (world, receiver) = (World::new().await, Receiver::start().await);
    world.set_env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &format!("{}/v1/traces", receiver.url()));
    world.set_env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    world.set_env("OTEL_TRACES_SAMPLER", "parentbased_always_off");
    world.set_env("OTEL_BSP_SCHEDULE_DELAY", "50");
    world.define("helper", "on: mention");
    world.start().await;
    receiver.refuse(1);
    let (token, trace) = (world.cli("token create operator").await, "0af7651916cd43dd8448eb211c80319c");
    world.cli("agents").await;
    world.model.fails(400, None, "the prompt said something private");
    let request = http().post(world.url("/api/commands")).bearer_auth(token.trim());
    let request = request.header("traceparent", format!("00-{trace}-b7ad6b7169203331-01"));
    request.json(&json!({ "command": "wake helper" })).send().await.unwrap();
    world.until("task where state = 'paused'").await;
    eventually("a batch", async || receiver.requests().pop()).await;
    assert!(world.terminate().await);

    let spans = receiver.spans().await;
    assert_eq!(spans[0]["name"], "receive api.command");
    assert!(spans.iter().all(|span| span["traceId"] == trace), "{spans:?}");
    let call = spans.iter().find(|span| span["name"] == "chat scripted").unwrap();
    assert_eq!(
        (&call["error.type"], &call["status"]),
        (&json!("rejected"), &json!({ "code": "STATUS_CODE_ERROR" }))
    );

    world.set_env("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc");
    let ran = world.run("agents", "").await;
    assert!(ran.ok);
    assert_has(
        &ran.err,
        "traces are off: OTEL_EXPORTER_OTLP_TRACES_PROTOCOL is `http/protobuf` or `http/json`",
    );
    world.set_env("OTEL_SDK_DISABLED", "TRUE");
    assert_eq!(world.run("agents", "").await.err, "");
}

#[tokio::test]
async fn a_log_line_names_its_task_and_action_and_holds_no_secret_and_no_line_of_anothers() {
    let forged =
        format!("no \u{1b}[2J{WEBHOOK_TOKEN}\"}}\n2027-01-01T00:00:00Z ERROR forged\u{2028}\u{202e}");
    let start = Regex::new(r"^\d{4}-\d\d-\d\dT[\d:]{8}\.\d{6}Z +[A-Z]+ ").unwrap();
    for format in ["text", "JSON"] {
        let world = World::new().await;
        world.set_env("STEWARD_LOG_FORMAT", format);
        world.define("helper", HELPER);
        world.start().await;
        pay(&world).await;
        world.model.fails(400, None, &forged);
        world.alert("2", json!({})).await;
        world.until("task where state = 'paused'").await;
        // A file's name comes into the log as it is.
        std::fs::write(world.path("agents/a\n\u{1b}[2JERROR forged.md"), "---\n---\n").unwrap();
        world.logs("the last good version stays in force").await;

        let (log, post) = (world.log(), world.action("tool = 'http.post'").await);
        assert_has(&log, "[secret]");
        assert_lacks(&log, WEBHOOK_TOKEN);
        assert_lacks(&log, "\u{1b}");
        if format == "text" {
            assert!(log.split_terminator(['\n', '\r', '\u{2028}']).all(|line| start.is_match(line)), "{log}");
            assert_has(&log, &format!("INFO sent action={post} task=T-1 tool=http.post"));
        } else {
            let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
            let saying =
                |part| lines.iter().find(|it| it["message"].as_str().unwrap().contains(part)).unwrap();
            assert_eq!((&saying("sent")["action"], &saying("sent")["task"]), (&json!(post), &json!("T-1")));
            assert_eq!(
                (&saying("[secret]")["task"], &saying("[secret]")["level"]),
                (&json!("T-2"), &json!("warn"))
            );
        }
    }
}
