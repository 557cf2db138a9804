//! Typed operations on the outside world.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Audience, Author, Fault};

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> &Spec;

    /// What the call touches, for a grant's `scope`. Pure and canonical: one thing has one spelling.
    /// A scope also covers what lies beneath it, after a `/`, `#` or `?`.
    fn resources(&self, args: &Value) -> Result<Vec<String>, Fault>;

    /// What an approver reads, and the state of the world to hold the approval to. It changes nothing,
    /// and may be asked again while the approval is open.
    async fn preview(&self, args: &Value) -> Result<Preview, Fault>;

    /// Does it, with no retry of its own, calling [`Attempt::depart`] just before a write leaves.
    async fn perform(&self, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault>;

    /// Reads the world to see whether the call took effect: after a crash, and to verify a success.
    async fn observe(&self, call: &Call) -> Result<Seen, Fault>;

    /// The call that takes back what this one's [receipt](Call::receipt) says it changed, and no more.
    fn inverse(&self, _call: &Call) -> Option<Inverse> {
        None
    }

    /// How many more calls the service will take for now, as it last said.
    fn allowance(&self) -> Option<u64> {
        None
    }
}

/// A call of any tool, by its dotted name.
#[derive(Clone, Debug, PartialEq)]
pub struct Inverse {
    pub tool: String,
    pub args: Value,
}

#[derive(Clone, Debug)]
pub struct Spec {
    /// `family.verb`.
    pub name: String,
    pub description: String,
    /// JSON Schema of the arguments.
    pub schema: Value,
    pub risk: Risk,
    pub recovery: Recovery,
    /// Whoever can see its resources learns something from its arguments, be it a comment or a URL.
    pub discloses: bool,
    /// A call that changes something has an [inverse](Tool::inverse).
    pub undoable: bool,
}

impl Spec {
    /// A spec whose schema is that of `Args`, in the plain form that every model provider takes.
    pub fn new<Args: JsonSchema>(name: &str, description: &str, risk: Risk, recovery: Recovery) -> Self {
        let settings = SchemaSettings::draft07().with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        let mut schema = settings.into_generator().into_root_schema_for::<Args>();
        schema.remove("title");
        schema.remove("description");
        schema.ensure_object().entry("properties").or_insert_with(|| Value::Object(Default::default()));
        Self {
            name: name.into(),
            description: description.into(),
            schema: schema.into(),
            risk,
            recovery,
            discloses: risk > Risk::Read,
            undoable: false,
        }
    }
}

/// Reads a call's arguments into the type that its schema came from.
pub fn parse_args<Args: DeserializeOwned>(args: &Value) -> Result<Args, Fault> {
    Args::deserialize(args).map_err(|error| Fault::Refused(format!("invalid arguments: {error}")))
}

/// How much harm a tool can do, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Risk {
    Read,
    Say,
    Sandbox,
    Write,
    Critical,
}

impl Risk {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Say => "say",
            Self::Sandbox => "sandbox",
            Self::Write => "write",
            Self::Critical => "critical",
        }
    }
}

impl TryFrom<String> for Risk {
    type Error = serde::de::value::Error;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        Self::deserialize(word.into_deserializer())
    }
}

/// What may be done when a call left and no outcome came back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// Repeat it: it is a read, or carries a precondition that the service honours.
    Safe,
    /// Repeat it for this long, while the service remembers the marker; after that, look it up.
    KeyedFor(Duration),
    /// Look for its marker.
    LookUp,
    /// There is no way to find out.
    Never,
    /// Call it failed: all that it can have changed is in a sandbox, where the agent can look.
    Fail,
}

/// One action, as the ledger holds it. It is the same in every attempt.
#[derive(Clone, Debug)]
pub struct Call {
    /// Who acts, for a tool that says who speaks.
    pub actor: String,
    pub args: Value,
    /// 24 random lower-case letters and digits, to be found again in what the call wrote.
    pub marker: String,
    /// The [`Preview::pin`] that people approved. If the world differs from it, the call is stale.
    pub pin: Option<Value>,
    /// When it was first sent: nothing that it wrote is older.
    pub sent_at: DateTime<Utc>,
    /// The [`Receipt::data`] of its success, once there is one.
    pub receipt: Option<Value>,
}

/// The limits of one try at a [`Call`].
#[derive(Clone)]
pub struct Attempt {
    pub deadline: Instant,
    /// Whether the gate would allow this tool with other arguments, such as the target of a redirect.
    pub allows: Arc<dyn Fn(&Value) -> bool + Send + Sync>,
}

impl Attempt {
    /// Fails once the deadline has passed, since another node may by then have taken the call over.
    pub fn depart(&self) -> Result<(), Fault> {
        if Instant::now() < self.deadline {
            Ok(())
        } else {
            Err(Fault::retry("its deadline passed before it could leave"))
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preview {
    /// Markdown: one line that says what will happen, then any details.
    pub text: String,
    /// Whatever must still hold when it runs, such as a pull request's head and base.
    pub pin: Option<Value>,
}

/// What a tool says it did, or read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Receipt {
    pub data: Value,
    /// Everyone whose words are in `data`.
    pub authors: Vec<Author>,
    /// Who can see what `data` was taken from.
    pub audience: Audience,
    /// The resources that `data` came from and that Steward may have written to, whoever the authors are. Only
    /// the core knows whether a tainted task did. A commit is named like a branch.
    pub traces: Vec<String>,
}

impl From<Value> for Receipt {
    /// A receipt that holds nobody's words and nothing private.
    fn from(data: Value) -> Self {
        Self { data, ..Self::default() }
    }
}

/// What a read of the world showed of a call.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    /// It took effect. The receipt is the evidence, and stands in for one that was lost.
    Present(Receipt),
    /// It did not, or not yet; the text says what was seen instead.
    Absent(String),
    /// The service offers no way to tell.
    CannotTell,
}
