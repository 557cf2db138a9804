//! Keeps within GitHub's rate limits. Nothing waits here: a caller is told when to come back.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use steward_api::Fault;

use super::{Reply, lock};
use crate::json::text;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(60 * 60);
/// How many writes GitHub allows in each span.
const PACE: [(usize, Duration); 2] = [(80, MINUTE), (500, HOUR)];

/// One of the allowances that GitHub counts apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Quota {
    installation: Option<u64>,
    resource: &'static str,
}

impl Quota {
    pub fn of(installation: Option<u64>, path: &str) -> Self {
        let resource = match path {
            "/graphql" | "/api/graphql" => "graphql",
            _ if path.starts_with("/search/") => "search",
            _ => "core",
        };
        Self { installation, resource }
    }
}

#[derive(Default)]
pub struct Limits {
    holds: Mutex<HashMap<Quota, Hold>>,
    /// When each installation's writes of the last hour left, oldest first.
    writes: Mutex<HashMap<Option<u64>, VecDeque<Instant>>>,
    /// What is left of each quota, and when it fills up again.
    left: Mutex<HashMap<Quota, (u64, Instant)>>,
}

struct Hold {
    until: Instant,
    /// How many answers in a row were limited.
    strikes: u32,
}

impl Limits {
    pub fn admit(&self, quota: Quota, writes: bool) -> Result<(), Fault> {
        let now = Instant::now();
        if let Some(hold) = lock(&self.holds).get(&quota).filter(|hold| hold.until > now) {
            return Err(limited(hold.until - now));
        }
        if !writes {
            return Ok(());
        }
        let mut writes = lock(&self.writes);
        let sent = writes.entry(quota.installation).or_default();
        sent.retain(|&at| at + HOUR > now);
        let room_at =
            PACE.iter().filter_map(|&(most, span)| Some(*sent.iter().nth_back(most - 1)? + span)).max();
        if let Some(room_at) = room_at.filter(|&at| at > now) {
            let why = "writes to GitHub are paced at 80 a minute and 500 an hour".into();
            return Err(Fault::Retry { after: Some(room_at - now), why });
        }
        sent.push_back(now);
        Ok(())
    }

    /// The least that any installation has left of this kind of quota. During a hold that is nothing.
    pub fn allowance(&self, like: Quota) -> Option<u64> {
        let bears = |quota: &Quota, until: Instant| quota.resource == like.resource && until > Instant::now();
        if lock(&self.holds).iter().any(|(quota, hold)| bears(quota, hold.until)) {
            return Some(0);
        }
        lock(&self.left)
            .iter()
            .filter(|(quota, (_, until))| bears(quota, *until))
            .map(|(_, (left, _))| *left)
            .min()
    }

    /// Fails if the reply is a rate limit, and holds back what would follow it.
    pub fn observe(&self, quota: Quota, reply: &Reply) -> Result<(), Fault> {
        let number = |name| reply.header(name)?.trim().parse::<u64>().ok();
        let until_reset = || {
            let reset = number("x-ratelimit-reset")?;
            Some(reset.saturating_sub(reply.date().timestamp().unsigned_abs()).max(1))
        };
        if let Some(left) = number("x-ratelimit-remaining") {
            let span = until_reset().map_or(HOUR, Duration::from_secs).min(HOUR);
            lock(&self.left).insert(quota, (left, Instant::now() + span));
        }
        let spent = number("x-ratelimit-remaining") == Some(0);
        let says_so = || text(&reply.body["message"]).to_lowercase().contains("rate limit");
        let retry_after = number("retry-after");
        let mut holds = lock(&self.holds);
        if !(reply.status == 429 || reply.status == 403 && (spent || retry_after.is_some() || says_so())) {
            holds.retain(|held, hold| *held != quota || hold.until > Instant::now());
            return Ok(());
        }
        let strikes = holds.get(&quota).map_or(0, |hold| hold.strikes);
        let told = retry_after.or_else(|| until_reset().filter(|_| spent)).map(Duration::from_secs);
        let wait = told.unwrap_or(MINUTE * (1 << strikes.min(4))).min(HOUR);
        holds.insert(quota, Hold { until: Instant::now() + wait, strikes: strikes + 1 });
        Err(limited(wait))
    }
}

fn limited(wait: Duration) -> Fault {
    Fault::Retry { after: Some(wait), why: "GitHub's rate limit is reached".into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_eighty_first_write_of_a_minute_waits_but_reads_and_other_owners_do_not() {
        let (limits, ours) = (Limits::default(), Quota::of(Some(1), "/repos/acme/api/issues"));
        assert!((0..80).all(|_| limits.admit(ours, true).is_ok()));
        assert!(
            matches!(limits.admit(ours, true), Err(Fault::Retry { after: Some(wait), .. }) if wait <= MINUTE)
        );
        assert_eq!(limits.admit(ours, false), Ok(()));
        assert_eq!(limits.admit(Quota::of(Some(2), "/repos/other/api/issues"), true), Ok(()));
    }
}
