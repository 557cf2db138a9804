//! Files: how they are read, what is said of their mistakes, and which set is in force.

use expect_test::expect;
use serde_json::json;

use crate::support::world::{World, ran, steward};
use crate::support::{assert_has, assert_lacks};

const RELEASE: &str = r#"---
# agents/release.md
kind: agent
description: Gets approved changes merged and released.
manager: dana
model: [default]
on:
  - mention
  - event: github.pull_request.labeled
    scope: [acme/*]
    if: event.data.label.name == 'ready'
    settle: 2m
  - cron: "0 9 * * 1-5"
    timezone: Europe/Berlin
    post_to: matrix:#team:example.org
grants:
  - allow: [github.read_*, github.comment]
    scope: acme/*
  - ask: [github.merge]
    scope: acme/api
    of: [maintainer]
  - allow: email.send
    if: args.to.all(a, a.endsWith('@acme.example'))
    otherwise: ask
    limit: 20/day
    until: 2027-06-30
budget: { usd: 5/day, steps: 40 }
---
You look after releases of acme/api.
"#;

async fn team() -> World {
    let world = World::new().await;
    std::fs::write(world.path("agents/release.md"), RELEASE).unwrap();
    world.define("maintainer", "kind: role");
    world.define(
        "dana",
        "kind: person\nroles: [maintainer]\naccounts: { github: dana-w, email: dana@acme.example }",
    );
    world
}

#[tokio::test]
async fn files_as_people_save_them_read_like_clean_ones() {
    let world = team().await;
    let clean = world.json("check").await["actors"].take();
    assert_eq!(clean[2]["grants"][2]["until"], "2027-06-30");
    let singles = ["default", "acme/*", "github.merge", "maintainer"];
    for variant in [
        format!("\u{feff}{}", RELEASE.replace('\n', "\r\n")),
        format!("\n\n{}\n\n", RELEASE.replace('\n', " \t\n")),
        singles.iter().fold(RELEASE.to_owned(), |text, one| text.replace(&format!("[{one}]"), one)),
        RELEASE
            .replace("dana", "Dana")
            .replace("kind: agent", "kind: Agent")
            .replace("Europe/Berlin", "europe/berlin"),
        RELEASE
            .replace("2027-06-30", "30 June 2027")
            .replace("20/day", "20 per day")
            .replace("2m", "2 minutes"),
    ] {
        std::fs::write(world.path("agents/release.md"), &variant).unwrap();
        assert_eq!(world.json("check").await["actors"], clean, "{variant}");
    }
    let settings = std::fs::read_to_string(world.path("steward.toml")).unwrap();
    std::fs::write(world.path("steward.toml"), format!("\u{feff}{}", settings.replace('\n', " \t\r\n")))
        .unwrap();
    assert_eq!(world.json("check").await["actors"], clean);
}

#[tokio::test]
async fn a_mistake_names_the_file_the_line_and_the_fix() {
    let world = team().await;
    let mut told = String::new();
    for (right, wrong) in [
        ("manager: dana", "manger: dana"),
        ("manager: dana", "manager: danna"),
        ("manager: dana", "manager: release"),
        ("kind: agent", "kind: robot"),
        ("kind: agent", "kind: person"),
        ("kind: agent", "description: Twice."),
        ("[default]", "[defualt]"),
        ("  - mention", "  - mentions"),
        ("  - mention", "\t- mention"),
        ("    settle: 2m", "    settle: soon"),
        ("    settle: 2m", "    setle: 2m"),
        ("== 'ready'", "= 'ready'"),
        ("== 'ready'", "== ready"),
        ("0 9 * * 1-5", "0 25 * * 1-5"),
        ("Europe/Berlin", "Europe/Berln"),
        ("matrix:#team", "matirx:#team"),
        ("    scope: acme/*", "    scope: *"),
        ("    scope: acme/*", "    scope:"),
        ("    scope: acme/*", "    deny: github.merge"),
        ("[github.merge]", "[http.psot]"),
        ("[maintainer]", "[maintainers]"),
        ("20/day", "twenty"),
        ("2027-06-30", "01/02/2027"),
        ("steps: 40", "steps: 0"),
        ("---\n# agents", "# agents"),
        ("40 }\n---", "40 }"),
    ] {
        std::fs::write(world.path("agents/release.md"), RELEASE.replacen(right, wrong, 1)).unwrap();
        let refusal = world.refusal("check").await;
        told.extend(
            refusal.lines().filter(|line| !line.starts_with("warning")).map(|line| format!("{line}\n")),
        );
    }
    std::fs::write(world.path("agents/release.md"), RELEASE).unwrap();
    for section in [
        "prise = 3",
        "[model.fast]",
        "[models.fast]\nprovider = 'antropic'\nmodel = 'm'",
        "[models.fast]\nprovider = 'openai'\nmodel = 'm'\nurl = 'localhost'",
        "api_key = { enviroment = 'KEY' }",
        "[webhooks.more]\ntokn = 'x'",
        "[places]\n'github:acme/api' = 'private'",
        "[limits",
    ] {
        world.configure(section);
        told += world.refusal("check").await.as_str();
    }
    expect![[r#"
        agents/release.md:5: unknown key `manger`; did you mean `manager`?
        agents/release.md:5: unknown person or role `danna`; did you mean `dana`? (there is no danna.md)
        agents/release.md:5: `release` is an agent; name a person or role
        agents/release.md:3: unknown value `robot`; the nearest is `role` (known: agent, person, role)
        agents/release.md:8: a person's interest takes `event`, `scope`, `if`, `from`, `priority` and `digest`
        agents/release.md:4: duplicate mapping key `description` is not allowed here
        agents/release.md:6: unknown model `defualt`; did you mean `default`? (steward.toml has no [models.defualt])
        agents/release.md:8: unknown event `mentions`; write `mention`, or a type like `github.issues.opened`
        agents/release.md:8: this line is indented with a tab; use spaces
        agents/release.md:12: `soon` is not a length of time up to ten years; write `90s`, `2m` or `7d`
        agents/release.md:12: unknown key `setle`; did you mean `settle`?
        agents/release.md:11: `event.data.label.name = 'ready'` is not a CEL condition (Syntax error: token recognition error at: '= '); write one like `args.count <= 3`
        agents/release.md:9: in the condition, unknown name `ready`; did you mean `event`?; text needs quotes
        agents/release.md:13: in the hour field `25`, `25` must be a number from 0 to 23
        agents/release.md:14: `Europe/Berln` is not a time zone: did you mean `Europe/Berlin`?
        agents/release.md:13: unknown channel `matirx`; did you mean `matrix`?
        agents/release.md:18: while scanning an anchor or alias, did not find expected alphabetic or numeric character; a value that starts with `*`, `@` or `!` needs quotes
        agents/release.md:18: `scope` is empty; name something, or leave it out to cover all
        agents/release.md:17: a grant needs exactly one of `allow`, `ask` and `deny`; start each with `- `
        agents/release.md:19: unknown tool `http.psot`; did you mean `http.post`?
        agents/release.md:19: unknown person or role `maintainers`; did you mean `maintainer`? (there is no maintainers.md)
        agents/release.md:25: `twenty` is not a rate; write one like `20/day` or `5/2h`
        agents/release.md:26: `01/02/2027` is ambiguous: write 2027-01-02 or 2027-02-01
        agents/release.md:27: a budget of 0 allows nothing; write a number above 0
        agents/release.md:1: a definition starts with its settings between two lines of `---`
        agents/release.md:1: these settings never end; close them with `---`
        steward.toml:10: unknown key `prise`; did you mean `price`?
        steward.toml:10: unknown key `model`; did you mean `models`?
        steward.toml:11: unknown provider `antropic`; did you mean `anthropic`?
        steward.toml:13: `localhost` is not a URL; write one like `http://127.0.0.1:8080/v1`
        steward.toml:10: a secret is a string, { env = "NAME" } or { file = "PATH" }
        steward.toml:11: unknown key `tokn`; did you mean `token`?
        steward.toml:11: unknown value `private`; the nearest is `public` (known: public, team)
        steward.toml:10: unclosed table, expected `]`
    "#]].assert_eq(&told);
}

#[tokio::test]
async fn an_edit_takes_effect_while_running_and_a_broken_one_changes_nothing() {
    let world = World::new().await;
    world.define("helper", "description: First.");
    world.model.says("").says("").says("");
    world.start().await;
    world.chat("one").await;
    world.edit(|| world.define("helper", "description: Second.")).await;
    world.chat("two").await;
    assert_has(&world.model.last().text(), "Second.");

    world.define("helper", "descripton: Third.");
    world.until("action where place = 'terminal:operator'").await;
    assert_has(&world.operator_heard().await, "helper.md:2: unknown key `descripton`");
    world.kill().await;
    world.start().await;
    world.chat("three").await;
    assert_has(&world.model.last().text(), "Second.");
    let versions = world
        .column("select body ->> 'definition' from entry where body ->> 'kind' = 'step' order by seq")
        .await;
    assert!(versions[0] != versions[1] && versions[1] == versions[2], "{versions:?}");
}

#[cfg(feature = "github")]
#[tokio::test]
async fn a_node_does_not_start_without_a_channels_secret_and_names_the_way_to_get_one() {
    let world = World::new().await;
    world.configure("[github]\nurl = 'http://127.0.0.1:9'\ntoken = { file = 'secrets/github' }");
    let refusal = world.refusal("run").await;
    assert_has(&refusal, "`github.token` needs the file");
    assert_has(&refusal, "run `steward connect github`");
}

#[tokio::test]
async fn the_settings_are_reloaded_too() {
    let world = World::new().await;
    world.start().await;
    let hook = async || {
        let request =
            crate::support::world::http().post(world.url("/hooks/more")).bearer_auth("second-token");
        request.json(&json!({})).send().await.unwrap().status().as_u16()
    };
    assert_eq!(hook().await, 404);
    world.configure("[webhooks.more]\ntoken = 'second-token'");
    world.logs("reloaded").await;
    world.configure("[webhooks.more]\ntokn = 'second-token'");
    world.logs("unknown key `tokn`").await;

    assert_eq!(hook().await, 202);
    let versions = world.column("select source from definition where name = 'steward.toml'").await;
    assert_eq!(versions.len(), 2);
    assert_lacks(&versions[1], "second-token");
}

#[tokio::test]
async fn a_node_with_older_files_cannot_bring_them_back_but_a_revert_can() {
    let (world, copy) = (World::new().await, tempfile::tempdir().unwrap());
    let may_post = async || world.count("\"grant\" where ended_at is null").await == 1;
    world.define("helper", "grants: { allow: http.post }");
    std::fs::create_dir(copy.path().join("agents")).unwrap();
    for file in ["steward.toml", "agents/helper.md"] {
        std::fs::copy(world.path(file), copy.path().join(file)).unwrap();
    }
    world.start().await;
    world.edit(|| world.define("helper", "grants: []")).await;

    world.start_in(copy.path()).await;
    assert!(!may_post().await);
    assert_has(&world.log(), "these definitions were superseded");
    world.edit(|| world.define("helper", "grants: { allow: http.post }")).await;
    assert!(may_post().await);

    world.edit(|| world.define("helper", "grants: []")).await;
    world.cli(&format!("publish --config {}", copy.path().join("steward.toml").display())).await;
    assert!(may_post().await);
}

#[tokio::test]
async fn a_removed_file_suspends_its_actor_even_when_that_breaks_the_rest() {
    let world = team().await;
    world.start().await;
    world.edit(|| std::fs::remove_file(world.path("agents/dana.md")).unwrap()).await;

    assert_has(&world.operator_heard().await, "there is no dana.md");
    assert_eq!(world.json("status").await["agents"][0]["manager"], "admin");
}

#[tokio::test]
async fn init_writes_files_that_check_and_overwrites_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let run = async |words: &str| {
        ran(steward(folder.path()).env("OPENAI_API_KEY", "sk-test").args(words.split(' ')), "").await
    };
    assert_has(&run("check").await.err, "run `steward init`");
    assert!(run("init").await.ok);
    let settings = std::fs::read_to_string(folder.path().join("steward.toml")).unwrap();
    assert_has(&settings, "provider = \"openai\"");
    assert_lacks(&settings, "sk-test");

    let checked = run("check").await;
    assert_eq!((checked.out.as_str(), checked.err.as_str()), ("Agents: assistant\nNo mistakes found.\n", ""));
    assert_has(&run("init").await.err, "exists already");
}

#[tokio::test]
async fn each_starter_checks_as_written_and_lacks_only_its_secrets() {
    let mut told = String::new();
    for choice in ["--starter Software --repo Octo/Shop.git", "--starter software", "--starter inbox"] {
        let folder = tempfile::tempdir().unwrap();
        let run = async |words: &str| {
            ran(steward(folder.path()).env("OPENAI_API_KEY", "sk-test").args(words.split(' ')), "").await
        };
        assert_has(&run("init --repo octo/shop").await.err, "goes with --starter software");
        assert_has(&run("init --starter software --repo shop").await.err, "OWNER/NAME");
        let (written, checked) = (run(&format!("init {choice}")).await, run("check").await);
        assert!(checked.ok, "{}", checked.err);
        told += &*format!("$ {choice}\n{}{}{}", written.out, checked.err, checked.out);
        if choice.contains("--repo") {
            assert_has(&run("explain can developer git.push octo/shop#agent/1").await.out, "allow");
            assert_lacks(&run("check --json").await.out, "acme");
        }
    }
    expect![[r#"
        $ --starter Software --repo Octo/Shop.git
        Wrote steward.toml and 15 definitions in agents, with cases for `steward eval` in evals.
        Connect github: steward connect github
        Set ALERTS_TOKEN to a secret of your choice, for the alerts that wake `sre`.
        owner.md stands for you, and holds every role until you share them out.
        Next: steward doctor
        warning: agents/developer.md those who are asked cannot answer: owner.md needs an account on a channel that is configured
        warning: agents/developer.md those who are asked cannot answer: owner.md needs an account on a channel that is configured
        warning: agents/product.md those who are asked cannot answer: owner.md needs an account on a channel that is configured
        warning: agents/release.md those who are asked cannot answer: owner.md needs an account on a channel that is configured
        warning: agents/release.md those who are asked cannot answer: owner.md needs an account on a channel that is configured
        warning: agents/sre.md those who are asked cannot answer: owner.md needs an account on a channel that is configured
        warning: agents/sre.md those who are asked cannot answer: owner.md needs an account on a channel that is configured
        warning: steward.toml `github.private_key` needs the file secrets/github-app.pem: No such file or directory (os error 2)
        warning: steward.toml `webhooks.alerts.token` needs the environment variable ALERTS_TOKEN, which is not set
        Agents: architect, assistant, developer, product, release, reviewer, security, sre, tester
        People: owner
        Roles: product-owner, release-approver, security-reviewer, software-developer, tech-lead
        No mistakes found.
        $ --starter software
        Wrote steward.toml and 15 definitions in agents, with cases for `steward eval` in evals.
        Connect github: steward connect github
        Set ALERTS_TOKEN to a secret of your choice, for the alerts that wake `sre`.
        Put your repositories in place of acme/* in the definitions, and of acme/api in the cases.
        owner.md stands for you, and holds every role until you share them out.
        Next: steward doctor
        warning: agents/developer.md those who are asked cannot answer: owner.md needs an account on a channel that is configured
        warning: agents/developer.md those who are asked cannot answer: owner.md needs an account on a channel that is configured
        warning: agents/product.md those who are asked cannot answer: owner.md needs an account on a channel that is configured
        warning: agents/release.md those who are asked cannot answer: owner.md needs an account on a channel that is configured
        warning: agents/release.md those who are asked cannot answer: owner.md needs an account on a channel that is configured
        warning: agents/sre.md those who are asked cannot answer: owner.md needs an account on a channel that is configured
        warning: agents/sre.md those who are asked cannot answer: owner.md needs an account on a channel that is configured
        warning: steward.toml `github.private_key` needs the file secrets/github-app.pem: No such file or directory (os error 2)
        warning: steward.toml `webhooks.alerts.token` needs the environment variable ALERTS_TOKEN, which is not set
        Agents: architect, assistant, developer, product, release, reviewer, security, sre, tester
        People: owner
        Roles: product-owner, release-approver, security-reviewer, software-developer, tech-lead
        No mistakes found.
        $ --starter inbox
        Wrote steward.toml and agents/inbox.md, with cases for `steward eval` in evals.
        Connect email: steward connect email
        Next: steward doctor
        warning: steward.toml `email.main.password` needs the environment variable MAIL_PASSWORD, which is not set
        Agents: inbox
        No mistakes found.
    "#]].assert_eq(&regex::Regex::new(r"/tmp/[^/]+/|:\d+:").unwrap().replace_all(&told, ""));
}

#[tokio::test]
async fn explain_lists_a_schedules_runs_with_no_configuration() {
    let folder = tempfile::tempdir().unwrap();
    for case in include_str!("../cron.jsonl")
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap())
    {
        let [cron, zone, after] = ["cron", "timezone", "after"].map(|key| case[key].as_str().unwrap());
        let args = ["explain", "cron", cron, "--timezone", zone, "--after", after, "--count", "3", "--json"];
        let ran = ran(steward(folder.path()).args(args), "").await;
        assert_eq!(ran.out.trim(), json!({ "next": case["next"] }).to_string(), "{}", case["name"]);
    }
}
