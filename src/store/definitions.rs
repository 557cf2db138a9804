//! Versions and sets of definitions.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::Tx;
use crate::domain::team::{Actor, Team};
use crate::domain::{routine, skill};

/// The transaction is idle while definitions are parsed, and Postgres ends one that is idle for long.
const PARSED_AT_ONCE: usize = 500;

/// What one machine's folder of definitions last held.
#[derive(Default, sqlx::FromRow)]
pub struct Folder {
    pub actors: Vec<String>,
    /// The digest of the set that its files last stood for.
    pub basis: Option<String>,
}

impl Tx {
    /// Reads only the versions that the present team does not have.
    pub(super) async fn load_team(&mut self, set: i64) -> Result<()> {
        let known: HashMap<_, _> = self.team.actors().map(|actor| (actor.version, actor.clone())).collect();
        let sql = "select definitions from definition_set where id = $1";
        let members: Vec<i64> = sqlx::query_scalar(sql).bind(set).fetch_one(self.db()).await?;
        let mut actors = Vec::from_iter(members.iter().filter_map(|version| known.get(version).cloned()));
        let new = Vec::from_iter(members.into_iter().filter(|version| !known.contains_key(version)));
        let mut files = Vec::new();
        for versions in new.chunks(PARSED_AT_ONCE) {
            let sql = "select id, name, source from definition where id = any($1)";
            let rows: Vec<(i64, String, String)> =
                sqlx::query_as(sql).bind(versions).fetch_all(self.db()).await?;
            for (version, name, source) in rows {
                if name.starts_with(skill::FOLDER) {
                    files.push((name, source));
                } else if !name.starts_with(routine::FOLDER) {
                    actors.push(Actor::parse(&name, version, &name, &source).map_err(|mistake| {
                        anyhow!("a published definition needs a newer Steward: {mistake}")
                    })?);
                }
            }
        }
        let (skills, _) = skill::skills(files.iter().map(|(name, source)| (name, source)));
        let mut team = Team::new(set, actors);
        (team.roster, team.skills) = (self.team.roster.clone(), Arc::new(skills));
        self.team = Arc::new(team);
        Ok(())
    }

    /// Waits for any other publisher, and gives the digest of the set then in force.
    pub async fn lock_definitions(&mut self) -> Result<Option<String>> {
        sqlx::query("lock table definition_set in share row exclusive mode").execute(self.db()).await?;
        let sql = "select id, digest from definition_set order by id desc limit 1";
        let Some((set, digest)) = sqlx::query_as(sql).fetch_optional(self.db()).await? else {
            return Ok(None);
        };
        if set != self.team.set {
            self.load_team(set).await?;
        }
        Ok(Some(digest))
    }

    pub async fn was_published(&mut self, digest: &str) -> Result<bool> {
        let sql = "select exists (select from definition_set where digest = $1)";
        Ok(sqlx::query_scalar(sql).bind(digest).fetch_one(self.db()).await?)
    }

    /// The name and source of each definition in force.
    pub async fn sources(&mut self) -> Result<Vec<(String, String)>> {
        let sql = "select name, source from definition
                   where id in (select unnest(definitions) from definition_set where id = $1)";
        Ok(sqlx::query_as(sql).bind(self.team.set).fetch_all(self.db()).await?)
    }

    /// Puts a set in force, as of this transaction.
    pub async fn publish(
        &mut self,
        digest: &str,
        folder: &str,
        names: &[&str],
        sources: &[&str],
    ) -> Result<()> {
        let set = sqlx::query_scalar(
            "with file as (
                 select name, source, encode(sha256(convert_to(source, 'utf8')), 'hex') as digest
                 from unnest($3::text[], $4::text[]) as file (name, source)),
             known as (select id, name from definition join file using (name, digest)),
             new as (
                 insert into definition (name, digest, source)
                 select name, digest, source from file
                 where not exists (select from known where known.name = file.name) order by name
                 returning id)
             insert into definition_set (digest, folder, definitions)
             values ($1, $2, array(select id from known union all select id from new)) returning id",
        )
        .bind(digest)
        .bind(folder)
        .bind(names)
        .bind(sources)
        .fetch_one(self.db())
        .await?;
        self.load_team(set).await
    }

    pub async fn folder(&mut self, name: &str) -> Result<Folder> {
        let sql = "select actors, basis from folder where name = $1";
        Ok(sqlx::query_as(sql).bind(name).fetch_optional(self.db()).await?.unwrap_or_default())
    }

    pub async fn save_folder(&mut self, name: &str, folder: &Folder) -> Result<()> {
        let sql =
            "insert into folder values ($1, $2, $3) on conflict (name) do update set actors = $2, basis = $3";
        sqlx::query(sql).bind(name).bind(&folder.actors).bind(&folder.basis).execute(self.db()).await?;
        Ok(())
    }

    /// Keeps a version of `steward.toml`, which belongs to no set since each node has its own.
    pub async fn record_settings(&mut self, source: &str) -> Result<()> {
        let sql = "insert into definition (name, digest, source)
                   values ('steward.toml', encode(sha256(convert_to($1, 'utf8')), 'hex'), $1) on conflict do nothing";
        sqlx::query(sql).bind(source).execute(self.db()).await?;
        Ok(())
    }
}
