//! Approvals, their votes and their reply tokens. The lock on an action guards its approval.

use anyhow::Result;
use chrono::{DateTime, Utc};
use sqlx::types::Json;
use steward_api::{Place, Preview};

use super::Tx;
use crate::domain::action::random_word;
use crate::domain::approval::{Approval, ApprovalState, Terms, Vote};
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
    /// An id for an ordered list of approvals.
    pub async fn new_list(&mut self) -> Result<ApprovalId> {
        Ok(sqlx::query_scalar("select nextval(pg_get_serial_sequence('approval', 'id'))")
            .fetch_one(self.db())
            .await?)
    }

    pub async fn insert_approval(
        &mut self,
        action: ActionId,
        list: Option<ApprovalId>,
        terms: &Terms,
        preview: &Preview,
    ) -> Result<Approval> {
        let sql = "insert into approval (action, list, terms, preview, pin, expires_at, state)
                   values ($1, $2, $3, $4, $5, $6, 'open') returning *, '[]'::jsonb as votes";
        let insert = sqlx::query_as(sql)
            .bind(action)
            .bind(list)
            .bind(Json(terms))
            .bind(&preview.text)
            .bind(&preview.pin);
        Ok(insert.bind(terms.within.map(|span| self.now + span.0)).fetch_one(self.db()).await?)
    }

    /// Saves what reminding and escalating change.
    pub async fn save_approval(&mut self, approval: &Approval) -> Result<()> {
        let sql = "update approval set terms = $2, expires_at = $3, reminders = $4 where id = $1";
        let update = sqlx::query(sql).bind(approval.id).bind(Json(&approval.terms)).bind(approval.expires_at);
        update.bind(approval.reminders).execute(self.db()).await?;
        Ok(())
    }

    /// The approval with this id, or the items of the list with it, in order.
    pub async fn approvals_under(&mut self, id: ApprovalId) -> Result<Vec<Approval>> {
        Ok(approvals!("where id = $1 or list = $1 order by id").bind(id).fetch_all(self.db()).await?)
    }

    pub async fn approval(&mut self, id: ApprovalId) -> Result<Option<Approval>> {
        Ok(approvals!("where id = $1").bind(id).fetch_optional(self.db()).await?)
    }

    pub async fn approval_of(&mut self, action: ActionId) -> Result<Option<Approval>> {
        Ok(approvals!("where action = $1").bind(action).fetch_optional(self.db()).await?)
    }

    /// The agent's latest that were approved since then, and all that were ever denied or undone. Oldest first.
    pub(super) async fn approvals_decided(
        &mut self,
        agent: &str,
        since: DateTime<Utc>,
    ) -> Result<Vec<Approval>> {
        let find = approvals!(
            "where id in (select approval.id from approval join action on action.id = approval.action,
                              lateral (select approval.state = 'denied' or exists (
                                  select from action undo where subject = action.id and purpose = 'undo')) as it (is_against)
                          where actor = $1 and (is_against or approval.state in ('approved', 'spent') and closed_at > $2)
                          order by is_against desc, approval.id desc limit 2000)
             order by id"
        );
        Ok(find.bind(agent).bind(since).fetch_all(self.db()).await?)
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
        let sql = "insert into vote values ($1, $2, $3, $4, $5, $6)
                   on conflict (approval, person) do update set approves = $3, reason = $4, always = $5, action = $6";
        let insert =
            sqlx::query(sql).bind(approval.id).bind(&vote.person).bind(vote.approves).bind(&vote.reason);
        insert.bind(vote.always.map(|span| span.to_string())).bind(by).execute(self.db()).await?;
        approval.votes.retain(|earlier| earlier.person != vote.person);
        approval.votes.push(vote);
        Ok(())
    }

    /// The id of a message that holds several requests.
    pub async fn new_bundle(&mut self) -> Result<String> {
        Ok(sqlx::query_scalar("select 'R-' || nextval('bundle')").fetch_one(self.db()).await?)
    }

    /// Gives a person's copy of a card a token, good for these approvals and their items, unless it has one.
    pub async fn issue_token(&mut self, card: &str, person: &str, approvals: &[ApprovalId]) -> Result<()> {
        let sql = "insert into request
                   values ($1, $2, $3 || array(select id from approval where list = any($3)), $4) on conflict do nothing";
        sqlx::query(sql)
            .bind(card)
            .bind(person)
            .bind(approvals)
            .bind(random_word(26))
            .execute(self.db())
            .await?;
        Ok(())
    }

    pub async fn reply_token(&mut self, card: &str, person: &str) -> Result<Option<String>> {
        let sql = "select token from request where card = $1 and person = $2";
        Ok(sqlx::query_scalar(sql).bind(card).bind(person).fetch_optional(self.db()).await?)
    }

    /// The requests in a person's copy of a card.
    pub async fn requested_by(&mut self, card: &str, person: &str) -> Result<Vec<ApprovalId>> {
        let sql = "select unnest(approvals) from request where card = $1 and person = $2";
        Ok(sqlx::query_scalar(sql).bind(card).bind(person).fetch_all(self.db()).await?)
    }

    /// The people to whom any of these tokens was sent for this approval.
    pub async fn token_holders(&mut self, tokens: &[String], approval: ApprovalId) -> Result<Vec<String>> {
        let sql = "select person from request where token in (select lower(unnest($1::text[]))) and $2 = any(approvals)";
        Ok(sqlx::query_scalar(sql).bind(tokens).bind(approval).fetch_all(self.db()).await?)
    }

    /// The messages that hold this request among others.
    pub async fn bundles_with(&mut self, approval: ApprovalId) -> Result<Vec<String>> {
        let sql = "select card from request where approvals @> array[$1] and card like 'R-%'";
        Ok(sqlx::query_scalar(sql).bind(approval).fetch_all(self.db()).await?)
    }

    /// Whether anything that the card stands for can still be answered.
    pub async fn is_open(&mut self, card: &str) -> Result<bool> {
        let sql = "select exists (select from approval where state = 'open' and (
                                      $2 in (id, list) or id in (select unnest(approvals) from request where card = $1)))
                       or exists (select from action where id = $3 and state = 'pending')
                       or exists (select from shortcut where 'H-' || id = $1 and state = 'proposed')";
        let (approval, question) = (card.parse::<ApprovalId>().ok(), card.parse::<ActionId>().ok());
        Ok(sqlx::query_scalar(sql).bind(card).bind(approval).bind(question).fetch_one(self.db()).await?)
    }
}
