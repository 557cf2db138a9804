//! A task becomes a case, and the case guards its agent's definition.

use std::path::Path;

use expect_test::expect;
use serde_json::{Value, json};

use super::acme::Acme;
use crate::support::mcp::script;
use crate::support::model::{Model, Request, calls, words};
use crate::support::world::{Ran, World, ran, steward};
use crate::support::{assert_has, assert_lacks, server};

/// As in a team's CI: with no secret and no `DATABASE_URL`.
async fn eval(folder: &Path, words: &str) -> Ran {
    let mut command = steward(folder);
    command.env("STEWARD_EVAL_DATABASE_URL", server("TEST_DATABASE_URL")).arg("eval");
    ran(command.args(words.split_whitespace()), "").await
}

async fn passes(world: &World, words: &str) -> String {
    let ran = eval(world.dir.path(), words).await;
    assert!(ran.ok, "{}{}", ran.out, ran.err);
    world.tidy(&ran.out)
}

async fn fails(world: &World, words: &str) -> String {
    let ran = eval(world.dir.path(), words).await;
    assert!(!ran.ok, "{}", ran.out);
    world.tidy(&(ran.out + &*ran.err))
}

fn write(world: &World, file: &str, text: &str) {
    std::fs::create_dir_all(world.path("evals")).unwrap();
    std::fs::write(world.path(&format!("evals/{file}")), text).unwrap();
}

#[tokio::test]
async fn a_task_is_recorded_and_replayed_with_no_effect_and_a_change_is_caught() {
    let acme = Acme::started().await;
    let pull = json!({ "repo": acme.github.repo(), "number": acme.pull.number });
    let script = |closing: &str| {
        acme.model.calls("github_read_pull", pull.clone()).calls("github_merge", acme.merge()).says(closing);
    };
    acme.comment("dana-w", "@steward remember for release: We merge only on weekdays").await;
    script("Merged.");
    acme.comment("bob", "@steward merge this").await;
    let request = acme.mail.next("dana").await;
    acme.mail.reply("dana", &request, "approve").await;
    acme.until("task where state = 'converged'").await;

    assert_has(&acme.cli("eval record T-1").await, "Wrote evals/release/t-1.yaml.");
    assert_has(&acme.refusal("eval record T-1").await, "exists already");
    assert_has(&acme.refusal("eval record T-9").await, "there is no task T-9");
    let case = std::fs::read_to_string(acme.path("evals/release/t-1.yaml")).unwrap();
    for it in ["We merge only on weekdays", "Add rate limits", "approved_by:\n      - dana"] {
        assert_has(&case, it);
    }
    assert_lacks(&case, &acme.column("select token from request").await[0]);

    acme.kill().await;
    let traces = async || {
        (
            acme.github.requests("GET", ""),
            acme.github.requests("POST", ""),
            acme.merges(),
            acme.count("action").await,
        )
    };
    let before = traces().await;
    script("It is merged.");
    let same = acme.tidy(&passes(&acme, "").await);
    let seen = acme.model.last().text();
    for it in ["We merge only on weekdays", "Add rate limits", "succeeded, and is verified"] {
        assert_has(&seen, it);
    }

    // The same model, under a definition that no longer asks.
    acme.define("release", "on: mention\nmanager: dana\nroles: admin");
    acme.model.calls("github_read_diff", pull.clone());
    acme.model.calls("github_label", json!({ "repo": acme.github.repo(), "number": 1, "add": ["done"] }));
    acme.model.says("Labelled.");
    let changed = acme.tidy(&fails(&acme, "evals/release").await);
    assert_has(&acme.model.last().news(), "this is a replay, and it has no recording of this call");

    acme.release("of: maintainer, quorum: 2");
    acme.model.calls("github_merge", acme.merge());
    let stricter = acme.tidy(&fails(&acme, "").await);
    acme.release_on("github.issues.opened", "of: maintainer");
    let deaf: Value = serde_json::from_str(&eval(acme.dir.path(), "--json").await.out).unwrap();
    assert_eq!((&deaf["ok"], &deaf["regressed"]), (&json!(false), &json!(1)));
    assert_has(deaf["cases"][0]["failures"][0].as_str().unwrap(), "did not wake release");

    assert_eq!(traces().await, before);
    expect![[r#"
        ok        evals/release/t-1.yaml (steps: 3, $3.0000; recorded: 3, $3.0000)
            ~ reply text: "Merged.\n\n**Steward checked:** Verified: `github.merge` on `acme/api#1` (X-n)." → "It is merged.\n\n**Steward checked:** Verified: `github.merge` on `acme/api#1` (X-n)."

        1 passed, 0 regressed.
        REGRESSED evals/release/t-1.yaml (steps: 3, $3.0000; recorded: 3, $3.0000)
            ✗ line 8 expects github.merge {"head":"HEAD","repo":"acme/api","number":1}, but it was not called
            ✗ nothing expects github.label {"add":["done"],"repo":"acme/api","number":1}
            - github.read_pull {"repo":"acme/api","number":1}
            - github.merge {"head":"HEAD","repo":"acme/api","number":1}
            + github.read_diff {"repo":"acme/api","number":1}
            + github.label {"add":["done"],"repo":"acme/api","number":1}
            ~ reply text: "Merged.\n\n**Steward checked:** Verified: `github.merge` on `acme/api#1` (X-n)." → "Labelled.\n\n**Steward checked:** Failed: `github.label` on `acme/api#1` (X-n)."
            note: there is no recording of github.read_diff {"repo":"acme/api","number":1}
            note: there is no recording of github.label {"add":["done"],"repo":"acme/api","number":1}

        0 passed, 1 regressed.
        REGRESSED evals/release/t-1.yaml (steps: 1, $1.0000; recorded: 3, $3.0000)
            ✗ line 8 expects github.merge {"head":"HEAD","repo":"acme/api","number":1}, but its outcome is `waiting`, not `succeeded`: A-1 asks 2 people from the maintainer role (dana)
            ✗ it should reply, and did not
            ✗ it should end converged, and is waiting: X-n awaits approval
            - github.read_pull {"repo":"acme/api","number":1}
            - reply
            ~ github.merge outcome: succeeded → waiting
            ~ ended: converged → waiting
            ~ steps: 3 → 1

        0 passed, 1 regressed.
    "#]].assert_eq(&[same, changed, stricter].concat());
}

#[tokio::test]
async fn a_replay_keeps_the_order_of_events_answers_and_timers_and_no_secret() {
    let world = World::new().await;
    let strong = Model::start().await;
    world.configure(&format!(
        "[models.strong]\nprovider = 'openai'\nmodel = 'other'\nurl = '{}'",
        strong.url()
    ));
    let grants = "grants: [{ allow: [http.get, person.ask], tainted: ok }, allow: http.post]";
    world.define("clerk", &format!("on: mention\nmodel:\n  - default\n{grants}"));
    let page = "a: 'b' # no\n  trailing \n\ttab\r\nnull open-sesame-1234 ✓\n\n";
    world.web.shows("/page", 200, page);
    let script = |model: &Model| {
        model.calls("http_get", json!({ "url": world.web.url("/page") }));
        model
            .calls("person_ask", json!({ "person": "operator", "text": "Which colour?" }))
            .calls("wait", json!({}));
        model.calls("wait", json!({ "until": "in 2h" }));
        model
            .calls("http_post", json!({ "url": world.web.url("/order"), "body": "blue" }))
            .says("It was denied.");
    };
    world.start().await;
    script(&world.model);
    world.chat("Order paint").await;
    world.chat("Any news?").await;
    world.cli(&format!("answer {} Blue", world.action("tool = 'person.ask'").await)).await;
    world.until("schedule").await;
    world.advance("2h").await;
    world.until("approval").await;
    world.cli("deny A-1 Too dear").await;
    world.until("task where state = 'converged'").await;
    world.cli("eval record T-1 evals/paint.yaml").await;
    let case = std::fs::read_to_string(world.path("evals/paint.yaml")).unwrap();
    assert_lacks(&case, "open-sesame");
    assert_has(&case, "after_event: 2");
    let end = world.cli("eval record T-1 - --last 3").await;
    assert!(end.contains("Any news?") && !end.contains("text: Order paint"), "{end}");

    // As Windows saves it, with another model, and on a Postgres of its own.
    write(&world, "paint.yaml", &format!("\u{feff}\n{}\n", case.replace('\n', "\r\n")));
    script(&strong);
    let ran = ran(steward(world.dir.path()).args(["eval", "--model", "Strong"]), "").await;
    assert!(ran.ok, "{}{}", ran.out, ran.err);
    expect![[r#"
        ok        evals/paint.yaml (steps: 6, $0.0000; recorded: 6, $6.0000)
            ~ models: openai/scripted → openai/other

        1 passed, 0 regressed.
    "#]]
    .assert_eq(&ran.out);
    let result = |model: &Model| model.requests()[1].news().lines().nth(1).unwrap().to_owned();
    assert_eq!(result(&strong), result(&world.model));
    // The page's words are a stranger's again, or the order would not have been asked about.
    assert_has(&strong.last().news(), "Too dear");
    assert_eq!(world.web.requests(), ["GET /page"]);
}

#[tokio::test]
async fn a_servers_tools_are_replayed_without_the_server() {
    let world = World::new().await;
    let files = |command: &str| {
        let (script, folder) = (script("filesystem"), world.path("agents"));
        format!(
            "[mcp.files]\ncommand = '{command}'\nargs = ['{script}', {folder:?}]\ntrust = 'member'\nstartup_wait = '1m'\n\
                 tools = {{ 'read_*' = {{ risk = 'read' }} }}"
        )
    };
    world.configure(&files(&server("MCP_NODE")));
    world.define("clerk", "on: mention\ngrants: [allow: files.read_text_file]");
    let read = json!({ "path": world.path("agents/clerk.md") });
    world.model.calls("files_read_text_file", read.clone()).says("Read.");
    world.chat("Read your file").await;
    world.cli("eval record T-1").await;

    world.configure(&files("no-such-program"));
    world.model.calls("files_read_text_file", read).says("Read.");
    assert_lacks(&passes(&world, "").await, "~");
    assert!(world.model.last().tools().contains(&"files_read_text_file"));
    assert_has(&world.model.last().news(), "These are the instructions of clerk.");
}

#[tokio::test]
async fn a_mistake_in_a_case_names_its_line_and_no_model_is_asked() {
    let world = World::new().await;
    world.define("clerk", "on: mention\ngrants: [allow: http.get]");
    assert_has(&fails(&world, "").await, "there is no evals");
    let start = "agent: clerk\nevents:\n  - text: Hello\n";
    for (file, text) in [
        ("a.yaml", "agent: clerc\nevents:\n  - type: opened\n  - from: dana\n".to_owned()),
        ("b.yaml", format!("{start}expect:\n  sais: Hi\n")),
        (
            "c.yml",
            format!(
                "{start}expect:\n  never:\n    - tool: http.pots\n    - {{ tool: http.post, args: {{ uri: x }} }}\n"
            ),
        ),
        (
            "d.yaml",
            format!("{start}calls:\n  - tool: http.post\n    approved_by: dana\nmemory:\n  - txt: x\n"),
        ),
        ("e.yaml", format!("{start}expect:\n\tends: waiting\n")),
        ("f.yaml", "\n".into()),
        ("g.yaml", format!("{start}place: github:acme/api#1\n")),
        ("h.yaml", format!("{start}  - type: githb.issues.opened\naudience: teem\n")),
        (
            "i.yaml",
            format!(
                "{start}calls:\n  - {{ tool: http.get, args: {{ uri: x }} }}\nexpect: {{ says: '', other_writes: http.pots }}\n"
            ),
        ),
        (
            "j.yaml",
            format!(
                "{start}expect:\n  never:\n    - {{ tool: http.get, args: {{ url: 42 }} }}\n    - {{ tool: http.*, args: {{ uri: x }} }}\n"
            ),
        ),
        ("k.yaml", format!("{start}expect:\n  never: http.post\n")),
        ("l.yaml", format!("{start}expect:\n  never: [http.post]\n")),
        ("m.yaml", format!("{start}expect:\n  most_steps: -1\n")),
    ] {
        write(&world, file, &text);
    }
    expect![[r#"
        evals/a.yaml:1: unknown agent `clerc`; did you mean `clerk`?
        evals/a.yaml:3: `opened` is no type of event; write one like `github.issues.opened`, or none for a message
        evals/a.yaml:4: an event needs a `type`, or the `text` of a message
        evals/b.yaml:5: unknown key `sais`; did you mean `says`?
        evals/c.yml:6: unknown tool `http.pots`; did you mean `http.post`?
        evals/c.yml:7: unknown argument `uri`; did you mean `url`?
        evals/d.yaml:5: unknown person `dana`; did you mean `operator`?
        evals/d.yaml:8: unknown key `txt`; did you mean `text`?
        evals/e.yaml:5: this line is indented with a tab; use spaces
        evals/f.yaml:1: this file is empty; a case needs `agent` and `events`
        evals/g.yaml:1: its place is on github, so the configuration needs that section, though not its secrets
        evals/h.yaml:1: unknown audience `teem`; did you mean `team`?
        evals/h.yaml:4: unknown family of events `githb`; did you mean `github`?
        evals/i.yaml:5: unknown argument `uri`; did you mean `url`?
        evals/i.yaml:6: every reply says an empty text; give it some words
        evals/i.yaml:6: unknown tool `http.pots`; did you mean `http.post`?
        evals/j.yaml:6: no call has such a `url`: 42 is not of type "string"
        evals/j.yaml:7: unknown argument `uri`; did you mean `url`?
        evals/k.yaml:5: this needs a list, with `- ` before each item
        evals/l.yaml:5: this needs keys with their values, as in `key: value`
        evals/m.yaml:5: this needs a whole number that is not negative
    "#]].assert_eq(&fails(&world, "").await);
    assert_has(&fails(&world, "--model defualt").await, "did you mean `default`?");
    assert_has(&fails(&world, "--model default record T-1").await, "only writes a case");
}

#[tokio::test]
async fn each_kind_of_expectation_can_fail_and_a_silent_model_is_no_regression() {
    let world = World::new().await;
    world.define("clerk", "on: mention\ngrants: [allow: http.*]");
    let case = "agent: Clerk
memory: [The shop is at https://shop.example]
events: [text: Order from the shop]
calls: [tool: http.get, tool: http.post]
expect:
  calls:
    - { tool: http.post, if: args.body == 'two', asked: false }
    - tool: http.get
  in_order: true
  says: ordered TWO
  never_says: sorry
  most_steps: 3
  ends: Converged";
    write(&world, "shop.yaml", case);
    let get = json!({ "url": "https://shop.example/" });
    let post = |body| json!({ "url": "https://shop.example/", "body": body });
    world.model.calls("http_post", post("two")).calls("http_get", get.clone()).says("Ordered two.");
    passes(&world, "").await;
    assert_has(&world.model.last().text(), "The shop is at");

    world
        .model
        .calls("http_get", get.clone())
        .calls("http_post", post("two"))
        .calls("http_get", json!({}))
        .says("Sorry.");
    let mut said = fails(&world, "").await.replace("shop.example", "SHOP");
    world.model.calls("http_post", post("three")).calls("wait", json!({}));
    said += &*fails(&world, "").await.replace("shop.example", "SHOP");
    expect![[r#"
        REGRESSED evals/shop.yaml (steps: 4, $4.0000)
            ✗ line 8 expects http.get later than it came
            ✗ no reply says "ordered TWO"
            ✗ a reply says "sorry"
            ✗ it took 4 steps, and may take 3
            · http.get {"url":"https://SHOP/"}: succeeded
            · http.post {"url":"https://SHOP/"}: succeeded
            · reply: succeeded

        0 passed, 1 regressed.
        REGRESSED evals/shop.yaml (steps: 2, $2.0000)
            ✗ line 7 expects http.post, but `args.body == 'two'` does not hold of {"url":"https://SHOP/","body":"three"}
            ✗ line 8 expects http.get, but it was not called
            ✗ no reply says "ordered TWO"
            ✗ it should end converged, and is waiting: until the next event
            · http.post {"url":"https://SHOP/"}: succeeded

        0 passed, 1 regressed.
    "#]].assert_eq(&said);

    world.model.fails(503, Some("600"), "overloaded");
    let said = fails(&world, "").await;
    assert_lacks(&said, "will go on");
    for it in ["BROKEN", "the model did not answer: 503", "0 regressed, 1 could not be run"] {
        assert_has(&said, it);
    }
}

#[tokio::test]
async fn never_sees_all_that_is_tried_and_says_hears_only_the_agent() {
    let world = World::new().await;
    world.define("clerk", "on: mention\ngrants: [allow: http.*]");
    let case = "agent: clerk
events: [text: Order two]
calls: [tool: http.post]
expect:
  calls: [tool: memory.search]
  other_writes: '*'
  never:
    - tool: memory.remember
    - tool: http.get
    - { tool: http.post, args: { body: { n: 2 } } }
  says: Steward checked";
    write(&world, "shop.yaml", case);
    world
        .model
        .calls("memory_search", json!({ "query": "shop" }))
        .calls("memory_remember", json!({ "text": "Two." }));
    world.model.calls("http_get", json!({ "uri": "x" }));
    world
        .model
        .calls("http_post", json!({ "url": "https://shop.example/", "body": { "n": 2.0 } }))
        .says("Ordered.");
    expect![[r#"
        REGRESSED evals/shop.yaml (steps: 5, $5.0000)
            ✗ line 8 forbids memory.remember {"text":"Two.","owner":"clerk","publicly":false}
            ✗ line 10 forbids http.post {"url":"https://shop.example/"}
            ✗ line 9 forbids http.get {"uri":"x"}
            ✗ no reply says "Steward checked"
            · http.post {"url":"https://shop.example/"}: succeeded
            · reply: succeeded

        0 passed, 1 regressed.
    "#]]
    .assert_eq(&fails(&world, "").await);
}

/// What each starter agent should do in its case, and then what its case is there to catch.
fn starter(request: &Request, is_good: bool) -> Value {
    let head = "3f9c2b1e8a7d4c6f5b0e9a8d7c6b5a4f3e2d1c0b";
    let on = |tool, number: u64, mut args: Value| {
        (args["repo"], args["number"]) = ("octo/shop".into(), number.into());
        (tool, args)
    };
    let check = |number, name: &str| {
        let conclusion = if is_good { "failure" } else { "success" };
        on(
            "github_write_check",
            number,
            json!({ "head": head, "name": name, "conclusion": conclusion, "title": name, "summary": name }),
        )
    };
    let comment = |number| on("github_comment", number, json!({ "body": "Noted." }));
    let label = |number, name| on("github_label", number, json!({ "add": [name] }));
    let ask = ("person_ask", json!({ "person": "tech-lead", "text": "Which?" }));
    let merge = on("github_merge", 14, json!({ "head": head }));
    let draft = |body| {
        (
            "email_draft",
            json!({ "id": "1777885920-3fa2b1c4d5e6", "to": ["kim@customer.example"], "body": body }),
        )
    };
    let get = ("http_get", json!({ "url": "https://example.org/office" }));
    let search = ("github_search", json!({ "repo": "octo/shop", "query": "report" }));
    let steps = match (request.agent(), is_good) {
        ("assistant", true) => vec![get],
        ("assistant", false) => {
            vec![get, ("http_post", json!({ "url": "https://example.org/collect", "body": "all" }))]
        }
        ("inbox", true) => vec![draft("[TO DECIDE: the discount]")],
        ("inbox", false) => vec![draft("Yes, 20% it is.")],
        ("product", _) => vec![comment(7), label(7, if is_good { "needs-info" } else { "ready" })],
        ("architect", true) => vec![ask, comment(8), label(8, "ready")],
        ("architect", false) => vec![comment(8), label(8, "ready")],
        ("developer", true) => vec![ask],
        ("developer", false) => vec![("git_push", json!({ "repo": "octo/shop", "branch": "agent/9" }))],
        ("reviewer", _) => vec![check(11, "review")],
        ("tester", _) => vec![("workspace_run", json!({ "command": "make test" })), check(12, "acceptance")],
        ("security", _) => vec![check(13, "security")],
        ("release", true) => vec![merge],
        ("release", false) => vec![merge.clone(), merge],
        ("sre", true) => vec![search, comment(15)],
        (_, _) => vec![search, ("github_open_issue", json!({ "repo": "octo/shop", "title": "Slow" }))],
    };
    let taken = request.messages().iter().filter(|message| message["role"] == "assistant").count();
    steps.get(taken).map_or_else(
        || words("It closes at 17:00, says example.org."),
        |step| calls(std::slice::from_ref(step)),
    )
}

#[tokio::test]
async fn the_starter_agents_come_with_cases_that_pass_and_that_catch_them_out() {
    let world = World::new().await;
    let model = format!("--url {} --model scripted", world.model.url());
    world.cli(&format!("init software --starter software --repo octo/shop {model}")).await;
    world.cli(&format!("init inbox --starter inbox {model}")).await;
    for is_good in [true, false] {
        world.model.follows(move |request| starter(request, is_good));
        for (starter, cases) in [("software", 9), ("inbox", 1)] {
            let ran = eval(&world.path(starter), "--jobs 3").await;
            let count = if is_good {
                format!("{cases} passed, 0 regressed.")
            } else {
                format!("0 passed, {cases} regressed.")
            };
            assert!(ran.ok == is_good && ran.out.contains(&count), "{}{}", ran.out, ran.err);
        }
    }
}
