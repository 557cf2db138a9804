//! Arguments and wiring: the only code that names an adapter.

mod chat;
mod check;
mod explain;
mod init;
mod output;
mod session;
mod wiring;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use serde_json::json;
use tracing_subscriber::EnvFilter;

use self::output::Output;
use self::session::Session;
use crate::node::{Node, Offered};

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
    /// Write a configuration and a starter agent
    Init(init::Options),
    /// Check the configuration and the definitions
    Check,
    /// Run a node until it is stopped
    Run,
    /// Talk to an agent, from a terminal or a pipe
    Chat { agent: Option<String> },
    /// Put these definitions in force, even if they were superseded
    Publish,
    /// Show how a mail, a comment or a schedule would be read
    #[command(subcommand)]
    Explain(explain::Subject),
    /// List the commands that work in every channel
    Help,
    /// What is running, waiting or in doubt: status [AGENT]
    Status(Words),
    /// What waits for you
    Inbox(Words),
    /// Approve a request: approve A-17
    Approve(Words),
    /// Deny a request: deny A-17 [REASON]
    Deny(Words),
    /// Stop a task: stop T-3
    Stop(Words),
    /// Settle an unknown outcome: resolve X-9 done|not-done
    Resolve(Words),
    /// How it came about: why T-3|X-9|A-17
    Why(Words),
    /// Have an agent look now: wake AGENT[: NOTE]
    Wake(Words),
    /// Set a reminder: remind me|NAME WHEN to TEXT
    Remind(Words),
    /// What is due when: schedules [cancel S-3]
    Schedules(Words),
    /// Answer an agent's question: answer X-9 TEXT
    Answer(Words),
    /// Your roles and grants
    Whoami(Words),
}

/// The same words as in any channel, read by the same grammar.
#[derive(Args)]
struct Words {
    words: Vec<String>,
}

/// Runs the `steward` command line.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let level = if matches!(cli.verb, Verb::Run) {
        "error,steward=info"
    } else {
        "error,steward::node=warn,steward::node::dispatch=error"
    };
    let filter = EnvFilter::try_from_env("STEWARD_LOG").unwrap_or_else(|_| EnvFilter::new(level));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    logs.with_ansi(std::io::stderr().is_terminal()).with_writer(std::io::stderr).init();
    // It fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    let output = Output { json: cli.json };
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run(cli, output));
        // Reading the terminal cannot be interrupted, so it is not waited for.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| output.fail(&format!("{error:#}")))
}

async fn run(cli: Cli, output: Output) -> Result<ExitCode> {
    let config = &cli.config;
    let (name, Words { words }) = match cli.verb {
        Verb::Init(options) => return init::init(options, config, output),
        Verb::Check => return check::check(config, output),
        Verb::Explain(subject) => return explain::explain(subject, config, output),
        Verb::Help => return Ok(help(output)),
        Verb::Run => return Session::with(config, serve).await,
        Verb::Chat { agent } => {
            return Session::with(config, async |it| chat::chat(it, agent, output).await).await;
        }
        Verb::Publish => return Session::with(config, async |it| publish(it, output).await).await,
        Verb::Status(words) => ("status", words),
        Verb::Inbox(words) => ("inbox", words),
        Verb::Approve(words) => ("approve", words),
        Verb::Deny(words) => ("deny", words),
        Verb::Stop(words) => ("stop", words),
        Verb::Resolve(words) => ("resolve", words),
        Verb::Why(words) => ("why", words),
        Verb::Answer(words) => ("answer", words),
        Verb::Whoami(words) => ("whoami", words),
        Verb::Wake(words) => ("wake", words),
        Verb::Remind(words) => ("remind", words),
        Verb::Schedules(words) => ("schedules", words),
    };
    let words = format!("{name} {}", words.join(" "));
    let command = crate::domain::reading::command(&words).map_err(anyhow::Error::msg)?;
    Session::with(config, async |session| session.command(words.trim(), &command, output).await).await
}

fn help(output: Output) -> ExitCode {
    let help = crate::domain::wording::HELP;
    output.print(
        &format!("{help}\n\n`steward --help` lists what only the command line has."),
        &json!({ "help": help }),
    )
}

async fn serve(session: &Session) -> Result<ExitCode> {
    let interrupted = interruption()?;
    let socket = Node::bind(session.runtime.settings.listen).await?;
    let address = socket.local_addr()?;
    let node = Node::start(session.runtime.clone(), Some(socket)).await?;
    tracing::info!("ready on http://{address}");
    interrupted.await;
    tracing::info!("stopping");
    node.stop().await;
    Ok(ExitCode::SUCCESS)
}

async fn publish(session: &Session, output: Output) -> Result<ExitCode> {
    match session.runtime.offer(&session.runtime.read_files()?, true).await? {
        Offered::InForce(set) => {
            Ok(output
                .print(&format!("These definitions are in force, as set {set}."), &json!({ "set": set })))
        }
        Offered::Broken(mistakes) => anyhow::bail!("{}", crate::domain::mistake::list(&mistakes)),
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
