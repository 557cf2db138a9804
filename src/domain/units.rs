//! Lengths of time, rates and hours of the day.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, NaiveTime, TimeDelta, Utc};
use chrono_tz::Tz;

use super::written::as_text;

/// A length of time, such as `2m` or `3 days`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span(pub TimeDelta);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const LONGEST: TimeDelta = TimeDelta::days(3660);
        let span = humantime::parse_duration(&text.to_lowercase()).ok();
        span.and_then(|span| TimeDelta::from_std(span).ok())
            .filter(|span| !span.is_zero() && *span <= LONGEST)
            .map(Self)
            .ok_or_else(|| {
                format!("`{text}` is not a length of time up to ten years; write `90s`, `2m` or `7d`")
            })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0.to_std().unwrap_or_default()).fmt(f)
    }
}

as_text!(Span);

/// An amount in any stretch of a given length, such as `20/day`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub amount: f64,
    pub period: Span,
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_lowercase().replace(" per ", "/");
        let read = || {
            let (amount, period) = lower.split_once('/')?;
            let amount: f64 = amount.trim().trim_start_matches('$').replace('_', "").parse().ok()?;
            let period = period.trim().parse().or_else(|_| format!("1{}", period.trim()).parse()).ok()?;
            (amount.is_finite() && amount > 0.0).then_some(Self { amount, period })
        };
        read().ok_or_else(|| format!("`{text}` is not a rate; write one like `20/day` or `5/2h`"))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = self.period.to_string();
        let period = if ["1day", "1month"].contains(&period.as_str()) { &period[1..] } else { &period };
        write!(f, "{}/{period}", self.amount)
    }
}

as_text!(Rate);

/// How long to wait after this many failures in a row: one second, doubling up to a minute.
pub fn backoff(failures: i32) -> TimeDelta {
    TimeDelta::seconds((1 << (failures.clamp(1, 7) - 1)).min(60))
}

/// As [`backoff`], unless the service asked for longer. It is never taken to ask for more than a day.
pub fn backoff_or(asked: Option<std::time::Duration>, failures: i32) -> TimeDelta {
    let asked = asked.map(|asked| TimeDelta::from_std(asked).unwrap_or(TimeDelta::MAX));
    asked.unwrap_or_default().min(TimeDelta::days(1)).max(backoff(failures))
}

/// A part of every day, such as `22:00-07:00`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hours {
    from: NaiveTime,
    to: NaiveTime,
}

impl Hours {
    pub fn contains(&self, at: DateTime<Utc>, zone: Tz) -> bool {
        let time = at.with_timezone(&zone).time();
        if self.from < self.to {
            self.from <= time && time < self.to
        } else {
            self.from <= time || time < self.to
        }
    }

    /// The first moment outside them, from `at` on.
    pub fn left(&self, at: DateTime<Utc>, zone: Tz) -> DateTime<Utc> {
        let days = at.with_timezone(&zone).date_naive().iter_days().take(3);
        let mut ends = days.filter_map(|day| super::cron::instant(day.and_time(self.to), zone));
        ends.find(|end| *end > at).filter(|_| self.contains(at, zone)).unwrap_or(at)
    }
}

impl FromStr for Hours {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = |part: &str| {
            let (hour, minute) = part.trim().split_once([':', '.']).unwrap_or((part.trim(), "0"));
            let (hour, minute): (u32, u32) = (hour.parse().ok()?, minute.parse().ok()?);
            NaiveTime::from_hms_opt(if (hour, minute) == (24, 0) { 0 } else { hour }, minute, 0)
        };
        let spelt = text.to_lowercase().replace(" to ", "-");
        let hours = spelt
            .split_once(['-', '–'])
            .and_then(|(from, to)| Some(Self { from: time(from)?, to: time(to)? }));
        hours
            .filter(|it| it.from != it.to)
            .ok_or_else(|| format!("`{text}` is not a part of the day; write one like `09:00-17:30`"))
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.from.format("%R"), self.to.format("%R"))
    }
}

as_text!(Hours);
