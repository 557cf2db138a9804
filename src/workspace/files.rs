//! Reading, searching, writing and editing files. These run no code, and so need no sandbox of their own.

use std::num::NonZeroUsize;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_sandbox::{Folder, WORKSPACE};
use tokio::task::spawn_blocking;

use super::visit::Visit;
use crate::domain::text::cut;
use crate::domain::workspace::Contents;

const LARGEST_FILE: u64 = 25 << 20;
/// The most bytes of a file or of matches in one result.
const PAGE: usize = 10_000;
const LONGEST_MATCH: usize = 300;

/// A path from the top of the workspace, in one spelling.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", description = "")]
pub struct Within(pub PathBuf);

impl TryFrom<String> for Within {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let path = Path::new(&text);
        let parts = path.strip_prefix(WORKSPACE).unwrap_or(path).components();
        let path: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
        match path.components().all(|part| matches!(part, Component::Normal(_))) {
            true => Ok(Self(path)),
            false => {
                Err(format!("{text:?} is not a path within {WORKSPACE}; write it from there, without `..`"))
            }
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadArgs {
    path: Within,
    from_line: Option<NonZeroUsize>,
    /// How many. By default, as many as fit.
    lines: Option<NonZeroUsize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchArgs {
    /// A regular expression. With none, the files are listed.
    pattern: Option<String>,
    /// A folder or a file. By default, the whole workspace.
    path: Option<Within>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteArgs {
    path: Within,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EditArgs {
    path: Within,
    /// The exact text to replace. It must occur once, unless `all` is set.
    #[schemars(length(min = 1))]
    old: String,
    new: String,
    #[serde(default)]
    all: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CollectArgs {
    path: Within,
}

impl Visit {
    pub(super) fn read(&self, args: ReadArgs) -> Result<Value> {
        let text = text_of(&self.environment.files(), &args.path.0)?;
        let (total, skipped) = (text.lines().count(), args.from_line.map_or(0, |line| line.get() - 1));
        ensure!(skipped < total.max(1), "it has only {total} lines");
        let lines = text.split_inclusive('\n').skip(skipped).take(args.lines.map_or(total, usize::from));
        let (page, _) = page(lines.map(|line| cut(line, PAGE)));
        let mut result = json!({ "text": page.concat(), "lines": total });
        if skipped + page.len() < total {
            result["next_line"] = (skipped + page.len() + 1).into();
        }
        Ok(result)
    }

    pub(super) async fn search(&self, args: SearchArgs) -> Result<Value> {
        let (files, Within(start)) = (self.environment.files(), args.path.unwrap_or_default());
        let pattern = args.pattern.as_deref().map(Regex::new).transpose()?;
        let search = move || {
            let paths = files.list(&start).with_context(|| format!("cannot search {}", start.display()))?;
            let matches = |path: &PathBuf| {
                let Some(pattern) = &pattern else { return vec![path.display().to_string()] };
                let text = text_of(&files, path).unwrap_or_default();
                let lines = text.lines().zip(1..).filter(|(line, _)| pattern.is_match(line));
                let shown =
                    |(line, number)| format!("{}:{number}: {}", path.display(), cut(line, LONGEST_MATCH));
                lines.take(PAGE).map(shown).collect()
            };
            Ok(match page(paths.iter().flat_map(matches)) {
                (found, false) => json!({ "found": found }),
                (found, true) => json!({ "found": found, "more": "There is more. Narrow the search." }),
            })
        };
        spawn_blocking(search).await?
    }

    pub(super) async fn write(&mut self, args: WriteArgs) -> Result<Value> {
        self.put(&args.path.0, &args.content).await.map(|()| json!({ "bytes": args.content.len() }))
    }

    pub(super) async fn edit(&mut self, args: EditArgs) -> Result<Value> {
        let (EditArgs { path: Within(path), mut old, mut new, all }, files) =
            (args, self.environment.files());
        let text = text_of(&files, &path)?;
        // A file keeps its own line ends, however the model wrote them.
        if text.contains("\r\n") && text.matches("\r\n").count() == text.matches('\n').count() {
            [old, new] = [old, new].map(|it| it.replace("\r\n", "\n").replace('\n', "\r\n"));
        }
        match text.matches(&old).count() {
            0 => bail!("`old` is not in {}; read the file, and copy the text exactly", path.display()),
            count if count > 1 && !all => {
                bail!("`old` is in {} {count} times; add the lines around it, or set `all`", path.display())
            }
            count if (count * new.len()) as u64 > LARGEST_FILE => bail!("the file would be too large"),
            count => self.put(&path, &text.replace(&old, &new)).await.map(|()| json!({ "replaced": count })),
        }
    }

    pub(super) async fn collect(&self, args: CollectArgs) -> Result<Value> {
        let Within(path) = args.path;
        let bytes = bytes_of(&self.environment.files(), &path)?;
        let media_type =
            if str::from_utf8(&bytes).is_ok() { "text/plain" } else { "application/octet-stream" };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Ok(json!({ "artifact": self.keep(&name, media_type, bytes).await? }))
    }

    async fn put(&mut self, path: &Path, text: &str) -> Result<()> {
        self.admit(&Contents::default(), None).await?;
        let written = self.environment.files().write(path, text.as_bytes());
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}

fn bytes_of(files: &Folder, path: &Path) -> Result<Vec<u8>> {
    files.read(path, LARGEST_FILE).with_context(|| format!("cannot read {}", path.display()))
}

fn text_of(files: &Folder, path: &Path) -> Result<String> {
    let text = String::from_utf8(bytes_of(files, path)?).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| anyhow!("{} is not UTF-8 text; use a command on it", path.display()))
}

/// As many as fit, and at least one, and whether there are more.
fn page(items: impl Iterator<Item = String>) -> (Vec<String>, bool) {
    let (mut page, mut size) = (Vec::new(), 0);
    for item in items {
        size += item.len() + 3;
        if size > PAGE && !page.is_empty() {
            return (page, true);
        }
        page.push(item);
    }
    (page, false)
}
