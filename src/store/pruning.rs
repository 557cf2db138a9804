//! Takes the words out of what is old and over, a batch at a time.
//!
//! Events and actions keep their rows, so an old event's key is still known, and no id in a history dangles.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Tx;
use crate::domain::id::ActionId;

/// What can be pruned, in the order in which it is.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stock {
    Histories,
    Ledger,
    Events,
    /// What came with any of those.
    Files,
    AuditBodies,
    Audit,
}

/// Puts `open_action` and `open_task` in front of a statement. A task is open with its whole family.
macro_rules! sparing_open_work {
    ($rest:literal) => {
        concat!(
            "with open_action as (
                 select id, task, cause, subject, args from action where state in ('proposed', 'ready', 'sent')
                 union all select id, task, cause, subject, args from action where state in ('unknown', 'pending')
                 union all select id, task, cause, subject, args from action
                           where id in (select action from approval where state = 'open')),
             live as (
                 select id, ancestors from task where state in ('working', 'waiting', 'paused', 'taken_over')
                 union select id, ancestors from task where ready_at is not null
                 union select id, ancestors from task where id in (select task from open_action)),
             open_task (id) as (
                 select unnest(ancestors || id) from live
                 union select id from task where parent is not null and ancestors && array(select id from live)),",
            $rest
        )
    };
}

// Each takes the time before which to prune and the id to go on from. It gives the last id that it looked at, and
// how many it pruned.

/// A task that has been idle keeps one line, which marks what it did as accounted for. Any other loses only what
/// compaction has put out of its model's sight.
const HISTORIES: &str = sparing_open_work!(
    "batch as (
         select id, state, updated_at, updated_at < $1 and id not in (select id from open_task) as is_idle from task
         where id > $2 and created_at < $1 and (select at from entry where task = task.id order by seq offset 1 limit 1) < $1
         order by id limit 100 for no key update skip locked),
     bound as (
         select *, case when is_idle then (select max(seq) + 1 from entry where task = batch.id) else least(
             coalesce((select (body ->> 'from')::int from entry where task = batch.id and kind = 'stretch'
                       order by seq desc limit 1), 0),
             (select seq from entry where task = batch.id and kind = 'rest' and body ->> 'state' <> 'waiting'
              order by seq desc limit 1)) end as before
         from batch),
     gone as (delete from entry using bound where task = id and seq < before and (is_idle or at < $1) returning task),
     marked as (
         insert into entry (task, seq, at, body)
         select id, before, updated_at, jsonb_build_object('kind', 'rest', 'state', state, 'reason', 'its history was pruned')
         from bound where is_idle),
     cleared as (update task set reason = null, requirements = '{}' where id in (select id from batch where is_idle))
     select (select max(id) from batch), (select count(distinct task) from gone)"
);

/// A notice keeps its receipt, by which it can still be edited, and a tainted write the thread that it opened.
const LEDGER: &str = sparing_open_work!(
    "open_card (id) as (
         select 'A-' || unnest(array[id, coalesce(list, id)]) from approval where state = 'open'
         union select card from request where approvals && array(select id from approval where state = 'open')
         union select 'X-' || id from open_action),
     batch as (select id from action where id > $2 and updated_at < $1 and not pruned
               order by id limit 1000 for no key update skip locked),
     done as (
         update action set pruned = true, args = '{}', why = null, note = 'its details were pruned', evidence = null,
             result = case when tool = 'notice' then result
                           when tainted_by is not null and result ? 'number' then jsonb_build_object('number', result -> 'number') end,
             authors = '[]', cautions = '{}',
             readings = readings - 'reviews', trace = null
         where id in (select id from batch) and verification is distinct from 'checking'
           and state in ('succeeded', 'failed', 'partial', 'denied', 'shadowed', 'cancelled')
           and id not in (select subject from open_action where subject is not null)
           and (task is null or task not in (select id from open_task))
           and coalesce(args #>> '{card,id}', '') not in (select id from open_card)
         returning id),
     lives as (delete from transition where action in (select id from done)),
     previews as (update approval set preview = '', pin = null where action in (select id from done) returning id),
     reasons as (update vote set reason = null where approval in (select id from previews))
     select (select max(id) from batch), (select count(*) from done)"
);

/// The source of a belief stays, since forgetting the belief looks for its words.
const EVENTS: &str = sparing_open_work!(
    "batch as (select id from event where id > $2 and accepted_at < $1 and not pruned order by id limit 1000),
     done as (
         update event set pruned = true, summary = '(pruned)', text = null, data = '{}', trace = null
         where id in (select id from batch) and id not in (select cause from open_action where cause is not null)
           and id not in (select event from outbox where event is not null)
           and not exists (select from delivery where event = event.id and (fate is null or task in (select id from open_task)))
           and not exists (select from memory where memory.event = event.id and pattern is null
                           and state not in ('expired', 'forgotten'))
         returning id)
     select (select max(id) from batch), (select count(*) from done)"
);

/// Attachments, a workspace's logs and patches, and results and messages that were too long to show. What an agent saved on purpose stays.
const FILES: &str = sparing_open_work!(
    r#"batch as (select id, digest from artifact where id > $2 and created_at < $1 and digest is not null order by id limit 200),
     done as (
         update artifact set digest = null, note = 'it was pruned' from batch
         where artifact.id = batch.id and case
                 when event is not null then (select pruned from event where id = artifact.event)
                 when action is not null then (select pruned and tool not in ('artifact.write', 'workspace.collect')
                                               from action where id = artifact.action)
                 else created_at < (select at from entry where task = artifact.task order by seq limit 1) end
           and not exists (select from open_action where strpos(args::text, '"F-' || artifact.id || '"') > 0)
         returning batch.*),
     bytes as (
         delete from blob where digest in (select digest from done)
         and not exists (select from artifact where digest = blob.digest and id not in (select id from done)))
     select (select max(id) from batch), (select count(*) from done)"#
);

// The audit loses only its oldest records, with no gaps, so that one number accounts for them all.

const AUDIT_BODIES: &str = "
    with batch as (select seq, at from audit where seq > $2 and body is not null order by seq limit 5000),
    done as (
        update audit set body = null, salt = null where seq in (select seq from batch)
        and seq < all(select seq from batch where at >= $1 order by seq limit 1) returning seq),
    recorded as (
        insert into unsealed (kind, actor, facts)
        select 'audit.erased', 'system', jsonb_build_object('through', max(seq), 'reason', 'retention')
        from done having count(*) > 0)
    select max(seq), count(*) from done";

const AUDIT: &str = "
    with batch as (select seq, at from audit where seq > $2 order by seq limit 5000),
    done as (
        delete from audit where seq in (select seq from batch)
        and seq < all(select seq from batch where at >= $1 order by seq limit 1) returning seq, hash),
    recorded as (
        insert into unsealed (kind, actor, facts)
        select 'audit.pruned', 'system', jsonb_build_object('through', seq, 'hash', encode(hash, 'hex'))
        from done order by seq desc limit 1)
    select max(seq), count(*) from done";

impl Tx {
    /// Prunes a batch of what is older than `before`, and says where the next one starts, if there may be one.
    pub async fn prune(&mut self, stock: Stock, before: DateTime<Utc>, after: i64) -> Result<Option<i64>> {
        let sql = match stock {
            Stock::Histories => HISTORIES,
            Stock::Ledger => LEDGER,
            Stock::Events => EVENTS,
            Stock::Files => FILES,
            Stock::AuditBodies => AUDIT_BODIES,
            Stock::Audit => AUDIT,
        };
        // These plans look dear enough to be compiled, which takes longer than running them.
        let settings = "select set_config('steward.pruning', 'on', true), set_config('jit', 'off', true)";
        sqlx::query(settings).execute(self.db()).await?;
        let is_audit = stock >= Stock::AuditBodies;
        if is_audit {
            self.lock_audit().await?;
        }
        let (last, count): (_, i64) =
            sqlx::query_as(sql).bind(before).bind(after).fetch_one(self.db()).await?;
        if count > 0 && !is_audit {
            let facts = json!({ "what": stock, "count": count, "before": before });
            let sql = "select audit_change('retention.pruned', null, null, $1, null)";
            sqlx::query(sql).bind(facts).execute(self.db()).await?;
        }
        Ok(last)
    }

    /// The first of these that has lost its arguments and its receipt.
    pub async fn first_pruned(&mut self, actions: &[ActionId]) -> Result<Option<ActionId>> {
        let sql = "select min(id) from action where id = any($1) and pruned";
        Ok(sqlx::query_scalar(sql).bind(actions).fetch_one(self.db()).await?)
    }
}
