//! The door that Steward knocks on. It records, checks and, when told to, misbehaves.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, Method, Response, Uri};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;

use super::store::{Answer, BOT, Caller, Store, text};
use super::uploads::Upload;
use super::{WEBHOOK_SECRET, contract};
use crate::support::{server, unique};

/// Where Enterprise Server keeps its API.
pub const PREFIX: &str = "/api/v3";

pub struct Front {
    pub origin: String,
    pub http: reqwest::Client,
    pub store: tokio::sync::Mutex<Store>,
    pub notes: Mutex<Notes>,
}

#[derive(Default)]
pub struct Notes {
    pub requests: Vec<Arrived>,
    pub breaches: Vec<String>,
    pub traps: Vec<Trap>,
    pub installation_tokens: HashSet<String>,
    pub not_modified: usize,
    /// By path.
    pub uploads: HashMap<String, Upload>,
    pub webhook_url: Option<String>,
    /// The status of each webhook's answer, or 0 for none.
    pub deliveries: Vec<u16>,
}

#[derive(Clone, Debug)]
pub struct Arrived {
    pub method: String,
    pub path: String,
    pub body: Value,
}

impl Arrived {
    pub fn is(&self, method: &str, path_suffix: &str) -> bool {
        self.method == method && self.path.ends_with(path_suffix)
    }
}

/// What happens to the next request that matches.
pub struct Trap {
    pub method: String,
    pub path_suffix: String,
    pub takes_effect: bool,
    pub then: Then,
}

pub enum Then {
    Claim(Value),
    Withhold(oneshot::Sender<()>),
    Answer(u16, Vec<(String, String)>),
}

pub async fn api(
    State(front): State<Arc<Front>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response<Body> {
    let target = uri.to_string();
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let request = Arrived { method: method.to_string(), path: uri.path().into(), body };
    let (target, checked) = match target.strip_prefix(PREFIX) {
        Some(rest) => (rest.to_owned(), contract::check(method.as_str(), rest, &request.body)),
        None if target == "/api/graphql" => ("/graphql".into(), Ok(())),
        None => (target, Err("it is outside the API".into())),
    };
    let trap = {
        let mut notes = front.notes();
        notes.requests.push(request.clone());
        notes.breaches.extend(checked.err().map(|why| format!("{method} {target}: {why}")));
        let at = notes.traps.iter().position(|trap| request.is(&trap.method, &trap.path_suffix));
        at.map(|at| notes.traps.remove(at))
    };
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    // In a task of its own, so that a caller who dies does not undo it.
    let effect = || tokio::spawn(front.clone().serve(header("authorization").into(), request, target));
    let Some(trap) = trap else {
        let mut answer = effect().await.unwrap();
        if header("accept").contains("html") {
            answer.body["body_html"] = front.render(text(&answer.body["body"])).into();
        }
        return front.respond(answer, method == Method::GET, header("if-none-match"));
    };
    if trap.takes_effect {
        effect().await.unwrap();
    }
    match trap.then {
        Then::Withhold(moment) => {
            moment.send(()).ok();
            std::future::pending().await
        }
        Then::Claim(body) => Response::new(body.to_string().into()),
        Then::Answer(status, headers) => {
            let response = Response::builder().status(status);
            let response = headers.iter().fold(response, |it, (name, value)| it.header(name, value));
            response.body(json!({ "message": "As the test asked" }).to_string().into()).unwrap()
        }
    }
}

/// Takes a webhook from the emulator and passes it on.
pub async fn relay(State(front): State<Arc<Front>>, headers: HeaderMap, body: Bytes) {
    let event = headers["x-github-event"].to_str().unwrap().to_owned();
    let payload = serde_json::from_slice(&body).unwrap();
    let (event, payload) = front.store.lock().await.mend_webhook(event, payload).await;
    front.deliver(&event, &payload).await;
}

impl Front {
    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap()
    }

    pub async fn deliver(&self, event: &str, payload: &Value) {
        let Some(url) = self.notes().webhook_url.clone() else { return };
        let body = payload.to_string();
        let request = (self.http.post(url))
            .header("content-type", "application/json")
            .header("x-github-event", event)
            .header("x-github-delivery", unique("delivery-"))
            .header("x-hub-signature-256", signature(body.as_bytes()));
        let status = request.body(body).send().await.map_or(0, |response| response.status().as_u16());
        self.notes().deliveries.push(status);
    }

    async fn serve(self: Arc<Self>, authorization: String, request: Arrived, target: String) -> Answer {
        let token = authorization.strip_prefix("Bearer ").unwrap_or_default();
        let for_apps = target.starts_with("/app") || target.ends_with("/installation");
        // The emulator checks an App's JWT, but takes any other token for somebody's.
        let caller = match token {
            "steward-bot-token" => Caller::person("steward-bot"),
            _ if for_apps || self.notes().installation_tokens.contains(token) => {
                Caller { login: BOT.into(), token: token.into() }
            }
            _ => return Answer::new(401, json!({ "message": "Bad credentials" })),
        };
        let answer = self.store.lock().await.exchange(&caller, &request.method, &target, &request.body).await;
        if request.is("POST", "/access_tokens") && answer.status == 201 {
            self.notes().installation_tokens.insert(text(&answer.body["token"]).into());
        }
        answer
    }

    fn respond(&self, answer: Answer, is_read: bool, known_etag: &str) -> Response<Body> {
        let body = if answer.status == 204 { String::new() } else { answer.body.to_string() };
        let mut response =
            Response::builder().status(answer.status).header("content-type", "application/json");
        if is_read && answer.status == 200 {
            let etag = format!("W/\"{}\"", hex::encode(Sha256::digest(&body)));
            response = response.header("etag", &etag);
            if etag == known_etag {
                self.notes().not_modified += 1;
                return response.status(304).body(Body::empty()).unwrap();
            }
        }
        if let Some(location) = answer.body["location"].as_str().filter(|it| it.starts_with("http")) {
            return response.status(302).header("location", location).body(Body::empty()).unwrap();
        }
        if let Some(link) = answer.link {
            let here = format!("{}{PREFIX}", self.origin);
            response = response.header("link", link.replace(&server("GITHUB_EMULATOR"), &here));
        }
        response.body(body.into()).unwrap()
    }
}

/// The `X-Hub-Signature-256` of a body.
pub fn signature(body: &[u8]) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(WEBHOOK_SECRET.as_bytes()).unwrap().chain_update(body);
    format!("sha256={}", hex::encode(mac.finalize().into_bytes()))
}
