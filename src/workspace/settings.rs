//! The `[sandbox]` section.

use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroU16, NonZeroU32};
use std::path::PathBuf;

use chrono::TimeDelta;
use reqwest::Url;
use reqwest::header::HeaderName;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use steward_api::{OneOrMany, Secret, one_or_many};
use steward_sandbox::{Backend, Destination, Limits};

use crate::config::Sections;
use crate::domain::definition::Kind;
use crate::domain::mistake::{Mistake, unknown};
use crate::domain::team::Team;
use crate::domain::units::Span;
use crate::domain::{workspace, written};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// `bubblewrap` or `gvisor`. One that is named has no stand-in. By default bubblewrap, or else gvisor.
    #[serde(deserialize_with = "written::word")]
    #[schemars(with = "Option<String>")]
    backend: Option<Backend>,
    /// For strangers' code. By default `backend`; with neither set, gvisor, or else bubblewrap.
    #[serde(deserialize_with = "written::word")]
    #[schemars(with = "Option<String>")]
    untrusted_backend: Option<Backend>,

    /// What sandboxes see of this machine besides the system, read-only and at the same path.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<PathBuf>")]
    pub mounts: Vec<PathBuf>,
    /// The variables that commands get.
    pub env: BTreeMap<String, String>,

    /// The hosts that commands may reach. With none, they have no network.
    #[serde(deserialize_with = "workspace::hosts")]
    #[schemars(with = "OneOrMany<String>")]
    pub allow: Option<Vec<Destination>>,
    /// PEM certificates, for hosts with a private authority.
    pub ca_file: Option<PathBuf>,
    /// Tokens that the proxy adds to requests, and that commands never see.
    pub secrets: BTreeMap<String, SecretSettings>,

    /// For one command. By default, `30m`.
    timeout: Option<Span>,
    /// For one sandbox. By default, 4,096.
    memory_megabytes: Option<NonZeroU32>,
    /// For one sandbox. By default, 1,024.
    processes: Option<NonZeroU16>,
    /// For one sandbox. By default, 10,240.
    disk_megabytes: Option<NonZeroU32>,
    /// For one command. By default, 10.
    output_megabytes: Option<NonZeroU8>,
    /// The largest snapshot of a workspace. By default, 256.
    #[serde(deserialize_with = "storable")]
    #[schemars(range(min = 1, max = 900))]
    snapshot_megabytes: Option<u16>,

    /// How long a workspace is kept after its last use. By default, `3d`.
    keep_idle: Option<Span>,
    /// The same, after a failure. By default, `14d`.
    keep_failed: Option<Span>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretSettings {
    /// It is added to requests beneath this.
    #[serde(deserialize_with = "web_url")]
    #[schemars(with = "String")]
    pub url: Url,
    /// What is added.
    pub token: Secret,
    /// Where it goes. By default, it is sent as a bearer token.
    #[serde(default, deserialize_with = "written::parsed")]
    #[schemars(with = "Option<String>")]
    pub header: Option<HeaderName>,
    /// Whose commands get it. By default, all that may reach its host.
    #[serde(default, deserialize_with = "somebody")]
    #[schemars(with = "OneOrMany<String>")]
    pub agents: Vec<String>,
    /// Without `ok`, tainted tasks and `untrusted` agents go without.
    #[serde(default, deserialize_with = "written::word")]
    pub tainted: Option<Waiver>,
}

#[derive(Deserialize, JsonSchema)]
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
