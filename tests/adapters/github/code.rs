//! Reading code and CI, on real commits.

use serde_json::json;
use steward_api::{Audience, Receipt, Standing};

use super::{Rig, assert_says, channel};

fn authors(receipt: &Receipt) -> Vec<String> {
    let standing = |standing: &Standing| format!("{standing:?}").split('(').next().unwrap().to_owned();
    receipt.authors.iter().map(|it| format!("{:.7} {}", it.account.name, standing(&it.standing))).collect()
}

#[tokio::test]
async fn an_app_gives_git_a_token_for_one_repository_and_one_kind_of_access() {
    let rig = Rig::with(|github| github.config() + "git_url = 'https://git.acme.example/mirror/'").await;
    let (forge, repo) = (rig.channel.forge.as_ref().unwrap(), rig.github.repo());
    let reading = forge.remote(&repo.to_uppercase(), false).await.unwrap();
    assert_ne!(forge.remote(repo, true).await.unwrap().authorization, reading.authorization);
    assert_eq!(reading.url, format!("https://git.acme.example/mirror/{repo}.git"));
    assert_eq!(
        rig.github.request_bodies("POST", "/access_tokens"),
        ["read", "write"]
            .map(|access| json!({ "repositories": [repo[5..]], "permissions": { "contents": access } }))
    );

    let pull = rig.github.open_pull("mallory", "Fix").await;
    let source = forge.source(repo, Some(pull.number)).await.unwrap();
    assert_eq!((&*source.reference, &*source.base), ("refs/pull/1/head", "main"));
    assert_eq!((&source.authors[0].standing, source.audience), (&Standing::Outsider, Audience::Public));
    let source = forge.source(repo, None).await.unwrap();
    assert_eq!((&*source.reference, source.authors.len()), ("refs/heads/main", 0));
}

#[tokio::test]
async fn the_git_server_follows_from_the_api() {
    for (api, site) in [
        ("https://api.github.com", "https://github.com"),
        ("https://api.acme.ghe.com/", "https://acme.ghe.com"),
        ("https://api.acme.example:8443/api/v3/", "https://api.acme.example:8443"),
    ] {
        let forge = channel(&format!("[github]\ntoken = 't'\nurl = '{api}'")).unwrap().forge.unwrap();
        let remote = forge.remote("acme/api", true).await.unwrap();
        assert_eq!(remote.url, format!("{site}/acme/api.git"));
        assert_eq!(remote.authorization, "Basic eC1hY2Nlc3MtdG9rZW46dA==");
    }
    let with_login = channel("[github]\ntoken = 't'\ngit_url = 'https://me:pw@acme.example'");
    assert_says(with_login.err().unwrap(), "with no login");
}

#[tokio::test]
async fn diffs_and_files_are_read_whole_and_name_whoever_wrote_them() {
    let rig = Rig::with_code().await;
    let long = "a line\n".repeat(5_000);
    let files: [(&str, &[u8]); 3] =
        [("src/long.txt", long.as_bytes()), ("logo.png", b"\x89PNG\0"), ("notes.txt", b"new\n")];
    let head = rig.github.commit("bob", "topic/x", &files).await;
    let read = async |verb, args| rig.perform(verb, args).await;

    let on_branch = read("read_file", json!({ "path": "/src/long.txt", "ref": "topic/x" })).await.unwrap();
    assert_eq!((&on_branch.data["text"], authors(&on_branch)), (&json!(long), vec![]));
    assert_eq!(on_branch.traces, [&*head, "topic/x"].map(|name| format!("{}#{name}", rig.github.repo())));
    // Asked for by its id, it could be any fork's.
    let adrift = read("read_file", json!({ "path": "notes.txt", "ref": head[..8] })).await.unwrap();
    assert_eq!(authors(&adrift), ["commit- Unproven"]);

    let number = rig.github.open_pull_from("mallory", "topic/x").await.number;
    let listed = read("read_file", json!({ "path": "", "ref": head })).await.unwrap();
    assert_eq!(listed.data["entries"], json!(["logo.png", "notes.txt", "src/"]));
    let diff = read("read_diff", json!({ "number": number })).await.unwrap();
    assert_eq!([authors(&listed), authors(&diff)], [["mallory Outsider"]; 2]);
    let text = diff.data["diff"].as_str().unwrap();
    assert_eq!((text.matches("+a line\n").count(), &diff.data["head"]), (5_000, &json!(head)));
    assert_says(text, "--- /dev/null\n+++ b/logo.png\n[GitHub shows no patch");
    assert_says(text, "--- a/notes.txt\n+++ b/notes.txt\n@@ -1,20 +1 @@\n-1\n");

    let range = read("read_diff", json!({ "from": "main", "to": "topic/x" })).await.unwrap();
    assert_eq!(range.data["commits"], json!([format!("{head:.12} Change src/long.txt")]));
    assert_eq!(range.data["diff"], diff.data["diff"]);
    assert!(read("read_file", json!({ "path": "notes.txt" })).await.unwrap().authors.is_empty());

    let big = "x\n".repeat(600_000);
    rig.github.commit("bob", "topic/x", &[("big.txt", big.as_bytes())]).await;
    assert_says(
        &read("read_diff", json!({ "number": number })).await.unwrap().data["cut"],
        "1 files do not fit",
    );
    for (args, complaint) in [
        (json!({ "path": "logo.png", "ref": "topic/x" }), "not UTF-8 text"),
        (json!({ "path": "big.txt", "ref": "topic/x" }), "1200000 bytes"),
        (json!({ "path": "absent" }), "404"),
        (json!({ "path": "notes.txt", "ref": "nowhere" }), "no branch, tag or commit `nowhere`"),
        (json!({ "path": "a/../../x" }), "`..`"),
        (json!({ "path": "x", "ref": "mallory:main" }), "not a name that git allows"),
    ] {
        assert_says(read("read_file", args).await.unwrap_err(), complaint);
    }
}

#[tokio::test]
async fn a_failed_check_leads_to_the_end_of_its_log_which_is_fetched_with_no_token() {
    let rig = Rig::with_code().await;
    let pull = rig.pull_by("mallory").await;
    rig.github.finish_job(&pull.head, "build", "success").await;
    let id = rig.github.finish_job(&pull.head, "test", "failure").await;
    let checks = rig.perform("read_checks", json!({ "ref": pull.head })).await.unwrap().data;
    assert_eq!(checks["overall"], "1 FAILED (`test`); 1 passed (`build`)");
    assert_eq!(checks["checks"][0], json!({ "name": "test", "state": "failure", "id": id }));

    let read = async || rig.perform("read_log", json!({ "check": id })).await;
    assert_says(&read().await.unwrap().data["cut"], "there is no log");
    let url =
        rig.github.upload("job.txt", "text/plain", (".".repeat(1_000_000) + "it broke").as_bytes()).await;
    rig.github.place(&format!("actions/jobs/{id}/logs"), json!({ "location": url })).await;
    let log = read().await.unwrap();
    assert!(log.data["log"].as_str().unwrap().ends_with("..it broke"));
    assert_eq!(log.data["cut"], json!(["the first 8 bytes of the log are left out"]));
    assert_eq!(authors(&log), ["mallory Outsider"]);
    assert_eq!(rig.github.request_bodies("GET", "job.txt"), [json!({ "token": false })]);

    let in_pull = async || rig.perform("read_log", json!({ "check": id, "number": pull.number })).await;
    assert_eq!(in_pull().await.unwrap(), log);
    rig.github.commit("bob", "topic", &[("a", b"")]).await;
    assert_says(in_pull().await.unwrap_err(), "not of the present head");
}

#[tokio::test]
async fn a_tool_knows_how_much_of_its_own_quota_is_left() {
    let rig = Rig::start().await;
    assert_eq!(rig.tool("comment").allowance(), None);
    rig.github.answer_next(1, "GET", "/issues/1", 403, &[("x-ratelimit-remaining", "41")]);
    rig.perform("read_issue", json!({ "number": 1 })).await.unwrap_err();
    assert_eq!((rig.tool("comment").allowance(), rig.tool("search").allowance()), (Some(41), None));
    rig.github.answer_next(1, "GET", "/search/issues", 429, &[]);
    rig.perform("search", json!({ "query": "x" })).await.unwrap_err();
    assert_eq!((rig.tool("comment").allowance(), rig.tool("search").allowance()), (Some(41), Some(0)));
}

#[tokio::test]
async fn a_members_pull_request_from_a_strangers_fork_holds_the_strangers_code() {
    let rig = Rig::start().await;
    let number = rig.github.open_pull("bob", "Fix").await.number;
    let stranger = rig.github.open_issue("mallory", "Hello", "").await;
    let mut pull = rig.github.get(&format!("/pulls/{number}")).await;
    pull["head"]["repo"]["id"] = 0.into();
    pull["head"]["user"] = rig.github.get(&format!("/issues/{stranger}")).await["user"].take();
    rig.github.place(&format!("pulls/{number}"), pull).await;

    let source = rig.channel.forge.as_ref().unwrap().source(rig.github.repo(), Some(number)).await.unwrap();
    assert_eq!(source.branch, None);
    for verb in ["read_pull", "read_diff"] {
        let receipt = rig.perform(verb, json!({ "number": number })).await.unwrap();
        assert_eq!(authors(&receipt), ["bob Member", "mallory Outsider"]);
        assert_eq!(receipt.authors, source.authors);
    }
}
