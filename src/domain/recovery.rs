//! What to do about an action that was sent and has no outcome, or that a service turned away for now.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use steward_api::{Recovery, Risk};

use super::action::Action;
use super::units::{backoff, backoff_or};

/// How long after being recorded as sent an action may still leave.
pub const DEPARTURE_WINDOW: Duration = Duration::from_secs(20);
/// How long after that a service may take to show a write.
const SETTLING: TimeDelta = TimeDelta::seconds(60);
const LOOK_AGAIN: TimeDelta = TimeDelta::seconds(5);
/// How long to keep looking while the service cannot be read.
const LOOKING: TimeDelta = TimeDelta::hours(1);
/// How long a post waits for its channel before it is stale.
pub const WORDS_KEEP: TimeDelta = TimeDelta::days(3);
const MOST_REPEATS: i32 = 3;
/// For an action that the service shows to be absent each time, so that no repeat can double it.
const MOST_WHILE_ABSENT: i32 = 10;

/// What looking for the action showed, when it did not show the action.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Look {
    Absent,
    CannotTell,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    Repeat,
    LookAgainAt(DateTime<Utc>),
    Unknown,
    /// It was cut off, and the agent can see for itself how far it got.
    Failed,
    /// It was cut off every time, and is known not to be there.
    NeverArrived,
}

pub fn in_doubt(action: &Action, recovery: Recovery, look: Look, now: DateTime<Utc>) -> Doubt {
    let deadline = action.deadline.unwrap_or(now);
    let since_sent = (now - action.sent_at.unwrap_or(now)).to_std().unwrap_or_default();
    let repeat_from = |time: DateTime<Utc>| {
        if now < time { Doubt::LookAgainAt(time.min(now + LOOK_AGAIN)) } else { Doubt::Repeat }
    };
    match (recovery, look) {
        (Recovery::Fail, _) => Doubt::Failed,
        _ if action.repeats >= MOST_REPEATS && action.call.risk == Risk::Sandbox => Doubt::Failed,
        (_, Look::CannotTell) if action.repeats >= MOST_REPEATS => Doubt::Unknown,
        (_, Look::Absent) if action.repeats >= MOST_WHILE_ABSENT => match repeat_from(deadline + SETTLING) {
            Doubt::Repeat => Doubt::NeverArrived,
            next => next,
        },
        (_, Look::Failed) if now < deadline + LOOKING => Doubt::LookAgainAt(now + LOOK_AGAIN),
        (_, Look::Failed) => Doubt::Unknown,
        (Recovery::KeyedFor(window), _) if since_sent + DEPARTURE_WINDOW < window => Doubt::Repeat,
        (Recovery::Safe, Look::CannotTell) => Doubt::Repeat,
        (Recovery::Safe, Look::Absent) => repeat_from(deadline),
        (Recovery::LookUp | Recovery::KeyedFor(_), Look::Absent) => match repeat_from(deadline + SETTLING) {
            Doubt::Repeat if action.call.risk == Risk::Critical => Doubt::Unknown,
            next => next,
        },
        // A second copy of a notice is better than none.
        (Recovery::Never, _) if action.is_system() && action.repeats == 0 => Doubt::Repeat,
        _ => Doubt::Unknown,
    }
}

/// When to try again after a service did nothing, unless it is time to give up.
pub fn retry_at(action: &Action, asked: Option<Duration>, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
    let next = now + backoff_or(asked, action.attempts);
    let since = action.sent_at.unwrap_or(action.created_at);
    let worth_it = match action.call.risk {
        // The model can do something else instead.
        Risk::Read => action.attempts < 3 && next - now <= TimeDelta::minutes(1),
        Risk::Say => next - since <= WORDS_KEEP,
        _ => next - since <= TimeDelta::hours(2),
    };
    worth_it.then_some(next)
}

/// When to look again for a success that the world does not show yet, unless it is time to say so.
pub fn verify_at(action: &Action, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
    const LOOKS: i32 = 6;
    (action.looks < LOOKS).then(|| now + backoff(action.looks))
}
