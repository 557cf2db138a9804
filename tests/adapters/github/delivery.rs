//! From a branch to a release, on real commits.

use serde_json::{Value, json};
use steward_api::{Call, Fault, Seen};

use super::{Rig, assert_says};
use crate::support::github::GitHub;
use crate::support::seam::{attempt, call};

impl Rig {
    /// The call as people approved it, and what they read.
    async fn approved(&self, verb: &str, args: Value) -> (Call, String) {
        let args = self.args(args);
        let preview = self.tool(verb).preview(&args).await.unwrap();
        (Call { pin: preview.pin, ..call(args) }, preview.text)
    }

    async fn assert_stale(&self, verb: &str, call: &Call, part: &str) {
        let outcome = self.tool(verb).perform(call, &attempt()).await;
        assert!(matches!(&outcome, Err(Fault::Stale(why)) if why.contains(part)), "{verb}: {outcome:?}");
    }

    /// Performs a call whose answer is lost, and gives what the look-up finds.
    async fn lose(&self, verb: &str, call: &Call, path: &str) -> Value {
        let tool = self.tool(verb);
        assert!(matches!(tool.observe(call).await, Ok(Seen::Absent(_))));
        self.github.fail_after_effect("POST", path, 502);
        assert!(matches!(tool.perform(call, &attempt()).await, Err(Fault::Unknown(_))));
        let Ok(Seen::Present(receipt)) = tool.observe(call).await else { panic!("{verb} is not found") };
        let another =
            Call { marker: "x".repeat(24), sent_at: call.sent_at + chrono::Days::new(1), ..call.clone() };
        assert!(matches!(tool.observe(&another).await, Ok(Seen::Absent(_))));
        receipt.data
    }
}

#[tokio::test]
async fn a_pull_request_is_opened_at_the_commit_that_was_shown_and_then_updated() {
    let rig = Rig::with_code().await;
    let args = json!({ "branch": "fix/a", "title": "Fix it", "body": "For @bob", "draft": true });
    assert_says(rig.perform("open_pull", args.clone()).await.unwrap_err(), "push it first");
    let first = rig.github.commit("bob", "fix/a", &[("a", b"1")]).await;
    rig.github.finish_job(&first, "test", "success").await;
    let (early, shown) = rig.approved("open_pull", args.clone()).await;
    assert_says(shown, &format!("- head commit: `{first}`\n- checks: 1 passed (`test`)\n- into: `main`"));
    let second = rig.github.commit("bob", "fix/a", &[("a", b"2")]).await;
    rig.assert_stale("open_pull", &early, "new commit").await;

    let (opening, _) = rig.approved("open_pull", args).await;
    let opened = rig.lose("open_pull", &opening, "/pulls").await;
    assert_eq!((&opened["number"], &opened["head"]), (&json!(1), &json!(second)));

    let (update, _) =
        rig.approved("update_pull", json!({ "number": 1, "body": "Better", "draft": false })).await;
    rig.github.answer_next(1, "POST", "/graphql", 403, &[]);
    let half = rig.tool("update_pull").perform(&update, &attempt()).await;
    assert!(matches!(half, Err(Fault::Partial(why)) if why.starts_with("set its `body`, but not `draft`")));
    rig.verified("update_pull", &update).await;
    assert_eq!(rig.github.requests("PATCH", "/pulls/1"), 1);
    let pull = rig.github.get("/pulls/1").await;
    assert!(pull["draft"] == false && pull["body"].as_str().unwrap().ends_with("**release**\n\nBetter"));
    assert!(matches!(rig.tool("open_pull").observe(&opening).await, Ok(Seen::Present(_))));

    let theirs = rig.pull_by("bob").await.number;
    assert_says(
        rig.perform("update_pull", json!({ "number": theirs, "body": "x" })).await.unwrap_err(),
        "did not open",
    );
}

#[tokio::test]
async fn a_bad_anchor_does_not_lose_the_review() {
    let rig = Rig::with_code().await;
    let pull = rig.pull_by("bob").await;
    let comments = json!([
        { "path": "./notes.txt", "line": 10, "start_line": 10, "body": "On the change" },
        { "path": "notes.txt", "line": 13, "start_line": 7, "old": true, "body": "On the old hunk" },
        { "path": "notes.txt", "line": 14, "body": "Past the hunk\n```\nopen" },
        { "path": "notes.txt", "line": 8, "start_line": 9, "body": "Backwards" },
        { "path": "absent.rs", "line": 0, "body": "Elsewhere, @bob" },
    ]);
    let args = json!({ "number": 1, "head": pull.head, "body": "Nearly", "request_changes": true, "comments": comments });
    let receipt = rig.perform("review", args.clone()).await.unwrap().data;
    assert_eq!(receipt["state"], "changes_requested");
    assert_eq!(receipt["moved_to_body"], json!(["notes.txt:14", "notes.txt:9-8", "absent.rs:0"]));
    assert_eq!(rig.github.get("/pulls/1/comments").await.as_array().unwrap().len(), 2);
    assert_says(
        rig.github.get("/pulls/1/reviews").await[0]["body"].as_str().unwrap(),
        "Nearly\n\n`notes.txt:14`:\n\nPast the hunk\n```\nopen\n```\n\n`notes.txt:9-8`:\n\nBackwards\n\n\
         `absent.rs:0`:\n\nElsewhere, @\u{200b}bob",
    );

    // GitHub may still refuse an anchor that looks right.
    rig.github.answer_next(1, "POST", "/reviews", 422, &[]);
    let receipt = rig.perform("review", args.clone()).await.unwrap().data;
    assert_eq!(receipt["moved_to_body"].as_array().unwrap().len(), 5);
    assert_says(&rig.github.get("/pulls/1/reviews").await[1]["body"], "On the old hunk");

    let (review, _) = rig.approved("review", args).await;
    rig.lose("review", &review, "/reviews").await;
    rig.github.commit("bob", "topic", &[("a", b"")]).await;
    rig.assert_stale("review", &review, "new commit").await;
}

#[tokio::test]
async fn the_bot_can_object_to_its_own_pull_request_but_approves_only_those_of_others() {
    let rig = Rig::with_code().await;
    let theirs = rig.pull_by("bob").await;
    let (approval, _) = rig.approved("approve_pull", json!({ "number": 1, "head": theirs.head })).await;
    assert_eq!(rig.lose("approve_pull", &approval, "/reviews").await["state"], "approved");

    let head = rig.github.commit("bob", "ours", &[("a", b"1")]).await;
    rig.perform("open_pull", json!({ "branch": "ours", "title": "Ours" })).await.unwrap();
    let refusal = rig.tool("approve_pull").preview(&rig.args(json!({ "number": 2, "head": head }))).await;
    assert_says(refusal.unwrap_err(), "all agents share one");
    let objection = json!({ "number": 2, "head": head, "body": "No", "request_changes": true });
    assert_says(&rig.perform("review", objection).await.unwrap().data["note"], "does not block");
    assert_says(&rig.github.get("/pulls/2/reviews").await[0]["body"], "**Changes requested.**");
}

#[tokio::test]
async fn a_check_is_written_and_found_but_never_under_the_name_of_anothers() {
    let rig = Rig::with_code().await;
    let pull = rig.pull_by("bob").await;
    rig.github.finish_job(&pull.head, "CI", "failure").await;
    let check = |name: &str, conclusion: Value| json!({ "number": 1, "head": pull.head[..7], "name": name, "conclusion": conclusion, "title": "T", "summary": "S" });
    assert_says(
        rig.perform("write_check", check("ci", "success".into())).await.unwrap_err(),
        "somebody else's",
    );
    rig.perform("write_check", check("tests", Value::Null)).await.unwrap();
    let (done, shown) = rig.approved("write_check", check("tests", "success".into())).await;
    assert_says(shown, "1 FAILED (`CI`); 1 still running (`tests`)");
    assert_eq!(rig.lose("write_check", &done, "/check-runs").await["head"], pull.head);

    let with_token = Rig::with(GitHub::config_with_token).await;
    assert_says(
        with_token.perform("write_check", check("tests", Value::Null)).await.unwrap_err(),
        "only an App",
    );
}

#[tokio::test]
async fn a_release_is_of_the_commit_that_was_shown_whatever_its_tag_says() {
    let rig = Rig::with_code().await;
    let (main, unmerged) =
        (rig.github.git(&["rev-parse", "main"]).await.unwrap(), rig.pull_by("bob").await.head);
    let release = |tag: &str, head: &str| json!({ "tag": tag, "head": head[..8], "notes": "Faster" });
    let (early, shown) = rig.approved("create_release", release("v1", &unmerged)).await;
    assert_says(
        shown,
        &format!("- head commit: `{unmerged}`\n- checks: none\n- the commit is NOT part of `main`"),
    );
    rig.github.git(&["tag", "-a", "-m", "One", "v1", "main"]).await.unwrap();
    rig.assert_stale("create_release", &early, &format!("the tag `v1` is at {main:.12}")).await;

    let (call, _) = rig.approved("create_release", release("v2", &main)).await;
    let found = rig.lose("create_release", &call, "/releases").await;
    assert_eq!(rig.tool("create_release").perform(&call, &attempt()).await.unwrap().data, found);
    assert_eq!(
        (rig.github.requests("POST", "/releases"), rig.github.git(&["rev-parse", "v2"]).await),
        (1, Some(main.clone()))
    );
    assert_says(rig.perform("create_release", release("v2", &main)).await.unwrap_err(), "released already");
    rig.github
        .api("bob", "POST", "/releases", json!({ "tag_name": "v3", "target_commitish": main, "draft": true }))
        .await;
    let read = rig.perform("read_releases", json!({})).await.unwrap().data;
    assert_eq!((&read["releases"][0]["notes"], &read["releases"][1]), (&json!("Faster"), &Value::Null));
    rig.github.git(&["tag", "-f", "v2", &unmerged]).await.unwrap();
    assert!(
        matches!(rig.tool("create_release").observe(&call).await, Ok(Seen::Absent(why)) if why.contains("its tag is at"))
    );
}

#[tokio::test]
async fn a_workflow_runs_on_the_commit_that_was_shown_and_its_run_is_found() {
    let rig = Rig::with_code().await;
    let head = rig.github.git(&["rev-parse", "main"]).await.unwrap();
    let args =
        json!({ "workflow": "deploy.yml", "ref": "main", "head": head, "inputs": { "to": "production" } });
    let tool = rig.tool("dispatch_workflow");
    assert_says(tool.preview(&rig.args(args.clone())).await.unwrap_err(), "no workflow deploy.yml");
    rig.github.place("actions/workflows/deploy.yml", json!({ "name": "Deploy" })).await;
    let (first, shown) = rig.approved("dispatch_workflow", args).await;
    assert_says(shown, "- the commit is part of `main`\n\nInput `to`:\n\n> production");
    assert_eq!(rig.lose("dispatch_workflow", &first, "/dispatches").await["run"], 1);

    // Of two alike, only the answer says which run is whose.
    let receipt = tool.perform(&first, &attempt()).await.unwrap();
    assert_eq!(tool.observe(&first).await, Ok(Seen::CannotTell));
    assert_eq!(
        tool.observe(&Call { receipt: Some(receipt.data.clone()), ..first.clone() }).await,
        Ok(Seen::Present(receipt))
    );
    rig.github.commit("bob", "main", &[("a", b"1")]).await;
    rig.assert_stale("dispatch_workflow", &first, "new commit").await;
}

#[tokio::test]
async fn a_check_that_fails_after_the_approval_stops_whatever_is_critical() {
    let rig = Rig::with_code().await;
    let head = rig.pull_by("bob").await.head;
    rig.github.place("actions/workflows/deploy.yml", json!({ "name": "Deploy" })).await;
    let mut calls = Vec::new();
    for (verb, args) in [
        ("approve_pull", json!({ "number": 1, "head": head })),
        ("create_release", json!({ "tag": "v1", "head": head, "notes": "" })),
        ("dispatch_workflow", json!({ "workflow": "deploy.yml", "ref": "topic", "head": head })),
        ("merge", json!({ "number": 1, "head": head })),
    ] {
        calls.push((verb, rig.approved(verb, args).await.0));
    }
    rig.github.finish_job(&head, "test", "timed_out").await;
    for (verb, call) in calls {
        rig.assert_stale(verb, &call, "a check has failed since it was approved: 1 FAILED (`test`)").await;
        // People who were shown the failure may still go ahead.
        rig.verified(verb, &rig.approved(verb, call.args).await.0).await;
    }
}
