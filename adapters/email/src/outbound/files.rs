//! The files that go with a mail.

use std::error::Error;

use lettre::message::header::{ContentTransferEncoding, ContentType};
use lettre::message::{Attachment, Body, MultiPart};
use steward_api::File;

/// In Base64 that comes to the 25 MB that large providers take. A server that takes less says so itself.
const MOST_BYTES: usize = 17 << 20;

pub fn attach(words: MultiPart, files: &[File]) -> Result<MultiPart, Box<dyn Error>> {
    if files.is_empty() {
        return Ok(words);
    }
    let size: usize = files.iter().map(|file| file.content.len()).sum();
    if size > MOST_BYTES {
        let ids = files.iter().map(|file| &*file.id).collect::<Vec<_>>().join(", ");
        return Err(format!("{size} bytes of files ({ids}) are over its limit of {MOST_BYTES}").into());
    }
    files.iter().try_fold(MultiPart::mixed().multipart(words), |mail, file| {
        // Any other encoding lets line ends be changed on the way.
        let body = Body::new_with_encoding(file.content.to_vec(), ContentTransferEncoding::Base64);
        let body = body.map_err(|_| format!("{} cannot be encoded", file.id))?;
        Ok(mail.singlepart(Attachment::new(file.safe_name()).body(body, content_type(file)?)))
    })
}

fn content_type(file: &File) -> Result<ContentType, Box<dyn Error>> {
    let essence = file.media_type.split(';').next().unwrap_or_default().trim().to_lowercase();
    let declared = match essence.split('/').next() {
        // Clients would take these apart, as if they belonged to the mail.
        Some("message" | "multipart") => String::new(),
        Some("text") if std::str::from_utf8(&file.content).is_ok() => format!("{essence}; charset=utf-8"),
        _ => essence,
    };
    Ok(ContentType::parse(&declared).or_else(|_| ContentType::parse("application/octet-stream"))?)
}
