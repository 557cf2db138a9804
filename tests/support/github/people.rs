//! What people do and see in the repository.

use std::time::Duration;

use chrono::Utc;
use serde_json::{Value, json};

use super::GitHub;
use super::store::{OWNER, stamp, text};
use crate::support::unique;

pub struct Pull {
    pub number: u64,
    pub head: String,
}

impl GitHub {
    pub async fn make_private(&self) {
        self.api(OWNER, "PATCH", "", json!({ "private": true })).await;
    }

    /// Gives its number.
    pub async fn open_issue(&self, login: &str, title: &str, body: &str) -> u64 {
        let issue = self.api(login, "POST", "/issues", json!({ "title": title, "body": body })).await;
        issue["number"].as_u64().unwrap()
    }

    /// From a new branch that adds one file, into `main`.
    pub async fn open_pull(&self, login: &str, title: &str) -> Pull {
        let branch = unique("topic");
        let base = self.get("/git/ref/heads/main").await["object"]["sha"].take();
        self.api(OWNER, "POST", "/git/refs", json!({ "ref": format!("refs/heads/{branch}"), "sha": base }))
            .await;
        let file = json!({ "branch": branch, "message": title, "content": "SGVsbG8K" });
        self.api(OWNER, "PUT", &format!("/contents/{branch}/notes.txt"), file).await;
        let pull = self
            .api(login, "POST", "/pulls", json!({ "title": title, "head": branch, "base": "main" }))
            .await;
        let head = text(&pull["head"]["sha"]);
        self.front.store.lock().await.log_push(OWNER, &branch, text(&base), head).await;
        Pull { number: pull["number"].as_u64().unwrap(), head: head.into() }
    }

    /// Has erin add a commit to a pull request, and gives the new head.
    pub async fn push(&self, number: u64) -> String {
        let path = format!("/pulls/{number}");
        let before = self.get(&path).await["head"]["sha"].take();
        // The only way to move a head in the emulator, which sends no webhook for it.
        self.api("erin", "PUT", &format!("{path}/update-branch"), json!({})).await;
        let pull = self.get(&path).await;
        let after = text(&pull["head"]["sha"]);
        let sender = {
            let mut store = self.front.store.lock().await;
            store.log_push("erin", text(&pull["head"]["ref"]), text(&before), after).await;
            store.user("erin").await
        };
        let payload = json!({
            "action": "synchronize", "number": number, "before": before, "after": after,
            "pull_request": pull, "repository": self.get("").await, "sender": sender,
        });
        self.front.deliver("pull_request", &payload).await;
        after.into()
    }

    /// Gives the comment's id.
    pub async fn comment(&self, login: &str, number: u64, body: &str) -> u64 {
        let comment =
            self.api(login, "POST", &format!("/issues/{number}/comments"), json!({ "body": body })).await;
        comment["id"].as_u64().unwrap()
    }

    pub async fn edit(&self, login: &str, comment: u64, body: &str) {
        // An edit shows only in a later timestamp.
        tokio::time::sleep(Duration::from_millis(60)).await;
        self.api(login, "PATCH", &format!("/issues/comments/{comment}"), json!({ "body": body })).await;
    }

    pub async fn label(&self, login: &str, number: u64, name: &str) {
        self.api(login, "POST", &format!("/issues/{number}/labels"), json!({ "labels": [name] })).await;
    }

    pub async fn unlabel(&self, login: &str, number: u64, name: &str) {
        self.api(login, "DELETE", &format!("/issues/{number}/labels/{name}"), Value::Null).await;
    }

    /// Closes an issue, or a pull request without merging it.
    pub async fn close(&self, login: &str, number: u64) {
        let is_pull = self.get(&format!("/issues/{number}")).await.get("pull_request").is_some();
        let path = format!("/{}/{number}", if is_pull { "pulls" } else { "issues" });
        self.api(login, "PATCH", &path, json!({ "state": "closed" })).await;
    }

    /// The verdict is `APPROVE`, `REQUEST_CHANGES` or `COMMENT`.
    pub async fn review(&self, login: &str, number: u64, verdict: &str, body: &str) {
        let review = json!({ "event": verdict, "body": body });
        self.api(login, "POST", &format!("/pulls/{number}/reviews"), review).await;
    }

    pub async fn finish_check(&self, head: &str, name: &str, conclusion: &str) {
        let run = self.api(OWNER, "POST", "/check-runs", json!({ "name": name, "head_sha": head })).await;
        let end = json!({ "status": "completed", "conclusion": conclusion });
        self.api(OWNER, "PATCH", &format!("/check-runs/{}", run["id"]), end).await;
    }

    /// The emulator has no way to make a workflow, so the run is the stand-in's own.
    pub async fn finish_workflow(&self, head: &str, name: &str, conclusion: &str) {
        let (repository, now) = (self.get("").await, stamp(Utc::now()));
        let run = json!({
            "id": rand::random::<u32>(), "run_attempt": 1, "name": name, "head_sha": head,
            "status": "completed", "conclusion": conclusion, "created_at": now, "updated_at": now,
            "head_repository": repository, "pull_requests": [],
        });
        self.front.store.lock().await.add_workflow_run(run.clone());
        let payload = json!({ "action": "completed", "workflow_run": run, "repository": repository });
        self.front.deliver("workflow_run", &payload).await;
    }

    /// Each comment's author and text, without the hidden marker that starts Steward's.
    pub async fn comments(&self, number: u64) -> Vec<(String, String)> {
        let comments = self.get(&format!("/issues/{number}/comments?per_page=100")).await;
        let read = |comment: &Value| {
            let body = text(&comment["body"]);
            let shown = body.strip_prefix("<!--").and_then(|rest| rest.split_once("-->\n"));
            (text(&comment["user"]["login"]).into(), shown.map_or(body, |(_, shown)| shown).into())
        };
        comments.as_array().unwrap().iter().map(read).collect()
    }

    /// Such as `eyes`.
    pub async fn reactions(&self, comment: u64) -> Vec<String> {
        let store = self.front.store.lock().await;
        store.reactions.get(&format!("issues/comments/{comment}")).cloned().unwrap_or_default()
    }

    pub async fn labels(&self, number: u64) -> Vec<String> {
        let labels = self.get(&format!("/issues/{number}/labels")).await;
        labels.as_array().unwrap().iter().map(|label| text(&label["name"]).into()).collect()
    }

    pub async fn is_merged(&self, number: u64) -> bool {
        self.get(&format!("/pulls/{number}")).await["merged"] == true
    }

    /// Reads a path within the repository.
    pub async fn get(&self, path: &str) -> Value {
        self.api(OWNER, "GET", path, Value::Null).await
    }
}
