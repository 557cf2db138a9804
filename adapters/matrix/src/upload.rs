//! Sends a post's files to the homeserver, each for a message of its own.

use matrix_sdk::Room;
use serde_json::{Value, json};
use steward_api::{Attempt, Fault, File};

use crate::fault;
use crate::session::{Session, Work};

const BYTES: &str = "application/octet-stream";
/// The types that clients show in the room. They offer any other for download.
const PICTURES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MOST_REMEMBERED: usize = 256;

/// The content of the file's message, but for where the file is.
pub fn message(file: &File) -> Value {
    let (name, media_type) = (file.safe_name(), media_type(file));
    json!({
        "msgtype": if PICTURES.contains(&&*media_type) { "m.image" } else { "m.file" },
        "body": name,
        "filename": name,
        "info": { "mimetype": media_type, "size": file.content.len() },
        "m.mentions": {},
    })
}

impl Session {
    pub async fn check_sizes(&self, files: &[File]) -> Result<(), Fault> {
        let Some(File { id, content, .. }) = files.iter().max_by_key(|file| file.content.len()) else {
            return Ok(());
        };
        let limit = u64::from(self.client.load_or_fetch_max_upload_size().await.map_err(fault::of_read)?);
        match content.len() as u64 {
            size if size > limit => {
                Err(Fault::Refused(format!("{id} has {size} bytes, over the homeserver's limit of {limit}")))
            }
            _ => Ok(()),
        }
    }

    /// The key of the file's message that says where it is, with its value. Nobody sees an upload until a
    /// message names it, so a second does no harm. It is remembered by `mark` all the same, since a slow one
    /// outlasts its attempt.
    pub fn upload<'a>(
        &'a self,
        room: &'a Room,
        file: &'a File,
        mark: String,
        attempt: &'a Attempt,
    ) -> Work<'a, (&'static str, Value)> {
        Box::pin(async move {
            let is_encrypted = room.latest_encryption_state().await.map_err(fault::of_read)?.is_encrypted();
            let key = if is_encrypted { "file" } else { "url" };
            let id = format!("{mark} {key}");
            if let Some((_, source)) = self.uploads.lock().await.iter().find(|(known, _)| *known == id) {
                return Ok((key, source.clone()));
            }
            attempt.depart()?;
            let source = if is_encrypted {
                json!(
                    self.client
                        .upload_encrypted_file(&mut &file.content[..])
                        .await
                        .map_err(fault::of_read)?
                )
            } else {
                let media_type = media_type(file).parse().map_err(Fault::refused)?;
                let upload = self.client.media().upload(&media_type, file.content.to_vec(), None);
                json!(upload.await.map_err(fault::of_read)?.content_uri)
            };
            let mut uploads = self.uploads.lock().await;
            uploads.truncate(MOST_REMEMBERED - 1);
            uploads.push_front((id, source.clone()));
            Ok((key, source))
        })
    }
}

fn media_type(file: &File) -> String {
    let essence = file.media_type.split(';').next().unwrap_or_default().trim().to_lowercase();
    let is_word = |word: &str| {
        (1..128).contains(&word.len())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || ".+-_".contains(c))
    };
    if essence.split_once('/').is_some_and(|(kind, sub)| is_word(kind) && is_word(sub)) {
        essence
    } else {
        BYTES.into()
    }
}
