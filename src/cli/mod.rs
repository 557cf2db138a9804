//! Arguments and wiring: the only code that names an adapter.

mod archive;
mod audit;
mod backup;
mod chat;
mod check;
mod connect;
mod doctor;
mod eval;
mod explain;
mod init;
mod memory;
mod output;
mod reference;
mod reports;
mod routines;
mod schema;
mod session;
mod template;
mod token;
mod wiring;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};
use serde_json::json;

use self::output::Output;
use self::session::Session;
use crate::domain::command::Command;
use crate::domain::{mistake, reading, wording};
use crate::node::{Node, Offered};
use crate::telemetry::{Exporter, logs};

/// AI agents that stay, in your team's GitHub, email, Matrix and Discord.
#[derive(Parser)]
#[command(name = "steward", version, disable_help_subcommand = true)]
struct Cli {
    /// The configuration file
    #[arg(long, global = true, value_name = "FILE", env = "STEWARD_CONFIG", default_value = "steward.toml")]
    config: PathBuf,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Write a configuration and the agents to start with, asking at a terminal for what no flag says
    Init(init::Options),
    /// Set a channel up, and add it to the configuration
    Connect(connect::Options),
    /// Check the configuration and the definitions, with no database or network
    Check,
    /// Try the database, the models, the channels and the sandbox, and say how to mend what fails
    Doctor(doctor::Options),
    /// Run a node until it is stopped
    Run,
    /// Talk to an agent, from a terminal or a pipe
    Chat {
        /// Whom to talk to, if there are several
        agent: Option<String>,
    },
    /// Put these definitions in force, even if they were superseded
    Publish,
    /// List, export or verify the record of all that was ruled, decided, done and changed
    Audit(audit::Options),
    /// Write the database and the channels' keys to one file, while nodes run or not
    Backup {
        /// Where to write it, or - for the standard output
        file: PathBuf,
    },
    /// Fill a new database from a backup, and hold all that may have been done since
    Restore(backup::Restore),
    /// Make and revoke the tokens with which other programs run commands over HTTP
    #[command(subcommand)]
    Token(token::Verb),
    /// Replay cases against the definitions in the files, or record a task as one
    Eval(eval::Options),
    /// Show how a mail, a comment or a schedule would be read, or a call ruled on
    #[command(subcommand)]
    Explain(explain::Subject),
    /// Print the reference of this build
    Reference {
        /// Which page
        topic: reference::Topic,
    },
    /// Print the JSON Schema of a file format, for an editor
    Schema {
        /// steward.toml, or the YAML at the top of a file in agents/
        format: schema::Format,
    },
    /// Print the script with which a shell completes these commands
    Completions {
        /// Which shell
        shell: clap_complete::Shell,
    },
    /// Any command that works in every channel, read by the same grammar.
    #[command(skip)]
    Command(Vec<String>, Form),
}

/// How the answer to a command is given.
enum Form {
    Once,
    Watched,
    /// As a page, perhaps in a file.
    Html(Option<PathBuf>),
}

/// What only the command line has.
fn own_verbs() -> clap::Command {
    Cli::command()
}

/// Those, and the commands of every channel.
fn all_verbs() -> clap::Command {
    let words = || Arg::new("words").num_args(0..);
    let commands = reading::verbs().zip(reading::USAGE).map(|(verb, (usage, purpose))| {
        let flag = |name| Arg::new(name).long(name).action(ArgAction::SetTrue);
        let option = match verb {
            "resume" => Some(flag("skip").help("Drop the events that waited")),
            "status" => Some(flag("watch").help("Follow it until interrupted")),
            "why" => {
                let html = Arg::new("html").long("html").value_name("FILE").num_args(0..=1);
                Some(html.help("Write a timeline as one page, to the file or the standard output"))
            }
            _ => None,
        };
        let more = match verb {
            "memory" => Some("`memory import FILE` and `memory export [FILE]` read and write JSON Lines."),
            "routines" => Some("`routines export [NAME…]` writes routines as files beside the agents."),
            _ => None,
        };
        clap::Command::new(verb)
            .about(purpose[..1].to_uppercase() + &purpose[1..])
            .after_help(more)
            .override_usage(format!("steward {usage}"))
            .arg(words().hide(true))
            .args(option)
    });
    own_verbs().subcommands(commands)
}

fn help_for(verb: &str) -> Option<String> {
    let mut verbs = all_verbs();
    verbs.build();
    Some(verbs.find_subcommand_mut(verb)?.render_help().to_string())
}

fn arguments() -> Cli {
    let matches = all_verbs().get_matches();
    match matches.subcommand().filter(|(verb, _)| reading::verbs().any(|known| known == *verb)) {
        Some((verb, rest)) => {
            let mut words: Vec<String> = rest.get_many("words").into_iter().flatten().cloned().collect();
            words.extend((verb == "resume" && rest.get_flag("skip")).then(|| "--skip".into()));
            let form = match verb {
                "status" if rest.get_flag("watch") => Form::Watched,
                "why" if rest.contains_id("html") => {
                    // In `why --html T-3`, that is no file.
                    let mut file = rest.get_one::<String>("html").cloned();
                    words.extend(file.take_if(|_| words.is_empty()));
                    Form::Html(file.map(PathBuf::from))
                }
                _ => Form::Once,
            };
            words.insert(0, verb.into());
            let config = rest.get_one::<PathBuf>("config").cloned().unwrap_or_default();
            Cli { config, json: rest.get_flag("json"), verb: Verb::Command(words, form) }
        }
        None => Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()),
    }
}

/// Runs the `steward` command line.
pub fn main() -> ExitCode {
    let cli = arguments();
    let own = if matches!(cli.verb, Verb::Run) {
        "steward=info"
    } else {
        "steward::node=warn,steward::node::dispatch=error"
    };
    // matrix-sdk logs an error for each 404 that it expects. The adapter reports what really fails.
    let level = format!("error,matrix_sdk::http_client=off,{own}");
    let output = Output { json: cli.json };
    if let Err(error) = logs::start(&level) {
        return output.fail(&format!("{error:#}"));
    }
    // It fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    // Unoptimised, the ledger's futures outgrow the usual stack.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(16 << 20).build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(async {
            // A replay's spans would pass for those of real work.
            let exporter = if matches!(cli.verb, Verb::Eval(_)) { None } else { Exporter::start() };
            let outcome = run(cli, output).await;
            if let Some(exporter) = exporter {
                exporter.finish().await;
            }
            outcome
        });
        // Reading the terminal cannot be interrupted, so it is not waited for.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| output.fail(&format!("{error:#}")))
}

async fn run(cli: Cli, output: Output) -> Result<ExitCode> {
    let config = &cli.config;
    match cli.verb {
        Verb::Init(options) => Box::pin(init::init(options, config, output)).await,
        Verb::Connect(options) => Box::pin(connect::run(options, config, output)).await,
        Verb::Doctor(options) => Box::pin(doctor::doctor(options, config, output)).await,
        Verb::Reference { topic } => reference::reference(topic, output),
        Verb::Schema { format } => {
            let schema = schema::of(format);
            Ok(output.print(&format!("{schema:#}"), &schema))
        }
        Verb::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut all_verbs(), "steward", &mut script);
            let script = String::from_utf8(script)?;
            Ok(output.print(script.trim_end(), &json!({ "script": script })))
        }
        Verb::Eval(options) => Box::pin(eval::eval(options, config, output)).await,
        Verb::Check => check::check(config, output),
        Verb::Explain(subject) => explain::explain(subject, config, output),
        Verb::Run => Session::with(config, serve).await,
        Verb::Chat { agent } => Session::with(config, async |it| chat::chat(it, agent, output).await).await,
        Verb::Audit(options) => Session::with(config, async |it| audit::run(it, options, output).await).await,
        Verb::Backup { file } => Box::pin(backup::backup(config, &file, output)).await,
        Verb::Restore(options) => Box::pin(backup::restore(options, config, output)).await,
        Verb::Token(verb) => Session::with(config, async |it| token::run(it, verb, output).await).await,
        Verb::Publish => Session::with(config, async |it| publish(it, output).await).await,
        Verb::Command(words, form) => {
            match Vec::from_iter(words.iter().map(String::as_str))[..] {
                ["help", verb] if let Some(help) = help_for(verb) => {
                    return Ok(output.print(help.trim_end(), &json!({ "help": help })));
                }
                ["memory", "import", file] => return memory::import(config, file, output).await,
                ["memory", "import"] => {
                    anyhow::bail!("usage: memory import FILE (JSON Lines, or - for the standard input)")
                }
                ["memory", "export", ref file @ ..] if file.len() < 2 => {
                    return Session::with(config, async |it| {
                        memory::export(it, file.first().copied(), output).await
                    })
                    .await;
                }
                ["routines", "export", ref names @ ..] => {
                    return Session::with(config, async |it| routines::export(it, names, output).await).await;
                }
                _ => {}
            }
            let words = crate::domain::token::blotted(words.join(" "));
            match reading::command(&words).map_err(anyhow::Error::msg)? {
                Command::Help {} => {
                    let text = format!(
                        "{}\n\n`steward --help` lists what only the command line has.",
                        wording::help()
                    );
                    Ok(output.print(&text, &json!({ "help": wording::help() })))
                }
                Command::FindRoutines {} => {
                    Session::with(config, async |it| routines::find(it, output).await).await
                }
                command => {
                    Session::with(config, async |it| match (form, &command) {
                        (Form::Watched, Command::Status { agent, only }) => {
                            reports::watch(it, agent.as_deref(), *only, output).await
                        }
                        (Form::Watched, _) => anyhow::bail!("`--watch` goes with `status [AGENT] [TOPIC]`"),
                        (Form::Html(file), _) => {
                            reports::page(it, &words, &command, file.as_deref(), output).await
                        }
                        (Form::Once, _) => it.command(&words, &command, output).await,
                    })
                    .await
                }
            }
        }
    }
}

async fn serve(session: &Session) -> Result<ExitCode> {
    let interrupted = interruption()?;
    let socket = Node::bind(session.runtime.settings.listen).await?;
    let address = socket.local_addr()?;
    let node = Node::start(session.runtime.clone(), Some(socket)).await?;
    tracing::info!("ready on http://{address}");
    let outcome = tokio::select! {
        () = interrupted => Ok(ExitCode::SUCCESS),
        why = session.runtime.store().outgrown() => Err(why),
    };
    tracing::info!("stopping");
    node.stop().await;
    outcome
}

async fn publish(session: &Session, output: Output) -> Result<ExitCode> {
    match session.runtime.offer(&session.runtime.read_files()?, true).await? {
        Offered::InForce(set) => {
            Ok(output
                .print(&format!("These definitions are in force, as set {set}."), &json!({ "set": set })))
        }
        Offered::Broken(mistakes) => anyhow::bail!("{}", mistake::list(&mistakes)),
        Offered::Superseded => anyhow::bail!("these definitions were superseded"),
    }
}

/// Completes on Ctrl-C or SIGTERM, which are caught from this call on.
fn interruption() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
