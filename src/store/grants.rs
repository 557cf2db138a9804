//! Grants, and the count of their use.

use anyhow::Result;
use sqlx::types::Json;

use super::Tx;
use crate::domain::grant::{Grant, Rule};
use crate::domain::id::{ActionId, GrantId};

impl Tx {
    /// The live grants of an actor and its roles, with those that they were given out of.
    pub async fn grants(&mut self, actor: &str) -> Result<Vec<Grant>> {
        let titles: Vec<_> = self.team.titles(actor).map(String::from).collect();
        let sql = r#"with recursive held as (
                         select * from "grant" where holder = any($1) and ended_at is null
                         union
                         select above.* from "grant" above join held on above.id = held.parent
                         where above.ended_at is null)
                     select id, holder, parent, rule, line from held order by id"#;
        Ok(sqlx::query_as(sql).bind(titles).fetch_all(self.db()).await?)
    }

    /// Counts the actor's uses of a limited grant other than by `action`. The grant stays locked, so
    /// that two rulings cannot both take its last use.
    pub async fn count_uses(&mut self, grant: &mut Grant, actor: &str, action: ActionId) -> Result<()> {
        let Some(limit) = grant.rule.limit else { return Ok(()) };
        let lock = r#"select from "grant" where id = $1 for no key update"#;
        sqlx::query(lock).bind(grant.id).execute(self.db()).await?;
        let sql = r#"select count(*) from grant_use join action on action.id = grant_use.action
                     where "grant" = $1 and at > $2 and actor = $3 and action.id <> $4
                       and state not in ('denied', 'cancelled', 'failed')"#;
        let count =
            sqlx::query_scalar(sql).bind(grant.id).bind(self.now - limit.period.0).bind(actor).bind(action);
        grant.uses = count.fetch_one(self.db()).await?;
        Ok(())
    }

    pub async fn record_uses(&mut self, action: ActionId, grants: &[GrantId]) -> Result<()> {
        if !grants.is_empty() {
            let sql = r#"insert into grant_use ("grant", action) select unnest($1::bigint[]), $2 on conflict do nothing"#;
            sqlx::query(sql).bind(grants).bind(action).execute(self.db()).await?;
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
                         where holder = $1 and line is not null and ended_at is null returning rule)
                     insert into "grant" (holder, rule, line)
                     select $1, rule, line from stated where rule not in (select rule from old) order by line"#;
        sqlx::query(sql).bind(holder).bind(Json(rules)).execute(self.db()).await?;
        Ok(())
    }
}
