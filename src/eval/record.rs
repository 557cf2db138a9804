//! Makes a case of a task that really ran. What it expects is what happened.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde_json::{Value, json};
use steward_api::Audience;

use super::call::{Call, Outcome};
use super::case::{
    Arrival, Attachment, Case, Expectations, Lined, Listed, Readers, Totals, Wanted, is_from_outside,
};
use super::files;
use super::replay::USUAL_LINGER;
use crate::domain::action::{Action, REPLY};
use crate::domain::history::Entry;
use crate::domain::id::TaskId;
use crate::domain::task::{Task, TaskState};
use crate::domain::text::brief;
use crate::domain::units::Span;
use crate::ledger::Ledger;
use crate::store::{Joined, Tx};

const MOST_EVENTS: usize = 200;
const MOST_CALLS: usize = 2000;
const HEADING: &str = "# `steward eval` replays `events`, answers from `calls`, and checks `expect`.\n";
/// What a model is shown of an entry of memory, and what decides whether it is.
const OF_MEMORY: [&str; 11] =
    ["text", "kind", "scope", "about", "audience", "basis", "confidence", "pinned", "at", "author", "teller"];

pub struct Recording {
    pub agent: String,
    pub yaml: String,
    /// What whoever keeps the file should know.
    pub warnings: Vec<String>,
}

/// With `last`, it starts at that many events from the end.
pub async fn record(ledger: &Ledger, id: TaskId, last: Option<usize>) -> Result<Recording> {
    ledger.tools.refresh().await;
    let mut tx = ledger.store.begin("replay.record").await?;
    let task = tx.task(id).await?.with_context(|| format!("there is no task {id}"))?;
    ensure!(task.state != TaskState::Working, "{id} is still at work; record it when it has come to rest");
    let mut joined = tx.joined(id, last.unwrap_or(usize::MAX).min(MOST_EVENTS + 1) as i64).await?;
    let start =
        joined.first().with_context(|| format!("nothing has woken {id}, or its history is gone"))?.joined_at;
    let actions = tx.actions_beneath(id, start, MOST_CALLS as i64 + 1).await?;
    ensure!(
        joined.len() <= MOST_EVENTS && actions.len() <= MOST_CALLS,
        "{id} has over {MOST_EVENTS} events or {MOST_CALLS} calls; record its end, with --last N"
    );
    // A replay raises its own timers and late outcomes.
    let is_own = |it: &Joined| actions.iter().any(|action| Some(action.id) == it.event.cause);
    joined.retain(|it| is_from_outside(&it.event.kind) || !is_own(it));

    let audience = ledger.audience(&mut tx, &task.place).await?;
    let mut events = Vec::new();
    for (at, this) in joined.iter().enumerate() {
        let before = at.checked_sub(1).map(|at| &joined[at]);
        events.push(arrival(&mut tx, ledger, this, before, &audience).await?.into());
    }
    let mut calls = Vec::new();
    for action in &actions {
        let mut call = Call::of(&mut tx, ledger, action).await?;
        if call.is_inward {
            continue;
        }
        if call.answer.is_some() || call.denied_by.is_some() || !call.approved_by.is_empty() {
            let come_by = |time| joined.iter().filter(|it| it.joined_at <= time).count();
            let decided = come_by(tx.decided_at(action.id).await?);
            call.after_event = Some(decided).filter(|it| *it > come_by(action.created_at));
        }
        calls.push(call);
    }

    let entries = tx.entries_beneath(id, start).await?;
    let busy_for = entries.last().zip(joined.last()).map(|((end, _), last)| *end - last.joined_at);
    let asked = joined.first().map(|it| it.event.text.as_ref().unwrap_or(&it.event.summary));
    let case = Case {
        description: asked.map(|it| format!("{id}: {}", brief(&ledger.tools.cleaner().text(it.clone())))),
        agent: task.agent.clone().into(),
        place: Some(task.place.clone()),
        audience: Readers(audience),
        time: joined.first().map(|first| first.accepted_at.trunc_subsecs(0)),
        linger: busy_for
            .filter(|span| *span > USUAL_LINGER / 2)
            .map(|span| Span(TimeDelta::minutes(span.num_minutes()) + USUAL_LINGER)),
        expect: expectations(&task, &calls).into(),
        events,
        memory: memory(&mut tx, ledger, &entries, start).await?,
        tools: listed(&mut tx, ledger, &task, &actions).await?,
        calls: calls.into_iter().map(Lined::from).collect(),
        recorded: Some(totals(&task, &entries)),
    };

    let options = serde_saphyr::ser_options! { compact_list_indent: false };
    let mut yaml = format!("{HEADING}{}", serde_saphyr::to_string_with_options(&case, options)?);
    for token in tx.tokens_in(&yaml).await? {
        yaml = regex::Regex::new(&format!("(?i){token}"))?.replace_all(&yaml, "TOKEN").into();
    }
    ensure!(
        yaml.len() as u64 <= files::LARGEST,
        "{id} is too large for a case; record its end, with --last N"
    );
    files::parse("the recording", &yaml)?;
    Ok(Recording { agent: task.agent.clone(), yaml, warnings: warnings(&mut tx, &task, &actions).await? })
}

async fn arrival(
    tx: &mut Tx,
    ledger: &Ledger,
    this: &Joined,
    before: Option<&Joined>,
    audience: &Audience,
) -> Result<Arrival> {
    let (event, clean) = (&this.event, ledger.tools.cleaner());
    let together = before.is_some_and(|before| before.joined_at == this.joined_at);
    let gap =
        |before: &Joined| TimeDelta::seconds((this.accepted_at - before.accepted_at).num_seconds().max(1));
    let attachment = |file: &crate::domain::artifact::Artifact| Attachment {
        name: file.name.clone(),
        media_type: file.media_type.clone(),
        text: file.text().map(|text| clean.text(text.into())),
        base64: file.content.as_ref().filter(|_| file.text().is_none()).map(|it| BASE64_STANDARD.encode(it)),
    };
    // Of an event from outside, the agent's interests say the rest.
    let is_own = !is_from_outside(&event.kind);
    let is_addressed = if is_own { this.answers == Some(true) } else { !this.requesters.is_empty() };
    Ok(Arrival {
        kind: Some(event.kind.clone()),
        after: before.filter(|_| !together).map(|before| Span(gap(before))),
        together,
        from: event.actor.clone(),
        stranger: event.taint(),
        addressed: is_addressed.then_some(true),
        wakes: true,
        requesters: if is_own { this.requesters.clone() } else { Vec::new() },
        post_to: this.post_to.clone().filter(|_| is_own).map(Into::into),
        resource: Some(event.resource.clone()).filter(|it| it != event.place.rest()),
        audience: (event.audience != *audience).then(|| Readers(event.audience.clone())),
        summary: clean.text(event.summary.clone()),
        text: event.text.clone().map(|text| clean.text(text)),
        attachments: tx.attachments_of(event.id).await?.iter().map(attachment).collect(),
        data: if event.data == json!({}) { Value::Null } else { clean.value(event.data.clone()) },
    })
}

fn expectations(task: &Task, calls: &[Call]) -> Expectations {
    let wanted = |call: &Call| {
        Some(Lined::from(Wanted {
            tool: call.tool.parse().ok()?,
            args: call.args.clone().unwrap_or_default(),
            condition: None,
            asked: Some(call.asked),
            outcome: Some(call.outcome().plainly()).filter(|it| *it != Outcome::Succeeded),
        }))
    };
    // People's commands are not replayed, so nothing would stop it or take it over.
    let is_its_own_end = ![TaskState::Stopped, TaskState::TakenOver].contains(&task.state);
    Expectations {
        calls: calls.iter().filter(|call| call.writes).filter_map(wanted).collect(),
        replies: Some(calls.iter().any(|call| call.tool == REPLY)),
        ends: Some(if is_its_own_end { task.state } else { TaskState::Converged }),
        ..Expectations::default()
    }
}

/// What it was shown of what was believed before it started. What it learnt since, it will learn again.
async fn memory(
    tx: &mut Tx,
    ledger: &Ledger,
    entries: &[(DateTime<Utc>, Entry)],
    start: DateTime<Utc>,
) -> Result<Vec<Lined<Value>>> {
    let shown = entries.iter().flat_map(|(_, entry)| match entry {
        Entry::Briefing { memories, .. } => &memories[..],
        Entry::Step(step) => &step.memories[..],
        _ => &[],
    });
    let mut memories = tx.memories(&Vec::from_iter(shown.copied().collect::<BTreeSet<_>>())).await?;
    memories.retain(|it| !it.has_ended() && !it.is_held() && (it.at < start || it.source.task.is_none()));
    memories.sort_by_key(|it| it.id);
    let line = |whole: Value| {
        let fields = OF_MEMORY.iter().map(|key| (*key, whole[key].clone()));
        let fields = fields.filter(|(_, value)| !value.is_null() && *value != false);
        Lined::from(ledger.tools.cleaner().value(fields.collect()))
    };
    Ok(memories.iter().map(|it| line(it.to_json())).collect())
}

/// The servers' tools that it is offered. One that it called, and that is not listed now, takes anything.
async fn listed(tx: &mut Tx, ledger: &Ledger, task: &Task, actions: &[Action]) -> Result<Vec<Lined<Listed>>> {
    let (grants, tools) = (tx.grants(&task.agent).await?, &ledger.tools);
    let offered =
        tools.offers(&tx.team, &grants, task).into_iter().filter_map(|offer| tools.spec(&offer.name));
    let called = actions.iter().map(|action| (action.call.tool.clone(), action.call.risk));
    let mut names: Vec<_> = offered.map(|spec| (spec.name, spec.risk)).chain(called).collect();
    names.retain(|(name, _)| tools.is_learnt(name));
    names.sort();
    names.dedup_by(|one, other| one.0 == other.0);
    let clean = tools.cleaner();
    let tool = |(name, risk): (String, _)| match tools.spec(&name) {
        Some(it) => {
            let (description, schema) = (clean.text(it.description), clean.value(it.schema));
            Listed { name, risk: it.risk, discloses: it.discloses, description, schema }
        }
        None => Listed {
            name,
            risk,
            discloses: true,
            description: String::new(),
            schema: json!({ "type": "object" }),
        },
    };
    Ok(names.into_iter().map(tool).map(Lined::from).collect())
}

pub fn totals(task: &Task, entries: &[(DateTime<Utc>, Entry)]) -> Totals {
    let turns = entries.iter().filter_map(|(_, entry)| match entry {
        Entry::Step(step) => Some(&step.turn),
        Entry::Overruled { turn, .. } => Some(&**turn),
        _ => None,
    });
    Totals {
        ended: task.state,
        models: Vec::from_iter(turns.clone().map(|it| it.maker.clone()).collect::<BTreeSet<_>>()),
        steps: turns.clone().count() as i64,
        usd: (turns.fold(0.0, |sum, it| sum + it.usage.usd) * 1e4).round() / 1e4,
    }
}

async fn warnings(tx: &mut Tx, task: &Task, actions: &[Action]) -> Result<Vec<String>> {
    let given = tx.gifts_behind(&Vec::from_iter(actions.iter().map(|action| action.id))).await?;
    let given = given.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let mut found = tx.active_routines(&task.agent).await?;
    found.retain(|it| it.agent.is_some() && actions.iter().any(|action| action.call.tool == it.tool()));
    let found = Vec::from_iter(found.into_iter().map(|it| it.name)).join(" ");
    let warnings = [
        (!found.is_empty()).then(|| {
            format!("A replay has only the routines that are files, so run: steward routines export {found}")
        }),
        match &task.audience {
            Audience::Public => None,
            Audience::Team => {
                Some("It holds what only the team may see; keep it where only they can.".into())
            }
            Audience::Only(_) => Some("It holds private words; read it before you share it.".into()),
        },
        (!given.is_empty())
            .then(|| format!("It used {given}, given at run time. A replay has only the files' grants.")),
        matches!(task.state, TaskState::Stopped | TaskState::TakenOver).then(|| {
            "A person ended it, which a replay does not. Edit `expect` to say what should have happened."
                .into()
        }),
    ];
    Ok(warnings.into_iter().flatten().collect())
}
