//! Before a step: results and new events enter the history.

use anyhow::Result;
use steward_api::Risk;

use super::Work;
use crate::domain::action::{Action, Progress};
use crate::domain::artifact::Provenance;
use crate::domain::context::tokens;
use crate::domain::event::Event;
use crate::domain::history::{CallResult, Entry, Step, Submitted};
use crate::domain::task::{Delivery, TaskState};
use crate::domain::text::unfolded;
use crate::domain::units::Rate;
use crate::domain::{briefing, prompt, wording};
use crate::memory::{heard_in, learnt_in};
use crate::tools;

/// How long a call may take before it counts as slow.
const PROMPT: chrono::TimeDelta = chrono::TimeDelta::seconds(10);
/// The most events that join between two steps.
const MOST_EVENTS: i64 = 50;
/// The most actions in a chain of causes that no event from outside has renewed.
const DEEPEST: i32 = 25;

impl Work<'_> {
    /// Gives the last step's calls their results, and says whether none is left open.
    ///
    /// A slow call parks the task. If a message comes first, the model is told that the call is pending.
    pub(super) async fn gather(&mut self) -> Result<bool> {
        let Some(step) = self.history.open_step().cloned() else { return Ok(true) };
        let ids: Vec<_> = step.outcomes.iter().filter_map(Submitted::action).collect();
        let actions = self.tx.actions(&ids).await?;
        let next = self.tx.next_delivery(self.task.id).await?;
        let is_due = next.is_some_and(|due_at| due_at <= self.tx.now);
        let running = actions.iter().filter(|action| action.progress() == Progress::Running);
        // Whatever holds a call up, such as the one before it in its lane, a message waits only so long.
        if let Some(slow_from) = running.map(|action| action.updated_at + PROMPT).max()
            && (!is_due || self.tx.now < slow_from)
        {
            (self.held, self.resume_at) = (true, next.map(|due_at| due_at.max(slow_from)));
            return Ok(false);
        }
        let pending = actions.iter().find(|action| action.progress() != Progress::Over);
        if let Some(pending) = pending {
            if self.task.is_active() {
                let was_working = self.task.state == TaskState::Working;
                let reason = format!("{} {}", pending.id, wording::standing(pending));
                (self.task.state, self.task.reason) = (TaskState::Waiting, Some(reason));
                if was_working {
                    self.show_progress().await?;
                }
            }
            if !is_due {
                return Ok(false);
            }
        }

        for action in &actions {
            self.task.absorb(&action.audience, action.stranger.clone());
        }
        let (mut results, finding) = (self.results(&step, &actions).await?, self.evaluate(&step, &actions));
        if let Some((last, finding)) = results.last_mut().zip(finding.as_ref()) {
            last.content
                .push_str(&format!("\nThe runtime finds that {}. {}", finding.trouble, finding.advice));
        }
        self.append(Entry::Results { results }).await?;
        let open_to_news = actions.iter().filter(|action| !action.is_final());
        self.tx.mark_reported(&Vec::from_iter(open_to_news.map(|action| action.id))).await?;
        if self.task.is_active() && pending.is_none() {
            // A model that asked to rest has not seen how its other calls went, so a failure brings it back.
            let all_well = ids.len() == step.outcomes.len() && actions.iter().all(Action::went_well);
            match actions.iter().filter_map(tools::own::rest).next_back().filter(|_| all_well) {
                Some((TaskState::Converged, reason)) => self.conclude(String::new(), reason).await?,
                Some((_, reason)) => self.wait(reason).await?,
                None => {
                    // Time spent waiting for others does not count as its own slowness.
                    if self.task.state == TaskState::Waiting {
                        (self.task.state, self.task.reason, self.task.woke_at) =
                            (TaskState::Working, None, self.tx.now);
                    }
                    if let Some(finding) = finding {
                        self.heed(finding).await?;
                    }
                }
            }
        }
        Ok(true)
    }

    /// Adds the events that are due. They start a wake-up unless one is under way.
    pub(super) async fn join(&mut self) -> Result<()> {
        let due = self.tx.take_deliveries(self.task.id, MOST_EVENTS).await?;
        let Some(depth) =
            due.iter().filter(|(_, delivery)| !delivery.quiet).map(|(event, _)| event.depth).min()
        else {
            return Ok(());
        };
        if self.task.state != TaskState::Working {
            self.wake(&due).await?;
        }
        self.task.depth = depth;
        // A word from the team takes the work off the strangers' share.
        self.task.for_stranger &= due.iter().all(|(event, _)| event.author.is_none() || event.is_strangers());
        for (event, delivery) in due {
            let files =
                if event.text.is_some() { self.tx.attachments_of(event.id).await? } else { Vec::new() };
            let (mut text, most) = (prompt::event(&event, self.agent.definition.zone()), self.window.piece());
            if tokens(&text) > most {
                let source =
                    Provenance { event: None, task: Some(self.task.id), ..Provenance::of_event(&event) };
                text = self.set_aside(&text, &text, source, &event.kind, most).await?;
            }
            text.extend(files.iter().map(|file| prompt::attachment(file, most / files.len())));
            let images =
                files.iter().filter(|file| file.image_type().is_some()).map(|file| file.id).collect();
            self.append(Entry::Event { event: event.id, text, images }).await?;
            self.task.absorb(&event.audience, event.taint());
            for requester in delivery
                .requesters
                .iter()
                .filter(|it| !self.task.requesters.contains(it))
                .cloned()
                .collect::<Vec<_>>()
            {
                self.task.requesters.push(requester);
            }
            if let Some(asked) =
                event.text.as_ref().filter(|_| event.trusted && !delivery.requesters.is_empty())
            {
                briefing::require(&mut self.task.requirements, asked);
            }
            let Some(answers) = delivery.answers else { continue };
            // An event that expects no answer does not take over from one that does.
            if answers || !self.task.answers {
                self.task.cause = Some(event.id);
                self.task.post_to = delivery.post_to.map_or_else(|| self.task.place.clone(), Into::into);
            }
            self.task.answers |= answers;
        }
        if depth > DEEPEST {
            self.pause(format!("it has woken itself {DEEPEST} times with no word from outside"), None)
                .await?;
        }
        Ok(())
    }

    /// Bots and agents could wake each other for ever, so past a rate their events wait. A linked person's
    /// message does not.
    pub(super) async fn may_wake(&mut self, limit: Rate) -> Result<bool> {
        let until = self.task.burst_from + limit.period.0;
        if until <= self.tx.now {
            (self.task.burst, self.task.burst_from) = (0, self.tx.now);
        }
        if self.task.state == TaskState::Working || f64::from(self.task.burst) < limit.amount {
            return Ok(true);
        }
        let waiting = self.tx.waiting_authors(self.task.id).await?;
        if self.task.place.channel() != "email" && waiting.iter().any(|author| self.tx.team.is_person(author))
        {
            self.task.burst = 0;
            return Ok(true);
        }
        self.resume_at = Some(until);
        if self.task.state != TaskState::Paused && self.tx.next_delivery(self.task.id).await?.is_some() {
            self.pause(format!("it was woken more often than {limit}, which looks like a loop"), None)
                .await?;
        }
        Ok(false)
    }

    async fn wake(&mut self, due: &[(Event, Delivery)]) -> Result<()> {
        if self.task.state == TaskState::Stopped {
            self.append(Entry::Note {
                text: prompt::stopped(self.task.reason.as_deref().unwrap_or("stopped")),
            })
            .await?;
        }
        // Whoever is still owed an outcome stays a requester.
        let owes = !self.tx.unfinished_actions(self.task.id).await?.is_empty()
            || self.tx.is_waiting(&self.task).await?;
        let task = &mut self.task;
        let goes_on =
            task.state == TaskState::Waiting || due.iter().any(|(event, _)| event.kind == prompt::RETRIED);
        match std::mem::take(&mut task.vitals.awaits_help) && task.state == TaskState::Waiting {
            true => {}
            false if goes_on => task.vitals = task.vitals.renewed(),
            false => task.vitals = task.vitals.afresh(),
        }
        let mut waking = due.iter().filter(|(_, delivery)| !delivery.quiet);
        if task.serves.is_none() && waking.clone().all(|(_, delivery)| delivery.answers.is_some()) {
            task.for_stranger = waking.clone().all(|(event, _)| event.is_strangers());
            if !owes {
                (task.requesters, task.answers) = (Vec::new(), false);
            }
        }
        // Mail may come from a person's automatic responder.
        let team = &self.tx.team;
        let is_person = |event: &Event| team.is_person(event.source()) && event.place.channel() != "email";
        if waking.any(|(event, _)| event.actor.is_some() && !is_person(event)) {
            task.burst += 1;
        }
        (task.state, task.reason, task.steps, task.setbacks) = (TaskState::Working, None, 0, 0);
        (task.wakeup, task.woke_at) = (task.wakeup + 1, self.tx.now);
        tracing::info!(task = %task.id, agent = task.agent, place = %task.place, "woke");
        Ok(())
    }

    /// The results of a step's calls, which share the room of two.
    async fn results(&mut self, step: &Step, actions: &[Action]) -> Result<Vec<CallResult>> {
        let (most, mut results) = (self.window.piece() * 2 / step.outcomes.len().max(2), Vec::new());
        for (call, outcome) in step.turn.calls.iter().zip(&step.outcomes) {
            let action = actions.iter().find(|action| Some(action.id) == outcome.action());
            let mut content = match outcome {
                Submitted::Action(_) => action.map(prompt::outcome).unwrap_or_default(),
                Submitted::Error(why) => format!("error: {why}"),
            };
            if let Some(action) =
                action.filter(|it| tokens(&content) > most && it.call.tool != tools::artifacts::READ)
            {
                let parts = action
                    .note
                    .clone()
                    .into_iter()
                    .chain(action.result.iter().filter(|it| !it.is_null()).map(unfolded));
                let (whole, source) = (parts.collect::<Vec<_>>().join("\n"), Provenance::of_action(action));
                content = self.set_aside(&content, &whole, source, &action.call.tool, most).await?;
            }
            if let Some(action) = action {
                let is_read = action.call.risk == Risk::Read && action.attempts > 0 && action.went_well();
                let before = if is_read { self.tx.same_read_before(action).await? } else { None };
                content.extend(prompt::readings(
                    action,
                    before.map(|(id, at, same)| (id, self.tx.now - at, same)),
                ));
            }
            results.push(CallResult { id: call.id.clone(), name: call.name.clone(), content });
        }
        Ok(results)
    }

    /// Keeps what is too long to show as an artifact, and gives what is shown in its place.
    async fn set_aside(
        &mut self,
        text: &str,
        whole: &str,
        source: Provenance,
        name: &str,
        most: usize,
    ) -> Result<String> {
        let source = Provenance { audience: heard_in(&self.task.place, &source.audience), ..source };
        let kept = self
            .tx
            .keep_artifact(&source, &format!("{name}.txt"), "text/plain", Ok(whole.as_bytes()))
            .await?;
        Ok(prompt::opened(text, &kept, most / 2))
    }

    /// Notes that the task has now read something that was stored.
    pub(super) fn learn(&mut self, source: &Provenance) {
        self.task.absorb(&learnt_in(&self.task.place, &source.audience), source.stranger.clone());
    }
}
