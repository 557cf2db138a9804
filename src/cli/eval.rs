//! `steward eval`: records cases from the live database, and replays them far from it.

use std::num::{NonZeroU8, NonZeroUsize};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, Subcommand};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::output::Output;
use super::session::Session;
use super::wiring;
use crate::domain::id::TaskId;
use crate::eval::{self, Grade, Report, Suite};
use crate::node::Setup;
use crate::node::postgres::PrivatePostgres;
use crate::store::Scratch;

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    record: Option<Record>,
    /// Files, or folders of them; by default, evals/ beside --config
    cases: Vec<PathBuf>,
    /// Have every agent use this model of the configuration
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// A Postgres server to make throwaway databases on; by default, a private one in a temporary folder
    #[arg(long, value_name = "URL", env = "STEWARD_EVAL_DATABASE_URL", hide_env_values = true)]
    database: Option<String>,
    /// How many cases run at once
    #[arg(long, value_name = "N", default_value = "1")]
    jobs: NonZeroU8,
}

#[derive(Subcommand)]
enum Record {
    /// Write a task down as a case
    Record {
        /// Such as T-3
        task: TaskId,
        /// Where to write, or - for the standard output; by default, evals/AGENT/TASK.yaml
        file: Option<PathBuf>,
        /// Start this many events before its end
        #[arg(long, value_name = "N")]
        last: Option<NonZeroUsize>,
    },
}

pub async fn eval(options: Options, config: &Path, output: Output) -> Result<ExitCode> {
    let folder = config.with_file_name(eval::FOLDER);
    if let Some(Record::Record { task, file, last }) = options.record {
        let is_plain = options.model.is_none() && options.cases.is_empty();
        ensure!(is_plain, "`eval record` only writes a case; `--model` and cases are for running them");
        return Session::with(config, async |session| {
            let recording = eval::record(&session.runtime.ledger, task, last.map(Into::into)).await?;
            recording.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
            let usual = || folder.join(&recording.agent).join(format!("{task}.yaml").to_lowercase());
            write(&file.unwrap_or_else(usual), &recording.yaml, output)
        })
        .await;
    }
    let paths = if options.cases.is_empty() { vec![folder] } else { options.cases };
    let suite = Suite::load(&Setup::load(config, wiring::channels)?, &paths, options.model.as_deref())?;

    let interrupted = super::interruption()?;
    let (server, private) = match options.database.filter(|url| !url.trim().is_empty()) {
        Some(url) => (url.parse().context("the database's URL cannot be read")?, None),
        None => {
            // Under root, the server runs as another user, who has to pass through.
            let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
            std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o711))?;
            let postgres = PrivatePostgres::open(folder.path()).await;
            let postgres =
                postgres.context("a replay needs Postgres; install it, or name a server with --database")?;
            (postgres.options(), Some((postgres, folder)))
        }
    };
    let scratch = Scratch::on(server);
    let runs = stream::iter(0..suite.cases.len())
        .map(async |at| suite.run(at, Setup::load(config, wiring::channels)?, &scratch).await)
        .buffered(options.jobs.get().into())
        .inspect_ok(|report| _ = (!output.json).then(|| output.print(&report.text(), &json!(null))));
    let reports: Result<Vec<Report>> = tokio::select! {
        reports = runs.try_collect() => reports,
        () = interrupted => Err(anyhow!("interrupted")),
    };
    let swept = scratch.sweep().await;
    if let Some((postgres, _folder)) = private {
        postgres.close().await;
    }
    let reports = reports?;
    swept.map(|()| conclude(&reports, output))
}

fn write(file: &Path, yaml: &str, output: Output) -> Result<ExitCode> {
    if file == Path::new("-") {
        return Ok(output.print(yaml.trim_end(), &json!({ "case": yaml })));
    }
    ensure!(!file.exists(), "{} exists already, so nothing was written; name another file", file.display());
    let written =
        file.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(file, yaml));
    written.with_context(|| format!("cannot write {}", file.display()))?;
    if !eval::is_yaml(file) {
        eprintln!("warning: Its name does not end in .yaml, so it is run only when it is named.");
    }
    let text = format!("Wrote {0}. Check its `expect`, and then run: steward eval {0}", file.display());
    Ok(output.print(&text, &json!({ "written": file })))
}

fn conclude(reports: &[Report], output: Output) -> ExitCode {
    let count = |grade| reports.iter().filter(|report| report.result == grade).count();
    let [passed, regressed, broken] = [Grade::Passed, Grade::Regressed, Grade::Broken].map(count);
    let mut text = format!("\n{passed} passed, {regressed} regressed");
    text.extend((broken > 0).then(|| format!(", {broken} could not be run")));
    let is_ok = passed == reports.len();
    let data =
        json!({ "ok": is_ok, "passed": passed, "regressed": regressed, "broken": broken, "cases": reports });
    output.print(&(text + "."), &data);
    if is_ok { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
