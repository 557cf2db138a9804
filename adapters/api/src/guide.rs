//! How `steward connect` sets a channel up. The adapter knows the service; the core has the terminal, the
//! browser's way back and the files.

use std::collections::BTreeMap;
use std::fmt;

use async_trait::async_trait;
use serde_json::json;

use crate::{Fault, Needs, Secret};

#[async_trait]
pub trait Guide: Send + Sync {
    /// All that it may ask. Each can be answered ahead, by a flag.
    fn questions(&self) -> &'static [Question];

    /// It asks all that it must before it makes anything in the service.
    async fn lead(&self, interview: &mut dyn Interview, needs: &Needs) -> Result<Section, Fault>;
}

#[derive(Clone, Copy, Debug)]
pub struct Question {
    /// Starts with the channel: `github-owner`.
    pub flag: &'static str,
    pub text: &'static str,
}

/// Gives an answer in its one spelling, or says what is wrong with it.
pub type Reading<'a> = &'a (dyn Fn(&str) -> Result<String, String> + Sync);

#[async_trait]
pub trait Interview: Send {
    /// What people call the bot.
    fn name(&self) -> &str;

    fn say(&mut self, text: &str);

    /// The answer to a question that is too rare to be put, if its flag was given.
    fn given(&self, question: &Question, read: Reading<'_>) -> Result<Option<String>, Fault>;

    /// With a `usual` answer that is empty, it may be left blank.
    async fn ask(
        &mut self,
        question: &Question,
        usual: Option<&str>,
        read: Reading<'_>,
    ) -> Result<String, Fault>;

    /// Where a secret is to be found: in this variable, or in a file if the person types it now. Also its
    /// value, unless the variable is still to be set.
    async fn secret(&mut self, variable: &str, what: &str) -> Result<(Secret, Option<String>), Fault>;

    /// Puts a secret that the service gave into a private file of about this name.
    fn keep(&mut self, file: &str, secret: &str) -> Result<Secret, Fault>;

    /// Sends the person's browser on a trip, and gives the query that it comes back with. `plan` is told the
    /// loopback port to come back to, and the `state` to bring.
    async fn browse(
        &mut self,
        plan: &(dyn for<'s> Fn(u16, &'s str) -> Trip + Sync),
    ) -> Result<BTreeMap<String, String>, Fault>;
}

pub struct Trip {
    pub url: String,
    /// If there are any, the browser posts these fields.
    pub form: Vec<(&'static str, String)>,
}

/// A channel's part of `steward.toml`, and what goes with it.
#[derive(Default)]
pub struct Section {
    /// TOML, with no blank line.
    pub text: String,
    /// The places to count as the team's, each with its channel.
    pub team_places: Vec<String>,
    /// The account of whoever is setting it up.
    pub account: Option<String>,
    /// What is left for them to do.
    pub steps: Vec<String>,
}

impl Section {
    pub fn table(&mut self, name: &str) -> &mut Self {
        self.text += &format!("[{name}]\n");
        self
    }

    pub fn string(&mut self, key: &str, value: &str, comment: &str) -> &mut Self {
        // A string in JSON is one in TOML too.
        self.value(key, json!(value), comment)
    }

    pub fn secret(&mut self, key: &str, secret: &Secret, comment: &str) -> &mut Self {
        match secret {
            Secret::Text(text) => self.string(key, text, comment),
            Secret::Env { env } => self.value(key, format!("{{ env = {} }}", json!(env)), comment),
            Secret::File { file } => self.value(key, format!("{{ file = {} }}", json!(file)), comment),
        }
    }

    pub fn value(&mut self, key: &str, toml: impl fmt::Display, comment: &str) -> &mut Self {
        let comment = if comment.is_empty() { String::new() } else { format!("   # {comment}") };
        self.text += &format!("{key} = {toml}{comment}\n");
        self
    }
}
