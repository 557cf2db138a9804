//! Finds cases, and reads them.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::case::{Attachment, Case, Lined};
use crate::domain::definition;
use crate::domain::memory::line::Line;
use crate::domain::mistake::Mistake;

pub const LARGEST: u64 = 16 << 20;
const DEEPEST_FOLDER: usize = 8;

/// The file, or the YAML files beneath the folder in order of their names.
pub fn find(path: &Path) -> Result<Vec<PathBuf>> {
    ensure!(
        path.exists(),
        "there is no {}; `steward eval record T-3` makes a case of a task",
        path.display()
    );
    let found = if path.is_dir() { beneath(path, DEEPEST_FOLDER)? } else { vec![path.into()] };
    ensure!(!found.is_empty(), "{} holds no .yaml file, so nothing would be checked", path.display());
    Ok(found)
}

pub fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("yaml") || it.eq_ignore_ascii_case("yml"))
}

fn beneath(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    ensure!(depth > 0, "{} is more than {DEEPEST_FOLDER} folders deep", folder.display());
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        match name {
            _ if name.starts_with(['.', '#', '~']) => {}
            _ if path.is_dir() => found.extend(beneath(&path, depth - 1)?),
            _ if is_yaml(&path) => found.push(path),
            _ => {}
        }
    }
    found.sort();
    Ok(found)
}

pub fn read(path: &Path) -> Result<Case, Mistake> {
    let (file, mut text) = (path.display().to_string(), String::new());
    let why = match std::fs::File::open(path).and_then(|it| it.take(LARGEST + 1).read_to_string(&mut text)) {
        Ok(size) if size as u64 > LARGEST => format!("a case may be up to {} MiB", LARGEST >> 20),
        Ok(_) if !text.contains('\0') => return parse(&file, &text),
        Err(error) if error.kind() != std::io::ErrorKind::InvalidData => format!("cannot read it: {error}"),
        _ => "this is not UTF-8 text; save it as UTF-8".into(),
    };
    Err(Mistake::new(file, 1, why))
}

/// Spaces at the ends of lines are kept, since a recorded diff has them.
pub fn parse(file: &str, text: &str) -> Result<Case, Mistake> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let case: Option<Case> = serde_saphyr::from_str(&text)
        .map_err(|error| definition::mistake(file, &Vec::from_iter(text.lines()), &error))?;
    case.ok_or_else(|| Mistake::new(file, 1, "this file is empty; a case needs `agent` and `events`"))
}

/// An entry that states no audience can be recalled anywhere.
pub fn belief(entry: &Lined<Value>) -> Result<Line, String> {
    let mut fields = match &**entry {
        Value::Object(fields) => fields.clone(),
        Value::String(text) => [("text".to_owned(), json!(text))].into_iter().collect(),
        _ => return Err("an entry of memory is a text, or has `text: …`".into()),
    };
    fields.entry("audience").or_insert(json!("public"));
    let line = Line::parse(&Value::Object(fields).to_string())?;
    match line.unread.first() {
        Some(key) => Err(format!("an entry of memory has no key `{key}`")),
        None => line.to_memory(&Default::default(), chrono::Utc::now()).map(|_| line),
    }
}

pub fn content(file: &Attachment) -> Result<Option<Vec<u8>>, String> {
    let Some(encoded) = &file.base64 else { return Ok(file.text.clone().map(String::into_bytes)) };
    let decoded = BASE64_STANDARD.decode(encoded.split_whitespace().collect::<String>());
    decoded.map(Some).map_err(|error| format!("the `base64` of {} cannot be read: {error}", file.name))
}
