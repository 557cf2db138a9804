//! The GitHub adapter, against the emulator.

mod config;
mod files;
mod polling;
mod tools;
mod voice;
mod webhooks;

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{Channel, Event, Fault, Host, Receipt, Response, Tool};
use tokio::task::JoinSet;

use crate::support::github::{GitHub, signature};
use crate::support::seam::{MemoryInbox, attempt, call};

fn channel(toml: &str) -> Result<Channel, String> {
    #[derive(Deserialize)]
    struct File {
        github: steward_github::Config,
    }
    let file: File = toml::from_str(toml).map_err(|error| error.message().to_owned())?;
    file.github.channel(&mut Host::new("steward", Path::new(".")))
}

/// The adapter between a GitHub and an inbox.
struct Rig {
    github: GitHub,
    channel: Channel,
    inbox: MemoryInbox,
    listener: JoinSet<()>,
    hook_server: JoinSet<()>,
}

impl Rig {
    async fn start() -> Self {
        Self::with(GitHub::config).await
    }

    async fn with(config: impl FnOnce(&GitHub) -> String) -> Self {
        let github = GitHub::start().await;
        let channel = channel(&config(&github)).unwrap();
        let (listener, hook_server) = Default::default();
        Self { github, channel, inbox: MemoryInbox::default(), listener, hook_server }
    }

    /// Starts the poller and, like the core, starts it again after a fault. Returns after a whole round.
    async fn poll(&mut self) {
        let (listener, inbox) = (self.channel.listeners["poll"].clone(), self.inbox.clone());
        self.listener.spawn(async move {
            loop {
                listener.listen(&inbox).await.unwrap_err();
                tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            }
        });
        self.github.polled().await;
    }

    async fn stop_polling(&mut self) {
        self.listener.shutdown().await;
    }

    async fn take_webhooks(&mut self) {
        let (hook, inbox) = (self.channel.hooks["github"].clone(), self.inbox.clone());
        let receive = async move |headers, body| {
            let mut request = steward_api::Request::new(body);
            *request.headers_mut() = headers;
            hook.receive(request, &inbox).await
        };
        let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        self.github.send_webhooks_to(&format!("http://{}", socket.local_addr().unwrap())).await;
        let routes = axum::Router::new().fallback(receive);
        self.hook_server.spawn(async { axum::serve(socket, routes).await.unwrap() });
    }

    async fn receive(&self, headers: &[(&str, &str)], body: &str) -> Response {
        let request =
            headers.iter().fold(axum::http::Request::builder(), |it, &(name, value)| it.header(name, value));
        self.channel.hooks["github"].receive(request.body(body.to_owned().into()).unwrap(), &self.inbox).await
    }

    async fn receive_signed(&self, event: &str, body: &str) -> Response {
        self.receive(&[("x-github-event", event), ("x-hub-signature-256", &signature(body.as_bytes()))], body)
            .await
    }

    fn events(&self) -> Vec<Event> {
        self.inbox.received().events.clone()
    }

    /// The one event of this kind.
    fn event(&self, kind: &str) -> Event {
        let mut events: Vec<_> = self.events().into_iter().filter(|event| event.kind == kind).collect();
        assert_eq!(events.len(), 1, "{kind} among {:?}", self.kinds());
        events.remove(0)
    }

    fn kinds(&self) -> Vec<String> {
        self.events().into_iter().map(|event| event.kind).collect()
    }

    /// The text of each message so far.
    fn texts(&self) -> Vec<String> {
        self.events().into_iter().filter_map(|event| Some(event.message?.text)).collect()
    }

    fn tool(&self, verb: &str) -> &Arc<dyn Tool> {
        self.channel.tools.iter().find(|tool| tool.spec().name == format!("github.{verb}")).unwrap()
    }

    fn args(&self, mut args: Value) -> Value {
        args["repo"] = json!(self.github.repo());
        args
    }

    async fn perform(&self, verb: &str, args: Value) -> Result<Receipt, Fault> {
        self.tool(verb).perform(&call(self.args(args)), &attempt()).await
    }
}

#[track_caller]
fn assert_says(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} does not say {part:?}");
}
