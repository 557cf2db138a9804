//! Where agents work on files: lasting workspaces, the sandboxes over them, and git.
//!
//! An action [visits](visit) a workspace: it has it to itself, on the site that holds it, and leaves a snapshot.

mod command;
mod files;
mod git;
mod health;
mod network;
mod settings;
mod site;
mod tidy;
mod tools;
mod visit;

use std::sync::Arc;
use std::time::Duration;

use steward_api::{Channel, Forge, Health, Host, Tool};

use self::command::RUN;
pub use self::git::FORGE;
pub use self::network::asks_to_disclose;
pub use self::settings::{Settings, check_secrets};
use self::site::Site;
pub use self::tools::{RESET, TROUBLE};
use self::tools::{Verb, WorkspaceTool};
use crate::config::Sections;
use crate::domain::action::{Action, Proposal};
use crate::domain::mistake::Mistake;
use crate::domain::team::Team;
use crate::domain::trust::Trust;
use crate::domain::workspace::Choice;
use crate::store::Store;

pub struct Workspaces {
    site: Arc<Site>,
    tools: Vec<WorkspaceTool>,
}

/// An action, with all that its tool needs of the core.
pub struct Errand {
    pub store: Store,
    pub trust: Trust,
    pub action: Action,
    /// Its command may reach hosts that may not see all that its task has read.
    pub may_disclose: bool,
    /// Takes the secrets out of a text.
    pub clean: Box<dyn Fn(String) -> String + Send + Sync>,
}

impl Workspaces {
    pub fn new(sections: &Sections, host: &mut Host, forge: Option<Arc<dyn Forge>>) -> Result<Self, Mistake> {
        let site = Arc::new(Site::new(sections, host, forge)?);
        let tools = Verb::ALL.map(|verb| WorkspaceTool::new(verb, site.clone())).into();
        Ok(Self { site, tools })
    }

    /// It serves no call any more, so none reaches the disk or a sandbox.
    pub fn closed(self) -> Self {
        Self { tools: Vec::new(), ..self }
    }

    pub fn channel(&self) -> Channel {
        let tools = self.tools.iter().map(|tool| Arc::new(tool.clone()) as Arc<dyn Tool>).collect();
        let health = [("sandbox".into(), self.site.clone() as Arc<dyn Health>)].into();
        Channel { name: "workspace", tools, health, ..Channel::default() }
    }

    /// The same for all nodes that have the same workspaces on disk.
    pub fn site(&self) -> String {
        self.site.name.clone()
    }

    pub fn tool_names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| tool.spec().name.as_str()).collect()
    }

    pub fn serves(&self, call: &Proposal) -> bool {
        self.tools.iter().any(|tool| tool.spec().name == call.tool)
    }

    /// The tool for a call that it serves.
    pub fn tool(&self, call: &Proposal, errand: impl FnOnce() -> Errand) -> Option<Arc<dyn Tool>> {
        Some(Arc::new(self.tools.iter().find(|tool| tool.spec().name == call.tool)?.on(errand())))
    }

    /// How long a sandbox may run for the call.
    pub fn longest_command(&self, call: &Proposal) -> Duration {
        if self.serves(call) { self.site.settings.limits().time } else { Duration::ZERO }
    }

    /// The hosts on a command's list that may not see all that it could send them.
    pub fn wider_hosts(&self, team: &Team, trust: &Trust, action: &Action) -> Vec<String> {
        if action.call.tool != RUN {
            return Vec::new();
        }
        let choice = Choice::of(team, &action.call.actor);
        let hosts = network::Hosts::new(&self.site, &choice, trust);
        hosts.split(&action.origin.heard).1.iter().map(ToString::to_string).collect()
    }
}
