//! A web site that remembers what was asked of it.
//!
//! `/hang` never answers, `/redirect?URL` sends the client on, and `/say?TEXT` answers with that text.

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{Method, Uri};
use axum::response::{IntoResponse, Redirect, Response};

use super::{Served, eventually};

pub struct Web {
    log: Arc<Mutex<Vec<String>>>,
    served: Served,
}

impl Web {
    pub async fn start() -> Self {
        let log = Arc::<Mutex<Vec<String>>>::default();
        Self {
            served: Served::start(axum::Router::new().fallback(answer).with_state(log.clone())).await,
            log,
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.served.url)
    }

    /// Each as `METHOD /path BODY`.
    pub fn requests(&self) -> Vec<String> {
        self.log.lock().unwrap().clone()
    }

    pub async fn received(&self, count: usize) {
        eventually("a request to the site", async || (self.requests().len() >= count).then_some(())).await;
    }
}

async fn answer(
    State(log): State<Arc<Mutex<Vec<String>>>>,
    method: Method,
    uri: Uri,
    body: String,
) -> Response {
    log.lock().unwrap().push(format!("{method} {} {body}", uri.path()).trim().into());
    let query = uri.query().unwrap_or_default();
    match uri.path() {
        "/hang" => std::future::pending().await,
        "/redirect" => Redirect::temporary(query).into_response(),
        "/say" => query.replace('+', " ").into_response(),
        _ => "ok".into_response(),
    }
}
