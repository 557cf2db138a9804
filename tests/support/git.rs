//! A real git remote for a test's [`GitHub`]: git's own HTTP back end, behind a check for Steward's token.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, Response, Uri};
use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use super::Served;
use super::github::GitHub;

pub struct Git {
    remote: Arc<Remote>,
    served: Served,
}

struct Remote {
    dir: TempDir,
    repo: String,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    tokens: Vec<String>,
    pushes: usize,
    withholds: bool,
    drops: bool,
}

impl Git {
    /// With these files on `main`. From now on GitHub's commits are the ones here.
    pub async fn start(github: &GitHub, files: &[(&str, &str)]) -> Self {
        let remote =
            Remote { dir: TempDir::new().unwrap(), repo: github.repo().into(), notes: Mutex::default() };
        std::fs::create_dir_all(remote.path()).unwrap();
        github.keep_code_in(&remote.path()).await;
        let files: Vec<_> = files.iter().map(|(path, text)| (*path, text.as_bytes())).collect();
        github.commit("bob", "main", &files).await;
        let (remote, routes) =
            (Arc::new(remote), axum::Router::new().fallback(serve).layer(DefaultBodyLimit::disable()));
        Self { served: Served::start(routes.with_state(remote.clone())).await, remote }
    }

    /// The line that points a `[github]` section here.
    pub fn config(&self) -> String {
        format!("git_url = {:?}\n", self.served.url)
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

    /// The next push has no effect, and is answered with an error that does not say so.
    pub fn drop_next_push(&self) {
        self.remote.notes.lock().unwrap().drops = true;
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
    let is_push = uri.path().ends_with("/git-receive-pack");
    if is_push && std::mem::take(&mut remote.notes.lock().unwrap().drops) {
        return Response::builder().status(502).body(Body::empty()).unwrap();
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
    if is_push {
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
    command.env("GIT_CONFIG_NOSYSTEM", "1");
    command
}

fn git(dir: &Path, args: &[&str]) -> String {
    let output = command(dir).args(args).output().unwrap();
    assert!(output.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}
