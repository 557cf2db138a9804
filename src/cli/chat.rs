//! `steward chat`: commits each line as an event, and follows what is said in its place.

use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::json;
use steward_api::{Place, Post};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::output::Output;
use super::session::Session;
use crate::domain::action::Action;
use crate::domain::event::TERMINAL;
use crate::domain::id::ActionId;
use crate::domain::team::OPERATOR;
use crate::node::Node;

const BUSY_POLL: Duration = Duration::from_millis(30);
const IDLE_POLL: Duration = Duration::from_millis(500);
/// Work that is put off for longer than this does not keep a pipe open.
const PATIENCE: TimeDelta = TimeDelta::seconds(30);
/// A transaction may commit this long after the time that it wrote.
const OVERLAP: TimeDelta = TimeDelta::seconds(15);
const LONGEST_LINE: usize = 256 * 1024;

pub async fn chat(session: &Session, agent: Option<String>, output: Output) -> Result<ExitCode> {
    let interrupted = super::interruption()?;
    let place = Place::new(TERMINAL, agent.as_deref().unwrap_or("chat").to_lowercase());
    let since = session.runtime.store().begin("chat.open").await?.now;
    let mut chat = Chat { session, output, place, node: None, opened: since, since, shown: HashSet::new() };
    let outcome = tokio::select! {
        outcome = chat.converse(agent.as_deref()) => outcome,
        () = interrupted => Ok(ExitCode::SUCCESS),
    };
    if let Some(node) = chat.node {
        node.stop().await;
    }
    outcome
}

struct Chat<'a> {
    session: &'a Session,
    output: Output,
    place: Place,
    /// Its own, while no other is alive.
    node: Option<Node>,
    opened: DateTime<Utc>,
    since: DateTime<Utc>,
    shown: HashSet<ActionId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Work {
    Settled,
    /// It will go on, but not soon.
    PutOff,
    Busy,
}

impl Chat<'_> {
    async fn converse(&mut self, agent: Option<&str>) -> Result<ExitCode> {
        self.keep_a_node().await?;
        let team = self.session.runtime.store().begin("chat.open").await?.team;
        agent.map(|name| team.agent_named(name)).transpose().map_err(anyhow::Error::msg)?;
        let interactive = std::io::stdin().is_terminal();
        if interactive {
            eprintln!("Say something, or `help`. Ctrl-D leaves.");
        }

        let mut lines = BufReader::new(tokio::io::stdin()).split(b'\n');
        let (mut prompted, mut has_spoken) = (false, false);
        loop {
            let shown = self.shown.len();
            let work = self.follow().await?;
            prompted &= shown == self.shown.len();
            if interactive && work != Work::Busy && !std::mem::replace(&mut prompted, true) {
                eprint!("> ");
                std::io::stderr().flush()?;
            }
            // A pipe waits its turn, so that a script reads like a conversation. A person may cut in.
            let line = tokio::select! {
                line = lines.next_segment(), if interactive || !has_spoken || work != Work::Busy => line?,
                () = tokio::time::sleep(if work == Work::Busy { BUSY_POLL } else { IDLE_POLL }) => continue,
            };
            (prompted, has_spoken) = (false, true);
            let line = line.as_deref().map(String::from_utf8_lossy);
            match line.as_deref().map(|line| line.trim_start_matches('\u{feff}').trim()) {
                Some("") => {}
                Some(line) if line.len() > LONGEST_LINE => {
                    anyhow::bail!("a line may be up to {LONGEST_LINE} bytes")
                }
                Some(line) => self.say(line).await?,
                None if work == Work::PutOff && !interactive => {
                    anyhow::bail!(
                        "the work is put off for now, and goes on while a node runs; see `steward status`"
                    )
                }
                None => return Ok(ExitCode::SUCCESS),
            }
        }
    }

    async fn say(&self, line: &str) -> Result<()> {
        let runtime = &self.session.runtime;
        runtime.intake.chat(&self.place, &runtime.settings.name, line).await?;
        runtime.store().ring_others().await
    }

    async fn keep_a_node(&mut self) -> Result<()> {
        if self.node.is_none() && !self.session.has_node().await? {
            let runtime = &self.session.runtime;
            // A chat is of use even if its hooks cannot be served.
            let socket = match runtime.has_hooks() {
                true => {
                    Node::bind(runtime.settings.listen).await.inspect_err(|error| eprintln!("{error:#}")).ok()
                }
                false => None,
            };
            self.node = Some(Node::start(runtime.clone(), socket).await?);
        }
        Ok(())
    }

    /// Prints what has been said here or to the operator, and says whether more is about to be.
    async fn follow(&mut self) -> Result<Work> {
        self.keep_a_node().await?;
        let mut tx = self.session.runtime.store().begin("chat.follow").await?;
        let places = [&self.place, &Place::new(TERMINAL, OPERATOR)];
        // The state is read before the words, so that all that was said before it settled is printed.
        let work = match tx.activity_at(&places).await? {
            Some(due_at) if due_at <= tx.now + PATIENCE => Work::Busy,
            Some(_) => Work::PutOff,
            None => Work::Settled,
        };
        for action in tx.posts_at(&places, self.since).await? {
            if let Some(post) = crate::tools::post_in(&action.call).filter(|_| self.shown.insert(action.id)) {
                self.print(&action, &post);
            }
        }
        self.since = self.opened.max(tx.now - OVERLAP);
        Ok(work)
    }

    fn print(&self, action: &Action, post: &Post) {
        let speaker = post.speaker.as_deref().unwrap_or(&self.session.runtime.settings.name);
        let mut text = format!("{speaker}: {}", post.text);
        if let Some(card) = &post.card {
            let choices: Vec<_> =
                card.choices.iter().map(|choice| format!("`{choice} {}`", card.id)).collect();
            let how =
                if choices.is_empty() { format!("`answer {} TEXT`", card.id) } else { choices.join(" or ") };
            text.push_str(&format!("\n\nSay {how}."));
        }
        let card = post.card.as_ref().map(|card| &card.id);
        self.output.print(
            &text,
            &json!({ "action": action.id, "speaker": speaker, "text": post.text, "card": card }),
        );
    }
}
