//! What a command's allow-list means for its task.
//!
//! A host is a place like any URL: it has an audience, and its words are a stranger's unless it is trusted.

use anyhow::{Context, Result};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use steward_api::{Audience, Place};
use steward_sandbox::{Destination, Injection, Network};

use super::command::RUN;
use super::site::Site;
use super::visit::Visit;
use crate::domain::action::Proposal;
use crate::domain::trust::Trust;
use crate::domain::workspace::{Choice, Contents};

const WITHHELD: &str = "this task has read something that the host may not see. To ask for leave, run the command \
                        again with `disclose: true`";

pub fn asks_to_disclose(call: &Proposal) -> bool {
    call.tool == RUN && call.args["disclose"] == true
}

/// An agent's allow-list.
pub struct Hosts<'a> {
    listed: &'a [Destination],
    trust: &'a Trust,
}

impl<'a> Hosts<'a> {
    pub fn new(site: &'a Site, choice: &'a Choice, trust: &'a Trust) -> Self {
        Self { listed: choice.allow.as_deref().or(site.settings.allow.as_deref()).unwrap_or_default(), trust }
    }

    /// Those that may see all that a command could send, and the others. It could send one what it got from another.
    pub fn split(&self, heard: &Audience) -> (Vec<Destination>, Vec<Destination>) {
        let known =
            self.listed.iter().fold(heard.clone(), |known, host| known.narrowed(&self.audience(host)));
        self.listed.iter().cloned().partition(|host| known.includes(&self.audience(host)))
    }

    /// What reaching these hosts brings into a workspace.
    pub fn bring<'h>(&self, hosts: impl IntoIterator<Item = &'h Destination>) -> Contents {
        hosts.into_iter().fold(Contents::default(), |all, host| {
            let stranger =
                Some(format!("http:{}", host.host())).filter(|it| !self.trust.accounts.contains(it));
            all.with(&Contents { audience: self.audience(host), stranger })
        })
    }

    fn audience(&self, host: &Destination) -> Audience {
        let stated = |scheme| self.trust.stated_audience(&Place::new("http", format!("{scheme}://{host}")));
        stated("https").or_else(|| stated("http")).unwrap_or_default()
    }
}

impl Visit {
    pub(super) fn hosts(&self) -> Hosts<'_> {
        Hosts::new(&self.site, &self.choice, &self.errand.trust)
    }

    /// With an empty list there is none at all.
    pub(super) fn network(&self) -> Result<Option<Network>> {
        let action = &self.errand.action;
        let (mut open, mut closed) = self.hosts().split(&action.origin.heard);
        if self.errand.may_disclose {
            open.append(&mut closed);
        }
        if open.is_empty() && closed.is_empty() {
            return Ok(None);
        }
        let is_tainted = self.choice.untrusted || action.origin.tainted_by.is_some();
        let mut injections = Vec::new();
        for (name, secret) in &self.site.settings.secrets {
            let is_for_agent = secret.agents.is_empty() || secret.agents.contains(&action.call.actor);
            if is_for_agent && (!is_tainted || secret.tainted.is_some()) {
                let token = self.site.tokens[name].reveal()?;
                let value = if secret.header.is_some() { token } else { format!("Bearer {token}") };
                let value = HeaderValue::try_from(value)
                    .with_context(|| format!("the secret `{name}` fits no header"))?;
                let name = secret.header.clone().unwrap_or(AUTHORIZATION);
                injections.push(Injection { url: secret.url.clone(), name, value });
            }
        }
        let closed = closed.into_iter().map(|host| (host, WITHHELD.into())).collect();
        Ok(Some(Network { open, closed, injections, authorities: self.site.authorities.clone() }))
    }
}
