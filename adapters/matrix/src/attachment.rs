//! Fetches the file that a message carries.

use std::io::Read;

use matrix_sdk::ruma::events::room::EncryptedFile;
use matrix_sdk::ruma::{MxcUri, OwnedMxcUri};
use matrix_sdk_base::crypto::AttachmentDecryptor;
use serde::Deserialize;
use serde_json::Value;
use steward_api::Attachment;

use crate::session::Session;

fn is_file(content: &Value) -> bool {
    matches!(content["msgtype"].as_str(), Some("m.image" | "m.file" | "m.audio" | "m.video"))
}

/// Whether it is a file with no caption.
pub fn is_bare(content: &Value) -> bool {
    is_file(content) && content.get("filename").is_none_or(|name| *name == content["body"])
}

impl Session {
    pub async fn attachment(&self, content: &Value) -> Option<Attachment> {
        if !is_file(content) {
            return None;
        }
        Some(Attachment {
            name: content["filename"].as_str().or(content["body"].as_str()).unwrap_or("file").into(),
            media_type: content["info"]["mimetype"].as_str().unwrap_or("application/octet-stream").into(),
            content: self.file(content).await.map(Into::into),
        })
    }

    async fn file(&self, content: &Value) -> Result<Vec<u8>, String> {
        let malformed = |error| format!("the message does not say where it is: {error}");
        let declared = content["info"]["size"].as_u64().unwrap_or(0);
        self.admit(declared.try_into().unwrap_or(usize::MAX))?;
        let Some(file) = content.get("file") else {
            return self.download(&OwnedMxcUri::deserialize(&content["url"]).map_err(malformed)?).await;
        };
        let file: EncryptedFile = serde_json::from_str(&file.to_string()).map_err(malformed)?;
        let (sealed, mut opened) = (self.download(&file.url).await?, Vec::new());
        let mut sealed = sealed.as_slice();
        let mut reader = AttachmentDecryptor::new(&mut sealed, file.into()).map_err(undecryptable)?;
        reader.read_to_end(&mut opened).map_err(undecryptable)?;
        Ok(opened)
    }

    /// The SDK's own download has no limit of size or time, and a sender can declare any size.
    async fn download(&self, uri: &MxcUri) -> Result<Vec<u8>, String> {
        let (server, id) = uri.parts().map_err(|_| "its address is not a Matrix one")?;
        let failed = |error: reqwest::Error| format!("it could not be fetched: {}", error.without_url());
        let request =
            self.client.http_client().get(self.settings.url(&format!("v1/media/download/{server}/{id}")));
        let response = request.bearer_auth(self.client.access_token().unwrap_or_default()).send().await;
        let mut response = response.and_then(reqwest::Response::error_for_status).map_err(failed)?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            self.admit(bytes.len() + chunk.len())?;
            bytes.extend(chunk);
        }
        Ok(bytes)
    }

    fn admit(&self, size: usize) -> Result<(), String> {
        let limit = self.settings.attachment_limit;
        if size > limit { Err(format!("it is over the limit of {limit} bytes")) } else { Ok(()) }
    }
}

fn undecryptable(error: impl std::fmt::Display) -> String {
    format!("it could not be decrypted: {error}")
}
