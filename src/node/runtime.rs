//! Everything that is made from `steward.toml`. An edit to that file makes a new one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use steward_api::{Channel, Credential, Health, Host, Keys, Listener};

use crate::avm::Avm;
use crate::config::{Files, Sections, Settings, Surroundings};
use crate::domain::event::{CHANNELS, OWN_KINDS};
use crate::domain::mistake::Mistake;
use crate::intake::Intake;
use crate::ledger::{Ledger, Trust};
use crate::memory::{self, Memories};
use crate::model::{Meter, Models};
use crate::store::{JobKind, Store};
use crate::tools::Toolbox;
use crate::upkeep::{self, Upkeep};
use crate::workspace::Workspaces;

/// Makes the channels that the file configures.
pub type Wiring = fn(&Sections, &mut Host) -> Result<Vec<Channel>, Mistake>;

/// The configuration, read and checked. Making it needs no database, secret or network.
pub struct Setup {
    pub source: Source,
    pub settings: Settings,
    pub host: Host,
    pub around: Surroundings,
    channels: Vec<Channel>,
    models: Models,
    workspaces: Workspaces,
    pub tools: Toolbox,
    trust: Trust,
    metrics_token: Option<Credential>,
}

/// Where a configuration came from, and so how to read it again.
#[derive(Clone)]
pub struct Source {
    pub file: PathBuf,
    pub text: String,
    pub wiring: Wiring,
}

impl Setup {
    pub fn load(file: &Path, wiring: Wiring) -> Result<Self> {
        Self::new(Sections::read(file)?, wiring)
    }

    pub fn new(sections: Sections, wiring: Wiring) -> Result<Self> {
        let settings = sections.parse::<Settings>()?.in_environment()?;
        let mut host = Host::new(&settings.name, sections.dir());
        (host.data_dir, host.attachment_limit) =
            (host.path(&settings.data_dir), settings.limits.attachment_bytes());
        let mut channels = wiring(&sections, &mut host)?;
        let forge = channels.iter().find_map(|channel| channel.forge.clone());
        let workspaces = Workspaces::new(&sections, &mut host, forge)?;
        channels.push(workspaces.channel());
        let models = Models::new(&settings, &sections, &mut host)?;
        let metrics_token = settings.metrics_token.clone().map(|it| host.credential("metrics_token", it));
        let tools = Toolbox::new(&channels, host.credentials());
        let voices = channels
            .iter()
            .filter_map(|it| Some((it.name.to_owned(), it.voice.as_ref()?.manners().reaches_people)));
        settings.check(&sections, &tools.names(), &tools.learnt_families())?;
        let is_taken = |family: &&String| {
            *family == "routine" || tools.names().iter().any(|it| it.split('.').next() == Some(family))
        };
        if let Some(family) = tools.learnt_families().iter().find(is_taken) {
            let fix = format!("other tools start with `{family}.`; give this server another name");
            return Err(sections.mistake("mcp", fix).into());
        }
        let projects = settings
            .projects
            .iter()
            .map(|(name, budget)| (name.to_lowercase(), budget.counts_dollars()))
            .collect();
        let own = OWN_KINDS.map(|(kind, about)| (kind.into(), about.into()));
        let around = Surroundings {
            events: channels.iter().flat_map(|it| it.events.clone()).chain(own).collect(),
            projects,
            counts_dollars: settings.budget.counts_dollars(),
            models: models.priced(),
            tools: tools.names(),
            specs: tools.names().into_iter().filter_map(|it| Some((it.clone(), tools.spec(&it)?))).collect(),
            learnt: tools.learnt_families(),
            voices: voices.collect(),
        };
        let source = Source { file: sections.file().into(), text: sections.text().into(), wiring };
        Ok(Self {
            trust: Trust { places: settings.places(&sections)?, accounts: settings.trusted.clone() },
            source,
            settings,
            host,
            around,
            channels,
            models,
            workspaces,
            tools,
            metrics_token,
        })
    }

    pub fn agents_folder(&self) -> PathBuf {
        self.host.path(&self.settings.agents)
    }

    /// By the name of each channel that has any.
    pub fn keys(&self) -> BTreeMap<&'static str, &dyn Keys> {
        self.channels.iter().filter_map(|channel| Some((channel.name, channel.keys.as_deref()?))).collect()
    }

    /// All that can be examined, by the section that configures each.
    pub fn services(&self) -> Vec<(String, Arc<dyn Health + '_>)> {
        let mut services = Vec::from_iter(self.models.health());
        for (section, health) in self.channels.iter().flat_map(|channel| &channel.health) {
            services.push((section.clone(), health.clone()));
        }
        services
    }

    /// Puts a stand-in in the place of each channel, the workspaces' included.
    pub fn cut_off(self, stand_in: impl Fn(Channel) -> Channel) -> Self {
        let channels: Vec<_> = self.channels.into_iter().map(stand_in).collect();
        let tools = Toolbox::new(&channels, self.host.credentials());
        Self { channels, tools, workspaces: self.workspaces.closed(), ..self }
    }

    pub fn into_runtime(self, store: Store) -> Runtime {
        let folder = self.agents_folder();
        let Self {
            source,
            settings,
            host,
            around,
            channels,
            models,
            workspaces,
            tools,
            trust,
            metrics_token,
        } = self;
        crate::telemetry::logs::conceal(host.credentials());
        let listeners = channels.iter().flat_map(|channel| {
            channel
                .listeners
                .iter()
                .map(|(name, it)| (format!("{}:{name}", channel.name), (channel.name, it.clone())))
        });
        let listeners: BTreeMap<_, _> = listeners.collect();
        let ledger = Arc::new(Ledger {
            store,
            tools,
            trust,
            memory: Memories::new(&settings.memory, models.space()),
            models,
            workspaces,
            meter: Meter::new(&settings),
            routines: settings.routines.clone(),
            listeners: listeners.keys().cloned().collect(),
            started: std::time::Instant::now(),
        });
        let (limits, patience) = (settings.limits.clone(), settings.watchdog.clone());
        let retention = settings.retention.clone();
        Runtime {
            metrics_token,
            source,
            settings,
            folder,
            around,
            channels,
            listeners,
            credentials: host.credentials().into(),
            intake: Intake::new(ledger.clone(), limits.clone()),
            avm: Avm { ledger: ledger.clone(), limits },
            upkeep: Upkeep { ledger: ledger.clone(), patience, retention },
            ledger,
        }
    }
}

pub struct Runtime {
    pub(super) source: Source,
    pub settings: Settings,
    pub folder: PathBuf,
    pub(super) around: Surroundings,
    pub(super) channels: Vec<Channel>,
    /// Each with its channel, by the key of its job.
    pub(super) listeners: BTreeMap<String, (&'static str, Arc<dyn Listener>)>,
    credentials: Vec<Credential>,
    pub(super) metrics_token: Option<Credential>,
    pub intake: Intake,
    pub(super) avm: Avm,
    pub upkeep: Upkeep,
    pub ledger: Arc<Ledger>,
}

impl Runtime {
    pub fn store(&self) -> &Store {
        &self.ledger.store
    }

    pub fn has_hooks(&self) -> bool {
        self.channels.iter().any(|channel| !channel.hooks.is_empty())
    }

    pub fn read_files(&self) -> Result<Files> {
        Files::read(&self.folder)
    }

    pub(super) fn check_secrets(&self) -> Result<()> {
        for credential in &self.credentials {
            let section = credential.key().split('.').next().unwrap_or_default();
            match credential.reveal() {
                Err(why) if CHANNELS.contains(&section) => {
                    anyhow::bail!("{why}; if {section} is not set up yet, run `steward connect {section}`")
                }
                revealed => revealed.map(drop)?,
            }
        }
        Ok(())
    }

    /// Records this version of the settings, and queues the standing work that they call for.
    pub(super) async fn open(&self) -> Result<()> {
        let mut tx = self.store().begin("node.open").await?;
        tx.record_settings(&Settings::without_secrets(&self.source.text)).await?;
        for key in self.listeners.keys() {
            tx.enqueue(JobKind::Listen, key, tx.now).await?;
        }
        tx.enqueue(JobKind::Upkeep, upkeep::WATCH, tx.now + upkeep::WATCH_EVERY).await?;
        if self.ledger.memory.space.is_some() {
            tx.enqueue(JobKind::Upkeep, memory::EMBED, tx.now).await?;
        }
        if !self.upkeep.periods().is_empty() {
            tx.enqueue(JobKind::Upkeep, upkeep::PRUNE, tx.now).await?;
        }
        self.queue_accounts(&mut tx).await?;
        tx.commit().await
    }
}
