//! What `steward doctor` tries: both logins, a mail to the mailbox itself, and each person's address.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use chrono::Utc;
use steward_api::{Attempt, Call, Exam, Fault, Finding, Health, Needs};

use crate::address::Address;
use crate::config::Server;
use crate::imap::{self, Imap, Stored};
use crate::inbound::Letter;
use crate::mailbox::Mailbox;
use crate::outbound::{self, Body, Outgoing};
use crate::sender::{self, Verdict};
use crate::thread::OwnId;

const BETWEEN_LOOKS: Duration = Duration::from_millis(500);
const TEXT: &str =
    "`steward doctor` sent this to see whether mail comes back. Nothing answers it, and it can be deleted.";

pub struct Examiner {
    pub mailbox: Arc<Mailbox>,
    /// It is the one from which people are written to.
    pub is_default: bool,
}

#[async_trait]
impl Health for Examiner {
    async fn examine(&self, needs: &Needs, exam: &mut Exam) -> Result<(), Finding> {
        let mailbox = &*self.mailbox;
        let mut imap = Imap::open(mailbox).await.map_err(|it| self.shut_out(it, "imap", &mailbox.imap))?;
        let fix = "Set `folder` to a name that the server lists.";
        imap.examine(&mailbox.folder).await.map_err(Finding::fixed_by(fix))?;
        exam.pass(format!("{} is read at {}", mailbox.address, mailbox.imap));
        if (needs.may_call)("email.move", steward_api::Risk::Write) && !imap.offers("MOVE") {
            exam.fail(
                "the server does not offer MOVE",
                "Take email.move out of the grants, or use another server.",
            );
        }

        self.round_trip(&mut imap, exam).await?;
        for (person, address) in needs.people.iter().filter(|_| self.is_default) {
            match Address::parse(address) {
                Ok(address) => self.person(&mut imap, person, &address, exam).await?,
                Err(why) => exam.fail(why, format!("Correct `accounts` in {person}.md.")),
            }
        }
        Ok(())
    }
}

impl Examiner {
    async fn round_trip(&self, imap: &mut Imap<'_>, exam: &mut Exam) -> Result<(), Finding> {
        let (mailbox, until) = (&*self.mailbox, Instant::now() + exam.patience);
        let plain = self.send(&mailbox.address, 'p', until).await;
        let plain = plain.map_err(|fault| self.shut_out(fault, "smtp", &mailbox.smtp))?;
        exam.pass(format!("mail is sent through {}", mailbox.smtp));
        let tagged = match mailbox.address.tagged("doctor").filter(|_| mailbox.plus_addressing) {
            Some(address) => Some((self.send(&address, 't', until).await, address)),
            None => None,
        };

        let Some(mail) = arrival(imap, &plain, until).await? else {
            return Err(Finding::failure(
                format!(
                    "a mail to {} did not come to {} in {} seconds",
                    mailbox.address,
                    mailbox.folder,
                    exam.patience.as_secs()
                ),
                "Check that `address` leads to this login's mailbox, and that no filter moves its mail.",
            ));
        };
        match self.doubt_about(&mail).await {
            None => exam.pass("a mail to itself came back, with its sender authenticated"),
            // Many servers neither sign nor stamp what never leaves them, so people's own mail may still pass.
            Some((why, fix)) => exam.warn(format!("a mail to itself came back unauthenticated: {why}"), fix),
        }
        match tagged {
            Some((Ok(marker), address)) if arrival(imap, &marker, until).await?.is_some() => {
                exam.pass(format!("so did one to {address}"));
            }
            Some((_, address)) => exam.fail(
                format!("a mail to {address} did not come, and neither would replies to requests"),
                "Set `plus_addressing = false`, or have the server deliver NAME+TAG to NAME.",
            ),
            None => {}
        }
        Ok(())
    }

    /// Gives the marker in its subject. It is marked as automatic, so a listener passes over it.
    async fn send(&self, to: &Address, tag: char, deadline: Instant) -> Result<String, Fault> {
        let (mailbox, sent_at) = (&*self.mailbox, Utc::now());
        let marker = format!("{tag}{:023}", sent_at.timestamp_micros());
        let outgoing = Outgoing {
            mailbox,
            id: OwnId::opening(&marker),
            name: mailbox.bot.clone(),
            to: vec![to.clone()],
            reply_to: None,
            subject: format!("A test by steward doctor {marker}"),
            references: Vec::new(),
            body: Body::of_markdown(TEXT)?,
            files: &[],
        };
        let call = Call {
            actor: mailbox.bot.clone(),
            args: Default::default(),
            marker,
            pin: None,
            sent_at,
            receipt: None,
        };
        outgoing.send(&call, &Attempt { deadline, allows: Arc::new(|_| false) }).await?;
        Ok(call.marker)
    }

    /// Nothing is sent to them. Their latest mail, if there is one, shows whether a reply of theirs would count.
    async fn person(
        &self,
        imap: &mut Imap<'_>,
        person: &str,
        address: &Address,
        exam: &mut Exam,
    ) -> Result<(), Finding> {
        if let Err(fault) = outbound::would_take(&self.mailbox, address).await {
            exam.fail(
                fault,
                format!("Correct `accounts` in {person}.md, or let the server relay to that domain."),
            );
            return Ok(());
        }
        let taken = format!("the server takes mail for {person}");
        let Some(mail) = latest(imap, &format!("FROM {}", imap::string(address.as_str()))).await? else {
            let fix = format!("Have {person} write to {}, and run this again.", self.mailbox.address);
            exam.warn(
                format!("{taken}, but no mail of theirs is here to show that a reply would count"),
                fix,
            );
            return Ok(());
        };
        match self.doubt_about(&mail).await {
            None => exam.pass(format!("{taken}, and their latest is authenticated")),
            Some(_) if self.mailbox.token_suffices => {
                exam.pass(format!("{taken}, whose replies count by their token"))
            }
            Some((why, fix)) => exam.fail(format!("{person}'s latest mail would decide nothing: {why}"), fix),
        }
        Ok(())
    }

    /// Why its From is not believed, and what would change that.
    async fn doubt_about(&self, mail: &Stored) -> Option<(String, String)> {
        let letter = match mail.parse(|raw| Letter::read(raw, 0)).await.and_then(|it| {
            mail.whole.then_some(it).ok_or_else(|| "it is larger than `max_megabytes`".to_owned())
        }) {
            Ok(letter) => letter,
            Err(why) => return Some((why, "Run this again after a short, plain mail.".into())),
        };
        let sign = format!("Have {} sign its mail with DKIM", letter.from.domain());
        let stamp = letter
            .authentication_results
            .first()
            .and_then(|header| header.split([';', ' ']).find(|it| !it.is_empty()));
        let fix = match stamp.map(|id| if id.contains('=') { "topmost" } else { id }) {
            Some(id) => format!(
                "{sign}. Or, if {id:?} is your server's stamp on every mail, set `authentication_results` to it."
            ),
            None => format!("{sign}, or see `authentication_results` and `token_suffices`."),
        };
        match sender::verify(&self.mailbox, &letter, &mail.raw, mail.arrived).await {
            Verdict::Proven { .. } => None,
            Verdict::Unproven(why) => Some((why, fix)),
            Verdict::NotYet(why) => {
                Some((why, "Set `dns` to a resolver that answers, or pin the key in `dkim_keys`.".into()))
            }
        }
    }

    fn shut_out(&self, fault: Fault, key: &str, server: &Server) -> Finding {
        let why = fault.to_string();
        let fix = match &why {
            why if why.contains("no OAuth token") => format!(
                "Check the `oauth` keys. If the consent has ended, remove [email.{}] and run `steward connect email`.",
                self.mailbox.name
            ),
            why if why.contains("logging in") => {
                format!("Check `user` and its secret, and that the account may use {}.", key.to_uppercase())
            }
            why if why.contains("certificate") => {
                format!(
                    "Use the name in the certificate of {server}, and set `ca_file` if its authority is private."
                )
            }
            why if why.contains("connecting") => {
                format!(
                    "Check `{key}`: {key}s://HOST is for TLS from the start, and {key}://HOST for STARTTLS."
                )
            }
            _ => "Check that this login may send as `address`, and that the address exists.".into(),
        };
        Finding::failure(why, fix)
    }
}

/// It goes by the subject, since some services replace Message-IDs.
async fn arrival(imap: &mut Imap<'_>, marker: &str, until: Instant) -> Result<Option<Stored>, Finding> {
    loop {
        match latest(imap, &format!("SUBJECT {marker}")).await? {
            None if Instant::now() < until => tokio::time::sleep(BETWEEN_LOOKS).await,
            found => return Ok(found),
        }
    }
}

async fn latest(imap: &mut Imap<'_>, criteria: &str) -> Result<Option<Stored>, Finding> {
    let found = async {
        imap.examine(&imap.mailbox.folder).await?;
        let uid = imap.search(criteria).await?.pop();
        match imap.describe(uid.as_slice()).await?.pop() {
            Some(entry) => imap.fetch(&entry, imap.mailbox.max_bytes).await.map(Some),
            None => Ok(None),
        }
    };
    found.await.map_err(Finding::fixed_by::<Fault>("Try again, and see the IMAP server's log."))
}
