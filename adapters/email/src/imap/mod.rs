//! A connection to a mailbox's IMAP server. Every exchange has a deadline, and none marks mail as read.

mod connect;
mod folders;
mod stored;

use std::time::Duration;

use async_imap::Session;
use async_imap::error::Error;
use async_imap::imap_proto::{MailboxDatum, Response, ResponseCode, Status};
use async_imap::types::{Capabilities, UnsolicitedResponse};
use steward_api::{Attempt, Fault};
use tokio::time::timeout;

pub use self::folders::{Folder, readable};
pub use self::stored::{Entry, MailId, Stored};
use crate::mailbox::Mailbox;
use crate::text;

const COMMAND_LIMIT: Duration = Duration::from_secs(60);
/// Well inside the 29 minutes that servers allow, so that a connection that died silently is soon noticed.
const IDLE_RENEWAL: Duration = Duration::from_secs(240);
const POLL_INTERVAL: Duration = Duration::from_secs(10);
/// Stands in a command where the server must agree to a literal. IMAP itself cannot carry this character.
const PAUSE: char = '\0';
/// How a server says that its refusal is only for now (RFC 5530).
const PASSING: [&str; 3] = ["[UNAVAILABLE]", "[INUSE]", "[SERVERBUG]"];

pub struct Imap<'a> {
    pub mailbox: &'a Mailbox,
    session: Session<connect::Stream>,
    capabilities: Capabilities,
    /// The server has announced mail since the folder was entered.
    news: bool,
}

/// A folder's UIDs, as they stood when it was entered.
#[derive(Clone, Copy, Default)]
pub struct Numbering {
    pub validity: u32,
    /// Above every UID that it has ever had.
    pub next: u32,
}

/// Any text as one argument of a command.
pub fn string(text: &str) -> String {
    if text.chars().all(|c| c == ' ' || c.is_ascii_graphic()) {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
    } else {
        let text = text.replace(PAUSE, "");
        format!("{{{}}}{PAUSE}{text}", text.len())
    }
}

pub fn uid_set(uids: impl IntoIterator<Item = u32>) -> String {
    uids.into_iter().map(|uid| uid.to_string()).collect::<Vec<_>>().join(",")
}

impl<'a> Imap<'a> {
    pub async fn open(mailbox: &'a Mailbox) -> Result<Self, Fault> {
        let mut session = connect::session(mailbox).await?;
        let capabilities = within(mailbox, "logging in", COMMAND_LIMIT, session.capabilities()).await?;
        Ok(Self { mailbox, session, capabilities, news: false })
    }

    pub fn offers(&self, capability: &str) -> bool {
        self.capabilities.has_str(capability)
    }

    /// Opens a folder read-only, by the name that the server lists.
    pub async fn examine(&mut self, folder: &str) -> Result<Numbering, Fault> {
        self.enter("EXAMINE", folder).await
    }

    /// Opens it to be changed.
    pub async fn select(&mut self, folder: &str) -> Result<Numbering, Fault> {
        self.enter("SELECT", folder).await
    }

    async fn enter(&mut self, verb: &str, folder: &str) -> Result<Numbering, Fault> {
        let mut numbering = Numbering::default();
        let doing = format!("opening the folder {}", readable(folder));
        self.ask(&doing, &format!("{verb} {}", string(folder)), COMMAND_LIMIT, |response| {
            let Response::Data { outcome, .. } = response else { return };
            match outcome.code {
                Some(ResponseCode::UidValidity(validity)) => numbering.validity = validity,
                Some(ResponseCode::UidNext(next)) => numbering.next = next,
                _ => {}
            }
        })
        .await?;
        self.news = false;
        while self.session.unsolicited_responses.try_recv().is_ok() {}
        Ok(numbering)
    }

    /// The UIDs that match, in order.
    pub async fn search(&mut self, criteria: &str) -> Result<Vec<u32>, Fault> {
        let charset = if criteria.is_ascii() { "" } else { "CHARSET UTF-8 " };
        let mut uids = Vec::new();
        self.ask("searching", &format!("UID SEARCH {charset}{criteria}"), COMMAND_LIMIT, |response| {
            if let Response::MailboxData(MailboxDatum::Search(found)) = response {
                uids.extend(found);
            }
        })
        .await?;
        uids.sort_unstable();
        Ok(uids)
    }

    /// Runs a command that changes something, so that a lost answer leaves doubt.
    pub async fn change(&mut self, doing: &str, command: &str, attempt: &Attempt) -> Result<(), Fault> {
        attempt.depart()?;
        let verdict = self.exchange(doing, command, COMMAND_LIMIT, |_| ()).await;
        verdict.map_err(|lost| Fault::Unknown(lost.to_string()))?
    }

    /// Returns when there may be new mail, and at the latest after `longest`.
    pub async fn wait(self, longest: Duration) -> Result<Self, Fault> {
        if self.news {
            return Ok(self);
        }
        if !self.offers("IDLE") {
            tokio::time::sleep(longest.min(POLL_INTERVAL)).await;
            return Ok(self);
        }
        let announcements = self.session.unsolicited_responses.clone();
        let mut idle = self.session.idle();
        within(self.mailbox, "starting IDLE", COMMAND_LIMIT, idle.init()).await?;
        // Mail that came just before the server began to idle is announced before it says that it has.
        let mut early = std::iter::from_fn(|| announcements.try_recv().ok());
        if !early.any(|it| matches!(it, UnsolicitedResponse::Exists(_))) {
            let (woken, _keep_waiting) = idle.wait();
            // The library's own timer starts again at each keepalive. A broken connection shows in `done`.
            let _ = timeout(longest.min(IDLE_RENEWAL), woken).await;
        }
        let session = within(self.mailbox, "ending IDLE", COMMAND_LIMIT, idle.done()).await?;
        Ok(Self { session, ..self })
    }

    async fn ask(
        &mut self,
        doing: &str,
        command: &str,
        limit: Duration,
        each: impl FnMut(&Response),
    ) -> Result<(), Fault> {
        self.exchange(doing, command, limit, each).await?
    }

    /// Runs a command to its end, and gives the server's verdict. async-imap's own `fetch` and `search` read
    /// both a refusal and a closed connection as "nothing found", which would move the cursor past mail.
    async fn exchange(
        &mut self,
        doing: &str,
        command: &str,
        limit: Duration,
        mut each: impl FnMut(&Response),
    ) -> Result<Result<(), Fault>, Fault> {
        let Self { mailbox, session, news, .. } = self;
        let exchange = async {
            let mut pieces = command.split(PAUSE);
            let id = session.run_command(pieces.next().unwrap_or_default()).await?;
            loop {
                match session.read_response().await?.ok_or(Error::ConnectionLost)?.parsed() {
                    Response::Done { tag, status: Status::Ok, .. } if *tag == id => return Ok(Ok(())),
                    Response::Done { outcome, .. } => {
                        let said = outcome.information.as_deref().unwrap_or_default();
                        let why = complaint(mailbox, doing, &text::line(said));
                        let passing = PASSING.iter().any(|code| said.contains(code));
                        return Ok(Err(if passing { Fault::retry(why) } else { Fault::Refused(why) }));
                    }
                    Response::Continue(_) => {
                        session.run_command_untagged(pieces.next().unwrap_or_default()).await?;
                    }
                    Response::MailboxData(MailboxDatum::Exists(_)) => *news = true,
                    response => each(response),
                }
            }
        };
        within(mailbox, doing, limit, exchange).await
    }
}

async fn within<T>(
    mailbox: &Mailbox,
    doing: &str,
    limit: Duration,
    exchange: impl Future<Output = Result<T, Error>>,
) -> Result<T, Fault> {
    let why = match timeout(limit, exchange).await {
        Ok(Ok(done)) => return Ok(done),
        Err(_) => format!("no answer in {} seconds", limit.as_secs()),
        Ok(Err(Error::No(said) | Error::Bad(said))) => text::line(said),
        // This one's text is a dump of what was received, which may be a mail.
        Ok(Err(Error::Io(error))) if error.to_string().contains(" during parsing of ") => {
            "its answer is not IMAP".into()
        }
        Ok(Err(error)) => text::line(error),
    };
    Err(Fault::retry(complaint(mailbox, doing, &why)))
}

fn complaint(mailbox: &Mailbox, doing: &str, why: &str) -> String {
    format!("IMAP server {}, {doing}: {why}", mailbox.imap)
}
