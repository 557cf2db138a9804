//! Replays cases against the definitions in the files.
//!
//! Invariant: a replay reaches nothing but models. Its database is made for it, and its channels are a
//! [tape](tape::Tape). Checked by `a_task_is_recorded_and_replayed_with_no_effect_and_a_change_is_caught`.

mod call;
mod case;
mod check;
mod files;
mod record;
mod replay;
mod tape;
mod verdict;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use self::case::{Case, Totals};
pub use self::files::is_yaml;
pub use self::record::record;
use crate::config::{self, Files};
use crate::domain::definition::Kind;
use crate::domain::mistake::{self, unknown};
use crate::domain::team::Team;
use crate::node::Setup;
use crate::store::Scratch;

/// Where cases are kept, beside the configuration.
pub const FOLDER: &str = "evals";

/// Cases that have been read and checked, and the definitions to run them against.
pub struct Suite {
    pub cases: Vec<(PathBuf, Arc<Case>)>,
    definitions: Files,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Passed,
    Regressed,
    /// It could not be played to its end, which says nothing of the agent.
    #[default]
    Broken,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub case: PathBuf,
    pub description: Option<String>,
    pub result: Grade,
    pub failures: Vec<String>,
    pub changes: Vec<String>,
    pub notes: Vec<String>,
    pub totals: Option<Totals>,
    pub recorded: Option<Totals>,
    pub calls: Vec<call::Call>,
}

impl Suite {
    /// With `model`, that takes the place of every agent's own.
    pub fn load(setup: &Setup, paths: &[PathBuf], model: Option<&str>) -> Result<Self> {
        let mut definitions = Files::read(&setup.agents_folder())?;
        let checked = config::check(&definitions, &setup.around);
        ensure!(checked.mistakes.is_empty(), "{}", mistake::list(&checked.mistakes));
        if let Some(model) = model.map(str::to_lowercase) {
            let known = setup.around.models.keys().map(String::as_str);
            ensure!(setup.around.models.contains_key(&model), "{}", unknown("model", &model, known));
            assign(&mut definitions, &checked.team, &model);
            let mistakes = config::check(&definitions, &setup.around).mistakes;
            ensure!(mistakes.is_empty(), "with --model {model}:\n{}", mistake::list(&mistakes));
        }

        let (mut cases, mut mistakes) = (Vec::new(), Vec::new());
        for path in paths.iter().map(|path| files::find(path)).collect::<Result<Vec<_>>>()?.concat() {
            match files::read(&path) {
                Ok(case) => {
                    mistakes.extend(check::check(&path, &case, &checked, &setup.around));
                    cases.push((path, Arc::new(case)));
                }
                Err(mistake) => mistakes.push(mistake),
            }
        }
        if !mistakes.is_empty() {
            bail!("{}", mistake::list(&mistakes));
        }
        Ok(Self { cases, definitions })
    }

    /// Runs the case at this position. A runtime is made of `setup`, so each needs its own.
    pub async fn run(&self, at: usize, setup: Setup, scratch: &Scratch) -> Result<Report> {
        let ((path, case), store) = (&self.cases[at], scratch.open(at).await?);
        let run = Box::pin(replay::replay(case, setup, &self.definitions, store.clone())).await;
        scratch.discard(at, store).await?;
        let (description, recorded) = (case.description.clone(), case.recorded.clone());
        let report = Report { case: path.clone(), description, recorded, ..Report::default() };
        Ok(match run {
            Err(error) => Report { failures: vec![format!("{error:#}")], ..report },
            Ok(run) => {
                let (failures, changes) = (verdict::failures(case, &run), verdict::changes(case, &run));
                let result = if failures.is_empty() { Grade::Passed } else { Grade::Regressed };
                Report {
                    result,
                    failures,
                    changes,
                    notes: run.gaps,
                    totals: Some(run.totals),
                    calls: run.calls.into_iter().filter(|call| !call.is_inward).collect(),
                    ..report
                }
            }
        })
    }
}

impl Report {
    pub fn text(&self) -> String {
        let grade = ["ok", "REGRESSED", "BROKEN"][self.result as usize];
        let mut heading = format!("{grade:9} {}", self.case.display());
        if let Some(totals) = &self.totals {
            heading.push_str(&format!(" (steps: {}, ${:.4}", totals.steps, totals.usd));
            heading.extend(
                self.recorded.iter().map(|was| format!("; recorded: {}, ${:.4}", was.steps, was.usd)),
            );
            heading.push(')');
        }
        // With no recording to compare with, what it did is the only clue to a failure.
        let did = self.calls.iter().filter(|_| self.recorded.is_none() && self.result == Grade::Regressed);
        let lines = (self.failures.iter().map(|it| format!("✗ {it}")))
            .chain(self.changes.iter().cloned())
            .chain(did.map(|call| format!("· {}: {}", call.label(), call.outcome().word())))
            .chain(self.notes.iter().map(|it| format!("note: {it}")));
        lines.fold(heading, |text, line| format!("{text}\n    {line}"))
    }
}

/// Edits each agent's `model` as a person would, so that all else about it stays as the files say.
fn assign(definitions: &mut Files, team: &Team, model: &str) {
    for agent in team.all(Kind::Agent) {
        let Some(source) = definitions.sources.get_mut(&agent.name) else { continue };
        let mut lines: Vec<_> = source.lines().map(String::from).collect();
        let Some(end) = (0..lines.len()).filter(|at| lines[*at] == "---").nth(1) else { continue };
        let (key, start) =
            (format!("model: {}", serde_json::json!(model)), agent.definition.line("model") - 1);
        if ["", "---"].contains(&lines[start].as_str()) {
            lines.insert(end, key);
        } else {
            let goes_on = |line: &&mut String| line.is_empty() || line.starts_with([' ', '-', '#', ']']);
            lines[start + 1..end].iter_mut().take_while(goes_on).for_each(String::clear);
            lines[start] = key;
        }
        *source = lines.join("\n") + "\n";
    }
}
