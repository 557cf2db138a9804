//! How far a repository has been read.

use std::collections::BTreeMap;

use chrono::{DurationRound, SubsecRound, TimeDelta};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::feeds::Feed;
use crate::json::{Time, time};

/// GitHub's lists lag behind its writes, so at least this much is read again. Windows also move in steps
/// of this size, which keeps URLs, and so ETags, the same from round to round.
const OVERLAP: TimeDelta = TimeDelta::minutes(10);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// All before this is history.
    start: Time,
    windows: BTreeMap<Feed, Window>,
    /// Each open pull request's last known head, once they have been listed.
    pub heads: Option<BTreeMap<u64, String>>,
}

/// The stretch of one feed that is still being read.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub since: Since,
    /// What in it has been handled, with its time. It saves work; keys are what prevents doubles.
    pub seen: BTreeMap<String, Time>,
    /// When GitHub last refused it, if it is optional and has not been read since.
    pub refused_at: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Since(pub Time);

impl Position {
    pub fn new(start: Time) -> Self {
        Self { start, windows: BTreeMap::new(), heads: None }
    }

    pub fn window(&mut self, feed: Feed) -> &mut Window {
        self.windows.entry(feed).or_insert_with(|| Window {
            since: Since(self.start),
            seen: BTreeMap::new(),
            refused_at: None,
        })
    }
}

impl Window {
    /// Says that the feed has been read to its end, in a round that began at `now`.
    pub fn slide(&mut self, now: Time) {
        let since =
            (now - OVERLAP).duration_trunc(OVERLAP).map_or(self.since, |it| self.since.max(Since(it)));
        self.seen.retain(|_, time| since.covers(*time));
        self.since = since;
    }
}

impl Since {
    /// GitHub's times are whole seconds, so the second in which a window starts belongs to it.
    pub fn covers(self, time: Time) -> bool {
        time >= self.0 || time == self.0.trunc_subsecs(0)
    }

    pub fn covers_stamp(self, stamp: &Value) -> bool {
        time(stamp).is_some_and(|time| self.covers(time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_keeps_its_overlap_and_never_reaches_back_into_history() {
        let at = |clock: &str| format!("2026-01-01T{clock}Z").parse::<Time>().unwrap();
        let mut position = Position::new(at("09:03:20.5"));
        let window = position.window(Feed::Comments);
        window.seen.extend([("early".into(), at("09:04:00")), ("late".into(), at("09:21:00"))]);

        window.slide(at("09:05:00"));
        assert!(window.since.covers(at("09:03:20")) && !window.since.covers(at("09:03:19")));

        window.slide(at("09:31:00"));
        assert_eq!(window.since.0, at("09:20:00"));
        assert_eq!(Vec::from_iter(window.seen.keys()), ["late"]);
    }
}
