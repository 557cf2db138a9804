//! One Markdown file: an agent, a person or a role.

use std::collections::BTreeMap;
use std::num::NonZeroU8;

use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_saphyr::UserMessageFormatter;
use steward_api::{OneOrMany, Risk, one_or_many};

use super::budget::Budget;
use super::check::{Goal, Postcondition};
use super::grant::{Rule, WrittenRule};
use super::guard::{self, Guard};
use super::interest::Interest;
use super::ladder::{self, Rung};
use super::mistake::Mistake;
use super::outline::Outline;
use super::precheck::Precheck;
use super::schema::WrittenGoal;
use super::units::{Hours, Span};
use super::vitals::Thresholds;
use super::{routing, written};

const DEEPEST: usize = 32;
const MOST_VALUES: usize = 50_000;
const MOST_KIB: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Agent,
    Person,
    Role,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Agent, Self::Person, Self::Role];

    pub fn with_article(self) -> &'static str {
        match self {
            Self::Agent => "an agent",
            Self::Person => "a person",
            Self::Role => "a role",
        }
    }

    pub fn takes(self, key: &str) -> bool {
        match key {
            "kind" | "description" | "grants" => true,
            "roles" | "timezone" | "on" => self != Self::Role,
            "accounts" | "reach" | "quiet" | "gather" => self == Self::Person,
            _ => self == Self::Agent,
        }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "lines of `key: value`")]
pub struct Definition {
    /// By default, `agent`.
    #[serde(deserialize_with = "written::word")]
    kind: Option<Kind>,
    /// One line. An agent's is part of its prompt.
    pub description: Option<String>,
    /// The person or role that answers for it; if that leaves nobody, the admins. By default, `operator`.
    #[serde(deserialize_with = "written::name")]
    manager: Option<String>,
    /// Names from `[models]`. When one fails, the next is asked. By default, `default`.
    #[serde(deserialize_with = "written::names")]
    #[schemars(with = "OneOrMany<String>")]
    model: Vec<String>,
    /// Its interests: what wakes an agent, or is sent to a person. A bare word is short for `event: WORD`.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<Interest>")]
    on: Vec<Interest>,
    /// What it may do. A role's go to everyone in the role.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<WrittenRule>")]
    grants: Vec<WrittenRule>,
    /// What it may spend.
    pub budget: Budget,
    /// What must hold after a call.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<Postcondition>")]
    verify: Vec<Postcondition>,
    /// What must hold before it converges.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<WrittenGoal>")]
    done_when: Vec<Goal>,
    /// What counts as being off course, and what follows.
    pub evaluate: Thresholds,
    /// What tightens its steps.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<Guard>")]
    guards: Vec<Guard>,
    /// Which model takes which step.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<routing::Rule>")]
    routing: Vec<routing::Rule>,
    /// What is tried, in order, when it is off course.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<Rung>")]
    recovery: Vec<Rung>,
    /// How many of its tasks may take a step at once, across all nodes. By default, 1.
    concurrency: Option<NonZeroU8>,
    /// Whose workspace it uses. A bare word is short for `per: WORD`.
    pub workspace: super::workspace::Choice,
    /// The `[projects.NAME]` whose budget it shares.
    #[serde(deserialize_with = "written::name")]
    pub project: Option<String>,
    /// The highest risk that is performed. What is above it is only recorded. By default, `critical`.
    #[serde(deserialize_with = "written::word")]
    #[schemars(with = "Option<String>", extend("enum" = ["read", "say", "sandbox", "write", "critical"]))]
    autonomy: Option<Risk>,
    /// The roles that it has.
    #[serde(deserialize_with = "written::names")]
    #[schemars(with = "OneOrMany<String>")]
    pub roles: Vec<String>,
    /// The skills that it can load. By default, all.
    skills: Option<Names>,
    /// Their names on `github`, `email`, `matrix` and `discord`. A GitHub login is pinned to its id when
    /// first resolved.
    accounts: BTreeMap<String, Names>,
    /// The channels that get their requests and notices. GitHub has no private messages. By default, one
    /// account.
    #[serde(deserialize_with = "written::names")]
    #[schemars(with = "OneOrMany<String>")]
    pub reach: Vec<String>,
    /// The IANA zone of its times, schedules and hours. By default, `UTC`.
    #[serde(deserialize_with = "written::zone")]
    #[schemars(with = "Option<String>")]
    timezone: Option<Tz>,
    /// Hours in which their interests wait, unless urgent. Requests and questions do not.
    pub quiet: Option<Hours>,
    /// How long a request waits for others, to reach them as one message. By default, `2s`.
    pub gather: Option<Span>,

    /// The body: an agent's instructions.
    #[serde(skip)]
    pub body: String,
    #[serde(skip)]
    outline: Outline,
}

#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
struct Names(
    #[serde(deserialize_with = "written::names")]
    #[schemars(with = "OneOrMany<String>")]
    Vec<String>,
);

/// The same text however an editor saved it. Lines keep their numbers.
pub fn tidy(source: &str) -> String {
    let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let lines = source.trim_end().split(['\n', '\r']).map(str::trim_end);
    Vec::from_iter(lines.chain([""])).join("\n")
}

/// The settings of a [tidied](tidy) file, and its body.
pub fn front_matter<T: DeserializeOwned + Default>(file: &str, source: &str) -> Result<(T, String), Mistake> {
    let lines: Vec<_> = source.lines().collect();
    let opening = lines.iter().position(|line| !line.is_empty()).unwrap_or(0);
    if lines.get(opening) != Some(&"---") {
        let fix = "a definition starts with its settings between two lines of `---`";
        return Err(Mistake::new(file, opening + 1, fix));
    }
    let Some(closing) = (opening + 1..lines.len()).find(|at| lines[*at] == "---") else {
        return Err(Mistake::new(file, opening + 1, "these settings never end; close them with `---`"));
    };
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST,
            max_nodes: MOST_VALUES,
            max_total_scalar_bytes: MOST_KIB * 1024,
        },
    };
    let settings = serde_saphyr::from_str_with_options(&lines[..closing].join("\n"), options);
    let settings: Option<T> = settings.map_err(|error| {
        let mut mistake = mistake(file, &lines, &error);
        if ["limits breached", "budget breached"].iter().any(|words| mistake.message.contains(words)) {
            mistake.message = format!(
                "settings may be {DEEPEST} levels deep, and hold {MOST_VALUES} values and {MOST_KIB} KiB with \
                 their aliases written out; put what agents share into a role"
            );
        }
        mistake
    })?;
    Ok((settings.unwrap_or_default(), lines[closing + 1..].join("\n").trim().to_owned()))
}

impl Definition {
    /// Reads a [tidied](tidy) file. Names that it mentions are checked with the rest of its set.
    pub fn parse(file: &str, source: &str) -> Result<Self, Mistake> {
        let (mut definition, body): (Self, _) = front_matter(file, source)?;
        (definition.body, definition.outline) = (body, front_matter(file, source)?.0);
        // Every node holds every definition.
        definition.on.shrink_to_fit();
        definition.grants.shrink_to_fit();

        definition.budget.check(true).map_err(|fix| Mistake::new(file, definition.line("budget"), fix))?;
        let kind = definition.kind();
        for (line, interest) in definition.interests() {
            interest.suits(kind).map_err(|fix| Mistake::new(file, line, fix))?;
        }
        definition.check_conditions().map_err(|(line, fix)| Mistake::new(file, line, fix))?;
        let misplaced = definition.outline.keys().find(|key| !kind.takes(key)).map(String::from);
        match misplaced {
            Some(key) => {
                let fix = format!("{} has no `{key}`; remove it, or change `kind`", kind.with_article());
                Err(Mistake::new(file, definition.line(&key), fix))
            }
            None => Ok(definition),
        }
    }

    fn check_conditions(&self) -> Result<(), (usize, String)> {
        let of_writes =
            self.postconditions().map(|(line, it)| (line, it.probe().uses_only(&Postcondition::VARIABLES)));
        let of_goals = self.goals().map(|(line, it)| (line, it.check()));
        let of_routes = self.routing().map(|(line, it)| match it.model.is_empty() {
            true => (line, Err("`model` names no model".into())),
            false => (line, guard::check(&it.condition, &[])),
        });
        of_writes
            .chain(of_goals)
            .chain(of_routes)
            .try_for_each(|(line, it)| it.map_err(|fix| (line, fix)))?;
        if self.guards.len() > guard::MOST {
            return Err((self.line("guards"), format!("an agent may have {} guards", guard::MOST)));
        }
        ladder::unreachable(&self.recovery)
            .map_or(Ok(()), |(at, fix)| Err((self.outline.item_line("recovery", at), fix.into())))
    }

    pub fn kind(&self) -> Kind {
        self.kind.unwrap_or_default()
    }

    pub fn manager(&self) -> &str {
        self.manager.as_deref().unwrap_or(super::team::OPERATOR)
    }

    /// In order of preference.
    pub fn models(&self) -> Vec<&str> {
        if self.model.is_empty() { vec!["default"] } else { self.model.iter().map(String::as_str).collect() }
    }

    /// How many of its tasks may be taking a step at once.
    pub fn concurrency(&self) -> u8 {
        self.concurrency.map_or(1, u8::from)
    }

    pub fn skills(&self) -> Option<&[String]> {
        self.skills.as_ref().map(|names| &names.0[..])
    }

    pub fn autonomy(&self) -> Risk {
        self.autonomy.unwrap_or(Risk::Critical)
    }

    pub fn zone(&self) -> Tz {
        self.timezone.unwrap_or(Tz::UTC)
    }

    /// Each account as its channel and its name there.
    pub fn accounts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.accounts.iter().flat_map(|(channel, names)| {
            // People write a login the way they mention it.
            names.0.iter().map(|name| match name.strip_prefix('@') {
                Some(login) if !login.contains(':') => (channel.as_str(), login),
                _ => (channel.as_str(), name.as_str()),
            })
        })
    }

    /// This and the lists below give each item with its line.
    pub fn interests(&self) -> impl Iterator<Item = (usize, &Interest)> {
        self.lined("on", &self.on)
    }

    pub fn prechecks(&self) -> impl Iterator<Item = (usize, &Precheck)> {
        self.interests().filter_map(|(line, interest)| Some((line, interest.precheck.as_deref()?)))
    }

    pub fn rules(&self) -> impl Iterator<Item = (usize, &Rule)> {
        self.lined("grants", &self.grants).map(|(line, rule)| (line, &rule.0))
    }

    pub fn postconditions(&self) -> impl Iterator<Item = (usize, &Postcondition)> {
        self.lined("verify", &self.verify)
    }

    pub fn goals(&self) -> impl Iterator<Item = (usize, &Goal)> {
        self.lined("done_when", &self.done_when)
    }

    pub fn guards(&self) -> impl Iterator<Item = (usize, &Guard)> + Clone {
        self.lined("guards", &self.guards)
    }

    pub fn routing(&self) -> impl Iterator<Item = (usize, &routing::Rule)> {
        self.lined("routing", &self.routing)
    }

    fn lined<'a, T>(&'a self, key: &'a str, items: &'a [T]) -> impl Iterator<Item = (usize, &'a T)> + Clone {
        items.iter().enumerate().map(move |(at, item)| (self.outline.item_line(key, at), item))
    }

    pub fn ladder(&self) -> &[Rung] {
        if self.recovery.is_empty() { &ladder::USUAL } else { &self.recovery }
    }

    /// All that may take one of its steps, each with the line that names it.
    pub fn every_model(&self) -> Vec<(usize, &str)> {
        let routed =
            self.routing().flat_map(|(line, rule)| rule.model.iter().map(move |it| (line, it.as_str())));
        let stronger = self.lined("recovery", &self.recovery).filter_map(|(line, rung)| match rung {
            Rung::Model(Some(model)) => Some((line, model.as_str())),
            _ => None,
        });
        self.models()
            .into_iter()
            .map(|model| (self.line("model"), model))
            .chain(routed)
            .chain(stronger)
            .collect()
    }

    pub fn line(&self, key: &str) -> usize {
        self.outline.line(key)
    }
}

pub fn mistake(file: &str, lines: &[&str], error: &serde_saphyr::Error) -> Mistake {
    let number = error.location().map_or(1, |at| at.line() as usize).max(1);
    let message = error.without_snippet().render_with_formatter(&UserMessageFormatter);
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    let mut mistake = Mistake::from_serde(file, number, message);

    let line = lines.get(number - 1).copied().unwrap_or_default();
    if line.trim_start_matches(' ').starts_with('\t') {
        mistake.message = "this line is indented with a tab; use spaces".into();
    } else if [": *", ": @", ": !", "[*", ", *", "- *"].iter().any(|start| line.contains(start)) {
        mistake.message += "; a value that starts with `*`, `@` or `!` needs quotes";
    }
    mistake
}
