//! What every prompt of a stretch starts with. A change to any of it starts another stretch.

use anyhow::Result;

use super::Work;
use crate::domain::action::ActionState;
use crate::domain::command::Command;
use crate::domain::context::{Prompt, tokens};
use crate::domain::history::{Cleared, Entry, Offer, Past, Stretch};
use crate::domain::memory::{Memory, plan_of};
use crate::domain::task::TaskState;
use crate::domain::text::brief;
use crate::domain::{briefing, prompt};
use crate::memory::EndedBy;

/// Past this many, models choose among tools badly.
const MOST_TOOLS: usize = 48;
/// The tools that are never left to the catalogue.
const AT_HAND: [&str; 10] = [
    "reply",
    "wait",
    "converge",
    "plan_update",
    "memory_remember",
    "memory_search",
    "artifact_read",
    "tool_load",
    "skill_load",
    "action_list",
];
const HANDED_BACK: &str = "its request may repeat memory that no longer holds, so it has to be asked anew";

impl Work<'_> {
    /// Starts a new stretch if anything that the present one rests on has changed. It may end the wake-up.
    pub(super) async fn frame(&mut self) -> Result<()> {
        let mut past = self.history.past();
        let lapsed = self.lapsed().await?;
        if !lapsed.is_empty() {
            // Its request is a model's words too, and it cannot go on without that.
            let served = self.tx.actions(self.task.serves.as_slice()).await?;
            if served.iter().any(|action| action.state == ActionState::Pending) {
                return self.rest(TaskState::Paused, HANDED_BACK.into()).await;
            }
            past = self.clear(past, &lapsed).await?;
        }
        let is_pause = |entry: &Entry| matches!(entry, Entry::Rest { state: TaskState::Paused, .. });
        if let Some((paused, _)) = self.history.numbered().rfind(|(_, entry)| is_pause(entry)) {
            let mut pictures = Prompt::of(&self.history);
            pictures.messages.retain(|(at, _)| *at < paused);
            past.blind_before = if pictures.images().is_empty() { past.blind_before } else { paused };
        }
        self.stretch(past).await
    }

    pub(super) async fn stretch(&mut self, past: Past) -> Result<()> {
        let team = self.tx.team.clone();
        let skills: Vec<_> = team
            .skills_of(&self.agent.name)
            .map(|(name, it)| (name.as_str(), Some(it.description.as_str())))
            .collect();
        let grants = self.tx.grants(&self.agent.name).await?;
        let mut offers = self.ledger.tools.offers(&team, &grants, &self.task);
        let routines = self.tx.active_routines(&self.agent.name).await?;
        self.bearings.routines = self.ledger.sweep(&mut self.tx, routines).await?;
        offers.extend(self.ledger.tools.routine_offers(&self.bearings.routines, &team, &grants, &self.task));
        let can_look = offers.iter().any(|offer| self.ledger.tools.looks_outside(&offer.name));
        offers.retain(|offer| match offer.name.as_str() {
            name if self.bearings.reins.hidden.keys().any(|tool| tool.replace('.', "_") == name) => false,
            "plan_check" => can_look,
            "skill_load" => !skills.is_empty(),
            "action_list" => !past.opening.is_empty(),
            _ => true,
        });
        let (tools, catalogue) = self.choose(offers).await?;

        let mut system = prompt::system(self.agent);
        if tools.iter().any(|tool| tool.name == "skill_load") {
            system.push_str(&prompt::catalogue(
                "Skills. Read one with skill_load before you do what it covers:",
                &skills,
            ));
        }
        system.push_str(&catalogue);
        let models = self.bearings.route.models.clone();
        let stretch = Stretch { system, tools, models, audiences: self.reader().await?.audiences, past };
        if self.history.stretch().is_none_or(|(_, present)| *present != stretch) {
            self.append(Entry::Stretch(stretch)).await?;
        }
        Ok(())
    }

    /// The tools to show in full, and a catalogue of the rest. A stranger's description is never shown unasked.
    async fn choose(&mut self, offers: Vec<Offer>) -> Result<(Vec<Offer>, String)> {
        let is_strangers = |offer: &Offer| self.ledger.tools.stranger_behind(&offer.name).is_some();
        let is_at_hand = |name: &str| {
            AT_HAND.contains(&name)
                || self.bearings.reins.fallbacks.iter().any(|tool| tool.replace('.', "_") == name)
        };
        let is_command = |name: &str| Command::specs().iter().any(|it| it.name.replace('.', "_") == name);
        let (mut rest, mut tools): (Vec<_>, Vec<_>) = offers.into_iter().partition(is_strangers);
        // People's commands give way first, and then all but the few that any task needs.
        for only_commands in [true, false] {
            if tools.len() > MOST_TOOLS
                || tools.iter().map(Offer::tokens).sum::<usize>() > self.window.tools()
            {
                rest.extend(
                    tools.extract_if(.., |it| {
                        !is_at_hand(&it.name) && (!only_commands || is_command(&it.name))
                    }),
                );
            }
        }
        rest.sort_by(|a, b| a.name.cmp(&b.name));
        if rest.is_empty() {
            tools.retain(|tool| tool.name != "tool_load");
            return Ok((tools, String::new()));
        }
        // The one that was loaded last is always there, and earlier ones while there is room.
        let mut room = self.window.tools();
        for (position, name) in self.tx.loaded_tools(self.task.id).await?.iter().enumerate() {
            if let Some(at) =
                rest.iter().position(|it| it.name == *name && (position == 0 || it.tokens() <= room))
            {
                room = room.saturating_sub(rest[at].tokens());
                tools.push(rest.remove(at));
            }
        }
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        let purposes: Vec<_> =
            rest.iter().map(|it| brief(it.description.split(". ").next().unwrap_or_default())).collect();
        let is_short = purposes.iter().map(|it| tokens(it) + 8).sum::<usize>() <= self.window.tools() / 2;
        let entries = rest.iter().zip(&purposes);
        let entries = entries.map(|(it, purpose)| {
            (it.name.as_str(), Some(&**purpose).filter(|_| is_short && !is_strangers(it)))
        });
        Ok((
            tools,
            prompt::catalogue("More tools, which you can call after tool_load:", &Vec::from_iter(entries)),
        ))
    }

    /// The entries that the task has seen, and that have since ended or may no longer be shown in its place.
    pub(super) async fn lapsed(&mut self) -> Result<Vec<Memory>> {
        self.ledger.memory.expire(&mut self.tx).await?;
        let mut sights = self.tx.sights(self.task.id).await?;
        if sights.is_empty() {
            return Ok(sights);
        }
        let reader = self.reader().await?;
        let has_widened =
            self.history.stretch().is_some_and(|(_, stretch)| stretch.audiences != reader.audiences);
        sights.retain(|memory| memory.has_ended() || has_widened && !reader.sees(&memory.source.audience));
        Ok(sights)
    }

    /// Any of the model's own words may repeat those entries, and so may what was made from its words. So only
    /// messages from outside are still shown, without those that the entries came from.
    async fn clear(&mut self, past: Past, lapsed: &[Memory]) -> Result<Past> {
        let told = lapsed.iter().filter(|it| it.pattern.is_none() && it.teller.is_some());
        let mut sources: Vec<_> = told.filter_map(|it| it.source.event).collect();
        let shown: Vec<_> = self.history.entries.iter().filter_map(Entry::event).collect();
        let present: Vec<_> = self.history.wakeup().filter_map(Entry::event).collect();
        let mut events = self.tx.events(&shown).await?;
        sources.extend(events.iter().filter(|event| event.kind == "task.delegated").map(|event| event.id));
        for text in self.tx.events(&sources).await?.into_iter().filter_map(|event| event.text) {
            self.task.requirements.retain(|asked| *asked != briefing::requirement(&text));
        }
        events.retain(|event| {
            let is_outsides = event.cause.is_none() && !event.kind.starts_with("task.");
            let is_request =
                present.contains(&event.id) && !["action.settled", "task.inherited"].contains(&&*event.kind);
            let was_left_out = past.cleared.as_ref().is_some_and(|it| it.events.contains(&event.id));
            was_left_out || sources.contains(&event.id) || !(is_outsides || is_request)
        });

        let plan = self.tx.memories_about(&plan_of(self.task.id)).await?;
        self.ledger.memory.end(&mut self.tx, plan, EndedBy::Time).await?;
        let mut own = self.tx.sights(self.task.id).await?;
        own.retain(|it| {
            it.source.task == Some(self.task.id)
                && !it.has_ended()
                && lapsed.iter().all(|gone| gone.id != it.id)
        });
        self.tx.clear_sights(self.task.id, &Vec::from_iter(own.iter().map(|it| it.id))).await?;

        let events = events.iter().map(|event| event.id).collect();
        let cleared = Cleared { before: self.history.end(), at: self.tx.now, events };
        let opening = self.carried(Some(cleared.at), self.window.0 / 8).await?;
        Ok(Past { opening, summary: String::new(), cleared: Some(cleared), ..past })
    }
}
