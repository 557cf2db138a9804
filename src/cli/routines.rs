//! What only the command line does with routines: looks for them while it waits, and writes them as files.

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::output::Output;
use super::session::Session;
use crate::domain::command::Command;
use crate::domain::mistake::unknown;
use crate::domain::routine::{self, State};

pub async fn find(session: &Session, output: Output) -> Result<ExitCode> {
    let (runtime, has_node) = (&session.runtime, session.has_node().await?);
    let team = runtime.store().begin("routine.agents").await?.team.clone();
    for agent in team.agents() {
        runtime.upkeep.study(&agent.name, true).await?;
    }
    runtime.store().ring_others().await?;
    // A request has its id once its lane has been looked at, which takes a node a moment.
    let is_unasked = async || {
        let mut tx = runtime.store().begin("routine.requests").await?;
        let requests = Vec::from_iter(tx.latest_routines().await?.into_iter().filter_map(|it| it.request));
        anyhow::Ok(tx.actions(&requests).await?.iter().any(|request| request.state.is_queued()))
    };
    for _ in 0..if has_node { 100 } else { 0 } {
        if !is_unasked().await? {
            break;
        }
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    if !has_node && is_unasked().await? {
        eprintln!("No node is running, so the manager is asked at the next `steward run`.");
    }
    session.command("routines", &Command::Routines {}, output).await
}

/// Writes the named routines, or all that were found and are active. No file is overwritten.
pub async fn export(session: &Session, names: &[&str], output: Output) -> Result<ExitCode> {
    let mut routines = session.runtime.store().begin("routine.export").await?.latest_routines().await?;
    let names = Vec::from_iter(names.iter().map(|it| it.to_lowercase()));
    let is_meant = |typed: &String, name: &str| typed == name || routine::named(typed) == Some(name);
    if let Some(name) = names.iter().find(|typed| !routines.iter().any(|it| is_meant(typed, &it.name))) {
        bail!("{}", unknown("routine", name, routines.iter().map(|it| it.name.as_str())));
    }
    routines.retain(|it| match names.is_empty() {
        true => it.agent.is_some() && it.state == State::Active,
        false => names.iter().any(|typed| is_meant(typed, &it.name)),
    });
    let folder = session.runtime.folder.join(routine::FOLDER);
    let files = Vec::from_iter(routines.iter().map(|it| (folder.join(format!("{}.js", it.name)), it)));
    for (path, routine) in &files {
        let is_free = !path.exists() || std::fs::read_to_string(path).is_ok_and(|it| it == routine.source());
        ensure!(is_free, "{} exists, and differs; nothing was written", path.display());
    }
    let mut lines = Vec::new();
    for (path, routine) in &files {
        let written = std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(path, routine.source()));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        let note =
            if routine.state == State::Active { "" } else { " It was not active, but as a file it will be." };
        lines.push(format!("Wrote {}.{note}", path.display()));
    }
    lines.extend(
        lines.is_empty().then(|| "No routine that was found is active. To export another, name it.".into()),
    );
    let data = files.iter().map(|(path, routine)| json!({ "name": routine.name, "file": path })).collect();
    Ok(output.print(&lines.join("\n"), &data))
}
