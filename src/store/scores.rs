//! The counts behind a scorecard.

use anyhow::Result;
use chrono::{DateTime, Utc};
use steward_api::Place;

use super::Tx;
use crate::domain::id::ActionId;
use crate::domain::scorecard::{ActionCounts, Costs, NOT_DONE, WorkCounts};

/// One version of an agent's definition, and the times at which it was in force.
#[derive(sqlx::FromRow)]
pub struct Tenure {
    pub agent: String,
    pub version: i64,
    pub since: DateTime<Utc>,
    /// A multirange, since a version that was reverted to is in force twice.
    times: String,
}

impl Tx {
    /// Those that were in force at some time since then, the latest first.
    pub async fn tenures(&mut self, agent: &str, since: DateTime<Utc>) -> Result<Vec<Tenure>> {
        let sql = "select name as agent, definition.id as version, min(greatest(published_at, $2)) as since,
                          range_agg(tstzrange(greatest(published_at, $2), ends_at))::text as times
                   from (select *, lead(published_at) over (order by id) as ends_at from definition_set) as sets
                   join definition on definition.id = any(definitions) and name = $1
                   where ends_at is null or ends_at > greatest(published_at, $2) group by 1, 2 order by max(sets.id) desc";
        Ok(sqlx::query_as(sql).bind(agent).bind(since).fetch_all(self.db()).await?)
    }

    pub async fn count_actions(&mut self, tenure: &Tenure) -> Result<ActionCounts> {
        let sql = "
            with own as (
                select action.id, tool, action.state, verification, purpose, attempts, approval.state as decision,
                       approval.terms -> 'cautions' <> '[]' as was_held
                from task join action on action.task = task.id left join approval on approval.action = action.id
                where agent = $1 and task.updated_at >= $2 and action.created_at <@ $3::tstzmultirange
                  and purpose is distinct from 'check'),
            writes as (select * from own where tool <> 'reply' and purpose is null)
            select count(*) filter (where decision in ('approved', 'spent')) as approved,
                   count(*) filter (where decision = 'denied') as denied,
                   (select count(*) from action where purpose = 'undo' and state = 'succeeded'
                    and subject in (select id from own)) as undone,
                   (select count(*) from rating where is_up and action in (select id from own)) as thumbs_up,
                   (select count(*) from rating where not is_up and action in (select id from own)) as thumbs_down,
                   (select count(*) from writes where verification = 'verified') as verified,
                   (select count(*) from writes where verification = 'contradicted') as contradicted,
                   (select count(*) from writes where verification in ('checking', 'unverified')) as unverified,
                   count(*) filter (where state in ('unknown', 'partial')) as in_doubt,
                   count(*) filter (where state = 'failed') as failed,
                   count(*) filter (where state = 'denied' and decision is null) as refused,
                   count(*) filter (where state = 'shadowed') as shadowed,
                   count(*) filter (where was_held) as held,
                   count(*) filter (where tool in ('agent.ask', 'task.spawn') and state <> 'denied') as handed_on,
                   count(*) filter (where tool in ('person.ask', 'person.assign') and state <> 'denied') as asked_people,
                   (select count(*) from event join delivery on delivery.event = event.id join task on task.id = delivery.task
                    where event.cause in (select id from own) and interest is not null and task.agent <> $1) as woke_others
            from own";
        let count = sqlx::query_as(sql).bind(&tenure.agent).bind(tenure.since).bind(&tenure.times);
        Ok(count.fetch_one(self.db()).await?)
    }

    /// A piece of work runs from an event to the next convergence, and counts for the version that began it.
    pub async fn count_work(&mut self, tenure: &Tenure) -> Result<WorkCounts> {
        let sql = "
            with marks as (
                select task.id as task, serves, seq, at, kind, case kind when 'rest' then body ->> 'state' end as state,
                       case kind when 'event' then substr(body ->> 'event', 3)::bigint end as event,
                       kind = 'note' and body ->> 'text' like 'You cannot finish yet%' as is_sent_back
                from task join entry on entry.task = task.id
                where agent = $1 and task.updated_at >= $2 and at >= $2 and kind in ('event', 'note', 'rest')),
            pieces as (
                select task, bool_or(serves is not null) as serves, min(at) as began, max(at) filter (where state = 'converged') as ended,
                       (array_agg(event order by seq) filter (where event is not null))[1] as first_event,
                       count(*) filter (where is_sent_back) as sent_back, count(*) filter (where state = 'paused') as pauses,
                       count(*) filter (where state in ('taken_over', 'stopped')) as interventions
                from (select *, count(*) filter (where state = 'converged')
                                over (partition by task order by seq rows between unbounded preceding and 1 preceding) as piece
                      from marks) as numbered group by task, piece),
            judged as (
                select *, lead(first_event) over (partition by task order by began) as next_event,
                       sent_back > 0 or pauses > 0 or exists (
                           select from action where task = pieces.task and created_at between began and coalesce(ended, 'infinity')
                           and purpose is null and (state in ('failed', 'unknown', 'partial') or verification = 'contradicted')) as had_trouble
                from pieces)
            select count(*) as begun, count(ended) as converged,
                   percentile_cont(0.5) within group (order by extract(epoch from ended - began)) as median_seconds,
                   count(*) filter (where exists (
                       select from event left join action on action.id = event.cause where event.id = next_event
                       and (kind = 'task.retried' or kind like '%.reopened' or trusted and text ~* $4
                            or kind = 'action.settled' and verification = 'contradicted'))) as reopened,
                   coalesce(sum(sent_back), 0)::bigint as sent_back,
                   count(*) filter (where had_trouble) as troubled,
                   count(ended) filter (where had_trouble and pauses = 0) as recovered,
                   count(*) filter (where pauses > 0) as handed_over,
                   count(ended) filter (where serves) as served,
                   coalesce(sum(interventions), 0)::bigint as interventions
            from judged where first_event is not null and began <@ $3::tstzmultirange";
        let count = sqlx::query_as(sql).bind(&tenure.agent).bind(tenure.since).bind(&tenure.times);
        Ok(count.bind(NOT_DONE).fetch_one(self.db()).await?)
    }

    pub async fn count_costs(&mut self, tenure: &Tenure) -> Result<Costs> {
        let sql = "
            select * from (select coalesce(sum(usd), 0) as usd, coalesce(sum(steps), 0) as steps,
                                  coalesce(sum(input_tokens::bigint + output_tokens), 0)::bigint as tokens
                           from spend where agent = $1 and at >= $2 and at <@ $3::tstzmultirange) as spent,
                          (select percentile_cont(0.5) within group (order by took) as median_step_ms,
                                  percentile_cont(0.95) within group (order by took) as p95_step_ms
                           from (select (body -> 'took_ms')::float8 as took from task join entry on entry.task = task.id
                                 where agent = $1 and task.updated_at >= $2 and kind = 'step' and at <@ $3::tstzmultirange) as steps) as timed";
        let count = sqlx::query_as(sql).bind(&tenure.agent).bind(tenure.since).bind(&tenure.times);
        Ok(count.fetch_one(self.db()).await?)
    }

    /// The agent's reply in this place whose receipt names the message or, with none named, its latest.
    pub async fn reply_in(&mut self, place: &Place, message: Option<&str>) -> Result<Option<ActionId>> {
        let sql = "select id from (select * from action where place = $1 order by id desc limit 500) as latest
                   where tool = 'reply' and state = 'succeeded'
                     and ($2::text is null or jsonb_path_exists(result, '$.** ? (@ == $id)', jsonb_build_object('id', $2::text)))
                   order by id desc limit 1";
        Ok(sqlx::query_scalar(sql).bind(place.as_str()).bind(message).fetch_optional(self.db()).await?)
    }

    /// A person's later thumb replaces their earlier one.
    pub async fn rate(&mut self, reply: ActionId, person: &str, is_up: bool) -> Result<()> {
        let sql =
            "insert into rating values ($1, $2, $3) on conflict (action, person) do update set is_up = $3";
        sqlx::query(sql).bind(reply).bind(person).bind(is_up).execute(self.db()).await?;
        Ok(())
    }
}
