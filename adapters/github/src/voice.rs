//! Speaks in comments, and finds them again.

use std::num::NonZeroU64;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::TimeDelta;
use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steward_api::{
    Attempt, Call, Fault, Manners, Place, Post, Receipt, Recovery, Seen, Sign, Voice, parse_args,
};

use crate::client::found;
use crate::config::GitHub;
use crate::json::{stamp, text};
use crate::markdown;
use crate::name::{Repo, thread_at};

/// How far our clock may be ahead of GitHub's without a write being overlooked.
const SKEW: TimeDelta = TimeDelta::hours(1);
const DELETED: &str = "the comment to be edited has been deleted";
/// The REST API has no reactions on reviews.
const REACT: &str =
    "mutation($id: ID!) { addReaction(input: { subjectId: $id, content: EYES }) { clientMutationId } }";

/// A message's `reference`.
#[derive(Serialize, Deserialize)]
pub struct Reference {
    pub repo: Repo,
    pub subject: Subject,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Thread(u64),
    Comment(u64),
    ReviewComment(u64),
    /// By node id.
    Review(String),
}

pub struct Comments(pub Arc<GitHub>);

#[async_trait]
impl Voice for Comments {
    fn manners(&self) -> Manners {
        Manners {
            recovery: Recovery::LookUp,
            reaches_people: false,
            acknowledges: true,
            types: false,
            edits: true,
        }
    }

    async fn post(&self, post: &Post, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let (repo, number) = thread_at(&post.place)?;
        let body = |markers: &str| markdown::post(markers, post, &self.0.name);
        let Some(earlier) = &post.replaces else {
            return self.0.comment(&repo, number, body(&call.marker), attempt).await;
        };
        let mut comment =
            self.posted(&repo, number, earlier).await?.ok_or_else(|| Fault::refused(DELETED))?;
        if !markdown::has_marker(text(&comment["body"]), &call.marker) {
            let markers = markdown::markers_after(text(&comment["body"]), &call.marker);
            let (path, edit) =
                (format!("/issues/comments/{}", comment["id"]), json!({ "body": body(&markers) }));
            let edited = self.0.client.at(&repo).write(Method::PATCH, &path, Some(edit), Some(attempt)).await;
            comment = found(edited)?.ok_or_else(|| Fault::refused(DELETED))?;
        }
        Ok(receipt(&comment))
    }

    async fn find(&self, post: &Post, call: &Call) -> Result<Seen, Fault> {
        let (repo, number) = thread_at(&post.place)?;
        let Some(earlier) = &post.replaces else { return self.0.find_comment(&repo, number, call).await };
        Ok(match self.posted(&repo, number, earlier).await? {
            Some(it) if markdown::has_marker(text(&it["body"]), &call.marker) => Seen::Present(receipt(&it)),
            Some(_) => Seen::Absent("the comment does not carry the edit's marker".into()),
            None => Seen::Absent(DELETED.into()),
        })
    }

    async fn sign(&self, _: &Place, sign: &Sign) -> Result<(), Fault> {
        let Sign::Seen(reference) = sign else { return Err(Fault::refused("GitHub has no such sign")) };
        let Reference { repo, subject } = parse_args(reference)?;
        let remote = self.0.client.at(&repo);
        let path = match subject {
            Subject::Thread(number) => format!("/issues/{number}/reactions"),
            Subject::Comment(id) => format!("/issues/comments/{id}/reactions"),
            Subject::ReviewComment(id) => format!("/pulls/comments/{id}/reactions"),
            Subject::Review(id) => return remote.graphql(REACT, &id, None).await.map(drop),
        };
        remote.write(Method::POST, &path, Some(json!({ "content": "eyes" })), None).await?;
        Ok(())
    }
}

impl Comments {
    /// The comment of this receipt, unless it is deleted.
    async fn posted(&self, repo: &Repo, number: NonZeroU64, receipt: &Value) -> Result<Option<Value>, Fault> {
        let id = receipt["id"]
            .as_u64()
            .ok_or_else(|| Fault::refused("what the post replaces is not a comment"))?;
        self.0.own_comment(repo, number, id).await
    }
}

impl GitHub {
    /// None if it is deleted. GitHub would let Steward edit or delete anyone's.
    pub async fn own_comment(
        &self,
        repo: &Repo,
        number: NonZeroU64,
        id: u64,
    ) -> Result<Option<Value>, Fault> {
        let me = self.me().await?;
        let is_ours =
            |it: &Value| me.is(&it["user"]) && text(&it["issue_url"]).ends_with(&format!("/{number}"));
        match found(self.client.at(repo).get(&format!("/issues/comments/{id}")).await)? {
            Some(comment) if !is_ours(&comment) => Err(Fault::Refused(format!(
                "{} did not write comment {id} in {}",
                me.login,
                repo.thread(number)
            ))),
            comment => Ok(comment),
        }
    }

    pub async fn comment(
        &self,
        repo: &Repo,
        number: NonZeroU64,
        body: String,
        attempt: &Attempt,
    ) -> Result<Receipt, Fault> {
        let (path, body) = (format!("/issues/{number}/comments"), json!({ "body": body }));
        Ok(receipt(&self.client.at(repo).write(Method::POST, &path, Some(body), Some(attempt)).await?))
    }

    pub async fn find_comment(&self, repo: &Repo, number: NonZeroU64, call: &Call) -> Result<Seen, Fault> {
        self.find_marked(repo, &format!("/issues/{number}/comments?{}", recent(call)), call, receipt).await
    }

    /// Looks through a list for what the call wrote. Anyone can copy a marker, so only the bot's own count.
    pub async fn find_marked(
        &self,
        repo: &Repo,
        list: &str,
        call: &Call,
        receipt: fn(&Value) -> Receipt,
    ) -> Result<Seen, Fault> {
        let me = self.me().await?;
        let listing = self.client.at(repo).list(list).await?;
        let is_it = |it: &&Value| me.is(&it["user"]) && markdown::has_marker(text(&it["body"]), &call.marker);
        Ok(match listing.items.iter().find(is_it) {
            Some(written) => Seen::Present(receipt(written)),
            None if listing.cut => Seen::CannotTell,
            None => Seen::Absent(format!("nothing that {} wrote there carries its marker", me.login)),
        })
    }
}

/// The parameter that narrows a list to what may be the call's.
pub fn recent(call: &Call) -> String {
    format!("since={}", stamp(call.sent_at - SKEW))
}

/// For a comment or an issue that Steward wrote.
pub fn receipt(written: &Value) -> Receipt {
    let name = if written["number"].is_u64() { "number" } else { "id" };
    json!({ name: written[name], "url": written["html_url"] }).into()
}
