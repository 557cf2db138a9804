//! Finds the action that an event is the effect of.

use anyhow::Result;
use chrono::{DateTime, Utc};
use steward_api::Trace;

use crate::domain::action::Action;
use crate::store::Tx;

impl Tx {
    /// An action counts from when it is sent, since its effect can be heard of before its outcome is recorded.
    /// The service's clock is not ours, so of several within an hour of `time` it is the nearest.
    pub async fn action_traced(&mut self, trace: &Trace, time: DateTime<Utc>) -> Result<Option<Action>> {
        let query = match trace {
            Trace::Marker(marker) => {
                sqlx::query_as("select * from action where marker = $1 and sent_at is not null").bind(marker)
            }
            Trace::Call { tool, resource, naming } => sqlx::query_as(
                "select action.* from action, lateral (
                     select $3::text is null or strpos(lower(coalesce(result, args)::text), lower(to_jsonb($3::text)::text)) > 0
                 ) as it (names)
                 where tool = $1 and risk <> 'read' and deadline between $4 - interval '1h' and $4 + interval '1h'
                   and state <> 'failed' and (names or result is null) and result -> 'changed' is distinct from 'false'
                   and exists (select from unnest(resources) as its
                               where its = $2 or left(its, length($2) + 1) in ($2 || '#', $2 || '/'))
                 order by names desc, abs(extract(epoch from sent_at - $4)), id limit 1",
            )
            .bind(tool)
            .bind(resource)
            .bind(naming)
            .bind(time),
        };
        Ok(query.fetch_optional(self.db()).await?)
    }
}
