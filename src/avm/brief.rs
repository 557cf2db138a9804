//! Tells a step its situation and what is remembered. This is the one way that memory reaches a prompt.

use std::collections::HashSet;

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::{Errand, Work};
use crate::domain::briefing::{self, Situation};
use crate::domain::budget::Unit;
use crate::domain::context::{Prompt, tokens, within};
use crate::domain::history::Entry;
use crate::domain::id::{EventId, MemoryId};
use crate::domain::memory::{Memory, Reader, Recalled};
use crate::domain::text::cut;
use crate::memory::Query;
use crate::model::Reservation;

/// How many matches are fetched, of which the best few are shown.
const CANDIDATES: usize = 24;
const LONGEST_QUERY: usize = 2000;
/// An entry's end costs every task that has seen it its own earlier words, so an old episode is not worth that.
const NEAR_ITS_END: f32 = 0.8;

/// The entries that there is room for, each with its text, and the ids of the rest.
type Fitting = (Vec<(Recalled, String)>, Vec<MemoryId>);

impl Work<'_> {
    /// Reserves the vector of what has just come in, if there is anything to recall with it.
    pub(super) async fn embedding(&mut self) -> Result<Option<(Errand, Reservation)>> {
        let events: Vec<_> = self.history.unbriefed().into_iter().map(|(_, event)| event).collect();
        if self.ledger.memory.space.is_none() || events.is_empty() {
            return Ok(None);
        }
        let reader = self.reader().await?;
        if self.tx.shelves(&reader).await?.is_empty() {
            return Ok(None);
        }
        let query = self.query(&events).await?;
        let account = self.ledger.meter.account(&mut self.tx, &self.task, true).await?;
        let reserved =
            self.ledger.models.reserve_vectors(&mut self.tx, &account, std::slice::from_ref(&query)).await?;
        Ok(reserved.map(|reservation| (Errand::Embed(query), reservation)))
    }

    /// The latest first.
    async fn query(&mut self, events: &[EventId]) -> Result<String> {
        let events = self.tx.events(events).await?;
        let texts = events.iter().rev().map(|event| event.text.as_ref().unwrap_or(&event.summary).as_str());
        // A schedule says nothing of its subject, but the agent's description does.
        let is_scheduled = events.iter().any(|event| event.kind == "schedule.due");
        let purpose = self.agent.definition.description.as_deref().filter(|_| is_scheduled);
        Ok(cut(&purpose.into_iter().chain(texts).collect::<Vec<_>>().join("\n"), LONGEST_QUERY))
    }

    /// Adds what the model should have in view and has not: the situation of new events and what they call to
    /// mind, what it has searched for, what is pinned, and what has replaced anything that it was shown.
    pub(super) async fn brief(&mut self, vector: Option<Vec<f32>>) -> Result<()> {
        let (reader, memory, unbriefed) =
            (self.reader().await?, &self.ledger.memory, self.history.unbriefed());
        let in_view = Prompt::of(&self.history).memories();
        let (mut parts, mut wanted) = (Vec::new(), Vec::new());

        let mut outdated = if in_view.is_empty() { Vec::new() } else { self.tx.memories(&in_view).await? };
        let is_told = |id| Prompt::of(&self.history).has_aside(&briefing::replaced(id));
        outdated.retain(|it| it.successor.is_some() && !is_told(it.id));
        let successors =
            self.tx.memories(&Vec::from_iter(outdated.iter().filter_map(|it| it.successor))).await?;
        wanted.extend(memory.shown(&mut self.tx, &reader, successors).await?);
        outdated.retain(|it| wanted.iter().any(|new| Some(new.memory.id) == it.successor));

        let searched = self.searched().await?;
        let mut searched = memory.shown(&mut self.tx, &reader, searched).await?;
        if !unbriefed.is_empty() {
            parts.push(self.situation().await?.text());
            let text = self.query(&Vec::from_iter(unbriefed.iter().map(|(_, event)| *event))).await?;
            let query = Query { text: &text, vector: vector.as_deref() };
            let mut found = memory.recall(&mut self.tx, &reader, query, CANDIDATES).await?;
            found.retain(|it| self.is_worth_recalling(&it.memory));
            wanted.extend(found.into_iter().take(self.bearings.reins.most_recalled));
        }
        let rivals = searched.iter().chain(&wanted).flat_map(|it| it.conflicts.clone());
        let rivals = self.tx.memories(&Vec::from_iter(rivals)).await?;
        wanted.extend(memory.shown(&mut self.tx, &reader, rivals).await?);

        let (now, room, piece) = (self.tx.now, self.window.memory(), self.window.piece());
        let (mut pinned, unpinned) = self.pinned(&reader).await?;
        pinned.retain(|(it, _)| !in_view.contains(&it.memory.id));
        wanted.retain(|it| !in_view.contains(&it.memory.id));
        // A long entry that is in view may have been cut short there.
        searched
            .retain(|it| !in_view.contains(&it.memory.id) || tokens(&briefing::entry(it, now)) > room / 2);
        let (found, unshown) = fitting(searched, now, piece, piece);
        let (mut memories, mut entries) = (Vec::<MemoryId>::new(), Vec::new());
        for (recalled, text) in pinned.into_iter().chain(found).chain(fitting(wanted, now, room, room / 2).0)
        {
            if !memories.contains(&recalled.memory.id) {
                self.learn(&recalled.memory.source);
                memories.push(recalled.memory.id);
                entries.push(text);
            }
        }
        parts.extend(outdated.iter().map(|it| briefing::replaced(it.id)).chain(briefing::recalled(&entries)));
        parts.extend(briefing::left_out("Found", &unshown));
        let (reins, shown) = (&self.bearings.reins, Prompt::of(&self.history));
        let orders = reins
            .hidden
            .values()
            .chain(&reins.instructions)
            .map(|it| it.split_whitespace().collect::<Vec<_>>().join(" "));
        let lasting = briefing::left_out("Pinned", &unpinned).into_iter().chain(orders);
        parts.extend(lasting.filter(|line| !shown.has_aside(line)));
        if parts.is_empty() {
            return Ok(());
        }
        self.tx.add_sights(self.task.id, &memories).await?;
        let before = unbriefed.first().map_or(self.history.end(), |(at, _)| *at);
        self.append(Entry::Briefing { before, text: parts.join("\n"), memories }).await
    }

    /// What people pinned comes first. None is cut short.
    pub(super) async fn pinned(&mut self, reader: &Reader) -> Result<Fitting> {
        let pinned = self.tx.pinned_for(reader).await?;
        let pinned = self.ledger.memory.shown(&mut self.tx, reader, pinned).await?;
        Ok(fitting(pinned, self.tx.now, self.window.memory(), usize::MAX))
    }

    /// A task's own episodes tell it nothing that its history does not.
    fn is_worth_recalling(&self, memory: &Memory) -> bool {
        let life = memory
            .expires_at
            .map(|end| (self.tx.now - memory.at).as_seconds_f32() / (end - memory.at).as_seconds_f32());
        memory.pattern.is_none()
            || memory.source.task != Some(self.task.id) && life.is_none_or(|it| it < NEAR_ITS_END)
    }

    /// What the last step's searches found, in their order.
    async fn searched(&mut self) -> Result<Vec<Memory>> {
        let is_mark = |entry: &&Entry| matches!(entry, Entry::Step(_) | Entry::Briefing { .. });
        let Some(Entry::Step(step)) = self.history.entries.iter().rfind(is_mark) else {
            return Ok(Vec::new());
        };
        let calls = step.turn.calls.iter().zip(&step.outcomes);
        let searches = calls
            .filter(|(call, _)| call.name.replace('.', "_") == "memory_search")
            .filter_map(|(_, it)| it.action());
        let mut found = Vec::new();
        for search in Vec::from_iter(searches) {
            let result = self.tx.action(search).await?.and_then(|action| action.result).unwrap_or_default();
            let ids: Vec<MemoryId> = serde_json::from_value(result).unwrap_or_default();
            let mut memories = self.tx.memories(&ids).await?;
            memories.sort_by_key(|memory| ids.iter().position(|id| *id == memory.id));
            found.extend(memories);
        }
        Ok(found)
    }

    async fn situation(&mut self) -> Result<Situation> {
        let (team, now) = (self.tx.team.clone(), self.tx.now);
        let asker = |name: &String| match Vec::from_iter(team.titles(name).skip(1)).join(", ") {
            roles if roles.is_empty() => name.clone(),
            roles => format!("{name} ({roles})"),
        };
        let account = self.ledger.meter.account(&mut self.tx, &self.task, false).await?;
        let steps = f64::from(self.agent.definition.budget.steps_a_wakeup() - self.task.steps);
        let steps = account.room(Unit::Steps).map_or(steps, |room| room.min(steps));
        let others = [Unit::Usd, Unit::Tokens]
            .into_iter()
            .filter_map(|unit| Some(unit.show(account.room(unit)?.max(0.0))));
        Ok(Situation {
            now,
            zone: self.agent.definition.zone(),
            askers: self.task.requesters.iter().map(asker).collect(),
            left: [Unit::Steps.show(steps)].into_iter().chain(others).collect(),
            failing: self
                .bearings
                .failing
                .iter()
                .filter(|it| it.failures > 1)
                .map(|it| it.tool.clone())
                .collect(),
            since: self.tx.missed_by(&self.task).await?,
        })
    }
}

/// Shares out `room` in order, with at most `each` tokens for one entry.
fn fitting(entries: Vec<Recalled>, now: DateTime<Utc>, mut room: usize, each: usize) -> Fitting {
    let (mut shown, mut rest, mut met) = (Vec::new(), Vec::new(), HashSet::new());
    for entry in entries.into_iter().filter(|it| met.insert(it.memory.id)) {
        let text = within(&briefing::entry(&entry, now), each);
        match room.checked_sub(tokens(&text).min(each)) {
            Some(left) => {
                room = left;
                shown.push((entry, text));
            }
            None => rest.push(entry.memory.id),
        }
    }
    (shown, rest)
}
