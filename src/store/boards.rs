//! Status messages that are kept up to date.

use anyhow::Result;
use steward_api::Place;

use super::Tx;
use crate::domain::action::Action;
use crate::domain::id::ActionId;

#[derive(sqlx::FromRow)]
pub struct Board {
    #[sqlx(try_from = "String")]
    pub place: Place,
    /// The command that pinned it.
    pub action: ActionId,
    pub owner: String,
    pub agent: Option<String>,
    pub shown: String,
}

impl Tx {
    pub async fn save_board(&mut self, board: &Board) -> Result<()> {
        let sql = "insert into board values ($1, $2, $3, $4, $5)
                   on conflict (place) do update set action = $2, owner = $3, agent = $4, shown = $5";
        let save = sqlx::query(sql).bind(board.place.as_str()).bind(board.action).bind(&board.owner);
        save.bind(&board.agent).bind(&board.shown).execute(self.db()).await?;
        Ok(())
    }

    pub async fn lock_board(&mut self, place: &Place) -> Result<Option<Board>> {
        let sql = "select * from board where place = $1 for update";
        Ok(sqlx::query_as(sql).bind(place.as_str()).fetch_optional(self.db()).await?)
    }

    pub async fn delete_board(&mut self, place: &Place) -> Result<()> {
        sqlx::query("delete from board where place = $1").bind(place.as_str()).execute(self.db()).await?;
        Ok(())
    }

    /// The first notice on a topic, and the latest.
    pub async fn ends_of(&mut self, topic: &str) -> Result<Option<(Action, Action)>> {
        let sql = "select * from action where id in (select unnest(array[min(id), max(id)]) from action where topic = $1)
                   order by id";
        let ends: Vec<Action> = sqlx::query_as(sql).bind(topic).fetch_all(self.db()).await?;
        Ok(ends.first().cloned().zip(ends.last().cloned()))
    }
}
