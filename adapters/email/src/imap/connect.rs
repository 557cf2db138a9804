//! Reaches an IMAP server over TLS, and logs in.

use std::sync::Arc;

use async_imap::error::Error;
use async_imap::{Authenticator, Client, Session};
use rustls::crypto::aws_lc_rs;
use rustls::{ClientConfig, RootCertStore};
use steward_api::Fault;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::{COMMAND_LIMIT, within};
use crate::login::Key;
use crate::mailbox::Mailbox;

pub type Stream = TlsStream<TcpStream>;

pub async fn session(mailbox: &Mailbox) -> Result<Session<Stream>, Fault> {
    let key = mailbox.login.key(&mailbox.extra_roots).await?;
    let client = within(mailbox, "connecting", COMMAND_LIMIT, connect(mailbox)).await?;
    let session =
        within(mailbox, "logging in", COMMAND_LIMIT, log_in(client, &mailbox.login.user, key)).await;
    if session.is_err() {
        mailbox.login.turned_down().await;
    }
    session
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
