//! Whether a mail's From can be believed.

mod dkim;
mod results;

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};

use crate::config::{Dns, ResultsSource};
use crate::inbound::Letter;
use crate::mailbox::Mailbox;

/// A signature stays valid for ever, so an old mail could be sent again by anyone who has a copy.
const MAX_AGE: TimeDelta = TimeDelta::days(7);

/// Each text completes "Your mail could not be authenticated: …" for the sender.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Proven {
        /// If not, anyone with a copy can send it again under a new Message-ID.
        covers_message_id: bool,
    },
    Unproven(String),
    /// A key could not be looked up, and asking again later may settle it.
    NotYet(String),
}

pub struct Verifier {
    results: Option<ResultsSource>,
    keys: dkim::Keys,
}

impl Verifier {
    pub fn new(
        results: Option<ResultsSource>,
        dns: Dns,
        pinned: BTreeMap<String, String>,
    ) -> Result<Self, String> {
        Ok(Self { results, keys: dkim::Keys::new(dns, pinned)? })
    }
}

pub async fn verify(mailbox: &Mailbox, letter: &Letter, raw: &[u8], arrived: DateTime<Utc>) -> Verdict {
    if let Some(name) = letter.doubled_header {
        return Verdict::Unproven(format!("it has more than one {name} header"));
    }
    // Else whoever was sent a signed mail could pass it on to Steward as if it were meant for it.
    if !letter.recipients().any(|recipient| mailbox.receives(recipient)) {
        return Verdict::Unproven(format!("{} is in neither its To nor its Cc", mailbox.address));
    }
    if letter.date.is_some_and(|date| date < arrived - MAX_AGE) {
        return Verdict::Unproven(format!(
            "it is dated more than {} days before it arrived",
            MAX_AGE.num_days()
        ));
    }
    let Verifier { results, keys } = &mailbox.verifier;
    let domain = letter.from.domain();
    if results.as_ref().is_some_and(|source| results::vouch(source, &letter.authentication_results, domain)) {
        return Verdict::Proven { covers_message_id: dkim::all_cover_message_id(&letter.signatures) };
    }
    match keys.verify(letter, raw, arrived).await {
        Verdict::Unproven(why) if results.is_some() => {
            Verdict::Unproven(format!("the receiving server did not vouch for it, and {why}"))
        }
        verdict => verdict,
    }
}

/// DMARC's relaxed alignment: the same organisation's domain.
fn aligned(signer: &str, from_domain: &str) -> bool {
    let signer = signer.to_ascii_lowercase();
    signer == from_domain
        || psl::domain_str(&signer).is_some_and(|it| Some(it) == psl::domain_str(from_domain))
}

#[cfg(test)]
mod tests {
    use super::aligned;

    #[test]
    fn only_the_same_organisation_is_aligned() {
        assert!(aligned("Mail.Acme.co.uk", "acme.co.uk") && aligned("acme.com", "eu.acme.com"));
        for (signer, from) in
            [("co.uk", "acme.co.uk"), ("evil.co.uk", "acme.co.uk"), ("notacme.com", "acme.com")]
        {
            assert!(!aligned(signer, from), "{signer}");
        }
    }
}
