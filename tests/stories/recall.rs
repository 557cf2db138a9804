//! Memory as the operator meets it: import, search, export, and the background passes.

use expect_test::expect;
use serde_json::{Value, json};

use crate::support::model::{Request, calls, words};
use crate::support::world::World;
use crate::support::{assert_has, assert_lacks};

async fn import(world: &World, lines: &[Value]) -> String {
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    std::fs::write(world.path("notes.jsonl"), text).unwrap();
    world.cli("memory import notes.jsonl").await
}

async fn found(world: &World, query: &str) -> Vec<String> {
    let entries = world.json(&format!("memory {query}")).await;
    entries.as_array().unwrap().iter().map(|entry| entry["id"].as_str().unwrap().to_owned()).collect()
}

fn note(id: &str, text: &str) -> Value {
    json!({ "id": id, "text": text })
}

#[tokio::test]
async fn recall_finds_other_forms_of_a_word_and_reads_chinese_and_japanese() {
    let world = World::new().await;
    let notes = [
        note("deploy", "Deployments go out on Tuesdays"),
        note("zh-db", "数据库每天凌晨三点备份"),
        note("zh-ship", "发布之前必须通过代码审查"),
        note("ja-office", "東京のオフィスは金曜日に閉まります"),
        note("ja-db", "データベースの移行は来週です"),
        note("cafe", "The café opens at nine"),
    ];
    assert_has(&import(&world, &notes).await, "Imported 6 entries");
    for (query, best) in [
        ("when do we deploy?", "deploy"),
        ("什么时候备份数据库", "zh-db"),
        ("代码审查", "zh-ship"),
        ("オフィスはいつ閉まりますか", "ja-office"),
        ("ﾃﾞｰﾀﾍﾞｰｽ", "ja-db"),
        ("CAFE", "cafe"),
    ] {
        assert_eq!(found(&world, query).await[0], best, "{query}");
    }
    assert_eq!(found(&world, "kubernetes'); drop table memory").await, [""; 0]);
}

#[tokio::test]
async fn weight_follows_basis_confidence_and_age_but_a_pinned_entry_does_not_age() {
    let world = World::new().await;
    let long_ago = "1:56 pm on 8 May, 2023";
    let entries = [
        json!({ "id": "pinned", "at": long_ago, "pinned": true, "confidence": 0.98 }),
        json!({ "id": "told" }),
        json!({ "id": "old episode", "at": "2026-01-01", "kind": "episodic", "basis": "seen" }),
        json!({ "id": "inferred", "basis": "inferred" }),
        json!({ "id": "seen", "basis": "seen" }),
        json!({ "id": "old", "at": long_ago }),
    ];
    let lines = entries.into_iter().enumerate().map(|(at, mut line)| {
        line["text"] = json!(format!("cache size {at}"));
        line
    });
    world.migrate().await;
    world.travel_to("2026-12-01T00:00:00Z").await;
    import(&world, &Vec::from_iter(lines)).await;
    assert_eq!(found(&world, "cache").await, ["told", "pinned", "seen", "inferred", "old", "old episode"]);
}

#[tokio::test]
async fn an_import_is_whole_or_not_at_all_and_names_the_line() {
    let world = World::new().await;
    let good = r#"{"id": "a", "text": "fine"}"#;
    for (bad, why) in [
        (r#"{"id": "b"}"#, "line 2: it needs a `text`"),
        (r#"{"text": "x", "audiance": "dana"}"#, "line 2: unknown key `audiance`; did you mean `audience`?"),
        (r#"{"text": "x", "kind": "dream"}"#, "line 2: `kind`: unknown variant `dream`"),
        (r#"{"text": "x", "at": "03/04/2026"}"#, "line 2: `at`:"),
        (r#"{"text": "x", "confidence": 7}"#, "line 2: `confidence` is a number from 0 to 1"),
        (r#"{"id": "a", "text": "again"}"#, "line 2: line 1 has the id `a` too"),
        ("text, without braces", "line 2: it is not one JSON object"),
    ] {
        let ran = world.run("memory import -", &format!("{good}\n{bad}\n")).await;
        assert!(!ran.ok);
        assert_has(&ran.err, why);
    }
    assert_eq!(world.count("memory").await, 0);

    let saved =
        "\u{feff}{\"ID\": 7, \"Text\": \"fine\", \"speaker\": \"x\", \"kind\": \"Semantic\"} \r\n\r\n";
    assert_has(&world.run("memory import -", saved).await.err, "\"speaker\" means nothing");
    assert_eq!(found(&world, "fine").await, ["7"]);
}

#[tokio::test]
async fn an_export_brings_everything_back_but_what_has_been_forgotten_since() {
    let (world, other) = tokio::join!(World::new(), World::new());
    import(&world, &[note("a-1", "Backups run at night"), note("b-2", "The vault code is 4711")]).await;
    world.cli("remember deploy day: Tuesday").await;
    world.cli("remember pinned until in 30d about deploy day: We deploy on Thursday").await;
    assert_has(
        &import(&world, &[note("a-1", "Backups run at noon"), note("b-2", "The vault code is 4711")]).await,
        "1 were here already",
    );
    let exported = world.cli("memory export").await;

    assert!(other.run("memory import -", &exported).await.ok);
    let without_sources =
        |text: &str| regex::Regex::new(r#""source":\{.*?\}"#).unwrap().replace_all(text, "").to_string();
    assert_eq!(without_sources(&other.cli("memory export").await), without_sources(&exported));
    expect![[r#"
        - M-4 (semantic, told by operator just now, pinned) in project:team: `We deploy on Thursday`
        - M-3 (semantic, told by operator just now, replaced by M-4) in project:team: `deploy day: Tuesday`
    "#]]
    .assert_eq(&other.cli("memory M-4").await);

    assert_eq!(world.cli("forget b-2").await, "Forgot M-2.\n");
    let again = world.run("memory import -", &exported).await.out;
    assert_has(&again, "Imported 0 entries");
    assert_has(&again, "1 had expired or been forgotten");
    assert_lacks(&world.cli("memory export").await, "vault");
    assert_eq!(world.count("posting where term = '4711'").await, 0);
    assert_eq!(world.cli("forget from notes.jsonl").await, "Forgot M-1, M-5.\n");
}

#[tokio::test]
async fn an_id_that_is_taken_is_a_new_version_of_its_own_entry_and_a_label_beside_any_other() {
    let world = World::new().await;
    world.cli("remember Backups run at night").await;
    let exported = world.cli("memory export").await;
    for time in ["noon", "dawn"] {
        let edited = world.run("memory import - --json", &exported.replace("night", time)).await.out;
        assert_eq!(serde_json::from_str::<Value>(&edited).unwrap()["replaced"], 1);
    }
    assert_eq!(world.column("select text from memory where state = 'active'").await, ["Backups run at dawn"]);

    world.cli("remember Lunch is at one").await;
    let foreign = [json!({ "id": "M-4", "text": "Lunch is free", "at": "2026-01-02T10:00:00+0000" })];
    assert_lacks(&import(&world, &foreign).await, "replace");
    assert_has(&import(&world, &foreign).await, "1 were here already");
    assert_eq!(found(&world, "lunch").await, ["M-4", "M-4"]);
    assert_has(&world.run("memory import -", &world.cli("memory export").await).await.out, "Imported 0");
    assert_eq!(world.cli("forget M-4").await, "Forgot M-4.\n");
    assert_has(&world.cli("memory lunch").await, "Lunch is free");

    let pins = (0..51).map(|at| json!({ "text": format!("pin {at}"), "pinned": true }).to_string() + "\n");
    let odd = pins.collect::<String>() + r#"{"text": "x", "scope": "relase", "audience": "dnaa"}"#;
    let warnings = world.run("memory import -", &odd).await.err;
    for warning in
        ["has 51 pinned entries", "the scope `relase` is no agent", "the audience `dnaa` is no person"]
    {
        assert_has(&warnings, warning);
    }
}

#[tokio::test]
async fn the_background_pass_merges_expires_asks_and_then_costs_nothing() {
    let world = World::new().await;
    world.define("helper", "");
    world.start().await;
    import(&world, &[note("M-1", "The build is slow."), note("M-2", "build is SLOW")]).await;
    world.cli("remember until in 2h: The freeze is on").await;
    world.cli("remember Releases are signed").await;
    world.advance("11m").await;
    world.until("memory where state = 'superseded'").await;
    assert_eq!(found(&world, "build").await, ["M-2"]);

    world.advance("2h").await;
    world.until("memory where state = 'expired' and text = ''").await;
    assert_eq!(world.count("job where key = 'memory' and due_at < clock() + interval '179 days'").await, 0);

    world.advance("180d").await;
    world.until("action where place = 'terminal:operator'").await;
    expect![[r#"
        **Memory to confirm or forget**
        - M-2 (semantic, told by operator 180 days ago, due to be reconfirmed) in project:team: `build is SLOW`
        - M-4 (semantic, told by operator 180 days ago, due to be reconfirmed) in project:team: `Releases are signed`

        `confirm` or `forget` takes several ids at once, and `confirm due` all that are only due."#]]
    .assert_eq(&world.operator_heard().await);
    assert_eq!(world.count("job where key <> 'watchdog'").await, 0);
    assert_eq!(world.cli("confirm due").await, "Confirmed M-2, M-4.\n");
    assert_eq!(world.cli("inbox").await, "Nothing waits for you.\n");
}

#[tokio::test]
async fn repeated_episodes_become_a_procedure_and_facts_which_go_when_their_source_is_forgotten() {
    let world = World::new().await;
    world.configure(&format!(
        "[models.fast]\nprovider = 'openai'\nmodel = 'cheap'\nurl = '{}'",
        world.model.url()
    ));
    world.define("helper", "on: webhook.alerts\ngrants: { allow: http.post }");
    let url = world.web.url("/restart");
    world.model.follows(move |request| match request.messages().last().unwrap()["role"].as_str() {
        _ if request.body["model"] == "cheap" => {
            words("- **Queue worker**: it hangs about daily\nThat is all.")
        }
        Some("tool") => words("Restarted."),
        _ => calls(&[("http_post", json!({ "url": url, "body": "now" }))]),
    });
    world.start().await;
    let cheap_calls =
        || world.model.requests().iter().filter(|request| request.body["model"] == "cheap").count();
    for round in 1..=4 {
        world.alert(&round.to_string(), json!({ "problem": "queue worker hangs" })).await;
        world
            .until(&format!("(select from memory where kind = 'episodic' offset {}) as latest", round - 1))
            .await;
        world.advance("11m").await;
        world.settle().await;
        assert_eq!(cheap_calls(), usize::from(round >= 3));
    }
    expect![[r#"
        episodic: In webhook:alerts/6b86b273ff34fce19d6b804e (T-1), Woken by: The webhook alerts received: {"problem":"queue worker hangs"}
        X-n `http.post` on `WEB/restart` succeeded, but could not be verified
        procedural: This has worked 3 times for requests like "webhook alerts received problem queue worker hangs": http.post.
        semantic: Queue worker: it hangs about daily"#]].assert_eq(
        &world.tidy(
            &world
                .column("select kind || ': ' || text from memory where id in (1, 4, 5) order by id")
                .await
                .join("\n"),
        ),
    );
    assert_has(&world.model.last().text(), "M-5 (semantic, inferred by helper");

    assert_eq!(world.cli("forget from T-2").await, "Forgot M-2, and what came of it: M-4, M-5.\n");
}

/// Words that mean the same share a dimension, and each model has dimensions of its own.
fn embed(request: &Request) -> Value {
    let meanings = [["car", "vehicle"], ["doctor", "physician"], ["lunch", "meal"]];
    let texts =
        request.body["input"].as_array().cloned().unwrap_or_else(|| vec![request.body["input"].clone()]);
    let data = texts.iter().enumerate().map(|(index, text)| {
        let has = |words: &[&str; 2]| words.iter().any(|word| text.as_str().unwrap().contains(word));
        let mut vector: Vec<_> = meanings.iter().map(|words| if has(words) { 1.0 } else { -0.1 }).collect();
        if request.body["model"] == "second" {
            vector.insert(0, 0.0);
        }
        json!({ "object": "embedding", "index": index, "embedding": vector })
    });
    let usage = json!({ "prompt_tokens": 10, "total_tokens": 10 });
    json!({ "object": "list", "model": request.body["model"], "data": data.collect::<Value>(), "usage": usage })
}

#[tokio::test]
async fn embeddings_join_in_and_a_new_model_embeds_everything_again() {
    let world = World::new().await;
    let choose = |model: &str| {
        let url = world.model.url();
        world.configure(&format!("[memory]\nembeddings = 'vectors'\n[models.vectors]\nprovider = 'openai'\nmodel = '{model}'\nurl = '{url}'"));
    };
    choose("first");
    world.define("helper", "");
    world
        .model
        .follows(|request| if request.path.ends_with("embeddings") { embed(request) } else { words("So.") });
    import(
        &world,
        &[
            note("car", "The car is red"),
            note("doctor", "The doctor comes on Monday"),
            note("red", "Red means stop"),
        ],
    )
    .await;
    world.start().await;
    world.settle().await;
    assert_eq!(found(&world, "physician").await, ["doctor"]);
    assert_eq!(found(&world, "red vehicle").await, ["car", "red"]);
    world.chat("where is my vehicle?").await;
    assert_has(&world.model.last().text(), "The car is red");

    choose("second");
    world.until("(select from embedding where model = 'openai/second' offset 2) as all_three").await;
    assert_has(&world.chat("memory physician").await, "The doctor comes");
    assert_has(&world.cli("usage").await, "system on vectors: 2 calls, 20 tokens in");

    world.model.fails(500, None, "down");
    assert_eq!(found(&world, "Monday").await, ["doctor"]);
}

/// The whole set is measured by `benches/recall.py`.
#[tokio::test]
async fn recall_beats_plain_bm25_on_a_public_conversation_if_it_is_here() {
    let Some(path) = crate::support::samples("locomo/26.json") else { return };
    let text = std::fs::read_to_string(path).unwrap();
    let (world, conversation) = (World::new().await, serde_json::from_str::<Value>(&text).unwrap());
    import(&world, conversation["turns"].as_array().unwrap()).await;
    let (questions, mut sum) = (conversation["questions"].as_array().unwrap(), 0.0);
    for question in questions {
        let (ten, evidence) = (
            found(&world, question["question"].as_str().unwrap()).await,
            question["evidence"].as_array().unwrap(),
        );
        sum += evidence.iter().filter(|id| ten.iter().take(10).any(|it| it == *id)).count() as f64
            / evidence.len() as f64;
    }
    assert!(sum / questions.len() as f64 >= 0.60, "{}", sum / questions.len() as f64);
}
