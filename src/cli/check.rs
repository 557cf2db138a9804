//! `steward check`: reads the files as a node would, with no database or network.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};

use super::output::Output;
use crate::config::{self, Files, Sections};
use crate::domain::definition::Kind;
use crate::domain::mistake::{self, Mistake};
use crate::domain::team::Actor;
use crate::node::Setup;
use crate::workspace::check_secrets;

pub fn check(file: &Path, output: Output) -> Result<ExitCode> {
    let setup = match Setup::load(file, super::wiring::channels) {
        Ok(setup) => setup,
        Err(error) => return Ok(refuse(&[error.downcast()?], &[], output)),
    };
    let mut checked = config::check(&Files::read(&setup.agents_folder())?, &setup.around);
    // Files are often checked where their secrets are not, such as in CI.
    let sections = Sections::read(file)?;
    checked.warnings.extend(setup.host.credentials().iter().filter_map(|credential| {
        let section = credential.key().split('.').next()?;
        Some(sections.mistake(section, credential.reveal().err()?.to_string()))
    }));
    // An agent whose definition is broken would seem to be missing.
    if checked.mistakes.is_empty() {
        checked.mistakes = check_secrets(&sections, &checked.team)?;
    }
    checked.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    if !checked.mistakes.is_empty() {
        return Ok(refuse(&checked.mistakes, &checked.warnings, output));
    }

    let team = &checked.team;
    let names = |kind| team.all(kind).map(|actor| actor.name.as_str()).collect::<Vec<_>>().join(", ");
    let kinds = [
        ("Agents", names(Kind::Agent)),
        ("People", names(Kind::Person)),
        ("Roles", names(Kind::Role)),
        ("Routines", checked.routines.join(", ")),
    ];
    let lines =
        kinds.iter().filter(|(_, names)| !names.is_empty()).map(|(kind, names)| format!("{kind}: {names}\n"));
    let actors: Value = team.actors().map(|actor| describe(actor)).collect();
    let data = json!({ "ok": true, "errors": [], "warnings": checked.warnings, "actors": actors, "routines": checked.routines });
    Ok(output.print(&(lines.collect::<String>() + "No mistakes found."), &data))
}

fn refuse(mistakes: &[Mistake], warnings: &[Mistake], output: Output) -> ExitCode {
    if output.json {
        output.print("", &json!({ "ok": false, "errors": mistakes, "warnings": warnings }));
    }
    Output { json: false }.fail(&mistake::list(mistakes))
}

/// How the definition was read.
fn describe(actor: &Actor) -> Value {
    let definition = &actor.definition;
    let mut described = json!({
        "name": actor.name,
        "kind": definition.kind(),
        "description": definition.description,
        "roles": definition.roles,
        "grants": definition.rules().map(|(_, rule)| rule).collect::<Vec<_>>(),
    });
    match definition.kind() {
        Kind::Agent => {
            described["manager"] = json!(definition.manager());
            described["models"] = json!(definition.models());
            described["interests"] =
                definition.interests().map(|(_, interest)| interest.to_string()).collect();
        }
        Kind::Person => {
            described["accounts"] =
                definition.accounts().map(|(channel, name)| format!("{channel}:{name}")).collect();
            described["reach"] = json!(definition.reach);
        }
        Kind::Role => {}
    }
    described
}
