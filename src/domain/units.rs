//! Lengths of time, and rates.

use std::fmt;
use std::str::FromStr;

use chrono::TimeDelta;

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
            let amount: f64 = amount.trim().trim_start_matches('$').parse().ok()?;
            let period = period.trim().parse().or_else(|_| format!("1{}", period.trim()).parse()).ok()?;
            (amount.is_finite() && amount > 0.0).then_some(Self { amount, period })
        };
        read().ok_or_else(|| format!("`{text}` is not a rate; write one like `20/day` or `5/2h`"))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = self.period.to_string();
        let period = ["1day", "1month"].contains(&period.as_str()).then(|| &period[1..]).unwrap_or(&period);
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
