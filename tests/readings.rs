//! How `steward explain` reads the labelled cases, and the public samples when they are beside the checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn explain(kind: &str, contents: &[u8]) -> Value {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("case"), contents).unwrap();
    let mut steward = Command::new(env!("CARGO_BIN_EXE_steward"));
    let output = steward.current_dir(&dir).args(["explain", kind, "case", "--json"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn json_lines(path: &Path) -> Vec<Value> {
    fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each case is its name, its label and what `explain` printed.
#[track_caller]
fn assert_as_labelled(cases: Vec<(String, String, Value)>) {
    assert!(!cases.is_empty());
    let wrong = cases.iter().filter(|(_, label, read)| read["reading"] != **label);
    let wrong: Vec<String> =
        wrong.map(|(name, label, read)| format!("{name} is {label}, not {read}")).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn comments_read_as_labelled() {
    let read = |case: &Value| {
        let field = |name: &str| case[name].as_str().unwrap().to_owned();
        (field("name"), field("expected"), explain("comment", field("body").as_bytes()))
    };
    assert_as_labelled(json_lines(&checkout("tests/cases/mentions.jsonl")).iter().map(read).collect());
}

#[cfg(feature = "email")]
mod mail {
    use regex::bytes::Regex;

    use super::*;

    #[test]
    fn replies_read_as_labelled() {
        let fill = |mail: Vec<u8>, (name, value): (&str, &str)| {
            Regex::new(&regex::escape(name)).unwrap().replace_all(&mail, value.as_bytes()).into_owned()
        };
        let blanks = [
            ("{{REQUEST_MESSAGE_ID}}", "<request@example.org>"),
            ("{{REPLY_ADDRESS}}", "steward@example.org"),
        ];
        let labels = fs::read_to_string(checkout("tests/cases/email/expected.tsv")).unwrap();
        let read = |row: &str| {
            let columns: Vec<&str> = row.split('\t').collect();
            let mail = fs::read(checkout("tests/cases/email").join(columns[0])).unwrap();
            (
                columns[0].to_owned(),
                columns[1].to_owned(),
                explain("email", &blanks.into_iter().fold(mail, fill)),
            )
        };
        assert_as_labelled(labels.lines().skip(1).map(read).collect());
    }

    fn public(folder: &str) -> Option<PathBuf> {
        crate::support::samples(&format!("public-mail/{folder}"))
    }

    #[test]
    fn public_automatic_mail_is_ignored_and_human_mail_is_not() {
        let Some(folder) = public("sisimai-set-of-emails") else { return };
        let read = |case: &Value| {
            let file = case["file"].as_str().unwrap();
            let label = if case["automatic"] == true { "ignore" } else { "message" };
            (file.to_owned(), label.to_owned(), explain("email", &fs::read(folder.join(file)).unwrap()))
        };
        assert_as_labelled(json_lines(&folder.join("expected.jsonl")).iter().map(read).collect());
    }

    /// The projects disagree with each other about signatures and inline quotes, so none is matched in full.
    /// The floors are the figures in docs/replies.md.
    #[test]
    fn fresh_text_agrees_with_public_samples() {
        let floors = [
            ("talon", 18),
            ("github-email_reply_parser", 16),
            ("zapier-email-reply-parser", 4),
            ("crisp-email-reply-parser", 40),
            ("discourse-email_reply_trimmer", 51),
        ];
        for (project, floor) in floors {
            let Some(folder) = public(project) else { continue };
            let samples = samples(&folder);
            let agreed = samples.iter().filter(|sample| agrees(&folder, sample)).count();
            println!("{project}: {agreed} of {}", samples.len());
            assert!(agreed >= floor, "{project}: {agreed} agree, fewer than {floor}");
        }
    }

    fn samples(folder: &Path) -> Vec<Value> {
        let Ok(trimmed) = fs::read_dir(folder.join("trimmed")) else {
            return json_lines(&folder.join("expected.jsonl"));
        };
        let sample = |entry: fs::DirEntry| {
            let file = Path::new("emails").join(entry.file_name());
            serde_json::json!({ "file": file, "match": "equals", "text": fs::read_to_string(entry.path()).unwrap() })
        };
        trimmed.flatten().map(sample).collect()
    }

    fn agrees(folder: &Path, sample: &Value) -> bool {
        let file = sample["file"].as_str().unwrap();
        let head = match file.rsplit('.').next() {
            Some("eml") => String::new(),
            kind => {
                let kind = if kind == Some("html") { "html" } else { "plain" };
                format!(
                    "From: someone@example.com\nSubject: Re: Test\nContent-Type: text/{kind}; charset=utf-8\n\n"
                )
            }
        };
        let read = explain("email", &[head.into_bytes(), fs::read(folder.join(file)).unwrap()].concat());
        let squeeze = |text: &Value| text.as_str().unwrap_or_default().split_whitespace().collect::<String>();
        let (fresh, expected) = (squeeze(&read["text"]), squeeze(&sample["text"]));
        let agrees =
            if sample["match"] == "contains" { fresh.contains(&expected) } else { fresh == expected };
        if !agrees {
            println!("  {file}: {}", read["text"]);
        }
        agrees
    }
}
