//! The files that go with a post.

use serde_json::Value;
use serenity::all::{CreateAttachment, LightMethod, Multipart, MultipartUpload, Request, Route};
use steward_api::{Fault, File, Post};

/// What Discord takes in every server.
const LARGEST: usize = 10 << 20;
const MOST_FILES: usize = 20;
const LONGEST_NAME: usize = 100;

/// What each file is sent as. It fails for any that Discord would refuse, before the text has gone out.
pub fn names(post: &Post) -> Result<Vec<String>, Fault> {
    match post.files.iter().find(|file| file.content.len() > LARGEST) {
        Some(File { id, content, .. }) => Err(Fault::Refused(format!(
            "{id} has {} bytes, over Discord's limit of {LARGEST}",
            content.len()
        ))),
        None if post.files.len() > MOST_FILES => {
            Err(Fault::Refused(format!("a post takes at most {MOST_FILES} files")))
        }
        None if post.replaces.is_some() && !post.files.is_empty() => {
            Err(Fault::refused("an edit takes no files"))
        }
        None => Ok(post.files.iter().map(name).collect()),
    }
}

/// With no folder, and no character that Discord would drop or read as markup. A long one keeps its end.
fn name(file: &File) -> String {
    let last = file.name.rsplit(['/', '\\']).next().unwrap_or_default();
    let safe = last.replace(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c), "_");
    let safe = safe[safe.len().saturating_sub(LONGEST_NAME)..].trim_matches('.');
    if safe.is_empty() { file.id.clone() } else { safe.into() }
}

pub fn upload<'a>(route: Route<'a>, body: &Value, file: &File) -> Request<'a> {
    let upload =
        MultipartUpload::Attachments(vec![CreateAttachment::bytes(file.content.to_vec(), name(file))]);
    let form = Multipart { upload, fields: Vec::new(), payload_json: Some(body.to_string()) };
    Request::new(route, LightMethod::Post).multipart(Some(form))
}
