//! Intake as an adapter sees it.

use async_trait::async_trait;
use serde_json::Value;
use steward_api::{Account, Arrival, Audience, Cursor, Fault, Inbox};

use super::{Intake, scoped};
use crate::domain::reading;
use crate::store::Job;

pub struct ChannelInbox<'a> {
    pub intake: &'a Intake,
    pub channel: &'a str,
    /// A listener's job, which fences its cursors. A hook has none.
    pub job: Option<&'a Job>,
}

fn fault(error: anyhow::Error) -> Fault {
    tracing::warn!("nothing was accepted: {error:#}");
    Fault::retry("the database did not take it")
}

#[async_trait]
impl Inbox for ChannelInbox<'_> {
    async fn accept(&self, arrival: Arrival, cursor: Option<Cursor>) -> Result<bool, Fault> {
        self.intake.accept(self.channel, self.job, &arrival, cursor.as_ref()).await.map_err(fault)
    }

    async fn advance(&self, cursor: Cursor) -> Result<(), Fault> {
        let mut tx = self.intake.begin(self.job, "cursor.advance").await.map_err(fault)?;
        tx.save_cursor(&scoped(self.channel, &cursor.name), &cursor.position).await.map_err(fault)?;
        tx.commit().await.map_err(fault)
    }

    async fn cursor(&self, name: &str) -> Result<Option<Value>, Fault> {
        let mut tx = self.intake.begin(self.job, "cursor.read").await.map_err(fault)?;
        tx.cursor(&scoped(self.channel, name)).await.map_err(fault)
    }

    async fn suggest(&self, account: &Account, typed: &str) -> Result<Vec<String>, Fault> {
        const MOST: usize = 25;
        let mut tx = self.intake.begin(None, "command.suggest").await.map_err(fault)?;
        let mut lines = Vec::new();
        // What waits for a person is suggested to that person alone.
        let person = tx.person_of(account).await.map_err(fault)?;
        if let Some(person) = &person {
            let open = tx.open_approvals().await.map_err(fault)?;
            let theirs = open.iter().filter(|approval| approval.admits(&tx.team, person));
            lines.extend(
                theirs.flat_map(|it| ["approve", "deny", "why"].map(|verb| format!("{verb} {}", it.id))),
            );
        }
        let reader = person.map_or(Audience::Public, |person| Audience::Only([person].into()));
        let shortcuts = tx.named_shortcuts().await.map_err(fault)?;
        lines.extend(shortcuts.iter().filter(|it| it.audience.includes(&reader)).filter_map(|it| it.usage()));
        lines.extend(reading::verbs().map(String::from));
        let agents = tx.team.agents().map(|agent| &agent.name);
        lines.extend(
            agents.flat_map(|name| [format!("status {name}"), format!("wake {name}"), format!("{name}: ")]),
        );
        let typed = typed.trim_start().to_lowercase();
        Ok(lines.into_iter().filter(|line| line.to_lowercase().starts_with(&typed)).take(MOST).collect())
    }

    async fn caught_up(&self) -> Result<(), Fault> {
        let Some(job) = self.job else { return Ok(()) };
        let mut tx = self.intake.begin(self.job, "listener.catch_up").await.map_err(fault)?;
        tx.mark_caught_up(job).await.map_err(fault)?;
        tx.commit().await.map_err(fault)
    }
}
