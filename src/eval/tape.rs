//! Channels that answer from a case. Of a real channel they keep only what is pure, so nothing can leave.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use serde_json::{Value, json};
use steward_api::{
    Account, Attempt, Author, Call, Catalog, Channel, Fault, Inverse, Manners, Place, Post, Preview, Receipt,
    Recovery, Risk, Seen, Sign, Spec, Standing, Tool, Voice,
};

use super::call::{self, Outcome};
use super::case::{Case, Listed};
use crate::domain::text::block;

pub struct Tape {
    case: Arc<Case>,
    /// Which of the case's calls each action was taken for, by its marker.
    cues: Mutex<HashMap<String, Option<usize>>>,
    /// The calls that left with no recording to answer them.
    misses: Mutex<Vec<String>>,
}

impl Tape {
    pub fn new(case: Arc<Case>) -> Arc<Self> {
        Arc::new(Self { case, cues: Mutex::default(), misses: Mutex::default() })
    }

    /// The recording of an action: the first that fits and is not taken. What changes nothing outside may be
    /// made more often than it was recorded, and then gets the last again.
    pub fn cue(&self, marker: &str, tool: &str, risk: Risk, args: &Value) -> Option<&call::Call> {
        let mut cues = lock(&self.cues);
        let fits = |at: &usize| self.case.calls[*at].stands_for(tool, risk, args);
        let mut fitting = (0..self.case.calls.len()).filter(fits);
        let free = fitting.clone().find(|at| !cues.values().any(|taken| *taken == Some(*at)));
        let again = fitting.next_back().filter(|_| [Risk::Read, Risk::Sandbox].contains(&risk));
        cues.entry(marker.into()).or_insert(free.or(again)).map(|at| &*self.case.calls[at])
    }

    pub fn misses(&self) -> Vec<String> {
        lock(&self.misses).clone()
    }

    /// It has no listener, hook, directory or forge.
    pub fn channel(self: &Arc<Self>, real: Channel) -> Channel {
        let catalog = |(server, real): (String, Arc<dyn Catalog>)| {
            let listed = self.case.tools.iter().filter(|it| it.name.split('.').next() == Some(&server));
            let tools = listed.map(|it| self.tool(spec(it), None)).collect();
            (server, Arc::new(List { tools, is_trusted: real.is_trusted() }) as Arc<dyn Catalog>)
        };
        Channel {
            name: real.name,
            tools: real.tools.into_iter().map(|it| self.tool(it.spec().clone(), Some(it))).collect(),
            catalogs: real.catalogs.into_iter().map(catalog).collect(),
            voice: real.voice.map(|voice| Arc::new(Silence(voice.manners())) as Arc<dyn Voice>),
            ..Channel::default()
        }
    }

    fn tool(self: &Arc<Self>, spec: Spec, real: Option<Arc<dyn Tool>>) -> Arc<dyn Tool> {
        Arc::new(Played { spec, real, tape: self.clone() })
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn spec(tool: &Listed) -> Spec {
    Spec {
        name: tool.name.clone(),
        description: tool.description.clone(),
        schema: tool.schema.clone(),
        risk: tool.risk,
        recovery: Recovery::Never,
        discloses: tool.discloses,
        undoable: false,
    }
}

/// An author of this name, as `channel:name` or alone.
pub fn author(name: &str, channel: &str, standing: Standing) -> Author {
    let (channel, name) = name.split_once(':').unwrap_or((channel, name));
    Author { account: Account { channel: channel.into(), id: name.into(), name: name.into() }, standing }
}

struct Played {
    spec: Spec,
    /// None for a server's tool.
    real: Option<Arc<dyn Tool>>,
    tape: Arc<Tape>,
}

impl Played {
    fn recording(&self, call: &Call) -> Option<&call::Call> {
        self.tape.cue(&call.marker, &self.spec.name, self.spec.risk, &call.args)
    }

    fn miss(&self, call: &Call) -> Fault {
        let label = call::label(&self.spec.name, &call.args.as_object().cloned().unwrap_or_default());
        lock(&self.tape.misses).push(label);
        Fault::refused("this is a replay, and it has no recording of this call, so nothing was done")
    }
}

fn receipt(recording: &call::Call) -> Receipt {
    let stranger = |name: &String| author(name, "stranger", Standing::Unproven(String::new()));
    let (data, audience) = (recording.result.clone(), recording.audience.0.clone());
    Receipt {
        data,
        audience,
        authors: recording.stranger.iter().map(stranger).collect(),
        ..Receipt::default()
    }
}

#[async_trait]
impl Tool for Played {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn resources(&self, args: &Value) -> Result<Vec<String>, Fault> {
        match &self.real {
            Some(real) => real.resources(args),
            None => Ok(Vec::from_iter(self.spec.name.split_once('.').map(|(_, verb)| verb.into()))),
        }
    }

    async fn preview(&self, args: &Value) -> Result<Preview, Fault> {
        Ok(Preview {
            text: format!("call `{}`\n\n{}", self.spec.name, block(&format!("{args:#}"))),
            pin: None,
        })
    }

    async fn perform(&self, call: &Call, _: &Attempt) -> Result<Receipt, Fault> {
        let recording = self.recording(call).ok_or_else(|| self.miss(call))?;
        let mut why = recording.error.clone().unwrap_or_else(|| "it went wrong".into());
        why.extend((!recording.result.is_null()).then(|| format!("\n{}", recording.result)));
        match recording.outcome() {
            Outcome::Succeeded | Outcome::Unverified | Outcome::Contradicted => Ok(receipt(recording)),
            Outcome::Failed => Err(Fault::Refused(why)),
            Outcome::Partial => Err(Fault::Partial(why)),
            Outcome::Unknown => Err(Fault::Unknown(why)),
            // It never left, so nobody knows what the service would have said.
            Outcome::Denied | Outcome::Shadowed | Outcome::Cancelled | Outcome::Waiting => {
                Err(self.miss(call))
            }
        }
    }

    async fn observe(&self, call: &Call) -> Result<Seen, Fault> {
        Ok(match self.recording(call).map(|it| (it.outcome(), it)) {
            Some((Outcome::Succeeded, recording)) => Seen::Present(receipt(recording)),
            Some((Outcome::Contradicted, recording)) => {
                Seen::Absent(recording.error.clone().unwrap_or_default())
            }
            _ => Seen::CannotTell,
        })
    }

    fn inverse(&self, call: &Call) -> Option<Inverse> {
        self.real.as_ref()?.inverse(call)
    }
}

struct List {
    tools: Vec<Arc<dyn Tool>>,
    is_trusted: bool,
}

#[async_trait]
impl Catalog for List {
    /// A case's list never changes.
    async fn refresh(&self) {}

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.tools.clone()
    }

    fn is_trusted(&self) -> bool {
        self.is_trusted
    }
}

/// Every post arrives, in the replay's ledger and nowhere else.
struct Silence(Manners);

#[async_trait]
impl Voice for Silence {
    fn manners(&self) -> Manners {
        self.0
    }

    async fn post(&self, _: &Post, _: &Call, _: &Attempt) -> Result<Receipt, Fault> {
        Ok(json!({}).into())
    }

    async fn find(&self, _: &Post, _: &Call) -> Result<Seen, Fault> {
        Ok(Seen::Present(json!({}).into()))
    }

    async fn sign(&self, _: &Place, _: &Sign) -> Result<(), Fault> {
        Ok(())
    }
}
