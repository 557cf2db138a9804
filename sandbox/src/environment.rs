//! The one interface to sandboxes: create, mount, run, collect, [snapshot](Environment::snapshot), destroy.

use std::collections::BTreeMap;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use rustix::process::Signal;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::backend::Plan;
use crate::folder::{reclaim, remove};
use crate::proxy::Proxy;
use crate::watch::{Watch, disk_use};
use crate::{Backend, Ending, Folder, Limits, Mount, Network, Traffic, helper};

/// Where a sandbox has the environment's files.
pub const WORKSPACE: &str = "/workspace";
pub const HOME: &str = "/home/agent";
/// The environment's own folders and those that last for one command, and where a sandbox has them.
const OWN: [(&str, &str); 2] = [("files", WORKSPACE), ("home", HOME)];
const PASSING: [(&str, &str); 2] = [("tmp", "/tmp"), ("shm", "/dev/shm")];
/// What a sandbox sees of this machine, where it exists: programs, and the parts of `/etc` that they need.
const SYSTEM: [&str; 6] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"];
const SETTINGS: [&str; 13] = [
    "alternatives",
    "fonts",
    "ld.so.cache",
    // Not its `settings.xml`, which can hold passwords.
    "maven/logging",
    "maven/m2.conf",
    "mime.types",
    "os-release",
    "pki/ca-trust",
    "pki/tls/certs",
    "protocols",
    "services",
    "ssl/certs",
    "ssl/openssl.cnf",
];
const WRITTEN_SETTINGS: [(&str, &str); 3] = [
    ("passwd", "agent:x:0:0::/home/agent:/bin/sh\n"),
    ("group", "agent:x:0:\n"),
    ("hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"),
];
const VARIABLES: [(&str, &str); 7] = [
    ("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"),
    ("HOME", HOME),
    ("USER", "agent"),
    ("LANG", "C.UTF-8"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    // Its one user has the id of root, but cannot give files away.
    ("TAR_OPTIONS", "--no-same-owner"),
];

/// Its owner runs one command in it at a time, and touches its files only between commands.
#[derive(Clone)]
pub struct Environment {
    dir: PathBuf,
    mounts: Vec<Mount>,
    hidden: Vec<PathBuf>,
}

pub struct Run {
    pub backend: Backend,
    /// For the shell.
    pub script: String,
    pub variables: BTreeMap<String, String>,
    pub limits: Limits,
    pub network: Option<Network>,
}

pub struct Outcome {
    pub ending: Ending,
    /// Both streams, as they came.
    pub output: Vec<u8>,
    pub traffic: Traffic,
}

impl Environment {
    /// The environment in this folder, which is made if it is not there.
    pub fn create(dir: &Path) -> io::Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        OWN.iter().try_for_each(|(name, _)| fs::create_dir_all(dir.join(name)))?;
        let system =
            SYSTEM.map(PathBuf::from).into_iter().chain(SETTINGS.map(|it| Path::new("/etc").join(it)));
        // Debian keeps a part of each Java there.
        let javas = fs::read_dir("/etc")?
            .flatten()
            .filter(|it| it.file_name().to_string_lossy().starts_with("java-"));
        let mounts = system
            .chain(javas.map(|it| it.path()))
            .filter(|path| path.exists())
            .map(|path| Mount::read_only(&path, &path));
        Ok(Self { dir: dir.canonicalize()?, mounts: mounts.collect(), hidden: Vec::new() })
    }

    /// Adds to what later commands see.
    pub fn mount(&mut self, mount: Mount) {
        self.mounts.push(mount);
    }

    /// Makes a folder of this machine look empty, should it lie within a read-only mount.
    pub fn hide(&mut self, folder: &Path) {
        self.hidden.extend(folder.canonicalize());
    }

    /// Its files, to collect what commands made and to put more.
    pub fn files(&self) -> Folder {
        Folder(self.dir.join("files"))
    }

    /// A path that lasts as long as the environment does, and that no sandbox sees unless it is mounted.
    pub fn private(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub fn destroy(self) -> io::Result<()> {
        remove(&self.dir)
    }

    /// Runs a command in a new sandbox, of which nothing is left when this returns. Dropping it kills that too.
    pub async fn run(&self, run: Run, stop: &CancellationToken) -> io::Result<Outcome> {
        let Run { backend, script, variables, limits, network } = run;
        let runs = self.private("runs");
        fs::create_dir_all(&runs)?;
        let scratch = tempfile::Builder::new().prefix("steward-").rand_bytes(16).tempdir_in(&runs)?;
        let mut plan = self.plan(&scratch.keep())?;
        let proxy = network.map(|network| Proxy::start(network, &mut plan)).transpose()?;
        plan.variables.extend(variables);

        let writable = plan.mounts.iter().filter(|it| it.writable).map(|it| it.source.clone()).collect();
        let mut watch = Watch { backend, limits, writable, stop: stop.child_token() };
        let _ends_with_this = watch.stop.clone().drop_guard();
        let dir = self.dir.clone();
        let ran = spawn_blocking(move || {
            // One that is over its limit can still delete files, but can write to none.
            let used = disk_use(&watch.writable);
            let file_size = if used > limits.disk { 0 } else { limits.disk };
            watch.limits.disk = limits.disk.max(used);
            let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
            // The kernel's own limit is higher, so that the watch sees the breach and can name it.
            plan.args.extend(helper::init_args(file_size, limits.processes * 2));
            plan.args.extend([shell.into(), "-c".into(), script]);

            let (ending, output) = watch.run(backend.command(&plan)?)?;
            for (name, _) in OWN {
                // A path that is too long for this is too long for a snapshot, which says so.
                let _ = reclaim(&dir.join(name));
            }
            // Writing past the size that a file may have is a signal, or an error that the command reports.
            let is_full = match ending {
                Ending::Exited(code) => {
                    let used = disk_use(&watch.writable);
                    used > watch.limits.disk
                        || code == 128 + Signal::XFSZ.as_raw() && used > limits.disk / 10 * 9
                }
                _ => false,
            };
            remove(&runs)?;
            io::Result::Ok((if is_full { Ending::Disk } else { ending }, output))
        });
        let (ending, output) = ran.await??;
        Ok(Outcome { ending, output, traffic: proxy.map(Proxy::finish).unwrap_or_default() })
    }

    /// Runs an empty command, to see whether the back end works on this machine.
    pub async fn probe(backend: Backend) -> io::Result<()> {
        if !fs::exists("/proc/thread-self/children")? {
            return Err(io::Error::other(
                "this kernel does not list a process's children, so limits cannot hold",
            ));
        }
        let dir = tempfile::tempdir()?;
        let (time, plenty) = (Duration::from_secs(60), 1 << 30);
        let limits = Limits { time, memory: plenty, processes: 64, disk: plenty, output: plenty };
        let run = Run { backend, script: "true".into(), variables: BTreeMap::new(), limits, network: None };
        let outcome = Self::create(dir.path())?.run(run, &CancellationToken::new()).await?;
        let said = String::from_utf8_lossy(&outcome.output);
        match outcome.ending.trouble(&limits) {
            Some(trouble) => Err(io::Error::other(said.trim().lines().next().unwrap_or(&trouble).to_owned())),
            None => Ok(()),
        }
    }

    fn plan(&self, scratch: &Path) -> io::Result<Plan> {
        let mut mounts = Vec::from(OWN.map(|(name, target)| Mount::writable(self.dir.join(name), target)));
        for (name, target) in PASSING {
            fs::create_dir(scratch.join(name))?;
            mounts.push(Mount::writable(scratch.join(name), target));
        }
        for mount in &self.mounts {
            let missing =
                |error| io::Error::other(format!("cannot mount {}: {error}", mount.source.display()));
            mounts.push(Mount { source: mount.source.canonicalize().map_err(missing)?, ..mount.clone() });
        }
        let covers = self.covers(&mounts, scratch)?;
        mounts.extend(covers);
        mounts.sort_by(|a, b| a.target.cmp(&b.target));
        for (name, text) in WRITTEN_SETTINGS {
            fs::write(scratch.join(name), text)?;
            mounts.push(Mount::read_only(scratch.join(name), Path::new("/etc").join(name)));
        }
        mounts.push(Mount::read_only(this_program()?, helper::PROGRAM));
        let variables = VARIABLES.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Ok(Plan { mounts, variables, args: Vec::new(), scratch: scratch.into() })
    }

    /// A folder to lay over each hidden one that a mount shows. It holds only the places for what lies within.
    fn covers(&self, mounts: &[Mount], scratch: &Path) -> io::Result<Vec<Mount>> {
        let shown = mounts.iter().filter(|mount| !mount.writable).flat_map(|mount| {
            self.hidden.iter().filter_map(|it| Some(mount.target.join(it.strip_prefix(&mount.source).ok()?)))
        });
        let covers =
            shown.zip(0..).map(|(target, at)| Mount::read_only(scratch.join(format!("cover-{at}")), target));
        let covers: Vec<_> = covers.collect();
        for cover in &covers {
            fs::create_dir_all(&cover.source)?;
        }
        for (cover, inner) in
            covers.iter().flat_map(|cover| mounts.iter().chain(&covers).map(move |it| (cover, it)))
        {
            let Ok(place) = inner.target.strip_prefix(&cover.target).map(|rest| cover.source.join(rest))
            else {
                continue;
            };
            match place.parent().filter(|_| !inner.source.is_dir()) {
                Some(above) => fs::create_dir_all(above).and_then(|()| fs::write(&place, ""))?,
                None => fs::create_dir_all(place)?,
            }
        }
        Ok(covers)
    }
}

/// After an upgrade, this is the file that took its place.
fn this_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    Ok(path
        .to_str()
        .and_then(|path| path.strip_suffix(" (deleted)"))
        .map_or_else(|| path.clone(), PathBuf::from))
}
