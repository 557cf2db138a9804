//! The part of the stand-in that takes code from a branch to a release: pull requests on real commits,
//! checks, workflows, deployments and alerts.

use std::collections::BTreeMap;

use chrono::Utc;
use serde_json::{Value, json};

use super::history::History;
use super::store::{Answer, BOT, Caller, Store, stamp, text};

#[derive(Default)]
pub struct Delivery {
    pub history: Option<History>,
    /// By number: each pull request's real head, and its merge commit.
    pulls: BTreeMap<u64, (Value, Option<String>)>,
    checks: Vec<Value>,
    /// What a test has put there, by path within the repository. The newest of a list comes first.
    pub placed: BTreeMap<String, Value>,
}

fn refusal(status: u16, why: &str) -> Option<Answer> {
    Some(Answer::new(status, json!({ "message": why })))
}

impl Store {
    /// Notices what has been pushed since the last look, and puts it down to `login`.
    pub async fn notice_pushes(&mut self, login: &str) {
        let Delivery { history: Some(history), pulls, .. } = &mut self.delivery else { return };
        let moves = history.moves();
        for (number, (head, _)) in pulls.iter_mut().filter(|(_, (_, merged))| merged.is_none()) {
            if let Some((.., Some(after))) = moves.iter().find(|(branch, ..)| head["ref"] == *branch) {
                history.set(&format!("refs/pull/{number}/head"), after);
                head["sha"] = after.as_str().into();
            }
        }
        for (branch, before, after) in moves {
            let [before, after] = [before, after].map(|it| it.unwrap_or("0".repeat(40)));
            self.log_push(login, &branch, &before, &after).await;
        }
    }

    /// Puts the real commits into whatever the emulator says of pull requests.
    pub fn mend_pulls(&self, body: &mut Value) {
        if let Value::Array(pulls) = body {
            return pulls.iter_mut().for_each(|pull| self.mend_pulls(pull));
        }
        let known = body["number"].as_u64().and_then(|number| self.delivery.pulls.get(&number));
        if let Some((head, merged)) = known.filter(|_| body["head"].is_object()) {
            (body["head"]["sha"], body["merge_commit_sha"]) = (head["sha"].clone(), json!(merged));
        }
    }

    pub async fn read_delivery(&self, parts: &[&str], query: &BTreeMap<String, String>) -> Option<Answer> {
        let Delivery { history, checks, placed, .. } = &self.delivery;
        let is = |run: &Value, field: &str, parameter: &str| {
            query.get(parameter).is_none_or(|it| run[field] == *it)
        };
        let found = match (parts, history) {
            _ if placed.contains_key(&parts.join("/")) => placed[&parts.join("/")].clone(),
            (["deployments"] | [_, "alerts"], _) => json!([]),
            (["actions", "runs"], _) => {
                let runs = self.workflow_runs.iter().filter(|run| is(run, "status", "status"));
                json!({ "workflow_runs": Value::from_iter(runs.cloned()) })
            }
            (["actions", "runs", id], _) => {
                self.workflow_runs.iter().find(|run| run["id"].as_u64() == id.parse().ok())?.clone()
            }
            (["actions", "workflows", file, "runs"], _) => {
                let runs =
                    self.workflow_runs.iter().filter(|run| run["path"] == *file && is(run, "event", "event"));
                json!({ "workflow_runs": Value::from_iter(runs.cloned()) })
            }
            (_, None) => return None,
            (["check-runs", id], _) => {
                checks.iter().find(|run| run["id"].as_u64() == id.parse().ok())?.clone()
            }
            (["commits", name, "check-runs"], Some(history)) => {
                let commit = history.commit(name)?;
                let wanted = |run: &&Value| {
                    run["head_sha"] == commit && is(run, "name", "check_name") && is(run, "status", "status")
                };
                let mut runs: Vec<_> = checks.iter().rev().filter(wanted).collect();
                let mut names = std::collections::HashSet::new();
                runs.retain(|run| {
                    names.insert(text(&run["name"])) || query.get("filter").is_some_and(|it| it == "all")
                });
                json!({ "check_runs": runs })
            }
            (["pulls", number, "files"], Some(history)) => {
                let pull = self.get(&format!("/pulls/{number}")).await;
                history.files(text(&pull["base"]["ref"]), text(&pull["head"]["sha"])).into()
            }
            (_, Some(history)) => return history.read(parts, query),
        };
        Some(Answer::new(200, found))
    }

    /// The writes that need real commits, or GitHub's rules where the emulator has none.
    pub async fn write_delivery(
        &mut self,
        by: &Caller,
        method: &str,
        target: &str,
        parts: &[&str],
        body: &Value,
    ) -> Option<Answer> {
        let history = self.delivery.history.as_ref()?;
        let answer = match (method, parts) {
            ("POST", ["pulls"]) => {
                let Some(head) = history.commit(text(&body["head"])) else {
                    return refusal(422, "Validation Failed");
                };
                let mut answer = self.forward(by, method, target, body).await;
                let number = answer.body["number"].as_u64().unwrap();
                history.set(&format!("refs/pull/{number}/head"), &head);
                self.delivery.pulls.insert(number, (json!({ "ref": body["head"], "sha": head }), None));
                self.mend_pulls(&mut answer.body);
                answer
            }
            ("PUT", ["pulls", number, "merge"]) => {
                let pull = self.get(&format!("/pulls/{number}")).await;
                if body["sha"].is_string() && body["sha"] != pull["head"]["sha"] {
                    return refusal(409, "Head branch was modified");
                }
                let mut answer = self.forward(by, method, target, &json!({})).await;
                let commit = history.merge(&pull);
                answer.body["sha"] = commit.as_str().into();
                self.delivery.pulls.get_mut(&number.parse().unwrap()).unwrap().1 = Some(commit);
                answer
            }
            ("POST", ["pulls", number, "reviews"]) => {
                let (pull, mut review) = (self.get(&format!("/pulls/{number}")).await, body.clone());
                if pull["user"]["login"] == by.login && review["event"] != "COMMENT" {
                    return refusal(422, "Can not request changes on or approve your own pull request");
                }
                for comment in review["comments"].as_array_mut().into_iter().flatten() {
                    if !history.takes(&pull, comment) {
                        return refusal(422, "Line could not be resolved");
                    }
                    comment["position"] = comment["line"].clone();
                }
                self.forward(by, method, target, &review).await
            }
            ("POST", ["check-runs"]) => {
                let mut run = body.clone();
                run["id"] = (self.delivery.checks.len() + 1).into();
                run["app"] = json!({ "slug": if by.login == BOT { "steward" } else { "github-actions" } });
                run["completed_at"] = json!((run["status"] == "completed").then(|| stamp(Utc::now())));
                self.delivery.checks.push(run.clone());
                Answer::new(201, run)
            }
            ("POST", ["releases"]) => {
                let tag = format!("refs/tags/{}", text(&body["tag_name"]));
                if history.commit(&tag).is_none() {
                    history.set(&tag, text(&body["target_commitish"]));
                }
                self.forward(by, method, target, body).await
            }
            ("POST", ["git", "refs"]) => {
                history.set(text(&body["ref"]), text(&body["sha"]));
                Answer::new(201, body.clone())
            }
            ("DELETE", ["git", "refs", name]) => {
                history.git(&["update-ref", "-d", &format!("refs/{name}")]).unwrap();
                Answer::new(204, Value::Null)
            }
            ("POST", ["actions", "workflows", file, "dispatches"]) => {
                let (id, name) = (self.workflow_runs.len() + 1, text(&body["ref"]));
                let run = json!({
                    "id": id, "path": file, "event": "workflow_dispatch", "status": "queued",
                    "head_branch": name.splitn(3, '/').last(), "head_sha": history.commit(name),
                    "actor": self.user(&by.login).await, "created_at": stamp(Utc::now()),
                });
                self.add_workflow_run(run);
                match body["return_run_details"] == true {
                    true => Answer::new(200, json!({ "workflow_run_id": id })),
                    false => Answer::new(204, Value::Null),
                }
            }
            _ => return None,
        };
        self.notice_pushes(&by.login).await;
        Some(answer)
    }
}
