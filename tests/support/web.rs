//! A web site that remembers what was asked of it.
//!
//! `/hang` never answers, `/redirect?URL` sends the client on, and `/say?TEXT` answers with that text.
//! A test can [set](Web::shows) what any other path answers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};

use super::{Served, eventually};

pub struct Web {
    site: Arc<Mutex<Site>>,
    served: Served,
}

#[derive(Default)]
struct Site {
    log: Vec<String>,
    pages: HashMap<String, (u16, String)>,
}

impl Web {
    pub async fn start() -> Self {
        let site = Arc::<Mutex<Site>>::default();
        Self {
            served: Served::start(axum::Router::new().fallback(answer).with_state(site.clone())).await,
            site,
        }
    }

    pub fn shows(&self, path: &str, status: u16, body: impl ToString) {
        self.site.lock().unwrap().pages.insert(path.into(), (status, body.to_string()));
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.served.url)
    }

    /// Each as `METHOD /path BODY`.
    pub fn requests(&self) -> Vec<String> {
        self.site.lock().unwrap().log.clone()
    }

    pub async fn received(&self, count: usize) {
        eventually("a request to the site", async || (self.requests().len() >= count).then_some(())).await;
    }
}

async fn answer(State(site): State<Arc<Mutex<Site>>>, method: Method, uri: Uri, body: String) -> Response {
    site.lock().unwrap().log.push(format!("{method} {} {body}", uri.path()).trim().into());
    if let Some((status, body)) = site.lock().unwrap().pages.get(uri.path()).cloned() {
        return (StatusCode::from_u16(status).unwrap(), body).into_response();
    }
    let query = uri.query().unwrap_or_default();
    match uri.path() {
        "/hang" => std::future::pending().await,
        "/redirect" => Redirect::temporary(query).into_response(),
        "/say" => query.replace('+', " ").into_response(),
        _ => "ok".into_response(),
    }
}
