//! The process that holds the people's keys.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::support::server;

pub struct Nio {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Nio {
    /// Returns once each person's device has published its keys.
    pub async fn start(homeserver: &str, logins: &Value) -> Self {
        let mut command = Command::new(server("MATRIX_PYTHON"));
        command.args(["-c", include_str!("people.py"), homeserver, &logins.to_string()]);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut nio = Self { answers: BufReader::new(child.stdout.take().unwrap()).lines(), child };
        nio.answer().await;
        nio
    }

    pub async fn ask(&mut self, who: &str, verb: &str, arguments: Value) -> Value {
        let line = format!("{}\n", json!([who, verb, arguments]));
        self.child.stdin.as_mut().unwrap().write_all(line.as_bytes()).await.unwrap();
        self.answer().await
    }

    async fn answer(&mut self) -> Value {
        serde_json::from_str(&self.answers.next_line().await.unwrap().expect("matrix-nio failed")).unwrap()
    }
}
