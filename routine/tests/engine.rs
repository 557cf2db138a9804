use serde_json::{Value, json};
use steward_routine::{Answer, Ending, MOST_CALLS, Script};

fn script(body: &str) -> Script {
    Script { code: format!("function run(input) {{\n{body}\n}}"), guards: Vec::new() }
}

fn answer(result: Value) -> Answer {
    Answer { result, error: None }
}

fn failure(body: &str) -> String {
    match script(body).run(&json!({}), |_, _| Some(answer(json!(1)))) {
        Ending::Fails(why) => why,
        other => panic!("{body} gave {other:?}"),
    }
}

#[test]
fn a_replay_stops_at_the_first_call_with_no_answer_whatever_the_script_catches() {
    let script =
        script("const a = call('a', input); try { call('b', a) } catch { call('c') } return a.n + 1");
    let input = json!({ "n": 1 });
    assert_eq!(script.replay(&input, vec![]), Ending::Calls { tool: "a".into(), args: input.clone() });
    let first = answer(json!({ "n": 2 }));
    assert_eq!(
        script.replay(&input, vec![first.clone()]),
        Ending::Calls { tool: "b".into(), args: json!({ "n": 2 }) }
    );
    let failed = Answer { result: Value::Null, error: Some("no".into()) };
    assert_eq!(
        script.replay(&input, vec![first.clone(), failed]),
        Ending::Calls { tool: "c".into(), args: json!({}) }
    );
    assert_eq!(script.replay(&input, vec![first.clone(), first]), Ending::Returns(json!(3)));
}

#[test]
fn a_script_may_await_its_calls() {
    let script = Script {
        code: "async function run() { return await call('a') + await call('b') }".into(),
        guards: vec![],
    };
    assert_eq!(
        script.replay(&json!({}), vec![answer(json!(1)), answer(json!(2))]),
        Ending::Returns(json!(3))
    );
    assert_eq!(failure("return new Promise(() => {})"), "it waits for something that never comes");
}

#[test]
fn a_script_has_no_clock_no_randomness_and_no_way_out() {
    let names = "[typeof Date, typeof Math.random, typeof performance, typeof WeakRef, typeof setTimeout, typeof std, \
                 typeof os, typeof require, typeof fetch]";
    assert_eq!(
        script(&format!("return [...new Set({names})]")).replay(&json!({}), vec![]),
        Ending::Returns(json!(["undefined"]))
    );
    assert!(failure("return import('os')").contains("os"));
}

#[test]
fn a_script_is_held_to_its_limits() {
    let slow = "it computes for longer than a routine may";
    assert_eq!(failure("for (;;) try { for (;;); } catch {}"), slow);
    assert_eq!(failure("return /(a+)+b/.test('a'.repeat(40))"), slow);
    assert!(
        failure("const all = []; for (let i = 0; i < 100; i++) all.push('x'.repeat(4e6 + i))")
            .contains("memory")
    );
    assert!(failure("const deeper = () => deeper() + 1; deeper()").contains("stack"));
    assert_eq!(failure("for (;;) call('a')"), format!("a run may make {MOST_CALLS} calls"));
    assert_eq!(failure("call('a', { text: 'x'.repeat(2e6) })"), "the arguments for a are over 1 MiB");
}

#[test]
fn mistakes_name_their_line_and_a_guard_comes_before_any_call() {
    assert_eq!(failure("\nreturn input.a.b"), "TypeError: cannot read property 'b' of undefined (line 3)");
    assert_eq!(script("\nlet let = ;").check().unwrap_err().0, Some(3));
    assert!(Script::default().check().unwrap_err().1.contains("function run(input)"));
    let guarded = |guard: &str| Script { guards: vec![guard.into()], ..script("call('a')") };
    assert!(guarded("input.n >").check().unwrap_err().1.contains("not a JavaScript expression"));
    let ending = guarded("input.n > 1").replay(&json!({ "n": 1 }), vec![]);
    assert_eq!(ending, Ending::Declines("the guard input.n > 1 does not hold".into()));
    assert!(matches!(guarded("input.a.b").replay(&json!({}), vec![]), Ending::Declines(_)));
}

#[test]
fn a_large_integer_keeps_its_digits_or_fails_the_call() {
    let id = 1_234_567_890_514_163_275_u64;
    let body = "const page = call('a'); const { id } = JSON.parse(page.body);
                return [input.id, page.id, id, `/${id}`, JSON.stringify({ id }), 0.12345678901234567]";
    let page = answer(json!({ "id": id, "body": json!({ "id": id }).to_string() }));
    assert_eq!(
        script(body).replay(&json!({ "id": id }), vec![page]),
        Ending::Returns(json!([
            id,
            id,
            id,
            format!("/{id}"),
            format!(r#"{{"id":{id}}}"#),
            0.12345678901234566
        ]))
    );
    assert!(failure("call('a', { id: Number('1234567890514163275') })").contains("beyond 2^53"));
    assert!(failure("return 2n ** 64n").contains("does not fit in 64 bits"));
}

#[test]
fn console_does_nothing() {
    let script = Script {
        code: "console.log(1); function run() { console.error(2); return 3 }".into(),
        guards: vec![],
    };
    assert_eq!((script.check(), script.replay(&json!({}), vec![])), (Ok(()), Ending::Returns(json!(3))));
}
