//! `steward connect`: has a channel's guide lead the way, and writes down what comes of it.

mod answers;
mod browser;
mod desk;
mod files;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::json;

pub use self::answers::{Answers, channel};
pub use self::desk::Desk;
pub use self::files::OWNER;
use super::output::Output;
use super::wiring;
use crate::config::{self, Files};
use crate::domain::{mistake, needs};
use crate::node::Setup;

#[derive(Args)]
pub struct Options {
    /// github, email, matrix or discord
    #[arg(value_parser = channel)]
    channel: &'static str,
    #[command(flatten)]
    answers: Answers,
}

pub async fn run(options: Options, file: &Path, output: Output) -> Result<ExitCode> {
    if let Some(other) = options.answers.channels().find(|other| *other != options.channel) {
        bail!("the flags that start with --{other} go with `steward connect {other}`");
    }
    let mut desk = Desk::new(options.answers, output);
    let owner = Setup::load(file, wiring::channels)?.agents_folder().join(format!("{OWNER}.md"));
    let had_owner = owner.exists();
    let mut steps = connect(options.channel, file, &mut desk).await?;
    steps.extend((!had_owner && owner.exists()).then(|| {
        let owner = owner.display();
        format!(
            "{owner} stands for you, as an admin. Add `manager: {OWNER}` to each agent that should ask you."
        )
    }));
    desk.warn_of_unused();
    let text = format!(
        "Added {} to {}.\n{}Next: {}",
        options.channel,
        file.display(),
        lines(&steps),
        command_line("doctor", file)
    );
    Ok(output.print(&text, &json!({ "connected": [options.channel], "steps": steps })))
}

/// Gives what is left for the person to do.
pub async fn connect(channel: &str, file: &Path, desk: &mut Desk) -> Result<Vec<String>> {
    let setup = Setup::load(file, wiring::channels)?;
    let checked = config::check(&Files::read(&setup.agents_folder())?, &setup.around);
    // The permissions to ask for come from the definitions.
    ensure!(checked.mistakes.is_empty(), "{}", mistake::list(&checked.mistakes));
    let settings = files::Settings::open(file, channel)?;
    let (_, guide) =
        wiring::guides().into_iter().find(|(name, _)| *name == channel).context("it has no guide")?;

    desk.sit_at(&setup.settings.name, file.parent().unwrap_or(Path::new("")));
    let mut section = guide.lead(desk, &needs::of(&checked.team, channel)).await?;
    let mut steps = desk.take_steps();
    steps.append(&mut section.steps);
    steps.extend(settings.add(&section)?);
    if let Some(account) = &section.account {
        steps.extend(files::add_account(&setup.agents_folder(), &checked.team, channel, account)?);
    }
    Ok(steps)
}

/// What to type in this shell to run a command on this configuration.
pub fn command_line(words: &str, config: &Path) -> String {
    let usual = std::env::var_os("STEWARD_CONFIG").unwrap_or_else(|| "steward.toml".into());
    let path = config.display().to_string();
    match path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        _ if config == usual => format!("steward {words}"),
        true => format!("steward {words} --config {path}"),
        false => format!("steward {words} --config '{}'", path.replace('\'', r"'\''")),
    }
}

pub fn lines(steps: &[String]) -> String {
    steps.iter().map(|step| format!("{step}\n")).collect()
}
