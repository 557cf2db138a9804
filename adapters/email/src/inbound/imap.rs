//! One folder on an IMAP server, opened read-only. Every exchange has a deadline.

use std::sync::Arc;
use std::time::Duration;

use async_imap::error::Error;
use async_imap::imap_proto::{AttributeValue, MailboxDatum, Response, Status};
use async_imap::types::UnsolicitedResponse;
use async_imap::{Authenticator, Client, Session};
use chrono::{DateTime, Utc};
use rustls::crypto::aws_lc_rs;
use rustls::{ClientConfig, RootCertStore};
use steward_api::Fault;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::login::Key;
use crate::mailbox::Mailbox;
use crate::text;

const COMMAND_LIMIT: Duration = Duration::from_secs(60);
const DOWNLOAD_LIMIT: Duration = Duration::from_secs(300);
/// Well inside the 29 minutes that servers allow, so that a connection that died silently is soon noticed.
const IDLE_RENEWAL: Duration = Duration::from_secs(240);
const POLL_INTERVAL: Duration = Duration::from_secs(10);
const UIDS_PER_COMMAND: usize = 200;

type Stream = TlsStream<TcpStream>;

pub struct Folder<'a> {
    mailbox: &'a Mailbox,
    session: Session<Stream>,
    can_idle: bool,
    /// The server has announced mail since the last search began.
    news: bool,
    pub validity: u32,
}

/// What the server says of a mail without sending it.
pub struct Entry {
    pub uid: u32,
    pub size: usize,
    pub arrived: DateTime<Utc>,
}

impl<'a> Folder<'a> {
    pub async fn open(mailbox: &'a Mailbox) -> Result<Self, Fault> {
        let key = mailbox.login.key(&mailbox.extra_roots).await?;
        let client = within(mailbox, "connecting", COMMAND_LIMIT, connect(mailbox)).await?;
        let session =
            within(mailbox, "logging in", COMMAND_LIMIT, log_in(client, &mailbox.login.user, key)).await;
        if session.is_err() {
            mailbox.login.turned_down().await;
        }
        let mut session = session?;
        let opening = async {
            let can_idle = session.capabilities().await?.has_str("IDLE");
            let status = session.examine(&mailbox.folder).await?;
            Ok((can_idle, status.uid_validity.ok_or(Error::No("it has no UIDVALIDITY".into()))?))
        };
        let doing = format!("opening the folder {}", mailbox.folder);
        let (can_idle, validity) = within(mailbox, &doing, COMMAND_LIMIT, opening).await?;
        Ok(Self { mailbox, session, can_idle, news: false, validity })
    }

    /// The UIDs from `first` on, in order.
    pub async fn uids_from(&mut self, first: u32) -> Result<Vec<u32>, Fault> {
        // Some servers show new mail to a search only after they have had a chance to announce it.
        self.ask("NOOP", COMMAND_LIMIT, |_| ()).await?;
        self.news = false;
        while self.session.unsolicited_responses.try_recv().is_ok() {}
        let mut uids = Vec::new();
        self.ask(&format!("UID SEARCH UID {first}:*"), COMMAND_LIMIT, |response| {
            if let Response::MailboxData(MailboxDatum::Search(found)) = response {
                // `n:*` takes in the last mail even when its UID is below n.
                uids.extend(found.iter().filter(|uid| **uid >= first));
            }
        })
        .await?;
        uids.sort_unstable();
        Ok(uids)
    }

    /// Those of these mails that are still there.
    pub async fn describe(&mut self, uids: &[u32]) -> Result<Vec<Entry>, Fault> {
        let mut entries = Vec::new();
        for batch in uids.chunks(UIDS_PER_COMMAND) {
            let set = batch.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
            self.ask(&format!("UID FETCH {set} (UID RFC822.SIZE INTERNALDATE)"), COMMAND_LIMIT, |response| {
                entries.extend(Entry::of(attributes(response)).filter(|entry| batch.contains(&entry.uid)));
            })
            .await?;
        }
        Ok(entries)
    }

    /// The first bytes of a mail.
    pub async fn download(&mut self, uid: u32, max_bytes: usize) -> Result<Arc<[u8]>, Fault> {
        let mut raw = None;
        self.ask(&format!("UID FETCH {uid} (UID BODY.PEEK[]<0.{max_bytes}>)"), DOWNLOAD_LIMIT, |response| {
            for attribute in attributes(response) {
                if let AttributeValue::BodySection { data: Some(data), .. } = attribute {
                    raw = Some(data.as_ref().into());
                }
            }
        })
        .await?;
        raw.ok_or_else(|| {
            Fault::retry(format!("IMAP server {} sent no text for mail {uid}", self.mailbox.imap))
        })
    }

    /// Returns when there may be new mail, and at the latest after `longest`.
    pub async fn wait(self, longest: Duration) -> Result<Self, Fault> {
        if self.news {
            return Ok(self);
        }
        if !self.can_idle {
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

    /// Runs a command to its end. async-imap's own `fetch` and `search` read both a refusal and a closed
    /// connection as "nothing found", which would move the cursor past mail.
    async fn ask(
        &mut self,
        command: &str,
        limit: Duration,
        mut each: impl FnMut(&Response),
    ) -> Result<(), Fault> {
        let Self { mailbox, session, news, .. } = self;
        let exchange = async {
            let id = session.run_command(command).await?;
            loop {
                match session.read_response().await?.ok_or(Error::ConnectionLost)?.parsed() {
                    Response::Done { tag, status: Status::Ok, .. } if *tag == id => return Ok(()),
                    Response::Done { outcome, .. } => {
                        return Err(Error::No(outcome.information.as_deref().unwrap_or_default().into()));
                    }
                    Response::MailboxData(MailboxDatum::Exists(_)) => *news = true,
                    response => each(response),
                }
            }
        };
        within(mailbox, "reading the folder", limit, exchange).await
    }
}

impl Entry {
    /// Nothing for a change of flags, which is announced in the same form.
    fn of(attributes: &[AttributeValue<'_>]) -> Option<Self> {
        let (mut uid, mut size, mut arrived) = (None, 0, None);
        for attribute in attributes {
            match attribute {
                AttributeValue::Uid(it) => uid = Some(*it),
                AttributeValue::Rfc822Size(it) => size = *it as usize,
                AttributeValue::InternalDate(it) => {
                    let time = DateTime::parse_from_str(it.trim(), "%d-%b-%Y %H:%M:%S %z");
                    arrived = Some(time.map_or_else(|_| Utc::now(), |time| time.to_utc()));
                }
                _ => {}
            }
        }
        Some(Self { uid: uid?, size, arrived: arrived? })
    }
}

fn attributes<'r>(response: &'r Response<'_>) -> &'r [AttributeValue<'r>] {
    match response {
        Response::Fetch(_, attributes) => attributes,
        _ => &[],
    }
}

async fn connect(mailbox: &Mailbox) -> Result<Client<Stream>, Error> {
    let server = &mailbox.imap;
    let mut socket = TcpStream::connect((server.host.as_str(), server.port)).await?;
    if server.starttls {
        let mut plain = Client::new(socket);
        plain.read_response().await?.ok_or(Error::ConnectionLost)?;
        let upgrade = plain.run_command_and_check_ok("STARTTLS", None).await;
        upgrade.map_err(|_| Error::No("it does not offer STARTTLS".into()))?;
        socket = plain.into_inner();
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots.add_parsable_certificates(mailbox.extra_roots.iter().cloned());
    let tls = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let tls = tls.with_safe_default_protocol_versions().map_err(std::io::Error::other)?;
    let tls = tls.with_root_certificates(roots).with_no_client_auth();
    let name = server.host.clone().try_into().map_err(|_| Error::No("that is not a host name".into()))?;
    let mut client = Client::new(TlsConnector::from(Arc::new(tls)).connect(name, socket).await?);
    if !server.starttls {
        client.read_response().await?.ok_or(Error::ConnectionLost)?;
    }
    Ok(client)
}

async fn log_in(client: Client<Stream>, user: &str, key: Key) -> Result<Session<Stream>, Error> {
    match key {
        Key::Password(password) if user.is_ascii() && password.is_ascii() => {
            client.login(user, password).await
        }
        // LOGIN, which every server has, can carry only ASCII.
        Key::Password(password) => client.authenticate("PLAIN", Once(format!("\0{user}\0{password}"))).await,
        Key::AccessToken(token) => {
            client.authenticate("XOAUTH2", Once(format!("user={user}\x01auth=Bearer {token}\x01\x01"))).await
        }
    }
    .map_err(|(error, _)| error)
}

/// Answers the first challenge. A second one is a refusal's details, and wants an empty answer.
struct Once(String);

impl Authenticator for Once {
    type Response = String;

    fn process(&mut self, _: &[u8]) -> String {
        std::mem::take(&mut self.0)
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
    Err(Fault::retry(format!("IMAP server {}, {doing}: {why}", mailbox.imap)))
}
