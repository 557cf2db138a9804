//! A GitHub for one test: its own repository in the shared emulator, behind a stand-in.
//!
//! `bob`, `dana-w` and `erin` have write access, and `mallory` is a stranger. Steward is the App
//! `steward[bot]`, or with a token the user `steward-bot`. A request from Steward that departs from GitHub's
//! OpenAPI description fails the test when the [`GitHub`] is dropped.

mod code;
mod contract;
mod delivery;
mod front;
mod history;
mod people;
mod store;
mod uploads;

use std::sync::Arc;

use axum::routing::post;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

pub use self::contract::check as check_contract;
pub use self::front::signature;
use self::front::{Front, PREFIX, Then, Trap};
pub use self::people::Pull;
use self::store::{Caller, OWNER, Store};
use super::{eventually, server, unique};

pub const WEBHOOK_SECRET: &str = "It's a Secret to Everybody";

pub struct GitHub {
    repo: String,
    front: Arc<Front>,
    server: JoinHandle<()>,
}

impl GitHub {
    /// With a new public repository.
    pub async fn start() -> Self {
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let name = unique("api");
        let repo = format!("{OWNER}/{name}");
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
        let http = http.build().unwrap();
        let front = Arc::new(Front {
            origin: format!("http://{}", listener.local_addr().unwrap()),
            store: Store::new(http.clone(), &repo).into(),
            notes: Default::default(),
            http,
        });
        let routes = axum::Router::new()
            .route("/relay", post(front::relay))
            .route("/user-attachments/{*path}", axum::routing::get(uploads::serve))
            .fallback(front::api);
        let routes = routes.with_state(front.clone());
        let server = tokio::spawn(async { axum::serve(listener, routes).await.unwrap() });
        let github = Self { repo, front, server };

        github.exchange(OWNER, "POST", "/user/repos", json!({ "name": name, "auto_init": true })).await;
        for login in ["bob", "dana-w", "erin", "steward-bot"] {
            github
                .api(OWNER, "PUT", &format!("/collaborators/{login}"), json!({ "permission": "push" }))
                .await;
        }
        github
    }

    /// Such as `acme/api0a1b2c3d`.
    pub fn repo(&self) -> &str {
        &self.repo
    }

    /// The API's base.
    pub fn url(&self) -> String {
        format!("{}{PREFIX}", self.front.origin)
    }

    /// The `[github]` section for an App that polls, and takes webhooks if they are sent.
    pub fn config(&self) -> String {
        self.config_with(&format!("app_id = 1\nprivate_key = {{ file = {:?} }}", server("GITHUB_APP_KEY")))
    }

    pub fn config_with_token(&self) -> String {
        self.config_with("token = \"steward-bot-token\"")
    }

    fn config_with(&self, login: &str) -> String {
        format!(
            "[github]\n{login}\nurl = {:?}\nwebhook_secret = {WEBHOOK_SECRET:?}\nrepositories = {:?}\n\
             poll = \"200ms\"\n",
            self.url(),
            self.repo,
        )
    }

    /// From now on, signed webhooks go to `url`, with one attempt each.
    pub async fn send_webhooks_to(&self, url: &str) {
        let first = self.front.notes().webhook_url.replace(url.into()).is_none();
        if first {
            let config = json!({ "url": format!("{}/relay", self.front.origin), "content_type": "json" });
            self.api(OWNER, "POST", "/hooks", json!({ "events": ["*"], "config": config })).await;
        }
    }

    /// The status that each webhook so far was answered with, or 0 for no answer.
    pub fn deliveries(&self) -> Vec<u16> {
        self.front.notes().deliveries.clone()
    }

    /// Waits until a poller has read, and handed to its inbox, all that has happened so far.
    pub async fn polled(&self) {
        // A round ends with the releases, so a whole one lies between two requests for them.
        let rounds = || self.requests("GET", &format!("{}/releases", self.repo));
        let enough = rounds() + 2;
        eventually("a whole round of polling", async || (rounds() >= enough).then_some(())).await;
    }

    /// How many such requests have arrived from Steward. The suffix is of the path, without the query.
    pub fn requests(&self, method: &str, path_suffix: &str) -> usize {
        self.front.notes().requests.iter().filter(|request| request.is(method, path_suffix)).count()
    }

    pub fn request_bodies(&self, method: &str, path_suffix: &str) -> Vec<Value> {
        let notes = self.front.notes();
        notes.requests.iter().filter(|it| it.is(method, path_suffix)).map(|it| it.body.clone()).collect()
    }

    /// How many requests were answered with 304.
    pub fn not_modified(&self) -> usize {
        self.front.notes().not_modified
    }

    pub fn expire_tokens(&self) {
        self.front.notes().installation_tokens.clear();
    }

    /// The next such request takes effect and is never answered. The future resolves after the effect.
    pub fn withhold_answer(&self, method: &str, path_suffix: &str) -> impl Future<Output = ()> + use<> {
        self.withhold(method, path_suffix, true)
    }

    /// The next such request has no effect and is never answered. The future resolves once it has arrived.
    pub fn swallow(&self, method: &str, path_suffix: &str) -> impl Future<Output = ()> + use<> {
        self.withhold(method, path_suffix, false)
    }

    /// The next such requests have no effect, and get this answer.
    pub fn answer_next(
        &self,
        times: usize,
        method: &str,
        suffix: &str,
        status: u16,
        headers: &[(&str, &str)],
    ) {
        let headers: Vec<_> = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        for _ in 0..times {
            self.trap(method, suffix, false, Then::Answer(status, headers.clone()));
        }
    }

    /// The next such request takes effect, yet is answered with this status.
    pub fn fail_after_effect(&self, method: &str, path_suffix: &str, status: u16) {
        self.trap(method, path_suffix, true, Then::Answer(status, Vec::new()));
    }

    /// The next such request has no effect, yet is answered with this success.
    pub fn claim(&self, method: &str, path_suffix: &str, body: Value) {
        self.trap(method, path_suffix, false, Then::Claim(body));
    }

    /// Forgets the misbehaviour that is still to come.
    pub fn recover(&self) {
        self.front.notes().traps.clear();
    }

    fn withhold(&self, method: &str, suffix: &str, takes_effect: bool) -> impl Future<Output = ()> + use<> {
        let (moment, mut reached) = oneshot::channel();
        self.trap(method, suffix, takes_effect, Then::Withhold(moment));
        let what = format!("{method} {suffix}");
        async move { eventually(&what, async move || reached.try_recv().ok()).await }
    }

    fn trap(&self, method: &str, path_suffix: &str, takes_effect: bool, then: Then) {
        let trap = Trap { method: method.into(), path_suffix: path_suffix.into(), takes_effect, then };
        self.front.notes().traps.push(trap);
    }

    /// Any request by a person, at a path within the repository. It must succeed, and is not counted.
    pub async fn api(&self, login: &str, method: &str, path: &str, body: Value) -> Value {
        self.exchange(login, method, &format!("/repos/{}{path}", self.repo), body).await
    }

    async fn exchange(&self, login: &str, method: &str, target: &str, body: Value) -> Value {
        let answer =
            self.front.store.lock().await.exchange(&Caller::person(login), method, target, &body).await;
        assert!(answer.status < 300, "{login}: {method} {target}: {answer:?}");
        answer.body
    }
}

impl Drop for GitHub {
    fn drop(&mut self) {
        self.server.abort();
        if !std::thread::panicking() {
            let breaches = self.front.notes().breaches.clone();
            assert!(breaches.is_empty(), "requests that GitHub's description does not allow: {breaches:#?}");
        }
    }
}
