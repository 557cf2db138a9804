//! `steward reference`: what this build has, as Markdown. The pages in `docs/reference` are its output.

mod keys;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;
use serde_json::{Value, json};
use steward_api::Spec;

use super::output::Output;
use super::schema::{self, Format};
use super::{template, wiring};
use crate::config::{Sections, Surroundings};
use crate::domain::command::Command;
use crate::domain::{gate, reading};
use crate::node::Setup;

#[derive(Clone, Copy, ValueEnum)]
pub enum Topic {
    Commands,
    Tools,
    Events,
    Settings,
    Definitions,
}

pub fn reference(topic: Topic, output: Output) -> Result<ExitCode> {
    let (title, body) = match topic {
        Topic::Commands => ("Commands", commands()),
        Topic::Tools => ("Tools", tools(&with_every_channel()?.specs)),
        Topic::Events => ("Events", events(&with_every_channel()?.events)),
        Topic::Settings => ("Settings", keys::settings(&schema::of(Format::Settings))),
        Topic::Definitions => ("Definitions", keys::definitions(&schema::of(Format::Definition))),
    };
    let page = format!(
        "# {title}\n\n`steward reference {}` prints this page.\n\n{}",
        title.to_lowercase(),
        body.trim_end()
    );
    Ok(output.print(&page, &json!({ "markdown": page })))
}

fn with_every_channel() -> Result<Surroundings> {
    let sections =
        Vec::from_iter(wiring::guides().into_iter().map(|(channel, _)| channel).chain(["webhooks"]));
    let text = template::with(&sections).replace("[webhooks.alerts]", "[webhooks.NAME]");
    Ok(Setup::new(Sections::new(Path::new("steward.toml"), &text), wiring::channels)?.around)
}

fn commands() -> String {
    let spoken = reading::verbs().zip(reading::USAGE).map(|(verb, (usage, purpose))| {
        let forms = Vec::from_iter(usage.split(" | ").map(|form| format!("`{form}`")));
        let tools = Command::specs().iter().filter(|spec| Command::verbs_of(&spec.name).contains(&verb));
        let tools = Vec::from_iter(tools.map(|spec| format!("`{}`", spec.name)));
        vec![forms.join(", "), purpose[..1].to_uppercase() + &purpose[1..], tools.join(", ")]
    });
    let mut page = format!(
        "## In every channel\n\n{}\n## On the command line only\n\n",
        table(&["Command", "Does", "As [tools](tools.md#behind-commands)"], spoken)
    );
    let whole = super::own_verbs();
    page += &*format!("Every command takes:\n\n{}\n", arguments(whole.get_arguments()));
    let (all, mut groups) = (super::all_verbs(), BTreeMap::new());
    let has_more = |verb: &&clap::Command| {
        whole.find_subcommand(verb.get_name()).is_some()
            || verb.get_after_help().is_some()
            || verb.get_arguments().any(|it| !it.is_hide_set())
    };
    all.get_subcommands().filter(has_more).for_each(|verb| describe(verb, "steward", &mut groups, &mut page));
    page
}

/// `groups` has each heading of arguments that was listed, with the command that it was listed for.
fn describe(verb: &clap::Command, above: &str, groups: &mut BTreeMap<String, String>, page: &mut String) {
    let name = format!("{above} {}", verb.get_name());
    let about = verb.get_about().map(ToString::to_string).unwrap_or_default();
    let more = verb.get_after_help().map(|more| format!(" {more}")).unwrap_or_default();
    *page += &*format!("### `{name}`\n\n{about}.{more}\n\n");
    let mut by_heading: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for argument in verb.get_arguments().filter(|it| !it.is_hide_set()) {
        by_heading.entry(argument.get_help_heading()).or_default().push(argument);
    }
    for (heading, listed) in by_heading {
        let first = heading.map(|it| (it, &*groups.entry(it.into()).or_insert_with(|| name.clone())));
        *page += &*match first {
            None => format!("{}\n", arguments(listed)),
            Some((heading, first)) if *first == name => format!("{heading}:\n\n{}\n", arguments(listed)),
            Some((heading, first)) => format!("{heading} are as for `{first}`.\n\n"),
        };
    }
    verb.get_subcommands().for_each(|inner| describe(inner, &name, groups, page));
}

fn arguments<'a>(listed: impl IntoIterator<Item = &'a clap::Arg>) -> String {
    let rows = listed.into_iter().map(|argument| {
        let takes_value = argument.get_action().takes_values();
        let choices =
            Vec::from_iter(argument.get_possible_values().iter().map(|it| it.get_name().to_owned()));
        let value = match argument.get_value_names() {
            _ if !choices.is_empty() => choices.join("|"),
            Some([name, ..]) => name.to_string(),
            _ => argument.get_id().as_str().to_uppercase(),
        };
        let written = match argument.get_long() {
            Some(flag) if takes_value => format!("--{flag} {value}"),
            Some(flag) => format!("--{flag}"),
            None if argument.is_required_set() => value,
            None => format!("[{value}]"),
        };
        let mut meaning = argument.get_help().map(ToString::to_string).unwrap_or_default();
        if let (true, [usual]) = (takes_value, argument.get_default_values()) {
            meaning +=
                &*format!("{}by default, `{}`", if meaning.is_empty() { "" } else { "; " }, usual.display());
        }
        vec![format!("`{written}`"), meaning]
    });
    table(&["Argument", "Meaning"], rows)
}

fn tools(specs: &BTreeMap<String, Spec>) -> String {
    let is_command = |name: &str| Command::specs().iter().any(|spec| spec.name == name);
    let channels = Vec::from_iter(wiring::guides().into_iter().map(|(channel, _)| channel));
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for spec in specs.values() {
        let family = spec.name.split('.').next().unwrap_or_default();
        let heading = match family {
            _ if gate::of_agents(&spec.name) => (0, "Every agent's own, with no grant".into()),
            _ if is_command(&spec.name) => (3, "Behind commands".into()),
            _ if channels.contains(&family) => (2, format!("With `[{family}]`")),
            _ => (1, "Built in".into()),
        };
        let undo = if spec.undoable { " It can be undone." } else { "" };
        let row = vec![
            format!("`{}`", spec.name),
            parameters(&spec.schema),
            spec.risk.as_str().into(),
            format!("{}{undo}", spec.description),
        ];
        groups.entry(heading).or_default().push(row);
    }
    let groups = groups.into_iter().map(|((_, heading), rows): ((u8, String), _)| {
        format!("## {heading}\n\n{}\n", table(&["Tool", "Arguments", "Risk", "What a model is told"], rows))
    });
    "An argument with `?` may be left out. MCP servers and routines add tools of their own.\n\n".to_owned()
        + &*String::from_iter(groups)
}

fn parameters(schema: &Value) -> String {
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name));
    let each = schema["properties"].as_object().into_iter().flatten().map(|(name, value)| {
        let choices = keys::choices(value);
        let choices = if choices.is_empty() { String::new() } else { format!(" ({})", choices.join(", ")) };
        format!("`{name}{}`{choices}", if is_required(name) { "" } else { "?" })
    });
    Vec::from_iter(each).join(", ")
}

/// Kinds that differ only in their last word, and are described alike, share a row.
fn events(kinds: &BTreeMap<String, String>) -> String {
    let mut rows: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (kind, about) in kinds {
        let (stem, last) = kind.rsplit_once('.').unwrap_or_default();
        rows.entry((stem, about)).or_default().push(last);
    }
    let rows = rows
        .into_iter()
        .map(|((stem, about), ends)| vec![format!("`{stem}.{}`", ends.join("`, `.")), about.clone()]);
    let rows = BTreeSet::from_iter(rows);
    format!(
        "An interest names these, or `mention` for whatever is said to Steward. A GitHub event's data is its webhook's \
         payload.\n\n{}",
        table(&["Kind", "When and how it comes"], rows)
    )
}

fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let line = |cells: Vec<String>| {
        let cells = cells.iter().map(|cell| cell.replace('|', "\\|").replace('\n', " "));
        format!("| {} |\n", Vec::from_iter(cells).join(" | ")).replace("|  |", "| |")
    };
    let head = format!("| {} |\n|{}\n", headings.join(" | "), "---|".repeat(headings.len()));
    head + &*String::from_iter(rows.into_iter().map(line))
}
