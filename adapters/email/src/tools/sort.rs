//! Moving mail between folders.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{Attempt, Call, Fault, Receipt, Recovery, Risk, Seen};

use super::{Operation, code, folder_or_followed, gone, locate, resource};
use crate::imap::{Folder, Imap, MailId, string, uid_set};
use crate::inbound::Letter;
use crate::mailbox::Mailbox;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Move {
    /// Where it is. By default the one that new mail arrives in.
    folder: Option<String>,
    #[schemars(with = "String")]
    id: MailId,
    /// A folder that exists.
    into: String,
}

impl Move {
    async fn ends<'a>(&self, mailbox: &'a Mailbox) -> Result<(Imap<'a>, Folder, Folder), Fault> {
        let mut imap = Imap::open(mailbox).await?;
        let from = imap.folder(&folder_or_followed(mailbox, &self.folder)).await?;
        let into = imap.folder(&self.into).await?;
        Ok((imap, from, into))
    }

    async fn is_in(&self, imap: &mut Imap<'_>, folder: &Folder) -> Result<bool, Fault> {
        imap.examine(&folder.listed).await?;
        Ok(!imap.find(self.id).await?.is_empty())
    }

    fn receipt(&self, into: &Folder) -> Receipt {
        json!({ "id": self.id.to_string(), "folder": into.name }).into()
    }
}

#[async_trait]
impl Operation for Move {
    const VERB: &str = "move";
    const DISCLOSES: bool = false;
    const DESCRIPTION: &str = "Move a mail into another folder of its mailbox. It keeps its id.";
    const RISK: Risk = Risk::Write;
    const RECOVERY: Recovery = Recovery::Safe;
    const UNDOABLE: bool = true;

    fn resources(&self, mailbox: &Mailbox) -> Result<Vec<String>, Fault> {
        let from = resource(mailbox, &folder_or_followed(mailbox, &self.folder))?;
        match resource(mailbox, &self.into)? {
            into if into == from => Err(Fault::refused("`into` is the folder that the mail is in")),
            into => Ok(vec![from, into]),
        }
    }

    async fn preview(&self, mailbox: &Mailbox) -> Result<String, Fault> {
        let from = folder_or_followed(mailbox, &self.folder);
        let (mut imap, entry) = locate(mailbox, &from, self.id).await?;
        let into = imap.folder(&self.into).await?.name;
        let details = match imap.fetch(&entry, 0).await?.parse(|raw| Letter::read(raw, 0)).await {
            Ok(letter) => {
                format!("- from: {}\n- subject: {}", code(&letter.from.shown()), code(&letter.subject))
            }
            Err(why) => code(&why),
        };
        Ok(format!(
            "Move a mail of {} from {} into {}\n\n{details}",
            mailbox.address,
            code(&from),
            code(&into)
        ))
    }

    async fn perform(&self, mailbox: &Mailbox, _: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let (mut imap, from, into) = self.ends(mailbox).await?;
        if !imap.offers("MOVE") {
            return Err(Fault::Refused(format!("IMAP server {} does not offer MOVE", mailbox.imap)));
        }
        let (was_there, mut receipt) = (self.is_in(&mut imap, &into).await?, self.receipt(&into));
        imap.select(&from.listed).await?;
        let uids = uid_set(imap.find(self.id).await?.iter().map(|entry| entry.uid));
        if !uids.is_empty() {
            if from.listed == mailbox.folder {
                // By this the listener finds a mail that it had not come to yet. Not every server has keywords.
                let mark = format!("UID STORE {uids} +FLAGS.SILENT ({})", mailbox.moved_mark());
                match imap.change("marking the mail", &mark, attempt).await {
                    Ok(()) | Err(Fault::Refused(_)) => {}
                    Err(fault) => return Err(Fault::retry(fault)),
                }
            }
            imap.change("moving the mail", &format!("UID MOVE {uids} {}", string(&into.listed)), attempt)
                .await?;
            // Moving it back would take along a copy that was there before.
            if !was_there {
                receipt.data["from"] = from.name.into();
            }
        } else if !self.is_in(&mut imap, &into).await? {
            return Err(gone(mailbox, &from.name, self.id));
        }
        Ok(receipt)
    }

    fn reversed(receipt: &Value) -> Option<Value> {
        Some(json!({ "id": receipt["id"], "folder": receipt["folder"], "into": receipt.get("from")? }))
    }

    async fn observe(&self, mailbox: &Mailbox, _: &Call) -> Result<Seen, Fault> {
        let (mut imap, from, into) = self.ends(mailbox).await?;
        Ok(match (self.is_in(&mut imap, &from).await?, self.is_in(&mut imap, &into).await?) {
            (false, true) => Seen::Present(self.receipt(&into)),
            (true, _) => Seen::Absent(format!("it is still in {}", from.name)),
            (false, false) => Seen::Absent(format!("it is in neither {} nor {}", from.name, into.name)),
        })
    }
}
