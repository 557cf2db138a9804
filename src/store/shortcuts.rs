//! Shortcuts, and the habits that they are found in.

use anyhow::Result;
use chrono::{DateTime, Utc};
use sqlx::types::Json;

use super::Tx;
use crate::domain::action::{Action, Purpose};
use crate::domain::id::{EventId, ShortcutId};
use crate::domain::shortcut::Shortcut;
use crate::domain::shortcut::habits::{Asked, Decided};

impl Tx {
    pub async fn note_habit(&mut self, asked: &Asked) -> Result<()> {
        let insert = sqlx::query("insert into habit values ($1, $2, $3, $4, $5, $6)");
        let insert = insert.bind(asked.event).bind(&asked.person).bind(&asked.agent).bind(&asked.tool);
        insert.bind(&asked.words).bind(asked.at).execute(self.db()).await?;
        Ok(())
    }

    /// The latest that the person asked for, and that anyone did where the team could see. What is older than
    /// `since`, or whose event has lost its words, is dropped.
    pub async fn habits(&mut self, person: &str, since: DateTime<Utc>, most: i64) -> Result<Vec<Asked>> {
        let old =
            "delete from habit where event in (select habit.event from habit join event on id = habit.event
                       where at < $1 or text is null for update of habit skip locked)";
        sqlx::query(old).bind(since).execute(self.db()).await?;
        let sql = r#"select habit.*, place, audience from habit join event on id = habit.event
                     where at >= $2 and text is not null and (person = $1 or audience in ('"public"', '"team"') and place not like 'terminal:%')
                     order by person = $1 desc, habit.event desc limit $3"#;
        Ok(sqlx::query_as(sql).bind(person).bind(since).bind(most).fetch_all(self.db()).await?)
    }

    /// What agents did for this event, other than to answer and to finish. Two at most.
    pub async fn deeds_for(&mut self, event: EventId) -> Result<Vec<Action>> {
        let sql =
            "select * from action where task in (select task from delivery where event = $1) and cause = $1
                   and purpose is null and tool not in ('reply', 'converge') order by id limit 2";
        Ok(sqlx::query_as(sql).bind(event).fetch_all(self.db()).await?)
    }

    /// The agent's requests that were approved since then, and all that were ever denied or undone. Oldest first.
    pub async fn decided_for(&mut self, agent: &str, since: DateTime<Utc>) -> Result<Vec<Decided>> {
        let approvals = self.approvals_decided(agent, since).await?;
        let ids: Vec<_> = approvals.iter().map(|approval| approval.action).collect();
        let (actions, undoing) = (self.actions(&ids).await?, self.actions_about(&ids, Purpose::Undo).await?);
        let decided = approvals.into_iter().filter_map(|approval| {
            let action = actions[actions.binary_search_by_key(&approval.action, |it| it.id).ok()?].clone();
            let was_undone = undoing.iter().any(|undo| undo.origin.subject == Some(action.id));
            Some(Decided { approval, action, was_undone })
        });
        Ok(decided.collect())
    }

    /// Stores a proposal and gives it its id, unless its habit has been proposed before.
    pub async fn insert_shortcut(&mut self, shortcut: &mut Shortcut) -> Result<bool> {
        let sql = "insert into shortcut (key, form, name, audience, times, people, state)
                   select encode(sha256(convert_to($1, 'UTF8')), 'hex'), $2, $3, $4, $5, $6, $7
                   where not exists (select from shortcut where key = encode(sha256(convert_to($1, 'UTF8')), 'hex'))
                   on conflict (key) do nothing returning id";
        let insert =
            sqlx::query_scalar(sql).bind(&shortcut.key).bind(Json(&shortcut.form)).bind(&shortcut.name);
        let insert = insert.bind(Json(&shortcut.audience)).bind(shortcut.times).bind(&shortcut.people);
        let id = insert.bind(shortcut.state).fetch_optional(self.db()).await?;
        shortcut.id = id.unwrap_or(shortcut.id);
        Ok(id.is_some())
    }

    pub async fn save_shortcut(&mut self, shortcut: &Shortcut) -> Result<()> {
        let sql = "update shortcut set form = $2, name = $3, accepted_by = $4, state = $5 where id = $1";
        let update = sqlx::query(sql).bind(shortcut.id).bind(Json(&shortcut.form)).bind(&shortcut.name);
        update.bind(&shortcut.accepted_by).bind(shortcut.state).execute(self.db()).await?;
        Ok(())
    }

    pub async fn lock_shortcut(&mut self, id: ShortcutId) -> Result<Option<Shortcut>> {
        let sql = "select * from shortcut where id = $1 for no key update";
        Ok(sqlx::query_as(sql).bind(id).fetch_optional(self.db()).await?)
    }

    /// The accepted one.
    pub async fn shortcut_named(&mut self, name: &str) -> Result<Option<Shortcut>> {
        let sql = "select * from shortcut where name = $1 and state = 'accepted'";
        Ok(sqlx::query_as(sql).bind(name).fetch_optional(self.db()).await?)
    }

    /// In any state.
    pub async fn shortcuts(&mut self) -> Result<Vec<Shortcut>> {
        Ok(sqlx::query_as("select * from shortcut order by id").fetch_all(self.db()).await?)
    }

    /// Those that can be typed.
    pub async fn named_shortcuts(&mut self) -> Result<Vec<Shortcut>> {
        let sql = "select * from shortcut where name is not null and state = 'accepted' order by name";
        Ok(sqlx::query_as(sql).fetch_all(self.db()).await?)
    }
}
