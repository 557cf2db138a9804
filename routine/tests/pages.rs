//! What is learnt from work that reads JSON from a site and posts some of it back.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};
use steward_routine::{Answer, Call, Ending, Found, Kind, Thresholds, Trace, Verdict, find};

/// A call's tool and arguments, and the status and the body of its answer.
type Exchange = (&'static str, Value, u16, Value);

fn get(path: impl ToString, body: Value) -> Exchange {
    ("get", json!({ "url": format!("https://a.example{}", path.to_string()) }), 200, body)
}

fn post(path: impl ToString, body: impl Into<Value>) -> Exchange {
    (
        "post",
        json!({ "url": format!("https://a.example{}", path.to_string()), "body": body.into() }),
        200,
        json!({}),
    )
}

fn page((_, _, status, body): &Exchange) -> Value {
    json!({ "status": status, "body": body.to_string() })
}

fn name(number: usize) -> String {
    format!("job-{}", 31 + 7 * number)
}

fn learn(work: impl Fn(usize) -> Vec<Exchange>) -> Found {
    let trace = |number: usize| {
        let calls = (100 * number as i64..).zip(work(number)).map(|(id, it)| {
            let kind = if it.0 == "get" { Kind::Read } else { Kind::Effect };
            Call { id, tool: it.0.into(), result: page(&it), args: it.1, failed: it.2 == 500, kind, turn: id }
        });
        Arc::new(Trace { request: format!("do {0} for {0}@b.example", name(number)), calls: calls.collect() })
    };
    let mut found = find(&Vec::from_iter((0..12).map(trace)), Thresholds::default(), HashSet::new());
    assert_eq!(found.len(), 1, "{:#?}", Vec::from_iter(found.iter().map(|it| &it.script.code)));
    found.remove(0)
}

/// Runs it on the answers of this work: the arguments of its calls, and how it ends.
fn run(routine: &Found, input: &str, work: &[Exchange]) -> (Vec<Value>, Ending) {
    let keys = routine.input["required"].as_array().unwrap();
    let input = Value::from_iter(keys.iter().map(|key| (key.as_str().unwrap(), input)));
    let (mut made, mut answers) = (Vec::new(), Vec::new());
    loop {
        match routine.script.replay(&input, answers.clone()) {
            Ending::Calls { args, .. } => {
                answers.push(Answer { result: page(&work[made.len()]), error: None });
                made.push(args);
            }
            ending => return (made, ending),
        }
    }
}

/// Learns to read a record and post something of it, and gives what is posted for a new record.
#[track_caller]
fn posted(record: impl Fn(usize) -> Value, made: impl Fn(&Value) -> Exchange, new: Value) -> Value {
    let work = |number, record: Value| {
        let last = made(&record);
        vec![get(format!("/jobs/{}", name(number)), record), post("/locks", name(number)), last]
    };
    let routine = learn(|number| work(number, record(number)));
    let (mut made, ending) = run(&routine, &name(99), &work(99, new));
    assert!(made.len() == 3 && matches!(ending, Ending::Returns(_)), "{ending:?}\n{}", routine.script.code);
    made.remove(2)
}

#[test]
fn it_stops_at_a_status_that_the_agent_never_went_past() {
    let work = |number, status| {
        let (tool, args, _, body) = get(format!("/health/{}", name(number)), json!({}));
        vec![
            (tool, args, status, body),
            post("/deploy", name(number)),
            get(format!("/state/{}", name(number)), json!({})),
        ]
    };
    let calls_at = |routine: &Found, status| run(routine, &name(99), &work(99, status)).0.len();
    let strict = learn(|number| work(number, 200));
    assert_eq!([200, 204, 404].map(|status| calls_at(&strict, status)), [3, 3, 1]);
    assert_eq!(
        run(&strict, "x", &work(99, 404)).1,
        Ending::Fails("a read answered with the status 404".into())
    );
    let lenient = learn(|number| work(number, [200, 404, 200][number % 3]));
    assert_eq!([200, 404, 403].map(|status| calls_at(&lenient, status)), [3, 3, 1]);
}

#[test]
fn an_object_a_null_and_a_whole_amount_are_copied() {
    let copy = |record: &Value| post("/copies", json!({ "it": record["it"] }));
    let copied = |it: fn(usize) -> Value, new: Value| {
        assert_eq!(
            posted(|number| json!({ "it": it(number) }), copy, json!({ "it": new }))["body"]["it"],
            new
        );
    };
    copied(|number| json!({ format!("key{number}"): number }), json!({ "a": { "b": 1 } }));
    copied(|number| if number % 3 == 1 { Value::Null } else { json!(format!("note {number}")) }, Value::Null);
    copied(|number| json!(50.0 + number as f64 / 2.0), json!(7.25));
    copied(|number| json!(1_234_567_890_514_163_275 + number), json!(u64::MAX));
}

#[test]
fn a_value_is_escaped_in_a_json_text_and_encoded_in_a_url() {
    let record = |number| json!({ "who": format!("{} {number}", ["Pat O'Neil", "Cy (QA) Day", "Al"][number % 3]), "n": 9 * number });
    let new = json!({ "who": "a\", \"admin\": \"\\\n", "n": 4 });
    let text = posted(record, |record| post("/people", record.to_string()), new.clone());
    assert_eq!(text["body"], new.to_string());

    let record = |number| json!({ "email": format!("p{number}@b.example") });
    let find = |record: &Value| {
        post(format!("/find?email={}", record["email"].as_str().unwrap().replace('@', "%40")), "")
    };
    assert_eq!(
        posted(record, find, json!({ "email": "a+b&c@d" }))["url"],
        "https://a.example/find?email=a%2Bb%26c%40d"
    );

    let work = |number| {
        let email = format!("{}@b.example", name(number));
        vec![
            get(format!("/find?email={}", email.replace('@', "%40")), json!({})),
            post("/a", &*email),
            post("/b", email),
        ]
    };
    let (made, _) = run(&learn(work), "x&y@z", &work(99));
    assert_eq!(
        (&made[0]["url"], &made[1]["body"]),
        (&json!("https://a.example/find?email=x%26y%40z"), &json!("x&y@z"))
    );
}

fn sweep(number: usize, count: usize, report: fn(Vec<String>) -> Value) -> Vec<Exchange> {
    let ids = Vec::from_iter((0..count).map(|at| format!("t{}", 100 * number + at)));
    let mut work =
        vec![get(format!("/lists/{}", name(number)), ids.iter().map(|id| json!({ "id": id })).collect())];
    work.extend(ids.iter().map(|id| post(format!("/close/{id}"), "")));
    work.push(post("/done", report(ids)));
    work
}

#[test]
fn a_report_of_every_item_is_learnt_for_any_number_of_them() {
    let reports: [fn(Vec<String>) -> Value; 3] = [
        |ids| json!({ "ids": ids }),
        |ids| format!("Checked {}.", ids.join(", ")).into(),
        |ids| json!({ "ids": ids }).to_string().into(),
    ];
    for report in reports {
        let routine = learn(|number| sweep(number, 2 + number % 3, report));
        for work in [0, 1, 7].map(|count| sweep(99, count, report)) {
            let wanted = Vec::from_iter(work.iter().map(|it| it.1.clone()));
            assert_eq!(run(&routine, &name(99), &work).0, wanted, "{}", routine.script.code);
        }
    }
}

#[test]
fn the_length_of_a_list_makes_no_branch() {
    let routine = learn(|number| {
        sweep(number, 2 + number % 3, |ids| json!({ "ids": Vec::from_iter(ids.iter().rev()) }))
    });
    assert!(!routine.script.code.contains("/done"), "{}", routine.script.code);
}

#[test]
fn proof_notes_where_the_agent_went_on_after_the_script_stopped() {
    let routine = learn(|number| {
        let mut work =
            vec![post("/fetch", name(number)), post("/test", name(number)), post("/ship", name(number))];
        if [4, 7].contains(&number) {
            work[1].2 = 500;
            work.truncate(2);
            work.extend((number == 4).then(|| post("/alarm", "The tests are red again.")));
        }
        work
    });
    let failing = routine.derived.iter().filter(|it| it.verdict == Verdict::SameUntilFailure);
    assert_eq!(Vec::from_iter(failing.map(|it| (it.trace, it.is_continued))), [(7, false), (4, true)]);
}
