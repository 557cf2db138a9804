//! Builds a read's receipt: bounded, open about what was cut, and naming everyone who is quoted.

use serde_json::{Value, json};
use steward_api::{Fault, Receipt};

use crate::commits::Hands;
use crate::config::GitHub;
use crate::json::{items, text};
use crate::markdown::{clip, unmarked};
use crate::name::{Ref, Repo};
use crate::people::audience;

/// The most of a diff or a log that is returned.
pub const MAX_BYTES: usize = 1_000_000;

#[derive(Default)]
pub struct Excerpt {
    quoted: Vec<Value>,
    credited: Hands,
    cuts: Vec<String>,
}

impl Excerpt {
    /// The login of the writer of something whose words are going into the receipt.
    pub fn quote(&mut self, written: &Value) -> Value {
        let user = &written["user"];
        if !self.quoted.iter().any(|known| known["id"] == user["id"]) {
            self.quoted.push(user.clone());
        }
        user["login"].as_str().unwrap_or("ghost").into()
    }

    pub fn credit(&mut self, hands: Hands) {
        self.credited.authors.extend(hands.authors);
        for trace in hands.traces {
            if !self.credited.traces.contains(&trace) {
                self.credited.traces.push(trace);
            }
        }
    }

    /// The commit of a ref, or of the default branch, from which something is going into the receipt.
    pub async fn commit(
        &mut self,
        github: &GitHub,
        repo: &Repo,
        name: Option<&Ref>,
    ) -> Result<String, Fault> {
        let remote = github.client.at(repo);
        let Some(given) = name else {
            return remote.commit(&format!("heads/{}", remote.default_branch().await?)).await;
        };
        let commit = remote.commit(given).await?;
        self.credit(github.hands_in(repo, &commit, name).await?);
        Ok(commit)
    }

    /// What issues and pull requests have in common.
    pub fn thread(&mut self, thread: &Value, most_chars: usize) -> Value {
        let names =
            |list: &str, name: &str| Value::from_iter(items(&thread[list]).iter().map(|it| it[name].clone()));
        json!({
            "number": thread["number"], "title": thread["title"], "state": thread["state"],
            "author": self.quote(thread), "body": body(thread, most_chars), "url": thread["html_url"],
            "labels": names("labels", "name"), "assignees": names("assignees", "login"),
            "created_at": thread["created_at"], "updated_at": thread["updated_at"],
        })
    }

    /// The last few of `all`, which ends a list of `total`.
    pub fn latest<'a>(&mut self, what: &str, all: &'a [Value], total: usize, most: usize) -> &'a [Value] {
        let shown = &all[all.len().saturating_sub(most)..];
        if shown.len() < total {
            self.cut(format!("only the latest {} of {total} {what} are shown", shown.len()));
        }
        shown
    }

    pub fn cut(&mut self, note: String) {
        self.cuts.push(note);
    }

    pub async fn receipt(self, github: &GitHub, repo: &Repo, mut data: Value) -> Result<Receipt, Fault> {
        if !self.cuts.is_empty() {
            data["cut"] = self.cuts.into();
        }
        let mut authors = Vec::new();
        for user in &self.quoted {
            authors.push(github.author(repo, user).await?);
        }
        for author in self.credited.authors {
            authors.extend((!authors.contains(&author)).then_some(author));
        }
        let audience = audience(&github.client.at(repo).get("").await?);
        Ok(Receipt { data, authors, audience, traces: self.credited.traces })
    }
}

pub fn body(written: &Value, most_chars: usize) -> String {
    shortened(unmarked(text(&written["body"])), most_chars)
}

pub fn shortened(text: &str, most_chars: usize) -> String {
    let shown = clip(text, most_chars);
    match text[shown.len()..].chars().count() {
        0 => shown.into(),
        more => format!("{shown}… [cut: {more} more characters]"),
    }
}
