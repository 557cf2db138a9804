//! A mail that somebody is writing. Awaiting it sends it.

use std::pin::Pin;

use mail_auth::common::crypto::{RsaKey, Sha256};
use mail_auth::common::headers::HeaderWriter;
use mail_auth::dkim::DkimSigner;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use super::wire::{self, Imap};
use super::{DOMAIN, setting};
use crate::support::{eventually, unique};

/// What a large provider's signature covers.
const USUALLY_SIGNED: &[&str] =
    &["From", "To", "Cc", "Subject", "Date", "Message-ID", "In-Reply-To", "References"];

#[must_use = "a draft is sent by awaiting it"]
#[derive(Clone)]
pub struct Draft {
    bot: String,
    from: String,
    to: String,
    headers: Vec<(String, String)>,
    body: String,
    /// Each with its headers.
    parts: Vec<String>,
    signer: Option<&'static str>,
    signed: &'static [&'static str],
    limits_length: bool,
}

impl Draft {
    pub(super) fn new(bot: &str, from: &str, to: &str, subject: &str, body: &str) -> Self {
        let (bot, from, to, body) = (bot.into(), from.to_owned(), to.to_owned(), body.into());
        let headers = [
            ("From", format!("Someone <{from}>")),
            ("To", to.clone()),
            ("Subject", subject.into()),
            ("Date", chrono::Utc::now().to_rfc2822()),
            ("Message-ID", format!("<{}@client.test>", unique("m"))),
            ("MIME-Version", "1.0".into()),
            ("Content-Type", "text/plain; charset=utf-8".into()),
        ];
        let headers = headers.map(|(name, value)| (name.into(), value)).into();
        Self {
            bot,
            from,
            to,
            headers,
            body,
            parts: Vec::new(),
            signer: Some(DOMAIN),
            signed: USUALLY_SIGNED,
            limits_length: false,
        }
    }

    /// Sets a header, in place of any of that name. The mail still goes to the bot.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.retain(|(it, _)| it != name);
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn attach(self, name: &str, media_type: &str, bytes: &[u8]) -> Self {
        self.part(
            &format!("Content-Type: {media_type}\r\nContent-Disposition: attachment; filename=\"{name}\""),
            bytes,
        )
    }

    /// A picture within the text.
    pub fn embed(self, name: &str, bytes: &[u8]) -> Self {
        self.part(&format!("Content-Type: image/png; name={name}\r\nContent-ID: <{name}>"), bytes)
    }

    fn part(mut self, headers: &str, bytes: &[u8]) -> Self {
        let line = |bytes: &[u8]| bytes.iter().map(|byte| format!("={byte:02X}")).collect::<String>();
        let encoded = bytes.chunks(24).map(line).collect::<Vec<_>>().join("=\r\n");
        self.parts
            .push(format!("{headers}\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n{encoded}\r\n"));
        self.header("Content-Type", "multipart/mixed; boundary=part")
    }

    pub fn unsigned(self) -> Self {
        Self { signer: None, ..self }
    }

    pub fn signed_by(self, domain: &'static str) -> Self {
        Self { signer: Some(domain), ..self }
    }

    pub fn signing_only(self, signed: &'static [&'static str]) -> Self {
        Self { signed, ..self }
    }

    /// Signs with `l=`, which lets anyone append to the body.
    pub fn signing_a_length(self) -> Self {
        Self { limits_length: true, ..self }
    }

    /// The mail as it leaves the sender's server.
    pub fn raw(&self) -> String {
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut body: String = self.body.lines().map(|line| format!("{line}\r\n")).collect();
        if !self.parts.is_empty() {
            let parts = self.parts.join("--part\r\n");
            body = format!(
                "--part\r\nContent-Type: text/plain; charset=utf-8\r\n\r\n{body}--part\r\n{parts}--part--\r\n"
            );
        }
        let mail = format!("{headers}\r\n{body}");
        let Some(domain) = self.signer else { return mail };
        let key = PrivateKeyDer::from_pem_file(setting("DKIM_KEY")).unwrap();
        let signer = DkimSigner::from_key(RsaKey::<Sha256>::from_key_der(key).unwrap())
            .domain(domain)
            .selector("test")
            .headers(self.signed.iter().copied())
            .body_length(self.limits_length);
        signer.sign(mail.as_bytes()).unwrap().to_header() + mail.as_str()
    }
}

impl IntoFuture for Draft {
    type Output = ();
    type IntoFuture = Pin<Box<dyn Future<Output = ()> + Send>>;

    /// Sends it through Postfix, and returns once it is in the bot's mailbox.
    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let queue_id = wire::submit(&self.from, &self.to, &self.raw()).await;
            let criteria = format!("HEADER Received {queue_id} FROM {}", self.from);
            let mut imap = Imap::login(&self.bot).await;
            eventually("a mail to reach the bot", async move || imap.search(&criteria).await.pop()).await;
        })
    }
}
