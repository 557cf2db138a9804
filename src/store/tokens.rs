//! People's tokens, and the requests that were made with them.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::Tx;
use crate::domain::id::{ActionId, EventId, TokenId};
use crate::domain::token::Token;

impl Tx {
    pub async fn insert_token(
        &mut self,
        person: &str,
        name: Option<&str>,
        digest: &[u8],
        expires_at: Option<DateTime<Utc>>,
    ) -> Result<Token> {
        let sql = "insert into token (person, name, digest, expires_at) values ($1, $2, $3, $4) returning *";
        let insert = sqlx::query_as(sql).bind(person).bind(name).bind(digest).bind(expires_at);
        Ok(insert.fetch_one(self.db()).await?)
    }

    /// Those that still work.
    pub async fn tokens(&mut self) -> Result<Vec<Token>> {
        let sql =
            "select * from token where not revoked and coalesce(expires_at > clock(), true) order by id";
        Ok(sqlx::query_as(sql).fetch_all(self.db()).await?)
    }

    /// The token, if it still works. Its use is noted to the minute, so that its requests do not take turns.
    pub async fn use_token(&mut self, digest: &[u8]) -> Result<Option<Token>> {
        let sql = "with it as (select * from token where digest = $1 and not revoked and coalesce(expires_at > clock(), true)),
                        noted as (update token set used_at = clock()
                                  where id = (select id from it) and coalesce(used_at < clock() - interval '1 min', true))
                   select * from it";
        Ok(sqlx::query_as(sql).bind(digest).fetch_optional(self.db()).await?)
    }

    /// Revokes one token, or all of a person's.
    pub async fn revoke_tokens(&mut self, id: Option<TokenId>, person: Option<&str>) -> Result<Vec<Token>> {
        let sql =
            "update token set revoked = true where (id = $1 or person = $2) and not revoked returning *";
        Ok(sqlx::query_as(sql).bind(id).bind(person).fetch_all(self.db()).await?)
    }

    pub async fn insert_request(&mut self, event: EventId, digest: &[u8], action: ActionId) -> Result<()> {
        let sql = "insert into api_request values ($1, $2, $3)";
        sqlx::query(sql).bind(event).bind(digest).bind(action).execute(self.db()).await?;
        Ok(())
    }

    /// The action that the request with this key led to, if it was for the same command.
    pub async fn request_before(&mut self, key: &str, digest: &[u8]) -> Result<Option<ActionId>> {
        let sql =
            "select action from api_request join event on event.id = event where key = $1 and digest = $2";
        Ok(sqlx::query_scalar(sql).bind(key).bind(digest).fetch_optional(self.db()).await?)
    }
}
