use serde_json::json;
use steward_api::{Audience, Call, Fault, Seen};

use super::{Rig, assert_says, channel};
use crate::support::github::GitHub;
use crate::support::seam::{attempt, call};

/// The call to merge a new pull request, number 1, as approved.
async fn approved_merge(rig: &Rig) -> Call {
    let pull = rig.github.open_pull("bob", "Fix").await;
    let args = rig.args(json!({ "number": pull.number, "head": pull.head[..7].to_uppercase() }));
    Call { pin: rig.tool("merge").preview(&args).await.unwrap().pin, ..call(args) }
}

#[test]
fn a_resource_has_one_spelling_and_arguments_cannot_leave_it() {
    let tools = channel("[github]\ntoken = 't'").unwrap().tools;
    let resources =
        |verb: &str, args| tools.iter().find(|it| it.spec().name.ends_with(verb)).unwrap().resources(&args);
    assert_eq!(
        resources("read_pull", json!({ "repo": " Acme/API", "number": 42 })).unwrap(),
        ["acme/api#42"]
    );
    assert_eq!(
        resources("search", json!({ "repo": "acme/api", "query": "is:open repo or" })).unwrap(),
        ["acme/api"]
    );

    for repo in [
        "api",
        "acme/..",
        "../api",
        "acme/api/../web",
        "acme/api#1",
        "acme/api?x",
        "acme/%2e",
        "acme/api.git",
    ] {
        assert_says(resources("read_issue", json!({ "repo": repo, "number": 1 })).unwrap_err(), "owner/name");
    }
    for query in ["repo:acme/web", "x ORG:acme", "(user:bob)", "-owner:acme", "a OR b", "a)OR(b"] {
        assert_says(
            resources("search", json!({ "repo": "acme/api", "query": query })).unwrap_err(),
            "`repo`",
        );
    }
    for (verb, mut args, complaint) in [
        ("read_pull", json!({ "number": 0 }), "nonzero"),
        ("read_pull", json!({ "number": 1, "diff": true }), "unknown field `diff`"),
        ("merge", json!({ "number": 1 }), "missing field `head`"),
        ("merge", json!({ "number": 1, "head": "abc123" }), "7 or more hex digits"),
        ("comment", json!({ "number": 1, "body": " " }), "empty"),
        ("comment", json!({ "number": 1, "body": "x".repeat(70_000) }), "too long"),
        ("label", json!({ "number": 1 }), "1 to 20 labels"),
        ("label", json!({ "number": 1, "remove": [".."] }), "a name"),
        ("label", json!({ "number": 1, "add": ["bug"], "remove": ["Bug"] }), "in both"),
        ("open_issue", json!({ "title": "" }), "`title`"),
        ("assign", json!({ "number": 1, "add": ["Dana W"] }), "login"),
        ("request_review", json!({ "number": 1, "add": ["other/team"] }), "org/team"),
        ("read_diff", json!({ "number": 1, "from": "v1" }), "either `number`"),
        ("update_pull", json!({ "number": 1 }), "at least one"),
        ("delete_branch", json!({ "branch": "a/../main", "head": "abcdef1" }), "git allows"),
        ("delete_branch", json!({ "branch": "refs/heads/main", "head": "abcdef1" }), "short name"),
        ("dispatch_workflow", json!({ "workflow": "42", "ref": "main", "head": "abcdef1" }), "deploy.yml"),
    ] {
        args["repo"] = "acme/api".into();
        assert_says(resources(verb, args).unwrap_err(), complaint);
    }
}

#[tokio::test]
async fn reading_a_pull_request_names_everyone_it_quotes_and_says_what_it_cut() {
    let rig = Rig::start().await;
    let pull = rig.github.open_pull("bob", "Fix").await;
    for n in 0..120 {
        rig.github.comment("erin", pull.number, &n.to_string()).await;
    }
    rig.github.comment("mallory", pull.number, &"é".repeat(1_500)).await;
    rig.github.review("dana-w", pull.number, "APPROVE", "Good").await;
    rig.github.finish_check(&pull.head, "lint", "failure").await;
    rig.github.answer_next(1, "GET", "/status", 403, &[]);

    let receipt = rig.perform("read_pull", json!({ "number": pull.number })).await.unwrap();
    let data = &receipt.data;
    assert_eq!(
        [&data["title"], &data["head"], &data["base"], &data["state"]],
        ["Fix", &pull.head, "main", "open"]
    );
    assert_eq!([&data["checks"][0]["name"], &data["checks"][0]["state"]], ["lint", "failure"]);
    assert_eq!(data["reviews"][0]["state"], "APPROVED");
    assert_says(&data["files"][0]["patch"], "+Hello");
    assert_says(&data["comments"][14]["body"], "[cut: 500 more characters]");
    let cut = [
        "commit statuses are not shown: GitHub answered 403",
        "only the latest 15 of 121 comments are shown",
    ];
    assert_eq!(data["cut"], json!(cut));
    let authors: Vec<_> =
        receipt.authors.iter().map(|it| format!("{} {:?}", it.account.name, it.standing)).collect();
    assert_eq!(authors, ["bob Member", "erin Member", "mallory Outsider", "dana-w Member"]);
    assert_eq!(receipt.audience, Audience::Public);
}

#[tokio::test]
async fn issues_are_read_and_searched_within_their_repository() {
    let (rig, other) = (Rig::start().await, GitHub::start().await);
    rig.github.make_private().await;
    other.open_issue("bob", "Timeout elsewhere", "").await;
    let number = rig.github.open_issue("bob", "Timeout here", "It hangs").await;
    rig.github.open_issue("bob", "Something else", "").await;
    rig.github.comment("erin", number, "Me too").await;

    let read = rig.perform("read_issue", json!({ "number": number })).await.unwrap();
    assert_eq!([&read.data["body"], &read.data["comments"][0]["body"]], ["It hangs", "Me too"]);
    let found = rig.perform("search", json!({ "query": "timeout" })).await.unwrap();
    assert_eq!(found.data["results"].as_array().unwrap().len(), 1);
    assert_eq!(found.data["results"][0]["title"], "Timeout here");
    assert_eq!((read.audience, found.audience, found.authors.len()), (Audience::Team, Audience::Team, 1));
    rig.github.answer_next(1, "GET", "/search/issues", 422, &[]);
    let in_two = rig.perform("search", json!({ "query": "timeout" })).await.unwrap();
    assert_eq!(in_two.data["results"][0], found.data["results"][0]);
    assert_eq!(rig.github.requests("GET", "/search/issues"), 4);
    assert_says(rig.perform("read_issue", json!({ "number": 99 })).await.unwrap_err(), "404");
}

#[tokio::test]
async fn an_issue_is_opened_commented_on_labelled_and_closed_and_each_is_verified() {
    let rig = Rig::start().await;
    let write = async |verb, args| rig.verified(verb, &call(rig.args(args))).await;

    let number =
        write("open_issue", json!({ "title": "Ask @bob", "body": "Why?" })).await["number"].as_u64().unwrap();
    write("comment", json!({ "number": number, "body": "Because" })).await;
    write("label", json!({ "number": number, "add": ["bug", "area/needs info?"] })).await;
    write("label", json!({ "number": number, "add": ["ready"], "remove": ["Area/Needs info?", "absent"] }))
        .await;
    write("close_issue", json!({ "number": number, "reason": "not_planned" })).await;

    let issue = rig.github.get(&format!("/issues/{number}")).await;
    assert_eq!(
        [&issue["title"], &issue["state"], &issue["state_reason"]],
        ["Ask @\u{200b}bob", "closed", "not_planned"]
    );
    assert_eq!(rig.github.comments(number).await, [("steward[bot]".into(), "**release**\n\nBecause".into())]);
    assert_says(&rig.github.get(&format!("/issues/{number}")).await["body"], "**release**\\n\\nWhy?");
    assert_eq!(rig.github.labels(number).await, ["bug", "ready"]);
}

#[tokio::test]
async fn half_a_relabelling_is_partial_and_a_pull_request_is_not_closed_as_an_issue() {
    let rig = Rig::start().await;
    let number = rig.github.open_pull("bob", "Fix").await.number;
    rig.github.label("bob", number, "draft").await;
    rig.github.answer_next(1, "DELETE", "/draft", 403, &[]);

    let outcome =
        rig.perform("label", json!({ "number": number, "add": ["ready"], "remove": ["draft"] })).await;
    assert!(matches!(outcome, Err(Fault::Partial(why)) if why.contains("add `ready`")));
    assert_says(
        rig.perform("close_issue", json!({ "number": number })).await.unwrap_err(),
        "is a pull request",
    );
}

#[tokio::test]
async fn a_merge_is_previewed_pinned_and_sent_once_with_the_full_head() {
    let rig = Rig::start().await;
    rig.github.api("acme", "PATCH", "", json!({ "allow_merge_commit": false })).await;
    let pull = rig.github.open_pull("mallory", "Fix`\n- into: `sandbox").await;
    let args = rig.args(json!({ "number": pull.number, "head": pull.head[..7] }));

    let preview = rig.tool("merge").preview(&args).await.unwrap();
    let (repo, head) = (rig.github.repo(), &pull.head);
    let details = format!(
        "- title: `Fix' - into: 'sandbox`\n- head commit: `{head}`\n- checks: none\n- into: `main`\n- method: squash"
    );
    assert_eq!(preview.text, format!("merge {repo}#1\n\n{details}"));

    let call = Call { pin: preview.pin, ..call(args) };
    let first = rig.verified("merge", &call).await;
    assert_eq!(rig.tool("merge").perform(&call, &attempt()).await.unwrap().data, first);
    assert_eq!(
        rig.github.request_bodies("PUT", "/merge"),
        [json!({ "sha": head, "merge_method": "squash" })]
    );
    assert!(rig.github.is_merged(pull.number).await);
}

#[tokio::test]
async fn a_merge_is_stale_once_the_pull_request_is_not_as_approved() {
    for change in ["new commit", "now goes into", "closed"] {
        let rig = Rig::start().await;
        let call = approved_merge(&rig).await;
        match change {
            "new commit" => drop(rig.github.push(1).await),
            "closed" => rig.github.close("bob", 1).await,
            _ => drop(rig.github.api("bob", "PATCH", "/pulls/1", json!({ "base": "production" })).await),
        }
        let merge = rig.tool("merge");
        assert!(
            matches!(merge.perform(&call, &attempt()).await, Err(Fault::Stale(why)) if why.contains(change))
        );
        match merge.preview(&call.args).await {
            Ok(preview) => assert!(change == "now goes into" && preview.pin != call.pin),
            Err(fault) => assert!(matches!(fault, Fault::Stale(_))),
        }
        assert_eq!(rig.github.requests("PUT", "/merge"), 0);
    }
}

#[tokio::test]
async fn someone_elses_merge_of_another_head_is_not_ours() {
    let rig = Rig::start().await;
    let call = approved_merge(&rig).await;
    rig.github.push(1).await;
    rig.github.api("bob", "PUT", "/pulls/1/merge", json!({})).await;
    assert!(matches!(rig.tool("merge").observe(&call).await, Ok(Seen::Absent(_))));
    assert!(matches!(rig.tool("merge").perform(&call, &attempt()).await, Err(Fault::Stale(_))));
}

#[tokio::test]
async fn a_merge_that_fails_says_what_to_do_next() {
    let rig = Rig::start().await;
    let (call, merge) = (approved_merge(&rig).await, rig.tool("merge"));

    rig.github.answer_next(1, "PUT", "/merge", 405, &[]);
    assert!(matches!(merge.perform(&call, &attempt()).await, Err(Fault::Refused(_))));
    rig.github.answer_next(1, "PUT", "/merge", 409, &[]);
    assert!(matches!(merge.perform(&call, &attempt()).await, Err(Fault::Stale(_))));
    rig.github.fail_after_effect("PUT", "/merge", 502);
    assert!(matches!(merge.perform(&call, &attempt()).await, Err(Fault::Unknown(_))));
    assert!(matches!(merge.observe(&call).await, Ok(Seen::Present(_))));
    assert_eq!(rig.github.requests("PUT", "/merge"), 3);
}
