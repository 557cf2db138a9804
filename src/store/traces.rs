//! Carries a trace from one job to the next, and so from node to node, in the rows of events and actions.
//! With traces off, nothing here reaches the database.

use anyhow::Result;

use super::Tx;
use crate::domain::id::ActionId;
use crate::domain::task::Task;
use crate::telemetry::{self, Scope};

impl Tx {
    /// A scope beneath the present span or, outside any, beneath the event that this transaction has stored.
    pub fn scope(&self) -> Scope {
        let scope = Scope::new();
        if scope.context().is_none() {
            scope.under(self.trace.as_deref());
        }
        scope
    }

    pub async fn trace_of_action(&mut self, action: ActionId) -> Result<Option<String>> {
        if !telemetry::is_tracing() {
            return Ok(None);
        }
        Ok(sqlx::query_scalar("select trace from action where id = $1")
            .bind(action)
            .fetch_one(self.db())
            .await?)
    }

    /// That of the event that is about to join the task, or else of the one that it is working on.
    pub async fn trace_of_task(&mut self, task: &Task) -> Result<Option<String>> {
        if !telemetry::is_tracing() {
            return Ok(None);
        }
        let sql = "select trace from event where id = coalesce(
                       (select min(event) from delivery where task = $1 and fate is null and due_at <= clock() and not quiet),
                       (select max(event) from delivery where task = $1 and fate = 'joined' and not quiet))";
        let found: Option<Option<String>> =
            sqlx::query_scalar(sql).bind(task.id).fetch_optional(self.db()).await?;
        Ok(found.flatten())
    }
}
