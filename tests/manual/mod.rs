//! The manual is held to the product: its reference, its schemas, its examples and its links.

mod examples;

use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::world::{ran, steward};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| path.extension().is_some_and(|it| it == extension)).collect();
    paths.sort();
    paths
}

fn pages() -> Vec<(PathBuf, String)> {
    let paths = [vec![root().join("README.md")], files("docs", "md"), files("docs/reference", "md")].concat();
    paths.into_iter().map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

async fn printed(words: &str) -> String {
    let ran = ran(steward(root()).args(words.split(' ')), "").await;
    assert!(ran.ok, "steward {words}: {}", ran.err);
    ran.out
}

fn schema(format: &str) -> jsonschema::Validator {
    let text = std::fs::read_to_string(root().join(format!("schemas/{format}.json"))).unwrap();
    jsonschema::validator_for(&serde_json::from_str(&text).unwrap()).unwrap()
}

fn front_matter(text: &str) -> Value {
    serde_saphyr::from_str(text.split("---\n").nth(1).unwrap()).unwrap()
}

#[tokio::test]
async fn the_reference_and_the_schemas_are_what_the_code_says() {
    let pages = ["commands", "tools", "events", "settings", "definitions"]
        .map(|topic| (format!("docs/reference/{topic}.md"), format!("reference {topic}")));
    let schemas = ["settings", "definition"].map(|it| (format!("schemas/{it}.json"), format!("schema {it}")));
    let mut stale = Vec::new();
    for (file, words) in pages.into_iter().chain(schemas) {
        let (path, current) = (root().join(&file), printed(&words).await);
        if std::env::var_os("UPDATE_EXPECT").is_some() {
            std::fs::write(path, current).unwrap();
        } else if std::fs::read_to_string(path).ok() != Some(current) {
            stale.push(file);
        }
    }
    assert!(stale.is_empty(), "{stale:?} are out of date: run `UPDATE_EXPECT=1 tests/run the_reference`");
}

#[test]
fn the_schemas_take_the_starter_team_and_catch_slips() {
    let (definition, settings) = (schema("definition"), schema("settings"));
    for file in files("agents", "md") {
        let written = front_matter(&std::fs::read_to_string(&file).unwrap());
        definition.validate(&written).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    }
    for slip in [
        json!({ "maneger": "dana" }),
        json!({ "kind": "person", "manager": "dana" }),
        json!({ "accounts": { "github": "dana" } }),
        json!({ "grants": [{ "alow": "http.get" }] }),
        json!({ "grants": { "ask": "http.post", "quorum": 0 } }),
        json!({ "on": [{ "event": "mention", "priority": "soon" }] }),
        json!({ "recovery": ["retry", "panic"] }),
        json!({ "workspace": "shared" }),
        json!({ "budget": { "task": { "dollars": 1 } } }),
    ] {
        assert!(!definition.is_valid(&slip), "{slip}");
    }
    for slip in [
        json!({ "githbu": {} }),
        json!({ "models": { "default": { "provider": "openai" } } }),
        json!({ "discord": { "token": { "variable": "TOKEN" } } }),
        json!({ "mcp": { "files": { "risk": "none" } } }),
        json!({ "sandbox": { "snapshot_megabytes": 901 } }),
    ] {
        assert!(!settings.is_valid(&slip), "{slip}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchors = |text: &str| {
        let (mut anchors, mut heading) = (Vec::new(), None::<String>);
        for event in Parser::new(text) {
            match event {
                Event::Start(Tag::Heading { .. }) => heading = Some(String::new()),
                Event::Text(words) | Event::Code(words) => {
                    heading.iter_mut().for_each(|it| it.push_str(&words))
                }
                Event::End(TagEnd::Heading(_)) => anchors.extend(heading.take()),
                _ => {}
            }
        }
        let slug =
            |it: String| it.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        Vec::from_iter(anchors.into_iter().map(|heading| slug(heading).replace(' ', "-")))
    };
    let mut broken = Vec::new();
    for (page, text) in pages() {
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            let Event::Start(Tag::Link { dest_url: link, .. }) = event else { continue };
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading =
                || anchors(&std::fs::read_to_string(&target).unwrap()).iter().any(|it| it == anchor);
            if !(link.contains("://") || target.exists() && (anchor.is_empty() || has_heading())) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[tokio::test]
async fn a_shell_completes_verbs_commands_and_flags() {
    let script = printed("completions bash").await;
    for (typed, expected) in [
        ("doc", "doctor"),
        ("takeo", "takeover"),
        ("init --starter so", "software"),
        ("connect --github-o", "--github-owner"),
    ] {
        let ask = format!(
            "COMP_WORDS=(steward {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _steward steward \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[*]}}\""
        );
        let completed = ran(&mut tokio::process::Command::new("bash"), &format!("{script}\n{ask}")).await;
        assert_eq!(completed.out.trim(), expected, "{}", completed.err);
    }
    assert_has(&printed("completions zsh").await, "#compdef steward");
    assert_has(&printed("completions fish").await, "complete -c steward");
}
