//! Follows a folder by UID, so that each mail is committed once and none holds up those behind it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;
use steward_api::{Arrival, Cursor, Fault, Inbox, Listener};

use super::arrival::{Delivery, Outcome};
use crate::imap::{Entry, Imap, readable};
use crate::mailbox::{Mailbox, Mailboxes};

/// How many of a folder's last mails are looked at to tell when its history ends.
const LATEST: usize = 200;
/// How far behind the newest mail a renumbered folder is read again.
const OVERLAP: TimeDelta = TimeDelta::days(1);

/// With the pauses below, a mail is put off for about half an hour.
const MAX_TRIES: u32 = 36;
const MAX_PUT_OFF: usize = 100;
/// Each try so far adds this to the pause before the next.
const PAUSE_STEP: Duration = Duration::from_secs(5);
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// How long new mail may have to wait for a round of tries.
const ROUND_LIMIT: Duration = Duration::from_secs(10);

pub struct Follower {
    pub mailbox: Arc<Mailbox>,
    pub all: Arc<Mailboxes>,
}

/// The cursor.
#[derive(Serialize, Deserialize)]
struct Position {
    validity: u32,
    /// Every mail below this UID is committed, put off, or history.
    next: u32,
    /// Mails to try again, by UID, with how often each has been tried.
    put_off: BTreeMap<u32, u32>,
    /// What arrived up to this time needs no reading if the folder is renumbered.
    horizon: DateTime<Utc>,
}

#[async_trait]
impl Listener for Follower {
    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, Fault> {
        let Mailbox { address, folder, .. } = &*self.mailbox;
        let name = format!("{address}/{folder}");
        let mut imap = Imap::open(&self.mailbox).await?;
        let now = Contents::since(&mut imap, 1).await?;
        let stored = inbox.cursor(&name).await?.map(serde_json::from_value::<Position>).transpose();
        let position =
            match stored.map_err(|error| Fault::Refused(format!("the cursor {name} is damaged: {error}")))? {
                Some(position) if position.validity == now.validity => position,
                Some(position) => Position::renumbered(&mut imap, now, position.horizon).await?,
                None => Position::at_end(&mut imap, now).await?,
            };
        let mut run = Run { follower: self, inbox, name, position };
        inbox.advance(run.cursor()).await?;

        run.take_new(&mut imap).await?;
        let mut backlog_end = Some(run.position.next);
        let mut last_round = Instant::now();
        loop {
            let put_off = &run.position.put_off;
            if backlog_end.take_if(|end| put_off.range(..*end).next().is_none()).is_some() {
                inbox.caught_up().await?;
            }
            let pause =
                put_off.values().min().map_or(Duration::MAX, |tries| MAX_PAUSE.min(PAUSE_STEP * *tries));
            let resting = put_off.is_empty();
            imap = imap.wait(pause.saturating_sub(last_round.elapsed())).await?;
            run.take_new(&mut imap).await?;
            if resting {
                last_round = Instant::now();
            } else if last_round.elapsed() >= pause {
                run.try_again(&mut imap).await?;
                last_round = Instant::now();
            }
        }
    }
}

/// What the followed folder holds from some UID on.
struct Contents {
    validity: u32,
    uids: Vec<u32>,
    /// Above all of them, and above those that have come and gone.
    next: u32,
}

impl Contents {
    async fn since(imap: &mut Imap<'_>, first: u32) -> Result<Self, Fault> {
        let numbering = imap.examine(&imap.mailbox.folder).await?;
        let mut uids = imap.search(&format!("UID {first}:*")).await?;
        // `n:*` takes in the last mail even when its UID is below n.
        uids.retain(|uid| *uid >= first);
        let next = uids.last().map_or(first, |last| last.saturating_add(1)).max(numbering.next);
        Ok(Self { validity: numbering.validity, uids, next })
    }
}

impl Position {
    /// For the first start, when all that is in the folder is history.
    async fn at_end(imap: &mut Imap<'_>, Contents { validity, uids, next }: Contents) -> Result<Self, Fault> {
        let latest = imap.describe(&uids[uids.len().saturating_sub(LATEST)..]).await?;
        let horizon = latest.iter().map(|mail| mail.arrived).fold(Utc::now() - OVERLAP, DateTime::max);
        Ok(Self { validity, next, put_off: BTreeMap::new(), horizon })
    }

    /// For a folder with new UIDs, in whatever order. All that is newer than the horizon is read again, and
    /// the keys of its events keep any from counting twice.
    async fn renumbered(imap: &mut Imap<'_>, now: Contents, horizon: DateTime<Utc>) -> Result<Self, Fault> {
        let recent = imap.describe(&now.uids).await?.into_iter().filter(|mail| mail.arrived > horizon);
        let put_off = recent.map(|mail| (mail.uid, 0)).collect();
        Ok(Self { validity: now.validity, next: now.next, put_off, horizon })
    }
}

/// One spell of listening. After a fault it is dropped, and the next starts from the committed cursor.
struct Run<'a> {
    follower: &'a Follower,
    inbox: &'a dyn Inbox,
    name: String,
    position: Position,
}

impl Run<'_> {
    fn cursor(&self) -> Cursor {
        Cursor { name: self.name.clone(), position: json!(self.position) }
    }

    /// Takes every mail that has not been tried yet, in order.
    async fn take_new(&mut self, imap: &mut Imap<'_>) -> Result<(), Fault> {
        let untried = self.position.put_off.iter().filter(|(_, tries)| **tries == 0);
        let mut uids: Vec<u32> = untried.map(|(uid, _)| *uid).collect();
        let now = Contents::since(imap, self.position.next).await?;
        if now.validity != self.position.validity {
            return Err(Fault::retry(format!("the folder {} has been renumbered", self.name)));
        }
        let some_are_gone = now.uids.len() < (now.next - self.position.next) as usize;
        if some_are_gone {
            self.take_moved().await?;
        }
        uids.extend(now.uids);
        for uid in uids {
            self.take(imap, uid).await?;
        }
        if self.position.next < now.next {
            self.position.next = now.next;
            self.inbox.advance(self.cursor()).await?;
        }
        Ok(())
    }

    /// Goes after mail that a tool may have moved away before it was taken. Its key keeps the rest from
    /// counting twice.
    async fn take_moved(&self) -> Result<(), Fault> {
        let Follower { mailbox, all } = self.follower;
        let mut imap = Imap::open(mailbox).await?;
        let (marked, horizon) = (format!("KEYWORD {}", mailbox.moved_mark()), self.position.horizon);
        for folder in imap.folders().await?.iter().filter(|folder| folder.listed != mailbox.folder) {
            let taken = async {
                imap.examine(&folder.listed).await?;
                for entry in imap.since(horizon + TimeDelta::seconds(1), &marked).await? {
                    let mail = imap.fetch(&entry, mailbox.max_bytes).await?;
                    let (Outcome::Settled(arrival) | Outcome::Unsettled(arrival)) =
                        Delivery { mailbox, folder: &folder.name, mail }.read(all).await;
                    self.inbox.accept(arrival, None).await?;
                }
                Ok(())
            };
            match taken.await {
                Err(Fault::Refused(why)) => tracing::debug!(why, "a folder was not searched for moved mail"),
                taken => taken?,
            }
        }
        Ok(())
    }

    /// Gives those that have had the fewest tries another, and otherwise keeps their order.
    async fn try_again(&mut self, imap: &mut Imap<'_>) -> Result<(), Fault> {
        let began = Instant::now();
        let mut waiting: Vec<_> = self.position.put_off.iter().map(|(uid, tries)| (*tries, *uid)).collect();
        waiting.sort_unstable();
        for (_, uid) in waiting.into_iter().take_while(|_| began.elapsed() < ROUND_LIMIT) {
            self.take(imap, uid).await?;
        }
        Ok(())
    }

    /// Commits the mail, or that it is put off, together with the cursor.
    async fn take(&mut self, imap: &mut Imap<'_>, uid: u32) -> Result<(), Fault> {
        let tries = self.position.put_off.remove(&uid).unwrap_or(0) + 1;
        self.position.next = self.position.next.max(uid.saturating_add(1));
        let read = match imap.describe(&[uid]).await.map(|mut entries| entries.pop()) {
            Ok(Some(entry)) => self.read(imap, &entry).await,
            Ok(None) => Ok(self.take_moved().await.map(|()| None)?),
            Err(fault) => Err(fault),
        };
        let (outcome, fault) = match read {
            Ok(outcome) => (outcome, None),
            // The mail itself may be what breaks the connection, so the next one starts behind it.
            Err(fault) => {
                let key = format!("{}/{}/{uid}", self.name, self.position.validity);
                let why = format!("mail {uid} in {} could not be fetched: {fault}", self.name);
                (Some(Outcome::Unsettled(Arrival::Skip { key, why })), Some(fault))
            }
        };
        let waiting = self.position.put_off.values().filter(|tries| **tries > 0).count();
        match outcome {
            Some(Outcome::Unsettled(_))
                if tries < MAX_TRIES && (waiting < MAX_PUT_OFF || fault.is_some()) =>
            {
                self.position.put_off.insert(uid, tries);
                self.inbox.advance(self.cursor()).await?;
            }
            Some(Outcome::Settled(arrival) | Outcome::Unsettled(arrival)) => {
                self.inbox.accept(arrival, Some(self.cursor())).await?;
            }
            None => self.inbox.advance(self.cursor()).await?,
        }
        fault.map_or(Ok(()), Err)
    }

    /// Nothing for old mail that has only been moved out and back.
    async fn read(&mut self, imap: &mut Imap<'_>, entry: &Entry) -> Result<Option<Outcome>, Fault> {
        let Follower { mailbox, all } = self.follower;
        if entry.has(&mailbox.moved_mark()) && entry.arrived <= self.position.horizon {
            return Ok(None);
        }
        let mail = imap.fetch(entry, mailbox.max_bytes).await?;
        if self.position.put_off.is_empty() {
            self.position.horizon = self.position.horizon.max(entry.arrived.min(Utc::now()) - OVERLAP);
        }
        Ok(Some(Delivery { mailbox, folder: &readable(&mailbox.folder), mail }.read(all).await))
    }
}
