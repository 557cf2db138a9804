//! What `why` follows.

use anyhow::Result;
use chrono::{DateTime, Utc};
use sqlx::types::Json;

use super::Tx;
use crate::domain::action::Action;
use crate::domain::history::Entry;
use crate::domain::id::{ApprovalId, TaskId};

impl Tx {
    /// A task's first event, and the latest entries of all of it or of the piece of work, from one convergence to
    /// the next, that holds the time `around`. Oldest first, each with its time and its number.
    pub async fn entries(
        &mut self,
        task: TaskId,
        around: Option<DateTime<Utc>>,
        until: Option<DateTime<Utc>>,
        most: i64,
    ) -> Result<Vec<(DateTime<Utc>, i32, Entry)>> {
        let sql = "with ends as (select seq, at from entry where task = $1 and kind = 'rest' and body ->> 'state' = 'converged')
                   select at, seq, body from entry where task = $1 and seq in (
                       (select seq from entry where task = $1 and kind in ('event', 'step', 'note', 'overruled', 'rest', 'stretch')
                        and seq > coalesce((select max(seq) from ends where at < $2), -1)
                        and seq <= coalesce((select min(seq) from ends where at >= $2), seq)
                        and at <= coalesce($3, at) order by seq desc limit $4)
                       union all
                       (select seq from entry where task = $1 and kind = 'event' order by seq limit 1))
                   order by seq";
        let find = sqlx::query_as(sql).bind(task).bind(around).bind(until).bind(most);
        let rows: Vec<(_, _, Json<Entry>)> = find.fetch_all(self.db()).await?;
        Ok(rows.into_iter().map(|(at, seq, entry)| (at, seq, entry.0)).collect())
    }

    /// What a task proposed from one time to another, oldest first.
    pub async fn actions_between(
        &mut self,
        task: TaskId,
        from: DateTime<Utc>,
        to: DateTime<Utc>,
    ) -> Result<Vec<Action>> {
        let sql = "select * from action where task = $1 and created_at between $2 and $3 order by id";
        Ok(sqlx::query_as(sql).bind(task).bind(from).bind(to).fetch_all(self.db()).await?)
    }

    /// The commands that voted on an action's approval, or answered its question.
    pub async fn responses_to(
        &mut self,
        action: &Action,
        approval: Option<ApprovalId>,
    ) -> Result<Vec<Action>> {
        let sql = "select * from action where id in (select action from vote where approval = $1)
                   union all
                   select * from action where tool = 'person.answer' and args ->> 'question' = $2 and state = 'succeeded'
                   order by id";
        Ok(sqlx::query_as(sql).bind(approval).bind(action.id.to_string()).fetch_all(self.db()).await?)
    }
}
