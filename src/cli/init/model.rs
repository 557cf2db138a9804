//! The model to start with.

use anyhow::Result;
use clap::Args;
use genai::adapter::AdapterKind;
use steward_api::{Interview, Question, Section};

use crate::cli::connect::Desk;
use crate::domain::mistake::unknown;

const PROVIDER: Question =
    Question { flag: "provider", text: "The model's provider: anthropic, openai, gemini, ollama, …" };
const MODEL: Question = Question { flag: "model", text: "The provider's name for the model" };

/// Providers whose key is looked for, each with a model to start with.
const USUAL: [(&str, &str); 3] =
    [("anthropic", "claude-sonnet-4-5"), ("openai", "gpt-5"), ("gemini", "gemini-2.5-flash")];

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// anthropic, openai, gemini, ollama, …; by default, the one whose key is in the environment
    #[arg(long)]
    provider: Option<String>,
    /// The provider's name for the model
    #[arg(long)]
    model: Option<String>,
    /// The address of a compatible server
    #[arg(long, value_parser = web_url)]
    url: Option<reqwest::Url>,
}

/// The `[models.default]` section.
pub async fn section(options: Options, desk: &mut Desk) -> Result<String> {
    let is_set = |key: &str| std::env::var(key).is_ok_and(|value| !value.trim().is_empty());
    let found = USUAL.iter().find(|(provider, _)| key_of(provider).is_some_and(is_set));
    let provider = match (&options.provider, &options.url) {
        (Some(provider), _) => known(provider).map_err(anyhow::Error::msg)?,
        (None, Some(_)) => "openai".into(),
        (None, None) => desk.ask(&PROVIDER, Some(found.unwrap_or(&USUAL[0]).0), &known).await?,
    };
    let usual =
        USUAL.iter().find(|(name, _)| *name == provider && options.url.is_none()).map(|(_, model)| *model);
    let model = match options.model.filter(|model| !model.trim().is_empty()) {
        Some(model) => model.trim().into(),
        None => desk.ask(&MODEL, usual, &|it| Ok(it.into())).await?,
    };

    let mut section = Section::default();
    section.table("models.default").string("provider", &provider, "").string("model", &model, "");
    match (&options.url, key_of(&provider)) {
        (Some(url), _) => {
            section.string("url", url.as_str().trim_end_matches('/'), "");
            section.value("# api_key", r#"{ env = "MODEL_API_KEY" }"#, "if that server wants one");
        }
        (None, Some(key)) => {
            _ = section.secret("api_key", &desk.secret(key, "The provider's key").await?.0, "")
        }
        (None, None) => {}
    }
    section.value("# price", "{ input = 3.0, output = 15.0 }", "its dollars per million tokens, for budgets");
    Ok(section.text)
}

fn web_url(given: &str) -> Result<reqwest::Url, &'static str> {
    let url = reqwest::Url::parse(given.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or("write a URL such as http://localhost:8080/v1")
}

fn key_of(provider: &str) -> Option<&'static str> {
    AdapterKind::from_lower_str(provider).and_then(|kind| kind.default_key_env_name())
}

fn known(given: &str) -> Result<String, String> {
    let provider = given.to_lowercase();
    match AdapterKind::from_lower_str(&provider) {
        Some(_) => Ok(provider),
        None => Err(unknown("provider", &provider, AdapterKind::all().iter().map(AdapterKind::as_lower_str))),
    }
}
