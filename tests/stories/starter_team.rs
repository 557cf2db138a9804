//! The shipped software team takes an unclear issue to a release, and hears the alert that follows.
//!
//! Each scripted agent answers only to what it has just been told. Who acts when is left to the definitions.

use std::path::Path;

use chrono::{TimeDelta, Utc};
use expect_test::expect;
use serde_json::{Value, json};

use crate::support::git::Git;
use crate::support::github::GitHub;
use crate::support::mail::Mail;
use crate::support::model::{Request, calls, unremembered, words};
use crate::support::world::World;
use crate::support::{assert_has, assert_lacks};

const JOBS: [&str; 9] =
    ["assistant", "product", "architect", "developer", "reviewer", "tester", "security", "release", "sre"];
const BRANCH: &str = "agent/1-greet-by-name";
const PROJECT: [(&str, &str); 3] = [
    ("AGENTS.md", "Run every script in tests/ with sh.\n"),
    ("greet", "echo \"Hello, world\"\n"),
    (
        "tests/plain",
        "got=$(sh greet); test \"$got\" = 'Hello, world' || { echo \"plain: got '$got'\"; exit 1; }\n",
    ),
];
const ALL_TESTS: &str = "for test in tests/*; do sh $test || exit; done";

/// What the agent with this job does next.
fn turn(job: &str, repo: &str, request: &Request) -> Value {
    let own = request.messages().iter().rfind(|message| message["role"] == "assistant");
    let last = own.and_then(|turn| turn["tool_calls"].as_array()?.last()?["function"]["name"].as_str());
    let (news, all) = (unremembered(&request.news()), unremembered(&request.text()));
    let commits = regex::Regex::new(r#""(?:head|commit|merge_commit)":"([0-9a-f]{40})""#).unwrap();
    let head = commits.captures_iter(&all).last().map(|found| found[1].to_owned());
    let on = |tool, mut args: Value| {
        args["repo"] = repo.into();
        (tool, args)
    };
    let check = |name: &str, conclusion: &str, summary: &str| {
        let check = json!({ "number": 2, "head": head, "name": name, "conclusion": conclusion, "title": name, "summary": summary });
        on("github_write_check", check)
    };
    let write = |path: &str, content: &str| ("workspace_write", json!({ "path": path, "content": content }));
    let run = |command: &str| ("workspace_run", json!({ "command": command }));
    let failed = news.contains("the command exited with");

    let next = match (job, last.unwrap_or("woken")) {
        ("product", "woken") if news.contains("bob opened") => {
            vec![on("github_read_issue", json!({ "number": 1 }))]
        }
        ("product", "github_read_issue") => {
            vec![("person_ask", json!({ "person": "product-owner", "text": "Should it greet by name?" }))]
        }
        ("product", "person_ask") if news.contains("by name") => vec![
            on(
                "github_comment",
                json!({ "number": 1, "body": "`greet Ada` says `Hello, Ada`. Nothing else changes." }),
            ),
            on("github_label", json!({ "number": 1, "add": ["ready"] })),
        ],

        ("developer", "woken") if news.contains(": ready") => {
            vec![on("git_checkout", json!({ "branch": BRANCH }))]
        }
        ("developer", "woken") => vec![on("github_read_pull", json!({ "number": 2 }))],
        ("developer", "github_read_pull") => {
            let failure = regex::Regex::new(r#"\{[^{]*"state":"failure"[^}]*\}"#).unwrap();
            let failure: Value = serde_json::from_str(failure.find(&news).unwrap().as_str()).unwrap();
            vec![on("github_read_log", json!({ "check": failure["id"], "number": 2 }))]
        }
        ("developer", "github_read_log") => vec![on("git_checkout", json!({ "number": 2 }))],
        ("developer", "git_checkout") if all.contains("plain: got 'Hello, '") => {
            vec![
                ("workspace_edit", json!({ "path": "greet", "old": "$1", "new": "${1:-world}" })),
                run(ALL_TESTS),
            ]
        }
        // It runs only the test that it has written, and so misses what it broke.
        ("developer", "git_checkout") => vec![
            write("greet", "echo \"Hello, $1\"\n"),
            write("tests/named", "test \"$(sh greet Ada)\" = 'Hello, Ada'\n"),
            run("sh tests/named"),
        ],
        ("developer", "workspace_run") if !failed => {
            vec![
                ("git_commit", json!({ "message": "Greet by name" })),
                on("git_push", json!({ "branch": BRANCH })),
            ]
        }
        ("developer", "git_push") if news.contains("\"created\":true") => {
            vec![on(
                "github_open_pull",
                json!({ "branch": BRANCH, "title": "Greet by name", "body": "Fixes #1" }),
            )]
        }

        ("reviewer" | "security", "woken") => vec![on("github_read_diff", json!({ "number": 2 }))],
        ("reviewer", "github_read_diff") => {
            let comments = json!([{ "path": "greet", "line": 1, "body": "Short and clear." }]);
            let review =
                json!({ "number": 2, "head": head, "body": "Nothing blocks.", "comments": comments });
            vec![on("github_review", review), check("review", "success", "Nothing blocks.")]
        }
        ("security", "github_read_diff") => vec![check("security", "success", "The name is quoted.")],
        ("tester", "woken") => vec![on("git_checkout", json!({ "number": 2 }))],
        ("tester", "git_checkout") => vec![run(ALL_TESTS)],
        ("tester", "workspace_run") => {
            vec![check("acceptance", if failed { "failure" } else { "success" }, &news)]
        }

        ("release", "woken") => vec![on("github_read_pull", json!({ "number": 2 }))],
        ("release", "github_read_pull") if news.matches("\"state\":\"success\"").count() == 3 => {
            vec![on("github_merge", json!({ "number": 2, "head": head }))]
        }
        ("release", "github_merge") => {
            vec![on(
                "github_create_release",
                json!({ "tag": "v1.1.0", "head": head, "notes": "It greets by name." }),
            )]
        }

        ("sre", "woken") => vec![on("github_read_releases", json!({}))],
        ("sre", "github_read_releases") if news.contains("v1.1.0") => {
            vec![on("github_open_issue", json!({ "title": "Greetings are slow since v1.1.0" }))]
        }
        _ => return words("That is all for now."),
    };
    calls(&next)
}

struct Team {
    world: World,
    github: GitHub,
    mail: Mail,
    git: Git,
}

impl Team {
    /// As `steward init` writes it, but for the agents' names. Erin owns the product, Dana leads, and Fay releases.
    async fn start(name_of: fn(&str) -> String) -> Self {
        let (world, github, mail) = tokio::join!(World::new(), GitHub::start(), Mail::start());
        let git = Git::start(&github, &PROJECT).await;
        github.keep_code_in(Path::new(&git.git(&["rev-parse", "--absolute-git-dir"]))).await;
        world.configure(&[github.config(), git.config(), mail.config()].concat());
        world.cli(&format!("init shipped --starter software --repo {}", github.repo())).await;
        std::fs::rename(world.path("shipped/agents"), world.path("agents")).unwrap();
        let file = |name: &str| world.path(&format!("agents/{name}.md"));
        JOBS.iter().for_each(|job| std::fs::rename(file(job), file(&name_of(job))).unwrap());
        std::fs::remove_file(file("owner")).unwrap();
        for (name, role) in [("erin", "product-owner"), ("dana", "tech-lead"), ("fay", "release-approver")] {
            let address = mail.address(name);
            world.define(
                name,
                &format!("kind: person\nroles: {role}\naccounts: {{ email: {address} }}\ngather: 50ms"),
            );
        }
        let repo = github.repo().to_owned();
        world.model.follows(move |request| {
            turn(JOBS.iter().find(|job| name_of(job) == request.agent()).unwrap(), &repo, request)
        });
        // The clock starts behind, so that it can be moved on and nobody's mail is older than a request.
        world.migrate().await;
        world.travel_to(&(Utc::now() - TimeDelta::minutes(30)).to_rfc3339()).await;
        world.start().await;
        Self { world, github, mail, git }
    }

    /// Waits until there are this many events of a kind, and for all that follows at once.
    async fn hears(&self, kind: &str, times: usize) {
        let nth = format!("(select from event where kind = 'github.{kind}' offset {}) as heard", times - 1);
        self.world.until(&nth).await;
    }

    async fn verdicts(&self) -> Vec<String> {
        let head = self.git.tip(BRANCH).unwrap();
        let runs = self.github.get(&format!("/commits/{head}/check-runs")).await["check_runs"].take();
        let verdict = |run: &Value| format!("{} {}", run["name"], run["conclusion"]).replace('"', "");
        let mut verdicts: Vec<_> = runs.as_array().unwrap().iter().map(verdict).collect();
        verdicts.sort();
        verdicts
    }
}

async fn from_issue_to_alert(name_of: fn(&str) -> String) -> Team {
    let team = Team::start(name_of).await;
    let Team { world, github, mail, git } = &team;

    github.open_issue("bob", "The greeting is impersonal", "Can we do better?").await;
    let question = mail.next("erin").await;
    assert_has(&question.text, "Should it greet by name?");
    github.polled().await;
    world.settle().await;
    assert_eq!(world.column("select state from task").await, ["waiting"]);
    assert_eq!(world.model.requests().len(), 2);

    mail.reply("erin", &question, "Yes, by name.").await;
    team.hears("pull_request.opened", 1).await;

    // None of the three is answered until all of them have asked.
    let asked = world.model.requests().len();
    world.model.hold();
    world.advance("31s").await;
    world.model.asked(asked + 3).await;
    world.model.release();
    team.hears("check_run.completed", 3).await;
    assert_eq!(team.verdicts().await, ["acceptance failure", "review success", "security success"]);

    world.advance("31s").await;
    team.hears("pull_request.synchronize", 1).await;
    assert_eq!(world.count("approval").await, 0);
    world.advance("31s").await;
    team.hears("check_run.completed", 6).await;
    assert_eq!(team.verdicts().await, ["acceptance success", "review success", "security success"]);

    world.advance("31s").await;
    let request = mail.next("dana").await;
    assert_has(&request.text, "checks: 3 passed (`acceptance`, `review`, `security`)");
    assert!(!github.is_merged(2).await);
    mail.reply("dana", &request, "Approve").await;

    let request = mail.next("fay").await;
    assert_has(&request.subject, "publish the release v1.1.0");
    assert_has(&request.text, &git.tip("main").unwrap());
    world.settle().await;
    assert_eq!(github.requests("POST", "/releases"), 0);
    mail.reply("fay", &request, "Approve").await;
    team.hears("release.published", 1).await;
    assert_eq!(git.git(&["show", "v1.1.0:greet"]), "echo \"Hello, ${1:-world}\"");

    assert_eq!(world.alert("latency", json!({ "alert": "greetings take 3 s" })).await, 202);
    team.hears("issues.opened", 2).await;

    let failures =
        world.column("select tool from action where task is not null and state <> 'succeeded'").await;
    assert_eq!(failures, ["workspace.run"]);
    let writes = "action where (tool like 'github.%' or tool = 'git.push') and risk <> 'read'";
    assert_eq!(world.count(&format!("{writes} and verification is distinct from 'verified'")).await, 0);
    assert_eq!(world.count("task where state <> 'converged'").await, 0);
    let prompts = format!("{:?}", world.model.requests());
    git.tokens().iter().for_each(|token| assert_lacks(&prompts, token));

    // Within a round, what happens side by side has no order.
    let wakings = "select concat_ws(' ', coalesce(event.actor, 'outside'), kind, agent) from delivery
                   join event on event = event.id join task on task = task.id where interest is not null order by event.id";
    let mut rounds: Vec<(String, Vec<String>)> = Vec::new();
    let job = |name: &str| JOBS.into_iter().find(|job| name_of(job) == name).unwrap_or(name).to_owned();
    for waking in world.column(wakings).await {
        let [doer, kind, woken] = waking.split(' ').collect::<Vec<_>>()[..] else { panic!("{waking}") };
        if rounds.last().is_none_or(|round| round.0 != kind) {
            rounds.push((kind.into(), Vec::new()));
        }
        let round = &mut rounds.last_mut().unwrap().1;
        round.push(format!("{} > {}", job(doer), job(woken)));
        round.sort();
    }
    expect![[r#"
        github.issues.opened: github:bob > product
        github.issues.labeled: product > developer
        github.pull_request.opened: developer > reviewer, developer > security, developer > tester
        github.check_run.completed: reviewer > release, security > release, tester > developer
        github.pull_request.synchronize: developer > reviewer, developer > security, developer > tester
        github.check_run.completed: reviewer > release, security > release, tester > release
        webhook.alerts: outside > sre
        github.issues.opened: sre > product
    "#]]
    .assert_eq(
        &rounds.iter().map(|(kind, round)| format!("{kind}: {}\n", round.join(", "))).collect::<String>(),
    );
    team
}

#[tokio::test]
async fn the_starter_team_takes_an_unclear_issue_to_a_release_and_hears_the_alert() {
    let Team { world, .. } = &from_issue_to_alert(str::to_owned).await;

    let status = async |topic: &str, key: &str| {
        let items = world.json(&format!("status {topic}")).await[topic].take();
        let mut values: Vec<_> =
            items.as_array().unwrap().iter().map(|it| it[key].as_str().unwrap().to_owned()).collect();
        values.sort();
        values
    };
    let stored = async |sql: &str| {
        let mut values = world.column(&format!("select {sql}")).await;
        values.sort();
        values
    };
    for topic in ["running", "waiting", "uncertain"] {
        assert_eq!(status(topic, "id").await, [""; 0]);
    }
    assert_eq!(status("failed", "tool").await, ["workspace.run"]);
    let writes =
        "'X-' || id from action where (tool like 'github.%' or tool = 'git.push') and risk <> 'read'";
    assert_eq!(status("verified", "id").await, stored(writes).await);
    assert_eq!(status("memory", "id").await, stored("'M-' || id from memory").await);
    let used = "'G-' || \"grant\" from grant_use group by \"grant\", actor";
    assert_eq!(status("grants", "id").await, stored(used).await);
    let mut deciders: Vec<_> = world.model.requests().iter().map(|it| it.agent().to_owned()).collect();
    deciders.sort();
    assert_eq!(status("decisions", "agent").await, deciders);
    assert_eq!(world.json("status").await["spent"][0]["usd"], deciders.len() as f64);

    let release = world.action("tool = 'github.create_release'").await;
    let (why, mut from) = (world.tidy(&world.cli(&format!("why {release}")).await), 0);
    for part in [
        "The greeting is impersonal",
        "erin answered X-n by email",
        "product's `github.label`",
        "developer's `github.open_pull`",
        "tester's `github.write_check`",
        "dana approved A-1 by email",
        "release's `github.merge`",
        "fay approved A-2 by email",
        "in `email:",
        "release's `github.create_release`",
        "converged: ",
    ] {
        from += why[from..]
            .find(part)
            .unwrap_or_else(|| panic!("{part} is missing, or out of order, in:\n{why}"));
    }
}

#[tokio::test]
async fn renaming_every_agent_changes_nothing() {
    from_issue_to_alert(|job| job.chars().rev().collect()).await;
}

#[tokio::test]
async fn the_teams_other_interests_each_wake_the_right_agent() {
    let team = Team::start(str::to_owned).await;
    let Team { world, github, .. } = &team;
    world.model.follows(|_| words(""));
    github.commit("bob", BRANCH, &[("greet", b"")]).await;
    let now = Utc::now();
    let draft = json!({ "title": "Not yet", "head": BRANCH, "base": "main", "draft": true });
    github.api("bob", "POST", "/pulls", draft).await;
    github.comment("bob", 1, "@steward what is this for?").await;
    github.polled().await;
    github.review("erin", 1, "REQUEST_CHANGES", "No").await;
    let number = github.open_issue("mallory", "It broke", "").await;
    github.label("bob", number, "needs-design").await;
    github.label("bob", number, "needs-info").await;
    github.comment("mallory", number, "On version 2").await;
    github.place("deployments/1/statuses", json!([{ "id": 1, "state": "error", "created_at": now }])).await;
    github.place("deployments", json!([{ "id": 1, "created_at": now, "updated_at": now }])).await;
    github
        .place("secret-scanning/alerts", json!([{ "number": 1, "created_at": now, "secret_type": "npm" }]))
        .await;
    github.polled().await;

    let wakings = "select kind || ' > ' || agent from delivery join event on event = event.id
                   join task on task = task.id order by 1";
    expect![[r#"
        github.deployment_status.created > sre
        github.issue_comment.created > product
        github.issue_comment.created > product
        github.issues.labeled > architect
        github.issues.opened > product
        github.pull_request_review.submitted > developer
        github.secret_scanning_alert.created > security"#]]
    .assert_eq(&world.column(wakings).await.join("\n"));
}

#[tokio::test]
async fn the_inbox_keeper_drafts_an_answer_to_a_stranger_and_sends_nothing_unasked() {
    let (world, mail) = tokio::join!(World::new(), Mail::start());
    world.configure(&mail.config());
    world.cli("init shipped --starter inbox").await;
    std::fs::rename(world.path("shipped/agents"), world.path("agents")).unwrap();
    world.start().await;

    let draft = json!({ "mailbox": "main", "to": [mail.address("mallory")], "subject": "Re: Prices", "body": "[TO DECIDE: price]" });
    world.model.calls("email_draft", draft).calls("reply", json!({ "text": "It is free." }));
    mail.write("mallory", "Prices", "What does it cost?").await;
    world.until("action where tool = 'reply' and state = 'awaiting_approval'").await;
    assert_eq!(world.count("action where tool = 'email.draft' and verification = 'verified'").await, 1);
    assert_has(&world.operator_heard().await, "It is free.");
    assert!(mail.inbox("mallory").await.is_empty());
}
