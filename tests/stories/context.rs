//! What a model is shown: in a long thread, with big results, many tools and skills, and what that costs.

use expect_test::expect;
use serde_json::{Value, json};

use crate::support::model::{Request, calls, words};
use crate::support::world::World;
use crate::support::{assert_has, assert_lacks};

async fn helper(settings: &str, definition: &str) -> World {
    let world = World::new().await;
    world.configure(settings);
    world.define("helper", definition);
    world
}

fn cheap(world: &World) -> String {
    format!(
        "[models.fast]\nprovider = 'openai'\nmodel = 'cheap'\nwindow = 4000\nurl = '{}'",
        world.model.url()
    )
}

fn is_prefix(earlier: &Request, later: &Request) -> bool {
    earlier.body["tools"] == later.body["tools"] && later.messages().starts_with(earlier.messages())
}

#[tokio::test]
async fn five_hundred_turns_fit_the_window_keep_what_matters_and_repeat_nothing() {
    const WINDOW: usize = 12_000;
    let world = helper("", "grants: [{ allow: http.post }, { ask: schedule.set }]").await;
    world.configure(&format!("window = {WINDOW}\n{}", cheap(&world)));
    let site = world.web.url("");
    // It makes every order that it cannot see to be made, so only the carried list keeps it from repeating one.
    world.model.follows(move |request| {
        let (last, whole) = (request.messages().last().unwrap(), request.body.to_string());
        let said = last["content"].as_str().unwrap().rsplit("> ").next().unwrap();
        let order = said.strip_prefix("order ").map(|item| format!("{site}/item{item}/"));
        match said {
            _ if request.body["model"] == "cheap" => words("A summary that is of no use."),
            _ if last["role"] == "tool" => words("Done."),
            "The hall code is 4711." => {
                calls(&[("memory_remember", json!({ "text": said, "pinned": true }))])
            }
            "make a plan" => calls(&[(
                "plan_update",
                json!({ "goal": "Stock the shelves", "steps": ["[x] count", "order"] }),
            )]),
            "set a timer" => calls(&[("schedule_set", json!({ "when": "in 2h", "note": "look" }))]),
            _ if let Some(url) = order.filter(|url| !whole.contains(url)) => {
                calls(&[("http_post", json!({ "url": url, "body": "" }))])
            }
            _ => words("I have read that, and there is nothing that I need to do about it."),
        }
    });
    let line = |turn: usize| match turn {
        3 => "The hall code is 4711.".into(),
        8 => "From now on, answer in French.".into(),
        9 => "make a plan".into(),
        10 => "set a timer".into(),
        _ if turn.is_multiple_of(20) => format!("order {}", turn / 20 % 8),
        _ => format!("Turn {turn} is small talk. {}", "The weather holds. ".repeat(turn % 9)),
    };
    for lines in Vec::from_iter((1..=500).map(line)).chunks(50) {
        world.chat(&lines.join("\n")).await;
    }

    let (summaries, steps): (Vec<_>, Vec<_>) =
        world.model.requests().into_iter().partition(|it| it.body["model"] == "cheap");
    // JSON has more bytes than its text, and few tokens have fewer than three.
    assert!(steps.iter().all(|request| request.body.to_string().len() / 3 <= WINDOW));
    assert!(summaries.iter().all(|request| request.body.to_string().len() / 3 <= 4000));
    let stretches = world.count("entry where body ->> 'kind' = 'stretch'").await as usize;
    assert_eq!(steps.windows(2).filter(|pair| !is_prefix(&pair[0], &pair[1])).count(), stretches - 1);
    assert!(stretches > 10 && summaries.len() == stretches - 1, "{stretches}");

    let last = steps.last().unwrap().text();
    for kept in [
        "These are the instructions of helper",
        "The hall code is 4711",
        "answer in French",
        "Stock the shelves",
        "awaits approval: schedule.set",
    ] {
        assert_has(&last, kept);
    }
    assert_lacks(&last, "Turn 100 ");
    assert_eq!(world.web.requests().len(), 8);
    assert_eq!(world.count("entry where body ->> 'kind' = 'event'").await, 500);
}

#[tokio::test]
async fn a_prompt_that_the_provider_finds_too_long_is_compacted_until_nothing_is_left_to_cut() {
    let world = helper("", "").await;
    (1..=9).for_each(|turn| _ = world.model.says(&format!("answer-{turn} {}", "and so on ".repeat(100))));
    world.model.fails(400, None, "prompt is too long: 9000 tokens").says("Still here.");
    let lines: String = (1..=10).map(|turn| format!("question-{turn}\n")).collect();
    assert!(world.chat(&lines).await.ends_with("helper: Still here.\n"));
    let [.., refused, taken] = &world.model.requests()[..] else { panic!() };
    assert!(taken.text().len() < refused.text().len() / 2);
    assert_has(&taken.text(), "You: answer-8");
    assert_has(taken.messages().last().unwrap()["content"].as_str().unwrap(), "question-10");
    assert_has(&world.cli("why T-1").await, "T-1's context was compacted");

    (0..4).for_each(|_| _ = world.model.fails(413, None, "no"));
    assert_has(&world.chat("one more").await, "no longer fits the model's context");
}

#[tokio::test]
async fn a_prompt_that_cannot_be_cut_to_fit_is_not_sent() {
    let world = helper("window = 8000", "").await;
    std::fs::write(world.path("agents/helper.md"), format!("---\n---\n{}", "Be kind. ".repeat(4000)))
        .unwrap();
    assert_has(&world.chat("hello").await, "Use a model with a larger `window`");
    assert_eq!(world.model.requests().len(), 0);
}

#[tokio::test]
async fn pins_and_search_hits_that_do_not_fit_are_named() {
    let world = helper("window = 8000", "").await;
    for name in ["alpha", "beta"] {
        world.cli(&format!("remember pinned: {name} {}end-of-{name}", "so and ".repeat(280))).await;
    }
    world.model.calls("memory_search", json!({ "query": "beta alpha" }));
    world.model.calls("memory_search", json!({ "query": "M-1" })).says("Read.");
    world.chat("hello").await;
    let requests = world.model.requests();
    assert_has(&requests[0].text(), "Pinned, but left out for lack of room: M-2.");
    assert_has(&requests[1].news(), "end-of-beta");
    assert_has(&requests[1].news(), "Found, but left out for lack of room: M-1.");
    assert_has(&requests[2].news(), "end-of-alpha");
}

#[tokio::test]
async fn standing_instructions_that_do_not_fit_are_named() {
    let world = helper("window = 8000", "").await;
    world.model.follows(|_| words("So."));
    let rule = |number| format!("Always mind rule {number}, {}\n", "come what may, ".repeat(20));
    world.chat(&(1..=36).map(rule).collect::<String>()).await;
    let prompt = world.model.last().text();
    let (_, left_out) = prompt.split_once("earlier instructions are left out").unwrap();
    assert_has(left_out, "> Always mind rule 2, come what may, come…");
}

#[tokio::test]
async fn a_summary_that_fails_holds_nothing_up() {
    let world = helper("", "").await;
    world.configure(&cheap(&world));
    world
        .model
        .says("One.")
        .fails(400, None, "context_length_exceeded")
        .fails(500, None, "down")
        .says("Two.");
    assert_eq!(world.chat("first\nsecond").await, "helper: One.\nhelper: Two.\n");
    assert_eq!(world.model.requests()[2].body["model"], "cheap");
}

#[tokio::test]
async fn a_big_result_becomes_an_artifact_that_is_read_in_pieces_and_by_later_tasks() {
    let world = helper("window = 16000", "grants: { allow: http.get }").await;
    let page = format!("{}needle+here{}", "hay+".repeat(1500), "+hay".repeat(400));
    let read = |args: Value| ("artifact_read", args);
    world.model.calls("http_get", json!({ "url": world.web.url(&format!("/say?{page}")) }));
    world.model.answers(calls(&[
        read(json!({ "artifact": "F-1", "find": "NEEDLE" })),
        read(json!({ "artifact": "F-1", "offset": 100 })),
    ]));
    world.model.says("Found.").calls("artifact_list", json!({ "name": "http" }));
    world.model.calls("artifact_read", json!({ "artifact": "F-1", "offset": 5000 })).says("Again.");
    world.chat("fetch it\nnew\nread it again").await;

    let results = world
        .column("select body #>> '{results,0,content}' from entry where body ? 'results' order by task, seq")
        .await;
    assert_has(&results[0], "The whole is F-1");
    assert_lacks(&results[0], "needle");
    assert_has(&results[1], "hay needle here hay");
    assert_has(&results[2], r#""from":"a stranger""#);
    assert_has(&results[3], "bytes 5000 to");
    assert_eq!(world.count("task where tainted_by is not null").await, 2);
}

#[tokio::test]
async fn with_many_tools_it_sees_a_catalogue_and_loads_what_it_needs() {
    let world = helper("window = 8000", "grants: { allow: ['*'] }").await;
    world
        .model
        .calls("tool_load", json!({ "names": ["http_got"] }))
        .calls("tool_load", json!({ "names": ["http.get"] }));
    world.model.calls("http_get", json!({ "url": world.web.url("/") })).says("Fetched.");
    world.chat("fetch it").await;

    let requests = world.model.requests();
    assert_has(&requests[0].text(), "\n- http_get");
    assert_has(&requests[1].news(), "did you mean `http_get`?");
    assert_eq!(
        requests.iter().map(|it| it.tools().contains(&"http_get")).collect::<Vec<_>>(),
        [false, false, true, true]
    );
    assert!(requests[0].tools().len() < 10 && is_prefix(&requests[2], &requests[3]));
}

#[tokio::test]
async fn skills_are_published_with_the_definitions_and_load_on_demand() {
    let world = helper("", "skills: releasing").await;
    let write = |file: &str, text: &str| {
        let path = world.path(&format!("agents/skills/{file}"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    };
    write(
        "releasing/SKILL.md",
        "\u{feff}---\r\nname: releasing\r\ndescription: >\r\n  How to cut\r\n  a release.\r\nlicense: MIT\r\n---\r\nTag first.\r\n",
    );
    write("releasing/references/notes.md", "Thank people.");
    write("hiring/SKILL.md", "---\nname: hiring\n---\nSecret.");
    assert_has(
        &world.refusal("check").await,
        "agents/skills/hiring/SKILL.md:1: a skill needs a `description`",
    );
    write("hiring/SKILL.md", "---\ndescription: How to hire.\n---\nSecret.");

    let load = |args: Value| ("skill_load", args);
    let file = |file: &str| load(json!({ "name": "releasing", "file": file }));
    let loads = [
        load(json!({ "name": "releasing" })),
        file("references/notes.md"),
        file("../../../steward.toml"),
        load(json!({ "name": "hiring" })),
    ];
    world.model.answers(calls(&loads)).says("Ready.");
    world.chat("release it").await;
    let first = world.model.requests()[0].text();
    assert_has(&first, "\n- releasing: How to cut a release.");
    assert!(!first.contains("Tag first") && !first.contains("hiring"));
    expect![[r#"
        X-n succeeded: these are your team's instructions
        Tag first.

        Its further files: references/notes.md
        X-n succeeded: these are your team's instructions
        Thank people.

        X-n failed: unknown file `../../../steward.toml`; did you mean `references/notes.md`?
        X-n failed: unknown skill `hiring`; did you mean `releasing`?"#]]
    .assert_eq(&world.tidy(&world.model.last().news()));
}

#[tokio::test]
async fn each_wakeup_starts_with_its_situation() {
    let world = helper("", "grants: { allow: http.get }\nbudget: { usd: 100/day, steps: 9 }").await;
    let get = |path: &str| ("http_get", json!({ "url": world.web.url(&format!("/redirect?ftp://{path}")) }));
    world.migrate().await;
    world.model.answers(calls(&[get("a"), get("b")])).says("It is down.").says("Still down.");
    world.chat("fetch it").await;
    world.advance("5m").await;
    world.chat("and now?").await;
    expect![[r#"
        It is TIME. Asking: operator (admin). Budget left: 9 steps, $98.00. Failing lately: http.get. You last looked here 5 minutes ago.
        [TIME, terminal:chat] operator wrote:
        > and now?"#]].assert_eq(&world.tidy(&world.model.last().news()));
}

#[tokio::test]
async fn caching_is_asked_for_without_changing_earlier_messages_and_is_priced_as_such() {
    let world = helper("", "model: claude").await;
    let (url, price) = (world.model.url(), "price = { input = 1000, output = 0 }");
    world.configure(&format!(
        "cache = true\n[models.claude]\nprovider = 'anthropic'\nmodel = 'm'\nurl = '{url}'\n{price}"
    ));
    let usage = json!({ "input_tokens": 100, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 400, "output_tokens": 1 });
    let answer =
        json!({ "content": [{ "type": "text", "text": "Hi." }], "stop_reason": "end_turn", "usage": usage });
    world.model.answers(answer.clone()).answers(answer);
    world.chat("one\ntwo").await;
    let requests = world.model.requests();
    for marker in [&requests[1].body["cache_control"], &requests[1].body["system"][0]["cache_control"]] {
        assert_eq!(*marker, json!({ "type": "ephemeral" }));
    }
    assert!(is_prefix(&requests[0], &requests[1]));
    assert_has(&world.cli("usage").await, "2 calls, 3000 tokens in (2000 cached), 2 out, $1.40");

    world.define("helper", "");
    let mut answer = words("Hi.");
    answer["usage"]["prompt_tokens_details"] = json!({ "cached_tokens": 800 });
    world.model.answers(answer);
    world.chat("three").await;
    assert!(world.model.last().body["prompt_cache_key"].is_string());
    assert_has(&world.cli("usage").await, "1000 tokens in (800 cached), 100 out, $0.28");
}
