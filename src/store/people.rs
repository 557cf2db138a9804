//! Whose an account is, who is away, and what waits to be sent to whom.

use std::sync::Arc;

use anyhow::Result;
use chrono::{DateTime, Utc};
use sqlx::types::Json;
use steward_api::Account;

use super::{JobKind, Tx};
use crate::domain::event::TERMINAL;
use crate::domain::id::{ApprovalId, EventId};
use crate::domain::team::{Absence, Hold, OPERATOR, Roster};

impl Tx {
    pub(super) async fn load_roster(&mut self) -> Result<()> {
        let sql = "select jsonb_build_object(
                       'revision', revision,
                       'restored_at', (select max(restored_at) from restore),
                       'links', (select coalesce(jsonb_agg(link order by channel, name), '[]') from link),
                       'absences', (select coalesce(jsonb_agg(absence), '[]') from absence),
                       'holds', (select coalesce(jsonb_agg(hold), '[]') from hold))
                   from roster";
        let roster: Json<Roster> = sqlx::query_scalar(sql).fetch_one(self.db()).await?;
        self.team = Arc::new(self.team.with_roster(roster.0));
        Ok(())
    }

    /// Has every node, and this transaction, see a change to the roster.
    pub(super) async fn revise_roster(&mut self) -> Result<()> {
        sqlx::query("update roster set revision = revision + 1").execute(self.db()).await?;
        self.load_roster().await
    }

    /// Ties a name to an id, unless it is tied already.
    pub async fn pin_account(&mut self, account: &Account) -> Result<()> {
        let sql = "insert into account values ($1, lower($2), $3) on conflict do nothing";
        sqlx::query(sql)
            .bind(&account.channel)
            .bind(&account.name)
            .bind(&account.id)
            .execute(self.db())
            .await?;
        Ok(())
    }

    /// The person that an account is linked to. A linked name that has no id yet is tied to this one.
    pub async fn person_of(&mut self, account: &Account) -> Result<Option<String>> {
        if account.channel == TERMINAL {
            return Ok(Some(OPERATOR.into()));
        }
        if self.team.owner(&account.channel, &account.name).is_some() {
            self.pin_account(account).await?;
        }
        let sql = "select name from account where channel = $1 and id = $2 order by name";
        let names: Vec<String> =
            sqlx::query_scalar(sql).bind(&account.channel).bind(&account.id).fetch_all(self.db()).await?;
        Ok(names.iter().find_map(|name| self.team.owner(&account.channel, name)).map(String::from))
    }

    pub async fn is_pinned(&mut self, channel: &str, name: &str) -> Result<bool> {
        let sql = "select exists (select from account where channel = $1 and name = $2)";
        Ok(sqlx::query_scalar(sql).bind(channel).bind(name).fetch_one(self.db()).await?)
    }

    pub async fn insert_link_code(
        &mut self,
        code: &str,
        account: &Account,
        expires_at: DateTime<Utc>,
    ) -> Result<()> {
        let sql = "with old as (delete from link_code where expires_at < clock() or account = $2)
                   insert into link_code values ($1, $2, $3)";
        sqlx::query(sql).bind(code).bind(Json(account)).bind(expires_at).execute(self.db()).await?;
        Ok(())
    }

    /// Uses up a code that is still good.
    pub async fn take_link_code(&mut self, code: &str) -> Result<Option<Account>> {
        let sql = "delete from link_code where code = $1 and expires_at >= clock() returning account";
        let account: Option<Json<Account>> =
            sqlx::query_scalar(sql).bind(code).fetch_optional(self.db()).await?;
        Ok(account.map(|account| account.0))
    }

    pub async fn link(&mut self, account: &Account, person: &str) -> Result<()> {
        // The account has just shown that the name is its own now.
        let sql = "with pinned as (
                       insert into account values ($1, lower($2), $3) on conflict (channel, name) do update set id = $3)
                   insert into link values ($1, lower($2), $4) on conflict (channel, name) do update set person = $4";
        sqlx::query(sql)
            .bind(&account.channel)
            .bind(&account.name)
            .bind(&account.id)
            .bind(person)
            .execute(self.db())
            .await?;
        self.revise_roster().await
    }

    /// Removes one of a person's links, given as `channel:name`, or all. Says whether there was any.
    pub async fn unlink(&mut self, person: &str, account: Option<&str>) -> Result<bool> {
        let sql = "delete from link where person = $1 and ($2 is null or channel || ':' || name = $2)";
        let removed =
            sqlx::query(sql).bind(person).bind(account).execute(self.db()).await?.rows_affected() > 0;
        self.revise_roster().await.map(|()| removed)
    }

    pub async fn set_absence(&mut self, absence: &Absence) -> Result<()> {
        let sql = "insert into absence values ($1, $2, $3) on conflict (person) do update set until = $2, cover = $3";
        sqlx::query(sql)
            .bind(&absence.person)
            .bind(absence.until)
            .bind(&absence.cover)
            .execute(self.db())
            .await?;
        self.revise_roster().await?;
        self.enqueue(JobKind::Return, &absence.person, absence.until).await
    }

    pub async fn end_absence(&mut self, person: &str) -> Result<()> {
        sqlx::query("delete from absence where person = $1").bind(person).execute(self.db()).await?;
        self.revise_roster().await
    }

    pub async fn set_hold(&mut self, hold: &Hold) -> Result<()> {
        let sql =
            "insert into hold values ($1, $2, $3) on conflict (actor) do update set retired = $2, by = $3";
        sqlx::query(sql).bind(&hold.actor).bind(hold.retired).bind(&hold.by).execute(self.db()).await?;
        self.revise_roster().await
    }

    pub async fn lift_hold(&mut self, actor: &str) -> Result<()> {
        sqlx::query("delete from hold where actor = $1").bind(actor).execute(self.db()).await?;
        self.revise_roster().await
    }

    /// Puts an event or a request into a person's outbox.
    pub async fn send_later(
        &mut self,
        person: &str,
        event: Option<EventId>,
        approval: Option<ApprovalId>,
        due_at: DateTime<Utc>,
    ) -> Result<()> {
        let sql = "insert into outbox values ($1, $2, $3, $4)";
        sqlx::query(sql).bind(person).bind(event).bind(approval).bind(due_at).execute(self.db()).await?;
        self.enqueue(JobKind::Outbox, person, due_at).await
    }

    /// Takes what is due for a person. One request that is due takes all the others along.
    pub async fn take_outbox(&mut self, person: &str) -> Result<(Vec<EventId>, Vec<ApprovalId>)> {
        let sql = "with taken as (
                       delete from outbox where person = $1 and (due_at <= clock() or approval is not null and exists (
                           select from outbox where person = $1 and approval is not null and due_at <= clock()))
                       returning *)
                   select array(select distinct event from taken where event is not null order by 1),
                          array(select distinct approval from taken where approval is not null order by 1)";
        let taken = sqlx::query_as(sql).bind(person).fetch_one(self.db()).await?;
        let next = sqlx::query_scalar("select min(due_at) from outbox where person = $1").bind(person);
        if let Some(next) = next.fetch_one(self.db()).await? {
            self.enqueue(JobKind::Outbox, person, next).await?;
        }
        Ok(taken)
    }
}
