//! A command that is watched and answered while it runs.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

pub struct Terminal {
    child: Child,
    shown: Vec<u8>,
    /// How much of that has been waited for.
    seen: usize,
}

impl Terminal {
    /// Runs `steward` with these words on a real terminal, which `script` makes.
    pub fn open(folder: &Path, words: &str) -> Self {
        let mut command = Command::new("script");
        Self::start(command.args(["-qec", &format!("\"$STEWARD\" {words}"), "/dev/null"]), folder, &[])
    }

    /// Runs it with nobody to ask.
    pub fn unattended(folder: &Path, words: &str, variables: &[(&str, &str)]) -> Self {
        Self::start(
            Command::new("sh").args(["-c", &format!("exec \"$STEWARD\" {words} 2>&1")]),
            folder,
            variables,
        )
    }

    fn start(command: &mut Command, folder: &Path, variables: &[(&str, &str)]) -> Self {
        command.current_dir(folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("STEWARD", env!("CARGO_BIN_EXE_steward")).envs(variables.iter().copied());
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        Self { child, shown: Vec::new(), seen: 0 }
    }

    async fn read(&mut self) -> bool {
        let reading = self.child.stdout.as_mut().unwrap().read_buf(&mut self.shown);
        let read = tokio::time::timeout(Duration::from_secs(60), reading).await;
        read.unwrap_or_else(|_| panic!("it is stuck after:\n{}", String::from_utf8_lossy(&self.shown)))
            .unwrap()
            > 0
    }

    /// Waits for new output that matches, and gives the pattern's last group.
    pub async fn shows(&mut self, pattern: &str) -> String {
        let regex = regex::bytes::Regex::new(pattern).unwrap();
        loop {
            if let Some(found) = regex.captures(&self.shown[self.seen..]) {
                let last = String::from_utf8_lossy(&found[found.len() - 1]).into();
                self.seen += found.get(0).unwrap().end();
                return last;
            }
            assert!(
                self.read().await,
                "it ended without {pattern:?}:\n{}",
                String::from_utf8_lossy(&self.shown)
            );
        }
    }

    /// Waits for the question that has these words, and types a line.
    pub async fn answer(&mut self, question: &str, line: &str) -> &mut Self {
        self.shows(&format!("(?m){}.*: $", regex::escape(question))).await;
        self.types(line).await;
        self
    }

    pub async fn types(&mut self, line: &str) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    /// The address that it wants a browser to open.
    pub async fn link(&mut self) -> String {
        self.shows(r"in a browser:\s+(\S+)\s").await
    }

    /// Whether it succeeded, and all that it showed.
    pub async fn end(mut self) -> (bool, String) {
        while self.read().await {}
        (self.child.wait().await.unwrap().success(), String::from_utf8_lossy(&self.shown).replace('\r', ""))
    }
}
