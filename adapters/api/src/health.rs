//! How `steward doctor` finds out whether a channel can do what the definitions ask of it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Serialize;

use crate::{Place, Risk, Spec};

#[async_trait]
pub trait Health: Send + Sync {
    /// Tries the real service, beside any running node, and sends nothing to any person. An error is a
    /// failure that leaves nothing more to try.
    async fn examine(&self, needs: &Needs, exam: &mut Exam) -> Result<(), Finding>;
}

/// What the definitions ask of one channel.
#[derive(Clone)]
pub struct Needs {
    /// Whether some agent's grants could allow this tool, which has this risk.
    pub may_call: Arc<MayCall>,
    /// Whether somebody has an interest in this kind of event.
    pub hears: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    /// The scopes of its grants and interests, in which `*` stands for anything.
    pub scopes: Vec<String>,
    /// Where agents are told to post.
    pub places: Vec<Place>,
    /// Each person, with their account's name here.
    pub people: Vec<(String, String)>,
}

type MayCall = dyn Fn(&str, Risk) -> bool + Send + Sync;

/// One examination, as far as it has got.
pub struct Exam {
    /// How long to wait for what the service does in its own time, such as delivering a mail.
    pub patience: Duration,
    pub findings: Vec<Finding>,
    /// What a server has listed, for the core to hold the grants against.
    pub tools: Option<Vec<Spec>>,
}

impl Exam {
    pub fn pass(&mut self, text: impl ToString) {
        self.findings.push(Finding { grade: Grade::Ok, text: text.to_string(), fix: None });
    }

    pub fn warn(&mut self, text: impl ToString, fix: impl ToString) {
        self.findings.push(Finding { grade: Grade::Warning, ..Finding::failure(text, fix) });
    }

    pub fn fail(&mut self, text: impl ToString, fix: impl ToString) {
        self.findings.push(Finding::failure(text, fix));
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub grade: Grade,
    pub text: String,
    /// What to do about it. Only what is well has none.
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Ok,
    /// It works, though perhaps not as was meant.
    Warning,
    Failure,
}

impl Finding {
    pub fn failure(text: impl ToString, fix: impl ToString) -> Self {
        Self { grade: Grade::Failure, text: text.to_string(), fix: Some(fix.to_string()) }
    }

    /// For `map_err`: the error as a failure with this fix.
    pub fn fixed_by<E: ToString>(fix: impl ToString) -> impl FnOnce(E) -> Self {
        |error| Self::failure(error, fix)
    }
}
