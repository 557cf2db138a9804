//! The commands that change memory. The runtime sets each entry's source, basis and audience.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;
use steward_api::{Audience, Risk};

use super::Ledger;
use super::commands::Concern;
use crate::domain::action::{Action, Done};
use crate::domain::artifact::Provenance;
use crate::domain::command::{Belief, Command, Selection};
use crate::domain::event::TERMINAL;
use crate::domain::id::MemoryId;
use crate::domain::memory::{
    Basis, LONGEST_BELIEF, MOST_PINNED, Memory, Reader, SHARED, State, TEAM, own_id, projects, subject,
};
use crate::domain::mistake::unknown;
use crate::domain::team::Team;
use crate::domain::text::code;
use crate::domain::{gate, when, wording};
use crate::memory::{Believed, EndedBy, heard_in, trace};
use crate::store::{Origins, Tx};

/// Settles whose a belief is to be. A person's is the team's if they may change that memory, and else their own.
pub(super) async fn placed(tx: &mut Tx, command: &Command, actor: &str) -> Result<Command> {
    let (Command::Remember(belief) | Command::Share(belief)) = command else { return Ok(command.clone()) };
    let (team, is_shared) = (tx.team.clone(), matches!(command, Command::Share(_)));
    let replaced = tx.memories(belief.replaces.as_slice()).await?.pop();
    let scope = match (team.agent(actor), belief.owner.as_deref(), replaced) {
        (Some(agent), ..) if is_shared => {
            format!("{SHARED}{}", agent.definition.project.as_deref().unwrap_or(TEAM))
        }
        (Some(_), ..) | (_, Some("me"), _) => actor.into(),
        (_, Some(owner), _) if team.is_person(owner) || team.agent(owner).is_some() => owner.into(),
        (_, Some(project), _) => format!("{SHARED}{}", project.trim_start_matches(SHARED)),
        (_, None, Some(replaced)) => replaced.scope,
        _ if gate::could_allow(&team, &tx.grants(actor).await?, actor, "memory.share", Risk::Write) => {
            format!("{SHARED}{TEAM}")
        }
        _ => actor.into(),
    };
    let belief = Belief { owner: Some(scope.clone()), ..belief.clone() };
    Ok(if scope.starts_with(SHARED) { Command::Share(belief) } else { Command::Remember(belief) })
}

/// The scopes that a command changes. What a person said or answers for is their own to confirm or forget,
/// and what an agent wrote is its own.
pub(super) async fn concern(tx: &mut Tx, command: &Command, by: &str) -> Result<Concern> {
    let memories = match command {
        Command::Remember(belief) | Command::Share(belief) => {
            return Ok(Concern { actors: Vec::from_iter(belief.owner.clone()), own: false });
        }
        Command::Confirm(selection) => {
            let confirmed = selected(tx, selection, by).await?.unwrap_or_default();
            let contested =
                tx.memories(&Vec::from_iter(confirmed.iter().filter_map(Memory::contests))).await?;
            confirmed.into_iter().chain(contested.into_iter().filter(Memory::is_live)).collect()
        }
        Command::Forget(selection) => selected(tx, selection, by).await?.unwrap_or_default(),
        Command::Pin { memory, .. } => tx.memories(&[*memory]).await?,
        _ => return Ok(Concern::default()),
    };
    let team = &tx.team;
    let is_theirs = |it: &Memory| {
        let may_retract = matches!(command, Command::Forget(_)) && it.teller.as_deref() == Some(by);
        may_retract || team.titles(by).any(|title| title == it.keeper(team))
    };
    let scopes: BTreeSet<_> = memories.iter().map(|memory| memory.scope.clone()).collect();
    let own = match team.agent(by) {
        Some(_) => memories.iter().all(|it| it.source.author == by),
        None => team.is_person(by) && memories.iter().all(is_theirs),
    };
    Ok(Concern { own, actors: scopes.into_iter().collect() })
}

async fn selected(tx: &mut Tx, selection: &Selection, by: &str) -> Result<Result<Vec<Memory>, String>> {
    let mut found = Vec::new();
    for word in &selection.memories {
        // An imported id never hides the entry that has that number here.
        let mut named = tx.memories(own_id(word).as_slice()).await?;
        if named.is_empty() {
            named = tx.memories_labelled(std::slice::from_ref(word)).await?;
        }
        if named.is_empty() {
            named = tx.memories(word.parse().ok().as_slice()).await?;
        }
        if named.is_empty() {
            return Ok(Err(format!("There is no {}, so nothing was done.", code(word))));
        }
        found.extend(named);
    }
    if let Some(from) = &selection.from {
        let name = if from == "me" { by } else { from.trim_start_matches('@') }.to_owned();
        let origins =
            Origins { event: from.parse().ok(), action: from.parse().ok(), task: from.parse().ok(), name };
        found.extend(tx.memories_from(&origins).await?);
    }
    if selection.due {
        let (team, now) = (tx.team.clone(), tx.now);
        let is_asked = |it: &Memory| {
            it.is_due(now)
                && it.state == State::Active
                && !it.is_held()
                && team.answers_for(by, it.keeper(&team))
        };
        found.extend(tx.memories_in_doubt(false).await?.into_iter().filter(is_asked));
    }
    found.retain(|memory| !memory.has_ended());
    found.sort_by_key(|memory| memory.id);
    found.dedup_by_key(|memory| memory.id);
    Ok(Ok(found))
}

impl Ledger {
    pub(super) async fn remember(&self, tx: &mut Tx, action: &Action, belief: Belief) -> Result<Done> {
        let (writer, scope) = (self.reader_for(tx, action).await?, belief.owner.clone().unwrap_or_default());
        let (text, zone) = (self.tools.cleaner().words(&belief.text), tx.team.zone(&action.call.actor));
        let replaced = tx
            .memories(belief.replaces.as_slice())
            .await?
            .pop()
            .filter(|it| it.is_live() && writer.may_read(it));
        let expires_at =
            match belief.until.as_deref().map(|until| when::once(until, tx.now, zone)).transpose() {
                _ if text.trim().is_empty() || text.len() > LONGEST_BELIEF => {
                    Err(format!("An entry has 1 to {LONGEST_BELIEF} bytes of text."))
                }
                _ if let Some(id) = belief.replaces.filter(|_| replaced.is_none()) => {
                    Err(format!("There is no {id} that can be replaced here."))
                }
                _ if belief.pinned == Some(true) && self.has_no_pins_left(tx, &scope).await? => {
                    Err(pins_used_up(&scope))
                }
                until => known_scope(&tx.team, &scope).and(until),
            };
        let expires_at = match expires_at {
            Ok(expires_at) => expires_at,
            Err(why) => return Ok(Err(why)),
        };

        let place = &action.origin.place;
        let audience = match action.origin.task {
            Some(_) => heard_in(place, &action.origin.heard),
            None if belief.publicly => Audience::Public,
            None if place.channel() == TERMINAL => Audience::Team,
            None => self.audience(tx, place).await?,
        };
        let source = Provenance { event: action.origin.cause, audience, ..Provenance::of_action(action) };
        let kind = belief.kind.or(replaced.as_ref().map(|it| it.kind)).unwrap_or_default();
        let mut memory = Memory {
            about: belief
                .about
                .as_deref()
                .and_then(subject)
                .or(replaced.as_ref().and_then(|it| it.about.clone())),
            pinned: belief.pinned == Some(true),
            rival: belief.replaces,
            teller: Some(action.call.actor.clone()),
            expires_at,
            ..Memory::new(kind, &scope, &text, Basis::Told, source, tx.now)
        };
        if let Some(task) = action.origin.task {
            trace(tx, task, &mut memory).await?;
        }
        let most = if memory.basis == Basis::Inferred { 0.9 } else { 1.0 };
        let usual = if memory.basis == Basis::Inferred { 0.7 } else { 1.0 };
        memory.confidence = belief.confidence.map_or(usual, |stated| (stated as f32).clamp(0.0, most));

        let believed = self.memory.believe(tx, memory, &writer).await?;
        if let Some(task) = action.origin.task {
            tx.add_sights(task, &[believed.memory.id]).await?;
        }
        Ok(Ok((remembered(&believed, action.origin.task.is_none()), believed.memory.to_json())))
    }

    pub(super) async fn confirm(&self, tx: &mut Tx, action: &Action, selection: &Selection) -> Result<Done> {
        let mut ids = Vec::new();
        match self.targets(tx, action, selection).await? {
            Err(why) => return Ok(Err(why)),
            Ok(memories) => {
                for memory in memories {
                    // One of them may have replaced another by now.
                    if let Some(memory) = tx.memories(&[memory.id]).await?.pop().filter(Memory::is_live) {
                        ids.push(memory.id);
                        self.memory.confirm(tx, memory, &action.call.actor).await?;
                    }
                }
            }
        }
        Ok(match ids.is_empty() {
            true => Err("That has been replaced, so there is nothing to confirm.".into()),
            false => Ok((format!("Confirmed {}.", wording::ids(&ids)), json!({ "confirmed": ids }))),
        })
    }

    pub(super) async fn forget(&self, tx: &mut Tx, action: &Action, selection: &Selection) -> Result<Done> {
        let memories = match self.targets(tx, action, selection).await? {
            Ok(memories) => memories,
            Err(why) => return Ok(Err(why)),
        };
        let count = memories.len();
        let by = if action.origin.task.is_some() { EndedBy::Agent } else { EndedBy::Person };
        let ended = self.memory.end(tx, memories, by).await?;
        let (named, derived) = ended.split_at(count);
        let also = if derived.is_empty() {
            String::new()
        } else {
            format!(", and what came of it: {}", wording::ids(derived))
        };
        Ok(Ok((format!("Forgot {}{also}.", wording::ids(named)), json!({ "forgotten": ended }))))
    }

    pub(super) async fn pin(&self, tx: &mut Tx, action: &Action, id: MemoryId, pinned: bool) -> Result<Done> {
        let selection = Selection { memories: vec![id.to_string()], ..Selection::default() };
        let Some(mut memory) = self
            .targets(tx, action, &selection)
            .await?
            .unwrap_or_default()
            .pop()
            .filter(Memory::is_recallable)
        else {
            return Ok(Err(format!("There is no {id} that can be recalled.")));
        };
        if pinned && !memory.pinned && self.has_no_pins_left(tx, &memory.scope).await? {
            return Ok(Err(pins_used_up(&memory.scope)));
        }
        tx.lock_scope(&memory.scope).await?;
        // The end that it would have come to by itself is now a date to ask about it. One that was stated stays.
        let is_usual = memory.expires_at == Some(self.memory.ageing.end_of(memory.kind, memory.at));
        if pinned && is_usual {
            memory.reconfirm_at = memory.expires_at.take();
        }
        memory.pinned = pinned;
        self.memory.save(tx, &mut [memory]).await?;
        Ok(Ok((
            format!("{id} is {}pinned.", if pinned { "" } else { "no longer " }),
            json!({ "id": id, "pinned": pinned }),
        )))
    }

    /// An agent changes only what it could recall. A person may name what cannot be shown where they are.
    async fn targets(
        &self,
        tx: &mut Tx,
        action: &Action,
        selection: &Selection,
    ) -> Result<Result<Vec<Memory>, String>> {
        self.memory.expire(tx).await?;
        let reader = self.reader_for(tx, action).await?;
        let may_change = |it: &Memory| {
            action.origin.task.is_none_or(|task| reader.may_read(it) || it.source.task == Some(task))
        };
        Ok(selected(tx, selection, &action.call.actor).await?.and_then(|mut memories| {
            // The gate has ruled on these scopes alone.
            memories.retain(|memory| may_change(memory) && action.call.resources.contains(&memory.scope));
            if memories.is_empty() { Err("Nothing in memory matches that.".into()) } else { Ok(memories) }
        }))
    }

    async fn has_no_pins_left(&self, tx: &mut Tx, scope: &str) -> Result<bool> {
        let everyone = Reader { scopes: Some(vec![scope.into()]), audiences: Vec::new(), is_person: false };
        Ok(tx.pinned_for(&everyone).await?.len() >= MOST_PINNED)
    }
}

fn known_scope(team: &Team, scope: &str) -> Result<(), String> {
    match scope.strip_prefix(SHARED) {
        Some(project) if !projects(team).any(|known| known == project) => {
            let owners = team.agents().map(|agent| agent.name.as_str()).chain(["me"]);
            Err(unknown("agent or project", project, projects(team).chain(owners)))
        }
        _ => Ok(()),
    }
}

fn pins_used_up(scope: &str) -> String {
    format!("{scope} has {MOST_PINNED} pinned entries already; unpin one first.")
}

fn remembered(Believed { memory, replaced, was_known }: &Believed, for_person: bool) -> String {
    let id = memory.id;
    if *was_known {
        return format!("{id} says so already.");
    }
    let mut text = match (for_person, memory.basis) {
        (true, _) => format!("Remembered as {id}, {}.", wording::reach(memory)),
        (false, Basis::Told) => format!("Remembered as {id}, as told by a person."),
        (false, Basis::Seen) => format!("Remembered as {id}, as seen in a verified action."),
        (false, Basis::Inferred) => format!("Remembered as {id}, as your own inference."),
    };
    text.extend((!replaced.is_empty()).then(|| format!(" It replaces {}.", wording::ids(replaced))));
    text.extend(
        memory
            .is_held()
            .then_some(" This task has read a stranger's words, so it is held until a person confirms it."),
    );
    let rival = memory.rival.filter(|_| memory.state == State::Disputed);
    text.extend(
        rival.map(|rival| format!(" It conflicts with {rival}, which stands until a person decides.")),
    );
    text
}
