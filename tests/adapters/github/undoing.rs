//! An inverse takes back what its call changed, and nothing else.

use serde_json::{Value, json};
use steward_api::{Call, Fault, Inverse, Seen};

use super::{Rig, assert_says};
use crate::support::seam::{attempt, call};

impl Rig {
    /// Performs a call, and gives its inverse. That is the same whether the answer arrives or is lost.
    async fn inverse_of(&self, verb: &str, args: Value) -> Option<Inverse> {
        let (tool, call) = (self.tool(verb), call(self.args(args)));
        let receipt = tool.perform(&call, &attempt()).await.unwrap();
        let Ok(Seen::Present(found)) = tool.observe(&call).await else { panic!("{verb} is not found") };
        let [told, found] =
            [receipt, found].map(|it| tool.inverse(&Call { receipt: Some(it.data), ..call.clone() }));
        assert_eq!(told, found);
        told
    }

    async fn undo(&self, inverse: Option<Inverse>) {
        let Inverse { tool, args } = inverse.unwrap();
        self.verified(tool.strip_prefix("github.").unwrap(), &call(args)).await;
    }

    async fn logins(&self, path: &str, list: &str) -> Value {
        self.github.get(path).await[list].as_array().unwrap().iter().map(|it| it["login"].clone()).collect()
    }
}

#[tokio::test]
async fn labels_assignees_and_reviewers_that_were_there_before_stay() {
    let rig = Rig::start().await;
    rig.github.open_issue("bob", "Slow", "").await;
    rig.github.label("bob", 1, "bug").await;
    rig.github.label("bob", 1, "stale").await;
    assert_eq!(
        rig.inverse_of("label", json!({ "number": 1, "add": ["BUG"], "remove": ["absent"] })).await,
        None
    );
    rig.undo(
        rig.inverse_of(
            "label",
            json!({ "number": 1, "add": ["bug", "ready"], "remove": ["stale", "absent"] }),
        )
        .await,
    )
    .await;
    assert_eq!(rig.github.labels(1).await, ["bug", "stale"]);

    rig.github.api("bob", "POST", "/issues/1/assignees", json!({ "assignees": ["bob"] })).await;
    let assigned = rig.inverse_of("assign", json!({ "number": 1, "add": ["Bob", "@erin"] })).await;
    assert_eq!(rig.logins("/issues/1", "assignees").await, json!(["bob", "erin"]));
    rig.undo(assigned).await;
    assert_eq!(rig.logins("/issues/1", "assignees").await, json!(["bob"]));

    let number = rig.github.open_pull("bob", "Fix").await.number;
    rig.github.api("bob", "POST", "/pulls/2/requested_reviewers", json!({ "reviewers": ["erin"] })).await;
    rig.undo(
        rig.inverse_of("request_review", json!({ "number": number, "add": ["dana-w"], "remove": ["erin"] }))
            .await,
    )
    .await;
    assert_eq!(rig.logins("/pulls/2", "requested_reviewers").await, json!(["erin"]));
}

#[tokio::test]
async fn an_assignee_that_github_passes_over_in_silence_is_reported() {
    let rig = Rig::start().await;
    rig.github.open_issue("bob", "Slow", "").await;
    let assign =
        async || rig.perform("assign", json!({ "number": 1, "add": ["erin", "mallory"] })).await.unwrap_err();
    assert!(
        matches!(assign().await, Fault::Partial(why) if why.contains("add `erin`; then GitHub did not assign mallory"))
    );
    assert!(matches!(assign().await, Fault::Refused(why) if why.contains("did not assign mallory")));
}

#[tokio::test]
async fn comments_are_deleted_and_threads_turned_back() {
    let rig = Rig::start().await;
    let theirs = rig.github.comment("bob", rig.github.open_issue("bob", "Slow", "").await, "Mine").await;
    rig.undo(rig.inverse_of("comment", json!({ "number": 1, "body": "Oops" })).await).await;
    assert_says(
        rig.perform("delete_comment", json!({ "number": 1, "id": theirs })).await.unwrap_err(),
        "did not write",
    );
    assert_eq!(rig.github.comments(1).await, [("bob".into(), "Mine".into())]);

    let state = async |path| rig.github.get(path).await["state"].take();
    rig.undo(rig.inverse_of("close_issue", json!({ "number": 1 })).await).await;
    assert_eq!(state("/issues/1").await, "open");
    rig.github.close("bob", 1).await;
    assert_eq!(rig.inverse_of("close_issue", json!({ "number": 1 })).await, None);

    rig.undo(rig.inverse_of("open_issue", json!({ "title": "Oops" })).await).await;
    let reopening = call(rig.args(json!({ "number": 2 })));
    let receipt = Some(rig.verified("reopen_issue", &reopening).await);
    rig.undo(rig.tool("reopen_issue").inverse(&Call { receipt, ..reopening })).await;
    assert_eq!(rig.github.get("/issues/2").await["state_reason"], "not_planned");
    assert_says(rig.perform("close_pull", json!({ "number": 1 })).await.unwrap_err(), "is an issue");
}

#[tokio::test]
async fn a_branch_is_deleted_only_as_it_was_read_and_comes_back() {
    let rig = Rig::with_code().await;
    let old = rig.github.commit("bob", "fix/a", &[("a", b"1")]).await;
    let head = rig.github.commit("bob", "fix/a", &[("a", b"2")]).await;
    let branch = |name: &str, head: &str| json!({ "branch": name, "head": head });
    let refusal = async |verb, args| rig.perform(verb, args).await.unwrap_err();
    assert!(matches!(refusal("delete_branch", branch("fix/a", &old)).await, Fault::Stale(_)));
    assert_says(refusal("delete_branch", branch("main", &head)).await, "the default branch");
    assert_says(refusal("create_branch", branch("fix/a", &old)).await, "exists already");
    assert_eq!(rig.inverse_of("create_branch", branch("fix/a", &head)).await, None);

    let opened = rig.inverse_of("open_pull", json!({ "branch": "fix/a", "title": "Fix" })).await;
    assert_says(refusal("delete_branch", branch("fix/a", &head)).await, "#1 is open");
    rig.undo(rig.inverse_of("close_pull", json!({ "number": 1 })).await).await;
    rig.undo(opened).await;
    let deleted = rig.inverse_of("delete_branch", branch("fix/a", &head)).await;
    assert_eq!(rig.github.git(&["rev-parse", "--verify", "fix/a"]).await, None);
    rig.undo(deleted).await;
    rig.undo(rig.inverse_of("create_branch", branch("fix/b", &old)).await).await;
    assert_eq!(rig.github.git(&["branch", "--format=%(objectname)", "--list", "fix/*"]).await, Some(head));
}
