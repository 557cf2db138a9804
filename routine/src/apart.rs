//! Runs a script in a process of its own. QuickJS cannot be interrupted within a built-in, such as a search of a
//! long text, so only the end of its process holds a script to a time.

use std::io::{self, Write};
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::{Answer, Ending, Script, TOO_SLOW};

const PART: &str = "--routine-engine";
const LONGEST: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
enum Job {
    Check,
    Replay { input: Value, answers: Vec<Answer> },
}

impl Script {
    /// As [`Self::replay`], within the time. An error is the machine's, and not the script's.
    pub fn replay_apart(&self, input: &Value, answers: Vec<Answer>) -> io::Result<Ending> {
        let ending = self.hand_over(Job::Replay { input: input.clone(), answers })?;
        Ok(ending.unwrap_or_else(|| Ending::Fails(TOO_SLOW.into())))
    }

    /// As [`Self::check`], within the time.
    pub fn check_apart(&self) -> io::Result<Result<(), (Option<usize>, String)>> {
        Ok(self.hand_over(Job::Check)?.unwrap_or_else(|| Err((Some(1), TOO_SLOW.into()))))
    }

    /// None if the time ran out.
    fn hand_over<T: DeserializeOwned>(&self, job: Job) -> io::Result<Option<T>> {
        let mut engine = Command::new("/proc/self/exe");
        let mut engine = engine.arg(PART).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let job = json!([self, job]).to_string();
        let sent = engine.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(job.as_bytes()));
        let output = engine.wait_with_output()?;
        match sent {
            Ok(()) if output.status.success() => Ok(serde_json::from_slice(&output.stdout)?),
            _ => Err(io::Error::other(format!("the engine for routines ended with {}", output.status))),
        }
    }
}

/// Plays the engine, if the arguments ask for that. A program that runs scripts apart calls this first.
pub fn helper() -> Option<ExitCode> {
    std::env::args_os().nth(1).filter(|part| part == PART)?;
    Some(serve().map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    ))
}

fn serve() -> io::Result<()> {
    let (script, job): (Script, Job) = serde_json::from_str(&io::read_to_string(io::stdin())?)?;
    let (done, outcome) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        done.send(match job {
            Job::Check => json!(script.check()),
            Job::Replay { input, answers } => json!(script.replay(&input, answers)),
        })
    })?;
    match outcome.recv_timeout(LONGEST) {
        Ok(outcome) => writeln!(io::stdout(), "{outcome}"),
        Err(RecvTimeoutError::Timeout) => writeln!(io::stdout(), "null"),
        Err(gone) => Err(io::Error::other(gone)),
    }
}
