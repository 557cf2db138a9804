//! The emulator's commits are made up. For a test that needs real ones, a bare repository answers instead.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::Engine;
use serde_json::{Value, json};

use super::store::{Answer, text};

pub struct History {
    pub folder: PathBuf,
    /// Each branch's head, as last seen.
    pub branches: BTreeMap<String, String>,
}

/// What git printed, if it succeeded.
pub fn git(folder: &Path, args: &[&str]) -> Option<Vec<u8>> {
    let mut command = Command::new("git");
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
    command.arg("-C").arg(folder).args(["-c", "user.name=Test", "-c", "user.email=test@acme.example"]);
    let output = command.args(args).output().unwrap();
    output.status.success().then_some(output.stdout)
}

impl History {
    pub fn git(&self, args: &[&str]) -> Option<String> {
        Some(String::from_utf8(git(&self.folder, args)?).unwrap().trim_end().into())
    }

    pub fn commit(&self, name: &str) -> Option<String> {
        self.git(&["rev-parse", "--verify", &format!("{name}^{{commit}}")])
    }

    pub fn set(&self, name: &str, commit: &str) {
        self.git(&["update-ref", name, commit]).unwrap();
    }

    /// The branches that have moved since the last look, each with its head before and after.
    pub fn moves(&mut self) -> Vec<(String, Option<String>, Option<String>)> {
        let listed =
            self.git(&["for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads"]).unwrap();
        let now = listed
            .lines()
            .map(|line| line.split_once(' ').unwrap())
            .map(|(name, at)| (name.into(), at.into()));
        let before = std::mem::replace(&mut self.branches, now.collect());
        let names: std::collections::BTreeSet<_> = before.keys().chain(self.branches.keys()).collect();
        let moves =
            names.into_iter().map(|it| (it.clone(), before.get(it).cloned(), self.branches.get(it).cloned()));
        moves.filter(|(_, before, after)| before != after).collect()
    }

    /// The reads that are of git's data alone.
    pub fn read(&self, parts: &[&str], query: &BTreeMap<String, String>) -> Option<Answer> {
        let (found, otherwise) = match *parts {
            ["commits", name] => (self.commit(name).map(|sha| json!({ "sha": sha })), 422),
            ["git", "ref", ref name @ ..] => (self.object(&format!("refs/{}", name.join("/"))), 404),
            ["git", "tags", id] => (self.object(&format!("{id}^{{}}")), 404),
            ["compare", range] => {
                (range.split_once("...").and_then(|(from, to)| self.compare(from, to)), 404)
            }
            ["contents", path] => (self.contents(&format!("{}:{path}", query["ref"])), 404),
            _ => return None,
        };
        Some(
            found
                .map_or(Answer::new(otherwise, json!({ "message": "Not Found" })), |it| Answer::new(200, it)),
        )
    }

    fn object(&self, name: &str) -> Option<Value> {
        let id = self.git(&["rev-parse", "--verify", name])?;
        Some(json!({ "object": { "type": self.git(&["cat-file", "-t", &id])?, "sha": id } }))
    }

    fn compare(&self, from: &str, to: &str) -> Option<Value> {
        let log = |range: String| self.git(&["log", "--reverse", "--format=%H %s", &range]);
        let (ahead, behind) = (log(format!("{from}..{to}"))?, log(format!("{to}..{from}"))?);
        let status = match (ahead.is_empty(), behind.is_empty()) {
            (true, true) => "identical",
            (true, false) => "behind",
            (false, true) => "ahead",
            (false, false) => "diverged",
        };
        let commit = |line: &str| json!({ "sha": line[..40], "commit": { "message": line[41..] } });
        let commits: Vec<_> = ahead.lines().map(commit).collect();
        Some(
            json!({ "status": status, "total_commits": commits.len(), "commits": commits, "files": self.files(from, to) }),
        )
    }

    pub fn files(&self, from: &str, to: &str) -> Vec<Value> {
        let range = format!("{from}...{to}");
        let file = |line: &str| {
            let (status, path) = line.split_once('\t').unwrap();
            let diff = self.git(&["diff", &range, "--", path]).unwrap();
            let status = match status {
                "A" => "added",
                "D" => "removed",
                _ => "modified",
            };
            json!({ "filename": path, "status": status, "patch": diff.find("\n@@ ").map(|at| &diff[at + 1..]) })
        };
        self.git(&["diff", "--name-status", "--no-renames", &range]).unwrap().lines().map(file).collect()
    }

    fn contents(&self, object: &str) -> Option<Value> {
        if let Some(listed) = self.git(&["ls-tree", "--format=%(objecttype) %(path)", object]) {
            let entry = |line: &str| json!({ "name": line[5..], "type": if line.starts_with("tree") { "dir" } else { "file" } });
            return Some(listed.lines().map(entry).collect());
        }
        let bytes = git(&self.folder, &["cat-file", "blob", object])?;
        let encoded = bytes.chunks(45).map(|chunk| base64::prelude::BASE64_STANDARD.encode(chunk) + "\n");
        let (encoding, content) =
            if bytes.len() > 1 << 20 { ("none", String::new()) } else { ("base64", encoded.collect()) };
        Some(json!({ "type": "file", "size": bytes.len(), "encoding": encoding, "content": content }))
    }

    /// Whether GitHub would take a review's comment. It counts the patch's lines, where Steward reads headers.
    pub fn takes(&self, pull: &Value, comment: &Value) -> bool {
        let files = self.files(text(&pull["base"]["ref"]), text(&pull["head"]["sha"]));
        let Some(file) = files.iter().find(|file| file["filename"] == comment["path"]) else { return false };
        let (own, other) = if comment["side"] == "LEFT" { ('-', '+') } else { ('+', '-') };
        let end = comment["line"].as_u64().unwrap();
        let start = comment["start_line"].as_u64();
        let holds = |hunk: &str| {
            let first: u64 =
                hunk.split(own).nth(1).unwrap().split([',', ' ']).next().unwrap().parse().unwrap();
            let count = hunk.lines().skip(1).filter(|line| !line.starts_with([other, '\\'])).count() as u64;
            first <= start.unwrap_or(end) && end < first + count
        };
        start < Some(end) && text(&file["patch"]).split("\n@@").any(holds)
    }

    /// Gives the merge commit.
    pub fn merge(&self, pull: &Value) -> String {
        let (base, head) = (text(&pull["base"]["ref"]), text(&pull["head"]["sha"]));
        let tree = self.git(&["merge-tree", "--write-tree", base, head]).unwrap();
        let commit =
            self.git(&["commit-tree", &tree, "-p", base, "-p", head, "-m", text(&pull["title"])]).unwrap();
        self.set(&format!("refs/heads/{base}"), &commit);
        commit
    }
}
