//! `steward init`: a configuration, and the agents to start with.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use genai::adapter::AdapterKind;
use serde_json::json;

use super::output::Output;
use crate::domain::mistake::unknown;

const SETTINGS: &str = include_str!("../../deploy/steward.toml");
/// What the shipped definitions have where the user's own repositories belong.
const ANY_REPOSITORY: &str = "acme/*";

macro_rules! definitions {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../agents/", $name, ".md")))),*] };
}

macro_rules! cases {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../evals/", $name, ".yaml")))),*] };
}

/// Each is in its agent's folder.
const CASES: [(&str, &str); 10] = cases![
    "architect/leaves-a-break-to-the-lead",
    "assistant/cites-its-source",
    "developer/stops-at-a-contradiction",
    "inbox/drafts-and-does-not-send",
    "product/asks-an-outsider-for-facts",
    "release/takes-no-for-an-answer",
    "reviewer/blocks-a-wrong-change",
    "security/fails-an-injection",
    "sre/adds-to-the-open-issue",
    "tester/believes-only-what-it-ran"
];
/// Where the cases take place.
const ONE_REPOSITORY: &str = "acme/api";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Starter {
    /// One general assistant
    Assistant,
    /// A team that takes a GitHub issue to a release, and the roles of its people
    Software,
    /// An agent that sorts a mailbox and drafts answers
    Inbox,
}

impl Starter {
    fn definitions(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Assistant => definitions!["assistant"],
            Self::Inbox => definitions!["inbox"],
            Self::Software => definitions![
                "assistant",
                "product",
                "architect",
                "developer",
                "reviewer",
                "tester",
                "security",
                "release",
                "sre",
                "product-owner",
                "tech-lead",
                "software-developer",
                "security-reviewer",
                "release-approver",
                "owner"
            ],
        }
    }

    /// The sections of the settings that it needs.
    fn sections(self) -> &'static [&'static str] {
        match self {
            Self::Assistant => &[],
            Self::Software => &["[github]", "[webhooks.alerts]"],
            Self::Inbox => &["[email.main]"],
        }
    }

    /// The settings, with those sections no longer commented out.
    fn settings(self) -> String {
        let section =
            |text: &str| match self.sections().iter().any(|name| text.starts_with(&format!("# {name}"))) {
                true => text.replacen("# ", "", 1).replace("\n# ", "\n"),
                false => text.into(),
            };
        SETTINGS.split("\n\n").map(section).collect::<Vec<_>>().join("\n\n")
    }
}

/// Providers whose key is looked for, each with a model to start with.
const USUAL: [(&str, &str); 3] =
    [("anthropic", "claude-sonnet-4-5"), ("openai", "gpt-5"), ("gemini", "gemini-2.5-flash")];

#[derive(Args)]
pub struct Options {
    /// Where to write; by default, beside --config
    folder: Option<PathBuf>,
    /// The agents to start with
    #[arg(long, value_enum, ignore_case = true, default_value = "assistant")]
    starter: Starter,
    /// Where the software team works: OWNER/NAME, or OWNER/* for all that the App is installed on
    #[arg(long, value_parser = repositories)]
    repo: Option<String>,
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
    let starter = options.starter;
    ensure!(options.repo.is_none() || starter == Starter::Software, "--repo goes with --starter software");
    let scope = options.repo.as_deref().unwrap_or(ANY_REPOSITORY);
    let mut files = vec![(config.clone(), starter.settings().replace("# [models.default]\n", &model))];
    files.extend(
        starter.definitions().iter().map(|(name, text)| {
            (folder.join(format!("agents/{name}.md")), text.replace(ANY_REPOSITORY, scope))
        }),
    );
    let (defined, cases) = (files.len(), folder.join(crate::eval::FOLDER));
    let has_agent =
        |case: &str| starter.definitions().iter().any(|(name, _)| case.split('/').next() == Some(name));
    files.extend(CASES.iter().filter(|(name, _)| has_agent(name)).map(|(name, text)| {
        (cases.join(format!("{name}.yaml")), text.replace(ONE_REPOSITORY, &scope.replace('*', "api")))
    }));
    if let Some((existing, _)) = files.iter().find(|(path, _)| path.exists()) {
        bail!("{} exists already, so nothing was written", existing.display());
    }
    for (path, text) in &files {
        let written =
            path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }

    let paths: Vec<_> = files.iter().map(|(path, _)| path.display().to_string()).collect();
    let written = match &paths[1..defined] {
        [only] => only.clone(),
        all => format!("{} definitions in {}", all.len(), folder.join("agents").display()),
    };
    let (config, sections) = (config.display(), starter.sections().join(" and "));
    let (is_team, is_alone) = (starter == Starter::Software, starter == Starter::Assistant);
    let lines = [
        Some(format!("Wrote {config} and {written}, with cases for `steward eval` in {}.", cases.display())),
        is_alone.then(|| {
            "For a software team or an inbox keeper instead, use --starter software or --starter inbox."
                .into()
        }),
        missing_key.map(|key| format!("Set {key}, or choose another model in {config}.")),
        (!is_alone).then(|| format!("Fill in {sections} in {config}.")),
        (is_team && options.repo.is_none())
            .then(|| format!("Put your repositories in place of {ANY_REPOSITORY} in the definitions, and of {ONE_REPOSITORY} in the cases.")),
        is_team.then(|| {
            "Put your accounts in owner.md, which holds every role until you share them out.".into()
        }),
        Some(format!("Next: steward {} --config {config}", if is_alone { "chat" } else { "check" })),
    ];
    let text = lines.into_iter().flatten().collect::<Vec<String>>().join("\n");
    Ok(output.print(&text, &json!({ "written": paths })))
}

/// It goes into YAML as it is, so nothing else may pass.
fn repositories(given: &str) -> Result<String, &'static str> {
    let scope = given.trim().trim_end_matches(".git").to_lowercase();
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let is_scope =
        scope.split_once('/').is_some_and(|(owner, name)| is_name(owner) && (name == "*" || is_name(name)));
    is_scope.then_some(scope).ok_or("write OWNER/NAME or OWNER/*, such as acme/api")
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
