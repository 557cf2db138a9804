//! Polled text. A list shows it as it is now, and anyone with write access may have changed it.

use chrono::TimeDelta;
use serde_json::{Value, json};
use steward_api::{Arrival, Fault};

use super::feeds::Feed;
use super::position::Since;
use super::round::Round;
use crate::client::Failure;
use crate::events::Change;
use crate::json::{Time, text, time};

/// Two stamps this close come from one write.
const SAME_WRITE: TimeDelta = TimeDelta::milliseconds(50);
const HISTORY: &str = "query($id: ID!) { node(id: $id) { ... on Comment { publishedAt lastEditedAt \
    editor { __typename login ... on User { databaseId } ... on Bot { databaseId } } } } }";

#[derive(Default)]
struct History {
    /// Later than its creation, for a comment that waited in a pending review.
    published: Option<Time>,
    edit: Option<Edit>,
}

struct Edit {
    at: Option<Time>,
    by: Option<Value>,
}

impl History {
    /// For text that is read for the first time, in its author's name.
    fn qualify(&self, change: &mut Change) {
        change.edited = self.edit.is_some();
        let editor = self.edit.as_ref().and_then(|edit| edit.by.as_ref());
        let other = editor.filter(|editor| editor["id"] != change.payload["sender"]["id"]);
        change.doubt = other.map(|editor| format!("{} edited it", text(&editor["login"])));
    }
}

impl Round<'_> {
    pub async fn opened(&self, event: &str, field: &str, thread: &Value) -> Result<(), Failure> {
        let history = self.history(thread).await?;
        let mut payload = json!({ "action": "opened", field: thread, "sender": thread["user"] });
        if field == "pull_request" {
            payload["number"] = thread["number"].clone();
        }
        self.offer(event, payload, |change| history.qualify(change)).await?;
        Ok(())
    }

    pub async fn review(&self, mut review: Value) -> Result<(), Failure> {
        let history = self.history(&review).await?;
        let pull = self.whole_pull(number_in(&review["pull_request_url"])).await?;
        review["state"] = text(&review["state"]).to_lowercase().into();
        let payload = json!({
            "action": "submitted", "review": review, "pull_request": pull, "sender": review["user"],
        });
        self.offer("pull_request_review", payload, |change| history.qualify(change)).await?;
        Ok(())
    }

    pub async fn comment(&self, feed: Feed, comment: &Value, since: Since) -> Result<(), Failure> {
        let (event, field, thread) = match feed {
            Feed::Comments => {
                ("issue_comment", "issue", self.remote.thread(number_in(&comment["issue_url"])).await?)
            }
            _ => {
                let pull = self.whole_pull(number_in(&comment["pull_request_url"])).await?;
                ("pull_request_review_comment", "pull_request", pull)
            }
        };
        let payload = |action: &str, sender: &Value| {
            json!({
                "action": action, "comment": comment, field: thread, "sender": sender,
            })
        };
        let (history, author) = (self.history(comment).await?, &comment["user"]);
        let is_recent = history.published.or(time(&comment["created_at"])).is_some_and(|at| since.covers(at));
        let is_new =
            is_recent && self.offer(event, payload("created", author), |it| history.qualify(it)).await?;
        let Some(Edit { by, .. }) = history.edit.filter(|edit| edit.at.is_none_or(|at| since.covers(at)))
        else {
            return Ok(());
        };
        let edited = payload("edited", by.as_ref().unwrap_or(author));
        if !is_new {
            let doubt = by.is_none().then(|| "GitHub did not say who edited it".into());
            self.offer(event, edited, |change| change.doubt = doubt).await?;
        } else if let Ok(edit) = self.change(event, edited) {
            let why = "the comment was first read after this edit".into();
            self.inbox.accept(Arrival::Skip { key: edit.key(), why }, None).await?;
        }
        Ok(())
    }

    /// Only GraphQL says whether text was edited, and by whom. If it will not say, the text counts as edited.
    async fn history(&self, written: &Value) -> Result<History, Fault> {
        let age =
            time(&written["updated_at"]).zip(time(&written["created_at"])).map(|(last, first)| last - first);
        if age.is_some_and(|age| age < SAME_WRITE) || text(&written["body"]).is_empty() {
            return Ok(History::default());
        }
        let node = match self.remote.graphql(HISTORY, text(&written["node_id"]), None).await {
            Ok(data) if data["node"].get("lastEditedAt").is_some() => data["node"].clone(),
            Ok(_) | Err(Fault::Refused(_)) => {
                return Ok(History { published: None, edit: Some(Edit { at: None, by: None }) });
            }
            Err(fault) => return Err(fault),
        };
        let editor = &node["editor"];
        let suffix = if editor["__typename"] == "Bot" { "[bot]" } else { "" };
        let user = |id| json!({ "id": id, "login": format!("{}{suffix}", text(&editor["login"])) });
        let edit = |at| Edit { at: Some(at), by: editor["databaseId"].as_u64().map(user) };
        Ok(History { published: time(&node["publishedAt"]), edit: time(&node["lastEditedAt"]).map(edit) })
    }
}

fn number_in(url: &Value) -> u64 {
    text(url).rsplit('/').next().and_then(|number| number.parse().ok()).unwrap_or_default()
}
