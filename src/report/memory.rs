//! Memory, as people are shown it.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use steward_api::{Audience, Place};

use crate::domain::event::TERMINAL;
use crate::domain::memory::{Reader, Recalled, SHARED};
use crate::domain::team::Team;
use crate::domain::text::{code, cut, revealed};

const LONGEST: usize = 600;
const MOST_IN_DOUBT: usize = 20;

/// A person sees shared memory, their own, and that of the agents that they manage.
pub fn reader(team: &Team, person: &str, place: &Place, audience: Audience) -> Reader {
    if place.channel() == TERMINAL {
        return Reader::everything();
    }
    let managed = team.agents().filter(|agent| team.is_admin(person) || team.manages(person, &agent.name));
    let scopes = managed.map(|agent| agent.name.clone()).chain([person.into(), SHARED.into()]);
    Reader { scopes: Some(scopes.collect()), audiences: vec![audience], is_person: true }
}

pub fn memories(found: &[Recalled], now: DateTime<Utc>) -> (String, Value) {
    let lines: Vec<_> = found.iter().map(|it| format!("- {}", line(it, now))).collect();
    let text = if lines.is_empty() { "Nothing in memory matches.".into() } else { lines.join("\n") };
    (text, found.iter().map(data).collect())
}

/// The first few entries that wait for a person, and what the person can do about them.
pub fn in_doubt(waiting: &[Recalled], in_all: usize, now: DateTime<Utc>) -> (Option<String>, Value) {
    let listed = &waiting[..waiting.len().min(MOST_IN_DOUBT)];
    let text = (in_all > 0).then(|| {
        let mut lines: Vec<_> = listed.iter().map(|it| format!("- {}", line(it, now))).collect();
        lines.extend((in_all > listed.len()).then(|| format!("- {} more", in_all - listed.len())));
        let how = "`confirm` or `forget` takes several ids at once, and `confirm due` all that are only due.";
        format!("**Memory to confirm or forget**\n{}\n\n{how}", lines.join("\n"))
    });
    (text, listed.iter().map(data).collect())
}

/// What is held is shown whole, since a person is to vouch for all of it.
fn line(recalled: &Recalled, now: DateTime<Utc>) -> String {
    let memory = &recalled.memory;
    let text = if memory.is_held() { revealed(&memory.text) } else { cut(&memory.text, LONGEST) };
    let label = memory.label.as_ref().map(|label| format!(" as {}", code(label))).unwrap_or_default();
    format!("{} in {}{label}: {}", recalled.heading(now), memory.scope, code(&text))
}

fn data(recalled: &Recalled) -> Value {
    let mut data = recalled.memory.to_json();
    (data["score"], data["conflicts"]) = (json!(recalled.score), json!(recalled.conflicts));
    data
}
