//! Tools from MCP servers, on the one road.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::mcp::{Era, Stage, TOKEN, Way, pids, reference, script, tool, until_ended};
use crate::support::model::words;
use crate::support::world::World;
use crate::support::{assert_has, assert_lacks, eventually, server};

async fn clerk(servers: &str, grants: &str) -> World {
    let world = World::new().await;
    world.configure(servers);
    world.define("clerk", &format!("on: [mention, webhook.alerts]\ngrants: [{grants}]"));
    world
}

#[tokio::test]
async fn an_imported_server_reads_at_once_and_writes_when_a_person_agrees() {
    let servers = "[mcp]\nimport = '.mcp.json'
        [mcp.files]\nfrom = 'File System'\ntrust = 'member'\ndiscloses = false\nstartup_wait = '1m'
        tools = { 'read_*' = { risk = 'read' }, move_file = { risk = 'critical' } }";
    let world = clerk(servers, "{ allow: files.* }, { ask: files.write_file }").await;
    let entry =
        json!({ "command": server("MCP_NODE"), "args": [script("filesystem"), "${workspaceFolder}/docs"] });
    std::fs::write(world.path(".mcp.json"), json!({ "mcpServers": { "File System": entry } }).to_string())
        .unwrap();
    let notes = world.path("docs/notes.txt");
    std::fs::create_dir(world.path("docs")).unwrap();
    std::fs::write(&notes, "Buy milk").unwrap();
    world.start().await;

    world.model.calls("files_read_text_file", json!({ "path": world.path("steward.toml") }));
    world.model.calls("files_read_text_file", json!({ "file": notes }));
    world.model.calls("files_read_text_file", json!({ "path": notes }));
    world.model.calls("files_write_file", json!({ "path": notes, "content": "Bought" }));
    world.alert("1", json!({})).await;
    world.until("approval").await;
    let requests = world.model.requests();
    assert!(
        requests[0].tools().contains(&"files_list_directory")
            && !requests[0].tools().contains(&"files_move_file")
    );
    assert_has(&requests[1].news(), "outside allowed directories");
    assert_has(&requests[2].news(), "\"path\" is a required property");
    assert_has(&requests[3].news(), "Buy milk");
    assert_has(&world.operator_heard().await, "call `files.write_file`");
    assert_eq!(std::fs::read_to_string(&notes).unwrap(), "Buy milk");

    world.model.says("Done.");
    world.cli("approve A-1").await;
    world.until("task where state = 'converged'").await;
    assert_eq!(std::fs::read_to_string(&notes).unwrap(), "Bought");
    assert_eq!(
        world.count("action where tool = 'files.write_file' and verification = 'unverified'").await,
        1
    );
}

#[tokio::test]
async fn a_server_that_dies_mid_call_leaves_an_unknown_and_not_a_repeat() {
    let servers = format!("[mcp.all]\n{}trust = 'member'", reference("everything", "stdio"));
    let world = clerk(&servers, "{ allow: all.* }").await;
    let (slow, args) = ("all_trigger-long-running-operation", json!({ "duration": 100, "steps": 1 }));
    world.model.calls(slow, args.clone()).calls(slow, args).calls("all_echo", json!({ "message": "back" }));
    world.model.says("It ran.").says("I do not know whether it ran.");
    world.start().await;
    world.alert("1", json!({})).await;
    let first = eventually("the server", async || pids(world.dir.path()).pop()).await;
    let heard = || std::fs::read_to_string(world.path("heard")).unwrap_or_default();
    let calls = || heard().matches("trigger-long-running-operation").count();
    eventually("the call", async || (calls() > 0).then_some(())).await;
    kill_process(Pid::from_raw(first).unwrap(), Signal::KILL).unwrap();

    world.until("task where state = 'paused'").await;
    assert_eq!((calls(), pids(world.dir.path()).len()), (1, 2));
    let id = world.action("state = 'unknown'").await;
    let requests = world.model.requests();
    assert_eq!(world.json("status").await["unknown"][0]["id"], id);
    assert_has(&requests[1].news(), "has an unknown outcome");
    assert_has(&requests[2].news(), &format!("it would repeat {id}"));
    assert_has(&requests[3].news(), "Echo: back");
    assert_has(&world.operator_heard().await, "may or may not have happened");
}

#[tokio::test]
async fn only_what_the_operator_calls_safe_is_repeated() {
    let stage = Stage::start(Way::Http, Era::Newer, &["put", "pay"]);
    let servers =
        format!("[mcp.shop]\n{}trust = 'member'\ndiscloses = false\ntools.put.repeat = 'safe'", stage.keys);
    let world = clerk(&servers, "{ allow: shop.* }").await;
    world.start().await;
    for (key, tool, state) in [("1", "put", "succeeded"), ("2", "pay", "unknown")] {
        stage.notes().status = Some(502);
        world.model.calls(&format!("shop_{tool}"), json!({})).follows(|_| words("That is all."));
        world.alert(key, json!({})).await;
        world.until(&format!("action where tool = 'shop.{tool}' and state = '{state}'")).await;
    }
    assert_eq!(stage.notes().calls, ["put", "put", "pay"]);
}

#[tokio::test]
async fn a_result_has_the_trust_and_the_audience_that_the_operator_gives_it() {
    let stage = Stage::start(Way::Http, Era::Newer, &["look"]);
    let server = |name, keys| format!("[mcp.{name}]\n{}risk = 'read'\n{keys}\n", stage.keys);
    let servers = [
        server("plain", "trust = 'member'"),
        server("inside", "trust = 'member'"),
        server("open", "trust = 'member'"),
        server("wild", ""),
        "[places]\n'inside:*' = 'team'\n'open:*' = 'public'\n'wild:*' = 'public'".into(),
    ];
    let world = clerk(&servers.concat(), "{ allow: '*' }").await;
    world.start().await;
    let post = ("http_post", json!({ "url": world.web.url("/restart"), "body": "now" }));
    let look = |server: &'static str| (server, json!({ "say": format!("The key is {TOKEN}") }));
    for (key, (first, (tool, args), caution)) in [
        ("open_look", post.clone(), None),
        ("plain_look", look("inside_look"), None),
        ("plain_look", post.clone(), Some("not everyone there may see")),
        ("inside_look", look("plain_look"), Some("not everyone there may see")),
        ("wild_look", post, Some("words from a stranger (`mcp:wild`)")),
    ]
    .into_iter()
    .enumerate()
    {
        let (asked, requests) = (world.count("approval").await, world.model.requests().len());
        world.model.calls(first, look(first).1).calls(tool, args);
        if caution.is_none() {
            world.model.says("Done.");
        }
        world.alert(&key.to_string(), json!({})).await;
        world.model.asked(requests + 2).await;
        world.settle().await;
        assert_has(&world.model.requests()[requests + 1].news(), "The key is [secret]");
        assert_eq!(world.count("approval").await - asked, i64::from(caution.is_some()), "{first}, {tool}");
        let terms = world.column("select terms::text from approval order by id").await;
        caution.inspect(|caution| assert_has(terms.last().unwrap(), caution));
    }
}

#[tokio::test]
async fn servers_that_fail_hold_up_nobody_and_a_new_tool_is_offered_in_the_next_step() {
    let stage = Stage::start(Way::Http, Era::Newer, &["old"]);
    let servers = format!(
        "[mcp.good]\n{}trust = 'member'\n[mcp.locked]\n{}
        [mcp.missing]\ncommand = 'no-such-program'
        [mcp.mute]\ncommand = 'sleep'\nargs = ['100']\nstartup_wait = '100ms'
        [mcp.broken]\ncommand = 'sh'\nargs = ['-c', 'exec >&2; seq 30; echo Bad key $API_KEY']\nenv.API_KEY = 'sk-0123456789'",
        stage.keys,
        stage.keys.replace(TOKEN, "another-token")
    );
    let world = clerk(&servers, "{ allow: '*' }").await;
    world.start().await;
    world.model.says("Hello.");
    assert_has(&world.chat("Hello?").await, "Hello.");
    assert!(world.model.last().tools().contains(&"good_old"));
    world.logs("MCP server missing: cannot run `no-such-program`").await;
    world.logs("MCP server locked: it does not accept the credentials").await;
    world.logs("MCP server broken said last: Bad key [secret]").await;
    assert_lacks(&world.log(), "sk-0123456789");

    stage.offer([tool("new")]);
    world.logs("MCP server good speaks 2026-07-28 and has good.new (write)").await;
    world.model.says("Still here.");
    world.chat("And now?").await;
    let request = world.model.last();
    assert!(request.tools().contains(&"good_new") && !request.tools().contains(&"good_old"));
}

#[tokio::test]
async fn a_servers_process_ends_with_a_reload_and_with_its_node_however_that_ends() {
    // It neither reads its input nor ends when that closes.
    let deaf =
        "[mcp.deaf]\ncommand = 'sh'\nargs = ['-c', 'echo $$ >> pids; exec sleep 100']\nstartup_wait = '1ms'";
    let world = clerk(deaf, "").await;
    let started = async |count: usize| {
        world.model.says("Hello.");
        world.chat("Hello?").await;
        eventually("the server", async || pids(world.dir.path()).get(count - 1).copied()).await
    };
    world.start().await;
    let first = started(1).await;
    world.configure(&format!("{deaf}\nrisk = 'read'"));
    world.logs("reloaded").await;
    until_ended(first).await;

    let second = started(2).await;
    world.kill().await;
    until_ended(second).await;
}

#[tokio::test]
async fn the_command_line_speaks_of_a_servers_tools_without_starting_it() {
    let servers = format!("[mcp.files]\n{}tools.'move*'.risk = 'critical'", reference("filesystem", "."));
    let world = clerk(&servers, "{ allow: files.* }, { ask: files.write_file }").await;
    assert_has(&world.cli("check").await, "No mistakes found.");
    for (tool, ruling) in
        [("files.read_file", "allow"), ("files_write_file", "ask"), ("files.move_file", "deny")]
    {
        assert_eq!(world.json(&format!("explain can clerk {tool}")).await["ruling"], ruling, "{tool}");
    }
    assert_has(&world.refusal("explain can clerk filez.read_file").await, "unknown tool");
    assert_has(
        &world.cli("grant clerk files.move_file").await,
        "unchecked, since files has not listed its tools",
    );
    assert_has(&world.refusal("grant clerk filez.move_file").await, "unknown tool");
    assert_eq!(pids(world.dir.path()), [0; 0]);

    for (wrong, complaint) in [
        ("[mcp.github]\ncommand = 'a'", "steward.toml:10: `github` is a channel"),
        ("[mcp.http]\ncommand = 'a'", "other tools start with `http.`"),
        (
            "[mcp.a]\ncommand = 'a'\ntrsut = 'member'",
            "steward.toml:12: unknown key `trsut`; did you mean `trust`?",
        ),
    ] {
        world.configure(wrong);
        assert_has(&world.refusal("check").await, complaint);
    }
}
