//! `steward audit`: lists, exports, verifies and erases.

use std::io::{BufWriter, ErrorKind, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use chrono::{DateTime, NaiveDate, NaiveTime, SecondsFormat, Utc};
use clap::{Args, Subcommand};
use serde_json::{Map, Value, json};

use super::output::Output;
use super::session::Session;
use crate::domain::audit::{Head, Record};
use crate::domain::id::{ApprovalId, GrantId, MemoryId, TokenId};
use crate::domain::mistake::unknown;
use crate::domain::team::OPERATOR;
use crate::domain::text::{brief, one_line};
use crate::domain::units::Span;
use crate::store::{AuditFilter, Store};

const FAMILIES: [&str; 12] = [
    "ruling",
    "action",
    "approval",
    "grant",
    "definition",
    "routine",
    "settings",
    "memory",
    "token",
    "retention",
    "backup",
    "audit",
];

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Subcommand)]
enum Verb {
    /// Print the latest record's number and hash, to be kept elsewhere
    Head,
    /// Check that no record was altered or removed
    Verify {
        /// A head that was kept elsewhere, which also shows a cut tail or a rewritten chain
        #[arg(long, value_name = "NUMBER:HASH")]
        head: Option<Head>,
    },
    /// Erase the bodies of the records that match, for good. The chain stays whole.
    Erase {
        #[command(flatten)]
        filter: Filter,
        /// Why, which stays on record
        #[arg(long)]
        reason: String,
    },
}

#[derive(Args, Default, PartialEq)]
struct Filter {
    /// Only records about T-3, X-9, A-17, G-4, M-5, K-2 or the definition with this name
    about: Option<String>,
    /// A kind such as ruling.deny, or a family such as approval; any of several
    #[arg(long, value_delimiter = ',')]
    kind: Vec<String>,
    /// Only what this agent or person did
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// A tool such as github.merge, or a family such as github
    #[arg(long)]
    tool: Option<String>,
    /// A time ago such as 2h, a date in UTC, or an RFC 3339 time
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// The same; records from then on are left out
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Only records after the one with this number
    #[arg(long, value_name = "NUMBER")]
    after: Option<u64>,
    /// Only so many of the latest
    #[arg(long, value_name = "COUNT")]
    last: Option<u32>,
}

pub async fn run(session: &Session, options: Options, output: Output) -> Result<ExitCode> {
    let store = session.runtime.store();
    while store.seal().await? {}
    let now = store.begin("audit.read").await?.now;
    match options.verb {
        None => list(store, &options.filter.read(now)?, output).await,
        Some(_) if options.filter != Filter::default() => {
            bail!("`head` and `verify` take no filter, and that of `erase` comes after the word")
        }
        Some(Verb::Head) => {
            let head = store.begin("audit.read").await?.audit_head().await?.to_string();
            Ok(output.print(&head, &json!({ "head": head })))
        }
        Some(Verb::Verify { head }) => verify(store, head, output).await,
        Some(Verb::Erase { filter, .. }) if filter == Filter::default() => {
            bail!("say which records to erase, such as `X-9` or `--until 2027-01-01`")
        }
        Some(Verb::Erase { filter, reason }) => {
            let (mut tx, cleaner) =
                (store.begin("audit.erase").await?, session.runtime.ledger.tools.cleaner());
            let count = tx.erase_bodies(&filter.read(now)?, OPERATOR, &brief(&cleaner.text(reason))).await?;
            tx.commit().await?;
            Ok(output.print(&format!("Bodies erased: {count}."), &json!({ "erased": count })))
        }
    }
}

async fn list(store: &Store, filter: &AuditFilter, output: Output) -> Result<ExitCode> {
    let (mut out, mut written) = (BufWriter::new(std::io::stdout()), Ok(()));
    let write = |record: &Record| {
        written = writeln!(out, "{}", if output.json { record.line() } else { words(record) });
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    store.read_audit(filter, write).await?;
    match written.and_then(|()| out.flush()) {
        // A reader that has gone wants no more, but an export must not end early unnoticed.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write the records"),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn words(record: &Record) -> String {
    let header = &record.header;
    let object = |text: &str| serde_json::from_str::<Map<String, Value>>(text).unwrap_or_default();
    let (facts, body) = (object(&header.facts), object(record.body.as_deref().unwrap_or_default()));
    let start = [record.seq.to_string(), header.at.to_rfc3339_opts(SecondsFormat::Secs, true)];
    let ids = [header.subject.clone(), header.task.map(String::from), header.action.map(String::from)];
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let facts = facts.iter().map(|(key, value)| format!("{key}={}", brief(&plain(value))));
    let note = body.get("note").or(body.get("reason")).map(|note| format!("- {}", brief(&plain(note))));
    let parts = start.into_iter().chain([header.kind.clone(), header.actor.clone()]);
    let parts = parts.chain(ids.into_iter().flatten()).chain(facts).chain(note);
    one_line(&Vec::from_iter(parts.chain(record.is_erased().then(|| "(erased)".into()))).join(" "))
}

async fn verify(store: &Store, kept: Option<Head>, output: Output) -> Result<ExitCode> {
    let vouched = match &kept {
        Some(kept) => format!("It holds the head that was kept, record {}.", kept.seq),
        None => {
            "Only --head, with a head that was kept elsewhere, shows a cut tail or a rewritten chain.".into()
        }
    };
    let (verdict, head) = store.verify_audit(kept).await?;
    let mut data = json!(verdict);
    (data["ok"], data["head"]) = (json!(verdict.faults == 0), json!(head.to_string()));
    if verdict.faults == 0 {
        let text = format!(
            "The chain is whole. Records: {}; with an erased body: {}; pruned before them: {}.\nHead: {head}\n{vouched}",
            verdict.records, verdict.erased, verdict.pruned
        );
        return Ok(output.print(&text, &data));
    }
    if output.json {
        output.print("", &data);
    }
    let more = Some(verdict.faults - verdict.problems.len()).filter(|more| *more > 0);
    let lines = verdict.problems.into_iter().chain(more.map(|more| format!("and {more} more")));
    Ok(Output { json: false }
        .fail(&format!("The chain is broken:\n- {}", Vec::from_iter(lines).join("\n- "))))
}

impl Filter {
    fn read(self, now: DateTime<Utc>) -> Result<AuditFilter> {
        let tidy = |name: &str| name.trim().trim_end_matches(".*").to_lowercase();
        let kinds: Vec<_> = self.kind.iter().map(|kind| tidy(kind)).collect();
        let mut families = kinds.iter().filter_map(|kind| kind.split('.').next());
        if let Some(family) = families.find(|family| !FAMILIES.contains(family)) {
            bail!(unknown("kind", family, FAMILIES));
        }
        let about = self.about.as_deref().map(str::trim);
        let (task, action) = (about.and_then(|it| it.parse().ok()), about.and_then(|it| it.parse().ok()));
        Ok(AuditFilter {
            subject: about.filter(|_| task.is_none() && action.is_none()).map(subject),
            task,
            action,
            kinds,
            actor: self.actor.as_deref().map(tidy),
            tool: self.tool.as_deref().map(tidy),
            since: self.since.map(|text| moment(&text, now)).transpose()?,
            until: self.until.map(|text| moment(&text, now)).transpose()?,
            after: self.after.map(|after| after.try_into().unwrap_or(i64::MAX)),
            last: self.last.map(i64::from),
        })
    }
}

fn subject(typed: &str) -> String {
    let id = typed.parse::<ApprovalId>().map(String::from);
    let id = id.or_else(|_| typed.parse::<GrantId>().map(String::from));
    let id = id.or_else(|_| typed.parse::<MemoryId>().map(String::from));
    let id = id.or_else(|_| typed.parse::<TokenId>().map(String::from));
    // The files of skills keep their letter case.
    id.unwrap_or_else(|_| if typed.contains('/') { typed.into() } else { typed.to_lowercase() })
}

fn moment(text: &str, now: DateTime<Utc>) -> Result<DateTime<Utc>> {
    let text = text.trim();
    let ago = || text.trim_end_matches(" ago").parse().ok().map(|Span(ago)| now - ago);
    let day = || text.parse::<NaiveDate>().ok().map(|day| day.and_time(NaiveTime::MIN).and_utc());
    let moment = text.parse().ok().or_else(day).or_else(ago);
    moment.with_context(|| {
        format!("`{text}` is not a time; write `2h`, `2027-01-31` or `2027-01-31T09:00:00Z`")
    })
}
