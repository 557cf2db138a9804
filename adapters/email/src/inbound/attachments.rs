//! The files that a mail brings. No I/O.

use std::borrow::Cow;

use mail_parser::{Message, MessagePart, MimeHeaders, PartType};
use steward_api::Attachment;

use crate::{reading, text, token};

const MAX_FILES: usize = 20;
const MAX_NAME_BYTES: usize = 200;
/// A picture within the text that is smaller than this is taken for a logo or an icon.
const MIN_INLINE_BYTES: usize = 10 << 10;

/// Each is kept if it fits in what those before it have left of `limit`.
pub fn of(mail: &Message<'_>, tokens: &[String], limit: usize) -> Vec<Attachment> {
    let parts = parts(mail);
    let mut room = limit;
    let mut keep = |part: &MessagePart<'_>| {
        let name = part.attachment_name().or_else(|| part.message()?.subject()).unwrap_or_default();
        let name = name.rsplit(['/', '\\']).next().filter(|name| !name.is_empty()).unwrap_or("unnamed");
        let content = match (part.len() <= room).then(|| content(part, tokens)) {
            _ if part.is_encoding_problem => Err("it is damaged".into()),
            Some(content) if content.len() <= room => Ok(content.into_owned()),
            _ => Err(format!("its {} bytes do not fit in the limit of {limit} for one message", part.len())),
        };
        room -= content.as_ref().map_or(0, Vec::len);
        let [name, media_type] =
            [name, &media_type(part)].map(|it| text::flat(&text::safe(it, tokens, MAX_NAME_BYTES)));
        Attachment { name, media_type, content: content.map(Into::into) }
    };
    let mut kept: Vec<_> = parts.iter().take(MAX_FILES).map(|part| keep(part)).collect();
    if parts.len() > MAX_FILES {
        kept.push(Attachment {
            name: format!("{} more files", parts.len() - MAX_FILES),
            media_type: "application/octet-stream".into(),
            content: Err(format!("only the first {MAX_FILES} files of a mail are kept")),
        });
    }
    kept
}

/// The mail's own files, and then those of the mails among them.
fn parts<'a>(mail: &'a Message<'a>) -> Vec<&'a MessagePart<'a>> {
    let mut parts: Vec<_> = mail.attachments().collect();
    let mut next = 0;
    while let Some(part) = parts.get(next) {
        parts.extend(part.message().into_iter().flat_map(Message::attachments));
        next += 1;
    }
    parts.retain(|part| !is_trimming(part));
    parts
}

/// A logo, or a cryptographic signature.
fn is_trimming(part: &MessagePart<'_>) -> bool {
    let kind = media_type(part);
    let inline =
        part.content_disposition().is_none_or(|it| !it.is_attachment()) && part.content_id().is_some();
    kind.starts_with("image/") && inline && part.len() < MIN_INLINE_BYTES || kind.ends_with("-signature")
}

fn media_type(part: &MessagePart<'_>) -> String {
    match part.content_type().filter(|_| !part.is_message()) {
        Some(kind) => format!("{}/{}", kind.ctype(), kind.subtype().unwrap_or_default()).to_lowercase(),
        None => "text/plain".into(),
    }
}

/// Text comes in UTF-8 and without reply tokens. So does an attached mail, whose encodings could hide one.
fn content<'a>(part: &'a MessagePart<'_>, tokens: &[String]) -> Cow<'a, [u8]> {
    let text: Cow<str> = match (&part.body, part.text_contents()) {
        (PartType::Message(mail), _) => {
            let from = mail.from().and_then(|from| from.first()?.address()).unwrap_or_default();
            let subject = mail.subject().unwrap_or_default();
            format!("From: {from}\nSubject: {subject}\n\n{}\n", reading::read(mail).text).into()
        }
        // A PDF may be all ASCII, and breaks if its length changes.
        (_, Some(text)) if media_type(part) != "application/pdf" => text.into(),
        _ => return part.contents().into(),
    };
    token::scrub(text.trim_start_matches('\u{feff}'), tokens).into_bytes().into()
}
