//! What people do with real commits, and what CI and the scanners report.

use std::path::Path;

use serde_json::{Value, json};

use super::history::{History, git};
use super::store::{OWNER, text};
use super::{GitHub, Pull};

impl GitHub {
    /// From now on the commits are those of a bare repository, which is made if need be. What is pushed
    /// there is the bot's doing.
    pub async fn keep_code_in(&self, folder: &Path) {
        let mut history = History { folder: folder.into(), branches: Default::default() };
        history.git(&["init", "--bare", "--initial-branch=main"]).unwrap();
        history.moves();
        self.front.store.lock().await.delivery.history = Some(history);
    }

    /// Has somebody push a commit with these files to a branch, which starts from `main` if it is new.
    pub async fn commit(&self, login: &str, branch: &str, files: &[(&str, &[u8])]) -> String {
        let mut store = self.front.store.lock().await;
        let (history, work) = (store.delivery.history.as_ref().unwrap(), tempfile::tempdir().unwrap());
        let run = |args: &[&str]| git(work.path(), args).unwrap_or_else(|| panic!("git {args:?}"));
        run(&["clone", history.folder.to_str().unwrap(), "."]);
        if let Some(start) = history.commit(branch).or(history.commit("main")) {
            run(&["checkout", "--detach", &start]);
        }
        for (path, content) in files {
            std::fs::create_dir_all(work.path().join(path).parent().unwrap()).unwrap();
            std::fs::write(work.path().join(path), content).unwrap();
        }
        run(&["add", "."]);
        run(&["commit", "-m", &format!("Change {}", files[0].0)]);
        run(&["push", "origin", &format!("HEAD:refs/heads/{branch}")]);
        let head = history.commit(branch).unwrap();
        store.notice_pushes(login).await;
        head
    }

    /// From a branch of real commits, into `main`.
    pub async fn open_pull_from(&self, login: &str, branch: &str) -> Pull {
        let pull = self
            .api(login, "POST", "/pulls", json!({ "title": "Fix", "head": branch, "base": "main" }))
            .await;
        Pull { number: pull["number"].as_u64().unwrap(), head: text(&pull["head"]["sha"]).into() }
    }

    /// Runs git in the bare repository, and gives what it printed if it succeeded.
    pub async fn git(&self, args: &[&str]) -> Option<String> {
        let mut store = self.front.store.lock().await;
        store.forget_reads();
        store.delivery.history.as_ref().unwrap().git(args)
    }

    /// A finished job of Actions on a real commit. Gives the id of its check.
    pub async fn finish_job(&self, head: &str, name: &str, conclusion: &str) -> u64 {
        let run = json!({ "name": name, "head_sha": head, "status": "completed", "conclusion": conclusion });
        self.api(OWNER, "POST", "/check-runs", run).await["id"].as_u64().unwrap()
    }

    /// Has GitHub answer with this at a path within the repository, such as `deployments`.
    /// A `location` is a redirect.
    pub async fn place(&self, path: &str, answer: Value) {
        let mut store = self.front.store.lock().await;
        store.forget_reads();
        store.delivery.placed.insert(path.into(), answer);
    }
}
