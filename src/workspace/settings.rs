//! The `[sandbox]` section.

use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroU16, NonZeroU32};
use std::path::PathBuf;

use chrono::TimeDelta;
use reqwest::Url;
use reqwest::header::HeaderName;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use steward_api::{Secret, one_or_many};
use steward_sandbox::{Backend, Destination, Limits};

use crate::config::Sections;
use crate::domain::definition::Kind;
use crate::domain::mistake::{Mistake, unknown};
use crate::domain::team::Team;
use crate::domain::units::Span;
use crate::domain::{workspace, written};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(deserialize_with = "written::word")]
    backend: Option<Backend>,
    #[serde(deserialize_with = "written::word")]
    untrusted_backend: Option<Backend>,

    #[serde(deserialize_with = "one_or_many")]
    pub mounts: Vec<PathBuf>,
    pub env: BTreeMap<String, String>,

    #[serde(deserialize_with = "workspace::hosts")]
    pub allow: Option<Vec<Destination>>,
    pub ca_file: Option<PathBuf>,
    pub secrets: BTreeMap<String, SecretSettings>,

    timeout: Option<Span>,
    memory_megabytes: Option<NonZeroU32>,
    processes: Option<NonZeroU16>,
    disk_megabytes: Option<NonZeroU32>,
    output_megabytes: Option<NonZeroU8>,
    #[serde(deserialize_with = "storable")]
    snapshot_megabytes: Option<u16>,

    keep_idle: Option<Span>,
    keep_failed: Option<Span>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretSettings {
    #[serde(deserialize_with = "web_url")]
    pub url: Url,
    pub token: Secret,
    /// With none, the token is sent as a bearer token.
    #[serde(default, deserialize_with = "written::parsed")]
    pub header: Option<HeaderName>,
    /// With none, it is for every agent that may reach its host.
    #[serde(default, deserialize_with = "somebody")]
    pub agents: Vec<String>,
    #[serde(default, deserialize_with = "written::word")]
    pub tainted: Option<Waiver>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Waiver {
    Ok,
}

impl Settings {
    pub fn read(sections: &Sections) -> Result<Self, Mistake> {
        #[derive(Deserialize)]
        struct Configured {
            #[serde(default)]
            sandbox: Settings,
        }
        Ok(sections.parse::<Configured>()?.sandbox)
    }

    /// In order of preference. One that is named has no stand-in.
    pub fn backends(&self, untrusted: bool) -> Vec<Backend> {
        match (self.untrusted_backend.filter(|_| untrusted).or(self.backend), untrusted) {
            (Some(named), _) => vec![named],
            (None, true) => vec![Backend::Gvisor, Backend::Bubblewrap],
            (None, false) => vec![Backend::Bubblewrap, Backend::Gvisor],
        }
    }

    pub fn limits(&self) -> Limits {
        let megabytes = |set: Option<NonZeroU32>, default| u64::from(set.map_or(default, u32::from)) << 20;
        Limits {
            time: self.timeout.map_or(TimeDelta::minutes(30), |span| span.0).to_std().unwrap_or_default(),
            memory: megabytes(self.memory_megabytes, 4096),
            processes: self.processes.map_or(1024, |most| most.get().into()),
            disk: megabytes(self.disk_megabytes, 10_240),
            output: megabytes(self.output_megabytes.map(Into::into), 10),
        }
    }

    pub fn snapshot_bytes(&self) -> u64 {
        u64::from(self.snapshot_megabytes.unwrap_or(256)) << 20
    }

    /// How long a workspace is kept after its last use.
    pub fn keep(&self, failed: bool) -> TimeDelta {
        let idle = self.keep_idle.map_or(TimeDelta::days(3), |span| span.0);
        if failed { self.keep_failed.map_or(TimeDelta::days(14), |span| span.0).max(idle) } else { idle }
    }
}

/// A mistake for each name in a secret's `agents` that is no agent's.
pub fn check_secrets(sections: &Sections, team: &Team) -> Result<Vec<Mistake>, Mistake> {
    let agents = || team.all(Kind::Agent).map(|agent| agent.name.as_str());
    let mut mistakes = Vec::new();
    for (name, secret) in Settings::read(sections)?.secrets {
        for stray in secret.agents.iter().filter(|named| !agents().any(|agent| agent == *named)) {
            let why = format!("in `sandbox.secrets.{name}`, {}", unknown("agent", stray, agents()));
            mistakes.push(sections.mistake("sandbox", why));
        }
    }
    Ok(mistakes)
}

fn somebody<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let names: Vec<String> = written::names(from)?;
    match names.is_empty() {
        true => {
            Err(D::Error::custom("`agents` names nobody; leave it out to give the secret to every agent"))
        }
        false => Ok(names),
    }
}

fn storable<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u16>, D::Error> {
    let megabytes = Some(u16::deserialize(from)?).filter(|megabytes| (1..=900).contains(megabytes));
    megabytes.map(Some).ok_or_else(|| D::Error::custom("a snapshot can take from 1 to 900 megabytes"))
}

fn web_url<'de, D: Deserializer<'de>>(from: D) -> Result<Url, D::Error> {
    let text = String::deserialize(from)?;
    let url = Url::parse(&text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| {
        D::Error::custom(format!("`{text}` is not a URL; write one like `https://npm.acme.example/`"))
    })
}
