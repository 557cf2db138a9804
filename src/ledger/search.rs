//! Searching memory, and whom it is searched for.
//!
//! No transaction spans a network call, so a search whose query needs a vector is pending for a moment.

use anyhow::Result;
use serde_json::json;
use steward_api::Audience;

use super::Ledger;
use crate::domain::action::{Action, ActionState, Done, Proposal};
use crate::domain::command::Command;
use crate::domain::event::TERMINAL;
use crate::domain::id::{ActionId, MemoryId};
use crate::domain::memory::{Reader, SHARED, TEAM};
use crate::domain::task::Task;
use crate::domain::text::cut;
use crate::memory::{Query, operator_alone};
use crate::report;
use crate::store::{JobKind, Tx};

/// How the key of a pending search's job starts.
pub const SEARCH: &str = "search ";
const MOST_FOR_PEOPLE: usize = 20;
const MOST_FOR_MODELS: usize = 10;
const LONGEST_QUERY: usize = 2000;

impl Ledger {
    /// A task recalls its agent's memory, its project's, the team's, and that of the people who have asked it.
    pub async fn reader_of(&self, tx: &mut Tx, task: &Task) -> Result<Reader> {
        let mut audiences = Vec::new();
        for place in [&task.place].into_iter().chain((task.post_to != task.place).then_some(&task.post_to)) {
            audiences.push(match place.channel() {
                TERMINAL => operator_alone(),
                "schedule" => Audience::Team,
                _ => self.audience(tx, place).await?,
            });
        }
        let project = tx.team.agent(&task.agent).and_then(|agent| agent.definition.project.as_deref());
        let shared = project.into_iter().chain([TEAM]).map(|project| format!("{SHARED}{project}"));
        let people = task.requesters.iter().filter(|it| tx.team.is_person(it)).cloned();
        Ok(Reader {
            scopes: Some(shared.chain(people).chain([task.agent.clone()]).collect()),
            audiences,
            is_person: false,
        })
    }

    pub(super) async fn reader_for(&self, tx: &mut Tx, action: &Action) -> Result<Reader> {
        let place = &action.origin.place;
        if let Some(task) = action.origin.task {
            let task = tx.lock_task(task).await?;
            return self.reader_of(tx, &task).await;
        }
        let audience = self.audience(tx, place).await?;
        Ok(report::reader(&tx.team, &action.call.actor, place, audience))
    }

    /// A model gets the entries in its next briefing, so the ledger holds only their ids.
    pub(super) async fn search(
        &self,
        tx: &mut Tx,
        action: &Action,
        query: Option<&str>,
        vector: Option<&[f32]>,
    ) -> Result<Done> {
        let reader = self.reader_for(tx, action).await?;
        let most = if reader.is_person { MOST_FOR_PEOPLE } else { MOST_FOR_MODELS };
        let found = match query.map(|text| Query { text, vector }) {
            Some(query)
                if let Ok(id) = query.text.trim().parse::<MemoryId>()
                    && id.to_string().eq_ignore_ascii_case(query.text.trim()) =>
            {
                self.memory.expire(tx).await?;
                let mut versions = tx.memories(&[id]).await?;
                versions.extend(tx.versions_before(id).await?.into_iter().filter(|_| reader.is_person));
                self.memory.shown(tx, &reader, versions).await?
            }
            Some(query) => self.memory.recall(tx, &reader, query, most).await?,
            None => {
                self.memory.expire(tx).await?;
                let shelves: Vec<_> = tx.shelves(&reader).await?.iter().map(|shelf| shelf.id).collect();
                let latest = tx.latest_on(&shelves, most as i64).await?;
                self.memory.shown(tx, &reader, latest).await?
            }
        };
        Ok(Ok(match reader.is_person {
            true => report::memories(&found, tx.now),
            false => {
                (format!("{} found", found.len()), json!(Vec::from_iter(found.iter().map(|it| it.memory.id))))
            }
        }))
    }

    pub(super) fn needs_vector(&self, call: &Proposal) -> bool {
        self.memory.space.is_some() && matches!(Command::of(call), Some(Command::Search { query: Some(_) }))
    }

    pub(super) async fn await_vector(&self, tx: &mut Tx, action: &mut Action) -> Result<()> {
        self.mark(tx, action, ActionState::Pending, Some("its query is being embedded".into())).await?;
        tx.enqueue(JobKind::Upkeep, format!("{SEARCH}{}", action.id), tx.now).await
    }

    /// Runs a pending search. If the query cannot be embedded, it goes by its words alone.
    pub async fn finish_search(&self, id: ActionId) -> Result<Action> {
        let mut tx = self.store.begin("search.reserve").await?;
        let action = tx.lock_action(id).await?;
        let (Some(Command::Search { query: Some(query) }), ActionState::Pending) =
            (Command::of(&action.call), action.state)
        else {
            return Ok(action);
        };
        let account = match action.origin.task {
            Some(task) => {
                let task = tx.lock_task(task).await?;
                self.meter.account(&mut tx, &task, true).await?
            }
            None => self.meter.account_of(&mut tx, &action.call.actor).await?,
        };
        let texts = vec![cut(&query, LONGEST_QUERY)];
        let reservation = self.models.reserve_vectors(&mut tx, &account, &texts).await?;
        tx.commit().await?;
        let answer = match &reservation {
            Some(reservation) => Some(self.models.embed(reservation, texts).await),
            None => None,
        };

        let mut tx = self.store.begin("search.finish").await?;
        let mut action = tx.lock_action(id).await?;
        if let Some(reservation) = reservation {
            self.models.settle(&mut tx, reservation, answer.as_ref()).await?;
        }
        if action.state == ActionState::Pending {
            let vector = answer.and_then(|answer| answer.ok()?.vectors.pop());
            let done = self.search(&mut tx, &action, Some(&query), vector.as_deref()).await?;
            self.finish(&mut tx, &mut action, done.map(|(text, data)| (Some(text), data))).await?;
        }
        tx.commit().await.map(|()| action)
    }
}
