//! One configured model, reached through genai.

use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use genai::adapter::AdapterKind;
use genai::chat::{CacheControl, ChatOptions};
use genai::embed::EmbedRequest;
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden, ServiceTarget};
use reqwest::header::HeaderMap;
use serde_json::json;
use sha2::{Digest, Sha256};
use steward_api::{Credential, Host, Secret};

use super::wire::{self, Rates};
use super::{Reservation, Setback, Vectors};
use crate::config::{ModelSettings, Price};
use crate::domain::context::Prompt;
use crate::domain::history::Turn;
use crate::domain::mistake::unknown;
use crate::domain::text::{brief, storable};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
pub const USUAL_WINDOW: usize = 128_000;
/// Ollama drops what does not fit, and says nothing.
const OLLAMA_WINDOW: usize = 4096;
const LONGEST_REST: Duration = Duration::from_secs(3600);

/// How providers say that a prompt is too long.
const TOO_LONG: [&str; 6] = [
    "prompt is too long",
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "exceeds the maximum number of tokens",
    "request_too_large",
];

pub struct Provider {
    pub name: String,
    pub model: ModelIden,
    pub url: Option<reqwest::Url>,
    key: Option<Credential>,
    pub price: Option<Price>,
    pub window: usize,
    caches: bool,
    pub options: ChatOptions,
    timeout: Duration,
    sees_images: bool,
    /// Its last `Retry-After`, which holds for every task on this node.
    resting_until: Mutex<Option<Instant>>,
}

impl Provider {
    pub fn new(name: &str, settings: &ModelSettings, host: &mut Host) -> Result<Self, String> {
        let provider = settings.provider.get_ref().trim().to_lowercase();
        let known = || AdapterKind::all().iter().map(AdapterKind::as_lower_str);
        let kind =
            AdapterKind::from_lower_str(&provider).ok_or_else(|| unknown("provider", &provider, known()))?;
        // The provider's usual key is never sent to somebody else's server.
        let usual = kind.default_key_env_name().filter(|_| settings.url.is_none());
        let key = settings.api_key.clone().or(usual.map(|env| Secret::Env { env: env.into() }));
        Ok(Self {
            name: name.into(),
            model: ModelIden::new(kind, settings.model.trim()),
            url: settings.url.clone(),
            key: key.map(|key| host.credential(format!("models.{name}.api_key"), key)),
            price: settings.price,
            window: settings.window.unwrap_or(if kind == AdapterKind::Ollama {
                OLLAMA_WINDOW
            } else {
                USUAL_WINDOW
            }),
            // A server that is only compatible with OpenAI's may refuse a field that it does not know.
            caches: settings.cache.unwrap_or(settings.url.is_none() || kind == AdapterKind::Anthropic),
            options: ChatOptions {
                max_tokens: settings.max_tokens.map(u32::from),
                temperature: settings.temperature,
                capture_raw_body: Some(true),
                ..ChatOptions::default()
            },
            timeout: settings.timeout.and_then(|span| span.0.to_std().ok()).unwrap_or(DEFAULT_TIMEOUT),
            sees_images: settings.images.unwrap_or(
                settings.url.is_none() && ["anthropic", "openai", "gemini"].contains(&provider.as_str()),
            ),
            resting_until: Mutex::default(),
        })
    }

    /// The provider, and its own name for the model.
    pub fn maker(&self) -> String {
        format!("{}/{}", self.model.adapter_kind.as_lower_str(), self.model.model_name)
    }

    pub fn rates(&self) -> Rates {
        let Price { input, output, cached, cache_write } = self.price.unwrap_or_default();
        let surcharge =
            if self.caches && self.model.adapter_kind == AdapterKind::Anthropic { 1.25 } else { 1.0 };
        let (cached, written) =
            (cached.map_or(input / 10.0, |it| it.0), cache_write.map_or(input * surcharge, |it| it.0));
        Rates { input, cached, written, output }
    }

    pub async fn ask(&self, prompt: &Prompt<'_>, reservation: &Reservation) -> Result<Turn, Setback> {
        let (client, target, key) = self.target().await?;
        let request =
            wire::request(prompt, &self.maker(), if self.sees_images { &reservation.images } else { &[] });
        let max_tokens = reservation.output.into_iter().chain(self.max_tokens()).min();
        let options = self.with_caching(ChatOptions { max_tokens, ..self.options.clone() }, prompt);
        let answer = match self.in_time(client.exec_chat(target, request, Some(&options))).await? {
            Ok(response) => wire::Answer::from(response),
            Err(genai::Error::ChatResponseGeneration { response_body, cause, .. }) => {
                wire::Answer::salvage(*response_body)
                    .ok_or_else(|| outage(format!("unreadable answer: {cause}")))?
            }
            Err(error) => return Err(self.setback(&error, key.as_deref())),
        };
        answer.into_turn(&self.name, self.maker(), self.rates(), reservation.id).map_err(outage)
    }

    pub async fn embed(&self, texts: Vec<String>) -> Result<Vectors, Setback> {
        let ((client, target, key), count) = (self.target().await?, texts.len());
        let answer = self.in_time(client.exec_embed(target, EmbedRequest::new_batch(texts), None)).await?;
        let mut answer = answer.map_err(|error| self.setback(&error, key.as_deref()))?;
        answer.embeddings.sort_by_key(|embedding| embedding.index);
        let (usage, vectors) = (self.rates().cost(&answer.usage), answer.into_vectors());
        match vectors.len() == count && vectors.iter().all(|vector| (1..=16_384).contains(&vector.len())) {
            true => Ok(Vectors { vectors, usage }),
            false => Err(outage("the answer does not hold one vector for each text".into())),
        }
    }

    /// Anthropic is told to cache the tools and instructions, and then as far as each request goes, in a way
    /// that changes no earlier message. OpenAI is told which requests start alike. Gemini needs no telling.
    fn with_caching(&self, options: ChatOptions, prompt: &Prompt) -> ChatOptions {
        match self.model.adapter_kind {
            _ if !self.caches || prompt.tools.is_empty() => options,
            AdapterKind::Anthropic => options
                .with_cache_control(CacheControl::Ephemeral)
                .with_extra_body(json!({ "cache_control": { "type": "ephemeral" } })),
            AdapterKind::OpenAI | AdapterKind::OpenAIResp => {
                options.with_prompt_cache_key(hex::encode(&Sha256::digest(prompt.system)[..16]))
            }
            AdapterKind::OpenRouter if self.model.model_name.starts_with("anthropic/") => {
                options.with_extra_body(json!({ "cache_control": { "type": "ephemeral" } }))
            }
            _ => options,
        }
    }

    async fn in_time<T>(&self, call: impl Future<Output = T>) -> Result<T, Setback> {
        let late = |_| outage(format!("no answer within {}", humantime::format_duration(self.timeout)));
        tokio::time::timeout(self.timeout, call).await.map_err(late)
    }

    /// Where to send a request, and the key that goes with it.
    async fn target(&self) -> Result<(&'static Client, ServiceTarget, Option<String>), Setback> {
        let rest = self.rest().and_then(|until| until.checked_duration_since(Instant::now()));
        if rest.is_some() {
            return Err(Setback::Outage { after: rest, why: "the provider has asked for a pause".into() });
        }
        let key = self
            .key
            .as_ref()
            .map(Credential::reveal)
            .transpose()
            .map_err(|fault| outage(fault.to_string()))?;
        let client = client().map_err(outage)?;
        let target = client.resolve_service_target(self.model.clone()).await;
        let mut target = target.map_err(|error| outage(error.to_string()))?;
        target.auth = AuthData::Key(key.clone().unwrap_or_else(|| "none".into()));
        if let Some(url) = &self.url {
            target.endpoint = Endpoint::from_owned(url.as_str());
        }
        Ok((client, target, key))
    }

    pub fn max_tokens(&self) -> Option<u32> {
        self.options.max_tokens
    }

    fn rest(&self) -> std::sync::MutexGuard<'_, Option<Instant>> {
        self.resting_until.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn setback(&self, error: &genai::Error, key: Option<&str>) -> Setback {
        let said = match error {
            genai::Error::WebModelCall { webc_error, .. } => match webc_error {
                genai::webc::Error::ResponseFailedStatus { status, body, .. } => format!("{status}: {body}"),
                genai::webc::Error::Reqwest(error) => {
                    let causes =
                        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
                    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
                }
                other => other.to_string(),
            },
            other => other.to_string(),
        };
        let said = key
            .filter(|key| key.len() >= 8)
            .map_or_else(|| said.clone(), |key| said.replace(key, "[secret]"));
        let why = storable(brief(&said));
        match error.status().map(|status| status.as_u16()) {
            Some(413) => Setback::TooLong,
            Some(400 | 422) if TOO_LONG.iter().any(|sign| said.contains(sign)) => Setback::TooLong,
            Some(400 | 422) => Setback::Rejected(why),
            // A wrong key, model or URL is an outage too: once it is put right, the work goes on.
            _ => {
                let after = error.headers().and_then(retry_after).map(|after| after.min(LONGEST_REST));
                *self.rest() = after.map(|after| Instant::now() + after);
                Setback::Outage { after, why }
            }
        }
    }
}

fn outage(why: String) -> Setback {
    Setback::Outage { after: None, why }
}

/// Made on first use, since loading root certificates is slow.
fn client() -> Result<&'static Client, String> {
    static CLIENT: OnceLock<Result<Client, String>> = OnceLock::new();
    let made = CLIENT.get_or_init(|| {
        let http = reqwest::Client::builder().connect_timeout(Duration::from_secs(15)).build();
        Client::builder().with_reqwest(http.map_err(|e| e.to_string())?).build().map_err(|e| e.to_string())
    });
    made.as_ref().map_err(Clone::clone)
}

/// Seconds, or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(reqwest::header::RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            (chrono::DateTime::parse_from_rfc2822(value).ok()?.to_utc() - chrono::Utc::now()).to_std().ok()
        }
    }
}
