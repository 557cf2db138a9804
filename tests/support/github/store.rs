//! The emulator, with its gaps filled for one repository.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};

use super::delivery::Delivery;
use crate::support::server;

pub const OWNER: &str = "acme";
pub const BOT: &str = "steward[bot]";

/// The login behind a request, and the token that the emulator knows it by.
#[derive(Clone)]
pub struct Caller {
    pub login: String,
    pub token: String,
}

impl Caller {
    pub fn person(login: &str) -> Self {
        Self { login: login.into(), token: format!("{login}-{}", rand::random::<u8>()) }
    }
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub status: u16,
    pub body: Value,
    pub link: Option<String>,
}

impl Answer {
    pub fn new(status: u16, body: Value) -> Self {
        Self { status, body, link: None }
    }
}

#[derive(Default)]
pub struct Store {
    http: reqwest::Client,
    repo: String,
    /// Every write passes through here, so reads stay true until the next. That spares the emulator's quota.
    reads: HashMap<String, Answer>,
    /// By id. The emulator takes a repository's lists of comments for issues of that name, and finds none.
    comments: BTreeMap<u64, Value>,
    issue_events: Vec<Value>,
    activity: Vec<Value>,
    /// Who last edited what, by node id.
    edits: HashMap<String, Value>,
    /// By path, such as `issues/comments/7`, or by node id.
    pub reactions: BTreeMap<String, Vec<String>>,
    pub workflow_runs: Vec<Value>,
    pub delivery: Delivery,
}

impl Store {
    pub fn new(http: reqwest::Client, repo: &str) -> Self {
        Self { http, repo: repo.into(), ..Self::default() }
    }

    /// Answers as GitHub would. `target` is a path and query.
    pub async fn exchange(&mut self, caller: &Caller, method: &str, target: &str, body: &Value) -> Answer {
        let path = target.split('?').next().unwrap();
        let inside = path.strip_prefix(&format!("/repos/{}/", self.repo));
        let decoded: Vec<_> =
            inside.unwrap_or(path).split('/').map(|part| part.replace("%2F", "/")).collect();
        let parts: Vec<_> = decoded.iter().map(String::as_str).collect();
        // What an App reads as itself is never remembered, so that its JWT is checked each time.
        if method == "GET" && caller.token.starts_with("eyJ") {
            return self.forward(caller, method, target, body).await;
        }
        if method == "GET" {
            let key = format!("{} {target}", caller.login);
            // Every round of polling starts with the repository itself.
            if inside.is_none() || !self.reads.contains_key(&key) {
                self.notice_pushes(BOT).await;
            }
            if !self.reads.contains_key(&key) {
                let answer = self.read(caller, target, &parts).await;
                self.reads.insert(key.clone(), answer);
            }
            return self.reads[&key].clone();
        }
        self.reads.clear();
        self.notice_pushes(BOT).await;
        match parts[..] {
            ["", "graphql"] => self.graphql(caller, body).await,
            [ref subject @ .., "reactions"] => {
                let new = self.react(subject.join("/"), body["content"].as_str().unwrap());
                Answer::new(if new { 201 } else { 200 }, body.clone())
            }
            _ => self.write(caller, method, target, &parts, body).await,
        }
    }

    pub fn forget_reads(&mut self) {
        self.reads.clear();
    }

    pub fn add_workflow_run(&mut self, run: Value) {
        self.reads.clear();
        self.workflow_runs.insert(0, run);
    }

    async fn read(&self, caller: &Caller, target: &str, parts: &[&str]) -> Answer {
        if let Some(answer) = self.read_delivery(parts, &query(target)).await {
            return answer;
        }
        let newest_first = |log: &[Value]| log.iter().rev().cloned().collect();
        let filled = match *parts {
            ["", "installation", "repositories"] => {
                json!({ "total_count": 1, "repositories": [self.get("").await] })
            }
            ["issues", "comments"] => return self.comments_with("issue_url", target),
            ["pulls", "comments"] => return self.comments_with("pull_request_url", target),
            ["issues", "events"] => newest_first(&self.issue_events),
            ["issues", number, "events"] => {
                let of_it = |event: &&Value| event["issue"]["number"].as_u64() == number.parse().ok();
                self.issue_events.iter().filter(of_it).cloned().collect()
            }
            ["activity"] => {
                let branch = query(target).remove("ref").map(|branch| format!("refs/heads/{branch}"));
                let of_it = |push: &&Value| branch.as_ref().is_none_or(|branch| push["ref"] == *branch);
                self.activity.iter().rev().filter(of_it).cloned().collect()
            }
            ["commits", _, "status"] => json!({ "state": "pending", "statuses": [] }),
            ["pulls", number, "files"] => {
                let pull = self.get(&format!("/pulls/{number}")).await;
                let range =
                    format!("/compare/{}...{}", text(&pull["base"]["sha"]), text(&pull["head"]["sha"]));
                self.get(&range).await["files"].take()
            }
            ["issues", number] => self.thread(number).await,
            _ => Value::Null,
        };
        if !filled.is_null() {
            return Answer::new(200, filled);
        }
        let mut answer = self.forward(caller, "GET", target, &Value::Null).await;
        if let ["collaborators", login, "permission"] = *parts {
            let user = self.user(login).await;
            if answer.status == 404 && user["id"].is_u64() {
                answer = Answer::new(200, json!({ "permission": "read", "role_name": "read", "user": user }));
            } else if answer.body["permission"] == "push" {
                answer.body["permission"] = "write".into();
            }
        }
        answer
    }

    /// One page of the comments that have this field, most recently updated first.
    fn comments_with(&self, field: &str, target: &str) -> Answer {
        let mut url = reqwest::Url::parse(&format!("{}{target}", server("GITHUB_EMULATOR"))).unwrap();
        let mut query: BTreeMap<_, _> = url.query_pairs().into_owned().collect();
        assert_eq!(
            [&query["sort"], &query["direction"]],
            ["updated", "desc"],
            "the only order that is filled in"
        );
        let updated = |comment: &Value| text(&comment["updated_at"]).parse::<DateTime<Utc>>().unwrap();
        let since: DateTime<Utc> = query["since"].parse().unwrap();
        let mut all: Vec<_> =
            self.comments.values().filter(|it| it[field].is_string() && updated(it) >= since).collect();
        all.sort_by_key(|comment| std::cmp::Reverse(updated(comment)));

        let number = |name: &str, default: usize| query.get(name).map_or(default, |it| it.parse().unwrap());
        let (page, size) = (number("page", 1), number("per_page", 30));
        query.insert("page".into(), (page + 1).to_string());
        url.query_pairs_mut().clear().extend_pairs(query);
        let link = (all.len() > page * size).then(|| format!("<{url}>; rel=\"next\""));
        Answer {
            status: 200,
            body: all.into_iter().skip((page - 1) * size).take(size).cloned().collect(),
            link,
        }
    }

    async fn write(
        &mut self,
        by: &Caller,
        method: &str,
        target: &str,
        parts: &[&str],
        body: &Value,
    ) -> Answer {
        let number = match *parts {
            ["issues" | "pulls", number, ..] if !parts.contains(&"comments") => Some(number),
            _ => None,
        };
        let before = match number {
            Some(number) => self.thread(number).await,
            None => Value::Null,
        };
        let mut answer = match self.write_delivery(by, method, target, parts, body).await {
            Some(answer) => answer,
            None => self.forward(by, method, target, &assignable(body)).await,
        };
        if let (["pulls", _, "merge"], 422) = (parts, answer.status) {
            answer.status = if text(&answer.body["message"]).contains("out of date") { 409 } else { 405 };
        }
        if answer.status >= 300 {
            return answer;
        }
        if parts.contains(&"comments") {
            match answer.body["id"].as_u64() {
                Some(id) => self.comments.insert(id, answer.body.clone()),
                None => self.comments.remove(&parts[2].parse().unwrap()),
            };
        }
        let actor = self.user(&by.login).await;
        if method == "PATCH" && body.get("body").is_some() {
            let edit = json!({ "lastEditedAt": answer.body["updated_at"], "editor": {
                "login": actor["login"], "databaseId": actor["id"] } });
            self.edits.insert(text(&answer.body["node_id"]).into(), edit);
        }
        if let Some(number) = number {
            let after = self.thread(number).await;
            self.log_changes(&before, &after, &actor);
        }
        answer
    }

    /// GitHub stamps an entry in the log and the issue apart, so here too they differ a little.
    fn log_changes(&mut self, before: &Value, after: &Value, actor: &Value) {
        let mut changes = Vec::new();
        for (list, field, added, removed) in [
            ("labels", "label", "labeled", "unlabeled"),
            ("assignees", "assignee", "assigned", "unassigned"),
            ("requested_reviewers", "requested_reviewer", "review_requested", "review_request_removed"),
        ] {
            let [old, new] = [before, after].map(|it| it[list].as_array().map_or(&[][..], Vec::as_slice));
            changes.extend(new.iter().filter(|it| !old.contains(it)).map(|it| (added, field, it)));
            changes.extend(old.iter().filter(|it| !new.contains(it)).map(|it| (removed, field, it)));
        }
        if before["state"] != after["state"] {
            changes.push((
                if after["state"] == "closed" { "closed" } else { "reopened" },
                "label",
                &Value::Null,
            ));
        }
        let time = text(&after["updated_at"]).parse::<DateTime<Utc>>().unwrap() + TimeDelta::milliseconds(1);
        for (event, field, detail) in changes {
            let id = self.issue_events.len() + 1;
            self.issue_events.push(json!({
                "id": id, "event": event, field: detail, "actor": actor, "issue": after,
                "created_at": stamp(time),
            }));
        }
    }

    pub async fn log_push(&mut self, login: &str, branch: &str, before: &str, after: &str) {
        self.reads.clear();
        let kind = match [before, after].map(|it| it.bytes().all(|digit| digit == b'0')) {
            [true, _] => "branch_creation",
            [_, true] => "branch_deletion",
            _ => "push",
        };
        self.activity.push(json!({
            "id": self.activity.len() + 1, "ref": format!("refs/heads/{branch}"),
            "before": before, "after": after,
            "activity_type": kind, "actor": self.user(login).await, "timestamp": stamp(Utc::now()),
        }));
    }

    fn react(&mut self, subject: String, content: &str) -> bool {
        let reactions = self.reactions.entry(subject).or_default();
        let new = !reactions.iter().any(|it| it == content);
        reactions.extend(new.then(|| content.into()));
        new
    }

    async fn graphql(&mut self, by: &Caller, request: &Value) -> Answer {
        let id = text(&request["variables"]["id"]);
        let data = if text(&request["query"]).contains("addReaction") {
            self.react(id.into(), "eyes");
            json!({ "addReaction": {} })
        } else if text(&request["query"]).contains("pullRequestId") {
            let pulls = self.get("/pulls").await;
            let pull = pulls.as_array().unwrap().iter().find(|pull| pull["node_id"] == id).unwrap();
            let draft = json!({ "draft": text(&request["query"]).contains("convertPullRequestToDraft") });
            self.forward(by, "PATCH", &format!("/repos/{}/pulls/{}", self.repo, pull["number"]), &draft)
                .await;
            json!({})
        } else {
            json!({ "node": self.edits.get(id).unwrap_or(&json!({ "lastEditedAt": null, "editor": null })) })
        };
        Answer::new(200, json!({ "data": data }))
    }

    /// Gives one of the emulator's webhooks the name and shape that GitHub gives it.
    pub async fn mend_webhook(&self, mut event: String, mut payload: Value) -> (String, Value) {
        if let Some(number) = payload["issue"]["number"].as_u64() {
            if payload["issue"].get("head").is_some() {
                event = "pull_request".into();
                payload["pull_request"] = payload.as_object_mut().unwrap().remove("issue").unwrap();
            } else if let Some(link) = self.thread(&number.to_string()).await.get("pull_request") {
                payload["issue"]["pull_request"] = link.clone();
            }
        }
        (event, payload)
    }

    /// An issue, or a pull request seen as one; null if there is neither.
    async fn thread(&self, number: &str) -> Value {
        let issue = self.get(&format!("/issues/{number}")).await;
        if issue["id"].is_u64() {
            return issue;
        }
        let mut pull = self.get(&format!("/pulls/{number}")).await;
        if !pull["id"].is_u64() {
            return Value::Null;
        }
        pull["pull_request"] = json!({ "url": pull["url"], "merged_at": pull["merged_at"] });
        pull.as_object_mut().unwrap().retain(|key, _| !matches!(key.as_str(), "head" | "base"));
        pull
    }

    pub async fn user(&self, login: &str) -> Value {
        self.forward(&Caller::person(OWNER), "GET", &format!("/users/{login}"), &Value::Null).await.body
    }

    pub async fn get(&self, path: &str) -> Value {
        let target = format!("/repos/{}{path}", self.repo);
        self.forward(&Caller::person(OWNER), "GET", &target, &Value::Null).await.body
    }

    pub async fn forward(&self, caller: &Caller, method: &str, target: &str, body: &Value) -> Answer {
        let emulator = server("GITHUB_EMULATOR");
        let mut request = self.http.request(method.parse().unwrap(), format!("{emulator}{target}"));
        if !body.is_null() {
            request = request.json(body);
        }
        let response = request.bearer_auth(&caller.token).send().await.expect("the emulator answers");
        let mut answer = Answer {
            status: response.status().as_u16(),
            link: response.headers().get("link").map(|link| link.to_str().unwrap().into()),
            body: response.json().await.unwrap_or_default(),
        };
        self.mend_pulls(&mut answer.body);
        answer
    }
}

fn query(target: &str) -> BTreeMap<String, String> {
    reqwest::Url::parse(&format!("http://github.invalid{target}"))
        .unwrap()
        .query_pairs()
        .into_owned()
        .collect()
}

/// GitHub silently passes over an assignee who has no access.
fn assignable(body: &Value) -> Value {
    let mut body = body.clone();
    if let Some(Value::Array(logins)) = body.get_mut("assignees") {
        logins.retain(|login| login != "mallory");
    }
    body
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn stamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}
