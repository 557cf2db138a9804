//! A receiver of OTLP over HTTP, which reads requests by OpenTelemetry's own schema.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use base64::prelude::*;
use serde_json::{Value, json};

use super::world::ran;
use super::{Served, server};

/// Protobuf's mapping to JSON has ids in base64, which hex also passes for, so ids can be compared either way.
const DECODE: &str = r#"
import base64, sys
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest as Export
whole = Export()
for line in sys.stdin:
    media_type, body = line.split()
    body = base64.b64decode(body)
    part = json_format.Parse(body, Export()) if media_type == "application/json" else Export.FromString(body)
    whole.MergeFrom(part)
print(json_format.MessageToJson(whole))
"#;

#[derive(Default)]
struct Received {
    requests: Vec<(HeaderMap, Bytes)>,
    refusals: usize,
}

pub struct Receiver {
    received: Arc<Mutex<Received>>,
    served: Served,
}

impl Receiver {
    pub async fn start() -> Self {
        let received = Arc::<Mutex<Received>>::default();
        let routes = axum::Router::new().route("/v1/traces", axum::routing::post(receive));
        Self { served: Served::start(routes.with_state(received.clone())).await, received }
    }

    pub fn url(&self) -> &str {
        &self.served.url
    }

    /// Answers so many requests with 503.
    pub fn refuse(&self, times: usize) {
        self.received.lock().unwrap().refusals = times;
    }

    pub fn requests(&self) -> Vec<(HeaderMap, Bytes)> {
        self.received.lock().unwrap().requests.clone()
    }

    /// In the order in which they began, each with its own and its resource's attributes as plain keys.
    pub async fn spans(&self) -> Vec<Value> {
        let line = |(headers, body): &(HeaderMap, Bytes)| {
            format!("{} {}\n", headers["content-type"].to_str().unwrap(), BASE64_STANDARD.encode(body))
        };
        let mut python = tokio::process::Command::new(server("OTLP_PYTHON"));
        let decoded =
            ran(python.args(["-c", DECODE]), &self.requests().iter().map(line).collect::<String>()).await;
        assert!(decoded.ok, "{}", decoded.err);
        let (export, mut spans): (Value, _) = (serde_json::from_str(&decoded.out).unwrap(), Vec::new());
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        for batch in items(&export["resourceSpans"]) {
            for mut span in items(&batch["scopeSpans"][0]["spans"]) {
                for attribute in
                    [items(&batch["resource"]["attributes"]), items(&span["attributes"])].concat()
                {
                    span[attribute["key"].as_str().unwrap()] =
                        json!(attribute["value"].as_object().unwrap().values().next());
                }
                spans.push(span);
            }
        }
        spans.sort_by_key(|span| span["startTimeUnixNano"].to_string());
        spans
    }
}

async fn receive(
    State(received): State<Arc<Mutex<Received>>>,
    headers: HeaderMap,
    body: Bytes,
) -> StatusCode {
    let mut received = received.lock().unwrap();
    if let Some(fewer) = received.refusals.checked_sub(1) {
        received.refusals = fewer;
        return StatusCode::SERVICE_UNAVAILABLE;
    }
    received.requests.push((headers, body));
    StatusCode::OK
}
