//! Hands one mail to the SMTP server, step by step, so that each failure says whether it may have left.

use std::time::Duration;

use lettre::address::Envelope;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::{AsyncSmtpConnection, Certificate, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::ClientId;
use steward_api::{Attempt, Fault};
use tokio::time::timeout;

use crate::address::Address;
use crate::login::Key;
use crate::mailbox::Mailbox;
use crate::text;

const STEP_LIMIT: Duration = Duration::from_secs(30);
/// RFC 5321 gives a server ten minutes to say whether it took a mail.
const VERDICT_LIMIT: Duration = Duration::from_secs(600);
const QUIT_LIMIT: Duration = Duration::from_secs(1);
/// Permanent by their number, yet about the login and not about the mail.
const LOGIN_CODES: [u16; 4] = [530, 534, 535, 538];

/// How far a send has got.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// What fails here would fail for any mail, and is the server's or the operator's to put right.
    Greeting,
    Envelope,
    Data,
}

pub async fn send(mailbox: &Mailbox, mail: &lettre::Message, attempt: &Attempt) -> Result<(), Fault> {
    let (mut server, bytes) = (announce(mailbox, mail.envelope()).await?, mail.formatted());
    step(mailbox, Stage::Envelope, "starting the mail", server.command(Data)).await?;
    attempt.depart()?;
    step(mailbox, Stage::Data, "sending the mail", server.message(&bytes)).await?;
    // The mail is taken, whatever becomes of the goodbye.
    let _ = timeout(QUIT_LIMIT, server.quit()).await;
    Ok(())
}

/// Asks whether the server would take a mail for this address, and sends none.
pub async fn would_take(mailbox: &Mailbox, recipient: &Address) -> Result<(), Fault> {
    let plain = |address: &Address| address.as_str().parse().map_err(Fault::refused);
    let envelope = Envelope::new(Some(plain(&mailbox.address)?), vec![plain(recipient)?]);
    let mut server = announce(mailbox, &envelope.map_err(Fault::refused)?).await?;
    let _ = timeout(QUIT_LIMIT, server.quit()).await;
    Ok(())
}

async fn announce(mailbox: &Mailbox, envelope: &Envelope) -> Result<AsyncSmtpConnection, Fault> {
    let mut server = open(mailbox).await?;
    let from = server.command(Mail::new(envelope.from().cloned(), Vec::new()));
    step(mailbox, Stage::Greeting, &format!("sending as {}", mailbox.address), from).await?;
    // One refused recipient ends the send, so a mail reaches all of them or none.
    for recipient in envelope.to() {
        let to = server.command(Rcpt::new(recipient.clone(), Vec::new()));
        step(mailbox, Stage::Envelope, &format!("sending to {recipient}"), to).await?;
    }
    Ok(server)
}

async fn open(mailbox: &Mailbox) -> Result<AsyncSmtpConnection, Fault> {
    let (mechanisms, secret) = match mailbox.login.key(&mailbox.extra_roots).await? {
        Key::Password(password) => (&[Mechanism::Plain, Mechanism::Login][..], password),
        Key::AccessToken(token) => (&[Mechanism::Xoauth2][..], token),
    };
    let mut server = step(mailbox, Stage::Greeting, "connecting", connect(mailbox)).await?;
    let credentials = Credentials::new(mailbox.login.user.clone(), secret);
    let login = step(mailbox, Stage::Greeting, "logging in", server.auth(mechanisms, &credentials)).await;
    if login.is_err() {
        mailbox.login.turned_down().await;
    }
    login.map(|_| server)
}

async fn connect(mailbox: &Mailbox) -> Result<AsyncSmtpConnection, Error> {
    let smtp = &mailbox.smtp;
    let mut tls = TlsParameters::builder(smtp.host.clone());
    for root in &mailbox.extra_roots {
        tls = tls.add_root_certificate(Certificate::from_der(root.to_vec())?);
    }
    let (tls, hello) = (tls.build_rustls()?, ClientId::Domain(mailbox.address.domain().into()));
    let at_once = (!smtp.starttls).then(|| tls.clone());
    let mut server =
        AsyncSmtpConnection::connect_tokio1((smtp.host.as_str(), smtp.port), None, &hello, at_once, None)
            .await?;
    if smtp.starttls {
        server.starttls(tls, &hello).await?;
    }
    Ok(server)
}

async fn step<T>(
    mailbox: &Mailbox,
    stage: Stage,
    doing: &str,
    exchange: impl Future<Output = Result<T, Error>>,
) -> Result<T, Fault> {
    let limit = if stage == Stage::Data { VERDICT_LIMIT } else { STEP_LIMIT };
    let (code, cause) = match timeout(limit, exchange).await {
        Ok(Ok(done)) => return Ok(done),
        Ok(Err(error)) => (error.status().map(u16::from), text::line(error)),
        Err(_) => (None, format!("no answer in {} seconds", limit.as_secs())),
    };
    let why = format!("SMTP server {}, {doing}: {cause}", mailbox.smtp);
    Err(match code {
        Some(code @ 500..) if stage != Stage::Greeting && !LOGIN_CODES.contains(&code) => Fault::Refused(why),
        None if stage == Stage::Data => Fault::Unknown(format!("{why}; it may have taken the mail")),
        _ => Fault::retry(why),
    })
}
