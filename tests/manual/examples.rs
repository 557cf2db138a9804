//! Every example of a file is put into an installation and checked, and every command line is read.

use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;
use serde_json::Value;

use super::{front_matter, pages, schema};
use crate::support::mail::setting;
use crate::support::world::{ran, steward};

/// What the manual's examples take for granted.
const SETTINGS: &str = r#"
models.default = { provider = "ollama", model = "any", price = { input = 1, output = 1 } }
models.fast = { provider = "ollama", model = "any", price = { input = 1, output = 1 } }
models.strong = { provider = "ollama", model = "any", price = { input = 1, output = 1 } }
projects.api = {}
github = { token = "any" }
email.main = { address = "bot@acme.example", imap = "imaps://localhost", smtp = "smtps://localhost", password = "any" }
matrix = { homeserver = "http://localhost", user = "@bot:localhost", password = "any" }
discord = { token = "any" }
webhooks.alerts = { token = "any" }
mcp.files = { command = "any" }
mcp.search = { command = "any" }
"#;
const FILES: [(&str, &str); 7] = [
    ("agents/dana.md", "---\nkind: person\nroles: maintainer\naccounts: { email: dana@acme.example }\n---"),
    ("agents/erin.md", "---\nkind: person\nroles: maintainer\naccounts: { github: erin }\n---"),
    ("agents/maintainer.md", "---\nkind: role\n---"),
    ("agents/release.md", "---\nmanager: dana\n---"),
    ("agents/developer.md", "---\nmanager: dana\n---"),
    ("agents/sre.md", "---\nmanager: dana\n---"),
    (
        ".mcp.json",
        r#"{"mcpServers": {"postgres": {"command": "any"}, "github": {"command": "any"}, "browser": {"command": "any"}}}"#,
    ),
];

struct Example {
    /// The page and the line.
    at: String,
    language: String,
    text: String,
}

fn examples() -> Vec<Example> {
    let mut examples = Vec::new();
    for (page, text) in pages() {
        let mut events = Parser::new(&text).into_offset_iter().peekable();
        while let Some((event, span)) = events.next() {
            let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event else { continue };
            let mut code = String::new();
            while let Some((Event::Text(line), _)) =
                events.next_if(|(event, _)| matches!(event, Event::Text(_)))
            {
                code += &*line;
            }
            let at =
                format!("{}:{}", page.file_name().unwrap().display(), text[..span.start].lines().count() + 1);
            examples.push(Example { at, language: language.to_string(), text: code });
        }
    }
    examples
}

/// What `check` has against an installation with these settings laid over the usual, and these files.
async fn complaints(over: toml::Table, files: &[(&str, &str)]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let mut settings: toml::Table = SETTINGS.parse().unwrap();
    for (key, value) in over {
        match (settings.get_mut(&key), value) {
            (Some(toml::Value::Table(models)), toml::Value::Table(more)) if key == "models" => {
                models.extend(more)
            }
            (_, value) => _ = settings.insert(key, value),
        }
    }
    // What must exist on the machine is this folder, or the test servers' authority.
    let settings = settings
        .to_string()
        .replace("/opt/rust", folder.path().to_str().unwrap())
        .replace("acme-ca.pem", &setting("CA"));
    for (file, text) in FILES.iter().chain(files).chain(&[("steward.toml", &*settings)]) {
        let path = folder.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, text)).unwrap();
    }
    let checked = ran(steward(folder.path()).arg("check"), "").await;
    let is_of_a_secret =
        |line: &&str| line.contains("needs the environment variable") || line.contains("needs the file");
    checked.err.lines().filter(|line| !is_of_a_secret(line)).map(String::from).collect()
}

#[tokio::test]
async fn every_example_of_a_file_checks_with_no_warning_and_fits_its_schema() {
    let (of_settings, of_definitions, examples) = (schema("settings"), schema("definition"), examples());
    let routine = examples.iter().find(|it| it.text.starts_with("/*---")).unwrap();
    let named = Regex::new(r"(?m)^# (agents/\S+)").unwrap();
    let (mut wrong, mut checked) = (Vec::new(), 0);
    for Example { at, language, text } in &examples {
        let mut files = vec![("agents/routines/stuck_jobs.js", routine.text.clone())];
        let (mut settings, mut misfits) = (toml::Table::new(), Vec::new());
        match language.as_str() {
            "json" => _ = serde_json::from_str::<Value>(text).unwrap_or_else(|error| panic!("{at}: {error}")),
            "toml" => {
                settings = text.parse().unwrap_or_else(|error| panic!("{at}: {error}"));
                misfits
                    .extend(of_settings.iter_errors(&serde_json::json!(settings)).map(|it| it.to_string()));
            }
            "markdown" if text.contains("\nname:") => {
                files.push(("agents/skills/releasing/SKILL.md", text.clone()))
            }
            "markdown" => files.push((named.captures(text).unwrap().get(1).unwrap().as_str(), text.clone())),
            // Cases are replayed below, and the rest is other programs'.
            "yaml"
                if !text.contains("\nagent:")
                    && !text.contains("scrape_configs")
                    && !text.contains("apiVersion") =>
            {
                let usual = if text.contains("grants:") { "" } else { "grants: { allow: http.get }\n" };
                files.push(("agents/example.md", format!("---\n{text}{usual}---\n")));
            }
            _ => continue,
        }
        for (_, text) in files.iter().filter(|(file, _)| Path::new(file).parent() == Some("agents".as_ref()))
        {
            misfits.extend(of_definitions.iter_errors(&front_matter(text)).map(|it| it.to_string()));
        }
        let files = Vec::from_iter(files.iter().map(|(file, text)| (*file, text.as_str())));
        let complaints = complaints(settings, &files).await;
        wrong.extend(complaints.into_iter().chain(misfits).map(|why| format!("{at}: {why}")));
        checked += 1;
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(checked > 25, "only {checked} examples were found");
}

#[tokio::test]
async fn every_command_line_is_one_that_steward_reads() {
    let (folder, mut wrong, mut read) = (tempfile::tempdir().unwrap(), Vec::new(), 0);
    // The word also names users, images and namespaces, so it counts only where a program's name stands.
    let before = r"^ *|[|&(] ?|=\S+ |-- | steward ";
    let words = r"(?:'[^']*'|\x22[^\x22]*\x22|\\\n|[^#|&;<>)\n])+";
    let call = Regex::new(&format!("(?m)(?:{before})steward ({words})")).unwrap();
    let word = Regex::new(r#"'([^']*)'|"([^"]*)"|([^\s\\]+)"#).unwrap();
    let head = format!("1200:{}", "5f".repeat(32));
    std::fs::write(folder.path().join("memory.jsonl"), "").unwrap();
    let help = ran(steward(folder.path()).arg("help"), "").await.out;
    let of_one = ran(steward(folder.path()).args(["help", "init"]), "").await.out;
    assert!(of_one.contains("Usage: steward init"), "{of_one}");
    for Example { at, text, .. } in examples().iter().filter(|it| it.language == "sh") {
        // This machine may have a real installation there.
        let text = text.replace("/etc/steward/", "").replace("$(cat head.txt)", &head);
        for found in call.captures_iter(&text) {
            let mut words = Vec::from_iter(word.captures_iter(&found[1]).map(|it| it.extract::<1>().1[0]));
            // A command of every channel is read before the configuration is looked for. Any other verb would
            // act, so it stops at `--help`, which is reached only past arguments that can be read.
            let is_spoken = help.contains(&format!("`{}", words[0]));
            words.extend((!is_spoken).then_some("--help"));
            let ran = ran(steward(folder.path()).args(&words), "").await;
            if !ran.ok && !ran.err.contains("there is no steward.toml") {
                wrong.push(format!("{at}: steward {}: {}", &found[1], ran.err));
            }
            read += 1;
        }
    }
    // Within a sentence a command is often cut short, so only its verb is looked up.
    let verbs = ran(steward(folder.path()).arg("--help"), "").await.out;
    let named = Regex::new(r"`steward ([a-z]+)").unwrap();
    for (page, text) in pages() {
        let strays = named.captures_iter(&text).filter(|it| !verbs.contains(&format!("\n  {} ", &it[1])));
        wrong.extend(strays.map(|it| format!("{}: steward {}", page.display(), &it[1])));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(read > 15, "only {read} command lines were found");
}

#[tokio::test]
async fn the_example_of_a_case_is_replayed_and_passes() {
    let case =
        examples().into_iter().find(|it| it.language == "yaml" && it.text.contains("\nagent:")).unwrap();
    let world = crate::support::world::World::new().await;
    world.configure("[github]\ntoken = 'any'\nurl = 'http://localhost'\n");
    world.define("dana", "kind: person\naccounts: { github: dana }");
    world.define(
        "release",
        "manager: dana\non: mention\ngrants: [allow: github.read_pull, ask: github.merge]",
    );
    std::fs::write(world.path("case.yaml"), case.text).unwrap();
    let merge = serde_json::json!({ "repo": "acme/api", "number": 42, "head": "3f9c2b1" });
    world.model.calls("github_merge", merge).says("It waits until Monday.");
    world.cli("eval case.yaml").await;
}
