//! Approvals, their votes and their reply tokens. The lock on an action guards its approval.

use anyhow::Result;
use chrono::{DateTime, Utc};
use sqlx::types::Json;
use steward_api::{Place, Preview};

use super::Tx;
use crate::domain::action::random_word;
use crate::domain::approval::{Approval, ApprovalState, Need, Vote};
use crate::domain::id::{ActionId, ApprovalId};

macro_rules! approvals {
    ($rest:literal) => {
        sqlx::query_as(concat!(
            "select *, (select coalesce(jsonb_agg(vote order by vote.action), '[]')
                        from vote where vote.approval = approval.id) as votes
             from approval ",
            $rest
        ))
    };
}

impl Tx {
    pub async fn insert_approval(
        &mut self,
        action: ActionId,
        needs: &[Need],
        preview: &Preview,
        expires_at: Option<DateTime<Utc>>,
    ) -> Result<Approval> {
        let sql = "insert into approval (action, needs, preview, pin, expires_at, state)
                   values ($1, $2, $3, $4, $5, 'open') returning *, '[]'::jsonb as votes";
        let insert =
            sqlx::query_as(sql).bind(action).bind(Json(needs)).bind(&preview.text).bind(&preview.pin);
        Ok(insert.bind(expires_at).fetch_one(self.db()).await?)
    }

    pub async fn approval(&mut self, id: ApprovalId) -> Result<Option<Approval>> {
        Ok(approvals!("where id = $1").bind(id).fetch_optional(self.db()).await?)
    }

    pub async fn approval_of(&mut self, action: ActionId) -> Result<Option<Approval>> {
        Ok(approvals!("where action = $1").bind(action).fetch_optional(self.db()).await?)
    }

    pub async fn open_approvals(&mut self) -> Result<Vec<Approval>> {
        Ok(approvals!("where state = 'open' order by id").fetch_all(self.db()).await?)
    }

    /// The open approvals that pin the state of something in this place.
    pub async fn approvals_pinning(&mut self, place: &Place) -> Result<Vec<ApprovalId>> {
        let sql = "select approval.id from approval join action on action.id = approval.action
                   where approval.state = 'open' and pin is not null and $1 = any(resources)";
        Ok(sqlx::query_scalar(sql).bind(place.rest()).fetch_all(self.db()).await?)
    }

    pub async fn set_approval_state(&mut self, approval: &mut Approval, state: ApprovalState) -> Result<()> {
        approval.state = state;
        let sql = "update approval set state = $2, closed_at = coalesce(closed_at, clock()) where id = $1";
        sqlx::query(sql).bind(approval.id).bind(state).execute(self.db()).await?;
        Ok(())
    }

    /// Adds a vote, cast by the command `by`. A person's denial replaces their approval.
    pub async fn cast(&mut self, approval: &mut Approval, vote: Vote, by: ActionId) -> Result<()> {
        let sql = "insert into vote values ($1, $2, $3, $4, $5)
                   on conflict (approval, person) do update set approves = $3, reason = $4, action = $5";
        let insert =
            sqlx::query(sql).bind(approval.id).bind(&vote.person).bind(vote.approves).bind(&vote.reason);
        insert.bind(by).execute(self.db()).await?;
        approval.votes.retain(|earlier| earlier.person != vote.person);
        approval.votes.push(vote);
        Ok(())
    }

    /// The token of this person's copy of the request, made on first use.
    pub async fn reply_token(&mut self, approval: ApprovalId, person: &str) -> Result<String> {
        let sql = "insert into request values ($1, $2, $3)
                   on conflict (approval, person) do update set person = $2 returning token";
        Ok(sqlx::query_scalar(sql)
            .bind(approval)
            .bind(person)
            .bind(random_word(26))
            .fetch_one(self.db())
            .await?)
    }

    /// The requests that these tokens belong to, each as its approval and its recipient.
    pub async fn token_holders(&mut self, tokens: &[String]) -> Result<Vec<(ApprovalId, String)>> {
        let sql = "select approval, person from request where token in (select lower(unnest($1::text[])))";
        Ok(sqlx::query_as(sql).bind(tokens).fetch_all(self.db()).await?)
    }
}
