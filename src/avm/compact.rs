//! Makes room in a context. Code carries over what must not be lost, and a summary stands for the rest.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::{Errand, Work};
use crate::domain::briefing::{Carried, SUMMARISE};
use crate::domain::context::{Cut, Prompt, fitted, tokens, within};
use crate::domain::history::{Ending, Past, Turn};
use crate::domain::memory::plan_of;
use crate::domain::text::quote;
use crate::model::{Purpose, Reservation};

const MOST_EFFECTS: i64 = 200;
/// How short a line of the transcript may be cut, in tokens.
const SHORTEST_LINE: usize = 50;

impl Work<'_> {
    pub(super) async fn cut(&mut self) -> Result<Option<Cut>> {
        let (window, has_overflowed, end) = (self.window, self.history.has_overflowed(), self.history.end());
        if !has_overflowed && Prompt::of(&self.history).pressure(window) <= self.bearings.reins.compact_at {
            return Ok(None);
        }
        let reader = self.reader().await?;
        let pinned = self.pinned(&reader).await?.0.iter().map(|(_, text)| tokens(text)).sum();
        Ok(Prompt::of(&self.history).cut(window, pinned, has_overflowed, end))
    }

    /// Reserves a summary, if there is a model for that and room in the budgets.
    pub(super) async fn summarising(&mut self, cut: Cut) -> Result<Option<(Errand, Reservation)>> {
        let models = &self.ledger.models;
        let cheap = models.cheap.as_slice();
        if cheap.is_empty() {
            return Ok(None);
        }
        let transcript = self.transcript(cut, models.window(cheap).0 / 2);
        let question = format!("{transcript}\n\nSummarise the above in at most {} words.", cut.summary / 2);
        let account = self.ledger.meter.account(&mut self.tx, &self.task, true).await?;
        let (prompt, purpose) =
            (Prompt::asking(SUMMARISE, &question), Purpose::Words(2 * cut.summary as u32 + 1000));
        let reserved = models.reserve(&mut self.tx, &account, cheap, &prompt, purpose).await?;
        Ok(reserved.ok().map(|reservation| (Errand::Summarise(cut, question), reservation)))
    }

    /// Starts a new stretch at the cut. With no model's summary, the latest lines before it stand in, shortened.
    pub(super) async fn compact(&mut self, cut: Cut, summary: Option<Turn>) -> Result<()> {
        let written = summary.filter(|turn| turn.ending != Ending::Refused && !turn.text.is_empty());
        let summary =
            written.map_or_else(|| self.transcript(cut, cut.summary), |turn| within(&turn.text, cut.summary));
        let past = self.history.past();
        let told =
            format!("\n\nA summary of what was left out, which may have mistakes:\n{}", quote(&summary));
        let room = cut.opening.saturating_sub(tokens(&told));
        let mut opening = self.carried(past.cleared.as_ref().map(|cleared| cleared.at), room).await?;
        opening.extend((!summary.is_empty()).then_some(told));
        tracing::info!(task = %self.task.id, "compacted its context");
        self.stretch(Past { from: cut.from, opening, summary, ..past }).await
    }

    /// The last summary and all that the cut removes, in so many tokens.
    fn transcript(&self, cut: Cut, most: usize) -> String {
        let earlier = fitted(
            &Vec::from_iter(self.history.past().summary.lines().map(String::from)),
            most / 2,
            most / 2,
        );
        let prompt = Prompt::of(&self.history);
        let removed = prompt
            .messages
            .iter()
            .filter(|(at, _)| *at < cut.from)
            .flat_map(|(_, shown)| shown.transcribed());
        let room = most - earlier.iter().map(|line| tokens(line) + 1).sum::<usize>();
        [earlier, fitted(&Vec::from_iter(removed), room, SHORTEST_LINE)].concat().join("\n")
    }

    pub(super) async fn carried(&mut self, cleared_at: Option<DateTime<Utc>>, most: usize) -> Result<String> {
        let plan = self.tx.memories_about(&plan_of(self.task.id)).await?.pop().map(|plan| plan.text);
        let (effects, effects_in_all) = self.tx.effects_of(&self.task, "", MOST_EFFECTS).await?;
        let (requirements, plan) = (&self.task.requirements, plan.as_deref());
        Ok(Carried { requirements, plan, effects: &effects, effects_in_all, cleared_at }
            .text(most, self.window.0 / 4))
    }
}
