//! Sends spans in batches. A collector that is slow or gone costs spans, and never holds up work.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, anyhow};
use prost::Message;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::environment::{Sampler, Settings};
use super::metrics;
use super::otlp::{Export, Span};
use crate::domain::units::backoff_or;

const TRIES: i32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How long a process that is done waits for its last spans to leave.
const FAREWELL: Duration = Duration::from_secs(3);

static QUEUE: OnceLock<(mpsc::Sender<Span>, Sampler)> = OnceLock::new();

pub fn is_tracing() -> bool {
    QUEUE.get().is_some()
}

pub(super) fn sampler() -> Option<Sampler> {
    QUEUE.get().map(|(_, sampler)| *sampler)
}

pub(super) fn queue(span: Span) {
    if QUEUE.get().is_some_and(|(queue, _)| queue.try_send(span).is_err()) {
        metrics::SPANS_DROPPED.count([]);
    }
}

pub struct Exporter {
    ending: CancellationToken,
    sending: JoinHandle<()>,
}

impl Exporter {
    /// Turns traces on, if the environment asks for them. A mistake in it is logged, since these variables are
    /// often set for a whole cluster and must not keep an agent from its work.
    pub fn start() -> Option<Self> {
        let settings =
            Settings::read().inspect_err(|error| tracing::error!("traces are off: {error:#}")).ok()??;
        let ((queue, spans), ending) = (mpsc::channel(settings.queue), CancellationToken::new());
        QUEUE.set((queue, settings.sampler)).ok()?;
        Some(Self { sending: tokio::spawn(keep_sending(settings, spans, ending.clone())), ending })
    }

    pub async fn finish(self) {
        self.ending.cancel();
        let _ = tokio::time::timeout(FAREWELL, self.sending).await;
    }
}

async fn keep_sending(settings: Settings, mut spans: mpsc::Receiver<Span>, ending: CancellationToken) {
    let mut was_failing = false;
    loop {
        let mut batch = Vec::new();
        let gather = async {
            batch.extend(spans.recv().await);
            let fill = async {
                while batch.len() < settings.batch {
                    batch.extend(spans.recv().await);
                }
            };
            let _ = tokio::time::timeout(settings.delay, fill).await;
        };
        ending.run_until_cancelled(gather).await;
        batch.extend(std::iter::from_fn(|| spans.try_recv().ok()).take(settings.batch - batch.len()));
        if batch.is_empty() {
            return;
        }
        let count = batch.len();
        let sent = send(&settings, Export::new(&settings.resource, batch), &ending).await;
        if let Err(error) = &sent {
            metrics::SPANS_DROPPED.add([], count as f64);
            if !was_failing {
                tracing::warn!("spans are being dropped, since the collector does not take them: {error:#}");
            }
        }
        was_failing = sent.is_err();
    }
}

async fn send(settings: &Settings, export: Export, ending: &CancellationToken) -> Result<()> {
    let (media_type, body) = match settings.json {
        true => ("application/json", serde_json::to_vec(&export)?),
        false => ("application/x-protobuf", export.encode_to_vec()),
    };
    let mut failures = 0;
    loop {
        let request = settings.client.post(settings.url.clone()).header(CONTENT_TYPE, media_type);
        let (error, asked) = match request.body(body.clone()).send().await {
            Ok(response) if response.status().is_success() => return Ok(()),
            Ok(response) if [429, 502, 503, 504].contains(&response.status().as_u16()) => {
                let asked = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
                (anyhow!("it answered {}", response.status()), asked.map(Duration::from_secs))
            }
            Ok(response) => return Err(anyhow!("it answered {}", response.status())),
            // The URL may hold a key.
            Err(error) => (error.without_url().into(), None),
        };
        failures += 1;
        let pause = tokio::time::sleep(backoff_or(asked, failures).to_std()?.min(LONGEST_PAUSE));
        if failures == TRIES || ending.is_cancelled() {
            return Err(error);
        }
        ending.run_until_cancelled(pause).await;
    }
}
