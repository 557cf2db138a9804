//! What is believed, on what basis, and who may recall it.

pub mod basis;
pub mod line;
pub mod ranking;
pub mod terms;

use chrono::{DateTime, TimeDelta, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use steward_api::Audience;

use super::artifact::Provenance;
use super::id::{MemoryId, TaskId};
use super::team::Team;
use super::units::Span;

/// How a shared scope starts. Any other is the name of the actor that it is private to.
pub const SHARED: &str = "project:";
/// The project that everyone belongs to.
pub const TEAM: &str = "team";
/// In bytes, for what is remembered and not imported.
pub const LONGEST_BELIEF: usize = 4000;
/// In one scope.
pub const MOST_PINNED: usize = 50;
/// How long an entry is held back for a person to confirm.
const HELD_FOR: TimeDelta = TimeDelta::days(30);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Kind {
    Working,
    Episodic,
    #[default]
    Semantic,
    Procedural,
}

/// From the weakest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Basis {
    Inferred,
    /// In a verified action.
    Seen,
    /// By a person.
    Told,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum State {
    Active,
    /// It contradicts its rival, which stands until a person decides.
    Disputed,
    Superseded,
    Expired,
    Forgotten,
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Memory {
    /// Zero until it is stored.
    pub id: MemoryId,
    /// The id that it was imported with.
    pub label: Option<String>,
    pub kind: Kind,
    pub scope: String,
    /// Its [subject]. Two beliefs about one subject cannot both stand.
    pub about: Option<String>,
    pub text: String,
    pub fingerprint: String,
    pub basis: Basis,
    pub confidence: f32,
    pub pinned: bool,
    pub state: State,
    pub version: i32,
    pub successor: Option<MemoryId>,
    /// The entry that it disputes or, while it is held, is meant to replace.
    pub rival: Option<MemoryId>,
    /// The entries that it was derived from.
    pub parents: Vec<MemoryId>,
    /// How many entries just before it have the same source.
    pub run: i16,
    /// The tools that an episode used, in order.
    pub pattern: Option<String>,
    #[sqlx(flatten)]
    pub source: Provenance,
    /// Whose words it came from. If it has one when it has ended, their message is no longer shown either.
    pub teller: Option<String>,
    /// When it was learnt or last confirmed.
    pub at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
    pub reconfirm_at: Option<DateTime<Utc>>,
    /// A person has been asked about it.
    pub reported: bool,
    pub shelf: Option<i32>,
}

impl Memory {
    pub fn new(
        kind: Kind,
        scope: &str,
        text: &str,
        basis: Basis,
        source: Provenance,
        at: DateTime<Utc>,
    ) -> Self {
        let (label, about, successor, rival, parents, pattern, teller) = Default::default();
        Self {
            id: MemoryId(0),
            label,
            kind,
            scope: scope.into(),
            about,
            text: text.trim().into(),
            fingerprint: terms::fingerprint(text),
            basis,
            confidence: if basis == Basis::Inferred { 0.7 } else { 1.0 },
            pinned: false,
            state: State::Active,
            version: 1,
            successor,
            rival,
            parents,
            run: 0,
            pattern,
            source,
            teller,
            at,
            expires_at: None,
            reconfirm_at: None,
            reported: false,
            shelf: None,
        }
    }

    /// Makes this the next version of `old`.
    pub fn supersede(&mut self, old: &mut Self) {
        (old.state, old.successor) = (State::Superseded, Some(self.id));
        (self.version, self.pinned) = (self.version.max(old.version + 1), self.pinned || old.pinned);
    }

    pub fn is_live(&self) -> bool {
        matches!(self.state, State::Active | State::Disputed)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Expired | State::Forgotten)
    }

    /// A stranger's words are behind it, so no agent recalls it until a person confirms it.
    pub fn is_held(&self) -> bool {
        self.source.stranger.is_some()
    }

    /// The entry that it would replace if a person confirmed it.
    pub fn contests(&self) -> Option<MemoryId> {
        self.rival.filter(|_| self.state == State::Disputed || self.is_held())
    }

    pub fn is_due(&self, now: DateTime<Utc>) -> bool {
        self.reconfirm_at.is_some_and(|at| at <= now)
    }

    /// A task's plan is for that task alone.
    pub fn is_recallable(&self) -> bool {
        self.is_live() && self.source.task.is_none_or(|task| self.about != Some(plan_of(task)))
    }

    /// The person, or the role, who is asked about it.
    pub fn keeper<'a>(&'a self, team: &'a Team) -> &'a str {
        let answerable = if self.scope.starts_with(SHARED) { &self.source.author } else { &self.scope };
        if team.is_person(answerable) { answerable } else { team.manager(answerable) }
    }
}

/// The id, if it is spelt exactly as Steward spells its own.
pub fn own_id(name: &str) -> Option<MemoryId> {
    name.parse().ok().filter(|id: &MemoryId| id.to_string() == name)
}

/// The projects that have a shared scope.
pub fn projects(team: &Team) -> impl Iterator<Item = &str> {
    team.agents().filter_map(|agent| agent.definition.project.as_deref()).chain([TEAM])
}

/// One spelling for a subject, however it was written.
pub fn subject(about: &str) -> Option<String> {
    let words = terms::words(about).into_iter().filter(|word| !["the", "our"].contains(&word.as_str()));
    let subject = words.collect::<Vec<_>>().join(" ");
    Some(subject[..subject.floor_char_boundary(200)].to_owned()).filter(|subject| !subject.is_empty())
}

/// No [subject] is spelt like this, so nothing but a plan replaces one.
pub fn plan_of(task: TaskId) -> String {
    format!("Plan of {task}")
}

/// How entries age.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ByKind {
    /// For plans and notes.
    working: Option<Span>,
    /// For what happened.
    episodic: Option<Span>,
    /// For facts.
    semantic: Option<Span>,
    /// For how things are done.
    procedural: Option<Span>,
}

impl ByKind {
    fn of(&self, kind: Kind, usual_days: [i64; 4]) -> TimeDelta {
        let stated = [self.working, self.episodic, self.semantic, self.procedural][kind as usize];
        stated.map_or(TimeDelta::days(usual_days[kind as usize]), |span| span.0)
    }
}

#[derive(Clone)]
pub struct Ageing {
    pub half_life: ByKind,
    pub lifetime: ByKind,
}

impl Ageing {
    pub fn end_of(&self, kind: Kind, from: DateTime<Utc>) -> DateTime<Utc> {
        from + self.lifetime.of(kind, [7, 180, 180, 365])
    }

    /// Sets when it expires or is to be reconfirmed, unless it has a date. What a person said or pinned is
    /// asked about; the rest just ends.
    pub fn date(&self, memory: &mut Memory, now: DateTime<Utc>) {
        let end = Some(self.end_of(memory.kind, now));
        let is_lasting =
            memory.basis == Basis::Told && matches!(memory.kind, Kind::Semantic | Kind::Procedural);
        match (memory.expires_at, memory.reconfirm_at) {
            (None, None) if memory.is_held() => memory.expires_at = Some(now + HELD_FOR),
            (None, None) if is_lasting || memory.pinned => memory.reconfirm_at = end,
            (None, None) => memory.expires_at = end,
            _ => {}
        }
    }

    /// What its match counts for, from about a fifth to one. Age takes at most half.
    pub fn weight(&self, memory: &Memory, now: DateTime<Utc>) -> f32 {
        let half_life = self.half_life.of(memory.kind, [2, 30, 365, 365]);
        let halvings = (now - memory.at).as_seconds_f32().max(0.0) / half_life.as_seconds_f32();
        let freshness = if memory.pinned { 1.0 } else { 0.5f32.powf(halvings) };
        let basis = [0.8, 0.9, 1.0][memory.basis as usize];
        basis * (0.5 + memory.confidence / 2.0) * (0.5 + freshness / 2.0)
    }
}

/// Whom entries are recalled for, and where.
#[derive(Clone)]
pub struct Reader {
    /// None for all. [`SHARED`] stands for every project.
    pub scopes: Option<Vec<String>>,
    /// Everyone in each of these will see what is recalled.
    pub audiences: Vec<Audience>,
    /// Only people see what is held.
    pub is_person: bool,
}

impl Reader {
    pub fn everything() -> Self {
        Self { scopes: None, audiences: Vec::new(), is_person: true }
    }

    pub fn sees(&self, audience: &Audience) -> bool {
        self.audiences.iter().all(|readers| audience.includes(readers))
    }

    pub fn may_read(&self, memory: &Memory) -> bool {
        let covers =
            |scope: &String| *scope == memory.scope || scope == SHARED && memory.scope.starts_with(SHARED);
        self.scopes.as_ref().is_none_or(|scopes| scopes.iter().any(covers))
            && self.sees(&memory.source.audience)
            && (self.is_person || !memory.is_held())
    }
}

/// An entry as it is shown.
pub struct Recalled {
    pub memory: Memory,
    pub score: f32,
    /// The live entries that it is in conflict with.
    pub conflicts: Vec<MemoryId>,
}

impl Recalled {
    /// All that a reader needs in order to judge it, such as `M-5 (semantic, told by dana 3 days ago)`.
    pub fn heading(&self, now: DateTime<Utc>) -> String {
        let memory = &self.memory;
        let basis = match memory.basis {
            Basis::Told => format!("told by {}", memory.teller.as_ref().unwrap_or(&memory.source.author)),
            Basis::Seen => "seen in a verified action".into(),
            Basis::Inferred => format!("inferred by {}", memory.source.author),
        };
        let conflicts: Vec<_> = self.conflicts.iter().map(ToString::to_string).collect();
        let notes = [
            Some(memory.kind.to_string()),
            Some(format!("{basis} {}", super::wording::ago(now - memory.at))),
            (memory.confidence < 1.0).then(|| format!("confidence {:.1}", memory.confidence)),
            memory.pinned.then(|| "pinned".into()),
            memory.is_due(now).then(|| "due to be reconfirmed".into()),
            memory.is_held().then(|| "held until a person confirms it".into()),
            (!conflicts.is_empty()).then(|| format!("in conflict with {}", conflicts.join(" and "))),
            memory.successor.map(|successor| format!("replaced by {successor}")),
        ];
        format!("{} ({})", memory.id, notes.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
