//! What holds for the readers of commands, replies, schedules and definitions, whatever they are given.

use chrono::{DateTime, TimeDelta};
use chrono_tz::Tz;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use steward_api::{Message, fresh};

use super::command::Command;
use super::condition::Condition;
use super::cron::{self, Cron};
use super::definition::{Definition, tidy};
use super::reading::{self, Reading};
use super::when;

const WORDS: &str = "A-17 T-3 X-9 M-5 G-4 S-3 H-2 release me all for 7d every monday at 9 weekly until cover from \
                     on if always done digest status and to in 2h http.get 99999999999999999999 İ 同意 : `";

/// Up to `most` of the pieces, in any order.
fn jumble<'a>(random: &mut StdRng, pieces: &[&'a str], most: usize) -> Vec<&'a str> {
    (0..random.random_range(0..=most)).map(|_| *pieces.choose(random).unwrap()).collect()
}

#[track_caller]
fn assert_is_a_short_refusal<T>(read: Result<T, impl ToString>, naming: &str) {
    let why = read.err().expect("it is refused").to_string();
    assert!(why.contains(naming) && why.len() < 500, "{}", super::text::cut(&why, 600));
}

#[test]
fn any_words_are_a_command_or_get_its_usage_however_they_are_spaced() {
    let mut random = StdRng::seed_from_u64(1);
    let (verbs, words) = (Vec::from_iter(reading::verbs()), Vec::from_iter(WORDS.split(' ')));
    let mut commands = 0;
    for _ in 0..4000 {
        let (verb, rest) = (verbs.choose(&mut random).unwrap(), jumble(&mut random, &words, 4));
        let read = reading::command(&format!("{verb} {}", rest.join(" ")));
        let gap = [" ", "  ", "\t", "\u{a0}"].choose(&mut random).unwrap();
        let retyped = format!("{gap}{}{gap}{}\r\n", verb.to_uppercase(), rest.join(gap));
        match (read, reading::command(&retyped)) {
            // What is to be remembered is kept as it was typed.
            (Ok(Command::Remember(_)), retyped) => assert!(matches!(retyped, Ok(Command::Remember(_)))),
            (Ok(command), retyped) => {
                assert_eq!(retyped, Ok(command), "{verb} {rest:?}");
                commands += 1;
            }
            (_, retyped) => assert_is_a_short_refusal(retyped, &format!("usage: {verb}")),
        }
    }
    assert!(commands > 400, "only {commands} were commands");
}

#[test]
fn no_word_that_is_repeated_makes_a_command_deep_or_its_refusal_long() {
    for verb in reading::verbs() {
        for word in ["weekly", "every", "digest", "for", "A-17", verb] {
            if let Err(why) = reading::command(&format!("{verb}{}", format!(" {word}").repeat(2000))) {
                assert!(why.starts_with("usage: ") && why.len() < 500, "{verb} {word}");
            }
        }
    }
    assert_is_a_short_refusal(reading::command(&"x".repeat(100_000)), "unknown command");
}

#[test]
fn nothing_that_is_only_quoted_is_a_command() {
    let mut random = StdRng::seed_from_u64(2);
    let lines =
        ["approve", "approve A-17", "@steward approve A-17", "deny", "@steward stop", "Yes", "", "-- "];
    for _ in 0..500 {
        let mark = ["> ", ">", ">> ", "> > "].choose(&mut random).unwrap();
        let end = ["\n", "\r\n"].choose(&mut random).unwrap();
        let body: String =
            jumble(&mut random, &lines, 6).iter().map(|it| format!("{mark}{it}{end}")).collect();
        for fresh in [fresh::of_mail(&body, &["Dana"]), fresh::of_markdown(&body)] {
            let (handles, card) = (vec!["@steward".into()], Some("A-17".into()));
            let read = reading::read(&Message { fresh, handles, card, direct: true, ..Message::default() });
            assert!(!matches!(read, Reading::Command(_)), "{body:?} is {read:?}");
        }
    }
}

#[test]
fn a_schedule_s_next_run_is_the_same_from_any_moment_before_it_even_as_clocks_change() {
    let mut random = StdRng::seed_from_u64(3);
    let changes = [
        (Tz::Europe__Berlin, "2027-03-28T01:00:00Z"),
        (Tz::Europe__Berlin, "2027-10-31T01:00:00Z"),
        (Tz::Australia__Lord_Howe, "2027-04-03T15:00:00Z"),
        (Tz::America__Havana, "2027-03-14T05:00:00Z"),
    ];
    for _ in 0..600 {
        let minute = ["*", "*/20", "0", "30", "15,45"].choose(&mut random).unwrap();
        let hour = ["*", "*/2", "0", "1", "2", "1-3"].choose(&mut random).unwrap();
        let cron: Cron = format!("{minute} {hour} * * *").parse().unwrap();
        let (zone, change) = *changes.choose(&mut random).unwrap();
        let after =
            change.parse::<DateTime<_>>().unwrap() + TimeDelta::seconds(random.random_range(-9000..9000));
        let next = cron.next_after(after, zone).unwrap();
        let between = after + TimeDelta::seconds(random.random_range(0..(next - after).num_seconds()));
        assert_eq!(cron.next_after(between, zone), Some(next), "{cron} in {zone} from {after} and {between}");
    }
}

#[test]
fn any_scraps_are_a_schedule_that_runs_and_reads_back_or_are_refused() {
    let mut random = StdRng::seed_from_u64(4);
    let scraps =
        ["*", "*", "*", "1", "2", "7", "0", "31", "-", "/", ",", "?", "mon", "feb", "é", "1-5", "*/3"];
    let mut schedules = 0;
    for _ in 0..3000 {
        let mut field = || match random.random_ratio(1, 3) {
            true => jumble(&mut random, &scraps, 3).concat(),
            false => "*".into(),
        };
        let text = [field(), field(), field(), field(), field()].join(" ");
        match text.parse::<Cron>() {
            Ok(cron) => {
                assert!(cron.next_after(DateTime::UNIX_EPOCH, Tz::UTC).is_some(), "{text}");
                assert_eq!(cron.to_string().parse(), Ok(cron));
                schedules += 1;
            }
            refused => assert_is_a_short_refusal(refused, "`"),
        }
    }
    assert!(schedules > 300, "only {schedules} were schedules");
}

const DEFINITIONS: [&str; 4] = [
    include_str!("../../agents/release.md"),
    include_str!("../../agents/reviewer.md"),
    include_str!("../../agents/sre.md"),
    include_str!("../../agents/owner.md"),
];

#[test]
fn a_slip_in_a_definition_is_read_or_named_with_its_line_however_the_file_is_saved() {
    let mut random = StdRng::seed_from_u64(5);
    let slips =
        [":", ": ", "- ", "[", "]", "{", "'", "\"", "\t", "  ", "*", "&a ", "#", "é", "---\n", "\n", "|"];
    let mut refused = 0;
    for _ in 0..300 {
        let mut source = DEFINITIONS.choose(&mut random).unwrap().to_string();
        let at = source.floor_char_boundary(random.random_range(0..source.find("\n---").unwrap()));
        let until = source.floor_char_boundary(at + random.random_range(0..4));
        source.replace_range(at..until, slips.choose(&mut random).unwrap());
        let read =
            |source: &str| Definition::parse("a.md", &tidy(source)).map(|it| (it.rules().count(), it.body));
        let end = ["\r\n", " \n", "\r"].choose(&mut random).unwrap();
        let plain = read(&source);
        assert_eq!(read(&format!("\u{feff}{}\n\n", source.replace('\n', end))), plain, "{source}");
        if let Err(mistake) = plain {
            assert!(mistake.line <= source.lines().count() && !mistake.message.is_empty(), "{mistake}");
            refused += 1;
        }
    }
    assert!((50..290).contains(&refused), "{refused} were refused");
}

#[test]
fn what_is_past_a_limit_is_refused_in_a_few_words_that_name_it() {
    let timing = |text: &str| when::timing(text, DateTime::UNIX_EPOCH, Tz::UTC);
    assert_is_a_short_refusal(
        timing(&format!("every{} friday", " monday and".repeat(20_000))),
        "200 characters",
    );
    assert_is_a_short_refusal(timing(&format!("0{} * * * *", ",1".repeat(500))), "1000 characters");
    assert!(timing(&format!("0{} * * * *", ",1".repeat(490))).is_ok());
    assert_is_a_short_refusal(cron::zone(&"x".repeat(100_000)), "is not a time zone");

    let nested = |depth| format!("{}true{}", "[1, ')'].all(a, ".repeat(depth), ")".repeat(depth));
    assert!(nested(3).parse::<Condition>().is_ok());
    assert_is_a_short_refusal(nested(4).parse::<Condition>(), "3 within each other");
    assert_is_a_short_refusal(format!("[[1]]{}", ".map(a, a + a)".repeat(9)).parse::<Condition>(), "8 loops");

    let with_args = |args: String| {
        let source = format!(
            "---\ndone_when: {{ name: a, read: http.get, expect: 'true', args: {{ a: {args} }} }}\n---\n"
        );
        Definition::parse("a.md", &source)
    };
    assert_is_a_short_refusal(with_args("[".repeat(40) + "]".repeat(40).as_str()), "32 levels");
    let ninefold = |level: usize| format!("&a{level} [{}]", vec![format!("*a{}", level - 1); 9].join(", "));
    let aliases = Vec::from_iter((1..9).map(ninefold)).join(", ");
    assert_is_a_short_refusal(with_args(format!("[&a0 x, {aliases}]")), "50000 values");
    let copies = format!("[&a {}{}]", "x".repeat(50_000), ", *a".repeat(30));
    assert_is_a_short_refusal(with_args(copies), "1024 KiB");
}
