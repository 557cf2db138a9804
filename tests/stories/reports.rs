//! Seeing what agents do: `status`, `why` and scorecards.

use std::process::Stdio;

use expect_test::expect;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::acme::Acme;
use super::verification::{deployer, post};
use crate::support::discord::Discord;
use crate::support::matrix::Matrix;
use crate::support::world::{WEBHOOK_TOKEN, World};
use crate::support::{assert_has, assert_lacks, eventually};

fn untimed(text: &str) -> String {
    regex::Regex::new(r"\d+ (ms|s|min)\b").unwrap().replace_all(text, "N s").into()
}

fn ids(items: &Value) -> Vec<&str> {
    items.as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn status_answers_eight_questions_on_one_screen() {
    let world = World::new().await;
    let web = world.web.url("");
    let verify = format!(
        "{{ after: http.post, scope: {web}/deploy, read: http.get, args: {{ url: {web}/v }}, expect: json.up }}"
    );
    let grants = format!("[{{ allow: http.*, tainted: ok }}, {{ ask: http.post, scope: {web}/wipe }}]");
    world.define("sre", &format!("on: [mention, webhook.alerts]\ngrants: {grants}\nverify: {verify}"));
    world.web.shows("/v", 200, json!({ "up": true }));
    world.web.shows("/blog", 403, "no");
    for path in ["/deploy", "/blog", "/log"] {
        world.model.calls("http_post", post(&world, path, json!(1)));
    }
    world.model.calls("memory_remember", json!({ "text": "The blog is locked." }));
    world.model.calls("http_post", post(&world, "/wipe", json!(1)));
    world.start().await;
    world.alert("1", json!({})).await;
    world.until("approval").await;
    world.model.hold();
    world.model.says("");
    world.alert("2", json!({})).await;
    world.model.asked(6).await;

    let places = regex::Regex::new(r"alerts/\w+").unwrap();
    expect![[r#"
        **Running**
        - T-2 sre in `webhook:alerts/N` is working

        **Waiting**
        - A-1 sre asks operator: POST to `WEB/wipe`

        **Failed in the last day**
        - X-n sre's `http.post` on `WEB/blog` failed: the POST was sent, and WEB answered 403 Forbidden

        **Still uncertain**
        - X-n sre's `http.post` on `WEB/log` succeeded, but could not be verified

        **Verified in the last day**
        - X-n sre's `http.post` on `WEB/deploy` succeeded, and is verified

        **Changed in memory**
        - M-1 in sre (semantic, from sre): `The blog is locked.`

        **Grants used**
        - G-1 by sre, 4 times: `allow http.*`

        **Decisions**
        - T-1 sre: default (`openai/scripted`) chose `http.post` (X-n), for $1.00
        - T-1 sre: default (`openai/scripted`) chose `memory.remember` (X-n), for $1.00
        - T-1 sre: default (`openai/scripted`) chose `http.post` (X-n), for $1.00
        - T-1 sre: default (`openai/scripted`) chose `http.post` (X-n), for $1.00
        - T-1 sre: default (`openai/scripted`) chose `http.post` (X-n), for $1.00

        Spent in the last day: $5.00 on default in 5 calls.
    "#]]
    .assert_eq(&places.replace_all(&world.tidy(&world.cli("status").await), "alerts/N"));
    let waiting = world.json("status sre waiting").await;
    assert_eq!((&waiting["waiting"][0]["on"], &waiting["failed"]), (&json!(["operator"]), &Value::Null));
    world.model.release();
}

#[tokio::test]
async fn a_long_topic_is_cut_and_says_how_to_see_the_rest() {
    let world = deployer("").await;
    for number in 0..7 {
        world.model.calls("http_post", post(&world, "/log", json!(number)));
    }
    world.model.says("Logged.");
    world.chat("log").await;
    assert_has(&world.cli("status").await, "- and 3 more: `status uncertain`");
    assert_eq!(world.cli("status Uncertain").await.matches("could not be verified").count(), 7);
}

#[tokio::test]
async fn status_is_watched_in_a_terminal() {
    let world = deployer("").await;
    world.start().await;
    let mut watcher = world.command(world.dir.path());
    let mut watcher = watcher.args(["status", "--watch", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watcher.stdout.take().unwrap()).lines();
    let mut next = async || {
        let line = tokio::time::timeout(std::time::Duration::from_secs(60), lines.next_line()).await;
        serde_json::from_str::<Value>(&line.unwrap().unwrap().unwrap()).unwrap()
    };
    assert_eq!(next().await["memory"], json!([]));
    world.cli("remember Fridays are frozen.").await;
    assert_eq!(ids(&next().await["memory"]), ["M-1"]);
    assert_eq!(world.count("action where tool = 'report.status'").await, 0);
}

#[tokio::test]
async fn a_status_that_is_pinned_in_an_issue_is_edited_only_when_it_changes() {
    let acme = Acme::started().await;
    acme.comment("dana-w", "@steward status pin").await;
    acme.until("board where shown <> ''").await;
    acme.advance("1m").await;
    acme.settle().await;
    assert_eq!(acme.github.requests("PATCH", ""), 0);

    acme.ask_to_merge().await;
    acme.advance("1m").await;
    acme.until("action where topic like 'board%' and args ->> 'text' like '%A-1%' and state = 'succeeded'")
        .await;
    expect![[r#"
        **Waiting**
        - A-1 release asks a maintainer (dana): merge acme/api#1

        **Decisions**
        - T-1 release: default (`openai/scripted`) chose `github.merge` (X-n)

        Nothing under running, failed, uncertain, verified, memory."#]]
    .assert_eq(&acme.tidy(&acme.github.comments(acme.pull.number).await[2].1));

    acme.comment("dana-w", "@steward status unpin").await;
    acme.advance("1m").await;
    acme.settle().await;
    assert_has(&acme.github.comments(acme.pull.number).await[2].1, "no longer kept up to date");
    assert_eq!(acme.count("job where key like 'board%'").await, 0);
    assert_has(&acme.refusal("status pin").await, "cannot be edited here");
}

#[tokio::test]
async fn in_rooms_a_status_is_pinned_and_thumbs_count_for_the_agent() {
    let (world, matrix, discord) = tokio::join!(World::new(), Matrix::start(), Discord::start());
    world.configure(&[matrix.config(), discord.config()].join("\n"));
    let accounts = json!({ "matrix": matrix.user_id("dana"), "discord": discord.user_id("dana") });
    world.define("dana", &format!("kind: person\naccounts: {accounts}"));
    world.define("helper", "on: mention");
    world.start().await;
    let (room, channel) = (matrix.open_dm("dana", false).await, discord.channel());
    matrix.until_bot_joins(&room).await;

    world.model.says("Good morning.").says("Good evening.");
    matrix.say("dana", &room, "hello").await;
    let morning = matrix.until_posted(&room, "Good morning.").await;
    discord.say("dana", &channel, "@steward hello");
    let evening = discord.post_saying(&channel, "Good evening.").await;
    world.settle().await;
    matrix.react("dana", &room, &morning.id, "👍🏽").await;
    discord.react("mallory", &evening, "👍");
    discord.react("dana", &evening, "👎");
    world.until("(select from rating offset 1) as second").await;
    let decisions = &world.json("scorecards").await[0]["decisions"];
    assert_eq!((&decisions["thumbs_up"], &decisions["thumbs_down"]), (&json!(1), &json!(1)));

    let levels = format!("/rooms/{}/state/m.room.power_levels", room.id);
    let mut powers = matrix.api("dana", "GET", &levels, Value::Null).await;
    powers["events"]["m.room.pinned_events"] = 0.into();
    matrix.api("dana", "PUT", &levels, powers).await;
    matrix.say("dana", &room, "status pin").await;
    discord.say("dana", &channel, "@steward status pin");
    let board = matrix.until_posted(&room, "Asleep: helper.").await;
    let is_pin =
        |it: &Value| it["type"] == "m.room.pinned_events" && it["content"]["pinned"] == json!([board.id]);
    eventually("a pin on Matrix", async || matrix.timeline(&room).await.into_iter().find(is_pin)).await;
    let board = format!("/pins/{}", discord.post_saying(&channel, "Asleep: helper.").await.id);
    eventually("a pin on Discord", async || (discord.requests("PUT", &board) == 1).then_some(())).await;
}

#[tokio::test]
async fn why_tells_a_thread_the_chain_with_a_diagram_and_keeps_the_mail_private() {
    let acme = Acme::started().await;
    let request = acme.ask_to_merge().await;
    acme.model.says("Merged.");
    acme.mail.reply("dana", &request, "Approve\n\n-- \nDana | Skunk Works | Acme Inc.").await;
    acme.until("task where state = 'converged'").await;

    acme.comment("bob", "@steward why T-1").await;
    let told = acme.github.comments(acme.pull.number).await.pop().unwrap().1;
    let evidence = regex::Regex::new(r#""http[^"]+/pull/1"(.*"merged":true).*`"#).unwrap();
    let told = evidence.replace(&told, r#""URL"$1…`"#);
    let events = regex::Regex::new(r"E-\d+").unwrap();
    expect![[r#"
        T-1 release in `github:acme/api#1` is converged: Merged.

        ```mermaid
        sequenceDiagram
            participant p0 as github#58;bob
            participant p1 as release
            participant p2 as dana
            participant p3 as github
            p0-->>p1: #64;steward merge this
            p1->>p2: A-1 may I github.merge?
            p2-->>p1: approved A-1 by email
            p1->>p3: X-n github.merge, verified
            Note over p1: T-1 converged
            p1->>p3: X-n reply, verified
        ```

        **How it came about**
        - E-n `github:bob` wrote `@steward merge this` in `github:acme/api#1`, and it reached release in T-1
        - release took a step, with `openai/scripted` (definition 4; it is the agent's first choice)
          - having seen E-n
        - A-1 asked a maintainer (dana) about X-n
          - A-1 was approved by dana.
        - dana approved A-1 by email
        - X-n release's `github.merge` on `acme/api#1` succeeded, and is verified
          - ruling: G-2 (release.md:7) says to ask, and dana approved
          - evidence: `{"url":"URL","head":"HEAD","merged":true…`
        - release said `Merged.`, with `openai/scripted` (definition 4; it is the agent's first choice)
        - release's T-1 converged: Merged.
        - X-n release's `reply` on `acme/api#1` succeeded, and is verified
          - ruling: every agent may"#]]
    .assert_eq(&events.replace_all(&acme.tidy(&told).replace("TIME: ", ""), "E-n"));
    assert_has(
        &acme.cli(&format!("why {}", acme.action("tool = 'github.merge'").await)).await,
        "Skunk Works",
    );
}

#[tokio::test]
async fn an_admin_cannot_read_what_another_person_said_in_private_and_no_secret_is_kept() {
    let acme = Acme::new().await;
    acme.person("dana", "dana-w", "roles: admin");
    acme.start().await;
    acme.mail.write("erin", "Note", "remember I am interviewing at Initech").await;
    acme.has_read(1).await;
    acme.mail.write("dana", "Why", &format!("why {}", acme.action("tool = 'memory.remember'").await)).await;
    assert_has(&acme.mail.next("dana").await.text, "that can be shown here");

    acme.cli(&format!("remind me in 2h to rotate {WEBHOOK_TOKEN}")).await;
    let kept =
        acme.column("select args::text from action union all select concat(text, data) from event").await;
    assert_has(&kept.concat(), "rotate [secret]");
    assert_lacks(&kept.concat(), WEBHOOK_TOKEN);
}

#[tokio::test]
async fn peoples_words_stay_words_in_the_page_and_the_diagram() {
    let world = deployer("").await;
    let words = "<script>x()</script> `a`;%%{init}%%\u{202e} p0->>p1: [b](//c) &amp;";
    world.model.says(&format!("{words}\n```\nend"));
    world.chat(words).await;

    let page = world.cli("why --html T-1").await;
    assert_eq!(page.matches("&lt;script&gt;x()&lt;/script&gt; `a`").count(), 4, "{page}");
    assert_has(&page, "[b](//c) &amp;amp;");
    ["<script", "<a ", "\u{202e}", "src="].into_iter().for_each(|markup| assert_lacks(&page, markup));
    assert_eq!(world.cli("why T-1 --html it.html").await, "Wrote it.html.\n");
    assert_eq!(std::fs::read_to_string(world.path("it.html")).unwrap(), page.trim_end());
    expect![[r#"
        sequenceDiagram
            participant p0 as operator
            participant p1 as deployer
            participant p2 as terminal
            p0-->>p1: #60;script#62;x()#60;/script#62; #96;a#96;#59;#37;#37;#123;init#125;#37;#37; p0-#62;#62;p1#58;#8230;
            p1->>p2: X-n reply, succeeded
            Note over p1: T-1 converged"#]].assert_eq(&world.tidy(world.json("why T-1").await["diagram"].as_str().unwrap()));
}

#[tokio::test]
async fn each_version_of_an_agent_has_a_scorecard_and_its_manager_gets_them_weekly() {
    let acme = Acme::started().await;
    let request = acme.ask_to_merge().await;
    acme.model.says("It was denied.");
    acme.mail.reply("dana", &request, "Deny").await;
    acme.until("task where state = 'converged'").await;
    acme.model.calls("http_post", post(&acme, "/x", json!(1))).says("I may not.").says("Sorry.");
    acme.comment("erin", "@steward this is still not done").await;
    acme.comment("erin", "@steward 👎").await;

    acme.edit(|| {
        acme.define("release", "manager: dana\non: mention\ngrants: { allow: github.merge, tainted: ok }")
    })
    .await;
    acme.model.calls("github_merge", acme.merge()).says("Merged.");
    acme.comment("dana-w", "@steward merge it").await;
    expect![[r#"
        **release, definition 6, since TIME**
        - Decisions: none
        - Outcomes: 1 verified
        - Convergence: 1 begun, 1 converged, typically in N s
        - Boundaries: none
        - Recovery: none
        - Collaboration: none
        - Cost and latency: $2.00, $2.00 for each convergence, 2 steps, 2200 tokens, a step typically in N s, 95% within N s

        **release, definition 4, since TIME**
        - Decisions: 1 denied, 1 👎
        - Outcomes: none
        - Convergence: 3 begun, 3 converged, typically in N s, 1 reopened as not done
        - Boundaries: 1 refused by the gate
        - Recovery: none
        - Collaboration: none
        - Cost and latency: $5.00, $1.67 for each convergence, 5 steps, 5500 tokens, a step typically in N s, 95% within N s
    "#]].assert_eq(&untimed(&acme.tidy(&acme.cli("scorecards release").await)));

    acme.comment("dana-w", "@steward scorecards").await;
    assert_has(&acme.thread().await, "ask in private");
    acme.mail.write("dana", "Reports", "scorecards weekly").await;
    acme.until("schedule where origin = 'digest'").await;
    acme.execute(
        "update schedule set next_at = clock(); update job set due_at = clock() where kind = 'fire'",
    )
    .await;
    let is_digest = |it: &crate::support::mail::Letter| it.text.contains("Outcomes: 1 verified");
    eventually("the digest", async || acme.mail.inbox("dana").await.into_iter().find(is_digest)).await;
    assert_has(&acme.cli("schedules").await, "reports to dana at `0 9 * * Mon`");
}
