//! A flag for each question that a channel's guide may ask.

use std::collections::BTreeMap;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use crate::cli::wiring::guides;
use crate::domain::mistake::unknown;

const NO_INPUT: &str = "no-input";

pub struct Answers {
    /// By flag.
    pub given: BTreeMap<&'static str, String>,
    pub may_ask: bool,
}

impl Answers {
    /// The channels that some flag is for.
    pub fn channels(&self) -> impl Iterator<Item = &'static str> {
        let has_answer = |guide: &dyn steward_api::Guide| {
            guide.questions().iter().any(|it| self.given.contains_key(it.flag))
        };
        guides().into_iter().filter(move |(_, guide)| has_answer(*guide)).map(|(channel, _)| channel)
    }
}

/// The name of a channel that this build can connect.
pub fn channel(given: &str) -> Result<&'static str, String> {
    let known = || guides().into_iter().map(|(channel, _)| channel);
    known().find(|it| it.eq_ignore_ascii_case(given.trim())).ok_or_else(|| unknown("channel", given, known()))
}

impl Args for Answers {
    fn augment_args(command: Command) -> Command {
        let questions = guides().into_iter().flat_map(|(_, guide)| guide.questions());
        let flags = questions.map(|it| Arg::new(it.flag).long(it.flag).value_name("TEXT").help(it.text));
        let quiet = Arg::new(NO_INPUT).long(NO_INPUT).action(ArgAction::SetTrue);
        command
            .arg(quiet.help("Ask nothing, as when there is no terminal"))
            .args(flags.map(|flag| flag.help_heading("Answers for the channels")))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Answers {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let questions = guides().into_iter().flat_map(|(_, guide)| guide.questions());
        let given = questions.filter_map(|it| Some((it.flag, matches.get_one::<String>(it.flag)?.clone())));
        Ok(Self { given: given.collect(), may_ask: !matches.get_flag(NO_INPUT) })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|answers| *self = answers)
    }
}
