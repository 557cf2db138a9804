//! What calls to models cost.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::Tx;
use crate::domain::history::Usage;
use crate::domain::task::Task;

impl Tx {
    /// Sets money aside for a call. If the node dies, it counts as spent.
    pub async fn reserve(&mut self, task: &Task, model: &str, usd: f64) -> Result<i64> {
        let sql = "insert into model_call (agent, task, model, usd) values ($1, $2, $3, $4) returning id";
        Ok(sqlx::query_scalar(sql)
            .bind(&task.agent)
            .bind(task.id)
            .bind(model)
            .bind(usd)
            .fetch_one(self.db())
            .await?)
    }

    pub async fn settle_reservation(&mut self, call: i64, model: Option<&str>, usage: Usage) -> Result<()> {
        let sql = "update model_call set model = coalesce($2, model), usd = $3, input_tokens = $4, output_tokens = $5
                   where id = $1";
        let update = sqlx::query(sql).bind(call).bind(model).bind(usage.usd);
        update.bind(usage.input_tokens).bind(usage.output_tokens).execute(self.db()).await?;
        Ok(())
    }

    /// Dollars spent or reserved since then, and when the first of them was.
    pub async fn spent(&mut self, agent: &str, since: DateTime<Utc>) -> Result<(f64, Option<DateTime<Utc>>)> {
        let sql =
            "select coalesce(sum(usd), 0), min(at) from model_call where agent = $1 and at > $2 and usd > 0";
        Ok(sqlx::query_as(sql).bind(agent).bind(since).fetch_one(self.db()).await?)
    }
}
