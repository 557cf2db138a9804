//! The private Postgres: a cluster in `data_dir/postgres` that runs while some Steward process needs it.
//!
//! Three file locks order those processes. The kernel drops a lock with its last holder, so any of them may
//! be killed at any moment.
//!
//! | Lock on    | Held by                                                                            |
//! |------------|------------------------------------------------------------------------------------|
//! | the folder | whoever is opening or closing, and its `initdb` or `pg_ctl`, which may outlive it |
//! | `cluster`  | every process that has it open, shared                                             |
//! | `log`      | the server's processes, as their output; unlike a pid, it cannot go stale          |

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, Connection};
use tokio::process::Command;

const OLDEST_VERSION: u32 = 15;
/// Where root keeps a cluster whose `data_dir` is closed to the user that the server runs as.
const ELSEWHERE: &str = "/var/lib/steward-postgres";
const CLUSTER: &str = "cluster";
const DRAFT: &str = "draft-";
const LOG: &str = "log";
const PORT: u16 = 5432;
/// The socket lies beside the cluster, and only the folder's mode keeps other users from it.
const SETTINGS: &str = "-c listen_addresses= -c unix_socket_directories=.. -c log_checkpoints=off";
/// The longest folder path that leaves room for the socket's name in a socket address, on any Unix.
const LONGEST_SOCKET_DIR: usize = 88;
const PATIENCE: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(25);

pub struct PrivatePostgres {
    home: Home,
    in_use: File,
    /// A short way to a socket whose own path is too long.
    shortcut: Option<PathBuf>,
}

impl PrivatePostgres {
    /// Creates the cluster and starts its server, unless that is done already.
    pub async fn open(data_dir: &Path) -> Result<Self> {
        let opening = async {
            let (home, turn) = Home::enter(data_dir).await?;
            if !home.path.join(CLUSTER).try_exists()? {
                home.create_cluster(&turn).await?;
            }
            let in_use = File::open(home.path.join(CLUSTER))?;
            in_use.try_lock_shared()?;
            let too_long = home.path.as_os_str().len() > LONGEST_SOCKET_DIR || home.path.to_str().is_none();
            let shortcut = too_long.then(|| Path::new("/tmp").join(unique("steward-")));
            shortcut.iter().try_for_each(|shortcut| symlink(&home.path, shortcut))?;
            let postgres = Self { home, in_use, shortcut };
            postgres.wake(&turn).await?;
            anyhow::Ok(postgres)
        };
        opening.await.with_context(|| format!("cannot open the private Postgres in {}", data_dir.display()))
    }

    pub fn options(&self) -> PgConnectOptions {
        PgConnectOptions::new_without_pgpass()
            .socket(self.shortcut.as_ref().unwrap_or(&self.home.path))
            .port(PORT)
            .ssl_mode(PgSslMode::Disable)
            .username("steward")
            .database("postgres")
    }

    /// Stops the server if no other process has it open. Without this, it runs until the next one closes.
    pub async fn close(self) {
        let closing = async {
            let turn = take_turn(&self.home.path).await?;
            self.in_use.unlock()?;
            let last = try_lock(&self.in_use)?;
            self.in_use.unlock()?;
            if last && self.home.server_is_alive()? {
                run(self.home.pg_ctl(&turn).await?.args(["stop", "--mode=fast"])).await?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = closing.await {
            tracing::warn!("cannot stop the private Postgres: {error:#}");
        }
    }

    /// Returns once the server answers. It may be found running, starting, stopping or dead.
    async fn wake(&self, turn: &File) -> Result<()> {
        let limit = Instant::now() + PATIENCE;
        let mut started = false;
        loop {
            let error = match tokio::time::timeout_at(limit.into(), self.options().connect()).await {
                Ok(Ok(connection)) => return Ok(connection.close().await?),
                Ok(Err(error)) => error,
                Err(_) => bail!("the server does not answer:\n{}", self.home.last_words()),
            };
            // Class 57 is how a server says that it is starting or stopping.
            let code = error.as_database_error().and_then(|error| error.code());
            ensure!(code.is_none_or(|code| code.starts_with("57")) && Instant::now() < limit, error);
            if !self.home.server_is_alive()? {
                ensure!(!started, "the server did not start:\n{}", self.home.last_words());
                self.home.start_server(turn).await?;
                started = true;
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

impl Drop for PrivatePostgres {
    fn drop(&mut self) {
        if let Some(shortcut) = &self.shortcut {
            let _ = fs::remove_file(shortcut);
        }
    }
}

/// The folder that holds the cluster, its socket and its log.
struct Home {
    path: PathBuf,
    /// Who runs Postgres's programs when we are root, which they refuse to be.
    user: Option<User>,
}

impl Home {
    /// Finds or makes the folder, and takes its lock.
    async fn enter(data_dir: &Path) -> Result<(Self, File)> {
        fs::create_dir_all(data_dir)?;
        let root = rustix::process::geteuid().is_root();
        let entrance = data_dir.canonicalize()?.join("postgres");
        if entrance.symlink_metadata().is_err() {
            let closed = root && !User::unprivileged().await?.can_enter(&data_dir.canonicalize()?).await;
            let made = if closed { make_elsewhere(&entrance) } else { private_dir(&entrance) };
            forgive(ErrorKind::AlreadyExists, made)?;
        }
        let path = entrance.canonicalize().with_context(|| {
            format!(
                "cannot follow {}: restore what it links to, or remove it to start afresh",
                entrance.display()
            )
        })?;
        let turn = take_turn(&path).await?;
        let owner = turn.metadata()?;
        let user = match owner.uid() {
            _ if !root => None,
            0 => Some(User::unprivileged().await?),
            uid => Some(User { uid, gid: owner.gid() }),
        };
        let home = Self { path, user };
        home.keep_private(&turn)?;
        Ok((home, turn))
    }

    fn keep_private(&self, file: &File) -> io::Result<()> {
        fchown(file, self.user.map(|user| user.uid), self.user.map(|user| user.gid))?;
        file.set_permissions(Permissions::from_mode(file.metadata()?.mode() & 0o700))
    }

    /// A cluster gets its name only when it is whole.
    async fn create_cluster(&self, turn: &File) -> Result<()> {
        for entry in fs::read_dir(&self.path)?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(DRAFT) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let draft = unique(DRAFT);
        let letters = if cfg!(target_os = "macos") { "--lc-ctype=en_US.UTF-8" } else { "--lc-ctype=C.UTF-8" };
        let mut initdb = self.program("initdb", None, turn).await?;
        initdb.args(["--pgdata", &draft, "--username=steward", "--auth-local=trust", "--auth-host=reject"]);
        run(initdb.args(["--encoding=UTF8", "--locale=C", letters])).await?;
        fs::rename(self.path.join(draft), self.path.join(CLUSTER))?;
        Ok(turn.sync_all()?)
    }

    fn server_is_alive(&self) -> io::Result<bool> {
        match File::open(self.path.join(LOG)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            log => Ok(!try_lock(&log?)?),
        }
    }

    async fn start_server(&self, turn: &File) -> Result<()> {
        let mut pg_ctl = self.pg_ctl(turn).await?;
        // These name a dead server by its pid, which may be another program's by now.
        for stale in [format!("{CLUSTER}/postmaster.pid"), format!(".s.PGSQL.{PORT}.lock")] {
            forgive(ErrorKind::NotFound, fs::remove_file(self.path.join(stale)))?;
        }
        let path = self.path.join(LOG);
        forgive(ErrorKind::NotFound, fs::rename(&path, path.with_extension("old")))?;
        let log = File::options().append(true).create_new(true).open(path)?;
        self.keep_private(&log)?;
        log.try_lock()?;
        pg_ctl.args(["start", "--no-wait", "-o", &format!("-p {PORT} {SETTINGS}")]);
        let status = pg_ctl.stdout(log.try_clone()?).stderr(log).status().await?;
        ensure!(status.success(), "the server did not start:\n{}", self.last_words());
        Ok(())
    }

    fn last_words(&self) -> String {
        let log = fs::read(self.path.join(LOG)).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(8)..].join("\n")
    }

    async fn pg_ctl(&self, turn: &File) -> Result<Command> {
        let file = self.path.join(CLUSTER).join("PG_VERSION");
        let version = fs::read_to_string(&file).ok().and_then(|version| version.trim().parse().ok());
        let version = version.with_context(|| format!("cannot read a version from {}", file.display()))?;
        let mut pg_ctl = self.program("pg_ctl", Some(version), turn).await?;
        pg_ctl.args(["--silent", "--pgdata", CLUSTER]);
        Ok(pg_ctl)
    }

    /// One of Postgres's programs, of exactly this major version if one is given. It holds `turn` while it
    /// runs. Give it relative paths only, since `pg_ctl` hands them to a shell.
    async fn program(&self, name: &str, version: Option<u32>, turn: &File) -> Result<Command> {
        if let Some(user) = self.user {
            let (uid, path) = (user.uid, self.path.display());
            ensure!(
                user.can_enter(&self.path).await,
                "it runs as user {uid}, who can no longer enter {path}"
            );
        }
        for dir in usual_places().await {
            let says =
                run(command(dir.join("postgres"), self.user).arg("--version")).await.unwrap_or_default();
            let major =
                says.split(|it: char| !it.is_ascii_digit()).find_map(|number| number.parse::<u32>().ok());
            let fits = major.is_some_and(|major| version.map_or(major >= OLDEST_VERSION, |it| it == major));
            if fits && dir.join(name).exists() {
                let mut program = command(dir.join(name), self.user);
                program.current_dir(&self.path).stdin(turn.try_clone()?);
                return Ok(program);
            }
        }
        let (wanted, apt, brew) = match version {
            Some(it) => (format!("{it}, which made this cluster,"), format!("-{it}"), it),
            None => (format!("{OLDEST_VERSION} or newer"), String::new(), 17),
        };
        bail!(
            "PostgreSQL {wanted} was not found. Install it (`apt install postgresql{apt}`, or \
             `brew install postgresql@{brew}`), put its programs on PATH, or set DATABASE_URL to use \
             a server of your own"
        )
    }
}

#[derive(Clone, Copy)]
struct User {
    uid: u32,
    gid: u32,
}

impl User {
    async fn unprivileged() -> Result<Self> {
        for name in ["postgres", "nobody"] {
            let id = async |flag| run(Command::new("id").args([flag, name])).await.ok()?.parse().ok();
            if let (Some(uid), Some(gid)) = (id("-u").await, id("-g").await) {
                return Ok(Self { uid, gid });
            }
        }
        bail!("Postgres does not run as root, and there is no user `postgres` or `nobody` to run it as")
    }

    async fn can_enter(self, dir: &Path) -> bool {
        run(command("/bin/sh".into(), Some(self)).args(["-c", ":"]).current_dir(dir)).await.is_ok()
    }
}

/// Folders that may hold Postgres's programs, best first.
async fn usual_places() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut dirs: Vec<_> =
        std::env::split_paths(&path).filter(|dir| dir.join("postgres").is_file()).collect();
    dirs.extend(run(Command::new("pg_config").arg("--bindir")).await.map(PathBuf::from));
    for (parent, prefix) in [
        ("/usr/lib/postgresql", ""),
        ("/opt/homebrew/opt", "postgresql"),
        ("/usr/local/opt", "postgresql"),
        ("/usr", "pgsql"),
        ("/usr/local", "pgsql"),
    ] {
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
        let mut versions: Vec<_> = named.map(|entry| entry.path().join("bin")).collect();
        versions.sort();
        dirs.extend(versions.into_iter().rev());
    }
    dirs
}

/// A command that sees none of our secrets or `PG*` variables, and that our Ctrl-C does not reach.
fn command(program: PathBuf, user: Option<User>) -> Command {
    let mut command = Command::new(program);
    let kept = std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH");
    command.env_clear().envs(kept).env("LC_ALL", "C").current_dir("/").stdin(Stdio::null()).process_group(0);
    if let Some(User { uid, gid }) = user {
        command.uid(uid).gid(gid);
    }
    command
}

/// What a command printed, if it succeeded.
async fn run(command: &mut Command) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let output = command.output().await.with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed ({}): {}", output.status, complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

async fn take_turn(home: &Path) -> Result<File> {
    let turn = File::open(home).with_context(|| format!("cannot read {}", home.display()))?;
    let limit = Instant::now() + PATIENCE;
    while !try_lock(&turn)? {
        ensure!(Instant::now() < limit, "another process has been starting or stopping it for too long");
        tokio::time::sleep(POLL).await;
    }
    Ok(turn)
}

fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Makes `entrance` a link to a new folder that an unprivileged user can reach.
fn make_elsewhere(entrance: &Path) -> io::Result<()> {
    let home = Path::new(ELSEWHERE).join(unique(""));
    fs::create_dir_all(ELSEWHERE)
        .and_then(|()| fs::set_permissions(ELSEWHERE, Permissions::from_mode(0o711)))
        .and_then(|()| private_dir(&home))
        .map_err(|error| {
            io::Error::other(format!("only root can enter it, and {ELSEWHERE} failed: {error}"))
        })?;
    symlink(&home, entrance).inspect_err(|_| drop(fs::remove_dir(&home)))?;
    let (home, entrance) = (home.display(), entrance.display());
    tracing::warn!(
        "Postgres does not run as root, so its data is in {home}; {entrance} is only a link to it"
    );
    Ok(())
}

fn private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

fn forgive(kind: ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == kind { Ok(()) } else { Err(error) })
}

fn unique(prefix: &str) -> String {
    format!("{prefix}{:016x}", rand::random::<u64>())
}
