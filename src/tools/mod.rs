//! Every tool that exists here: the channels' own, and the built-in ones.

pub mod own;
mod posting;
pub mod questions;
pub mod reminders;
mod speech;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use jsonschema::Validator;
use serde_json::Value;
use steward_api::{Channel, Credential, Spec, Tool, Voice};

pub use self::posting::with_posting;
pub use self::speech::{Sealed, post_in, sign_in, signing, speaking};
use crate::domain::action::Proposal;
use crate::domain::command::Command;
use crate::domain::event::CHANNELS;
use crate::domain::gate;
use crate::domain::grant::Grant;
use crate::domain::history::{Offer, ToolCall};
use crate::domain::mistake::unknown;
use crate::domain::team::Team;
use crate::domain::text::{brief, map_strings, storable};

/// Shorter secrets would blot out ordinary words.
const SHORTEST_SECRET: usize = 8;

pub struct Toolbox {
    /// The tools that models may be offered, by the name that they see.
    entries: BTreeMap<String, Entry>,
    voices: BTreeMap<&'static str, Arc<dyn Voice>>,
    residents: BTreeMap<&'static str, String>,
    credentials: Vec<Credential>,
}

struct Entry {
    spec: Spec,
    /// None for a built-in.
    outward: Option<Arc<dyn Tool>>,
    validator: OnceLock<Result<Validator, String>>,
}

impl Toolbox {
    pub fn new(channels: &[Channel], credentials: &[Credential]) -> Self {
        let outward = channels.iter().flat_map(|channel| &channel.tools);
        let outward = outward.map(|tool| (tool.spec().clone(), Some(tool.clone())));
        let entries =
            outward.chain(own::specs().into_iter().chain(questions::specs()).map(|spec| (spec, None)));
        let entries = entries
            .map(|(spec, outward)| (shown(&spec.name), Entry { spec, outward, validator: OnceLock::new() }));
        let voices = channels.iter().filter_map(|channel| Some((channel.name, channel.voice.clone()?)));
        let residents = channels
            .iter()
            .filter_map(|it| Some((it.name, format!("{}:{}", it.name, it.resident.as_ref()?))));
        Self {
            residents: residents.collect(),
            entries: entries.collect(),
            voices: voices.collect(),
            credentials: credentials.into(),
        }
    }

    /// All that a grant can name.
    pub fn names(&self) -> BTreeSet<String> {
        self.entries
            .values()
            .map(|entry| entry.spec.name.clone())
            .chain(Command::TOOLS.map(String::from))
            .collect()
    }

    pub fn voice(&self, channel: &str) -> Option<&Arc<dyn Voice>> {
        self.voices.get(channel)
    }

    /// The tools that the agent's grants could allow.
    pub fn offers(&self, team: &Team, grants: &[Grant], agent: &str) -> Vec<Offer> {
        let allowed = |spec: &Spec| gate::could_allow(team, grants, agent, &spec.name, spec.risk);
        let offers = self.entries.iter().filter(|(_, entry)| allowed(&entry.spec)).map(
            |(name, Entry { spec, .. })| Offer {
                name: name.clone(),
                description: spec.description.clone(),
                schema: spec.schema.clone(),
            },
        );
        offers.collect()
    }

    /// Turns a model's call into something that the gate can rule on, or says what is wrong with it.
    pub fn propose(&self, agent: &str, call: &ToolCall, offered: &[Offer]) -> Result<Proposal, String> {
        let offered = || offered.iter().map(|offer| offer.name.as_str());
        let entry = self
            .entries
            .get(&shown(&call.name))
            .ok_or_else(|| unknown("tool", &brief(&call.name), offered()))?;
        if let Value::String(text) = &call.args {
            return Err(format!("invalid arguments: they are not a JSON object: {}", brief(text)));
        }
        let compile = || jsonschema::validator_for(&entry.spec.schema).map_err(|error| error.to_string());
        let errors = entry.validator.get_or_init(compile).as_ref()?.iter_errors(&call.args).take(5);
        let errors: Vec<_> =
            errors.map(|error| brief(&format!("{} {error}", error.instance_path()))).collect();
        if !errors.is_empty() {
            return Err(format!("invalid arguments: {}", errors.join("; ")));
        }
        let resources = match &entry.outward {
            Some(tool) => tool.resources(&call.args).map_err(|fault| fault.to_string())?,
            // A built-in that is about somebody names them in this argument.
            None => Vec::from_iter(call.args["person"].as_str().map(str::to_lowercase)),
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
            None => self.entries.get(&shown(&call.tool))?.outward.clone(),
        }
    }

    /// Whether the call commits with its outcome. One for a channel that this node lacks does not.
    pub fn is_built_in(&self, call: &Proposal) -> bool {
        match speech::channel(call) {
            Some(channel) => !CHANNELS.contains(&channel.as_str()),
            None => {
                Command::of(call).is_some()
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
        let secrets = self.credentials.iter().filter_map(|credential| credential.reveal().ok());
        Cleaner(secrets.filter(|secret| secret.len() >= SHORTEST_SECRET).collect())
    }
}

pub struct Cleaner(Vec<String>);

impl Cleaner {
    pub fn text(&self, text: String) -> String {
        let hide = |text: String, secret: &String| {
            if text.contains(secret) { text.replace(secret, "[secret]") } else { text }
        };
        storable(self.0.iter().fold(text, hide))
    }

    pub fn value(&self, value: Value) -> Value {
        map_strings(value, &|text| self.text(text))
    }
}

/// Providers allow no dots in a tool's name.
fn shown(name: &str) -> String {
    name.replace('.', "_")
}
