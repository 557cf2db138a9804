//! The one door to models: every call is reserved, made and settled here.

mod provider;
mod wire;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use steward_api::Host;

use self::provider::Provider;
use crate::config::{Sections, Settings};
use crate::domain::definition::Definition;
use crate::domain::event::Attachment;
use crate::domain::history::{History, Turn, Usage};
use crate::domain::mistake::Mistake;
use crate::domain::task::Task;
use crate::store::Tx;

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
    /// In order of preference.
    models: Vec<String>,
    images: Vec<Attachment>,
}

/// The agent's budget has no room before this time.
pub struct OverBudget(pub DateTime<Utc>);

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

    /// Sets aside what the next step's prompt will cost, if the agent's budget has room.
    pub async fn reserve(
        &self,
        tx: &mut Tx,
        agent: &Definition,
        task: &Task,
        history: &History,
    ) -> Result<Result<Reservation, OverBudget>> {
        if let Some(budget) = agent.budget.usd {
            let (spent, first) = tx.spent(&task.agent, tx.now - budget.period.0).await?;
            if spent >= budget.amount {
                return Ok(Err(OverBudget(first.unwrap_or(tx.now) + budget.period.0)));
            }
        }
        let models: Vec<_> = agent.models().into_iter().map(String::from).collect();
        let price = self.0.get(&models[0]).and_then(|provider| provider.price).unwrap_or_default();
        let id =
            tx.reserve(task, &models[0], history.last_prompt_tokens() as f64 * price.input / 1e6).await?;
        Ok(Ok(Reservation { id, models, images: tx.attachments(&history.images()).await? }))
    }

    /// Asks each model in turn until one answers.
    pub async fn call(&self, reservation: &Reservation, history: &History) -> Result<Turn, Setback> {
        let mut setbacks = Vec::new();
        for name in &reservation.models {
            let missing =
                || Setback::Outage { after: None, why: format!("this node has no [models.{name}]") };
            let answer = match self.0.get(name) {
                Some(provider) => provider.ask(history, &reservation.images).await,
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

    /// Replaces the reservation with what the call really cost.
    pub async fn settle(&self, tx: &mut Tx, reservation: Reservation, turn: Option<&Turn>) -> Result<()> {
        let usage = turn.map_or_else(Usage::default, |turn| turn.usage);
        tx.settle_reservation(reservation.id, turn.map(|turn| turn.model.as_str()), usage).await
    }
}
