//! `steward doctor`, against services that are well and services that are not.

use expect_test::expect;
use regex::Regex;
use serde_json::json;

use crate::support::discord::Discord;
use crate::support::github::GitHub;
use crate::support::mail::Mail;
use crate::support::matrix::Matrix;
use crate::support::model::{self, Request};
use crate::support::world::{World, ran};
use crate::support::{assert_has, assert_lacks, mcp};

/// What it prints, without what differs from run to run.
async fn doctor(world: &World, parts: &str) -> String {
    let ran = world.run(format!("doctor {parts}").trim(), "").await;
    assert_eq!(ran.ok, !ran.out.contains("FAILED"), "{}{}", ran.out, ran.err);
    let varying = [
        (r"127\.0\.0\.1:\d+", "HOST"),
        (r"Postgres \d+ answers at .*", "Postgres N answers"),
        (r"(api|dana|erin|steward|team)[._-]?[0-9a-f]{8}", "$1"),
        (r"git version .*", "git"),
    ];
    varying.iter().fold(world.tidy(&ran.out), |text, (what, with)| {
        Regex::new(what).unwrap().replace_all(&text, *with).into()
    })
}

fn polling(github: &GitHub) -> String {
    github.config().replace("webhook_secret", "# webhook_secret")
}

/// `release` asks Dana before it closes an issue.
async fn team() -> (World, GitHub, Mail) {
    let (world, github, mail) = tokio::join!(World::new(), GitHub::start(), Mail::start());
    world.configure(&[polling(&github), mail.config()].concat());
    for (name, login) in [("dana", "dana-w"), ("erin", "erin")] {
        world.define(
            name,
            &format!("kind: person\naccounts: {{ github: {login}, email: {} }}", mail.address(name)),
        );
    }
    let grants = format!("{{ ask: github.close_issue, scope: {} }}", github.repo());
    world.define("release", &format!("manager: dana\non: mention\ngrants: {grants}"));
    (world, github, mail)
}

fn echoes(request: &Request) -> serde_json::Value {
    match Regex::new(r"with the word (\w+)").unwrap().captures(&request.news()) {
        Some(word) => model::calls(&[("doctor_echo", json!({ "word": word[1] }))]),
        None => model::words("done"),
    }
}

#[tokio::test]
async fn a_team_that_is_well_is_told_so_and_nobody_hears_of_it() {
    let (world, _github, mail) = team().await;
    world.start().await;
    world.model.follows(echoes);
    mail.write("dana", "Hello", "whoami").await;
    mail.next("dana").await;
    expect![[r#"
        files
          ok       the settings and the definitions have no mistakes
        database
          ok       Postgres N answers
          ok       its schema is up to date
          ok       one node is running
        people
          ok       dana, who decides for release, is reached at email:dana@example.test
        models.default
          ok       openai/scripted called a tool, and took its result
        github
          ok       signed in as the App steward
          ok       on acme it has every permission that the definitions take
          ok       it is installed on acme/api
          ok       dana is dana-w
          ok       erin is erin
        email.main
          ok       steward@example.test is read at HOST
          ok       mail is sent through HOST
          warning  a mail to itself came back unauthenticated: it has no DKIM signature of example.test
                   Fix: Have example.test sign its mail with DKIM, or see `authentication_results` and `token_suffices`.
          ok       so did one to steward+doctor@example.test
          ok       the server takes mail for dana, and their latest is authenticated
          warning  the server takes mail for erin, but no mail of theirs is here to show that a reply would count
                   Fix: Have erin write to steward@example.test, and run this again.
        sandbox
          ok       no agent runs commands, so none is needed
        0 failures and 2 warnings.
    "#]].assert_eq(&doctor(&world, "").await);

    assert_eq!(world.model.requests().len(), 2);
    assert_eq!(world.model.last().messages().last().unwrap()["role"], "tool");
    world.until("(select from event where key like 'email:%' offset 2) as all_three").await;
    assert_eq!(world.count("event where kind = 'email.received'").await, 1, "its own mails wake nobody");
    assert_eq!((mail.inbox("dana").await.len(), mail.inbox("erin").await.len()), (1, 0));
}

#[tokio::test]
async fn a_model_is_held_to_a_real_tool_call() {
    let world = World::new().await;
    world.model.fails(401, None, "Incorrect API key").fails(404, None, "No such model");
    world.model.says("I would call doctor_echo.").calls("doctor_echo", json!({ "word": "hello" }));
    let mut told = String::new();
    for _ in 0..4 {
        told += &*doctor(&world, "models").await;
    }
    expect![[r#"
        models.default
          FAILED   401 Unauthorized: {"error":{"message":"Incorrect API key"}}
                   Fix: Set `api_key` to a key that may use this model.
        1 failure and 0 warnings.
        models.default
          FAILED   404 Not Found: {"error":{"message":"No such model"}}
                   Fix: Check `model`, and that `url` is the API's base, which most often ends in /v1.
        1 failure and 0 warnings.
        models.default
          FAILED   openai/scripted called no tool, and said "I would call doctor_echo."
                   Fix: Choose a model that calls tools. llama.cpp needs --jinja for that, and vLLM --enable-auto-tool-choice.
        1 failure and 0 warnings.
        models.default
          FAILED   openai/scripted was asked to call a tool with the word W, and gave {"word":"hello"}
                   Fix: Choose a stronger model, or a chat template that is made for this one.
        1 failure and 0 warnings.
    "#]].assert_eq(&Regex::new(r"the word \w+").unwrap().replace_all(&told, "the word W"));

    world.model.hold();
    world.model.says("Too late.");
    assert_has(&doctor(&world, "models.default --wait 1s").await, "no answer within 1s");
    world.model.release();
    assert_has(&world.refusal("doctor modles").await, "unknown part `modles`");
}

#[tokio::test]
async fn the_rest_is_examined_when_the_database_is_not_there() {
    let world = World::new().await;
    world.configure("[models.paid]\nprovider = 'anthropic'\nmodel = 'any'\n");
    world.model.follows(echoes);
    let absent = format!("{}_absent", crate::support::server("TEST_DATABASE_URL").split('?').next().unwrap());
    let mut command = world.command(world.dir.path());
    let told = ran(command.env("DATABASE_URL", absent).args(["doctor", "--json"]), "").await;
    let report: serde_json::Value = serde_json::from_str(&told.out).unwrap();
    assert!(!told.ok && report["ok"] == false);
    let lines = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {} {}\n", it["part"], it["grade"], it["fix"]));
    expect![[r#"
        "files" "ok" null
        "database" "failure" "Create it with `createdb`, owned by that user."
        "people" "warning" "Mend the database first."
        "models.default" "ok" null
        "models.paid" "failure" "Set it, where the user that runs Steward can read it."
        "sandbox" "ok" null
    "#]]
    .assert_eq(&String::from_iter(lines));
}

#[tokio::test]
async fn an_app_is_held_against_what_the_definitions_take() {
    let (world, github, _mail) = team().await;
    world.configure(&polling(&github));
    world.define("fay", "kind: person\naccounts: { github: nobody-has-this-login }");
    world.define(
        "sre",
        "manager: dana\non: github.check_suite.completed\ngrants:\n  - { ask: github.dispatch_workflow, scope: acme/infra, of: fay }",
    );
    expect![[r#"
        database
          ok       Postgres N answers
          ok       its schema is up to date
          ok       no node is running; `steward run` starts one
        people
          warning  dana, who decides for release, sre, sees requests only in their threads
                   Fix: Give dana.md an account on a channel with private messages, and configure that channel.
          warning  fay, who decides for sre, sees requests only in their threads
                   Fix: Give fay.md an account on a channel with private messages, and configure that channel.
        github
          ok       signed in as the App steward
          FAILED   on acme it lacks the permission Actions: write, for github.dispatch_workflow
                   Fix: Add it in the App's settings, under Permissions & events. Then accept it as an owner of acme, in the installation's settings.
          FAILED   on acme it lacks the permission Commit statuses: read, for github.dispatch_workflow
                   Fix: Add it in the App's settings, under Permissions & events. Then accept it as an owner of acme, in the installation's settings.
          FAILED   the App is not installed on acme/infra
                   Fix: Install it at http://HOST/apps/steward/installations/new or correct the `scope` that names it.
          warning  acme/infra is not polled, so nothing is heard there
                   Fix: List it in `github.repositories`, or set up a webhook with `github.webhook_secret`.
          warning  polling never brings github.check_suite.completed
                   Fix: Set up a webhook with `github.webhook_secret`, or listen for another event.
          ok       dana is dana-w
          ok       erin is erin
          FAILED   GitHub has no user nobody-has-this-login
                   Fix: Correct `accounts` in fay.md.
        4 failures and 4 warnings.
    "#]].assert_eq(&doctor(&world, "github people").await);

    world.configure(&github.config());
    assert_has(&doctor(&world, "github").await, "the App sends no webhook for check_suite, issue_comment");
    world.configure(&github.config_with_token().replace("steward-bot-token", "a-token-that-ended"));
    let told = doctor(&world, "github").await;
    assert_has(&told, "Bad credentials");
    assert_has(&told, "Fix: Make a new token");
    world.configure(&github.config_with_token());
    std::fs::remove_file(world.path("agents/sre.md")).unwrap();
    assert_has(&doctor(&world, "github").await, "steward-bot may write to acme/api");
}

#[tokio::test]
async fn mail_must_come_back_and_an_approvers_reply_must_count() {
    let (world, mail) = tokio::join!(World::new(), Mail::start());
    world.define("dana", &format!("kind: person\naccounts: {{ email: {} }}", mail.address("dana")));
    world.define("erin", "kind: person\naccounts: { email: erin@elsewhere.test }");
    mail.write("dana", "Hello", "Approve").unsigned().await;
    crate::support::eventually("her mail", async || mail.inbox("steward").await.pop()).await;
    world.configure(&mail.config());
    expect![[r#"
        email.main
          ok       steward@example.test is read at HOST
          ok       mail is sent through HOST
          warning  a mail to itself came back unauthenticated: it has no DKIM signature of example.test
                   Fix: Have example.test sign its mail with DKIM, or see `authentication_results` and `token_suffices`.
          ok       so did one to steward+doctor@example.test
          FAILED   dana's latest mail would decide nothing: it has no DKIM signature of example.test
                   Fix: Have example.test sign its mail with DKIM, or see `authentication_results` and `token_suffices`.
          FAILED   SMTP server HOST, sending to erin@elsewhere.test: permanent error (554): 5.7.1 <erin@elsewhere.test>: Relay access denied
                   Fix: Correct `accounts` in erin.md, or let the server relay to that domain.
        2 failures and 1 warning.
    "#]].assert_eq(&doctor(&world, "email").await);

    for (change, fix) in [
        ("password = 'not-the-password'", "Fix: Check `user` and its secret"),
        ("ca_file =", "set `ca_file`"),
        ("folder = 'Nowhere'", "Fix: Set `folder`"),
        ("password = { env = 'UNSET' }", "needs the environment variable UNSET"),
        (&format!("user = '{}'", mail.address("other")), "did not come to INBOX in 3 seconds"),
    ] {
        world.configure(&mail.config_with(change));
        let told = doctor(&world, if change.starts_with("user") { "email --wait 3s" } else { "email" }).await;
        assert_has(&told, fix);
        assert_lacks(&told, "not-the-password");
    }
}

#[tokio::test]
async fn matrix_is_examined_and_no_device_is_left_behind() {
    let (world, matrix) = tokio::join!(World::new(), Matrix::start());
    let (room, closed) = (matrix.room(&["dana"]).await, matrix.room(&["dana"]).await);
    matrix.join("steward", &room).await;
    world.define("dana", &format!("kind: person\naccounts: {{ matrix: '{}' }}", matrix.user_id("dana")));
    world.define("erin", "kind: person\naccounts: { matrix: '@nobody-at-all:localhost' }");
    let daily = |place| format!("  - {{ cron: '@daily', post_to: '{place}' }}\n");
    world.define("herald", &format!("on:\n{}{}", daily(room.place()), daily(closed.place())));
    world.configure(&matrix.config());
    let devices = async || {
        matrix.api("steward", "GET", "/devices", json!(null)).await["devices"].as_array().unwrap().len()
    };
    let before = devices().await;
    expect![[r#"
        matrix
          ok       signed in as @steward:localhost
          ok       it may post in matrix:#team:localhost
          FAILED   the bot is not in matrix:#team:localhost
                   Fix: Invite @steward:localhost from an account that is a person's, while Steward runs.
          ok       dana is @dana:localhost, and can be written to
          FAILED   erin's account @nobody-at-all:localhost does not exist
                   Fix: Correct `accounts` in erin.md, to a whole user id such as @dana:example.org.
        2 failures and 0 warnings.
    "#]]
    .assert_eq(&doctor(&world, "matrix").await);
    assert_eq!(devices().await, before);

    world.configure(&matrix.config_with("password", "not-the-password"));
    assert_has(&doctor(&world, "matrix").await, "Fix: Correct `matrix.user` and `matrix.password`");
}

#[tokio::test]
async fn discord_is_examined_without_spending_a_session() {
    let (world, discord) = tokio::join!(World::new(), Discord::start());
    let (open, shut) = (discord.channel(), discord.channel());
    discord.shut_out(&shut);
    world.define("dana", &format!("kind: person\naccounts: {{ discord: '{}' }}", discord.user_id("dana")));
    world.define("erin", "kind: person\naccounts: { discord: '310000000000000007' }");
    world.define("fay", "kind: person\naccounts: { discord: fay }");
    let daily = |place| format!("  - {{ cron: '@daily', post_to: '{place}' }}\n");
    world.define("herald", &format!("on:\n{}{}", daily(open.place()), daily(shut.place())));
    world.configure(&(discord.config() + "message_content = true\n"));
    let ids = Regex::new(r"\d{15,}").unwrap();
    expect![[r#"
        discord
          ok       signed in as Steward
          FAILED   `discord.message_content` is on, and the application's Message Content Intent is off
                   Fix: Enable it in the Developer Portal, under Bot.
          ok       it has its permissions in Acme
          ok       it can see discord:ID/ID
          FAILED   discord:ID/ID: Discord answered 403: Missing Access (check the bot's permissions in that channel)
                   Fix: Correct `post_to`, or let the bot's role view that channel.
          ok       dana is in Acme, and so can be written to
          FAILED   erin shares no server with the bot, and so cannot be written to
                   Fix: Invite them to the server, or correct `accounts` in erin.md.
          FAILED   fay's account `fay` is not a user id
                   Fix: Put the number that Copy User ID gives into fay.md, in quotes.
        4 failures and 0 warnings.
    "#]].assert_eq(&ids.replace_all(&doctor(&world, "discord").await, "ID"));
    assert_eq!(discord.identifies(), 0);

    world.configure(&discord.config_with_content());
    discord.answer_after(
        0,
        "GET",
        "/@me/guilds",
        200,
        json!([{ "id": "7", "name": "Acme", "permissions": "3072" }]),
    );
    let told = doctor(&world, "discord").await;
    assert_has(
        &told,
        "in Acme it lacks Send Messages in Threads, Read Message History, Attach Files, Add Reactions",
    );
    assert_has(&told, "permissions=274878008384&guild_id=7");
    assert_lacks(&told, "Intent");
    world.configure(&discord.config().replace("stand-in", "an-ended"));
    assert_has(&doctor(&world, "discord").await, "Fix: Reset the token");
}

#[tokio::test]
async fn servers_and_sandboxes_are_really_started() {
    let world = World::new().await;
    let files = mcp::reference("filesystem", ".");
    world.configure(&format!(
        "[mcp.files]\n{files}[mcp.gone]\ncommand = './no-such-program'\n[sandbox]\nbackend = 'bubblewrap'\n"
    ));
    world.define("clerk", "grants:\n  - allow: [files.*, workspace.run]\n  - deny: files.wirte_file");
    let told = doctor(&world, "mcp sandbox").await;
    expect![[r#"
        mcp.files
          ok       it speaks …
          FAILED   unknown tool `files.wirte_file`; did you mean `files.write_file`?
                   Fix: Correct clerk.md:4.
        mcp.gone
          FAILED   cannot run `./no-such-program`: No such file or directory (os error 2)
                   Fix: Check `command` or `url` in [mcp.gone]. A command gets no variables but its `env` and `inherit`.
        sandbox
          ok       a command ran in bubblewrap
          ok       strangers' code runs in bubblewrap
        2 failures and 0 warnings.
    "#]].assert_eq(&Regex::new(r"speaks .*").unwrap().replace(&told, "speaks …"));

    let told =
        ran(world.command(world.dir.path()).env("PATH", "/nowhere").args(["doctor", "sandbox"]), "").await;
    assert_has(&told.out, "`bwrap` is not installed");
    assert_has(&told.out, "Fix: Install bubblewrap");
}

#[tokio::test]
async fn check_warns_of_interests_that_nothing_matches_and_asks_that_nobody_can_answer() {
    let (world, mail) = tokio::join!(World::new(), Mail::start());
    world.configure(&mail.config());
    world.define("vacant", "kind: role");
    world.define("dana", "kind: person\naccounts: { email: dana@acme.example }");
    world.define("erin", "kind: person\naccounts: { github: erin }");
    world.define("judge", "grants: { allow: approval.approve }");
    world.define("helper", "on: [mention, email.*, webhook.alerts, person.answered]");
    world.define(
        "clerk",
        "manager: erin
on: [email.recieved, github.push, webhook.pager]
grants:
  - { ask: http.get, of: [dana, judge], quorum: 2 }
  - { ask: http.post }
  - { ask: email.send, of: vacant }
  - { allow: email.draft, limit: 5/day, otherwise: ask, of: helper }
  - { ask: email.move, of: dana, within: 1d, escalate_to: vacant }",
    );
    let checked = world.run("check", "").await;
    assert!(checked.ok, "{}", checked.err);
    expect![[r#"
        warning: agents/clerk.md:3: unknown event `email.recieved`; did you mean `email.received`?
        warning: agents/clerk.md:3: `github.push` matches no event until [github] is configured
        warning: agents/clerk.md:3: `webhook.pager` matches no event until [webhooks.pager] is configured
        warning: agents/clerk.md:6: those who are asked cannot answer: erin.md needs an account on a channel that is configured
        warning: agents/clerk.md:7: nobody can answer this: give somebody the role vacant
        warning: agents/clerk.md:8: those who are asked cannot answer: helper.md needs a grant for approval.approve
        warning: agents/clerk.md:9: `escalate_to` names `vacant`, and nobody has that role
    "#]].assert_eq(&checked.err);
}
