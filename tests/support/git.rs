//! A real git remote for a test's [`GitHub`]: git's own HTTP back end, behind a check for Steward's token.
//!
//! The emulator keeps a history of its own. So a branch that is made here is made there too, with another
//! commit, and each pull request that is opened there gets its `refs/pull/N/head` here.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, Response, Uri};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use super::github::GitHub;
use super::world::http;
use super::{Served, server, unique};

pub struct Git {
    remote: Arc<Remote>,
    served: Served,
}

struct Remote {
    dir: TempDir,
    repo: String,
    /// The repository in the emulator.
    api: String,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    tokens: Vec<String>,
    pushes: usize,
    withholds: bool,
}

impl Git {
    /// With these files on `main`. One that starts with `#!` can be run.
    pub async fn start(github: &GitHub, files: &[(&str, &str)]) -> Self {
        let (repo, api) =
            (github.repo().to_owned(), format!("{}/repos/{}", server("GITHUB_EMULATOR"), github.repo()));
        let remote = Arc::new(Remote { dir: TempDir::new().unwrap(), repo, api, notes: Mutex::default() });
        git(remote.dir.path(), &["init", "--bare", "--initial-branch=main", remote.path().to_str().unwrap()]);
        let routes = axum::Router::new().fallback(serve).layer(DefaultBodyLimit::disable());
        let this = Self { served: Served::start(routes.with_state(remote.clone())).await, remote };
        this.commit("main", files).await;
        this
    }

    /// The line that points a `[github]` section here.
    pub fn config(&self) -> String {
        format!("git_url = {:?}\n", self.served.url)
    }

    /// Has a person commit these files to a branch, which starts from `main` if it is new. Gives the commit.
    pub async fn commit(&self, branch: &str, files: &[(&str, &str)]) -> String {
        let clone = TempDir::new().unwrap();
        let (dir, is_new) = (clone.path(), self.tip(branch).is_none());
        git(dir, &["clone", self.remote.path().to_str().unwrap(), "."]);
        if !is_new {
            git(dir, &["checkout", branch]);
        }
        for (path, text) in files {
            std::fs::create_dir_all(dir.join(path).parent().unwrap()).unwrap();
            std::fs::write(dir.join(path), text).unwrap();
            git(dir, &["add", if text.starts_with("#!") { "--chmod=+x" } else { "--" }, path]);
        }
        git(dir, &["commit", "--allow-empty", "--message", &format!("Change {branch}")]);
        git(dir, &["push", "origin", &format!("HEAD:refs/heads/{branch}")]);
        self.remote.share_branches().await;
        self.tip(branch).unwrap()
    }

    /// Opens a pull request into `main` from a new branch with these files. Gives its number.
    pub async fn open_pull(&self, github: &GitHub, login: &str, files: &[(&str, &str)]) -> u64 {
        let branch = unique("topic");
        self.commit(&branch, files).await;
        let pull = json!({ "title": "A change", "head": branch, "base": "main" });
        github.api(login, "POST", "/pulls", pull).await["number"].as_u64().unwrap()
    }

    pub fn tip(&self, branch: &str) -> Option<String> {
        let tip = self.git(&["for-each-ref", "--format=%(objectname)", &format!("refs/heads/{branch}")]);
        Some(tip).filter(|tip| !tip.is_empty())
    }

    /// What git prints in the remote, such as for `show BRANCH:FILE`.
    pub fn git(&self, args: &[&str]) -> String {
        git(&self.remote.path(), args)
    }

    /// Every token that has been shown.
    pub fn tokens(&self) -> Vec<String> {
        self.remote.notes.lock().unwrap().tokens.clone()
    }

    /// How many pushes by Steward have been carried out.
    pub fn pushes(&self) -> usize {
        self.remote.notes.lock().unwrap().pushes
    }

    /// The next push takes effect, and is never answered.
    pub fn withhold_answer(&self) {
        self.remote.notes.lock().unwrap().withholds = true;
    }
}

impl Remote {
    fn path(&self) -> PathBuf {
        self.dir.path().join(format!("{}.git", self.repo))
    }

    async fn api(&self, method: Method, path: &str, body: Option<Value>) -> Value {
        let request = http()
            .request(method, format!("{}{path}", self.api))
            .bearer_auth(format!("bob-{}", rand::random::<u8>()));
        let request = body.iter().fold(request, |request, body| request.json(body));
        request.send().await.unwrap().json().await.unwrap()
    }

    async fn share_branches(&self) {
        let head = async |branch: &str| {
            self.api(Method::GET, &format!("/git/ref/heads/{branch}"), None).await["object"]["sha"].take()
        };
        for branch in
            git(&self.path(), &["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"]).lines()
        {
            if branch != "main" && head(branch).await.is_null() {
                let start = json!({ "ref": format!("refs/heads/{branch}"), "sha": head("main").await });
                self.api(Method::POST, "/git/refs", Some(start)).await;
                let file = json!({ "branch": branch, "message": branch, "content": "SGVsbG8K" });
                self.api(Method::PUT, &format!("/contents/{}", unique("change")), Some(file)).await;
            }
        }
    }

    async fn share_pulls(&self) {
        for pull in self.api(Method::GET, "/pulls", None).await.as_array().unwrap() {
            let branch = format!("refs/heads/{}", pull["head"]["ref"].as_str().unwrap());
            git(&self.path(), &["symbolic-ref", &format!("refs/pull/{}/head", pull["number"]), &branch]);
        }
    }
}

async fn serve(
    State(remote): State<Arc<Remote>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response<Body> {
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let login =
        BASE64_STANDARD.decode(header("authorization").trim_start_matches("Basic ")).unwrap_or_default();
    let Some(token) = str::from_utf8(&login).unwrap().strip_prefix("x-access-token:") else {
        return Response::builder().status(401).body(Body::empty()).unwrap();
    };
    remote.notes.lock().unwrap().tokens.push(token.into());
    if String::from_utf8_lossy(&body).contains("refs/pull/") || header("content-encoding") == "gzip" {
        remote.share_pulls().await;
    }

    let mut backend = tokio::process::Command::from(command(remote.dir.path()));
    backend.arg("http-backend").env("GIT_PROJECT_ROOT", remote.dir.path()).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "steward"),
        ("REQUEST_METHOD", method.as_str()),
        ("PATH_INFO", uri.path()),
        ("QUERY_STRING", uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("GIT_PROTOCOL", header("git-protocol")),
    ]);
    let mut backend = backend.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    backend.stdin.take().unwrap().write_all(&body).await.ok();
    let output = backend.wait_with_output().await.unwrap().stdout;
    if uri.path().ends_with("/git-receive-pack") {
        remote.share_branches().await;
        let withholds = {
            let mut notes = remote.notes.lock().unwrap();
            notes.pushes += 1;
            std::mem::take(&mut notes.withholds)
        };
        if withholds {
            std::future::pending::<()>().await;
        }
    }

    let (head, body) = output.split_at(output.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
    let fields = str::from_utf8(head).unwrap().lines().filter_map(|line| line.split_once(": "));
    let response = fields.fold(Response::builder(), |response, (name, value)| match name {
        "Status" => response.status(&value[..3]),
        _ => response.header(name, value),
    });
    response.body(body.to_vec().into()).unwrap()
}

fn command(dir: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(dir).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("GIT_CONFIG_NOSYSTEM", "1").args([
        "-c",
        "user.name=bob",
        "-c",
        "user.email=bob@acme.example",
    ]);
    command
}

fn git(dir: &Path, args: &[&str]) -> String {
    let output = command(dir).args(args).output().unwrap();
    assert!(output.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}
