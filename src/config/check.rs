//! Checks a whole set of definitions: each file, and every name that one mentions.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use steward_api::{Risk, Spec};

use super::{Files, idle, routines};
use crate::domain::definition::Kind;
use crate::domain::event::{CHANNELS, TERMINAL};
use crate::domain::grant::Effect;
use crate::domain::guard::Guard;
use crate::domain::ladder::Rung;
use crate::domain::mistake::{Mistake, unknown};
use crate::domain::routine::{self, Head};
use crate::domain::skill;
use crate::domain::team::{ADMIN, Actor, OPERATOR, Team};

/// What the configuration offers that definitions can refer to.
#[derive(Clone)]
pub struct Surroundings {
    /// Each model, and whether it has a price.
    pub models: BTreeMap<String, bool>,
    pub tools: BTreeSet<String>,
    pub specs: BTreeMap<String, Spec>,
    /// Each kind of event that is known to come, with when it does.
    pub events: BTreeMap<String, String>,
    /// The families whose tools are known only once their server has listed them.
    pub learnt: BTreeSet<String>,
    /// Each project, and whether a budget in dollars covers it.
    pub projects: BTreeMap<String, bool>,
    /// Whether the installation has a budget in dollars.
    pub counts_dollars: bool,
    /// Each channel that Steward can speak in, and whether it reaches a person privately.
    pub voices: BTreeMap<String, bool>,
}

#[derive(Default)]
pub struct Checked {
    pub team: Team,
    pub routines: Vec<String>,
    /// While there are any, the set is not published.
    pub mistakes: Vec<Mistake>,
    pub warnings: Vec<Mistake>,
}

pub fn check(files: &Files, around: &Surroundings) -> Checked {
    check_beside(&Team::default(), files, around)
}

/// Shares with `known` the definitions that are the same there, so that a large team is not held twice.
pub fn check_beside(known: &Team, files: &Files, around: &Surroundings) -> Checked {
    let mut mistakes = files.mistakes.clone();
    let (skills, faulty) = skill::skills(&files.sources);
    mistakes.extend(
        faulty.into_iter().map(|it| Mistake { file: files.paths[&it.file].display().to_string(), ..it }),
    );
    let definitions = files
        .sources
        .iter()
        .filter(|(name, _)| ![skill::FOLDER, routine::FOLDER].iter().any(|it| name.starts_with(it)));
    let parsed = definitions.filter_map(|(name, source)| {
        known.unchanged(name, source).cloned().or_else(|| {
            let actor = Actor::parse(name, 0, &files.paths[name].display().to_string(), source);
            actor.map_err(|mistake| mistakes.push(mistake)).ok()
        })
    });
    let mut team = Team::new(0, parsed.collect::<Vec<_>>());
    team.skills = Arc::new(skills);

    let (mut warnings, mut owners) = (Vec::new(), HashMap::new());
    let routines = routines::check(files, around, &team, &mut mistakes, &mut warnings);
    for actor in team.actors() {
        let mut review =
            Review { files, around, team: &team, actor, mistakes: &mut mistakes, warnings: &mut warnings };
        review.roles();
        review.grants();
        idle::warnings(actor, &team, around).into_iter().for_each(|(line, why)| review.warn(line, why));
        match actor.definition.kind() {
            Kind::Agent => {
                review.agent();
                review.safeguards();
                review.prechecking_routines(&routines);
            }
            Kind::Person => review.person(&mut owners),
            Kind::Role => {}
        }
    }
    Checked { team, routines: routines.into_keys().collect(), mistakes, warnings }
}

struct Review<'a> {
    files: &'a Files,
    around: &'a Surroundings,
    team: &'a Team,
    actor: &'a Actor,
    mistakes: &'a mut Vec<Mistake>,
    warnings: &'a mut Vec<Mistake>,
}

impl Review<'_> {
    fn roles(&mut self) {
        for role in &self.actor.definition.roles {
            self.expect(self.actor.definition.line("roles"), role, "role", &[Kind::Role]);
        }
    }

    fn grants(&mut self) {
        for (line, rule) in self.actor.definition.rules() {
            for of in rule.of.iter().chain(&rule.escalate_to) {
                self.expect(line, of, "person or role", &[Kind::Person, Kind::Role, Kind::Agent]);
            }
            let tools = || self.around.tools.iter().map(String::as_str);
            for pattern in rule.tools.iter().filter(|pattern| !tools().any(|tool| pattern.matches(tool))) {
                let family = pattern.as_str().split('.').next().unwrap_or_default();
                if self.around.learnt.contains(family) || routine::is_tool(pattern.as_str()) {
                    continue;
                }
                let complaint = unknown("tool", pattern.as_str(), tools());
                if CHANNELS.contains(&family) && !self.around.voices.contains_key(family) {
                    self.warn(line, format!("`{pattern}` matches no tool until [{family}] is configured"));
                } else if rule.effect == Effect::Allow {
                    self.warn(line, complaint);
                } else {
                    // A misspelt restriction would leave a wider grant in force.
                    self.fail(line, complaint);
                }
            }
        }
    }

    fn agent(&mut self) {
        let definition = &self.actor.definition;
        self.expect(
            definition.line("manager"),
            definition.manager(),
            "person or role",
            &[Kind::Person, Kind::Role],
        );
        let project = definition.project.as_ref().map(|name| (name, self.around.projects.get(name)));
        if let Some((name, None)) = project {
            let complaint = unknown("project", name, self.around.projects.keys().map(String::as_str));
            self.fail(
                definition.line("project"),
                format!("{complaint} (steward.toml has no [projects.{name}])"),
            );
        }
        let counts_dollars = definition.budget.counts_dollars()
            || self.around.counts_dollars
            || matches!(project, Some((_, Some(true))));
        let reviewers =
            definition.rules().filter_map(|(line, rule)| Some((line, rule.cross_check.as_deref()?)));
        for (line, model) in definition.every_model().into_iter().chain(reviewers) {
            match self.around.models.get(model) {
                None => {
                    let complaint = unknown("model", model, self.around.models.keys().map(String::as_str));
                    self.fail(line, format!("{complaint} (steward.toml has no [models.{model}])"));
                }
                Some(false) if counts_dollars => {
                    let fix = format!("a budget in dollars needs a `price` in [models.{model}]");
                    self.fail(definition.line("budget"), fix);
                }
                Some(_) => {}
            }
        }
        for name in definition.skills().into_iter().flatten().filter(|it| !self.team.skills.contains_key(*it))
        {
            let complaint = unknown("skill", name, self.team.skills.keys().map(String::as_str));
            self.fail(definition.line("skills"), format!("{complaint} (there is no skills/{name}/SKILL.md)"));
        }
        for (line, interest) in definition.interests() {
            let channel = interest.post_to.as_ref().map(|place| place.channel());
            channel.into_iter().for_each(|channel| self.speaks_in(line, channel));
        }
    }

    /// A safeguard that names the wrong thing would guard nothing, so that is a mistake.
    fn safeguards(&mut self) {
        let (definition, name) = (&self.actor.definition, self.actor.name.as_str());
        let probes = definition.postconditions().map(|(line, it)| (line, it.probe()));
        let reads = definition.prechecks().filter(|(_, it)| !routine::is_tool(&it.read));
        let probes = probes.chain(reads.map(|(line, it)| (line, it.probe())));
        for (line, probe) in probes.chain(definition.goals().map(|(line, it)| (line, it.probe()))) {
            self.names_tool(line, probe.read, |tool| tool == probe.read);
            let mut rules = self
                .team
                .titles(name)
                .filter_map(|it| self.team.get(it))
                .flat_map(|it| it.definition.rules());
            let is_granted = rules.any(|(_, it)| {
                it.effect == Effect::Allow && it.tools.iter().any(|it| it.matches(probe.read))
            });
            match self.around.specs.get(probe.read) {
                Some(spec) if ![Risk::Read, Risk::Sandbox].contains(&spec.risk) => {
                    self.fail(
                        line,
                        format!(
                            "`{}` changes things; `read` names a tool that only reads, or runs in a sandbox",
                            probe.read
                        ),
                    );
                }
                Some(spec) if let Err(fix) = probe.fits(spec) => self.fail(line, fix),
                _ if !is_granted && !self.team.is_admin(name) => {
                    self.warn(
                        line,
                        format!("no grant allows `{}`, so this check cannot be made", probe.read),
                    );
                }
                _ => {}
            }
        }
        let mut patterns: Vec<_> = definition
            .postconditions()
            .flat_map(|(line, it)| it.after.iter().map(move |it| (line, it)))
            .collect();
        for (line, guard) in definition.guards() {
            match guard {
                Guard::Rule { ask, .. } => patterns.extend(ask.iter().map(|pattern| (line, pattern))),
                Guard::ToolHealth(breaker) => {
                    for tool in breaker.fallback.iter().flat_map(|(tool, other)| [tool, other]) {
                        self.names_tool(line, tool, |known| known == tool);
                    }
                }
                _ => {}
            }
        }
        for (line, pattern) in patterns {
            self.names_tool(line, pattern.as_str(), |tool| pattern.matches(tool));
        }
        for rung in definition.ladder() {
            match rung {
                Rung::Agent(other) if other == name => {
                    self.fail(definition.line("recovery"), "`agent` names another agent".into())
                }
                Rung::Agent(other) => {
                    self.expect(definition.line("recovery"), other, "agent", &[Kind::Agent])
                }
                _ => {}
            }
        }
        for (line, rule) in definition.rules() {
            if let Some(model) = rule.cross_check.as_deref().filter(|it| definition.models()[0] == *it) {
                self.fail(
                    line,
                    format!("`{model}` takes this agent's steps, so it cannot also cross-check them"),
                );
            }
        }
    }

    fn prechecking_routines(&mut self, heads: &BTreeMap<String, Head>) {
        for (line, precheck) in self.actor.definition.prechecks() {
            let Some(name) = routine::named(&precheck.read) else { continue };
            match heads.get(name).map(|head| routines::can_precheck(head, &self.actor.name, self.around)) {
                Some(Ok(())) => {}
                Some(Err(why)) => {
                    self.fail(line, format!("the routine `{name}` cannot be its pre-check: {why}"))
                }
                None => {
                    let unless =
                        format!("unless `{name}` is a routine that was found, the agent is woken each time");
                    self.warn(line, format!("there is no routines/{name}.js; {unless}"));
                }
            }
        }
    }

    fn names_tool(&mut self, line: usize, written: &str, names: impl Fn(&str) -> bool) {
        let (tools, family) =
            (|| self.around.tools.iter().map(String::as_str), written.split('.').next().unwrap_or_default());
        if CHANNELS.contains(&family) && !self.around.voices.contains_key(family) {
            self.warn(line, format!("`{written}` matches no tool until [{family}] is configured"));
        } else if !tools().any(names) && !self.around.learnt.contains(family) && !routine::is_tool(written) {
            self.fail(line, unknown("tool", written, tools()));
        }
    }

    fn person(&mut self, owners: &mut HashMap<String, String>) {
        let definition = &self.actor.definition;
        for (channel, name) in definition.accounts() {
            let line = definition.line("accounts");
            if !CHANNELS.contains(&channel) {
                self.fail(line, unknown("channel", channel, CHANNELS));
            } else if name.is_empty() || name.contains(|c: char| c.is_whitespace() || "<>,".contains(c)) {
                self.fail(line, format!("`{name}` is not an account; write the bare login or address"));
            } else if channel == "email" && !name.contains('@') {
                self.fail(line, format!("`{name}` is not a mail address"));
            }
            let earlier = owners.insert(format!("{channel}:{name}"), self.actor.name.clone());
            if let Some(other) = earlier.filter(|other| *other != self.actor.name) {
                self.fail(
                    line,
                    format!("{channel}:{name} belongs to {other} too; an account is one person's"),
                );
            }
        }
        for channel in &definition.reach {
            let line = definition.line("reach");
            self.speaks_in(line, channel);
            if CHANNELS.contains(&channel.as_str())
                && !definition.accounts().any(|(theirs, _)| theirs == channel)
            {
                self.warn(
                    line,
                    format!("`reach` names {channel}, which needs `{channel}:` in `accounts`, or a `link`"),
                );
            } else if self.around.voices.get(channel) == Some(&false) {
                self.warn(
                    line,
                    format!("{channel} has no private messages, so requests appear only in the thread"),
                );
            }
        }
    }

    fn speaks_in(&mut self, line: usize, channel: &str) {
        if !CHANNELS.contains(&channel) && channel != TERMINAL {
            self.fail(line, unknown("channel", channel, CHANNELS));
        } else if !self.around.voices.contains_key(channel) && channel != TERMINAL {
            self.warn(line, format!("nothing is sent there until [{channel}] is configured"));
        }
    }

    fn expect(&mut self, line: usize, name: &str, what: &str, kinds: &[Kind]) {
        match self.team.kind(name) {
            Some(kind) if kinds.contains(&kind) => {}
            Some(kind) => self.fail(line, format!("`{name}` is {}; name a {what}", kind.with_article())),
            // Its own file is broken, and says so.
            None if self.files.paths.contains_key(name) => {}
            None => {
                let names = self.team.actors().map(|actor| actor.name.as_str()).chain([OPERATOR, ADMIN]);
                let known =
                    names.filter(|name| self.team.kind(name).is_some_and(|kind| kinds.contains(&kind)));
                self.fail(line, format!("{} (there is no {name}.md)", unknown(what, name, known)));
            }
        }
    }

    fn fail(&mut self, line: usize, message: String) {
        self.mistakes.push(Mistake::new(self.files.paths[&self.actor.name].display(), line, message));
    }

    fn warn(&mut self, line: usize, message: String) {
        self.warnings.push(Mistake::new(self.files.paths[&self.actor.name].display(), line, message));
    }
}
