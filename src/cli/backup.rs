//! `steward backup` and `steward restore`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use chrono_tz::UTC;
use clap::Args;
use serde_json::json;
use sqlx::postgres::PgConnectOptions;

use super::archive::{Part, Reader, Writer};
use super::output::Output;
use super::session::{Session, with_database};
use crate::domain::wording::time;
use crate::node::Setup;
use crate::store::{Contents, Refill, Snapshot};

#[derive(Args)]
pub struct Restore {
    /// What `steward backup` wrote, or - for the standard input
    #[arg(required_unless_present = "in_place")]
    file: Option<PathBuf>,
    /// Steward was stopped before the backup and has not run since, so go on with no pause
    #[arg(long)]
    moved: bool,
    /// Load nothing: the database has been put back by other means, such as a snapshot
    #[arg(long, conflicts_with_all = ["file", "moved"])]
    in_place: bool,
}

pub async fn backup(config: &Path, file: &Path, output: Output) -> Result<ExitCode> {
    if file == "-" {
        ensure!(!io::stdout().is_terminal(), "a backup is not text: name a file, or redirect the output");
        let saving =
            with_database(config, async |setup, database| save(&setup, database, io::stdout()).await);
        return saving.await.map(|_| ExitCode::SUCCESS);
    }
    let cannot_write = || format!("cannot write {}", file.display());
    let is_file = file.metadata().ok().is_none_or(|it| it.is_file());
    ensure!(is_file, "{} is not a file: name one, or - for the standard output", file.display());
    ensure!(may_replace(file), "{} is no backup, so it is not replaced: name another file", file.display());
    let folder = std::path::absolute(file)?.parent().with_context(cannot_write)?.to_owned();
    // Only its owner can read it, and it gets its name once it is whole.
    let draft = tempfile::NamedTempFile::new_in(&folder).with_context(cannot_write)?;
    let saving = with_database(config, async |setup, database| save(&setup, database, draft.as_file()).await);
    let (contents, keys) = saving.await?;
    draft.as_file().sync_all().with_context(cannot_write)?;
    let bytes = draft.persist(file).with_context(cannot_write)?.metadata()?.len();
    File::open(folder)?.sync_all()?;

    let with_keys: String = keys.iter().map(|channel| format!(" and the keys of {channel}")).collect();
    let text =
        format!("{} holds the database as of {}{with_keys}.", file.display(), time(contents.taken_at, UTC));
    Ok(output
        .print(&text, &json!({ "file": file, "bytes": bytes, "taken_at": contents.taken_at, "keys": keys })))
}

fn may_replace(path: &Path) -> bool {
    let Ok(file) = File::open(path) else { return !path.exists() };
    file.metadata().is_ok_and(|it| it.len() == 0) || Reader::new(file).open().is_ok()
}

/// Also gives the channels whose keys it has saved.
async fn save(
    setup: &Setup,
    database: PgConnectOptions,
    file: impl Write,
) -> Result<(Contents, Vec<&'static str>)> {
    let (mut snapshot, contents) = Snapshot::take(database).await?;
    let (mut writer, mut saved) = (Writer::new(file, &contents)?, Vec::new());
    for table in &contents.tables {
        snapshot.read(table, |batch| writer.rows(table, batch)).await?;
    }
    for (channel, keys) in setup.keys() {
        let files = keys.export()?;
        files.iter().try_for_each(|(path, bytes)| writer.key(channel, path, bytes))?;
        match files.is_empty() {
            true => eprintln!("warning: this machine has no keys of {channel}, so the backup has none"),
            false => saved.push(channel),
        }
    }
    writer.finish().map(|()| (contents, saved))
}

pub async fn restore(options: Restore, config: &Path, output: Output) -> Result<ExitCode> {
    let Some(path) = &options.file else {
        return Session::with(config, async |session| {
            ensure!(
                !session.has_node().await?,
                "a node is running: stop every node, and then run this again"
            );
            let mut tx = session.runtime.store().begin("restore.open").await?;
            tx.open_gap().await?;
            tx.commit().await?;
            settle(session, Vec::new(), output).await
        })
        .await;
    };
    let file: Box<dyn Read> = match path == "-" {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?),
    };
    with_database(config, async |setup, database| {
        let notes = load(&setup, database.clone(), file, options.moved).await;
        let notes = notes.with_context(|| format!("nothing was restored from {}", path.display()))?;
        Session::on(setup, database, async |session| settle(session, notes, output).await).await
    })
    .await
}

/// Gives what the channels have to say of their keys.
async fn load(
    setup: &Setup,
    database: PgConnectOptions,
    file: impl Read,
    moved: bool,
) -> Result<Vec<String>> {
    let mut reader = Reader::new(file);
    let (contents, parts) = reader.open()?;
    ensure!(
        !(moved && contents.was_running),
        "a node was running when it was made. Stop every node and back up again, or leave out `--moved`"
    );
    let fill = async |mut refill: Refill<'_>| {
        let (mut tables, mut keys) = (BTreeSet::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
        for part in parts {
            match part? {
                Part::Rows { table, batch } => {
                    if refill.has(&table) {
                        refill.write(&table, &batch).await?;
                    }
                    tables.insert(table);
                }
                Part::Key { channel, path, bytes } => {
                    drop(keys.entry(channel).or_default().insert(path, bytes))
                }
            }
        }
        if let Some(missing) = contents.tables.difference(&tables).next() {
            bail!("it is cut short before the table `{missing}`");
        }

        let foreign = tables.iter().filter(|table| !refill.has(table));
        let mut notes: Vec<_> =
            foreign.map(|it| format!("The table `{it}` is not Steward's, and was left out.")).collect();
        for (channel, files) in keys {
            notes.push(match setup.keys().get(channel.as_str()) {
                Some(keys) => keys.import(files, moved)?,
                None => format!("The keys of {channel} were left out, since that channel is not configured."),
            });
        }
        Ok(notes)
    };
    Refill::with(database, &contents, moved, fill).await
}

async fn settle(session: &Session, notes: Vec<String>, output: Output) -> Result<ExitCode> {
    let settlement = session.runtime.ledger.settle_restore().await?;
    let outcome =
        settlement.as_ref().map_or("Restored. `steward run` goes on from there.".into(), |it| it.text());
    let text = notes.iter().chain([&outcome]).cloned().collect::<Vec<_>>().join("\n\n");
    Ok(output.print(&text, &json!({ "gap": settlement, "notes": notes })))
}
