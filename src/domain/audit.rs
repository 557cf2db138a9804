//! The audit's chain: how a record is hashed, and what shows that a chain is whole.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::id::{ActionId, TaskId};

/// The part of a record that is never erased. It stands for its body by a salted digest.
#[derive(sqlx::FromRow)]
pub struct Header {
    pub at: DateTime<Utc>,
    pub kind: String,
    pub actor: String,
    pub subject: Option<String>,
    pub task: Option<TaskId>,
    pub action: Option<ActionId>,
    /// JSON, as the very text that is hashed.
    pub facts: String,
    pub digest: Option<Vec<u8>>,
}

#[derive(sqlx::FromRow)]
pub struct Record {
    pub seq: i64,
    #[sqlx(flatten)]
    pub header: Header,
    pub previous: Vec<u8>,
    pub hash: Vec<u8>,
    pub salt: Option<String>,
    /// JSON, as the very text that is digested.
    pub body: Option<String>,
}

/// A record's number and hash, which vouch for it and all before it.
#[derive(Clone, Debug, PartialEq, sqlx::FromRow)]
pub struct Head {
    pub seq: i64,
    pub hash: Vec<u8>,
}

impl Head {
    fn origin() -> Self {
        Self { seq: 0, hash: vec![0; 32] }
    }

    /// The head once this has been appended.
    pub fn then(&self, header: &Header) -> Self {
        let seq = self.seq + 1;
        Self { seq, hash: Sha256::digest(hashed(seq, header, &self.hash)).to_vec() }
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.seq, hex::encode(&self.hash))
    }
}

impl FromStr for Head {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            let (seq, hash) = text.trim_start_matches('\u{feff}').trim().split_once(':')?;
            let head = Self { seq: seq.parse().ok()?, hash: hex::decode(hash).ok()? };
            (head.seq >= 0 && head.hash.len() == 32).then_some(head)
        };
        read().ok_or_else(|| "a head is NUMBER:HASH, as `steward audit head` prints it".into())
    }
}

/// A record's exported line, up to its hash. Stored chains depend on every byte of this.
fn hashed(seq: i64, header: &Header, previous: &[u8]) -> String {
    format!(
        r#"{{"seq":{seq},"at":"{}","kind":{},"actor":{},"subject":{},"task":{},"action":{},"facts":{},"digest":{},"previous":"{}""#,
        header.at.to_rfc3339_opts(SecondsFormat::Micros, true),
        json!(header.kind),
        json!(header.actor),
        json!(header.subject),
        json!(header.task),
        json!(header.action),
        header.facts,
        json!(header.digest.as_ref().map(hex::encode)),
        hex::encode(previous),
    )
}

impl Record {
    /// One line of JSON, from which its hash and its digest can be worked out again.
    pub fn line(&self) -> String {
        let (start, hash) = (hashed(self.seq, &self.header, &self.previous), hex::encode(&self.hash));
        let body = self.body.as_deref().unwrap_or("null");
        format!(r#"{start},"hash":"{hash}","salt":{},"body":{body}}}"#, json!(self.salt))
    }

    pub fn is_erased(&self) -> bool {
        self.body.is_none() && self.header.digest.is_some()
    }
}

/// The facts of an `audit.erased` or `audit.pruned` record, which account for what is no longer there.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Removal {
    records: Vec<i64>,
    through: i64,
    /// That of the last record that was pruned.
    hash: Option<String>,
}

/// Checks a chain, one record at a time and in order.
pub struct Verifier {
    last: Head,
    erased: HashSet<i64>,
    erased_through: i64,
    kept: Option<Head>,
    verdict: Verdict,
}

#[derive(Default, serde::Serialize)]
pub struct Verdict {
    pub records: i64,
    pub erased: i64,
    pub pruned: i64,
    /// The first few, of `faults` in all.
    pub problems: Vec<String>,
    pub faults: usize,
}

impl Verifier {
    /// `kept` is a head that was noted earlier, somewhere else.
    pub fn new(removals: Vec<Removal>, kept: Option<Head>) -> Self {
        let (mut last, mut erased, mut erased_through) = (Head::origin(), HashSet::new(), 0);
        for Removal { records, through, hash } in removals {
            match hash {
                Some(hash) if through > last.seq => {
                    last = Head { seq: through, hash: hex::decode(hash).unwrap_or_default() }
                }
                Some(_) => {}
                None => erased_through = erased_through.max(through),
            }
            erased.extend(records);
        }
        let verdict = Verdict { pruned: last.seq, ..Verdict::default() };
        Self { last, erased, erased_through, kept, verdict }
    }

    pub fn check(&mut self, record: &Record) {
        let seq = record.seq;
        if seq > self.last.seq + 1 {
            self.fault(missing(self.last.seq + 1, seq - 1));
        } else if seq <= self.last.seq {
            self.fault(format!("record {seq} is there, though it is said to have been pruned"));
        } else if record.previous != self.last.hash {
            self.fault(format!("record {seq} does not follow from record {}: one was replaced", seq - 1));
        }
        let before = Head { seq: seq - 1, hash: record.previous.clone() };
        let salt = record.salt.as_deref().unwrap_or_default();
        let digest = record.body.as_ref().map(|body| Sha256::digest(format!("{salt}{body}")).to_vec());
        if before.then(&record.header).hash != record.hash {
            self.fault(format!("record {seq} was altered"));
        } else if record.is_erased() && (seq <= self.erased_through || self.erased.contains(&seq)) {
            self.verdict.erased += 1;
        } else if record.is_erased() {
            self.fault(format!("the body of record {seq} is gone, and no erasure is on record"));
        } else if digest != record.header.digest {
            self.fault(format!("the body of record {seq} was altered"));
        }
        self.verdict.records += 1;
        self.last = Head { seq, hash: record.hash.clone() };
        self.compare_kept();
    }

    /// `head` is where the database says that the chain ends.
    pub fn finish(mut self, head: &Head) -> Verdict {
        if head.seq > self.last.seq {
            self.fault(missing(self.last.seq + 1, head.seq));
        } else if *head != self.last {
            self.fault(format!("the chain does not end at the database's own head, {head}"));
        }
        match self.kept.take() {
            Some(kept) if kept.seq > self.last.seq => self.fault(format!(
                "the tail was cut: the chain ends at record {}, and the head that was kept is record {}",
                self.last.seq, kept.seq
            )),
            Some(kept) if kept.seq <= self.verdict.pruned && kept.seq > 0 => self.fault(format!(
                "the head that was kept vouches for nothing that is left: records up to {} have been pruned",
                self.verdict.pruned
            )),
            _ => {}
        }
        self.verdict
    }

    fn compare_kept(&mut self) {
        if let Some(kept) = self.kept.take_if(|kept| kept.seq == self.last.seq)
            && kept != self.last
        {
            self.fault(format!(
                "record {} is not the one that was kept: the chain was rewritten at or before it",
                kept.seq
            ));
        }
    }

    fn fault(&mut self, problem: String) {
        const MOST: usize = 20;
        self.verdict.faults += 1;
        self.verdict.problems.extend((self.verdict.faults <= MOST).then_some(problem));
    }
}

fn missing(from: i64, to: i64) -> String {
    if from == to {
        format!("record {from} was removed")
    } else {
        format!("records {from} to {to} were removed")
    }
}
