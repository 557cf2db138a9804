//! The one door to models: every call is reserved, made and settled here.

mod meter;
mod provider;
mod wire;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use steward_api::Host;

pub use self::meter::{Account, Gauge, Meter};
use self::provider::Provider;
use crate::config::{Price, Sections, Settings};
use crate::domain::artifact::Artifact;
use crate::domain::budget::Unit;
use crate::domain::definition::Definition;
use crate::domain::history::{History, Turn, Usage};
use crate::domain::mistake::Mistake;
use crate::store::{Spent, Tx};

pub struct Models(BTreeMap<String, Provider>);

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
        providers.collect::<Result<_, _>>().map(Self)
    }

    /// Each model's name, and whether it has a price.
    pub fn priced(&self) -> BTreeMap<String, bool> {
        self.0.iter().map(|(name, provider)| (name.clone(), provider.price.is_some())).collect()
    }

    /// Sets aside the most that the next step can cost. Near a limit, the answer is held to what is left.
    pub async fn reserve(
        &self,
        tx: &mut Tx,
        account: &Account<'_>,
        agent: &Definition,
        history: &History,
    ) -> Result<Result<Reservation, NoRoom>> {
        let models: Vec<_> = agent.models().into_iter().map(String::from).collect();
        let providers = || models.iter().filter_map(|name| self.0.get(name));
        let dearest = |rate: fn(Price) -> f64| {
            providers().filter_map(|it| it.price).map(rate).fold(0.0, f64::max) / 1e6
        };
        let (input_price, output_price) = (dearest(|price| price.input), dearest(|price| price.output));
        let input = f64::from(history.prompt_bound());

        let longest =
            providers().map(|it| it.max_tokens().unwrap_or(USUAL_OUTPUT)).max().unwrap_or(USUAL_OUTPUT);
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
        let cost = Spent { usd: input * input_price + most * output_price, tokens: input + most, steps: 1.0 };
        match account.obstacle(cost) {
            Some((_, true)) => return Ok(Err(NoRoom::Busy)),
            Some((gauge, false)) => return Ok(Err(NoRoom::Full(gauge.clone()))),
            None => {}
        }
        let usage = Usage { input_tokens: input as i32, output_tokens: most as i32, usd: cost.usd };
        let id = account.charge(tx, &models[0], usage, true).await?;
        Ok(Ok(Reservation {
            id,
            most: usage,
            models,
            output,
            images: tx.artifacts(&history.images()).await?,
        }))
    }

    /// Asks each model in turn until one answers.
    pub async fn call(&self, reservation: &Reservation, history: &History) -> Result<Turn, Setback> {
        let mut setbacks = Vec::new();
        for name in &reservation.models {
            let missing =
                || Setback::Outage { after: None, why: format!("this node has no [models.{name}]") };
            let answer = match self.0.get(name) {
                Some(provider) => provider.ask(history, &reservation.images, reservation.output).await,
                None => Err(missing()),
            };
            match answer {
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
    /// provider names no usage, may have cost all that was reserved.
    pub async fn settle(
        &self,
        tx: &mut Tx,
        reservation: Reservation,
        answer: Option<&Result<Turn, Setback>>,
    ) -> Result<()> {
        let cost = match answer {
            Some(Ok(turn)) if turn.usage.input_tokens > 0 => Some((turn.model.as_str(), turn.usage)),
            Some(Ok(turn)) => Some((turn.model.as_str(), reservation.most)),
            Some(Err(_)) => None,
            None => Some((reservation.models[0].as_str(), reservation.most)),
        };
        tx.settle_spend(reservation.id, cost).await
    }
}
