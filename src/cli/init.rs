//! `steward init`: a configuration and a starter agent.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Args;
use genai::adapter::AdapterKind;
use serde_json::json;

use super::output::Output;
use crate::domain::mistake::unknown;

const SETTINGS: &str = include_str!("../../deploy/steward.toml");
const ASSISTANT: &str = include_str!("../../agents/assistant.md");

/// Providers whose key is looked for, each with a model to start with.
const USUAL: [(&str, &str); 3] =
    [("anthropic", "claude-sonnet-4-5"), ("openai", "gpt-5"), ("gemini", "gemini-2.5-flash")];

#[derive(Args)]
pub struct Options {
    /// Where to write; by default, beside --config
    folder: Option<PathBuf>,
    /// anthropic, openai, gemini, ollama, …; by default, the one whose key is in the environment
    #[arg(long)]
    provider: Option<String>,
    /// The provider's name for the model
    #[arg(long)]
    model: Option<String>,
    /// The address of a compatible server
    #[arg(long)]
    url: Option<String>,
}

pub fn init(options: Options, config: &Path, output: Output) -> Result<ExitCode> {
    let config = options.folder.as_ref().map_or_else(|| config.into(), |folder| folder.join("steward.toml"));
    let folder = config.parent().unwrap_or(Path::new(""));
    let (model, missing_key) = model_section(&options)?;
    let files = [
        (config.clone(), SETTINGS.replace("# [models.default]\n", &model)),
        (folder.join("agents/assistant.md"), ASSISTANT.into()),
    ];
    if let Some((existing, _)) = files.iter().find(|(path, _)| path.exists()) {
        bail!("{} exists already, so nothing was written", existing.display());
    }
    std::fs::create_dir_all(folder.join("agents"))
        .with_context(|| format!("cannot make {}", folder.join("agents").display()))?;
    for (path, text) in &files {
        std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }

    let paths = files.map(|(path, _)| path.display().to_string());
    let first = missing_key
        .map_or_else(|| "Next:".into(), |key| format!("Set {key}, or choose another model there. Then:"));
    let text = format!("Wrote {}.\n{first} steward chat --config {}", paths.join(" and "), config.display());
    Ok(output.print(&text, &json!({ "written": paths })))
}

/// The `[models.default]` section, and the variable that it needs if that is not set.
fn model_section(options: &Options) -> Result<(String, Option<&'static str>)> {
    let key_of =
        |provider: &str| AdapterKind::from_lower_str(provider).and_then(|kind| kind.default_key_env_name());
    let is_set = |key: &str| std::env::var(key).is_ok_and(|value| !value.trim().is_empty());
    let found = USUAL.iter().find(|(provider, _)| key_of(provider).is_some_and(is_set));
    let provider = match (&options.provider, &options.url) {
        (Some(provider), _) => provider.to_lowercase(),
        (None, Some(_)) => "openai".into(),
        (None, None) => found.unwrap_or(&USUAL[0]).0.into(),
    };
    if AdapterKind::from_lower_str(&provider).is_none() {
        bail!("{}", unknown("provider", &provider, AdapterKind::all().iter().map(AdapterKind::as_lower_str)));
    }
    let usual =
        USUAL.iter().find(|(name, _)| *name == provider && options.url.is_none()).map(|(_, model)| *model);
    let model = options.model.as_deref().or(usual).context("say which model to use, with --model NAME")?;
    let key = key_of(&provider).filter(|_| options.url.is_none());

    let quoted = |text: &str| toml::Value::from(text).to_string();
    let mut section =
        format!("[models.default]\nprovider = {}\nmodel = {}\n", quoted(&provider), quoted(model));
    section.extend(options.url.iter().map(|url| format!("url = {}\n", quoted(url))));
    section.extend(key.map(|key| format!("api_key = {{ env = {} }}\n", quoted(key))));
    Ok((section, key.filter(|key| !is_set(key))))
}
