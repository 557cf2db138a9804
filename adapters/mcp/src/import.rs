//! Reads the `mcpServers` file of another client.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::launch::Launch;
use crate::setting::Written;

/// Where clients keep their servers. A file with none of these may be the bare list.
const LISTS: [&str; 3] = ["/mcpServers", "/servers", "/mcp/servers"];

/// Other keys, such as `autoApprove`, are that client's own decisions and are left unread.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    command: Option<String>,
    args: Option<Vec<Value>>,
    env: Option<BTreeMap<String, Value>>,
    env_file: Option<Value>,
    cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: Option<BTreeMap<String, Value>>,
    #[serde(rename = "type")]
    kind: Option<String>,
    disabled: Option<bool>,
    enabled: Option<bool>,
}

pub struct Imported {
    pub launch: Launch,
    pub enabled: bool,
    /// It is reached by the deprecated HTTP+SSE transport.
    pub is_sse: bool,
    pub has_env_file: bool,
}

/// The servers, by the names that the file gives them.
pub fn read(file: &Path) -> Result<Vec<(String, Imported)>, String> {
    let shown = file.display();
    let text = std::fs::read_to_string(file).map_err(|error| format!("cannot import {shown}: {error}"))?;
    let json: Value =
        serde_json::from_str(&strict(&text)).map_err(|error| format!("{shown} is not JSON: {error}"))?;
    let is_server =
        |it: &Value| ["command", "url", "serverUrl", "httpUrl"].iter().any(|key| it[key].is_string());
    let bare = json.as_object().filter(|all| !all.is_empty() && all.values().all(is_server));
    let servers = LISTS.iter().find_map(|list| json.pointer(list)?.as_object()).or(bare);
    let servers = servers.ok_or_else(|| format!("{shown} has no `mcpServers` object"))?;

    let folder = std::path::absolute(file).map_err(|error| format!("cannot import {shown}: {error}"))?;
    // An editor keeps the file in a hidden folder of the project.
    let is_editors = |folder: &&Path| [".vscode", ".cursor"].iter().any(|name| folder.ends_with(name));
    let folder = folder.ancestors().skip(1).find(|folder| !is_editors(folder)).unwrap_or(&folder);
    let server = |(name, entry): (&String, &Value)| match Entry::deserialize(entry) {
        Ok(entry) => Ok((name.clone(), entry.imported(folder))),
        Err(error) => Err(format!("{shown}, server `{name}`: {error}")),
    };
    servers.iter().map(server).collect()
}

impl Entry {
    fn imported(self, folder: &Path) -> Imported {
        let text = |text: String| Written::Imported(text, folder.into());
        let value = |value: Value| text(value.as_str().map_or_else(|| value.to_string(), String::from));
        let table = |table: Option<BTreeMap<String, Value>>| {
            let set = table.into_iter().flatten().filter(|(_, it)| !it.is_null());
            set.map(|(name, it)| (name, value(it))).collect()
        };
        Imported {
            enabled: self.disabled != Some(true) && self.enabled != Some(false),
            is_sse: self.kind.is_some_and(|kind| kind.eq_ignore_ascii_case("sse")),
            has_env_file: self.env_file.is_some(),
            launch: Launch {
                command: self.command.map(text),
                args: self.args.map(|args| args.into_iter().map(value).collect()),
                env: table(self.env),
                cwd: self.cwd.map(text),
                url: self.url.map(text),
                headers: table(self.headers),
                ..Launch::default()
            },
        }
    }
}

/// Without the comments and trailing commas that editors allow. Every line keeps its number.
fn strict(text: &str) -> String {
    static EXTRAS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"//.*|/\*(?s:.*?)\*/", r",(?<kept>\s*[\]}])"].map(|extra| {
            Regex::new(&format!(r#"(?<string>"(?:[^"\\]|\\.)*")|{extra}"#)).expect("it is valid")
        })
    });
    let without = |text: String, extra: &Regex| {
        let kept = |found: &regex::Captures| match found.name("string").or(found.name("kept")) {
            Some(kept) => kept.as_str().to_owned(),
            None => found[0].matches('\n').collect(),
        };
        extra.replace_all(&text, kept).into_owned()
    };
    EXTRAS.iter().fold(text.trim_start_matches('\u{feff}').into(), without)
}
