//! The index that recall reads: shelves, postings and embeddings.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use sqlx::types::Json;
use steward_api::Audience;

use super::Tx;
use crate::domain::id::MemoryId;
use crate::domain::memory::{Memory, Reader, SHARED, ranking};

const BLOCK: i64 = 1024;

#[derive(sqlx::FromRow)]
pub struct Shelf {
    pub id: i32,
    #[sqlx(json)]
    audience: Audience,
    pub entries: i64,
    pub terms: i64,
}

impl Tx {
    /// Those that the reader may recall from.
    pub async fn shelves(&mut self, reader: &Reader) -> Result<Vec<Shelf>> {
        let is_any = |scopes: &Vec<String>| scopes.iter().any(|scope| scope == SHARED);
        let sql = match reader.scopes.as_ref().is_none_or(is_any) {
            true => {
                "select * from shelf where entries > 0 and ($2 or not held)
                     and ($1::text[] is null or scope = any($1) or starts_with(scope, $3))"
            }
            false => {
                "select * from shelf where entries > 0 and ($2 or not held) and scope = any($1) and scope <> $3"
            }
        };
        let find = sqlx::query_as(sql).bind(&reader.scopes).bind(reader.is_person).bind(SHARED);
        let mut shelves: Vec<Shelf> = find.fetch_all(self.db()).await?;
        shelves.retain(|shelf| reader.sees(&shelf.audience));
        Ok(shelves)
    }

    /// The hits of each term that occurs on these shelves.
    pub async fn postings(&mut self, terms: &[String], shelves: &[i32]) -> Result<Vec<Vec<u8>>> {
        let sql = "select coalesce((select string_agg(hits, '') from posting where term = wanted and shelf = any($2)), '')
                   from unnest($1::text[]) as wanted";
        Ok(sqlx::query_scalar(sql).bind(terms).bind(shelves).fetch_all(self.db()).await?)
    }

    /// Moves entries from the shelves that they were on to those that they now belong on, and gives those
    /// that have come onto one.
    pub(super) async fn reshelve(
        &mut self,
        before: &[Memory],
        now: &mut [Memory],
    ) -> Result<Vec<(MemoryId, i32)>> {
        let mut known = HashMap::new();
        for memory in now.iter_mut() {
            let key =
                (memory.scope.clone(), memory.is_held(), serde_json::to_string(&memory.source.audience)?);
            memory.shelf = match known.get(&key) {
                _ if !memory.is_recallable() => None,
                Some(shelf) => Some(*shelf),
                None => Some(*known.entry(key).or_insert(self.shelf_for(memory).await?)),
            };
        }
        let places =
            |memories: &[Memory]| -> HashMap<_, _> { memories.iter().map(|it| (it.id, it.shelf)).collect() };
        let (was, is) = (places(before), places(now));
        let moved = |memory: &&Memory| memory.shelf.is_some() && was.get(&memory.id) != is.get(&memory.id);
        self.index(before.iter().filter(moved).collect(), -1).await?;
        self.index(now.iter().filter(moved).collect(), 1).await?;
        Ok(now.iter().filter(moved).filter_map(|memory| Some((memory.id, memory.shelf?))).collect())
    }

    async fn shelf_for(&mut self, memory: &Memory) -> Result<i32> {
        let sql = "with found as (select id from shelf where scope = $1 and held = $2 and audience = $3),
                   made as (insert into shelf (scope, held, audience, entries, terms)
                            select $1, $2, $3, 0, 0 where not exists (select from found) returning id)
                   select id from found union all select id from made";
        let find = sqlx::query_scalar(sql).bind(&memory.scope).bind(memory.is_held());
        Ok(find.bind(Json(&memory.source.audience)).fetch_one(self.db()).await?)
    }

    /// Adds entries to their shelves or, with a `sign` of -1, takes them off.
    async fn index(&mut self, memories: Vec<&Memory>, sign: i64) -> Result<()> {
        let (mut blocks, mut totals) = (BTreeMap::<_, Vec<u8>>::new(), BTreeMap::<_, (i64, i64)>::new());
        for (memory, shelf) in memories.iter().filter_map(|memory| Some((memory, memory.shelf?))) {
            let (hits, length) = ranking::hits(memory);
            for (term, hit) in hits {
                blocks.entry((term, shelf, (memory.id.0 / BLOCK) as i32)).or_default().extend(hit);
            }
            let total = totals.entry(shelf).or_default();
            *total = (total.0 + sign, total.1 + sign * length);
        }
        if totals.is_empty() {
            return Ok(());
        }
        for (shelf, (entries, terms)) in totals {
            let sql = "update shelf set entries = entries + $2, terms = terms + $3 where id = $1";
            sqlx::query(sql).bind(shelf).bind(entries).bind(terms).execute(self.db()).await?;
        }
        let adding = "insert into posting select * from unnest($1::text[], $2::int[], $3::int[], $4::bytea[])
                      on conflict (term, shelf, block) do update set hits = posting.hits || excluded.hits";
        let removing = "merge into posting using (
                select term, shelf, block, (
                    select string_agg(substr(old.hits, at, 8), '') from generate_series(1, length(old.hits), 8) as at
                    where substr(old.hits, at, 5) not in (
                        select substr(gone.hits, it, 5) from generate_series(1, length(gone.hits), 8) as it)) as rest
                from unnest($1::text[], $2::int[], $3::int[], $4::bytea[]) as gone (term, shelf, block, hits)
                join (select term, shelf, block, hits || '' as hits from posting) as old using (term, shelf, block)) as new
            on (posting.term, posting.shelf, posting.block) = (new.term, new.shelf, new.block)
            when matched and rest is null then delete when matched then update set hits = rest";
        let (terms, shelves, numbers, hits): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            blocks.into_iter().map(|((term, shelf, block), hits)| (term, shelf, block, hits)).collect();
        let change = sqlx::query(if sign > 0 { adding } else { removing });
        change.bind(terms).bind(shelves).bind(numbers).bind(hits).execute(self.db()).await?;
        if sign < 0 {
            let ids: Vec<_> = memories.iter().map(|memory| memory.id).collect();
            sqlx::query("delete from embedding where memory = any($1)").bind(ids).execute(self.db()).await?;
        }
        Ok(())
    }

    pub(super) async fn await_embedding(&mut self, shelved: &[(MemoryId, i32)]) -> Result<()> {
        let (ids, shelves): (Vec<_>, Vec<_>) = shelved.iter().copied().unzip();
        let sql = "insert into embedding (memory, shelf) select * from unnest($1::bigint[], $2::int[])";
        sqlx::query(sql).bind(ids).bind(shelves).execute(self.db()).await?;
        Ok(())
    }

    /// The texts of entries that this model has not embedded.
    pub async fn unembedded(&mut self, model: &str, most: i64) -> Result<Vec<(MemoryId, String)>> {
        let sql = "select id, text from memory where id in (
                       (select memory from embedding where model < $1 order by model limit $2)
                       union all (select memory from embedding where model > $1 order by model limit $2) limit $2)";
        Ok(sqlx::query_as(sql).bind(model).bind(most).fetch_all(self.db()).await?)
    }

    /// With no vector, the model has refused the entry, and is not asked again.
    pub async fn save_embedding(
        &mut self,
        memory: MemoryId,
        model: &str,
        vector: Option<&[f32]>,
    ) -> Result<()> {
        let sql = "update embedding set model = $2, signs = $3::text::varbit, vector = $4 where memory = $1";
        sqlx::query(sql)
            .bind(memory)
            .bind(model)
            .bind(vector.map(signs))
            .bind(vector)
            .execute(self.db())
            .await?;
        Ok(())
    }

    /// The vectors whose signs differ least from this one's.
    pub async fn near(
        &mut self,
        model: &str,
        vector: &[f32],
        shelves: &[i32],
        most: i64,
    ) -> Result<Vec<(MemoryId, Vec<f32>)>> {
        let sql = "select memory, vector from embedding
                   where model = $1 and shelf = any($3) and length(signs) = length($2::text)
                   order by bit_count(signs # (select $2::text::varbit)) limit $4";
        let find = sqlx::query_as(sql).bind(model).bind(signs(vector)).bind(shelves).bind(most);
        Ok(find.fetch_all(self.db()).await?)
    }
}

fn signs(vector: &[f32]) -> String {
    vector.iter().map(|it| if *it > 0.0 { '1' } else { '0' }).collect()
}
