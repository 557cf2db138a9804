//! What the watchdog looks for.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::Tx;
use crate::domain::action::Action;
use crate::domain::task::Task;

impl Tx {
    /// Tasks that should have taken a step since then and have not, or have waited since then over a failed check.
    /// One that says why it is held up has been reported.
    pub async fn stuck_tasks(&mut self, since: DateTime<Utc>) -> Result<Vec<Task>> {
        let sql = "select * from task where ready_at < $1 and updated_at < $1
                   union
                   select * from task where state = 'working' and ready_at is null and updated_at < $1 and not exists (
                       select from action where task = task.id and state in ('proposed', 'ready', 'sent'))
                   union
                   select * from task where state = 'waiting' and (vitals ->> 'sent_back')::int > 0 and updated_at < $1
                   limit 100";
        Ok(sqlx::query_as(sql).bind(since).fetch_all(self.db()).await?)
    }

    /// Actions that began to be sent before `stuck`, that have waited for a person since `wait` with no end set, or
    /// that have been in doubt since `doubt`.
    pub async fn overdue_actions(
        &mut self,
        stuck: DateTime<Utc>,
        wait: DateTime<Utc>,
        doubt: DateTime<Utc>,
    ) -> Result<Vec<Action>> {
        let sql = "(select * from action where state in ('proposed', 'ready', 'sent') and task is not null and risk <> 'sandbox'
                    and coalesce(sent_at, updated_at) < $1 limit 100)
                   union all
                   (select * from action where state in ('unknown', 'pending') and task is not null
                    and updated_at < case state when 'unknown' then $3 else $2 end limit 1000)
                   union all
                   (select * from action where id in (
                        select action from approval where state = 'open' and created_at < $2 and expires_at is null) limit 1000)";
        Ok(sqlx::query_as(sql).bind(stuck).bind(wait).bind(doubt).fetch_all(self.db()).await?)
    }

    /// The keys of the listeners that are not running, or have not caught up.
    pub async fn listeners_behind(&mut self, listeners: &[String]) -> Result<Vec<String>> {
        let sql =
            "select key from job where kind = 'listen' and key = any($1) and (node is null or not caught_up)";
        Ok(sqlx::query_scalar(sql).bind(listeners).fetch_all(self.db()).await?)
    }

    pub async fn last_event_from(&mut self, channel: &str) -> Result<Option<DateTime<Utc>>> {
        let sql = "select accepted_at from event where key is not null and starts_with(place, $1 || ':') order by id desc limit 1";
        Ok(sqlx::query_scalar(sql).bind(channel).fetch_optional(self.db()).await?)
    }

    /// The channels in which a post is failing to leave.
    pub async fn channels_backed_up(&mut self) -> Result<Vec<String>> {
        let sql = "select distinct split_part(place, ':', 1) from action
                   where state in ('proposed', 'ready', 'sent') and tool in ('notice', 'reply') and attempts > 2";
        Ok(sqlx::query_scalar(sql).fetch_all(self.db()).await?)
    }
}
