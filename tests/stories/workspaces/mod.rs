//! Agents that work on files, in real sandboxes.
//!
//! Whatever a command must not reach is a canary that the test made, and whatever must hit a limit would end
//! harmlessly by itself without it.

mod confinement;
mod files;
mod git;
mod lasting;
mod network;

use std::ops::Deref;
use std::path::PathBuf;

use serde_json::{Value, json};
use sqlx::ConnectOptions;

use crate::support::model::calls;
use crate::support::world::{World, ran, steward};

const GRANTS: &str = "grants: { allow: [workspace.*, git.*, http.get], tainted: ok, disclose: ok }";

type Call = (&'static str, Value);

/// A world with one agent, `dev`, whom the operator talks to.
struct Shop(World);

impl Deref for Shop {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl Shop {
    async fn new(sections: &str) -> Self {
        let shop = Self(World::new().await);
        shop.configure(sections);
        shop.dev(GRANTS);
        shop
    }

    async fn started(sections: &str) -> Self {
        let shop = Self::new(sections).await;
        shop.start().await;
        shop
    }

    fn dev(&self, settings: &str) {
        self.define("dev", &format!("on: [mention, webhook.alerts]\n{settings}"));
    }

    /// Has the agent make these calls in one turn, and gives their results.
    async fn work<const N: usize>(&self, turn: [Call; N]) -> [String; N] {
        self.model.answers(calls(&turn)).says("Done.");
        self.chat("Go on.").await;
        self.results()
    }

    /// As [`Self::work`], on a node of its own that has these variables.
    async fn work_with<const N: usize>(&self, variables: &[(&str, &str)], turn: [Call; N]) -> [String; N] {
        self.model.answers(calls(&turn)).says("Done.");
        self.chat_with(variables, "Go on.").await;
        self.results()
    }

    async fn chat_with(&self, variables: &[(&str, &str)], line: &str) {
        let mut chat = steward(self.dir.path());
        chat.env("DATABASE_URL", self.db.connect_options().to_url_lossy().as_str())
            .envs(variables.iter().copied());
        let ran = ran(chat.arg("chat"), line).await;
        assert!(ran.ok, "{}", ran.err);
    }

    /// The results that the model was last given.
    fn results<const N: usize>(&self) -> [String; N] {
        let request = self.model.last();
        let fresh = request.messages().rsplit(|message| message["role"] == "assistant").next().unwrap();
        let results = fresh.iter().filter(|message| message["role"] == "tool");
        let results: Vec<_> =
            results.map(|message| self.tidy(message["content"].as_str().unwrap())).collect();
        results.try_into().unwrap_or_else(|_| panic!("not {N} results:\n{}", request.news()))
    }

    /// Has the agent start on these calls, in a task of its own.
    async fn begin(&self, turn: &[Call]) {
        self.model.answers(calls(turn));
        self.alert(&crate::support::unique("alert"), json!("Go on.")).await;
    }

    /// Where the first node has a workspace's files, if it has.
    fn files(&self, workspace: &str) -> Option<PathBuf> {
        let copy = std::fs::read_dir(self.path(".steward/workspaces").join(workspace)).ok()?.next()?;
        Some(copy.ok()?.path().join("files"))
    }

    /// A call by which a task reads a stranger's words.
    fn read_stranger(&self) -> Call {
        ("http_get", json!({ "url": self.web.url("/say?hello") }))
    }
}

fn run(command: &str) -> Call {
    ("workspace_run", json!({ "command": command }))
}

fn read(path: &str) -> Call {
    ("workspace_read", json!({ "path": path }))
}

fn write(path: &str, content: &str) -> Call {
    ("workspace_write", json!({ "path": path, "content": content }))
}

/// The data of a result, which a remark of the runtime's may follow.
fn data(result: &str) -> Value {
    result
        .lines()
        .rev()
        .find_map(|line| serde_json::from_str(line).ok())
        .unwrap_or_else(|| panic!("no data in {result}"))
}

/// What a command that succeeded printed.
#[track_caller]
fn output(result: &str) -> String {
    assert!(result.starts_with("X-n succeeded."), "{result}");
    data(result)["output"].as_str().unwrap().trim().into()
}
