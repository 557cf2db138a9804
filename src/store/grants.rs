//! Grants, and the count of their use.

use anyhow::Result;
use chrono::{DateTime, Utc};
use sqlx::types::Json;

use super::{JobKind, Tx};
use crate::domain::gate::Use;
use crate::domain::grant::{Grant, Rule};
use crate::domain::id::{ActionId, GrantId};

impl Tx {
    /// The grants of an actor and its roles that have not ended.
    pub async fn grants(&mut self, actor: &str) -> Result<Vec<Grant>> {
        let titles: Vec<_> = self.team.titles(actor).map(String::from).collect();
        let sql = r#"select * from "grant" where holder = any($1) and ended_at is null order by id"#;
        Ok(sqlx::query_as(sql).bind(titles).fetch_all(self.db()).await?)
    }

    pub async fn all_grants(&mut self, most: i64) -> Result<Vec<Grant>> {
        let sql = r#"select * from "grant" where ended_at is null order by holder, id limit $1"#;
        Ok(sqlx::query_as(sql).bind(most).fetch_all(self.db()).await?)
    }

    /// The grant, unless it has been ended.
    pub async fn grant(&mut self, id: GrantId) -> Result<Option<Grant>> {
        let sql = r#"select * from "grant" where id = $1 and ended_at is null and not revoked"#;
        Ok(sqlx::query_as(sql).bind(id).fetch_optional(self.db()).await?)
    }

    /// Stores a grant that is made at run time, and gives it its id.
    pub async fn insert_grant(&mut self, grant: &mut Grant) -> Result<()> {
        let sql = r#"insert into "grant" (holder, parent, rule, giver, approvers, expires_at)
                     values ($1, $2, $3, $4, $5, $6) returning id"#;
        let insert = sqlx::query_scalar(sql).bind(&grant.holder).bind(grant.parent).bind(Json(&grant.rule));
        let insert = insert.bind(&grant.giver).bind(&grant.approvers).bind(grant.expires_at);
        grant.id = insert.fetch_one(self.db()).await?;
        self.watch_expiry(grant).await
    }

    pub async fn watch_expiry(&mut self, grant: &Grant) -> Result<()> {
        match grant.ends_at() {
            Some(_) => self.enqueue(JobKind::Expiry, grant.id, self.now).await,
            None => Ok(()),
        }
    }

    pub async fn granted_at(&mut self, id: GrantId) -> Result<DateTime<Utc>> {
        Ok(sqlx::query_scalar(r#"select created_at from "grant" where id = $1"#)
            .bind(id)
            .fetch_one(self.db())
            .await?)
    }

    /// Ends a grant, or all that an actor was given or gave at run time, and everything beneath.
    pub async fn end_grants(&mut self, grant: Option<GrantId>, actor: Option<&str>) -> Result<Vec<GrantId>> {
        let sql = r#"with recursive doomed as (
                         select id from "grant" where id = $1 or line is null and $2 in (holder, giver)
                         union
                         select below.id from "grant" below join doomed on below.parent = doomed.id)
                     update "grant" set revoked = true, ended_at = case when line is null then clock() end
                     where id in (select id from doomed) and ended_at is null and not revoked returning id"#;
        Ok(sqlx::query_scalar(sql).bind(grant).bind(actor).fetch_all(self.db()).await?)
    }

    /// What each actor has used of a limited grant, other than by `action`. The grant stays locked, so
    /// that two rulings cannot both take the last of it.
    pub async fn lock_uses(&mut self, grant: &Grant, action: ActionId) -> Result<Vec<(String, f64)>> {
        let Some(limit) = grant.rule.limit else { return Ok(Vec::new()) };
        let lock = r#"select from "grant" where id = $1 for no key update"#;
        sqlx::query(lock).bind(grant.id).execute(self.db()).await?;
        self.uses(grant.id, self.now - limit.period.0, action).await
    }

    pub async fn uses(
        &mut self,
        grant: GrantId,
        since: DateTime<Utc>,
        but: ActionId,
    ) -> Result<Vec<(String, f64)>> {
        let sql = r#"select grant_use.actor, sum(amount) from grant_use join action on action.id = grant_use.action
                     where "grant" = $1 and at > $2 and action.id <> $3 and state not in ('denied', 'cancelled', 'failed')
                     group by 1 order by 1"#;
        Ok(sqlx::query_as(sql).bind(grant).bind(since).bind(but).fetch_all(self.db()).await?)
    }

    /// A use counts from when it was last ruled on, which is when it leaves.
    pub async fn record_uses(&mut self, action: ActionId, uses: &[Use]) -> Result<()> {
        for Use { grant, actor, amount } in uses {
            let sql = r#"insert into grant_use ("grant", action, actor, amount) values ($1, $2, $3, $4)
                         on conflict (action, "grant", actor) do update set at = clock()"#;
            sqlx::query(sql).bind(grant).bind(action).bind(actor).bind(amount).execute(self.db()).await?;
        }
        Ok(())
    }

    /// Makes the holder's stated grants these, each with its line. One that is unchanged keeps its id.
    pub async fn restate_grants(&mut self, holder: &str, rules: &[(usize, &Rule)]) -> Result<()> {
        let sql = r#"with stated as (
                         select distinct on (item -> 1) (item ->> 0)::int as line, item -> 1 as rule
                         from jsonb_array_elements($2) as item order by item -> 1, 1),
                     old as (
                         update "grant" set line = coalesce((select line from stated where rule = "grant".rule), line),
                             ended_at = case when rule not in (select rule from stated) then clock() end
                         where holder = $1 and line is not null and ended_at is null returning id, rule, ended_at),
                     new as (
                         insert into "grant" (holder, rule, line)
                         select $1, rule, line from stated where rule not in (select rule from old) order by line)
                     select id from old where ended_at is not null"#;
        for ended in sqlx::query_scalar(sql).bind(holder).bind(Json(rules)).fetch_all(self.db()).await? {
            self.end_grants(Some(ended), None).await?;
        }
        for grant in self.grants(holder).await? {
            self.watch_expiry(&grant).await?;
        }
        Ok(())
    }
}
