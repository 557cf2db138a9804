//! Limits on dollars, tokens and steps.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::units::{Rate, Span};

const DEFAULT_STEPS: f64 = 40.0;

/// An amount in any one period or, with none, in all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cap {
    pub amount: f64,
    pub period: Option<Span>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a budget such as `{ usd: 5/day, steps: 40 }`")]
pub struct Budget {
    /// Dollars.
    pub usd: Option<Cap>,
    /// Tokens of prompts and answers.
    pub tokens: Option<Cap>,
    /// Model turns. For an agent, a bare number is the most in one wake-up, by default 40.
    pub steps: Option<Cap>,
    /// An agent's budget for each of its tasks, with their children. A bare number is for the task's whole
    /// life.
    pub task: Option<Box<Budget>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Usd,
    Tokens,
    Steps,
}

impl Budget {
    pub fn steps_a_wakeup(&self) -> i32 {
        self.steps.filter(|cap| cap.period.is_none()).map_or(DEFAULT_STEPS, |cap| cap.amount) as i32
    }

    pub fn caps(&self) -> impl Iterator<Item = (Unit, Cap)> + use<> {
        let caps = [(Unit::Usd, self.usd), (Unit::Tokens, self.tokens), (Unit::Steps, self.steps)];
        caps.into_iter().filter_map(|(unit, cap)| Some((unit, cap?)))
    }

    pub fn counts_dollars(&self) -> bool {
        self.usd.is_some() || self.task.as_ref().is_some_and(|task| task.counts_dollars())
    }

    /// Fails unless it suits an agent or, otherwise, a project or the installation.
    pub fn check(&self, of_agent: bool) -> Result<(), &'static str> {
        let lacks_period =
            |(unit, cap): (Unit, Cap)| cap.period.is_none() && !(of_agent && unit == Unit::Steps);
        match &self.task {
            _ if self.caps().any(lacks_period) => Err("this budget needs a period; write one like `5/day`"),
            Some(task) if !of_agent || task.task.is_some() => {
                Err("`task` belongs directly in an agent's budget")
            }
            _ => Ok(()),
        }
    }
}

impl Unit {
    pub fn show(self, amount: f64) -> String {
        match self {
            Self::Usd => format!("${amount:.2}"),
            Self::Tokens => format!("{amount:.0} tokens"),
            Self::Steps => format!("{amount:.0} steps"),
        }
    }
}

impl FromStr for Cap {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().trim_start_matches('$').replace('_', "").parse::<f64>() {
            Ok(amount) if amount.is_finite() && amount > 0.0 => Ok(Self { amount, period: None }),
            Ok(_) => Err(format!("a budget of {text} allows nothing; write a number above 0")),
            Err(_) => text.parse().map(|Rate { amount, period }| Self { amount, period: Some(period) }),
        }
    }
}

impl fmt::Display for Cap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.period {
            Some(period) => Rate { amount: self.amount, period }.fmt(f),
            None => self.amount.fmt(f),
        }
    }
}

impl Serialize for Cap {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Cap {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct NumberOrRate;

        impl Visitor<'_> for NumberOrRate {
            type Value = Cap;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a number, or a rate such as `5/day`")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Cap, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_f64<E: Error>(self, number: f64) -> Result<Cap, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_u64<E: Error>(self, number: u64) -> Result<Cap, E> {
                self.visit_f64(number as f64)
            }

            fn visit_i64<E: Error>(self, number: i64) -> Result<Cap, E> {
                self.visit_f64(number as f64)
            }
        }

        from.deserialize_any(NumberOrRate)
    }
}
