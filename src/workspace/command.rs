//! `workspace.run`, and the cache that commands share.

use std::fs::{self, File};
use std::time::SystemTime;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use steward_api::Audience;
use steward_sandbox::{Mount, Outcome};

use super::TROUBLE;
use super::site::make_private;
use super::visit::Visit;
use crate::domain::workspace::Contents;

pub const RUN: &str = "workspace.run";
/// Where a sandbox has its cache.
pub const CACHE: &str = "/cache";
/// Most package managers follow the first.
const CACHE_VARIABLES: [(&str, &str); 4] = [
    ("XDG_CACHE_HOME", CACHE),
    ("CARGO_HOME", "/cache/cargo"),
    ("GOMODCACHE", "/cache/go"),
    ("npm_config_cache", "/cache/npm"),
];
/// How much of the start and of the end of a command's output is in its result. A result that is too long
/// for a model's window would lose its end.
const SHOWN: (usize, usize) = (1000, 4000);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunArgs {
    #[schemars(length(min = 1, max = 100_000))]
    pub command: String,
    /// Only after a host was refused for what this task has read: asks for leave to reach it.
    #[serde(default)]
    pub disclose: bool,
}

impl Visit {
    pub(super) async fn command(&mut self, args: RunArgs) -> Result<Value> {
        let network = self.network()?;
        let exposure = network.as_ref().map(|network| self.hosts().bring(&network.open));
        self.admit(&Contents::default(), exposure).await?;
        let (cache, audience) = self.cache().await?;
        let Outcome { ending, output, traffic } =
            self.run(&args.command, vec![cache], &CACHE_VARIABLES, network).await?;
        // What a host sent earlier may have come from the cache, with no request.
        let brought = self.hosts().bring(&traffic.reached).with(&Contents { audience, stranger: None });
        (self.workspace.contents, self.workspace.exposure) =
            (self.workspace.contents.clone().with(&brought), None);
        self.notes.extend(traffic.refused);

        let output = (self.errand.clean)(String::from_utf8_lossy(&output).into());
        let mut result = json!({ "output": ends_of(&output) });
        if !output.is_empty() {
            let name = format!("{}.log", self.errand.action.id);
            result["log"] = json!(self.keep(&name, "text/plain", output.into()).await?);
        }
        if let Some(trouble) = ending.trouble(&self.site.settings.limits()) {
            result[TROUBLE] = trouble.into();
        }
        Ok(result)
    }

    /// An agent has a cache for each audience, so that it carries nothing from a narrower to a wider one.
    /// Untrusted code gets a copy of its own.
    async fn cache(&self) -> Result<(Mount, Audience)> {
        let exposure = self.workspace.exposure.clone().unwrap_or_default();
        let audience = exposure.with(&self.workspace.contents).audience;
        let digest = Sha256::digest(serde_json::to_vec(&audience)?);
        let name = format!("{}.{}", self.errand.action.call.actor, hex::encode(&digest[..16]));
        let (shared, own) = (self.site.caches().join(name), self.environment.private("cache"));
        make_private(&shared)?;
        File::open(&shared)?.set_modified(SystemTime::now())?;
        if !self.is_untrusted() {
            return Ok((Mount::writable(shared, CACHE), audience));
        }
        if !own.exists() {
            fs::create_dir(&own)?;
            // Other commands may be changing it, so only a sandbox can copy it safely. Part of a cache is still one.
            if fs::read_dir(&shared)?.next().is_some() {
                let mounts = vec![Mount::read_only(shared, "/run/cache"), Mount::writable(&own, CACHE)];
                self.run("cp -Rp /run/cache/. /cache", mounts, &[], None).await?;
            }
        }
        Ok((Mount::writable(own, CACHE), audience))
    }
}

/// A command says what it does at the start, and what went wrong at the end.
pub fn ends_of(output: &str) -> String {
    let (head, tail) = (
        output.floor_char_boundary(SHOWN.0),
        output.ceil_char_boundary(output.len().saturating_sub(SHOWN.1)),
    );
    if tail <= head {
        return output.into();
    }
    format!("{}\n… ({} bytes left out) …\n{}", &output[..head], tail - head, &output[tail..])
}
