//! The tools with which an agent reads, writes and finds artifacts.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{File, Recovery, Risk, Spec};

use super::context::Desk;
use crate::domain::action::{Action, Done, Proposal};
use crate::domain::artifact::{Artifact, Provenance};
use crate::domain::context::tokens;
use crate::domain::id::ArtifactId;
use crate::domain::memory::Reader;
use crate::domain::task::Task;
use crate::domain::text::brief;
use crate::memory::{heard_in, learnt_in};
use crate::store::Tx;

pub const READ: &str = "artifact.read";
const MOST_LISTED: usize = 30;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Read {
    artifact: ArtifactId,
    /// The byte to start at.
    #[serde(default)]
    offset: usize,
    /// Show only where this occurs.
    find: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Write {
    #[schemars(length(min = 1, max = 200))]
    name: String,
    text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct List {
    /// Part of a name.
    #[serde(default)]
    name: String,
}

pub(super) fn specs() -> [Spec; 3] {
    [
        Spec::new::<Read>(READ, "Read a piece of an artifact.", Risk::Read, Recovery::Safe),
        Spec::new::<Write>(
            "artifact.write",
            "Keep a report or another text as an artifact.",
            Risk::Read,
            Recovery::Safe,
        ),
        Spec::new::<List>("artifact.list", "List the latest artifacts.", Risk::Read, Recovery::Safe),
    ]
}

/// With its content, if the task made or was sent it, or all who read its place may see it.
pub async fn open(
    tx: &mut Tx,
    task: &Task,
    reader: &Reader,
    id: ArtifactId,
) -> Result<Result<Artifact, String>> {
    Ok(match tx.artifacts(&[id]).await?.pop() {
        Some(artifact) if may_read(tx, task, reader, &artifact).await? => match &artifact.note {
            Some(why) => Err(format!("{id} was not kept: {why}")),
            None => Ok(artifact),
        },
        _ => Err(format!("there is no {id} that may be read here")),
    })
}

async fn may_read(tx: &mut Tx, task: &Task, reader: &Reader, artifact: &Artifact) -> Result<bool> {
    let source = &artifact.source;
    Ok(match source.event {
        _ if source.task == Some(task.id) || reader.sees(&source.audience) => true,
        Some(event) => tx.has_reached(event, task.id).await?,
        None => false,
    })
}

impl Desk<'_> {
    pub(super) async fn read(
        &self,
        tx: &mut Tx,
        action: &mut Action,
        Read { artifact: id, offset, find }: Read,
    ) -> Result<Done> {
        let artifact = match open(tx, &self.task, &self.reader, id).await? {
            Ok(artifact) => artifact,
            Err(why) => return Ok(Err(why)),
        };
        let Some(text) = artifact.text() else { return Ok(Err(format!("{id} is not text"))) };
        action.audience = learnt_in(&self.task.place, &artifact.source.audience);
        action.stranger = artifact.source.stranger.clone();
        let (start, room) = (text.floor_char_boundary(offset), self.window.piece());
        let shown = match find.filter(|find| !find.is_empty()) {
            Some(find) => found(text, start, &find, room),
            None => {
                let rest = &text[start..];
                let most = &rest[..rest.floor_char_boundary(room * 3)];
                let piece = &most[..most.floor_char_boundary(most.len() * room / tokens(most).max(room))];
                format!("bytes {start} to {} of {}:\n{piece}", start + piece.len(), text.len())
            }
        };
        Ok(Ok((shown, Value::Null)))
    }

    pub(super) async fn write(
        &self,
        tx: &mut Tx,
        action: &Action,
        Write { name, text }: Write,
    ) -> Result<Done> {
        let source = Provenance {
            audience: heard_in(&self.task.place, &self.task.audience),
            ..Provenance::of_action(action)
        };
        let media_type = if name.to_lowercase().ends_with(".md") { "text/markdown" } else { "text/plain" };
        let kept = tx.keep_artifact(&source, &brief(&name), media_type, Ok(text.as_bytes())).await?;
        Ok(Ok((format!("kept as {}, version {}", kept.id, kept.version), Value::Null)))
    }

    /// A name that a stranger may have chosen is left out, so that listing taints nothing.
    pub(super) async fn list(&self, tx: &mut Tx, action: &mut Action, List { name }: List) -> Result<Done> {
        let mut listed = Vec::new();
        for artifact in tx.artifacts_named(&name, 20 * MOST_LISTED as i64).await? {
            if listed.len() < MOST_LISTED && may_read(tx, &self.task, &self.reader, &artifact).await? {
                let Artifact { id, name, version, size, source, created_at, .. } = artifact;
                action.audience = action.audience.narrowed(&learnt_in(&self.task.place, &source.audience));
                listed.push(match source.stranger {
                    Some(_) if self.task.tainted_by.is_none() => json!({ "id": id, "size": size, "from": "a stranger" }),
                    _ => json!({ "id": id, "name": name, "version": version, "size": size, "from": source.author, "at": created_at }),
                });
            }
        }
        Ok(Ok((format!("{} found", listed.len()), listed.into())))
    }
}

/// The places after `start` where `find` occurs, each with its offset and the words around it.
fn found(text: &str, start: usize, find: &str, room: usize) -> String {
    const AROUND: usize = 200;
    let (lower, mut shown, mut shown_to) = (text.to_ascii_lowercase(), String::new(), 0);
    for (at, _) in lower[start..].match_indices(&find.to_ascii_lowercase()).map(|(at, it)| (start + at, it)) {
        if at < shown_to {
            continue;
        }
        let (from, to) =
            (text.floor_char_boundary(at.saturating_sub(AROUND)), text.floor_char_boundary(at + AROUND));
        let from = text[from..at].rfind('\n').map_or(from, |line| from + line + 1);
        shown_to = text[at..to].find('\n').map_or(to, |line| at + line);
        if tokens(&shown) + AROUND > room {
            return format!("{shown}\nand more, from byte {at} on");
        }
        shown.push_str(&format!("\nbyte {from}: {}", &text[from..shown_to]));
    }
    if shown.is_empty() { "it does not occur".into() } else { shown }
}

pub fn file(artifact: Artifact) -> File {
    let Artifact { id, name, media_type, content, .. } = artifact;
    File { id: id.to_string(), name, media_type, content: content.unwrap_or_default().into() }
}

/// The files that a post names, with their content.
pub async fn files_of(tx: &mut Tx, call: &Proposal) -> Result<Vec<File>> {
    let named = super::post_in(call).into_iter().flat_map(|post| post.files);
    let ids: Vec<_> = named.filter_map(|file| file.id.parse().ok()).collect();
    Ok(tx.artifacts(&ids).await?.into_iter().map(file).collect())
}
