//! Searching and reading stored mail.

use std::time::Duration;

use async_trait::async_trait;
use chrono::NaiveDate;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{
    Account, Attachment, Attempt, Audience, Author, Call, Fault, Receipt, Recovery, Risk, Standing,
};
use tokio::time::{Instant, timeout_at};

use super::{Operation, code, folder_or_followed, locate, resource};
use crate::address::Address;
use crate::imap::{Entry, Imap, MailId, Stored, string};
use crate::inbound::Letter;
use crate::mailbox::Mailbox;
use crate::sender::{self, Verdict};
use crate::{CHANNEL, text};

const PAGE: usize = 20;
/// How many of the server's matches are looked at for one page, and how much of each.
const MAX_CANDIDATES: usize = 100;
const MAX_SEARCHED_BYTES: usize = 1 << 20;
const MAX_QUERY_BYTES: usize = 400;
const MAX_FOLDERS: usize = 100;
const EXCERPT_BYTES: usize = 200;
/// For the text of all of a mail's files together.
const FILE_TEXT_BYTES: usize = 32 << 10;
/// After this a search ends its page, and a sender stays unproven.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    /// By default the one that new mail arrives in.
    folder: Option<String>,
    /// Words that must all be in the sender's address, the subject or the text.
    text: Option<String>,
    /// The sender's address, or a part of it.
    from: Option<String>,
    /// The first day of arrival, as YYYY-MM-DD.
    since: Option<String>,
    /// The day after the last.
    before: Option<String>,
    unread: Option<bool>,
    /// The `cursor` of an earlier result, for its next page.
    cursor: Option<u32>,
}

impl Search {
    fn criteria(&self) -> Result<String, Fault> {
        if [&self.text, &self.from].into_iter().flatten().any(|words| words.len() > MAX_QUERY_BYTES) {
            return Err(Fault::Refused(format!("`text` and `from` take at most {MAX_QUERY_BYTES} bytes")));
        }
        let mut criteria = String::from("UNDELETED");
        for (key, field) in [("TEXT", &self.text), ("FROM", &self.from)] {
            criteria.extend(words(field).map(|word| format!(" {key} {}", string(word))));
        }
        for (key, day) in [("since", &self.since), ("before", &self.before)] {
            let Some(day) = day else { continue };
            let day = day.trim().parse::<NaiveDate>();
            let day = day.map_err(|_| Fault::Refused(format!("`{key}` is a day such as 2026-05-04")))?;
            criteria += &format!(" {} {}", key.to_uppercase(), day.format("%d-%b-%Y"));
        }
        Ok(criteria + self.unread.map_or("", |unread| if unread { " UNSEEN" } else { " SEEN" }))
    }

    /// The server also matches what is never shown, by which a reply token could be spelt out.
    fn visibly_matches(&self, letter: Option<&Letter>) -> bool {
        let from = letter.map(|it| it.from.shown()).unwrap_or_default();
        let all = letter.map(|it| format!("{from}\n{}\n{}", it.subject, it.text)).unwrap_or_default();
        [(&self.from, from), (&self.text, all.to_lowercase())]
            .iter()
            .all(|(wanted, shown)| words(wanted).all(|word| shown.contains(&word.to_lowercase())))
    }
}

fn words(field: &Option<String>) -> impl Iterator<Item = &str> {
    field.iter().flat_map(|text| text.split_whitespace())
}

#[async_trait]
impl Operation for Search {
    const VERB: &str = "search";
    const DESCRIPTION: &str =
        "List the mail in a folder that matches, newest first, and the mailbox's folders.";
    const RISK: Risk = Risk::Read;
    const RECOVERY: Recovery = Recovery::Safe;

    fn resources(&self, mailbox: &Mailbox) -> Result<Vec<String>, Fault> {
        self.criteria()?;
        Ok(vec![resource(mailbox, &folder_or_followed(mailbox, &self.folder))?])
    }

    async fn preview(&self, mailbox: &Mailbox) -> Result<String, Fault> {
        let folder = code(&folder_or_followed(mailbox, &self.folder));
        let wanted = words(&self.from).chain(words(&self.text)).map(|word| format!(" {}", code(word)));
        let wanted = Some(wanted.collect::<String>()).filter(|it| !it.is_empty());
        Ok(format!("Search {folder} of {} for{}", mailbox.address, wanted.as_deref().unwrap_or(" any mail")))
    }

    async fn perform(&self, mailbox: &Mailbox, _: &Call, _: &Attempt) -> Result<Receipt, Fault> {
        let mut imap = Imap::open(mailbox).await?;
        let folder = imap.folder(&folder_or_followed(mailbox, &self.folder)).await?;
        let folders: Vec<_> = imap.folders().await?.into_iter().take(MAX_FOLDERS).map(|it| it.name).collect();
        imap.examine(&folder.listed).await?;
        let mut uids = imap.search(&self.criteria()?).await?;
        uids.retain(|uid| self.cursor.is_none_or(|cursor| *uid <= cursor));

        let (mut mails, mut authors, deadline) = (Vec::new(), Vec::new(), Instant::now() + PATIENCE);
        for _ in 0..MAX_CANDIDATES {
            let Some(uid) = uids.pop() else { break };
            let Some(entry) = imap.describe(&[uid]).await?.pop() else { continue };
            let found = Found::fetch(&mut imap, entry, MAX_SEARCHED_BYTES, 0).await?;
            if self.visibly_matches(found.letter.as_ref().ok()) {
                let author = found.author(mailbox, deadline).await;
                mails.push(found.outline(&author));
                authors.push(author);
            }
            if mails.len() == PAGE || Instant::now() > deadline {
                break;
            }
        }
        let data =
            json!({ "folder": folder.name, "mails": mails, "cursor": uids.last(), "folders": folders });
        Ok(receipt(data, authors))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Read {
    /// By default the one that new mail arrives in.
    folder: Option<String>,
    #[schemars(with = "String")]
    id: MailId,
}

#[async_trait]
impl Operation for Read {
    const VERB: &str = "read";
    const DESCRIPTION: &str = "Read a stored mail and its text files. It stays unread for people.";
    const RISK: Risk = Risk::Read;
    const RECOVERY: Recovery = Recovery::Safe;

    fn resources(&self, mailbox: &Mailbox) -> Result<Vec<String>, Fault> {
        Ok(vec![resource(mailbox, &folder_or_followed(mailbox, &self.folder))?])
    }

    async fn preview(&self, mailbox: &Mailbox) -> Result<String, Fault> {
        let folder = code(&folder_or_followed(mailbox, &self.folder));
        Ok(format!("Read the mail {} in {folder} of {}", self.id, mailbox.address))
    }

    async fn perform(&self, mailbox: &Mailbox, _: &Call, _: &Attempt) -> Result<Receipt, Fault> {
        let (mut imap, entry) = locate(mailbox, &folder_or_followed(mailbox, &self.folder), self.id).await?;
        let found = Found::fetch(&mut imap, entry, mailbox.max_bytes, mailbox.attachment_limit).await?;
        let author = found.author(mailbox, Instant::now() + PATIENCE).await;
        let mut data = found.outline(&author);
        if let Ok(Letter { to, cc, text, attachments, .. }) = &found.letter {
            let shown = |addresses: &[Address]| addresses.iter().map(Address::shown).collect();
            (data["to"], data["cc"], data["text"]) = (shown(to), shown(cc), text.as_str().into());
            data["attachments"] = attachments.iter().map(|it| file(it, attachments.len())).collect();
        }
        if !found.mail.whole {
            data["cut"] = "it is larger than `max_megabytes`, so only its start was read".into();
        }
        Ok(receipt(data, vec![author]))
    }
}

fn file(Attachment { name, media_type, content }: &Attachment, among: usize) -> Value {
    let mut file = json!({ "name": name, "type": media_type });
    match content.as_deref().map(|bytes| (bytes.len(), str::from_utf8(bytes))) {
        Ok((_, Ok(text))) if media_type != "application/pdf" => {
            file["text"] = text::safe(text, &[], FILE_TEXT_BYTES / among).into();
        }
        Ok((size, _)) => file["bytes"] = size.into(),
        Err(why) => file["left_out"] = why.as_str().into(),
    }
    file
}

/// As with its event, a mail is for its sender's eyes. So what holds several senders' mail is for nobody's.
fn receipt(data: Value, authors: Vec<Author>) -> Receipt {
    let each = authors.iter().map(|author| Audience::only([&author.account]));
    let audience = each.reduce(|all, one| all.narrowed(&one)).unwrap_or(Audience::Team);
    Receipt { authors, audience, ..data.into() }
}

struct Found {
    entry: Entry,
    mail: Stored,
    letter: Result<Letter, String>,
}

impl Found {
    async fn fetch(imap: &mut Imap<'_>, entry: Entry, max_bytes: usize, files: usize) -> Result<Self, Fault> {
        let mail = imap.fetch(&entry, max_bytes).await?;
        Ok(Self { letter: mail.parse(move |raw| Letter::read(raw, files)).await, entry, mail })
    }

    /// Never [`Standing::Own`], which would make trusted text of whatever claims Steward's address.
    async fn author(&self, mailbox: &Mailbox, deadline: Instant) -> Author {
        let Stored { raw, whole, arrived } = &self.mail;
        let letter = match &self.letter {
            Ok(letter) => letter,
            Err(why) => {
                let account =
                    Account { channel: CHANNEL.into(), id: "unknown".into(), name: "unknown".into() };
                return Author { account, standing: Standing::Unproven(why.clone()) };
            }
        };
        let verdict = match whole {
            true => timeout_at(deadline, sender::verify(mailbox, letter, raw, *arrived)).await,
            false => Ok(Verdict::Unproven("only its start was read".into())),
        };
        let standing = match verdict {
            Ok(Verdict::Proven { .. }) => Standing::Outsider,
            Ok(Verdict::Unproven(why) | Verdict::NotYet(why)) => Standing::Unproven(text::line(why)),
            Err(_) => Standing::Unproven("its key was not found in time".into()),
        };
        Author { account: letter.from.account(), standing }
    }

    fn outline(&self, author: &Author) -> Value {
        let mut outline = match &self.letter {
            Ok(letter) => json!({
                "from": letter.from.shown(),
                "authenticated": author.standing == Standing::Outsider,
                "subject": letter.subject,
                "text": text::clip(&text::flat(&letter.text), EXCERPT_BYTES),
                "attachments": letter.attachments.len(),
                "automatic": letter.automatic,
            }),
            Err(why) => json!({ "unreadable": why }),
        };
        outline["id"] = self.mail.id().to_string().into();
        outline["arrived"] = json!(self.mail.arrived);
        outline["unread"] = (!self.entry.has("\\Seen")).into();
        outline
    }
}
