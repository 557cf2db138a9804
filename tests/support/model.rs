//! A scripted model behind a real HTTP endpoint. A script that is not used up, or runs out, fails the test.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{Served, eventually};

type Policy = Arc<dyn Fn(&Request) -> Value + Send + Sync>;

pub struct Model {
    script: Arc<Mutex<Script>>,
    served: Served,
}

#[derive(Default)]
struct Script {
    lines: VecDeque<Line>,
    policy: Option<Policy>,
    requests: Vec<Request>,
    unscripted: usize,
    gate: Option<Arc<Semaphore>>,
}

struct Line {
    status: u16,
    retry_after: Option<&'static str>,
    body: Value,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Request {
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().unwrap()
    }

    /// The text of all its messages.
    pub fn text(&self) -> String {
        self.messages()
            .iter()
            .filter_map(|message| message["content"].as_str())
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The text of what came after the model's last turn.
    pub fn news(&self) -> String {
        let fresh = self.messages().rsplit(|message| message["role"] == "assistant").next().unwrap();
        let fresh = fresh.iter().filter(|message| message["role"] != "system");
        fresh.filter_map(|message| message["content"].as_str()).collect::<Vec<_>>().join("\n")
    }

    pub fn tools(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|tool| tool["function"]["name"].as_str())
            .collect()
    }

    /// The name of the agent that is asking.
    pub fn agent(&self) -> &str {
        self.messages()[0]["content"].as_str().unwrap().split([' ', ',']).nth(2).unwrap()
    }
}

/// The text without recalled entries, whose episodes quote earlier requests.
pub fn unremembered(text: &str) -> String {
    regex::Regex::new(r"From memory\..*(\n(M-\d+ |>).*)*").unwrap().replace_all(text, "").into()
}

pub fn words(text: &str) -> Value {
    turn(json!({ "content": text }), "stop")
}

pub fn calls(calls: &[(&str, Value)]) -> Value {
    let calls = calls.iter().map(|(name, args)| {
        let arguments = args.as_str().map_or_else(|| args.to_string(), String::from);
        json!({ "id": super::unique("call"), "type": "function", "function": { "name": name, "arguments": arguments } })
    });
    turn(json!({ "tool_calls": calls.collect::<Value>() }), "tool_calls")
}

pub fn turn(message: Value, finish_reason: &str) -> Value {
    json!({
        "choices": [{ "message": message, "finish_reason": finish_reason }],
        "usage": { "prompt_tokens": 1000, "completion_tokens": 100 },
    })
}

impl Model {
    pub async fn start() -> Self {
        let script = Arc::<Mutex<Script>>::default();
        Self {
            served: Served::start(axum::Router::new().fallback(answer).with_state(script.clone())).await,
            script,
        }
    }

    pub fn url(&self) -> String {
        format!("{}/v1", self.served.url)
    }

    pub fn says(&self, text: &str) -> &Self {
        self.answers(words(text))
    }

    pub fn calls(&self, tool: &str, args: Value) -> &Self {
        self.answers(calls(&[(tool, args)]))
    }

    /// Calls a tool, with words beside the call.
    pub fn explains(&self, text: &str, tool: &str, args: Value) -> &Self {
        let mut body = calls(&[(tool, args)]);
        body["choices"][0]["message"]["content"] = text.into();
        self.answers(body)
    }

    pub fn answers(&self, body: Value) -> &Self {
        self.script().lines.push_back(Line { status: 200, retry_after: None, body });
        self
    }

    pub fn fails(&self, status: u16, retry_after: Option<&'static str>, message: &str) -> &Self {
        self.script().lines.push_back(Line {
            status,
            retry_after,
            body: json!({ "error": { "message": message } }),
        });
        self
    }

    /// Answers whatever the script does not, from the request alone.
    pub fn follows(&self, policy: impl Fn(&Request) -> Value + Send + Sync + 'static) {
        self.script().policy = Some(Arc::new(policy));
    }

    /// Answers wait from now until [`Self::release`].
    pub fn hold(&self) {
        self.script().gate = Some(Arc::new(Semaphore::new(0)));
    }

    pub fn release(&self) {
        self.script().gate.take().unwrap().close();
    }

    pub fn requests(&self) -> Vec<Request> {
        self.script().requests.clone()
    }

    pub fn last(&self) -> Request {
        self.requests().pop().expect("the model was never asked")
    }

    pub async fn asked(&self, times: usize) {
        eventually(&format!("request {times} to the model"), async || {
            (self.requests().len() >= times).then_some(())
        })
        .await;
    }

    fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let script = self.script();
            assert_eq!(
                (script.lines.len(), script.unscripted),
                (0, 0),
                "unused lines, and unscripted requests"
            );
        }
    }
}

async fn answer(
    State(script): State<Arc<Mutex<Script>>>,
    uri: Uri,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let request = Request { path: uri.path().into(), headers, body };
    let (line, gate) = {
        let mut script = script.lock().unwrap();
        let by_policy = |policy: Policy| Line { status: 200, retry_after: None, body: policy(&request) };
        let line = script.lines.pop_front().or_else(|| script.policy.clone().map(by_policy));
        if line.is_none() {
            eprintln!(
                "unscripted request: {}",
                request.body["messages"].as_array().and_then(|all| all.last()).unwrap_or(&Value::Null)
            );
            script.unscripted += 1;
        }
        script.requests.push(request);
        (line, script.gate.clone())
    };
    if let Some(gate) = gate {
        gate.acquire().await.ok();
    }
    let Line { status, retry_after, body } =
        line.unwrap_or(Line { status: 200, retry_after: None, body: words("") });
    (StatusCode::from_u16(status).unwrap(), retry_after.map(|after| [("retry-after", after)]), Json(body))
        .into_response()
}
