//! The forms of `status` and `why` that only a terminal has.

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde_json::json;
use steward_api::Place;

use super::output::Output;
use super::session::Session;
use crate::domain::command::{Command, Topic};
use crate::domain::event::TERMINAL;
use crate::domain::team::OPERATOR;
use crate::domain::timeline::{self, Moment};
use crate::report;

const EVERY: Duration = Duration::from_secs(1);

/// Prints the status whenever it changes, until it is interrupted or nobody reads.
pub async fn watch(
    session: &Session,
    agent: Option<&str>,
    only: Option<Topic>,
    output: Output,
) -> Result<ExitCode> {
    let (ledger, place) = (&session.runtime.ledger, Place::new(TERMINAL, "cli"));
    let follow = async {
        let mut shown = None;
        session.follow_files().await?;
        loop {
            let look = async {
                let mut tx = ledger.store.begin("status.watch").await?;
                let viewer = ledger.viewer(&mut tx, OPERATOR, &place).await?;
                report::status(&mut tx, &viewer, agent, only).await
            };
            let now = match look.await {
                Ok(status) => status.map_err(anyhow::Error::msg)?,
                Err(error) => (
                    format!("The database does not answer: {error:#}"),
                    json!({ "error": error.to_string() }),
                ),
            };
            if shown.as_ref() != Some(&now) {
                let between = match std::io::stdout().is_terminal() {
                    _ if output.json => "",
                    true => "\x1b[H\x1b[2J",
                    false => shown.map_or("", |_| "\n---\n\n"),
                };
                if writeln!(std::io::stdout(), "{between}{}", output.line(&now.0, &now.1)).is_err() {
                    return Ok(ExitCode::SUCCESS);
                }
                shown = Some(now);
            }
            tokio::time::sleep(EVERY).await;
        }
    };
    tokio::select! {
        () = super::interruption()? => Ok(ExitCode::SUCCESS),
        ended = follow => ended,
    }
}

/// Writes the chain that `why` tells as a page: to the file, or else to the standard output.
pub async fn page(
    session: &Session,
    words: &str,
    why: &Command,
    file: Option<&Path>,
    output: Output,
) -> Result<ExitCode> {
    let (text, data) = session.run(words, why).await?.map_err(|why| anyhow!(why))?;
    let items = data["items"].as_array().map_or(std::slice::from_ref(&data), Vec::as_slice);
    let mut moments = Vec::<Moment>::new();
    for item in items {
        let mut chain: Vec<Moment> = serde_json::from_value(item["chain"].clone())?;
        chain.retain(|it| !moments.contains(it));
        moments.extend(chain);
    }
    moments.sort_by_key(|moment| moment.at);
    let page = timeline::page(text.lines().next().unwrap_or_default(), &moments, chrono_tz::UTC);
    let Some(file) = file else { return Ok(output.print(&page, &json!({ "html": page }))) };
    std::fs::write(file, page).with_context(|| format!("cannot write {}", file.display()))?;
    Ok(output.print(&format!("Wrote {}.", file.display()), &json!({ "file": file })))
}
