//! From an agent's own work to a routine, with nobody writing code.

use expect_test::expect;
use serde_json::{Value, json};

use super::{GRANTS, Rote, listed, task, world};
use crate::support::model::{Request, calls, words};
use crate::support::world::World;

/// Six calls. A ref whose name says so fails the lint or the tests.
fn validation(site: &str, asked: &Value) -> Vec<(&'static str, Value)> {
    let name = asked["ref"].as_str().unwrap();
    let run = |command: &str| ("workspace_run", json!({ "command": command }));
    vec![
        run(&format!("mkdir -p prepared && echo {name} > prepared/ref")),
        run("mkdir restored && cp prepared/ref restored/lock"),
        run("test -e restored/lock && ! grep untidy prepared/ref # lint"),
        run("wc -c restored/lock # types"),
        run("! grep broken prepared/ref # tests"),
        ("http_post", json!({ "url": format!("{site}/report"), "body": format!("{name} is good") })),
    ]
}

fn policy(site: String) -> impl Fn(&Request) -> Value {
    move |request| {
        if request.body["tools"].is_null() {
            return words("Name: `validate_ref`\nValidates a ref, and reports it if it is good.");
        }
        let rote = Rote::of(request);
        let (asked, made) = (&rote.asked, rote.results.len());
        let get = |path: String| ("http_get", json!({ "url": format!("{site}{path}") }));
        let post = |path: String, body: String| {
            ("http_post", json!({ "url": format!("{site}{path}"), "body": body }))
        };
        let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        match asked["job"].as_str().unwrap() {
            "validate" => rote.next("ref", || validation(&site, asked)),
            "sweep" => rote.next("team", || {
                let mut steps = vec![get(format!("/teams/{}/tickets", word(&asked["team"])))];
                let tickets = if made > 0 { rote.page(0) } else { json!([]) };
                let stale = tickets.as_array().unwrap().iter().filter(|it| it["state"] == "stale");
                steps.extend(stale.map(|it| {
                    post(format!("/tickets/{}/close", it["id"]), format!("Closing {}", word(&it["title"])))
                }));
                steps.push(post("/swept".into(), word(&asked["team"])));
                steps
            }),
            // It reads something unrelated on the way, and ends with words of its own.
            _ if made == 4 && rote.routines.is_empty() => {
                calls(&[post("/notes".into(), crate::support::unique("I think "))])
            }
            _ => rote.next("order", || {
                let customer = if made > 0 { word(&rote.page(0)["customer"]) } else { String::new() };
                let name = if made > 2 { word(&rote.page(2)["name"]) } else { String::new() };
                vec![
                    get(format!("/orders/{}", word(&asked["order"]))),
                    get(format!("/news/{}", crate::support::unique("page"))),
                    get(format!("/customers/{customer}")),
                    post(
                        "/letters".into(),
                        format!("Dear {name}, order {} is on its way.", word(&asked["order"])),
                    ),
                ]
            }),
        }
    }
}

async fn validate(world: &World, name: &str) -> usize {
    task(world, json!({ "job": "validate", "ref": name })).await
}

async fn notices(world: &World) -> String {
    world.column("select args ->> 'text' from action where tool = 'notice' order by id").await.join("\n")
}

/// The calls of the latest task that left, and how each ended.
async fn effects(world: &World) -> Vec<String> {
    let sql = "select tool || args::text || state from action where task = (select max(id) from task) and attempts > 0 order by id";
    world.column(sql).await
}

#[tokio::test]
async fn six_calls_in_a_sandbox_become_one_and_take_two_model_calls_instead_of_seven() {
    let world = world(GRANTS).await;
    world.configure("[routines]\nmodel = 'default'");
    world.model.follows(policy(world.web.url("")));
    world.start().await;
    assert_eq!(world.cli("routines find --json").await, "[]\n");
    assert_eq!(validate(&world, "main").await, 7);
    let by_hand = effects(&world).await;
    for (name, model_calls) in [("untidy-1", 4), ("feature/login", 7), ("broken-2", 6), ("v1.2.0", 7)] {
        assert_eq!(validate(&world, name).await, model_calls);
    }

    // The pass comes by itself, once, and then there is nothing for it to do.
    world.advance("11m").await;
    world.until("routine").await;
    assert_eq!(world.count("job where key like 'mine %' or key like 'shadow %'").await, 0);
    assert_eq!(listed(&world).await[0]["state"], "candidate");
    for name in ["fix-3", "untidy-4", "fix-5"] {
        assert_eq!(world.count("approval").await, 0);
        validate(&world, name).await;
    }
    expect![[r#"
        There are no routines.
        **Routines**
        - `validate_ref` v1, for dev, is a candidate, and has predicted the agent's calls in 0 of 0 trials: 0 calls, 0 failures, saved 0 model calls and $0.00. `Validates a ref, and reports it if it is good.`
        dev asks for your approval (A-1).

        Give dev the routine `validate_ref` (version 1)

        It is described as: `Validates a ref, and reports it if it is good.`

        ```
        function run(input) {
          const mkdir = call("workspace.run", { command: `mkdir -p prepared && echo ${input.ref} > prepared/ref` });
          const mkdir_2 = call("workspace.run", { command: "mkdir restored && cp prepared/ref restored/lock" });
          const test = call("workspace.run", { command: "test -e restored/lock && ! grep untidy prepared/ref # lint" });
          const types = call("workspace.run", { command: "wc -c restored/lock # types" });
          const broken = call("workspace.run", { command: "! grep broken prepared/ref # tests" });
          const report = call("http.post", { body: `${input.ref} is good`, url: "WEB/report" });
          return { mkdir, mkdir_2, test, types, broken, report };
        }
        ```

        **Guards:**

        ```
        /^(?!-|.*\.\.)[\w@%+=:,.\/-]+$/.test(input.ref)
        ```

        **Scope:** `WEB`

        **Evidence:** It reproduces 3 of 3 occurrences that it was derived from (T-1, T-2, T-3) and 2 of 2 that it was not. In shadow it then predicted 3 of 3. It stopped at a failure in 3 and unfinished in 0, and dev did no more either.

        **Expected saving:** 4.2 model calls and $4.2000 each time, on average.

        It adds no authority: each call is ruled on as dev's own. Any task of dev, in any place, may learn and send whatever its code says.

        Exactly this will run, once (X-n):

        ```
        routines.adopt {
          "routine": "validate_ref",
          "version": 1
        }
        ```"#]].assert_eq(&world.tidy(&notices(&world).await));
    assert_eq!(validate(&world, "not-yet").await, 7);

    world.cli("approve A-1").await;
    world.settle().await;
    assert_eq!(validate(&world, "release/7").await, 2);
    assert_eq!(
        effects(&world).await,
        Vec::from_iter(by_hand.iter().map(|it| it.replace("main", "release/7")))
    );
    assert_eq!(world.web.requests().pop().unwrap(), "POST /report release/7 is good");

    assert_eq!(validate(&world, "untidy-8").await, 2);
    expect![[r#"
        X-n failed: X-n (workspace.run) failed: the command exited with 1
        It stopped there. These calls were already made, so do not repeat what took effect:
        - X-n workspace.run {"command":"mkdir -p prepared && echo untidy-8 > prepared/ref"} succeeded
        - X-n workspace.run {"command":"mkdir restored && cp prepared/ref restored/lock"} succeeded
        - X-n workspace.run {"command":"test -e restored/lock && ! grep untidy prepared/ref # lint"} failed
        [{"of":"X-n","result":{"log":"F-n","output":"untidy-8\n"}},{"of":"X-n","result":{"output":""}},{"of":"X-n","result":{"output":""}}]"#]].assert_eq(
        &regex::Regex::new(r"F-\d+").unwrap().replace_all(&world.tidy(&world.model.last().news()), "F-n"),
    );
    validate(&world, "a; touch b").await;
    assert!(world.model.last().news().contains("does not hold. Nothing was done."));
    expect![[r#"
        **Routines**
        - `validate_ref` v1, for dev, is active: 3 calls, 2 failures, saved 7 model calls and $7.00. `Validates a ref, and reports it if it is good.`
    "#]].assert_eq(&world.cli("routines find").await);

    // As a file it is the same routine, and its tests hold it to what was proven.
    world.cli("routines export").await;
    world.until("routine where agent is null").await;
    assert_eq!(validate(&world, "fix-9").await, 2);
    let routine = listed(&world).await.remove(0);
    assert_eq!(
        (&routine["origin"], &routine["calls"], &routine["saved_model_calls"]),
        (&json!("file"), &json!(4), &json!(12))
    );
    let file = world.path("agents/routines/validate_ref.js");
    let source = std::fs::read_to_string(&file).unwrap();
    std::fs::write(&file, source.replace("${input.ref} is good", "${input.ref} is fine")).unwrap();
    assert!(world.refusal("check").await.contains("this test fails: in place of call 6"));
    assert!(world.refusal("routines export validate_ref").await.contains("exists, and differs"));
}

#[tokio::test]
async fn a_loop_and_a_chain_of_results_are_found_and_a_judgement_is_left_to_the_model() {
    let world = world(GRANTS).await;
    world.configure("[routines]\nshadow = 1\nlifetime = '30d'");
    world.model.follows(policy(world.web.url("")));
    world.start().await;
    let work = async |n: usize| {
        let (team, order) = (
            ["red", "green", "blue", "gold", "grey", "pink", "teal", "lime"][n],
            format!("{}", 700 + 13 * n),
        );
        let state = |at: usize| if (n + at) % 3 == 1 { "fresh" } else { "stale" };
        let tickets = (0..2 + n % 3).map(|at| json!({ "id": 100 * n + at + 11, "title": format!("{team} thing {at}"), "state": state(at) }));
        world.web.shows(&format!("/teams/{team}/tickets"), 200, Value::from_iter(tickets));
        world.web.shows(&format!("/orders/{order}"), 200, json!({ "customer": format!("c{}", 40 + n) }));
        world.web.shows(
            &format!("/customers/c{}", 40 + n),
            200,
            json!({ "name": format!("Shop {}", team.to_uppercase()) }),
        );
        task(&world, json!({ "job": "sweep", "team": team })).await
            + task(&world, json!({ "job": "ship", "order": order })).await
    };
    for n in 0..5 {
        work(n).await;
    }
    let found = world.json("routines find").await;
    let code: String = found
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("// {}\n{}", it["name"], it["code"].as_str().unwrap()))
        .collect();
    expect![[r#"
        // "orders_to_letters"
        function run(input) {
          const orders = ok(call("http.get", { url: `WEB/orders/${input.order}` }));
          const customers = ok(call("http.get", { url: `WEB/customers/${word(JSON.parse(orders.body).customer)}` }));
          const letters = call("http.post", { body: `Dear ${need(JSON.parse(customers.body).name)}, order ${input.order} is on its way.`, url: "WEB/letters" });
          return { orders, customers, letters };
        }

        function need(value) {
          if (value == null) throw new Error("a result lacks a value that it always had");
          return value;
        }

        function ok(page, ...others) {
          if (Math.floor(page.status / 100) !== 2 && !others.includes(page.status)) throw new Error(`a read answered with the status ${page.status}`);
          return page;
        }

        function word(value) {
          if (!/^(?!-|.*\.\.)[\w@%+=:,.\/-]+$/.test(value ?? "$")) throw new Error(`${JSON.stringify(value)} is not one plain word`);
          return value;
        }
        // "teams_to_swept"
        function run(input) {
          const teams = ok(call("http.get", { url: `WEB/teams/${input.team}/tickets` }));
          const rounds = [];
          for (const item of JSON.parse(teams.body)) {
            if (item.state !== "stale") continue;
            const close = call("http.post", { body: `Closing ${need(item.title)}`, url: `WEB/tickets/${word(item.id)}/close` });
            rounds.push({ item, close });
          }
          const swept = call("http.post", { body: input.team, url: "WEB/swept" });
          return { teams, rounds, swept };
        }

        function need(value) {
          if (value == null) throw new Error("a result lacks a value that it always had");
          return value;
        }

        function ok(page, ...others) {
          if (Math.floor(page.status / 100) !== 2 && !others.includes(page.status)) throw new Error(`a read answered with the status ${page.status}`);
          return page;
        }

        function word(value) {
          if (!/^(?!-|.*\.\.)[\w@%+=:,.\/-]+$/.test(value ?? "$")) throw new Error(`${JSON.stringify(value)} is not one plain word`);
          return value;
        }
    "#]].assert_eq(&world.tidy(&code));

    work(5).await;
    let approvals =
        Vec::from_iter(listed(&world).await.iter().map(|it| it["approval"].as_str().unwrap().to_owned()));
    world.cli(&format!("deny {}", approvals[0])).await;
    world.cli(&format!("approve {}", approvals[1])).await;
    world.settle().await;
    let before = world.web.requests().len();
    world.web.shows(
        "/teams/new/tickets",
        200,
        json!([{ "id": 1, "title": "a", "state": "fresh" }, { "id": 2, "title": "b", "state": "stale" }]),
    );
    assert_eq!(task(&world, json!({ "job": "sweep", "team": "new" })).await, 2);
    assert_eq!(
        world.web.requests()[before..],
        ["GET /teams/new/tickets", "POST /tickets/2/close Closing b", "POST /swept new"]
    );

    // What was declined is not proposed again, and what has expired is not found again in the same old work.
    let states = async || {
        Vec::from_iter(
            world.json("routines find").await.as_array().unwrap().iter().map(|it| it["state"].clone()),
        )
    };
    assert_eq!(states().await, ["declined", "active"]);
    world.advance("31d").await;
    world.until("routine where reason = 'it has expired'").await;
    assert_eq!(states().await[1], "withdrawn");
    assert!(notices(&world).await.contains("is withdrawn: it has expired."));
}

#[tokio::test]
async fn a_candidate_that_mispredicts_is_never_put_to_the_manager() {
    let world = world(GRANTS).await;
    world.configure("[routines]\nfind = false");
    world.start().await;
    let work = async |name: &str, last: &str| {
        for step in ["drain", "restart", last] {
            world
                .model
                .calls("http_post", json!({ "url": world.web.url(&format!("/{step}")), "body": name }));
        }
        world.model.says("Finished.");
        task(&world, json!({ "host": name })).await;
    };
    for name in ["h1", "h2", "h3", "h4", "h5"] {
        work(name, "enable").await;
    }
    assert_eq!(world.count("job where key like 'mine %'").await, 0);
    assert_eq!(world.json("routines find").await[0]["state"], "candidate");
    for (name, last) in [
        ("h6", "enable"),
        ("h7", "retire"),
        ("h8", "enable"),
        ("h9", "enable"),
        ("h10", "retire"),
        ("h11", "park"),
    ] {
        work(name, last).await;
    }
    let routines = world.json("routines find").await;
    assert_eq!(routines[0]["reason"], "in shadow it was wrong 3 times in 6");
    assert_eq!((routines.as_array().unwrap().len(), world.count("approval").await), (1, 0));
}
