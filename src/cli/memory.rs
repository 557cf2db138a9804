//! `steward memory`: the search that every channel has, and import and export, which only the command line does.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;
use steward_api::{Audience, Place};

use super::output::Output;
use super::session::Session;
use crate::domain::artifact::Provenance;
use crate::domain::event::{Event, TERMINAL};
use crate::domain::id::MemoryId;
use crate::domain::memory::line::Line;
use crate::domain::team::OPERATOR;
use crate::memory::{Imported, exported};

const LARGEST: u64 = 256 << 20;

/// All of the file is imported, or none of it. `-` is the standard input.
pub async fn import(config: &Path, file: &str, output: Output) -> Result<ExitCode> {
    let source: Box<dyn Read> = match file {
        "-" => Box::new(std::io::stdin()),
        _ => Box::new(std::fs::File::open(file).with_context(|| format!("cannot read {file}"))?),
    };
    let text = std::io::read_to_string(source.take(LARGEST + 1))
        .with_context(|| format!("cannot read {file} as UTF-8 text"))?;
    ensure!(text.len() as u64 <= LARGEST, "{file} is over {} MiB; import it in parts", LARGEST >> 20);

    Session::with(config, async |session| {
        let ledger = &session.runtime.ledger;
        let text = ledger.tools.cleaner().text(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
        let lines = (1..).zip(text.split(['\n', '\r'])).filter(|(_, line)| !line.trim().is_empty());
        let lines = lines.map(|(number, line)| {
            Ok((number, Line::parse(line).map_err(|why| anyhow!("line {number}: {why}"))?))
        });
        let refused = || format!("nothing was imported from {file}");
        let lines: Vec<_> = lines.collect::<Result<_>>().with_context(refused)?;
        for key in
            lines.iter().flat_map(|(_, line)| &line.unread).collect::<BTreeSet<_>>().into_iter().take(10)
        {
            eprintln!("warning: the key {key:?} means nothing to Steward, and is left out");
        }

        let mut tx = ledger.store.begin("memory.import").await?;
        let name = Path::new(file).file_name().unwrap_or_default().to_string_lossy().into_owned();
        let event = Event::internal(
            "memory.imported",
            tx.now,
            Place::new(TERMINAL, "cli"),
            Audience::Team,
            name.clone(),
        );
        let mut event = Event { actor: Some(OPERATOR.into()), resource: name, ..event };
        tx.insert_event(None, &mut event).await?;
        let count = ledger
            .memory
            .import(&mut tx, &Provenance::of_event(&event), &lines)
            .await
            .with_context(refused)?;
        tx.commit().await?;
        ledger.store.ring_others().await?;

        let Imported { imported, replaced, unchanged, ended, warnings } = count;
        warnings.iter().take(10).for_each(|warning| eprintln!("warning: {warning}"));
        let mut text = format!("Imported {imported} entries, as {}.", event.id);
        text.extend((replaced > 0).then(|| format!(" They replace {replaced} earlier ones.")));
        text.extend((unchanged > 0).then(|| format!(" {unchanged} were here already.")));
        text.extend(
            (ended > 0).then(|| format!(" {ended} had expired or been forgotten, and were left out.")),
        );
        Ok(output.print(
            &text,
            &json!({ "source": event.id, "imported": imported, "replaced": replaced, "unchanged": unchanged, "ended": ended }),
        ))
    })
    .await
}

pub async fn export(session: &Session, file: Option<&str>, output: Output) -> Result<ExitCode> {
    let (ledger, file) = (&session.runtime.ledger, file.filter(|file| *file != "-"));
    let (mut tx, mut after) = (ledger.store.begin("memory.export").await?, MemoryId(0));
    ledger.memory.expire(&mut tx).await?;
    let mut lines = Vec::new();
    while let Some(page) = exported(&mut tx, &mut after).await? {
        lines.extend(page.iter().map(|entry| format!("{entry}\n")));
    }
    tx.commit().await?;
    let Some(file) = file else {
        // A reader that has gone wants no more.
        let _ = std::io::stdout().write_all(lines.concat().as_bytes());
        return Ok(ExitCode::SUCCESS);
    };
    std::fs::write(file, lines.concat()).with_context(|| format!("cannot write {file}"))?;
    Ok(output
        .print(&format!("Exported {} entries to {file}.", lines.len()), &json!({ "exported": lines.len() })))
}
