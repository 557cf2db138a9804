//! Routines as people write them.

use expect_test::expect;

use super::{world, write};

#[tokio::test]
async fn check_names_each_mistake_in_a_routine() {
    let world = world("").await;
    let on = "on:\n  - { cron: '0 * * * *', precheck: { routine: poster } }\n  - { event: webhook.alerts, precheck: { read: http.post } }";
    world.define("dev", on);
    write(&world, "poster", "description: Posts.\ntools: http.post", "function run() {}");
    write(&world, "syntax", "description: Broken.", "function run() {\n  call(;\n}");
    write(
        &world,
        "typos",
        "description: Misspelt.\ntools: [http.gte, converge]\ninput: { type: text }\nguards: input.",
        "function run() {}",
    );
    write(&world, "keys", "description: Misspelt.\ntool: http.get", "function run() {}");
    write(&world, "tested", "description: Wrong.\ntests:\n  - { returns: 2 }", "function run() { return 1 }");
    write(&world, "nameless", "description: Empty.", "const walk = 1;");
    write(&world, "my routine", "description: Spaced.", "function run() {}");
    std::fs::write(world.path("agents/routines/bare.js"), "function run() {}").unwrap();
    let saved = "\u{feff}\r\n/*---\r\ndescription: Saved elsewhere.\r\n---*/ \r\nconst run = () => 1;\r\n";
    std::fs::write(world.path("agents/routines/Windows.JS"), saved).unwrap();
    expect![[r#"
        agents/routines/my routine.js:1: `my routine` cannot name a routine: use a letter, and then up to 47 of a-z, 0-9, `-` and `_`; rename the file
        agents/routines/bare.js:1: a routine starts with its settings between a line of `/*---` and one of `---*/`
        agents/routines/keys.js:3: unknown key `tool`; did you mean `tools`?
        agents/routines/nameless.js:1: a routine defines `function run(input)`
        agents/routines/syntax.js:5: unexpected token in expression: ';'
        agents/routines/tested.js:4: this test fails: after its calls, the script returns 1
        agents/routines/typos.js:3: unknown tool `http.gte`; did you mean `http.get`?
        agents/routines/typos.js:3: a routine cannot call `converge`
        agents/routines/typos.js:4: `input` is not a JSON Schema: "text" is not valid under any of the schemas listed in the 'anyOf' keyword
        agents/routines/typos.js:4: `input` is the JSON Schema of an object, so it has `type: object`
        agents/routines/typos.js:5: the guard `input.` is not a JavaScript expression: expecting field name
        agents/dev.md:4: `http.post` changes things; `read` names a tool that only reads, or runs in a sandbox
        agents/dev.md:3: the routine `poster` cannot be its pre-check: it calls `http.post`, which changes things
    "#]].assert_eq(&world.tidy(&world.refusal("check").await));
}

#[tokio::test]
async fn a_test_fails_wherever_a_run_would() {
    let world = world("").await;
    let settings = "description: Fetches.
tools: http.get
scope: https://in.example
input: { type: object, properties: { args: { type: object } }, required: [args] }
output: { type: number }
tests:
  - { input: { args: { url: 'https://in.example' } }, calls: [{ tool: http.get, result: 2 }], returns: 2.0 }
  - { input: { args: 7 }, fails: true }
  - { input: { args: 7 }, calls: [{ tool: http.get, result: 2 }] }
  - { input: { args: { url: 'https://out.example' } }, calls: [{ tool: http.get, result: 2 }] }
  - { input: { args: { uri: 'https://in.example' } }, calls: [{ tool: http.get, result: 2 }] }
  - { input: { args: { url: 'https://in.example' } }, calls: [{ tool: http.get, result: two }] }";
    write(&world, "fetch", settings, "function run({ args }) { return call('http.get', args) }");
    expect![[r#"
        agents/routines/fetch.js:10: this test fails: in place of call 1, the script fails: invalid arguments: /args 7 is not of type "object"
        agents/routines/fetch.js:12: this test fails: in place of call 1, the script fails: its call of http.get has invalid arguments: "url" is a required property; Additional properties are not allowed ('uri' was unexpected)
        agents/routines/fetch.js:13: this test fails: after its calls, the script fails: its result is not what its `output` promises: "two" is not of type "number"
    "#]].assert_eq(&world.tidy(&world.refusal("check").await));
}

#[tokio::test]
async fn check_takes_a_licence_and_an_export_and_warns_of_what_nobody_is_offered() {
    let world = world("").await;
    write(&world, "old", "description: Old.\nexpires: 2020-01-01", "function run() {}");
    let source = "// SPDX-License-Identifier: MIT\n/*---\ndescription: Logs.\ntests: [{ returns: 1 }]\n---*/
export default function run() { console.log('hello'); return 1 }";
    for file in ["logs.js", "module.mjs"] {
        std::fs::write(world.path(&format!("agents/routines/{file}")), source).unwrap();
    }
    let checked = world.run("check", "").await;
    assert!(checked.ok, "{}", checked.err);
    expect![[r#"
        warning: agents/routines/module.mjs:1: this is not read; a routine is JavaScript in a file whose name ends in `.js`
        warning: agents/routines/old.js:3: it expired on 2020-01-01, so no agent is offered it
    "#]].assert_eq(&world.tidy(&checked.err));
}
