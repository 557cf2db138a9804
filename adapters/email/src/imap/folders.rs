//! Folders, by the names that people see.

use async_imap::imap_proto::{MailboxDatum, NameAttribute, Response};
use mail_parser::decoders::charsets::map::charset_decoder;
use steward_api::Fault;

use super::{COMMAND_LIMIT, Imap};
use crate::text;

const MAX_LIST_BYTES: usize = 2000;

#[derive(Clone)]
pub struct Folder {
    /// As the server lists it.
    pub listed: String,
    pub name: String,
    pub holds_drafts: bool,
}

/// A listed name, which is in IMAP's own kind of UTF-7, as people see it.
pub fn readable(listed: &str) -> String {
    let decode = charset_decoder(b"utf-7").expect("mail-parser knows UTF-7");
    let mut pieces = listed.split('&');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |name, piece| match piece.split_once('-') {
        Some(("", rest)) => format!("{name}&{rest}"),
        Some((run, rest)) => name + &decode(format!("+{}-", run.replace(',', "/")).as_bytes()) + rest,
        None => format!("{name}&{piece}"),
    })
}

impl Imap<'_> {
    /// Those that can hold mail, the one that is followed first.
    pub async fn folders(&mut self) -> Result<Vec<Folder>, Fault> {
        let mut folders = Vec::new();
        self.ask("listing the folders", r#"LIST "" "*""#, COMMAND_LIMIT, |response| {
            if let Response::MailboxData(MailboxDatum::List(it)) = response
                && !it.name_attributes.contains(&NameAttribute::NoSelect)
            {
                // The parser leaves a quoted string's escapes in.
                let listed = it.name.replace("\\\"", "\"").replace("\\\\", "\\");
                let holds_drafts = it.name_attributes.contains(&NameAttribute::Drafts);
                folders.push(Folder { name: readable(&listed), listed, holds_drafts });
            }
        })
        .await?;
        folders.sort_by_key(|folder| (folder.listed != self.mailbox.folder, folder.name.clone()));
        Ok(folders)
    }

    /// Only a listed name is ever opened, so no other spelling, such as `a/../b`, leads past a scope.
    pub async fn folder(&mut self, name: &str) -> Result<Folder, Fault> {
        let folders = self.folders().await?;
        let alike = || folders.iter().filter(|folder| folder.name.to_lowercase() == name.to_lowercase());
        let found = alike().find(|folder| folder.name == name || alike().count() == 1);
        found.cloned().ok_or_else(|| {
            let names = folders.iter().map(|folder| folder.name.as_str()).collect::<Vec<_>>().join(", ");
            let (mailbox, names) = (&self.mailbox.name, text::clip(&names, MAX_LIST_BYTES));
            Fault::Refused(format!("the mailbox {mailbox} has no folder {name:?}; it has {names}"))
        })
    }
}
