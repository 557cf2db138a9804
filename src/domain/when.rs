//! Times as people write them: "in 2h", "tomorrow at 9", "every weekday at 8:30".
//!
//! Every word must belong to the time, since commands find it as the longest run of words that parses.

use std::str::FromStr;

use chrono::{DateTime, Datelike, Month, NaiveDate, NaiveTime, TimeDelta, Timelike, Utc, Weekday};
use chrono_tz::Tz;

use crate::domain::cron::{Cron, instant};

/// The time of a day that is named without one.
const MORNING: NaiveTime = NaiveTime::from_hms_opt(9, 0, 0).unwrap();
/// A day without a year comes round within this many days, even 29 February.
const DAYS_AHEAD: usize = 8 * 366;
const LEAP_YEAR: &str = "2000";
/// Every way to split the words is tried.
const LONGEST: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct When(Form);

#[derive(Clone, Debug, PartialEq)]
pub enum Timing {
    Once(DateTime<Utc>),
    Repeating(Cron),
}

#[derive(Clone, Debug, PartialEq)]
enum Form {
    In(TimeDelta),
    On(Day, NaiveTime),
    Exactly(Timing),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Day {
    Any,
    FromToday(i64),
    Weekday { weekday: Weekday, or_today: bool },
    OfYear { month: u32, day: u32 },
    Date(NaiveDate),
}

impl When {
    pub fn resolve(&self, now: DateTime<Utc>, zone: Tz) -> Result<Timing, String> {
        let time = match self.0 {
            Form::Exactly(ref repeating @ Timing::Repeating(_)) => return Ok(repeating.clone()),
            Form::Exactly(Timing::Once(time)) => Some(time),
            Form::In(span) => now.checked_add_signed(span),
            Form::On(day, time) => day.at(time, now, zone),
        };
        let time = time.filter(|time| time.year() <= 9999).ok_or("that is too far in the future")?;
        if time <= now {
            return Err(format!("{} ({zone}) is in the past", time.with_timezone(&zone).format("%F %R")));
        }
        Ok(Timing::Once(time))
    }
}

/// A time that may be past, such as `2023-05-08` or `1:56 pm on 8 May, 2023`.
pub fn moment(text: &str, now: DateTime<Utc>, zone: Tz) -> Result<DateTime<Utc>, String> {
    let time = match text.parse::<When>()?.0 {
        Form::Exactly(Timing::Once(time)) => Some(time),
        Form::In(span) => now.checked_add_signed(span),
        Form::On(day @ Day::Date(_), time) => day.at(time, now, zone),
        _ => None,
    };
    let wrong = || format!("`{}` names no one day; write it like 2027-01-15", text.trim());
    time.filter(|time| (1..=9999).contains(&time.year())).ok_or_else(wrong)
}

impl Day {
    fn at(self, time: NaiveTime, now: DateTime<Utc>, zone: Tz) -> Option<DateTime<Utc>> {
        let today = now.with_timezone(&zone).date_naive();
        let on = |date: NaiveDate| instant(date.and_time(time), zone);
        let next = |fits: &dyn Fn(&NaiveDate) -> bool| {
            today.iter_days().take(DAYS_AHEAD).filter(fits).filter_map(on).find(|time| *time > now)
        };
        match self {
            Self::Date(date) => on(date),
            Self::FromToday(days) => on(today.checked_add_signed(TimeDelta::days(days))?),
            Self::Any => next(&|_| true),
            Self::Weekday { weekday, or_today } => {
                next(&|it| it.weekday() == weekday && (or_today || *it > today))
            }
            Self::OfYear { month, day } => next(&|it| (it.month(), it.day()) == (month, day)),
        }
    }
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().len() > LONGEST {
            return Err(format!(
                "a time may be {LONGEST} characters long; write one like `every monday at 9`"
            ));
        }
        if let Ok(time) = text.trim().parse::<DateTime<chrono::FixedOffset>>() {
            return Ok(Self(Form::Exactly(Timing::Once(time.to_utc()))));
        }
        let lower = text.to_lowercase();
        let words = words(&lower);
        if let Some(span) = span(&words) {
            return Ok(Self(Form::In(span)));
        }
        if let Some(fields) = interval(&words)? {
            return Ok(Self(Form::Exactly(Timing::Repeating(fields.parse()?))));
        }
        let splits = (0..words.len()).flat_map(|at| {
            let (front, back) = words.split_at(at);
            [(front, back), (back, front)]
        });
        for (days, time_words) in splits {
            let time = clock(time_words);
            if time.is_none() && !time_words.is_empty() {
                continue;
            }
            let at = time.unwrap_or(MORNING);
            if let Some(weekdays) = repeated_days(days) {
                let cron = format!("{} {} * * {weekdays}", at.minute(), at.hour()).parse()?;
                return Ok(Self(Form::Exactly(Timing::Repeating(cron))));
            }
            if let Some(day) = day(days, time.is_some())? {
                return Ok(Self(Form::On(day, at)));
            }
        }
        Err(format!(
            "cannot read `{}` as a time: try `in 2h`, `tomorrow at 9`, `15 Jan 17:30` or `every monday at 9`",
            text.trim()
        ))
    }
}

/// Reads words such as `every monday at 9`, or a crontab line.
pub fn timing(text: &str, now: DateTime<Utc>, zone: Tz) -> Result<Timing, String> {
    match text.parse::<When>() {
        Ok(when) => when.resolve(now, zone),
        Err(_) if text.contains(['*', '@']) => text.parse().map(Timing::Repeating),
        Err(why) => text.parse().map(Timing::Repeating).map_err(|_| why),
    }
}

/// Reads one time in the future.
pub fn once(text: &str, now: DateTime<Utc>, zone: Tz) -> Result<DateTime<Utc>, String> {
    match text.parse::<When>()?.resolve(now, zone)? {
        Timing::Once(at) => Ok(at),
        Timing::Repeating(_) => Err(format!("`{text}` repeats; name one time")),
    }
}

/// A date with its year, such as `2027-01-15`, `15 Jan 2027` or `January 15th, 2027`.
pub fn date(text: &str) -> Result<NaiveDate, String> {
    full_date(&words(&text.to_lowercase()))?
        .ok_or_else(|| format!("cannot read `{}` as a date: write it like 2027-01-15", text.trim()))
}

fn words(text: &str) -> Vec<&str> {
    let words = text.split(|it: char| it.is_whitespace() || it == ',').filter(|word| !word.is_empty());
    let parted = |word| match str::split_once(word, 't') {
        Some((date, time)) if date.contains('-') && time.contains(':') => vec![date, time],
        _ => vec![word],
    };
    words.flat_map(parted).collect()
}

fn span(words: &[&str]) -> Option<TimeDelta> {
    let text = match words {
        ["in", "half", "an", "hour"] => "30m".into(),
        ["in", "a" | "an", unit] => format!("1 {unit}"),
        ["in", rest @ ..] | rest => rest.join(" ").replace(" and ", " "),
    };
    let span = humantime::parse_duration(&text).ok().filter(|span| !span.is_zero())?;
    TimeDelta::from_std(span).ok()
}

/// The crontab fields for "every 15 minutes" and the like.
fn interval(words: &[&str]) -> Result<Option<String>, String> {
    let every = match words {
        ["hourly"] | ["every", "hour"] => Some(TimeDelta::hours(1)),
        ["every", "minute"] => Some(TimeDelta::minutes(1)),
        ["every", rest @ ..] => span(rest),
        _ => None,
    };
    match every.map(|every| every.num_seconds()) {
        None => Ok(None),
        Some(seconds @ 60..3600) if seconds % 60 == 0 && 3600 % seconds == 0 => {
            Ok(Some(format!("*/{} * * * *", seconds / 60)))
        }
        Some(seconds @ 3600..) if seconds % 3600 == 0 && 86400 % seconds == 0 => {
            Ok(Some(format!("0 */{} * * *", seconds / 3600)))
        }
        Some(_) => Err(format!("`{}` must divide an hour into minutes or a day into hours", words.join(" "))),
    }
}

/// The crontab day-of-week field for "every monday and friday" and the like.
fn repeated_days(words: &[&str]) -> Option<String> {
    match words {
        ["daily"] | ["every", "day"] => Some("*".into()),
        ["every", "weekday"] | ["on", "weekdays"] | ["weekdays"] => Some("1-5".into()),
        ["every", days @ ..] if days.last().is_some_and(|last| *last != "and") => {
            let days = days.iter().filter(|word| **word != "and");
            let names = days.map(|day| Some(day.parse::<Weekday>().ok()?.to_string()));
            Some(names.collect::<Option<Vec<_>>>()?.join(","))
        }
        _ => None,
    }
}

/// A bare number is a time only after "at", and is on the 24-hour clock unless something says otherwise.
fn clock(words: &[&str]) -> Option<NaiveTime> {
    let (late, words) = match words {
        ["at", "noon"] | ["noon"] => return NaiveTime::from_hms_opt(12, 0, 0),
        ["at", "midnight"] | ["midnight"] => return Some(NaiveTime::MIN),
        ["morning"] => return Some(MORNING),
        ["afternoon"] => return NaiveTime::from_hms_opt(14, 0, 0),
        ["evening"] => return NaiveTime::from_hms_opt(18, 0, 0),
        [part @ ("morning" | "afternoon" | "evening"), rest @ ..] => (*part != "morning", rest),
        _ => (false, words),
    };
    let after_at = words.strip_prefix(&["at"]);
    let text = after_at.unwrap_or(words).join(" ").replace(".m.", "m");
    let (digits, half) = text.split_at(text.find(['a', 'p']).unwrap_or(text.len()));
    let digits = digits.trim_end();
    if digits.contains(' ') || (after_at.is_none() && half.is_empty() && !digits.contains(':')) {
        return None;
    }
    let text = format!("{}{}{half}", digits.replace('.', ":"), if digits.len() <= 2 { ":00" } else { "" });
    let formats = ["%H:%M", "%H:%M:%S", "%I:%M%p"];
    let time = formats.iter().find_map(|format| NaiveTime::parse_from_str(&text, format).ok())?;
    Some(if late && time.hour() < 12 { time + TimeDelta::hours(12) } else { time })
}

fn day(words: &[&str], has_time: bool) -> Result<Option<Day>, String> {
    let weekday = |name: &str, or_today| Some(Day::Weekday { weekday: name.parse().ok()?, or_today });
    let relative = match words {
        [] => Some(Day::Any),
        ["today"] => Some(Day::FromToday(0)),
        ["tomorrow"] => Some(Day::FromToday(1)),
        ["next", "week"] => Some(Day::FromToday(7)),
        ["next", name] => weekday(name, false),
        ["this", name] => weekday(name, true),
        ["on", name] | [name] => weekday(name, has_time),
        ["in", ..] => {
            span(words).filter(|it| it.num_seconds() % 86400 == 0).map(|it| Day::FromToday(it.num_days()))
        }
        _ => None,
    };
    if relative.is_some() {
        return Ok(relative);
    }
    let words = words.strip_prefix(&["on"]).unwrap_or(words);
    if let Some(date) = full_date(words)? {
        return Ok(Some(Day::Date(date)));
    }
    let date = full_date(&[words, &[LEAP_YEAR]].concat()).ok().flatten();
    Ok(date.map(|date| Day::OfYear { month: date.month(), day: date.day() }))
}

/// `None` if the words do not look like a date; an error if they do, but name no day or either of two.
fn full_date(words: &[&str]) -> Result<Option<NaiveDate>, String> {
    let month = |word: &str| Some(word.trim_end_matches('.').parse::<Month>().ok()?.number_from_month());
    let day = |word: &str| {
        let digits = ["st", "nd", "rd", "th", "."].iter().find_map(|ending| word.strip_suffix(ending));
        digits.unwrap_or(word).parse::<u32>().ok()
    };
    let parts = match words {
        [word] => word.split(['-', '/', '.']).collect(),
        [day, "of", month, year] => vec![*day, month, year],
        [first, second, _] if month(first).or(month(second)).is_some() => words.to_vec(),
        _ => return Ok(None),
    };
    // Each reading is a month and a day.
    let (year, readings) = match parts[..] {
        [year, a, b] if year.len() == 4 && day(year).is_some() && day(b).is_some() && words.len() == 1 => {
            (year, vec![month(a).or(day(a)).zip(day(b))])
        }
        [a, b, year] if year.len() == 4 => {
            (year, vec![month(a).or(day(a)).zip(day(b)), month(b).or(day(b)).zip(day(a))])
        }
        _ => return Ok(None),
    };
    let (Ok(year), true) = (year.parse(), readings.iter().any(Option::is_some)) else { return Ok(None) };
    let mut dates: Vec<_> = readings
        .into_iter()
        .flatten()
        .filter_map(|(month, day)| NaiveDate::from_ymd_opt(year, month, day))
        .collect();
    dates.dedup();
    let text = words.join(" ");
    match dates[..] {
        [] => Err(format!("the calendar has no `{text}`")),
        [date] => Ok(Some(date)),
        [one, other, ..] => Err(format!("`{text}` is ambiguous: write {one} or {other}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As read in Berlin at 10:00 on Wednesday, 13 January 2027.
    fn read(text: &str) -> Result<String, String> {
        let zone = Tz::Europe__Berlin;
        Ok(match text.parse::<When>()?.resolve("2027-01-13T09:00:00Z".parse().unwrap(), zone)? {
            Timing::Once(time) => time.with_timezone(&zone).format("%F %R").to_string(),
            Timing::Repeating(cron) => cron.to_string(),
        })
    }

    #[test]
    fn times_are_read_as_people_write_them() {
        for (spellings, meaning) in [
            ("in 2h|2h|In 2 Hours|in 1 hour and 60 minutes|at noon|12pm", "2027-01-13 12:00"),
            ("in an hour|in 60 minutes|at 11|wednesday at 11", "2027-01-13 11:00"),
            ("at 17:30|13 Jan 17:30|5:30 PM|at 5.30 p.m.|today at 5:30pm", "2027-01-13 17:30"),
            ("tomorrow at 9|tomorrow|9am tomorrow|at 9|tomorrow morning", "2027-01-14 09:00"),
            ("tomorrow evening at 7|7pm on Thursday", "2027-01-14 19:00"),
            ("on friday|Fri|this friday|in 2 days at 9|Jan 15|15th of January", "2027-01-15 09:00"),
            ("2027-01-15 09:00|2027-01-15T09:00|2027/1/15|2027-01-15T03:00:00-05:00", "2027-01-15 09:00"),
            ("15 Jan 2027|January 15th, 2027 at 9|15.01.2027|1/15/2027|15-Jan-2027", "2027-01-15 09:00"),
            ("next monday 9am", "2027-01-18 09:00"),
            ("on wednesday|next wednesday|wednesday at 9|next week", "2027-01-20 09:00"),
            ("Jan 2", "2028-01-02 09:00"),
            ("29 feb", "2028-02-29 09:00"),
            ("28 March at 2:30", "2027-03-28 03:00"),
            ("every weekday at 9:00|at 9 on weekdays", "0 9 * * 1-5"),
            ("every monday", "0 9 * * Mon"),
            ("every Mon, Wed and Friday at 5:15pm", "15 17 * * Mon,Wed,Fri"),
            ("daily at 8|8am every day", "0 8 * * *"),
            ("every 15 minutes", "*/15 * * * *"),
            ("every 6h", "0 */6 * * *"),
        ] {
            for text in spellings.split('|') {
                assert_eq!(read(text).as_deref(), Ok(meaning), "{text}");
            }
        }
    }

    #[test]
    fn any_other_word_is_refused() {
        let texts = "|in|at|on|every|9|0|in 2h to|in 2h and|me in 2h|tomorrow 3|tomorrow at|at 9 30|\
                     at 25|13pm|at 5 about|every monday and|every monday run|jan 2027|\
                     jan 15 3|15 1|in 2h at 9|1.2.3|30 feb";
        for text in texts.split('|') {
            assert!(text.parse::<When>().is_err_and(|error| error.starts_with("cannot read")), "{text}");
        }
    }

    #[test]
    fn a_time_that_cannot_be_kept_says_why() {
        for (text, complaint) in [
            ("01/02/2027 at 9", "`01/02/2027` is ambiguous: write 2027-01-02 or 2027-02-01"),
            ("2027-02-30", "the calendar has no `2027-02-30`"),
            ("today at 8", "2027-01-13 08:00 (Europe/Berlin) is in the past"),
            ("in 900000 years", "that is too far in the future"),
            ("every 45 minutes", "`every 45 minutes` must divide an hour into minutes or a day into hours"),
        ] {
            assert_eq!(read(text), Err(complaint.into()));
        }
    }

    #[test]
    fn a_date_needs_its_year() {
        for text in ["2027-06-30", " 30 JUNE 2027\r", "Jun. 30, 2027", "30/06/2027"] {
            assert_eq!(date(text).unwrap().to_string(), "2027-06-30");
        }
        assert!(date("30 June").unwrap_err().contains("like 2027-01-15"));
    }
}
