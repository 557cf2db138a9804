//! This machine as a home for workspaces: its settings, its folders, and the back ends that work on it.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use steward_api::{Credential, Fault, Forge, Host};
use steward_sandbox::{Backend, Environment, HOME, Mount, WORKSPACE};
use tokio::sync::OnceCell;

use super::command::CACHE;
use super::settings::Settings;
use crate::config::Sections;
use crate::domain::mistake::Mistake;

pub struct Site {
    pub name: String,
    /// What people call the bot.
    pub bot: String,
    pub settings: Settings,
    pub forge: Option<Arc<dyn Forge>>,
    /// By the name of their secret.
    pub tokens: BTreeMap<String, Credential>,
    /// The certificates in `ca_file`.
    pub authorities: String,
    data_dir: &'static Path,
    config_dir: PathBuf,
    /// Only success is remembered, so that installing one takes no restart.
    working: BTreeMap<Backend, OnceCell<()>>,
}

/// The sole use of a workspace's folder, among all the processes of a site.
pub struct Lock {
    pub dir: PathBuf,
    _held: File,
}

impl Site {
    pub fn new(sections: &Sections, host: &mut Host, forge: Option<Arc<dyn Forge>>) -> Result<Self, Mistake> {
        // A change to `data_dir` takes a restart.
        static DATA_DIR: OnceLock<PathBuf> = OnceLock::new();

        let mut settings = Settings::read(sections)?;
        let wrong = |why: String| sections.mistake("sandbox", why);
        let absolute = |path: &Path| {
            std::path::absolute(Path::new(".").join(path))
                .map_err(|error| wrong(format!("{}: {error}", path.display())))
        };
        let (data_dir, config_dir) = (absolute(&host.data_dir)?, absolute(sections.dir())?);
        for mount in &mut settings.mounts {
            *mount = absolute(&host.path(mount))?;
            let overlaps = |own: &&str| mount.starts_with(own) || Path::new(own).starts_with(&mount);
            if let Some(own) = [WORKSPACE, HOME, CACHE, "/proc", "/dev", "/run"].into_iter().find(overlaps) {
                return Err(wrong(format!(
                    "{} cannot be mounted: a sandbox has its own {own}",
                    mount.display()
                )));
            }
            if !mount.exists() {
                return Err(wrong(format!("{} cannot be mounted: it does not exist", mount.display())));
            }
        }
        if let Some(name) = settings.env.keys().find(|name| name.is_empty() || name.contains('=')) {
            return Err(wrong(format!("`{name}` cannot be the name of an environment variable")));
        }
        let authorities = settings.ca_file.as_ref().map(|file| {
            let pem = fs::read_to_string(host.path(file)).map_err(|error| error.to_string());
            pem.and_then(certificates).map_err(|why| wrong(format!("cannot read {}: {why}", file.display())))
        });
        let authorities = authorities.transpose()?.unwrap_or_default();
        let tokens = settings.secrets.iter().map(|(name, secret)| {
            (name.clone(), host.credential(format!("sandbox.secrets.{name}.token"), secret.token.clone()))
        });
        let tokens = tokens.collect();
        let data_dir = DATA_DIR.get_or_init(|| data_dir);
        Ok(Self {
            name: format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), data_dir.display()),
            bot: host.name().into(),
            settings,
            forge,
            tokens,
            authorities,
            data_dir,
            config_dir,
            working: [Backend::Bubblewrap, Backend::Gvisor].map(|backend| (backend, OnceCell::new())).into(),
        })
    }

    /// The first of the back ends for such code that works here. There is no running without one.
    pub async fn backend(&self, untrusted: bool) -> Result<Backend, Fault> {
        let mut reasons = Vec::new();
        for backend in self.settings.backends(untrusted) {
            match self.working[&backend].get_or_try_init(|| Environment::probe(backend)).await {
                Ok(()) => return Ok(backend),
                Err(why) => reasons.push(format!("{backend}: {why}")),
            }
        }
        let code = if untrusted { " for untrusted code" } else { "" };
        Err(Fault::Refused(format!("no sandbox{code} works on this node ({})", reasons.join("; "))))
    }

    pub fn workspaces(&self) -> PathBuf {
        self.data_dir.join("workspaces")
    }

    pub fn caches(&self) -> PathBuf {
        self.data_dir.join("caches")
    }

    pub fn environment(&self, dir: &Path) -> io::Result<Environment> {
        let mut environment = Environment::create(dir)?;
        environment.hide(self.data_dir);
        environment.hide(&self.config_dir);
        for mount in &self.settings.mounts {
            environment.mount(Mount::read_only(mount, mount));
        }
        Ok(environment)
    }

    /// Nothing, if the workspace is in use.
    pub fn try_lock(&self, workspace: &str) -> io::Result<Option<Lock>> {
        let dir = self.workspaces().join(workspace);
        make_private(&dir)?;
        let held = File::open(&dir)?;
        match held.try_lock() {
            // Its last holder may have deleted it.
            Ok(()) => Ok((held.metadata()?.nlink() > 0).then_some(Lock { dir, _held: held })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

pub fn make_private(dir: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Sandboxes are given the file, so it must hold nothing else.
fn certificates(pem: String) -> Result<String, String> {
    match pem.contains("BEGIN CERTIFICATE") && !pem.contains("PRIVATE KEY") {
        true => Ok(pem.trim_start_matches('\u{feff}').into()),
        false => Err("it must hold certificates in PEM, and no key".into()),
    }
}
