//! How things stand, for `/metrics`. Each figure reads only what is open, by an index that holds nothing else.

use anyhow::Result;

use super::Tx;

/// One value of one gauge, under its one label if it has any.
#[derive(sqlx::FromRow)]
pub struct Level {
    pub gauge: String,
    pub label: String,
    pub value: f64,
}

impl Tx {
    /// A label with nothing to count is left out.
    pub async fn levels(&mut self) -> Result<Vec<Level>> {
        let sql = "
            with due as (select kind, count(*), extract(epoch from clock() - min(due_at)) as age from job
                         where node is null and due_at <= clock() and kind <> 'listen' group by kind),
            asked as (select count(*), extract(epoch from clock() - min(created_at)) as age from approval where state = 'open')
            select gauge, label, coalesce(value, 0)::float8 as value from (
                select 'nodes', '', count(*)::numeric from node where alive_until > now()
                union all select 'jobs_due', kind, count from due
                union all select 'queue_age_seconds', kind, age from due
                union all select 'jobs_running', kind, count(*) from job where node is not null and kind <> 'listen' group by kind
                union all select 'jobs_failing', kind, count(*) from job
                          where node is null and failures > 2 and kind <> 'listen' group by kind
                union all select 'listener_up', key, (node is not null and caught_up)::int from job where kind = 'listen'
                union all select 'posts_failing', split_part(place, ':', 1), count(*) from action
                          where state in ('proposed', 'ready', 'sent') and tool in ('notice', 'reply') and attempts > 2 group by 2
                union all select 'actions_open', state, count(*) from action where state in ('proposed', 'ready', 'sent') group by state
                union all select 'actions_open', state, count(*) from action where state = 'pending' group by state
                union all select 'actions_unknown', '', count(*) from action where state = 'unknown'
                union all select 'approvals_open', '', count from asked
                union all select 'approval_age_seconds', '', age from asked
                union all select 'tasks', state, count(*) from task
                          where state in ('working', 'waiting', 'paused', 'taken_over') group by state
                union all select 'audit_head', '', seq from audit_head
                union all select 'audit_lag_seconds', '', extract(epoch from clock() - (select at from unsealed order by id limit 1))
            ) as level (gauge, label, value)";
        Ok(sqlx::query_as(sql).fetch_all(self.db()).await?)
    }
}
