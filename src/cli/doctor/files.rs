//! What can be found in the files: mistakes, missing secrets, and grants for tools that a server lacks.

use steward_api::{Credential, Exam, Spec};

use crate::config::Checked;
use crate::domain::grant::Effect;
use crate::domain::mistake::unknown;
use crate::domain::team::Team;

pub fn examine<'c>(checked: &Checked, credentials: impl Iterator<Item = &'c Credential>, exam: &mut Exam) {
    for mistake in &checked.mistakes {
        exam.fail(&mistake.message, format!("Correct {}:{}.", mistake.file, mistake.line));
    }
    for warning in &checked.warnings {
        exam.warn(&warning.message, format!("See {}:{}.", warning.file, warning.line));
    }
    secrets(credentials, exam);
    if exam.findings.is_empty() {
        exam.pass("the settings and the definitions have no mistakes");
    }
}

pub fn secrets<'c>(credentials: impl Iterator<Item = &'c Credential>, exam: &mut Exam) {
    for fault in credentials.filter_map(|credential| credential.reveal().err()) {
        exam.fail(fault, "Set it, where the user that runs Steward can read it.");
    }
}

/// `check` cannot know these, since it asks no server.
pub fn grants_of_server(team: &Team, server: &str, listed: &[Spec], exam: &mut Exam) {
    let names = || listed.iter().map(|spec| spec.name.as_str());
    for actor in team.actors() {
        for (line, rule) in actor.definition.rules() {
            let its = rule.tools.iter().filter(|pattern| pattern.as_str().split('.').next() == Some(server));
            for pattern in its.filter(|pattern| !names().any(|name| pattern.matches(name))) {
                let (why, fix) = (
                    unknown("tool", pattern.as_str(), names()),
                    format!("Correct {}.md:{line}.", actor.name),
                );
                // A misspelt restriction would leave a wider grant in force.
                if rule.effect == Effect::Allow { exam.warn(why, fix) } else { exam.fail(why, fix) }
            }
        }
    }
}
