//! `steward.toml`: the infrastructure.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::de::{DeserializeOwned, Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use steward_api::{Audience, OneOrMany, Secret};
use toml::Spanned;

use super::Retention;
use super::RoutineSettings;
use crate::domain::budget::Budget;
use crate::domain::event::CHANNELS;
use crate::domain::memory::ByKind;
use crate::domain::mistake::{Mistake, unknown};
use crate::domain::pattern::Pattern;
use crate::domain::units::{Rate, Span};
use crate::domain::written;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// What people mention.
    #[serde(deserialize_with = "handle")]
    pub name: String,
    /// The folder of definitions.
    pub agents: PathBuf,
    /// Holds the private Postgres, workspaces and the Matrix device. Keep it out of git.
    pub data_dir: PathBuf,
    /// The address for hooks, probes, metrics and commands, in plain HTTP.
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    /// The URL of Postgres 15 or newer. By default `DATABASE_URL`, and without that a private one.
    pub database_url: Option<Secret>,
    /// What a scrape of `/metrics` must send.
    pub metrics_token: Option<Secret>,
    /// The models that agents can name.
    pub models: BTreeMap<String, ModelSettings>,
    /// The audience of each place or pattern, with its channel. The closest pattern wins.
    places: BTreeMap<String, Visibility>,
    /// What bounds the work of this node, and what strangers can cause.
    pub limits: Limits,
    /// The models that memory uses, and how its entries age.
    pub memory: MemorySettings,
    /// How repeated work becomes routines.
    pub routines: RoutineSettings,
    /// How long each thing may last before people are told.
    pub watchdog: Patience,
    /// How long what is over is kept: from a day to ten years or, by default, `forever`.
    pub retention: Retention,
    /// Accounts, as `channel:name`, whose words count as a member's. `http:HOST` trusts a site's pages.
    #[serde(deserialize_with = "written::names")]
    #[schemars(with = "OneOrMany<String>")]
    pub trusted: Vec<String>,
    /// For the whole installation.
    pub budget: Budget,
    /// A budget for the agents that name each as their `project`.
    pub projects: BTreeMap<String, Budget>,
    /// Dollars for one call of each tool.
    pub prices: BTreeMap<String, Dollars>,

    // Each adapter reads its own section: see `Sections`.
    #[schemars(skip)]
    discord: IgnoredAny,
    #[schemars(skip)]
    matrix: IgnoredAny,
    #[schemars(skip)]
    email: IgnoredAny,
    #[schemars(skip)]
    github: IgnoredAny,
    #[schemars(skip)]
    webhooks: IgnoredAny,
    #[schemars(skip)]
    mcp: IgnoredAny,
    #[schemars(skip)]
    sandbox: IgnoredAny,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: "steward".into(),
            agents: "agents".into(),
            data_dir: ".steward".into(),
            listen: ([127, 0, 0, 1], 8420).into(),
            database_url: None,
            metrics_token: None,
            models: BTreeMap::new(),
            places: BTreeMap::new(),
            limits: Limits::default(),
            memory: MemorySettings::default(),
            routines: RoutineSettings::default(),
            watchdog: Patience::default(),
            retention: Retention::default(),
            trusted: Vec::new(),
            budget: Budget::default(),
            projects: BTreeMap::new(),
            prices: BTreeMap::new(),
            discord: IgnoredAny,
            matrix: IgnoredAny,
            email: IgnoredAny,
            github: IgnoredAny,
            webhooks: IgnoredAny,
            mcp: IgnoredAny,
            sandbox: IgnoredAny,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelSettings {
    /// `anthropic`, `openai`, `gemini`, `ollama`, or another that the genai crate knows.
    #[schemars(with = "String")]
    pub provider: Spanned<String>,
    /// The provider's name for it.
    pub model: String,
    /// In place of the provider's own. With `openai`, any compatible server.
    #[serde(default, deserialize_with = "web_url")]
    #[schemars(with = "Option<String>")]
    pub url: Option<reqwest::Url>,
    /// By default the provider's usual variable, unless `url` is set.
    pub api_key: Option<Secret>,
    /// Dollars per million tokens. A budget in dollars needs it.
    pub price: Option<Price>,
    /// The longest answer. By default the provider's, or 8,192 under a budget in dollars or tokens.
    pub max_tokens: Option<NonZeroU32>,
    /// By default, the provider's.
    pub temperature: Option<f64>,
    /// For one call. By default, `10m`.
    pub timeout: Option<Span>,
    /// Whether it is shown pictures: PNG, JPEG, GIF or WebP of up to 3.75 MB. By default, `true` for
    /// `anthropic`, `openai` and `gemini` with no `url`.
    pub images: Option<bool>,
    /// How many tokens its prompt may have. Of an agent's models, the smallest counts. By default 128,000,
    /// and 4,096 for `ollama`.
    #[serde(default, deserialize_with = "window")]
    #[schemars(range(min = 1024))]
    pub window: Option<usize>,
    /// Whether to ask for prompt caching. By default `true`, unless a `url` is set for another provider than
    /// `anthropic`.
    pub cache: Option<bool>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MemorySettings {
    /// The cheap model that summarises and distils. It reads any agent's history. By default `fast`, if there
    /// is one.
    #[serde(deserialize_with = "written::name")]
    pub model: Option<String>,
    /// The model that embeds every entry and query. Changing it embeds everything again in the background.
    #[serde(deserialize_with = "written::name")]
    pub embeddings: Option<String>,
    /// How fast the weight of each kind decays. By default `2d` for working, `30d` for episodic, and
    /// otherwise `365d`.
    pub half_life: ByKind,
    /// When an entry expires or, if it is pinned or is a fact or procedure that was told, is due. By default
    /// `7d` for working, `365d` for procedural, and otherwise `180d`.
    pub lifetime: ByKind,
}

/// How long the watchdog lets each thing last.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Patience {
    /// A task that should have moved and has not, or waits over a failed check, or a call that cannot leave.
    pub stuck: Span,
    /// A request with no `within`, a question or a child task that has had no answer.
    pub wait: Span,
    /// An `unknown` action that nobody has resolved.
    pub doubt: Span,
    /// A listener that is failing, or never catches up.
    pub listener: Span,
    /// By channel, how long it may bring no event: `{ github = "1d" }`.
    pub silence: BTreeMap<String, Span>,
}

impl Default for Patience {
    fn default() -> Self {
        let [stuck, wait, doubt, listener] =
            [60, 3 * 24 * 60, 24 * 60, 15].map(|it| Span(TimeDelta::minutes(it)));
        Self { stuck, wait, doubt, listener, silence: BTreeMap::new() }
    }
}

/// Dollars per million tokens.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// For the prompt.
    #[serde(deserialize_with = "dollars")]
    pub input: f64,
    /// For the answer.
    #[serde(deserialize_with = "dollars")]
    pub output: f64,
    /// For input that is read from the provider's cache. By default, a tenth of `input`.
    pub cached: Option<Dollars>,
    /// For input that is written to it. By default `input`, or 1.25 times that for Anthropic.
    pub cache_write: Option<Dollars>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Dollars(#[serde(deserialize_with = "dollars")] pub f64);

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// How many agents think at once on this node. By default, 32.
    concurrent_steps: Option<NonZeroU16>,
    /// How much of one message's files is kept. By default, 10.
    attachment_megabytes: Option<u8>,
    /// How many of one stranger's events reach agents. By default, `20/hour`.
    stranger_events: Option<Rate>,
    /// How much of an agent's, a project's or the installation's budget strangers may use. By default, 0.5.
    #[serde(deserialize_with = "share")]
    #[schemars(range(min = 0, max = 1))]
    stranger_share: Option<f64>,
    /// How often one task may be woken by what could be a loop. By default, `60/hour`.
    wakeups: Option<Rate>,
}

impl Limits {
    /// How many of one stranger's events may reach agents.
    pub fn stranger_events(&self) -> Rate {
        self.stranger_events.unwrap_or(Rate { amount: 20.0, period: Span(TimeDelta::hours(1)) })
    }

    /// How much of each budget the work that strangers cause may take.
    pub fn stranger_share(&self) -> f64 {
        self.stranger_share.unwrap_or(0.5)
    }

    /// How often others than linked people may wake one task.
    pub fn wakeups(&self) -> Rate {
        self.wakeups.unwrap_or(Rate { amount: 60.0, period: Span(TimeDelta::hours(1)) })
    }

    /// How much is kept of the attachments of one message.
    pub fn attachment_bytes(&self) -> usize {
        usize::from(self.attachment_megabytes.unwrap_or(10)) << 20
    }

    /// How many agents one node lets think at once.
    pub fn concurrent_steps(&self) -> usize {
        self.concurrent_steps.map_or(32, |steps| steps.get().into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
struct Visibility(#[serde(deserialize_with = "written::word")] Option<Reach>);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Reach {
    Public,
    Team,
}

impl Settings {
    /// A container's image says where its volume and its port are, so that one file serves in and outside of it.
    pub fn in_environment(mut self) -> Result<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        if let Some(address) = variable("STEWARD_LISTEN") {
            let address = address.trim().parse();
            self.listen = address.context("STEWARD_LISTEN is not an address such as 0.0.0.0:8420")?;
        }
        self.data_dir = variable("STEWARD_DATA_DIR").map_or(self.data_dir, Into::into);
        Ok(self)
    }

    /// The settings as they may be stored: with no comments, and no secret that is written out.
    pub fn without_secrets(text: &str) -> String {
        fn blot(value: &mut toml::Value, is_secret: bool) {
            const SECRET: [&str; 8] = ["key", "password", "secret", "token", "url", "env", "headers", "args"];
            match value {
                toml::Value::String(text) if is_secret => *text = "[secret]".into(),
                toml::Value::Array(items) => items.iter_mut().for_each(|item| blot(item, is_secret)),
                toml::Value::Table(table) => {
                    for (key, value) in table {
                        blot(value, is_secret || SECRET.iter().any(|end| key.ends_with(end)));
                    }
                }
                _ => {}
            }
        }
        let mut whole = toml::Value::Table(text.parse().unwrap_or_default());
        blot(&mut whole, false);
        whole.as_table().map(ToString::to_string).unwrap_or_default()
    }

    /// Checks what depends on more than one value.
    pub fn check(
        &self,
        sections: &Sections,
        tools: &BTreeSet<String>,
        learnt: &BTreeSet<String>,
    ) -> Result<(), Mistake> {
        let budgets =
            self.projects.values().map(|budget| ("projects", budget)).chain([("budget", &self.budget)]);
        for (section, budget) in budgets {
            budget.check(false).map_err(|fix| sections.mistake(section, fix.into()))?;
        }
        let is_learnt = |tool: &str| tool.split_once('.').is_some_and(|(family, _)| learnt.contains(family));
        if let Some(tool) = self.prices.keys().find(|tool| !tools.contains(*tool) && !is_learnt(tool)) {
            return Err(sections.mistake("prices", unknown("tool", tool, tools.iter().map(String::as_str))));
        }
        let models = || self.models.keys().map(String::as_str);
        let helpers = [
            ("memory", &self.memory.model),
            ("memory", &self.memory.embeddings),
            ("routines", &self.routines.model),
        ];
        for (section, name) in helpers {
            if let Some(name) = name.as_ref().filter(|name| !models().any(|it| it.eq_ignore_ascii_case(name)))
            {
                return Err(sections.mistake(section, unknown("model", name, models())));
            }
        }
        let channels = || CHANNELS.into_iter().chain(["webhook"]);
        if let Some(channel) =
            self.watchdog.silence.keys().find(|channel| !channels().any(|it| it == *channel))
        {
            return Err(sections.mistake("watchdog", unknown("channel", channel, channels())));
        }
        match self.trusted.iter().find(|account| !account.contains(':')) {
            Some(account) => {
                let fix = format!(
                    "`{account}` names no channel; write `github:dependabot[bot]` or `http:status.acme.example`"
                );
                Err(sections.mistake("trusted", fix))
            }
            None => Ok(()),
        }
    }

    /// The audiences that `[places]` states, the most specific first.
    pub fn places(&self, sections: &Sections) -> Result<Vec<(Pattern, Audience)>, Mistake> {
        let mut places = Vec::new();
        for (place, Visibility(reach)) in &self.places {
            let pattern: Pattern = place.parse().map_err(|why| sections.mistake("places", why))?;
            places.push((
                pattern,
                if matches!(reach, Some(Reach::Team)) { Audience::Team } else { Audience::Public },
            ));
        }
        places.sort_by_key(|(pattern, _)| std::cmp::Reverse(pattern.closeness()));
        Ok(places)
    }
}

/// The text of `steward.toml`, from which each owner reads its own sections.
pub struct Sections {
    file: PathBuf,
    text: String,
}

impl Sections {
    pub fn read(file: &Path) -> Result<Self> {
        let shown = file.display();
        anyhow::ensure!(file.exists(), "there is no {shown}; run `steward init`, or pass --config FILE");
        let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {shown}"))?;
        Ok(Self::new(file, &text))
    }

    pub fn new(file: &Path, text: &str) -> Self {
        Self { file: file.into(), text: crate::domain::definition::tidy(text) }
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The folder that paths in the file are relative to.
    pub fn dir(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new(""))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Mistake> {
        toml::from_str(&self.text).map_err(|error| {
            let line = self.line_at(error.span().map_or(0, |span| span.start));
            Mistake::from_serde(self.file.display(), line, error.message())
        })
    }

    /// A mistake in the value that starts at this byte.
    pub fn mistake_at(&self, byte: usize, message: String) -> Mistake {
        Mistake::new(self.file.display(), self.line_at(byte), message)
    }

    /// A mistake somewhere in a top-level section.
    pub fn mistake(&self, section: &str, message: String) -> Mistake {
        let keys: BTreeMap<Spanned<String>, IgnoredAny> = self.parse().unwrap_or_default();
        let start = keys.keys().find(|key| key.get_ref() == section).map_or(0, |key| key.span().start);
        self.mistake_at(start, message)
    }

    fn line_at(&self, byte: usize) -> usize {
        self.text.bytes().take(byte).filter(|byte| *byte == b'\n').count() + 1
    }
}

fn handle<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let name = String::deserialize(from)?.trim().trim_start_matches('@').to_lowercase();
    super::files::check_name(&name).map(|()| name).map_err(D::Error::custom)
}

fn address<'de, D: Deserializer<'de>>(from: D) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(from)?;
    let found = text.trim().to_socket_addrs().ok().and_then(|mut found| found.next());
    found.ok_or_else(|| {
        D::Error::custom(format!("`{text}` is not an address; write one like `127.0.0.1:8420`"))
    })
}

/// With a closing slash, so that paths are joined beneath it.
fn web_url<'de, D: Deserializer<'de>>(from: D) -> Result<Option<reqwest::Url>, D::Error> {
    let text = String::deserialize(from)?;
    let url = reqwest::Url::parse(&format!("{}/", text.trim().trim_end_matches('/'))).ok();
    let wrong =
        || D::Error::custom(format!("`{text}` is not a URL; write one like `http://127.0.0.1:8080/v1`"));
    url.filter(|url| ["http", "https"].contains(&url.scheme())).map(Some).ok_or_else(wrong)
}

fn dollars<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    let price = Some(f64::deserialize(from)?).filter(|price| price.is_finite() && *price >= 0.0);
    price.ok_or_else(|| D::Error::custom("a price is in dollars, and not negative"))
}

fn share<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    let share = Some(f64::deserialize(from)?).filter(|share| (0.0..=1.0).contains(share));
    share.map(Some).ok_or_else(|| D::Error::custom("a share is a number from 0 to 1, such as 0.25"))
}

fn window<'de, D: Deserializer<'de>>(from: D) -> Result<Option<usize>, D::Error> {
    let window = Some(usize::deserialize(from)?).filter(|tokens| *tokens >= 1024);
    window
        .map(Some)
        .ok_or_else(|| D::Error::custom("a window is a number of tokens from 1024 up, such as 128000"))
}
