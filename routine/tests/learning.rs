//! What is learnt from a handful of wake-ups.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};
use steward_routine::{Answer, Call, Ending, Found, Kind, Thresholds, Trace, find};

const NAMES: [&str; 10] =
    ["main", "fix-1", "feature/a", "v1.2", "fix-22", "next", "hot_fix", "fix-3", "old", "try/b"];

/// A command, what it printed, and whether it failed.
type Command = (String, String, bool);

fn ok(command: impl ToString) -> Command {
    (command.to_string(), "ok\n".into(), false)
}

fn failing(command: &str, fails: bool) -> Command {
    (command.into(), if fails { "error\n" } else { "ok\n" }.into(), fails)
}

fn learn(work: impl Fn(usize, &str) -> (String, Vec<Command>)) -> Vec<Found> {
    let trace = |(number, name): (usize, &str)| {
        let (request, commands) = work(number, name);
        let calls = (100 * number as i64..).zip(commands).map(|(id, (command, output, failed))| {
            let (args, result) = (json!({ "command": command }), json!({ "output": output }));
            Call { id, tool: "sh".into(), args, result, failed, kind: Kind::Effect, turn: id }
        });
        Arc::new(Trace { request, calls: calls.collect() })
    };
    find(&Vec::from_iter(NAMES.into_iter().enumerate().map(trace)), Thresholds::default(), HashSet::new())
}

/// The commands that the routine runs for this input, and whether it ends well.
fn run(routine: &Found, input: &str, world: impl Fn(&str) -> Result<&str, &str>) -> (Vec<String>, bool) {
    let input = Value::from_iter(
        routine.input["required"].as_array().unwrap().iter().map(|key| (key.as_str().unwrap(), input)),
    );
    let (mut commands, mut answers) = (Vec::new(), Vec::new());
    loop {
        match routine.script.replay(&input, answers.clone()) {
            Ending::Calls { args, .. } => {
                commands.push(args["command"].as_str().unwrap().to_owned());
                let outcome = world(args["command"].as_str().unwrap());
                let result = json!({ "output": outcome.unwrap_or_else(|output| output) });
                answers.push(Answer { result, error: outcome.err().map(String::from) });
            }
            ending => return (commands, matches!(ending, Ending::Returns(_))),
        }
    }
}

fn fails(step: &'static str) -> impl Fn(&str) -> Result<&str, &str> {
    move |command| if command == step { Err("error\n") } else { Ok("ok\n") }
}

#[track_caller]
fn assert_runs(ran: (Vec<String>, bool), commands: &str, ends_well: bool) {
    assert_eq!((ran.0.join("; "), ran.1), (commands.into(), ends_well));
}

#[test]
fn an_input_is_taken_whole_even_if_no_request_names_it() {
    let found = learn(|_, name| {
        ("go".into(), vec![ok(format!("fetch {name} -q")), ok("build"), ok(format!("tag built/{name}"))])
    });
    assert_runs(run(&found[0], "a/b-1", fails("")), "fetch a/b-1 -q; build; tag built/a/b-1", true);
    assert_runs(run(&found[0], "a; rm b", fails("")), "", false);
}

#[test]
fn a_failure_is_gone_past_or_reported_as_the_agent_did_and_an_unseen_one_stops_it() {
    let found = learn(|number, name| {
        let mut commands = vec![
            ok(format!("fetch {name}")),
            failing("lint", number % 4 == 1),
            failing("test", number % 3 == 2),
        ];
        commands.push(ok(format!("report {name} {}", if number % 3 == 2 { "red" } else { "green" })));
        (format!("check {name}"), commands)
    });
    assert_eq!(found.len(), 1);
    assert_runs(run(&found[0], "x", fails("lint")), "fetch x; lint; test; report x green", true);
    assert_runs(run(&found[0], "x", fails("test")), "fetch x; lint; test; report x red", false);
    assert_runs(run(&found[0], "x", fails("fetch x")), "fetch x", false);
}

#[test]
fn it_stops_where_an_output_made_the_agent_stop() {
    let found = learn(|number, name| {
        let output = format!("{} {number} files\n", if number % 3 == 1 { "FAILED" } else { "passed" });
        let mut commands = vec![ok(format!("fetch {name}")), ("test".into(), output, false)];
        commands.extend((number % 3 != 1).then(|| ok(format!("ship {name}"))));
        (format!("check {name}"), commands)
    });
    assert_runs(run(&found[0], "x", |_| Ok("passed 99 files")), "fetch x; test; ship x", true);
    assert_runs(run(&found[0], "x", |_| Ok("crashed")), "fetch x; test", true);
}

#[test]
fn a_loop_goes_on_past_an_item_that_fails_and_runs_no_item_as_code() {
    let found = learn(|number, name| {
        let hosts = Vec::from_iter((0..2 + number % 2).map(|at| format!("host{number}{at}")));
        let mut commands = vec![(format!("hosts {name}"), hosts.join("\n") + "\n", false)];
        for (at, host) in hosts.iter().enumerate() {
            let is_down = at == 0 && number % 3 == 0;
            commands.push(failing(&format!("ping {host}"), is_down));
            commands.extend((!is_down).then(|| ok(format!("update {host}"))));
        }
        (format!("update {name}"), commands)
    });
    let world = |hosts| move |command: &str| if command == "ping a" { Err("error") } else { Ok(hosts) };
    let routine = &found[0];
    assert_runs(run(routine, "x", |it| world("a\nb\n")(it)), "hosts x; ping a; ping b; update b", true);
    assert_runs(run(routine, "x", |it| world("$(reboot)\n")(it)), "hosts x", false);
}

#[test]
fn two_kinds_of_work_that_start_alike_are_told_apart_by_their_requests() {
    let found = learn(|number, name| {
        let (verb, steps) =
            if number % 2 == 0 { ("validate", ["lint", "test"]) } else { ("document", ["render", "upload"]) };
        (
            format!("{verb} {name}"),
            vec![ok(format!("fetch {name}")), ok(steps[0]), ok(format!("{} {name}", steps[1]))],
        )
    });
    let mut runs = Vec::from_iter(found.iter().map(|it| run(it, "x", fails("")).0.join("; ")));
    runs.sort();
    assert_eq!(runs, ["fetch x; lint; test x", "fetch x; render; upload x"]);
}
