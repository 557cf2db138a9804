//! DKIM, held to what proves that this sender wrote this mail to this recipient.

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use mail_auth::common::crypto::Algorithm;
use mail_auth::common::parse::TxtRecordParser;
use mail_auth::common::verify::DomainKey;
use mail_auth::dkim::Signature;
use mail_auth::hickory_resolver::config::{NameServerConfig, ResolverConfig, ResolverOpts};
use mail_auth::hickory_resolver::proto::op::ResponseCode;
use mail_auth::{
    AuthenticatedMessage, DkimResult, DnsError, Error, MessageAuthenticator, Parameters, ResolverCache, Txt,
};
use mail_parser::MessageParser;

use super::{Verdict, aligned};
use crate::config::Dns;
use crate::inbound::Letter;
use crate::text;

/// The mail behind this one waits while its keys are looked up.
const LOOK_UP_LIMIT: Duration = Duration::from_secs(3);
const MAX_SIGNATURES: usize = 4;

/// Public keys: the pinned ones, then those in DNS.
pub struct Keys {
    pinned: HashMap<Box<str>, Txt>,
    dns: Dns,
    resolver: OnceLock<MessageAuthenticator>,
}

impl Keys {
    pub fn new(dns: Dns, records: BTreeMap<String, String>) -> Result<Self, String> {
        let pinned = records.into_iter().map(|(name, record)| {
            let full_name = format!("{}.", name.trim_end_matches('.').to_ascii_lowercase());
            if !full_name.contains("._domainkey.") {
                return Err(format!("`dkim_keys`: write `{name}` as SELECTOR._domainkey.DOMAIN"));
            }
            let key = DomainKey::parse(record.as_bytes()).map_err(|error| {
                format!("`dkim_keys`: `{name}` is not a record such as \"v=DKIM1; k=rsa; p=…\": {error}")
            })?;
            Ok((full_name.into(), key.into()))
        });
        Ok(Self { pinned: pinned.collect::<Result<_, _>>()?, dns, resolver: OnceLock::new() })
    }

    pub async fn verify(&self, letter: &Letter, raw: &[u8], arrived: DateTime<Utc>) -> Verdict {
        let domain = letter.from.domain();
        let unsigned = format!("it has no DKIM signature of {domain}");
        if !letter.signatures.iter().any(|signature| aligned(&signature.d, domain)) {
            return Verdict::Unproven(unsigned);
        }
        // The parser that read the mail also finds what is verified, so that the two cannot disagree.
        let Some(parsed) = MessageParser::new().parse(raw) else { return Verdict::Unproven(unsigned) };
        let mut mail = AuthenticatedMessage::from_parsed(&parsed, raw, true);
        let usable = |signature: &Signature| flaw(signature, letter, &mail.headers, arrived);
        let ours = letter.signatures.iter().filter(|signature| aligned(&signature.d, domain));
        let first_flaw = ours.filter_map(usable).next();
        mail.dkim_headers.retain(|it| aligned(&it.header.d, domain) && usable(&it.header).is_none());
        mail.dkim_headers.truncate(MAX_SIGNATURES);
        if mail.dkim_headers.is_empty() {
            return Verdict::Unproven(
                first_flaw.map_or(unsigned, |flaw| format!("its DKIM signature {flaw}")),
            );
        }
        for signature in mail.dkim_headers.iter_mut().map(|it| &mut it.header) {
            // Expiry was judged by when the mail arrived, and the other two only cause more look-ups.
            (signature.x, signature.r, signature.atps) = (0, false, None);
        }
        self.check(&mail, domain).await
    }

    async fn check(&self, mail: &AuthenticatedMessage<'_>, domain: &str) -> Verdict {
        let not_yet = |cause: &dyn std::fmt::Display| {
            tracing::warn!(domain, cause = text::line(cause), "a DKIM key could not be looked up");
            Verdict::NotYet(format!("the DKIM key of {domain} could not be looked up"))
        };
        let resolver = match self.resolver() {
            Ok(resolver) => resolver,
            Err(why) => return not_yet(&why),
        };
        let verifying = resolver.verify_dkim(Parameters::new(mail).with_txt_cache(self));
        let Ok(outputs) = tokio::time::timeout(LOOK_UP_LIMIT, verifying).await else {
            return not_yet(&"no answer");
        };
        let mut verdict =
            Verdict::Unproven("its DKIM signature does not match: was it changed on the way?".into());
        for output in &outputs {
            match (output.result(), output.signature()) {
                (DkimResult::Pass, Some(signature)) => {
                    return Verdict::Proven { covers_message_id: covers(signature, "Message-ID") };
                }
                (DkimResult::TempError(error), _) => verdict = not_yet(error),
                (DkimResult::PermError(_), _) if matches!(verdict, Verdict::Unproven(_)) => {
                    verdict = Verdict::Unproven(format!(
                        "the key for its DKIM signature of {domain} was not found"
                    ));
                }
                _ => {}
            }
        }
        verdict
    }

    fn resolver(&self) -> Result<&MessageAuthenticator, String> {
        if let Some(resolver) = self.resolver.get() {
            return Ok(resolver);
        }
        let asking = |servers| {
            MessageAuthenticator::new(ResolverConfig::from_name_servers(servers), ResolverOpts::default())
        };
        let resolver = match self.dns {
            Dns::System => MessageAuthenticator::new_system_conf(),
            Dns::Off => asking(Vec::new()),
            Dns::Resolver(address) => {
                let mut server = NameServerConfig::udp_and_tcp(address.ip());
                server.connections.iter_mut().for_each(|connection| connection.port = address.port());
                asking(vec![server])
            }
        };
        resolver.map(|resolver| self.resolver.get_or_init(|| resolver)).map_err(|error| error.to_string())
    }
}

/// Why the signature would prove too little even if it matched.
fn flaw(
    signature: &Signature,
    letter: &Letter,
    headers: &[(&[u8], &[u8])],
    arrived: DateTime<Utc>,
) -> Option<String> {
    // A name written as `Cc :` is read as Cc, yet no signature is taken over it.
    let signable = |name: &str| headers.iter().any(|(it, _)| it.eq_ignore_ascii_case(name.as_bytes()));
    if signature.l != 0 {
        Some("covers only a part of the body (l=)".into())
    } else if signature.a == Algorithm::RsaSha1 {
        Some("uses SHA-1".into())
    } else if signature.x != 0 && signature.x < arrived.timestamp().unsigned_abs() {
        Some("had expired when it arrived".into())
    } else {
        let left_out = letter.vital_headers.iter().find(|name| !covers(signature, name) || !signable(name));
        left_out.map(|name| format!("leaves out the {name} header"))
    }
}

fn covers(signature: &Signature, name: &str) -> bool {
    signature.h.iter().any(|signed| signed.eq_ignore_ascii_case(name))
}

pub fn all_cover_message_id(signatures: &[Signature]) -> bool {
    signatures.iter().all(|signature| covers(signature, "Message-ID"))
}

/// mail-auth asks its cache before DNS, which is how keys are pinned. The resolver has a cache of its own.
impl ResolverCache<Box<str>, Txt> for Keys {
    fn get<Q>(&self, name: &Q) -> Option<Txt>
    where
        Box<str>: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let absent = || Txt::Error(Error::Dns(DnsError::RecordNotFound(ResponseCode::NXDomain)));
        self.pinned.get(name).cloned().or_else(|| matches!(self.dns, Dns::Off).then(absent))
    }

    fn remove<Q>(&self, _: &Q) -> Option<Txt>
    where
        Box<str>: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        None
    }

    fn insert(&self, _: Box<str>, _: Txt, _: Instant) {}
}
