//! Workspaces, their snapshots, and what they fetched and pushed.

use anyhow::Result;
use sqlx::types::Json;
use steward_api::Audience;

use super::Tx;
use crate::domain::action::Action;
use crate::domain::id::ActionId;
use crate::domain::workspace::Workspace;

impl Tx {
    pub async fn workspace(&mut self, name: &str) -> Result<Option<Workspace>> {
        let sql = "select * from workspace where name = $1";
        Ok(sqlx::query_as(sql).bind(name).fetch_optional(self.db()).await?)
    }

    /// One that is new is given to this site.
    pub async fn lock_workspace(&mut self, name: &str, site: &str) -> Result<Workspace> {
        let sql = "insert into workspace (name, site) values ($1, $2)
                   on conflict (name) do update set site = workspace.site returning *";
        Ok(sqlx::query_as(sql).bind(name).bind(site).fetch_one(self.db()).await?)
    }

    pub async fn save_workspace(&mut self, workspace: &Workspace) -> Result<()> {
        sqlx::query(
            "update workspace set site = $2, copy = $3, contents = $4, exposure = $5, snapshot = $6, unsaved = $7,
                 expired = $8, task = $9, failed = $10, used_at = $11
             where name = $1",
        )
        .bind(&workspace.name)
        .bind(&workspace.site)
        .bind(&workspace.copy)
        .bind(Json(&workspace.contents))
        .bind(workspace.exposure.as_ref().map(Json))
        .bind(workspace.snapshot)
        .bind(workspace.unsaved)
        .bind(workspace.expired)
        .bind(workspace.task)
        .bind(workspace.failed)
        .bind(workspace.used_at)
        .execute(self.db())
        .await?;
        Ok(())
    }

    /// Forgets all that a locked workspace held.
    pub async fn empty_workspace(&mut self, workspace: &mut Workspace) -> Result<()> {
        let it = workspace;
        (it.copy, it.contents, it.exposure, it.snapshot, it.unsaved, it.failed) = Default::default();
        self.drop_layers(&it.name).await?;
        self.save_workspace(it).await
    }

    /// The number and size of each layer, from the bottom.
    pub async fn layers(&mut self, workspace: &str) -> Result<Vec<(i64, i32)>> {
        let sql = "select seq, length(content) from layer where workspace = $1 order by seq";
        Ok(sqlx::query_as(sql).bind(workspace).fetch_all(self.db()).await?)
    }

    pub async fn layer(&mut self, workspace: &str, seq: i64) -> Result<Vec<u8>> {
        let sql = "select content from layer where workspace = $1 and seq = $2";
        Ok(sqlx::query_scalar(sql).bind(workspace).bind(seq).fetch_one(self.db()).await?)
    }

    pub async fn add_layer(&mut self, workspace: &str, content: &[u8]) -> Result<()> {
        let sql = "insert into layer (workspace, content) values ($1, $2)";
        sqlx::query(sql).bind(workspace).bind(content).execute(self.db()).await?;
        Ok(())
    }

    pub async fn drop_layers(&mut self, workspace: &str) -> Result<()> {
        sqlx::query("delete from layer where workspace = $1").bind(workspace).execute(self.db()).await?;
        Ok(())
    }

    /// Whether its task made an earlier call of one of these tools that is still queued or under way.
    pub async fn is_behind(&mut self, action: &Action, tools: &[&str]) -> Result<bool> {
        let sql = "select exists (select from action where task = $1 and id < $2 and tool = any($3)
                                  and state in ('proposed', 'ready', 'sent'))";
        let behind = sqlx::query_scalar(sql).bind(action.origin.task).bind(action.id).bind(tools);
        Ok(behind.fetch_one(self.db()).await?)
    }

    /// Saves what a locked action is taken to have read.
    pub async fn save_heard(&mut self, action: &Action) -> Result<()> {
        let update =
            sqlx::query("update action set heard = $2, tainted_by = $3 where id = $1").bind(action.id);
        update.bind(Json(&action.origin.heard)).bind(&action.origin.tainted_by).execute(self.db()).await?;
        Ok(())
    }

    pub async fn note_checkout(&mut self, repository: &str, audience: &Audience) -> Result<()> {
        let sql = "insert into checkout values ($1, $2) on conflict (repository) do update set audience = $2";
        sqlx::query(sql).bind(repository).bind(Json(audience)).execute(self.db()).await?;
        Ok(())
    }

    pub async fn audience_at_checkout(&mut self, repository: &str) -> Result<Option<Audience>> {
        let sql = "select audience from checkout where repository = $1";
        let found: Option<Json<_>> =
            sqlx::query_scalar(sql).bind(repository).fetch_optional(self.db()).await?;
        Ok(found.map(|audience| audience.0))
    }

    pub async fn note_push(&mut self, action: ActionId, commit: &str, created: bool) -> Result<()> {
        let sql = "insert into push values ($1, $2, $3) on conflict do nothing";
        sqlx::query(sql).bind(action).bind(commit).bind(created).execute(self.db()).await?;
        Ok(())
    }

    /// The commit that an action set out to push, and whether its branch was new.
    pub async fn push_of(&mut self, action: ActionId) -> Result<Option<(String, bool)>> {
        let sql = "select commit, created from push where action = $1";
        Ok(sqlx::query_as(sql).bind(action).fetch_optional(self.db()).await?)
    }

    /// A stranger whose words were behind something that Steward pushed to this branch.
    pub async fn stranger_behind_push(&mut self, branch: &str) -> Result<Option<String>> {
        let sql = "select tainted_by from action join push on push.action = action.id
                   where tainted_by is not null and risk <> 'read' and resources && array[$1] limit 1";
        Ok(sqlx::query_scalar(sql).bind(branch).fetch_optional(self.db()).await?)
    }
}
