//! Crontab schedules, and the instants that local times stand for.
//!
//! The `cron` crate speaks another dialect and mishandles daylight saving, so it is given plain lists of
//! numbers and asked only about wall-clock times.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use chrono::{DateTime, NaiveDateTime, TimeZone, Utc};
use chrono_tz::{GapInfo, TZ_VARIANTS, Tz};
use cron::Schedule;

use super::text::brief;

/// Enough to list every value of every field.
const LONGEST: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Cron(Arc<Times>);

#[derive(Debug, PartialEq)]
struct Times {
    text: String,
    /// A wall-clock time is due when any of these holds it: there are two when either day field may match.
    schedules: Vec<Schedule>,
    /// The minute or the hour starts with `*`, so the job runs whenever the clock shows its time: twice in a
    /// repeated hour, and not at all in a skipped one. Any other job runs once for each of its times.
    follows_clock: bool,
}

impl Cron {
    /// The first run strictly after `after`. There is none beyond the year 2100.
    pub fn next_after(&self, after: DateTime<Utc>, zone: Tz) -> Option<DateTime<Utc>> {
        let now = after.with_timezone(&zone).naive_local();
        // A clock that is about to go back will show again some of the times that it has passed.
        let goes_back = zone.from_local_datetime(&now).latest()?.to_utc() - after;
        let mut shown = now - goes_back;
        let mut second_pass = None;
        loop {
            shown = self.next_shown(shown)?;
            let passes = zone.from_local_datetime(&shown).map(|time| time.to_utc());
            let first_pass = if self.0.follows_clock { passes.earliest() } else { instant(shown, zone) };
            if let Some(run) = first_pass.filter(|run| *run > after) {
                return Some(second_pass.map_or(run, |again| run.min(again)));
            }
            second_pass = second_pass.or(passes.latest().filter(|run| self.0.follows_clock && *run > after));
        }
    }

    fn next_shown(&self, after: NaiveDateTime) -> Option<NaiveDateTime> {
        let times = self.0.schedules.iter().filter_map(|schedule| schedule.after(&after.and_utc()).next());
        times.min().map(|time| time.naive_utc())
    }
}

/// When the clock first shows `local`, or jumps past it.
pub fn instant(local: NaiveDateTime, zone: Tz) -> Option<DateTime<Utc>> {
    let time = zone.from_local_datetime(&local).earliest().or_else(|| GapInfo::new(&local, &zone)?.end);
    time.map(|time| time.to_utc())
}

/// An IANA time zone, in any letter case.
pub fn zone(name: &str) -> Result<Tz, String> {
    let name = brief(name);
    let wanted = name.replace(' ', "_").to_lowercase();
    Tz::from_str_insensitive(&wanted).map_err(|_| {
        let likeness = |zone: &Tz| {
            let full = zone.name().to_lowercase();
            let city = full.rsplit('/').next().unwrap_or_default();
            let score = |known| strsim::normalized_damerau_levenshtein(&wanted, known);
            score(&full).max(score(city))
        };
        let scored = TZ_VARIANTS.iter().map(|zone| (likeness(zone), zone));
        match scored.filter(|(score, _)| *score > 0.7).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, nearest)) => format!("`{name}` is not a time zone: did you mean `{nearest}`?"),
            None => {
                format!("`{name}` is not a time zone: use an IANA name, such as `Europe/Berlin` or `UTC`")
            }
        }
    })
}

impl FromStr for Cron {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        if text.len() > LONGEST {
            return Err(format!("a schedule may be {LONGEST} characters long; use ranges such as `1-5`"));
        }
        let lower = text.to_lowercase();
        let [minute, hour, day, month, weekday] = five_fields(&lower)?;
        let (minutes, hours) = (MINUTE.translate(minute)?, HOUR.translate(hour)?);
        let (days, months, weekdays) =
            (DAY.translate(day)?, MONTH.translate(month)?, WEEKDAY.translate(weekday)?);
        // As in crontab, a field that starts with `*` does not count as set, even if it has a step.
        let open = |field: &str| field.starts_with(['*', '?']);
        let day_fields = if open(day) || open(weekday) {
            vec![(&*days, &*weekdays)]
        } else {
            vec![(&*days, "*"), ("*", &*weekdays)]
        };
        let schedules = day_fields
            .into_iter()
            .map(|(days, weekdays)| format!("0 {minutes} {hours} {days} {months} {weekdays}").parse())
            .collect::<Result<_, cron::error::Error>>()
            .map_err(|error| error.to_string())?;
        let cron = Self(Arc::new(Times { text, schedules, follows_clock: open(minute) || open(hour) }));
        match cron.next_shown(DateTime::UNIX_EPOCH.naive_utc()) {
            Some(_) => Ok(cron),
            None => Err(format!(
                "`{cron}` would never run: month `{month}` has no day `{day}`; change one of them"
            )),
        }
    }
}

impl fmt::Display for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}

fn five_fields(text: &str) -> Result<[&str; 5], String> {
    let expanded = match text {
        "@hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        _ if text.starts_with('@') => {
            return Err(format!(
                "`{text}` names no time: use @hourly, @daily, @weekly, @monthly, @yearly or five fields"
            ));
        }
        _ => text,
    };
    expanded.split_whitespace().collect::<Vec<_>>().try_into().map_err(|fields: Vec<_>| {
        let fix = if fields.len() > 5 { "leave out seconds and years" } else { "write `*` for any" };
        format!(
            "a schedule has five fields (minute, hour, day of month, month, day of week), \
             and `{text}` has {}: {fix}, as in `0 9 * * 1-5`",
            fields.len()
        )
    })
}

#[derive(PartialEq)]
struct Field {
    name: &'static str,
    min: usize,
    max: usize,
    /// What the values from `min` on are also called.
    words: &'static str,
}

const MINUTE: Field = Field { name: "minute", min: 0, max: 59, words: "" };
const HOUR: Field = Field { name: "hour", min: 0, max: 23, words: "" };
const DAY: Field = Field { name: "day of month", min: 1, max: 31, words: "" };
const MONTH: Field = Field {
    name: "month",
    min: 1,
    max: 12,
    words: "january february march april may june july august september october november december",
};
const WEEKDAY: Field = Field {
    name: "day of week",
    min: 0,
    max: 7,
    words: "sunday monday tuesday wednesday thursday friday saturday",
};

impl Field {
    /// The field as a list of numbers for the `cron` crate, where Sunday is 1.
    fn translate(&self, text: &str) -> Result<String, String> {
        let mut values = BTreeSet::new();
        for item in text.split(',') {
            let run = self.run(item).map_err(|why| format!("in the {} field `{text}`, {why}", self.name))?;
            values.extend(run.map(|value| if *self == WEEKDAY { value % 7 + 1 } else { value }));
        }
        Ok(values.iter().map(usize::to_string).collect::<Vec<_>>().join(","))
    }

    fn run(&self, item: &str) -> Result<impl Iterator<Item = usize>, String> {
        let Self { min, max, .. } = *self;
        let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
        let (first, last) = match range.split_once('-') {
            Some((first, last)) => (self.value(first)?, self.value(last)?),
            None if range == "*" || range == "?" => (min, max),
            None if step.is_some() => (self.value(range)?, max),
            None => (self.value(range)?, self.value(range)?),
        };
        let last = if *self == WEEKDAY && last == 0 && first > 0 { 7 } else { last };
        if first > last {
            return Err(format!("`{range}` runs backwards: write `{first}-{max},{min}-{last}`"));
        }
        let longest = max - min + 1;
        match step.map_or(Ok(1), str::parse) {
            Ok(step) if (1..=longest).contains(&step) => Ok((first..=last).step_by(step)),
            _ => Err(format!("the step must be a number from 1 to {longest}")),
        }
    }

    fn value(&self, text: &str) -> Result<usize, String> {
        let Self { min, max, words, .. } = *self;
        let named = words.split(' ').position(|word| text.len() >= 3 && word.starts_with(text));
        let value = named.map(|index| min + index).or(text.parse().ok());
        value.filter(|value| (min..=max).contains(value)).ok_or_else(|| {
            let or_name =
                words.get(..3).map(|word| format!(" or a name such as `{word}`")).unwrap_or_default();
            format!("`{text}` must be a number from {min} to {max}{or_name}")
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn runs(cron: &str, zone: &str, after: &str) -> Vec<DateTime<Utc>> {
        let (cron, zone) = (cron.parse::<Cron>().unwrap(), super::zone(zone).unwrap());
        let times = std::iter::successors(after.parse().ok(), |after| cron.next_after(*after, zone));
        times.skip(1).take(3).collect()
    }

    /// `after` and `expected` are in UTC.
    #[track_caller]
    fn check(cron: &str, zone: &str, after: &str, expected: [&str; 3]) {
        let found = runs(cron, zone, &format!("{after}:00Z"));
        assert_eq!(
            found.iter().map(|run| run.format("%m-%d %H:%M").to_string()).collect::<Vec<_>>(),
            expected
        );
    }

    #[test]
    fn the_labelled_cases_run_as_labelled() {
        #[derive(serde::Deserialize)]
        struct Case {
            cron: String,
            timezone: String,
            after: String,
            next: Vec<DateTime<Utc>>,
            why: String,
        }
        for line in include_str!("../../tests/cron.jsonl").lines() {
            let case: Case = serde_json::from_str(line).unwrap();
            assert_eq!(runs(&case.cron, &case.timezone, &case.after), case.next, "{}", case.why);
        }
    }

    #[test]
    fn every_shape_of_clock_change_follows_the_same_rules() {
        let howe = "Australia/Lord_Howe"; // 02:00 becomes 02:30 in October, and 01:30 in April
        check("15 2 * * *", howe, "2027-10-01T00:00", ["10-01 15:45", "10-02 15:30", "10-03 15:15"]);
        check("45 1 * * *", howe, "2027-04-03T00:00", ["04-03 14:45", "04-04 15:15", "04-05 15:15"]);
        check("45 * * * *", howe, "2027-04-03T14:00", ["04-03 14:45", "04-03 15:15", "04-03 16:15"]);
        let havana = "America/Havana"; // midnight becomes 01:00
        check("@daily", havana, "2027-03-13T00:00", ["03-13 05:00", "03-14 05:00", "03-15 04:00"]);
        let apia = "Pacific/Apia"; // had no 30 December 2011
        check("0 9 * * *", apia, "2011-12-29T12:00", ["12-29 19:00", "12-30 10:00", "12-30 19:00"]);
        let berlin = "Europe/Berlin";
        check("0,30 2,3 * * *", berlin, "2027-03-28T00:00", ["03-28 01:00", "03-28 01:30", "03-29 00:00"]);
        check("*/30 2 * * *", berlin, "2027-03-28T00:00", ["03-29 00:00", "03-29 00:30", "03-30 00:00"]);
        check("*/30 2 * * *", berlin, "2027-10-31T00:30", ["10-31 01:00", "10-31 01:30", "11-01 01:00"]);
    }

    #[test]
    fn a_day_field_that_starts_with_a_star_only_narrows_the_other() {
        check("0 0 */2 * mon", "UTC", "2027-01-01T00:00", ["01-11 00:00", "01-25 00:00", "02-01 00:00"]);
        check("0 0 30 2 mon", "UTC", "2027-01-01T00:00", ["02-01 00:00", "02-08 00:00", "02-15 00:00"]);
    }

    #[test]
    fn other_spellings_mean_the_same() {
        for (written, plain) in [
            (" 0\t9  * *  Sat-SUN \r\n", "0 9 * * 0,6"),
            ("00 09 ? Jan,july Monday-5", "0 9 * 1,7 1-5"),
            ("5/20 0 * * 5-7", "5,25,45 0 * * 0,5,6"),
            ("@Annually", "0 0 1 1 *"),
        ] {
            assert_eq!(
                written.parse::<Cron>().unwrap().0.schedules,
                plain.parse::<Cron>().unwrap().0.schedules
            );
        }
        assert_eq!(" 0\t9  * *  MON\n".parse::<Cron>().unwrap().to_string(), "0 9 * * MON");
    }

    #[test]
    fn a_mistake_is_named_with_its_fix() {
        for (cron, complaint) in [
            ("", "has 0: write `*` for any"),
            ("0 0 9 * * *", "has 6: leave out seconds"),
            ("@reboot", "`@reboot` names no time"),
            ("60 * * * *", "in the minute field `60`, `60` must be a number from 0 to 59"),
            ("*/0 * * * *", "the step must be a number from 1 to 60"),
            ("*/90 * * * *", "the step must be a number from 1 to 60"),
            ("0 22-2 * * *", "in the hour field `22-2`, `22-2` runs backwards: write `22-23,0-2`"),
            ("0 0 1,,2 * *", "in the day of month field"),
            ("0 0 * * fry", "from 0 to 7 or a name such as `sun`"),
            ("0 0 31 2,4 *", "would never run: month `2,4` has no day `31`"),
        ] {
            let error = cron.parse::<Cron>().unwrap_err();
            assert!(error.contains(complaint), "{error}");
        }
    }

    #[test]
    fn a_zone_is_found_in_any_case_or_the_nearest_is_offered() {
        assert_eq!(zone(" america/new york"), Ok(Tz::America__New_York));
        assert!(zone("Europe/Berlni").unwrap_err().ends_with("did you mean `Europe/Berlin`?"));
        assert!(zone("Tokyo").unwrap_err().ends_with("did you mean `Asia/Tokyo`?"));
        assert!(zone("+02:00").unwrap_err().contains("use an IANA name"));
    }

    #[test]
    fn croner_agrees_where_clocks_do_not_change() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..300 {
            let fields = [(0, 59), (0, 23), (1, 28), (1, 12), (0, 6)].map(|(min, max)| {
                let first = rng.random_range(min..max);
                let (last, step) = (rng.random_range(first + 1..=max), rng.random_range(1..6));
                match rng.random_range(0..6) {
                    0 => format!("{first}"),
                    1 => format!("{first},{last}"),
                    2 => format!("{first}-{last}"),
                    3 => format!("{first}-{last}/{step}"),
                    _ => "*".into(),
                }
            });
            let (text, zone) = (fields.join(" "), Tz::Asia__Kathmandu);
            let after = zone.timestamp_opt(rng.random_range(1_700_000_000..2_000_000_000), 0).unwrap();
            let theirs = text.parse::<croner::Cron>().unwrap().iter_after(after).map(|run| run.to_utc());
            let ours = runs(&text, zone.name(), &after.to_rfc3339());
            assert_eq!(ours, theirs.take(3).collect::<Vec<_>>(), "{text} after {after}");
        }
    }
}
