//! `steward init`: a configuration, the agents to start with, and their channels.

mod model;
mod starter;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use serde_json::json;
use steward_api::{Interview, Question};

use self::starter::{ANY_REPOSITORY, ONE_REPOSITORY, Starter, repositories};
use super::connect::{self, Answers, Desk, OWNER};
use super::output::Output;
use super::{template, wiring};

/// What git is told to ignore.
const PRIVATE: [&str; 3] = ["/.steward/", "/.env", "*.tar.gz"];
const STARTER: Question = Question {
    flag: "starter",
    text: "Who to start with: assistant, software (a whole team) or inbox (a mailbox's keeper)",
};
const REPO: Question =
    Question { flag: "repo", text: "Where the team works on GitHub: OWNER/NAME, or OWNER/*" };
const CHANNELS: Question = Question {
    flag: "connect",
    text: "Which channels to connect now: any of github, email, matrix and discord, or none",
};

#[derive(Args)]
pub struct Options {
    /// Where to write; by default, beside --config
    folder: Option<PathBuf>,
    /// The agents to start with; by default, one assistant
    #[arg(long, value_enum, ignore_case = true)]
    starter: Option<Starter>,
    /// Where the software team works: OWNER/NAME, or OWNER/* for all that the App is installed on
    #[arg(long, value_parser = repositories)]
    repo: Option<String>,
    #[command(flatten)]
    model: model::Options,
    /// The channels to connect, besides any that a flag below is for
    #[arg(long, value_name = "CHANNELS", value_delimiter = ',', value_parser = connect::channel)]
    connect: Vec<&'static str>,
    #[command(flatten)]
    answers: Answers,
}

pub async fn init(options: Options, config: &Path, output: Output) -> Result<ExitCode> {
    let config = options.folder.as_ref().map_or_else(|| config.into(), |folder| folder.join("steward.toml"));
    let (folder, shown) = (config.parent().unwrap_or(Path::new("")), config.display());
    let (agents, cases) = (folder.join("agents"), folder.join(crate::eval::FOLDER));
    let mut channels = Vec::from_iter(options.connect.into_iter().chain(options.answers.channels()));
    let mut desk = Desk::new(options.answers, output);
    desk.sit_at("", folder);

    let is_open = !config.exists() && desk.is_attended();
    let starter = match options.starter {
        Some(starter) => starter,
        None if is_open => ask_for_starter(&mut desk, options.repo.is_some()).await?,
        None => Starter::Assistant,
    };
    ensure!(options.repo.is_none() || starter == Starter::Software, "--repo goes with --starter software");
    let repo = match options.repo {
        None if is_open && starter == Starter::Software => Some(desk.ask(&REPO, None, &repositories).await?),
        given => given,
    };
    let scope = repo.as_deref().unwrap_or(ANY_REPOSITORY);
    let definitions = starter.agents(&agents, scope);
    let mut files =
        [vec![(config.clone(), String::new())], definitions.clone(), starter.cases(&cases, scope)].concat();
    if let Some((existing, _)) = files.iter().find(|(path, _)| path.exists()) {
        bail!(
            "{} exists already, so nothing was written; `steward connect` adds a channel",
            existing.display()
        );
    }
    let model = model::section(options.model, &mut desk).await?;
    files[0].1 = template::with(starter.sections()).replace("# [models.default]\n", &model);
    if is_open && channels.is_empty() {
        channels = ask_for_channels(&mut desk, starter).await?;
    }
    let ignored = folder.join(".gitignore");
    files.extend((!ignored.exists()).then(|| (ignored.clone(), PRIVATE.join("\n") + "\n")));
    files.iter().try_for_each(|(path, text)| write(path, text))?;

    let (mut steps, mut connected, mut failure) = (desk.take_steps(), Vec::new(), None);
    for (channel, _) in wiring::guides().into_iter().filter(|(channel, _)| channels.contains(channel)) {
        match connect::connect(channel, &config, &mut desk).await {
            Ok(left) => {
                steps.extend(left);
                connected.push(channel);
            }
            Err(error) => {
                failure = Some(format!("{channel} was not connected: {error:#}"));
                break;
            }
        }
    }
    let has_owner = hand_to_owner(&agents, &definitions)?;
    let lacking =
        starter.sections().first().into_iter().chain(&channels).filter(|it| !connected.contains(it));
    let lacking = std::collections::BTreeSet::from_iter(lacking);
    steps.extend(lacking.iter().map(|channel| {
        format!("Connect {channel}: {}", connect::command_line(&format!("connect {channel}"), &config))
    }));
    let listed = std::fs::read_to_string(&ignored).unwrap_or_default();
    let unlisted = Vec::from_iter(PRIVATE.into_iter().filter(|it| !listed.contains(it.trim_matches('/'))));
    if !unlisted.is_empty() {
        let (unlisted, ignored) = (unlisted.join(", "), ignored.display());
        steps.push(format!(
            "Add {unlisted} to {ignored}, to keep the database, secrets and backups out of git."
        ));
    }
    if starter == Starter::Software {
        steps.push("Set ALERTS_TOKEN to a secret of your choice, for the alerts that wake `sre`.".into());
        steps.extend(repo.is_none().then(|| {
            format!("Put your repositories in place of {ANY_REPOSITORY} in the definitions, and of {ONE_REPOSITORY} in the cases.")
        }));
        steps.push(format!("{OWNER}.md stands for you, and holds every role until you share them out."));
    } else if has_owner {
        steps.push(format!("{OWNER}.md stands for you, as an admin and as the agent's manager."));
    }

    let written = match &definitions[..] {
        [(only, _)] => only.display().to_string(),
        all => format!("{} definitions in {}", all.len(), agents.display()),
    };
    let next = if starter == Starter::Assistant && channels.is_empty() { "chat" } else { "doctor" };
    let text = format!(
        "Wrote {shown} and {written}, with cases for `steward eval` in {}.\n{}Next: {}",
        cases.display(),
        connect::lines(&steps),
        connect::command_line(next, &config)
    );
    let paths = Vec::from_iter(files.iter().map(|(path, _)| path));
    let mut data = json!({ "written": paths, "connected": connected, "steps": steps });
    let Some(why) = failure else {
        desk.warn_of_unused();
        return Ok(output.print(&text, &data));
    };
    data["error"] = why.clone().into();
    output.print(&text, &data);
    Ok(Output { json: false }.fail(&why))
}

async fn ask_for_starter(desk: &mut Desk, has_repo: bool) -> Result<Starter> {
    let read = |given: &str| {
        Starter::from_str(given, true).map_err(|_| "write assistant, software or inbox".to_owned())
    };
    let usual = if has_repo { "software" } else { "assistant" };
    read(&desk.ask(&STARTER, Some(usual), &|given| read(given).map(|_| given.into())).await?)
        .map_err(anyhow::Error::msg)
}

async fn ask_for_channels(desk: &mut Desk, starter: Starter) -> Result<Vec<&'static str>> {
    let read = |given: &str| -> Result<Vec<_>, String> {
        let words =
            given.split([',', ' ']).filter(|word| !["", "and", "none"].contains(&&*word.to_lowercase()));
        words.map(connect::channel).collect()
    };
    let usual =
        starter.sections().first().copied().filter(|it| connect::channel(it).is_ok()).unwrap_or("none");
    read(&desk.ask(&CHANNELS, Some(usual), &|given| read(given).map(|_| given.into())).await?)
        .map_err(anyhow::Error::msg)
}

/// Once there is an owner, an agent that has no manager asks them, and not the terminal. Says whether there is.
fn hand_to_owner(agents: &Path, definitions: &[(PathBuf, String)]) -> Result<bool> {
    let owner = std::fs::read_to_string(agents.join(format!("{OWNER}.md")));
    let has_owner = owner.is_ok_and(|text| text.contains("\naccounts:"));
    let is_unmanaged = |text: &str| !text.contains("\nkind:") && !text.contains("\nmanager:");
    for (path, text) in definitions.iter().filter(|(_, text)| has_owner && is_unmanaged(text)) {
        write(path, &text.replacen("\non:", &format!("\nmanager: {OWNER}\non:"), 1))?;
    }
    Ok(has_owner)
}

fn write(path: &Path, text: &str) -> Result<()> {
    let written =
        path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(path, text));
    written.with_context(|| format!("cannot write {}", path.display()))
}
