//! A model and a site that answer at once, so that a wake-up takes three steps and two calls.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::Served;
use crate::support::model::{calls, words};

/// What an event's number follows, in the event and so in the prompt.
pub const NUMBER: &str = "number-";

pub struct Outside {
    served: Served,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
pub struct Seen {
    url: String,
    pub requests: usize,
    pub conclusions: usize,
    /// When the model first heard of each event.
    pub first_heard: HashMap<usize, Instant>,
}

impl Outside {
    pub async fn start() -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        let routes = Router::new()
            .route("/v1/chat/completions", post(answer))
            .route("/page/{name}", get(async || kilobyte()));
        let served = Served::start(routes.with_state(seen.clone())).await;
        seen.lock().unwrap().url = served.url.clone();
        Self { served, seen }
    }

    pub fn url(&self) -> &str {
        &self.served.url
    }

    pub fn seen(&self) -> std::sync::MutexGuard<'_, Seen> {
        self.seen.lock().unwrap()
    }
}

/// Text that is new each time, so that nothing gains by compressing or remembering it.
pub fn kilobyte() -> String {
    Vec::from_iter((0..114).map(|_| format!("{:08x}", rand::random::<u32>()))).join(" ")
}

async fn answer(State(seen): State<Arc<Mutex<Seen>>>, request: String) -> Json<Value> {
    let (results, mut seen) = (request.matches(r#""role":"tool""#).count(), seen.lock().unwrap());
    let digits = request.split_once(NUMBER).and_then(|(_, rest)| rest.split(' ').next());
    let number: usize = digits.and_then(|it| it.parse().ok()).expect("the prompt holds the event");
    seen.first_heard.entry(number).or_insert_with(Instant::now);
    seen.requests += 1;
    seen.conclusions += usize::from(results == 2);
    Json(match results {
        0 | 1 => calls(&[("http_get", json!({ "url": format!("{}/page/{number}-{results}", seen.url) }))]),
        _ => words("Both pages are in order."),
    })
}
