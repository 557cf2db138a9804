//! Entries of memory, and which tasks have seen them.

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::Tx;
use crate::domain::id::{ActionId, EventId, MemoryId, TaskId};
use crate::domain::memory::{Memory, Reader};

/// Where entries came from.
#[derive(Default)]
pub struct Origins {
    pub event: Option<EventId>,
    pub action: Option<ActionId>,
    pub task: Option<TaskId>,
    /// An actor, an account, a place, or the name of an imported file.
    pub name: String,
}

impl Tx {
    /// Writers to one scope take turns, so that each sees what the one before believed.
    pub async fn lock_scope(&mut self, scope: &str) -> Result<()> {
        sqlx::query("select pg_advisory_xact_lock(hashtextextended($1, 4))")
            .bind(scope)
            .execute(self.db())
            .await?;
        Ok(())
    }

    /// Fresh ids, which are all above `above`.
    pub async fn new_memory_ids(&mut self, count: usize, above: MemoryId) -> Result<Vec<MemoryId>> {
        if above.0 > 0 {
            let pass = "select setval('memory_id_seq', greatest(last_value, $1)) from memory_id_seq";
            sqlx::query(pass).bind(above).execute(self.db()).await?;
        }
        let sql = "select nextval('memory_id_seq') from generate_series(1, $1)";
        Ok(sqlx::query_scalar(sql).bind(count as i64).fetch_all(self.db()).await?)
    }

    /// Adds or changes entries, and keeps the index in step.
    pub async fn save_memories(&mut self, memories: &mut [Memory]) -> Result<()> {
        self.glance = None;
        let ids: Vec<_> = memories.iter().map(|memory| memory.id).collect();
        let before = self.memories(&ids).await?;
        let shelved = self.reshelve(&before, memories).await?;
        sqlx::query(
            "insert into memory select * from jsonb_populate_recordset(null::memory, $1) on conflict (id) do update
             set (label, about, text, basis, confidence, pinned, state, version, successor, rival, teller, stranger,
                  at, expires_at, reconfirm_at, reported, tidied, shelf)
               = (excluded.label, excluded.about, excluded.text, excluded.basis, excluded.confidence, excluded.pinned,
                  excluded.state, excluded.version, excluded.successor, excluded.rival, excluded.teller,
                  excluded.stranger, excluded.at, excluded.expires_at, excluded.reconfirm_at, excluded.reported,
                  memory.tidied and memory.shelf is not distinct from excluded.shelf, excluded.shelf)",
        )
        .bind(memories.iter().map(row).collect::<Value>())
        .execute(self.db())
        .await?;
        self.await_embedding(&shelved).await
    }

    /// In the order of their ids.
    pub async fn memories(&mut self, ids: &[MemoryId]) -> Result<Vec<Memory>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let sql = "select * from memory where id = any($1) order by id";
        Ok(sqlx::query_as(sql).bind(ids).fetch_all(self.db()).await?)
    }

    pub async fn memories_labelled(&mut self, labels: &[String]) -> Result<Vec<Memory>> {
        let sql = "select * from memory where label = any($1) order by id";
        Ok(sqlx::query_as(sql).bind(labels).fetch_all(self.db()).await?)
    }

    /// The live ones.
    pub async fn memories_about(&mut self, subject: &str) -> Result<Vec<Memory>> {
        let sql = "select * from memory where about = $1 and state in ('active', 'disputed') order by id";
        Ok(sqlx::query_as(sql).bind(subject).fetch_all(self.db()).await?)
    }

    /// Those in any state that say the same as one of these.
    pub async fn memories_like(&mut self, fingerprints: &[String]) -> Result<Vec<Memory>> {
        let sql = "select * from memory where fingerprint = any($1) order by id";
        Ok(sqlx::query_as(sql).bind(fingerprints).fetch_all(self.db()).await?)
    }

    /// Those that have not ended.
    pub async fn memories_from(&mut self, origins: &Origins) -> Result<Vec<Memory>> {
        let sql = "select memory.* from memory left join event on event.id = memory.event
                   where state not in ('expired', 'forgotten')
                     and (memory.event = $1 or action = $2 or task = $3
                          or lower($4) in (memory.author, lower(teller), lower(memory.stranger), lower(event.place))
                          or event.kind = 'memory.imported' and event.resource = $4)
                   order by memory.id";
        let find = sqlx::query_as(sql).bind(origins.event).bind(origins.action).bind(origins.task);
        Ok(find.bind(&origins.name).fetch_all(self.db()).await?)
    }

    /// The entries in any state that came from this event.
    pub async fn memories_of_event(&mut self, event: EventId) -> Result<Vec<Memory>> {
        let sql = "select * from memory where event = $1 order by id";
        Ok(sqlx::query_as(sql).bind(event).fetch_all(self.db()).await?)
    }

    /// What may hold the words of these entries: their earlier versions, episodes that quote their teller,
    /// and what was derived from them. What was distilled from an episode outlasts its expiry.
    pub async fn echoes_of(&mut self, ids: &[MemoryId], are_forgotten: bool) -> Result<Vec<Memory>> {
        let sql = "select * from memory where state not in ('expired', 'forgotten') and id in (
                       select id from memory where successor = any($1)
                       union select id from memory where pattern is not null and task is not null and event in (
                           select event from memory where id = any($1) and pattern is null and teller is not null)
                       union select id from memory where parents <> '{}'
                             and parents && array(select id from memory where id = any($1) and ($2 or pattern is null)))";
        Ok(sqlx::query_as(sql).bind(ids).bind(are_forgotten).fetch_all(self.db()).await?)
    }

    /// The live entries that dispute these, or that these dispute.
    pub async fn rivals_of(&mut self, ids: &[MemoryId]) -> Result<Vec<Memory>> {
        let sql = "select * from memory where state = 'disputed' and rival = any($1)
                   union all
                   select * from memory where state = 'active'
                   and id in (select rival from memory where id = any($1) and state = 'disputed')";
        Ok(sqlx::query_as(sql).bind(ids).fetch_all(self.db()).await?)
    }

    pub async fn predecessors_of(&mut self, ids: &[MemoryId]) -> Result<Vec<Memory>> {
        let sql = "select * from memory where successor = any($1) and state = 'superseded'";
        Ok(sqlx::query_as(sql).bind(ids).fetch_all(self.db()).await?)
    }

    pub async fn versions_before(&mut self, id: MemoryId) -> Result<Vec<Memory>> {
        let sql = "with recursive earlier as (
                       select * from memory where successor = $1
                       union select memory.* from memory join earlier on memory.successor = earlier.id)
                   select * from earlier where state = 'superseded' order by id desc limit 20";
        Ok(sqlx::query_as(sql).bind(id).fetch_all(self.db()).await?)
    }

    pub async fn pinned_for(&mut self, reader: &Reader) -> Result<Vec<Memory>> {
        if self.has_seen(|it| !it.has_pinned_memories) {
            return Ok(Vec::new());
        }
        let shelves = Vec::from_iter(self.shelves(reader).await?.iter().map(|shelf| shelf.id));
        let sql = "select * from memory where pinned and shelf = any($1) order by basis = 'told' desc, id";
        Ok(sqlx::query_as(sql).bind(shelves).fetch_all(self.db()).await?)
    }

    pub async fn latest_on(&mut self, shelves: &[i32], most: i64) -> Result<Vec<Memory>> {
        let sql = "select * from memory where shelf = any($1) order by id desc limit $2";
        Ok(sqlx::query_as(sql).bind(shelves).bind(most).fetch_all(self.db()).await?)
    }

    /// What a person should look at: held, disputed, or due to be reconfirmed. Held episodes are only a log.
    pub async fn memories_in_doubt(&mut self, only_unreported: bool) -> Result<Vec<Memory>> {
        let sql = "select * from memory where shelf is not null and not (reported and $1)
                   and (stranger is not null and pattern is null or state = 'disputed' or reconfirm_at <= clock())
                   order by id";
        Ok(sqlx::query_as(sql).bind(only_unreported).fetch_all(self.db()).await?)
    }

    pub async fn mark_asked_about(&mut self, ids: &[MemoryId]) -> Result<()> {
        sqlx::query("update memory set reported = true where id = any($1)")
            .bind(ids)
            .execute(self.db())
            .await?;
        Ok(())
    }

    pub async fn memories_past_expiry(&mut self) -> Result<Vec<Memory>> {
        if self.has_seen(|it| !it.has_expired_memories) {
            return Ok(Vec::new());
        }
        let sql = "select * from memory where state in ('active', 'disputed') and expires_at <= clock()";
        Ok(sqlx::query_as(sql).fetch_all(self.db()).await?)
    }

    /// When the next entry expires or is due.
    pub async fn next_memory_date(&mut self) -> Result<Option<DateTime<Utc>>> {
        let sql = "select least((select min(expires_at) from memory where state in ('active', 'disputed')),
                                (select min(reconfirm_at) from memory where shelf is not null and not reported))";
        Ok(sqlx::query_scalar(sql).fetch_one(self.db()).await?)
    }

    /// Entries that the background pass has not seen, which now count as seen.
    pub async fn take_untidied(&mut self, most: i64) -> Result<Vec<Memory>> {
        let sql = "update memory set tidied = true
                   where id in (select id from memory where shelf is not null and not tidied order by id limit $1)
                   returning *";
        Ok(sqlx::query_as(sql).bind(most).fetch_all(self.db()).await?)
    }

    /// The latest episodes on its shelf that went like this one.
    pub async fn episodes_like(&mut self, episode: &Memory, most: i64) -> Result<Vec<Memory>> {
        let sql = "select * from memory where shelf = $1 and pattern = $2 order by id desc limit $3";
        Ok(sqlx::query_as(sql)
            .bind(episode.shelf)
            .bind(&episode.pattern)
            .bind(most)
            .fetch_all(self.db())
            .await?)
    }

    /// The entries in any state that were derived from any of these.
    pub async fn children_of(&mut self, ids: &[MemoryId]) -> Result<Vec<Memory>> {
        let sql = "select * from memory where parents <> '{}' and parents && $1";
        Ok(sqlx::query_as(sql).bind(ids).fetch_all(self.db()).await?)
    }

    /// A page of all that have not ended.
    pub async fn memories_after(&mut self, after: MemoryId, most: i64) -> Result<Vec<Memory>> {
        let sql = "select * from memory where id > $1 and state not in ('expired', 'forgotten') order by id limit $2";
        Ok(sqlx::query_as(sql).bind(after).bind(most).fetch_all(self.db()).await?)
    }

    pub async fn add_sights(&mut self, task: TaskId, ids: &[MemoryId]) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        self.glance = None;
        let sql = "insert into sight select $1, unnest($2::bigint[]) on conflict do nothing";
        sqlx::query(sql).bind(task).bind(ids).execute(self.db()).await?;
        Ok(())
    }

    /// Words pass from one task to another, and with them whatever the first has seen.
    pub async fn pass_sights(&mut self, from: TaskId, to: TaskId) -> Result<()> {
        self.glance = None;
        let sql = "insert into sight select $2, memory from sight where task = $1 on conflict do nothing";
        sqlx::query(sql).bind(from).bind(to).execute(self.db()).await?;
        Ok(())
    }

    pub async fn sights(&mut self, task: TaskId) -> Result<Vec<Memory>> {
        if self.has_seen(|it| it.task == task && !it.has_sights) {
            return Ok(Vec::new());
        }
        let sql = "select memory.* from sight join memory on id = memory where sight.task = $1 order by id";
        Ok(sqlx::query_as(sql).bind(task).fetch_all(self.db()).await?)
    }

    /// Those that its messages are the source of stay, since the messages do.
    pub async fn clear_sights(&mut self, task: TaskId, but: &[MemoryId]) -> Result<()> {
        let sql = "delete from sight where task = $1 and memory <> all($2)";
        sqlx::query(sql).bind(task).bind(but).execute(self.db()).await?;
        Ok(())
    }
}

fn row(memory: &Memory) -> Value {
    let source = &memory.source;
    json!({
        "id": memory.id.0, "label": memory.label, "kind": memory.kind, "scope": memory.scope, "about": memory.about,
        "text": memory.text, "fingerprint": memory.fingerprint, "basis": memory.basis,
        "confidence": memory.confidence, "pinned": memory.pinned, "state": memory.state, "version": memory.version,
        "successor": memory.successor.map(|id| id.0), "rival": memory.rival.map(|id| id.0),
        "parents": memory.parents.iter().map(|id| id.0).collect::<Value>(), "run": memory.run,
        "pattern": memory.pattern, "author": source.author, "teller": memory.teller,
        "event": source.event.map(|id| id.0), "action": source.action.map(|id| id.0),
        "task": source.task.map(|id| id.0), "audience": source.audience, "stranger": source.stranger,
        "at": memory.at, "expires_at": memory.expires_at, "reconfirm_at": memory.reconfirm_at,
        "reported": memory.reported, "tidied": false, "shelf": memory.shelf,
    })
}
