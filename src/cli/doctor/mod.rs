//! `steward doctor`: tries all that the configuration names, and says how to mend what does not work.

mod database;
mod files;
mod people;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use serde_json::{Value, json};
use steward_api::{Credential, Exam, Finding, Grade, Health};

use super::output::Output;
use crate::config::{self, Files};
use crate::domain::mistake::unknown;
use crate::domain::needs;
use crate::domain::team::Team;
use crate::domain::units::Span;
use crate::node::Setup;

const FILES: &str = "files";
const DATABASE: &str = "database";
const PEOPLE: &str = "people";
/// For the logins and look-ups around a wait.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Options {
    /// Only these: files, database, people, sandbox, or a section such as github, models or email.main
    parts: Vec<String>,
    /// How long each part may take, be it for a model to answer or a mail to come back
    #[arg(long, value_name = "DURATION", default_value = "90s")]
    wait: Span,
}

pub async fn doctor(options: Options, file: &Path, output: Output) -> Result<ExitCode> {
    let setup = Setup::load(file, super::wiring::channels)?;
    let checked = config::check(&Files::read(&setup.agents_folder())?, &setup.around);
    let services = setup.services();

    let all =
        Vec::from_iter([FILES, DATABASE, PEOPLE].into_iter().chain(services.iter().map(|(part, _)| &**part)));
    let asked = Vec::from_iter(options.parts.iter().map(|part| part.to_lowercase()));
    if let Some(stray) = asked.iter().find(|asked| !all.iter().any(|part| is_within(part, asked))) {
        bail!("{}", unknown("part", stray, all));
    }
    let is_asked = |part: &str| asked.is_empty() || asked.iter().any(|asked| is_within(part, asked));
    let patience = options.wait.0.to_std()?;
    let exam = || Exam { patience, findings: Vec::new(), tools: None };

    let mut report = Report { output, parts: Vec::new(), setup: &setup };
    if is_asked(FILES) {
        let mut exam = exam();
        let apart = |credential: &&Credential| !all.iter().any(|part| is_within(credential.key(), part));
        files::examine(&checked, setup.host.credentials().iter().filter(apart), &mut exam);
        report.add(FILES, exam);
    }
    let mut team = checked.team;
    // The database alone knows the accounts that people have linked.
    if is_asked(DATABASE) || is_asked(PEOPLE) {
        let (mut of_database, mut of_people) = (exam(), exam());
        let examined = database::examine(file, &mut of_database, |ledger, roster| {
            team = team.with_roster(roster);
            people::examine(&team, ledger, !setup.around.voices.is_empty(), &mut of_people);
        });
        let examined = Box::pin(examined).await;
        if let Err(failure) = examined {
            of_database.findings.push(failure);
            of_people.warn("who can be reached was not examined", "Mend the database first.");
        }
        report.add(DATABASE, of_database);
        if is_asked(PEOPLE) {
            report.add(PEOPLE, of_people);
        }
    }

    let services = services.iter().filter(|(part, _)| is_asked(part));
    let mut exams: FuturesOrdered<_> =
        services.map(|(part, health)| examine(part, &**health, &setup, &team, exam())).collect();
    while let Some((part, exam)) = exams.next().await {
        report.add(part, exam);
    }
    Ok(report.close())
}

async fn examine<'p>(
    part: &'p str,
    health: &dyn Health,
    setup: &Setup,
    team: &Team,
    mut exam: Exam,
) -> (&'p str, Exam) {
    files::secrets(setup.host.credentials().iter().filter(|it| is_within(it.key(), part)), &mut exam);
    if !exam.findings.is_empty() {
        return (part, exam);
    }
    let (channel, name) = part.split_once('.').unwrap_or((part, ""));
    let (needs, patience) = (needs::of(team, channel), exam.patience);
    match tokio::time::timeout(patience + GRACE, health.examine(&needs, &mut exam)).await {
        Ok(outcome) => exam.findings.extend(outcome.err()),
        Err(_) => exam.fail(
            format!("no answer within {}", humantime::format_duration(patience)),
            format!("Check the address in [{part}]. If the service is only slow, give it a longer --wait."),
        ),
    }
    if let Some(listed) = exam.tools.take() {
        files::grants_of_server(team, name, &listed, &mut exam);
    }
    (part, exam)
}

/// Whether a dotted name is this one, or lies beneath it.
fn is_within(name: &str, whole: &str) -> bool {
    name.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

struct Report<'a> {
    output: Output,
    setup: &'a Setup,
    parts: Vec<(String, Vec<Finding>)>,
}

impl Report<'_> {
    /// Words are printed at once, since the next part may take a while.
    fn add(&mut self, part: &str, Exam { mut findings, .. }: Exam) {
        let (cleaner, mut text) = (self.setup.tools.cleaner(), part.to_owned());
        for finding in &mut findings {
            finding.text = cleaner.text(std::mem::take(&mut finding.text));
            let grade = match finding.grade {
                Grade::Ok => "ok",
                Grade::Warning => "warning",
                Grade::Failure => "FAILED",
            };
            text += &*format!("\n  {grade:9}{}", finding.text.replace('\n', &format!("\n{:11}", "")));
            text.extend(finding.fix.iter().map(|fix| format!("\n{:11}Fix: {fix}", "")));
        }
        if !self.output.json {
            self.output.print(&text, &Value::Null);
        }
        self.parts.push((part.into(), findings));
    }

    fn close(self) -> ExitCode {
        let findings = || self.parts.iter().flat_map(|(part, all)| all.iter().map(move |it| (part, it)));
        let count = |grade| findings().filter(|(_, finding)| finding.grade == grade).count();
        let (failures, warnings) = (count(Grade::Failure), count(Grade::Warning));
        let counted = |count, what| crate::domain::wording::count(count as i64, what);
        let text = format!("{} and {}.", counted(failures, "failure"), counted(warnings, "warning"));
        let each = findings()
            .map(|(part, it)| json!({ "part": part, "grade": it.grade, "text": it.text, "fix": it.fix }));
        self.output.print(&text, &json!({ "ok": failures == 0, "findings": Value::from_iter(each) }));
        if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
