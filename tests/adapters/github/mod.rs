//! The GitHub adapter, against the emulator.

mod code;
mod config;
mod delivery;
mod files;
mod polling;
mod tools;
mod undoing;
mod voice;
mod webhooks;

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{Call, Channel, Event, Fault, Host, Receipt, Response, Seen, Tool};
use tokio::task::JoinSet;

use crate::support::github::{GitHub, Pull, signature};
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
    code: tempfile::TempDir,
}

impl Rig {
    async fn start() -> Self {
        Self::with(GitHub::config).await
    }

    async fn with(config: impl FnOnce(&GitHub) -> String) -> Self {
        let github = GitHub::start().await;
        let channel = channel(&config(&github)).unwrap();
        let (listener, hook_server) = Default::default();
        Self {
            github,
            channel,
            inbox: MemoryInbox::default(),
            listener,
            hook_server,
            code: tempfile::tempdir().unwrap(),
        }
    }

    /// With real commits. On `main`, `notes.txt` holds the lines 1 to 20.
    async fn with_code() -> Self {
        let rig = Self::start().await;
        rig.github.keep_code_in(rig.code.path()).await;
        rig.github.commit("bob", "main", &[("notes.txt", notes().as_bytes())]).await;
        rig
    }

    /// From the branch `topic`, which changes line 10.
    async fn pull_by(&self, login: &str) -> Pull {
        self.github.commit("bob", "topic", &[("notes.txt", notes().replace("10", "ten").as_bytes())]).await;
        self.github.open_pull_from(login, "topic").await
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

    /// Performs a call, which is seen to be absent before and present after.
    async fn verified(&self, verb: &str, call: &Call) -> Value {
        let tool = self.tool(verb);
        assert!(matches!(tool.observe(call).await, Ok(Seen::Absent(_))), "{verb}");
        let receipt = tool.perform(call, &attempt()).await.unwrap();
        let done = Call { receipt: Some(receipt.data.clone()), ..call.clone() };
        assert_eq!(tool.observe(&done).await, Ok(Seen::Present(receipt.clone())));
        receipt.data
    }
}

fn notes() -> String {
    (1..=20).map(|line| format!("{line}\n")).collect()
}

#[track_caller]
fn assert_says(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} does not say {part:?}");
}
