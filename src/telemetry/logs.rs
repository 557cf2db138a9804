//! One line on standard error for each `tracing` event, with the ids of its [`Scope`] and with no secret.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::io::Write;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context as _, Result, bail};
use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};
use steward_api::Credential;
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

use super::Scope;
use crate::domain::text::{Cleaner, cut, one_line};

const LONGEST: usize = 8192;

/// The credentials in force, which are read again for each line, and what earlier ones were.
static SECRETS: Mutex<(Vec<Credential>, BTreeSet<String>)> = Mutex::new((Vec::new(), BTreeSet::new()));

/// Starts to log, with `usual` as the filter unless the environment has one.
pub fn start(usual: &str) -> Result<()> {
    let variable = |name| std::env::var(name).ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
    let json = match variable("STEWARD_LOG_FORMAT").map(|it| it.to_lowercase()).as_deref() {
        None | Some("text") => false,
        Some("json") => true,
        Some(other) => bail!("STEWARD_LOG_FORMAT is `text` or `json`, and not `{other}`"),
    };
    let filter = EnvFilter::try_new(variable("STEWARD_LOG").as_deref().unwrap_or(usual))
        .context("STEWARD_LOG is not a filter such as `steward=debug`")?;
    Ok(tracing_subscriber::registry().with(filter).with(Lines { json }).try_init()?)
}

/// Keeps these out of the log from now on. Earlier ones stay out, since work under way may still use them.
pub fn conceal(credentials: &[Credential]) {
    SECRETS.lock().unwrap_or_else(PoisonError::into_inner).0 = credentials.into();
    cleaner();
}

fn cleaner() -> Cleaner {
    let (credentials, known) = &mut *SECRETS.lock().unwrap_or_else(PoisonError::into_inner);
    known.extend(credentials.iter().filter_map(|credential| credential.reveal().ok()));
    Cleaner::new(known.iter().cloned())
}

struct Lines {
    json: bool,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields { cleaner: cleaner(), message: String::new(), others: Vec::new() };
        event.record(&mut fields);
        for (name, id) in Scope::current().ids() {
            if fields.others.iter().all(|(known, _)| *known != name) {
                fields.text(name, id);
            }
        }
        let (time, about) = (Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true), event.metadata());
        let line = if self.json {
            let level = about.level().as_str().to_lowercase();
            let mut line =
                json!({ "time": time, "level": level, "target": about.target(), "message": fields.message });
            for (name, value) in fields.others {
                if line[name].is_null() {
                    line[name] = value;
                }
            }
            line.to_string()
        } else {
            let others = fields.others.iter().map(|(name, value)| match value.as_str() {
                Some(word) if is_bare(word) => format!(" {name}={word}"),
                _ => format!(" {name}={value}"),
            });
            one_line(&format!("{time} {:>5} {}{}", about.level(), fields.message, others.collect::<String>()))
        };
        // A log that cannot be written must not stop the work.
        let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
    }
}

fn is_bare(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/#@".contains(c))
}

struct Fields {
    cleaner: Cleaner,
    message: String,
    others: Vec<(&'static str, Value)>,
}

impl Fields {
    fn text(&mut self, name: &'static str, text: String) {
        let text = cut(&self.cleaner.text(text), LONGEST);
        match name {
            "message" => self.message = text,
            _ => self.others.push((name, text.into())),
        }
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.text(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.text(field.name(), value.into());
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.others.push((field.name(), value.into()));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.others.push((field.name(), value.into()));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.others.push((field.name(), value.into()));
    }
}
