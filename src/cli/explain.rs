//! `steward explain`: how something would be read, by the code that reads it for real.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use chrono::{DateTime, SecondsFormat, Utc};
use clap::Subcommand;
use serde_json::json;
use steward_api::{Message, Place, Risk};

use super::output::Output;
use crate::config::{self, Files, Sections, Settings};
use crate::domain::action::{Origin, Proposal};
use crate::domain::cron::{self, Cron};
use crate::domain::event::TERMINAL;
use crate::domain::gate::{self, Facts, Ruling};
use crate::domain::grant::Grant;
use crate::domain::id::GrantId;
use crate::domain::reading::{self, Reading};
use crate::domain::{mistake, wording};
use crate::node::Setup;
use crate::tools::Sealed;

const LARGEST: u64 = 64 << 20;

#[derive(Subcommand)]
pub enum Subject {
    /// Read a mail as a response to the request that its subject names
    #[cfg(feature = "email")]
    Email {
        /// A whole message, or - for standard input
        file: PathBuf,
    },
    /// Read a GitHub comment
    #[cfg(feature = "github")]
    Comment {
        /// Its body, or - for standard input
        file: PathBuf,
    },
    /// Show how the gate would rule by these files, and which line says so
    Can {
        /// An agent or a person
        actor: String,
        /// Such as github.merge
        tool: String,
        /// What the call is about, such as acme/api#42
        resource: Option<String>,
        /// The call's arguments as JSON, for grants that have a condition
        #[arg(long, default_value = "{}", value_parser = |text: &str| serde_json::from_str::<serde_json::Value>(text))]
        args: serde_json::Value,
        /// Who has asked the agent for it
        #[arg(long)]
        requester: Vec<String>,
        /// The task has read a stranger's words
        #[arg(long)]
        tainted: bool,
    },
    /// List the next runs of a crontab schedule
    Cron {
        /// Five fields, or a word such as @daily
        expression: String,
        /// An IANA zone
        #[arg(long, default_value = "UTC")]
        timezone: String,
        /// Start after this RFC 3339 time instead of now
        #[arg(long, value_name = "TIME")]
        after: Option<DateTime<Utc>>,
        /// How many to list
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(..=10_000))]
        count: u16,
    },
}

pub fn explain(subject: Subject, config: &Path, output: Output) -> Result<ExitCode> {
    let name = || match config.exists() {
        true => anyhow::Ok(Sections::read(config)?.parse::<Settings>()?.name),
        false => Ok(Settings::default().name),
    };
    match subject {
        #[cfg(feature = "email")]
        Subject::Email { file } => Ok(match steward_email::read_mail(&read(&file)?) {
            Ok(message) => show(&Message { handles: vec![format!("@{}", name()?)], ..message }, output),
            Err(why) => output
                .print(&format!("ignore: {why}"), &json!({ "reading": "ignore", "text": "", "why": why })),
        }),
        #[cfg(feature = "github")]
        Subject::Comment { file } => {
            let body = String::from_utf8(read(&file)?)
                .with_context(|| format!("{} is not UTF-8 text", file.display()))?;
            Ok(show(&steward_github::read_comment(&body, &name()?), output))
        }
        Subject::Can { actor, tool, resource, args, requester, tainted } => {
            let call = Proposal {
                actor: actor.to_lowercase(),
                tool,
                args,
                risk: Risk::Read,
                resources: Vec::from_iter(resource),
            };
            let (requesters, tainted_by) = (requester, tainted.then(|| "anyone".into()));
            can(
                config,
                call,
                Origin { requesters, tainted_by, ..Origin::at(Place::new(TERMINAL, "cli")) },
                output,
            )
        }
        Subject::Cron { expression, timezone, after, count } => {
            let cron: Cron = expression.parse().map_err(anyhow::Error::msg)?;
            let zone = cron::zone(&timezone).map_err(anyhow::Error::msg)?;
            let runs =
                std::iter::successors(Some(after.unwrap_or_else(Utc::now)), |at| cron.next_after(*at, zone));
            let runs: Vec<_> = runs.skip(1).take(count.into()).collect();
            let lines: Vec<_> = runs.iter().map(|at| wording::time(*at, zone)).collect();
            let next: Vec<_> = runs.iter().map(|at| at.to_rfc3339_opts(SecondsFormat::Secs, true)).collect();
            Ok(output.print(&lines.join("\n"), &json!({ "next": next })))
        }
    }
}

/// Grants that were given at run time, and what has been used of a limit, are in the database and not here.
fn can(file: &Path, call: Proposal, origin: Origin, output: Output) -> Result<ExitCode> {
    let setup = Setup::load(file, super::wiring::channels)?;
    let checked = config::check(&Files::read(&setup.agents_folder())?, &setup.around);
    anyhow::ensure!(checked.mistakes.is_empty(), "{}", mistake::list(&checked.mistakes));
    let team = Arc::new(checked.team);
    let actors = || team.actors().map(|actor| actor.name.as_str());
    anyhow::ensure!(team.kind(&call.actor).is_some(), "{}", mistake::unknown("actor", &call.actor, actors()));
    let call = as_proposed(file, &setup, call)?;

    let grants =
        team.actors().flat_map(|it| it.definition.rules().map(|(line, rule)| (&it.name, line, rule)));
    let grants =
        grants.zip(1..).map(|((holder, line, rule), id)| Grant::stated(GrantId(-id), holder, line, rule));
    let facts = Facts::new(Utc::now(), team.clone(), origin, grants.collect());
    let (ruling, why, of) = match gate::rule(&facts, call) {
        Ruling::Allow(permit) => ("allow", permit.basis().to_owned(), None),
        Ruling::Ask(ask) => ("ask", ask.basis, Some(wording::deciders(&team, &ask.terms.needs))),
        Ruling::Shadow => ("shadow", "it is above the agent's autonomy".into(), None),
        Ruling::Deny(why) => ("deny", why, None),
    };
    let heading = of.as_ref().map_or_else(|| ruling.into(), |of| format!("{ruling} {of}"));
    Ok(output.print(&format!("{heading}: {why}"), &json!({ "ruling": ruling, "why": why, "of": of })))
}

/// The call with the name, the risk and the resources that the gate would be given.
fn as_proposed(file: &Path, setup: &Setup, call: Proposal) -> Result<Proposal> {
    let name = call.tool.to_lowercase();
    let Some(spec) = setup.tools.spec(&name) else {
        // No server is asked, so any tool that one of them might list is taken to exist.
        let verb_of =
            |server: &str| name.strip_prefix(server)?.strip_prefix(['.', '_']).filter(|it| !it.is_empty());
        let learnt = setup.around.learnt.iter().find_map(|server| Some((server, verb_of(server)?)));
        let (server, verb) = learnt.with_context(|| {
            mistake::unknown("tool", &call.tool, setup.around.tools.iter().map(String::as_str))
        })?;
        anyhow::ensure!(call.resources.is_empty(), "a tool of {server} takes no resource; pass --args");
        let risk = super::wiring::learnt_risk(&Sections::read(file)?, server, verb)?;
        return Ok(Proposal { tool: format!("{server}.{verb}"), risk, resources: vec![verb.into()], ..call });
    };

    // A URL is ruled on in its one true spelling.
    let mut call = Proposal { tool: spec.name.clone(), risk: spec.risk, ..call };
    if let ([url], Some(tool)) = (&call.resources[..], setup.tools.outward(&call, Sealed::default()))
        && spec.schema["properties"]["url"].is_object()
        && let Some(args) = call.args.as_object_mut()
    {
        args.insert("url".into(), json!(url));
        let wanted = spec.schema["required"].as_array().into_iter().flatten().filter_map(|key| key.as_str());
        wanted.for_each(|key| _ = args.entry(key).or_insert(json!("")));
        call.resources = tool.resources(&call.args)?;
    }
    Ok(call)
}

fn show(message: &Message, output: Output) -> ExitCode {
    let mut data = json!({ "text": message.fresh });
    let (reading, why) = match reading::read(message) {
        Reading::Ignore => ("ignore".into(), Some("it is not addressed to the bot".to_owned())),
        Reading::Message { agent, undecided } => {
            data["agent"] = json!(agent);
            (
                "message".into(),
                undecided.map(|undecided| format!("it decides nothing, because {}", undecided.why)),
            )
        }
        Reading::Command(command) => {
            data["args"] = json!(command)["args"].take();
            (command.name(), None)
        }
    };
    (data["reading"], data["why"]) = (json!(reading), json!(why));
    let heading = why.map_or_else(|| reading.clone(), |why| format!("{reading}: {why}"));
    output.print(format!("{heading}\n{}", crate::domain::text::quote(&message.fresh)).trim_end(), &data)
}

fn read(file: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let size = match file == Path::new("-") {
        true => std::io::stdin().take(LARGEST + 1).read_to_end(&mut bytes),
        false => std::fs::File::open(file).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes)),
    };
    let size = size.with_context(|| format!("cannot read {}", file.display()))?;
    anyhow::ensure!(size as u64 <= LARGEST, "{} is larger than {} MiB", file.display(), LARGEST >> 20);
    Ok(bytes)
}
