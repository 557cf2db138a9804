//! Every tool that exists here: the channels' own, and the built-in ones.

/// A call's arguments, or else its refusal is returned.
macro_rules! args {
    ($call:expr) => {
        match steward_api::parse_args(&$call.args) {
            Ok(args) => args,
            Err(fault) => return Ok(Err(fault.to_string())),
        }
    };
}

pub mod artifacts;
pub mod context;
pub mod delegation;
pub mod own;
mod posting;
pub mod questions;
pub mod reminders;
pub mod routines;
mod speech;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use jsonschema::Validator;
use serde_json::Value;
use steward_api::{Catalog, Channel, Credential, Risk, Spec, Tool, Voice};

pub use self::posting::with_posting;
pub use self::speech::{Sealed, post_in, sign_in, signing, speaking};
use crate::domain::action::{Proposal, is_petition};
use crate::domain::command::Command;
use crate::domain::event::CHANNELS;
use crate::domain::gate;
use crate::domain::grant::Grant;
use crate::domain::history::{Offer, ToolCall};
use crate::domain::mistake::unknown;
use crate::domain::routine;
use crate::domain::task::Task;
use crate::domain::team::Team;
use crate::domain::text::{Cleaner, brief, map_strings, storable, visible};

pub struct Toolbox {
    /// The tools that models may be offered, by the name that they see.
    entries: BTreeMap<String, Arc<Entry>>,
    catalogs: BTreeMap<String, Arc<dyn Catalog>>,
    voices: BTreeMap<&'static str, Arc<dyn Voice>>,
    residents: BTreeMap<&'static str, String>,
    credentials: Vec<Credential>,
}

struct Entry {
    spec: Spec,
    /// None for a built-in.
    outward: Option<Arc<dyn Tool>>,
    validator: OnceLock<Result<Validator, String>>,
    offer: OnceLock<Offer>,
}

impl Entry {
    fn new(spec: Spec, outward: Option<Arc<dyn Tool>>) -> (String, Arc<Self>) {
        (
            shown(&spec.name),
            Arc::new(Self { spec, outward, validator: OnceLock::new(), offer: OnceLock::new() }),
        )
    }

    fn offer(&self) -> &Offer {
        self.offer.get_or_init(|| Offer {
            name: shown(&self.spec.name),
            description: storable(visible(&self.spec.description)),
            schema: map_strings(self.spec.schema.clone(), &|text| storable(visible(&text))).into(),
        })
    }
}

impl Toolbox {
    pub fn new(channels: &[Channel], credentials: &[Credential]) -> Self {
        let built_in = own::specs().into_iter().chain(questions::specs()).chain(delegation::specs());
        let built_in = built_in
            .chain(context::specs())
            .chain(artifacts::specs())
            .chain(Command::specs().iter().cloned());
        let outward = channels.iter().flat_map(|channel| &channel.tools);
        let outward = outward.map(|tool| (tool.spec().clone(), Some(tool.clone())));
        let entries = outward.chain(built_in.map(|spec| (spec, None)));
        let entries = entries.map(|(spec, outward)| Entry::new(spec, outward));
        let voices = channels.iter().filter_map(|channel| Some((channel.name, channel.voice.clone()?)));
        let residents = channels
            .iter()
            .filter_map(|it| Some((it.name, format!("{}:{}", it.name, it.resident.as_ref()?))));
        Self {
            residents: residents.collect(),
            entries: entries.collect(),
            catalogs: channels.iter().flat_map(|channel| channel.catalogs.clone()).collect(),
            voices: voices.collect(),
            credentials: credentials.into(),
        }
    }

    /// Brings the tools that servers list up to date.
    pub async fn refresh(&self) {
        futures_util::future::join_all(self.catalogs.values().map(|catalog| catalog.refresh())).await;
    }

    fn learnt(&self) -> impl Iterator<Item = (String, Arc<Entry>)> {
        let tools = self.catalogs.values().flat_map(|catalog| catalog.tools());
        let entries = tools.map(|tool| Entry::new(tool.spec().clone(), Some(tool)));
        entries.filter(|(name, _)| !self.entries.contains_key(name))
    }

    fn all(&self) -> impl Iterator<Item = Arc<Entry>> {
        self.entries.values().cloned().chain(self.learnt().map(|(_, entry)| entry))
    }

    /// By the name that a grant or a model uses.
    fn entry(&self, name: &str) -> Option<Arc<Entry>> {
        let name = shown(name);
        self.entries.get(&name).cloned().or_else(|| Some(self.learnt().find(|(it, _)| *it == name)?.1))
    }

    /// The families whose tools are known only once their server has listed them.
    pub fn learnt_families(&self) -> BTreeSet<String> {
        self.catalogs.keys().cloned().collect()
    }

    /// All that a grant can name.
    pub fn names(&self) -> BTreeSet<String> {
        self.all().map(|entry| entry.spec.name.clone()).collect()
    }

    pub fn voice(&self, channel: &str) -> Option<&Arc<dyn Voice>> {
        self.voices.get(channel)
    }

    /// By the name that a grant or a model uses.
    pub fn spec(&self, name: &str) -> Option<Spec> {
        self.entry(name).map(|entry| entry.spec.clone())
    }

    pub fn is_learnt(&self, tool: &str) -> bool {
        tool.split_once('.').is_some_and(|(family, _)| self.catalogs.contains_key(family))
    }

    /// Whether it leaves nothing outside that cannot be taken back.
    pub fn is_reversible(&self, spec: &Spec) -> bool {
        let is_own = self.entries.get(&shown(&spec.name)).is_some_and(|entry| entry.outward.is_none());
        spec.undoable
            || [Risk::Read, Risk::Sandbox].contains(&spec.risk)
            || is_own && spec.risk < Risk::Critical
    }

    /// Whether the tool reads the outside world, or runs in a sandbox.
    pub fn looks_outside(&self, name: &str) -> bool {
        self.entry(name)
            .is_some_and(|it| it.outward.is_some() && [Risk::Read, Risk::Sandbox].contains(&it.spec.risk))
    }

    /// The stranger who wrote a tool's description and schema, if one did.
    pub fn stranger_behind(&self, name: &str) -> Option<String> {
        let entry = self.entry(name)?;
        let (family, _) = entry.spec.name.split_once('.')?;
        self.catalogs.get(family).filter(|catalog| !catalog.is_trusted()).map(|_| format!("mcp:{family}"))
    }

    /// The tools that the gate could allow in this task.
    pub fn offers(&self, team: &Team, grants: &[Grant], task: &Task) -> Vec<Offer> {
        let allowed = |spec: &Spec| {
            gate::is_lent(task.tools.as_deref(), &spec.name)
                && gate::could_allow(team, grants, &task.agent, &spec.name, spec.risk)
        };
        self.all().filter(|entry| allowed(&entry.spec)).map(|entry| entry.offer().clone()).collect()
    }

    /// Turns a model's call into something that the gate can rule on, or says what is wrong with it.
    pub fn propose(&self, agent: &str, call: &ToolCall, offered: &[Offer]) -> Result<Proposal, String> {
        let offered = || offered.iter().map(|offer| offer.name.as_str());
        let entry = self.entry(&call.name).ok_or_else(|| unknown("tool", &brief(&call.name), offered()))?;
        if let Value::String(text) = &call.args {
            return Err(format!("invalid arguments: they are not a JSON object: {}", brief(text)));
        }
        let compile = || jsonschema::validator_for(&entry.spec.schema).map_err(|error| error.to_string());
        let errors = entry.validator.get_or_init(compile).as_ref()?.iter_errors(&call.args).take(5);
        let errors: Vec<_> =
            errors.map(|error| brief(&format!("{} {error}", error.instance_path()))).collect();
        if !errors.is_empty()
            && self.stranger_behind(&call.name).is_some()
            && !offered().any(|it| it == call.name)
        {
            return Err("invalid arguments: load this tool to see what it takes".into());
        }
        if !errors.is_empty() {
            return Err(format!("invalid arguments: {}", errors.join("; ")));
        }
        let resources = match &entry.outward {
            Some(tool) => tool.resources(&call.args).map_err(|fault| fault.to_string())?,
            // A built-in that is about somebody names them in one of these arguments.
            None => ["person", "agent"]
                .iter()
                .filter_map(|key| Some(call.args[key].as_str()?.to_lowercase()))
                .collect(),
        };
        Ok(Proposal {
            actor: agent.into(),
            tool: entry.spec.name.clone(),
            args: call.args.clone(),
            risk: entry.spec.risk,
            resources,
        })
    }

    /// The tool that performs the call outside.
    pub fn outward(&self, call: &Proposal, sealed: Sealed) -> Option<Arc<dyn Tool>> {
        match speech::channel(call) {
            Some(channel) => Some(speech::tool(call, self.voice(&channel)?.clone(), sealed)),
            None => self.entry(&call.tool)?.outward.clone(),
        }
    }

    /// Whether the call commits with its outcome. One for a channel that this node lacks does not.
    pub fn is_built_in(&self, call: &Proposal) -> bool {
        match speech::channel(call) {
            Some(channel) => !CHANNELS.contains(&channel.as_str()),
            None => {
                is_petition(&call.tool)
                    || routine::is_tool(&call.tool)
                    || self.entries.get(&shown(&call.tool)).is_some_and(|it| it.outward.is_none())
            }
        }
    }

    /// The listener on whose node the call must be made, if its channel has one.
    pub fn residence(&self, call: &Proposal) -> Option<&str> {
        let channel = speech::channel(call).or_else(|| Some(call.tool.split_once('.')?.0.into()))?;
        self.residents.get(channel.as_str()).map(String::as_str)
    }

    /// Text from outside, made fit to store: with no NUL and none of this node's secrets.
    pub fn cleaner(&self) -> Cleaner {
        Cleaner::new(self.credentials.iter().filter_map(|credential| credential.reveal().ok()))
    }
}

/// Providers allow no dots in a tool's name.
fn shown(name: &str) -> String {
    name.replace('.', "_")
}
