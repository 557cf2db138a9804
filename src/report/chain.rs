//! Follows causes back, across agents and people, to the events that came from outside.

use std::collections::{BTreeSet, VecDeque};

use anyhow::Result;
use chrono::{DateTime, Utc};
use steward_api::{Place, Risk};

use super::{Viewer, with_reason};
use crate::domain::action::{Action, NOTICE, Progress, Purpose, REPLY};
use crate::domain::event::Event;
use crate::domain::history::{Ending, Entry, Step, Submitted};
use crate::domain::id::{ActionId, TaskId};
use crate::domain::task::Task;
use crate::domain::text::{brief, code};
use crate::domain::timeline::{Kind, Moment};
use crate::domain::wording;
use crate::memory::heard_in;
use crate::store::Tx;

/// The most pieces of work that are followed, and the most entries of each.
const MOST_LINKS: usize = 40;
const MOST_ENTRIES: i64 = 150;
const MOST_SOURCES: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Link {
    /// All of a task, its reads too.
    Task(TaskId),
    /// The piece of work that an action is part of, to its end.
    Action(ActionId),
    /// The same, as far as that action.
    Cause(ActionId),
    /// A task that another waited for.
    Child(TaskId),
}

/// The moments that led to it, in order.
pub(super) async fn chain(tx: &mut Tx, viewer: &Viewer, start: Link) -> Result<Vec<Moment>> {
    let (links, moments, told) = (VecDeque::from([start]), Vec::new(), BTreeSet::new());
    let (mut walk, mut followed) = (Walk { tx, viewer, links, moments, told }, BTreeSet::new());
    while let Some(link) = walk.links.pop_front() {
        if followed.len() == MOST_LINKS {
            let at = walk.moments.iter().map(|it| it.at).min().unwrap_or(walk.tx.now);
            walk.moments
                .insert(0, remark(at, "There is more before this. Ask `why` of the earliest action here."));
            break;
        }
        if followed.insert(link) {
            walk.follow(link).await?;
        }
    }
    // A closing reply and the end of its wake-up commit together.
    walk.moments.sort_by_key(|moment| (moment.at, moment.kind == Kind::Rest));
    Ok(walk.moments)
}

struct Walk<'a> {
    tx: &'a mut Tx,
    viewer: &'a Viewer,
    links: VecDeque<Link>,
    moments: Vec<Moment>,
    /// The entries and actions that have their moments.
    told: BTreeSet<String>,
}

impl Walk<'_> {
    async fn follow(&mut self, link: Link) -> Result<()> {
        let (task, anchor) = match link {
            Link::Task(task) | Link::Child(task) => (Some(task), None),
            Link::Action(id) | Link::Cause(id) => {
                let Some(action) = self.tx.action(id).await? else { return Ok(()) };
                (action.origin.task, Some(action))
            }
        };
        let task = match task {
            Some(task) => self.tx.task(task).await?,
            None => None,
        };
        match (task, anchor) {
            (Some(task), anchor) if self.viewer.sees_inside(&task) => self.work(link, &task, anchor).await,
            // Whoever may decide a request may see that much of a task.
            (task, Some(action)) if task.is_none() || matches!(link, Link::Action(_)) => {
                if let Some(cause) = action.origin.cause {
                    let cause = self.tx.event(cause).await?;
                    self.event(action.created_at, &cause, &action.call.actor, None);
                }
                self.action(&action, task.as_ref(), matches!(link, Link::Action(_))).await
            }
            (task, anchor) => {
                let at =
                    anchor.map(|it| it.created_at).or(task.map(|it| it.updated_at)).unwrap_or(self.tx.now);
                if self.told.insert("hidden".into()) {
                    self.moments.push(remark(at, "Some of it cannot be shown here."));
                }
                Ok(())
            }
        }
    }

    async fn work(&mut self, link: Link, task: &Task, anchor: Option<Action>) -> Result<()> {
        let around = anchor.as_ref().map(|it| it.created_at);
        let until = around.filter(|_| matches!(link, Link::Cause(_)));
        let entries = self.tx.entries(task.id, around, until, MOST_ENTRIES).await?;
        // The first entry is the event that opened the task, perhaps long before.
        let from = entries.get(1).or(entries.first()).map_or(self.tx.now, |it| it.0);
        let to = entries.last().map_or(self.tx.now, |it| it.0).max(around.unwrap_or(from));
        let mut actions = self.tx.actions_between(task.id, from.min(around.unwrap_or(from)), to).await?;
        let is_whole = matches!(link, Link::Task(_));
        let is_anchor = |action: &Action| anchor.as_ref().is_some_and(|it| it.id == action.id);
        let is_outward = |action: &Action| ![Risk::Read, Risk::Sandbox].contains(&action.call.risk);
        let is_rest =
            |action: &Action| action.went_well() && ["converge", "wait"].contains(&action.call.tool.as_str());
        let reads: Vec<_> =
            actions.iter().filter(|it| it.attempts > 0 && !is_outward(it)).map(|it| it.id).collect();
        actions.retain(|it| is_anchor(it) || (is_whole || is_outward(it)) && !is_rest(it));

        let (mut sources, mut cut_at) = (Vec::new(), None);
        for (at, seq, entry) in &entries {
            let is_shown = |step: &Step| {
                is_whole
                    || step
                        .outcomes
                        .iter()
                        .any(|it| actions.iter().any(|shown| it.action() == Some(shown.id)))
            };
            let is_new = match entry {
                Entry::Step(step) if !is_shown(step) => false,
                _ => self.told.insert(format!("{} {seq}", task.id)),
            };
            let own = |kind, label: &str, text: String| Moment {
                kind,
                id: task.id.to_string(),
                from: task.agent.clone(),
                to: task.agent.clone(),
                label: label.into(),
                ..remark(*at, &text)
            };
            match entry {
                Entry::Event { event, .. } => {
                    sources.push(event.to_string());
                    if is_new {
                        let event = self.tx.event(*event).await?;
                        self.event(*at, &event, &task.agent, Some(task.id));
                    }
                }
                Entry::Step(step) => {
                    if is_new {
                        let facts = step_facts(step, &std::mem::take(&mut sources));
                        self.moments
                            .push(Moment { facts, ..own(Kind::Step, "step", self.step_text(task, step)) });
                    }
                    let read =
                        step.outcomes.iter().filter_map(Submitted::action).filter(|it| reads.contains(it));
                    sources.extend(read.map(|id| id.to_string()));
                }
                _ if !is_new => {}
                Entry::Stretch(stretch)
                    if cut_at.replace(stretch.past.from).is_some_and(|it| it < stretch.past.from) =>
                {
                    self.moments.push(own(
                        Kind::Note,
                        "compacted",
                        format!("{}'s context was compacted", task.id),
                    ));
                }
                Entry::Rest { state, reason } => {
                    let state = state.to_string().replace('_', " ");
                    let text = format!("{}'s {} {}", task.agent, task.id, with_reason(&state, Some(reason)));
                    self.moments.push(own(Kind::Rest, &format!("{} {state}", task.id), text));
                }
                Entry::Note { text } => {
                    let text = format!("the runtime told {}: {}", task.agent, code(&brief(text)));
                    self.moments.push(own(Kind::Trouble, "the runtime objected", text));
                }
                Entry::Overruled { turn, why } => {
                    let text =
                        format!("{} proposed a step, which was set aside, since {why}", code(&turn.maker));
                    self.moments.push(own(Kind::Note, "set aside", text));
                }
                _ => {}
            }
        }
        for action in &actions {
            self.action(action, Some(task), is_anchor(action) && matches!(link, Link::Action(_))).await?;
        }
        Ok(())
    }

    fn step_text(&self, task: &Task, step: &Step) -> String {
        let Step { turn, definition, chosen_because, .. } = step;
        let did = match turn.ending {
            Ending::CutOff => "was cut off".into(),
            Ending::Refused => "declined".into(),
            Ending::Complete if turn.text.is_empty() => "took a step".into(),
            Ending::Complete => format!("said {}", code(&brief(&turn.text))),
        };
        let cost = self.viewer.within_team().map(|()| format!("; {}", wording::dollars(turn.usage.usd)));
        let (agent, maker, cost) = (&task.agent, code(&turn.maker), cost.unwrap_or_default());
        format!("{agent} {did}, with {maker} (definition {definition}; {chosen_because}{cost})")
    }

    fn event(&mut self, at: DateTime<Utc>, event: &Event, to: &str, task: Option<TaskId>) {
        let is_seen = task.is_some() || self.sees(event);
        let reached = task.map(|task| format!(", and it reached {to} in {task}")).unwrap_or_default();
        let (who, place) = (self.name(event.source()), code(event.place.as_str()));
        // What opens a thread is known by its title, which the summary has.
        let words = event.text.as_ref().filter(|_| !event.kind.ends_with(".opened"));
        let text = match words {
            _ if !is_seen => format!("{who} wrote in {}", event.place.channel()),
            Some(text) => format!("{who} wrote {} in {place}{reached}", code(&brief(text))),
            None => format!("{}{reached}", code(&brief(&event.summary))),
        };
        let label = event.kind.strip_prefix(&format!("{}.", event.place.channel())).unwrap_or(&event.kind);
        let label = words.filter(|_| is_seen).map_or(label.into(), |text| brief(text));
        let from =
            event.actor.as_deref().unwrap_or(if event.cause.is_some() { to } else { event.place.channel() });
        self.moments.push(Moment {
            kind: Kind::Event,
            id: event.id.to_string(),
            from: from.into(),
            to: to.into(),
            label,
            facts: Vec::from_iter(event.cause.map(|cause| format!("it followed from {cause}"))),
            ..remark(at, &format!("{} {text}", event.id))
        });
        self.links.extend(event.cause.map(Link::Cause));
    }

    async fn action(&mut self, action: &Action, task: Option<&Task>, is_seen: bool) -> Result<()> {
        if !self.told.insert(action.id.to_string()) {
            return Ok(());
        }
        let is_seen = is_seen || self.viewer.sees_action(&self.tx.team, action, task);
        let (id, actor, tool) = (action.id, &action.call.actor, &action.call.tool);
        let approval = self.tx.approval_of(id).await?;
        if let Some(approval) = &approval {
            let deciders = wording::deciders(&self.tx.team, &approval.terms.needs);
            let asked = approval.votes.first().map(|vote| &vote.person);
            self.moments.push(Moment {
                kind: Kind::Request,
                id: approval.id.to_string(),
                from: actor.clone(),
                to: asked
                    .or(approval.terms.needs.first().and_then(|it| it.of.first()))
                    .unwrap_or(actor)
                    .clone(),
                label: format!("{} may I {tool}?", approval.id),
                facts: vec![wording::verdict(approval)],
                ..remark(approval.created_at, &format!("{} asked {deciders} about {id}", approval.id))
            });
        }
        if approval.is_some() || tool.starts_with("person.") {
            for response in self.tx.responses_to(action, approval.as_ref().map(|it| it.id)).await? {
                self.response(
                    &response,
                    action,
                    approval.as_ref().map_or(id.to_string(), |it| it.id.to_string()),
                )
                .await?;
            }
        }
        if let Some(task) = task.filter(|_| action.call.risk == Risk::Say && action.attempts == 0) {
            self.links.extend(self.tx.task_serving(task.id, id).await?.map(Link::Child));
        }

        let mut facts = Vec::new();
        if is_seen {
            let transitions = self.tx.transitions(id).await?;
            // The gate rules again as an action leaves, and that is the ruling that counts.
            let ruling = transitions.iter().rfind(|it| ["ready", "sent"].contains(&it.state.as_str()));
            facts.extend(
                ruling
                    .and_then(|it| it.note.as_deref())
                    .map(|it| format!("ruling: {}", super::inert(&brief(it)))),
            );
            let trouble =
                action.note.as_deref().filter(|_| !action.went_well() && action.progress() == Progress::Over);
            facts.extend(trouble.map(|note| code(&brief(note))));
            let evidence = action.evidence.as_ref().filter(|_| !is_post(action));
            facts.extend(evidence.map(|seen| format!("evidence: {}", code(&brief(&seen.to_string())))));
        }
        let purpose = match (action.origin.purpose, action.origin.subject) {
            (Some(Purpose::Undo), Some(subject)) => format!(", to undo {subject},"),
            (Some(Purpose::Check), _) => ", as a check,".into(),
            _ => String::new(),
        };
        let call = if is_seen { wording::call(action) } else { code(tool) };
        let is_well = action.went_well() || action.progress() != Progress::Over;
        let text = format!("{id} {}'s {call}{purpose} {}", self.name(actor), wording::standing(action));
        self.moments.push(Moment {
            kind: if is_well { Kind::Action } else { Kind::Trouble },
            id: id.to_string(),
            from: actor.clone(),
            to: counterpart(action, is_seen),
            label: format!(
                "{id} {tool}, {}",
                action.verification.map_or(action.state.to_string(), |it| it.to_string())
            ),
            facts,
            ..remark(
                action.sent_at.unwrap_or(if approval.is_some() {
                    action.updated_at
                } else {
                    action.created_at
                }),
                &text,
            )
        });
        Ok(())
    }

    /// A vote or an answer, with the message that gave it.
    async fn response(&mut self, response: &Action, to: &Action, about: String) -> Result<()> {
        let did = match response.call.tool.as_str() {
            "approval.approve" => "approved",
            "approval.deny" => "denied",
            _ => "answered",
        };
        let Action { call, origin, .. } = response;
        let mut facts = Vec::new();
        if let Some(cause) = origin.cause.filter(|_| origin.task.is_none()) {
            let event = self.tx.event(cause).await?;
            let words = event.text.as_deref().filter(|_| self.sees(&event));
            let place = code(event.place.as_str());
            facts.extend(words.map(|text| format!("{cause} in {place}: {}", code(&brief(text)))));
        }
        self.links.extend(origin.task.map(|_| Link::Cause(response.id)));
        let label = format!("{did} {about} by {}", origin.place.channel());
        self.moments.push(Moment {
            kind: Kind::Response,
            id: response.id.to_string(),
            from: call.actor.clone(),
            to: to.call.actor.clone(),
            facts,
            label: label.clone(),
            ..remark(response.created_at, &format!("{} {label}", self.name(&call.actor)))
        });
        Ok(())
    }

    fn sees(&self, event: &Event) -> bool {
        self.viewer.sees(&event.place, &heard_in(&event.place, &event.audience))
    }

    /// An account's name is anybody's words.
    fn name(&self, actor: &str) -> String {
        if self.tx.team.kind(actor).is_some() { actor.into() } else { code(&brief(actor)) }
    }
}

fn remark(at: DateTime<Utc>, text: &str) -> Moment {
    let (id, label, facts, runtime) = (String::new(), String::new(), Vec::new(), String::from("steward"));
    Moment { at, kind: Kind::Note, id, from: runtime.clone(), to: runtime, label, text: text.into(), facts }
}

fn step_facts(step: &Step, sources: &[String]) -> Vec<String> {
    let latest = &sources[sources.len().saturating_sub(MOST_SOURCES)..];
    let seen: Vec<_> = step.memories.iter().map(ToString::to_string).chain(latest.iter().cloned()).collect();
    let invalid = step.turn.calls.iter().zip(&step.outcomes).filter_map(|(call, outcome)| match outcome {
        Submitted::Error(why) => {
            Some(format!("{} was no valid call: {}", code(&brief(&call.name)), code(&brief(why))))
        }
        Submitted::Action(_) => None,
    });
    (!seen.is_empty())
        .then(|| format!("having seen {}", seen.join(", ")))
        .into_iter()
        .chain(invalid)
        .collect()
}

/// Whom an action was done to: a person, an agent or a service.
fn counterpart(action: &Action, is_seen: bool) -> String {
    let named = ["agent", "person"].into_iter().find_map(|key| action.call.args[key].as_str());
    let place = is_post(action).then_some(&action.origin.place);
    let family = action.call.tool.split_once('.').filter(|_| action.attempts > 0 || !action.went_well());
    let named = named.filter(|_| is_seen && action.attempts == 0 && action.call.risk == Risk::Say);
    named
        .or(place.map(Place::channel))
        .or(family.map(|(family, _)| family))
        .unwrap_or(&action.call.actor)
        .into()
}

fn is_post(action: &Action) -> bool {
    [REPLY, NOTICE].contains(&action.call.tool.as_str())
}
