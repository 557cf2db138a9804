//! Writing mail: a new one, a reply, or a draft for a person to send.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use steward_api::{Attempt, Call, Fault, Receipt, Recovery, Risk, Seen};

use super::{Operation, folder_or_followed, gone, locate, resource};
use crate::address::Address;
use crate::imap::{Entry, Folder, Imap, MailId, string};
use crate::inbound::Letter;
use crate::mailbox::Mailbox;
use crate::outbound::{Body, Outgoing};
use crate::text;
use crate::thread::OwnId;

const MAX_RECIPIENTS: usize = 50;
const MAX_SUBJECT_CHARS: usize = 200;
const DRAFTS: &str = "Drafts";

// There is no `cc`: a grant's condition on `args.to` must see everyone who gets the mail.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendMail {
    /// Plain addresses such as dana@example.org, with no names. Each recipient sees the others.
    to: Vec<String>,
    subject: String,
    /// Markdown.
    body: String,
}

#[async_trait]
impl Operation for SendMail {
    const VERB: &str = "send";
    const DESCRIPTION: &str = "Send a new mail, which cannot be taken back. It starts a thread of its own.";
    const RISK: Risk = Risk::Write;
    const RECOVERY: Recovery = Recovery::Never;

    fn resources(&self, mailbox: &Mailbox) -> Result<Vec<String>, Fault> {
        Ok(compose(mailbox, &self.to, Some(&self.subject), &self.body)?
            .to
            .iter()
            .map(Address::resource)
            .collect())
    }

    async fn preview(&self, mailbox: &Mailbox) -> Result<String, Fault> {
        Ok(preview("Send a mail", &compose(mailbox, &self.to, Some(&self.subject), &self.body)?))
    }

    async fn perform(&self, mailbox: &Mailbox, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let mail = compose(mailbox, &self.to, Some(&self.subject), &self.body)?;
        finish(mail, None, Some(call)).send(call, attempt).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reply {
    #[schemars(with = "String")]
    id: MailId,
    /// The address of that mail's sender, who alone gets the reply.
    to: String,
    /// Markdown.
    body: String,
}

impl Reply {
    fn unthreaded<'a>(&self, mailbox: &'a Mailbox) -> Result<Outgoing<'a>, Fault> {
        compose(mailbox, std::slice::from_ref(&self.to), None, &self.body)
    }

    /// The mail is looked for in every folder, since it may be put away while its reply awaits approval.
    async fn mail<'a>(&self, mailbox: &'a Mailbox, call: Option<&Call>) -> Result<Outgoing<'a>, Fault> {
        let (mail, mut imap) = (self.unthreaded(mailbox)?, Imap::open(mailbox).await?);
        for folder in imap.folders().await? {
            match imap.examine(&folder.listed).await {
                Err(Fault::Refused(_)) => continue,
                opened => opened?,
            };
            let Some(entry) = imap.find(self.id).await?.pop() else { continue };
            let parent = parent(&mut imap, &entry).await?;
            return match parent.automatic {
                true => Err(Fault::refused("the mail is automatic, and a reply could start a loop")),
                false if mail.to != [parent.from.clone()] => {
                    Err(Fault::Refused(format!("{} is not the sender of the mail {}", mail.to[0], self.id)))
                }
                false => Ok(finish(mail, Some(parent), call)),
            };
        }
        Err(gone(mailbox, "*", self.id))
    }
}

#[async_trait]
impl Operation for Reply {
    const VERB: &str = "reply";
    const DESCRIPTION: &str = "Answer a stored mail in its thread. It cannot be taken back.";
    const RISK: Risk = Risk::Write;
    const RECOVERY: Recovery = Recovery::Never;

    fn resources(&self, mailbox: &Mailbox) -> Result<Vec<String>, Fault> {
        Ok(self.unthreaded(mailbox)?.to.iter().map(Address::resource).collect())
    }

    async fn preview(&self, mailbox: &Mailbox) -> Result<String, Fault> {
        Ok(preview("Send a reply", &self.mail(mailbox, None).await?))
    }

    async fn perform(&self, mailbox: &Mailbox, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        self.mail(mailbox, Some(call)).await?.send(call, attempt).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    /// Plain addresses such as dana@example.org, with no names.
    to: Vec<String>,
    /// A reply needs none.
    subject: Option<String>,
    /// Markdown.
    body: String,
    /// The stored mail that it replies to, if any.
    #[schemars(with = "Option<String>")]
    id: Option<MailId>,
    /// Where that mail is. By default the folder that new mail arrives in.
    folder: Option<String>,
}

impl Draft {
    async fn mail<'a>(&self, mailbox: &'a Mailbox, call: Option<&Call>) -> Result<Outgoing<'a>, Fault> {
        let mail = compose(mailbox, &self.to, self.subject.as_deref(), &self.body)?;
        let Some(id) = self.id else { return Ok(finish(mail, None, call)) };
        let (mut imap, entry) = locate(mailbox, &folder_or_followed(mailbox, &self.folder), id).await?;
        Ok(finish(mail, Some(parent(&mut imap, &entry).await?), call))
    }
}

#[async_trait]
impl Operation for Draft {
    const VERB: &str = "draft";
    const DISCLOSES: bool = false;
    const DESCRIPTION: &str = "Save a mail or a reply among the mailbox's drafts, for a person to send.";
    const RISK: Risk = Risk::Write;
    const RECOVERY: Recovery = Recovery::LookUp;

    fn resources(&self, mailbox: &Mailbox) -> Result<Vec<String>, Fault> {
        compose(mailbox, &self.to, self.subject.as_deref(), &self.body)?;
        let drafts = resource(mailbox, DRAFTS)?;
        match (self.id, &self.subject, &self.folder) {
            (Some(_), ..) => Ok(vec![drafts, resource(mailbox, &folder_or_followed(mailbox, &self.folder))?]),
            (None, Some(_), None) => Ok(vec![drafts]),
            (None, None, _) => Err(Fault::refused("give a `subject`, or the `id` of the mail to reply to")),
            (None, ..) => Err(Fault::refused("`folder` says where the mail `id` is, and there is no `id`")),
        }
    }

    async fn preview(&self, mailbox: &Mailbox) -> Result<String, Fault> {
        Ok(preview("Save a draft", &self.mail(mailbox, None).await?))
    }

    async fn perform(&self, mailbox: &Mailbox, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let draft = self.mail(mailbox, Some(call)).await?.draft(call)?;
        let mut imap = Imap::open(mailbox).await?;
        if drafts(&mut imap).await?.is_none() {
            // It may fail because another call has just made it. If not, the next step says so.
            let created = imap.change("making the folder", &format!("CREATE {DRAFTS}"), attempt).await;
            created.unwrap_or_else(|fault| tracing::debug!(%fault, "no folder for drafts was made"));
        }
        let folder = drafts(&mut imap).await?;
        let folder = folder
            .ok_or_else(|| Fault::refused("the mailbox has no folder for drafts, and none could be made"))?;
        let append = format!("APPEND {} (\\Draft) {}", string(&folder.listed), string(&draft));
        imap.change("saving the draft", &append, attempt).await?;
        Ok(json!({ "folder": folder.name }).into())
    }

    async fn observe(&self, mailbox: &Mailbox, call: &Call) -> Result<Seen, Fault> {
        let mut imap = Imap::open(mailbox).await?;
        if let Some(folder) = drafts(&mut imap).await? {
            imap.examine(&folder.listed).await?;
            if !imap.search(&format!("HEADER Message-ID {}", string(&call.marker))).await?.is_empty() {
                return Ok(Seen::Present(json!({ "folder": folder.name }).into()));
            }
        }
        Ok(Seen::Absent("no draft carries its marker".into()))
    }
}

/// The folder that the server keeps for drafts, or else the one of that name.
async fn drafts(imap: &mut Imap<'_>) -> Result<Option<Folder>, Fault> {
    let mut folders = imap.folders().await?;
    folders.retain(|folder| folder.holds_drafts || folder.name.eq_ignore_ascii_case(DRAFTS));
    Ok(folders.into_iter().max_by_key(|folder| folder.holds_drafts))
}

/// A mail as far as its arguments make it, checked.
fn compose<'a>(
    mailbox: &'a Mailbox,
    recipients: &[String],
    subject: Option<&str>,
    body: &str,
) -> Result<Outgoing<'a>, Fault> {
    if !(1..=MAX_RECIPIENTS).contains(&recipients.len()) {
        return Err(Fault::Refused(format!("`to` takes 1 to {MAX_RECIPIENTS} addresses")));
    }
    let mut to = Vec::new();
    for written in recipients {
        let address = Address::parse(written).map_err(Fault::Refused)?;
        if !to.contains(&address) {
            to.push(address);
        }
    }
    let fits =
        |it: &str| (1..=MAX_SUBJECT_CHARS).contains(&it.chars().count()) && !it.contains(char::is_control);
    if !subject.map(str::trim).is_none_or(fits) {
        return Err(Fault::Refused(format!(
            "`subject` must be one line of 1 to {MAX_SUBJECT_CHARS} characters"
        )));
    }
    Ok(Outgoing {
        mailbox,
        files: &[],
        id: OwnId::opening(""),
        name: mailbox.signature(None),
        to,
        reply_to: None,
        subject: text::flat(subject.unwrap_or_default()),
        references: Vec::new(),
        body: Body::of_markdown(body)?,
    })
}

/// Adds who speaks, which a preview does not know, and the thread.
fn finish<'a>(mut mail: Outgoing<'a>, parent: Option<Letter>, call: Option<&Call>) -> Outgoing<'a> {
    if let Some(call) = call {
        (mail.id, mail.name) = (OwnId::opening(&call.marker), mail.mailbox.signature(Some(&call.actor)));
    }
    if let Some(Letter { thread, parent, .. }) = parent {
        (mail.id.thread, mail.references) = (thread, parent.references());
        if mail.subject.is_empty() {
            mail.subject = parent.reply_subject();
        }
    }
    mail
}

async fn parent(imap: &mut Imap<'_>, entry: &Entry) -> Result<Letter, Fault> {
    let letter = imap.fetch(entry, imap.mailbox.max_bytes).await?.parse(|raw| Letter::read(raw, 0)).await;
    // The reason could quote the mail, and a fault names no author.
    letter.map_err(|_| Fault::refused("the mail cannot be answered; email.read says why"))
}

fn preview(deed: &str, mail: &Outgoing<'_>) -> String {
    let whom = match mail.to.as_slice() {
        [one] => text::clip(one.as_str(), 60),
        many => format!("{} addresses", many.len()),
    };
    format!("{deed} to {whom}\n\n{}", mail.shown())
}
