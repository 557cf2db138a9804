//! The database: whether it can be reached and used, and by whom it is.

use std::path::Path;
use std::process::ExitCode;

use chrono::{TimeDelta, Utc};
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection};
use steward_api::{Exam, Finding};

use crate::cli::session::{Session, database_url};
use crate::cli::wiring;
use crate::domain::team::Roster;
use crate::ledger::Ledger;
use crate::node::Setup;

const OLDEST_VERSION: u32 = 15;
/// GitHub takes an App's login only within a minute of its own time.
const MOST_DRIFT: TimeDelta = TimeDelta::seconds(30);
const URL_FIX: &str = "Set `database_url` or DATABASE_URL to postgres://USER:PASSWORD@HOST/DATABASE.";

/// Opens it as any command does, and lends `with` the ledger and the roster while it is open.
pub async fn examine(
    file: &Path,
    exam: &mut Exam,
    with: impl FnOnce(&Ledger, Roster),
) -> Result<(), Finding> {
    let url = Setup::load(file, wiring::channels).and_then(|mut setup| database_url(&mut setup));
    let url = url.map_err(Finding::fixed_by(URL_FIX))?;
    if let Some(url) = &url {
        server(url, exam).await?;
    }
    let opened = Session::with(file, async |session| {
        let mut tx = session.runtime.store().begin("doctor").await?;
        let (drift, nodes) = ((tx.now - Utc::now()).abs(), tx.live_nodes().await?);
        let which = if url.is_some() { "its schema" } else { "the private Postgres works, and its schema" };
        exam.pass(format!("{which} is up to date"));
        exam.pass(match nodes {
            0 => "no node is running; `steward run` starts one".into(),
            1 => "one node is running".into(),
            _ => format!("{nodes} nodes are running"),
        });
        if drift > MOST_DRIFT {
            let text = format!("its clock and this machine's are {} seconds apart", drift.num_seconds());
            exam.warn(text, "Have both keep time by NTP.");
        }
        with(&session.runtime.ledger, tx.team.roster.clone());
        Ok(ExitCode::SUCCESS)
    });
    let fix = match url {
        Some(_) => {
            "Make the user the owner of the database, connect past any pooler, and run the newest Steward that has used it."
        }
        None => "Install Postgres and let this user write to `data_dir`, or set `database_url`.",
    };
    opened.await.map(drop).map_err(|error| Finding::failure(format!("{error:#}"), fix))
}

async fn server(url: &str, exam: &mut Exam) -> Result<(), Finding> {
    let options: PgConnectOptions = url.parse().map_err(Finding::fixed_by(URL_FIX))?;
    let (host, port) = (options.get_host(), options.get_port());
    let unreached = |why: String| {
        let fix = "Start the server, or correct the host and port in the database's URL.";
        Finding::failure(format!("cannot connect to {host}:{port}: {why}"), fix)
    };
    let connection = match tokio::time::timeout(exam.patience, options.connect()).await {
        Ok(Ok(connection)) => connection,
        Ok(Err(sqlx::Error::Database(refusal))) => {
            let fix = match refusal.code().as_deref() {
                Some("3D000") => "Create it with `createdb`, owned by that user.",
                Some("53300") => "Raise `max_connections`: each node takes up to 13.",
                _ => "Correct the user and password in the database's URL, and let them in with pg_hba.conf.",
            };
            return Err(Finding::failure(refusal.message(), fix));
        }
        Ok(Err(error)) => return Err(unreached(error.to_string())),
        Err(_) => return Err(unreached("no answer".into())),
    };
    let version = connection.server_version_num().map(|number| number / 10_000);
    connection.close().await.ok();
    match version {
        Some(old) if old < OLDEST_VERSION => Err(Finding::failure(
            format!("the server is Postgres {old}"),
            format!("Use Postgres {OLDEST_VERSION} or newer."),
        )),
        _ => {
            let version = version.map(|it| format!(" {it}")).unwrap_or_default();
            exam.pass(format!("Postgres{version} answers at {host}:{port}"));
            Ok(())
        }
    }
}
