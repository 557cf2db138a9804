//! The one door to models: every call is reserved, made and settled here.

mod health;
mod meter;
mod provider;
mod spans;
mod wire;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use steward_api::Host;

pub use self::meter::{Account, Gauge, Meter};
use self::provider::Provider;
use crate::config::{Sections, Settings};
use crate::domain::artifact::Artifact;
use crate::domain::budget::Unit;
use crate::domain::context::{Prompt, Window, tokens};
use crate::domain::history::{Turn, Usage};
use crate::domain::mistake::Mistake;
use crate::store::{Spent, Tx};

pub struct Models {
    providers: BTreeMap<String, Provider>,
    /// The one that summarises and distils, and the one that embeds.
    pub cheap: Option<String>,
    embedder: Option<String>,
}

/// What a call is for, which decides how long its answer may be.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Step,
    /// Words of up to so many tokens.
    Words(u32),
    Vectors,
}

pub struct Vectors {
    pub vectors: Vec<Vec<f32>>,
    usage: Usage,
}

/// An answer that was paid for.
pub trait Paid {
    /// Which model gave it, if that was open, and what it used.
    fn cost(&self) -> (Option<&str>, Usage);
}

impl Paid for Turn {
    fn cost(&self) -> (Option<&str>, Usage) {
        (Some(&self.model), self.usage)
    }
}

impl Paid for Vectors {
    fn cost(&self) -> (Option<&str>, Usage) {
        (None, self.usage)
    }
}

/// Why a call gave no turn, named for what the caller does next.
#[derive(Debug, thiserror::Error)]
pub enum Setback {
    /// Try again later.
    #[error("{why}")]
    Outage { after: Option<Duration>, why: String },
    /// Show the model less.
    #[error("the conversation no longer fits the model's context")]
    TooLong,
    /// The provider will never take this request.
    #[error("{0}")]
    Rejected(String),
}

/// Leave to make one call, with its cost set aside.
pub struct Reservation {
    id: i64,
    most: Usage,
    /// As it stood before.
    account: Account,
    /// In order of preference.
    models: Vec<String>,
    images: Vec<Artifact>,
    /// The most tokens that the answer may have, if a budget depends on that.
    output: Option<u32>,
}

pub enum NoRoom {
    /// Calls under way hold what is left, and may give some of it back.
    Busy,
    Full(Gauge),
}

/// The longest answer, for a model with no `max_tokens` under a budget, and the shortest worth asking for.
const USUAL_OUTPUT: u32 = 8192;
const LEAST_OUTPUT: u32 = 256;

impl Models {
    pub fn new(settings: &Settings, sections: &Sections, host: &mut Host) -> Result<Self, Mistake> {
        let providers = settings.models.iter().map(|(name, model)| {
            let provider = Provider::new(&name.to_lowercase(), model, host);
            Ok((
                name.to_lowercase(),
                provider.map_err(|why| sections.mistake_at(model.provider.span().start, why))?,
            ))
        });
        let providers: BTreeMap<_, _> = providers.collect::<Result<_, _>>()?;
        let fast = || providers.contains_key("fast").then(|| "fast".into());
        let cheap = settings.memory.model.clone().or_else(fast);
        Ok(Self { providers, cheap, embedder: settings.memory.embeddings.clone() })
    }

    /// Each model's name, and whether it has a price.
    pub fn priced(&self) -> BTreeMap<String, bool> {
        self.providers.iter().map(|(name, provider)| (name.clone(), provider.price.is_some())).collect()
    }

    /// The smallest among these, so that any of them can take over.
    pub fn window(&self, models: &[impl AsRef<str>]) -> Window {
        let windows = models.iter().filter_map(|name| Some(self.providers.get(name.as_ref())?.window));
        Window(windows.min().unwrap_or(provider::USUAL_WINDOW))
    }

    pub fn maker(&self, name: &str) -> Option<String> {
        self.providers.get(name).map(Provider::maker)
    }

    /// Names the space that vectors lie in. Those of two models cannot be compared.
    pub fn space(&self) -> Option<String> {
        self.maker(self.embedder.as_ref()?)
    }

    /// Sets aside the most that asking these models can cost. Near a limit, the answer is held to what is left.
    pub async fn reserve(
        &self,
        tx: &mut Tx,
        account: &Account,
        models: &[String],
        prompt: &Prompt<'_>,
        purpose: Purpose,
    ) -> Result<Result<Reservation, NoRoom>> {
        let input = (prompt.tokens() * 3 / 2).max(prompt.used(Window(usize::MAX)));
        let mut reserved = self.set_aside(tx, account, models.into(), input as f64, purpose).await?;
        if let Ok(reservation) = &mut reserved {
            reservation.images = tx.artifacts(&prompt.images()).await?;
        }
        Ok(reserved)
    }

    /// None if no model embeds, or there is no room.
    pub async fn reserve_vectors(
        &self,
        tx: &mut Tx,
        account: &Account,
        texts: &[String],
    ) -> Result<Option<Reservation>> {
        let Some(model) = self.embedder.clone() else { return Ok(None) };
        let input = texts.iter().map(|text| tokens(text)).sum::<usize>() as f64 * 1.5;
        Ok(self.set_aside(tx, account, vec![model], input, Purpose::Vectors).await?.ok())
    }

    async fn set_aside(
        &self,
        tx: &mut Tx,
        account: &Account,
        models: Vec<String>,
        input: f64,
        purpose: Purpose,
    ) -> Result<Result<Reservation, NoRoom>> {
        let providers = || models.iter().filter_map(|name| self.providers.get(name));
        let dearest = |rate: fn(&Provider) -> f64| providers().map(rate).fold(0.0, f64::max) / 1e6;
        let (input_price, output_price) =
            (dearest(|it| it.rates().dearest_input()), dearest(|it| it.rates().output));

        let longest = match purpose {
            Purpose::Step => {
                providers().map(|it| it.max_tokens().unwrap_or(USUAL_OUTPUT)).max().unwrap_or(USUAL_OUTPUT)
            }
            Purpose::Words(tokens) => tokens,
            Purpose::Vectors => 0,
        };
        let by_dollars = account
            .room(Unit::Usd)
            .filter(|_| output_price > 0.0)
            .map(|room| (room - input * input_price) / output_price);
        let affordable = by_dollars
            .into_iter()
            .chain(account.room(Unit::Tokens).map(|room| room - input))
            .min_by(f64::total_cmp);
        let output = affordable.map(|tokens| (tokens as u32).max(LEAST_OUTPUT).min(longest));
        let most = f64::from(output.unwrap_or(0));
        let steps = i32::from(purpose == Purpose::Step);
        let cost = Spent {
            usd: input * input_price + most * output_price,
            tokens: input + most,
            steps: steps.into(),
        };
        match account.obstacle(cost) {
            Some((_, true)) => return Ok(Err(NoRoom::Busy)),
            Some((gauge, false)) => return Ok(Err(NoRoom::Full(gauge.clone()))),
            None => {}
        }
        let most =
            Usage { input_tokens: input as i32, cached_tokens: 0, output_tokens: most as i32, usd: cost.usd };
        let id = account.charge(tx, &models[0], most, Some(steps)).await?;
        Ok(Ok(Reservation { id, most, account: account.clone(), models, output, images: Vec::new() }))
    }

    fn provider(&self, name: &str) -> Result<&Provider, Setback> {
        let missing = || Setback::Outage { after: None, why: format!("this node has no [models.{name}]") };
        self.providers.get(name).ok_or_else(missing)
    }

    pub async fn embed(&self, reservation: &Reservation, texts: Vec<String>) -> Result<Vectors, Setback> {
        let name = &reservation.models[0];
        let provider = self.provider(name)?;
        let embedded = provider.traced(None, Box::pin(provider.embed(texts))).await;
        embedded.inspect_err(|setback| tracing::warn!(model = name, "{setback}"))
    }

    /// Asks each model in turn until one answers.
    pub async fn call(&self, reservation: &Reservation, prompt: &Prompt<'_>) -> Result<Turn, Setback> {
        let mut setbacks = Vec::new();
        for name in &reservation.models {
            let answer = async {
                let provider = self.provider(name)?;
                let most = reservation.output.into_iter().chain(provider.max_tokens()).min();
                provider.traced(most, Box::pin(provider.ask(prompt, reservation))).await
            };
            match answer.await {
                Ok(turn) => return Ok(turn),
                Err(setback) => {
                    tracing::warn!(model = name, "{setback}");
                    setbacks.push(setback);
                }
            }
        }
        // The one that leaves the most hope.
        let hopeful = setbacks.into_iter().min_by_key(|setback| match setback {
            Setback::TooLong => (0, None),
            Setback::Outage { after, .. } => (1, *after),
            Setback::Rejected(_) => (2, None),
        });
        Err(hopeful.unwrap_or_else(|| Setback::Rejected("the agent names no model".into())))
    }

    /// Replaces the reservation with what the call really cost. A call that was given up on, or whose
    /// provider names no usage, may have cost all that was reserved. Says whether a budget may be running low.
    pub async fn settle(
        &self,
        tx: &mut Tx,
        reservation: Reservation,
        answer: Option<&Result<impl Paid, Setback>>,
    ) -> Result<bool> {
        let first = reservation.models[0].as_str();
        let cost = match answer.map(|answer| answer.as_ref().map(Paid::cost)) {
            Some(Ok((model, usage))) if usage.input_tokens > 0 => Some((model.unwrap_or(first), usage)),
            Some(Ok((model, _))) => Some((model.unwrap_or(first), reservation.most)),
            Some(Err(_)) => None,
            None => Some((first, reservation.most)),
        };
        tx.settle_spend(reservation.id, cost).await?;
        let Usage { usd, input_tokens, output_tokens, .. } = cost.unwrap_or_default().1;
        let tokens = f64::from(input_tokens) + f64::from(output_tokens);
        Ok(reservation.account.is_half_gone_after(Spent { usd, tokens, steps: 1.0 }))
    }
}
