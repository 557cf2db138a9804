//! A proxy between Steward and Synapse, which counts requests and can misbehave.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tokio::sync::oneshot;

use super::Matrix;
use crate::support::eventually;

pub struct Front {
    pub http: reqwest::Client,
    pub homeserver: String,
    pub notes: Mutex<Notes>,
}

#[derive(Default)]
pub struct Notes {
    requests: Vec<(String, String)>,
    traps: Vec<Trap>,
    down: bool,
}

struct Trap {
    method: String,
    path_part: String,
    takes_effect: bool,
    then: Then,
}

enum Then {
    Withhold(oneshot::Sender<()>),
    Answer(u16),
}

pub async fn relay(
    State(front): State<Arc<Front>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let trap = {
        let mut notes = front.notes.lock().unwrap();
        if notes.down {
            return failure(503);
        }
        notes.requests.push((method.to_string(), uri.path().into()));
        let at = notes
            .traps
            .iter()
            .position(|it| it.method == method.as_str() && uri.path().contains(&it.path_part));
        at.map(|at| notes.traps.remove(at))
    };
    let mut response = failure(502);
    if trap.as_ref().is_none_or(|trap| trap.takes_effect) {
        let request = front.http.request(method, format!("{}{uri}", front.homeserver));
        if let Ok(answer) = request.headers(headers).body(body).send().await {
            response = (answer.status(), answer.bytes().await.unwrap_or_default()).into_response();
        }
    }
    match trap.map(|trap| trap.then) {
        None => response,
        Some(Then::Answer(status)) => failure(status),
        Some(Then::Withhold(moment)) => {
            moment.send(()).ok();
            std::future::pending().await
        }
    }
}

fn failure(status: u16) -> Response {
    let body = match status {
        429 => json!({ "errcode": "M_LIMIT_EXCEEDED", "error": "Too many requests", "retry_after_ms": 2000 }),
        _ => json!({ "errcode": "M_UNKNOWN", "error": "Out of order" }),
    };
    (StatusCode::from_u16(status).unwrap(), axum::Json(body)).into_response()
}

/// A request is matched by its method and a part of its path. A post is `"PUT", "/send/m.room."`.
impl Matrix {
    /// How many such requests have arrived from Steward.
    pub fn requests(&self, method: &str, path_part: &str) -> usize {
        let notes = self.front.notes.lock().unwrap();
        notes.requests.iter().filter(|(verb, path)| verb == method && path.contains(path_part)).count()
    }

    /// The next such request takes effect and is never answered. The future resolves after the effect.
    pub fn withhold_answer(&self, method: &str, path_part: &str) -> impl Future<Output = ()> + use<> {
        self.withhold(method, path_part, true)
    }

    /// The next such request has no effect and is never answered. The future resolves once it has arrived.
    pub fn swallow(&self, method: &str, path_part: &str) -> impl Future<Output = ()> + use<> {
        self.withhold(method, path_part, false)
    }

    /// The next such request has no effect, and gets this status. A 429 asks for two seconds.
    pub fn answer_next(&self, method: &str, path_part: &str, status: u16) {
        self.trap(method, path_part, false, Then::Answer(status));
    }

    /// The next such request takes effect, yet is answered with this status.
    pub fn fail_after_effect(&self, method: &str, path_part: &str, status: u16) {
        self.trap(method, path_part, true, Then::Answer(status));
    }

    /// While it is down, Steward's new requests get 503. The people notice nothing.
    pub fn set_down(&self, down: bool) {
        self.front.notes.lock().unwrap().down = down;
    }

    fn withhold(
        &self,
        method: &str,
        path_part: &str,
        takes_effect: bool,
    ) -> impl Future<Output = ()> + use<> {
        let (moment, mut reached) = oneshot::channel();
        self.trap(method, path_part, takes_effect, Then::Withhold(moment));
        let what = format!("{method} {path_part}");
        async move { eventually(&what, async move || reached.try_recv().ok()).await }
    }

    fn trap(&self, method: &str, path_part: &str, takes_effect: bool, then: Then) {
        let trap = Trap { method: method.into(), path_part: path_part.into(), takes_effect, then };
        self.front.notes.lock().unwrap().traps.push(trap);
    }
}
