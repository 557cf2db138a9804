//! What calls to models and priced tools cost.

use anyhow::Result;
use chrono::{DateTime, NaiveDate, Utc};
use serde::Serialize;

use super::Tx;
use crate::domain::budget::Unit;
use crate::domain::history::Usage;
use crate::telemetry::metrics;

/// One call, and the budgets that it counts against.
pub struct Spend<'a> {
    pub agent: &'a str,
    /// Beside its agent's budget and the installation's.
    pub scopes: Vec<&'a str>,
    pub for_stranger: bool,
    pub what: &'a str,
    pub steps: i32,
    pub usage: Usage,
    pub settled: bool,
}

/// Whose calls a budget counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Payer<'a> {
    Everyone,
    Agent(&'a str),
    /// Those that list its scope.
    Listed,
}

/// How one limit of a budget stands.
pub struct Tally {
    /// What is gone for good, and what is only reserved so far.
    pub spent: f64,
    pub reserved: f64,
    /// The same of strangers' work alone.
    pub strangers: (f64, f64),
    /// How often people have allowed it once more.
    pub raises: i64,
}

#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub usd: f64,
    pub tokens: f64,
    pub steps: f64,
}

#[derive(Serialize, sqlx::FromRow)]
pub struct UsageRow {
    pub day: NaiveDate,
    pub agent: String,
    /// A model, or a priced tool.
    pub model: String,
    pub calls: i64,
    pub input_tokens: i64,
    pub cached_tokens: i64,
    pub output_tokens: i64,
    pub usd: f64,
}

impl Tx {
    /// Keeps others from reserving against this budget until the transaction ends.
    pub async fn lock_budget(&mut self, scope: &str) -> Result<()> {
        sqlx::query("select pg_advisory_xact_lock(hashtextextended($1, 1))")
            .bind(scope)
            .execute(self.db())
            .await?;
        Ok(())
    }

    pub async fn insert_spend(&mut self, spend: Spend<'_>) -> Result<i64> {
        if spend.settled {
            self.report_spend(spend.agent, spend.what, 0, spend.usage);
        }
        let sql = "insert into spend (agent, scopes, for_stranger, what, steps, usd, input_tokens, output_tokens, settled)
                   values ($1, $2, $3, $4, $5, $6, $7, $8, $9) returning id";
        let insert = sqlx::query_scalar(sql)
            .bind(spend.agent)
            .bind(spend.scopes)
            .bind(spend.for_stranger)
            .bind(spend.what);
        let insert = insert
            .bind(spend.steps)
            .bind(spend.usage.usd)
            .bind(spend.usage.input_tokens)
            .bind(spend.usage.output_tokens);
        Ok(insert.bind(spend.settled).fetch_one(self.db()).await?)
    }

    /// Replaces a reservation with what a model's answer cost. With no answer, there was no step either.
    pub async fn settle_spend(&mut self, id: i64, answer: Option<(&str, Usage)>) -> Result<()> {
        let sql =
            "update spend set what = coalesce($2, what), usd = $3, input_tokens = $4, output_tokens = $5,
                       steps = least(steps, ($2 is not null)::int), cached_tokens = $6, settled = true
                   where id = $1 returning agent, steps";
        let (model, usage) = answer.map_or((None, Usage::default()), |(model, usage)| (Some(model), usage));
        let update = sqlx::query_as(sql).bind(id).bind(model).bind(usage.usd);
        let update = update.bind(usage.input_tokens).bind(usage.output_tokens).bind(usage.cached_tokens);
        let (agent, steps): (String, i32) = update.fetch_one(self.db()).await?;
        if let Some(model) = model {
            self.report_spend(&agent, model, steps, usage);
        }
        Ok(())
    }

    fn report_spend(&mut self, spender: &str, what: &str, steps: i32, usage: Usage) {
        let (agent, what) = (self.agent_label(spender), what.to_owned());
        self.once_committed(move || {
            metrics::SPEND.add([&agent, &what], usage.usd);
            if steps > 0 {
                metrics::STEPS.add([&agent, &what], steps.into());
            }
            let tokens = [
                ("input", usage.input_tokens),
                ("cached", usage.cached_tokens),
                ("output", usage.output_tokens),
            ];
            for (kind, count) in tokens.into_iter().filter(|(_, count)| *count > 0) {
                metrics::TOKENS.add([&agent, &what, kind], count.into());
            }
        });
    }

    /// A reservation from before `abandoned` is one whose node died, and counts as gone.
    pub async fn tally(
        &mut self,
        (scope, payer): (&str, Payer<'_>),
        unit: Unit,
        since: DateTime<Utc>,
        abandoned: DateTime<Utc>,
    ) -> Result<Tally> {
        macro_rules! tally {
            ($theirs:literal) => {
                concat!(
                    "select coalesce(sum(amount) filter (where gone), 0), coalesce(sum(amount) filter (where not gone), 0),
                            coalesce(sum(amount) filter (where gone and for_stranger), 0),
                            coalesce(sum(amount) filter (where not gone and for_stranger), 0),
                            (select count(*) from raise where scope = $1 and unit = $2 and at > $3)
                     from (select case $5::int when 0 then usd when 1 then input_tokens + output_tokens else steps end,
                                  settled or at < $4, for_stranger
                           from spend where at > $3", $theirs, ") as call (amount, gone, for_stranger)"
                )
            };
        }
        let (sql, agent) = match payer {
            Payer::Everyone => (tally!(" and $6 is null"), None),
            Payer::Agent(agent) => (tally!(" and agent = $6"), Some(agent)),
            Payer::Listed => (tally!(" and $6 is null and scopes <> '{}' and scopes @> array[$1]"), None),
        };
        let column =
            [Unit::Usd, Unit::Tokens, Unit::Steps].iter().position(|it| *it == unit).map(|at| at as i32);
        let sums =
            sqlx::query_as(sql).bind(scope).bind(unit.to_string()).bind(since).bind(abandoned).bind(column);
        let (spent, reserved, theirs, theirs_reserved, raises) =
            sums.bind(agent).fetch_one(self.db()).await?;
        Ok(Tally { spent, reserved, strangers: (theirs, theirs_reserved), raises })
    }

    pub async fn insert_raise(&mut self, scope: &str, unit: &str) -> Result<()> {
        sqlx::query("insert into raise (scope, unit) values ($1, $2)")
            .bind(scope)
            .bind(unit)
            .execute(self.db())
            .await?;
        Ok(())
    }

    pub async fn usage(&mut self, since: DateTime<Utc>, zone: &str) -> Result<Vec<UsageRow>> {
        let sql = "select (at at time zone $2)::date as day, agent, what as model, count(*) as calls,
                       sum(input_tokens) as input_tokens, sum(cached_tokens) as cached_tokens,
                       sum(output_tokens) as output_tokens, sum(usd) as usd
                   from spend where at > $1 and (steps > 0 or usd > 0 or input_tokens > 0) group by 1, 2, 3 order by 1 desc, 2, 3";
        Ok(sqlx::query_as(sql).bind(since).bind(zone).fetch_all(self.db()).await?)
    }
}

impl Spent {
    pub fn of(self, unit: Unit) -> f64 {
        match unit {
            Unit::Usd => self.usd,
            Unit::Tokens => self.tokens,
            Unit::Steps => self.steps,
        }
    }
}
