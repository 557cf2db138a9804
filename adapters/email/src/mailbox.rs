//! The configured mailboxes, checked and ready for use.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use steward_api::Host;

use crate::address::Address;
use crate::config::{Config, Server};
use crate::login::Login;
use crate::sender::Verifier;
use crate::text;

const DEFAULT_MAX_MEGABYTES: u8 = 25;

pub struct Mailbox {
    pub name: String,
    /// What people call the bot.
    pub bot: String,
    pub address: Address,
    aliases: Vec<Address>,
    pub imap: Server,
    pub smtp: Server,
    pub login: Login,
    /// Trusted beside the system's own.
    pub extra_roots: Vec<CertificateDer<'static>>,
    pub folder: String,
    pub plus_addressing: bool,
    pub token_suffices: bool,
    pub verifier: Verifier,
    pub max_bytes: usize,
    pub attachment_limit: usize,
}

impl Mailbox {
    fn new(name: &str, config: Config, host: &mut Host) -> Result<Self, String> {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err("a mailbox's name may hold only letters, digits, `-` and `_`".into());
        }
        let folder = config.folder.filter(|folder| !folder.eq_ignore_ascii_case("INBOX"));
        let folder = folder.unwrap_or_else(|| "INBOX".into());
        if folder.is_empty() || !folder.chars().all(|c| c == ' ' || c.is_ascii_graphic()) {
            return Err("`folder` must be the name that the IMAP server lists, which is in ASCII".into());
        }
        let extra_roots =
            config.ca_file.map(|file| read_roots(&host.path(&file))).transpose()?.unwrap_or_default();
        let user = config.user.unwrap_or_else(|| config.address.to_string());
        Ok(Self {
            name: name.into(),
            bot: host.name().into(),
            login: Login::new(&format!("email.{name}"), user, config.password, config.oauth, host)?,
            address: config.address,
            aliases: config.aliases,
            imap: config.imap,
            smtp: config.smtp,
            extra_roots,
            folder,
            plus_addressing: config.plus_addressing.unwrap_or(true),
            token_suffices: config.token_suffices,
            verifier: Verifier::new(config.authentication_results, config.dns, config.dkim_keys)?,
            max_bytes: usize::from(config.max_megabytes.map_or(DEFAULT_MAX_MEGABYTES, Into::into)) << 20,
            attachment_limit: host.attachment_limit,
        })
    }

    /// The display name for what this agent says.
    pub fn signature(&self, speaker: Option<&str>) -> String {
        let speaker = speaker.filter(|speaker| *speaker != self.bot);
        speaker.map_or_else(|| self.bot.clone(), |speaker| format!("{speaker} via {}", self.bot))
    }

    /// The keyword on mail that a tool has taken out of the followed folder.
    pub fn moved_mark(&self) -> String {
        format!("Steward-{}", self.name)
    }

    pub fn receives(&self, address: &Address) -> bool {
        self.address.receives(address) || self.aliases.iter().any(|alias| alias.receives(address))
    }
}

fn read_roots(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let problem = |cause: &dyn fmt::Display| format!("`ca_file` {}: {cause}", file.display());
    let roots = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let roots = roots.map_err(|error| problem(&error))?;
    match RootCertStore::empty().add_parsable_certificates(roots.clone()) {
        (1.., 0) => Ok(roots),
        _ => Err(problem(&"it must hold certificates in PEM form")),
    }
}

pub struct Mailboxes {
    all: Vec<Arc<Mailbox>>,
    /// The one that sends new mail. Answers leave from the mailbox that their thread is in.
    pub default: Arc<Mailbox>,
}

impl Mailboxes {
    pub fn new(configs: BTreeMap<String, Config>, host: &mut Host) -> Result<Self, String> {
        let alone = configs.len() == 1;
        let (mut all, mut defaults) = (Vec::<Arc<Mailbox>>::new(), Vec::new());
        for (name, config) in configs {
            let is_default = alone || config.default;
            let mailbox =
                Arc::new(Mailbox::new(&name, config, host).map_err(|why| format!("[email.{name}]: {why}"))?);
            if let Some(twin) =
                all.iter().find(|it| it.address == mailbox.address && it.folder == mailbox.folder)
            {
                return Err(format!(
                    "[email.{name}] reads the same folder as [email.{}]: remove one",
                    twin.name
                ));
            }
            defaults.extend(is_default.then(|| mailbox.clone()));
            all.push(mailbox);
        }
        match defaults.as_slice() {
            [default] => Ok(Self { default: default.clone(), all }),
            _ if all.is_empty() => Err("[email] has no mailbox: add a section such as [email.main]".into()),
            _ => Err("set `default = true` in exactly one [email.NAME] section, the one that sends new mail"
                .into()),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Mailbox>> {
        self.all.iter()
    }

    pub fn named(&self, name: &str) -> Result<&Arc<Mailbox>, String> {
        let found = self.iter().find(|mailbox| mailbox.name == name);
        found.ok_or_else(|| {
            format!("the mailbox [email.{}] is not configured; there is {self}", text::line(name))
        })
    }
}

impl fmt::Display for Mailboxes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = self.iter().map(|mailbox| format!("{} ({})", mailbox.name, mailbox.address));
        f.write_str(&each.collect::<Vec<_>>().join(", "))
    }
}
