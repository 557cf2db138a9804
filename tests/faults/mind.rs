//! The agents' model. It keeps no memory of errands, so it does again any that it is shown again, and it signs
//! each turn, so that what a turn led to can be followed into the ledger and out to the servers.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use chrono::{DateTime, Utc};
use regex::Regex;
use serde_json::{Value, json};

use crate::support::Served;
use crate::support::model::{Request, calls, words};

/// One call of the model. Its place in the list is its number.
#[derive(Clone, Debug)]
pub struct Turn {
    pub agent: String,
    pub asked: DateTime<Utc>,
}

pub struct Mind {
    notes: Arc<Notes>,
    served: Served,
}

struct Notes {
    site: String,
    thinking: Duration,
    turns: Mutex<Vec<Turn>>,
    shown: Mutex<BTreeSet<String>>,
}

impl Mind {
    pub async fn start(site: String, thinking: Duration) -> Self {
        let notes = Arc::new(Notes { site, thinking, turns: Mutex::default(), shown: Mutex::default() });
        let routes = axum::Router::new().fallback(answer).with_state(notes.clone());
        Self { notes, served: Served::start(routes).await }
    }

    pub fn origin(&self) -> &str {
        &self.served.url
    }

    /// How many errands it has been shown.
    pub fn errands(&self) -> usize {
        self.notes.shown.lock().unwrap().len()
    }

    pub fn turns(&self) -> Vec<Turn> {
        self.notes.turns.lock().unwrap().clone()
    }
}

async fn answer(State(notes): State<Arc<Notes>>, Json(body): Json<Value>) -> Json<Value> {
    static ERRAND: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:wrote|received):\n(?:>.*\n)*?.*errand (\d+) is (\w+)(.*)").unwrap());
    let (request, asked) = (Request { path: String::new(), headers: Default::default(), body }, Utc::now());
    tokio::time::sleep(notes.thinking).await;
    let turn = {
        let mut turns = notes.turns.lock().unwrap();
        turns.push(Turn { agent: request.agent().into(), asked });
        turns.len() - 1
    };
    let mut wanted = Vec::new();
    for errand in ERRAND.captures_iter(&request.news()) {
        let deed = format!("deed {} of turn {turn}, call {}.", &errand[1], wanted.len());
        notes.shown.lock().unwrap().insert(errand[1].into());
        let post = |path| ("http_post", json!({ "url": format!("{}/{path}", notes.site), "body": deed }));
        match (&errand[2], &errand[3].split_whitespace().collect::<Vec<_>>()[..]) {
            ("Alert", _) => wanted.push(post("open")),
            ("Guarded", _) => wanted.push(post("guarded")),
            ("Forbidden", _) => wanted.push(post("forbidden")),
            ("Merge", [repo, number, head]) => {
                let number: u64 = number.parse().unwrap();
                wanted.push(("github_read_pull", json!({ "repo": repo, "number": number })));
                wanted.push(("reply", json!({ "text": deed })));
                wanted.push(("github_merge", json!({ "repo": repo, "number": number, "head": head })));
            }
            _ => wanted.push(("reply", json!({ "text": deed }))),
        }
    }
    let mut answer = if wanted.is_empty() { words("") } else { calls(&wanted) };
    answer["id"] = format!("turn-{turn}").into();
    Json(answer)
}
