//! Tells a habit from chance: in the times of requests, in the calls that they led to, and in decisions.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Datelike, NaiveDate, TimeDelta, Timelike, Utc, Weekday};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use steward_api::{Audience, Place};

use crate::domain::action::{Action, Proposal};
use crate::domain::approval::{Approval, ApprovalState, like_of};
use crate::domain::id::EventId;

/// How often a request is made, and on how many days, before it is a habit.
pub const REQUESTS: usize = 4;
pub const DAYS: usize = 2;
/// How often a kind of action is approved, and within how long.
pub const APPROVALS: usize = 5;
pub const APPROVALS_KEEP: TimeDelta = TimeDelta::days(90);
/// How far from its usual time a report may be asked for, in minutes.
const LEEWAY: u32 = 45;

/// One thing that a person asked for.
#[derive(Clone, sqlx::FromRow)]
pub struct Asked {
    pub event: EventId,
    pub person: String,
    /// The agent that it went to, or else the tool of the command that it was.
    pub agent: Option<String>,
    pub tool: Option<String>,
    pub words: String,
    pub at: DateTime<Utc>,
    #[sqlx(try_from = "String")]
    pub place: Place,
    #[sqlx(json)]
    pub audience: Audience,
}

/// Such as `every weekday at 9:00`, if a third of the times keep to it and they miss few of its days.
pub fn rhythm(times: &[DateTime<Utc>], zone: Tz) -> Option<String> {
    let local = times.iter().map(|at| at.with_timezone(&zone));
    let local: Vec<_> = local.map(|at| (at.hour() * 60 + at.minute(), at.date_naive())).collect();
    let near =
        |usual: u32| Vec::from_iter(local.iter().filter(|(minute, _)| minute.abs_diff(usual) <= LEEWAY));
    let mut usual = local.iter().map(|(minute, _)| near(*minute)).max_by_key(Vec::len)?;
    usual.sort();
    let (minute, days) =
        (usual[usual.len() / 2].0 / 15 * 15, BTreeSet::from_iter(usual.iter().map(|it| it.1)));
    let keeps_to = |least: usize, is_one: &dyn Fn(&NaiveDate) -> bool| {
        let kept = Vec::from_iter(days.iter().copied().filter(is_one));
        let due = kept.first().into_iter().flat_map(|first| first.iter_days());
        let due = due.take_while(|day| Some(day) <= days.last()).filter(is_one).count();
        kept.len() >= least && kept.len() * 4 >= due * 3
    };
    let is_workday = |day: &NaiveDate| ![Weekday::Sat, Weekday::Sun].contains(&day.weekday());
    let weekly = days.iter().find(|first| keeps_to(3, &|day| day.weekday() == first.weekday()));
    let every = match weekly {
        _ if usual.len() * 3 < times.len() => return None,
        _ if !days.iter().all(is_workday) && keeps_to(5, &|_| true) => "day".into(),
        _ if keeps_to(4, &is_workday) => "weekday".into(),
        day => day?.format("%A").to_string().to_lowercase(),
    };
    Some(format!("every {every} at {}:{:02}", minute / 60, minute % 60))
}

/// One call, with the parameters of a request in some of its arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallForm {
    pub tool: String,
    args: Value,
    /// Which parameter goes where, by JSON pointer.
    parameters: BTreeMap<String, usize>,
}

impl CallForm {
    /// The form that gives each call from its request's values and uses them all, so that the agent added nothing.
    pub fn behind(samples: &[(Vec<String>, &Proposal)]) -> Option<Self> {
        let (values, first) = samples.first()?;
        let mut form =
            Self { tool: first.tool.clone(), args: first.args.clone(), parameters: BTreeMap::new() };
        for pointer in leaves(&first.args, String::new()) {
            let is_from = |at: &usize| {
                samples.iter().all(|(values, call)| {
                    call.args.pointer(&pointer).is_some_and(|it| *it == like(it, &values[*at]))
                })
            };
            form.parameters.extend((0..values.len()).find(is_from).map(|at| (pointer.clone(), at)));
        }
        let uses_all = (0..values.len()).all(|at| form.parameters.values().any(|used| *used == at));
        let gives_all =
            samples.iter().all(|(values, call)| call.tool == form.tool && form.fill(values) == call.args);
        (uses_all && gives_all).then_some(form)
    }

    pub fn fill(&self, values: &[String]) -> Value {
        let mut args = self.args.clone();
        for (pointer, at) in &self.parameters {
            if let Some((leaf, value)) = args.pointer_mut(pointer).zip(values.get(*at)) {
                *leaf = like(leaf, value);
            }
        }
        args
    }
}

/// The value as a number, if the sample is one.
fn like(sample: &Value, value: &str) -> Value {
    value.parse::<u64>().ok().filter(|_| sample.is_number()).map_or_else(|| value.into(), Into::into)
}

fn leaves(value: &Value, pointer: String) -> Vec<String> {
    let beneath =
        |key: &str, inner| leaves(inner, format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")));
    match value {
        Value::Object(fields) => fields.iter().flat_map(|(key, inner)| beneath(key, inner)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(at, inner)| beneath(&at.to_string(), inner)).collect()
        }
        _ => vec![pointer],
    }
}

/// A request that people decided, and whether they had its action undone afterwards.
pub struct Decided {
    pub approval: Approval,
    pub action: Action,
    pub was_undone: bool,
}

impl Decided {
    pub fn is_against(&self) -> bool {
        self.was_undone || self.approval.state == ApprovalState::Denied
    }

    /// Whether only its grants asked, and those whom they name agreed.
    fn is_plain(&self) -> bool {
        let (terms, action) = (&self.approval.terms, &self.action);
        !terms.grants.is_empty()
            && terms.cautions.is_empty()
            && terms.escalated_to.is_empty()
            && action.origin.tainted_by.is_none()
            && action.origin.cautions.is_empty()
            && action.origin.purpose.is_none()
            && !action.drafted
            && action.readings.reviews.iter().all(|review| review.objection.is_none())
    }

    /// The same for all that one standing approval would cover.
    pub fn kind(&self) -> Option<String> {
        like_of(&self.action.call).map(|rule| format!("approval {} {rule}", self.action.call.actor))
    }
}

/// Each kind that was approved often under the grants that last asked for it, and never denied or undone.
/// The decisions are in the order in which they were asked for.
pub fn approved(decided: &[Decided]) -> BTreeMap<String, Vec<&Decided>> {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for (kind, one) in decided.iter().filter_map(|it| Some((it.kind()?, it))) {
        kinds.entry(kind).or_default().push(one);
    }
    kinds.retain(|_, alike| {
        let is_opposed = alike.iter().any(|it| it.is_against());
        alike.retain(|it| it.is_plain());
        let asking = alike.last().map(|it| it.approval.terms.grants.clone());
        alike.retain(|it| Some(&it.approval.terms.grants) == asking.as_ref());
        !is_opposed && alike.len() >= APPROVALS
    });
    kinds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rhythm_is_found_in_local_time_and_not_in_chance() {
        // 4 January 2027 is a Monday, and Berlin is an hour ahead.
        for (times, found) in [
            ("04T08:05 05T07:50 06T08:20 06T15:00 08T08:10", Some("every weekday at 9:00")),
            ("06T17:30 07T17:40 08T17:35 09T17:50 10T17:31", Some("every day at 18:30")),
            ("08T15:00 15T15:10 22T14:55", Some("every friday at 16:00")),
            ("04T08:00 05T08:00 06T08:00", None),
            ("04T08:00 05T11:00 06T14:00 07T17:00 08T20:00", None),
            ("04T08:00 07T08:00 13T08:00 22T08:00", None),
            ("04T08:00 04T08:01 04T08:02 04T08:03 04T08:04", None),
        ] {
            let times: Vec<_> =
                times.split(' ').map(|it| format!("2027-01-{it}:00Z").parse().unwrap()).collect();
            assert_eq!(rhythm(&times, chrono_tz::Europe::Berlin).as_deref(), found, "{times:?}");
        }
    }
}
