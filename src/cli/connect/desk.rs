//! The person's side of an interview: their flags, their terminal and their folder of secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use serde_json::Value;
use steward_api::{Fault, Interview, Question, Reading, Secret, Trip};
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin};

use super::{Answers, browser};
use crate::cli::output::Output;

const SECRETS: &str = "secrets";

pub struct Desk {
    given: BTreeMap<&'static str, String>,
    read: Mutex<BTreeSet<&'static str>>,
    /// None if nobody is there to be asked.
    terminal: Option<Lines<BufReader<Stdin>>>,
    name: String,
    folder: PathBuf,
    steps: Vec<String>,
}

impl Desk {
    pub fn new(answers: Answers, output: Output) -> Self {
        let is_attended =
            answers.may_ask && !output.json && io::stdin().is_terminal() && io::stdout().is_terminal();
        let terminal = is_attended.then(|| BufReader::new(tokio::io::stdin()).lines());
        let (read, name, folder, steps) = Default::default();
        Self { given: answers.given, read, terminal, name, folder, steps }
    }

    pub fn is_attended(&self) -> bool {
        self.terminal.is_some()
    }

    /// Says which installation the next guide works for.
    pub fn sit_at(&mut self, name: &str, folder: &Path) {
        (self.name, self.folder) = (name.into(), folder.into());
    }

    /// The variables that are still to be set.
    pub fn take_steps(&mut self) -> Vec<String> {
        std::mem::take(&mut self.steps)
    }

    pub fn warn_of_unused(&self) {
        let read = self.read.lock().unwrap_or_else(PoisonError::into_inner);
        for flag in self.given.keys().filter(|flag| !read.contains(*flag)) {
            eprintln!("warning: with the other answers, --{flag} has no effect");
        }
    }

    async fn line(&mut self, prompt: &str) -> Result<String, Fault> {
        eprint!("{prompt}: ");
        let ended = || Fault::refused("the input ended before the question was answered");
        let line = self.terminal.as_mut().ok_or_else(ended)?.next_line().await.map_err(Fault::refused)?;
        Ok(line.ok_or_else(ended)?.trim().into())
    }

    /// A secret is never written over, since something may still depend on it.
    fn write_secret(&self, name: &str, secret: &str) -> io::Result<PathBuf> {
        let folder = self.folder.join(SECRETS);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        if !folder.join(".gitignore").exists() {
            fs::write(folder.join(".gitignore"), "*\n")?;
        }
        let mut names = std::iter::once(name.to_owned()).chain((2..).map(|count| format!("{count}-{name}")));
        let name = names.find(|name| !folder.join(name).exists()).unwrap_or_default();
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(folder.join(&name))?;
        file.write_all(secret.as_bytes()).and_then(|()| file.sync_all())?;
        Ok(Path::new(SECRETS).join(name))
    }
}

#[async_trait]
impl Interview for Desk {
    fn name(&self) -> &str {
        &self.name
    }

    fn say(&mut self, text: &str) {
        eprintln!("{}", Output { json: false }.line(text, &Value::Null));
    }

    fn given(&self, question: &Question, read: Reading<'_>) -> Result<Option<String>, Fault> {
        self.read.lock().unwrap_or_else(PoisonError::into_inner).insert(question.flag);
        let given = self.given.get(question.flag).map(|it| it.trim()).filter(|it| !it.is_empty());
        given.map(read).transpose().map_err(|why| Fault::Refused(format!("--{}: {why}", question.flag)))
    }

    async fn ask(
        &mut self,
        question: &Question,
        usual: Option<&str>,
        read: Reading<'_>,
    ) -> Result<String, Fault> {
        if let Some(given) = self.given(question, read)? {
            return Ok(given);
        }
        let prompt = match usual {
            Some("") => format!("{} (or leave it blank)", question.text),
            Some(usual) => format!("{} [{usual}]", question.text),
            None => question.text.into(),
        };
        loop {
            let typed = if self.is_attended() { self.line(&prompt).await? } else { String::new() };
            let answer = match (typed.as_str(), usual) {
                ("", Some("")) => Ok(String::new()),
                ("", Some(usual)) => read(usual),
                ("", None) => Err("this needs an answer".into()),
                (typed, _) => read(typed),
            };
            match answer {
                Ok(answer) => return Ok(answer),
                Err(why) if self.is_attended() => self.say(&format!("  {why}")),
                Err(_) => {
                    return Err(Fault::Refused(format!("--{} is needed: {}", question.flag, question.text)));
                }
            }
        }
    }

    async fn secret(&mut self, variable: &str, what: &str) -> Result<(Secret, Option<String>), Fault> {
        let by_variable = Secret::Env { env: variable.into() };
        if let Some(set) = std::env::var(variable).ok().filter(|value| !value.trim().is_empty()) {
            return Ok((by_variable, Some(set.trim().into())));
        }
        if self.is_attended() {
            let hidden = Unechoed::begin()?;
            let typed =
                self.line(&format!("{what} (not shown; or leave it blank to set {variable})")).await?;
            drop(hidden);
            if !typed.is_empty() {
                return Ok((self.keep(&variable.to_lowercase().replace('_', "-"), &typed)?, Some(typed)));
            }
        }
        self.steps.push(format!("Set {variable}: {}.", what[..1].to_lowercase() + &what[1..]));
        Ok((by_variable, None))
    }

    fn keep(&mut self, file: &str, secret: &str) -> Result<Secret, Fault> {
        let unwritten = |error| {
            Fault::Refused(format!(
                "cannot write {file} into {}: {error}",
                self.folder.join(SECRETS).display()
            ))
        };
        Ok(Secret::File { file: self.write_secret(file, secret).map_err(unwritten)? })
    }

    async fn browse(
        &mut self,
        plan: &(dyn for<'s> Fn(u16, &'s str) -> Trip + Sync),
    ) -> Result<BTreeMap<String, String>, Fault> {
        browser::travel(plan, self.terminal.as_mut())
            .await
            .map_err(|error| Fault::Refused(format!("{error:#}")))
    }
}

/// While it lasts, the terminal does not show what is typed.
struct Unechoed;

impl Unechoed {
    fn begin() -> Result<Self, Fault> {
        let hidden = std::process::Command::new("stty").arg("-echo").status().is_ok_and(|it| it.success());
        hidden
            .then(|| Self)
            .ok_or_else(|| Fault::refused("stty cannot hide what is typed; set the secret's variable"))
    }
}

impl Drop for Unechoed {
    fn drop(&mut self) {
        std::process::Command::new("stty").arg("echo").status().ok();
        eprintln!();
    }
}
