//! House rules that the compiler does not hold.

use std::path::{Path, PathBuf};

use regex::Regex;

/// From the top. A module imports only from floors below its own.
const FLOORS: [&[&str]; 12] = [
    &["cli"],
    &["eval"],
    &["node"],
    &["intake", "avm", "upkeep"],
    &["ledger"],
    &["tools"],
    &["report", "workspace"],
    &["memory"],
    &["model"],
    &["store", "config"],
    &["telemetry"],
    &["domain"],
];

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// Each source file beneath a module of `src`, with that module's name.
fn sources() -> Vec<(String, PathBuf, String)> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let nested = files(&src).into_iter().filter(|path| path.parent() != Some(&src));
    let module =
        |path: &Path| path.strip_prefix(&src).unwrap().iter().next().unwrap().to_str().unwrap().to_owned();
    nested.map(|path| (module(&path), path.clone(), std::fs::read_to_string(&path).unwrap())).collect()
}

#[test]
fn modules_call_only_downward() {
    let floor = |module: &str| {
        FLOORS
            .iter()
            .position(|floor| floor.contains(&module))
            .unwrap_or_else(|| panic!("{module} has no floor"))
    };
    let import = Regex::new(r"\bcrate::(\w+|\{)").unwrap();
    for (module, path, source) in sources() {
        for used in import.captures_iter(&source).map(|found| found[1].to_owned()) {
            assert!(used == module || floor(&used) > floor(&module), "{} uses {used}", path.display());
        }
    }
}

#[test]
fn only_the_store_runs_sql_only_the_cli_names_adapters_and_the_domain_does_no_io() {
    let rules = [
        (r"sqlx::(query|raw_sql)", &["store", "node/postgres.rs"][..]),
        (r"steward_(github|email|matrix|discord|http|mcp)", &["cli"]),
        (r"genai::", &["model", "cli"]),
    ]
    .map(|(pattern, owners)| (Regex::new(pattern).unwrap(), owners));
    let io = Regex::new(r"\basync (fn\b|move|[{|])|std::(fs|net|env)").unwrap();
    for (module, path, source) in sources() {
        for (pattern, owners) in &rules {
            let owns = owners.iter().any(|owner| module == *owner || path.ends_with(owner));
            assert!(owns || !pattern.is_match(&source), "{} has {pattern}", path.display());
        }
        assert!(module != "domain" || !io.is_match(&source), "{} does I/O", path.display());
    }
}

#[test]
fn adapters_depend_on_the_seam_alone() {
    for adapter in std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("adapters")).unwrap() {
        let path = adapter.unwrap().path().join("Cargo.toml");
        let manifest: toml::Table = std::fs::read_to_string(&path).unwrap().parse().unwrap();
        for name in manifest["dependencies"].as_table().unwrap().keys() {
            let is_core = name == "sqlx" || (name.starts_with("steward") && name != "steward-api");
            assert!(!is_core, "{} depends on {name}", path.display());
        }
    }
}
